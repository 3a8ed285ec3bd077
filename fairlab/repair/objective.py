"""The training loss that a repair minimises. A model is its coefficients, then its intercept."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.core.rows import ColumnLayout, EncodedRows
from fairlab.glm.deviance import compute_deviance_derivatives
from fairlab.glm.families import Family
from fairlab.glm.links import Link
from fairlab.glm.source import RowSource, get_map_reduce
from fairlab.proxy_analysis.fit import fit_least_squares
from fairlab.proxy_search.problem import decompose_correlation
from fairlab.repair.solver import (
    LossCallback,
    QuadraticLoss,
    RepairProblem,
    RepairResult,
    find_best_subset,
    find_certificate,
    repair_model,
)
from fairlab.stats.moments import Moments
from fairlab.stats.weights import compute_exposure_weights

_MAX_CALIBRATION_STEPS = 30
_CALIBRATION_TOLERANCE = 1e-6
"""On the last Newton step of an intercept, which leaves an error of about its square."""


class TrainingObjective(Protocol):
    """A convex training loss."""

    def solve_repair(self, problem: RepairProblem, model: Floats, seed: int) -> RepairResult:
        """Return the repair of `model`, the unconstrained fit, with the best subset."""

    def complete_model(self, solution: Floats) -> Floats:
        """Return the model of the solver's coefficient vector `solution`."""


@dataclass(frozen=True)
class LeastSquaresObjective:
    """`moments` are those of the training rows: the design columns, the target, the attributes."""

    moments: Moments
    layout: ColumnLayout
    is_constant: Mask
    """The design columns that vary by rounding error at most."""

    def fit_model(self, with_attributes: bool = False) -> Floats:
        """Return the least-squares fit. The attributes' own coefficients are not returned."""
        column_count = len(self.layout.columns)
        attributes = range(column_count + 1, len(self.moments.mean)) if with_attributes else ()
        order = [*range(column_count), *attributes, column_count]
        covariance = self.moments.covariance[np.ix_(order, order)]
        constant_columns = np.flatnonzero(self.is_constant)
        covariance[constant_columns] = 0.0
        covariance[:, constant_columns] = 0.0
        coefficients = fit_least_squares(covariance, self.layout.spans).coefficients
        return self.complete_model(coefficients[:column_count])

    def expand_loss(self, model: Floats) -> tuple[QuadraticLoss, None]:
        size = len(self.layout.columns)
        covariance = self.moments.covariance
        loss = QuadraticLoss.from_least_squares(
            model[:-1], covariance[:size, :size], covariance[size, :size], covariance[size, size]
        )
        return loss, None

    def solve_repair(self, problem: RepairProblem, model: Floats, seed: int) -> RepairResult:
        loss, _ = self.expand_loss(model)
        subset = find_best_subset(problem, loss)
        return repair_model(problem, loss, subset=subset, seed=seed)

    def complete_model(self, solution: Floats) -> Floats:
        mean = self.moments.mean
        return np.append(solution, mean[len(solution)] - mean[: len(solution)] @ solution)


