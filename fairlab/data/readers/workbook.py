"""Excel and OpenDocument workbooks."""

import datetime
import io
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetVisibleEnum,
)

from fairlab.core.errors import InputError, format_list, suggest_name
from fairlab.core.rows import normalize_name
from fairlab.data.readers.header import SAMPLE_RECORDS, Record, TableHeader, find_header, is_blank
from fairlab.data.readers.opendocument import CellRange, is_opendocument, read_merged_ranges
from fairlab.data.readers.table import TextTable, build_text_columns
from fairlab.spec.types import ReadSpec

_SERIAL_DAY_ZERO = datetime.datetime(1899, 12, 31)
_MAX_CLOCK_DURATION = datetime.timedelta(days=60)
_ISO_DURATION = re.compile(r"(-?)PT(\d+)H(\d+)M(\d+(?:\.\d+)?)S")


class WorkbookTable(TextTable):
    """The one sheet that holds the table."""

    def __init__(
        self, name: str, content: bytes, read: ReadSpec, expected_columns: Collection[str]
    ) -> None:
        self.name = name
        try:
            sheets, hidden_titles = _read_sheets(name, content, read)
        except CalamineError as error:
            raise InputError(
                f"{name} cannot be read as a workbook ({error}). Save it again as .xlsx or CSV."
            ) from None
        title, self.header = _select_sheet(
            name, sheets, hidden_titles, read.header_row, expected_columns
        )
        first_line = self.header.first_data_line
        self._records = [(line, row) for line, row in sheets[title] if line >= first_line]
        self.format_details = {"format": "workbook", "sheet": title, "hidden_sheets": hidden_titles}

    def iter_text_blocks(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        yield build_text_columns([row for _, row in self._records], columns)

    def iter_records(self) -> Iterator[Record]:
        return iter(self._records)


def _read_sheets(
    name: str, content: bytes, read: ReadSpec
) -> tuple[dict[str, list[Record]], list[str]]:
    """Return the records of `read.sheet`, or of each visible sheet and the hidden ones' titles."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    hidden_titles = []
    if read.sheet:
        titles = [
            title
            for title in book.sheet_names
            if normalize_name(title) == normalize_name(read.sheet)
        ]
        if not titles:
            hint = suggest_name(read.sheet, book.sheet_names)
            raise InputError(f"{name} has no sheet {read.sheet!r}. {hint}")
    else:
        titles = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        hidden_titles = [title for title in book.sheet_names if title not in titles]
    # Calamine finds merged cells only in Excel's formats.
    ods_ranges = read_merged_ranges(name, content) if is_opendocument(content) else None
    sheets = {}
    for title in titles:
        sheet = book.get_sheet_by_name(title, load_merged_cells=ods_ranges is None)
        rows = _read_cells(sheet, f"{name}, sheet {title!r}")
        texts = [[_format_cell(cell, read.decimal) for cell in row] for row in rows]
        ranges = sheet.merged_cell_ranges if ods_ranges is None else ods_ranges.get(title, [])
        _fill_merged_cells(texts, ranges)
        sheets[title] = [(line, row) for line, row in enumerate(texts, 1) if not is_blank(row)]
    return sheets, hidden_titles


def _read_cells(sheet: CalamineSheet, sheet_name: str) -> list[list[Any]]:
    """Return the sheet's cell values, from cell A1."""
    rows: list[list[Any]] = []
    if sheet.start is None:
        return rows
    padding = [""] * sheet.start[1]
    try:
        for row in sheet.iter_rows(preserve_errors=True):
            rows.append([*padding, *row])
    except BaseException as error:
        # A Rust panic is a BaseException whose class cannot be imported.
        if not isinstance(error, OverflowError) and type(error).__name__ != "PanicException":
            raise
        raise InputError(
            f"{sheet_name}, row {len(rows) + 1}: a cell formatted as a date or a time is out of "
            "range. Correct its value, or format it as a number."
        ) from None
    return rows


def _fill_merged_cells(rows: list[list[str]], ranges: Sequence[CellRange]) -> None:
    """Copy the value of each merged range, which only its first row stores, to its other rows."""
    for (top, left), (bottom, right) in ranges:
        for row in rows[top + 1 : bottom + 1]:
            # A range over several columns and nothing else is a title or a footnote.
            if left == right or not is_blank(row):
                row[left : left + 1] = rows[top][left : left + 1]


def _format_cell(cell: object, decimal_mark: str | None) -> str:
    number = cell if isinstance(cell, float) else _convert_to_days(cell)
    if number is None:
        return cell.value if isinstance(cell, CellError) else str(cell)
    text = str(number).removesuffix(".0")
    if text[-4:-3] == ".":  # a fourth decimal keeps 1.234 from being read as thousands
        text += "0"
    return text.replace(".", decimal_mark) if decimal_mark else text


def _convert_to_days(cell: object) -> float | None:
    """Return a duration or a time of day in days, as the workbook stores it, or else None."""
    if isinstance(cell, str):
        # Calamine leaves an OpenDocument duration of 24 hours or more as ISO 8601 text.
        if match := _ISO_DURATION.fullmatch(cell):
            hours, minutes, seconds = map(float, match.groups()[1:])
            return (hours * 3600 + minutes * 60 + seconds) / (-86_400 if match[1] else 86_400)
        return None
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(_SERIAL_DAY_ZERO, cell)
    # Under a clock format such as h:mm, 36 hours arrive as noon on 1 January 1900.
    if isinstance(cell, datetime.datetime):
        cell -= _SERIAL_DAY_ZERO
        if not datetime.timedelta() <= cell < _MAX_CLOCK_DURATION:
            return None
    return cell / datetime.timedelta(days=1) if isinstance(cell, datetime.timedelta) else None


def _select_sheet(
    name: str,
    sheets: dict[str, list[Record]],
    hidden_titles: Sequence[str],
    header_row: int | None,
    expected_columns: Collection[str],
) -> tuple[str, TableHeader]:
    """Return the sheet that has the most of `expected_columns`. A tie is an error."""
    headers = {}
    errors = []
    for title, records in sheets.items():
        sample = records[: SAMPLE_RECORDS + (header_row or 0)]
        try:
            sheet_name = f"{name}, sheet {title!r},"
            headers[title] = find_header(sample, sheet_name, header_row, expected_columns)
        except InputError as error:
            errors.append(error)
    expected_keys = set(map(normalize_name, expected_columns))
    scores = {
        title: (len(expected_keys & set(map(normalize_name, header.names))), len(header.names) > 1)
        for title, header in headers.items()
    }
    best_score = max(scores.values(), default=None)
    if hidden_titles and (best_score is None or (expected_keys and not best_score[0])):
        columns = (
            f" with any of the columns {format_list(expected_columns)}" if expected_keys else ""
        )
        names = [column for header in headers.values() for column in header.names]
        hint = f" {suggest_name(min(expected_columns), names)}" if names else ""
        raise InputError(
            f"No visible sheet of {name} has a table{columns}.{hint} A hidden sheet "
            f"({format_list(hidden_titles)}) is read only if --sheet (read.sheet) names it."
        )
    if not headers:
        raise errors[0] if errors else InputError(f"{name} has no sheets.")
    best_titles = [title for title in headers if scores[title] == best_score]
    if len(best_titles) > 1:
        raise InputError(
            f"{name} has a table on each of the sheets {format_list(best_titles)}. Choose one with "
            "--sheet (read.sheet)."
        )
    return best_titles[0], headers[best_titles[0]]
