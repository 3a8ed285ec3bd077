import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fairlab.strategic.game.population import SparseColumn
from fairlab.strategic.game.tails import ColumnTails
from tests.strategic.random_games import make_random_game


@pytest.mark.parametrize("is_upper", [False, True])
@pytest.mark.parametrize("tail_size", [0, 8, 24])
def test_indexed_rows_equal_those_of_a_scan(is_upper, tail_size):
    rows = make_random_game(0, size=100).rows
    rows.inputs[2][10:] = np.nan  # fewer known values than the longest tail
    tails = ColumnTails(rows, tail_size)
    for index, values in enumerate(rows.inputs[:3]):
        for threshold in (-np.inf, *values[~np.isnan(values)], np.inf):
            indices, found = tails.find_rows_beyond(index, threshold, is_upper)
            expected = np.flatnonzero(values > threshold if is_upper else values < threshold)
            assert_array_equal(np.sort(indices), expected)
            assert_array_equal(found, values[indices])


@pytest.mark.parametrize("column_count", [1, 3])
@pytest.mark.parametrize("nonzero_count", [0, 3, 50])
def test_extended_statistics_equal_dense_covariance(column_count, nonzero_count):
    game = make_random_game(2)
    columns = [
        SparseColumn(game.rng.normal(size=nonzero_count), game.rng.permutation(60)[:nonzero_count])
        for _ in range(column_count)
    ]
    dense = np.column_stack([game.build_design(), game.rows.y, *(c.to_dense(60) for c in columns)])
    mean, covariance = game.population.extend_statistics(columns)
    assert_allclose(mean, game.compute_mean(dense), atol=1e-12)
    assert_allclose(covariance, np.cov(dense.T, aweights=game.rows.weight, ddof=0), atol=1e-8)
