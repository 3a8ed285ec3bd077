"""Compare groups under each estimator for group probabilities, with one common reference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairlab.audit.breakdown import ComparedGroups
from fairlab.audit.comparison import (
    AuditSettings,
    Estimate,
    GroupComparison,
    RateRange,
    adjust_p_values,
    find_favored_group,
    is_below_min_size,
    is_below_min_support,
    select_reportable_groups,
)
from fairlab.audit.estimated import GroupRatios, ProbabilitySums, RateEstimator
from fairlab.audit.ranking import add_auc
from fairlab.audit.reference import create_small_reference_error
from fairlab.core.arrays import Floats, Mask
from fairlab.core.rows import RoleColumn
from fairlab.metrics import ratios
from fairlab.metrics.intervals import Interval, Proportion, compute_rate_interval, count_pairs
from fairlab.metrics.rates import compute_max_difference, divide_or_nan
from fairlab.metrics.significance import adjust_for_pairs


@dataclass(frozen=True)
class EstimatedBreakdown(ComparedGroups):
    """The groups of the probability columns, under one estimator."""

    estimator: RateEstimator
    reliability: Floats


@dataclass(frozen=True)
class _GroupRoles:
    size: Floats
    is_suppressed: Mask
    is_compared: Mask
    reference: int
    is_reference_stated: bool


def compare_estimated_groups(
    attribute: RoleColumn,
    sums: ProbabilitySums,
    estimates: Mapping[RateEstimator, Mapping[str, GroupRatios]],
    settings: AuditSettings,
    stated_reference: int | None,
) -> Sequence[EstimatedBreakdown]:
    """Return a breakdown for each estimator. The weighted one chooses the default reference."""
    labels = attribute.labels or ()
    size = np.nan_to_num(divide_or_nan(sums.total_weight**2, sums.variance_weight))
    is_suppressed = is_below_min_support(sums.person_count)
    is_compared = select_reportable_groups(size, is_suppressed, settings)
    reference = stated_reference
    if reference is None:
        values = estimates[RateEstimator.WEIGHTED][_get_main_measure(settings)].value
        reference = find_favored_group(values, size, is_compared, settings)
    elif is_suppressed[reference]:
        raise create_small_reference_error(attribute.name, labels[reference])
    is_compared[reference] = True
    roles = _GroupRoles(size, is_suppressed, is_compared, reference, stated_reference is not None)
    breakdowns = []
    for estimator, measures in estimates.items():
        comparison = _compare_groups(estimator, measures, sums, roles, settings)
        if sums.histograms and estimator is RateEstimator.WEIGHTED:
            bins = sums.histograms[0].merge_bins()
            comparison = add_auc(comparison, bins, np.arange(len(labels)), settings)
        breakdowns.append(
            EstimatedBreakdown(attribute.name, labels, comparison, estimator, sums.reliability)
        )
    return breakdowns


def _get_main_measure(settings: AuditSettings) -> str:
    return "selection_rate" if settings.has_decisions else "mean_score"


def _compare_groups(
    estimator: RateEstimator,
    measures: Mapping[str, GroupRatios],
    sums: ProbabilitySums,
    roles: _GroupRoles,
    settings: AuditSettings,
) -> GroupComparison:
    critical_value = ratios.compute_critical_value(settings.confidence)
    estimates = {}
    for measure, groups in measures.items():
        if measure == "actual_to_expected" and not settings.has_expected:
            continue
        _, denominator, person_count, squares = sums.totals[measure]
        variance = np.diag(groups.covariance)
        limits = ratios.compute_wald_interval(groups.value, variance, critical_value)
        if estimator is RateEstimator.WEIGHTED and measure in settings.rate_measures:
            rate = np.clip(groups.value, 0.0, 1.0)
            size = np.fmin(
                divide_or_nan(rate * (1 - rate), np.where(rate * (1 - rate) > 0, variance, 0.0)),
                divide_or_nan(denominator**2, squares),
            )
            limits = compute_rate_interval(Proportion(rate, size), settings.confidence)
        is_suppressed = roles.is_suppressed | is_below_min_support(person_count)
        estimates[measure] = Estimate(groups.value, *limits, is_suppressed)

    reference = roles.reference
    is_contrast_suppressed = roles.is_suppressed | roles.is_suppressed[roles.is_compared].any()
    ratio_measures = {"selection_rate": "impact_ratio"}
    ratio_measures["actual_to_expected"] = "relative_actual_to_expected"
    if settings.has_mean_ratio:
        ratio_measures["mean_score"] = "mean_ratio"
    for measure in [measure for measure in ratio_measures if measure in estimates]:
        groups = measures[measure]
        ratio = divide_or_nan(groups.value, groups.value[reference])
        limits = ratios.compute_fieller_interval(
            groups.value, groups.covariance, reference, critical_value
        )
        is_suppressed = estimates[measure].is_suppressed
        estimates[ratio_measures[measure]] = _build_contrast(
            ratio,
            limits,
            reference,
            is_contrast_suppressed | is_suppressed | is_suppressed[reference],
        )

    totals = {"n": sums.total_weight}
    mean_score = np.full(len(roles.size), np.nan)
    if settings.has_decisions:
        totals["n_selected"] = sums.total_weight * measures["selection_rate"].value
    if settings.has_scores:
        mean_score = measures["mean_score"].value
        difference, variance = _subtract_reference(measures["mean_score"], reference)
        limits = ratios.compute_wald_interval(difference, variance, critical_value)
        estimates["mean_difference"] = _build_contrast(
            difference, limits, reference, is_contrast_suppressed
        )
    if settings.has_exposure:
        totals["exposure"] = sums.totals["mean_score"][1]
    p_values = ratios.compute_wald_p_value(
        *_subtract_reference(measures[_get_main_measure(settings)], reference)
    )
    rate_ranges = {
        measure: _compute_rate_range(measures[measure], estimates[measure], roles, settings)
        for measure in settings.rate_measures
    }
    return GroupComparison(
        effective_size=roles.size,
        is_small=is_below_min_size(roles.size, settings),
        is_suppressed=roles.is_suppressed,
        is_compared=roles.is_compared,
        reference=reference,
        is_reference_stated=roles.is_reference_stated,
        estimates=estimates,
        totals=totals,
        mean_score=mean_score,
        p_value=p_values,
        p_adjusted=adjust_p_values(p_values, roles.is_compared, roles.is_reference_stated),
        rate_ranges={measure: value for measure, value in rate_ranges.items() if value},
    )


def _subtract_reference(groups: GroupRatios, reference: int) -> tuple[Floats, Floats]:
    """Return each value minus the reference's, and its variance: 0 if it is only rounding."""
    variance = ratios.compute_contrast_variance(groups.covariance, reference)
    is_rounding = variance < 1e-12 * np.diag(groups.covariance) + (1e-12 * groups.value) ** 2
    return groups.value - groups.value[reference], np.where(is_rounding, 0.0, variance)


