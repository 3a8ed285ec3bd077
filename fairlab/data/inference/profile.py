"""Summary statistics of the kept rows of a column, which add up over blocks."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairlab.core.arrays import Floats, Ints
from fairlab.data.parsing.cells import Column, LabelColumn
from fairlab.data.parsing.notation import format_number_label, get_label_sort_key, normalize_label

MAX_LEVELS = 1000

_MAX_SPELLINGS = 5 * MAX_LEVELS
_HEAD_SIZE = 256


@dataclass(frozen=True)
class ColumnLevel:
    label: str
    key: str | float
    """What its cells are matched by: `normalize_label` of a text, or the number."""
    rows: int


@dataclass(frozen=True)
class ColumnProfile:
    numeric: bool
    rows: int
    missing: int
    counts: Counter[Any] | None = None
    """Rows by text or number; None if they were not counted or are too many."""
    distinct: int = 0
    """Distinct texts, counted anew in each block."""
    low: float = np.inf
    high: float = -np.inf
    head: tuple[float, ...] = ()
    """The first numbers."""
    names: Mapping[float, str] = field(default_factory=dict)
    order: tuple[str, ...] = ()
    counter_starts: Mapping[str, float] | None = None
    """By file, the value in the first row, if the column increases by 1 with every row."""

    @staticmethod
    def from_column(
        column: Column, *, count_numbers: bool, source: str = "", row_index: Ints | None = None
    ) -> "ColumnProfile":
        """Profile `column`, whose rows are at `row_index` in the file named `source`."""
        if isinstance(column, LabelColumn):
            return _profile_labels(column)
        known = column.values
        if np.isnan(low := known.min(initial=np.inf)):
            known = known[~column.find_missing()]
            low = known.min(initial=np.inf)
        counts = None
        if count_numbers and len(np.unique(known[: 2 * MAX_LEVELS])) <= MAX_LEVELS:
            values, rows = pc.value_counts(pa.array(known + 0.0)).flatten()
            if len(values) <= _MAX_SPELLINGS:
                counts = Counter(dict(zip(values.to_pylist(), rows.to_pylist(), strict=True)))
        return ColumnProfile(
            True,
            len(column.values),
            len(column.values) - len(known),
            counts,
            low=float(low),
            high=float(known.max(initial=-np.inf)),
            head=tuple(known[:_HEAD_SIZE].tolist()),
            names=column.names,
            counter_starts=_find_counter_start(column.values, source, row_index),
        )

    def __add__(self, other: "ColumnProfile") -> "ColumnProfile":
        counts = None if self.counts is None or other.counts is None else self.counts + other.counts
        return ColumnProfile(
            self.numeric,
            self.rows + other.rows,
            self.missing + other.missing,
            counts if counts is not None and len(counts) <= _MAX_SPELLINGS else None,
            self.distinct + other.distinct,
            min(self.low, other.low),
            max(self.high, other.high),
            (self.head + other.head)[:_HEAD_SIZE],
            self.names,
            self.order,
            _merge_counter_starts(self.counter_starts, other.counter_starts),
        )

    @cached_property
    def spellings(self) -> dict[str, list[str]]:
        """The texts of each label, the commonest first."""
        texts: dict[str, list[str]] = {}
        counts = Counter[str]() if self.numeric or self.counts is None else self.counts
        for text in sorted(counts, key=lambda text: (-counts[text], text)):
            texts.setdefault(normalize_label(text), []).append(text)
        return texts

    @cached_property
    def levels(self) -> tuple[ColumnLevel, ...] | None:
        """The distinct values in sorted order, without missing; None if they are too many."""
        if self.counts is None:
            return None
        if self.numeric:
            levels = [
                ColumnLevel(self.names.get(number, format_number_label(number)), number, rows)
                for number, rows in sorted(self.counts.items())
            ]
        else:
            levels = [
                ColumnLevel(
                    " ".join(texts[0].split()), key, sum(self.counts[text] for text in texts)
                )
                for key, texts in self.spellings.items()
            ]
            levels.sort(key=lambda level: self._get_sort_key(level.label))
        return tuple(levels) if len(levels) <= MAX_LEVELS else None

    def _get_sort_key(self, label: str) -> tuple[float, str]:
        return (self.order.index(label), "") if self.order else get_label_sort_key(label)


def _find_counter_start(
    values: Floats, source: str, row_index: Ints | None
) -> dict[str, float] | None:
    if row_index is None:
        return None
    if not len(values):
        return {}
    start = float(values[0] - row_index[0])
    # The last row rules out most columns without a pass over them.
    if values[-1] - row_index[-1] != start or (values - row_index != start).any():
        return None
    return {source: start}


def _merge_counter_starts(
    first: Mapping[str, float] | None, second: Mapping[str, float] | None
) -> dict[str, float] | None:
    if first is None or second is None:
        return None
    if any(first.get(source, start) != start for source, start in second.items()):
        return None
    return {**first, **second}


def _profile_labels(column: LabelColumn) -> ColumnProfile:
    rows = np.bincount(column.codes, minlength=len(column.texts))
    present = np.flatnonzero(rows * (pc.binary_length(column.texts).to_numpy() > 0))
    counts = None
    if len(present) <= _MAX_SPELLINGS:
        counts = Counter[str]()
        for text, number in zip(column.texts.take(present).to_pylist(), rows[present], strict=True):
            counts[text] += int(number)
    missing = len(column.codes) - int(rows[present].sum())
    order = tuple(column.texts.to_pylist()) if column.ordered else ()
    return ColumnProfile(False, len(column.codes), missing, counts, len(present), order=order)