@dataclass(frozen=True)
class DevianceObjective:
    """The deviance of the training rows `source`."""

    source: RowSource
    family: Family
    fill_values: Floats
    covariance: Floats
    """Of the design columns, over the rows on which influence is measured."""

    def expand_loss(
        self, model: Floats, *, has_floor: bool = True
    ) -> tuple[QuadraticLoss, LossCallback]:
        """Return the deviance, less its tangent at `model`, plus any `_compute_curvature_floor`.

        The tangent is flat except along separated levels, which would otherwise diverge.
        """
        deviance = self._expand_deviance(model)
        penalty = np.zeros_like(deviance.hessian)
        if has_floor:
            penalty = _compute_curvature_floor(deviance.hessian, self.covariance)

        def adjust_loss(loss: QuadraticLoss) -> QuadraticLoss:
            change = loss.coefficients - model
            return QuadraticLoss(
                coefficients=loss.coefficients,
                value=loss.value + float(change @ (penalty @ change / 2 - deviance.gradient)),
                gradient=loss.gradient - deviance.gradient + penalty @ change,
                hessian=loss.hessian + penalty,
            )

        return adjust_loss(deviance), lambda point: adjust_loss(self._expand_deviance(point))

    def solve_repair(self, problem: RepairProblem, model: Floats, seed: int) -> RepairResult:
        """Subsets are refitted without the curvature floor, which would understate them."""
        plain_loss, evaluate_plain_loss = self.expand_loss(model, has_floor=False)
        subset = find_best_subset(problem, plain_loss, evaluate_plain_loss)
        result = repair_model(problem, *self.expand_loss(model), subset=subset, seed=seed)
        if subset.loss < evaluate_plain_loss(result.coefficients).value and (
            certificate := find_certificate(problem, subset.coefficients)
        ):
            return RepairResult(subset.coefficients, subset.loss, certificate, best_subset=subset)
        return result

    def complete_model(self, solution: Floats) -> Floats:
        return solution

    def _expand_deviance(self, model: Floats) -> QuadraticLoss:
        result = compute_deviance_derivatives(
            self.source, self.family, model[:-1], float(model[-1]), self.fill_values
        )
        return QuadraticLoss(model, result.deviance, result.gradient, result.hessian)


def _compute_curvature_floor(hessian: Floats, covariance: Floats) -> Floats:
    """Return the matrix that raises `hessian` to a minimum curvature per unit of score variance.

    Where predictions are near 0 or 1, the deviance barely changes with the score. A repair could
    then give a few rows extreme scores, and hide a proxy by inflating the variance from which
    influence is measured. The minimum is the intercept's curvature, as in least squares.
    """
    penalty = np.zeros_like(hessian)
    columns = np.flatnonzero(covariance.diagonal() > 0)
    if not len(columns):
        return penalty
    block = np.ix_(columns, columns)
    std = np.sqrt(covariance.diagonal()[columns, None])
    roots, axes = decompose_correlation(covariance[block])
    scale = hessian[-1, -1]
    centered = hessian[block] - np.outer(hessian[columns, -1], hessian[columns, -1]) / scale
    whitening = axes / roots / std
    curvatures, directions = np.linalg.eigh(whitening.T @ centered @ whitening / scale)
    projections = (axes * roots * std) @ directions
    deficits = np.maximum(1 - curvatures, 0.0)
    penalty[block] = scale * (projections * deficits) @ projections.T
    return penalty


def calibrate_intercepts(
    source: RowSource, link: Link, models: Floats, fill_values: Floats, expected_mean: float
) -> Floats:
    """Return `models`, one per row, with the intercepts that predict a mean of `expected_mean`."""
    models = models.copy()
    for _ in range(_MAX_CALIBRATION_STEPS):
        means, squares = compute_prediction_moments(source, link, models, fill_values)
        steps = link.compute_score(expected_mean) - link.compute_score(means)
        if link is not Link.LOGIT:  # the mean, on the scale of the link, is linear in the intercept
            models[:, -1] += steps
            break
        slopes = (means - squares) / (means * (1 - means))
        models[:, -1] += np.clip(steps / slopes, -1 - np.abs(steps), 1 + np.abs(steps))
        if np.abs(steps).max() < _CALIBRATION_TOLERANCE:
            break
    return models


def compute_prediction_moments(
    source: RowSource, link: Link, models: Floats, fill_values: Floats
) -> tuple[Floats, Floats]:
    """Return the weighted mean of each model's predictions, and that of their squares."""
    weight, sums = get_map_reduce(source)(partial(_sum_predictions, link, models, fill_values))
    return sums[0] / weight, sums[1] / weight


def _sum_predictions(
    link: Link, models: Floats, fill_values: Floats, rows: EncodedRows
) -> tuple[float, Floats]:
    weights = compute_exposure_weights(rows)
    sums = np.zeros((2, len(models)))
    for index, model in enumerate(models):
        predictions = link.compute_mean(rows.compute_scores(model[:-1], fill_values) + model[-1])
        sums[:, index] = weights @ predictions, weights @ predictions**2
    return float(weights.sum()), sums
