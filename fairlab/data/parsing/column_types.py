"""Decide whether a column holds numbers, labels or dates, from evidence that adds up by block."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field, replace
from string import ascii_lowercase
from typing import Literal

from fairlab.core.errors import InputError
from fairlab.data.parsing.notation import MISSING_MARKERS

MAX_CODE_COUNT = 20
"""Up to this many distinct numbers may be codes rather than quantities."""

_CODE = re.compile(r"[^#]*\d.*")  # such as 3+ or 10-20, but not #DIV/0!

_EXPORTED_MISSING_MARKS = frozenset(
    {f".{letter}" for letter in f"{ascii_lowercase}_"}
    | {"#null!", "#div/0!", "#value!", "#ref!", "#name?", "#num!"}
)
"""The missing values of Stata, SAS and SPSS, and the errors of spreadsheets, in lower case."""

ColumnRole = Literal["number", "text", "group", "outcome", "free"]
"""What a column must be (`number`, `text`), or what it serves as if it may be either."""


@dataclass(frozen=True)
class TypeEvidence:
    """Counts of the cells of one column. Blanks and marks such as `NA` are not filled."""

    filled_count: int = 0
    units: Counter[str] = field(default_factory=Counter)
    """Cells that read as numbers, by the unit beside them."""
    dates: int = 0
    decimal_point_excess: int = 0
    """Cells that need a decimal point, less those that need a decimal comma."""
    ambiguous_cell: str = ""
    """A cell, such as 1,234, that is another number under each decimal mark."""
    numbers: frozenset[float] = frozenset()
    """Some of the distinct numbers: enough to detect more than `MAX_CODE_COUNT`."""
    words: frozenset[str] = frozenset()
    """Likewise for the other filled cells."""
    markers: Counter[str] = field(default_factory=Counter)
    could_be_dates: bool = True
    """Whether every number could be a date in digits."""

    def __add__(self, other: "TypeEvidence") -> "TypeEvidence":
        return TypeEvidence(
            self.filled_count + other.filled_count,
            self.units + other.units,
            self.dates + other.dates,
            self.decimal_point_excess + other.decimal_point_excess,
            self.ambiguous_cell or other.ambiguous_cell,
            self.numbers if len(self.numbers) > MAX_CODE_COUNT else self.numbers | other.numbers,
            self.words if len(self.words) > MAX_CODE_COUNT else self.words | other.words,
            self.markers + other.markers,
            self.could_be_dates and other.could_be_dates,
        )


@dataclass(frozen=True)
class ColumnType:
    """How to read a column."""

    type: Literal["number", "text", "date"]
    decimal: str = "."
    unit: str = ""
    ambiguous: bool = False
    """Nothing shows the decimal mark, and it matters."""
    missing: frozenset[str] = frozenset()
    """The labels of a text column that stand for no value."""

    def accepts_unit(self, unit: str) -> bool:
        """Return whether `unit` equals `self.unit`. An empty `unit` also matches a currency."""
        return unit == self.unit or (not unit and _is_currency(self.unit))


@dataclass(frozen=True)
class NumberConvention:
    """What a file's first rows and the spec say about all of its cells."""

    decimal: str | None = None
    stated: bool = False
    """The spec gave the decimal mark."""
    point_is_decimal: bool = True
    missing_values: tuple[str, ...] | None = None

    def __add__(self, other: "NumberConvention") -> "NumberConvention":
        """What holds for the rows of two files."""
        if {self.decimal, other.decimal} == {".", ","}:
            raise InputError(
                "Some of the files have decimal points and others decimal commas. Save them all "
                "with one mark."
            )
        point_is_decimal = self.point_is_decimal and other.point_is_decimal
        return replace(
            self, decimal=self.decimal or other.decimal, point_is_decimal=point_is_decimal
        )


def infer_column_type(
    evidence: TypeEvidence, role: ColumnRole, convention: NumberConvention
) -> ColumnType:
    if role == "text":
        return ColumnType("text")
    if role != "number" and evidence.dates * 2 > evidence.filled_count:
        return ColumnType("date")
    currencies = Counter({u: n for u, n in evidence.units.items() if _is_currency(u)})
    unit = next(iter((currencies or evidence.units).most_common(1)), ("", 0))[0]
    if role != "number" and not _is_numeric(evidence, unit, role):
        return ColumnType(
            "text", missing=frozenset() if role == "free" else _get_missing_labels(evidence, role)
        )
    if role != "number" and evidence.filled_count and evidence.could_be_dates:
        return ColumnType("date")
    shown = (
        "."
        if evidence.decimal_point_excess > 0
        else ","
        if evidence.decimal_point_excess < 0
        else None
    )
    decimal = convention.decimal if convention.stated else shown or convention.decimal
    is_ambiguous = "," in evidence.ambiguous_cell or not convention.point_is_decimal
    return ColumnType(
        "number",
        decimal or ".",
        unit,
        bool(evidence.ambiguous_cell and is_ambiguous and not decimal),
    )


def _is_numeric(evidence: TypeEvidence, unit: str, role: ColumnRole) -> bool:
    """Numbers with stray words are numbers; 0, 1, 2 and many of `3+` are labels, as is `4WD`."""
    many = len(evidence.numbers) > MAX_CODE_COUNT
    if _is_word(unit):
        return many and evidence.units[unit] * 2 > evidence.filled_count
    numbers = sum(cells for cell_unit, cells in evidence.units.items() if not _is_word(cell_unit))
    words = evidence.filled_count - numbers
    if many:
        return numbers > words or len(evidence.words) <= MAX_CODE_COUNT
    if role == "group" and words and _has_only_missing_marks(evidence):
        return False
    codes = numbers < evidence.units.total() or any(map(_CODE.fullmatch, evidence.words))
    few = words <= max(3, evidence.filled_count // 20)
    return not words or (numbers > words and (few or (role == "free" and not codes)))


def _has_only_missing_marks(evidence: TypeEvidence) -> bool:
    """Return whether the column holds integer codes, and otherwise only marks such as `.a`."""
    words = {word.lower() for word in evidence.words}
    return words <= _EXPORTED_MISSING_MARKS and all(map(float.is_integer, evidence.numbers))


def _is_word(unit: str) -> bool:
    return unit[:1].isalpha() and not _is_currency(unit)


def _get_missing_labels(evidence: TypeEvidence, role: ColumnRole) -> frozenset[str]:
    """Return the markers that mean a missing value in a protected or outcome column.

    `None` is a religion or a disability, and `NA` beside `EU` is a continent.
    """
    words = {word for word in evidence.words if word.lower() not in _EXPORTED_MISSING_MARKS}
    others = len({word.casefold() for word in words}) + len(evidence.numbers)
    labels = {"none"} if role == "group" or others < 2 else set()
    if role == "group":
        codes = all(re.fullmatch("[A-Z]{2,5}", word) for word in words)
        is_frequent = evidence.markers["na"] * 4 > evidence.filled_count
        if (codes and not words & {"MALE", "YES"}) or is_frequent:
            labels.add("na")
    return _EXPORTED_MISSING_MARKS.union(MISSING_MARKERS) - labels


def _is_currency(unit: str) -> bool:
    coded = re.fullmatch("USD|EUR|GBP|CHF|JPY|CAD|AUD|INR", unit)
    return bool(unit) and (bool(coded) or unicodedata.category(unit[-1]) == "Sc")
