"""Run an audit: declare its columns, analyse the rows, and assemble the report."""

from collections.abc import Sequence
from dataclasses import replace

from fairlab.audit.analysis import AuditAnalysis, analyze_dataset
from fairlab.audit.breakdown import ComparedGroups
from fairlab.audit.options import check_options, has_cutoff
from fairlab.audit.report import csv_tables, estimated, notes, summary
from fairlab.audit.report.adverse import describe_favorable_decision
from fairlab.audit.report.display_tables import build_display_tables
from fairlab.audit.report.ll144 import build_ll144_section
from fairlab.audit.report.plots import build_plots
from fairlab.audit.report.scores import build_scores_section
from fairlab.audit.report.section import ReportSection
from fairlab.audit.report.segments import build_segments_section
from fairlab.core.parallel import ExecutionContext
from fairlab.data.dataset import Dataset
from fairlab.models.additive import AdditiveModel
from fairlab.reporting.result import Result
from fairlab.spec.requirements import (
    AuxiliaryColumn,
    ColumnRequirements,
    PredictionColumn,
    TargetType,
)
from fairlab.spec.types import Spec

_INDICATOR_NOTE = (
    "Every probability is 0 or 1, so the groups are known, and the weighted and the linear "
    "estimate both equal the results for labels."
)


def declare_columns(spec: Spec) -> ColumnRequirements:
    """An audit needs decisions or scores, and a target only to measure their accuracy."""
    check_options(spec)
    options = spec.audit
    target_type = TargetType.BINARY_OR_QUANTITY
    if spec.exposure is not None:
        target_type = TargetType.QUANTITY
    elif has_cutoff(options) or options.selected:
        target_type = TargetType.BINARY
    counts_every_row = bool(
        options.preset or options.selection_rate or options.threshold == "median"
    )
    return ColumnRequirements(
        target_type=target_type,
        requires_target=False,
        requires_inputs=False,
        keeps_unknown_groups=True,
        keeps_ungrouped_rows=counts_every_row,
        prediction=PredictionColumn(
            options.prediction, options.selected, requires_scores=has_cutoff(options)
        ),
        auxiliary=(AuxiliaryColumn(options.by, "by", is_categorical=True),) if options.by else (),
        listed_inputs=options.control,
        inputs_key="control" if options.control else "data_headers",
    )


def check_inputs(spec: Spec, dataset: Dataset, model: AdditiveModel | None) -> None:
    """Raise the errors that `run` would. Some show only in the results, so this computes them."""
    analyze_dataset(spec, dataset, ExecutionContext())


def run(
    spec: Spec, dataset: Dataset, context: ExecutionContext, model: AdditiveModel | None
) -> Result:
    """Measure the decisions or scores by each protected column and by their intersection."""
    analysis = analyze_dataset(spec, dataset, context)
    layout = analysis.layout
    report = _build_report(spec, dataset, analysis)
    weight_notes = [analysis.weights.describe_weights(layout.weight)] if layout.weight else []
    unknown_row_counts = {item.name: item.unknown_row_count for item in analysis.breakdowns}
    return Result(
        title=summary.format_title(layout),
        finding=report.finding,
        caveat=" ".join([notes.build_caveat(analysis.settings), *report.caveats]),
        tables=report.tables,
        views=report.views,
        plots=report.plots,
        method=report.method,
        notes=[
            *notes.describe_cutoff(analysis.cutoff, dataset.unknown_group_count),
            *notes.describe_unselected_values(spec.audit),
            *report.notes,
            *weight_notes,
        ],
        details={
            "selected": analysis.selection_rule or None,
            "threshold": analysis.cutoff and analysis.cutoff.threshold,
            "weights": layout.weight and layout.weight_type,
            "rows_of_unknown_group": unknown_row_counts
            or {layout.protected[0].name: dataset.unknown_group_count},
        },
    )


def _build_report(spec: Spec, dataset: Dataset, analysis: AuditAnalysis) -> ReportSection:
    report = build_ll144_section(analysis) if spec.audit.preset else ReportSection()
    columns: Sequence[ComparedGroups]
    if analysis.estimated:
        report += estimated.build_estimated_section(analysis)
        columns = estimated.name_by_estimator(analysis.estimated)
    else:
        report += _build_groups_section(spec, dataset, analysis)
        columns = analysis.breakdowns[: len(analysis.layout.protected)]
    if analysis.is_selection_adverse:
        headline, *others = report.finding
        favorable = describe_favorable_decision(columns, analysis.settings)
        report = replace(report, finding=[headline, *favorable, *others])
    if analysis.adjusted:
        from fairlab.audit.report.controls import build_controls_section

        report += build_controls_section(analysis)
    if analysis.segmented:
        report += build_segments_section(analysis, spec.audit.log_outcome)
    return report + build_scores_section(analysis, columns)


def _build_groups_section(spec: Spec, dataset: Dataset, analysis: AuditAnalysis) -> ReportSection:
    breakdowns = analysis.breakdowns
    settings = analysis.settings
    layout = analysis.layout
    describes_amounts = bool(analysis.adjusted or settings.has_exposure)
    section = ReportSection(
        finding=summary.build_finding(breakdowns, settings, analysis.selection_rule),
        tables={
            "groups": csv_tables.build_groups_table(breakdowns),
            "differences": csv_tables.build_differences_table(breakdowns),
        },
        views=build_display_tables(breakdowns, settings),
        plots=build_plots(breakdowns, settings),
        method=notes.describe_method(settings),
        notes=notes.build_notes(breakdowns, settings, layout, dataset.record, describes_amounts),
    )
    if not spec.group_probabilities:
        return section
    tables = estimated.build_estimator_tables([breakdowns[0], breakdowns[0]])
    tables["groups"]["reliability"] = 1.0
    return replace(section, tables=tables, notes=[_INDICATOR_NOTE, *section.notes])
