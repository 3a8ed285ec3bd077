"""The report on groups that are known only by their probabilities."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fairlab.audit.analysis import AuditAnalysis
from fairlab.audit.breakdown import ComparedGroups
from fairlab.audit.comparison import AuditSettings
from fairlab.audit.estimated import RateEstimator
from fairlab.audit.estimated_comparison import EstimatedBreakdown
from fairlab.audit.report import csv_tables, display_tables, notes, plots
from fairlab.audit.report.formatting import (
    MEASURE_NAMES,
    format_estimate,
    format_measure_name,
    format_value,
)
from fairlab.audit.report.section import ReportSection
from fairlab.audit.report.summary import find_least_favored_group
from fairlab.reporting.numbers import format_confidence, format_p_value
from fairlab.reporting.result import DisplayTable
from fairlab.stats.support import MIN_SUPPORT

_ASSUMPTIONS = (
    "The weighted estimate is right if outcomes depend on group only through what gave the "
    "probabilities, such as surname and address; otherwise it tends to understate a gap. The "
    "linear estimate is right if they depend on those only through group. The truth often lies "
    "between the two, but not always."
)
_CAVEAT = (
    "Both estimates take the probabilities as accurate for these rows, and their intervals cover "
    "sampling error alone."
)
_METHOD = (
    "Each row has a probability for each group. The weighted estimate of a group's rate or mean "
    "weights every row by that probability. The linear estimate is the group's coefficient when "
    "the outcome is regressed on all the probabilities, with no intercept. Error rates and other "
    "ratios divide two such estimates.",
    "Variances are sandwich estimates, with the covariance between groups. Weighted rates have "
    "Wilson's interval, other values Wald's, and ratios to the reference Fieller's, each for that "
    "one pair. Unless it is stated, the reference of both estimates is the most favoured group "
    "by the weighted one. Adjusted p-values allow for every comparison (Bonferroni).",
    "Reliability is the variance of a group's probability over that of true membership: 1 if the "
    "group is known, and near 0 if the probabilities barely identify it.",
)


def build_estimator_tables(breakdowns: Sequence[ComparedGroups]) -> dict[str, pd.DataFrame]:
    """Return the CSV tables of one breakdown for each `RateEstimator`, in their order."""
    builders = {
        "groups": csv_tables.build_groups_table,
        "differences": csv_tables.build_differences_table,
    }
    return {
        name: pd.concat(
            [
                build_table([breakdown]).assign(estimator=estimator.value)
                for breakdown, estimator in zip(breakdowns, RateEstimator, strict=True)
            ],
            ignore_index=True,
        )
        for name, build_table in builders.items()
    }


def name_by_estimator(breakdowns: Sequence[EstimatedBreakdown]) -> list[EstimatedBreakdown]:
    return [replace(item, name=f"{item.estimator} estimate") for item in breakdowns]


def build_estimated_section(analysis: AuditAnalysis) -> ReportSection:
    settings = analysis.settings
    breakdowns = name_by_estimator(analysis.estimated)
    contrast = "mean_ratio" if settings.has_mean_ratio else "mean_difference"
    plot_types = [plots.PlotType("scores", "Means", (contrast,), "The line is parity.")]
    if settings.has_decisions:
        contrast = "impact_ratio"
        plot_types = [plots.SELECTION_PLOT]
    views = [_build_summary_table(breakdown, contrast, settings) for breakdown in breakdowns]
    if settings.has_error_rates:
        plot_types.append(plots.ERROR_PLOT)
        views += [_build_error_table(breakdown, settings) for breakdown in breakdowns]
    finding = list(_describe_disparity(breakdowns, contrast, settings))
    if analysis.selection_rule:
        finding[0] = f"A row is selected where {analysis.selection_rule}. {finding[0]}"
    tables = build_estimator_tables(analysis.estimated)
    tables["groups"]["reliability"] = np.concatenate([item.reliability for item in breakdowns])
    return ReportSection(
        finding=finding,
        caveats=[_CAVEAT],
        tables=tables,
        views=views,
        plots=[
            plot
            for plot_type in plot_types
            for plot in plots.build_plot_pages(plot_type, breakdowns, settings)
        ],
        method=_METHOD,
        notes=[
            *notes.describe_small_groups(analysis.estimated[:1], settings),
            *_describe_linear_limits(breakdowns[1], settings),
        ],
    )


def _describe_disparity(
    breakdowns: Sequence[EstimatedBreakdown], contrast: str, settings: AuditSettings
) -> Iterator[str]:
    weighted = breakdowns[0]
    group = find_least_favored_group(weighted, settings)
    estimate = weighted.comparison.estimates[contrast]
    if estimate.is_suppressed[group]:
        yield (
            f"Fewer than two groups have an expected {MIN_SUPPORT} people or more, so the "
            "comparison is withheld."
        )
        return
    if np.isnan(estimate.value[group]):
        yield f"The reference's value is 0, so no {MEASURE_NAMES[contrast]} is defined."
        return
    extreme = "highest" if settings.selects_low and not settings.has_decisions else "lowest"
    yield (
        f"Groups are estimated from probabilities. The {extreme} {MEASURE_NAMES[contrast]}, of "
        f"{weighted.labels[group]!r} against "
        f"{weighted.labels[weighted.comparison.reference]!r}, is "
        f"{_format_estimates(breakdowns, contrast, group)}, with "
        f"{format_confidence(settings.confidence)} intervals."
    )
    for other in _list_other_extremes(breakdowns, contrast, settings):
        if other != group:
            yield (
                f"The {MEASURE_NAMES[contrast]} of {weighted.labels[other]!r} is "
                f"{_format_estimates(breakdowns, contrast, other)}."
            )
    yield _ASSUMPTIONS


def _list_other_extremes(
    breakdowns: Sequence[EstimatedBreakdown], contrast: str, settings: AuditSettings
) -> list[int]:
    """Return the linear least favoured group and, with a stated reference, both extremes."""
    weighted, linear = breakdowns
    comparison = weighted.comparison
    estimate = comparison.estimates[contrast]
    is_shown = comparison.is_compared & ~estimate.is_suppressed & ~np.isnan(estimate.value)
    is_shown[comparison.reference] = False
    shown = np.flatnonzero(is_shown).tolist()
    groups = {find_least_favored_group(linear, settings)}
    if comparison.is_reference_stated and shown:
        groups |= {extreme(shown, key=estimate.value.__getitem__) for extreme in (min, max)}
    return sorted(groups.intersection(shown))


def _format_estimates(breakdowns: Sequence[EstimatedBreakdown], contrast: str, group: int) -> str:
    return " and ".join(
        format_estimate(contrast, item.comparison.estimates[contrast], group, with_interval=True)
        + f" by the {item.name}"
        for item in breakdowns
    )


def _build_summary_table(
    breakdown: EstimatedBreakdown, contrast: str, settings: AuditSettings
) -> DisplayTable:
    comparison = breakdown.comparison
    confidence = format_confidence(settings.confidence)
    measure = "selection_rate" if settings.has_decisions else "mean_score"
    (sizes,) = display_tables.format_sizes(breakdown, settings).values()
    is_suppressed = comparison.estimates[contrast].is_suppressed
    columns: display_tables.Columns = {
        "Group": display_tables.format_labels(breakdown),
        "Effective rows" if settings.has_sampling_weights else "Expected rows": sizes,
        "Reliability": [f"{value:.2f}" for value in breakdown.reliability],
        f"{'Selected' if settings.has_decisions else 'Mean'} ({confidence} CI)": (
            display_tables.format_measure(breakdown, measure, with_interval=True)
        ),
        f"{format_measure_name(contrast)} ({confidence} CI)": display_tables.format_contrasts(
            breakdown, contrast
        ),
        "Adjusted p": [
            "" if group == comparison.reference or is_suppressed[group] else format_p_value(value)
            for group, value in enumerate(comparison.p_adjusted)
        ],
    }
    caption = {
        RateEstimator.WEIGHTED: (
            "Each row counts toward each group in proportion to its probability."
        ),
        RateEstimator.LINEAR: "The outcome is regressed on the probabilities.",
    }[breakdown.estimator]
    caption += (
        " Reliability is 1 if a group is known, and 0 if the probabilities say nothing of it."
    )
    return display_tables.build_terminal_table(f"By {breakdown.name}", caption, columns, breakdown)


def _build_error_table(breakdown: EstimatedBreakdown, settings: AuditSettings) -> DisplayTable:
    columns: display_tables.Columns = {"Group": display_tables.format_labels(breakdown)}
    for measure in ("fpr", "fnr"):
        heading = (
            f"{display_tables.RATE_HEADINGS[measure]} ({format_confidence(settings.confidence)} CI)"
        )
        columns[heading] = display_tables.format_measure(breakdown, measure, with_interval=True)
    title = f"Error rates by {breakdown.name}"
    caption = display_tables.ERROR_RATE_CAPTION
    return display_tables.build_terminal_table(title, caption, columns, breakdown)


def _describe_linear_limits(linear: EstimatedBreakdown, settings: AuditSettings) -> Iterator[str]:
    measure = "selection_rate" if settings.has_decisions else "mean_score"
    estimate = linear.comparison.estimates[measure]
    for group in np.flatnonzero(~estimate.is_suppressed):
        value = estimate.value[group]
        label = linear.labels[group]
        if np.isnan(value):
            yield (
                f"There is no linear estimate for {label!r}: its probability is constant, or "
                "follows from those of other groups."
            )
        elif settings.has_decisions and not 0 <= round(value, 9) <= 1:
            yield (
                f"The linear estimate for {label!r}, {format_value(measure, value)}, is not a "
                "possible rate: it is noisy, or its assumption fails."
            )
