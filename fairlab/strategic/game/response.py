"""The customers' best response to published coefficients."""

from dataclasses import dataclass, field, replace
from math import ceil, copysign, isinf
from typing import NamedTuple

import numpy as np

from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.core.rows import EncodedRows
from fairlab.strategic.game.euclidean import compute_best_steps, is_gain_unbounded, is_profitable
from fairlab.strategic.game.market import (
    TIE_TOLERANCE,
    CategoricalInput,
    MarketAssumptions,
    NumericInput,
)
from fairlab.strategic.game.population import CustomerPopulation, MeanCovariance, SparseColumn
from fairlab.strategic.game.tails import ColumnTails


class CustomerGain(NamedTuple):
    """Each customer's gain: `coefficients · design + offset`, plus `per_row` if present."""

    coefficients: Floats
    offset: float
    per_row: Floats | None = None

    def compute_mean(self, population: CustomerPopulation) -> float:
        row_mean = 0.0 if self.per_row is None else population.compute_mean(self.per_row)
        return float(self.coefficients @ population.statistics.mean[:-1]) + self.offset + row_mean


class LevelSwitch(NamedTuple):
    """Customers whose level is one of `source_columns` report `reported_column` instead."""

    source_columns: Ints
    reported_column: int


@dataclass(frozen=True)
class BestResponse:
    """The optimal report of a misreporting customer. If `is_unbounded`, none exists."""

    market: MarketAssumptions
    coefficients: Floats
    uniform_steps: dict[NumericInput, float] = field(default_factory=dict)
    """The part of z_j − x_j that is equal in all rows with a known value."""
    row_steps: dict[NumericInput, SparseColumn] = field(default_factory=dict)
    """The rest of z_j − x_j. Under the squared cost it is nonzero only where a bound is active."""
    switches: dict[CategoricalInput, LevelSwitch] = field(default_factory=dict)
    is_unbounded: bool = False

    def compute_gain(self, rows: EncodedRows | None) -> CustomerGain:
        """Return the change of the quote in the customer's favour."""
        signed = self.market.sign * self.coefficients
        gains = {n: -signed[n.column] * step for n, step in self.uniform_steps.items()}
        coefficients = np.zeros(len(signed))
        for numeric, gain in gains.items():
            if numeric.has_missing:
                coefficients[numeric.column + 1] = -gain
        for source_columns, reported_column in self.switches.values():
            coefficients[source_columns] = signed[source_columns] - signed[reported_column]
        per_row = None
        if self.row_steps:
            assert rows is not None
            per_row = np.zeros(len(rows))
            for numeric, (steps, indices) in self.row_steps.items():
                per_row[indices] -= steps * signed[numeric.column]
        return CustomerGain(coefficients, float(sum(gains.values())), per_row)

    def update_coefficients(self, coefficients: Floats) -> "BestResponse":
        """Return the response to `coefficients`, whose numeric inputs' entries are unchanged."""
        switches = _find_switches(self.market, coefficients)
        return replace(self, coefficients=coefficients, switches=switches)

    def compute_steps(self, numeric: NumericInput, rows: EncodedRows) -> Floats:
        """Return z_j − x_j in each row, which is 0 where x_j is missing."""
        is_known = ~np.isnan(rows.inputs[numeric.term_index])
        steps: Floats = self.uniform_steps.get(numeric, 0.0) * is_known
        if (row_steps := self.row_steps.get(numeric)) is not None:
            steps[row_steps.indices] += row_steps.values
        return steps

    def compute_reported_numbers(self, rows: EncodedRows) -> list[Floats]:
        """Return the input columns of `rows` with the numeric steps applied, but no switches."""
        inputs = list(rows.inputs)
        for numeric in self.uniform_steps | self.row_steps:
            step = self.compute_steps(numeric, rows)
            values = inputs[numeric.term_index]
            # Clipping only removes rounding error: a value already out of bounds is unchanged.
            inputs[numeric.term_index] = np.clip(
                values + step, np.minimum(values, numeric.lower), np.maximum(values, numeric.upper)
            )
        return inputs

    def compute_reported_statistics(
        self, population: CustomerPopulation, target_shift: Floats | None = None
    ) -> MeanCovariance:
        """Return the statistics of the reported design and of the target plus `target_shift`."""
        shifts = {numeric.column: steps for numeric, steps in self.row_steps.items()}
        size = population.column_count + 1
        if target_shift is not None:
            shifts[size - 1] = SparseColumn(target_shift)
        statistics = population.extend_statistics(list(shifts.values()))
        # The reports are an affine map of the design and the per-row shifts.
        mean = self._map_to_reports(statistics.mean, list(shifts))
        for numeric, step in self.uniform_steps.items():
            mean[numeric.column] += step
        cross = self._map_to_reports(statistics.covariance, list(shifts))
        return MeanCovariance(mean, self._map_to_reports(cross.T, list(shifts)))

    def _map_to_reports(self, values: Floats, shifted_columns: list[int]) -> Floats:
        """Apply the linear part of the map from (design, target, shifts) along axis 0."""
        size = len(self.coefficients) + 1
        mapped = values[:size].copy()
        mapped[shifted_columns] += values[size:]
        for numeric, step in self.uniform_steps.items():
            if numeric.has_missing:
                mapped[numeric.column] -= step * values[numeric.column + 1]
        for source_columns, reported_column in self.switches.values():
            mapped[reported_column] += values[source_columns].sum(axis=0)
            mapped[source_columns] = 0.0
        return mapped


