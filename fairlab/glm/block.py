"""One partition of a classifier's rows, sorted by label and group."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from fairlab.core.arrays import Floats, Ints
from fairlab.glm.design import TILE_CELLS, Array, DesignMatrix
from fairlab.glm.loss import LogisticLoss
from fairlab.glm.sums import LossBlock, Tile
from fairlab.stats.sampling import quantize_weights

_TILE_SCORES = 1 << 17
_MIN_TILE_ROWS = 256
_MAX_GRAM_TILE_ROWS = 16_384
_MAX_MERGE_ROWS = 200_000


@dataclass(frozen=True)
class RowBlock(LossBlock):
    """Scaled rows, sorted by stratum, which is `label · group_count + group`."""

    X: DesignMatrix
    weights: Floats
    """May be read-only: unit weights are a broadcast scalar."""
    strata: Ints
    group_count: int

    @staticmethod
    def from_rows(
        build_design: Callable[[Ints], DesignMatrix],
        y: Array,
        groups: Ints,
        group_count: int,
        weights: Floats | None,
    ) -> "RowBlock":
        """Sort the rows by stratum. `build_design(order)` must return them in that order."""
        dtype = np.min_scalar_type(2 * group_count)
        strata = y.astype(dtype) * dtype.type(group_count) + groups.astype(dtype)
        order = np.argsort(strata, kind="stable")
        weights = np.broadcast_to(1.0, len(order)) if weights is None else weights[order]
        return RowBlock(build_design(order), weights, strata[order], group_count)

    def merge_duplicates(self) -> "RowBlock":
        """Merge the equal rows of each stratum, adding their weights, if 5% are duplicates."""
        if not 1 < len(self.X) < _MAX_MERGE_ROWS:
            return self
        multipliers = np.sqrt(np.arange(2.0, self.X.column_count + 2) * np.pi + 1)
        hashes = self.X.compute_scores(multipliers[None])[0]
        order = np.argsort(hashes)
        if np.count_nonzero(np.diff(hashes[order]) == 0) < len(hashes) / 20:
            return self
        order = order[np.argsort(self.strata[order], kind="stable")]
        X = self.X[order]
        differs = self.strata[1:] != self.strata[:-1]
        for values in (X.dense, X.codes):
            differs |= (values[1:] != values[:-1]).any(axis=1)
        starts = np.flatnonzero(np.append(True, differs))
        weights = np.add.reduceat(self.weights[order], starts)
        return RowBlock(X[starts], weights, self.strata[starts], self.group_count)

    def subsample_rows(self, stride: int) -> "RowBlock":
        """Draw by weight, since a few merged duplicates can hold most of it."""
        if not len(self.X):
            return self
        return self.reweight_rows(quantize_weights(self.weights, -(-len(self.X) // stride)))

    def reweight_rows(self, weights: Floats) -> "RowBlock":
        """Return the rows with `weights`, and without those whose weight is 0."""
        rows = np.flatnonzero(weights)
        return replace(self, X=self.X[rows], weights=weights[rows], strata=self.strata[rows])

    def project_columns(self, coefficients: Floats) -> "RowBlock":
        """Return the same rows, with the scores of `coefficients` and an intercept as columns."""
        scores = np.ones((len(self.X), len(coefficients) + 1))
        for _, rows in self.iterate_tiles(len(coefficients), 2 * self.group_count):
            scores[rows, :-1] = self.X[rows].compute_scores(coefficients).T
        return replace(self, X=DesignMatrix.from_dense(scores))

    def iterate_tiles(
        self, model_count: int, strata_per_segment: int = 1, for_gram: bool = False
    ) -> Iterator[tuple[int, slice]]:
        """Yield (segment index, row slice). A segment is a range of consecutive strata."""
        stored_columns = self.X.dense.shape[1] + self.X.codes.shape[1]
        # A tile must have enough rows to amortize the columns² of its Gram matrix.
        level_rows = min(self.X.level_count**2 // 64, _MAX_GRAM_TILE_ROWS)
        min_rows = _MIN_TILE_ROWS + for_gram * (2 * stored_columns + level_rows)
        tile_rows = max(min_rows, min(_TILE_SCORES // model_count, TILE_CELLS // stored_columns))
        tile_rows *= 2 if self.X.level_count else 1  # amortizes the sparse matrix construction
        edges = np.arange(0, 2 * self.group_count + 1, strata_per_segment, dtype=self.strata.dtype)
        for segment, (start, stop) in enumerate(pairwise(self.strata.searchsorted(edges).tolist())):
            tile_count = -((start - stop) // tile_rows)
            for index in range(tile_count):
                bounds = (start + (stop - start) * i // tile_count for i in (index, index + 1))
                yield segment, slice(*bounds)

    def sum_strata(self) -> tuple[int, Floats]:
        """Return the row count, and `Σ weight · x` as (group, label, column)."""
        sums = np.zeros((2 * self.group_count, self.X.column_count))
        for stratum, rows in self.iterate_tiles(1):
            sums[stratum] += self.X[rows].sum_rows(self.weights[None, rows])[0]
        return len(self.X), sums.reshape(2, self.group_count, -1).swapaxes(0, 1)

    def iterate_loss_tiles(self, model_count: int, for_gram: bool = False) -> Iterator[Tile]:
        for label, rows in self.iterate_tiles(model_count, self.group_count, for_gram):
            yield Tile(self.X[rows], self.weights[rows], LogisticLoss(label))

    def get_empty_design(self) -> DesignMatrix:
        return self.X[:0]
