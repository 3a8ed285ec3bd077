"""The audit within each segment, and the comparison of groups that pools the segments."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from fairlab.audit.breakdown import MAX_COMBINATIONS, Breakdown, ComparedGroups, encode_groups
from fairlab.audit.comparison import (
    AuditSettings,
    Estimate,
    adjust_p_values,
    get_person_counts,
    get_score_means,
    is_below_min_support,
    remove_contrasts,
)
from fairlab.audit.group_statistics import GroupStatistics, sum_cells
from fairlab.audit.group_sums import GroupSums
from fairlab.audit.outcomes import BlockOutcomes
from fairlab.core.arrays import Floats, Indices
from fairlab.core.errors import InputError
from fairlab.core.rows import RoleColumn
from fairlab.metrics import ratios, stratified
from fairlab.metrics.intervals import Proportion
from fairlab.metrics.means import SampleMean
from fairlab.metrics.rates import divide_or_nan
from fairlab.stats.grouping import Grouping

MAX_SEGMENTS = 2_000


class PoolingEffect(Enum):
    """What pooling the segments does to a group's difference from the reference."""

    NONE = auto()
    REVERSES = auto()
    """The signs differ, and at least one of the two differences is significant."""
    CREATES = auto()
    HIDES = auto()


@dataclass(frozen=True)
class StratifiedComparison:
    """Each group of a breakdown against its reference, within the segments that hold both."""

    segment_count: Indices
    pooled_difference: Floats
    estimates: dict[str, Estimate]
    """`difference`, and for decisions `impact_ratio` and `odds_ratio`."""
    p_value: Floats
    p_adjusted: Floats
    pooling_effects: tuple[PoolingEffect, ...]


@dataclass(frozen=True)
class SegmentedBreakdown:
    """One grouping within the segments of the column `by`."""

    by: str
    overall: Breakdown
    segments: tuple[ComparedGroups, ...]
    """Those with a row of known group. Each is named for its segment."""
    uncompared: tuple[str, ...]
    """The segments with fewer than two groups, or without the stated reference."""
    stratified: StratifiedComparison


def sum_segments(
    outcomes: BlockOutcomes, grouping: Grouping, log_outcome: bool
) -> tuple[GroupSums, GroupStatistics]:
    """Sum by segment and group. The second item is on the scale of the stratified comparison."""
    rows = outcomes.rows
    column = rows.layout.auxiliary[0]
    segment_count = len(column.labels or ())
    group, group_count = encode_groups(rows, grouping)
    cell_count = segment_count * group_count
    if segment_count > MAX_SEGMENTS or cell_count > MAX_COMBINATIONS:
        raise InputError(
            f"--by (by): {column.name!r} has {segment_count:,} segments of {grouping.size:,} "
            f"groups each. The limits are {MAX_SEGMENTS:,} segments and {MAX_COMBINATIONS:,} "
            f"combinations. Cut it into fewer with --bins {column.name}=EDGE,EDGE, or name another "
            "column."
        )
    cell = rows.auxiliary[0].astype(np.intp) * group_count + group
    sums = GroupSums.from_outcomes(outcomes, cell, cell_count)
    # Scores that have no logarithm are refused once the pass has ended.
    if not log_outcome or outcomes.score is None or outcomes.score.min() <= 0:
        return sums, sums.statistics
    return sums, GroupStatistics.from_arrays(
        cell,
        cell_count,
        outcomes.binary_target,
        outcomes.decision,
        np.log(outcomes.score),
        rows.weight,
        rows.exposure,
    )


def build_segmented_breakdown(
    column: RoleColumn,
    overall: Breakdown,
    segment_sums: tuple[GroupSums, GroupStatistics],
    settings: AuditSettings,
) -> SegmentedBreakdown:
    """Audit each segment as if it were the whole file, then pool the comparisons."""
    sums, statistics = segment_sums
    names = column.labels or ()
    row_counts = statistics.row_count
    cells = np.arange(len(row_counts)).reshape(len(names), -1)[:, overall.codes + 1]
    bins = sums.merge_bins()
    segments = []
    uncompared = []
    for name, segment_cells in zip(names, cells, strict=True):
        present = np.flatnonzero(row_counts[segment_cells])
        reference = None
        is_comparable = len(present) > 1
        if overall.comparison.is_reference_stated:
            is_comparable &= overall.comparison.reference in present
            if is_comparable:
                reference = int(np.searchsorted(present, overall.comparison.reference))
        if not is_comparable:
            uncompared.append(name)
        if len(present):
            comparison = sums.compare_groups(segment_cells[present], bins, settings, reference)
            comparison = comparison if is_comparable else remove_contrasts(comparison)
            labels = tuple(overall.labels[group] for group in present)
            segments.append(ComparedGroups(name, labels, comparison))
    tested_count = len(names) - len(uncompared)
    if not tested_count and not overall.is_intersection:
        raise InputError(
            f"--by (by): no segment of {column.name!r} holds two groups of {overall.name!r} to "
            "compare, so the segment determines the group. Name a coarser column."
        )
    size = divide_or_nan(statistics.total_weight**2, sum_cells(statistics.cell_squared_weights))
    if not settings.has_sampling_weights:
        size = statistics.total_weight
    if settings.has_exposure and sums.mean is not None:
        size = sums.mean.size
    return SegmentedBreakdown(
        by=column.name,
        overall=overall,
        segments=tuple(_adjust_for_segments(segment, tested_count) for segment in segments),
        uncompared=tuple(uncompared),
        stratified=_pool_segments(overall, statistics, size, cells, settings),
    )


