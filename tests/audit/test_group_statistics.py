from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fairlab.audit.group_statistics import GroupStatistics


@given(cuts=st.lists(st.integers(0, 200), max_size=5), offset=st.sampled_from([0.0, 1e9]))
def test_block_statistics_sum_to_full_statistics_at_any_score_offset(cuts, offset):
    rng = np.random.default_rng(0)
    group, (target, decision) = np.sort(rng.integers(3, size=200)), rng.random((2, 200)) < 0.5
    score, weight = rng.normal(offset, 1, 200), np.append(rng.integers(1, 4, 199), 0.5)
    blocks = [slice(*ends) for ends in pairwise([0, *sorted(cuts), 200])]
    total = reduce(
        add,
        [
            GroupStatistics.from_arrays(group[b], 4, target[b], decision[b], score[b], weight[b])
            for b in blocks
        ],
    )
    assert_array_equal(total.row_count, np.bincount(group, minlength=4))
    for code in range(3):
        scores, w = score[group == code] - offset, weight[group == code]
        mean = np.average(scores, weights=w)
        assert_allclose(
            total.score.centered_mean[code] + (total.score.offset - offset), mean, atol=1e-13
        )
        assert_allclose(total.score.scatter[code], w @ (scores - mean) ** 2, rtol=1e-12)
        assert total.cell_squared_weights[code].sum() == w @ w
