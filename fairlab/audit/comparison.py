"""Compute the measures, intervals and tests of one set of groups from their statistics."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fairlab.audit.group_statistics import GroupStatistics, get_confusion_counts, sum_cells
from fairlab.core.arrays import Floats, Mask
from fairlab.metrics import intervals, means, rates
from fairlab.metrics.intervals import Interval, Proportion
from fairlab.metrics.means import SampleMean
from fairlab.metrics.rates import RateName, divide_or_nan
from fairlab.metrics.ratios import compute_critical_value
from fairlab.metrics.significance import adjust_for_pairs, compute_p_value
from fairlab.stats.grouping import select_compared_groups
from fairlab.stats.support import MIN_SUPPORT

RATE_MEASURES: tuple[RateName, ...] = ("selection_rate", "fpr", "fnr", "accuracy")
CONTRAST_MEASURES = (
    "impact_ratio",
    "smd",
    "mean_difference",
    "mean_ratio",
    "relative_actual_to_expected",
)
"""The measures that compare a group with the reference."""
NO_REFERENCE = -1


@dataclass(frozen=True)
class AuditSettings:
    """What the data allow an audit to measure, and the user's statistical options."""

    has_decisions: bool
    has_scores: bool
    has_target: bool
    """Whether there is a target of two values."""
    has_sampling_weights: bool
    confidence: float
    min_group_size: int
    selects_low: bool = False
    has_mean_ratio: bool = False
    """Whether there are scores and none is negative, so that a ratio of means has a meaning."""
    has_expected: bool = False
    """Whether the scores are on the target's scale, as probabilities or as amounts."""
    has_exposure: bool = False
    score_name: str = "score"
    """The name of the prediction column, such as a salary or a premium."""

    @property
    def rate_measures(self) -> tuple[RateName, ...]:
        """The rates that can be measured."""
        if not self.has_decisions:
            return ()
        return RATE_MEASURES if self.has_target else RATE_MEASURES[:1]

    @property
    def has_error_rates(self) -> bool:
        return self.has_decisions and self.has_target

    @property
    def has_auc(self) -> bool:
        return self.has_scores and self.has_target

    @property
    def disparity_measure(self) -> str:
        """The estimate that compares each group with the reference."""
        return "impact_ratio" if self.has_decisions else "smd"

    @property
    def significance_level(self) -> float:
        return 1 - self.confidence


class Estimate(NamedTuple):
    """A value for each group, with its confidence limits."""

    value: Floats
    low: Floats
    high: Floats
    is_suppressed: Mask
    """Whether the value rests on fewer than `MIN_SUPPORT` people."""


@dataclass(frozen=True)
class RateRange:
    """The largest minus the smallest rate among the groups compared."""

    lowest_group: int
    highest_group: int
    difference: float
    low: float
    high: float
    p_value: float
    p_adjusted: float
    compared_count: int
    difference_all_groups: float
    """The same difference with the small groups included."""
    is_suppressed: bool


@dataclass(frozen=True)
class GroupComparison:
    """The measures of one set of groups. What cannot be measured is absent or NaN."""

    effective_size: Floats
    """The number of independent rows that each group is equivalent to."""
    is_small: Mask
    is_suppressed: Mask
    """Whether the group has fewer than `MIN_SUPPORT` people."""
    is_compared: Mask
    """Whether the group may be the reference, or an extreme in the finding."""
    reference: int
    """`NO_REFERENCE` in a segment where no comparison is possible."""
    is_reference_stated: bool
    estimates: dict[str, Estimate]
    totals: dict[str, Floats]
    """Values without an interval, by their column in `groups.csv`."""
    mean_score: Floats
    p_value: Floats
    p_adjusted: Floats
    rate_ranges: dict[RateName, RateRange]