def _adjust_for_segments(segment: ComparedGroups, segment_count: int) -> ComparedGroups:
    p_adjusted = np.minimum(segment.comparison.p_adjusted * segment_count, 1.0)
    return replace(segment, comparison=replace(segment.comparison, p_adjusted=p_adjusted))


def _pool_segments(
    overall: Breakdown,
    statistics: GroupStatistics,
    size: Floats,
    cells: Indices,
    settings: AuditSettings,
) -> StratifiedComparison:
    """`cells` holds the index into `statistics` and `size` of each (segment, group)."""
    comparison = overall.comparison
    reference = comparison.reference
    means = get_score_means(statistics, size)
    weight = statistics.score.weight
    if settings.has_decisions:
        weight = statistics.total_weight
        rate = divide_or_nan(statistics.cell_weights[..., 1].sum(axis=(1, 2)), weight)
        means = SampleMean(rate, rate * (1 - rate), size)
    pooled = np.nansum((means.value * weight)[cells], axis=0) / weight[cells].sum(axis=0)

    is_shared = (weight[cells] > 0) & (weight[cells[:, [reference]]] > 0)
    is_shared[:, reference] = False
    people = sum_cells(get_person_counts(statistics, settings))[cells]
    is_suppressed = comparison.estimates[settings.disparity_measure].is_suppressed.copy()
    for counts in (people, people[:, [reference]]):
        is_suppressed |= is_below_min_support((counts * is_shared).sum(axis=0))

    group_count = len(overall.labels)
    effects = np.full((3, 2, group_count), np.nan)
    p_values = np.full(group_count, np.nan)
    for group in np.flatnonzero(is_shared.any(axis=0)):
        a, b = (means[cells[is_shared[:, group], index]] for index in (group, reference))
        p_values[group] = stratified.compute_cmh_p_value(a, b)
        effects[0, :, group] = stratified.estimate_common_difference(a, b)
        if settings.has_decisions:
            rates = (Proportion(a.value, a.size), Proportion(b.value, b.size))
            effects[1, :, group] = stratified.estimate_common_ratio(*rates)
            effects[2, :, group] = stratified.estimate_common_odds_ratio(*rates)

    critical_value = ratios.compute_critical_value(settings.confidence)
    difference, variance = effects[0]
    limits = ratios.compute_wald_interval(difference, variance, critical_value)
    estimates = {"difference": Estimate(difference, *limits, is_suppressed)}
    if settings.has_decisions:
        for name, (value, variance) in zip(
            ("impact_ratio", "odds_ratio"), effects[1:], strict=True
        ):
            limits = ratios.compute_log_interval(value, variance, critical_value)
            estimates[name] = Estimate(value, *limits, is_suppressed)
    p_adjusted = adjust_p_values(p_values, comparison.is_compared, comparison.is_reference_stated)
    pooled_difference = pooled - pooled[reference]
    pooling_effects = tuple(
        _classify_pooling(
            (pooled_difference[group], difference[group]),
            comparison.p_adjusted[group] < settings.significance_level,
            p_adjusted[group] < settings.significance_level,
        )
        for group in range(group_count)
    )
    return StratifiedComparison(
        segment_count=is_shared.sum(axis=0),
        pooled_difference=pooled_difference,
        estimates=estimates,
        p_value=p_values,
        p_adjusted=p_adjusted,
        pooling_effects=pooling_effects,
    )


def _classify_pooling(
    differences: tuple[float, float], is_pooled_significant: bool, is_within_significant: bool
) -> PoolingEffect:
    pooled, within = differences
    if np.isnan(within) or not (is_pooled_significant or is_within_significant):
        return PoolingEffect.NONE
    if pooled * within < 0 and min(abs(pooled), abs(within)) > 1e-9 * abs(pooled - within):
        return PoolingEffect.REVERSES
    if is_pooled_significant == is_within_significant:
        return PoolingEffect.NONE
    return PoolingEffect.CREATES if is_pooled_significant else PoolingEffect.HIDES
