from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fairlab.core.rows import ColumnLayout, EncodedRows, InputTerm
from fairlab.stats.support import Support


def make_rows(term, values):
    return EncodedRows(ColumnLayout((term,)), np.arange(len(values)), (np.asarray(values),))


def pool_rows(rows):
    return Support.from_rows(rows).plan_pooling().apply(rows)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([5, 9, 5], {"a": 5, "b": 9, "c": 5}),
        ([4, 9, 5], {"b": 13, "c": 5}),
        ([4, 9, 1], {"b": 9, "(other)": 5}),
        ([0, 5, 9], {"b": 5, "c": 9}),
        ([1, 1, 1], {"(other)": 3}),
    ],
)
def test_rare_levels_are_pooled(counts, expected):
    pooled = pool_rows(make_rows(InputTerm("x", ("a", "b", "c")), np.repeat([0, 1, 2], counts)))
    levels = pooled.layout.terms[0].levels
    assert dict(zip(levels, np.bincount(pooled.inputs[0]), strict=True)) == expected


@pytest.mark.parametrize("count", [4, 5])
def test_numeric_column_is_constant_unless_five_rows_differ_from_mode(count):
    values = np.append(np.full(300, 7.0), np.arange(count))
    pooled = pool_rows(make_rows(InputTerm("x"), values))
    assert_array_equal(pooled.inputs[0], values if count == 5 else 7.0)


@pytest.mark.parametrize("count", [4, 5])
def test_missing_indicator_requires_five_rows(count):
    values = np.append(np.full(count, np.nan), np.arange(11.0))
    pooled = pool_rows(make_rows(InputTerm("x", has_missing=True), values))
    assert pooled.layout.terms[0].has_missing == (count == 5)
    assert_array_equal(pooled.inputs[0][:count], np.nan if count == 5 else 5.0)


@pytest.mark.parametrize(("weight_type", "level_count"), [("sampling", 1), ("frequency", 2)])
def test_only_frequency_weights_count_as_rows(weight_type, level_count):
    rows = make_rows(InputTerm("x", ("a", "b")), [0] * 9 + [1])
    layout = replace(rows.layout, weight="w", weight_type=weight_type)
    pooled = pool_rows(replace(rows, layout=layout, weight=np.full(10, 100.0)))
    assert len(pooled.layout.terms[0].levels) == level_count


@pytest.mark.parametrize("seed", range(30))
def test_pooling_is_independent_of_block_boundaries(seed):
    rng = np.random.default_rng(seed)
    values = rng.choice([1.0, 2.0, 3.0, np.nan], 40, p=[0.8, 0.05, 0.05, 0.1])
    rows = make_rows(InputTerm("x", has_missing=True), values)
    boundary = rng.integers(41)
    head, tail = (Support.from_rows(rows.take(s)) for s in (slice(boundary), slice(boundary, 40)))
    assert_allclose((head + tail).plan_pooling().apply(rows).inputs, pool_rows(rows).inputs)
