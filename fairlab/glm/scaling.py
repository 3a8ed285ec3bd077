"""The solver's column order and scale: indicators, standardized columns, then the intercept."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.core.rows import ColumnLayout
from fairlab.glm.design import NO_SPAN, TILE_CELLS, Array, DesignMatrix

_MIN_SPARSE_LEVELS = 6
_MIN_SPARSE_COLUMNS = 32
_MIN_SPARSE_ROWS = 1_000_000  # from here fewer columns are no slower, and take less memory
_MIN_DIAGONAL_LEVELS = 100


@dataclass(frozen=True)
class ColumnScaler:
    """Maps a row `x` to `((x − center) / scale, 1)`, which affects only the conditioning."""

    center: Floats
    scale: Floats
    ridge_units: Floats
    """The ridge is `γ Σ (ridge_units · coefficient)²`, with unscaled coefficients and the
    intercept last. A last entry of 0 leaves the intercept unpenalized."""
    is_sparse: Mask
    """The indicators that a `DesignMatrix` stores as codes. They are not scaled."""
    diagonal_range: tuple[int, int] = (0, 0)
    """The start and stop, in the solver's order, of the levels of the widest input, if it has
    enough levels for `BorderedBasis` to be faster."""

    @staticmethod
    def from_layout(
        layout: ColumnLayout, center: Floats, std: Floats, ridge_units: Floats, row_count: int = 0
    ) -> "ColumnScaler":
        """Return the scaler that stores the inputs of `layout` with many levels sparsely."""
        is_sparse = select_sparse_columns(layout, row_count)
        scaler = ColumnScaler.from_moments(center, std, ridge_units, is_sparse)
        widest = max(layout.spans, key=lambda span: span.stop - span.start, default=NO_SPAN)
        if (level_count := widest.stop - widest.start) < _MIN_DIAGONAL_LEVELS:
            return scaler
        start = int(np.count_nonzero(is_sparse[: widest.start]))
        return replace(scaler, diagonal_range=(start, start + level_count))

    @staticmethod
    def from_moments(
        center: Floats, std: Floats, ridge_units: Floats, is_sparse: Mask | None = None
    ) -> "ColumnScaler":
        is_sparse = np.zeros(len(center), bool) if is_sparse is None else is_sparse
        scale = np.where(is_sparse | ~(std > 0), 1.0, std)
        return ColumnScaler(np.where(is_sparse, 0.0, center), scale, ridge_units, is_sparse)

    @property
    def dense_column_count(self) -> int:
        """The number of columns that are stored densely, including the intercept."""
        return int(np.count_nonzero(~self.is_sparse)) + 1

    @property
    def diagonal_span(self) -> slice:
        return slice(*self.diagonal_range)

    @property
    def has_diagonal_span(self) -> bool:
        return self.diagonal_range[0] < self.diagonal_range[1]

    @property
    def column_order(self) -> Ints:
        """The original index of each of the solver's columns, without the intercept."""
        return np.argsort(~self.is_sparse, kind="stable")

    def build_design(self, get_rows: Callable[[slice], Array], order: Ints) -> DesignMatrix:
        """Return the scaled rows in `order`. `get_rows` returns unscaled dense columns."""
        factors = np.append(1 / self.scale[~self.is_sparse], 1.0)
        destination = np.empty_like(order)
        destination[order] = np.arange(len(order))
        dense = np.empty((len(order), len(factors)))
        tile_rows = max(4096, TILE_CELLS // len(factors))
        buffer = np.ones((min(tile_rows, len(order)), len(factors)))
        is_identity = (factors == 1).all() and not self.center.any()
        for start in range(0, len(order), tile_rows):
            rows = slice(start, start + tile_rows)
            if is_identity:
                dense[destination[rows], :-1] = get_rows(rows)
                dense[destination[rows], -1] = 1.0
                continue
            tile = buffer[: len(destination[rows])]
            np.subtract(get_rows(rows), self.center[~self.is_sparse], out=tile[:, :-1])
            tile *= factors
            dense[destination[rows]] = tile
        return DesignMatrix.from_dense(dense)

    def unscale_coefficients(self, coefficients: Floats) -> Floats:
        """Return `coefficients`, (..., columns + 1), in the original column order and units."""
        original_order = np.argsort(self.column_order)
        slopes = coefficients[..., original_order] / self.scale
        intercepts = coefficients[..., -1] - slopes @ self.center
        return np.concatenate([slopes, intercepts[..., None]], axis=-1)

    def to_ridge_units(self, coefficients: Floats) -> Floats:
        """Return the vectors whose squared norms the ridge penalizes."""
        return self.unscale_coefficients(coefficients) * self.ridge_units


def select_sparse_columns(layout: ColumnLayout, row_count: int = 0) -> Mask:
    """Return the indicator columns of the inputs with enough levels to store sparsely."""
    widths = np.array([len(term.columns) for term in layout.terms], np.intp)
    is_sparse = np.repeat(widths >= _MIN_SPARSE_LEVELS, widths)
    return np.asarray(
        is_sparse & (is_sparse.sum() >= _MIN_SPARSE_COLUMNS or row_count >= _MIN_SPARSE_ROWS)
    )
