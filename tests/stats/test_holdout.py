import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fairlab.stats.holdout import select_holdout_mask

shares = st.floats(0, 0.999)


@given(shares, st.integers(1, 3000), st.integers(0, 2**31 - 1))
def test_selected_count_is_within_two_rows_of_share(share, count, seed):
    assert abs(select_holdout_mask(np.arange(count), share, seed).sum() - share * count) <= 2


@given(shares)
def test_selection_depends_only_on_row_index(share):
    positions = 10**10 + np.arange(500)
    some = np.random.default_rng(0).permutation(500)[:100]
    assert_array_equal(
        select_holdout_mask(positions[some], share, 7),
        select_holdout_mask(positions, share, 7)[some],
    )


def test_selection_is_uniform_and_independent_across_seeds():
    holdout = select_holdout_mask(np.arange(100_000), 0.25, 0)
    assert np.abs(holdout.reshape(-1, 4).mean(axis=0) - 0.25).max() < 0.01
    assert abs((holdout & select_holdout_mask(np.arange(100_000), 0.25, 1)).mean() - 0.0625) < 0.005
