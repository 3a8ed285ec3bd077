"""The penalized problem, in a well-conditioned basis.

For a penalty weight `c` and a ridge `γ`, minimize

    Σ_i weight_i · loss(x_i·w, y_i) + c Σ_j φ(d_j·w) + γ ‖w‖²

where `φ` is `|·|` or `(·)²`, and the `d_j` are the rows of a penalty matrix `D`. `ColumnScaler`
defines the units of `‖w‖`.

The solver works on points `v`, with `w = basis · v`, where the columns are orthonormal.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.glm.basis import BorderedBasis, DenseBasis
from fairlab.glm.data import LossData
from fairlab.glm.design import FloatType
from fairlab.glm.sums import LossBlock

_SUBSAMPLE_ROWS = 8_000
_SUBSAMPLE_ROWS_PER_COLUMN = 40
_MIN_STRIDE = 4
_MAX_STRIDE = 64
_MIN_CURVATURE_SHARE = 0.25  # of the mean; nearly separable rows give less in some direction
_MAX_SUBSAMPLE_EIGENVALUE = 2.0  # of its Gram matrix; above it, a corrected loss may not be convex


@dataclass(frozen=True)
class PenaltyGrid:
    """The hyperparameters of a batch of fits: `φ`, the penalty weight `c` and the ridge `γ`."""

    is_squared: Mask
    weight: Floats
    gamma: Floats

    @staticmethod
    def from_broadcast(is_squared: Any, weight: Any, gamma: Any) -> "PenaltyGrid":
        """Broadcast the arguments against each other, and flatten them."""
        flags, weights, gammas = (a.ravel() for a in np.broadcast_arrays(is_squared, weight, gamma))
        return PenaltyGrid(flags.astype(bool), weights.astype(float), gammas.astype(float))

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, index: Any) -> "PenaltyGrid":
        return PenaltyGrid(self.is_squared[index], self.weight[index], self.gamma[index])


@dataclass(frozen=True)
class QuadraticTerm:
    """`gradient · v + v' · hessian · v / 2`."""

    gradient: Floats
    hessian: Floats

    def compute_values(self, points: Floats) -> Floats:
        return np.asarray(((self.gradient + points @ self.hessian / 2) * points).sum(axis=1))

    def compute_gradients(self, points: Floats) -> Floats:
        return np.asarray(self.gradient + points @ self.hessian)


@dataclass(frozen=True)
class PenalizedProblem:
    """The state that all fits on `data` share. `points` has the shape (fits, dimension)."""

    data: LossData[LossBlock]
    basis: Any
    """(columns, dimension): an array, or a `LinearMap` if an input has many levels."""
    ridge: Floats
    """The diagonal of the matrix of `‖w‖²` in the basis."""
    penalty_matrix: Floats
    """`D` in the basis, as (penalty terms, dimension)."""
    fast_dtype: FloatType = np.float64
    subsample: LossData[LossBlock] | None = None
    """A subsample of large `data`, on which fits are warm-started."""
    structure: DenseBasis | BorderedBasis | None = None
    """What `basis` was built from. If None, `basis` is an array and the ridge is diagonal."""
    has_exact_basis: bool = False
    """Whether the basis is orthonormal on all rows, and not only on `subsample`."""
    correction: QuadraticTerm | None = None
    """Added to the loss."""

    @staticmethod
    def from_data(
        data: LossData[LossBlock], penalty_matrix: Floats, exact_basis: bool = False
    ) -> "PenalizedProblem":
        """Build the basis. Unless `exact_basis`, it may be orthonormal on the subsample only."""
        subsample = None
        structure: DenseBasis | BorderedBasis
        if data.scaler.has_diagonal_span:
            structure = BorderedBasis.from_data(data)  # a subsample would miss rare levels
        else:
            column_count = len(data.scaler.ridge_units)
            min_rows = max(_SUBSAMPLE_ROWS, _SUBSAMPLE_ROWS_PER_COLUMN * column_count)
            stride = min(data.stored_row_count // min_rows, _MAX_STRIDE)
            if stride >= _MIN_STRIDE:
                subsample = data.subsample_rows(stride)
            structure = DenseBasis.from_data(data, None if exact_basis else subsample)
        return PenalizedProblem(
            data=data,
            basis=structure.matrix,
            ridge=structure.ridge,
            penalty_matrix=penalty_matrix @ structure.matrix,
            fast_dtype=np.float32 if structure.is_well_conditioned else np.float64,
            subsample=subsample,
            structure=structure,
            has_exact_basis=exact_basis,
        )

    @cached_property
    def algebra(self) -> DenseBasis | BorderedBasis:
        """The operations on Hessians and on the ridge."""
        return self.structure or DenseBasis(self.basis, self.ridge, self.basis.T[:0], False)

    @property
    def dimension(self) -> int:
        return len(self.ridge)

    def to_coefficients(self, points: Floats) -> Floats:
        """Return the coefficients `w` on the scaled columns."""
        return np.asarray(points @ self.basis.T)

    def compute_loss(self, points: Floats) -> Floats:
        loss = self.data.compute_loss(self.to_coefficients(points))
        return loss if self.correction is None else loss + self.correction.compute_values(points)

    def compute_derivatives(
        self, points: Floats, dtype: FloatType, hessian_dtype: FloatType | None
    ) -> tuple[Floats, Floats | None]:
        """Return the gradients of the loss, and its Hessians unless `hessian_dtype` is None."""
        gradients, hessians = self.data.blocks.map_reduce(
            LossBlock.compute_derivatives,
            self.to_coefficients(points),
            dtype,
            hessian_dtype,
            self.data.scaler.diagonal_span,
        )
        gradients = gradients @ self.basis
        if self.correction is not None:
            gradients += self.correction.compute_gradients(points)
        if hessian_dtype is None:
            return gradients, None
        hessians = self.algebra.transform_hessians(hessians, hessian_dtype)
        return (
            gradients,
            hessians if self.correction is None else hessians + self.correction.hessian,
        )

    def correct_subsample(self, anchor: Floats) -> "PenalizedProblem | None":
        """Return the problem on `subsample`, less most of its sampling error near `anchor`.

        A quadratic term gives it the gradient of all rows at `anchor`. It also replaces the
        subsample's Gram matrix by that of all rows, at the mean curvature, as a control variate
        for the Hessian. None means that the subsample is too unlike the rows for that, or that
        the curvature is too uneven.
        """
        assert self.subsample is not None and self.has_exact_basis
        sampled = replace(self, data=self.subsample, subsample=None)
        gram = self.basis.T @ self.subsample.gram @ self.basis
        total_weight = self.data.total_weight
        if np.linalg.eigvalsh(gram)[-1] > _MAX_SUBSAMPLE_EIGENVALUE * total_weight:
            return None
        gradient, hessian = sampled.compute_derivatives(anchor[None], np.float64, self.fast_dtype)
        assert hessian is not None
        curvature = np.trace(hessian[0]) / np.trace(gram)
        hessian_error = curvature * (total_weight * np.eye(self.dimension) - gram)
        min_curvature = np.linalg.eigvalsh(hessian[0] + hessian_error)[0] / total_weight
        if min_curvature < _MIN_CURVATURE_SHARE * curvature:
            return None
        gradient_error = self.compute_derivatives(anchor[None], np.float64, None)[0] - gradient
        correction = QuadraticTerm(gradient_error[0] - hessian_error @ anchor, hessian_error)
        return replace(sampled, correction=correction)

    def compute_penalty(self, grid: PenaltyGrid, points: Floats) -> Floats:
        """Return `c Σ φ(d·w) + γ ‖w‖²`."""
        terms = np.abs(points @ self.penalty_matrix.T)
        penalty = np.where(grid.is_squared[:, None], terms**2, terms).sum(axis=1)
        squared_norms = (points * self.algebra.multiply_ridge(points)).sum(axis=1)
        return np.asarray(grid.weight * penalty + grid.gamma * squared_norms)
