"""Exposures, group probabilities and a job's auxiliary columns."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fairlab.core.errors import InputError
from fairlab.core.parallel import ExecutionContext
from fairlab.data.dataset import Dataset
from fairlab.data.readers.source import DataSource
from fairlab.spec.load import build_spec
from fairlab.spec.requirements import AuxiliaryColumn, ColumnRequirements
from fairlab.stats.membership import GroupMembership

NAMES = ["a", "b", "c"]


@pytest.fixture(params=["whole", "streamed"])
def read_table(request, small_blocks, dataset):
    if request.param == "streamed":
        small_blocks()
    return lambda table, **options: dataset(table.to_csv(index=False), task="proxy", **options)


@pytest.fixture
def estimates():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.dirichlet([1, 1, 1], 300), columns=NAMES)
    return table.assign(x=random.normal(size=300), y=random.normal(size=300))


@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.parametrize("names", [NAMES, NAMES[:2]])
def test_percentages_and_remainder_give_same_probabilities(read_table, estimates, scale, names):
    table = estimates[[*names, "x", "y"]].assign(**{n: estimates[n] * scale for n in names})
    dataset = read_table(table, group_probabilities=names)
    rows = dataset.load_rows()
    assert [term.name for term in rows.layout.terms] == ["x"]
    assert_allclose(rows.protected[0], estimates[NAMES], atol=1e-12)
    (sizes,) = dataset.record.group_sizes.values()
    assert list(sizes) == [*names, "(other)"][:3]
    assert list(sizes.values()) == estimates[NAMES].sum().round().tolist()


def test_rounded_probabilities_need_no_remainder(read_table, estimates):
    rows = read_table(estimates.round(2), group_probabilities=NAMES).load_rows()
    assert rows.layout.protected[0].labels == tuple(NAMES)
    assert_allclose(rows.protected[0].sum(axis=1), 1)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([0.6, 0.5, 0.2], "sum to as much as 1.3"),
        ([0, 0, 0], "as little as 0 in 1 row"),
        ([60, 30, 10], "sum to 100 in most rows|as little as 1 in 299 rows"),
        ([-0.1, 0.6, 0.5], "'a' is negative"),
    ],
)
def test_invalid_probabilities_raise(read_table, estimates, values, message):
    estimates.loc[250, NAMES] = values
    with pytest.raises(InputError, match=message):
        read_table(estimates, group_probabilities=NAMES)


def test_blank_probabilities_are_unknown_group(read_table, estimates):
    estimates.loc[250:252, NAMES] = np.nan
    assert read_table(estimates, group_probabilities=NAMES).unknown_group_count == 3


def test_labels_and_indicator_probabilities_have_same_sums():
    random = np.random.default_rng(0)
    labels = GroupMembership(random.integers(-1, 3, 50), 3)
    weights = random.random(50)
    expected = [weights[labels.values == group].sum() for group in range(3)]
    assert_allclose(labels.sum_by_group(weights), expected)
    assert_allclose(GroupMembership(labels.to_matrix(), 3).sum_by_group(weights), expected)


def test_zero_exposure_is_dropped_and_counted(read_table, loans):
    loans.insert(0, "years", np.where(loans.index % 100, 0.5, 0))
    dataset = read_table(loans, protected="sex", tag="age", exposure="Years")
    rows = dataset.load_rows().divide_by_exposure()
    assert dataset.record.dropped == {"zero exposure years": 4}
    assert "years" not in [term.name for term in rows.layout.terms]
    assert_array_equal(rows.y, loans.age[loans.years > 0] * 2)
    assert_array_equal(rows.weight, 0.5)


def test_auxiliary_columns_are_encoded_and_are_not_inputs(loans):
    loans.loc[:1, "region"] = None
    auxiliary = (AuxiliaryColumn("Region", "by", True), AuxiliaryColumn("income", "incumbent"))
    spec = build_spec({"protected": "sex"}, needs_file=False)
    spec = replace(spec, columns=ColumnRequirements(auxiliary=auxiliary))
    rows = Dataset(spec, [DataSource("loans", loans)], "loans", ExecutionContext()).load_rows()
    expected = loans.dropna(subset="income")
    assert [term.name for term in rows.layout.terms] == ["age", "balance"]
    labels = np.array(rows.layout.auxiliary[0].labels)
    assert_array_equal(labels[rows.auxiliary[0]], expected.region.fillna("(missing)"))
    assert_array_equal(rows.auxiliary[1], expected.income)
