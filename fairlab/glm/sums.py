"""Sums of a loss and its derivatives over a block of rows: all that the Newton solver reads.

`coefficients` always has the shape (models, columns). Rows are visited in cache-sized tiles: no
array of rows × models or rows × columns² is allocated.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple, Protocol, Self

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.glm.design import NO_SPAN, Array, DesignMatrix, FloatType, get_pair_indices


class PointwiseLoss(Protocol):
    """The loss of the rows of one tile. `scores`, as (models, rows), may be overwritten."""

    def compute_loss(self, scores: Array) -> Array:
        """Return the unweighted loss of each score."""

    def compute_derivatives(
        self, scores: Array, weights: Array, with_hessian: bool
    ) -> tuple[Array, Array | None]:
        """Return the weighted first and, if `with_hessian`, second derivatives in the scores."""


class Tile(NamedTuple):
    X: DesignMatrix
    weights: Floats
    loss: PointwiseLoss


class LossBlock(ABC):
    """One partition of the rows, with their loss."""

    @abstractmethod
    def iterate_loss_tiles(self, model_count: int, for_gram: bool = False) -> Iterator[Tile]:
        """Yield all rows, in tiles sized for `model_count` models."""

    @abstractmethod
    def get_empty_design(self) -> DesignMatrix:
        """Return a design with the columns of this block and no rows."""

    @abstractmethod
    def subsample_rows(self, stride: int) -> Self:
        """Return about one row in `stride`, weighted to stand for all of them."""

    def compute_gram(self, diagonal_span: slice = NO_SPAN) -> Floats:
        """Return `Σ weight · x x'`, as in `DesignMatrix.compute_gram`."""
        gram = np.zeros(self.get_empty_design().get_gram_shape(diagonal_span))
        for X, weights, _ in self.iterate_loss_tiles(1, for_gram=True):
            gram += X.compute_gram(weights, diagonal_span)
        return gram

    def compute_loss(self, coefficients: Floats) -> Floats:
        """Return the weighted total loss of each model."""
        total = np.zeros(len(coefficients))
        for X, weights, loss in self.iterate_loss_tiles(len(coefficients)):
            total += loss.compute_loss(X.compute_scores(coefficients)).dot(weights)
        return total

    def compute_derivatives(
        self,
        coefficients: Floats,
        dtype: FloatType,
        hessian_dtype: FloatType | None,
        diagonal_span: slice = NO_SPAN,
    ) -> tuple[Floats, Floats]:
        """Return the gradients and Hessians of the loss; no Hessians without `hessian_dtype`."""
        model_count, width = coefficients.shape
        gradients = np.zeros((model_count, width))
        columns = self.get_empty_design()
        use_pairs = columns.prefers_pair_products(model_count)
        shape = (width * (width + 1) // 2,) if use_pairs else columns.get_gram_shape(diagonal_span)
        hessians = np.zeros((model_count, *shape) if hessian_dtype else 0)
        cast_coefficients: Array = coefficients.astype(dtype)
        for_gram = hessian_dtype is not None and not use_pairs
        for design, weights, loss in self.iterate_loss_tiles(model_count, for_gram):
            X = design.astype(dtype)
            slopes, curvatures = loss.compute_derivatives(
                X.compute_scores(cast_coefficients),
                weights.astype(dtype, copy=False),
                with_hessian=hessian_dtype is not None,
            )
            gradients += X.sum_rows(slopes)
            if curvatures is None or hessian_dtype is None:
                continue
            X = X.astype(hessian_dtype)
            curvatures = curvatures.astype(hessian_dtype, copy=False)
            if use_pairs:
                hessians += curvatures.dot(X.compute_pair_products().T)
            else:
                for hessian, row_curvatures in zip(hessians, curvatures, strict=True):
                    hessian += X.compute_gram(row_curvatures, diagonal_span)
        if hessian_dtype and use_pairs:
            hessians = hessians.take(get_pair_indices(width), axis=1)
        return gradients, hessians
