"""A table read in blocks gives what it gives when read whole."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fairlab.core.parallel import ExecutionContext, sum_in_order
from fairlab.data.dataset import Dataset
from fairlab.data.readers.source import DataSource
from fairlab.spec.load import build_spec
from fairlab.stats.moments import CodedColumn, Moments


@given(st.integers(0, 999), st.lists(st.integers(0, 200), max_size=5))
def test_merged_moments_are_those_of_the_dense_design(seed, cuts):
    random = np.random.default_rng(seed)
    x, codes, weight = (
        random.normal(size=200),
        random.integers(3, size=(2, 200)),
        random.random(200),
    )
    edges = [0, *sorted(cuts), 200]
    merged = sum_in_order(
        [
            Moments.from_columns(
                [
                    CodedColumn(codes[0, row_slice], 3),
                    x[row_slice],
                    CodedColumn(codes[1, row_slice], 3),
                ],
                weight[row_slice],
            )
            for row_slice in map(slice, edges, edges[1:])
        ]
    )
    design = np.column_stack([np.eye(3)[codes[0]], x, np.eye(3)[codes[1]]])
    assert_allclose(merged.mean, np.average(design, axis=0, weights=weight), atol=1e-13)
    expected = np.cov(design.T, aweights=weight, bias=True)
    assert_allclose(merged.scatter / merged.weight, expected, atol=1e-13)


def test_merged_variance_is_accurate_at_a_large_offset():
    x = 1e9 + np.random.default_rng(0).normal(size=20_000)
    merged = sum_in_order([Moments.from_columns([block]) for block in np.split(x, 40)])
    exact = [Fraction(value) for value in x]
    variance = (sum(v * v for v in exact) - sum(exact) ** 2 / len(x)) / (len(x) - 1)
    assert merged.covariance[0, 0] == pytest.approx(float(variance), rel=1e-13)


LAST_BLOCK_CHANGES = {
    "nothing": lambda table: table,
    "level": lambda table: table.assign(region=table.region.where(table.index < 390, "Atlantis")),
    "group": lambda table: table.assign(sex=table.sex.where(table.index < 390, "Diverse")),
    "missing": lambda table: table.assign(age=table.age.where(table.index < 390)),
    "numbers": lambda table: table.assign(balance=table.balance.where(table.index > 300)),
    "labels": lambda table: table.assign(age=np.where(table.index < 150, table.age % 3, "3+")),
    "variation": lambda table: table.assign(age=np.where(table.index < 390, 1, 2)),
    "class": lambda table: table.sort_values("approved"),
    "decimals": lambda table: table.assign(age=[*["1,234"] * 399, "2,5"], income=1, balance=2),
}


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize("late", LAST_BLOCK_CHANGES)
def test_streamed_result_equals_single_block_result(loans, small_blocks, late, jobs):
    source = DataSource("data.csv", LAST_BLOCK_CHANGES[late](loans).to_csv(index=False).encode())
    spec = build_spec({"task": "proxy", "protected": "sex"}, needs_file=False)

    def read_dataset():
        dataset = Dataset(spec, [source], source.name, ExecutionContext(jobs))
        return dataset, *dataset.map_reduce(lambda rows: (Moments.from_rows(rows, [rows.y]), 1))

    whole, expected, single_block_count = read_dataset()
    small_blocks()
    streamed, moments, block_count = read_dataset()
    assert single_block_count == 1 and block_count > 3
    assert (streamed.layout, streamed.record) == (whole.layout, whole.record)
    assert_allclose(moments.mean, expected.mean, rtol=1e-12)
    scale = np.sqrt(np.outer(*[expected.scatter.diagonal()] * 2))
    assert_allclose(moments.scatter / scale, expected.scatter / scale, atol=1e-12)
