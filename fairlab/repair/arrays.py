"""Convert the array arguments of the scikit-learn estimators to encoded rows."""

from typing import Any

import numpy as np
import pandas as pd

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError
from fairlab.core.rows import ColumnLayout, EncodedRows, InputTerm, RoleColumn
from fairlab.core.types import WeightType

_MAX_GROUP_COUNT = 50
"""A numeric sensitive feature with more distinct values is a quantity."""


def build_rows(
    X: Floats, y: Floats, weight: Floats | None, weight_type: WeightType, sensitive_features: Any
) -> EncodedRows:
    """Return the rows of positive weight."""
    indices = np.arange(len(X)) if weight is None else np.flatnonzero(weight)
    attributes = []
    if sensitive_features is not None:
        table = pd.DataFrame(sensitive_features)
        if len(table) != len(X):
            raise InputError(f"sensitive_features has {len(table):,} rows, but X has {len(X):,}.")
        attributes = [_encode_attribute(column) for _, column in table.iloc[indices].items()]
    layout = ColumnLayout(
        terms=tuple(InputTerm(f"X[:, {index}]") for index in range(X.shape[1])),
        target=RoleColumn("y"),
        protected=tuple(variable for variable, _ in attributes),
        weight_type=weight_type,
    )
    return EncodedRows(
        layout=layout,
        row_index=indices,
        inputs=tuple(np.ascontiguousarray(X[indices].T)),
        y=np.asarray(y, float)[indices],
        protected=tuple(values for _, values in attributes),
        weight=None if weight is None else weight[indices],
    )


def _encode_attribute(column: "pd.Series[Any]") -> tuple[RoleColumn, Any]:
    name = column.name if isinstance(column.name, str) else "sensitive_features"
    codes, labels = pd.factorize(column, sort=True)
    if codes.min() < 0:
        raise InputError(f"{name} has missing values. Drop those rows, or label them.")
    if len(labels) > _MAX_GROUP_COUNT and column.dtype.kind in "iuf":
        return RoleColumn(name), column.to_numpy(float)
    return RoleColumn(name, tuple(map(str, labels))), codes
