"""The deviance of given coefficients and its derivatives, in one pass over the rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.rows import EncodedRows
from fairlab.glm.encoding import encode_design, iterate_row_tiles
from fairlab.glm.families import Family
from fairlab.glm.scaling import ColumnScaler, select_sparse_columns
from fairlab.glm.source import RowSource, get_map_reduce


@dataclass(frozen=True)
class DevianceDerivatives:
    """Weighted totals. Vectors and matrices cover the design columns, then the intercept."""

    deviance: float
    gradient: Floats
    """Of `deviance`."""
    hessian: Floats
    """Of `deviance`: twice the observed information at a dispersion of 1."""
    gradient_scatter: Floats | None
    """`Σ g g'` over the gradients `g` of single observations, if requested. The sandwich
    covariance of the coefficients is `pinv(hessian) @ gradient_scatter @ pinv(hessian)`."""
    total_weight: float


def compute_deviance_derivatives(
    source: RowSource,
    family: Family,
    coefficients: Floats,
    intercept: float,
    fill_values: Floats,
    with_gradient_scatter: bool = False,
) -> DevianceDerivatives:
    """Return the deviance at `coefficients`, one per design column, and its derivatives."""
    point = np.append(coefficients, intercept)
    deviance, total_weight, gradient, matrices = get_map_reduce(source)(
        partial(_sum_derivatives, family, point, fill_values, with_gradient_scatter)
    )
    return DevianceDerivatives(
        deviance=deviance,
        gradient=gradient,
        hessian=matrices[0],
        gradient_scatter=matrices[1] if with_gradient_scatter else None,
        total_weight=total_weight,
    )


def compute_deviances(
    source: RowSource, family: Family, models: Floats, fill_values: Floats
) -> Floats:
    """Return the deviance of each row of `models`: coefficients, with the intercept last."""
    return np.asarray(get_map_reduce(source)(partial(_sum_deviances, family, models, fill_values)))


def _sum_deviances(
    family: Family, models: Floats, fill_values: Floats, rows: EncodedRows
) -> Floats:
    totals = np.zeros(len(models))
    for tile in iterate_row_tiles(rows):
        assert tile.y is not None and tile.weight is not None
        for index, model in enumerate(models):
            scores = np.full(len(tile), model[-1])
            if model[:-1].any():
                scores += tile.compute_scores(model[:-1], fill_values)
            totals[index] += family.compute_deviance(tile.y, scores).dot(tile.weight)
    return totals


def _sum_derivatives(
    family: Family,
    point: Floats,
    fill_values: Floats,
    with_gradient_scatter: bool,
    rows: EncodedRows,
) -> tuple[float, float, Floats, Floats]:
    ones = np.ones(len(point))
    scaler = ColumnScaler(0 * ones[1:], ones[1:], ones, select_sparse_columns(rows.layout))
    order = np.append(scaler.column_order, len(point) - 1)
    frequencies = rows.weight if rows.layout.weight_type == "frequency" else None
    deviance = 0.0
    total_weight = 0.0
    gradient = np.zeros(len(point))
    matrices = np.zeros((1 + with_gradient_scatter, len(point), len(point)))
    start = 0
    for tile in iterate_row_tiles(rows, scaler.dense_column_count) if len(rows) else ():
        assert tile.y is not None and tile.weight is not None
        X = encode_design(tile, fill_values, scaler)
        scores = X.compute_scores(point[None, order])[0]
        slopes, curvatures = family.compute_derivatives(tile.y, scores)
        slopes *= 2 * tile.weight
        deviance += float(family.compute_deviance(tile.y, scores).dot(tile.weight))
        total_weight += float(tile.weight.sum())
        gradient += X.sum_rows(slopes[None])[0]
        matrices[0] += X.compute_gram(2 * tile.weight * curvatures)
        if with_gradient_scatter:
            counts = 1.0 if frequencies is None else frequencies[start : start + len(tile)]
            matrices[1] += X.compute_gram(slopes**2 / counts)
        start += len(tile)
    inverse = np.argsort(order)
    return deviance, total_weight, gradient[inverse], matrices[:, inverse][:, :, inverse]
