import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

from fairlab.metrics import intervals
from fairlab.metrics.intervals import Proportion
from fairlab.metrics.rates import count_confusion

tallies = st.integers(1, 300).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))
quick = settings(max_examples=50, deadline=None, derandomize=True)


def make_proportion(successes, size):
    successes, size = np.broadcast_arrays(successes, size)
    return Proportion(successes / size, size.astype(float))


def simulate_proportions(true_rates, sizes, draws=4000):
    rng = np.random.default_rng(0)
    return make_proportion(rng.binomial(sizes, true_rates, (draws, len(true_rates))), sizes)


def compute_coverage(interval, truth):
    return np.mean((interval.low <= truth) & (truth <= interval.high), axis=0)


@quick
@given(tallies)
def test_rate_interval_is_wilsons(counts):
    expected = stats.binomtest(*counts).proportion_ci(0.9, method="wilson")
    assert_allclose(
        intervals.compute_rate_interval(make_proportion(*counts), 0.9), expected, atol=1e-12
    )


@quick
@given(tallies, tallies)
def test_ratio_limits_are_where_the_scaled_difference_reaches_zero(first, second):
    a, b = make_proportion(*first), make_proportion(*second)
    low, high = intervals.compute_ratio_interval(a, b)

    def least(top, bottom):
        below = top.rate - intervals.compute_rate_interval(top).low
        above = intervals.compute_rate_interval(bottom).high - bottom.rate
        return optimize.brentq(
            lambda r: top.rate - r * bottom.rate - np.hypot(below, r * above), 0, 1e6, xtol=1e-15
        )

    assert low == pytest.approx(least(a, b))
    assert high == (pytest.approx(1 / least(b, a)) if b.rate > 0 else np.inf)


def test_intervals_cover_at_about_their_level():
    groups = simulate_proportions([0.1, 0.3], [200, 80])
    a, b = groups[:, 0], groups[:, 1]
    for covered in (
        *compute_coverage(intervals.compute_rate_interval(groups), np.array([0.1, 0.3])),
        compute_coverage(intervals.compute_difference_interval(a, b), -0.2),
        compute_coverage(intervals.compute_ratio_interval(a, b), 1 / 3),
        compute_coverage(intervals.compute_gap_interval(groups), 0.2),
        compute_coverage(intervals.compute_impact_ratio_interval(groups, np.ones(2, bool)), 1 / 3)[
            0
        ],
    ):
        assert covered == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("true_rates", [[0.4] * 12, np.linspace(0.3, 0.5, 6), [0.2, 0.5, 0.5]])
def test_coverage_holds_after_selecting_extreme_groups(true_rates):
    true_rates = np.array(true_rates)
    groups = simulate_proportions(true_rates, 150, draws=1500)
    assert compute_coverage(intervals.compute_gap_interval(groups), np.ptp(true_rates)) > 0.94
    impact = intervals.compute_impact_ratio_interval(groups, np.ones(len(true_rates), bool))
    assert compute_coverage(impact, true_rates / true_rates.max()).min() > 0.94


def test_sampling_weights_cover_whatever_their_scale():
    rng = np.random.default_rng(1)
    draws, rows = 2000, 300
    heavy = rng.random(draws * rows) < 0.2
    weight = np.where(heavy, 4.5, 0.5) * 1000
    decision = rng.random(draws * rows) < np.where(heavy, 0.5, 0.05)
    truth = (0.2 * 4.5 * 0.5 + 0.8 * 0.5 * 0.05) / (0.2 * 4.5 + 0.8 * 0.5)
    draw = np.repeat(np.arange(draws), rows)
    counts, squares = (
        count_confusion(draw, decision, decision, draws, w) for w in (weight, weight**2)
    )
    found = intervals.compute_rate_interval(
        intervals.compute_proportion(counts, "selection_rate", squares)
    )
    assert compute_coverage(found, truth) == pytest.approx(0.95, abs=0.015)


def test_undefined_rates_give_undefined_limits():
    groups = Proportion(np.array([0.5, np.nan]), np.array([10, np.nan]))
    assert np.isnan(intervals.compute_gap_interval(groups)).all()
    assert np.isnan(intervals.compute_rate_interval(groups[1])).all()
    assert np.isnan(intervals.compute_ratio_interval(make_proportion(0, 5), groups[1])).all()
