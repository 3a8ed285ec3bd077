"""Coordinates `v`, with `w = matrix · v`, in which the columns of a design are orthonormal.

The null space of the design is eliminated: along it `w` minimizes the ridge, so collinear and
constant columns have a unique solution even without a ridge.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairlab.core.arrays import Floats, Ints
from fairlab.glm.bordered import MIN_CHOLESKY_SIZE, BorderedMatrix, LinearMap, split_columns
from fairlab.glm.data import LossData
from fairlab.glm.design import FloatType
from fairlab.glm.sums import LossBlock
from fairlab.stats.spectrum import RANK_TOLERANCE, find_nonzero_eigenvalues

_MIN_FLOAT32_RCOND = 1e-5  # above this eigenvalue ratio, a float32 Hessian is accurate enough


@dataclass(frozen=True)
class DenseBasis:
    """A basis in which the ridge is diagonal: `‖w‖² = Σ ridge · v²`."""

    matrix: Floats
    """(columns, dimension)."""
    ridge: Floats
    null_space: Floats
    """Coefficient vectors, as rows, that change no score."""
    is_well_conditioned: bool

    @staticmethod
    def from_data(
        data: LossData[LossBlock], subsample: LossData[LossBlock] | None = None
    ) -> "DenseBasis":
        """With a well-conditioned `subsample`, the basis is orthonormal on that only."""
        values, vectors = _decompose_data(subsample or data)
        if subsample:
            nullity = data.min_nullity
            if _is_well_conditioned(values[nullity:]):
                values[nullity:] = _shrink_eigenvalues(values[nullity:], subsample.stored_row_count)
            else:
                values, vectors = _decompose_data(data)  # the null space needs every row

        in_range = find_nonzero_eigenvalues(values)
        basis = vectors[in_range] / np.sqrt(values[in_range, None])
        to_ridge_units = data.scaler.to_ridge_units
        if len(null_space := vectors[~in_range]):
            offsets = np.linalg.lstsq(to_ridge_units(null_space).T, to_ridge_units(basis).T)[0]
            basis -= offsets.T @ null_space
        ridge, rotation = _diagonalize_ridge(to_ridge_units(basis))
        matrix = basis.T @ rotation
        return DenseBasis(matrix, ridge, null_space, _is_well_conditioned(values[in_range]))

    @property
    def dense_dimension(self) -> int:
        """The size of the dense matrix that is inverted for each Hessian."""
        return len(self.ridge)

    def multiply_ridge(self, points: Floats) -> Floats:
        """Return half the gradient of `‖w‖²` at `points`."""
        return points * self.ridge

    def create_identity(self, scale: float) -> Floats:
        return np.eye(len(self.ridge)) * scale

    def transform_hessians(self, hessians: Floats, dtype: FloatType) -> Floats:
        """Return `hessians` in the basis, with at least the precision of `dtype`."""
        return self.matrix.T @ hessians @ self.matrix

    def project_on_flat_space(self, hessian: Floats, point: Floats, max_curvature: float) -> Floats:
        """Return the part of `point` along which `hessian` has at most `max_curvature`."""
        return _project_on_flat_space(hessian, point, max_curvature)

    def add_ridge(self, hessians: Floats, gamma: Floats, damping: float, floor: float) -> Floats:
        """Return each Hessian of loss plus ridge, plus `damping · (mean diagonal + floor) · I`."""
        scale = np.einsum("kii->k", hessians) / len(self.ridge) + floor
        return add_diagonal(hessians, 2 * np.outer(gamma, self.ridge) + damping * scale[:, None])

    def invert_hessian(self, hessian: Floats, gamma: float, damping: float, floor: float) -> Any:
        """Return the inverse of `add_ridge` for one Hessian."""
        matrix = self.add_ridge(hessian[None], np.array([gamma]), damping, floor)[0]
        is_diagonal = np.count_nonzero(matrix) == len(matrix)
        return np.diag(1 / np.diag(matrix)) if is_diagonal else np.linalg.inv(matrix)


@dataclass(frozen=True)
class BorderedBasis:
    """The levels of `ColumnScaler.diagonal_span`, then the other columns less their level means.

    Hessians are `BorderedMatrix` objects. Before the null space is eliminated, the basis is
    `[[diag(scales), offsets], [0, axes]]` on the columns `levels` and `others`, and its ridge is
    `full_ridge`. Elimination subtracts `v · null_loadings · null_space` from `w`, and
    `‖v · null_loadings‖²` from the ridge.
    """

    levels: Ints
    """The levels that have rows. The others have a coefficient of 0."""
    others: Ints
    scales: Floats
    offsets: Floats
    axes: Floats
    full_ridge: BorderedMatrix
    null_space: Floats
    null_loadings: Floats
    is_well_conditioned: bool

    @staticmethod
    def from_data(data: LossData[LossBlock]) -> "BorderedBasis":
        columns = data.gram_columns / data.total_weight
        levels, others = split_columns(len(columns), data.scaler.diagonal_span)
        levels = levels[columns[levels, -1] > 0]
        gram = BorderedMatrix.from_gram(columns, levels, others)
        level_means, complement = gram.eliminate_levels()
        values, axes, null_vectors = _orthonormalize_columns(complement, np.diag(gram.corner))
        scales = 1 / np.sqrt(gram.diagonal)
        offsets = -level_means @ axes

        vectors = np.zeros((len(others), len(columns)))  # the border's basis, then the null space
        vectors[:, others] = np.vstack([axes.T, null_vectors])
        vectors[:, levels] = np.vstack([offsets.T, -null_vectors @ level_means.T])
        rank = len(values)
        border_units, null_units = np.split(data.scaler.to_ridge_units(vectors), [rank])
        original_levels = data.scaler.column_order[levels]
        level_units = data.scaler.ridge_units[original_levels] * scales
        # Orthonormal in ridge units, so that the loadings are inner products.
        null_axes, triangle = np.linalg.qr(null_units.T)
        return BorderedBasis(
            levels,
            others,
            scales,
            offsets,
            axes,
            full_ridge=BorderedMatrix(
                level_units**2,
                level_units[:, None] * border_units.T[original_levels],
                border_units @ border_units.T,
            ),
            null_space=np.linalg.solve(triangle.T, vectors[rank:]),
            null_loadings=np.vstack(
                [level_units[:, None] * null_axes[original_levels], border_units @ null_axes]
            ),
            is_well_conditioned=_is_well_conditioned(np.sort(np.append(values, 1.0))),
        )

    @property
    def matrix(self) -> LinearMap:
        """(columns, dimension)."""
        shape = (self.null_space.shape[1], len(self.null_loadings))
        return LinearMap(self._transform_gradients, self._compute_coefficients, shape)

    @property
    def ridge(self) -> Floats:
        """The diagonal of the ridge's matrix."""
        diagonal = self.full_ridge.get_diagonal() - (self.null_loadings**2).sum(axis=1)
        return np.asarray(np.maximum(diagonal, 0.0))

    @property
    def dense_dimension(self) -> int:
        return int(self.axes.shape[1])

    def multiply_ridge(self, points: Floats) -> Floats:
        return self.full_ridge.multiply(points) - points @ self.null_loadings @ self.null_loadings.T

    def create_identity(self, scale: float) -> BorderedMatrix:
        return BorderedMatrix(
            np.full(len(self.levels), scale),
            np.zeros_like(self.offsets),
            np.eye(self.dense_dimension) * scale,
        )

    def transform_hessians(self, hessians: Floats, dtype: FloatType) -> Any:
        grams: Any = hessians.astype(dtype if self.dense_dimension >= MIN_CHOLESKY_SIZE else float)
        matrices = (BorderedMatrix.from_gram(gram, self.levels, self.others) for gram in grams)
        factors = (self.scales, self.offsets, self.axes)
        return np.array([matrix.transform(*factors) for matrix in matrices], object)

    def project_on_flat_space(
        self, hessian: BorderedMatrix, point: Floats, max_curvature: float
    ) -> Floats:
        """As in `DenseBasis`, for directions that involve some column other than the levels."""
        damped = replace(hessian, diagonal=hessian.diagonal + 1e-6 * max_curvature)
        ratios, complement = damped.eliminate_levels()
        tail = _project_on_flat_space(complement, point[len(self.levels) :], max_curvature)
        return np.concatenate([-ratios @ tail, tail])

    def invert_hessian(
        self, hessian: BorderedMatrix, gamma: float, damping: float, floor: float
    ) -> LinearMap:
        """As `DenseBasis.invert_hessian`. The null space enters as further border columns."""
        shift = damping * (hessian.get_diagonal().mean() + floor)
        ridge = self.full_ridge
        head, tail = np.split(np.sqrt(2 * gamma) * self.null_loadings, [len(self.levels)])
        corner = hessian.corner + 2 * gamma * ridge.corner + shift * np.eye(len(tail))
        return BorderedMatrix(
            hessian.diagonal + 2 * gamma * ridge.diagonal + shift,
            np.hstack([hessian.border + 2 * gamma * ridge.border, head]),
            np.block([[corner, tail], [tail.T, np.eye(tail.shape[1])]]),
        ).invert(len(self.null_loadings))

    def _compute_coefficients(self, points: Floats) -> Floats:
        head, tail = np.split(points, [len(self.levels)], axis=-1)
        coefficients = -(points @ self.null_loadings) @ self.null_space
        coefficients[..., self.levels] += head * self.scales + tail @ self.offsets.T
        coefficients[..., self.others] += tail @ self.axes.T
        return coefficients

    def _transform_gradients(self, gradients: Floats) -> Floats:
        head = gradients[..., self.levels]
        tail = head @ self.offsets + gradients[..., self.others] @ self.axes
        correction = gradients @ self.null_space.T @ self.null_loadings.T
        return np.asarray(np.concatenate([head * self.scales, tail], axis=-1) - correction)


