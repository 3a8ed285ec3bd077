"""The CSV result tables. Errors are in squared target units; amounts are per customer."""

from collections.abc import Iterable, Iterator, Mapping
from math import inf, nan
from operator import attrgetter
from typing import Any

import pandas as pd

from fairlab.strategic.analysis.results import StrategicAnalysis
from fairlab.strategic.game.market import NumericInput

ResultTables = Mapping[str, pd.DataFrame]
TableRows = Iterator[tuple[Any, ...]]

_OUTCOME_COLUMNS = "mse_truthful mse_strategic regret revenue_lost honest_extra"
"""Public CSV column names, which are also the public attributes of `ModelOutcome`."""
_DEVIANCE_COLUMNS = "deviance_truthful deviance_strategic"
_get_outcome_values = attrgetter(*_OUTCOME_COLUMNS.split(), *_DEVIANCE_COLUMNS.split())


def build_result_tables(analysis: StrategicAnalysis) -> dict[str, pd.DataFrame]:
    """Return every table, keyed by its file name without extension."""
    outcome_columns = f"{_OUTCOME_COLUMNS} {_DEVIANCE_COLUMNS}"
    definitions = {
        "summary": (
            f"model split {outcome_columns} distance incentive_compatible proved_optimal",
            _iterate_summary_rows,
        ),
        "coefficients": ("model feature coefficient standardised", _iterate_coefficient_rows),
        "costs": ("feature verified cost switch_cost min max integer", _iterate_cost_rows),
        "misreports": (
            "model feature share_misreporting mean_change reported_level revenue_lost",
            _iterate_misreport_rows,
        ),
        "verification": (
            "model feature revenue_saved honest_extra_saved mse_saved mse_strategic "
            "deviance_strategic",
            _iterate_verification_rows,
        ),
        "sensitivity": (f"model cost_factor {outcome_columns}", _iterate_sensitivity_rows),
        "rounds": (f"start round {outcome_columns} distance", _iterate_round_rows),
    }
    if not analysis.is_log_link:
        definitions["descent"] = ("loss step mse optimum", _iterate_descent_rows)
    if analysis.layout.protected:
        definitions["groups"] = (
            "protected group n model ordinary_quote honest_extra",
            _iterate_group_rows,
        )
    # The deviance of a linear model is its mean squared error.
    redundant_columns = [] if analysis.is_log_link else _DEVIANCE_COLUMNS.split()
    return {
        name: _build_table(columns, iterate_rows(analysis)).drop(
            columns=redundant_columns, errors="ignore"
        )
        for name, (columns, iterate_rows) in definitions.items()
    }


def _build_table(columns: str, rows: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
    table = pd.DataFrame(list(rows), columns=columns.split())
    table[table.select_dtypes(float).columns] += 0.0  # removes negative zeros
    return table


def _iterate_summary_rows(analysis: StrategicAnalysis) -> TableRows:
    outcomes = {
        split: analysis.compute_outcomes(list(analysis.models.values()), population)
        for split, population in analysis.portfolio.splits.items()
    }
    for index, (name, model) in enumerate(analysis.models.items()):
        distance = analysis.compute_distance(model)
        is_compatible = analysis.fits.is_incentive_compatible(model.coefficients)
        for split, split_outcomes in outcomes.items():
            values = _get_outcome_values(split_outcomes[index])
            yield name, split, *values, distance, is_compatible, analysis.fits[name].proved_optimal


def _iterate_coefficient_rows(analysis: StrategicAnalysis) -> TableRows:
    scale = analysis.portfolio.train.std[:-1] / analysis.fits.score_unit
    for name, model in analysis.models.items():
        coefficients, intercept = analysis.portfolio.offsets.restore_model(model)
        for row in zip(analysis.layout.columns, coefficients, coefficients * scale, strict=True):
            yield name, *row
        yield name, "(intercept)", intercept, nan


def _iterate_cost_rows(analysis: StrategicAnalysis) -> TableRows:
    inputs = {item.term_index: item for item in analysis.market.inputs}
    for index, term in enumerate(analysis.layout.terms):
        item = inputs.get(index)
        if isinstance(item, NumericInput):
            bounds = (
                float(bound) if abs(bound) < inf else nan for bound in (item.lower, item.upper)
            )
            yield term.name, False, float(item.cost), nan, *bounds, item.is_integer
        else:
            yield term.name, not item, nan, float(item.cost) if item else nan, nan, nan, False


def _iterate_misreport_rows(analysis: StrategicAnalysis) -> TableRows:
    for name, entries in analysis.misreports.items():
        for term_index, share, mean_change, revenue_lost, level_index in entries:
            term = analysis.layout.terms[term_index]
            level = "" if level_index is None else (term.levels or ())[level_index]
            yield name, term.name, share, mean_change, level, revenue_lost


def _iterate_verification_rows(analysis: StrategicAnalysis) -> TableRows:
    """Yield the savings. A saving is NaN if the loss is infinite both before and after."""
    for term_index, name, before, after in analysis.verification_effects:
        yield (
            name,
            analysis.layout.terms[term_index].name,
            before.revenue_lost - after.revenue_lost,
            before.honest_extra - after.honest_extra,
            before.mse_strategic - after.mse_strategic,
            after.mse_strategic,
            after.deviance_strategic,
        )


def _iterate_sensitivity_rows(analysis: StrategicAnalysis) -> TableRows:
    return (
        (name, cost_factor, *_get_outcome_values(outcome))
        for name, outcomes in analysis.sensitivity.items()
        for cost_factor, outcome in outcomes.items()
    )


def _iterate_round_rows(analysis: StrategicAnalysis) -> TableRows:
    for start, history in analysis.retraining_histories.items():
        for index, model in enumerate(history.models):
            values = _get_outcome_values(analysis.retraining_outcomes[start][index])
            yield start, index, *values, analysis.compute_distance(model)


def _iterate_descent_rows(analysis: StrategicAnalysis) -> TableRows:
    return (
        (curve.name, step, loss, curve.optimum)
        for curve in analysis.loss_curves
        for step, loss in enumerate(curve.losses.tolist())
    )


def _iterate_group_rows(analysis: StrategicAnalysis) -> TableRows:
    for group, quote, changes in analysis.iterate_group_quotes():
        count = int(group.size) if group.size.is_integer() else group.size
        for name, change in zip(analysis.models, changes.tolist(), strict=True):
            yield group.attribute, group.label, count, name, quote, analysis.market.sign * change
