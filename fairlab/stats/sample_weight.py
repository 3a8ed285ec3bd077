"""The `sample_weight` argument of the scikit-learn estimators."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_array

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError


def convert_sample_weight(sample_weight: Any, row_count: int) -> Floats | None:
    """Return `sample_weight` as `row_count` non-negative floats that are not all 0, or None."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(row_count, sample_weight)
    weight = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weight.shape != (row_count,):
        raise InputError(f"sample_weight has shape {weight.shape}, expected ({row_count},).")
    if weight.min() < 0 or not weight.any():
        raise InputError("sample_weight must be non-negative, and not all zero.")
    return np.asarray(weight)


def validate_sample_weight(sample_weight: Any, row_count: int) -> tuple[Floats | None, float]:
    """Return the weights, scaled up if their nonzero mean is below 1, and the scale factor.

    Group sizes and standard errors are then in rows, even if `sample_weight` sums to 1.
    """
    weight = convert_sample_weight(sample_weight, row_count)
    if weight is None:
        return None, 1.0
    scale = max(1.0, np.count_nonzero(weight) / float(weight.sum()))
    return weight * scale, scale
