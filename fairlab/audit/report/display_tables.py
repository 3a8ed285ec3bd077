"""The audit's display tables, for the terminal and the HTML report."""

from collections.abc import Sequence

import numpy as np

from fairlab.audit.breakdown import Breakdown, ComparedGroups, select_largest_groups
from fairlab.audit.comparison import AuditSettings, RateRange
from fairlab.audit.report.formatting import (
    FOUR_FIFTHS,
    MEASURE_NAMES,
    SUPPRESSED,
    format_estimate,
    format_scores,
    is_below_four_fifths,
)
from fairlab.reporting.numbers import (
    UNDEFINED_TEXT,
    EstimateCell,
    format_confidence,
    format_p_value,
)
from fairlab.reporting.result import DisplayTable
from fairlab.stats.support import MIN_SUPPORT

_MAX_SUMMARY_GROUPS = 25
RATE_HEADINGS = {"selection_rate": "Selected", "fpr": "FPR", "fnr": "FNR", "accuracy": "Accuracy"}
P_VALUE_CAPTION = (
    "The unadjusted p-value tests that pair of groups alone; the adjusted one allows for every "
    "comparison that could have been made (Bonferroni)."
)
ERROR_RATE_CAPTION = (
    "The false positive rate (FPR) is the share of actual negatives who were selected; the false "
    "negative rate (FNR), the share of actual positives who were not."
)

Columns = dict[str, Sequence[str]]


def build_display_tables(
    breakdowns: Sequence[Breakdown], settings: AuditSettings
) -> list[DisplayTable]:
    """Return the summaries, the error rates, the largest differences and the detailed tables."""
    tables = [_build_summary_table(breakdown, settings) for breakdown in breakdowns]
    if settings.has_error_rates:
        single_columns = (breakdown for breakdown in breakdowns if not breakdown.is_intersection)
        tables += [_build_error_table(breakdown) for breakdown in single_columns]
    if settings.has_decisions:
        tables.append(_build_differences_table(breakdowns, settings))
        tables += [_build_detail_table(breakdown, settings) for breakdown in breakdowns]
    return tables


def _build_summary_table(breakdown: ComparedGroups, settings: AuditSettings) -> DisplayTable:
    comparison = breakdown.comparison
    confidence = format_confidence(settings.confidence)
    columns = {"Group": format_labels(breakdown)} | format_sizes(breakdown, settings)
    if settings.has_decisions:
        ratio = comparison.estimates["impact_ratio"]
        if not settings.has_sampling_weights:
            columns["Selections"] = format_totals(breakdown, "n_selected")
        columns["Selected"] = format_measure(breakdown, "selection_rate", with_interval=False)
        columns[f"Impact ratio ({confidence} CI)"] = format_contrasts(breakdown, "impact_ratio")
        columns[f"Under {FOUR_FIFTHS}"] = [
            "yes" if is_below_four_fifths(value) and not is_suppressed else ""
            for value, is_suppressed in zip(ratio.value, ratio.is_suppressed, strict=True)
        ]
        caption = (
            "The impact ratio is a group's selection rate over that of the reference, "
            f"{describe_reference(breakdown, settings)}: 1 is parity, and {FOUR_FIFTHS} is the "
            "four-fifths screen for adverse impact."
        )
    else:
        columns["Mean"] = format_mean_scores(breakdown)
        if settings.has_mean_ratio:
            columns[f"Ratio of means ({confidence} CI)"] = format_contrasts(breakdown, "mean_ratio")
        columns[f"SMD ({confidence} CI)"] = format_contrasts(breakdown, "smd")
        caption = (
            "The standardised mean difference (SMD) is a group's mean minus that of the "
            f"reference, {describe_reference(breakdown, settings)}, in standard deviations: 0 is "
            "parity."
        )
        if settings.has_exposure:
            caption += " Means are weighted by exposure."
    is_suppressed = comparison.estimates[settings.disparity_measure].is_suppressed
    p_values = {"Unadjusted p": comparison.p_value, "Adjusted p": comparison.p_adjusted}
    for heading, values in p_values.items():
        columns[heading] = [
            "" if group == comparison.reference or is_suppressed[group] else format_p_value(value)
            for group, value in enumerate(values)
        ]
    caption += f" CI is the confidence interval. {P_VALUE_CAPTION}"
    return build_terminal_table(f"By {breakdown.name}", caption, columns, breakdown)


def _build_error_table(breakdown: ComparedGroups) -> DisplayTable:
    columns: Columns = {"Group": format_labels(breakdown)}
    for measure in ("fpr", "fnr"):
        columns[RATE_HEADINGS[measure]] = format_measure(breakdown, measure, with_interval=False)
    title = f"Error rates by {breakdown.name}"
    return build_terminal_table(title, ERROR_RATE_CAPTION, columns, breakdown)


def _build_detail_table(breakdown: ComparedGroups, settings: AuditSettings) -> DisplayTable:
    columns = {"Group": format_labels(breakdown)} | format_sizes(breakdown, settings)
    for measure in settings.rate_measures:
        columns[RATE_HEADINGS[measure]] = format_measure(breakdown, measure, with_interval=True)
    if settings.has_scores:
        columns["Mean score"] = format_mean_scores(breakdown)
    columns["SMD"] = format_contrasts(breakdown, "smd")
    caption = (
        f"Each figure has its {format_confidence(settings.confidence)} confidence interval. The "
        "standardised mean difference (SMD) is the group's mean "
        f"{'score' if settings.has_scores else 'decision'} minus the reference's, in standard "
        "deviations."
    )
    rows = list(zip(*columns.values(), strict=True))
    return build_table(f"By {breakdown.name}, in detail", caption, list(columns), rows)


