"""Per input: how it is misreported, and what verifying it would recover."""

from collections.abc import Iterator
from functools import partial
from math import copysign, inf, nan
from typing import NamedTuple

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.rows import EncodedRows
from fairlab.stats.weights import get_weights
from fairlab.strategic.fitting.log_models import StrategicFits
from fairlab.strategic.game.log_response import (
    compute_log_response,
    compute_quotes,
    compute_switch_gains,
    find_lowest_level,
)
from fairlab.strategic.game.market import (
    CategoricalInput,
    LinearModel,
    MarketAssumptions,
    NumericInput,
)
from fairlab.strategic.game.outcome import MarketScenario, ModelOutcome
from fairlab.strategic.game.population import CustomerPopulation
from fairlab.strategic.game.response import (
    BestResponse,
    compute_best_response,
    find_unbounded_inputs,
)

MAX_REFIT_COUNT = 50
"""The robust model is refitted for at most this many inputs, in order of revenue recovered."""


class InputMisreport(NamedTuple):
    """How one input is misreported against one model."""

    term_index: int
    share: float = 0.0
    """The share of all customers, truthful ones included, who misreport this input."""
    mean_change: float = 0.0
    """The mean of report minus truth, among customers who misreport a numeric input."""
    revenue_lost: float = 0.0
    """The mean per customer, relative to the same model's quotes on true inputs."""
    reported_level: int | None = None


class VerificationEffect(NamedTuple):
    """A model's outcome before and after one more input is verified."""

    term_index: int
    model_name: str
    before: ModelOutcome
    after: ModelOutcome


def compute_misreports(
    population: CustomerPopulation, market: MarketAssumptions, model: LinearModel
) -> list[InputMisreport]:
    """Return one entry for each input of `market`, ordered by term index."""
    if market.share == 0:
        return [InputMisreport(item.term_index) for item in market.inputs]
    response = compute_best_response(market, model.coefficients, population.tails)
    if response.is_unbounded:
        entries = list(_summarize_unbounded_steps(response))
    else:
        entries = [_summarize_steps(population, response, n) for n in market.numeric_inputs]
    entries += [_summarize_switch(population, response, c) for c in market.categorical_inputs]
    return sorted(entries, key=lambda entry: entry.term_index)


def compute_log_misreports(
    population: CustomerPopulation, market: MarketAssumptions, model: LinearModel
) -> list[InputMisreport]:
    """Like `compute_misreports`, under a log link.

    A customer's saving is divided among the inputs in proportion to their effects on the score.
    """
    if market.share == 0 or not market.inputs:
        return [InputMisreport(item.term_index) for item in market.inputs]
    sums = population.map_reduce(
        partial(_sum_log_misreports, market, model, population.moments.fill_values)
    )
    items: list[NumericInput | CategoricalInput] = [
        *market.numeric_inputs,
        *market.categorical_inputs,
    ]
    entries = []
    for item, (share, step, revenue_lost) in zip(
        items,
        (sums * market.share / population.moments.weight).tolist(),
        strict=True,
    ):
        mean_change = step / share if share else 0.0
        entry = InputMisreport(item.term_index, share, mean_change, revenue_lost)
        if isinstance(item, CategoricalInput):
            level = find_lowest_level(item, model.coefficients) if share else None
            entry = entry._replace(mean_change=nan, reported_level=level)
        entries.append(entry)
    return sorted(entries, key=lambda entry: entry.term_index)


