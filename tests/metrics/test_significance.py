import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from fairlab.metrics.intervals import Proportion
from fairlab.metrics.significance import (
    adjust_for_pairs,
    compute_homogeneity_p_value,
    compute_p_value,
)

tallies = st.integers(1, 99).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


def make_proportion(successes, size):
    return Proportion(np.asarray(successes / size), np.asarray(size, float))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(tallies, tallies)
def test_small_tables_get_fishers_exact_test(a, b):
    expected = stats.fisher_exact([[a[0], a[1] - a[0]], [b[0], b[1] - b[0]]]).pvalue
    assert compute_p_value(make_proportion(*a), make_proportion(*b)) == pytest.approx(
        expected, rel=1e-9
    )


def test_large_tables_get_pearsons_test():
    expected = stats.chi2_contingency([[300, 700], [170, 330]], correction=False).pvalue
    assert compute_p_value(make_proportion(300, 1000), make_proportion(170, 500)) == pytest.approx(
        expected, rel=1e-9
    )


def test_many_groups_get_pearsons_test():
    table = np.array([[30.0, 52, 9, 140], [70, 81, 33, 260]])
    assert compute_homogeneity_p_value(*table) == pytest.approx(
        stats.chi2_contingency(table).pvalue, rel=1e-9
    )
    assert compute_homogeneity_p_value(np.zeros(4), table[1]) == 1


def test_p_value_is_one_for_constant_decisions_and_nan_for_undefined_rate():
    assert compute_p_value(make_proportion(0, 5000), make_proportion(0, 9000)) == 1
    assert np.isnan(compute_p_value(make_proportion(np.nan, np.nan), make_proportion(3, 9)))


def test_the_extreme_pair_of_equal_groups_is_seldom_significant():
    successes = np.random.default_rng(0).binomial(500, 0.4, (3000, 10))
    p = compute_p_value(
        make_proportion(successes.min(axis=1), 500), make_proportion(successes.max(axis=1), 500)
    )
    assert np.mean(p < 0.05) > 0.5
    assert np.mean(adjust_for_pairs(p, 10) < 0.05) < 0.05
