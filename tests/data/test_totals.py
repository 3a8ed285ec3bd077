"""Rows of totals are reported with their line, and ordinary rows never are."""

import io

import numpy as np
import pandas as pd
import pytest

from fairlab.core.errors import InputError
from fairlab.data.preprocessing.totals import find_total_row, summarize_block

NUMERIC_COLUMNS = ["age", "income", "balance"]


def make_total(table, label):
    sums = table[NUMERIC_COLUMNS].sum().round(2).to_dict()
    return pd.DataFrame([{"region": label, "sex": "Male", **sums, "approved": "yes"}])


def insert_totals(table, group_size, label="", above=False):
    parts = []
    for start in range(0, len(table), group_size):
        group = table[start : start + group_size]
        pair = [make_total(group, label), group]
        parts += pair if above else pair[::-1]
    return pd.concat(parts)[make_total(table, label).columns]


def detect_total(columns, block_rows=10**6):
    matrix = np.column_stack(columns).astype(float)
    blocks = []
    for start in range(0, len(matrix), block_rows):
        block = matrix[start : start + block_rows]
        numbers = {str(index): column for index, column in enumerate(block.T)}
        blocks.append(summarize_block(start, numbers, np.ones(len(block), bool), {}))
    return find_total_row(blocks)


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("label", ["", "Summe", "All staff"])
@pytest.mark.parametrize("above", [False, True], ids=["below", "above"])
@pytest.mark.parametrize("group_size", [400, 150, 8])
def test_error_names_line_of_a_total(
    loans, dataset, small_blocks, group_size, above, label, streamed
):
    if streamed:
        small_blocks()
    table = insert_totals(loans, group_size, label, above)
    with pytest.raises(InputError, match=r"line \d+: this is a row of totals") as raised:
        dataset(table.to_csv(index=False), protected="sex")
    line = int(str(raised.value).split("line ")[1].split(":")[0])
    assert table.region.iloc[line - 2] == label


def test_line_counts_titles_blank_rows_and_multiline_cells(loans, dataset):
    loans.loc[3, "region"] = "North\nend"
    content = insert_totals(loans, 400, "Summe").to_csv(index=False)
    content = "Loans\n" + content.replace("\nSumme", "\n\n,,,,,\nSumme")
    with pytest.raises(InputError, match=r"line 406: .* sums the 400 adjacent rows"):
        dataset(content, protected="sex")


def test_error_names_row_of_a_workbook(loans, dataset):
    insert_totals(loans, 200).to_excel(content := io.BytesIO(), index=False, startrow=2)
    with pytest.raises(InputError, match="line 204: this is a row of totals"):
        dataset(content.getvalue(), protected="sex")


def test_error_names_data_row_of_a_data_frame(loans, dataset):
    with pytest.raises(InputError, match="data row 401: this is a row of totals"):
        dataset(insert_totals(loans, 400), protected="sex")


def test_subtotal_label_needs_no_numeric_column(dataset):
    content = "team,sex,hired\n" + "a,F,yes\na,M,no\n" * 3 + "Subtotal,F,no\nb,M,yes\n"
    with pytest.raises(InputError, match="line 8: this is a row of totals"):
        dataset(content, task="audit", protected="sex", prediction="hired")


def test_filter_or_no_totals_option_resolves_the_error(loans, dataset):
    content = insert_totals(loans, 150, "Subtotal").to_csv(index=False)
    filters = [{"header": "region", "values": ["Subtotal"]}]
    assert dataset(content, protected="sex", filters=filters).rows_used == 400
    assert dataset(content, protected="sex", read={"no_totals": True}).rows_used == 403


def test_total_of_unrounded_values_is_detected():
    values = np.random.default_rng(0).lognormal(3, 0.3, 300)
    row = detect_total([np.append(values, values.sum()).round(2)], block_rows=70)
    assert (row.row_index, row.run_length) == (300, 300)


def test_regular_series_are_not_totals():
    steps = np.arange(1.0, 41)
    for columns in (
        [np.append(1, 2 ** (steps - 1)) * 1.37],
        [2**steps, 2**-steps],
        [steps, steps * np.pi, (steps * np.e).round(2), steps * 1000],
        [np.random.default_rng(0).random(40).cumsum()],
        [np.tile([99999, 0, 0, 0], 10)],
    ):
        assert detect_total(columns) is None
        assert detect_total([column[::-1] for column in columns]) is None


@pytest.mark.parametrize("row_count", [6, 40, 1000])
def test_random_columns_are_not_totals(row_count):
    random = np.random.default_rng(row_count)
    for _ in range(40):
        columns = [
            random.poisson(0.3, row_count),
            random.zipf(2, row_count),
            random.normal(size=row_count).round(2),
            random.lognormal(6, 1.5, row_count).round(2) * (random.random(row_count) < 0.2),
        ]
        assert detect_total(columns) is None
        assert all(detect_total([column]) is None for column in columns)
