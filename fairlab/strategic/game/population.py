"""A set of customers, represented by its moments and, where bounds require them, its rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np

from fairlab.core.arrays import Floats, Ints
from fairlab.core.parallel import sum_in_order
from fairlab.core.rows import ColumnLayout, EncodedRows
from fairlab.glm.source import MapReduce
from fairlab.stats.holdout import select_holdout_mask
from fairlab.stats.moments import Moments
from fairlab.stats.weights import get_weights
from fairlab.strategic.game.market import NumericInput
from fairlab.strategic.game.tails import ColumnTails

T = TypeVar("T")

SUBSAMPLE_ROW_COUNT = 10_000
"""The approximate number of rows used by searches that make hundreds of passes."""
_BLOCK_ROW_COUNT = 32_768
_TAIL_SIZE = 256
_MAX_DENSE_CELLS = 1 << 23
_SAMPLE_SEED = 2**40  # unlike the usual seeds of the holdout split, so that the two are independent


class SparseColumn(NamedTuple):
    """One number per row: `values` in the rows `indices`, and 0 in the others."""

    values: Floats
    indices: Ints | slice = slice(None)

    def to_dense(self, row_count: int) -> Floats:
        dense = np.zeros(row_count)
        dense[self.indices] = self.values
        return dense


class MeanCovariance(NamedTuple):
    """The mean and covariance (divisor n) of v = (design, target, any extra columns)."""

    mean: Floats
    covariance: Floats

    def compute_variance(self, combination: Floats) -> float:
        """Return Var(combination · v)."""
        return max(float(combination @ self.covariance @ combination), 0.0)

    def compute_mean_square(self, combination: Floats, offset: float) -> float:
        """Return E[(combination · v + offset)²]."""
        return self.compute_variance(combination) + float(combination @ self.mean + offset) ** 2

    def mix_with(self, other: "MeanCovariance", share: float) -> "MeanCovariance":
        """Return the statistics of the mixture in which `other` has probability `share`."""
        difference = other.mean - self.mean
        within = (1 - share) * self.covariance + share * other.covariance
        return MeanCovariance(
            self.mean + share * difference,
            within + share * (1 - share) * np.outer(difference, difference),
        )


@dataclass(frozen=True)
class CustomerPopulation:
    """Customers' true inputs and targets. Missing values hold the training rows' fill values."""

    layout: ColumnLayout
    moments: Moments
    """The moments of the design columns, the target, and any further columns, which are ignored."""
    rows: EncodedRows | None = None
    stream: MapReduce | None = None
    """Sums a function over the rows, if they are not loaded."""

    @staticmethod
    def from_rows(rows: EncodedRows, fill_values: Floats | None = None) -> "CustomerPopulation":
        assert rows.y is not None
        moments = Moments.from_rows(rows, [rows.y])
        return CustomerPopulation(
            rows.layout,
            moments if fill_values is None else moments.with_fill_values(fill_values),
            rows,
        )

    @property
    def column_count(self) -> int:
        """The number of design columns, which is also the index of the target."""
        return len(self.layout.columns)

    @cached_property
    def statistics(self) -> MeanCovariance:
        end = self.column_count + 1
        return MeanCovariance(
            self.moments.mean[:end], self.moments.scatter[:end, :end] / self.moments.weight
        )

    @property
    def target_variance(self) -> float:
        return float(self.statistics.covariance[-1, -1])

    @cached_property
    def std(self) -> Floats:
        """The standard deviation of each column and the target; 0 if within rounding error."""
        min_variance = (1e-13 * self.statistics.mean) ** 2
        for term, span in zip(self.layout.terms, self.layout.spans, strict=True):
            if term.levels is not None:
                min_variance[span] = 1e-13
        variance = np.diag(self.statistics.covariance)
        return np.sqrt(np.where(variance > min_variance, variance, 0.0))

    @cached_property
    def subsample(self) -> "CustomerPopulation":
        """A deterministic subsample if many rows are loaded, otherwise the population itself."""
        return self if self.rows is None else self.draw_sample(SUBSAMPLE_ROW_COUNT)

    @cached_property
    def tails(self) -> ColumnTails | None:
        return None if self.rows is None else ColumnTails(self.rows, _TAIL_SIZE)

    def draw_sample(self, row_count: int) -> "CustomerPopulation":
        """Load about `row_count` rows, chosen by row index; or all, if at most twice as many."""
        share = row_count / self.moments.rows if self.moments.rows > 2 * row_count else 1.0
        if share == 1 and self.rows is not None:
            return self
        blocks = self.map_reduce(partial(_select_sample, share))
        return self.from_rows(EncodedRows.concatenate(blocks), self.moments.fill_values)

    def map_reduce(self, function: Callable[[EncodedRows], T]) -> T:
        """Return the sum of the picklable `function` over blocks of rows, which may be empty."""
        if self.rows is None:
            assert self.stream is not None
            total: T = self.stream(function)
            return total
        starts = range(0, len(self.rows), _BLOCK_ROW_COUNT)
        return sum_in_order(
            [function(self.rows.take(slice(start, start + _BLOCK_ROW_COUNT))) for start in starts]
        )

    def compute_mean(self, values: Floats) -> float:
        """Return the weighted mean of `values`, which has one element per row."""
        assert self.rows is not None
        total = values.sum() if self.rows.weight is None else values @ self.rows.weight
        return float(total) / self.moments.weight

    def compute_row_share(self, indices: Ints | slice) -> float:
        """Return the share of the total weight that is in the rows `indices`."""
        assert self.rows is not None
        if self.rows.weight is None:
            return len(self.rows.row_index[indices]) / len(self.rows)
        return float(self.rows.weight[indices].sum()) / self.moments.weight

    def compute_known_shares(self, inputs: Sequence[NumericInput]) -> tuple[Floats, Floats]:
        """Return the share of customers for whom each input is known, and each pair of inputs."""
        has_missing = np.array([numeric.has_missing for numeric in inputs], dtype=float)
        indicators = np.array([n.column + n.has_missing for n in inputs], dtype=np.intp)
        shares = 1 - has_missing * self.statistics.mean[indicators]
        covariance = self.statistics.covariance[np.ix_(indicators, indicators)]
        return shares, np.outer(has_missing, has_missing) * covariance + np.outer(shares, shares)

    def extend_statistics(self, extra_columns: Sequence[SparseColumn]) -> MeanCovariance:
        """Return the statistics with `extra_columns` appended after the target.

        If most rows are 0 in every extra column, only the other rows are read.
        """
        if not extra_columns:
            return self.statistics
        rows = self.rows
        assert rows is not None and rows.y is not None
        is_nonzero = np.zeros(len(rows), dtype=bool)
        for values, indices in extra_columns:
            is_nonzero[indices] |= values != 0
        selected = np.flatnonzero(is_nonzero)
        if 4 * len(selected) < len(rows) and len(selected) * self.column_count < _MAX_DENSE_CELLS:
            columns = [column.to_dense(len(rows))[selected] for column in extra_columns]
            mean, covariances = self._compute_sparse_moments(rows.take(selected), np.array(columns))
        elif len(extra_columns) == 1:
            mean, covariances = self._compute_column_moments(extra_columns[0].to_dense(len(rows)))
        else:
            columns = [column.to_dense(len(rows)) for column in extra_columns]
            moments = Moments.from_rows(rows, [rows.y, *columns]).with_fill_values(
                self.moments.fill_values
            )
            return MeanCovariance(moments.mean, moments.scatter / moments.weight)
        size = self.column_count + 1
        covariance = np.empty((size + len(mean), size + len(mean)))
        covariance[:size, :size] = self.statistics.covariance
        covariance[size:] = covariances
        covariance[:size, size:] = covariance[size:, :size].T
        return MeanCovariance(np.append(self.statistics.mean, mean), covariance)

    def _compute_sparse_moments(self, rows: EncodedRows, columns: Floats) -> tuple[Floats, Floats]:
        """Return the means of `columns`, and their covariances with (design, target, columns).

        `columns` has shape (count, len(rows)), and is 0 in the population's other rows.
        """
        assert rows.y is not None
        weighted = columns * (get_weights(rows) / self.moments.weight)
        mean = weighted.sum(axis=1)
        design = rows.build_design_matrix(self.moments.fill_values)
        design -= self.statistics.mean[:-1]
        parts = (
            weighted @ design,
            weighted @ (rows.y - self.statistics.mean[-1]),
            weighted @ columns.T - np.outer(mean, mean),
        )
        return mean, np.column_stack(parts)

    def _compute_column_moments(self, column: Floats) -> tuple[Floats, Floats]:
        """Like `_compute_sparse_moments` for one column over all rows, without a dense design."""
        rows = self.rows
        assert rows is not None and rows.y is not None
        mean = self.compute_mean(column)
        centered = column - mean
        weighted = centered if rows.weight is None else centered * rows.weight
        sums = np.empty(self.column_count + 2)
        for term, span, values, fill_value in zip(
            self.layout.terms, self.layout.spans, rows.inputs, self.moments.fill_values, strict=True
        ):
            if term.levels is not None:
                sums[span] = np.bincount(values, weighted, len(term.levels))
            elif term.has_missing:
                is_missing = np.isnan(values)
                sums[span] = (
                    np.where(is_missing, fill_value, values) @ weighted,
                    weighted @ is_missing,
                )
            else:
                sums[span.start] = values @ weighted
        sums[-2:] = rows.y @ weighted, centered @ weighted
        sums[:-1] -= self.statistics.mean * weighted.sum()
        return np.array([mean]), sums / self.moments.weight


def _select_sample(share: float, rows: EncodedRows) -> list[EncodedRows]:
    mask = select_holdout_mask(rows.row_index, share, seed=_SAMPLE_SEED)
    return [rows.take(np.flatnonzero(mask))]
