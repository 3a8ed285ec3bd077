"""Every supported format and dialect of a table yields the same values."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fairlab.core.errors import InputError

EUROPEAN = str.maketrans(",.", ".,")


def format_csv(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


def format_column(table, column, form):
    return table.assign(**{column: table[column].map(form, na_action="ignore")})


def write_bytes(write):
    content = io.BytesIO()
    write(content)
    return content.getvalue()


def build_workbook(**sheets):
    def write(content):
        with pd.ExcelWriter(content, engine="openpyxl") as book:
            for name, (table, row) in sheets.items():
                table.to_excel(book, sheet_name=name, index=False, startrow=row)
                if row:
                    book.sheets[name]["A1"] = "Loans of the year"

    return write_bytes(write)


FORMS = {
    "semicolons": lambda t: format_csv(t, sep=";"),
    "tabs": lambda t: format_csv(t, sep="\t"),
    "pipes": lambda t: format_csv(t, sep="|"),
    "spaces": lambda t: format_csv(t, sep=" ", na_rep="NA"),
    "stated separator": lambda t: "sep=;\n" + format_csv(t, sep=";"),
    "all quoted": lambda t: format_csv(t, quoting=csv.QUOTE_ALL),
    "padded": lambda t: format_csv(t).replace(",", " , "),
    "padded and quoted": lambda t: format_csv(t, quoting=csv.QUOTE_NONNUMERIC).replace(",", ", "),
    "decimal commas": lambda t: format_csv(t, sep=";", decimal=","),
    "thousands commas": lambda t: format_csv(format_column(t, "income", "{:,.2f}".format)),
    "thousands points": lambda t: format_csv(
        format_column(t, "income", lambda v: f"{v:,.2f} €".translate(EUROPEAN)),
        sep=";",
        decimal=",",
    ),
    "dollars": lambda t: format_csv(format_column(t, "income", "${:,.2f}".format)),
    "percent": lambda t: format_csv(format_column(t, "age", "{}%".format)),
    "brackets": lambda t: format_csv(
        format_column(t, "balance", lambda v: f"({-v})" if v < 0 else v)
    ),
    "question marks": lambda t: format_csv(t, na_rep="?"),
    "None": lambda t: format_csv(t, na_rep="None"),
    "BOM": lambda t: format_csv(t).encode("utf-8-sig"),
    "UTF-16": lambda t: format_csv(t, sep="\t").encode("utf-16"),
    "cp1252": lambda t: format_csv(t).encode("cp1252"),
    "CRLF": lambda t: format_csv(t).replace("\n", "\r\n"),
    "CR": lambda t: format_csv(t).replace("\n", "\r"),
    "blank rows": lambda t: "\n" + format_csv(t).replace("\n", "\n\n , ,,,,\n", 9) + ",,,,,\n",
    "title": lambda t: "Loans of the year\nExported on 2024-01-31,,,,,\n\n" + format_csv(t),
    "second header": lambda t: "X1,X2,X3,X4,X5,Y\n" + format_csv(t),
    "units": lambda t: format_csv(t).replace("\n", "\n,years,,EUR,EUR,\n", 1),
    "totals": lambda t: format_csv(t) + "Total,19000,,1e7,5,\n",
    "index": lambda t: t.to_csv(),
    "empty last column": lambda t: format_csv(t).replace("\n", ",\n"),
    "equal copies": lambda t: format_csv(pd.concat([t.iloc[:, :-1], t.age, t.approved], axis=1)),
    "ids and dates": lambda t: format_csv(
        t.assign(id=range(len(t)), day=pd.date_range("2024-01-01", periods=len(t)))[
            ["id", "day", *t]
        ]
    ),
    "spellings": lambda t: (
        format_csv(t).replace("\nMale", "\n male", 3).replace("yes\n", "YES\n", 2)
    ),
    "gzip": lambda t: gzip.compress(format_csv(t).encode()),
    "xlsx": lambda t: build_workbook(Loans=(t, 0)),
    "xlsx with a title": lambda t: build_workbook(Notes=(t[["region"]], 0), Loans=(t, 2)),
    "parquet": lambda t: write_bytes(t.astype({"region": "category"}).to_parquet),
    "data frame": lambda t: t.astype({"sex": object, "age": "Int64"}),
}


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("form", FORMS)
def test_each_format_round_trips(loans, dataset, small_blocks, form, streamed):
    if streamed:
        small_blocks()
    rows = dataset(FORMS[form](loans), protected="SEX").load_rows()
    assert [term.name for term in rows.layout.terms] == ["age", "region", "income", "balance"]
    for term, values in zip(rows.layout.terms, rows.inputs, strict=True):
        assert_array_equal(
            np.array(term.levels)[values] if term.levels else values, loans[term.name]
        )
    assert_array_equal(np.array(rows.layout.protected[0].labels)[rows.protected[0]], loans.sex)
    assert_array_equal(rows.y, loans.approved == "yes")


def test_record_lists_inferred_dialect(loans, dataset):
    content = "Loans\n" + format_csv(loans, sep=";", decimal=",").replace("\nMale", "\nmale ", 1)
    record = dataset(content.encode("cp1252"), protected="sex").record
    form = {"encoding": "cp1252", "delimiter": ";", "decimal": ",", "header_row": 2}
    assert form.items() <= record.inferred.items()
    assert "In 'sex', spellings of one label were merged: 'male' as 'Male'." in record.notes


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.floats(-1e15, 1e15), min_size=3, max_size=30, unique=True),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", ".")]),
)
def test_numbers_round_trip_exactly(dataset, numbers, dialect):
    table = pd.DataFrame({"x": [0.5, *numbers], "y": range(len(numbers) + 1)})
    rows = dataset(
        format_csv(table, sep=dialect[0], decimal=dialect[1]), data_headers="x", tag="y"
    ).load_rows()
    assert_array_equal(rows.inputs[0], table.x)


@pytest.mark.parametrize(("decimal", "first"), [(".", 1234), (",", 1.234)])
def test_ambiguous_decimal_mark_requires_option(dataset, decimal, first):
    content = "x;y\n1,234;1\n2,500;2\n7,125;4\n"
    with pytest.raises(InputError, match=r"'x' has numbers such as '1,234'.*--decimal"):
        dataset(content)
    assert dataset(content, read={"decimal": decimal}).load_rows().inputs[0][0] == first


def test_missing_header_requires_option(loans, dataset):
    content = format_csv(loans, header=False)
    with pytest.raises(InputError, match="--no-header"):
        dataset(content, protected="1")
    assert dataset(content, protected="1", read={"header_row": 0}).rows_used == len(loans)


def test_vertically_merged_cell_fills_its_rows(loans, dataset):
    table = loans.sort_values("sex").set_index(["sex", "age"])
    record = dataset(write_bytes(table.to_excel), protected="sex").record
    assert record.group_sizes["sex"] == loans.sex.value_counts().to_dict()


def test_workbook_error_cell_raises_with_its_row(loans, dataset):
    table = loans.astype({"age": object})
    table.loc[2, "age"] = "#DIV/0!"
    with pytest.raises(InputError, match=r"'#DIV/0!' \(data row 3\)"):
        dataset(build_workbook(Loans=(table, 0)), protected="sex")


def test_two_matching_sheets_require_sheet_option(loans, dataset):
    content = build_workbook(Old=(loans[:50], 0), New=(loans, 0))
    with pytest.raises(InputError, match=r"'Old', 'New'.*--sheet"):
        dataset(content, protected="sex")
    assert dataset(content, protected="sex", read={"sheet": "old"}).rows_used == 50


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    ("last_line", "message"),
    [
        ("Male,30,North,1,2", "line 402: this row has 5 cells where 6"),
        ("Male,30,North,1,2,yes,3", "line 402: this row has 7 cells where 6"),
        ('Male,30,North,1,2,"yes\nMale,30,North,1,2,no', "line 402: a cell opens a double quote"),
        ("Male,thirty,North,1,2,yes", r"'age' should hold numbers.*'thirty' \(data row 401\)"),
        ("Male,30,North,inf,2,yes", r"'income' is infinite.*data row 401"),
        ("Male,30,North,12%,2,yes", r"'income' should hold numbers of one form.*'12%'"),
    ],
)
def test_invalid_line_raises_with_its_location(
    loans, dataset, small_blocks, streamed, last_line, message
):
    if streamed:
        small_blocks()
    with pytest.raises(InputError, match=message):
        dataset(f"{format_csv(loans)}{last_line}\n", protected="sex")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf\r\n", "is empty"),
        (b"a,b,c\n", "a header but no rows"),
        (gzip.compress(b"a,b\n1,2\n" * 99)[:-20], "Cannot read"),
        (b"PAR1 cut short", "Cannot read"),
        (b"PK\x03\x04 cut short", "cannot be read as a workbook"),
    ],
)
def test_file_without_table_raises(dataset, content, message):
    with pytest.raises(InputError, match=message):
        dataset(content)


def test_differing_duplicate_columns_raise_only_if_used(dataset):
    content = "a,b,a,y\n1,5,1,1\n2,7,3,2\n3,6,3,4\n"
    with pytest.raises(InputError, match=r"Duplicate column name 'a': .*data row 2"):
        dataset(content)
    assert dataset(content, drop="a").layout.columns == ("b",)
