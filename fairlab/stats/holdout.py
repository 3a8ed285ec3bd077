"""Random holdout sets: by each row's index alone for streams, or by a permutation in memory."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import NDArray

from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.core.rows import EncodedRows


@dataclass(frozen=True)
class HoldoutSplit:
    """The split of any block of rows into training rows and a `share` of test rows."""

    share: float
    seed: int

    def find_test_rows(self, rows: EncodedRows) -> Mask:
        return select_holdout_mask(rows.row_index, self.share, self.seed)

    def select_training_rows(self, rows: EncodedRows) -> EncodedRows:
        return rows.take(np.flatnonzero(~self.find_test_rows(rows))) if self.share else rows

    def split_rows(self, rows: EncodedRows) -> tuple[EncodedRows, EncodedRows]:
        """Return the training rows and the test rows. Either part may be empty."""
        if not self.share:
            return rows, rows.take(slice(0))
        is_test = self.find_test_rows(rows)
        return rows.take(np.flatnonzero(~is_test)), rows.take(np.flatnonzero(is_test))


def select_holdout_mask(row_indices: Ints, share: float, seed: int) -> Mask:
    """Select one row at random from each stratum of `1 / share` consecutive row indices.

    The result for a row depends on no other row, so blocks can be processed in any order. The
    first n indices contain `n * share` selected rows, to within two.
    """
    if share > 0.5:
        return ~select_holdout_mask(row_indices, 1 - share, seed)
    if share < 1e-15:  # a stratum would be longer than any table
        return np.zeros(len(row_indices), dtype=bool)
    stratum = np.floor(row_indices * share)
    start = _find_stratum_start(stratum, share)
    length = _find_stratum_start(stratum + 1, share) - start
    uniform = generate_uniform(stratum.astype(np.uint64), seed)
    return np.asarray(row_indices == start + np.floor(uniform * length))


def _find_stratum_start(stratum: Floats, share: float) -> Floats:
    """Return the smallest i with `floor(i * share) == stratum` in floating-point arithmetic."""
    nearest = np.rint(stratum / share)
    return np.asarray(nearest + (nearest * share < stratum))


def generate_uniform(counter: NDArray[np.uint64], seed: int) -> Floats:
    """Return the outputs of the SplitMix64 generator at `counter`, scaled to [0, 1)."""
    key = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
    bits = counter * np.uint64(0x9E3779B97F4A7C15) + key
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(multiplier)
    return np.asarray((bits >> np.uint64(11)) * 2.0**-53)


def split_indices(
    row_count: int, holdout_fraction: float, seed: int, strata: Ints | None = None
) -> tuple[Ints, Ints]:
    """Return the training and the holdout row indices.

    Without `strata`, this equals scikit-learn's `train_test_split(test_size=holdout_fraction,
    random_state=seed)`, including the order. With them, each stratum is split in proportion, and
    a stratum of two or more rows is in both parts.
    """
    order = np.random.RandomState(seed % 2**32).permutation(row_count)
    if strata is None or holdout_fraction == 0:
        holdout_count = ceil(holdout_fraction * row_count)
        return order[holdout_count:], order[:holdout_count]
    shuffled_strata = strata[order]
    sizes = np.bincount(shuffled_strata)
    holdout_sizes = np.minimum(np.maximum(np.rint(holdout_fraction * sizes), 1), sizes - 1)
    run_lengths = np.column_stack([holdout_sizes, sizes - holdout_sizes]).clip(0, sizes[:, None])
    is_holdout = np.empty(row_count, bool)
    is_holdout[np.argsort(shuffled_strata, kind="stable")] = np.repeat(
        np.tile([True, False], len(sizes)), run_lengths.ravel().astype(np.intp)
    )
    return order.compress(~is_holdout), order.compress(is_holdout)
