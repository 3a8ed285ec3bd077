"""The four models under a log link."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.core.rows import EncodedRows, InputTerm
from fairlab.glm.families import Family
from fairlab.glm.fit import GlmFit, fit_glm
from fairlab.glm.source import StreamedPartitions
from fairlab.stats.weights import get_weights
from fairlab.strategic.fitting.log_deviance import StrategicDeviance
from fairlab.strategic.fitting.models import FitResult, ModelFits
from fairlab.strategic.game.log_outcome import evaluate_log_models
from fairlab.strategic.game.log_response import (
    compute_log_response,
    is_log_incentive_compatible,
)
from fairlab.strategic.game.market import LinearModel, MarketAssumptions
from fairlab.strategic.game.outcome import MarketScenario, ModelOutcome
from fairlab.strategic.game.population import CustomerPopulation

SAMPLE_ROW_COUNT = 50_000
"""The size of the sample for refits. Claims are noisier than a typical linear target."""
_MAX_INTERCEPT_SHIFT = 32.0
_REFIT_MIN_DECREASE = 1e-9  # far below the error of fitting to the sample


@dataclass(frozen=True)
class LogLinkFits:
    """The counterpart of `ModelFits` for the quote exp(w·z + b), fitted by deviance."""

    population: CustomerPopulation
    market: MarketAssumptions
    family: Family
    baseline: LinearModel
    """The maximum-likelihood fit to the true inputs, or a given tariff."""
    is_separated: Mask
    """The design columns of the levels whose target is always 0."""

    def __getitem__(self, name: str) -> FitResult:
        result: FitResult = getattr(self, name)
        return result

    @property
    def vanilla(self) -> FitResult:
        return FitResult(self.baseline, proved_optimal=True)

    @cached_property
    def recovered(self) -> FitResult:
        """`vanilla`, with the intercept at which misreporting leaves the mean quote unchanged."""
        from scipy.optimize import brentq

        coefficients, intercept = self.baseline

        def compute_revenue_lost(shift: float) -> float:
            scenario = MarketScenario(self.market, LinearModel(coefficients, intercept + shift))
            return self.evaluate_models(self.population, [scenario])[0].revenue_lost

        shift = 0.0
        if compute_revenue_lost(shift) > 0:
            shift = 0.5
            while (is_short := compute_revenue_lost(shift) > 0) and shift < _MAX_INTERCEPT_SHIFT:
                shift *= 4
            if not is_short:
                shift = brentq(compute_revenue_lost, 0.0, shift, xtol=1e-11)
        return FitResult(LinearModel(coefficients, intercept + shift), proved_optimal=False)

    @cached_property
    def incentive_compatible(self) -> FitResult:
        """The maximum-likelihood fit to the inputs that cannot be misreported."""
        if not self.market.inputs:
            return self.vanilla
        layout = self.population.layout
        movable_terms = frozenset(item.term_index for item in self.market.inputs)
        is_kept = np.ones(len(layout.columns), dtype=bool)
        for index in movable_terms:
            span = layout.spans[index]
            is_kept[span.start : span.stop - layout.terms[index].has_missing] = False
        coefficients = np.zeros(len(layout.columns))
        intercept = float(np.log(self.population.statistics.mean[-1]))
        if is_kept.any():
            select_inputs = partial(_select_verified_inputs, movable_terms)
            source = StreamedPartitions(self.population.map_reduce, select_inputs)
            fit = fit_glm(source.map_reduce, self.family)
            coefficients[is_kept] = fit.coefficients
            intercept = fit.intercept
        return FitResult(LinearModel(coefficients, intercept), proved_optimal=True)

    @cached_property
    def robust(self) -> FitResult:
        """A local minimum of the deviance on the best responses to the model itself."""
        if self.market.share == 0 or not self.market.inputs:
            return self.vanilla
        others = [self.baseline, self.recovered.model, self.incentive_compatible.model]
        loss = self._create_loss(self.sample, self.market)
        # The two starts can lie in different basins, and full passes are the expensive ones.
        model = loss.find_local_minimum(
            [loss.find_local_minimum(others[:2]), loss.find_local_minimum(others[2:])]
        )
        if self.sample.moments.rows < self.population.moments.rows:
            model = self._create_loss(self.population, self.market).find_local_minimum(
                [model, *others]
            )
        return FitResult(model, proved_optimal=False)

    @cached_property
    def sample(self) -> CustomerPopulation:
        return self.population.draw_sample(SAMPLE_ROW_COUNT)

    def refit_robust(self, markets: Sequence[MarketAssumptions]) -> list[LinearModel]:
        """Refit `robust` on `sample` for each of `markets`, which are similar to `market`."""
        starts = [self.robust.model, self.baseline]
        return [
            self._create_loss(self.sample, market).find_local_minimum(starts, _REFIT_MIN_DECREASE)
            for market in markets
        ]

    def refit_on_reports(self, model: LinearModel) -> LinearModel:
        """Return the maximum-likelihood fit, on `sample`, to the best responses to `model`."""
        rows = self.sample.rows
        assert rows is not None
        fill_values = self.population.moments.fill_values
        scores = model.compute_scores(rows, fill_values)
        response = compute_log_response(self.market, model.coefficients, rows, scores)
        reports = response.build_reports(rows, response.compute_steps())
        parts = ((rows, 1 - self.market.share), (reports, self.market.share))
        mixture = EncodedRows.concatenate(
            [replace(part, weight=share * get_weights(rows)) for part, share in parts if share]
        )
        population = CustomerPopulation.from_rows(mixture, fill_values)
        return self._create_loss(population, MarketAssumptions(share=0.0)).find_local_minimum(
            [model]
        )

    def evaluate_models(
        self, population: CustomerPopulation, scenarios: Sequence[MarketScenario]
    ) -> list[ModelOutcome]:
        return evaluate_log_models(population, self.family, scenarios, self.baseline)

    def is_incentive_compatible(self, coefficients: Floats) -> bool:
        return is_log_incentive_compatible(self.market, coefficients)

    @property
    def score_unit(self) -> float:
        """The unit of standardised coefficients. A logarithm has no scale to remove."""
        return 1.0

    def _create_loss(
        self, population: CustomerPopulation, market: MarketAssumptions
    ) -> StrategicDeviance:
        return StrategicDeviance(population, market, self.family, self.is_separated)


StrategicFits = ModelFits | LogLinkFits


def fit_baseline(population: CustomerPopulation, family: Family) -> GlmFit:
    """Fit `family` to the true inputs of `population`."""
    rows = population.rows
    return fit_glm(population.map_reduce if rows is None else rows, family)


def _select_verified_inputs(movable_terms: frozenset[int], rows: EncodedRows) -> EncodedRows:
    """Drop the `movable_terms`, but keep their missing indicators, which cannot be misreported."""
    terms = []
    inputs = []
    for index, (term, values) in enumerate(zip(rows.layout.terms, rows.inputs, strict=True)):
        if index not in movable_terms:
            terms.append(term)
            inputs.append(values)
        elif term.has_missing:
            terms.append(InputTerm(term.columns[1]))
            inputs.append(np.isnan(values).astype(float))
    return replace(rows, layout=replace(rows.layout, terms=tuple(terms)), inputs=tuple(inputs))
