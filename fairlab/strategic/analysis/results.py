"""All numerical results of a run, before they are formatted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.rows import ColumnLayout
from fairlab.spec.types import StrategicSpec
from fairlab.strategic.analysis.gradient_descent import (
    LossCurve,
    compute_convexity_excess,
    compute_loss_curves,
)
from fairlab.strategic.analysis.input_impact import (
    InputMisreport,
    VerificationEffect,
    compute_log_misreports,
    compute_misreports,
    compute_verification_effects,
)
from fairlab.strategic.analysis.quotes import (
    NegativeQuotes,
    compute_log_group_quotes,
    count_negative_quotes,
)
from fairlab.strategic.analysis.retraining import RetrainingHistory, simulate_retraining
from fairlab.strategic.fitting.log_models import LogLinkFits, StrategicFits
from fairlab.strategic.fitting.models import MODEL_NAMES
from fairlab.strategic.game.market import LinearModel, MarketAssumptions
from fairlab.strategic.game.outcome import MarketScenario, ModelOutcome, compute_model_distance
from fairlab.strategic.game.population import CustomerPopulation
from fairlab.strategic.inputs.portfolio import CustomerPortfolio, ProtectedGroup

SAVED_MODEL = "robust"
COST_FACTORS = tuple(2 ** (exponent / 2) for exponent in range(-4, 5))
"""The ratios of true to assumed cost in the sensitivity analysis, from 0.25 to 4."""


@dataclass(frozen=True, kw_only=True)
class StrategicAnalysis:
    """Lazily computed results. Held-out rows are used for evaluation only."""

    spec: StrategicSpec
    portfolio: CustomerPortfolio
    fits: StrategicFits
    amount_scale: float
    """The standard deviation that scales default costs: of the target, or of the quotes."""
    has_tariff: bool = False
    """Whether `vanilla` is a given model. The other models are then fitted to its quotes."""
    has_target: bool = True
    """If false, errors are measured against the given model's quotes on true inputs."""
    saves_model: bool = True
    fit_notes: Sequence[str] = ()

    @property
    def market(self) -> MarketAssumptions:
        return self.fits.market

    @property
    def layout(self) -> ColumnLayout:
        return self.portfolio.train.layout

    @property
    def is_log_link(self) -> bool:
        return isinstance(self.fits, LogLinkFits)

    @cached_property
    def models(self) -> dict[str, LinearModel]:
        return {name: self.fits[name].model for name in MODEL_NAMES}

    def compute_outcomes(
        self, models: Sequence[LinearModel], population: CustomerPopulation | None = None
    ) -> list[ModelOutcome]:
        """Evaluate `models` on `population`, which defaults to the evaluation population."""
        return self.fits.evaluate_models(
            population or self.portfolio.evaluation_population,
            [MarketScenario(self.market, model) for model in models],
        )

    def evaluate_saved_model(self, market: MarketAssumptions) -> ModelOutcome:
        scenario = MarketScenario(market, self.models[SAVED_MODEL])
        return self.fits.evaluate_models(self.portfolio.evaluation_population, [scenario])[0]

    def compute_distance(self, model: LinearModel) -> float:
        """Return the distance of `model` from `vanilla`, on standardised data."""
        return compute_model_distance(
            self.portfolio.train, model, self.models["vanilla"], self.fits.score_unit
        )

    @cached_property
    def outcomes(self) -> dict[str, ModelOutcome]:
        return {name: outcomes[1] for name, outcomes in self.sensitivity.items()}

    @cached_property
    def sensitivity(self) -> dict[str, dict[float, ModelOutcome]]:
        """Each model's outcome at each of `COST_FACTORS`, without refitting."""
        markets = {factor: self.market.scale_costs(factor) for factor in COST_FACTORS}
        scenarios = [
            MarketScenario(m, model) for model in self.models.values() for m in markets.values()
        ]
        outcomes = iter(self.fits.evaluate_models(self.portfolio.evaluation_population, scenarios))
        return {name: {factor: next(outcomes) for factor in markets} for name in self.models}

    @cached_property
    def misreports(self) -> dict[str, list[InputMisreport]]:
        compute = compute_log_misreports if self.is_log_link else compute_misreports
        return {
            name: compute(self.portfolio.evaluation_population, self.market, model)
            for name, model in self.models.items()
        }

    @cached_property
    def verification_effects(self) -> list[VerificationEffect]:
        return compute_verification_effects(self.fits, self.portfolio.evaluation_population)

    @cached_property
    def retraining_histories(self) -> dict[str, RetrainingHistory]:
        """The histories, keyed by the name of the initial model."""
        return {
            name: simulate_retraining(self.fits, self.models[name], self.spec.rounds)
            for name in ("vanilla", SAVED_MODEL)
        }

    @cached_property
    def retraining_outcomes(self) -> dict[str, list[ModelOutcome]]:
        return {
            name: self.compute_outcomes(history.models)
            for name, history in self.retraining_histories.items()
        }

    @cached_property
    def loss_curves(self) -> list[LossCurve]:
        """Empty under a log link: the descent is on the squared error of a linear model."""
        return [] if isinstance(self.fits, LogLinkFits) else compute_loss_curves(self.fits)

    @cached_property
    def convexity_excess(self) -> float | None:
        """None unless some numeric input of a linear model is misreported at the squared cost."""
        fits = self.fits
        if isinstance(fits, LogLinkFits) or fits.market.is_euclidean:
            return None
        if not fits.market.numeric_inputs:
            return None
        return compute_convexity_excess(fits, self.portfolio.offsets)

    @property
    def reversed_signs(self) -> LinearModel | None:
        """A model with a clearly lower training error than `robust`, and some sign reversed."""
        return None if isinstance(self.fits, LogLinkFits) else self.fits.reversed_signs

    @cached_property
    def negative_quotes(self) -> NegativeQuotes | None:
        """The saved model's counts. None if quotes are positive or the target can be negative."""
        if self.is_log_link or self.portfolio.target_counts.negative:
            return None
        return count_negative_quotes(self.portfolio, self.market, self.models[SAVED_MODEL])

    @property
    def mean_quote(self) -> float:
        """The mean of the fitted target, which `vanilla` matches on the training rows.

        Under the Gamma and Tweedie families it matches approximately.
        """
        return float(self.fits.population.statistics.mean[-1] + self.portfolio.offsets.values[-1])

    @property
    def rms_quote(self) -> float:
        """The magnitude of an ordinary quote on the training rows."""
        population = self.fits.population
        mean = self.mean_quote
        if self.is_log_link:
            return float(np.hypot(mean, self.amount_scale))
        combination = np.append(self.models["vanilla"].coefficients, 0.0)
        return sqrt(mean**2 + population.statistics.compute_variance(combination))

    def iterate_group_quotes(self) -> Iterator[tuple[ProtectedGroup, float, Floats]]:
        """Yield each group, its mean `vanilla` quote, and each model's difference from that."""
        models = list(self.models.values())
        if self.is_log_link:
            quotes = compute_log_group_quotes(self.portfolio, models)
        for group in self.portfolio.iterate_groups():
            if self.is_log_link:
                means = quotes[:, group.group_index]
            else:
                means = np.array([m.coefficients @ group.design_mean + m.intercept for m in models])
            yield group, float(means[0] + self.portfolio.offsets.values[-1]), means - means[0]
