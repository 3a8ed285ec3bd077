"""The audit's title and finding."""

from collections.abc import Sequence
from math import isnan

import numpy as np

from fairlab.audit.breakdown import Breakdown, ComparedGroups
from fairlab.audit.comparison import AuditSettings, get_person_counts
from fairlab.audit.report.formatting import (
    MEASURE_NAMES,
    format_estimate,
    format_interval,
    format_scores,
    format_test,
    format_value,
    qualify_significance,
)
from fairlab.core.errors import format_count, format_list
from fairlab.core.rows import ColumnLayout
from fairlab.reporting.numbers import format_confidence
from fairlab.stats.support import MIN_SUPPORT


def format_title(layout: ColumnLayout) -> str:
    assert layout.prediction is not None
    *leading_names, last_name = (variable.name for variable in layout.protected)
    names = f"{', '.join(leading_names)} and {last_name}" if leading_names else last_name
    return f"Audit of {layout.prediction.name} by {names}"


def build_finding(
    breakdowns: Sequence[Breakdown], settings: AuditSettings, selection_rule: str
) -> list[str]:
    """Return the largest disparity in each protected column, in their intersection and in errors.

    The column with the largest disparity comes first.
    """
    columns = [breakdown for breakdown in breakdowns if not breakdown.is_intersection]
    if settings.has_decisions and (
        constant := _describe_constant_decision(columns, selection_rule)
    ):
        return [constant]
    intersections = breakdowns[len(columns) :]
    columns.sort(key=lambda column: _get_lowest_disparity(column, settings))
    sentences = [
        _describe_disparity(breakdown, settings) for breakdown in (*columns, *intersections)
    ]
    if selection_rule:
        sentences[0] = f"A row is selected where {selection_rule}. {sentences[0]}"
    sentences += [_describe_highest_above_reference(column, settings) for column in columns]
    sentences += [_describe_error_rates(column, settings) for column in columns]
    sentences += [_describe_missing_targets(columns, settings)]
    sentences += [_describe_significant_small_groups(column, settings) for column in columns]
    return [sentence for sentence in sentences if sentence]


def _describe_constant_decision(columns: Sequence[Breakdown], selection_rule: str) -> str:
    rejected, selected = np.sum(
        [column.statistics.cell_rows.sum(axis=(0, 1, 2)) for column in columns], axis=0
    )
    if not selected:
        return (
            f"No row is selected ({selection_rule}): every selection rate is 0%, and no ratio is "
            "defined."
        )
    if not rejected:
        return (
            f"Every row is selected ({selection_rule}): every selection rate is 100%, and every "
            "ratio 1."
        )
    return ""


def find_least_favored_group(groups: ComparedGroups, settings: AuditSettings) -> int:
    """Return the compared group, other than the reference, of least favourable rate or score."""
    comparison = groups.comparison
    values = comparison.estimates[
        "selection_rate" if settings.has_decisions else "mean_difference"
    ].value
    if settings.selects_low and not settings.has_decisions:
        values = -values
    others = np.arange(len(values)) != comparison.reference
    return int(np.lexsort((values, ~comparison.is_compared, ~others))[0])


def _get_lowest_disparity(breakdown: Breakdown, settings: AuditSettings) -> float:
    estimate = breakdown.comparison.estimates[settings.disparity_measure]
    lowest = find_least_favored_group(breakdown, settings)
    if estimate.is_suppressed[lowest] or isnan(estimate.value[lowest]):
        return np.inf
    is_reversed = settings.selects_low and not settings.has_decisions
    return float(-estimate.value[lowest] if is_reversed else estimate.value[lowest])


def _describe_disparity(breakdown: Breakdown, settings: AuditSettings) -> str:
    comparison = breakdown.comparison
    lowest = find_least_favored_group(breakdown, settings)
    highest = comparison.reference
    measure = settings.disparity_measure
    estimate = comparison.estimates[measure]
    scope = f"By {breakdown.name}"
    if estimate.is_suppressed[lowest]:
        return (
            f"{scope}, fewer than two groups have {MIN_SUPPORT} people or more, so the "
            "comparison is withheld."
        )
    if not comparison.is_compared.all():
        min_size = max(settings.min_group_size, MIN_SUPPORT)
        if comparison.is_small[comparison.is_compared].any():
            min_size = MIN_SUPPORT
        scope += f", among groups of {min_size} rows or more"
    lowest_label = breakdown.labels[lowest]
    highest_label = breakdown.labels[highest]

    if settings.has_decisions:
        rates = comparison.estimates["selection_rate"].value
        lowest_rate = format_value("selection_rate", rates[lowest])
        if (rates[comparison.is_compared] == rates[highest]).all():
            return f"{scope}, every selection rate is {lowest_rate}."
        extremes = (
            f"the selection rate runs from {lowest_rate} for {lowest_label!r} to "
            f"{format_value('selection_rate', rates[highest])} for {highest_label!r}: an impact "
            "ratio"
        )
        if comparison.is_reference_stated:
            extremes = (
                f"the selection rate is {lowest_rate} for {lowest_label!r}, against "
                f"{format_value('selection_rate', rates[highest])} for the reference "
                f"{highest_label!r}: an impact ratio"
            )
    elif not comparison.estimates["mean_difference"].value[comparison.is_compared].any():
        return f"{scope}, every mean {settings.score_name} is the same."
    else:
        extremes = _describe_mean_scores(breakdown, lowest, settings)
        if isnan(estimate.value[lowest]):
            return f"{scope}, {extremes}; it does not vary within either."
        if settings.has_mean_ratio and not isnan(comparison.estimates["mean_ratio"].low[lowest]):
            measure = "mean_ratio"
            estimate = comparison.estimates[measure]
        extremes += f": a {MEASURE_NAMES[measure]}"
    statement = f"{scope}, {extremes} of {format_value(measure, estimate.value[lowest])}"
    p_value = comparison.p_value[lowest]
    p_adjusted = comparison.p_adjusted[lowest]
    if isnan(p_value):
        return f"{statement}, on too few rows for an interval."
    interval = format_interval(measure, estimate.low[lowest], estimate.high[lowest])
    tests = format_test(p_value)
    if len(breakdown.labels) > 2:
        tests = f"unadjusted {tests}, adjusted {format_test(p_adjusted)}"
    return (
        f"{statement} ({format_confidence(settings.confidence)} interval {interval}; {tests})"
        f"{qualify_significance(p_value, p_adjusted, settings)}."
    )


