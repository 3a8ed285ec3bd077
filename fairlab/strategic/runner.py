"""Run a strategic regression: prepare the rows, fit the models, and report."""

from dataclasses import replace
from typing import Any

from fairlab.core.parallel import ExecutionContext
from fairlab.data.dataset import Dataset
from fairlab.glm.links import Link
from fairlab.models.additive import AdditiveModel
from fairlab.models.saved import SavedModel
from fairlab.reporting.result import Result
from fairlab.spec.requirements import ColumnRequirements, TargetType
from fairlab.spec.types import Spec
from fairlab.strategic.analysis.results import SAVED_MODEL, StrategicAnalysis
from fairlab.strategic.inputs.binary import label_binary_levels
from fairlab.strategic.preparation import StrategicInputs
from fairlab.strategic.report.csv_tables import build_result_tables
from fairlab.strategic.report.display_tables import build_display_tables
from fairlab.strategic.report.method import format_method
from fairlab.strategic.report.plots import build_plots
from fairlab.strategic.report.summary import format_caveat, format_finding, format_notes

_SAVED_OPTION_KEYS = (
    "cost",
    "cost_scale",
    "unit_cost",
    "share",
    "prize",
    "manipulation",
    "test_size",
    "seed",
)


def declare_columns(spec: Spec) -> ColumnRequirements:
    """The regression needs a numeric target."""
    return ColumnRequirements(target_type=TargetType.QUANTITY)


def check_inputs(spec: Spec, dataset: Dataset, model: AdditiveModel | None) -> None:
    """Raise the InputError that `run` would raise, without fitting."""
    StrategicInputs.from_dataset(spec, dataset, model).build_market()


def run(
    spec: Spec, dataset: Dataset, context: ExecutionContext, model: AdditiveModel | None
) -> Result:
    """Fit the four models, evaluate them under misreporting, and save the robust one."""
    analysis = StrategicInputs.from_dataset(spec, dataset, model).create_analysis()
    assert analysis.layout.target is not None
    tables = build_result_tables(analysis)
    title = f"Predicting {analysis.layout.target.name} when customers misreport"
    return Result(
        title="The cost of misreporting to the given model" if analysis.has_tariff else title,
        finding=format_finding(analysis),
        caveat=format_caveat(analysis),
        tables=tables,
        views=build_display_tables(analysis, tables),
        plots=build_plots(analysis, tables),
        method=format_method(analysis),
        notes=list(format_notes(analysis)),
        details=_build_manifest_details(analysis),
        model=_build_saved_model(spec, dataset, analysis) if analysis.saves_model else None,
    )


def _build_manifest_details(analysis: StrategicAnalysis) -> dict[str, Any]:
    excess = analysis.convexity_excess
    return {
        "saved_model": SAVED_MODEL if analysis.saves_model else None,
        "rows": {name: split.moments.rows for name, split in analysis.portfolio.splits.items()},
        "convexity_condition_holds": None if excess is None else excess <= 0,
        "convexity_condition_mean_excess": excess,
        "descent_converged": {curve.name: curve.converged for curve in analysis.loss_curves},
        "rounds_settled": {
            start: history.converged for start, history in analysis.retraining_histories.items()
        },
    }


def _build_saved_model(spec: Spec, dataset: Dataset, analysis: StrategicAnalysis) -> SavedModel:
    fit = analysis.fits[SAVED_MODEL]
    coefficients, intercept = analysis.portfolio.offsets.restore_model(fit.model)
    moments = analysis.portfolio.train.moments
    options = {key: spec.options[key] for key in _SAVED_OPTION_KEYS if key in spec.options}
    saved_model = SavedModel.from_dataset(
        dataset,
        task="strategic",
        method=SAVED_MODEL,
        coefficients=coefficients,
        intercept=intercept,
        favors_high_scores=analysis.market.sign < 0,
        link=Link.LOG if analysis.is_log_link else Link.IDENTITY,
        fills=analysis.portfolio.offsets.restore_fill_values(moments.fill_values),
        training={"rows_fitted": moments.rows, "proved_optimal": fit.proved_optimal, **options},
    )
    saved_model = saved_model.with_pooling(analysis.portfolio.pooling)
    terms = list(saved_model.terms)
    for index in analysis.portfolio.binary_terms:
        terms[index] = label_binary_levels(
            terms[index], dataset.get_value_labels(terms[index].name)
        )
    return replace(saved_model, terms=tuple(terms))
