"""Delimited text: detect its dialect, then read it from memory or as a stream."""

import codecs
import csv
import io
import re
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from fairlab.core.errors import InputError
from fairlab.core.rows import normalize_name
from fairlab.core.text import decode_text
from fairlab.data.readers import table
from fairlab.data.readers.header import (
    SAMPLE_RECORDS,
    Record,
    find_header,
    is_blank,
    make_width_error,
)
from fairlab.spec.types import ReadSpec

WHOLE_BYTES = 48 << 20
"""A file up to this size is decoded at once; a larger one as its first lines are."""
BLOCK_BYTES = 1 << 20
MAX_ROW_BYTES = 1 << 20
"""Arrow cannot parse every row that is longer than its block."""

_HEAD_BYTES = 1 << 21
_DELIMITERS = "\t;|,"  # on a tie the earlier wins: commas also occur inside numbers and names
_FIELD_LIMIT_LOCK = threading.Lock()


class DelimitedTable(table.TextTable):
    """CSV and its variants. Arrow parses it, except where spaces pad the cells."""

    def __init__(
        self,
        name: str,
        stream: Callable[[], pa.NativeFile],
        size: int,
        read: ReadSpec,
        expected_columns: Collection[str],
    ) -> None:
        """`size` is the number of bytes in `stream`, and may be an estimate."""
        self.name = name
        self._open_stream = stream
        head = self._read_head(size, read.encoding)
        self._line_end = b"\n" if "\n" in head else b"\r"
        lines = list(islice(io.StringIO(head, newline=""), 5 * SAMPLE_RECORDS))
        for number, line in enumerate(lines, 1):
            if len(line) > MAX_ROW_BYTES:
                raise self._make_length_error(number)
        if len(head) >= _HEAD_BYTES:  # the last line may be incomplete
            lines = lines[:-1]
        directive = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None
        if directive:
            lines[0] = "\n"
        self._delimiter = read.delimiter or (
            directive[1] if directive else _detect_delimiter(lines, expected_columns)
        )
        if not self._delimiter.isascii() or self._delimiter in '"\r\n\0':
            raise InputError(
                f"{name}: the delimiter {self._delimiter!r} is not supported. It must be an ASCII "
                "character other than a double quote or a line end. Replace it in the file with a "
                "comma or a tab, or correct --delimiter (read.delimiter)."
            )
        self._is_padded = self._delimiter == " " or f'{self._delimiter} "' in "".join(lines)
        sample = list(islice(self._parse_records(lines), SAMPLE_RECORDS + (read.header_row or 0)))
        self.header = find_header(sample, name, read.header_row, expected_columns)
        self.point_is_decimal = self._delimiter != ";"
        if self._delimiter == self.header.decimal == ",":
            # "1,5" may be a list here, so it cannot show that another column's 1.125 is 1,125.
            self.header = replace(self.header, decimal=None)
            self.point_is_decimal = False
        self.format_details = {
            "format": "text",
            "encoding": self._encoding,
            "delimiter": self._delimiter,
        }

    def _read_head(self, size: int, encoding: str | None) -> str:
        """Return the first characters, set `_encoding`, and make `_open_stream` yield UTF-8."""
        open_bytes = self._open_stream
        self._open_stream = lambda: pa.transcoding_input_stream(
            open_bytes(), self._encoding, "utf-8"
        )
        if encoding:
            self._encoding = encoding
            try:
                if codecs.lookup(encoding).name == "punycode":  # cannot be decoded as a stream
                    raise LookupError(encoding)
                with io.TextIOWrapper(open_bytes(), encoding, newline="") as file:
                    return file.read(_HEAD_BYTES + 1).removeprefix("\ufeff")
            except UnicodeError:
                raise self._make_encoding_error() from None
            except (LookupError, ValueError):
                raise InputError(
                    f"--encoding (read.encoding): {encoding!r} is not a text encoding for files. "
                    "Examples are utf-8, utf-8-sig, utf-16, cp1252 and shift_jis."
                ) from None
        with open_bytes() as stream:
            raw = stream.read(WHOLE_BYTES + 1 if size <= WHOLE_BYTES else _HEAD_BYTES)
        is_complete = max(size, len(raw)) <= WHOLE_BYTES
        if not is_complete:
            raw = _truncate_to_lines(raw[:_HEAD_BYTES])
        text, self._encoding = decode_text(raw, self.name)
        if is_complete:
            content = raw if self._encoding == "utf_8" else text.encode()
            self._open_stream = lambda: pa.BufferReader(content)
        return text[:_HEAD_BYTES]

    def iter_text_blocks(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        try:
            if self._is_padded:
                rows = (cells for _, cells in self.iter_records())
                block_rows = table.BLOCK_CELLS // len(self.header.names) // 4 + 1
                while block := list(islice(rows, block_rows)):
                    yield table.build_text_columns(block, columns)
            else:
                yield from self._parse_with_arrow(columns)
        except UnicodeError:
            raise self._make_encoding_error() from None

    def _parse_with_arrow(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        names = [str(index) for index in range(len(self.header.names))]
        skipped_rows = []

        def handle_invalid_row(row: arrow_csv.InvalidRow) -> str:
            skipped_rows.append(row.number)
            return "skip" if _is_ignorable(row.text.split(self._delimiter)) else "error"

        options = (
            arrow_csv.ReadOptions(
                column_names=names,
                skip_rows=self.header.first_data_line - 1,
                block_size=BLOCK_BYTES,
            ),
            arrow_csv.ParseOptions(
                delimiter=self._delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=handle_invalid_row,
            ),
            arrow_csv.ConvertOptions(
                include_columns=[names[index] for index in columns],
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        pool = ThreadPoolExecutor(1)
        line_count = pool.submit(self._count_lines)
        row_count = self.header.first_data_line - 1
        pool.shutdown(wait=False)
        try:
            with self._open_stream() as stream:
                for block in _merge_batches(arrow_csv.open_csv(stream, *options)):
                    row_count += block.num_rows
                    yield table.get_arrays(block)
        except pa.ArrowInvalid as error:
            self._validate_records()
            raise InputError(f"{self.name} cannot be read as delimited text: {error}") from None
        # Some cell spans lines. Arrow would merge the rows after an unmatched quote into one cell.
        if line_count.result() > row_count + len(skipped_rows):
            self._validate_records()

    def _count_lines(self) -> int:
        count = 0
        last = self._line_end
        with self._open_stream() as stream:
            while chunk := stream.read(1 << 18):
                count += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == self._line_end[0]))
                last = chunk[-2:]
        return count + (self._line_end not in last)

    def _validate_records(self) -> None:
        for _ in self.iter_records():
            pass

    def iter_records(self) -> Iterator[Record]:
        """Yield the data rows by Python's parser, which is slower but tracks line numbers."""
        width = len(self.header.names)
        start = self.header.first_data_line
        with io.TextIOWrapper(self._open_stream(), "utf-8-sig", newline="") as text:
            lines = islice(iter(lambda: text.readline(MAX_ROW_BYTES + 1), ""), start - 1, None)
            for line, cells in self._parse_records(lines, start, check_quotes=True):
                if len(cells) == width:
                    yield line, cells
                elif not _is_ignorable(cells):
                    raise make_width_error(self.name, line, len(cells), width)

    def _parse_records(
        self, lines: Iterable[str], start: int = 1, *, check_quotes: bool = False
    ) -> Iterator[Record]:
        line = start
        is_exhausted = False
        record_lines: list[str] = []

        def feed_lines() -> Iterator[str]:
            nonlocal is_exhausted
            record_bytes = 0
            for text in lines:
                record_bytes = len(text.encode()) + (record_bytes if record_lines else 0)
                if record_bytes > MAX_ROW_BYTES:
                    raise self._make_length_error(line)
                record_lines.append(text)
                yield text.strip() if self._delimiter == " " else text
            is_exhausted = True

        try:
            for cells in _parse_csv(feed_lines(), self._delimiter, self._is_padded):
                if check_quotes and (is_exhausted or self._are_separate_rows(record_lines)):
                    raise csv.Error
                if not is_blank(cells):
                    yield line, cells
                line += len(record_lines)
                record_lines.clear()
        except csv.Error:
            raise InputError(
                f'{self.name}, line {line}: a cell opens a double quote (") that its row does not '
                "close. Close it or remove it."
            ) from None

    def _are_separate_rows(self, lines: Sequence[str]) -> bool:
        """Return whether one record has several lines that, without quotes, are complete rows."""
        delimiter_count = len(self.header.names) - 1
        if len(lines) < 2 or not delimiter_count:
            return False
        return all(text.count(self._delimiter) >= delimiter_count for text in lines if text.strip())

    def _make_length_error(self, line: int) -> InputError:
        return InputError(
            f"{self.name}, line {line}: this row is longer than the limit of {MAX_ROW_BYTES >> 20} "
            'MiB. Shorten or remove its longest cell, or close a double quote (") that it opens.'
        )

    def _make_encoding_error(self) -> InputError:
        return InputError(
            f"{self.name} has bytes that are not valid {self._encoding}. Name its encoding with "
            "--encoding (read.encoding): cp1252 is usual on Windows."
        )


def _parse_csv(lines: Iterable[str], delimiter: str, is_padded: bool) -> Iterator[list[str]]:
    """Like `csv.reader`. The process-wide field size limit is raised only while a row is parsed."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_padded)
    while True:
        with _FIELD_LIMIT_LOCK:
            previous_limit = csv.field_size_limit()
            csv.field_size_limit(max(previous_limit, _HEAD_BYTES))
            try:
                cells = next(reader, None)
            finally:
                csv.field_size_limit(previous_limit)
        if cells is None:
            return
        yield cells


def _is_ignorable(cells: Sequence[str]) -> bool:
    """Return whether a line is blank, a horizontal rule, a DOS end-of-file mark or a comment.

    A comment has no delimiter, so a truncated data row that starts with `#` is not one.
    """
    is_comment = len(cells) == 1 and re.match(r"# \s*[^\W\d]", cells[0]) is not None
    return is_comment or not "".join(cells).strip(" \t\r\n\x1a-=`")


def _truncate_to_lines(head: bytes) -> bytes:
    """Cut `head` at a line end, so that no character is split. UTF-16 has two bytes to one."""
    end = max(head.rfind(b"\n"), head.rfind(b"\r"))
    if len(head) - end > MAX_ROW_BYTES:  # an overlong row is kept, so that it is reported
        return head
    return head[: end + (2 if head.startswith(b"\xff\xfe") else 1)]


def _detect_delimiter(lines: Sequence[str], expected_columns: Collection[str]) -> str:
    """Return the character that splits the most lines into the same number of cells."""
    sample = [line.strip(" \r\n") for line in lines[:SAMPLE_RECORDS] if line.strip()]
    if sample and {normalize_name(sample[0].strip('"'))} == set(
        map(normalize_name, expected_columns)
    ):
        return "\t"  # a single column, whose cells may contain commas and spaces

    def measure_consistency(delimiter: str) -> float:
        widths = Counter(map(len, _parse_csv(sample, delimiter, is_padded=True)))
        return max((n for width, n in widths.items() if width > 1), default=0) / (len(sample) or 1)

    best = max(_DELIMITERS, key=measure_consistency)
    if measure_consistency(best) < 0.5 < measure_consistency(" "):
        return " "
    return best if measure_consistency(best) else ","


def _merge_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Arrow reads many batches ahead, so its batches are small and are merged here."""
    pending = []
    cell_count = 0
    for batch in batches:
        pending.append(batch)
        cell_count += batch.num_rows * batch.num_columns
        if cell_count >= table.BLOCK_CELLS:
            yield pa.Table.from_batches(pending)
            pending = []
            cell_count = 0
    if pending:
        yield pa.Table.from_batches(pending)
