"""The audit's notes, its caveat and the description of its method."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairlab.audit.breakdown import Breakdown, ComparedGroups
from fairlab.audit.comparison import AuditSettings
from fairlab.audit.cutoff import ScoreCutoff
from fairlab.core.errors import format_count, format_list
from fairlab.core.rows import ColumnLayout
from fairlab.data.record import DataRecord
from fairlab.metrics.significance import EXACT_TEST_MARGIN
from fairlab.reporting.numbers import format_percent
from fairlab.spec.types import AuditSpec
from fairlab.stats.support import MIN_SUPPORT


def build_caveat(settings: AuditSettings) -> str:
    sentences = [
        "These figures describe the rows in this file. They do not show why groups differ, "
        "whether a difference is justified, or that any legal standard is met."
    ]
    if settings.has_decisions:
        sentences.append("Where being selected is a harm, it falls on the group selected most.")
    if settings.has_error_rates:
        sentences.append("Error rates take the recorded outcomes as true.")
    return " ".join(sentences)


def build_notes(
    breakdowns: Sequence[Breakdown],
    settings: AuditSettings,
    layout: ColumnLayout,
    record: DataRecord,
    describes_amounts: bool,
) -> list[str]:
    """Return sentences on the unknown and the small groups, and on scores without a cutoff."""
    notes = [
        *_describe_unknown_groups(breakdowns, layout, record),
        *describe_small_groups(breakdowns, settings),
    ]
    if not (settings.has_decisions or describes_amounts):
        unavailable = "selection or error rates" if settings.has_target else "selection rates"
        notes.append(
            f"These are scores, not decisions, so there are no {unavailable}. For those, give the "
            "score from which a row is selected with --threshold (threshold)."
        )
    return notes


def describe_cutoff(cutoff: ScoreCutoff | None, ungrouped_row_count: int) -> Iterator[str]:
    """Say how a cutoff was found. `ungrouped_row_count` rows were dropped before that."""
    if cutoff is None or not (cutoff.is_median or cutoff.requested):
        return
    rows = "all rows used, including those of unknown group"
    if ungrouped_row_count:
        rows = f"the rows used, without the {ungrouped_row_count:,} that have no group"
    if cutoff.requested is None:
        yield f"The median is that of {rows}. A score equal to it is not selected."
        return
    requested = cutoff.requested
    yield f"The cutoff selects {format_percent(requested.selection_rate)} of {rows}."
    if requested.is_limited_by_ties:
        yield (
            f"Ties make the selection rate of {format_percent(requested.requested_rate)} "
            f"unreachable: {format_percent(requested.tied_share)} of the rows share one score and "
            "get one decision, so the nearest rate is used."
        )


def describe_unselected_values(options: AuditSpec) -> Iterator[str]:
    if len(options.selected) > 1:
        yield (
            f"Every other value of {options.prediction!r} counts as not selected. Leave out one "
            "that is no decision, such as a withdrawal, with --missing-value "
            f"{options.prediction}=VALUE."
        )


def describe_method(settings: AuditSettings) -> list[str]:
    ranked_value = "highest selection rate"
    if not settings.has_decisions:
        ranked_value = f"{'lowest' if settings.selects_low else 'highest'} mean score"
    paragraphs = [
        "The rows are divided by each protected column and, if there are several, by all of them "
        f"at once. Unless it is stated, the reference is the group with the {ranked_value} among "
        f"those of at least {format_count(settings.min_group_size, 'row')} or, if fewer than two "
        "are that large, "
        f"among those of at least {MIN_SUPPORT}. Rows of unknown group are counted, and "
        "compared with no group."
    ]
    smd_method = (
        "The standardised mean difference is Cohen's d, with the two groups' pooled standard "
        "deviation. Its interval is for that one pair, and does not assume equal variances."
    )
    adjustment = (
        "Among many groups, some look highest and lowest by chance. So the adjusted p-value is "
        "the unadjusted one times the number of pairs of groups compared (Bonferroni). With a "
        "stated reference it is times the number of other groups, and each ratio's interval is "
        "for that one pair."
    )
    if settings.has_decisions:
        paragraphs.append(
            "Rates have Wilson's score interval. Intervals for their differences and ratios are "
            "built from those (Newcombe's method, and MOVER). Rates are compared by the two-sided "
            "pooled z test, or by Fisher's exact test where the 2 × 2 table has a margin under "
            f"{EXACT_TEST_MARGIN} or an expected count under 5."
        )
        adjustment += (
            " The intervals of largest differences are adjusted too, as are those of impact "
            "ratios to the highest group."
        )
    else:
        smd_method += " Mean scores are compared by Welch's t test."
    adjustment += " No adjustment is made across tables. Rows are treated as independent."
    return [*paragraphs, smd_method, adjustment]


def _describe_unknown_groups(
    breakdowns: Sequence[Breakdown], layout: ColumnLayout, record: DataRecord
) -> Iterator[str]:
    counts = [
        f"{breakdown.unknown_row_count:,} for {breakdown.name}"
        for breakdown in breakdowns
        if breakdown.unknown_row_count
    ]
    if not counts:
        yield "No row is of unknown group."
        return
    yield f"Rows of unknown group, left out of that comparison: {', '.join(counts)}."
    for column in layout.protected:
        groups = set(column.labels or ())
        if unknown := [label for label in record.group_sizes[column.name] if label not in groups]:
            yield (
                f"In {column.name!r}, unknown group includes {format_list(unknown)}. "
                "To compare every "
                f"label as a group, pass --categorical {column.name}."
            )


def describe_small_groups(
    breakdowns: Sequence[ComparedGroups], settings: AuditSettings
) -> Iterator[str]:
    for breakdown in breakdowns:
        comparison = breakdown.comparison
        is_listed = comparison.is_small & ~comparison.is_suppressed
        if is_listed.any():
            handling = "measured, but never the reference"
            if comparison.is_compared[is_listed].any():
                handling = "compared, since fewer than two groups are larger"
            labels = format_list(breakdown.labels[group] for group in np.flatnonzero(is_listed))
            yield (
                f"Small groups by {breakdown.name} (under "
                f"{format_count(settings.min_group_size, 'row')}; {handling}): {labels}."
            )
    estimates = (
        estimate for breakdown in breakdowns for estimate in breakdown.comparison.estimates.values()
    )
    if any(estimate.is_suppressed.any() for estimate in estimates):
        yield (
            f"Figures that rest on fewer than {MIN_SUPPORT} people are withheld. The CSV "
            "files hold them, so share those only where the data may go."
        )
