"""Tables with typed columns: Parquet files and data frames."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from fairlab.core.errors import InputError
from fairlab.data.readers import table
from fairlab.data.readers.header import TableHeader, normalize_header_names

if TYPE_CHECKING:
    import pandas as pd

_STRING_TYPES = (pa.string(), pa.large_string())
_BINARY_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())


class ParquetTable(table.SourceTable):
    saved_order: tuple[str, ...]
    """The column names that pandas recorded, partition columns included and the index not."""

    def __init__(self, name: str, open_file: Callable[[], pa.NativeFile]) -> None:
        self.name = name
        self.format_details = {"format": "parquet"}
        self._open_file = open_file
        with self._open_reader([]) as reader:
            schema = reader.schema_arrow
            if not reader.metadata.num_rows:
                raise InputError(f"{name} has a header but no rows of data.")
        # pandas stores its index last, where it would be taken for the target.
        metadata = schema.pandas_metadata or {}
        index_names = metadata.get("index_columns", [])
        self._fields = sorted(schema, key=lambda field: field.name not in index_names)
        self.header = TableHeader(*normalize_header_names([field.name for field in self._fields]))
        saved_names = [column.get("field_name") for column in metadata.get("columns", [])]
        self.saved_order = normalize_header_names(
            [str(name) for name in saved_names if name not in index_names]
        )[0]

    def iter_blocks(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        fields = [self._fields[column] for column in columns]
        names = [field.name for field in fields]
        string_names = [field.name for field in fields if field.type in _STRING_TYPES]
        # Typed cells take less memory than text, and a larger block has less overhead per row.
        block_rows = 3 * table.BLOCK_CELLS // (2 * len(names)) + 1
        with self._open_reader(string_names) as reader:
            for batch in reader.iter_batches(block_rows, columns=names):
                self.stored_arrays = [batch.column(name) for name in names]
                yield list(map(_normalize_array, self.stored_arrays))

    def _open_reader(self, dictionary_columns: Sequence[str]) -> Any:
        """Open the file. `dictionary_columns` stay dictionary-encoded, as Parquet stores them."""
        from pyarrow.parquet import ParquetFile

        return ParquetFile(
            self._open_file(),
            read_dictionary=dictionary_columns,
            buffer_size=1 << 20,
            pre_buffer=False,
        )


class DataFrameTable(table.SourceTable):
    def __init__(self, name: str, frame: "pd.DataFrame") -> None:
        if frame.empty:
            raise InputError(f"{name} is empty. It needs at least one row and one column.")
        self.name = name
        self.format_details = {"format": "data frame"}
        self._frame = frame
        names, unnamed = normalize_header_names([str(column) for column in frame.columns])
        categories = (getattr(dtype, "categories", None) for dtype in frame.dtypes)
        is_coded = [index is not None and index.dtype.kind in "iuf" for index in categories]
        self.header = TableHeader(names, unnamed, coded=frozenset(compress(names, is_coded)))

    def iter_blocks(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        series = [_normalize_series(self._frame.iloc[:, column]) for column in columns]
        arrays = [pa.array(column, from_pandas=True) for column in series]
        arrow_table = pa.table(arrays, list(map(str, columns)))
        block_rows = table.BLOCK_CELLS // len(columns) + 1
        for start in range(0, len(arrow_table), block_rows):
            block = table.get_arrays(arrow_table.slice(start, block_rows))
            yield [_normalize_array(column) for column in block]


def compute_frame_checksum(frame: "pd.DataFrame") -> str:
    """Return the SHA-256 of the column names and the hashes of the cells."""
    from pandas.util import hash_pandas_object

    digest = hashlib.sha256(str(list(frame)).encode())
    for _, column in frame.items():
        hashes = hash_pandas_object(_normalize_series(column), index=False)
        digest.update(hashes.to_numpy().tobytes())
    return digest.hexdigest()


def _normalize_series(series: "pd.Series[Any]") -> "pd.Series[Any]":
    """Keep numeric, categorical, string and temporal dtypes, and convert any other to strings."""
    import pandas as pd

    dtype = series.dtype
    if dtype.name == "category":
        categories = series.cat.categories
        if categories.dtype.kind in "iuf":
            return series
        return series.cat.rename_categories(_format_value)
    if isinstance(dtype, pd.SparseDtype):
        return _normalize_series(series.astype(np.asarray(series).dtype))
    # pandas implements few operations on Arrow's view types.
    if isinstance(dtype, pd.ArrowDtype) and dtype.pyarrow_dtype in (
        pa.string_view(),
        pa.binary_view(),
    ):
        return _normalize_series(pd.Series(pa.array(series).to_pylist(), dtype=object))
    if dtype.kind in "iuf" and isinstance(dtype, np.dtype):
        return series if dtype.isnative and dtype.itemsize <= 8 else series.astype(float)
    if dtype.kind in "biufmM" or str(dtype).startswith(("string", "large_string")):
        return series
    if dtype.name == "str":
        return series
    return series.astype(object).map(_format_value, na_action="ignore").astype("string")


def _normalize_array(column: pa.Array) -> pa.Array:
    """Keep numbers and dictionary-encoded strings, and convert any other type to strings."""
    data_type = column.type
    if pa.types.is_dictionary(data_type):
        values = _normalize_array(column.dictionary)
        if pa.types.is_string(values.type):
            return pa.DictionaryArray.from_arrays(column.indices, values)
        return values.take(column.indices)
    if pa.types.is_integer(data_type) or pa.types.is_floating(data_type):
        return column
    if pa.types.is_duration(data_type):  # in days, whatever unit it is stored in
        return pa.array(column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "D"))
    if isinstance(data_type, pa.ExtensionType):  # such as the periods of pandas
        return pa.array(_normalize_series(column.to_pandas()), pa.string())
    if (
        pa.types.is_nested(data_type)
        or pa.types.is_fixed_size_binary(data_type)
        or data_type in _BINARY_TYPES
        or isinstance(data_type, pa.BaseExtensionType)  # such as UUID
    ):
        values = [None if value is None else _format_value(value) for value in column.to_pylist()]
        return pa.array(values, pa.string())
    return column.cast(pa.string())


def _format_value(value: object) -> str:
    """Bytes are UTF-8 text. An invalid byte is escaped, so that distinct values stay distinct."""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
