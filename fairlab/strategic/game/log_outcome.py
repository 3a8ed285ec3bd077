"""The deviance and revenue of log-link models, summed over blocks of rows."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.rows import EncodedRows
from fairlab.glm.families import Family
from fairlab.stats.weights import get_weights
from fairlab.strategic.game.log_response import compute_log_response, compute_quotes
from fairlab.strategic.game.market import LinearModel
from fairlab.strategic.game.outcome import MarketScenario, ModelOutcome
from fairlab.strategic.game.population import CustomerPopulation


def evaluate_log_models(
    population: CustomerPopulation,
    family: Family,
    scenarios: Sequence[MarketScenario],
    baseline: LinearModel,
) -> list[ModelOutcome]:
    """Evaluate all `scenarios` against the quotes of `baseline`, in one pass over the rows."""
    sums = population.map_reduce(
        partial(_sum_outcomes, family, scenarios, baseline, population.moments.fill_values)
    )
    outcomes = []
    for scenario, means in zip(scenarios, sums / population.moments.weight, strict=True):
        share = scenario.market.share
        true_deviance, true_mse, _, surcharge = means[0].tolist()
        deviance, mse, regret, difference = ((1 - share) * means[0] + share * means[1]).tolist()
        outcomes.append(
            ModelOutcome(
                mse_truthful=true_mse,
                mse_strategic=mse,
                regret=regret,
                revenue_lost=-difference,
                honest_extra=surcharge,
                deviances=(true_deviance, deviance),
            )
        )
    return outcomes


def _sum_outcomes(
    family: Family,
    scenarios: Sequence[MarketScenario],
    baseline: LinearModel,
    fill_values: Floats,
    rows: EncodedRows,
) -> Floats:
    """Return weighted sums of shape (scenarios, true or reported inputs, measures)."""
    assert rows.y is not None
    y = rows.y
    weights = get_weights(rows)
    baseline_quotes = compute_quotes(baseline.compute_scores(rows, fill_values))

    def sum_measures(scores: Floats) -> Floats:
        quotes = compute_quotes(scores)
        difference = quotes - baseline_quotes
        measures = (
            family.compute_deviance(y, scores),
            (quotes - y) ** 2,
            difference**2,
            difference,
        )
        return np.array([measure @ weights for measure in measures])

    sums = np.zeros((len(scenarios), 2, 4))
    previous_model = None
    for index, (market, model) in enumerate(scenarios):
        if model is not previous_model:
            scores = model.compute_scores(rows, fill_values)
            true_sums = sum_measures(scores)
            previous_model = model
        response = compute_log_response(market, model.coefficients, rows, scores)
        sums[index] = true_sums, sum_measures(response.scores)
    return sums
