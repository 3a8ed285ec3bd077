"""Statistics of individual quotes, each of which takes one pass over the rows."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.rows import EncodedRows
from fairlab.core.types import FamilyName
from fairlab.stats.moments import Moments
from fairlab.stats.weights import get_weights
from fairlab.strategic.game.log_response import compute_quotes
from fairlab.strategic.game.market import LinearModel, MarketAssumptions
from fairlab.strategic.game.population import CustomerPopulation
from fairlab.strategic.game.response import compute_best_response
from fairlab.strategic.inputs.portfolio import CustomerPortfolio, list_reported_groupings

MAX_COUNTED_ROWS = 250_000
"""In a larger table, negative quotes are counted in a sample, which saves reading it again."""


class NegativeQuotes(NamedTuple):
    """Counts of the rows with a quote below 0 under one linear model."""

    row_count: int
    is_sample: bool
    truthful_count: int
    reported_count: int
    """If every customer gives a best response; 0 if that is unbounded."""
    family: FamilyName
    """The log-link family that suits the target."""


def count_negative_quotes(
    portfolio: CustomerPortfolio, market: MarketAssumptions, model: LinearModel
) -> NegativeQuotes:
    """Count over training and held-out rows. `model` is relative to `portfolio.offsets`."""
    fill_values = portfolio.offsets.restore_fill_values(portfolio.train.moments.fill_values)
    is_sample = portfolio.source.dataset.rows_used > MAX_COUNTED_ROWS
    source = portfolio.source.load_sample() if is_sample else portfolio.source
    row_count, truthful_count, reported_count = source.map_reduce_splits(
        [0, 1],
        partial(_count_negative_rows, market, portfolio.offsets.restore_model(model), fill_values),
    )
    family: FamilyName = "poisson" if portfolio.has_integer_target else "tweedie"
    if not portfolio.target_counts.zero:
        family = "gamma"
    return NegativeQuotes(row_count, is_sample, truthful_count, reported_count, family)


def compute_log_quote_moments(population: CustomerPopulation, model: LinearModel) -> Moments:
    """Return the moments of the log-link quotes on true inputs."""
    return population.map_reduce(
        partial(_compute_quote_moments, model, population.moments.fill_values)
    )


def compute_log_group_quotes(portfolio: CustomerPortfolio, models: Sequence[LinearModel]) -> Floats:
    """Return the mean log-link quote on true inputs, of shape (models, protected groups)."""
    sums = portfolio.map_reduce(
        partial(_sum_group_quotes, models, portfolio.train.moments.fill_values)
    )
    return np.asarray(sums[1:] / np.where(sums[0] > 0, sums[0], np.nan))


def _count_negative_rows(
    market: MarketAssumptions, model: LinearModel, fill_values: Floats, rows: EncodedRows
) -> tuple[int, int, int]:
    """Count the rows, the negative quotes on true inputs, and those on reported ones."""
    quotes = model.compute_scores(rows, fill_values)
    reported_count = 0
    response = compute_best_response(market, model.coefficients, rows)
    if market.share and not response.is_unbounded:
        coefficients, offset, per_row = response.compute_gain(rows)
        gains = rows.compute_scores(coefficients, fill_values) + offset
        if per_row is not None:
            gains += per_row
        reported_count = int(np.count_nonzero(quotes < market.sign * gains))
    return len(rows), int(np.count_nonzero(quotes < 0)), reported_count


def _compute_quote_moments(model: LinearModel, fill_values: Floats, rows: EncodedRows) -> Moments:
    quotes = compute_quotes(model.compute_scores(rows, fill_values))
    return Moments.from_columns([quotes], rows.weight)


def _sum_group_quotes(
    models: Sequence[LinearModel], fill_values: Floats, rows: EncodedRows
) -> Floats:
    """Return each group's total weight, then its weighted sum of each model's quotes."""
    weights = get_weights(rows)
    columns = [weights * compute_quotes(m.compute_scores(rows, fill_values)) for m in models]
    sums = []
    for grouping in list_reported_groupings(rows.layout):
        codes = grouping.encode_rows(rows)
        sums.append([np.bincount(codes, column, grouping.size) for column in (weights, *columns)])
    return np.hstack(sums)
