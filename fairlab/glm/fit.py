"""Fit a generalized linear model to encoded rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.core.errors import format_count, format_list
from fairlab.core.parallel import Partitions
from fairlab.core.rows import ColumnLayout, EncodedRows
from fairlab.glm.basis import BorderedBasis
from fairlab.glm.deviance import compute_deviances
from fairlab.glm.diagnostics import (
    SeparationError,
    check_curvature,
    check_solution,
    create_separation_error,
    find_collinear_terms,
    validate_target,
)
from fairlab.glm.families import Family
from fairlab.glm.path import DEFAULT_TOLERANCE, solve_path
from fairlab.glm.problem import PenalizedProblem, PenaltyGrid
from fairlab.glm.response import ResponseBlock, ResponseData, TargetScaler
from fairlab.glm.scaling import ColumnScaler
from fairlab.glm.separation import compute_separated_coefficients, drop_separated_rows
from fairlab.glm.source import RowSource, StreamedPartitions, get_map_reduce
from fairlab.glm.summary import RowSummary

__all__ = ["GlmFit", "SeparationError", "fit_glm"]

MAX_CACHED_CELLS = 1 << 26
"""Streamed rows are kept in memory between passes if they take at most this many numbers."""
_MAX_UNSCALED_STD = 1e6  # products of such columns stay far inside the range of float32


@dataclass(frozen=True, kw_only=True)
class GlmFit:
    """A converged fit. The score is `rows.compute_scores(coefficients, fill_values) + intercept`,
    and `family.link.compute_mean(score)` is the prediction per unit of exposure."""

    family: Family
    layout: ColumnLayout
    coefficients: Floats
    """One per design column. The levels of an input have a weighted mean of 0, apart from
    `separated_levels`. Collinear inputs have the solution of minimum standardized norm."""
    intercept: float
    fill_values: Floats
    deviance: float
    """Of `coefficients`, over all rows."""
    null_deviance: float
    total_weight: float
    """`Σ weight · exposure`."""
    row_count: int
    collinear_terms: tuple[str, ...]
    """The inputs whose coefficients the data do not determine."""
    separated_levels: tuple[str, ...]
    """The design columns with no finite maximum-likelihood coefficient: see `separation`."""

    def format_notes(self) -> list[str]:
        """Return the report notes on separated levels and collinear inputs."""
        notes = []
        if self.separated_levels:
            values = " or always ".join(f"{value:g}" for value in self.family.boundaries)
            notes.append(
                f"The target is always {values} in "
                f"{format_count(len(self.separated_levels), 'level')}, where maximum likelihood "
                f"gives an infinite coefficient: {format_list(self.separated_levels)}. Each has a "
                "finite coefficient instead, as if half an event were added to its observed and "
                "expected counts. Their rows affect no other coefficient."
            )
        if self.collinear_terms:
            notes.append(
                f"These inputs are collinear: {format_list(self.collinear_terms)}. Their "
                "coefficients are the minimum-norm solution, one of many that predict alike."
            )
        return notes


def fit_glm(
    source: RowSource,
    family: Family,
    *,
    ridge: float = 0.0,
    tolerance: float = DEFAULT_TOLERANCE,
    max_cached_cells: int = MAX_CACHED_CELLS,
) -> GlmFit:
    """Fit `y / exposure` by maximum likelihood, with the weights `weight · exposure`.

    Parameters
    ----------
    source : EncodedRows, Partitions of them, or callable
        A callable sums a picklable function over blocks of rows, as `Dataset.map_reduce` does.
        Partitions stay where they are, also on a cluster. Blocks may be empty.
    family : Family
        The distribution and link.
    ridge : float
        The factor of the squared norm of the standardized coefficients, added to a loss whose
        curvature per unit of weight is 1 at the null model. If positive, nothing is separated.
    tolerance : float
        The largest accepted `NewtonStep.residual`.
    max_cached_cells : int
        A callable `source` is read twice if its design has at most this many stored numbers,
        and otherwise once more for each Newton iteration. Separated levels add up to three passes.

    Raises
    ------
    InputError
        If the target is invalid for `family`, or the fit does not converge.
    SeparationError
        If the inputs separate the target other than by single levels.
    """
    map_reduce = get_map_reduce(source)
    full_summary: RowSummary = map_reduce(partial(RowSummary.from_rows, family=family))
    layout = full_summary.layout
    validate_target(full_summary, family)

    summary = full_summary
    separated = np.zeros(len(layout.columns))
    # Dropping the rows of one separated level can separate another.
    while not ridge and (update := compute_separated_coefficients(summary)).any():
        separated += update
        summary = map_reduce(partial(_summarize_kept_rows, family, separated != 0))
        if not summary.interior_counts.all():
            raise create_separation_error(layout, family, separated != 0)

    fill_values = full_summary.fill_values
    scaler = _create_scaler(summary)
    target_scaler = TargetScaler.from_moments(family, summary.moments.mean[-1], summary.std[-1])
    build_block = partial(_build_block, separated != 0, fill_values, scaler, target_scaler)
    blocks: Partitions[ResponseBlock] | StreamedPartitions[ResponseBlock]
    if isinstance(source, Partitions):
        blocks = source.map(build_block)
    else:
        blocks = StreamedPartitions(map_reduce, build_block)
        stored_width = scaler.dense_column_count + len(layout.terms) // 2
        if isinstance(source, EncodedRows) or summary.row_count * stored_width <= max_cached_cells:
            blocks = blocks.map(_get_block)

    data = ResponseData(blocks, scaler, summary)
    problem = PenalizedProblem.from_data(data, np.zeros((0, len(layout.columns) + 1)))
    grid = PenaltyGrid.from_broadcast(False, 0.0, ridge)
    solution = solve_path(problem, grid, tolerance, _compute_start(problem, target_scaler))
    check_solution(solution, layout, family, scaler, tolerance)
    loss, min_loss, extreme_count = blocks.map_reduce(
        ResponseBlock.sum_losses, solution.coefficients[0]
    )
    if extreme_count and family.boundaries and not ridge:
        check_curvature(problem, solution.points[0], layout, family)

    model = target_scaler.unscale_coefficients(
        scaler.unscale_coefficients(solution.coefficients[0])
    )
    model[:-1] = np.where(summary.std[:-1] > 0, model[:-1], 0.0) + separated
    if separated.any():  # `blocks` lacks the rows of these levels
        null_model = np.zeros_like(model)
        null_model[-1] = family.link.compute_score(full_summary.moments.mean[-1])
        deviances = compute_deviances(source, family, np.array([model, null_model]), fill_values)
    else:
        deviances = target_scaler.compute_deviances(loss, min_loss, summary.total_weight)
    return GlmFit(
        family=family,
        layout=layout,
        coefficients=model[:-1],
        intercept=float(model[-1]),
        fill_values=fill_values,
        deviance=float(deviances[0]),
        null_deviance=float(deviances[1]),
        total_weight=full_summary.total_weight,
        row_count=full_summary.row_count,
        collinear_terms=find_collinear_terms(
            summary, scaler.to_ridge_units(problem.algebra.null_space)
        ),
        separated_levels=tuple(layout.columns[index] for index in np.flatnonzero(separated)),
    )


def _summarize_kept_rows(family: Family, is_separated: Mask, rows: EncodedRows) -> RowSummary:
    return RowSummary.from_rows(drop_separated_rows(rows, is_separated), family)


def _create_scaler(summary: RowSummary) -> ColumnScaler:
    """Return a scaler whose minimum-norm solution gives each input's levels a mean of 0."""
    mean = summary.moments.mean[:-1]
    std = summary.std[:-1]
    units = np.where(summary.is_indicator, np.sqrt(np.abs(mean)), std)
    ridge_units = np.append(np.where(units > 0, units, 1.0), 0.0)
    center = np.where(summary.is_indicator, 0.0, mean)
    is_scaled = (std < 1 / _MAX_UNSCALED_STD) | (std > _MAX_UNSCALED_STD)
    scale = np.where(is_scaled & ~summary.is_indicator, std, 1.0)
    return ColumnScaler.from_layout(summary.layout, center, scale, ridge_units)


def _compute_start(problem: PenalizedProblem, target_scaler: TargetScaler) -> Floats:
    """Return a Newton step from the null model, in which each level moves to its own mean."""
    data = problem.subsample or problem.data
    start: Floats = -(data.gradient_at_zero @ problem.basis) / data.total_weight
    if isinstance(basis := problem.algebra, BorderedBasis):
        levels = slice(len(basis.scales))
        start[levels] = target_scaler.convert_steps(start[levels] * basis.scales) / basis.scales
    return start


def _build_block(
    is_separated: Mask,
    fill_values: Floats,
    scaler: ColumnScaler,
    target_scaler: TargetScaler,
    rows: EncodedRows,
) -> ResponseBlock:
    kept_rows = drop_separated_rows(rows, is_separated)
    return ResponseBlock.from_rows(kept_rows, fill_values, scaler, target_scaler)


def _get_block(block: ResponseBlock) -> ResponseBlock:
    return block
