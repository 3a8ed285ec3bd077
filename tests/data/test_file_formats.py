"""Arrow types, compressed files, statistical packages' files, and unsupported formats."""

import bz2
import datetime
import gzip
import io
import lzma
import pickle
import sqlite3
import struct
import tarfile
import tracemalloc
import uuid
import zipfile
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from fairlab.core.errors import InputError
from fairlab.data.readers.source import DataSource
from fairlab.spec.types import ReadSpec


def read_columns(content):
    table = DataSource("data", content).open_table(ReadSpec())
    (block,) = table.iter_blocks(range(len(table.header.names)))
    return {name: array.to_pylist() for name, array in zip(table.header.names, block, strict=True)}


def write_bytes(write, *arguments, **options):
    buffer = io.BytesIO()
    write(*arguments, buffer, **options)
    return buffer.getvalue()


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize("data_type", [pa.uuid(), pa.binary(16), pa.binary(), pa.large_binary()])
def test_binary_identifier_column_does_not_change_the_inputs(loans, dataset, data_type):
    random = np.random.default_rng(0)
    keys = pa.array([uuid.UUID(bytes=random.bytes(16)).bytes for _ in loans.index], data_type)
    table = pa.Table.from_pandas(loans).add_column(0, "key", keys)
    actual = dataset(write_bytes(pq.write_table, table), protected="sex")
    assert actual.layout.columns == dataset(loans, protected="sex").layout.columns


TEXT_TYPES = [pa.binary(), pa.large_binary(), pa.binary(2), pa.binary_view(), pa.string_view()]


@pytest.mark.parametrize("data_type", TEXT_TYPES, ids=str)
def test_binary_and_view_columns_are_text(data_type):
    expected = {"label": ["FF", None, "é"]}
    table = pa.table({"label": pa.array([b"FF", None, "é".encode()], data_type)})
    frame = table.to_pandas(types_mapper=pd.ArrowDtype)
    assert read_columns(frame) == expected
    assert read_columns(table.to_pandas()) == expected
    assert (
        DataSource("a", frame).compute_checksum()
        == DataSource("b", table.to_pandas()).compute_checksum()
    )
    if data_type not in (pa.binary_view(), pa.string_view()):  # older Arrow cannot write views
        assert read_columns(write_bytes(pq.write_table, table)) == expected


COMPRESSORS = {"gzip": gzip.compress, "zip": lambda content: build_zip({"a.csv": content})}


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_opening_compressed_text_does_not_load_it(monkeypatch, compression):
    monkeypatch.setattr("fairlab.data.readers.delimited.WHOLE_BYTES", 4 << 20)
    row_count = 600_000
    text = b"label,amount\n" + (b"x" * 95 + b",12.5\n") * row_count
    source = DataSource("data", COMPRESSORS[compression](text))
    tracemalloc.start()
    table = source.open_table(ReadSpec())
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < len(text) / 2
    assert sum(len(block[0]) for block in table.iter_blocks([1])) == row_count


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("writer", ["to_csv", "to_parquet", "to_excel", "to_stata"])
def test_zip_of_one_table_is_read(loans, dataset, small_blocks, writer, streamed):
    if streamed:
        small_blocks()
    options = {"write_index": False, "version": 118} if writer == "to_stata" else {"index": False}
    content = write_bytes(getattr(loans, writer), **options)
    members = {"d/": "", "d/README.txt": "Notes", "d/a.csv": content, "__MACOSX/d/._a.csv": "x"}
    rows = dataset(build_zip(members), protected="sex").load_rows()
    np.testing.assert_array_equal(rows.inputs[3], loans.balance)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"a.csv": "x\n1\n", "b.csv": "x\n2\n"}, "several files: 'a.csv', 'b.csv'"),
        ({}, "empty zip archive"),
        ({"a.zip": build_zip({"a.csv": "x\n1\n"})}, "in zip format"),
        ({"[Content_Types].xml": "", "word/document.xml": ""}, "Word"),
    ],
    ids=["several", "empty", "nested", "docx"],
)
def test_zip_without_exactly_one_table_raises(members, message):
    with pytest.raises(InputError, match=message):
        read_columns(build_zip(members))