def compare_groups(
    statistics: GroupStatistics,
    settings: AuditSettings,
    stated_reference: int | None = None,
    score_size: Floats | None = None,
) -> GroupComparison:
    """Measure each group, and compare it with `stated_reference` or else the most favoured one.

    `score_size` is the effective size behind each mean score, if exposures change it.
    """
    confidence = settings.confidence
    weight = statistics.total_weight
    size = weight
    if settings.has_sampling_weights:
        size = weight**2 / sum_cells(statistics.cell_squared_weights)
    is_suppressed = is_below_min_support(sum_cells(get_person_counts(statistics, settings)))
    is_compared = select_reportable_groups(size, is_suppressed, settings)

    if stated_reference is not None:
        is_compared[stated_reference] = True

    proportions: dict[RateName, Proportion] = {}
    estimates: dict[str, Estimate] = {}
    rate_ranges: dict[RateName, RateRange] = {}
    for measure in settings.rate_measures:
        proportion, is_rate_suppressed = compute_group_rates(statistics, measure, settings)
        proportions[measure] = proportion
        limits = intervals.compute_rate_interval(proportion, confidence)
        estimates[measure] = Estimate(proportion.rate, *limits, is_rate_suppressed | is_suppressed)
        if rate_range := _compute_rate_range(proportion, is_rate_suppressed, settings):
            rate_ranges[measure] = rate_range

    score = get_score_means(statistics, size if score_size is None else score_size)
    ranked_value = proportions["selection_rate"].rate if settings.has_decisions else score.value
    reference = stated_reference
    if reference is None:
        reference = find_favored_group(ranked_value, size, is_compared, settings)
    is_reference = np.arange(len(size)) == reference
    # If a suppressed group is compared, even the choice of reference discloses its rank.
    is_contrast_suppressed = is_suppressed | is_suppressed[is_compared].any()

    totals = {"n": weight}
    if settings.has_decisions:
        selection = proportions["selection_rate"]
        totals["n_selected"] = statistics.cell_weights[..., 1].sum(axis=(1, 2))
        ratio = divide_or_nan(selection.rate, selection.rate[reference])
        if stated_reference is None:
            limits = intervals.compute_impact_ratio_interval(selection, is_compared, confidence)
        else:
            limits = intervals.compute_ratio_interval(selection, selection[reference], confidence)
            limits = Interval(*(np.where(is_reference, 1.0, limit) for limit in limits))
        limits = _mask_interval(limits, np.isnan(ratio))
        estimates["impact_ratio"] = Estimate(ratio, *limits, is_contrast_suppressed)
        p_values = compute_p_value(selection, selection[reference])
    else:
        p_values = means.compute_welch_p_value(score, score[reference])
    if settings.has_scores:
        difference = score.value - score.value[reference]
        variance, degrees_of_freedom = means.compute_welch_terms(score, score[reference])
        half_width = compute_critical_value(confidence, degrees_of_freedom) * np.sqrt(variance)
        limits = Interval(difference - half_width, difference + half_width)
        estimates["mean_difference"] = Estimate(
            difference, *_mask_interval(limits, is_reference), is_contrast_suppressed
        )
        smd = means.compute_smd(score, score[reference])
        limits = means.compute_smd_interval(score, score[reference], confidence)
    else:
        smd, limits = _compute_decision_smd(selection, size, reference, confidence)
    estimates["smd"] = Estimate(
        np.where(is_reference, 0.0, smd),
        *_mask_interval(limits, is_reference),
        is_contrast_suppressed,
    )
    p_values = np.where(is_reference, np.nan, p_values)
    mean_score = statistics.score.offset + score.value
    return GroupComparison(
        effective_size=size,
        is_small=is_below_min_size(size, settings),
        is_suppressed=is_suppressed,
        is_compared=is_compared,
        reference=reference,
        is_reference_stated=stated_reference is not None,
        estimates=estimates,
        totals=totals,
        mean_score=mean_score if settings.has_scores else np.full(len(size), np.nan),
        p_value=p_values,
        p_adjusted=adjust_p_values(p_values, is_compared, stated_reference is not None),
        rate_ranges=rate_ranges,
    )


def find_favored_group(
    values: Floats, size: Floats, is_compared: Mask, settings: AuditSettings
) -> int:
    """Return the compared group of highest selection rate, or of most favourable mean score."""
    sign = 1 if settings.selects_low and not settings.has_decisions else -1
    return int(np.lexsort((-size, sign * values, ~is_compared))[0])


def adjust_p_values(p_values: Floats, is_compared: Mask, is_reference_stated: bool) -> Floats:
    """Allow for every test against a stated reference, or else for every pair (Bonferroni)."""
    group_count = np.where(is_compared, is_compared.sum(), len(is_compared))
    if is_reference_stated:
        return np.asarray(np.minimum(p_values * np.maximum(group_count - 1, 1), 1.0))
    return adjust_for_pairs(p_values, group_count)


