"""Run the repair job: check the inputs, repair the model, and build the result."""

from dataclasses import replace
from typing import Any

import numpy as np

from fairlab.core.errors import InputError
from fairlab.core.parallel import ExecutionContext
from fairlab.data.dataset import Dataset
from fairlab.models.additive import AdditiveModel
from fairlab.repair.analysis import RepairAnalysis, analyze_repair
from fairlab.repair.candidates import CandidateBuilder
from fairlab.repair.design import RepairDesign
from fairlab.repair.report import summary
from fairlab.repair.report.csv_tables import build_tables
from fairlab.repair.report.display_tables import build_display_tables
from fairlab.repair.report.method import format_method
from fairlab.repair.report.notes import format_notes
from fairlab.repair.report.plots import build_plots
from fairlab.repair.scale import ScoreScale
from fairlab.repair.training import TrainingData
from fairlab.reporting.result import Result
from fairlab.spec.requirements import ColumnRequirements
from fairlab.spec.types import ProxySpec, Spec
from fairlab.stats.holdout import HoldoutSplit


def declare_columns(spec: Spec) -> ColumnRequirements:
    """The target and the protected columns may each be a quantity."""
    return ColumnRequirements(allows_protected_quantity=True)


def check_inputs(spec: Spec, dataset: Dataset, model: AdditiveModel | None) -> None:
    """Raise the InputError that `run` would raise before it repairs."""
    _prepare_training(_copy_search_settings(spec), dataset, ExecutionContext(), model)


def run(
    spec: Spec, dataset: Dataset, context: ExecutionContext, model: AdditiveModel | None
) -> Result:
    """Repair the spec's model or, without one, a fit to the training rows."""
    spec = _copy_search_settings(spec)
    training = _prepare_training(spec, dataset, context, model)
    analysis = analyze_repair(CandidateBuilder(spec, dataset, training, model), context)
    certificate = analysis.certificate_document
    return Result(
        title=summary.format_title(analysis),
        finding=list(summary.format_finding(analysis)),
        caveat=summary.format_caveat(analysis),
        tables=build_tables(analysis),
        views=build_display_tables(analysis),
        plots=build_plots(analysis),
        method=list(format_method(analysis)),
        notes=list(format_notes(analysis, dataset.omitted_columns)),
        details=_build_manifest_details(analysis),
        model=analysis.saved_model,
        documents={} if certificate is None else {"certificate": certificate},
        flagged=not analysis.saved.is_cleared,
    )


def _copy_search_settings(spec: Spec) -> Spec:
    """Return `spec` with the proxy search set to the thresholds of the repair."""
    settings = spec.repair
    if 0 in settings.epsilon:
        raise InputError("--epsilon 0 makes every component a proxy. A repair needs more than 0.")
    if settings.delta > 1:
        raise InputError(
            f"--delta {settings.delta:g} is above 1, the influence of the whole model. A repair "
            "needs a value of at most 1."
        )
    search_settings = ProxySpec(
        epsilon=settings.epsilon,
        delta=settings.delta,
        exempt=settings.exempt,
        exempt_tolerance=settings.exempt_tolerance,
        time_limit=settings.time_limit,
        has_work_budget=settings.has_work_budget,
    )
    return replace(spec, proxy=search_settings)


def _prepare_training(
    spec: Spec, dataset: Dataset, context: ExecutionContext, model: AdditiveModel | None
) -> TrainingData:
    given = None if model is None else model.linear
    if model is not None and given is None:
        raise InputError(
            f"{model.info.source} is a tree model, which has no coefficients to repair. --model "
            "takes a linear model, a GLM or a scorecard. To repair a linear surrogate, save the "
            "model's scores in a column and name it with --target."
        )
    has_target = given is None or dataset.layout.target is not None
    holdout = HoldoutSplit(spec.repair.test_size if has_target else 0.0, spec.seed)
    design = RepairDesign.from_dataset(dataset, given, holdout)
    if spec.repair.method == "discrimination-free" and not (has_target or design.removed_terms):
        raise InputError(
            "--method discrimination-free refits the model with the protected columns, so it "
            "needs --target."
        )
    for name in spec.repair.exempt:
        dataset.layout.get_term_index(name, "exempt")
    scale = ScoreScale.from_dataset(spec, dataset, given, holdout)
    return TrainingData.from_dataset(spec, dataset, context, design, scale, holdout)


def _build_manifest_details(analysis: RepairAnalysis) -> dict[str, Any]:
    bootstrap = analysis.bootstrap
    ceiling = analysis.selected_point.ceiling
    train, test = analysis.training.split_moments
    return {
        "saved_model": analysis.saved_name.value,
        "verdict": analysis.saved.verdict,
        "certified": analysis.is_certified,
        "unchanged": analysis.is_unchanged,
        "nearly_constant": analysis.is_nearly_constant,
        "removed_terms": analysis.training.design.removed_terms,
        "rows": {"train": train.rows, "test": test.rows},
        "effective_rows": analysis.training.inputs.statistics.effective_rows,
        "fitted_delta": analysis.lowered_problem.delta,
        "bootstrap_resamples": bootstrap and bootstrap.resample_count,
        "bootstrap_share": bootstrap and bootstrap.share,
        "r_squared_ceiling": None if np.isnan(ceiling) else ceiling,
        "subset_search_exhaustive": analysis.subset and analysis.subset.is_exhaustive,
    }
