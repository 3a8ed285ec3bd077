"""Search the distant minima of the strategic MSE under the Euclidean cost with bounds.

Local search ends near the ellipsoid ‖w / k‖ ≤ 1, where nobody misreports. The other minima have
one dominant input, whose |w_j| > k_j drives every misreporter to its bound. The distance to that
bound then scales their moves in the other inputs, and so stays visible in the reports. Each
choice of dominant input and sign is one basin.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, isinf

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.strategic.fitting.local_search import LocalSearch, SearchPoint
from fairlab.strategic.game.market import MarketAssumptions
from fairlab.strategic.game.population import CustomerPopulation

_SAMPLE_ROW_COUNT = 500
_MAX_DOMINANT_INPUTS = 6
_DOMINANT_GAIN = 4.0  # the initial |w_j| / k_j of the dominant input
_RANDOM_START_COUNT = 3
_MAX_REFINED_BASINS = 2
_MAX_SIMPLEX_EVALUATIONS = 100
_MAX_SIMPLEX_DIMENSION = 12
_MAX_START_EXCESS = 1.3  # a basin is not refined if it starts above this multiple of the incumbent


def search_basins(
    population: CustomerPopulation,
    market: MarketAssumptions,
    baseline: Floats,
    incumbent: Floats,
    *,
    keep_signs: bool,
) -> list[Floats]:
    """Return the coefficients at the best minima found on a sample, which may be none.

    If `keep_signs`, every numeric input that can be misreported keeps the sign that it has in
    `baseline`. Otherwise at least one is reversed. `incumbent` has a finite MSE.
    """
    search = LocalSearch(population.draw_sample(_SAMPLE_ROW_COUNT), market)
    signs = np.where(baseline[market.numeric_columns] < 0, -1.0, 1.0)
    basins = _BasinSearch(search, incumbent, signs, keep_signs)
    importance = (np.abs(baseline) * population.std[:-1])[market.numeric_columns]
    rng = np.random.default_rng(0)
    points = []
    for index in np.argsort(-importance, kind="stable")[:_MAX_DOMINANT_INPUTS].tolist():
        for direction in (1.0,) if keep_signs else (1.0, -1.0):
            numeric = market.numeric_inputs[index]
            is_rising = market.sign * signs[index] * direction < 0
            if not isinf(numeric.upper if is_rising else numeric.lower):
                starts = basins.iterate_starts(index, direction, rng)
                points.append(search.select_best(list(map(basins.evaluate_gains, starts))))
    max_mse = _MAX_START_EXCESS * search.evaluate_point(incumbent).mse
    ranked = sorted((point for point in points if point.mse < max_mse), key=lambda p: p.mse)
    minima = [basins.refine_point(point).coefficients for point in ranked[:_MAX_REFINED_BASINS]]
    return [minimum for minimum in minima if basins.has_reversed_sign(minimum) != keep_signs]


@dataclass(frozen=True)
class _BasinSearch:
    """A search over the gains `signs · w / k`, of which a negative one is a reversed sign."""

    search: LocalSearch
    incumbent: Floats
    signs: Floats
    keep_signs: bool

    def iterate_starts(
        self, index: int, direction: float, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """Yield gains in which input `index` is dominant, and the others have a norm below 1."""
        count = _RANDOM_START_COUNT * (1 if self.keep_signs else 4)  # more orthants to cover
        random_gains = rng.normal(size=(count, len(self.signs)))
        for gains in (self.compute_gains(self.incumbent), *random_gains):
            others = np.abs(gains) if self.keep_signs else gains.copy()
            others[index] = 0.0
            for norm in (0.6, 0.95):
                start = others * norm / (np.linalg.norm(others) or 1.0)
                start[index] = direction * _DOMINANT_GAIN
                yield start

    def compute_gains(self, coefficients: Floats) -> Floats:
        market = self.search.market
        return np.asarray(self.signs * coefficients[market.numeric_columns] / market.numeric_costs)

    def has_reversed_sign(self, coefficients: Floats) -> bool:
        return bool((self.compute_gains(coefficients) < 0).any())

    def evaluate_gains(self, gains: Floats) -> SearchPoint:
        """Return the point with these `gains`, and the other coefficients fitted to its reports."""
        market = self.search.market
        coefficients = self.incumbent.copy()
        coefficients[market.numeric_columns] = self.signs * gains * market.numeric_costs
        point = self.search.evaluate_point(coefficients)
        return (
            self.search.run_gauss_newton(point, 1, within_cell=True) if point.mse < inf else point
        )

    def refine_point(self, point: SearchPoint) -> SearchPoint:
        """Return a local minimum. Unless `keep_signs`, also try to flip each sign in turn."""
        point = self.find_local_minimum(point)
        if self.keep_signs or len(self.signs) > _MAX_SIMPLEX_DIMENSION:
            return point
        flipped_gains = self.compute_gains(point.coefficients) * (1 - 2 * np.eye(len(self.signs)))
        neighbor = self.search.select_best(list(map(self.evaluate_gains, flipped_gains)))
        if neighbor.mse > _MAX_START_EXCESS * point.mse:
            return point
        return self.search.select_best([point, self.find_local_minimum(neighbor)])

    def find_local_minimum(self, point: SearchPoint) -> SearchPoint:
        """Apply the Nelder-Mead method, which crosses discontinuities, and then Gauss-Newton."""
        from scipy.optimize import minimize

        gains = self.compute_gains(point.coefficients)
        if len(gains) <= _MAX_SIMPLEX_DIMENSION and point.mse > 0:
            edges = np.diag(np.where(gains > 0.3, -0.25, 0.25) * np.maximum(np.abs(gains), 1.0))
            result = minimize(
                lambda trial: min(self.evaluate_gains(trial).mse / point.mse, 1e3),
                gains,
                method="Nelder-Mead",
                bounds=[(0.0 if self.keep_signs else None, None)] * len(gains),
                options={
                    "initial_simplex": np.vstack([gains, gains + edges]),
                    "maxfev": _MAX_SIMPLEX_EVALUATIONS,
                    "xatol": inf,
                    "fatol": 1e-4,
                },
            )
            point = self.evaluate_gains(result.x)
        refined = self.search.refine_point(point)
        return (
            point if self.keep_signs and self.has_reversed_sign(refined.coefficients) else refined
        )