def add_diagonal(matrices: Floats, diagonals: Floats) -> Floats:
    result = matrices.copy()
    np.einsum("kii->ki", result)[...] += diagonals
    return result


def _project_on_flat_space(matrix: Floats, point: Floats, max_curvature: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    flat = vectors[:, values <= max_curvature]
    return np.asarray(flat @ (point @ flat))


def _is_well_conditioned(eigenvalues: Floats) -> bool:
    return bool(eigenvalues[0] > _MIN_FLOAT32_RCOND * eigenvalues[-1])


def _decompose_data(data: LossData[LossBlock]) -> tuple[Floats, Floats]:
    gram = data.gram_columns / data.total_weight
    return _decompose_gram(gram, np.diag(gram))


def _decompose_gram(gram: Floats, squared_norms: Floats) -> tuple[Floats, Floats]:
    """Return the normalized matrix's ascending eigenvalues, and eigenvectors as rows `w`."""
    norms = np.sqrt(squared_norms)
    norms[norms == 0] = 1.0
    values, vectors = np.linalg.eigh(gram / np.outer(norms, norms))
    return values, vectors.T / norms


def _orthonormalize_columns(gram: Floats, squared_norms: Floats) -> tuple[Floats, Floats, Floats]:
    """Return normalized eigenvalues, `axes` with `axes' gram axes = I`, and null vectors as rows.

    A large `gram` of unambiguous rank has its Cholesky pivots in place of nonzero eigenvalues.
    """
    if len(gram) >= MIN_CHOLESKY_SIZE:
        from scipy.linalg import lapack

        norms = np.sqrt(np.where(squared_norms > 0, squared_norms, 1.0))
        correlation = gram / np.outer(norms, norms)
        # A pivot can exceed the smallest eigenvalue by a factor of the matrix's size.
        min_pivot = RANK_TOLERANCE * len(gram)
        factor, order, rank, _ = lapack.dpstrf(correlation.T, min_pivot)
        pivots = np.diag(factor)[:rank] ** 2
        factor[rank:, rank:] = np.eye(len(gram) - rank)
        vectors = np.tril(lapack.dtrtri(factor, overwrite_c=True)[0].T).take(np.argsort(order), 1)
        null = vectors[rank:]
        quotients = np.abs((null @ correlation * null).sum(axis=1)) / (null**2).sum(axis=1)
        if (pivots > min_pivot).all() and (quotients <= RANK_TOLERANCE).all():
            return pivots, (vectors[:rank] / norms).T, null / norms
    values, vectors = _decompose_gram(gram, squared_norms)
    in_range = find_nonzero_eigenvalues(values)
    return values[in_range], vectors[in_range].T / np.sqrt(values[in_range]), vectors[~in_range]


def _shrink_eigenvalues(values: Floats, row_count: int) -> Floats:
    """Shrink `values` toward their median by the Marchenko-Pastur factor `(1 + √(p / n))²`."""
    factor = (1 + np.sqrt(len(values) / row_count)) ** 2
    return np.asarray(np.clip(np.median(values), values / factor, values * factor))


def _diagonalize_ridge(factor: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues and eigenvectors of `factor · factor'`, by SVD if ill-scaled."""
    values, vectors = np.linalg.eigh(factor @ factor.T)
    if values[-1] < 1e6:  # rounding error is then below 1e-10 in every eigenvalue
        return np.maximum(values, 0.0), vectors
    vectors, singular_values, _ = np.linalg.svd(factor, full_matrices=False)
    return singular_values**2, vectors
