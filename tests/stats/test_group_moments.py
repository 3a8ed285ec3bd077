"""Moments by group, and the choice of the groups to compare."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from fairlab.stats.grouping import select_compared_groups
from fairlab.stats.moments import GroupMoments


def test_merged_moments_match_numpy_at_large_offset():
    random = np.random.default_rng(0)
    deviations = random.integers(-50, 50, 900) / 8
    groups = np.sort(random.integers(0, 3, 900))
    weight = random.random(900)
    blocks = [
        GroupMoments.from_values(1e9 + deviations[rows], groups[rows], 3, weight[rows])
        for rows in np.split(np.arange(900), [0, 100, 500])
    ]
    merged = sum(blocks[1:], blocks[0])
    for group in range(3):
        values = deviations[groups == group]
        weights = weight[groups == group]
        mean = np.average(values, weights=weights)
        assert_allclose(merged.centered_mean[group] + (merged.offset - 1e9), mean, atol=1e-12)
        assert_allclose(merged.scatter[group], weights @ (values - mean) ** 2, rtol=1e-12)


def test_small_groups_are_compared_only_if_fewer_than_two_are_large():
    sizes = np.array([[40, 40, 9, 0], [40, 9, 9, 2], [40, 2, 0, 0]])
    compared = select_compared_groups(sizes >= 30, sizes >= 5, sizes > 0)
    assert_array_equal(compared, [[1, 1, 0, 0], [1, 1, 1, 0], [1, 1, 0, 0]])