@pytest.mark.parametrize("streamed", [False, True])
def test_corrupt_zip_member_raises(loans, dataset, small_blocks, streamed):
    if streamed:
        small_blocks()
    content = bytearray(build_zip({"a.csv": loans.to_csv(index=False)}))
    content[content.index(b"PK\x01\x02") + 16] ^= 1  # the member's CRC
    with pytest.raises(InputError, match="Bad CRC"):
        dataset(bytes(content), protected="sex")


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata_labels_missing_codes_and_dates(version):
    frame = pd.DataFrame(
        {
            "sex": np.array([1, 2, 3, 1], "int8"),
            "score": [1.5, 777.25, np.nan, 4.0],
            "month": pd.to_datetime(["2020-03-01"] * 4),
        }
    )
    content = write_bytes(
        frame.to_stata,
        write_index=False,
        version=version,
        convert_dates={"month": "tm"},
        value_labels={"sex": {1: "Male", 2: "Other", 3: "Other"}},
    )
    missing_a = struct.pack("<Q", 0x7FE0010000000000)
    columns = read_columns(content.replace(struct.pack("<d", 777.25), missing_a))
    assert columns["sex"] == ["Male", "Other", "Other", "Male"]
    assert columns["score"] == [1.5, None, None, 4.0]
    assert columns["month"][0].startswith("2020-03-01")


@pytest.mark.parametrize("compress", [False, True])
def test_spss_labels_missing_codes_dates_and_durations(tmp_path, compress):
    frame = pd.DataFrame(
        {
            "sex": [1.0, 2.0, 9.0],
            "age": [30.0, 99.0, 41.5],
            "children": [0.0, 1.0, 2.0],
            "rating": [1.0, 2.0, 5.0],
            "born": [datetime.date(1980, 2, 29)] * 3,
            "wait": [43_200.0, 129_600.0, np.nan],
        }
    )
    pyreadstat.write_sav(
        frame,
        tmp_path / "a.sav",
        compress=compress,
        missing_ranges={"sex": [9], "age": [{"lo": 98, "hi": 99}]},
        variable_value_labels={
            "sex": {1: "Male", 2: "Female", 9: "No answer"},
            "age": {99: "Refused"},
            "children": {0: "None"},
            "rating": {1: "Poor", 5: "Good"},
        },
        variable_format={"wait": "TIME8"},
    )
    assert read_columns(tmp_path / "a.sav") == {
        "sex": ["Male", "Female", None],
        "age": [30.0, None, 41.5],
        "children": [0.0, 1.0, 2.0],
        "rating": ["Poor", "2", "Good"],
        "born": ["1980-02-29"] * 3,
        "wait": [0.5, 1.5, None],
    }


@pytest.mark.parametrize(
    ("writer", "options"),
    [
        ("write_xport", {"file_format_version": 5}),
        ("write_xport", {"file_format_version": 8}),
        ("write_por", {}),
    ],
)
def test_transport_files_round_trip(tmp_path, writer, options):
    frame = pd.DataFrame({"X": [0.0, np.nan, 2.5], "DAY": [datetime.date(2020, 1, 2)] * 3})
    getattr(pyreadstat, writer)(frame, tmp_path / "a", **options)
    assert read_columns(tmp_path / "a") == {"X": [0.0, None, 2.5], "DAY": ["2020-01-02"] * 3}


@pytest.mark.parametrize("fraction", [0.01, 0.1, 0.5])
def test_truncated_statistical_files_raise(tmp_path, loans, fraction):
    pyreadstat.write_sav(loans, tmp_path / "a.sav")
    pyreadstat.write_xport(loans, tmp_path / "a.xpt")
    contents = {
        "SAS transport": (tmp_path / "a.xpt").read_bytes()[:-2],
        "SPSS": (tmp_path / "a.sav").read_bytes(),
        "Stata": write_bytes(loans.to_stata, version=118),
        "SAS": bytes(12) + b"\xc2\xea\x81\x60" + bytes(2000),
    }
    for name, content in contents.items():
        with pytest.raises(InputError, match=f"in {name} format"):
            read_columns(content[: int(len(content) * fraction)])


def test_unsupported_formats_are_named(loans):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("create table t (x)")
        database = connection.serialize()
    tar_buffer = io.BytesIO()
    with tarfile.open(fileobj=tar_buffer, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))
    contents = {
        "PDF": b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n",
        "SQLite": database,
        "pickle": pickle.dumps(loans),
        "RDS": gzip.compress(b"X\n\x00\x00\x00\x03\x00\x04\x03\x01"),
        "Feather": write_bytes(loans.to_feather),
        "NumPy": write_bytes(lambda file: np.save(file, np.ones(3))),
        "7z": b"7z\xbc\xaf\x27\x1c\x00\x04",
        "bzip2": bz2.compress(b"x\n1\n"),
        "xz": lzma.compress(b"x\n1\n"),
        "tar": tar_buffer.getvalue(),
    }
    for name, content in contents.items():
        with pytest.raises(InputError, match=f"{name}.* format, which is not read"):
            read_columns(content)


@pytest.mark.parametrize("name", ["ORCID", "X", "BZh", "FEA1", "RDX2", "PK", "€"])
def test_text_that_resembles_a_signature_is_text(name):
    assert read_columns(f"{name},y\n1,2\n3,4\n".encode())[name] == ["1", "3"]
