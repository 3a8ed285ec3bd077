"""Weighted means and scatter matrices that merge across blocks without losing precision."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairlab.core.arrays import Floats, Ints
from fairlab.core.rows import EncodedRows

_TILE_CELLS = 1 << 16  # a tile of this many numbers stays in cache
_MAX_DENSE_LEVELS = 4


class CodedColumn(NamedTuple):
    """A categorical column, which stands for one indicator column per level."""

    codes: Ints
    levels: int


@dataclass(frozen=True)
class Moments:
    """The first two moments of some columns. `a + b` describes the rows of both."""

    rows: int
    weight: float
    mean: Floats
    scatter: Floats
    """Σ w (x − mean)(x − mean)'."""
    fill_values: Floats
    """For each term, the value imputed where it is missing, computed from these rows."""
    missing_columns: tuple[tuple[int, int], ...] = ()
    """(term, design column) of each term with missing values. The next column is its indicator."""
    mean_error: Floats | float = 0.0
    """The rounding error of `mean` (1e-7 near 1e9), carried so that merges do not accumulate it."""
    frequency_weights: bool = True
    """Whether a weight is a number of rows. Otherwise the scale of the weights has no effect."""

    @property
    def covariance(self) -> Floats:
        """The covariance, with the total weight less that of one observation as its divisor."""
        mean_weight = self.weight / max(self.rows, 1)
        divisor = self.weight - (min(1.0, mean_weight) if self.frequency_weights else mean_weight)
        return self.scatter / divisor if divisor > 0 else np.zeros_like(self.scatter)

    @staticmethod
    def from_rows(rows: EncodedRows, extra: Sequence[Floats | CodedColumn] = ()) -> "Moments":
        """Return the moments of the design columns, followed by the `extra` columns."""
        fill_values = rows.compute_fill_values()
        columns: list[Floats | CodedColumn] = []
        missing_columns = []
        for index, (term, values) in enumerate(zip(rows.layout.terms, rows.inputs, strict=True)):
            if term.levels is not None:
                columns.append(CodedColumn(values, len(term.levels)))
            elif term.has_missing:
                is_missing = np.isnan(values)
                columns += [
                    np.where(is_missing, fill_values[index], values),
                    is_missing.astype(float),
                ]
                missing_columns.append((index, rows.layout.spans[index].start))
            else:
                columns.append(values)
        moments = Moments.from_columns([*columns, *extra], rows.weight)
        frequency_weights = rows.layout.weight_type == "frequency"
        return replace(
            moments,
            fill_values=fill_values,
            missing_columns=tuple(missing_columns),
            frequency_weights=frequency_weights,
        )

    @staticmethod
    def from_columns(
        columns: Sequence[Floats | CodedColumn], weight: Floats | None = None
    ) -> "Moments":
        """Return the moments of columns of equal length that have no missing values."""
        columns = [part for column in columns for part in _expand_narrow_column(column)]
        widths = [column.levels if isinstance(column, CodedColumn) else 1 for column in columns]
        starts = np.cumsum([0, *widths])
        columns_by_offset = list(zip(starts.tolist(), columns, strict=False))
        numeric = {
            offset: column
            for offset, column in columns_by_offset
            if not isinstance(column, CodedColumn)
        }
        coded = {
            offset: column
            for offset, column in columns_by_offset
            if isinstance(column, CodedColumn)
        }
        first, width = columns[0], int(starts[-1])
        count = len(first.codes if isinstance(first, CodedColumn) else first)
        if count == 0:
            return Moments(0, 0.0, np.zeros(width), np.zeros((width, width)), np.zeros(0))

        shift = np.zeros(width)
        shift[list(numeric)] = [find_central_value(column) for column in numeric.values()]
        products = _compute_products(numeric, coded, shift, weight, count)
        total, sums = float(products[-1, -1]), products[-1, :-1]
        scatter = products[:-1, :-1] - np.outer(sums, sums / total)
        mean, mean_error = _add_with_error(shift, sums / total)
        return Moments(count, total, mean, (scatter + scatter.T) / 2, np.zeros(0), (), mean_error)

    def with_fill_values(self, fill_values: Floats) -> "Moments":
        """Return the moments of the same rows with missing values imputed as `fill_values`."""
        increment, scatter = np.zeros_like(self.mean) + self.mean_error, self.scatter.copy()
        for term, column in self.missing_columns:
            change = fill_values[term] - self.fill_values[term]
            increment[column] += change * self.mean[column + 1]
            scatter[column] += change * scatter[column + 1]
            scatter[:, column] += change * scatter[:, column + 1]
        mean, mean_error = _add_with_error(self.mean, increment)
        return replace(
            self, mean=mean, scatter=scatter, fill_values=fill_values, mean_error=mean_error
        )

    def __add__(self, other: "Moments") -> "Moments":
        """Merge by the difference of the means, which never squares a raw mean."""
        if not (self.rows and other.rows):
            return self if self.rows else other
        fill_values = self.fill_values.copy()
        for term, column in self.missing_columns:
            left_known, right_known = (
                part.weight * (1 - part.mean[column + 1]) for part in (self, other)
            )
            if right_known > 0:
                fill_values[term] += (
                    (other.fill_values[term] - fill_values[term])
                    * right_known
                    / (left_known + right_known)
                )
        left, right = self.with_fill_values(fill_values), other.with_fill_values(fill_values)
        total = left.weight + right.weight
        step = (right.mean - left.mean) + (right.mean_error - left.mean_error)
        share, between = _compute_merge_factors(left.weight, right.weight)
        mean, mean_error = _add_with_error(left.mean, left.mean_error + step * share)
        return replace(
            left,
            rows=left.rows + right.rows,
            weight=total,
            mean=mean,
            mean_error=mean_error,
            scatter=left.scatter + right.scatter + np.outer(step, step) * between,
        )


