"""The four models, as fitted by both the command and the estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from fairlab.core.arrays import Floats
from fairlab.strategic.fitting import exact
from fairlab.strategic.fitting.basins import search_basins
from fairlab.strategic.fitting.local_search import LocalSearch, run_local_search
from fairlab.strategic.game.market import LinearModel, MarketAssumptions
from fairlab.strategic.game.outcome import MarketScenario, ModelOutcome, evaluate_model
from fairlab.strategic.game.population import CustomerPopulation
from fairlab.strategic.game.response import compute_best_response, is_incentive_compatible

MODEL_NAMES = ("vanilla", "recovered", "robust", "incentive_compatible")
_MIN_REVERSED_IMPROVEMENT = 0.02


class FitResult(NamedTuple):
    """A model, and whether it is proved optimal (`recovered`: for the objective of `robust`)."""

    model: LinearModel
    proved_optimal: bool


@dataclass(frozen=True)
class ModelFits:
    """The models of `MODEL_NAMES`, each fitted lazily to the true inputs of `population`."""

    population: CustomerPopulation
    market: MarketAssumptions
    warm_start: "ModelFits | None" = None
    """Fits for a similar market. If given, the local search is not exhaustive."""
    tariff: LinearModel | None = None
    """A given model, whose quotes are the target of `population`. It serves as `vanilla`."""

    def __getitem__(self, name: str) -> FitResult:
        result: FitResult = getattr(self, name)
        return result

    @cached_property
    def vanilla(self) -> FitResult:
        """Ordinary least squares, which ignores misreporting."""
        if self.tariff is not None:
            return FitResult(self.tariff, proved_optimal=True)
        if self.warm_start and self.warm_start.population is self.population:
            return self.warm_start.vanilla
        return FitResult(
            exact.fit_least_squares(self.population, self.population.statistics),
            proved_optimal=True,
        )

    @cached_property
    def recovered(self) -> FitResult:
        """Ordinary least squares, with the expected misreport added back to each report."""
        market = self.market
        return FitResult(
            exact.offset_expected_gain(self.population, market, self.vanilla.model),
            proved_optimal=market.share == 1 and not (market.is_constrained or market.is_euclidean),
        )

    @cached_property
    def incentive_compatible(self) -> FitResult:
        """The model of minimum MSE among those against which misreporting is unprofitable."""
        result = exact.solve_incentive_compatible(
            self.population, self.market, self.vanilla.model.coefficients
        )
        # With integer inputs, coefficients outside the ellipsoid can also be incentive compatible.
        is_conservative = self.market.is_euclidean and self.market.has_integer_input
        return FitResult(
            exact.fit_intercept(self.population.statistics, result.coefficients),
            proved_optimal=result.converged and not is_conservative,
        )

    @cached_property
    def robust(self) -> FitResult:
        """The model of minimum MSE on the best responses to itself."""
        market = self.market
        if market.share == 0 or not market.inputs:
            return self.vanilla
        if market.is_constrained:
            return FitResult(self._search_constrained(), proved_optimal=False)
        if market.is_euclidean:
            return self.incentive_compatible  # any other model has an unbounded error
        if market.share == 1:
            return self.recovered
        start = (self.warm_start.robust if self.warm_start else self.vanilla).model.coefficients
        result = exact.solve_partial_misreporting(self.population, market, start)
        model = exact.fit_intercept(self.population.statistics, result.coefficients)
        return FitResult(
            exact.offset_expected_gain(self.population, market, model), result.converged
        )

    @cached_property
    def reversed_signs(self) -> LinearModel | None:
        """A model clearly better than `robust`, from a search in which signs may be reversed."""
        market = self.market
        if not (market.is_euclidean and market.is_constrained and market.share):
            return None
        return self._search_basins(
            self.robust.model, keep_signs=False, min_improvement=_MIN_REVERSED_IMPROVEMENT
        )

    @property
    def sample(self) -> CustomerPopulation:
        return self.population.subsample

    def refit_robust(self, markets: Sequence[MarketAssumptions]) -> list[LinearModel]:
        """Refit `robust` on `sample` for each of `markets`, which are similar to `market`."""
        fits = self
        if self.sample is not self.population:
            fits = ModelFits(self.sample, self.market, self, self.tariff)
        refits = (
            fits if market is self.market else ModelFits(self.sample, market, fits, self.tariff)
            for market in markets
        )
        return [refit.robust.model for refit in refits]

    def refit_on_reports(self, model: LinearModel) -> LinearModel | None:
        """Return least squares on the best responses to `model`, or None if they are unbounded."""
        population = self.population
        statistics = population.statistics
        if self.market.share:
            response = compute_best_response(self.market, model.coefficients, population.tails)
            if response.is_unbounded:
                return None
            reported = response.compute_reported_statistics(population)
            statistics = statistics.mix_with(reported, self.market.share)
        return exact.fit_least_squares(population, statistics)

    def evaluate_models(
        self, population: CustomerPopulation, scenarios: Sequence[MarketScenario]
    ) -> list[ModelOutcome]:
        baseline = self.vanilla.model
        return [evaluate_model(population, market, model, baseline) for market, model in scenarios]

    def is_incentive_compatible(self, coefficients: Floats) -> bool:
        return is_incentive_compatible(self.market, coefficients)

    @property
    def score_unit(self) -> float:
        """The unit of standardised coefficients: the standard deviation of the target."""
        return float(self.population.std[-1])

    def _search_constrained(self) -> LinearModel:
        if self.warm_start and not self.market.has_discontinuities:
            start = self.warm_start.robust.model.coefficients
            return run_local_search(self.population, self.market, [start], exhaustive=False)
        starts = [self.vanilla.model.coefficients, self.incentive_compatible.model.coefficients]
        starts.append((starts[0] + starts[1]) / 2)
        if self.warm_start:
            starts.insert(0, self.warm_start.robust.model.coefficients)
        elif not self.market.is_euclidean:
            starts.append(
                ModelFits(
                    self.population, self.market.relax_constraints()
                ).robust.model.coefficients
            )
        model = run_local_search(
            self.population, self.market, starts, exhaustive=self.warm_start is None
        )
        if self.warm_start is None and self.market.is_euclidean:
            return self._search_basins(model, keep_signs=True, min_improvement=0.0) or model
        return model

    def _search_basins(
        self, incumbent: LinearModel, *, keep_signs: bool, min_improvement: float
    ) -> LinearModel | None:
        """Return a model whose MSE is lower by the fraction `min_improvement`, if one is found."""
        candidates = search_basins(
            self.population,
            self.market,
            self.vanilla.model.coefficients,
            incumbent.coefficients,
            keep_signs=keep_signs,
        )
        search = LocalSearch(self.population, self.market)
        current = search.evaluate_point(incumbent.coefficients)
        best = search.select_best([current, *map(search.evaluate_point, candidates)])
        if best.mse >= (1 - min_improvement) * current.mse:
            return None
        statistics = self.population.statistics
        best = search.evaluate_point(
            exact.center_levels(self.population, statistics, best.coefficients)
        )
        return LinearModel(best.coefficients, best.intercept)
