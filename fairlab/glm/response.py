"""Rows with the loss of a `Family`, normalized so that the solver's origin is the null model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.rows import EncodedRows
from fairlab.glm.data import LossData
from fairlab.glm.design import Array, DesignMatrix
from fairlab.glm.encoding import encode_design, iterate_row_tiles
from fairlab.glm.families import Family, Tweedie
from fairlab.glm.links import Link
from fairlab.glm.scaling import ColumnScaler
from fairlab.glm.summary import RowSummary
from fairlab.glm.sums import LossBlock, Tile

_MIN_START_MEAN = 1e-6
_EXTREME_SCORE = 15.0


@dataclass(frozen=True)
class TargetScaler:
    """Makes the solver's tolerance independent of the target's units.

    The solver fits `(y − center) / scale` with the score `offset + x·w`, and its loss is half
    the unit deviance divided by `curvature`. The expected Hessian at `w = 0` is then the Gram
    matrix.
    """

    family: Family
    center: float = 0.0
    scale: float = 1.0
    offset: float = 0.0
    curvature: float = 1.0

    @staticmethod
    def from_moments(family: Family, mean: float, std: float) -> "TargetScaler":
        if family.link is Link.IDENTITY:
            return TargetScaler(family, center=mean, scale=std or 1.0)
        if family.link is Link.LOG:
            return TargetScaler(family, scale=mean)
        offset = float(family.link.compute_score(mean))
        return TargetScaler(family, offset=offset, curvature=mean * (1 - mean))

    @property
    def mean(self) -> Floats:
        """The mean of the scaled target, as an array of one element."""
        return self.family.link.compute_mean(np.array([self.offset]))

    def compute_deviances(self, loss: float, min_loss: float, total_weight: float) -> Floats:
        """Return the deviance and the null deviance, given `ResponseBlock.sum_losses`."""
        null_loss = total_weight * self.family.compute_loss(self.mean, np.array([self.offset]))[0]
        power = self.family.power if isinstance(self.family, Tweedie) else 0.0
        excess = np.maximum(np.array([loss, null_loss]) - min_loss, 0.0)
        return np.asarray(2 * excess * self.scale ** (2 - power))

    def convert_steps(self, steps: Floats) -> Floats:
        """Return the changes in score that change the mean by what `steps` predict linearly."""
        link = self.family.link
        means = self.mean + self.curvature * steps
        if link is not Link.IDENTITY:
            upper = 1 - _MIN_START_MEAN if link is Link.LOGIT else np.inf
            means = np.clip(means, _MIN_START_MEAN * self.curvature, upper)
        return link.compute_score(means) - self.offset

    def unscale_coefficients(self, coefficients: Floats) -> Floats:
        """Return `coefficients`, with the intercept last, for the target in its own units."""
        if self.family.link is Link.LOG:
            return np.append(coefficients[:-1], coefficients[-1] + np.log(self.scale))
        scaled = coefficients * self.scale
        return np.append(scaled[:-1], scaled[-1] + self.center + self.offset)


@dataclass(frozen=True)
class _FamilyLoss:
    """The `PointwiseLoss` of the scaled targets `y`."""

    target_scaler: TargetScaler
    y: Floats

    def compute_loss(self, scores: Array) -> Array:
        scaler = self.target_scaler
        return scaler.family.compute_deviance(self.y, scores + scaler.offset) / (
            2 * scaler.curvature
        )

    def compute_derivatives(
        self, scores: Array, weights: Array, with_hessian: bool
    ) -> tuple[Array, Array | None]:
        scaler = self.target_scaler
        if scaler.family.link is Link.LOGIT:
            scores += scaler.offset
            weights = weights / scaler.curvature
        slopes, curvatures = scaler.family.compute_derivatives(self.y, scores)
        slopes *= weights
        return slopes, curvatures * weights if with_hessian else None


@dataclass(frozen=True)
class ResponseBlock(LossBlock):
    """Scaled rows and targets, stored as contiguous tiles."""

    tiles: tuple[tuple[DesignMatrix, Floats, Floats], ...]
    """The design, the weights and the target of each tile."""
    target_scaler: TargetScaler

    @staticmethod
    def from_rows(
        rows: EncodedRows, fill_values: Floats, scaler: ColumnScaler, target_scaler: TargetScaler
    ) -> "ResponseBlock":
        tiles = []
        width = scaler.dense_column_count
        buffer = np.empty(len(rows) * width)  # one allocation has fewer page faults than many
        for tile in iterate_row_tiles(rows, width):
            assert tile.y is not None and tile.weight is not None
            y = (tile.y - target_scaler.center) / target_scaler.scale
            X = encode_design(tile, fill_values, scaler, buffer[: len(tile) * width])
            tiles.append((X, tile.weight, y))
            buffer = buffer[len(tile) * width :]
        return ResponseBlock(tuple(tiles), target_scaler)

    def iterate_loss_tiles(self, model_count: int, for_gram: bool = False) -> Iterator[Tile]:
        for X, weights, y in self.tiles:
            if len(X):
                yield Tile(X, weights, _FamilyLoss(self.target_scaler, y))

    def get_empty_design(self) -> DesignMatrix:
        return self.tiles[0][0][:0]

    def subsample_rows(self, stride: int) -> "ResponseBlock":
        designs, weights, targets = (
            [values[::stride] for values in field] for field in zip(*self.tiles, strict=True)
        )
        X = replace(
            designs[0],
            dense=np.concatenate([design.dense for design in designs]),
            codes=np.concatenate([design.codes for design in designs]),
        )
        tile = (X, np.concatenate(weights) * stride, np.concatenate(targets))
        return replace(self, tiles=(tile,))

    def compute_gradient_at_zero(self) -> Floats:
        scaler = self.target_scaler
        mean = scaler.mean
        sums = [X.sum_rows((weights * (mean - y))[None])[0] for X, weights, y in self.tiles]
        return np.asarray(np.sum(sums, axis=0) / scaler.curvature)

    def sum_losses(self, coefficients: Floats) -> tuple[float, float, int]:
        """Return the family's loss at `coefficients`, its infimum, and a count of the rows whose
        score is so extreme that they may be separated."""
        scaler = self.target_scaler
        loss = 0.0
        min_loss = 0.0
        extreme_count = 0
        for X, weights, y in self.tiles:
            scores = X.compute_scores(coefficients[None])[0]
            scores += scaler.offset
            loss += float(scaler.family.compute_loss(y, scores).dot(weights))
            min_loss += float(scaler.family.compute_min_loss(y).dot(weights))
            extreme_count += int(np.count_nonzero(np.abs(scores) > _EXTREME_SCORE))
        return loss, min_loss, extreme_count


@dataclass(frozen=True)
class ResponseData(LossData[ResponseBlock]):
    """Blocks of a GLM's rows that share their scalers."""

    summary: RowSummary
    stride: int = 1
    """Above 1 for a subsample."""
    curvature_at_zero = 1.0

    @property
    def stored_row_count(self) -> int:
        return self.summary.row_count // self.stride

    @property
    def total_weight(self) -> float:
        return self.summary.total_weight

    @cached_property
    def gradient_at_zero(self) -> Floats:
        return self.blocks.map_reduce(ResponseBlock.compute_gradient_at_zero)

    @property
    def min_nullity(self) -> int:
        """Count the constant columns, and the inputs whose varying levels add up to 1."""
        is_varying = self.summary.std[:-1] > 0
        layout = self.summary.layout
        pairs = zip(layout.terms, layout.spans, strict=True)
        sums = [term.levels is not None and is_varying[span].any() for term, span in pairs]
        return int(np.count_nonzero(~is_varying)) + sum(map(bool, sums))

    def subsample_rows(self, stride: int) -> Self:
        return replace(super().subsample_rows(stride), stride=stride)