def compute_verification_effects(
    fits: StrategicFits, population: CustomerPopulation
) -> list[VerificationEffect]:
    """Verify one input at a time, and evaluate on `population`. Only `robust` is refitted."""
    baseline = fits.vanilla.model
    markets = {
        item.term_index: fits.market.verify_input(item.term_index) for item in fits.market.inputs
    }
    before, *outcomes = fits.evaluate_models(
        population,
        [MarketScenario(market, baseline) for market in (fits.market, *markets.values())],
    )
    effects = [
        VerificationEffect(index, "vanilla", before, after)
        for index, after in zip(markets, outcomes, strict=True)
    ]
    importance = np.abs(baseline.coefficients) * fits.population.std[:-1]
    spans = population.layout.spans
    ranked = sorted(
        effects, key=lambda e: (e.after.revenue_lost, -importance[spans[e.term_index]].max())
    )

    indices = sorted(effect.term_index for effect in ranked[:MAX_REFIT_COUNT])
    refit_markets = [fits.market, *(markets[index] for index in indices)]
    before, *outcomes = fits.evaluate_models(
        population, list(map(MarketScenario, refit_markets, fits.refit_robust(refit_markets)))
    )
    return effects + [
        VerificationEffect(index, "robust", before, after)
        for index, after in zip(indices, outcomes, strict=True)
    ]


def _sum_log_misreports(
    market: MarketAssumptions, model: LinearModel, fill_values: Floats, rows: EncodedRows
) -> Floats:
    """Return, per numeric and then categorical input, the sums of (changed, step, saving)."""
    scores = model.compute_scores(rows, fill_values)
    response = compute_log_response(market, model.coefficients, rows, scores)
    steps = np.vstack([response.compute_steps(), *response.switches.values()])
    rates = [
        *np.abs(model.coefficients[market.numeric_columns]),
        *(compute_switch_gains(c, model.coefficients, rows) for c in response.switches),
    ]
    falls = np.array([rate * np.abs(step) for rate, step in zip(rates, steps, strict=True)])
    total_falls = falls.sum(axis=0)
    savings = compute_quotes(scores) - compute_quotes(response.scores)
    saving_per_fall = savings / np.where(total_falls > 0, total_falls, 1.0)
    weights = get_weights(rows)
    return np.column_stack(
        [(steps != 0) @ weights, steps @ weights, falls @ (saving_per_fall * weights)]
    )


def _summarize_steps(
    population: CustomerPopulation, response: BestResponse, numeric: NumericInput
) -> InputMisreport:
    if numeric in response.row_steps:
        assert population.rows is not None
        steps = response.compute_steps(numeric, population.rows)
        changed_share = population.compute_mean((steps != 0).astype(float))
        mean_step = population.compute_mean(steps)
    else:
        step = response.uniform_steps.get(numeric, 0.0)
        changed_share = float(population.compute_known_shares([numeric])[0][0]) if step else 0.0
        mean_step = changed_share * step
    return InputMisreport(
        numeric.term_index,
        share=response.market.share * changed_share,
        mean_change=mean_step / changed_share if changed_share else 0.0,
        revenue_lost=response.market.share
        * abs(mean_step * float(response.coefficients[numeric.column])),
    )


def _summarize_unbounded_steps(response: BestResponse) -> Iterator[InputMisreport]:
    """Yield an infinite step for each unbounded input, and NaN where the step is undefined."""
    market = response.market
    unbounded_mask = find_unbounded_inputs(market, response.coefficients)
    for numeric, is_unbounded in zip(market.numeric_inputs, unbounded_mask, strict=True):
        if (coefficient := float(response.coefficients[numeric.column])) == 0:
            yield InputMisreport(numeric.term_index)
        elif is_unbounded:
            yield InputMisreport(
                numeric.term_index, market.share, copysign(inf, -market.sign * coefficient), inf
            )
        else:
            yield InputMisreport(numeric.term_index, nan, nan, nan)


def _summarize_switch(
    population: CustomerPopulation, response: BestResponse, categorical: CategoricalInput
) -> InputMisreport:
    if categorical not in response.switches:
        return InputMisreport(categorical.term_index, mean_change=nan)
    source_columns, reported_column = response.switches[categorical]
    shares = response.market.share * population.statistics.mean[source_columns]
    gains = np.abs(response.coefficients[source_columns] - response.coefficients[reported_column])
    return InputMisreport(
        categorical.term_index,
        share=float(shares.sum()),
        mean_change=nan,
        revenue_lost=float(shares @ gains),
        reported_level=reported_column - min(categorical.columns),
    )
