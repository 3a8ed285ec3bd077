from functools import reduce
from operator import add

import numpy as np
import pytest

from fairlab.core.rows import ColumnLayout, EncodedRows, InputTerm, RoleColumn
from fairlab.proxy_analysis.row_statistics import RowStatistics

LAYOUT = ColumnLayout(
    (InputTerm("x"),), None, (RoleColumn("group", ("a", "b", "rare")), RoleColumn("share"))
)


def make_rows(row_count):
    random = np.random.default_rng(0)
    row_index = np.arange(row_count)
    group = np.where(row_index % 1000 == 7, 2, row_index % 2)
    protected = (group, random.random(row_count))
    return EncodedRows(LAYOUT, row_index, (random.normal(size=row_count),), None, protected)


def test_sample_is_bounded_keeps_rare_groups_and_is_partition_invariant():
    rows = make_rows(200_000)
    full_sample = RowStatistics.from_rows(rows).sample
    blocks = (
        RowStatistics.from_rows(rows.take(slice(index, index + 7001)))
        for index in range(0, len(rows), 7001)
    )
    assert np.array_equal(reduce(add, blocks).sample.rows.row_index, full_sample.rows.row_index)
    assert len(full_sample.rows) < 20_000
    assert np.bincount(full_sample.get_group_sample(0).protected[0]) == pytest.approx(
        [3333, 3333, 200], abs=40
    )
    assert len(full_sample.get_group_sample(1)) == pytest.approx(10_000, abs=40)
