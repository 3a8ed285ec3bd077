"""Local optimization of a linear rule on the selection objective, which the penalties relax.

The decision `1[x·w > 0]` is smoothed to `σ(x·w / (τ · sd(x·w)))`, and BFGS minimizes the expected
objective of the smoothed decisions plus a weak proximal term at the start. The problem is not
convex, so the results are candidates, not optima.

In many dimensions a rule would overfit its training differences. So it is first optimized in
the subspace of the starts, the intercept and the rows of the penalty matrix. The best result is
then optimized at a lower temperature, in the full space if the smallest group is large enough.

With many rows, the steps are taken on a subsample, whose counts are corrected to those of all
rows at the start of each stage.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairlab.classifier.criterion import find_stable_argmin
from fairlab.classifier.expected_objective import ExpectedObjective
from fairlab.classifier.scores import RowScorer
from fairlab.classifier.search import ModelSearch
from fairlab.core.arrays import Floats
from fairlab.glm.loss import apply_negated_expit
from fairlab.optimize.bfgs import minimize_bfgs

_COARSE_STAGE = (0.12, 40)  # the temperature τ, and the limit on trial steps
_FINE_STAGE = (0.1, 25)
_PROXIMAL_WEIGHT = 0.007
_SCALE_PENALTY = 0.1  # keeps the score's standard deviation near 1; no other term depends on it
_RATE_PENALTY = 2.0  # on the relative error of the smoothed share of positive decisions
_SIGN_PENALTY = 30.0
_LIMIT_FRACTIONS = (0.55, 0.75, 0.9, 1.05)


@dataclass(frozen=True)
class OrthonormalSpace:
    """Coordinates in which the norm of a point is the root mean square of its scores."""

    rows: RowScorer
    basis: Floats
    """From a point to coefficients on the columns of `rows`, as (columns, dimension)."""
    mean_row: Floats

    def center_scores(self, points: Floats) -> Floats:
        """Return the points whose scores are those of `points` minus their mean."""
        return np.asarray(points - (points @ self.mean_row)[..., None] * self.mean_row)


@dataclass(frozen=True)
class SmoothedObjective:
    """The smoothed objective of one start, as a function of a point in `space`."""

    space: OrthonormalSpace
    expected: ExpectedObjective
    start: Floats
    allowed_difference: float | None = None
    """If set, a difference costs nothing up to this value, and quadratically beyond it."""
    positive_rate: float | None = None
    """If set, the share of positive decisions is penalized for differing from it."""
    sign_matrix: Floats | None = None
    """If set, negative entries of `sign_matrix · point` are penalized."""
    count_offsets: Floats | float = 0.0
    """Added to the smoothed counts of positive decisions, as (group, label)."""

    def __call__(self, point: Floats, temperature: float) -> tuple[float, Floats]:
        """Return the value and the gradient at `point`."""
        rows = self.space.rows
        centered = self.space.center_scores(point)
        std = float(centered @ centered) ** 0.5
        normalized = point / std
        decisions = _smooth_decisions(rows, self.space.basis @ (normalized / temperature))
        weighted = decisions * rows.weights
        positives = rows.sum_by_stratum(weighted) + self.count_offsets
        error, error_gradient = self.expected.compute_error(positives[None])
        differences, difference_gradients = self.expected.compute_differences(
            positives[None], variance_scale=1.0 if self.allowed_difference is None else 0.0
        )
        if self.allowed_difference is None:
            slopes = np.full_like(differences, self.expected.criterion.objective_weight)
            penalties = slopes * differences
        else:
            excess = np.maximum(differences - self.allowed_difference, 0.0)
            slopes = 4 * excess / (self.allowed_difference + 0.01)
            penalties = slopes * excess / 2
        count_gradient = error_gradient + (slopes[0, :, None, None] * difference_gradients[0]).sum(
            0
        )
        value = float(error[0] + penalties.sum())
        if (rate := self.positive_rate) is not None:
            total_weight = rows.data.total_weight
            unit = rate * (1 - rate)
            rate_error = (float(positives.sum()) / total_weight - rate) / unit
            value += _RATE_PENALTY * rate_error**2
            count_gradient += 2 * _RATE_PENALTY * rate_error / (unit * total_weight)

        offset = self.space.center_scores(normalized - self.start)
        weighted *= np.subtract(1, decisions, out=decisions)
        weighted *= rows.expand_strata(count_gradient / temperature)
        gradient = rows.sum_rows(weighted) @ self.space.basis
        gradient += 2 * _PROXIMAL_WEIGHT * offset
        if self.sign_matrix is not None:
            reversals = np.minimum(self.sign_matrix @ normalized, 0.0)
            value += _SIGN_PENALTY * float(reversals @ reversals)
            gradient += 2 * _SIGN_PENALTY * reversals @ self.sign_matrix
        std_gradient = centered / std
        gradient = (gradient - (gradient @ normalized) * std_gradient) / std
        value += float(_PROXIMAL_WEIGHT * (offset @ offset) + _SCALE_PENALTY * (std - 1) ** 2)
        return value, gradient + 2 * _SCALE_PENALTY * (std - 1) * std_gradient


def refine_rules(
    search: ModelSearch,
    coefficients: Floats,
    compute_cost: Callable[[Floats], Floats],
    tolerance: float,
) -> tuple[Floats, Floats]:
    """Return candidate decision rules, optimized from the rules `coefficients`, and their counts.

    `compute_cost` ranks confusion counts. With `max_difference`, the candidates target several
    differences around it. `tolerance` bounds the norm of the gradient.
    """
    problem = search.problem
    data = search.data
    criterion = search.ranking.criterion
    max_difference = search.ranking.max_difference
    operating_point = search.ranking.operating_point
    rate = operating_point.get_positive_rate(data) if operating_point.has_fixed_rate else None
    expected = ExpectedObjective(criterion, data.stratum_weights)
    rows = search.refinement_rows.to_column_major()
    is_subsampled = search.refinement_rows is not search.scorer
    mean_row = data.stratum_sums.sum(axis=(0, 1)) @ problem.basis / data.total_weight
    full_space = OrthonormalSpace(rows, problem.basis, mean_row)
    starts = coefficients @ data.gram @ problem.basis / data.total_weight
    stds = np.linalg.norm(full_space.center_scores(starts), axis=1)
    if not (is_varying := stds > 1e-6).any():  # a constant score cannot be normalized
        return coefficients[:0], search.baseline_counts[None][:0]
    starts = starts[is_varying] / stds[is_varying, None]
    targets = [None] if max_difference is None else [max_difference * f for f in _LIMIT_FRACTIONS]

    axes = _orthonormalize_rows(np.vstack([starts, mean_row, problem.penalty_matrix]))
    subspace = OrthonormalSpace(
        replace(
            rows, data=rows.data.project_columns(problem.to_coefficients(axes))
        ).to_column_major(),
        np.eye(len(axes) + 1, len(axes)),
        axes @ mean_row,
    )

    def build_objectives(space: OrthonormalSpace, start: Floats) -> list[SmoothedObjective]:
        sign_matrix = None
        if search.signs is not None:
            sign_matrix = search.signs.matrix @ problem.basis
            sign_matrix = sign_matrix @ axes.T if space is subspace else sign_matrix
        return [
            SmoothedObjective(space, expected, start, target, rate, sign_matrix)
            for target in targets
        ]

    def run_stage(objective: SmoothedObjective, point: Floats, stage: tuple[float, int]) -> Floats:
        temperature, max_steps = stage
        if is_subsampled:
            normalized = point / np.linalg.norm(objective.space.center_scores(point))
            normalized = normalized @ axes if objective.space is subspace else normalized
            rule = problem.to_coefficients(normalized / temperature)
            offsets = _count_smoothed(search.scorer, rule) - _count_smoothed(rows, rule)
            objective = replace(objective, count_offsets=offsets)
        evaluate = partial(objective, temperature=temperature)
        return minimize_bfgs(evaluate, point, tolerance, max_steps)

    objectives = [f for start in starts @ axes.T for f in build_objectives(subspace, start)]
    coarse = np.array([run_stage(f, f.start, _COARSE_STAGE) for f in objectives])
    coarse_rules, coarse_counts = search.enforce_constraints(problem.to_coefficients(coarse @ axes))
    best = find_stable_argmin(compute_cost(coarse_counts))

    use_full_space = search.has_rows_for(problem.dimension - len(axes))
    space, embedding = (full_space, axes) if use_full_space else (subspace, np.eye(len(axes)))
    objectives = build_objectives(space, objectives[best].start @ embedding)
    fine = np.array([run_stage(f, coarse[best] @ embedding, _FINE_STAGE) for f in objectives])
    if is_subsampled:
        pairs = zip(objectives, fine, strict=True)
        fine = np.array([run_stage(f, point, _FINE_STAGE) for f, point in pairs])
    fine_rules, fine_counts = search.enforce_constraints(
        problem.to_coefficients(fine if use_full_space else fine @ axes)
    )
    return np.vstack([coarse_rules, fine_rules]), np.vstack([coarse_counts, fine_counts])


def _smooth_decisions(rows: RowScorer, coefficients: Floats) -> Floats:
    """Return `σ(x·w)` for each row."""
    return apply_negated_expit(rows.compute_scores(-coefficients[None])[0])


def _count_smoothed(rows: RowScorer, coefficients: Floats) -> Floats:
    return rows.sum_by_stratum(rows.weights * _smooth_decisions(rows, coefficients))


def _orthonormalize_rows(vectors: Floats) -> Floats:
    """Return an orthonormal basis of the numerical row space of `vectors`."""
    _, singular_values, axes = np.linalg.svd(vectors, full_matrices=False)
    return np.asarray(axes[singular_values > 1e-5 * singular_values[0]])
