"""Encodings, limits, and rows that resemble headings or comments."""

import csv
import gzip
import subprocess
import sys

import pyarrow as pa
import pytest

from fairlab.core.errors import InputError
from fairlab.data.readers.delimited import DelimitedTable
from fairlab.spec.types import ReadSpec

HEADER = "name,age,bmi,region,cost\n"
ROWS = "".join(f"p{n},{20 + n},{25 + n % 4},{'NS'[n % 2]},{100 + n % 7}\n" for n in range(30))
HIRES = "race,hired\n" + "Métis,1\nWhite,1\nMétis,0\nWhite,0\n" * 50
AUDIT = {"task": "audit", "protected": "race", "prediction": "hired"}


def open_text(text, **options):
    content = text.encode()
    read = ReadSpec(**options)
    return DelimitedTable("data.csv", lambda: pa.BufferReader(content), len(content), read, ())


def read_first_column(text, **options):
    return [
        cell for (block,) in open_text(text, **options).iter_blocks([0]) for cell in block.tolist()
    ]


@pytest.mark.parametrize("header", [HEADER, HEADER.removeprefix("name")])
@pytest.mark.parametrize(
    "row", ["Ann,unknown,refused,East,pending", "Name,Years old,Mass,Area,Fee"]
)
def test_ambiguous_first_row_raises_until_header_row_is_given(header, row):
    content = f"{header}{row}\n{ROWS}"
    with pytest.raises(InputError, match=r"line 2: this row has text.*--header-row 1"):
        open_text(content)
    assert len(read_first_column(content, header_row=1)) == 31


@pytest.mark.parametrize(
    "rows",
    [
        ",years,kg/m2,,EUR\n",
        "(text),(whole years),[index],(area),(net)\n",
        "Who?,How old?,Mass?,Where?,Fee?\n" + ",".join(['"{""ImportId"":""Q""}"'] * 5) + "\n",
    ],
)
def test_units_and_survey_metadata_are_skipped(rows):
    assert read_first_column(HEADER + rows + ROWS) == [f"p{n}" for n in range(30)]


def test_second_header_over_labels_raises():
    with pytest.raises(InputError, match="line 2: this row has text such as 'Your sex'"):
        open_text("sex,offer\nYour sex,Did you get an offer?\n" + "F,Yes\nM,No\n" * 10)


def test_data_above_the_header_raises():
    content = f"q,21,25,N,100\n{HEADER}{ROWS}".encode()
    with pytest.raises(InputError, match=r"line 1: this row looks like data.*--header-row 2"):
        DelimitedTable("data.csv", lambda: pa.BufferReader(content), 999, ReadSpec(), ["age"])


def test_sparse_first_row_without_header_is_data():
    assert read_first_column(f"Ann,,,,\n{ROWS}", header_row=0)[0] == "Ann"


def test_truncated_row_with_hash_is_not_a_comment():
    with pytest.raises(InputError, match="line 32: this row has 4 cells"):
        read_first_column(f"{HEADER}{ROWS}# 2,31,25,N\n")
    assert read_first_column(f"{HEADER}{ROWS}# 2,31,25,N,100\n# end of export\n")[-1] == "# 2"


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "UTF8", "utf-16", "utf-32-be", "latin-1", "mac_roman", "cp037"]
)
def test_encoding_accepts_python_codecs(dataset, small_blocks, encoding, streamed):
    if streamed:
        small_blocks()
    prepared = dataset(HIRES.encode(encoding), read={"encoding": encoding}, **AUDIT)
    assert prepared.record.group_sizes["race"] == {"Métis": 100, "White": 100}


@pytest.mark.parametrize("encoding", ["utf-9", "hex", "rot13", "punycode"])
def test_unknown_or_non_text_codec_raises(encoding):
    with pytest.raises(InputError, match=f"'{encoding}' is not a text encoding"):
        open_text(HIRES, encoding=encoding)


def test_wrong_codec_raises():
    with pytest.raises(InputError, match="not valid ascii"):
        open_text(HIRES, encoding="ascii")


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
def test_mixed_encodings_raise(dataset, small_blocks, streamed):
    if streamed:
        small_blocks()
    with pytest.raises(InputError, match=r"'Métis' and 'MÃ©tis'.*mixes two encodings"):
        dataset(HIRES.encode() + HIRES.encode("cp1252"), **AUDIT)


@pytest.mark.parametrize("delimiter", ["§", '"'])
def test_unsupported_delimiter_raises(delimiter):
    with pytest.raises(InputError, match="must be an ASCII character"):
        open_text(HIRES.replace(",", delimiter), delimiter=delimiter)


@pytest.mark.parametrize("repeats", [0, 1, 50])
@pytest.mark.parametrize("cell", ["x" * 3_000_000, '"' + "xyz\n" * 750_000 + '"'], ids=["a", "b"])
def test_overlong_row_raises_with_its_line(cell, repeats):
    with pytest.raises(InputError, match=f"line {30 * repeats + 2}: this row is longer than"):
        read_first_column(f"{HEADER}{ROWS * repeats}{cell},1,2,N,3\n{ROWS}")


def test_long_cell_is_read_without_changing_the_csv_module():
    limit = csv.field_size_limit()
    assert len(read_first_column(f"{HEADER}{ROWS}{'x' * 500_000},1,2,N,3\n")[-1]) == 500_000
    assert csv.field_size_limit() == limit
    script = "import csv; n = csv.field_size_limit(); import fairlab.data.readers.delimited; "
    subprocess.run(
        [sys.executable, "-c", script + "assert csv.field_size_limit() == n"], check=True
    )


def test_underestimated_size_does_not_read_the_whole_stream(monkeypatch):
    monkeypatch.setattr("fairlab.data.readers.delimited.WHOLE_BYTES", 10_000)
    # Reading to the end would fail, because the archive is truncated.
    archive = gzip.compress((HEADER + ROWS * 20_000).encode())[:-20]
    table = DelimitedTable(
        "data.csv.gz",
        lambda: pa.CompressedInputStream(pa.BufferReader(archive), "gzip"),
        100,
        ReadSpec(),
        (),
    )
    assert table.header.names == tuple(HEADER.strip().split(","))


def test_column_limit_counts_only_columns_in_use(dataset, monkeypatch):
    monkeypatch.setattr("fairlab.data.preprocessing.block.MAX_COLUMNS_IN_USE", 3)
    with pytest.raises(InputError, match=r"5 columns in use, over the limit of 3.*--features"):
        dataset(HEADER + ROWS)
    assert dataset(HEADER + ROWS, data_headers="age,bmi").rows_used == 30
