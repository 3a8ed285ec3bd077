"""Alternative encodings of a numeric column: integers as codes, repeated outliers as missing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairlab.core.arrays import Floats, Ints
from fairlab.core.rows import MISSING_LEVEL, InputTerm

MAX_CODE_COUNT = 50
"""A column of more distinct integers is not treated as possible category codes."""
_TAIL_SIZE = 32
_TAIL_INDICES = np.r_[:_TAIL_SIZE, -_TAIL_SIZE:0]
_PROBE_ROW_COUNT = 2048
_MAX_SENTINELS_PER_TAIL = 6
_SENTINEL_PATTERN = re.compile(r"-?((\d)\2+|9+[5-8])(\.9+)?")


@dataclass(frozen=True)
class ValueCounts:
    """Row counts of a column's smallest and largest distinct values. `a + b` covers both blocks.

    `values` is sorted. It holds every distinct value if it is shorter than ``2 * _TAIL_SIZE``.
    """

    values: Floats
    counts: Ints

    @staticmethod
    def from_column(column: Floats) -> "ValueCounts":
        probe = np.unique(column[:_PROBE_ROW_COUNT])
        probe = probe[~np.isnan(probe)]
        if len(probe) > len(_TAIL_INDICES):  # the tails of all rows lie within those of any subset
            is_counted = (column <= probe[_TAIL_SIZE - 1]) | (column >= probe[-_TAIL_SIZE])
        else:
            is_counted = ~np.isnan(column)
        return ValueCounts._keep_tails(*np.unique(column[is_counted], return_counts=True))

    def __add__(self, other: "ValueCounts") -> "ValueCounts":
        values, inverse = np.unique(np.append(self.values, other.values), return_inverse=True)
        counts = np.bincount(inverse, np.append(self.counts, other.counts))
        return ValueCounts._keep_tails(values, counts.astype(np.int64))

    @staticmethod
    def _keep_tails(values: Floats, counts: Ints) -> "ValueCounts":
        if len(values) <= len(_TAIL_INDICES):
            return ValueCounts(values, counts)
        return ValueCounts(values[_TAIL_INDICES], counts[_TAIL_INDICES])


class EncodingKind(StrEnum):
    CATEGORY_CODES = "category_codes"
    MISSING_VALUES = "missing_values"


@dataclass(frozen=True)
class AlternativeEncoding:
    """`values` are the column's sorted category codes, or its missing-value sentinels."""

    column: str
    kind: EncodingKind
    values: tuple[float, ...]

    @property
    def term(self) -> InputTerm:
        if self.kind is EncodingKind.MISSING_VALUES:
            return InputTerm(self.column, has_missing=True)
        return InputTerm(self.column, (*map(format_value, self.values), MISSING_LEVEL))

    def encode_column(self, column: Floats) -> NDArray[Any]:
        """Return `column` as the input of `self.term`."""
        if self.kind is EncodingKind.MISSING_VALUES:
            return np.where(np.isin(column, self.values), np.nan, column)
        return np.searchsorted(self.values, column)  # NaN sorts last, to the missing level


def format_value(value: float) -> str:
    return repr(value).removesuffix(".0")


def find_encodings(column: str, counts: ValueCounts) -> Iterator[AlternativeEncoding]:
    """Yield the plausible encodings of `column` other than as a quantity, codes first."""
    values = counts.values
    if (
        3 <= len(values) <= MAX_CODE_COUNT
        and (values == np.rint(values)).all()
        and counts.counts.sum() >= 2 * len(values)
    ):
        yield AlternativeEncoding(column, EncodingKind.CATEGORY_CODES, tuple(values.tolist()))
    if sentinels := find_sentinels(counts):
        yield AlternativeEncoding(column, EncodingKind.MISSING_VALUES, sentinels)


def find_sentinels(counts: ValueCounts) -> tuple[float, ...]:
    """Return the repeated values that lie apart from the others, at either end of the range."""
    values = counts.values
    repeated = set(values[counts.counts >= 2].tolist())
    sentinels: list[float] = []
    # Each end is visited twice: removing one end's sentinels narrows the range for the other.
    for _ in range(4):
        for size in range(min(_MAX_SENTINELS_PER_TAIL, len(values) - 2), 0, -1):
            candidates = [value for value in values[:size].tolist() if value in repeated]
            if candidates and _is_outlying(candidates, values[size - 1], values[size:]):
                sentinels += candidates
                values = values[size:]
                break
        values = values[::-1]
    return tuple(sorted(sentinels))


def _is_outlying(candidates: list[float], innermost: float, remaining: Floats) -> bool:
    """Return whether the gap from `innermost` to the ordered `remaining` marks outliers."""
    gap = abs(remaining[0] - innermost)
    if innermost < 0 <= remaining.min() and len(remaining) > 2 * len(candidates):
        return all(value.is_integer() for value in candidates)
    if gap <= 3 * np.median(np.abs(np.diff(remaining[:_TAIL_SIZE]))):
        return False
    if all(_SENTINEL_PATTERN.fullmatch(format_value(value)) for value in candidates):
        return True
    return bool(gap >= np.ptp(remaining) / 4)
