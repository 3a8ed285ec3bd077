"""The report on the audit within segments."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fairlab.audit.analysis import AuditAnalysis
from fairlab.audit.breakdown import ComparedGroups
from fairlab.audit.comparison import NO_REFERENCE, AuditSettings, Estimate
from fairlab.audit.report import csv_tables, display_tables, plots
from fairlab.audit.report.formatting import (
    FOUR_FIFTHS,
    MEASURE_NAMES,
    SUPPRESSED,
    format_estimate,
    format_measure_name,
    format_test,
    format_value,
    is_below_four_fifths,
    qualify_significance,
)
from fairlab.audit.report.section import ReportSection
from fairlab.audit.report.summary import find_least_favored_group
from fairlab.audit.segments import PoolingEffect, SegmentedBreakdown
from fairlab.core.arrays import Floats
from fairlab.core.errors import format_count, format_list
from fairlab.reporting.numbers import format_confidence, format_p_value
from fairlab.reporting.result import DisplayTable, PlotDefinition

_MAX_TABLE_SEGMENTS = 25
_MAX_PLOT_LINES = 26
_METHOD = (
    "Each segment is audited as if it were the whole file, under the same cutoff. Its adjusted "
    "p-values are also multiplied by the number of segments tested (Bonferroni); its intervals "
    "are not adjusted for that."
)
_DECISION_METHOD = (
    "The summary compares each group with the overall reference in the segments that hold both, by "
    "the Cochran–Mantel–Haenszel test without continuity correction. The Mantel–Haenszel impact "
    "ratio has the variance of Greenland and Robins. It is an average, in which gaps of opposite "
    "sign cancel."
)
_SCORE_METHOD = (
    "The summary compares each group with the overall reference in the segments that hold both, by "
    "Mantel's extension of the Cochran–Mantel–Haenszel test. The difference is an average under "
    "Mantel–Haenszel weights, in which gaps of opposite sign cancel."
)


def build_segments_section(analysis: AuditAnalysis, log_outcome: bool) -> ReportSection:
    settings = analysis.settings
    columns = [item for item in analysis.segmented if not item.overall.is_intersection]
    segment_columns = [
        {"segment": [segment.name] * len(segment.labels)}
        | csv_tables.build_group_columns(segment)
        | {"protected": [item.overall.name] * len(segment.labels)}
        for item in analysis.segmented
        for segment in item.segments
    ]
    stratified_columns = [_build_stratified_columns(item) for item in analysis.segmented]
    section = ReportSection(
        tables={
            "segments": csv_tables.concatenate_columns(segment_columns),
            "stratified": csv_tables.concatenate_columns(stratified_columns),
        },
        method=[_METHOD, _DECISION_METHOD if settings.has_decisions else _SCORE_METHOD],
    )
    for number, item in enumerate(columns, 1):
        measure, pooled, within = _get_summary_measure(item, settings, log_outcome)
        section += ReportSection(
            finding=[
                *_describe_summary(item, measure, pooled, within, settings),
                _describe_significant_segments(item, settings),
            ],
            views=[
                _build_summary_table(item, measure, pooled, within, settings),
                _build_segment_table(item, settings),
            ],
            plots=_build_plot(item, number, settings),
            notes=list(_describe_uncompared(item)),
        )
    return section


def _get_summary_measure(
    item: SegmentedBreakdown, settings: AuditSettings, log_outcome: bool
) -> tuple[str, Floats, Estimate]:
    """Return the measure that formats the summary, and its pooled and stratified values."""
    stratified = item.stratified
    if settings.has_decisions:
        pooled = item.overall.comparison.estimates["impact_ratio"].value
        return "impact_ratio", pooled, stratified.estimates["impact_ratio"]
    difference = stratified.estimates["difference"]
    if not log_outcome:
        return "mean_difference", stratified.pooled_difference, difference
    value, low, high = np.expm1(difference[:3])
    relative = Estimate(value, low, high, difference.is_suppressed)
    return "percent", np.expm1(stratified.pooled_difference), relative


def _get_measure_name(measure: str) -> str:
    return MEASURE_NAMES.get(measure, "gap in geometric means")


def _build_stratified_columns(item: SegmentedBreakdown) -> dict[str, Any]:
    overall = item.overall
    stratified = item.stratified
    count = len(overall.labels)
    reference = overall.comparison.reference
    columns: dict[str, Any] = {
        "protected": [overall.name] * count,
        "group": overall.labels,
        "reference_group": [overall.labels[reference]] * count,
        "segments": stratified.segment_count,
        "pooled_difference": stratified.pooled_difference,
    }
    for name in ("difference", "impact_ratio", "odds_ratio"):
        columns |= csv_tables.build_estimate_columns(name, stratified.estimates.get(name), count)
    columns |= {
        "p_value": stratified.p_value,
        "p_adjusted": stratified.p_adjusted,
        "reversed": [effect is PoolingEffect.REVERSES for effect in stratified.pooling_effects],
        "withheld": stratified.estimates["difference"].is_suppressed,
    }
    return {name: np.delete(values, reference) for name, values in columns.items()}


def _describe_summary(
    item: SegmentedBreakdown,
    measure: str,
    pooled: Floats,
    within: Estimate,
    settings: AuditSettings,
) -> Iterator[str]:
    """Describe the group least favoured overall, and every group that pooling misrepresents."""
    overall = item.overall
    stratified = item.stratified
    reference = overall.labels[overall.comparison.reference]
    least_favored = find_least_favored_group(overall, settings)
    is_shown = ~within.is_suppressed & ~np.isnan(stratified.p_value)
    for group in np.flatnonzero(is_shown & overall.comparison.is_compared).tolist():
        effect = stratified.pooling_effects[group]
        if group != least_favored and effect is PoolingEffect.NONE:
            continue
        label = overall.labels[group]
        p_value = stratified.p_value[group]
        sentence = (
            f"Within segments of {item.by}, the {_get_measure_name(measure)} of {label!r} against "
            f"{reference!r} is {format_estimate(measure, within, group, with_interval=True)}, and "
            f"pooled it is {format_value(measure, pooled[group])}. The Cochran–Mantel–Haenszel "
            f"test gives {format_test(p_value)}"
            f"{qualify_significance(p_value, stratified.p_adjusted[group], settings)}."
        )
        if effect is PoolingEffect.REVERSES:
            sides = ("below", "above")
            overall_side, within_side = sides[
                :: 1 if stratified.pooled_difference[group] < 0 else -1
            ]
            sentence = (
                f"Pooling reverses the result: {label!r} is {overall_side} {reference!r} overall, "
                f"but {within_side} it within segments, because the two groups are spread "
                f"differently over {item.by} (Simpson's paradox). {sentence}"
            )
        elif effect is PoolingEffect.CREATES:
            sentence += " The difference is significant only when the segments are pooled."
        elif effect is PoolingEffect.HIDES:
            sentence += " The difference is significant only within segments: pooling hides it."
        yield sentence


def _is_significant(segment: ComparedGroups, settings: AuditSettings) -> bool:
    comparison = segment.comparison
    is_shown = ~comparison.estimates[settings.disparity_measure].is_suppressed
    return bool((comparison.p_adjusted[is_shown] < settings.significance_level).any())


def _describe_significant_segments(item: SegmentedBreakdown, settings: AuditSettings) -> str:
    tested = [segment for segment in item.segments if segment.comparison.reference != NO_REFERENCE]
    names = [segment.name for segment in tested if _is_significant(segment, settings)]
    sentence = (
        f"By {item.overall.name}, after allowing for every test, groups differ significantly in "
        f"{len(names) or 'none'} of {format_count(len(tested), 'segment')} of {item.by}"
        f"{f': {format_list(names)}' if names else ''}."
    )
    if not settings.has_decisions:
        return sentence
    flagged = [segment.name for segment in tested if _has_low_impact_ratio(segment)]
    if not flagged:
        return sentence
    return f"{sentence} An impact ratio is under {FOUR_FIFTHS} in {format_list(flagged)}."


def _has_low_impact_ratio(segment: ComparedGroups) -> bool:
    ratio = segment.comparison.estimates["impact_ratio"]
    is_shown = segment.comparison.is_compared & ~ratio.is_suppressed
    return any(map(is_below_four_fifths, ratio.value[is_shown]))


def _describe_uncompared(item: SegmentedBreakdown) -> Iterator[str]:
    if not item.uncompared:
        return
    cause = "fewer than two groups"
    if item.overall.comparison.is_reference_stated:
        cause += ", or no row of the reference"
    count = format_count(len(item.uncompared), "segment")
    yield (
        f"By {item.overall.name}, nothing is compared in {count} "
        f"of {item.by} with {cause}: {format_list(item.uncompared)}."
    )


def _build_summary_table(
    item: SegmentedBreakdown,
    measure: str,
    pooled: Floats,
    within: Estimate,
    settings: AuditSettings,
) -> DisplayTable:
    overall = item.overall
    stratified = item.stratified

    def format_row(group: int) -> list[str]:
        if within.is_suppressed[group]:
            return ["", SUPPRESSED, SUPPRESSED, "", ""]
        if group == overall.comparison.reference:
            return ["", "reference", "reference", "", ""]
        return [
            f"{stratified.segment_count[group]:,}",
            format_value(measure, pooled[group]),
            format_estimate(measure, within, group, with_interval=True),
            format_p_value(stratified.p_value[group]),
            format_p_value(stratified.p_adjusted[group]),
        ]

    within_heading = f"Within segments ({format_confidence(settings.confidence)} CI)"
    headings = ["Segments", "Pooled", within_heading, "Unadjusted p", "Adjusted p"]
    cells = zip(*map(format_row, range(len(overall.labels))), strict=True)
    columns: display_tables.Columns = {"Group": display_tables.format_labels(overall)}
    columns |= dict(zip(headings, cells, strict=True))
    name = _get_measure_name(measure)
    title = f"{name.capitalize()} by {overall.name}, within segments of {item.by}"
    caption = (
        f"The {name} against the reference: over all rows, and as a Mantel–Haenszel average over "
        "the segments that hold both groups, with the Cochran–Mantel–Haenszel test."
    )
    return display_tables.build_terminal_table(title, caption, columns, overall)


def _get_segment_measure(settings: AuditSettings) -> str:
    is_amount = settings.has_mean_ratio and not settings.has_decisions
    return "mean_ratio" if is_amount else settings.disparity_measure


def _rank_segments(item: SegmentedBreakdown, settings: AuditSettings) -> list[ComparedGroups]:
    """Return the compared segments: those with a significant difference first, then by size."""
    return sorted(
        (segment for segment in item.segments if segment.comparison.reference != NO_REFERENCE),
        key=lambda segment: (
            not _is_significant(segment, settings),
            -segment.comparison.effective_size.sum(),
        ),
    )


def _build_segment_table(item: SegmentedBreakdown, settings: AuditSettings) -> DisplayTable:
    measure = _get_segment_measure(settings)
    segments = _rank_segments(item, settings)
    rows = []
    for segment in segments[:_MAX_TABLE_SEGMENTS]:
        comparison = segment.comparison
        group = find_least_favored_group(segment, settings)
        estimate = comparison.estimates[measure]
        if estimate.is_suppressed[group]:
            rows.append([segment.name, "", "", SUPPRESSED, ""])
            continue
        labels = display_tables.format_labels(segment)
        rows.append(
            [
                segment.name,
                labels[group],
                labels[comparison.reference],
                format_estimate(measure, estimate, group, with_interval=True),
                format_p_value(comparison.p_adjusted[group]),
            ]
        )
    title = f"By {item.overall.name}, in each segment of {item.by}"
    if len(rows) < len(segments):
        title += f": {len(rows)} of {len(segments):,} (all are in segments.csv)"
    heading = f"{format_measure_name(measure)} ({format_confidence(settings.confidence)} CI)"
    caption = (
        "The least favoured group of each segment against its reference. Segments with a "
        "significant difference come first. The adjusted p-value allows for every comparison in "
        "every segment (Bonferroni)."
    )
    header = ["Segment", "Group", "Reference", heading, "Adjusted p"]
    return display_tables.build_table(title, caption, header, rows, True, text_columns=(1, 2))


def _build_plot(
    item: SegmentedBreakdown, number: int, settings: AuditSettings
) -> list[PlotDefinition]:
    segments = _rank_segments(item, settings)
    line_counts = np.cumsum([len(segment.labels) + 1 for segment in segments])
    drawn = segments[: max(1, int(np.count_nonzero(line_counts <= _MAX_PLOT_LINES)))]
    measure = _get_segment_measure(settings)
    caption = "Each section is one segment."
    if len(drawn) < len(segments):
        caption += f" The first {len(drawn)} of the table's segments are drawn."
    plot_type = plots.PlotType(
        name="segments" if number == 1 else f"segments_{number}",
        title=f"By {item.overall.name}, in each segment of {item.by}",
        measures=("selection_rate", measure) if settings.has_decisions else (measure,),
        caption=caption,
        lists_sections=False,
    )
    return plots.build_plot_pages(plot_type, drawn, settings)
