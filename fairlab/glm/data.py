"""The rows that a model is fitted or evaluated on: in memory, streamed, or on a cluster."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from operator import methodcaller
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.parallel import Partitions
from fairlab.glm.block import RowBlock
from fairlab.glm.bordered import wrap_gram
from fairlab.glm.loss import GRADIENT_AT_ZERO, HESSIAN_AT_ZERO
from fairlab.glm.scaling import ColumnScaler
from fairlab.glm.source import StreamedPartitions
from fairlab.glm.sums import LossBlock

Block = TypeVar("Block", bound=LossBlock, covariant=True)


@dataclass(frozen=True)
class LossData(ABC, Generic[Block]):
    """Row blocks that share a scaler, with the cached sums that the solver starts from."""

    blocks: Partitions[Block] | StreamedPartitions[Block]
    scaler: ColumnScaler
    curvature_at_zero: ClassVar[float]
    """The (expected) Hessian of the loss at `w = 0` is this multiple of `gram`."""

    @property
    @abstractmethod
    def stored_row_count(self) -> int:
        """The number of rows after duplicates are merged."""

    @property
    @abstractmethod
    def total_weight(self) -> float:
        """`Σ weight`."""

    @property
    @abstractmethod
    def gradient_at_zero(self) -> Floats:
        """The gradient of the loss at `w = 0`."""

    @property
    def min_nullity(self) -> int:
        """A lower bound on the dimension of the design's null space."""
        return 0

    @property
    def is_streamed(self) -> bool:
        """Whether each pass reads the rows again, which costs more than any sum over them."""
        return isinstance(self.blocks, StreamedPartitions)

    @cached_property
    def gram_columns(self) -> Floats:
        """The columns of `Σ weight · x x'` that are outside `scaler.diagonal_span`."""
        return self.blocks.map_reduce(LossBlock.compute_gram, self.scaler.diagonal_span)

    @cached_property
    def gram(self) -> Any:
        """`Σ weight · x x'`: an array, or a `LinearMap` if an input has many levels."""
        if self.scaler.has_diagonal_span:
            return wrap_gram(self.gram_columns, self.scaler.diagonal_span)
        return self.gram_columns

    def compute_loss(self, coefficients: Floats) -> Floats:
        return self.blocks.map_reduce(LossBlock.compute_loss, coefficients)

    def subsample_rows(self, stride: int) -> Self:
        """Return about one row in `stride`, weighted to stand for all of them."""
        return replace(self, blocks=self.blocks.map(methodcaller("subsample_rows", stride)))


@dataclass(frozen=True)
class ModelData(LossData[RowBlock]):
    """The rows of a classifier, under the logistic loss."""

    blocks: Partitions[RowBlock]
    curvature_at_zero = HESSIAN_AT_ZERO

    @cached_property
    def _totals(self) -> tuple[int, Floats]:
        return self.blocks.map_reduce(RowBlock.sum_strata)

    @property
    def stored_row_count(self) -> int:
        return self._totals[0]

    @property
    def stratum_sums(self) -> Floats:
        """`Σ weight · x`, as (group, label, column)."""
        return self._totals[1]

    @property
    def stratum_weights(self) -> Floats:
        """`Σ weight`, as (group, label)."""
        return self.stratum_sums[..., -1]

    @cached_property
    def total_weight(self) -> float:
        return float(self.stratum_weights.sum())

    @property
    def gradient_at_zero(self) -> Floats:
        return np.asarray(GRADIENT_AT_ZERO @ self.stratum_sums.sum(axis=0))

    def project_columns(self, coefficients: Floats) -> "ModelData":
        """Return the same rows, with the scores of `coefficients` and an intercept as columns."""
        blocks = self.blocks.map(RowBlock.project_columns, coefficients)
        return ModelData(blocks, replace(self.scaler, diagonal_range=(0, 0)))