def _describe_mean_scores(breakdown: Breakdown, group: int, settings: AuditSettings) -> str:
    comparison = breakdown.comparison
    label = breakdown.labels[group]
    reference_label = breakdown.labels[comparison.reference]
    mean, reference_mean = format_scores(comparison.mean_score[[group, comparison.reference]])
    if comparison.is_reference_stated:
        return (
            f"the mean {settings.score_name} is {mean} for {label!r}, against {reference_mean} for "
            f"the reference {reference_label!r}"
        )
    first, second = ("highest", "lowest") if settings.selects_low else ("lowest", "highest")
    return (
        f"the mean {settings.score_name} is {first} for {label!r} ({mean}) and {second} for "
        f"{reference_label!r} ({reference_mean})"
    )


def _describe_highest_above_reference(column: Breakdown, settings: AuditSettings) -> str:
    """Name the group furthest on the other side of a stated reference: selection may be a harm."""
    comparison = column.comparison
    measure = settings.disparity_measure
    if settings.has_mean_ratio and not settings.has_decisions:
        measure = "mean_ratio"
    estimate = comparison.estimates[measure]
    sign = -1 if settings.selects_low and not settings.has_decisions else 1
    is_shown = comparison.is_compared & ~estimate.is_suppressed & ~np.isnan(estimate.value)
    group = int(np.argmax(np.where(is_shown, sign * estimate.value, -np.inf)))
    if (
        not comparison.is_reference_stated
        or not is_shown[group]
        or group in (comparison.reference, find_least_favored_group(column, settings))
    ):
        return ""
    p_values = (comparison.p_value[group], comparison.p_adjusted[group])
    qualifier = qualify_significance(*p_values, settings)
    return (
        f"By {column.name}, the {'highest' if sign > 0 else 'lowest'} {MEASURE_NAMES[measure]} is "
        f"{format_estimate(measure, estimate, group, with_interval=True)}, for "
        f"{column.labels[group]!r}{qualifier}."
    )


def _describe_error_rates(column: Breakdown, settings: AuditSettings) -> str:
    clauses = []
    for measure in ("fpr", "fnr"):
        rate_range = column.comparison.rate_ranges.get(measure)
        if rate_range is None or rate_range.is_suppressed:
            continue
        rates = column.comparison.estimates[measure].value
        lowest_rate = format_value(measure, rates[rate_range.lowest_group])
        highest_rate = format_value(measure, rates[rate_range.highest_group])
        if rate_range.difference == 0:
            clauses.append(f"the {MEASURE_NAMES[measure]} is {lowest_rate} in each group compared")
            continue
        clauses.append(
            f"the {MEASURE_NAMES[measure]} runs from {lowest_rate} for "
            f"{column.labels[rate_range.lowest_group]!r} to {highest_rate} for "
            f"{column.labels[rate_range.highest_group]!r}"
            f"{qualify_significance(rate_range.p_value, rate_range.p_adjusted, settings)}"
        )
    return f"By {column.name}, {'; '.join(clauses)}." if clauses else ""


def _describe_missing_targets(columns: Sequence[Breakdown], settings: AuditSettings) -> str:
    """Warn of missing targets: an outcome is often recorded only for those selected."""
    counts_by_column = {
        column.name: get_person_counts(column.statistics, settings).sum(axis=(0, 2, 3))
        for column in columns
    }
    parts = [
        f"{known:,.0f} of {format_count(round(known + missing), 'row')} by {name}"
        for name, (known, missing) in counts_by_column.items()
        if missing
    ]
    if not (parts and settings.has_error_rates):
        return ""
    return (
        "Selection rates use every row with a decision, and error rates only those with an "
        f"outcome: {', '.join(parts)}. Where outcomes are known mostly for those selected, the "
        "error rates are biased."
    )


def _describe_significant_small_groups(column: Breakdown, settings: AuditSettings) -> str:
    """Name the small groups whose difference is significant, so that size does not hide it."""
    comparison = column.comparison
    is_significant = comparison.p_adjusted < settings.significance_level
    groups = np.flatnonzero(is_significant & ~comparison.is_compared & ~comparison.is_suppressed)
    if not len(groups):
        return ""
    labels = format_list(column.labels[group] for group in groups)
    return f"Small groups by {column.name} that differ significantly from the reference: {labels}."
