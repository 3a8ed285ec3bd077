"""Generated tables for the benchmarks, made a block at a time and kept between runs."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

FOLDER = Path(os.environ.get("FAIRLAB_BENCH", Path(tempfile.gettempdir()) / "fairlab-bench"))

_BLOCK_ROWS = 250_000


def generated(rows, inputs, groups=2, categorical=0, suffix=".csv"):
    """A file of `inputs` columns, then `group`, `amount`, `decision` and `outcome`.

    The inputs are correlated, on scales from 1 to 10,000, and written to three decimals. The last
    `categorical` of them have eight levels each.
    """
    path = FOLDER / f"{rows}x{inputs}-{groups}-{categorical}{suffix}"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        sizes = [min(_BLOCK_ROWS, rows - start) for start in range(0, rows, _BLOCK_ROWS)]
        schema = _block(1, inputs, groups, categorical, 0).schema
        if suffix == ".csv":
            bare = csv.WriteOptions(quoting_style="none")
            writer = csv.CSVWriter(partial, schema, write_options=bare)
        else:
            writer = parquet.ParquetWriter(partial, schema)
        with writer:
            for seed, size in enumerate(sizes):
                writer.write_table(_block(size, inputs, groups, categorical, seed))
        partial.rename(path)
    return path


def _block(rows, inputs, groups, categorical, seed):
    fixed, random = np.random.default_rng(inputs), np.random.default_rng([seed, rows])
    group = random.integers(groups, size=rows)
    common = random.standard_normal(rows)
    signal, columns = np.zeros(rows), {}
    for index in range(inputs):
        shift, loading = fixed.normal(0, 0.3, groups), fixed.normal(0, 0.5)
        values = random.standard_normal(rows) + shift[group] + loading * common
        signal += fixed.normal(0, 1.5 / np.sqrt(inputs)) * values
        if index < inputs - categorical:
            columns[f"x{index}"] = (values * 10 ** fixed.integers(5)).round(3)
        else:
            columns[f"x{index}"] = _labels("level", np.clip(2 * values + 4, 0, 7).astype(int))
    return pa.table(
        {
            **columns,
            "group": _labels("group", group),
            "amount": (1000 + 100 * (signal + random.standard_normal(rows))).round(2),
            "decision": (signal > 0).astype(np.int8),
            "outcome": (signal + random.logistic(size=rows) > 0).astype(np.int8),
        }
    )


def _labels(stem, codes):
    return pa.array([f"{stem} {number}" for number in range(codes.max() + 1)]).take(codes)
