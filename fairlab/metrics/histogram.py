"""A histogram of scores in bounded memory, which is the same in whatever order it is merged.

Each distinct score of a cell has its own bin until there are more than `MAX_BINS`. From then
on, scores share a bin if they agree in all but the last `shift` bits, where `shift` is the least
that keeps the limit.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairlab.core.arrays import Floats, Indices

MAX_BINS = 1 << 18
_MAX_PENDING_FACTOR = 3
"""Parts are merged once they hold this multiple of `MAX_BINS`, which amortises the sort."""


@dataclass(frozen=True)
class ScoreBins:
    """Bins of scores. Those of `ScoreHistogram.merge_bins` are sorted by cell, then by score."""

    cell: Indices
    low: Floats
    high: Floats
    """The least and the greatest score that occur in each bin."""
    sums: Floats
    """Additive quantities, of shape (quantities, bins)."""
    shift: int = 0

    def __len__(self) -> int:
        return len(self.cell)

    @property
    def keys(self) -> NDArray[np.uint64]:
        """Integers in the order of the scores. Bins of different cells that overlap share one."""
        return _convert_to_ordered_bits(self.low) >> np.uint64(self.shift)

    def slice_cells(self, start: int, stop: int) -> "ScoreBins":
        """Return the sorted bins of the cells from `start` to `stop`, exclusive."""
        span = slice(*np.searchsorted(self.cell, [start, stop]))
        return ScoreBins(
            self.cell[span], self.low[span], self.high[span], self.sums[:, span], self.shift
        )


@dataclass(frozen=True)
class ScoreHistogram:
    """Sums by cell and score. `a + b` describes the rows of both."""

    parts: tuple[ScoreBins, ...]

    @staticmethod
    def from_arrays(cell: Indices, scores: Floats, sums: Floats) -> "ScoreHistogram":
        """`sums` has the shape (quantities, rows). There must be fewer cells than `MAX_BINS`."""
        scores = scores + 0.0  # -0.0 becomes 0.0, which it equals
        return ScoreHistogram((ScoreBins(cell, scores, scores, sums),))

    def __add__(self, other: "ScoreHistogram") -> "ScoreHistogram":
        total = ScoreHistogram(self.parts + other.parts)
        if sum(map(len, total.parts)) > _MAX_PENDING_FACTOR * MAX_BINS:
            return ScoreHistogram((total.merge_bins(),))
        return total

    def merge_bins(self) -> ScoreBins:
        """Return at most `MAX_BINS` sorted bins."""
        cell = np.concatenate([part.cell for part in self.parts])
        if not len(cell):
            return self.parts[0]
        low = np.concatenate([part.low for part in self.parts])
        order = np.argsort(low)
        # NumPy sorts small integer types by radix.
        compact_cell = cell.astype(np.min_scalar_type(cell.max()))
        order = order[np.argsort(compact_cell[order], kind="stable")]
        cell = cell[order]
        low = low[order]
        bits = _convert_to_ordered_bits(low)
        is_new_cell = cell[1:] != cell[:-1]
        changed_bits = np.where(is_new_cell, np.uint64(2**64 - 1), bits[1:] ^ bits[:-1])
        shift = max(part.shift for part in self.parts)
        if len(changed_bits) >= MAX_BINS:
            shift = max(shift, int(np.partition(changed_bits, -MAX_BINS)[-MAX_BINS]).bit_length())
        shift = min(shift, 63)
        starts = np.flatnonzero(np.append(True, changed_bits >> np.uint64(shift) > 0))
        high = np.concatenate([part.high for part in self.parts])[order]
        sums = np.concatenate([part.sums for part in self.parts], axis=1).take(order, axis=1)
        return ScoreBins(
            cell=cell[starts],
            low=low[starts],
            high=np.maximum.reduceat(high, starts),
            sums=np.add.reduceat(sums, starts, axis=1),
            shift=shift,
        )


def _convert_to_ordered_bits(scores: Floats) -> NDArray[np.uint64]:
    """Return unsigned integers that sort as `scores` do."""
    bits = np.ascontiguousarray(scores).view(np.uint64)
    return np.where(scores < 0, ~bits, bits | np.uint64(1 << 63))
