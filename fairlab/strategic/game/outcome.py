"""The error and revenue of a published model when customers respond to it."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.strategic.game.market import LinearModel, MarketAssumptions
from fairlab.strategic.game.population import CustomerPopulation, MeanCovariance, SparseColumn
from fairlab.strategic.game.response import BestResponse, compute_best_response


@dataclass(frozen=True)
class ModelOutcome:
    """Means over all customers. The attribute names are public.

    The baseline quote is that of ordinary least squares on the true inputs.

    Attributes
    ----------
    mse_truthful, mse_strategic : float
        The mean squared error on true inputs, and on reported inputs.
    regret : float
        The mean squared difference between the quote on the report and the baseline quote.
    revenue_lost : float
        The mean of that difference, in the customers' favour.
    honest_extra : float
        The mean difference from the baseline quote for a truthful customer, against the customer.
    deviances : tuple of float, or None
        Under a log link, the mean deviance on true inputs and on reported inputs.
    """

    mse_truthful: float
    mse_strategic: float
    regret: float
    revenue_lost: float
    honest_extra: float
    deviances: tuple[float, float] | None = None

    @property
    def deviance_truthful(self) -> float:
        """The loss that the models minimise: for a linear model, `mse_truthful`."""
        return self.deviances[0] if self.deviances else self.mse_truthful

    @property
    def deviance_strategic(self) -> float:
        return self.deviances[1] if self.deviances else self.mse_strategic


class MarketScenario(NamedTuple):
    """A published model, and the market that responds to it."""

    market: MarketAssumptions
    model: LinearModel


def evaluate_model(
    population: CustomerPopulation,
    market: MarketAssumptions,
    model: LinearModel,
    baseline: LinearModel,
) -> ModelOutcome:
    """Evaluate `model` against `baseline`, the least-squares fit to the true inputs."""
    residual = np.append(model.coefficients, -1.0)
    difference = np.append(model.coefficients - baseline.coefficients, 0.0)
    intercept_difference = model.intercept - baseline.intercept
    mse = population.statistics.compute_mean_square(residual, model.intercept)
    regret = population.statistics.compute_mean_square(difference, intercept_difference)
    surcharge = market.sign * (
        float(difference @ population.statistics.mean) + intercept_difference
    )
    if market.share == 0:
        return ModelOutcome(mse, mse, regret, revenue_lost=-surcharge, honest_extra=surcharge)
    response = compute_best_response(market, model.coefficients, population.tails)
    if response.is_unbounded:
        return ModelOutcome(mse, inf, inf, revenue_lost=inf, honest_extra=surcharge)
    statistics, shift, offset = _compute_quote_shift(population, response)

    def mix_mean_squares(truthful_value: float, combination: Floats, constant: float) -> float:
        shifted = shift.copy()
        shifted[: len(combination)] += combination
        reported_value = statistics.compute_mean_square(shifted, constant + offset)
        return (1 - market.share) * truthful_value + market.share * reported_value

    gain = -market.sign * (float(shift @ statistics.mean) + offset)
    return ModelOutcome(
        mse_truthful=mse,
        mse_strategic=mix_mean_squares(mse, residual, model.intercept),
        regret=mix_mean_squares(regret, difference, intercept_difference),
        revenue_lost=market.share * gain - surcharge,
        honest_extra=surcharge,
    )


def optimize_intercept(
    population: CustomerPopulation, response: BestResponse
) -> tuple[float, float]:
    """Return the best intercept for `response.coefficients`, and the resulting strategic MSE.

    With r the truthful residual, s the shift of a misreporter's quote and π the share who
    misreport, that MSE is Var(r + π s) + π (1 − π) E[s²].
    """
    if response.is_unbounded:
        return 0.0, inf
    share = response.market.share
    statistics, shift, offset = _compute_quote_shift(population, response)
    expected_residual = share * shift
    expected_residual[: population.column_count + 1] += np.append(response.coefficients, -1.0)
    mixture_variance = share * (1 - share) * statistics.compute_mean_square(shift, offset)
    return (
        -float(expected_residual @ statistics.mean) - share * offset,
        statistics.compute_variance(expected_residual) + mixture_variance,
    )


def compute_model_distance(
    population: CustomerPopulation, model: LinearModel, baseline: LinearModel, score_unit: float
) -> float:
    """Return the distance between two models' (w, b) on standardised inputs, in `score_unit`."""
    difference = model.coefficients - baseline.coefficients
    mean_difference = (
        float(difference @ population.statistics.mean[:-1]) + model.intercept - baseline.intercept
    )
    norm = np.linalg.norm(np.append(difference * population.std[:-1], mean_difference))
    return float(norm / score_unit)


def _compute_quote_shift(
    population: CustomerPopulation, response: BestResponse
) -> tuple[MeanCovariance, Floats, float]:
    """Return the change in a misreporter's quote as (statistics, combination, offset)."""
    coefficients, offset, per_row = response.compute_gain(population.rows)
    statistics = population.extend_statistics([] if per_row is None else [SparseColumn(per_row)])
    combination = np.append(coefficients, [0.0] if per_row is None else [0.0, 1.0])
    return statistics, -response.market.sign * combination, -response.market.sign * offset
