import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fairlab.metrics import rates


def make_sample(seed, rows):
    rng = np.random.default_rng(seed)
    return (
        rng.integers(3, size=rows),
        rng.random(rows) < 0.4,
        rng.random(rows) < 0.5,
        rng.integers(4, size=rows),
    )


@settings(max_examples=30, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), rows=st.integers(0, 40))
def test_confusion_counts_match_row_by_row_sum(seed, rows):
    group, truth, decision, weight = make_sample(seed, rows)
    expected = np.zeros((3, 2, 2))
    for row in range(rows):
        expected[group[row], int(truth[row]), int(decision[row])] += weight[row]
    weight = weight.astype(float)
    assert_array_equal(rates.count_confusion(group, truth, decision, 3, weight), expected)


def test_integer_weights_equal_repeated_rows():
    group, truth, decision, weight = make_sample(0, 100)
    repeated = (np.repeat(x, weight, axis=-1) for x in (group, truth, decision))
    assert_array_equal(
        rates.count_confusion(group, truth, decision, 3, weight.astype(float)),
        rates.count_confusion(*repeated, 3),
    )


def test_rates_of_a_known_table():
    counts = np.array([[[6.0, 2.0], [1.0, 3.0]], [[1.0, 1.0], [3.0, 3.0]]])
    assert_allclose(rates.compute_rate(counts, "selection_rate"), [5 / 12, 1 / 2])
    assert_allclose(rates.compute_rate(counts, "fpr"), [1 / 4, 1 / 2])
    assert_allclose(rates.compute_rate(counts, "fnr"), [1 / 4, 1 / 2])
    assert rates.compute_accuracy(counts) == pytest.approx(13 / 20)


def test_a_rate_without_a_denominator_is_undefined():
    no_positives = np.array([[[3.0, 1.0], [0.0, 0.0]]])
    assert np.isnan(rates.compute_rate(no_positives, "fnr")).all()


def test_difference_needs_two_defined_rates():
    table = np.array([[0.2, 0.9, 0.5], [0.2, np.nan, 0.5], [0.2, np.nan, np.nan], [np.nan] * 3])
    assert_allclose(rates.compute_max_difference(table), [0.7, 0.3, np.nan, np.nan])
