"""Hive-style partitions: columns whose values are stored in `key=value` directory names."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from fairlab.data.readers.header import normalize_header_names
from fairlab.data.readers.table import SourceTable
from fairlab.data.readers.typed_tables import ParquetTable

PartitionValues = Mapping[str, str | None]

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def parse_partitions(files: Sequence[Path], root: Path) -> list[PartitionValues]:
    """Return each file's values for every key in the directory names below `root`."""
    parsed = []
    for file in files:
        segments = (name.partition("=") for name in file.parent.relative_to(root).parts)
        parsed.append({unquote(key): value for key, sign, value in segments if key and sign})
    keys = dict.fromkeys(key for values in parsed for key in values)
    return [{key: _decode_value(values.get(key, "")) for key in keys} for values in parsed]


def _decode_value(value: str) -> str | None:
    return None if value in ("", _NULL_PARTITION) else unquote(value)


class PartitionedTable(SourceTable):
    """One file of a partitioned data set, with a constant column for each partition key.

    The columns have the order that pandas recorded. Without that record the partition columns
    come first, so that the file's last column stays last.
    """

    def __init__(self, part: SourceTable, partitions: PartitionValues) -> None:
        self._part = part
        self.name = part.name
        self.point_is_decimal = part.point_is_decimal
        keys = normalize_header_names(list(partitions))[0]
        self._values = {
            key: value
            for key, value in zip(keys, partitions.values(), strict=True)
            if key not in part.header.names
        }
        # Each column is a partition key, or an index into the columns of `part`.
        self._columns: list[str | int] = [*self._values, *range(len(part.header.names))]
        saved_order = part.saved_order if isinstance(part, ParquetTable) else ()
        ranks = {name: rank for rank, name in enumerate(saved_order)}
        if ranks.keys() >= self._values.keys():
            self._columns.sort(key=lambda column: ranks.get(self._get_name(column), -1))
        names = tuple(map(self._get_name, self._columns))
        self.header = replace(part.header, names=names, partitions=frozenset(self._values))
        self.format_details = {**part.format_details, "partition_columns": list(self._values)}

    def iter_blocks(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        selected = [self._columns[index] for index in columns]
        stored = self._get_stored_columns(columns)
        for block in self._part.iter_blocks(stored):
            self.closing_rows = self._part.closing_rows
            self.total_labels = self._part.total_labels
            arrays = dict(zip(stored, block, strict=True))
            yield [
                arrays[column]
                if isinstance(column, int)
                else pa.repeat(pa.scalar(self._values[column], pa.string()), len(block[0]))
                for column in selected
            ]

    def find_line(self, row_index: int, columns: Sequence[int]) -> int | None:
        return self._part.find_line(row_index, self._get_stored_columns(columns))

    def _get_stored_columns(self, columns: Sequence[int]) -> list[int]:
        """Return the indices in `part` of `columns`: at least one, which gives the row count."""
        selected = (self._columns[index] for index in columns)
        return [column for column in selected if isinstance(column, int)] or [0]

    def _get_name(self, column: str | int) -> str:
        return column if isinstance(column, str) else self._part.header.names[column]