def remove_contrasts(comparison: GroupComparison) -> GroupComparison:
    """Return `comparison` with no reference, and with every figure that needs one undefined."""
    undefined = np.full(len(comparison.p_value), np.nan)
    empty = Estimate(undefined, undefined, undefined, comparison.is_suppressed)
    estimates = {
        measure: empty if measure in CONTRAST_MEASURES else estimate
        for measure, estimate in comparison.estimates.items()
    }
    return replace(
        comparison,
        reference=NO_REFERENCE,
        estimates=estimates,
        p_value=undefined,
        p_adjusted=undefined,
    )


def get_score_means(statistics: GroupStatistics, size: Floats) -> SampleMean:
    """Return each group's mean score, less an offset that all groups share."""
    score = statistics.score
    return SampleMean(score.centered_mean, divide_or_nan(score.scatter, score.weight), size)


def get_person_counts(statistics: GroupStatistics, settings: AuditSettings) -> Floats:
    """Return the people in each cell: a row is one, unless it has a frequency weight."""
    return statistics.cell_rows if settings.has_sampling_weights else statistics.cell_weights


def compute_group_rates(
    statistics: GroupStatistics, measure: RateName, settings: AuditSettings
) -> tuple[Proportion, Mask]:
    """Return each group's rate, and whether its denominator is too few people to report."""
    squares = None
    if settings.has_sampling_weights:
        squares = get_confusion_counts(statistics.cell_squared_weights, measure)
    weights = get_confusion_counts(statistics.cell_weights, measure)
    people = get_confusion_counts(get_person_counts(statistics, settings), measure)
    denominator = np.add(*rates.split_outcomes(people, measure))
    return intervals.compute_proportion(weights, measure, squares), is_below_min_support(
        denominator
    )


def is_below_min_support(person_count: Floats) -> Mask:
    return (person_count > 0) & (np.round(person_count, 6) < MIN_SUPPORT)


def is_below_min_size(size: Floats, settings: AuditSettings) -> Mask:
    """Round first, so that 30 rows of equal fractional weight have size 30."""
    return np.round(size, 6) < settings.min_group_size


def select_reportable_groups(size: Floats, is_suppressed: Mask, settings: AuditSettings) -> Mask:
    """Return the first of these with two groups: the large, the reportable, the non-empty."""
    is_reportable = (size > 0) & ~is_suppressed
    is_large = is_reportable & ~is_below_min_size(size, settings)
    return select_compared_groups(is_large, is_reportable, size > 0)


def _mask_interval(limits: Interval, is_undefined: Mask) -> Interval:
    return Interval(*(np.where(is_undefined, np.nan, limit) for limit in limits))


def _compute_decision_smd(
    selection: Proportion, size: Floats, reference: int, confidence: float
) -> tuple[Floats, Interval]:
    """Standardise the 0/1 decision. Newcombe's interval holds near 0 and 1; Welch's does not."""
    decision = SampleMean(selection.rate, selection.rate * (1 - selection.rate), size)
    deviation = means.compute_pooled_std(decision, decision[reference])
    low, high = intervals.compute_difference_interval(selection, selection[reference], confidence)
    smd = means.compute_smd(decision, decision[reference])
    return smd, Interval(low / deviation, high / deviation)


def _compute_rate_range(
    proportion: Proportion, is_suppressed: Mask, settings: AuditSettings
) -> RateRange | None:
    """Compare the extreme rates. A group's size is the rate's denominator: negatives, for FPR."""
    is_compared = select_reportable_groups(proportion.size, is_suppressed, settings)
    compared_count = int(is_compared.sum())
    if compared_count < 2:
        return None
    compared = proportion.where(is_compared)
    order = np.argsort(compared.rate, kind="stable")
    lowest = int(order[0])
    highest = int(order[compared_count - 1])
    low, high = intervals.compute_gap_interval(compared, settings.confidence)
    unadjusted = compute_p_value(compared[lowest], compared[highest])
    return RateRange(
        lowest_group=lowest,
        highest_group=highest,
        difference=float(rates.compute_max_difference(compared.rate)),
        low=float(low),
        high=float(high),
        p_value=float(unadjusted),
        p_adjusted=float(adjust_for_pairs(unadjusted, compared_count)),
        compared_count=compared_count,
        difference_all_groups=float(rates.compute_max_difference(proportion.rate)),
        is_suppressed=bool(is_suppressed[is_compared].any()),
    )
