"""From a spec, a dataset and an optional tariff to the analysis that the report describes."""

from dataclasses import dataclass, replace
from functools import partial
from math import sqrt

import numpy as np

from fairlab.core.errors import InputError
from fairlab.core.types import FamilyName
from fairlab.data.dataset import Dataset
from fairlab.glm.families import Family, get_family
from fairlab.glm.links import Link
from fairlab.models.additive import AdditiveModel, get_family_link, get_link
from fairlab.spec.types import Spec, StrategicSpec
from fairlab.strategic.analysis.quotes import compute_log_quote_moments
from fairlab.strategic.analysis.results import StrategicAnalysis
from fairlab.strategic.fitting.log_models import LogLinkFits, StrategicFits, fit_baseline
from fairlab.strategic.fitting.models import ModelFits
from fairlab.strategic.game.log_response import MAX_SWITCH_INPUTS
from fairlab.strategic.game.market import LinearModel, MarketAssumptions
from fairlab.strategic.game.population import CustomerPopulation
from fairlab.strategic.inputs.portfolio import CustomerPortfolio
from fairlab.strategic.inputs.settings import (
    build_market,
    validate_log_link_settings,
    validate_settings,
)
from fairlab.strategic.inputs.tariff import Tariff


@dataclass(frozen=True, kw_only=True)
class StrategicInputs:
    """The validated inputs of a run, before any model is fitted."""

    settings: StrategicSpec
    family: Family
    portfolio: CustomerPortfolio
    """The customers, with the target that errors are measured against."""
    fit_population: CustomerPopulation
    """The training customers, with the target that models are fitted to: a tariff's quotes."""
    tariff: LinearModel | None
    has_target: bool
    has_derived_terms: bool

    @staticmethod
    def from_dataset(
        spec: Spec, dataset: Dataset, model: AdditiveModel | None
    ) -> "StrategicInputs":
        link = get_family_link(spec) if model is None else get_link(model, spec)
        if link is Link.LOGIT:
            raise InputError(
                "family: 'binomial' (the logit link) has no closed-form best response. Use "
                "gaussian, poisson, gamma or tweedie, or give --model a linear or log-link model."
            )
        is_log_link = link is Link.LOG
        default_family: FamilyName = "poisson" if is_log_link else "gaussian"
        family = get_family(spec.family or default_family, spec.tweedie_power)
        validate_settings(spec.strategic)
        if is_log_link:
            validate_log_link_settings(spec.strategic)

        tariff = None if model is None else Tariff(model, link)
        if tariff is not None:
            spec = replace(spec, strategic=tariff.adapt_settings(spec.strategic))
        load_portfolio = partial(
            CustomerPortfolio.from_dataset, spec, dataset, is_log_link=is_log_link
        )
        portfolio = load_portfolio(encode_tariff=tariff.replace_target if tariff else None)
        fit_population = portfolio.train
        if tariff is not None and spec.tag is not None:
            portfolio = load_portfolio(encode_tariff=tariff.encode_terms)
        assert portfolio.train.layout.target is not None
        family.validate_target(portfolio.target_counts, portfolio.train.layout.target.name)
        _check_target_varies(fit_population, has_tariff=tariff is not None)
        fill_values = fit_population.moments.fill_values
        return StrategicInputs(
            settings=spec.strategic,
            family=family,
            portfolio=portfolio,
            fit_population=fit_population,
            tariff=tariff.build_model(dataset.layout, fill_values, portfolio.binary_terms)
            if tariff
            else None,
            has_target=spec.tag is not None,
            has_derived_terms=bool(tariff and tariff.derived_terms),
        )

    def build_market(self, quote_std: float | None = None) -> MarketAssumptions:
        market = build_market(self.settings, self.portfolio.rules, self.fit_population, quote_std)
        switch_count = len(market.categorical_inputs)
        if self.family.link is Link.LOG and switch_count > MAX_SWITCH_INPUTS:
            raise InputError(
                f"manipulation: {switch_count} inputs have a switch_cost, and a log link supports "
                f"at most {MAX_SWITCH_INPUTS}. Mark the others as verified."
            )
        return market

    def create_analysis(self) -> StrategicAnalysis:
        """Under a log link, this fits `vanilla`, whose quotes scale the default costs."""
        population = self.fit_population
        amount_scale = float(population.std[-1])
        fit_notes = []
        fits: StrategicFits
        if self.family.link is Link.LOG:
            baseline = self.tariff
            is_separated = np.zeros(population.column_count, dtype=bool)
            if baseline is None:
                fit = fit_baseline(population, self.family)
                baseline = LinearModel(fit.coefficients, fit.intercept)
                is_separated = np.isin(population.layout.columns, fit.separated_levels)
                fit_notes = fit.format_notes()
            moments = compute_log_quote_moments(population, baseline)
            quote_std = sqrt(max(moments.covariance[0, 0], 0.0))
            # Constant quotes give nobody a reason to misreport, and any scale serves.
            amount_scale = quote_std if quote_std > 1e-9 * moments.mean[0] else amount_scale
            market = self.build_market(amount_scale)
            fits = LogLinkFits(population, market, self.family, baseline, is_separated)
        else:
            fits = ModelFits(population, self.build_market(), tariff=self.tariff)
        return StrategicAnalysis(
            spec=self.settings,
            portfolio=self.portfolio,
            fits=fits,
            amount_scale=amount_scale,
            has_tariff=self.tariff is not None,
            has_target=self.has_target,
            saves_model=not self.has_derived_terms,
            fit_notes=fit_notes,
        )


def _check_target_varies(train: CustomerPopulation, *, has_tariff: bool) -> None:
    assert train.layout.target is not None
    if train.std[-1]:
        return
    if has_tariff:
        raise InputError(
            f"model: its quote is the same in all {train.moments.rows:,} training rows, so there "
            "is nothing to gain by misreporting. Check its coefficients."
        )
    raise InputError(
        f"The target {train.layout.target.name!r} is constant in all {train.moments.rows:,} "
        "training rows. Lower test_size, or name another target with --target (tag)."
    )
