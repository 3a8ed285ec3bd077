"""The kind and role that each column is given."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fairlab.core.errors import InputError
from fairlab.data.inference.profile import MAX_LEVELS


@pytest.mark.parametrize(
    ("negative", "positive"),
    [("0", "1"), ("1", "2"), ("-1", "1"), ("no", "yes"), ("FALSE", "TRUE"), ("denied", "approved")],
)
def test_positive_label_is_inferred_and_reported(loans, dataset, negative, positive):
    table = loans.assign(approved=loans.approved.map({"no": negative, "yes": positive}))
    prepared = dataset(table.to_csv(index=False), protected="sex")
    assert_array_equal(prepared.load_rows().y, loans.approved == "yes")
    assert f"the last column; '{positive}' is positive" in prepared.record.target_note


def test_positive_value_binarizes_a_multiclass_target(loans, dataset):
    rows = dataset(loans, protected="sex", tag="region", positive="north").load_rows()
    assert_array_equal(rows.y, loans.region == "North")
    assert rows.layout.target.labels == ("not North", "North")


def test_rows_without_a_target_or_a_group_are_dropped_and_counted(loans, dataset):
    loans.loc[:2, "sex"], loans.loc[3, "sex"], loans.loc[4:5, "approved"] = None, "NA", "?"
    record = dataset(loans.to_csv(index=False), protected="sex").record
    assert record.dropped == {"missing protected sex": 4, "missing target approved": 2}
    assert list(record.group_sizes["sex"]) == ["Female", "Male"]


@pytest.mark.parametrize("labels", [["EU", "NA", "SA"], ["Hindu", "Jewish", "None"]])
def test_na_and_none_can_be_group_labels(loans, dataset, labels):
    table = loans.assign(sex=np.resize(labels, len(loans))).to_csv(index=False)
    assert list(dataset(table, protected="sex").record.group_sizes["sex"]) == labels


def test_missing_option_fills_drops_or_raises(loans, dataset):
    loans.loc[:9, "region"] = None
    rows = dataset(loans, protected="sex").load_rows()
    design = pd.DataFrame(
        rows.build_design_matrix(rows.compute_fill_values()), columns=rows.layout.columns
    )
    np.testing.assert_allclose(design["income"], loans.income.fillna(loans.income.mean()))
    assert_array_equal(design["income=(missing)"], loans.income.isna())
    assert_array_equal(design["region=(missing)"], loans.region.isna())
    assert dataset(loans, protected="sex", missing="drop").rows_used == len(loans.dropna())
    assert dataset(loans, protected="sex", missing="drop", data_headers="age").rows_used == 400
    with pytest.raises(InputError, match="'income' is missing in 3 rows"):
        dataset(loans, protected="sex", missing="error")


def test_stated_missing_value_becomes_nan(loans, dataset):
    table = loans.fillna(-999).to_csv(index=False)
    rows = dataset(table, protected="sex", data_headers="income", missing_values=[-999]).load_rows()
    assert_array_equal(rows.inputs[0], loans.income)


def test_omitted_columns_are_recorded_with_reasons(loans, dataset):
    row_count = len(loans)
    extra = {
        "customer_id": np.random.default_rng(0).permutation(row_count) * 7,
        "year": 2024,
        "nothing": None,
        "remark": [f"call {number} back" for number in range(row_count)],
        "born": np.resize(["31.01.1980", "01.02.1990"], row_count),
        "signed_date": np.resize([20240131, 20240201], row_count),
    }
    table = loans.assign(**extra).to_csv(index=False)
    assert dataset(table, protected="sex", tag="approved").record.inferred["left_out"] == {
        "customer_id": "row ids",
        "year": "constant",
        "nothing": "empty",
        "remark": "row ids or free text",
        "born": "dates",
        "signed_date": "dates",
    }
    with pytest.raises(InputError, match="'born' holds dates"):
        dataset(table, protected="sex", tag="approved", data_headers="age,born")


@pytest.mark.parametrize("name", ["zip", "ZIP Code", "PostalCode", "census_tract", "job_code"])
def test_code_columns_are_categorical_regardless_of_leading_zeros(loans, dataset, name):
    codes = np.resize(["94110", "00501", "02134"], len(loans))
    options = {"protected": "sex", "tag": "approved"}
    padded, bare = (loans.assign(**{name: values}) for values in (codes, codes.astype(int)))
    for content in (padded.to_csv(index=False), bare.to_csv(index=False), bare):
        prepared = dataset(content, **options)
        assert_array_equal(prepared.load_rows().inputs[-1], np.resize([2, 0, 1], len(loans)))
        assert any("holds codes" in note for note in prepared.record.notes)
    assert dataset(bare, numeric=name, **options).layout.terms[-1].levels is None


@pytest.mark.parametrize("name", ["zip_income", "rent_by_zip_code", "lines of code", "contract"])
def test_quantity_with_a_code_word_in_its_name_is_numeric(loans, dataset, name):
    prepared = dataset(loans.rename(columns={"age": name}), protected="sex")
    assert name in prepared.record.inferred["numeric_inputs"]


def test_code_column_above_max_levels_is_omitted(loans, dataset):
    table = pd.concat([loans] * 10, ignore_index=True)
    table.insert(0, "zip", 10_000 + table.index % (MAX_LEVELS + 1))
    left_out = dataset(table, protected="sex").record.inferred["left_out"]
    assert left_out == {"zip": "too many different codes"}


def test_a_name_with_a_comma_can_be_listed(loans, dataset):
    table = loans.rename(columns={"income": "Income, gross"})
    layout = dataset(table, protected="sex", data_headers="age,income, gross").layout
    assert [term.name for term in layout.terms] == ["age", "Income, gross"]


def test_copies_of_target_and_protected_column_are_reported(loans, dataset):
    copies = {"paid_out": (loans.approved == "yes") * 100.0 + 5, "title": (loans.sex == "Male") + 1}
    notes = dataset(loans.assign(**copies), protected="sex", tag="approved").record.notes
    assert notes[0].startswith("The input 'title' is the protected column 'sex'")
    assert notes[1].startswith("Likely leak: the input 'paid_out'")
    assert sum("input '" in note for note in notes) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protected": "sexx"}, "no column 'sexx'. Did you mean 'sex'?"),
        ({"protected": "approved"}, "the last column, is also protected"),
        ({"protected": "age", "task": "classifier"}, "'age' holds quantities.*--bins"),
        ({"tag": "region"}, "'region' has 3 values.*--positive"),
        ({"tag": "region", "task": "strategic"}, "'region' should hold numbers.*--target"),
        ({"filters": [{"header": "sex", "values": ["Male"]}]}, "one group only"),
        ({"filters": [{"header": "approved", "values": ["no"]}]}, "one class only"),
        ({"filters": [{"header": "age", "range": {"gt": 0}}]}, r"400 by filter 1 \(age is above 0"),
        ({"sample_weight": "balance"}, "'balance' is negative"),
        ({"headers_operation": [{"header": "balance", "log": True}]}, "no finite result"),
    ],
)
def test_invalid_table_raises_with_its_cause(loans, dataset, options, message):
    with pytest.raises(InputError, match=message):
        dataset(loans, **{"protected": "sex", **options})


def test_too_many_levels_raises(dataset):
    codes = np.arange(4 * (MAX_LEVELS + 1)) % (MAX_LEVELS + 1)
    with pytest.raises(InputError, match="limit of 1,000 levels"):
        dataset(pd.DataFrame({"place": [f"p{code}" for code in codes], "y": codes}))
