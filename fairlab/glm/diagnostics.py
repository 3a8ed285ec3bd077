"""Find why a GLM has no unique, finite fit, and name the inputs responsible."""

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.core.errors import InputError, format_list
from fairlab.core.rows import ColumnLayout
from fairlab.glm.families import Family
from fairlab.glm.path import PathSolution
from fairlab.glm.problem import PenalizedProblem
from fairlab.glm.scaling import ColumnScaler
from fairlab.glm.summary import RowSummary

_MAX_FLAT_CURVATURE = 1e-9
"""Relative to the curvature at the null model."""


class SeparationError(InputError):
    """The inputs predict some targets exactly, so that the likelihood has no finite maximum."""


def validate_target(summary: RowSummary, family: Family) -> None:
    """Raise InputError if `family` cannot fit the target, whatever the inputs."""
    name = _get_target_name(summary.layout)
    if not summary.row_count:
        raise InputError(f"There are no rows to fit {name!r} on.")
    family.validate_target(summary.target_counts, name)
    for boundary, count in zip(family.boundaries, summary.interior_counts, strict=True):
        if not count:
            raise InputError(
                f"The target {name!r} is {boundary:g} in every training row, so --family "
                f"{family.name} has no finite fit. Check --target."
            )


def check_solution(
    solution: PathSolution,
    layout: ColumnLayout,
    family: Family,
    scaler: ColumnScaler,
    tolerance: float,
) -> None:
    """Raise InputError, naming the inputs that still change, unless `solution` is an optimum."""
    is_changing = _select_main_columns(solution.last_step[0], scaler)
    if solution.separated[0] and family.boundaries:
        raise create_separation_error(layout, family, is_changing)
    if not solution.converged[0]:
        raise InputError(
            f"The {family.name} fit of {_get_target_name(layout)!r} did not converge: its "
            f"residual is {solution.residual[0]:.2g}, above the tolerance {tolerance:g}. The "
            f"coefficients of {_format_terms(layout, is_changing)} were still changing. Check "
            "these inputs and the target for extreme values, or leave the inputs out with --drop."
        )


def check_curvature(
    problem: PenalizedProblem, point: Floats, layout: ColumnLayout, family: Family
) -> None:
    """Raise SeparationError if the loss is flat at `point` in some direction.

    Far along a separating direction the gradient vanishes too, so the solver may stop there.
    """
    _, hessians = problem.compute_derivatives(point[None], np.float64, np.float64)
    assert hessians is not None
    max_curvature = _MAX_FLAT_CURVATURE * problem.data.total_weight
    direction = problem.algebra.project_on_flat_space(hessians[0], point, max_curvature)
    if direction.any():
        columns = _select_main_columns(problem.to_coefficients(direction), problem.data.scaler)
        raise create_separation_error(layout, family, columns)


def create_separation_error(layout: ColumnLayout, family: Family, columns: Mask) -> SeparationError:
    values = " or ".join(f"{value:g}" for value in family.boundaries)
    return SeparationError(
        f"Separation: {_format_terms(layout, columns)} can predict exactly where the target "
        f"{_get_target_name(layout)!r} is {values}, so the {family.name} fit has no finite "
        "coefficients. If such an input is derived from the target, leave it out with --drop. "
        "If it marks a small class of rows, read it as levels with --categorical."
    )


def find_collinear_terms(summary: RowSummary, null_space: Floats) -> tuple[str, ...]:
    """Return the inputs in `null_space`, beyond constant columns and each input's sum of levels."""
    is_varying = summary.std[:-1] > 0
    vectors, singular_values, _ = np.linalg.svd(null_space[:, :-1].T, full_matrices=False)
    leverages = (vectors[:, singular_values > 0] ** 2).sum(axis=1) * is_varying
    return tuple(
        term.name
        for term, span in zip(summary.layout.terms, summary.layout.spans, strict=True)
        if leverages[span].sum() > (term.levels is not None) + 1e-8
    )


def _select_main_columns(direction: Floats, scaler: ColumnScaler) -> Mask:
    """Return the design columns with the largest standardized entries in `direction`."""
    sizes = np.abs(scaler.to_ridge_units(direction)[:-1])
    return np.asarray(~(sizes < 0.1 * sizes.max(initial=0.0)))


def _get_target_name(layout: ColumnLayout) -> str:
    return "y" if layout.target is None else layout.target.name


def _format_terms(layout: ColumnLayout, columns: Mask) -> str:
    pairs = zip(layout.terms, layout.spans, strict=True)
    return format_list(term.name for term, span in pairs if columns[span].any())
