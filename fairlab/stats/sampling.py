"""Deterministic row sampling by row index, independent of how the table is partitioned."""

from dataclasses import dataclass, replace

import numpy as np

from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.core.rows import EncodedRows

_MIN_ROWS_PER_GROUP = 40


@dataclass(frozen=True)
class RowSample:
    """`a + b` is the sample of the rows of both."""

    rows: EncodedRows
    quota: int
    """The approximate sample size: in total or, if stratified, per protected column."""
    sizes: tuple[Ints, ...]
    """Per protected column, each group's total row count. A numeric column is one group."""

    @staticmethod
    def draw_uniform(rows: EncodedRows, quota: int) -> "RowSample":
        return RowSample(rows, quota, (np.array([len(rows)]),))._subsample_rows()

    @staticmethod
    def draw_by_group(rows: EncodedRows, quota: int) -> "RowSample":
        """Return a stratified sample with about the same row count in each group."""
        sizes = tuple(
            np.bincount(values, minlength=len(v.labels))
            if v.labels and not v.is_probability
            else np.array([len(rows)])
            for values, v in zip(rows.protected, rows.layout.protected, strict=True)
        )
        return RowSample(rows, quota, sizes)._subsample_rows()

    def __add__(self, other: "RowSample") -> "RowSample":
        sizes = tuple(map(np.add, self.sizes, other.sizes))
        return RowSample(
            EncodedRows.concatenate([self.rows, other.rows]), self.quota, sizes
        )._subsample_rows()

    def get_group_sample(self, column: int) -> EncodedRows:
        """Return a sample that is uniform within each group of protected column `column`."""
        return self.rows.take(
            self._select_mask(column, _hash_to_unit_interval(self.rows.row_index))
        )

    def _select_mask(self, column: int, hashes: Floats) -> Mask:
        sizes = self.sizes[column]
        sampling_rates = max(self.quota / len(sizes), _MIN_ROWS_PER_GROUP) / np.maximum(sizes, 1)
        return np.asarray(
            hashes < sampling_rates[self.rows.protected[column] if len(sizes) > 1 else 0]
        )

    def _subsample_rows(self) -> "RowSample":
        hashes = _hash_to_unit_interval(self.rows.row_index)
        is_sampled = np.any(
            [self._select_mask(column, hashes) for column in range(len(self.sizes))], axis=0
        )
        return replace(self, rows=self.rows.take(np.flatnonzero(is_sampled)))


def quantize_weights(weights: Floats, unit_count: int) -> Floats:
    """Round the cumulative `weights` to multiples of their total over `unit_count`.

    The nonzero results are a systematic sample, drawn in proportion to the weights.
    """
    totals = np.cumsum(weights)
    unit = totals[-1] / unit_count
    # The offset is not 0.5, where equal weights would put many totals on a rounding boundary.
    return np.asarray(unit * np.diff(np.floor(totals / unit + 0.4987654), prepend=0.0))


def _hash_to_unit_interval(row_index: Ints) -> Floats:
    """Map each row index to [0, 1) by Fibonacci hashing."""
    return (row_index.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) * 2.0**-64
