import numpy as np
import pytest

from fairlab.metrics.ratios import RatioSums, compute_critical_value, compute_log_interval


def test_actual_to_expected_interval_coverage():
    rng = np.random.default_rng(0)
    group = np.arange(2000).repeat(300)
    expected = rng.gamma(2, 0.1, len(group))
    weight = rng.uniform(0.5, 2, len(group))
    terms = (rng.poisson(1.2 * expected), expected)
    sums = RatioSums.from_arrays(group, 2000, terms, weight, weight**2)
    critical_value = compute_critical_value(0.95, sums.degrees_of_freedom)
    low, high = compute_log_interval(sums.value, sums.variance, critical_value)
    assert np.mean((low <= 1.2) & (high >= 1.2)) == pytest.approx(0.95, abs=0.015)
