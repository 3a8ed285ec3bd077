"""Compute everything that an audit reports. A plain audit takes one pass over the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fairlab.audit.breakdown import Breakdown, ComparedGroups, build_breakdown, encode_groups
from fairlab.audit.comparison import AuditSettings
from fairlab.audit.cutoff import ScoreCutoff, find_cutoff
from fairlab.audit.estimated import (
    ProbabilitySums,
    count_fractional_probabilities,
    estimate_group_ratios,
)
from fairlab.audit.estimated_comparison import EstimatedBreakdown, compare_estimated_groups
from fairlab.audit.group_statistics import GroupStatistics
from fairlab.audit.group_sums import GroupSums
from fairlab.audit.options import check_layout
from fairlab.audit.outcomes import BlockOutcomes
from fairlab.audit.quantities import ScoreProfile, check_prediction_is_rate
from fairlab.audit.reference import resolve_references
from fairlab.audit.segments import SegmentedBreakdown, build_segmented_breakdown, sum_segments
from fairlab.audit.selection import (
    check_predicted_label,
    check_score_direction,
    check_target_polarity,
    describe_selection,
    is_selection_adverse,
)
from fairlab.audit.source import AuditSource
from fairlab.core.errors import InputError
from fairlab.core.parallel import ExecutionContext
from fairlab.core.rows import ColumnLayout, EncodedRows
from fairlab.data.dataset import Dataset
from fairlab.spec.types import Spec
from fairlab.stats.grouping import list_groupings
from fairlab.stats.weights import WeightTotals

if TYPE_CHECKING:
    from fairlab.audit.controls.gaps import AdjustedGaps

_BlockSums = tuple[
    WeightTotals,
    ScoreProfile,
    tuple[GroupSums, ...],
    tuple[tuple[GroupSums, GroupStatistics], ...],
    tuple[ProbabilitySums, ...],
]


@dataclass(frozen=True)
class AuditAnalysis:
    """Groups are known, and in `breakdowns`; or they have probabilities, and are in `estimated`."""

    layout: ColumnLayout
    settings: AuditSettings
    weights: WeightTotals
    cutoff: ScoreCutoff | None
    selection_rule: str
    is_selection_adverse: bool
    breakdowns: Sequence[Breakdown] = ()
    estimated: Sequence[EstimatedBreakdown] = ()
    segmented: Sequence[SegmentedBreakdown] = ()
    adjusted: Sequence["AdjustedGaps"] = ()


def analyze_dataset(spec: Spec, dataset: Dataset, context: ExecutionContext) -> AuditAnalysis:
    """Find the cutoff, sum the rows by group, compare the groups, then fit the regressions."""
    options = spec.audit
    has_regression = bool(options.control or options.log_outcome)
    is_multipass = has_regression or options.threshold == "median"
    is_multipass |= bool(options.selection_rate or options.preset or spec.group_probabilities)
    source = AuditSource(dataset, context, is_multipass)
    if spec.group_probabilities and not source.map_reduce(count_fractional_probabilities):
        source.convert_indicators_to_labels()
    cutoff = find_cutoff(options, source)
    read_outcomes = partial(
        BlockOutcomes, cutoff=cutoff, selects_low=options.select_scores == "low"
    )
    weights, profile, group_sums, segment_sums, probability_sums = source.map_reduce(
        partial(_sum_block, read_outcomes, options.log_outcome)
    )

    layout = source.layout
    assert layout.prediction is not None
    check_layout(spec, layout)
    check_score_direction(spec, layout.prediction, profile)
    check_predicted_label(spec, layout, dataset.roles.header.names)
    check_prediction_is_rate(profile, layout, dataset.roles.header.names)
    if options.log_outcome and profile.low <= 0:
        raise InputError(
            f"--log-outcome (log_outcome): {layout.prediction.name!r} is as low as "
            f"{profile.low:g}, and only positive values have a logarithm. Filter out those rows, "
            "or declare their value missing with --missing-value."
        )
    settings = _build_settings(spec, layout, weights, profile, cutoff)
    rule = describe_selection(layout.prediction, options, cutoff)
    check_target_polarity(spec, layout, group_sums[0].statistics, settings, rule)
    references = resolve_references(options.reference, layout.protected)
    is_adverse = is_selection_adverse(layout, group_sums[0].statistics, settings)
    analysis = AuditAnalysis(layout, settings, weights, cutoff, rule, is_adverse)

    columns: Sequence[ComparedGroups]
    if probability_sums:
        (sums,) = probability_sums
        estimates = estimate_group_ratios(sums, source, read_outcomes)
        columns = compare_estimated_groups(
            layout.protected[0], sums, estimates, settings, references.get(0)
        )
        analysis = replace(analysis, estimated=columns)
    else:
        columns = [
            build_breakdown(grouping, sums, settings, references, dataset.unknown_group_count)
            for grouping, sums in zip(list_groupings(layout), group_sums, strict=True)
        ]
        segmented = [
            build_segmented_breakdown(layout.auxiliary[0], breakdown, sums, settings)
            for breakdown, sums in zip(columns, segment_sums, strict=False)
        ]
        analysis = replace(analysis, breakdowns=columns, segmented=segmented)
    if not has_regression:
        return analysis
    from fairlab.audit.controls.gaps import compute_adjusted_gaps

    adjusted = [
        compute_adjusted_gaps(source, index, groups, read_outcomes, settings, options.log_outcome)
        for index, groups in enumerate(columns[: len(layout.protected)])
    ]
    return replace(analysis, adjusted=adjusted)


def _build_settings(
    spec: Spec,
    layout: ColumnLayout,
    weights: WeightTotals,
    profile: ScoreProfile,
    cutoff: ScoreCutoff | None,
) -> AuditSettings:
    assert layout.prediction is not None
    has_scores = layout.prediction.labels is None
    has_binary_target = layout.target is not None and layout.target.labels is not None
    has_mean_ratio = has_scores and profile.low >= 0
    is_on_target_scale = has_mean_ratio and not (has_binary_target and profile.high > 1)
    return AuditSettings(
        has_decisions=not has_scores or cutoff is not None,
        has_scores=has_scores,
        has_target=has_binary_target,
        has_sampling_weights=not weights.are_counts,
        confidence=spec.audit.confidence,
        min_group_size=spec.audit.min_group_size,
        selects_low=spec.audit.select_scores == "low",
        has_mean_ratio=has_mean_ratio,
        has_expected=layout.target is not None and is_on_target_scale,
        has_exposure=layout.exposure is not None,
        score_name=layout.prediction.name,
    )


def _sum_block(
    read_outcomes: "partial[BlockOutcomes]", log_outcome: bool, rows: EncodedRows
) -> _BlockSums:
    """Sum one block by each grouping, and by segment. With probabilities, all rows are a group."""
    outcomes = read_outcomes(rows)
    totals = (WeightTotals.from_rows(rows), ScoreProfile.from_outcomes(outcomes))
    if rows.layout.protected[0].is_probability:
        statistics = GroupStatistics.from_arrays(
            np.zeros(len(rows), np.intp),
            1,
            outcomes.binary_target,
            outcomes.decision,
            weight=rows.weight,
        )
        return *totals, (GroupSums(statistics),), (), (ProbabilitySums.from_outcomes(outcomes),)
    groupings = list_groupings(rows.layout)
    group_sums = tuple(
        GroupSums.from_outcomes(outcomes, *encode_groups(rows, grouping)) for grouping in groupings
    )
    segment_sums = tuple(
        sum_segments(outcomes, grouping, log_outcome)
        for grouping in groupings
        if rows.layout.auxiliary
    )
    return *totals, group_sums, segment_sums, ()
