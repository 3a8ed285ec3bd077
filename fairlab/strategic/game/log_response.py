"""The best response to the log-link quote μ = exp(w·z + b), under the squared cost.

A customer minimises μ + Σ k_j (z_j − x_j)², which is convex in z. With s = Σ w_j² / 2k_j and
Lambert's W, the optimum is

    μ* = W(s · exp(w·x + b)) / s,   z_j = x_j − w_j μ* / 2k_j.

A score is log μ. Matrices have shape (inputs, customers).
"""

from dataclasses import dataclass, replace
from itertools import product
from math import isinf

import numpy as np

from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.core.rows import EncodedRows
from fairlab.strategic.game.market import TIE_TOLERANCE, CategoricalInput, MarketAssumptions
from fairlab.strategic.game.response import compute_max_steps

MAX_SWITCH_INPUTS = 6
"""Every subset of the categorical inputs with a switch cost is enumerated."""
_MAX_SCORE = 300.0  # keeps the square of a quote finite


@dataclass(frozen=True)
class LogResponse:
    """Each customer's optimal report."""

    market: MarketAssumptions
    coefficients: Floats
    scores: Floats
    """log μ*, on the reported inputs."""
    max_steps: dict[int, Floats]
    """By index into `market.numeric_inputs`: the largest feasible |z_j − x_j|, where finite."""
    switches: dict[CategoricalInput, Mask]
    """The customers who report the level `find_lowest_level` in place of their own."""

    def compute_steps(self, *, interior_only: bool = False) -> Floats:
        """Return z − x per numeric input. If `interior_only`, it is 0 where a bound is active."""
        coefficients = self.coefficients[self.market.numeric_columns]
        rates = np.abs(coefficients) / (2 * self.market.numeric_costs)
        sizes = np.outer(rates, compute_quotes(self.scores))
        for index, max_steps in self.max_steps.items():
            is_at_bound = sizes[index] > max_steps
            sizes[index, is_at_bound] = 0.0 if interior_only else max_steps[is_at_bound]
        sizes *= -np.sign(coefficients)[:, None]
        return sizes

    def build_reports(self, rows: EncodedRows, steps: Floats) -> EncodedRows:
        """Return `rows` with `steps` added to the numeric inputs, and the switches applied."""
        inputs = list(rows.inputs)
        for numeric, input_steps in zip(self.market.numeric_inputs, steps, strict=True):
            inputs[numeric.term_index] = inputs[numeric.term_index] + input_steps
        for categorical, is_switched in self.switches.items():
            level = find_lowest_level(categorical, self.coefficients)
            index = categorical.term_index
            inputs[index] = np.where(is_switched, level, inputs[index])
        return replace(rows, inputs=tuple(inputs))


def compute_quotes(scores: Floats) -> Floats:
    return np.exp(np.minimum(scores, _MAX_SCORE))


def compute_log_response(
    market: MarketAssumptions, coefficients: Floats, rows: EncodedRows, scores: Floats
) -> LogResponse:
    """Return the exact best response of `rows`, whose true inputs have the given `scores`."""
    max_steps = {}
    for index, numeric in enumerate(market.numeric_inputs):
        coefficient = float(coefficients[numeric.column])
        is_bounded = not isinf(numeric.upper if coefficient < 0 else numeric.lower)
        if coefficient and (is_bounded or numeric.has_missing):
            max_steps[index] = compute_max_steps(numeric, -coefficient, rows)
    truthful = LogResponse(market, coefficients, scores, max_steps, {})
    best_scores, best_objective = _solve_numeric_inputs(truthful, scores)

    categoricals = market.categorical_inputs
    gains = np.array([compute_switch_gains(c, coefficients, rows) for c in categoricals])
    switch_costs = np.array([categorical.cost for categorical in categoricals])
    is_switched = np.zeros((len(categoricals), len(rows)), dtype=bool)
    for subset in map(np.array, filter(any, product((False, True), repeat=len(categoricals)))):
        trial_scores, objective = _solve_numeric_inputs(truthful, scores - subset @ gains)
        objective += subset @ switch_costs * (1 + TIE_TOLERANCE)
        is_better = objective < best_objective
        best_objective = np.where(is_better, objective, best_objective)
        best_scores = np.where(is_better, trial_scores, best_scores)
        is_switched[:, is_better] = subset[:, None]
    switches = dict(zip(categoricals, is_switched, strict=True))
    return replace(truthful, scores=best_scores, switches=switches)


def find_lowest_level(categorical: CategoricalInput, coefficients: Floats) -> int:
    """Return the index, among the levels of `categorical`, of the one with the lowest quote."""
    columns: Ints = np.array(categorical.columns)
    return int(columns[coefficients[columns].argmin()] - columns.min())


def compute_switch_gains(
    categorical: CategoricalInput, coefficients: Floats, rows: EncodedRows
) -> Floats:
    """Return the fall in each row's score if it reports the lowest level of `categorical`."""
    levels = coefficients[rows.layout.spans[categorical.term_index]]
    return np.asarray((levels - levels.min())[rows.inputs[categorical.term_index]])


def is_log_incentive_compatible(market: MarketAssumptions, coefficients: Floats) -> bool:
    """Return whether no input that can be misreported changes the quote.

    Any difference in the score is worth misreporting for a customer whose quote is high enough.
    """
    level_ranges = (np.ptp(coefficients[list(c.columns)]) for c in market.categorical_inputs)
    return not (coefficients[market.numeric_columns].any() or any(level_ranges))


def _solve_numeric_inputs(response: LogResponse, scores: Floats) -> tuple[Floats, Floats]:
    """Return the optimal score, and the quote plus the cost, from the initial `scores`.

    Ignoring a bound underestimates μ* and so every step. A bound that such a step crosses is
    therefore active at the optimum, and the active set only grows.
    """
    from scipy.special import wrightomega

    market = response.market
    magnitudes = np.abs(response.coefficients[market.numeric_columns])
    rates = magnitudes / (2 * market.numeric_costs)
    limited = list(response.max_steps)
    max_steps = np.array(list(response.max_steps.values())).reshape(len(limited), len(scores))
    unlimited_slope = np.delete(magnitudes * rates, limited).sum()
    is_at_bound = max_steps == 0
    while True:
        bound_steps = np.where(is_at_bound, max_steps, 0.0)
        slope = unlimited_slope + (magnitudes * rates)[limited] @ ~is_at_bound
        shifted = scores - magnitudes[limited] @ bound_steps
        with np.errstate(divide="ignore"):
            fall = wrightomega(np.log(slope) + shifted)  # W(exp(t)) without overflow
        quotes = compute_quotes(shifted - fall)
        is_crossed = ~is_at_bound & (np.outer(rates[limited], quotes) > max_steps)
        if not is_crossed.any():
            cost = quotes * fall / 2 + market.numeric_costs[limited] @ bound_steps**2
            return shifted - fall, quotes + cost
        is_at_bound |= is_crossed
