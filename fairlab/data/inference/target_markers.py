"""Detect a column that records the outcome: it is blank exactly where the target has one value.

Blank means missing or 0. A claim amount is blank where the claim count is 0, and a reason for
denial where the decision is an approval. Neither is known when the prediction is made.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np

from fairlab.data.inference.profile import ColumnProfile
from fairlab.data.parsing.cells import Column, LabelColumn, NumericColumn
from fairlab.data.parsing.notation import normalize_label

_MIN_ROWS = 20
"""Of blank rows, and of other rows. With fewer, the match could be a coincidence."""


@dataclass(frozen=True)
class BlankRows:
    """The rows in which a column is blank. `a + b` describes two blocks."""

    count: int
    target_keys: frozenset[str | float]
    """The `ColumnLevel.key` of the target in those rows; only two of them if there are more."""

    @staticmethod
    def from_columns(column: Column, profile: ColumnProfile, target: Column) -> "BlankRows":
        """The `profile` of `column` shows which kinds of blank it can have."""
        masks = [column.find_missing()] if profile.missing else []
        if isinstance(column, NumericColumn) and profile.low <= 0 <= profile.high:
            masks.append(column.values == 0)
        if not masks:
            return BlankRows(0, frozenset())
        rows = np.flatnonzero(reduce(or_, masks))
        keys: set[str | float] = set()
        if isinstance(target, LabelColumn):
            codes = np.flatnonzero(np.bincount(target.codes[rows]))
            keys.update(map(normalize_label, target.texts.take(codes).to_pylist()))
        elif len(values := target.values[rows]):
            keys.update((float(values.min()), float(values.max())))
        return BlankRows(len(rows), frozenset(list(keys)[:2]))

    def __add__(self, other: "BlankRows") -> "BlankRows":
        keys = list(self.target_keys | other.target_keys)[:2]
        return BlankRows(self.count + other.count, frozenset(keys))


def is_target_marker(
    name: str, target_name: str, blank_rows: Mapping[str, BlankRows], target: ColumnProfile
) -> bool:
    """`blank_rows` must include the target, since a profile of many values has no count of 0."""
    blanks = blank_rows[name]
    if len(blanks.target_keys) != 1 or min(blanks.count, target.rows - blanks.count) < _MIN_ROWS:
        return False
    (key,) = blanks.target_keys
    if key == 0:
        return blanks == blank_rows[target_name]
    return any((level.key, level.rows) == (key, blanks.count) for level in target.levels or ())
