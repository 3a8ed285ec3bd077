"""Find a table's header among its first lines, skipping titles and units."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise

import numpy as np
import pyarrow as pa

from fairlab.core.arrays import Mask
from fairlab.core.errors import InputError
from fairlab.core.rows import normalize_name
from fairlab.data.parsing.notation import ParsedTexts, normalize_label, parse_texts

Record = tuple[int, list[str]]
"""The line on which a row starts, from 1, and its cells."""

SAMPLE_RECORDS = 200

_GENERIC = re.compile(r"([a-z]|var|col|column|field)?[ _]?\d+|[a-z]|", re.IGNORECASE)
_UNIT = re.compile(
    r"[(\[].*[)\]]|[-=]{3,}|(in )?([$€£¥%]|usd|eur|gbp|chf|jpy|cad|aud|inr|dollars|euros?|pounds"
    r"|percent|(year|yr|month|week|day|hour|hr|minute|min|second|sec|point|unit)s?|count|number"
    r"|[kcm]?[gml]|lbs?|ft|in|inches|miles|mmhg|°[cf]|[hs])( ?(/|per) ?\w+\^?\d?)?",
    re.IGNORECASE,
)
_QUALTRICS_ID = '{"ImportId":'
_MAX_SAMPLE_CELLS = 100_000
_UNNAMED = re.compile(r"Unnamed: \d+|__index_level_\d+__|")


@dataclass(frozen=True)
class TableHeader:
    names: tuple[str, ...]
    """One for each cell of a row. A column that has none is `column<number>`."""
    unnamed: frozenset[str] = frozenset()
    line: int = 0
    """0 if there is no header line."""
    first_data_line: int = 1
    skipped: tuple[int, ...] = ()
    """Lines of titles, units and second headers."""
    coded: frozenset[str] = frozenset()
    """Columns of numbers that the table itself marks as categories."""
    decimal: str | None = None
    """The decimal mark, if the first rows show it."""
    partitions: frozenset[str] = frozenset()
    """Columns whose values come from key=value directory names."""


def normalize_header_names(cells: Sequence[str]) -> tuple[tuple[str, ...], frozenset[str]]:
    """Return the normalized names of header cells, and the names generated for blank ones."""
    texts = (unicodedata.normalize("NFC", cell).strip("\ufeff") for cell in cells)
    names = [" ".join(text.split()) for text in texts]
    generated = {i: f"column{i + 1}" for i, name in enumerate(names) if _UNNAMED.fullmatch(name)}
    complete = tuple(generated.get(index, name) for index, name in enumerate(names))
    return complete, frozenset(generated.values())


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


@dataclass(frozen=True)
class _HeaderSample:
    """The first records of a table, and how each cell compares with the rest of its column."""

    records: Sequence[Record]
    grid: list[list[str]]
    """The stripped cells, padded or truncated to the table's width."""
    parsed: ParsedTexts
    is_typical: Mask
    """By cell: a number in a numeric column, or a label that recurs in its column."""
    is_word: Mask
    """By cell: text in a numeric column."""
    is_novel: Mask
    """By cell: a unique label in a column whose other labels recur."""
    is_broad: Mask
    """By row: more cells are filled than in a title."""
    is_data: Mask
    is_heading: Mask
    """By row: it has words over numeric columns, and nothing typical of data."""

    @property
    def lines(self) -> list[int]:
        return [line for line, _ in self.records]

    @property
    def width(self) -> int:
        return len(self.grid[0])


def find_header(
    records: Sequence[Record],
    source: str,
    header_row: int | None,
    expected_columns: Collection[str],
) -> TableHeader:
    """Find the header among the first non-blank `records`, or take the one on line `header_row`."""
    if not records:
        raise InputError(f"{source} is empty. It needs a header and at least one row of data.")
    sample = _build_sample(records, header_row or 0)
    lines = sample.lines
    if header_row == 0:
        names = normalize_header_names([""] * sample.width)[0]
        unnamed = frozenset[str]()
        line = 0
        start = _count_titles(sample)
    else:
        if header_row is None:
            index = _select_header(sample, expected_columns, source)
        elif header_row in lines:
            index = lines.index(header_row)
        else:
            raise InputError(f"{source} has nothing on line {header_row}. Correct --header-row.")
        names, unnamed = normalize_header_names(
            _align_header(sample.records, index, sample.width, source)
        )
        line = lines[index]
        start = _skip_subheaders(sample, index)
        if header_row is None:
            _check_adjacent_rows(sample, index, start, source)
    if start == len(lines):
        raise InputError(f"{source} has a header but no rows of data.")
    return TableHeader(
        names=names,
        unnamed=unnamed,
        line=line,
        # In a single column, a blank line under the header is the first row.
        first_data_line=lines[start - 1] + 1 if sample.width == 1 and line else lines[start],
        skipped=tuple(number for number in lines[:start] if number != line),
        decimal=_detect_decimal_mark(sample.parsed, start, sample.width),
    )


