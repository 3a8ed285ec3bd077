"""The classifier job: from a spec and a table to a result."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from fairlab.classifier.criterion import PARITY_ONLY
from fairlab.classifier.groups import ProtectedGroups
from fairlab.classifier.options import check_protected_inputs, resolve_operating_point
from fairlab.classifier.partitions import PartitionedTable
from fairlab.classifier.plan import SweepPlan, check_grid_size
from fairlab.classifier.ranking import ModelRanking
from fairlab.classifier.report import csv_tables, plots
from fairlab.classifier.report.display_tables import build_display_tables
from fairlab.classifier.report.finding import format_caveat, format_finding
from fairlab.classifier.report.method import format_method
from fairlab.classifier.report.notes import format_notes
from fairlab.classifier.report.summary import ReportSummary
from fairlab.classifier.sweep import ClassifierExperiment, RunResult, run_sweep
from fairlab.core.arrays import Floats, Ints
from fairlab.core.parallel import ExecutionContext, Partitions, limit_blas_threads
from fairlab.core.rows import ColumnLayout, EncodedRows, RoleColumn
from fairlab.data.dataset import Dataset
from fairlab.data.parsing.unknown_groups import is_unknown_group
from fairlab.data.preprocessing.operations import find_source_columns
from fairlab.models.additive import AdditiveModel
from fairlab.models.saved import SavedModel
from fairlab.reporting.result import PlotDefinition, Result
from fairlab.spec.requirements import AuxiliaryColumn, ColumnRequirements, TargetType
from fairlab.spec.types import Spec
from fairlab.stats.grouping import LABEL_SEPARATOR, intersect_groups
from fairlab.stats.membership import GroupMembership
from fairlab.stats.support import MIN_SUPPORT

_CELLS_PER_PARTITION_PAIR = 1 << 24
_MAX_PARTITIONS = 16


def declare_columns(spec: Spec) -> ColumnRequirements:
    """The classifier needs two classes, and groups to compare."""
    incumbent = spec.classifier.incumbent
    return ColumnRequirements(
        target_type=TargetType.BINARY,
        protected_are_inputs=spec.classifier.use_protected,
        auxiliary=() if incumbent is None else (AuxiliaryColumn(incumbent, "incumbent"),),
    )


def check_inputs(spec: Spec, dataset: Dataset, model: AdditiveModel | None) -> None:
    """Raise any InputError that `run` would raise before it fits."""
    experiment = build_experiment(spec, dataset)
    for run_index in range(spec.classifier.num_of_runs):
        train, _ = experiment.split_run(run_index)
        for fold_index in range(experiment.plan.fold_count):
            experiment.split_fold(train, fold_index)


def run(
    spec: Spec, dataset: Dataset, context: ExecutionContext, model: AdditiveModel | None
) -> Result:
    experiment = build_experiment(spec, dataset)
    with limit_blas_threads():  # parallelism is over folds, so results do not depend on `jobs`
        runs = run_sweep(experiment, context)
    layout, groups, plan = experiment.table.layout, experiment.groups, experiment.plan
    protected_inputs = _find_protected_inputs(spec, layout)
    result_tables = csv_tables.build_tables(experiment, runs)
    summary = ReportSummary(experiment, runs, result_tables, protected_inputs)
    result_plots = plots.build_plots(summary)
    if spec.synthetic and len(layout.columns) == 2:
        result_plots.insert(0, _build_boundary_plot(experiment, runs[0], result_tables["sweep"]))
    return Result(
        title=f"Classifier for {groups.target} = {groups.classes[1]}, by {groups.attribute}",
        finding=format_finding(summary),
        caveat=format_caveat(summary),
        tables=result_tables,
        views=build_display_tables(summary),
        plots=result_plots,
        method=format_method(summary),
        notes=format_notes(summary),
        details={
            "selected": summary.selected_method if summary.has_model else None,
            "protected_inputs": protected_inputs,
            "reversed_inputs": summary.reversed_inputs,
            "fits": plan.fit_count,
            "weights": runs[0].grid.weight[: len(plan.weights)].tolist(),
            "gammas": plan.gammas.tolist(),
            "stratified": plan.is_stratified,
        },
        model=_build_saved_model(spec, dataset, summary) if summary.has_model else None,
    )


def build_experiment(spec: Spec, dataset: Dataset) -> ClassifierExperiment:
    """Determine the groups and the compared rates, and plan the sweep."""
    options = spec.classifier
    check_grid_size(options)
    partitions = (
        _partition_rows(dataset.load_rows())
        if dataset.fits_in_memory
        else dataset.load_partitions()
    )
    label_blocks = partitions.map(_drop_inputs).gather()
    labels, layout = EncodedRows.concatenate(label_blocks), dataset.layout
    assert layout.target is not None and labels.y is not None

    attribute = LABEL_SEPARATOR.join(variable.name for variable in layout.protected)
    if layout.protected[0].is_probability:
        group_indices = GroupMembership.from_rows(labels, 0).to_matrix().argmax(axis=1)
        group_labels = list(layout.protected[0].labels or ())
    else:
        group_indices, group_labels = intersect_groups(
            attribute, list(map(_encode_protected, layout.protected, labels.protected))
        )
    table = PartitionedTable.from_partitions(
        partitions, label_blocks, group_indices, len(group_labels)
    )
    sizes = table.count_people()
    classes = layout.target.labels or ("0", "1")
    groups = ProtectedGroups(
        attribute,
        group_labels,
        layout.target.name,
        classes,
        sizes,
        _find_unknown_groups(group_labels, sizes, options.min_group_size),
    )
    groups.check_variation()

    is_enabled = np.array([options.fp, options.fn, options.parity])
    if options.min_impact_ratio is not None:
        is_enabled = PARITY_ONLY
    check_protected_inputs(options, _find_protected_inputs(spec, layout))
    operating_point = resolve_operating_point(options, layout.target)
    criterion = groups.build_criterion(
        is_enabled, options.min_group_size, options.objective_weight, operating_point.threshold
    )
    ranking = ModelRanking(
        criterion, options.max_difference, operating_point, options.min_impact_ratio
    )
    plan = SweepPlan.from_spec(options, sizes.sum(), len(layout.columns), spec.seed)
    return ClassifierExperiment(table, groups, ranking, plan)


def _find_unknown_groups(labels: list[str], sizes: Floats, min_group_size: int) -> tuple[int, ...]:
    """Return the groups whose label means unknown, if two others have `min_group_size` rows."""
    is_unknown = np.array(
        [any(map(is_unknown_group, label.split(LABEL_SEPARATOR))) for label in labels]
    )
    if np.count_nonzero(sizes[~is_unknown].sum(axis=1) >= max(min_group_size, MIN_SUPPORT)) < 2:
        return ()
    return tuple(np.flatnonzero(is_unknown).tolist())


def _partition_rows(rows: EncodedRows) -> Partitions[EncodedRows]:
    """Partition `rows` for the threads. The result does not depend on `jobs`."""
    partition_count = (
        min(2 * (len(rows) * len(rows.inputs) // _CELLS_PER_PARTITION_PAIR), _MAX_PARTITIONS) or 1
    )
    offsets = [len(rows) * index // partition_count for index in range(partition_count + 1)]
    return Partitions([rows.take(slice(*span)) for span in pairwise(offsets)])


def _find_protected_inputs(spec: Spec, layout: ColumnLayout) -> list[str]:
    """Return the inputs that are a protected column, or share a raw column with one."""
    raw_columns = find_source_columns(
        [variable.name for variable in layout.protected], spec.operations
    )
    return [
        term.name
        for term in layout.terms
        if raw_columns & find_source_columns([term.name], spec.operations)
    ]


def _drop_inputs(rows: EncodedRows) -> EncodedRows:
    return replace(rows, inputs=())


def _encode_protected(variable: RoleColumn, values: Any) -> tuple[Ints, list[str]]:
    if variable.labels is not None:
        return values, list(variable.labels)
    numbers, codes = np.unique(values, return_inverse=True)
    return codes, [f"{run_index:.15g}" for run_index in numbers]


def _build_boundary_plot(
    experiment: ClassifierExperiment, first_run: RunResult, path: pd.DataFrame
) -> PlotDefinition:
    rows = first_run.preprocessing.pooling.apply(
        EncodedRows.concatenate(experiment.table.partitions.gather())
    )
    points = pd.DataFrame(
        rows.build_design_matrix(first_run.preprocessing.fill_values), columns=rows.layout.columns
    )
    points[experiment.groups.target] = rows.y
    coefficients = first_run.preprocessing.unscale_coefficients(
        first_run.selection.path.rules[first_run.is_selectable]
    )
    return plots.build_boundary_plot(points, path[path["run"] == 0], coefficients)


def _build_saved_model(spec: Spec, dataset: Dataset, summary: ReportSummary) -> SavedModel:
    """Return the selected model of run 0, which that run's metrics describe exactly."""
    first_run = summary.runs[0]
    operating_point = summary.experiment.ranking.operating_point
    method = first_run.selection.selected_method
    rule = first_run.selection.rules[method]
    *coefficients, intercept = first_run.preprocessing.unscale_coefficients(rule.log_odds)
    training: dict[str, Any] = {
        "run": 0,
        "seed": spec.seed,
        "test_size": spec.classifier.test_size,
        "training_rows": first_run.train_row_count,
        "protected": [variable.name for variable in dataset.layout.protected],
        "max_difference": spec.classifier.max_difference,
        "min_impact_ratio": spec.classifier.min_impact_ratio,
    }
    is_selected_known = not summary.is_selected_ambiguous
    if rule.path_index is not None:
        training["weight"] = float(first_run.grid.weight[rule.path_index])
        training["gamma"] = float(first_run.grid.gamma[rule.path_index])
    model = SavedModel.from_dataset(
        dataset,
        task="classifier",
        method=method,
        coefficients=np.array(coefficients),
        intercept=intercept,
        fills=first_run.preprocessing.fill_values,
        threshold=rule.threshold,
        training=training,
        reference=first_run.reference_row if is_selected_known else None,
        favors_high_scores=operating_point.is_positive_selected if is_selected_known else None,
    )
    return model.with_pooling(first_run.preprocessing.pooling)
