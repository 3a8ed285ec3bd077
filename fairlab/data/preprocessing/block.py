"""One block of a table, from raw cells to prepared columns."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa

from fairlab.core.arrays import Mask
from fairlab.core.errors import InputError
from fairlab.data.parsing.cells import Column, NumericColumn, RawColumn
from fairlab.data.parsing.column_types import ColumnType, NumberConvention
from fairlab.data.parsing.resolver import ColumnResolver
from fairlab.data.preprocessing import operations
from fairlab.data.preprocessing.filters import (
    DropReason,
    RowRejections,
    apply_mapping,
    describe_filter,
    match_filter,
)
from fairlab.data.preprocessing.totals import BlockSums, summarize_block
from fairlab.data.readers.source import translate_read_errors
from fairlab.data.readers.table import SourceTable
from fairlab.spec.types import HeaderOperation, IntegerMapping, RowFilter, Spec

CellErrorType = Literal["stray", "infinite", "undefined", "copies", "negative"]

MAX_COLUMNS_IN_USE = 10_000


@dataclass(frozen=True)
class RawBlock:
    source: str
    first_row: int
    """The number of rows of the same file before this block."""
    arrays: Mapping[str, Sequence[pa.Array]]
    """By name: a repeated header has several."""
    convention: NumberConvention
    closing_rows: int
    total_labels: Mapping[int, bool] = field(default_factory=dict)
    """See `SourceTable.total_labels`."""

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values()))[0])


def find_column_indices(table: SourceTable, names: Collection[str]) -> list[int]:
    """Return the indices of all columns of `table` that `names` refer to."""
    selected = set(_resolve_names(table, names).values())
    return [index for index, name in enumerate(table.header.names) if name in selected]


def _resolve_names(table: SourceTable, names: Collection[str]) -> dict[str, str]:
    resolver = ColumnResolver(table.header.names, table.name)
    file_names = {name: resolver.resolve_name(name, "file") for name in names}
    resolver.raise_errors()
    return file_names


def iter_raw_blocks(table: SourceTable, names: Collection[str], spec: Spec) -> Iterator[RawBlock]:
    file_names = _resolve_names(table, names)
    columns = find_column_indices(table, names)
    decimal = spec.read.decimal or table.header.decimal
    stated = spec.read.decimal is not None
    point_is_decimal = table.point_is_decimal and spec.read.point_is_decimal
    convention = NumberConvention(decimal, stated, point_is_decimal, spec.missing_values)
    rules: list[RowFilter | IntegerMapping | HeaderOperation] = [
        *spec.filters,
        *spec.remaps,
        *spec.operations,
    ]
    compared = {
        file_names.get(name)
        for name in (spec.columns.prediction_name or "", *(r.header for r in rules))
    }
    first_row = 0
    with translate_read_errors(table.name):
        for arrays in table.iter_blocks(columns):
            copies: dict[str, list[pa.Array]] = {}
            for index, array in zip(columns, arrays, strict=True):
                name = table.header.names[index]
                if name in compared and array.type == pa.float32():  # 0.7 must not be 0.69999999
                    array = array.cast(pa.string()).cast(pa.float64())
                copies.setdefault(name, []).append(array)
            by_name = {name: copies[file_name] for name, file_name in file_names.items()}
            yield RawBlock(
                table.name, first_row, by_name, convention, table.closing_rows, table.total_labels
            )
            first_row += len(arrays[0])


class BlockPreprocessor:
    """Applies the preparation steps in order, recording rejected rows and invalid cells."""

    def __init__(self, raw: RawBlock) -> None:
        if len(raw.arrays) > MAX_COLUMNS_IN_USE:
            raise InputError(
                f"{raw.source} has {len(raw.arrays):,} columns in use, over the limit of "
                f"{MAX_COLUMNS_IN_USE:,}. List the inputs with --features (data_headers), or "
                "remove columns from the file."
            )
        self.raw = raw
        self.rejections = RowRejections(len(raw))
        arrays = {name: copies[0] for name, copies in raw.arrays.items()}
        if raw.closing_rows:
            end = len(raw) - raw.closing_rows
            blank = pa.nulls(raw.closing_rows, pa.string())
            self.rejections.reject_rows(np.arange(len(raw)) >= end, "closing row of totals")
            arrays = {
                name: pa.concat_arrays([array[:end], blank]) for name, array in arrays.items()
            }
        self.cells = {
            name: RawColumn(name, array, raw.convention) for name, array in arrays.items()
        }
        self.columns: dict[str, Column] = {}
        self.cell_errors: dict[tuple[str, CellErrorType], Mask] = {}

    def apply_filters(
        self, filters: Sequence[RowFilter], column_types: Mapping[str, ColumnType]
    ) -> list[bool]:
        """Apply the filters, and return for each whether it matched any row."""
        matched = []
        for number, rule in enumerate(filters):
            rows = match_filter(rule, self.cells[rule.header], column_types[rule.header])
            self.rejections.reject_rows(rows, describe_filter(number, rule), DropReason.FILTER)
            matched.append(bool(rows.any()))
        return matched

    def convert_columns(
        self, column_types: Mapping[str, ColumnType], remaps: Sequence[IntegerMapping]
    ) -> None:
        for remap in remaps:
            name = remap.header
            self.columns[name] = apply_mapping(
                remap, self.cells[name], column_types[name], self.rejections
            )
        for name, cells in self.cells.items():
            for copy in self.raw.arrays[name][1:]:
                self.record_cell_error(
                    name, "copies", cells.differs_from(RawColumn(name, copy, self.raw.convention))
                )
            if name not in self.columns:
                column, is_invalid = cells.parse_as(column_types[name])
                self.columns[name] = column
                if is_invalid is not None:
                    self.record_cell_error(name, "stray", is_invalid)
                if isinstance(column, NumericColumn):
                    self.record_cell_error(name, "infinite", np.isinf(column.values))

    def summarize_sums(self) -> BlockSums:
        """Return the evidence for rows of totals. Call it before any `apply_operation`."""
        numbers = {
            name: column.values
            for name, column in self.columns.items()
            if isinstance(column, NumericColumn)
        }
        return summarize_block(
            self.raw.first_row, numbers, self.rejections.kept, self.raw.total_labels
        )

    def apply_operation(self, step: HeaderOperation) -> None:
        self.columns[step.output], undefined = operations.apply_operation(step, self.columns)
        self.record_cell_error(step.output, "undefined", undefined)

    def record_cell_error(self, name: str, error_type: CellErrorType, rows: Mask) -> None:
        if rows.any() and (rows := rows & self.rejections.kept).any():
            self.cell_errors[name, error_type] = rows | self.cell_errors.get(
                (name, error_type), False
            )
