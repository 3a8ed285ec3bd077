"""Per-row scores of linear models, for the statistics that are not sums over rows.

Quantiles and the AUC need every score in one process. The design matrix stays in its blocks.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np

from fairlab.classifier.auc import SCORE_DECIMALS, LabeledRows
from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.core.parallel import Partitions
from fairlab.glm.block import RowBlock
from fairlab.glm.data import ModelData
from fairlab.glm.design import TILE_CELLS, Array

T = TypeVar("T")

_MAX_BATCH_SCORES = 3 << 21
_MAX_COLUMN_MAJOR_CELLS = 1 << 22
_MAX_COLUMN_MAJOR_COLUMNS = 32


@dataclass(frozen=True)
class RowScorer:
    """The weight and stratum of each stored row of `data`, in block order."""

    data: ModelData
    weights: Floats
    strata: Ints
    """`label · group_count + group`."""
    block_offsets: tuple[int, ...]
    """The first row of each block, then the row count."""

    @staticmethod
    def from_data(data: ModelData) -> "RowScorer":
        weights, strata = zip(*data.blocks.map(_get_weights_and_strata).gather(), strict=True)
        offsets = tuple(accumulate(map(len, weights), initial=0))
        return RowScorer(data, _concatenate_rows(weights), _concatenate_rows(strata), offsets)

    @property
    def group_count(self) -> int:
        return len(self.data.stratum_weights)

    @cached_property
    def labels(self) -> Mask:
        return np.asarray(self.strata >= self.group_count)

    @cached_property
    def labeled_rows(self) -> LabeledRows:
        label_weights = self.data.stratum_weights.sum(axis=0)
        return LabeledRows(
            self.labels, self.weights, label_weights, bool((self.weights != 1).any())
        )

    @cached_property
    def quantile_rows(self) -> Ints:
        """Rows drawn in proportion to their weights, whose scores estimate any quantile."""
        count = int(len(self.weights) ** (2 / 3))
        totals = np.cumsum(self.weights)
        return np.asarray(totals.searchsorted((np.arange(count) + 0.5) * (totals[-1] / count)))

    @cached_property
    def _runs(self) -> tuple[Ints, Ints, Ints]:
        """The first row, the length and the stratum of each run of rows in one stratum."""
        starts = np.flatnonzero(np.append(True, self.strata[1:] != self.strata[:-1]))
        return starts, np.diff(starts, append=len(self.strata)), self.strata[starts].astype(np.intp)

    def compute_scores(self, coefficients: Floats) -> Floats:
        """Return `x·w` as (model, row)."""
        return _concatenate_rows(self.data.blocks.map(_score_block, coefficients).gather())

    def compute_sample_scores(self, coefficients: Floats) -> Floats:
        """Return `x·w` as (model, row), for the rows `quantile_rows`."""
        offsets = self.block_offsets
        parts = np.split(self.quantile_rows, self.quantile_rows.searchsorted(offsets[1:-1]))
        rows = [part - offset for part, offset in zip(parts, offsets, strict=False)]
        return _concatenate_rows(
            self.data.blocks.map_each(_score_rows, rows, coefficients).gather()
        )

    def iterate_scores(self, coefficients: Floats) -> Iterator[Floats]:
        """Yield each model's scores, in bounded memory."""
        for batch in self._iterate_batches(coefficients):
            yield from batch

    def map_scores(self, function: Callable[[Floats], T], coefficients: Floats) -> list[T]:
        """Return `function` of each model's scores, on the threads that the blocks have."""
        pool = self.data.blocks.pool
        batches = (
            Partitions[Floats](list(b), pool=pool) for b in self._iterate_batches(coefficients)
        )
        return [result for batch in batches for result in batch.map(function).gather()]

    def _iterate_batches(self, coefficients: Floats) -> Iterator[Floats]:
        batch_size = max(1, _MAX_BATCH_SCORES // len(self.weights))
        for start in range(0, len(coefficients), batch_size):
            yield self.compute_scores(coefficients[start : start + batch_size])

    def iterate_rounded_scores(self, coefficients: Floats) -> Iterator[Floats]:
        """Yield each model's scores, rounded so that equal rows tie."""
        for scores in self.iterate_scores(coefficients):
            yield scores.round(SCORE_DECIMALS, out=scores)

    def compute_aucs(self, coefficients: Floats) -> Floats:
        """Return the AUC of each model. Consecutive equal models are evaluated once."""
        is_new = find_first_of_runs(coefficients)
        aucs = self.map_scores(self.labeled_rows.compute_auc, coefficients[is_new])
        return np.take(np.array(aucs, float), np.cumsum(is_new) - 1)

    def sum_rows(self, factors: Floats) -> Floats:
        """Return `Σ factor · x`, for one factor per row."""
        return self.data.blocks.map_each(_sum_block, self._split_rows(factors)).sum()

    def sum_rows_by_group(self, factors: Floats) -> Floats:
        """Return `Σ factor · x` as (vector, group, column), for `factors` as (vector, row)."""
        return self.data.blocks.map_each(_sum_block_by_group, self._split_rows(factors)).sum()

    def sum_by_stratum(self, values: Floats) -> Floats:
        """Return the sums of one value per row, as (group, label)."""
        starts, _, strata = self._runs
        sums = np.bincount(strata, np.add.reduceat(values, starts), 2 * self.group_count)
        return np.asarray(sums, float).reshape(2, -1).T

    def expand_strata(self, values: Floats) -> Floats:
        """Return each row's entry of `values`, which is (group, label)."""
        _, lengths, strata = self._runs
        return values.T.ravel()[strata].repeat(lengths)

    def count_decisions(self, is_positive: Mask) -> Floats:
        """Return the confusion counts of one decision per row, as (group, label, decision)."""
        positives = self.weights * is_positive
        totals = [self.sum_by_stratum(self.weights - positives), self.sum_by_stratum(positives)]
        return np.stack(totals, axis=-1)

    def reweight_data(self, weights: Floats) -> ModelData:
        """Return `data` with `weights`, and without the rows whose weight is 0."""
        blocks = self.data.blocks.map_each(RowBlock.reweight_rows, self._split_rows(weights))
        return replace(self.data, blocks=blocks)

    def to_column_major(self) -> "RowScorer":
        """Return the same rows, with small and narrow blocks in Fortran order.

        Their products with one vector are then several times as fast.
        """
        blocks = self.data.blocks.map(_convert_to_column_major)
        return replace(self, data=replace(self.data, blocks=blocks))

    def _split_rows(self, values: Floats) -> list[Floats]:
        return [values[..., start:stop] for start, stop in pairwise(self.block_offsets)]


def find_first_of_runs(coefficients: Floats) -> Mask:
    """Return whether each model differs from the one before it."""
    is_new = np.ones(len(coefficients), bool)
    is_new[1:] = (coefficients[1:] != coefficients[:-1]).any(axis=1)
    return is_new


def _convert_to_column_major(block: RowBlock) -> RowBlock:
    dense = block.X.dense
    if dense.shape[1] > _MAX_COLUMN_MAJOR_COLUMNS or dense.size > _MAX_COLUMN_MAJOR_CELLS:
        return block
    return replace(block, X=replace(block.X, dense=np.asfortranarray(dense)))


def _concatenate_rows(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


def _get_weights_and_strata(block: RowBlock) -> tuple[Floats, Ints]:
    return block.weights, block.strata


def _score_block(block: RowBlock, coefficients: Floats) -> Floats:
    if len(coefficients) == 1 and 0 < block.X.dense.size <= TILE_CELLS:
        return block.X.compute_scores(coefficients)
    scores = np.empty((len(coefficients), len(block.X)))
    for _, rows in block.iterate_tiles(len(coefficients), 2 * block.group_count):
        scores[:, rows] = block.X[rows].compute_scores(coefficients)
    return scores


def _score_rows(block: RowBlock, rows: Ints, coefficients: Floats) -> Floats:
    sample = replace(block, X=block.X[rows], strata=block.strata[rows])
    return _score_block(sample, coefficients)


def _sum_block(block: RowBlock, factors: Floats) -> Floats:
    if not len(block.X):
        return np.zeros(block.X.column_count)
    return np.asarray(block.X.sum_rows(factors[None])[0])


def _sum_block_by_group(block: RowBlock, factors: Floats) -> Floats:
    sums = np.zeros((len(factors), block.group_count, block.X.column_count))
    for stratum, rows in block.iterate_tiles(len(factors)):
        sums[:, stratum % block.group_count] += block.X[rows].sum_rows(factors[:, rows])
    return sums
