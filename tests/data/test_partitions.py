"""Directories and glob patterns of data files, and the names that results give them."""

import gzip
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairlab.core.errors import InputError
from fairlab.core.parallel import ExecutionContext
from fairlab.data.dataset import Dataset
from fairlab.data.readers.origin import DataOrigin
from fairlab.spec.load import build_spec


def open_dataset(path, context=None, **options):
    spec = build_spec({"task": "proxy", "protected": "sex", "file": str(path), **options})
    origin = DataOrigin.from_spec(spec)
    return Dataset(spec, origin.sources, origin.name, context or ExecutionContext())


def read_frame(path):
    spec = build_spec({"task": "strategic", "file": str(path)})
    parts = []
    for source in DataOrigin.from_spec(spec).sources:
        table = source.open_table(spec.read)
        for block in table.iter_blocks(range(len(table.header.names))):
            parts.append(pa.table(block, list(table.header.names)).to_pandas())
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize(
    "path", ["book", "book/*", "book/**", "book/*/*/*", "book/**/*.parquet", "book/region=*"]
)
def test_nested_null_and_escaped_partitions_round_trip(here, path):
    frame = pd.DataFrame(
        {
            "row": range(6),
            "region": ["a/b c", None, "Zürich", "50%=half+", "a/b c", None],
            "plan type": ["x", "y", "x", None, "y", "y"],
            "cost": [1.5, 2.5, 3.5, 4.5, 5.5, 6.5],
        }
    )
    frame.to_parquet("book", partition_cols=["region", "plan type"])
    for marker in ("_SUCCESS", "._SUCCESS.crc", "_common_metadata"):
        (here / "book" / marker).write_bytes(b"marker")
    actual = read_frame(path).sort_values("row", ignore_index=True)
    pd.testing.assert_frame_equal(actual, frame, check_dtype=False)


def test_partitioned_directory_gives_same_result_as_single_file(here, loans, cli):
    loans.to_parquet("single.parquet")
    loans.to_parquet("book", partition_cols=["region", "sex"])
    for name in ("single.parquet", "book"):
        cli(f"proxy --data {name} --protected sex --out out-{name}")
    expected_files = sorted((here / "out-single.parquet").glob("*.csv"))
    assert expected_files
    for file in expected_files:
        actual = pd.read_csv(here / "out-book" / file.name).select_dtypes("number")
        expected = pd.read_csv(file).select_dtypes("number")
        pd.testing.assert_frame_equal(actual, expected, atol=1e-5)


def test_partition_columns_come_first_without_pandas_metadata(here, loans):
    table = pa.Table.from_pandas(loans).replace_schema_metadata()
    pq.write_to_dataset(table, "book", partition_cols=["balance"], max_partitions=400)
    layout = open_dataset("book").layout
    assert layout.target.name == "approved"
    assert (layout.terms[0].name, layout.terms[0].levels) == ("balance", None)


def test_default_target_raises_if_last_column_is_a_partition(here, loans):
    loans.to_parquet("book", partition_cols=["approved"])
    with pytest.raises(InputError, match="--target"):
        open_dataset("book").load_rows()
    assert open_dataset("book", tag="approved").rows_used == len(loans)


def test_directories_above_the_data_add_no_column(here, loans):
    (here / "run=1").mkdir()
    loans.to_parquet("run=1/book", partition_cols=["region"])
    assert list(read_frame(here / "run=1/book")) == list(loans)


def test_csv_partitions_keep_their_column(here, loans):
    for index, (region, part) in enumerate(loans.groupby("region")):
        (here / f"book/region={region}").mkdir(parents=True)
        part.drop(columns="region").to_csv(f"book/region={region}/{index}.csv", index=False)
    assert read_frame("book").region.value_counts().equals(loans.region.value_counts())


def test_checksum_depends_on_partition_values(here, loans):
    loans.to_parquet("book", partition_cols=["region"])
    before = open_dataset("book").record
    (here / "book/region=North").rename(here / "book/region=Norway")
    assert open_dataset("book").record.checksum != before.checksum


def test_workers_read_partition_columns(here, loans):
    distributed = pytest.importorskip("distributed")
    loans.to_parquet("book", partition_cols=["region"])
    network = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(processes=False, n_workers=1, **network) as client:
        dataset = open_dataset("book", ExecutionContext(client=client))
        levels = {term.name: term.levels for term in dataset.layout.terms}
        assert dataset.rows_used == len(loans)
    assert set(levels["region"]) == set(loans.region)


WRITERS = {
    "parquet": lambda frame: frame.to_parquet(index=False),
    "csv": lambda frame: frame.to_csv(index=False).encode(),
    "csv.gz": lambda frame: gzip.compress(frame.to_csv(index=False).encode()),
}


@pytest.mark.parametrize("path", ["book", "book/*"])
@pytest.mark.parametrize("suffix", WRITERS)
def test_empty_parts_and_markers_are_skipped(here, loans, suffix, path):
    (here / "book").mkdir()
    for index, part in enumerate([loans[:0], loans[:399], loans[:0], loans[399:]]):
        (here / f"book/part-{index}.{suffix}").write_bytes(WRITERS[suffix](part))
    (here / f"book/part-4.{suffix}").touch()
    (here / "book/_SUCCESS").touch()
    assert open_dataset(path).rows_used == len(loans)


def test_directory_of_only_empty_parts_raises(here, loans):
    (here / "book").mkdir()
    loans[:0].to_parquet("book/part-0.parquet")
    with pytest.raises(InputError, match="each of its files is empty"):
        open_dataset("book")


@pytest.mark.parametrize("path", ["book/a.csv", "book", "book/*.csv"])
def test_results_hold_no_absolute_path(here, loans, cli, monkeypatch, path):
    (here / "confidential/book").mkdir(parents=True)
    (here / "work").mkdir()
    loans.to_csv("confidential/book/a.csv", index=False)
    monkeypatch.chdir(here / "work")
    data = here / "confidential" / path
    cli(["strategic", "--data", data, "--target", "balance", "--drop", "sex", "--out", "out"])
    files = {file.name: file.read_text() for file in (here / "work/out").iterdir()}
    assert json.loads(files.pop("options.json"))["file"] == str(data)
    assert {"manifest.json", "model.json"} <= files.keys()
    assert [name for name, text in files.items() if "confidential" in text] == []


@pytest.mark.parametrize("partition_column", ["region", "sex"])
def test_init_sees_every_partition(here, loans, cli, partition_column):
    loans.to_parquet("single.parquet")
    loans.to_parquet("book", partition_cols=[partition_column])
    options = {}
    for name in ("single.parquet", "book"):
        cli(f"init --data {name} --task classifier --protected sex --out {name}.json")
        options[name] = json.loads((here / f"{name}.json").read_text())
        del options[name]["file"], options[name]["description"]
    assert options["book"] == options["single.parquet"]
