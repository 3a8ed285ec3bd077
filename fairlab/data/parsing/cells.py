"""One column of one block: collect type evidence, then convert it to numbers or labels."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.core.types import Cell
from fairlab.data.parsing.column_types import (
    MAX_CODE_COUNT,
    ColumnType,
    NumberConvention,
    TypeEvidence,
)
from fairlab.data.parsing.missing_values import MissingValueMatcher
from fairlab.data.parsing.notation import (
    ParsedTexts,
    is_marker,
    normalize_label,
    parse_option_numbers,
    parse_texts,
    to_numpy,
)

_DATE_NAME = re.compile(
    r"(?i:(?<![a-z])(?<!to.)(date|dob|datetime|timestamp)(?![a-z]))|(?<!To)Date$"
)
_TIME_NAME = re.compile(f"{_DATE_NAME.pattern}|_at$")
_SERIAL_DATES = (  # a spreadsheet's days, and Unix seconds and milliseconds
    (3e3, 6e4, _DATE_NAME),
    (3e8, 4e9, _TIME_NAME),
    (3e11, 4e12, _TIME_NAME),
)


@dataclass(frozen=True)
class NumericColumn:
    values: Floats
    """NaN where missing."""
    names: Mapping[float, str] = field(default_factory=dict)
    """The labels that remapped values had."""

    def find_missing(self) -> Mask:
        return np.isnan(self.values)

    def take(self, rows: Mask | Ints) -> "NumericColumn":
        return replace(self, values=self.values[rows])


@dataclass(frozen=True)
class LabelColumn:
    codes: Ints
    texts: pa.Array
    """The text of each code; empty where missing."""
    ordered: bool = False

    def find_missing(self) -> Mask:
        return np.asarray(to_numpy(pc.equal(self.texts, ""))[self.codes])

    def take(self, rows: Mask | Ints) -> "LabelColumn":
        return replace(self, codes=self.codes[rows])


Column = NumericColumn | LabelColumn


class RawColumn:
    """Clean numbers are cast at once. Any other column is read through its distinct texts."""

    def __init__(self, name: str, array: pa.Array, convention: NumberConvention) -> None:
        self.name = name
        self._array = array
        self._convention = convention
        self._has_numeric_type = pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
        self._decimal_mark = convention.decimal or "."
        self._missing_matcher = MissingValueMatcher.for_column(
            name, convention.missing_values or ()
        )

    @property
    def matched_missing_values(self) -> set[str]:
        """The entries of `missing_values` that matched a cell in the reads so far."""
        return self._missing_matcher.matched_entries

    def collect_evidence(self) -> TypeEvidence:
        values = self._bare_numbers
        if values is None:
            return self._survey_texts()
        known = values[~np.isnan(values)] if np.isnan(values.sum()) else values
        sample = known[:: len(known) // 512 + 1]
        fractional = not self._has_numeric_type and bool((sample != np.floor(sample)).any())
        return TypeEvidence(
            len(known),
            Counter({"": len(known)} if len(known) else {}),
            decimal_point_excess=len(known) * fractional * (1 if self._decimal_mark == "." else -1),
            numbers=frozenset(np.unique(sample)[: MAX_CODE_COUNT + 1].tolist()),
            could_be_dates=self._could_be_dates(sample) and self._could_be_dates(known),
        )

    def parse_as(self, column_type: ColumnType) -> tuple[Column, Mask | None]:
        """Return the cells as `column_type`, and a mask of invalid numbers, if any."""
        if column_type.type != "number":
            codes, texts = self._distinct_texts
            if column_type.missing:
                is_missing = pc.is_in(pc.ascii_lower(texts), pa.array(sorted(column_type.missing)))
                texts = pc.if_else(is_missing, "", texts)
            return LabelColumn(codes, texts), None
        values = self._bare_numbers
        is_invalid = None
        if (
            values is None
            or column_type.unit
            or not (self._has_numeric_type or column_type.decimal == self._decimal_mark)
        ):
            codes = self._distinct_texts[0]
            parsed = self._parsed_texts
            units = [
                unit for unit in parsed.units.unique().to_pylist() if column_type.accepts_unit(unit)
            ]
            numbers = parsed.numbers[column_type.decimal]
            accepted = to_numpy(pc.is_in(parsed.units, pa.array(units, pa.string())))
            numbers = np.where(accepted | (numbers == 0), numbers, np.nan)
            is_invalid = (np.isnan(numbers) & ~parsed.marker)[codes]
            values = self._missing_matcher.mask_numbers(numbers, column_type.decimal, pa.float64())[
                codes
            ]
        return NumericColumn(values), is_invalid

    def match_values(self, expected_values: Sequence[Cell], column_type: ColumnType) -> Ints:
        """Return, for each row, the index of its cell in `expected_values`, or -1."""
        keys = [normalize_label(value) for value in expected_values]
        match_index = np.full(len(self._array), -1)
        words = dict(zip(keys, range(len(keys)), strict=True))
        if column_type.type == "number":
            column, is_invalid = self.parse_as(column_type)
            assert isinstance(column, NumericColumn)
            for index, number in enumerate(
                parse_option_numbers(expected_values, column_type.decimal)
            ):
                if not np.isnan(number):
                    match_index[column.values == number] = index
                    words.pop(keys[index], None)
            if "" in words:
                is_missing = column.find_missing()
                match_index[is_missing if is_invalid is None else is_missing & ~is_invalid] = (
                    words.pop("")
                )
        if words:
            codes, texts = self._distinct_texts
            blank = words.get("", -1)
            text_keys = [normalize_label(text) for text in texts.to_pylist()]
            lookup = [
                words.get(key, blank if key in column_type.missing else -1) for key in text_keys
            ]
            by_word = np.array(lookup, int)[codes]
            match_index = np.where(by_word >= 0, by_word, match_index)
        return match_index

    def find_whitespace(self) -> Mask:
        """Return a mask of the cells that consist of one or more whitespace characters."""
        if self._has_numeric_type:
            return np.zeros(len(self._array), bool)
        is_whitespace = pc.utf8_is_space(self._array.cast(pa.string()))
        return np.asarray(to_numpy(is_whitespace.fill_null(False)))

    def get_texts(self, rows: Ints) -> list[str]:
        return [str(cell).strip() for cell in self._array.take(rows).to_pylist()]

    def differs_from(self, other: "RawColumn") -> Mask:
        left, right = (
            texts.take(codes) for codes, texts in (self._distinct_texts, other._distinct_texts)
        )
        return np.asarray(to_numpy(pc.not_equal(left, right)))

    @cached_property
    def _bare_numbers(self) -> Floats | None:
        """The numbers, NaN where missing; None unless each cell is a bare number or missing."""
        values = self._cast_to_numbers()
        if values is None:
            return None
        return self._missing_matcher.mask_numbers(values, self._decimal_mark, self._array.type)

    def _cast_to_numbers(self) -> Floats | None:
        array = self._array
        if self._has_numeric_type:
            return np.asarray(to_numpy(array), float)
        if pa.types.is_dictionary(array.type):
            return None
        # A cast that fails is slow, so each is first tried on a few cells.
        first_cells = array[:256]
        for trim_markers in (False, True):
            if (
                self._try_cast(first_cells, trim_markers) is not None
                and (values := self._try_cast(array, trim_markers)) is not None
            ):
                return values
        return None

    def _try_cast(self, texts: pa.Array, trim_markers: bool) -> Floats | None:
        if trim_markers:
            texts = pc.utf8_trim_whitespace(texts)
            texts = pc.if_else(is_marker(texts), None, texts)
        convention = self._convention
        if convention.decimal != "." and (convention.decimal or not convention.point_is_decimal):
            if pc.match_substring(texts, ".").true_count:
                return None
            if convention.decimal:
                texts = pc.replace_substring(texts, ",", ".")
        try:
            return np.asarray(to_numpy(texts.cast(pa.float64())))
        except pa.ArrowInvalid:
            return None

    @cached_property
    def _distinct_texts(self) -> tuple[Ints, pa.Array]:
        """Each row's index into the distinct texts, which are trimmed, and empty if missing."""
        coded = self._array
        if not pa.types.is_dictionary(coded.type):
            coded = coded.dictionary_encode()
        texts = coded.dictionary.cast(pa.string())
        if self._has_numeric_type:
            numbers = np.asarray(to_numpy(coded.dictionary), float)
            numbers = self._missing_matcher.mask_numbers(
                numbers, self._decimal_mark, self._array.type
            )
            texts = pc.if_else(np.isnan(numbers), "", texts)
        else:
            texts = pc.utf8_trim(texts.fill_null(""), " \t\r\n\0\xa0\u200b\u3000\ufeff")
            texts = self._missing_matcher.mask_texts(texts, self._decimal_mark)
        codes = coded.indices.cast(pa.int64())
        codes = to_numpy(codes.fill_null(len(texts)) if codes.null_count else codes)
        return codes, pa.concat_arrays([texts, pa.array([""])])

    @cached_property
    def _parsed_texts(self) -> ParsedTexts:
        return parse_texts(self._distinct_texts[1])

    def _survey_texts(self) -> TypeEvidence:
        codes, texts = self._distinct_texts
        parsed = self._parsed_texts
        counts = np.bincount(codes, minlength=len(texts))
        point = parsed.numbers["."]
        comma = parsed.numbers[","]
        number = parsed.number & (counts > 0)
        numbers = np.where(np.isnan(point), comma, point)[number]
        two_way = np.flatnonzero(number & ((point < comma) | (point > comma)))[:1]
        words = np.flatnonzero(~number & ~parsed.marker & (counts > 0))[: MAX_CODE_COUNT + 1]

        def count_by_key(keys: pa.Array, mask: Mask) -> Counter[str]:
            coded = keys.filter(mask).dictionary_encode()
            sums = np.bincount(to_numpy(coded.indices), counts[mask]).astype(int).tolist()
            return +Counter(dict(zip(coded.dictionary.to_pylist(), sums, strict=True)))

        return TypeEvidence(
            int(counts[~parsed.marker].sum()),
            count_by_key(parsed.units, number & ~parsed.date),
            int(counts[parsed.date].sum()),
            int(counts[~np.isnan(point)].sum() - counts[~np.isnan(comma)].sum()),
            "".join(texts.take(two_way).to_pylist()),
            frozenset(np.unique(numbers)[: MAX_CODE_COUNT + 1].tolist()),
            frozenset(texts.take(words).to_pylist()),
            count_by_key(pc.ascii_lower(texts), parsed.marker),
            self._could_be_dates(numbers),
        )

    def _could_be_dates(self, numbers: Floats) -> bool:
        """Whether the column is named as a date and `numbers` are all in one date format."""
        if not len(numbers):
            return True
        if not _TIME_NAME.search(self.name):
            return False
        low = numbers.min()
        high = numbers.max()
        if low >= 19000101 and high <= 21001231:
            is_month = np.isin(numbers // 100 % 100, range(1, 13))
            is_day = np.isin(numbers % 100, range(1, 32))
            return bool((is_month & is_day).all())
        return any(
            minimum <= low and high <= maximum and name_pattern.search(self.name)
            for minimum, maximum, name_pattern in _SERIAL_DATES
        )
