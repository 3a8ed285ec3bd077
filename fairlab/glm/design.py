"""The design matrix and its products."""

from copy import copy
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairlab.core.arrays import Ints

Array = NDArray[Any]
FloatType = type[np.float32] | type[np.float64]

TILE_CELLS = 1 << 19
"""Elements per tile: small enough for the cache, large enough to limit GIL contention."""

NO_SPAN = slice(0, 0)

_MAX_GEMV_VECTORS = 3  # up to this count, matrix-vector products beat one matrix product
_LARGE_MATRIX_SIZE = 100_000
_MAX_PAIRWISE_COLUMNS = 128

_get_upper_triangle = cache(np.triu_indices)


@dataclass(frozen=True)
class DesignMatrix:
    """`level_count` indicator columns, then the `dense` columns, of which the last is all ones.

    Indicators are stored sparsely: `codes` holds the indices of each row's nonzero indicators.
    """

    dense: Array
    codes: Ints
    level_count: int = 0

    @staticmethod
    def from_dense(dense: Array) -> "DesignMatrix":
        return DesignMatrix(dense, np.empty((len(dense), 0), np.int32))

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: Ints | slice) -> "DesignMatrix":
        return DesignMatrix(self.dense[rows], self.codes[rows], self.level_count)

    @property
    def column_count(self) -> int:
        return self.level_count + int(self.dense.shape[1])

    def astype(self, dtype: FloatType) -> "DesignMatrix":
        if self.dense.dtype == dtype:
            return self
        return DesignMatrix(self.dense.astype(dtype), self.codes, self.level_count)

    def _build_indicators(self, values: Array | None = None, *, transposed: bool = False) -> Any:
        """Return the indicator columns as a sparse matrix whose nonzeros are `values`, or 1."""
        matrix = copy(_create_empty_matrix(len(self), self.level_count, transposed))
        # The constructor would validate and copy these arrays on every pass.
        matrix.indptr = np.arange(0, self.codes.size + 1, self.codes.shape[1], dtype=np.int32)
        matrix.indices = self.codes.ravel()
        matrix.data = np.ones(self.codes.size, self.dense.dtype) if values is None else values
        return matrix

    def compute_scores(self, coefficients: Array) -> Array:
        """Return `x·w`, as (models, rows), for `coefficients` of shape (models, columns)."""
        if not self.level_count:
            return _multiply_vectors(coefficients, self.dense.T)
        scores = (self._build_indicators() @ coefficients[:, : self.level_count].T).T
        dense_coefficients = coefficients[:, self.level_count :]
        if len(coefficients) <= _MAX_GEMV_VECTORS:
            return np.asarray(_multiply_vectors(dense_coefficients, self.dense.T) + scores)
        scores += (self.dense @ dense_coefficients.T).T
        return np.asarray(scores)

    def sum_rows(self, weights: Array) -> Array:
        """Return `Σ weight · x` for each vector in `weights`, of shape (vectors, rows)."""
        dense_sums = _multiply_vectors(weights, self.dense)
        if not self.level_count:
            return dense_sums
        return np.hstack([(self._build_indicators(transposed=True) @ weights.T).T, dense_sums])

    def get_gram_shape(self, diagonal_span: slice) -> tuple[int, int]:
        return self.column_count, self.column_count - (diagonal_span.stop - diagonal_span.start)

    def compute_gram(self, weights: Array, diagonal_span: slice = NO_SPAN) -> Array:
        """Return `Σ weight · x x'` without the columns `diagonal_span`, the levels of one input."""
        scaled = self.dense * np.sqrt(weights)[:, None]  # so that BLAS computes one triangle only
        dense_block = np.asarray(scaled.T.dot(scaled))
        if not self.level_count:
            return dense_block
        weighted = self._build_indicators(weights.repeat(self.codes.shape[1]), transposed=True)
        cross_block = weighted @ self.dense
        kept_levels = np.delete(np.arange(self.level_count), diagonal_span)
        if not len(kept_levels):
            return np.vstack([cross_block, dense_block])
        level_block = (weighted.tocsr() @ self._build_indicators())[:, kept_levels].toarray()
        return np.block([[level_block, cross_block], [cross_block[kept_levels].T, dense_block]])

    def prefers_pair_products(self, gram_count: int) -> bool:
        """Return whether `compute_pair_products` is the faster way to `gram_count` matrices."""
        max_columns = min(_MAX_PAIRWISE_COLUMNS, 3 * gram_count)
        return not self.level_count and self.column_count <= max_columns

    def compute_pair_products(self) -> Array:
        """Return the products of columns `i ≤ j`, as (pairs, rows)."""
        columns = np.ascontiguousarray(self.dense.T)
        left, right = _get_upper_triangle(self.column_count)
        products = columns.take(left, axis=0)
        products *= columns.take(right, axis=0)
        return np.asarray(products)


@lru_cache(maxsize=256)
def _create_empty_matrix(row_count: int, level_count: int, transposed: bool) -> Any:
    from scipy.sparse import csc_array, csr_array

    shape = (row_count, level_count)
    matrix = csc_array(shape[::-1]) if transposed else csr_array(shape)
    matrix.indptr = None  # `_build_indicators` sets it, so the cache need not hold it
    return matrix


@cache
def get_pair_indices(column_count: int) -> Ints:
    """Return, for each (i, j), its index in `DesignMatrix.compute_pair_products`."""
    indices = np.zeros((column_count, column_count), np.intp)
    i, j = _get_upper_triangle(column_count)
    indices[i, j] = indices[j, i] = np.arange(len(i))
    return indices


def _multiply_vectors(vectors: Array, matrix: Array) -> Array:
    """Return `vectors @ matrix`, using the fastest BLAS routine for their shapes."""
    use_gemv = len(vectors) <= _MAX_GEMV_VECTORS
    if matrix.size < _LARGE_MATRIX_SIZE:
        return np.asarray((vectors[:, None] @ matrix)[:, 0] if use_gemv else vectors @ matrix)
    # Unlike `@`, `dot` releases the GIL even if the result is small.
    if use_gemv and len(vectors) > 1:
        return np.array([vector.dot(matrix) for vector in vectors])
    return np.asarray(vectors.dot(matrix))
