"""The report on scores against the target: AUC, calibration, and actual against expected."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fairlab.audit.analysis import AuditAnalysis
from fairlab.audit.breakdown import Breakdown, ComparedGroups, select_largest_groups
from fairlab.audit.comparison import AuditSettings
from fairlab.audit.ranking import CalibrationBands
from fairlab.audit.report import csv_tables, display_tables
from fairlab.audit.report.formatting import MEASURE_NAMES, format_estimate
from fairlab.audit.report.plots import PlotType, build_plot_pages
from fairlab.audit.report.section import ReportSection
from fairlab.reporting.numbers import format_confidence, format_upper_bound
from fairlab.reporting.plot_style import (
    COLORS,
    GRAY,
    add_legend_below,
    get_series_style,
    truncate_label,
)
from fairlab.reporting.result import DisplayTable, PlotDefinition

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_AUC_METHOD = (
    "The AUC is the chance that a row with the event outscores one without it, a tie counting a "
    "half. Its interval is Wilson's, with DeLong's variance."
)
_EXPECTED_METHOD = (
    "Actual over expected is a group's total target over its total prediction, among the rows that "
    "have a target."
)
_LOG_INTERVAL_METHOD = (
    "Ratios of means and of totals have intervals on the log scale, from their linearised "
    "variance. With a few very large amounts, such as claims, those cover less often than stated."
)


def build_scores_section(
    analysis: AuditAnalysis, columns: Sequence[ComparedGroups]
) -> ReportSection:
    """Report on `columns`: the single protected columns, or the estimators."""
    settings = analysis.settings
    layout = analysis.layout
    assert layout.prediction is not None
    method = [_LOG_INTERVAL_METHOD] if settings.has_mean_ratio and analysis.breakdowns else []
    notes = []
    if layout.exposure is not None:
        notes.append(
            f"{layout.prediction.name!r} is taken as per unit of {layout.exposure!r}: its means "
            "are weighted by exposure, and a row's expected total is their product."
        )
    is_inverted = settings.has_auc and _is_auc_inverted(columns[0])
    measures = ["auc"] if settings.has_auc else []
    if settings.has_expected and not is_inverted:
        measures.append("actual_to_expected")
    if not measures:
        return ReportSection(method=method, notes=notes)

    event = _describe_event(analysis)
    columns = [column for column in columns if set(measures) & set(column.comparison.estimates)]
    complete = [column for column in columns if set(measures) <= set(column.comparison.estimates)]
    plot_type = PlotType(
        name="accuracy",
        title="Scores against the target",
        measures=tuple(measures),
        caption=_build_caption(measures, event),
    )
    finding = [text for column in columns for text in _describe_ranges(column, measures)]
    if is_inverted:
        assert layout.target and layout.target.labels
        finding.append(
            f"The AUC is under 0.5 because it is low scores that go with {event}. In that "
            f"direction each AUC is 1 minus the figure shown: pass --positive "
            f"{layout.target.labels[0]!r}."
        )
    section = ReportSection(
        finding=finding,
        views=[_build_table(column, measures, event, settings) for column in columns],
        plots=build_plot_pages(plot_type, complete, settings),
        method=method + [_AUC_METHOD if name == "auc" else _EXPECTED_METHOD for name in measures],
        notes=[*notes, *_describe_binning(columns)],
    )
    return section + _build_calibration_section(analysis, event, "actual_to_expected" in measures)


def _describe_event(analysis: AuditAnalysis) -> str:
    """Name what a high score predicts."""
    target = analysis.layout.target
    assert target is not None
    if target.labels is None:
        return target.name
    return f"{target.name} = {target.labels[0 if analysis.settings.selects_low else 1]}"


def _find_shown_groups(column: ComparedGroups, measure: str) -> list[int]:
    estimate = column.comparison.estimates[measure]
    is_shown = column.comparison.is_compared & ~estimate.is_suppressed & ~np.isnan(estimate.value)
    return [int(group) for group in np.flatnonzero(is_shown)]


def _is_auc_inverted(column: ComparedGroups) -> bool:
    groups = _find_shown_groups(column, "auc")
    excess = column.comparison.estimates["auc"].value[groups] - 0.5
    return bool(excess @ column.comparison.effective_size[groups] < 0)


def _describe_ranges(column: ComparedGroups, measures: Sequence[str]) -> Iterator[str]:
    clauses = []
    for measure in measures:
        estimate = column.comparison.estimates.get(measure)
        if estimate is None or len(groups := _find_shown_groups(column, measure)) < 2:
            continue
        lowest, *_, highest = sorted(groups, key=estimate.value.__getitem__)
        start, end = (
            f"{format_estimate(measure, estimate, group, with_interval=True)} for "
            f"{column.labels[group]!r}"
            for group in (lowest, highest)
        )
        clauses.append(f"{MEASURE_NAMES[measure]} runs from {start} to {end}")
    if clauses:
        yield f"By {column.name}, {'; '.join(clauses)}."


def _build_caption(measures: Sequence[str], event: str) -> str:
    captions = {
        "auc": f"The AUC is how well high scores pick out {event}: 0.5 is chance, and 1 perfect.",
        "actual_to_expected": (
            f"Actual over expected takes the scores as predictions of {event}: above 1, they are "
            "too low for the group."
        ),
    }
    return " ".join(captions[measure] for measure in measures)


def _build_table(
    column: ComparedGroups, measures: Sequence[str], event: str, settings: AuditSettings
) -> DisplayTable:
    confidence = format_confidence(settings.confidence)
    estimates = column.comparison.estimates
    measures = [measure for measure in measures if measure in estimates]
    cells: display_tables.Columns = {"Group": display_tables.format_labels(column)}
    if settings.has_exposure:
        cells["Exposure"] = display_tables.format_totals(column, "exposure")
    for measure in measures:
        heading = "AUC" if measure == "auc" else "Actual / expected"
        cells[f"{heading} ({confidence} CI)"] = display_tables.format_measure(
            column, measure, with_interval=True
        )
    if "actual_to_expected" in measures:
        cells["Relative to reference"] = display_tables.format_contrasts(
            column, "relative_actual_to_expected"
        )
    title = f"Scores against the target, by {column.name}"
    return display_tables.build_terminal_table(
        title, _build_caption(measures, event), cells, column
    )


def _describe_binning(columns: Sequence[ComparedGroups]) -> Iterator[str]:
    bounds = [np.nan_to_num(c.comparison.totals.get("auc_error_bound", 0.0)).max() for c in columns]
    if max(bounds) > 0:
        yield (
            "There are so many distinct scores that close ones are counted as ties. That changes "
            f"no AUC shown by more than {format_upper_bound(float(max(bounds)))}."
        )


def _build_calibration_section(
    analysis: AuditAnalysis, event: str, are_probabilities: bool
) -> ReportSection:
    pairs = [(column, column.calibration) for column in analysis.breakdowns if column.calibration]
    if not pairs:
        return ReportSection()
    settings = analysis.settings
    plots = []
    for number, (column, bands) in enumerate(pairs, 1):
        is_drawn = ~bands.observed.is_suppressed & (bands.person_count >= settings.min_group_size)
        largest = select_largest_groups(column, len(COLORS))
        series = [
            (
                column.labels[group],
                *(x[group, is_drawn[group]] for x in (bands.mean_score, *bands.observed[:3])),
            )
            for group in largest
            if is_drawn[group].any()
        ]
        caption = (
            f"The share with {event} in each decile of the scores, with its "
            f"{format_confidence(settings.confidence)} confidence interval. Where a score means "
            f"the same in every group, the lines coincide. A point needs {settings.min_group_size} "
            "rows."
        )
        if len(largest) < len(column.labels):
            caption += " Only the largest groups are drawn."
        if series:
            plots.append(
                PlotDefinition(
                    "calibration" if number == 1 else f"calibration_{number}",
                    f"Calibration by {column.name}",
                    caption,
                    partial(_draw_calibration, series, event, are_probabilities),
                )
            )
    table = csv_tables.concatenate_columns([_build_calibration_columns(*pair) for pair in pairs])
    return ReportSection(tables={"calibration": table}, plots=plots)


def _build_calibration_columns(column: Breakdown, bands: CalibrationBands) -> dict[str, Any]:
    cells = np.nonzero(bands.weight)
    group, band = cells
    return {
        "protected": [column.name] * len(group),
        "group": np.array(column.labels)[group],
        "band": band + 1,
        "score_low": bands.score_low[band],
        "score_high": bands.score_high[band],
        "n": csv_tables.convert_counts(bands.weight[cells]),
        "mean_score": bands.mean_score[cells],
        "observed_rate": bands.observed.value[cells],
        "observed_rate_low": bands.observed.low[cells],
        "observed_rate_high": bands.observed.high[cells],
        "withheld": bands.observed.is_suppressed[cells],
    }


def _draw_calibration(
    series: Sequence[tuple[Any, ...]], event: str, are_probabilities: bool, figure: "Figure"
) -> None:
    from matplotlib.ticker import PercentFormatter

    axes = figure.subplots()
    for index, (label, score, rate, low, high) in enumerate(series):
        style = get_series_style(index)
        # A leading underscore would hide the label from the legend.
        axes.plot(score, rate, label=f" {truncate_label(label)}", **style)
        axes.vlines(score, low, high, color=style["color"], linewidth=0.8, alpha=0.6)
    if are_probabilities:
        limits = (axes.dataLim.x0, axes.dataLim.x1)
        axes.plot(limits, limits, color=GRAY, linewidth=1, label="Score equals share", zorder=1)
    axes.set_xlabel("Mean score")
    axes.set_ylabel(f"Share with {truncate_label(event)}")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend_below(figure, axes, 3)
