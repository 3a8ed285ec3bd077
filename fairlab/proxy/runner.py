"""Run the proxy job: one pass over the rows, the searches, and checks of their verdicts."""

from typing import Any

from fairlab.core.parallel import ExecutionContext
from fairlab.data.dataset import Dataset
from fairlab.models.additive import AdditiveModel
from fairlab.models.saved import SavedModel
from fairlab.proxy.explanation import explain_verdicts
from fairlab.proxy.report import notes, summary
from fairlab.proxy.report.csv_tables import build_tables
from fairlab.proxy.report.display_tables import build_display_tables
from fairlab.proxy.report.formatting import format_title
from fairlab.proxy.report.plots import build_plots
from fairlab.proxy_analysis.analysis import analyze_model
from fairlab.proxy_analysis.default_model import DefaultFit
from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.proxy_search.results import CLEARED_VERDICTS
from fairlab.reporting.result import Result
from fairlab.spec.requirements import ColumnRequirements
from fairlab.spec.types import Spec


def declare_columns(spec: Spec) -> ColumnRequirements:
    """The target and the protected columns may each be a quantity."""
    return ColumnRequirements(allows_protected_quantity=True)


def check_inputs(spec: Spec, dataset: Dataset, model: AdditiveModel | None) -> None:
    """Raise the errors that `run` would, without searching."""
    ProxyInputs.from_dataset(spec, dataset, model)


def run(
    spec: Spec, dataset: Dataset, context: ExecutionContext, model: AdditiveModel | None
) -> Result:
    """Search `model` or, without one, a fit of the spec's family."""
    inputs = ProxyInputs.from_dataset(spec, dataset, model)
    review = analyze_model(
        spec, dataset, inputs, compute_curves=not spec.proxy.epsilon, context=context
    )
    sensitivity = review.sensitivity
    search_result = review.search_result
    explanation = explain_verdicts(inputs, search_result)
    fit = inputs.fit
    return Result(
        title=format_title(inputs.layout),
        finding=summary.format_finding(inputs, review, explanation),
        caveat=notes.CAVEAT,
        tables=build_tables(inputs, review, explanation),
        views=build_display_tables(inputs, search_result, explanation),
        plots=build_plots(inputs, search_result),
        method=list(notes.format_method(inputs)),
        notes=list(notes.format_notes(inputs, review)),
        details={
            **_describe_fit(fit),
            "link": inputs.link.value,
            "terms": inputs.term_kind.value,
            "collinear_inputs": inputs.get_names(fit.collinear) if fit else [],
            "effective_rows": inputs.statistics.effective_rows,
            "chance_association": search_result.chance,
            "time_limit_reached": search_result.timed_out,
            "omitted_columns": [
                {
                    "name": column.name,
                    "reason": column.reason.value,
                    "needs_confirmation": column.needs_confirmation,
                }
                for column in review.omitted_columns
            ],
            "ambiguous_columns": [
                {"name": item.column, "encoding": item.kind.value}
                for item in (*sensitivity.failed_encodings, *sensitivity.unchecked)
            ],
        },
        model=_build_saved_model(dataset, fit) if fit else None,
        flagged=review.verdict not in CLEARED_VERDICTS,
    )


def _describe_fit(fit: DefaultFit | None) -> dict[str, Any]:
    if fit is None:
        return {"model": "given", "r_squared": None}
    return {
        "model": "least squares" if fit.is_least_squares else fit.family.name,
        "r_squared": fit.deviance_explained if fit.is_least_squares else None,
        "deviance": fit.deviance,
        "deviance_explained": fit.deviance_explained,
    }


def _build_saved_model(dataset: Dataset, fit: DefaultFit) -> SavedModel:
    pooled = fit.pooled
    model = SavedModel.from_dataset(
        dataset,
        task="proxy",
        method=_describe_fit(fit)["model"],
        coefficients=pooled.coefficients,
        intercept=pooled.intercept,
        fills=pooled.fill_values,
        training={},
    )
    return model.with_pooling(pooled.pooling)
