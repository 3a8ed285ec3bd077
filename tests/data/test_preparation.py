"""Filters, remappings and operations, against the same steps in pandas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal


@pytest.mark.parametrize(
    ("rule", "dropped"),
    [
        ({"header": "region", "values": ["North"]}, "region == 'North'"),
        ({"header": "age", "values": ["30", 31]}, "age in (30, 31)"),
        ({"header": "income", "values": [""]}, "income != income"),
        ({"header": "age", "range": {"type": "or", "gt": 60, "lt": 25}}, "age > 60 or age < 25"),
        ({"header": "age", "range": {"type": "and", "gt": 25, "lt": 60}}, "25 < age < 60"),
        ({"header": "age", "range": {"type": "and", "lt": 40}}, "age < 40"),
        ({"header": "income", "values": [""], "range": {"gt": 5e4}}, "not income <= 5e4"),
    ],
)
def test_a_filter_drops_the_rows_that_match(loans, dataset, rule, dropped):
    prepared = dataset(loans.to_csv(index=False), protected="sex", filters=[rule])
    matching = loans.eval(dropped)
    assert_array_equal(prepared.load_rows().row_index, loans.index[~matching])
    assert list(prepared.record.dropped.values()) == [matching.sum()]


def test_a_filter_that_matches_nothing_is_noted(loans, dataset):
    record = dataset(loans, protected="sex", filters=[{"header": "age", "values": [5]}]).record
    assert "No row matched filter 1 (age is 5)." in record.notes


def test_filters_precede_remaps_and_unmapped_values_are_counted(loans, dataset):
    prepared = dataset(
        loans,
        protected="sex",
        data_headers="region",
        filters=[{"header": "age", "range": {"gt": 60}}],
        headers_integer_values=[{"header": "region", "North": 4, "East coast": 2}],
        headers_operation=[{"header": "region", "divide": 2}],
    )
    young = loans.query("age <= 60")
    expected = young.region.map({"North": 2, "East coast": 1})
    assert_array_equal(prepared.load_rows().inputs[0], expected.dropna())
    assert prepared.record.dropped == {
        "filter 1 (age is above 60)": len(loans) - len(young),
        "unmapped region: 'Zürich'": expected.isna().sum(),
    }


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    ("operation", "formula"),
    [
        ({"divide": 1000}, "income / 1000"),
        ({"divide": "age"}, "income / age"),
        ({"multiply": "age"}, "income * age"),
        ({"add": -5}, "income - 5"),
        ({"subtract": "balance"}, "income - balance"),
        ({"log": True}, "log(income)"),
        ({"standardize": True}, "(income - income.mean()) / income.std()"),
        ({"at_least": 40000}, "(income >= 40000) + 0 * income"),
    ],
)
def test_an_operation_computes_its_formula(
    loans, dataset, small_blocks, operation, formula, streamed
):
    if streamed:
        small_blocks()
    step = {"header": "income", "as": "new", **operation}
    options = {"protected": "sex", "data_headers": "new,income", "headers_operation": [step]}
    new, untouched = dataset(loans.to_csv(index=False), **options).load_rows().inputs
    assert_allclose(new, loans.eval(formula, engine="python"), rtol=1e-12, atol=1e-13)
    assert_array_equal(untouched, loans.income)


@pytest.mark.parametrize(("bins", "edges"), [([25, 60], [25, 60]), (2, [48.5])])
def test_bins_make_ordered_groups(loans, dataset, bins, edges):
    rows = dataset(
        loans, protected="age", headers_operation=[{"header": "age", "bins": bins}]
    ).load_rows()
    expected = pd.cut(loans.age, [-np.inf, *edges, np.inf], right=False, labels=False)
    assert_array_equal(rows.protected[0], expected)
    assert rows.layout.protected[0].labels[0] == f"under {edges[0]}"


def test_source_of_a_computed_target_is_not_a_default_input(loans, dataset):
    step = {"header": "balance", "at_least": 0, "as": "solvent"}
    layout = dataset(loans, protected="sex", tag="solvent", headers_operation=[step]).layout
    assert "balance" not in layout.columns and "age" in layout.columns


@pytest.mark.parametrize("label", ["1", "yes"])
@pytest.mark.parametrize(
    ("mapping", "expected"),
    [
        ({}, [1, np.nan, np.nan, 1]),
        ({"": 0}, [1, 0, 1]),
        ({"": 0, " ": 2}, [1, 0, 2, 1]),
        ({" ": 2, "": 0}, [1, 0, 2, 1]),
    ],
)
def test_empty_label_does_not_remap_a_cell_of_spaces(dataset, label, mapping, expected):
    content = f"x,z,y\n{label},1,3\n,2,1\n  ,3,4\n{label},4,2\n"
    prepared = dataset(content, headers_integer_values=[{"header": "x", label: 1, **mapping}])
    assert_array_equal(prepared.load_rows().inputs[0], expected)
    assert prepared.record.dropped == ({} if len(expected) == 4 else {"unmapped x: ' '": 1})


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_standardize_ignores_the_scale_of_sampling_weights(loans, dataset, scale):
    operations = [{"header": "balance", "standardize": True}]
    options = {"protected": "sex", "tag": "approved", "data_headers": "balance"}
    table = loans.assign(weight=loans.age * scale)
    rows = dataset(
        table, sample_weight="weight", headers_operation=operations, **options
    ).load_rows()
    variance = np.cov(rows.inputs[0], aweights=loans.age, bias=True)
    assert_allclose(variance, 1 - 1 / len(loans))


def test_audit_keeps_rows_without_a_target(loans, dataset):
    loans["decision"] = loans.approved
    loans.loc[:9, "approved"] = None
    options = {"task": "audit", "protected": "sex", "prediction": "decision", "tag": "approved"}
    assert dataset(loans, **options).rows_used == len(loans)