def _build_contrast(
    value: Floats, limits: Interval, reference: int, is_suppressed: Mask
) -> Estimate:
    is_undefined = (np.arange(len(value)) == reference) | np.isnan(value)
    low, high = (np.where(is_undefined, np.nan, limit) for limit in limits)
    return Estimate(value, low, high, is_suppressed)


def _compute_rate_range(
    groups: GroupRatios, estimate: Estimate, roles: _GroupRoles, settings: AuditSettings
) -> RateRange | None:
    """Compare the extreme rates, with an interval that allows for every pair (Bonferroni)."""
    compared = np.flatnonzero(roles.is_compared & ~np.isnan(groups.value))
    if len(compared) < 2:
        return None
    lowest, *_, highest = compared[np.argsort(groups.value[compared], kind="stable")].tolist()
    difference, variance = (part[highest] for part in _subtract_reference(groups, lowest))
    level = 1 - settings.significance_level / float(count_pairs(np.asarray(len(compared))))
    low, high = ratios.compute_wald_interval(
        difference, variance, ratios.compute_critical_value(level)
    )
    p_value = ratios.compute_wald_p_value(difference, variance)
    return RateRange(
        lowest_group=lowest,
        highest_group=highest,
        difference=float(difference),
        low=max(float(low), 0.0),
        high=float(high),
        p_value=float(p_value),
        p_adjusted=float(adjust_for_pairs(p_value, len(compared))),
        compared_count=len(compared),
        difference_all_groups=float(compute_max_difference(groups.value)),
        is_suppressed=bool(estimate.is_suppressed[compared].any()),
    )
