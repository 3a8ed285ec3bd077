"""From the arrays that the estimator is given to the solver's data."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import check_array

from fairlab.core.arrays import Floats, Ints
from fairlab.core.errors import InputError
from fairlab.core.parallel import Partitions
from fairlab.core.rows import ColumnLayout, InputTerm
from fairlab.glm.block import RowBlock
from fairlab.glm.data import ModelData
from fairlab.glm.design import Array, DesignMatrix
from fairlab.glm.scaling import ColumnScaler, select_sparse_columns
from fairlab.stats.grouping import intersect_groups

_SCALING_ROWS = 2_000
_MAX_DENSE_CELLS = 1 << 28


@dataclass(frozen=True)
class RowRoles:
    """Each row's label, group and weight."""

    labels: Ints
    groups: Ints
    group_count: int
    weights: Floats | None

    def build_data(self, X: Any, needs_dense_hessian: bool = True) -> ModelData:
        """Return the rows of `X`, a dense or CSR matrix, with the ridge in its own units.

        The one-hot inputs of a CSR matrix are stored as codes. Unless `needs_dense_hessian`, the
        widest of them gets a diagonal block in the Hessian.
        """
        layout = _infer_layout(X)
        is_sparse = select_sparse_columns(layout)
        if issparse(X):
            _check_dense_size(X.shape[0], int(np.count_nonzero(~is_sparse)))
        numbers = X[:, ~is_sparse] if is_sparse.any() else X
        stride = max(1, X.shape[0] // _SCALING_ROWS)
        sampled_rows = _get_dense_rows(numbers, slice(None, None, stride)).astype(np.float64)
        center, std = np.zeros((2, X.shape[1]))
        center[~is_sparse] = np.median(sampled_rows[:: max(1, len(sampled_rows) // 64)], axis=0)
        std[~is_sparse] = np.sqrt(((sampled_rows - center[~is_sparse]) ** 2).mean(axis=0))
        if (np.abs(center) <= std).all() and (np.abs(std[~is_sparse] - 1) < 0.5).all():
            center[:] = 0.0  # the inputs are standardized already, and are copied as they are
            std[:] = 1.0
        scaler = ColumnScaler.from_layout(layout, center, std, np.append(np.ones(len(std)), 0.0))
        if needs_dense_hessian:
            scaler = replace(scaler, diagonal_range=(0, 0))

        def build_design(order: Ints) -> DesignMatrix:
            design = scaler.build_design(partial(_get_dense_rows, numbers), order)
            if not is_sparse.any():
                return design
            indicators = X[:, is_sparse]
            indicators.sum_duplicates()
            indicators.eliminate_zeros()
            codes = indicators.indices.astype(np.int32).reshape(len(order), -1)
            return DesignMatrix(design.dense, codes[order], indicators.shape[1])

        block = RowBlock.from_rows(
            build_design, self.labels, self.groups, self.group_count, self.weights
        )
        if not block.weights.all():
            block = block.reweight_rows(block.weights)
        return ModelData(Partitions([block]), scaler)


def _infer_layout(X: Any) -> ColumnLayout:
    """Return the inputs of `X`. If it is sparse, adjacent columns with one 1 per row are one."""
    if not issparse(X):
        return ColumnLayout((InputTerm(""),) * X.shape[1])
    columns = X.tocsc()
    columns.sum_duplicates()
    columns.eliminate_zeros()
    row_count = X.shape[0]
    terms = []
    start = 0
    while start < X.shape[1]:
        first = int(columns.indptr[start])
        stop = int(columns.indptr.searchsorted(first + row_count))
        cells = slice(first, first + row_count)
        is_one_hot = (
            start + 1 < stop <= X.shape[1]
            and columns.indptr[stop] == cells.stop
            and (columns.data[cells] == 1).all()
            and np.bincount(columns.indices[cells], minlength=row_count).all()
        )
        levels = tuple(map(str, range(stop - start))) if is_one_hot else None
        terms.append(InputTerm("", levels))
        start = stop if is_one_hot else start + 1
    return ColumnLayout(tuple(terms))


def _check_dense_size(row_count: int, column_count: int) -> None:
    if max(row_count, column_count) * column_count > _MAX_DENSE_CELLS:
        raise InputError(
            f"X is sparse, and {column_count:,} of its columns are not one-hot, so they would be "
            f"stored densely. With {row_count:,} rows, they or their Hessian exceed the limit of "
            f"{_MAX_DENSE_CELLS:,} cells. Use fewer columns, encode categories with "
            "OneHotEncoder(drop=None), or pass X.toarray() if it fits in memory."
        )


def _get_dense_rows(X: Any, rows: slice) -> Array:
    return np.asarray(X[rows].toarray() if issparse(X) else X[rows])


def validate_incumbent(incumbent: Any, row_count: int) -> Floats:
    """Return the scores as a matrix of one column."""
    scores = check_array(incumbent, ensure_2d=False, dtype=float, input_name="incumbent")
    if scores.shape != (row_count,):
        raise InputError(f"incumbent has shape {scores.shape}, expected ({row_count},).")
    return np.asarray(scores[:, None])


def encode_groups(sensitive_features: Any, row_count: int) -> tuple[Ints, list[str]]:
    if sensitive_features is None:
        return np.zeros(row_count, np.intp), ["all"]
    table = pd.DataFrame(sensitive_features)
    if len(table) != row_count:
        raise InputError(f"sensitive_features has {len(table):,} rows, but X has {row_count:,}.")
    columns = [pd.factorize(column, sort=True) for _, column in table.items()]
    if any(codes.min() < 0 for codes, _ in columns):
        raise InputError("sensitive_features has missing values. Drop those rows, or label them.")
    encoded_columns = [(codes, [str(label) for label in labels]) for codes, labels in columns]
    return intersect_groups("sensitive_features", encoded_columns)
