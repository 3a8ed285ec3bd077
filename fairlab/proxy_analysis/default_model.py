"""The model that is examined when the user gives none: least squares, or a GLM."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.core.rows import ColumnLayout, EncodedRows
from fairlab.glm.families import Family, get_family
from fairlab.glm.fit import fit_glm
from fairlab.proxy_analysis.fit import fit_least_squares
from fairlab.proxy_analysis.row_statistics import RowStatistics
from fairlab.proxy_analysis.term_rows import RowTransform, TermRows, apply_after
from fairlab.spec.types import Spec
from fairlab.stats.moments import Moments
from fairlab.stats.support import Pooling, Support


@dataclass(frozen=True)
class PooledModel:
    """A model on `pooling.layout`, in which every coefficient rests on `MIN_SUPPORT` rows."""

    pooling: Pooling
    coefficients: Floats
    intercept: float
    fill_values: Floats


@dataclass(frozen=True, kw_only=True)
class DefaultFit:
    """`coefficients` apply to the dataset's own design columns, and `pooled` is the model to save.

    A GLM is fitted to the pooled rows, so the two are one model. Least squares is examined without
    pooling, as in the published method, and fitted again for `pooled`.
    """

    family: Family
    coefficients: Floats
    intercept: float
    deviance: float
    deviance_explained: float
    """R² under the Gaussian family."""
    collinear: Mask
    """By term."""
    pooled: PooledModel
    notes: tuple[str, ...] = ()

    @property
    def is_least_squares(self) -> bool:
        return self.family.name == "gaussian"


def fit_default_model(spec: Spec, rows: TermRows, statistics: RowStatistics) -> DefaultFit:
    """Fit `spec.family`. Least squares needs only `statistics`, and no pass over `rows`."""
    family = get_family(spec.family or "gaussian", spec.tweedie_power)
    if family.name == "gaussian":
        return _fit_gaussian(family, statistics.support, statistics.moments)
    return fit_pooled_glm(family, rows, statistics.support, statistics.moments.fill_values)


def fit_pooled_glm(
    family: Family,
    rows: TermRows,
    support: Support,
    fill_values: Floats,
    transform: RowTransform | None = None,
) -> DefaultFit:
    """Fit a GLM to `transform(rows)`, which have `support` and are imputed with `fill_values`."""
    pooling = support.plan_pooling()
    prepare_rows: RowTransform = pooling.apply
    if transform is not None:
        prepare_rows = partial(apply_after, transform, pooling.apply)

    def map_reduce(function: Callable[[EncodedRows], Any]) -> Any:
        return rows.map_reduce(partial(apply_after, prepare_rows, function))

    fit = fit_glm(map_reduce if rows.cached is None else prepare_rows(rows.cached), family)
    matrix = _build_pooling_matrix(support.layout, pooling, fill_values)
    return DefaultFit(
        family=family,
        coefficients=matrix @ fit.coefficients,
        intercept=fit.intercept,
        deviance=fit.deviance,
        deviance_explained=1 - fit.deviance / fit.null_deviance if fit.null_deviance else 0.0,
        collinear=np.array([term.name in fit.collinear_terms for term in support.layout.terms]),
        pooled=PooledModel(pooling, fit.coefficients, fit.intercept, fit.fill_values),
        notes=tuple(fit.format_notes()),
    )


def _fit_gaussian(family: Family, support: Support, moments: Moments) -> DefaultFit:
    layout = support.layout
    column_count = len(layout.columns)
    joint = moments.covariance[: column_count + 1, : column_count + 1]
    fit = fit_least_squares(joint, layout.spans)

    def compute_intercept(coefficients: Floats) -> float:
        return float(moments.mean[column_count] - moments.mean[:column_count] @ coefficients)

    intercept = compute_intercept(fit.coefficients)
    pooling = support.plan_pooling()
    pooled = PooledModel(pooling, fit.coefficients, intercept, moments.fill_values)
    if not pooling.is_identity:
        matrix = _build_pooling_matrix(layout, pooling, moments.fill_values)
        cross = joint[-1, :-1] @ matrix
        covariance = matrix.T @ joint[:-1, :-1] @ matrix
        pooled_joint = np.block([[covariance, cross[:, None]], [cross, joint[-1, -1]]])
        coefficients = fit_least_squares(pooled_joint, pooling.layout.spans).coefficients
        fill_values = moments.fill_values.copy()
        fill_values[list(pooling.constants)] = list(pooling.constants.values())
        pooled_intercept = compute_intercept(matrix @ coefficients)
        pooled = PooledModel(pooling, coefficients, pooled_intercept, fill_values)
    return DefaultFit(
        family=family,
        coefficients=fit.coefficients,
        intercept=intercept,
        deviance=(1 - fit.r_squared) * float(moments.scatter[column_count, column_count]),
        deviance_explained=fit.r_squared,
        collinear=fit.collinear,
        pooled=pooled,
    )


def _build_pooling_matrix(layout: ColumnLayout, pooling: Pooling, fill_values: Floats) -> Floats:
    """Return M such that the pooled design is `design @ M`, with 0 for a constant column."""
    matrix = np.zeros((len(layout.columns), len(pooling.layout.columns)))
    for index, spans in enumerate(zip(layout.spans, pooling.layout.spans, strict=True)):
        block = matrix[spans]
        if index in pooling.level_codes:
            if block.shape[1] > 1:
                block[np.arange(len(block)), pooling.level_codes[index]] = 1.0
            continue
        np.fill_diagonal(block, 1.0)
        if index in pooling.fill_values:
            block[1, 0] = pooling.fill_values[index] - fill_values[index]
        if index in pooling.constants:
            block[:, 0] = 0.0
    return matrix
