"""The interface of every file format: named columns, in blocks."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairlab.core.errors import InputError
from fairlab.data.parsing.notation import match_pattern
from fairlab.data.readers.header import Record, TableHeader, is_blank

BLOCK_CELLS = 1 << 21
"""About how many cells a block of a streamed table holds."""

_TOTAL = r"(?i)^\s*((grand |sub-?)?totals?|sum)\s*(\(.*\))?:?\s*$"
_SUBTOTAL = re.compile(r"(?i)\s*(grand |sub[- ]?)totals?\b")
_TOTAL_WORD = r"(?i)\b(sub)?totals?\b"
_CLOSING_ROWS = 5


class SourceTable(ABC):
    """One file, sheet or data frame. Opening it reads no more than its head, if it is large."""

    name: str
    header: TableHeader
    format_details: dict[str, Any]
    """What was inferred about it, for the manifest."""
    point_is_decimal: bool = True
    """Whether `1.234` is a little over one, where nothing else shows the decimal mark."""
    stored_arrays: Sequence[pa.Array] = ()
    """The latest block in the types of the file, if it stores types. Set before each block."""
    closing_rows: int = 0
    """How many rows at the end are totals and footnotes. Set before the last block."""
    total_labels: Mapping[int, bool] = {}
    """The rows of the latest block whose first cell mentions a total, by index, and for each
    whether that label is conclusive. Replaced before each block."""

    @abstractmethod
    def iter_blocks(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        """Yield these columns, a block of rows at a time. Text has null for an empty cell."""

    def find_line(self, row_index: int, columns: Sequence[int]) -> int | None:
        """Return the line of row `row_index` of `blocks(columns)`, if the format has lines."""
        return None


class TextTable(SourceTable):
    """A text file or sheet, which may contain blank rows and closing rows of totals."""

    @abstractmethod
    def iter_text_blocks(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        """Yield every row under the header."""

    def iter_records(self) -> Iterator[Record]:
        """Yield the non-blank rows of `text_blocks`, with their line numbers if those are known."""
        return iter(())

    def iter_blocks(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        read_columns = self._add_outer_columns(columns)
        positions = {column: position for position, column in enumerate(read_columns)}
        names = [self.header.names[column] for column in read_columns]
        self.closing_rows = 0
        pending = None
        closing_count = 0
        has_rows = False
        for block in self.iter_text_blocks(read_columns):
            # In a single column, a blank line is a missing value.
            block = _drop_non_data_rows(block, names) if len(block) > 1 else block
            if not len(block[0]):
                continue
            if pending:
                yield pending
            pending = [block[positions[column]] for column in columns]
            closing_count = _count_closing_rows(block)
            self.total_labels = _find_total_labels(block[0])
            has_rows = True
            # A block that ends in totals is deferred until it is known to be the last.
            if not closing_count:
                yield pending
                pending = None
        if not has_rows:
            raise InputError(f"{self.name} has a header but no rows of data.")
        if pending:
            self.closing_rows = closing_count
            yield pending

    def find_line(self, row_index: int, columns: Sequence[int]) -> int | None:
        read_columns = self._add_outer_columns(columns)
        if len(read_columns) == 1 and self.format_details["format"] == "text":
            return self.header.first_data_line + row_index
        names = [self.header.names[column] for column in read_columns]

        def is_data_row(cells: Sequence[str]) -> bool:
            selected = [cells[column] for column in read_columns]
            is_header = selected[1:] == names[1:] and selected[0].endswith(names[0])
            return not (is_header or is_blank(selected))

        lines = (line for line, cells in self.iter_records() if is_data_row(cells))
        return next(islice(lines, row_index, None), None)

    def _add_outer_columns(self, columns: Sequence[int]) -> list[int]:
        """The first and last columns help to identify blank rows and totals."""
        return list(dict.fromkeys([0, *columns, len(self.header.names) - 1]))


def _find_total_labels(first_column: pa.Array) -> dict[int, bool]:
    # A search of the column's bytes is many times faster than a regular expression on each cell.
    content = first_column.buffers()[-1].to_pybytes()
    if b"otal" not in content and b"OTAL" not in content:
        return {}
    is_label = pc.match_substring_regex(first_column, _TOTAL_WORD)
    # A label on over half of the rows is a category.
    if not 0 < is_label.true_count <= len(first_column) / 2:
        return {}
    indices = pc.indices_nonzero(is_label)
    labels = zip(indices.to_pylist(), first_column.take(indices).to_pylist(), strict=True)
    return {index: _SUBTOTAL.match(label) is not None for index, label in labels}


def _count_closing_rows(block: list[pa.Array]) -> int:
    """Count the last rows, if they are totals, perhaps with a footnote under them."""
    tail = [column[-_CLOSING_ROWS:].fill_null("") for column in block]
    totals = match_pattern(tail[0], _TOTAL)
    if not totals.any() or pc.match_substring_regex(block[0], _TOTAL).true_count > totals.sum():
        return 0
    footnotes = np.all([~match_pattern(column, r"\S") for column in tail[1:]], axis=0)
    first = int(np.argmax(totals))
    return len(totals) - first if (totals | footnotes)[first:].all() else 0


def _drop_non_data_rows(block: list[pa.Array], names: Sequence[str]) -> list[pa.Array]:
    """Drop blank rows, and copies of the header that result from concatenating files."""
    blank = _intersect_masks(pc.utf8_is_space(column).fill_null(True) for column in block)
    # The first cell of a repeated header may start with a byte-order mark.
    is_header = _intersect_masks(map(pc.equal, block[:0:-1], names[:0:-1]))
    if is_header.true_count:
        blank = pc.or_kleene(blank, pc.and_(is_header, pc.ends_with(block[0], names[0])))
    return (
        [c.filter(pc.invert(blank.fill_null(False))) for c in block] if blank.true_count else block
    )


def _intersect_masks(masks: Iterator[pa.Array]) -> pa.Array:
    """Stops at the first column that rules out every row."""
    rows = next(masks)
    while rows.true_count and (mask := next(masks, None)) is not None:
        rows = pc.and_(rows, mask)
    return rows


def build_text_columns(rows: Sequence[Sequence[str]], columns: Sequence[int]) -> list[pa.Array]:
    return [pa.array([row[column] or None for row in rows], pa.string()) for column in columns]


def get_arrays(batch: pa.Table | pa.RecordBatch) -> list[pa.Array]:
    if isinstance(batch, pa.RecordBatch):
        return list(batch.columns)
    return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in batch.columns]
