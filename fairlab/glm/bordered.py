"""Linear algebra for a design with one categorical input of many levels.

The levels of one input are mutually orthogonal under any weights, so a Gram matrix or Hessian is
diagonal among them, with a dense border for the other columns. Every operation here takes time
and memory linear in the number of levels.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairlab.core.arrays import Floats, Ints

MIN_CHOLESKY_SIZE = 200
"""From this size, a Cholesky factor saves more time than importing `scipy.linalg` takes."""


@dataclass(frozen=True)
class LinearMap:
    """A matrix `M` that is never formed. It supports `M @ x`, `x @ M`, `M.T` and `len(M)`."""

    multiply: Callable[[Floats], Floats]
    """`x ↦ x @ M`."""
    multiply_transposed: Callable[[Floats], Floats]
    """`x ↦ x @ M.T`."""
    shape: tuple[int, int]

    __array_ufunc__ = None  # makes NumPy defer to `__rmatmul__`

    def __len__(self) -> int:
        return self.shape[0]

    def __matmul__(self, other: Floats) -> Floats:
        return self.multiply_transposed(other.T).T

    def __rmatmul__(self, other: Floats) -> Floats:
        return self.multiply(other)

    @property
    def T(self) -> "LinearMap":
        return LinearMap(self.multiply_transposed, self.multiply, self.shape[::-1])


@dataclass(frozen=True)
class BorderedMatrix:
    """The symmetric matrix `[[diag(diagonal), border], [border', corner]]`."""

    diagonal: Floats
    border: Floats
    corner: Floats

    @staticmethod
    def from_gram(gram: Floats, levels: Ints, others: Ints) -> "BorderedMatrix":
        """`gram` has the columns `others` of a Gram matrix. The last is the intercept's."""
        return BorderedMatrix(gram[levels, -1], gram[levels], gram[others])

    def get_diagonal(self) -> Floats:
        return np.concatenate([self.diagonal, np.diag(self.corner)])

    def multiply(self, vectors: Floats) -> Floats:
        """Return `vectors @ self`."""
        head, tail = np.split(vectors, [len(self.diagonal)], axis=-1)
        parts = [
            head * self.diagonal + tail @ self.border.T,
            head @ self.border + tail @ self.corner,
        ]
        return np.concatenate(parts, axis=-1)

    def eliminate_levels(self) -> tuple[Floats, Floats]:
        """Return `border / diagonal`, and the Schur complement of the diagonal block."""
        roots = np.sqrt(self.diagonal)[:, None]
        scaled = self.border / roots  # so that BLAS computes one triangle only
        return scaled / roots, self.corner - scaled.T @ scaled

    def transform(self, scales: Floats, offsets: Floats, axes: Floats) -> "BorderedMatrix":
        """Return `B' self B` for `B = [[diag(scales), offsets], [0, axes]]`.

        The products have the precision of `self`, and the result is in float64.
        """
        offsets, axes = (factor.astype(self.corner.dtype, copy=False) for factor in (offsets, axes))
        head = self.diagonal[:, None] * offsets + self.border @ axes
        tail = self.border.T @ offsets + self.corner @ axes
        corner = offsets.T @ head + axes.T @ tail
        corner = np.add(corner, corner.T, dtype=float) / 2
        return BorderedMatrix(self.diagonal * scales**2, head * scales[:, None], corner)

    def invert(self, size: int) -> LinearMap:
        """Return the first `size` rows and columns of the inverse."""
        ratios, complement = self.eliminate_levels()
        diagonal = self.diagonal
        tail_size = size - len(diagonal)
        inverse = _invert_symmetric(complement)

        def solve_system(vectors: Floats) -> Floats:
            head, tail = np.split(vectors, [len(diagonal)], axis=-1)
            reduced = -(head @ ratios)
            reduced[..., :tail_size] += tail
            solved = reduced @ inverse
            parts = [head / diagonal - solved @ ratios.T, solved[..., :tail_size]]
            return np.concatenate(parts, axis=-1)

        return LinearMap(solve_system, solve_system, (size, size))


def _invert_symmetric(matrix: Floats) -> Floats:
    """Return the inverse, by a Cholesky factor if `matrix` is large and positive definite."""
    if len(matrix) >= MIN_CHOLESKY_SIZE:
        from scipy.linalg import lapack

        factor, failed = lapack.dpotrf(matrix.T)
        if not failed:
            upper = lapack.dpotri(factor, overwrite_c=True)[0]
            return np.asarray(upper + np.triu(upper, 1).T)
    return np.asarray(np.linalg.inv(matrix), float)


def split_columns(column_count: int, span: slice) -> tuple[Ints, Ints]:
    """Return the column indices inside and outside `span`."""
    columns = np.arange(column_count)
    return columns[span], np.delete(columns, span)


def wrap_gram(gram: Floats, span: slice) -> LinearMap:
    """Return the whole Gram matrix, given its columns outside `span`."""
    levels, others = split_columns(len(gram), span)
    matrix = BorderedMatrix.from_gram(gram, levels, others)
    order = np.concatenate([levels, others])
    inverse_order = np.argsort(order)

    def multiply_gram(vectors: Floats) -> Floats:
        return matrix.multiply(vectors[..., order])[..., inverse_order]

    return LinearMap(multiply_gram, multiply_gram, (len(gram), len(gram)))