def _build_differences_table(
    breakdowns: Sequence[Breakdown], settings: AuditSettings
) -> DisplayTable:
    rows = [
        [breakdown.name, MEASURE_NAMES[measure].capitalize(), *_format_range(breakdown, rate_range)]
        for breakdown in breakdowns
        for measure, rate_range in breakdown.comparison.rate_ranges.items()
    ]
    caption = (
        "The highest rate minus the lowest, in percentage points, with its "
        f"{format_confidence(settings.confidence)} confidence interval. A group is left out if its "
        f"rate rests on fewer than {settings.min_group_size} rows, unless that would leave fewer "
        f"than two. {P_VALUE_CAPTION}"
    )
    header = ["By", "Measure", "Lowest", "Highest", "Difference"]
    header += ["Unadjusted p", "Adjusted p", "Groups"]
    return build_table(
        "Largest differences between groups", caption, header, rows, text_columns=(1, 2, 3)
    )


def _format_range(breakdown: ComparedGroups, rate_range: RateRange) -> list[str]:
    if rate_range.is_suppressed:
        return ["", "", SUPPRESSED, "", "", ""]
    extremes = (rate_range.lowest_group, rate_range.highest_group)
    interval = f"{100 * rate_range.low:.1f} to {100 * rate_range.high:.1f}"
    return [
        *(breakdown.labels[group] if rate_range.difference else "" for group in extremes),
        EstimateCell.from_parts(f"{100 * rate_range.difference:.1f}", interval),
        format_p_value(rate_range.p_value),
        format_p_value(rate_range.p_adjusted),
        f"{rate_range.compared_count} of {len(breakdown.labels)}",
    ]


def describe_reference(breakdown: ComparedGroups, settings: AuditSettings) -> str:
    if breakdown.comparison.is_reference_stated:
        return f"the stated group {breakdown.labels[breakdown.comparison.reference]!r}"
    if settings.has_decisions:
        return "the group selected most often"
    return f"the group of {'lowest' if settings.selects_low else 'highest'} mean"


def format_totals(breakdown: ComparedGroups, name: str) -> list[str]:
    comparison = breakdown.comparison
    return [
        SUPPRESSED if is_suppressed else f"{total:,.0f}"
        for total, is_suppressed in zip(
            comparison.totals[name], comparison.is_suppressed, strict=True
        )
    ]


def format_labels(breakdown: ComparedGroups) -> list[str]:
    return [
        f"{label} (small)" if is_small else label
        for label, is_small in zip(breakdown.labels, breakdown.comparison.is_small, strict=True)
    ]


def format_sizes(breakdown: ComparedGroups, settings: AuditSettings) -> Columns:
    comparison = breakdown.comparison
    sizes = [
        f"<{MIN_SUPPORT}" if comparison.is_suppressed[group] else f"{size:,.0f}"
        for group, size in enumerate(comparison.effective_size)
    ]
    return {"Effective rows" if settings.has_sampling_weights else "Rows": sizes}


def format_mean_scores(breakdown: ComparedGroups) -> list[str]:
    comparison = breakdown.comparison
    cells = np.full(len(breakdown.labels), SUPPRESSED, dtype=object)
    is_shown = ~comparison.is_suppressed
    if is_shown.any():
        cells[is_shown] = format_scores(comparison.mean_score[is_shown])
    return list(cells)


def format_measure(breakdown: ComparedGroups, measure: str, *, with_interval: bool) -> list[str]:
    estimate = breakdown.comparison.estimates[measure]
    return [
        format_estimate(measure, estimate, group, with_interval=with_interval)
        for group in range(len(breakdown.labels))
    ]


def format_contrasts(breakdown: ComparedGroups, measure: str) -> list[str]:
    """Format a measure that compares each group with the reference."""
    comparison = breakdown.comparison
    cells = format_measure(breakdown, measure, with_interval=True)
    if not comparison.estimates[measure].is_suppressed[comparison.reference]:
        cells[comparison.reference] = "reference"
    return cells


def build_terminal_table(
    title: str, caption: str, columns: Columns, breakdown: ComparedGroups
) -> DisplayTable:
    groups = select_largest_groups(breakdown, _MAX_SUMMARY_GROUPS)
    group_count = len(breakdown.labels)
    if len(groups) < group_count:
        title += f": {len(groups)} of {group_count:,} groups, the largest (all are in groups.csv)"
    rows = [[cells[group] for cells in columns.values()] for group in groups]
    return build_table(title, caption, list(columns), rows, show_in_terminal=True)


def build_table(
    title: str,
    caption: str,
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    show_in_terminal: bool = False,
    text_columns: Sequence[int] = (),
) -> DisplayTable:
    if any(UNDEFINED_TEXT in row[1:] for row in rows):
        caption += f" {UNDEFINED_TEXT} marks a figure that these rows leave undefined."
    if any(SUPPRESSED in row[1:] for row in rows):
        caption += f" A figure that rests on fewer than {MIN_SUPPORT} people is withheld."
    return DisplayTable(title, caption, header, rows, show_in_terminal, text_columns)
