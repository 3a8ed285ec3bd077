"""Apply the entries of `missing_values`, each `TEXT` or `COLUMN=TEXT`, to a column.

An entry always matches a cell that equals the whole of it, so a `TEXT` may contain `=`. Column
names may contain `=` too, so every split of an entry is tried.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairlab.core.arrays import Floats
from fairlab.core.rows import normalize_name
from fairlab.data.parsing.notation import (
    MISSING_MARKERS,
    normalize_label,
    parse_option_numbers,
    parse_texts,
    to_numpy,
)


def split_entry(entry: str) -> list[tuple[str, str]]:
    """Return each (column name, text) pair that `entry` could mean."""
    pairs = [
        (entry[:index], entry[index + 1 :])
        for index, character in enumerate(entry)
        if character == "="
    ]
    return [(name, text) for name, text in pairs if name.strip()]


def list_scope_names(entry: str) -> list[str]:
    """Return the column names that `entry` could mean, omitting those of punctuation alone."""
    return [name for name, _ in split_entry(entry) if any(map(str.isalnum, name))]


def find_scoped_texts(entry: str, column_name: str) -> list[str]:
    """Return the texts that `entry` declares missing in the column `column_name` alone."""
    return [
        text
        for name, text in split_entry(entry)
        if normalize_name(column_name) in (normalize_name(name), normalize_name(f"column{name}"))
    ]


@dataclass
class MissingValueMatcher:
    """Blanks the stated missing values of one column, and records which entries matched."""

    stated: Sequence[tuple[str, str]]
    """Each entry of `missing_values` with a text that it declares missing in this column."""
    matched_entries: set[str]

    @classmethod
    def for_column(cls, column_name: str, entries: Iterable[str]) -> "MissingValueMatcher":
        stated = [
            (entry, text)
            for entry in entries
            for text in (entry, *find_scoped_texts(entry, column_name))
        ]
        return cls(stated, set())

    def mask_numbers(self, values: Floats, decimal: str, storage_type: pa.DataType) -> Floats:
        """Return `values` with NaN for each stated number, as `storage_type` would store it."""
        if not self.stated:
            return values
        numbers = parse_option_numbers([text for _, text in self.stated], decimal)
        if pa.types.is_floating(storage_type):
            with np.errstate(over="ignore"):
                rounded = numbers.astype(storage_type.to_pandas_dtype())
            numbers = np.where(np.isinf(rounded), numbers, rounded)
        is_missing = np.zeros(len(values), bool)
        for (entry, text), number in zip(self.stated, numbers, strict=True):
            # A marker such as NA is NaN already.
            is_match = (
                np.isnan(values) if normalize_label(text) in MISSING_MARKERS else values == number
            )
            if is_match.any():
                self.matched_entries.add(entry)
                is_missing |= is_match
        return np.where(is_missing, np.nan, values)

    def mask_texts(self, texts: pa.Array, decimal: str) -> pa.Array:
        """Return `texts` with "" for each that equals a stated text as a label or as a number."""
        if not self.stated or not len(texts):
            return texts
        keys = np.array([normalize_label(text) for text in texts.to_pylist()], object)
        numbers = parse_option_numbers([text for _, text in self.stated], decimal)
        values = np.full(len(texts), np.nan)
        if not np.isnan(numbers).all():
            parsed = parse_texts(texts)
            has_no_unit = to_numpy(pc.equal(parsed.units, ""))
            values = np.where(has_no_unit, parsed.numbers[decimal], np.nan)
        is_missing = np.zeros(len(texts), bool)
        for (entry, text), number in zip(self.stated, numbers, strict=True):
            is_match = (keys == normalize_label(text)) | (values == number)
            if is_match.any():
                self.matched_entries.add(entry)
                is_missing |= is_match
        return pc.if_else(is_missing, "", texts)
