"""The quadratic program of one iteration: a projection onto the linearised constraints.

The constraints are homogeneous. Once the sign of every hinge is fixed they form a polyhedral cone,
and the dual of a projection onto a cone is a non-negative least-squares problem. A hinge whose
multiplier exceeds that of its constraint changes sign, and the problem is solved again.

The hinges of a term of one column all depend on the sign of its coefficient. They share one dual
variable, which changes that sign when it exceeds the sum of their bounds.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.optimize.nnls import solve_nnls
from fairlab.repair.solver.coordinates import WhitenedObjective, WhitenedSpace
from fairlab.repair.solver.linearization import Linearization, LocalConstraint

MAX_NORM_SHARE = 0.999
"""A linear bound admits a nonzero model only if its ``norm`` is below its ``limit``."""

_STEP_MARGIN = 1e-4
"""Each limit is reduced by this share, so that second-order errors rarely violate it."""
_MAX_ROUNDS = 30
_WORKING_RATIO = 0.9
_NEGLIGIBLE_TERM = 1e-8


@dataclass(frozen=True)
class Projection:
    """The solution, and the Lagrange multiplier of each condition."""

    point: Floats
    multipliers: dict[int, float]


class _DualBlock:
    """The dual columns of one constraint: first its own, then one for each hinge not shared."""

    def __init__(
        self,
        constraint: LocalConstraint,
        linearization: Linearization,
        membership: Floats,
        objective: WhitenedObjective,
        max_norm_share: float,
        multiplier: float,
        min_remaining_share: float,
    ) -> None:
        self.constraint = constraint
        shrinkage = min(1.0, max_norm_share * constraint.limit / max(constraint.norm, 1e-100))
        gradient = constraint.base - shrinkage * constraint.correction
        slope = constraint.limit * (1 - _STEP_MARGIN) - shrinkage * constraint.norm
        is_hinged = constraint.is_hinged & (np.abs(gradient) @ membership > 1e-8)
        weights = membership @ np.where(is_hinged, 0.0, constraint.alpha)
        penalties: Floats = np.zeros(len(is_hinged))
        if multiplier > 0:
            is_fractional = (constraint.alpha > 0) & (constraint.alpha < 1)
            penalties = np.sqrt(constraint.curvatures * is_fractional / multiplier)
        is_shared = is_hinged & (membership.sum(axis=0) == 1) & (penalties == 0)
        is_hinged &= ~is_shared
        self.shared_gradient = gradient * (membership @ is_shared)
        self._hinges = membership[:, is_hinged] * gradient[:, None]
        point = linearization.point
        value = weights * gradient @ point + self._sum_hinges(point)
        relaxed_slope = (
            min_remaining_share * value / max(float(linearization.tangent @ point), 1e-100)
        )
        self._linear = weights * gradient - max(slope, float(relaxed_slope)) * linearization.tangent
        self._inverse_factor = objective.inverse_factor
        self._alpha = constraint.alpha[is_hinged]
        self._penalties = penalties[is_hinged]
        self.is_positive = _break_ties(point, objective) @ self._hinges > 0

    def _sum_hinges(self, point: Floats) -> float:
        shared = np.maximum(self.shared_gradient * point, 0.0).sum()
        return float(shared + np.maximum(point @ self._hinges, 0.0).sum())

    def is_violated(self, point: Floats) -> bool:
        return bool(self._linear @ point + self._sum_hinges(point) > 0)

    @cached_property
    def _transformed_hinges(self) -> Floats:
        return self._inverse_factor @ self._hinges

    def build_columns(self, coefficient_signs: Floats) -> tuple[Floats, Floats]:
        """Return the columns, and rows that penalise a change in each fractional ``α``."""
        shared = self.shared_gradient * (self.shared_gradient * coefficient_signs > 0)
        normal = self._linear + shared + self._hinges @ self.is_positive
        signs = np.concatenate([[1.0], 1.0 - 2.0 * self.is_positive])
        columns = np.column_stack([self._inverse_factor @ normal, self._transformed_hinges]) * signs
        indices = self._penalties.nonzero()[0]
        rows = np.zeros((len(indices), len(signs)))
        if len(indices):
            rows[:, 0] = (self.is_positive - self._alpha)[indices]
            rows[np.arange(len(indices)), indices + 1] = signs[indices + 1]
            rows *= self._penalties[indices, None]
        return columns, rows


def project_point(
    space: WhitenedSpace,
    objective: WhitenedObjective,
    linearization: Linearization,
    step_size: float = 1.0,
    max_norm_share: float = MAX_NORM_SHARE,
    multipliers: Mapping[int, float] | None = None,
    min_remaining_share: float = 0.0,
) -> Projection:
    """Move ``step_size`` of the way to the unconstrained minimiser, and project in its metric.

    Without ``multipliers``, the result satisfies every linear bound. With the multipliers of an
    earlier step, the hinge of a fractional ``α`` is smoothed by its curvature. That is accurate to
    first order for a term of several columns, but the result may be slightly infeasible.

    Far from the feasible set, the constraints may admit only the zero model. A positive
    ``min_remaining_share`` relaxes each limit to that share of its constraint's current value.
    """
    membership = space.problem.membership
    point = linearization.point
    target = (point + step_size * (objective.minimizer - point)) @ objective.factor
    blocks = [
        _DualBlock(
            constraint,
            linearization,
            membership,
            objective,
            max_norm_share,
            multipliers.get(constraint.condition_index, 0.0) * step_size if multipliers else 0.0,
            min_remaining_share,
        )
        for constraint in linearization.constraints
    ]
    working = [block for block in blocks if block.constraint.ratio > _WORKING_RATIO]
    sign_columns = -objective.inverse_factor @ space.sign_rows.T
    coefficient_signs = np.where(_break_ties(point, objective) > 0, 1.0, -1.0)
    rounding = 1e-12 * np.abs(target).max()
    new_multipliers: dict[int, float] = {}
    for _ in range(_MAX_ROUNDS):
        kinks = np.abs([block.shared_gradient for block in working]).reshape(-1, len(point))
        shared = np.flatnonzero(kinks.any(axis=0))
        shared_columns = -objective.inverse_factor[:, shared] * coefficient_signs[shared]
        parts = [block.build_columns(coefficient_signs) for block in working]
        for columns in (shared_columns, sign_columns):
            parts.append((columns, np.zeros((0, columns.shape[1]))))
        is_zero = np.abs(point[shared]) <= _NEGLIGIBLE_TERM * np.linalg.norm(target)
        residual, (*duals, shared_duals, _) = _solve_dual(parts, target, is_zero)
        point = residual @ objective.inverse_factor
        new_multipliers = {}
        limits = np.array([dual[0] for dual in duals]) @ kinks[:, shared]
        is_flipped = shared_duals > limits * (1 + 1e-7) + rounding
        coefficient_signs[shared[is_flipped]] *= -1
        has_changed = bool(is_flipped.any())
        for block, dual in zip(working, duals, strict=True):
            new_multipliers[block.constraint.condition_index] = float(dual[0])
            is_flipped = dual[1:] > dual[0] * (1 + 1e-7) + rounding
            block.is_positive ^= is_flipped
            has_changed |= bool(is_flipped.any())
        violated = [block for block in blocks if block not in working and block.is_violated(point)]
        if not has_changed and not violated:
            break
        working += violated
    is_kept = point**2 @ membership > _NEGLIGIBLE_TERM**2 * float(target @ target)
    return Projection(point * (membership @ is_kept), new_multipliers)


def _break_ties(point: Floats, objective: WhitenedObjective) -> Floats:
    """Return ``point``, with its zeros moved slightly toward the unconstrained minimiser."""
    return point + 1e-6 * objective.minimizer


def _solve_dual(
    parts: list[tuple[Floats, Floats]], target: Floats, is_zero: Mask
) -> tuple[Floats, list[Floats]]:
    """Return the projection of ``target``, and the dual variables of each part.

    A part is its columns and its penalty rows. The last two are the shared hinges, which are
    expected to be active where ``is_zero``, and the required signs.
    """
    top = np.hstack([columns for columns, _ in parts])
    starts = np.cumsum([0, *(columns.shape[1] for columns, _ in parts)])
    matrix = np.zeros((len(top) + sum(len(rows) for _, rows in parts), top.shape[1]))
    matrix[: len(top)] = top
    row = len(top)
    for start, (_, rows) in zip(starts, parts, strict=False):
        matrix[row : row + len(rows), start : start + rows.shape[1]] = rows
        row += len(rows)
    norms = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    norms[norms == 0] = 1.0
    padded_target = np.concatenate([target, np.zeros(len(matrix) - len(top))])
    support = np.zeros(len(norms), bool)
    support[starts[:-3]] = True
    support[starts[-3] : starts[-2]] = is_zero
    dual = solve_nnls(matrix / norms, padded_target, support) / norms if len(norms) else norms
    return target - top @ dual, [dual[slice(*span)] for span in pairwise(starts)]
