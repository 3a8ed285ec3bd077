import numpy as np
import pytest
from scipy.special import ndtr
from sklearn.metrics import roc_auc_score

from fairlab.metrics.roc import estimate_auc_from_histogram


def estimate_auc(truth, scores, weight=None, is_frequency=False):
    """Build the histogram of rows, and estimate from it."""
    weight = np.ones(len(scores)) if weight is None else weight
    distinct_scores, indices = np.unique(scores, return_inverse=True)
    totals, squares = (
        np.bincount(2 * indices + truth.astype(int), values, 2 * len(distinct_scores)).reshape(
            -1, 2
        )
        for values in (weight, weight if is_frequency else weight**2)
    )
    return estimate_auc_from_histogram(totals, squares)


@pytest.mark.parametrize("seed", range(5))
def test_auc_matches_scikit_learn_with_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    truth = rng.random(300) < 0.3
    scores = np.round(rng.normal(size=300) + truth, seed % 3)
    for weight in (None, rng.exponential(size=300)):
        expected = roc_auc_score(truth, scores, sample_weight=weight)
        assert estimate_auc(truth, scores, weight).value == pytest.approx(expected, abs=1e-12)


def test_variance_matches_delong_by_brute_force():
    rng = np.random.default_rng(0)
    truth = rng.random(80) < 0.4
    scores = np.round(rng.normal(size=80) + truth, 1)
    wins = (np.sign(scores[truth][:, None] - scores[~truth]) + 1) / 2
    expected = sum(wins.mean(axis=a).var(ddof=1) / wins.shape[1 - a] for a in (0, 1))
    assert estimate_auc(truth, scores).variance == pytest.approx(expected)


def test_frequency_weights_equal_repeated_rows():
    rng = np.random.default_rng(1)
    truth = rng.random(50) < 0.5
    scores = rng.normal(size=50)
    counts = rng.integers(1, 5, 50)
    weighted = estimate_auc(truth, scores, counts.astype(float), is_frequency=True)
    assert weighted == estimate_auc(truth.repeat(counts), scores.repeat(counts))


@pytest.mark.parametrize("is_weighted", [False, True])
def test_interval_coverage_is_near_nominal(is_weighted):
    rng = np.random.default_rng(2)
    covered = []
    for _ in range(600):
        truth = rng.random(200) < 0.3
        weight = rng.uniform(0.2, 3, 200) if is_weighted else None
        low, high = estimate_auc(truth, rng.normal(size=200) + truth, weight).compute_interval()
        covered.append(low <= ndtr(2**-0.5) <= high)
    assert 0.925 <= np.mean(covered) <= 0.975


def test_single_class_is_nan_and_perfect_ranking_keeps_interval_width():
    assert np.isnan(estimate_auc(np.ones(4), np.arange(4.0)).value)
    low, high = estimate_auc(np.arange(20) >= 10, np.arange(20.0)).compute_interval()
    assert 0.5 < low < 0.9
    assert high == 1
