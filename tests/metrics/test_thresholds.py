import numpy as np
import pytest

from fairlab.metrics.thresholds import find_median_in_histogram, find_selection_cutoff


@pytest.mark.parametrize("seed", range(10))
def test_cutoff_is_nearest_by_brute_force(seed):
    rng = np.random.default_rng(seed)
    scores = np.round(rng.normal(size=60), seed % 3)
    weight = rng.exponential(size=60)
    requested = rng.uniform(0.05, 0.95)
    cutoff = find_selection_cutoff(scores, requested, weight)
    rates = [np.average(scores >= value, weights=weight) for value in scores]
    assert cutoff.selection_rate == pytest.approx(min(rates, key=lambda r: abs(r - requested)))
    assert np.average(scores >= cutoff.midpoint, weights=weight) == pytest.approx(
        cutoff.selection_rate
    )


def test_only_ties_are_reported_as_limiting():
    assert not find_selection_cutoff(np.arange(7.0), 0.5).is_limited_by_ties
    tied = np.repeat([1.0, 2.0, 3.0], [2, 6, 2])
    assert not find_selection_cutoff(tied, 0.2).is_limited_by_ties
    cutoff = find_selection_cutoff(tied, 0.4)
    assert (cutoff.threshold, cutoff.selection_rate, cutoff.tied_share) == (3.0, 0.2, 0.6)


@pytest.mark.parametrize("row_count", [1, 2, 9, 10, 31, 40])
def test_median_matches_numpy(row_count):
    scores = np.random.default_rng(row_count).integers(0, 20, row_count).astype(float)
    distinct, counts = np.unique(scores, return_counts=True)
    assert find_median_in_histogram(distinct, counts * 0.1) == np.median(scores)
