"""Minimise the deviance of a log-link model on the best responses to itself.

The loss is smooth between switches but not convex. Each Gauss-Newton step is a weighted least
squares problem, whose moments add up over blocks of rows.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.core.rows import EncodedRows
from fairlab.glm.families import Family
from fairlab.glm.separation import drop_separated_rows
from fairlab.stats.moments import Moments
from fairlab.stats.weights import get_weights
from fairlab.strategic.fitting.exact import fit_least_squares
from fairlab.strategic.game.log_response import compute_log_response, compute_quotes
from fairlab.strategic.game.market import LinearModel, MarketAssumptions
from fairlab.strategic.game.population import CustomerPopulation, MeanCovariance

_MAX_ITERATIONS = 100
_MIN_DECREASE = 1e-13  # as a fraction of the Hessian's total weight
_STEP_SIZES = (1.0, 0.3, 0.09, 0.01)
_MAX_DERIVATIVE_SCORE = 60.0  # keeps the curvature positive and finite


class _Linearization(NamedTuple):
    """The loss at one model, and the least-squares problem whose solution is the next step."""

    model: LinearModel
    deviance: float
    moments: Moments
    ridge: Floats
    """Per numeric input, the second-order term that Gauss-Newton omits."""


@dataclass(frozen=True)
class StrategicDeviance:
    """The deviance of `population` when the share `market.share` gives its best response."""

    population: CustomerPopulation
    market: MarketAssumptions
    family: Family
    is_separated: Mask
    """The design columns whose rows are left out, as their coefficients would diverge."""

    def find_local_minimum(
        self, starts: list[LinearModel], min_decrease: float = _MIN_DECREASE
    ) -> LinearModel:
        """Return a local minimum that is no worse than any of `starts`."""
        start = starts[0]
        if len(starts) > 1:
            fill_values = self.population.moments.fill_values
            deviances = self.population.map_reduce(
                partial(
                    _sum_deviances, self.market, self.family, self.is_separated, fill_values, starts
                )
            )
            start = starts[int(np.nan_to_num(deviances, nan=np.inf).argmin())]
        point = self._linearize_deviance(start)
        for _ in range(_MAX_ITERATIONS):
            step, predicted_decrease = self._compute_step(point)
            if predicted_decrease <= min_decrease:
                break
            coefficients, intercept = point.model
            trials = (
                self._linearize_deviance(
                    LinearModel(
                        coefficients + size * step.coefficients, intercept + size * step.intercept
                    )
                )
                for size in _STEP_SIZES
            )
            accepted = next((trial for trial in trials if trial.deviance < point.deviance), None)
            if accepted is None:
                break
            point = accepted
        return point.model

    def _linearize_deviance(self, model: LinearModel) -> _Linearization:
        fill_values = self.population.moments.fill_values
        deviance, moments, ridge = self.population.map_reduce(
            partial(
                _linearize_block, self.market, self.family, self.is_separated, fill_values, model
            )
        )
        return _Linearization(model, deviance, moments.with_fill_values(fill_values), ridge)

    def _compute_step(self, point: _Linearization) -> tuple[LinearModel, float]:
        moments = point.moments
        covariance = moments.scatter / moments.weight
        columns = self.market.numeric_columns
        covariance[columns, columns] += np.maximum(point.ridge, 0.0) / moments.weight
        step = fit_least_squares(self.population, MeanCovariance(moments.mean, covariance))
        return step, float(step.coefficients @ covariance[:-1, -1] + moments.mean[-1] ** 2)


def _sum_deviances(
    market: MarketAssumptions,
    family: Family,
    is_separated: Mask,
    fill_values: Floats,
    models: list[LinearModel],
    rows: EncodedRows,
) -> Floats:
    """Return the deviance of each model on one block, without the cost of its moments."""
    rows = drop_separated_rows(rows, is_separated)
    assert rows.y is not None
    totals = np.zeros(len(models))
    for index, model in enumerate(models):
        scores = model.compute_scores(rows, fill_values)
        reported = compute_log_response(market, model.coefficients, rows, scores).scores
        for share, values in ((1 - market.share, scores), (market.share, reported)):
            if share:
                totals[index] += share * family.compute_deviance(rows.y, values) @ get_weights(rows)
    return totals


def _linearize_block(
    market: MarketAssumptions,
    family: Family,
    is_separated: Mask,
    fill_values: Floats,
    model: LinearModel,
    rows: EncodedRows,
) -> tuple[float, Moments, Floats]:
    """Return the deviance, the moments and the ridge of `_Linearization` for one block.

    A misreporter's score has the gradient (z + e, 1) / (1 − w·e) in (w, b), where e is z − x for
    the inputs that are at no bound, and 0 for the others.
    """
    rows = drop_separated_rows(rows, is_separated)
    weights = get_weights(rows)
    scores = model.compute_scores(rows, fill_values)
    deviance, moments, _ = _linearize_scores(
        family, rows, scores, weights * (1 - market.share), 1.0
    )
    if not market.share:
        return deviance, moments, np.zeros(len(market.numeric_inputs))
    response = compute_log_response(market, model.coefficients, rows, scores)
    extra_steps = response.compute_steps(interior_only=True)
    damping = 1 / (1 - model.coefficients[market.numeric_columns] @ extra_steps)
    design = response.build_reports(rows, response.compute_steps() + extra_steps)
    reported_deviance, reported_moments, gradients = _linearize_scores(
        family, design, response.scores, weights * market.share, damping
    )
    ridge = (extra_steps != 0) @ (-gradients * damping * compute_quotes(response.scores))
    return deviance + reported_deviance, moments + reported_moments, ridge / market.numeric_costs


def _linearize_scores(
    family: Family, design: EncodedRows, scores: Floats, weights: Floats, damping: Floats | float
) -> tuple[float, Moments, Floats]:
    """Return the deviance, the working moments, and the weighted derivative in each score."""
    assert design.y is not None
    clipped = np.clip(scores, -_MAX_DERIVATIVE_SCORE, _MAX_DERIVATIVE_SCORE)
    gradients, curvatures = family.compute_derivatives(design.y, clipped)
    working = replace(
        design, y=-gradients / (curvatures * damping), weight=weights * curvatures * damping**2
    )
    if not weights.any():
        working = working.take(slice(0))
    assert working.y is not None
    deviance = float(family.compute_deviance(design.y, scores) @ weights)
    return deviance, Moments.from_rows(working, [working.y]), gradients * weights
