import numpy as np
import pytest
from scipy import stats

from fairlab.metrics import means


def summarize_scores(scores):
    size = np.full(scores.shape[:-1], float(scores.shape[-1]))
    return means.SampleMean(scores.mean(axis=-1), scores.var(axis=-1), size)


def test_difference_and_test_agree_with_scipy():
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, 3, 12), rng.normal(1, 1, 40)
    cohens_d = stats.ttest_ind(a, b).statistic * np.sqrt(1 / 12 + 1 / 40)
    assert means.compute_smd(summarize_scores(a), summarize_scores(b)) == pytest.approx(cohens_d)
    welch = stats.ttest_ind(a, b, equal_var=False).pvalue
    assert means.compute_welch_p_value(summarize_scores(a), summarize_scores(b)) == pytest.approx(
        welch
    )


@pytest.mark.parametrize(("shift", "deviation"), [(0, 1), (1.5, 1), (1, 3)])
def test_interval_covers_with_unequal_sizes_and_variances(shift, deviation):
    rng = np.random.default_rng(0)
    a, b = (
        summarize_scores(rng.normal(shift, deviation, (3000, 40))),
        summarize_scores(rng.normal(size=(3000, 200))),
    )
    truth = shift / np.sqrt((39 * deviation**2 + 199) / 238)
    low, high = means.compute_smd_interval(a, b)
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(0.95, abs=0.015)


def test_scores_that_do_not_vary_have_no_standardized_difference():
    a, b = summarize_scores(np.full(7, 0.1)), summarize_scores(np.full(9, 0.7))
    assert np.isnan(means.compute_smd(a, b))
    assert np.isnan(means.compute_smd_interval(a, b)).all()
