"""Local search on the strategic MSE, for markets with bounds, integer inputs or switches.

The MSE is discontinuous wherever customers change an integer step or a level. The
discontinuities divide the coefficients into boxes, called cells. The search alternates
unconstrained Gauss-Newton steps, steps within one cell, and moves to adjacent cells. It never
increases the MSE, and does not prove optimality.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.optimize.quadratic_program import FeasibleRegion, solve_quadratic_program
from fairlab.strategic.fitting.exact import build_objective, center_levels
from fairlab.strategic.game.euclidean import is_profitable
from fairlab.strategic.game.market import (
    CategoricalInput,
    LinearModel,
    MarketAssumptions,
    NumericInput,
)
from fairlab.strategic.game.outcome import optimize_intercept
from fairlab.strategic.game.population import CustomerPopulation, MeanCovariance, SparseColumn
from fairlab.strategic.game.response import (
    BestResponse,
    compute_best_response,
    compute_max_steps,
    compute_unbounded_step,
)

_CELL_MARGIN = 1e-6  # relative distance from a discontinuity, so that rounding cannot cross it
_MIN_IMPROVEMENT = 1e-10  # as a fraction of the target's variance
_MAX_ITERATIONS = 30
_MAX_SWEEPS = 3


class SearchPoint(NamedTuple):
    """Coefficients, the response to them, and the strategic MSE at the best intercept."""

    coefficients: Floats
    response: BestResponse
    intercept: float
    mse: float


def run_local_search(
    population: CustomerPopulation,
    market: MarketAssumptions,
    starts: Sequence[Floats],
    *,
    exhaustive: bool,
) -> LinearModel:
    """Return a model no worse than any of `starts`, one of which must have a finite MSE.

    If `exhaustive`, optimise from every start and then search adjacent cells. Otherwise optimise
    from the best start only.
    """
    search = LocalSearch(population.subsample, market)
    points = [point for point in map(search.evaluate_point, starts) if point.mse < inf]
    if exhaustive:
        best = search.search_adjacent_cells(
            search.select_best([search.refine_point(point) for point in points])
        )
    else:
        best = search.refine_point(search.select_best(points))
    if population.subsample is not population:
        search = LocalSearch(population, market)
        points = [search.evaluate_point(start) for start in (best.coefficients, *starts)]
        best = search.refine_point(search.select_best(points), max_iterations=3)
    centered = center_levels(population, population.statistics, best.coefficients)
    if not np.array_equal(centered, best.coefficients):
        best = search.evaluate_point(centered)
    return LinearModel(best.coefficients, best.intercept)


@dataclass(frozen=True)
class LocalSearch:
    """The steps of the search, on one population."""

    population: CustomerPopulation
    market: MarketAssumptions

    def evaluate_point(self, coefficients: Floats) -> SearchPoint:
        response = compute_best_response(self.market, coefficients, self.population.tails)
        return SearchPoint(coefficients, response, *optimize_intercept(self.population, response))

    def evaluate_step(self, point: SearchPoint, step: Floats) -> SearchPoint:
        """Evaluate `point` plus `step`, reusing the numeric steps if their coefficients stay."""
        coefficients = point.coefficients + step
        columns = self.market.numeric_columns
        if (np.abs(step[columns]) > 1e-14 * np.abs(coefficients[columns])).any():
            return self.evaluate_point(coefficients)
        coefficients[columns] = point.coefficients[columns]
        response = point.response.update_coefficients(coefficients)
        return SearchPoint(coefficients, response, *optimize_intercept(self.population, response))

    def is_better(
        self, point: SearchPoint, other: SearchPoint, margin: float = _MIN_IMPROVEMENT
    ) -> bool:
        return point.mse < other.mse - margin * self.population.target_variance

    def select_best(self, points: Sequence[SearchPoint]) -> SearchPoint:
        """Return the point of minimum MSE, or the first of those equal to within rounding."""
        best = points[0]
        for point in points[1:]:
            best = point if self.is_better(point, best) else best
        return best

    def refine_point(
        self, point: SearchPoint, max_iterations: int = _MAX_ITERATIONS
    ) -> SearchPoint:
        point = self.run_gauss_newton(point, max_iterations, within_cell=False)
        if self.market.has_discontinuities:
            return self.run_gauss_newton(point, max_iterations, within_cell=True)
        return point

    def run_gauss_newton(
        self, point: SearchPoint, max_iterations: int, within_cell: bool
    ) -> SearchPoint:
        for _ in range(max_iterations):
            previous = point
            start = point.coefficients
            region = (
                self.compute_cell(point)
                if within_cell
                else FeasibleRegion.create_unbounded(len(start))
            )
            objective = build_objective(self.population, self.linearize_loss(point, within_cell))
            step = solve_quadratic_program(objective, start, region).coefficients - start
            scaled_step = step * objective.scale
            predicted_decrease = scaled_step @ objective.vector - scaled_step @ objective.matrix @ (
                start * objective.scale
            )
            if predicted_decrease <= _MIN_IMPROVEMENT * self.population.target_variance:
                break
            trials = (self.evaluate_step(previous, size * step) for size in (1, 0.3, 0.09, 0.01))
            point = next((trial for trial in trials if self.is_better(trial, previous)), previous)
            if not self.is_better(point, previous, margin=1e-7):
                break
        return point

    def search_adjacent_cells(self, point: SearchPoint) -> SearchPoint:
        """Move to better adjacent cells, one input at a time."""
        for _ in range(_MAX_SWEEPS):
            previous = point
            for item in self.market.inputs:
                trials = [
                    self.run_gauss_newton(trial, 2, within_cell=True)
                    for trial in map(self.evaluate_point, self.iterate_neighbors(point, item))
                    if trial.mse < inf
                ]
                point = self.select_best([point, *trials])
            if point is previous:
                break
            point = self.refine_point(point)
        return point

    def linearize_loss(self, point: SearchPoint, within_cell: bool) -> MeanCovariance:
        """Return least-squares statistics with the strategic MSE's value and gradient at `point`.

        A misreporter's quote w·z(w) has the gradient z + e. The extra step e is 0 for an input
        held at a bound or an integer, and at least z − x for one that grows with its coefficient.
        The target is shifted by w·e, which preserves the residual.
        """
        market = self.market
        population = self.population
        coefficients, response, intercept, _ = point

        extra_uniform_steps = {
            n: step
            for n, step in response.uniform_steps.items()
            if not (n.is_integer and within_cell)
        }
        if market.is_euclidean:
            extra_row_steps = self.compute_euclidean_extra_steps(response)
        else:
            extra_row_steps = {
                n: SparseColumn(np.full(len(values), -extra_uniform_steps[n]), indices)
                for n, (values, indices) in response.row_steps.items()
                if n in extra_uniform_steps
            }
        extra_gain = BestResponse(
            market, coefficients, extra_uniform_steps, extra_row_steps
        ).compute_gain(population.rows)
        extended_response = replace(
            response,
            uniform_steps=response.uniform_steps
            | {n: 2 * step for n, step in extra_uniform_steps.items()},
            row_steps=response.row_steps
            | {
                n: SparseColumn(response.row_steps[n].values + values, indices)
                for n, (values, indices) in extra_row_steps.items()
            },
        )
        reported = extended_response.compute_reported_statistics(
            population, None if extra_gain.per_row is None else -market.sign * extra_gain.per_row
        )
        mean, covariance = reported
        indicator_shift = -market.sign * extra_gain.coefficients  # missing indicators only
        mean[-1] += indicator_shift @ mean[:-1] - market.sign * extra_gain.offset
        covariance[-1] += indicator_shift @ covariance[:-1]
        covariance[:, -1] += covariance[:, :-1] @ indicator_shift
        statistics = population.statistics.mix_with(reported, market.share)

        if not market.is_euclidean:
            # Misreporters have a biased residual and a quote with curvature 1 / k_j. Gauss-Newton
            # omits that second-order term, so add it as a ridge penalty centred on the point.
            residual = intercept + np.append(coefficients, -1.0) @ mean
            shortfall = market.share * max(-market.sign * float(residual), 0.0)
            for numeric in extra_uniform_steps:
                interior_share = 1.0
                if (clipped := extra_row_steps.get(numeric)) is not None:
                    interior_share -= population.compute_row_share(clipped.indices)
                ridge = shortfall * interior_share / numeric.cost
                column = numeric.column
                statistics.covariance[column, column] += ridge
                statistics.covariance[column, -1] += ridge * coefficients[column]
                statistics.covariance[-1, column] += ridge * coefficients[column]
        return statistics

    def compute_euclidean_extra_steps(
        self, response: BestResponse
    ) -> dict[NumericInput, SparseColumn]:
        """Return the extra step e of `linearize_loss` for each continuous input."""
        coefficients = response.coefficients
        interior_masks = {}
        for numeric, (steps, _) in response.row_steps.items():
            if not numeric.is_integer:
                direction = -self.market.sign * coefficients[numeric.column]
                max_steps = compute_max_steps(numeric, direction, self.population.rows)
                interior_masks[numeric] = np.abs(steps) < max_steps * (1 - 1e-12)
        squared_norm = sum(
            (coefficients[n.column] / n.cost) ** 2 * mask for n, mask in interior_masks.items()
        )
        growth = 1 / np.maximum(1 - squared_norm, _CELL_MARGIN)
        return {
            n: SparseColumn(response.row_steps[n].values * mask * growth)
            for n, mask in interior_masks.items()
        }

    def compute_cell(self, point: SearchPoint) -> FeasibleRegion:
        """Return the region around `point` in which no integer step or reported level changes."""
        market = self.market
        coefficients = point.coefficients
        columns = market.numeric_columns
        region = FeasibleRegion.create_unbounded(len(coefficients))
        if not market.is_euclidean:
            for numeric in market.numeric_inputs:
                if numeric.is_integer:
                    breakpoints = self.compute_breakpoints(point, numeric, _CELL_MARGIN)
                    region.lower[numeric.column], region.upper[numeric.column] = sorted(breakpoints)
        elif is_profitable(coefficients[columns] / market.numeric_costs):
            region.lower[columns] = region.upper[columns] = coefficients[columns]
        else:
            region = replace(region, ellipsoid_indices=columns, radii=market.numeric_costs)
        for categorical in market.categorical_inputs:
            columns = np.array(categorical.columns)
            signed = market.sign * coefficients[columns]
            if switch := point.response.switches.get(categorical):
                is_source = np.isin(columns, switch.source_columns)
                low = signed.min() + is_source * categorical.cost * (1 + _CELL_MARGIN)
                high = np.where(
                    is_source, inf, signed.min() + categorical.cost * (1 - _CELL_MARGIN)
                )
                high[columns == switch.reported_column] = signed.min()
            else:
                low = np.full(len(columns), (signed.min() + signed.max() - categorical.cost) / 2)
                high = low + categorical.cost
            region.lower[columns], region.upper[columns] = np.sort(
                market.sign * np.array([low, high]), axis=0
            )
        return replace(
            region,
            lower=np.minimum(region.lower, coefficients),
            upper=np.maximum(region.upper, coefficients),
        )

    def iterate_neighbors(
        self, point: SearchPoint, item: NumericInput | CategoricalInput
    ) -> Iterator[Floats]:
        """Yield coefficients just beyond each boundary that `item` contributes to the cell."""
        sign = self.market.sign
        changes: list[tuple[int, float]] = []
        if isinstance(item, CategoricalInput):
            minimum = (sign * point.coefficients[list(item.columns)]).min()
            for column in item.columns:
                if self.population.std[column] > 0:
                    is_source = sign * point.coefficients[column] - minimum > item.cost * (
                        1 + _CELL_MARGIN / 2
                    )
                    difference = item.cost * (1 - _CELL_MARGIN if is_source else 1 + _CELL_MARGIN)
                    changes.append((column, sign * (minimum + difference)))
        elif self.market.is_euclidean:
            changes = [
                (item.column, point.coefficients[item.column] * factor)
                for factor in (0.5, 0.9, 1.1)
            ]
        elif item.is_integer:
            breakpoints = self.compute_breakpoints(point, item, -_CELL_MARGIN)
            changes = [(item.column, value) for value in breakpoints if abs(value) < inf]
        for column, value in changes:
            neighbor = point.coefficients.copy()
            neighbor[column] = value
            yield neighbor

    def compute_breakpoints(
        self, point: SearchPoint, numeric: NumericInput, inset: float
    ) -> tuple[float, float]:
        """Return the coefficients (2m ∓ 1) k at which the largest step m changes, inset."""
        assert self.population.rows is not None
        coefficient = float(point.coefficients[numeric.column])
        unbounded_step = compute_unbounded_step(numeric, coefficient)
        max_step = float(np.abs(point.response.compute_steps(numeric, self.population.rows)).max())
        unit = -numeric.cost if coefficient < 0 else numeric.cost
        outer = 2 * max_step + 1 - inset if max_step == unbounded_step else inf
        return unit * (2 * max_step - 1 + inset), unit * outer
