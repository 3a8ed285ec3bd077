import numpy as np
import pytest

from fairlab.metrics import ratios, stratified
from fairlab.metrics.intervals import Proportion


def test_common_ratio_interval_coverage():
    rng = np.random.default_rng(0)
    sizes = np.array([[40.0, 90.0, 150.0], [120.0, 60.0, 80.0]])
    rates = np.outer([0.7, 1.0], [0.3, 0.5, 0.8])
    covered = []
    for _ in range(1000):
        observed = rng.binomial(sizes.astype(int), rates) / sizes
        effect = stratified.estimate_common_ratio(*map(Proportion, observed, sizes))
        low, high = ratios.compute_log_interval(*effect, ratios.compute_critical_value(0.95))
        covered.append(low <= 0.7 <= high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.02)