def _build_sample(records: Sequence[Record], first_line: int) -> _HeaderSample:
    widths = Counter(len(cells) for line, cells in records if line >= first_line)
    width = max(widths, key=lambda size: (size > 1, widths[size], size), default=1)
    records = records[: first_line + max(_MAX_SAMPLE_CELLS // width, 12)]
    grid = [[*(cell.strip() for cell in cells), *[""] * width][:width] for _, cells in records]
    parsed = parse_texts(pa.array([cell for row in grid for cell in row], pa.string()))
    shape = len(grid), width
    is_value = (parsed.number | parsed.date).reshape(shape)
    is_marker = parsed.marker.reshape(shape)
    is_filled = np.array(grid, object).astype(bool)
    is_text = ~is_value & ~is_marker
    body = slice(min(len(grid) // 2, 20), None)
    is_numeric = is_value[body].sum(axis=0) > is_text[body].sum(axis=0)
    is_word = is_text & is_numeric
    is_all_words = is_word.any(axis=1) & ~(is_value & is_numeric).any(axis=1)
    recurs = np.zeros(shape, bool)
    for column in np.flatnonzero(is_text.any(axis=0) | ~is_numeric):
        keys = [normalize_label(row[column]) for row in grid]
        counts = Counter(keys)
        recurs[:, column] = [bool(key) and counts[key] > 1 for key in keys]
        if not is_numeric[column]:  # a label that only two headings share is not data
            data_keys = set(compress(keys, ~is_all_words))
            recurs[:, column] &= [key in data_keys for key in keys]
    is_typical = np.where(is_numeric, is_value, recurs)
    is_categorical = ~is_numeric & (recurs.sum(axis=0) >= max(0.75 * len(grid), 8))

    filled_count = is_filled.sum(axis=1)
    typical_count = is_typical.sum(axis=1)
    word_count = is_word.sum(axis=1)
    is_broad = filled_count > min(np.median(filled_count) / 2, width - 1)
    is_data = is_broad & (typical_count > word_count)
    is_data &= typical_count * 2 >= filled_count - is_marker.sum(axis=1)
    # One word beside labels, or a word that recurs, is a response such as "withheld".
    has_labels = (is_filled & ~is_numeric).any(axis=1)
    suggests_data = is_typical | (is_word & recurs) | (is_marker & is_filled & is_numeric)
    return _HeaderSample(
        records=records,
        grid=grid,
        parsed=parsed,
        is_typical=is_typical,
        is_word=is_word,
        is_novel=is_text & ~recurs & is_categorical,
        is_broad=is_broad,
        is_data=is_data,
        is_heading=(word_count > has_labels) & ~suggests_data.any(axis=1),
    )


def _count_titles(sample: _HeaderSample) -> int:
    """Count the leading records of a table without a header that cannot be data rows."""
    for index, (_, cells) in enumerate(sample.records):
        is_caption = sample.width > 2 and sample.is_word[index, 0] and is_blank(cells[1:])
        is_title = is_caption or len(cells) < sample.width
        if sample.is_broad[index] or sample.is_typical[index].any() or not is_title:
            return index
    return 0


def _select_header(sample: _HeaderSample, expected_columns: Collection[str], source: str) -> int:
    """Return the index of the row with the most expected names, or else of the fullest heading."""
    broad = np.flatnonzero(sample.is_broad).tolist()
    if sample.is_data.any():
        above = [index for index in broad if index < np.argmax(sample.is_data)]
        likely = {*above[:1], *(index for index in above if not sample.is_typical[index].any())}
    else:
        likely = set(broad[:1])
    expected = {normalize_name(name) for name in expected_columns if not name.isdigit()}
    keys = [[normalize_name(cell) for cell in row] for row in sample.grid]
    candidates = [i for i, row in enumerate(keys) if i in likely or expected.intersection(row)]
    if not candidates:
        raise InputError(
            f"{source} seems to have no header: its first row looks like data. If so, pass "
            "--no-header (read.header_row 0) and call the columns column1, column2 and so on. "
            "If that row does hold the names, give its line with --header-row."
        )

    def rank_candidate(index: int) -> tuple[int, ...]:
        is_specific = not all(map(_GENERIC.fullmatch, sample.grid[index]))
        # The first column may be an unnamed index, so its name does not count.
        name_count = len({key for key in keys[index][1:] if any(map(str.isalnum, key))})
        blank_lines_above = sample.records[index][0] - index
        match_count = len(expected.intersection(keys[index]))
        return match_count, index in likely, is_specific, name_count, blank_lines_above, -index

    return max(candidates, key=rank_candidate)


def _skip_subheaders(sample: _HeaderSample, header_index: int) -> int:
    """Return the index of the first record under the header that is not units or metadata."""
    start = header_index + 1
    # Qualtrics writes the questions, then their identifiers, under the names.
    for index, row in enumerate(sample.grid[start : start + 2], start):
        if all(cell.startswith(_QUALTRICS_ID) for cell in row):
            return index + 1
    names = sample.grid[header_index]
    while start < len(sample.grid) and sample.is_heading[start]:
        cells = zip(sample.grid[start], names, sample.is_word[start], strict=True)
        words = [(cell, name) for cell, name, is_word in cells if is_word]
        # A dash is "no unit" only in a row that holds nothing but units.
        has_only_units = all(c in ("", "-") or _UNIT.fullmatch(c) for c in sample.grid[start])
        if not (has_only_units or all(_is_unit_or_name(*word) for word in words)):
            break
        start += 1
    return start


def _is_unit_or_name(cell: str, column_name: str) -> bool:
    """Return whether `cell` is a unit, or repeats the name of its column."""
    return bool(_UNIT.fullmatch(cell)) or normalize_name(cell) == normalize_name(column_name)


def _check_adjacent_rows(sample: _HeaderSample, header_index: int, start: int, source: str) -> None:
    """Raise if a row above the inferred header, or the first under it, may or may not be data."""
    header_line = sample.lines[header_index]
    column_numbers = [str(number + 1) for number in range(sample.width)]
    for index in np.flatnonzero(sample.is_data[:header_index]):
        is_key_value_pair = sample.is_typical[index].sum() < 2
        if not is_key_value_pair and sample.grid[index] != column_numbers:
            raise InputError(
                f"{source}, line {sample.lines[index]}: this row looks like data, but is above the "
                f"header on line {header_line}. Move the header to the top, or pass --header-row "
                f"{header_line} (read.header_row) to skip the lines above it."
            )
    if start == len(sample.grid) or len(sample.records[start][1]) != sample.width:
        return
    is_unexpected = sample.is_word[start] | sample.is_novel[start]
    is_atypical = is_unexpected.sum() > 1 and not sample.is_typical[start].any()
    if sample.is_heading[start] or is_atypical:
        text = sample.grid[start][int(np.argmax(is_unexpected))]
        raise InputError(
            f"{source}, line {sample.lines[start]}: this row has text such as {text[:40]!r} that "
            "is unlike the rows below. If it is a second header or units, remove the line. If it "
            f"is data, pass --header-row {header_line} (read.header_row)."
        )


def _align_header(records: Sequence[Record], index: int, width: int, source: str) -> list[str]:
    """Return one header cell for each column. The header may differ from its rows only by empty
    cells or, as R writes it, by having no cell over the row numbers."""
    cells = records[index][1]
    below = [record for record in records[index + 1 :] if len(record[1]) == width]
    numbers = [int(row[0][:18]) if row[0].isdecimal() else 0 for _, row in below]
    numbered = len(numbers) > 2 and all(left < right for left, right in pairwise([0, *numbers]))
    if len(cells) == width - 1 and numbered and not all(is_blank(row[-1:]) for _, row in below):
        cells = ["", *cells]
    for line, row in below:
        if not is_blank(row[len(cells) :]) or not is_blank(cells[width:]):
            raise make_width_error(source, line, len(row), len(cells))
    return [*cells, *[""] * width][:width]


def make_width_error(source: str, line: int, actual: int, expected: int) -> InputError:
    return InputError(
        f"{source}, line {line}: this row has {actual} cells where {expected} are expected. "
        "Correct or remove the line; a cell that contains the delimiter needs double quotes."
    )


def _detect_decimal_mark(parsed: ParsedTexts, start: int, width: int) -> str | None:
    """Return the mark that some column needs, unless another column needs the other."""
    point, comma = (~np.isnan(parsed.numbers[m].reshape(-1, width)[start:]) for m in ".,")
    filled_count = (~parsed.marker.reshape(-1, width)[start:]).sum(axis=0)
    is_numeric = (point | comma).sum(axis=0) * 2 > filled_count
    margin = (point.sum(axis=0) - comma.sum(axis=0))[is_numeric]
    marks = [mark for mark, needed in ((".", margin > 0), (",", margin < 0)) if needed.any()]
    return marks[0] if len(marks) == 1 else None
