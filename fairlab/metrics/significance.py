"""Two-sided tests of whether groups have the same true rate."""

import numpy as np
from numpy.typing import NDArray

from fairlab.core.arrays import Floats
from fairlab.metrics.intervals import Proportion, count_pairs
from fairlab.metrics.ratios import compute_wald_p_value

EXACT_TEST_MARGIN = 100
"""Fisher's test is used where a row or a column of the 2 x 2 table holds fewer rows."""


def compute_p_value(a: Proportion, b: Proportion) -> Floats:
    """Test ``a = b``: by Fisher's exact test on small tables, else by the pooled z test.

    ``z = (a - b) / sqrt(p(1 - p)(1/n_a + 1/n_b))`` with ``p`` the pooled rate. A table is
    small if a margin is under `EXACT_TEST_MARGIN` or an expected count under 5. Fractional
    effective counts are rounded for the exact test.
    """
    a_rate, a_size, b_rate, b_size = np.broadcast_arrays(a.rate, a.size, b.rate, b.size)
    size = a_size + b_size
    pooled = (a_rate * a_size + b_rate * b_size) / size
    variance = pooled * (1 - pooled) * (1 / a_size + 1 / b_size)
    result = compute_wald_p_value(a_rate - b_rate, variance)

    minority_rate = np.minimum(pooled, 1 - pooled)
    min_size = np.minimum(a_size, b_size)
    min_margin = np.rint(np.minimum(minority_rate * size, min_size))
    is_small = (min_margin < EXACT_TEST_MARGIN) | (minority_rate * min_size < 5)
    is_small &= ~np.isnan(pooled)
    tables = np.rint([a_rate * a_size, a_size, b_rate * b_size, b_size])[:, is_small]
    result[is_small] = [_compute_fisher_p_value(*table) for table in tables.T]
    return result


def _compute_fisher_p_value(
    a_successes: float, a_size: float, b_successes: float, b_size: float
) -> float:
    """Add up the hypergeometric probabilities that are no greater than the observed one."""
    from scipy.special import gammaln

    successes = a_successes + b_successes
    min_successes = max(0.0, successes - b_size)
    k = np.arange(min_successes, min(successes, a_size) + 1)
    cells = np.array([k, a_size - k, successes - k, b_size - successes + k])
    log_mass = -gammaln(cells + 1).sum(axis=0)
    mass = np.exp(log_mass - log_mass.max())
    is_as_extreme = log_mass <= log_mass[int(a_successes - min_successes)] + 1e-7
    return float(mass[is_as_extreme].sum() / mass.sum())


def compute_homogeneity_p_value(successes: Floats, failures: Floats) -> float:
    """The p value of Pearson's test that these groups, none of them empty, share one rate."""
    from scipy.special import chdtrc

    size = successes + failures
    pooled = successes.sum() / size.sum()
    if len(size) < 2 or not 0 < pooled < 1:
        return 1.0
    statistic = ((successes - pooled * size) ** 2 / size).sum() / (pooled * (1 - pooled))
    return float(chdtrc(len(size) - 1, statistic))


def adjust_for_pairs(p: Floats, n_groups: int | NDArray[np.intp]) -> Floats:
    """Allow for a pair picked from ``n_groups`` after seeing the data (Bonferroni)."""
    return np.minimum(p * count_pairs(np.asarray(n_groups)), 1.0)