@dataclass(frozen=True)
class GroupMoments:
    """The weighted mean and scatter of one column in each group. `a + b` describes both."""

    weight: Floats
    offset: float
    """A value of the column. The means are relative to it, so large values lose no precision."""
    centered_mean: Floats
    scatter: Floats
    """Σ w (x − mean)²."""

    @staticmethod
    def from_values(
        values: Floats, groups: Ints, group_count: int, weight: Floats | None = None
    ) -> "GroupMoments":
        def sum_by_group(terms: Floats) -> Floats:
            weighted = terms if weight is None else terms * weight
            return np.asarray(np.bincount(groups, weighted, group_count), float)

        offset = find_central_value(values) if len(values) else 0.0
        total = np.asarray(np.bincount(groups, weight, group_count), float)
        centered = values - offset
        mean = sum_by_group(centered) / np.where(total > 0, total, 1)
        centered -= mean[groups]
        return GroupMoments(total, offset, mean, sum_by_group(centered**2))

    def __getitem__(self, groups: Ints) -> "GroupMoments":
        return GroupMoments(
            self.weight[groups], self.offset, self.centered_mean[groups], self.scatter[groups]
        )

    def __add__(self, other: "GroupMoments") -> "GroupMoments":
        if not self.weight.any():
            return other
        share, between = _compute_merge_factors(self.weight, other.weight)
        shift = other.centered_mean - self.centered_mean + (other.offset - self.offset)
        return GroupMoments(
            self.weight + other.weight,
            self.offset,
            self.centered_mean + shift * share,
            self.scatter + other.scatter + shift**2 * between,
        )


def _expand_narrow_column(column: Floats | CodedColumn) -> Sequence[NDArray[Any] | CodedColumn]:
    """Return the indicators of a `column` with so few levels that dense products are faster."""
    if isinstance(column, CodedColumn) and 0 < column.levels <= _MAX_DENSE_LEVELS:
        return [column.codes == level for level in range(column.levels)]
    return [column]


def _compute_merge_factors(left: Floats | float, right: Floats | float) -> tuple[Floats, Floats]:
    """Return the factors of Chan, Golub and LeVeque's update, given the two total weights.

    They multiply the difference of the means in the merged mean, and its square in the scatter.
    """
    share = right / np.where(left + right > 0, left + right, 1)
    return np.asarray(share), np.asarray(left * share)


def _add_with_error(start: Floats, increment: Floats) -> tuple[Floats, Floats]:
    """Return `start + increment` and its rounding error (Knuth's two-sum)."""
    end = start + increment
    rounded_increment = end - start
    return end, (start - (end - rounded_increment)) + (increment - rounded_increment)


def find_central_value(column: Floats) -> float:
    """Return an element near the median, so that a constant column centres to exactly 0."""
    sample = np.sort(column[:: max(1, len(column) // 64)])
    return float(sample[len(sample) // 2])


def _compute_products(
    numeric: dict[int, Floats],
    coded: dict[int, CodedColumn],
    shift: Floats,
    weight: Floats | None,
    count: int,
) -> Floats:
    """Σ w v v' for v = (columns − shift, 1). The `coded` columns are never densified."""
    width = len(shift)
    dense = [*numeric, width]
    inner = np.zeros((len(dense), len(dense)))
    by_level = np.zeros((width + 1, len(dense)))
    step = max(4096, _TILE_CELLS // len(dense))
    buffer = np.empty((len(dense), min(step, count)))
    for start in range(0, count, step):
        rows = slice(start, min(start + step, count))
        tile = buffer[:, : rows.stop - start]
        for tile_row, (offset, column) in zip(tile, numeric.items(), strict=False):
            np.subtract(column[rows], shift[offset], out=tile_row)
        tile[-1] = 1.0
        if weight is not None:
            tile *= np.sqrt(weight[rows])
        inner += tile @ tile.T
        if coded:
            by_level += _sum_by_level(
                tile, [offset + c.codes[rows] for offset, c in coded.items()], width
            )

    products = np.zeros((width + 1, width + 1))
    products[:, dense] = by_level
    for (offset, first), (other_offset, other) in combinations(coded.items(), 2):
        pairs = first.codes.astype(np.intp) * other.levels + other.codes
        table = np.bincount(pairs, weight, first.levels * other.levels).reshape(first.levels, -1)
        products[offset : offset + first.levels, other_offset : other_offset + other.levels] = table
    products += products.T + np.diag(by_level[:, -1])
    products[np.ix_(dense, dense)] = inner
    return products


def _sum_by_level(tile: Floats, levels: list[Ints], width: int) -> Floats:
    """Σ w v over the rows of each level, from a tile that holds √w v, its last row √w."""
    from scipy.sparse import csc_array

    column_count, count = len(levels), tile.shape[1]
    entries = (
        np.repeat(tile[-1], column_count),
        np.column_stack(levels).ravel(),
        np.arange(0, column_count * count + 1, column_count),
    )
    return np.asarray(csc_array(entries, shape=(width + 1, count)) @ tile.T)