def compute_best_response(
    market: MarketAssumptions, coefficients: Floats, rows: EncodedRows | ColumnTails | None = None
) -> BestResponse:
    """Return the best response to `coefficients`. `rows` is required if an input has bounds."""
    response = BestResponse(market, coefficients, switches=_find_switches(market, coefficients))
    tails = ColumnTails(rows) if isinstance(rows, EncodedRows) else rows
    if market.is_euclidean:
        return _add_euclidean_steps(response, None if tails is None else tails.rows)
    for numeric in market.numeric_inputs:
        coefficient = float(coefficients[numeric.column])
        if not (size := compute_unbounded_step(numeric, coefficient)):
            continue
        step = -market.sign * copysign(size, coefficient)
        response.uniform_steps[numeric] = step
        if (correction := _compute_bound_correction(numeric, step, tails)) is not None:
            response.row_steps[numeric] = correction
    return response


def is_incentive_compatible(market: MarketAssumptions, coefficients: Floats) -> bool:
    """Return whether no customer, whatever their inputs, can gain by misreporting.

    The squared cost requires w_j = 0, or |w_j| ≤ k_j for an integer input. The Euclidean cost
    requires ‖w / k‖ ≤ 1, which for integer inputs is sufficient but not necessary. No two levels
    of a categorical input may differ by more than its switch cost.
    """
    if _find_switches(market, coefficients):
        return False
    if market.is_euclidean:
        return not is_profitable(coefficients[market.numeric_columns] / market.numeric_costs)
    return not any(
        compute_unbounded_step(n, float(coefficients[n.column])) for n in market.numeric_inputs
    )


def compute_unbounded_step(numeric: NumericInput, coefficient: float) -> float:
    """Return |z − x| under the squared cost without bounds: |w| / 2k, rounded if integer."""
    size = abs(coefficient) / (2 * numeric.cost)
    return float(ceil(size - 0.5 - TIE_TOLERANCE / 2)) if numeric.is_integer else size


def compute_max_steps(numeric: NumericInput, direction: float, rows: EncodedRows | None) -> Floats:
    """Return each row's distance to the bound in `direction`, or 0 if missing."""
    assert rows is not None
    values = rows.inputs[numeric.term_index]
    distances: Floats = numeric.upper - values if direction > 0 else values - numeric.lower
    np.maximum(distances, 0.0, out=distances)
    if numeric.has_missing:
        distances[np.isnan(distances)] = 0.0
    return distances


def find_unbounded_inputs(market: MarketAssumptions, coefficients: Floats) -> Mask:
    """Return, per numeric input, whether it has no bound in the profitable direction."""
    increases = market.sign * coefficients[market.numeric_columns] < 0
    pairs = zip(market.numeric_inputs, increases, strict=True)
    return np.array([isinf(n.upper if increase else n.lower) for n, increase in pairs], dtype=bool)


def _compute_bound_correction(
    numeric: NumericInput, step: float, tails: ColumnTails | None
) -> SparseColumn | None:
    """Return the change to `step` in the rows where it crosses a bound, if there are any."""
    bound = numeric.upper if step > 0 else numeric.lower
    if isinf(bound):
        return None
    assert tails is not None
    indices, values = tails.find_rows_beyond(numeric.term_index, bound - step, is_upper=step > 0)
    if not len(indices):
        return None
    excess = (bound - values) - step
    # A value that is already out of bounds stays where it is.
    return SparseColumn(
        np.maximum(excess, -step) if step > 0 else np.minimum(excess, -step), indices
    )


def _find_switches(
    market: MarketAssumptions, coefficients: Floats
) -> dict[CategoricalInput, LevelSwitch]:
    switches = {}
    for categorical in market.categorical_inputs:
        columns = np.array(categorical.columns)
        signed = market.sign * coefficients[columns]
        gains = signed - signed.min()
        if len(source_columns := columns[gains > categorical.cost * (1 + TIE_TOLERANCE)]):
            reported_column = columns[np.argmax(gains <= TIE_TOLERANCE * categorical.cost)]
            switches[categorical] = LevelSwitch(source_columns, int(reported_column))
    return switches


def _add_euclidean_steps(response: BestResponse, rows: EncodedRows | None) -> BestResponse:
    market = response.market
    coefficients = response.coefficients[market.numeric_columns]
    gain_per_cost = np.abs(coefficients) / market.numeric_costs
    if not is_profitable(gain_per_cost):
        return response
    if is_gain_unbounded(gain_per_cost, find_unbounded_inputs(market, response.coefficients)):
        return replace(response, is_unbounded=True)
    nonzero = np.flatnonzero(gain_per_cost)
    directions = {
        market.numeric_inputs[i]: -market.sign * np.sign(coefficients[i]) for i in nonzero
    }
    best_steps = compute_best_steps(
        gain_per_cost[nonzero],
        max_step=np.array([n.cost * compute_max_steps(n, d, rows) for n, d in directions.items()]),
        step_size=np.array([numeric.cost * numeric.is_integer for numeric in directions]),
    )
    for (numeric, direction), cost_steps in zip(directions.items(), best_steps, strict=True):
        steps = cost_steps * (direction / numeric.cost)
        response.row_steps[numeric] = SparseColumn(np.rint(steps) if numeric.is_integer else steps)
    return response
