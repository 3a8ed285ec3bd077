"""Reading and streaming, against pandas on the same columns."""

import os
import sys
import tempfile
from functools import partial
from unittest import mock

import pandas as pd

from fairlab.core.cluster import open_execution_context
from fairlab.data.dataset import Dataset
from fairlab.data.readers.source import DataSource
from fairlab.jobs import add_column_requirements
from fairlab.spec.load import build_spec
from tests.benchmarks.harness import FAIRLAB, best_time, main, process, table
from tests.benchmarks.tables import generated

_CHUNKED = """
import sys, pandas, pyarrow.parquet
path, columns = sys.argv[1], sys.argv[2:] or None
if path.endswith(".csv"):
    for chunk in pandas.read_csv(path, usecols=columns, chunksize=100_000): pass
else:
    for batch in pyarrow.parquet.ParquetFile(path).iter_batches(100_000, columns=columns):
        batch.to_pandas()
"""


def reader():
    """From a file to checked, encoded rows and a checksum; pandas only parses."""

    def load_dataset(path, inputs):
        options = {"task": "proxy", "protected": "group"} | (
            {"data_headers": inputs} if inputs else {}
        )
        with open_execution_context(None, None) as context:
            spec = add_column_requirements(build_spec(options, needs_file=False))
            dataset = Dataset(spec, [DataSource(path.name, path)], path.name, context)
            return len(dataset.load_rows()), dataset.record

    def generate_rows():
        for label, shape, inputs in (
            ("9 numeric and text", (5, 2, 2), None),
            ("30, nearly all numeric", (26, 2, 0), None),
            ("30, half of them text", (26, 2, 14), None),
            ("5 of 30", (26, 2, 0), ["x0", "x1", "x2"]),
        ):
            path = generated(1_000_000, *shape)
            columns = inputs and [*inputs, "group", "outcome"]
            parse = partial(pd.read_csv, path, usecols=columns)
            pandas_seconds, _ = best_time(parse, 5)
            with pd.option_context("mode.max_threads", 1):
                single_thread_seconds, _ = best_time(parse, 5)
            fairlab_seconds, _ = best_time(partial(load_dataset, path, inputs), 5)
            yield (
                label,
                fairlab_seconds,
                pandas_seconds,
                fairlab_seconds / pandas_seconds,
                single_thread_seconds,
                fairlab_seconds / single_thread_seconds,
            )

    header = ["columns", "fairlab, s", "read_csv, s", "ratio", "on one thread, s", "ratio"]
    table("A million rows of CSV", header, generate_rows())


def streaming(count=20_000_000):
    """Whole commands, with plots and report, against a process that only reads chunks.

    `OMP_NUM_THREADS=1`, which the harness sets, also holds Arrow to one thread on both sides.
    """

    def generate_rows(directory):
        small = generated(10_000, 26, 2, 4)
        process(FAIRLAB, "strategic", "--data", small, "--target", "amount", "--out", directory)
        audited = ["group", "decision", "outcome"]
        for suffix in (".csv", ".parquet"):
            path = generated(count, 26, 2, 4, suffix)
            pandas = partial(process, sys.executable, "-c", _CHUNKED, path, repeats=2)
            all_columns_seconds = pandas().seconds
            audit_columns_seconds = pandas(*audited).seconds
            for pandas_seconds, *arguments in (
                (all_columns_seconds, "proxy", "--protected", "group"),
                (all_columns_seconds, "strategic", "--target", "amount", "--protected", "group"),
                (
                    audit_columns_seconds,
                    "audit",
                    "--protected",
                    "group",
                    "--prediction",
                    "decision",
                    "--target",
                    "outcome",
                ),
                (
                    all_columns_seconds,
                    "predict",
                    f"{directory}/model.json",
                    "--out",
                    "scored.csv",
                ),
            ):
                fairlab_seconds = process(
                    FAIRLAB, *arguments, "--data", path, repeats=1 + (arguments[0] != "predict")
                )
                yield (
                    arguments[0],
                    suffix[1:],
                    *fairlab_seconds,
                    pandas_seconds,
                    fairlab_seconds.seconds / pandas_seconds,
                )

    with tempfile.TemporaryDirectory() as directory:
        header = ["command", "file", "fairlab, s", "MB", "pandas in chunks, s", "ratio"]
        table(f"{count:,} rows × 30 columns", header, generate_rows(directory))


def parquet(count=20_000_000):
    """`predict` from Parquet to Parquet, with Arrow on one thread and on its default count."""
    path = generated(count, 26, 2, 4, ".parquet")

    def measure_row(directory, thread_count):
        with mock.patch.dict(os.environ, OMP_NUM_THREADS=str(thread_count)):
            pandas = process(sys.executable, "-c", _CHUNKED, path, repeats=2)
            arguments = ("predict", directory, "--data", path, "--out", "scored.parquet")
            usage = process(FAIRLAB, *arguments, repeats=2)
        return thread_count, *usage, pandas.seconds, usage.seconds / pandas.seconds

    with tempfile.TemporaryDirectory() as directory:
        small = generated(10_000, 26, 2, 4)
        process(FAIRLAB, "strategic", "--data", small, "--target", "amount", "--out", directory)
        header = ["Arrow threads", "fairlab, s", "MB", "pandas in chunks, s", "ratio"]
        rows = (measure_row(directory, threads) for threads in (1, os.cpu_count()))
        table(f"predict on {count:,} rows of Parquet", header, rows)


if __name__ == "__main__":
    main(reader, streaming, parquet)
