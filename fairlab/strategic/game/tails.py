"""An index of each column's most extreme rows, which are the first to reach a bound."""

from bisect import bisect_left

import numpy as np

from fairlab.core.arrays import Floats, Ints
from fairlab.core.rows import EncodedRows


class ColumnTails:
    """Finds the rows beyond a threshold, without a scan if they are fewer than `tail_size`."""

    def __init__(self, rows: EncodedRows, tail_size: int = 0) -> None:
        self.rows = rows
        self._tail_size = tail_size if len(rows) > 4 * tail_size else 0
        self._tails: dict[tuple[int, bool], tuple[list[float], Ints, Floats]] = {}

    def find_rows_beyond(
        self, term_index: int, threshold: float, is_upper: bool
    ) -> tuple[Ints, Floats]:
        """Return the indices and values of the rows above `threshold` if `is_upper`, else below."""
        if self._tail_size:
            keys, indices, values = self._get_tail(term_index, is_upper)
            count = bisect_left(keys, -threshold if is_upper else threshold)
            if count < self._tail_size:
                return indices[:count], values[:count]
        values = self.rows.inputs[term_index]
        indices = np.flatnonzero(values > threshold if is_upper else values < threshold)
        return indices, values[indices]

    def _get_tail(self, term_index: int, is_upper: bool) -> tuple[list[float], Ints, Floats]:
        """Return the tail's ascending keys (values, negated if `is_upper`), indices and values.

        NaN sorts last, where bisection treats it as greater than any threshold.
        """
        if (term_index, is_upper) not in self._tails:
            values = self.rows.inputs[term_index]
            keys = -values if is_upper else values
            indices = np.argpartition(keys, self._tail_size)[: self._tail_size]
            indices = indices[np.argsort(keys[indices])]
            self._tails[term_index, is_upper] = keys[indices].tolist(), indices, values[indices]
        return self._tails[term_index, is_upper]
