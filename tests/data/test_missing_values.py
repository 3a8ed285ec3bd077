"""Stated missing values: storage types, `COLUMN=TEXT` entries, and entries without a match."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fairlab.core.errors import InputError

OPTIONS = {"protected": "sex", "tag": "approved"}
IS_CODE = np.arange(400) % 10 == 9


def get_missing_counts(prepared):
    return prepared.record.inferred.get("missing_inputs", {})


def list_unmatched_notes(prepared):
    return [note for note in prepared.record.notes if "matches no cell" in note]


@pytest.mark.parametrize("options", [{}, {"categorical": "x"}], ids=["numeric", "categorical"])
@pytest.mark.parametrize(
    ("code", "convert"),
    [
        (999999.4, np.float32),
        (99999999, np.float32),
        (999999.4, np.float64),
        (-99, np.int8),
        (-99, lambda values: pd.array(values, "Int64")),
        (-99.5, pd.Categorical),
        (999999.4, lambda values: pd.Categorical(np.float32(values))),
        (-99.5, lambda values: [f"{value:.2f}" for value in values]),
        (-9999, lambda values: pd.Categorical([f"{value:,}" for value in values])),
    ],
)
def test_missing_value_matches_in_every_storage_type(loans, dataset, code, convert, options):
    table = loans.assign(x=convert(np.where(IS_CODE, code, loans.age % 7)))
    prepared = dataset(table, missing_values=[code], **OPTIONS, **options)
    assert get_missing_counts(prepared)["x"] == IS_CODE.sum()
    assert not list_unmatched_notes(prepared)


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(("name", "entry"), [("late", "Late=-9"), ("a=b", "a=b=-9")])
def test_scoped_missing_value_changes_one_column(
    loans, dataset, small_blocks, name, entry, streamed
):
    if streamed:
        small_blocks()
    values = np.where(IS_CODE, -9, loans.age)
    content = loans.assign(**{name: values, "change": values}).to_csv(index=False)
    *_, scoped, other = dataset(content, missing_values=[entry], **OPTIONS).load_rows().inputs
    assert_array_equal(np.isnan(scoped), IS_CODE)
    assert_array_equal(other, values)


def test_scoped_missing_value_keeps_default_markers_of_other_columns(loans, dataset):
    loans.loc[:3, "sex"] = "?"
    assert dataset(loans, missing_values=["age=30"], **OPTIONS).unknown_group_count == 4


@pytest.mark.parametrize("entry", ["9=refused", "region=9=refused"])
def test_missing_value_may_contain_an_equals_sign(loans, dataset, entry):
    loans.loc[IS_CODE, "region"] = "9=refused"
    prepared = dataset(loans, missing_values=[entry], **OPTIONS)
    assert get_missing_counts(prepared)["region"] == IS_CODE.sum()


def test_misspelled_column_raises(loans, dataset):
    with pytest.raises(InputError, match=r"no column 'incme'.*Did you mean 'income'"):
        dataset(loans, missing_values=["incme=-9"], **OPTIONS)


def test_entries_without_a_match_are_reported(loans, dataset):
    unmatched = ["-12345", "income=30", "<=0"]
    prepared = dataset(loans, missing_values=["age=30", *unmatched], **OPTIONS)
    assert [note.split("'")[1] for note in list_unmatched_notes(prepared)] == unmatched
