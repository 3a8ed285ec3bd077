"""The `--header-row` flag."""

import json

import pytest

AUDIT = "audit --data data.csv --protected sex --prediction hired --out out"


@pytest.fixture(autouse=True)
def data_file(here):
    """A file with its header on line 4, under two rows of data and a blank line."""
    rows = "F,1\nM,1\nF,0\nM,1\n" * 20
    (here / "data.csv").write_text(f"F,1\nM,0\n\nsex,hired\n{rows}")


def test_header_row_counts_blank_lines_and_skips_lines_above(cli, here):
    cli(f"{AUDIT} --header-row 4")
    record = json.loads((here / "out" / "manifest.json").read_text())
    assert record["rows_read"] == 80
    assert record["inferred"]["skipped_lines"] == [1, 2]


@pytest.mark.parametrize("line", [3, 999])
def test_header_row_raises_if_line_is_blank_or_absent(cli, line):
    assert f"line {line}" in cli(f"{AUDIT} --header-row {line}", status=2).output


def test_header_row_raises_if_no_data_follows(cli):
    assert "no rows" in cli(f"{AUDIT} --header-row 84", status=2).output


@pytest.mark.parametrize("units", [",-,,-,-,", "-,years,-,EUR,EUR,-"])
def test_units_row_with_dashes_is_skipped(dataset, loans, units):
    header, rows = loans.to_csv(index=False).split("\n", 1)
    record = dataset(f"{header}\n{units}\n{rows}", protected="sex").record
    assert record.rows_read == len(loans)
    assert record.inferred["skipped_lines"] == [2]
