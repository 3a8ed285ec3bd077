"""The first pass of a GLM fit: column scales, and what the target is in each level."""

from dataclasses import dataclass

import numpy as np

from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.core.parallel import sum_in_order
from fairlab.core.rows import ColumnLayout, EncodedRows
from fairlab.glm.encoding import iterate_row_tiles
from fairlab.glm.families import Family, TargetCounts

_MIN_SCATTER_FRACTION = 1e-4  # below it, subtracting the squared mean cancels too many digits


@dataclass(frozen=True)
class ColumnMoments:
    """Weighted moments of each column's known values. `a + b` describes the rows of both."""

    weight: Floats
    mean: Floats
    scatter: Floats
    """`Σ weight · (x − mean)²`. It is exactly 0 for a constant column."""

    def __add__(self, other: "ColumnMoments") -> "ColumnMoments":
        weight = self.weight + other.weight
        share = np.divide(other.weight, weight, out=np.zeros_like(weight), where=weight > 0)
        shift = other.mean - self.mean
        scatter = self.scatter + other.scatter + shift**2 * self.weight * share
        return ColumnMoments(weight, self.mean + shift * share, scatter)


@dataclass(frozen=True)
class RowSummary:
    """Statistics of rows, with the target per unit of exposure. `a + b` describes both."""

    layout: ColumnLayout
    row_count: int
    target_counts: TargetCounts
    moments: ColumnMoments
    """Of the design columns, then the target."""
    interior_counts: Ints
    """For each of `Family.boundaries`, the number of rows whose target differs from it."""
    interior_weights: Floats
    """As (boundaries, design columns): the weight of those rows in each indicator column."""

    @staticmethod
    def from_rows(rows: EncodedRows, family: Family) -> "RowSummary":
        is_weighted = rows.weight is not None or rows.exposure is not None
        tiles = iterate_row_tiles(rows)
        return sum_in_order([RowSummary._from_tile(tile, family, is_weighted) for tile in tiles])

    @staticmethod
    def _from_tile(rows: EncodedRows, family: Family, is_weighted: bool) -> "RowSummary":
        assert rows.y is not None and rows.weight is not None
        layout = rows.layout
        weights = rows.weight
        total_weight = float(weights.sum())
        class_count = len(family.boundaries) + 1
        classes = np.zeros(len(rows), np.uint8)  # 1 + the index of the target's boundary, or 0
        for index, boundary in enumerate(family.boundaries, 1):
            classes += (rows.y == boundary) * np.uint8(index)
        is_interior = 1 - np.eye(class_count)[1:]
        moments = np.zeros((len(layout.columns) + 1, 3))
        interior_weights = np.zeros((len(family.boundaries), len(layout.columns)))
        for term, span, values in zip(layout.terms, layout.spans, rows.inputs, strict=True):
            if term.levels is not None:
                codes = values
                indicators = span
            elif term.has_missing:
                codes = np.isnan(values)
                indicators = slice(span.start + 1, span.stop)
                known_weights = weights[~codes]
                moments[span.start] = _compute_moments(
                    values[~codes], known_weights, known_weights.sum(), is_weighted
                )
            else:
                moments[span.start] = _compute_moments(values, weights, total_weight, is_weighted)
                continue
            width = span.stop - span.start
            first_code = indicators.start - span.start
            cells = np.multiply(codes, class_count, dtype=np.intp)
            cells += classes
            table = np.bincount(cells, weights, width * class_count).reshape(width, class_count).T
            level_weights = table.sum(axis=0)
            shares = level_weights[first_code:] / (level_weights.sum() or 1.0)
            moments[indicators, 0] = total_weight
            moments[indicators, 1] = shares
            moments[indicators, 2] = total_weight * shares * (1 - shares)
            interior_weights[:, indicators] = is_interior @ table[:, first_code:]
        moments[-1] = _compute_moments(rows.y, weights, total_weight, is_weighted)
        return RowSummary(
            layout=layout,
            row_count=len(rows),
            target_counts=TargetCounts.from_target(rows.y),
            moments=ColumnMoments(*moments.T),
            interior_counts=np.array(
                [np.count_nonzero(classes != index) for index in range(1, class_count)], np.intp
            ),
            interior_weights=interior_weights,
        )

    def __add__(self, other: "RowSummary") -> "RowSummary":
        return RowSummary(
            layout=self.layout,
            row_count=self.row_count + other.row_count,
            target_counts=self.target_counts + other.target_counts,
            moments=self.moments + other.moments,
            interior_counts=self.interior_counts + other.interior_counts,
            interior_weights=self.interior_weights + other.interior_weights,
        )

    @property
    def total_weight(self) -> float:
        return float(self.moments.weight[-1])

    @property
    def std(self) -> Floats:
        """The standard deviation of the filled design columns, then of the target."""
        return np.sqrt(self.moments.scatter / self.total_weight)

    @property
    def is_indicator(self) -> Mask:
        """Whether each design column marks a level or a missing value."""
        mask = np.ones(len(self.layout.columns), bool)
        for term, span in zip(self.layout.terms, self.layout.spans, strict=True):
            mask[span.start] = term.levels is not None
        return mask

    @property
    def fill_values(self) -> Floats:
        """As `EncodedRows.compute_fill_values`, over all the rows."""
        pairs = zip(self.layout.terms, self.layout.spans, strict=True)
        return np.array(
            [self.moments.mean[span.start] if term.has_missing else 0.0 for term, span in pairs]
        )


def _compute_moments(
    values: Floats, weights: Floats, total_weight: float, is_weighted: bool
) -> tuple[float, float, float]:
    """Return the fields of `ColumnMoments` for one column."""
    if not len(values):
        return 0.0, 0.0, 0.0
    for origin in (0.0, float(values[0])):
        deviations = values - origin if origin else values
        shift = float(deviations.dot(weights)) / total_weight
        squares = float(deviations.dot(deviations * weights if is_weighted else deviations))
        scatter = squares - shift**2 * total_weight
        if scatter > _MIN_SCATTER_FRACTION * squares:
            break
    return total_weight, origin + shift, max(scatter, 0.0)
