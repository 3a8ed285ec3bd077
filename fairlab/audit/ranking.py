"""How well the scores rank and predict a two-valued target in each group: AUC and calibration."""

from dataclasses import dataclass, replace

import numpy as np

from fairlab.audit.comparison import AuditSettings, Estimate, GroupComparison, is_below_min_support
from fairlab.audit.outcomes import BlockOutcomes
from fairlab.core.arrays import Floats, Indices
from fairlab.metrics.histogram import ScoreBins, ScoreHistogram
from fairlab.metrics.intervals import Proportion, compute_rate_interval
from fairlab.metrics.rates import divide_or_nan
from fairlab.metrics.roc import estimate_auc_from_histogram

BAND_COUNT = 10
_WEIGHT, _VARIANCE_WEIGHT, _PERSON_COUNT, _SCORE_TOTAL = range(4)


@dataclass(frozen=True)
class CalibrationBands:
    """The scores' deciles, which ties may merge. The other arrays are (groups, bands)."""

    score_low: Floats
    score_high: Floats
    weight: Floats
    person_count: Floats
    mean_score: Floats
    observed: Estimate


def build_score_histogram(
    outcomes: BlockOutcomes, group: Indices, share: Floats | float = 1.0
) -> ScoreHistogram:
    """Return a histogram whose cell is `2·group + actual`. `share` scales each row's weight."""
    assert outcomes.actual is not None and outcomes.score is not None
    weight = outcomes.weight * share
    sums = np.array(
        [
            weight,
            outcomes.variance_weight * share**2,
            outcomes.person_count * share,
            weight * outcomes.score,
        ]
    )
    known = np.flatnonzero(~np.isnan(outcomes.actual) & (weight > 0))
    cell = 2 * group[known] + outcomes.actual[known].astype(np.intp)
    return ScoreHistogram.from_arrays(cell, outcomes.score[known], sums.take(known, axis=1))


def add_auc(
    comparison: GroupComparison, bins: ScoreBins, codes: Indices, settings: AuditSettings
) -> GroupComparison:
    """Add the AUC of the groups `codes`, and the greatest error that binning can have caused."""
    results = [_measure_auc(bins.slice_cells(2 * code, 2 * code + 2), settings) for code in codes]
    value, low, high, error_bound, min_person_count = np.array(results).T
    is_suppressed = comparison.is_suppressed | is_below_min_support(min_person_count)
    return replace(
        comparison,
        estimates=comparison.estimates | {"auc": Estimate(value, low, high, is_suppressed)},
        totals=comparison.totals | {"auc_error_bound": error_bound},
    )


def compute_calibration(
    bins: ScoreBins, codes: Indices, comparison: GroupComparison, settings: AuditSettings
) -> CalibrationBands | None:
    """Return the observed rate in each band of scores. Suppressed groups set no band's limit."""
    group_indices = np.full(max(bins.cell.max(initial=0) // 2, codes.max()) + 1, -1)
    group_indices[codes] = np.arange(len(codes))
    group = group_indices[bins.cell // 2]
    is_reportable = (group >= 0) & ~comparison.is_suppressed[group]
    if not is_reportable.any():
        return None
    keys, key_index = np.unique(bins.keys, return_inverse=True)
    key_weights = np.bincount(key_index, bins.sums[_WEIGHT] * is_reportable, len(keys))
    midpoint_shares = (np.cumsum(key_weights) - key_weights / 2) / key_weights.sum()
    deciles = np.floor(midpoint_shares * BAND_COUNT + 1e-9)
    occupied = np.unique(deciles[key_weights > 0])
    band = np.minimum(np.searchsorted(occupied, deciles), len(occupied) - 1)[key_index]

    shape = (len(codes) + 1, len(occupied), 2)
    cell = np.ravel_multi_index((group + 1, band, bins.cell % 2), shape)
    sums: Floats = np.array(
        [np.bincount(cell, row, np.prod(shape)).reshape(shape) for row in bins.sums]
    )
    totals = sums[:, 1:].sum(axis=-1)
    weight = totals[_WEIGHT]
    rate = divide_or_nan(sums[_WEIGHT, 1:, :, 1], weight)
    size = divide_or_nan(weight**2, totals[_VARIANCE_WEIGHT])
    limits = compute_rate_interval(Proportion(rate, size), settings.confidence)
    masks = [is_reportable & (band == index) for index in range(len(occupied))]
    return CalibrationBands(
        score_low=np.array([bins.low[mask].min() for mask in masks]),
        score_high=np.array([bins.high[mask].max() for mask in masks]),
        weight=weight,
        person_count=totals[_PERSON_COUNT],
        mean_score=divide_or_nan(totals[_SCORE_TOTAL], weight),
        observed=Estimate(rate, *limits, is_below_min_support(totals[_PERSON_COUNT])),
    )


def _measure_auc(bins: ScoreBins, settings: AuditSettings) -> tuple[float, ...]:
    """Return one group's AUC, its limits, its error bound and the people in its smaller class."""
    keys, key_index = np.unique(bins.keys, return_inverse=True)
    truth = bins.cell % 2
    weights, squares, people = np.zeros((3, len(keys), 2))
    weights[key_index, truth] = bins.sums[_WEIGHT]
    squares[key_index, truth] = bins.sums[_VARIANCE_WEIGHT]
    people[key_index, truth] = bins.sums[_PERSON_COUNT]
    estimate = estimate_auc_from_histogram(weights, squares)
    low, high = estimate.compute_interval(settings.confidence)
    # A pair that shares a bin counts a half, which is exact if the bin holds one score.
    score_low = np.full(len(keys), np.inf)
    np.minimum.at(score_low, key_index, bins.low)
    is_inexact = np.bincount(key_index, bins.high > score_low[key_index], len(keys)) > 0
    error_bound = divide_or_nan(weights[is_inexact].prod(axis=1).sum(), weights.sum(axis=0).prod())
    return estimate.value, float(low), float(high), float(error_bound) / 2, people.sum(axis=0).min()
