"""Detect inputs that nearly equal the target or a protected column, on a sample of rows."""

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.rows import EncodedRows

_MIN_LEAK_R2 = 0.98
"""The share of the target's variance above which one input counts as a copy of it."""


def find_target_leaks(rows: EncodedRows) -> dict[str, float]:
    """Return each input that alone explains nearly all of the target, with its adjusted R²."""
    if rows.y is None or len(rows) < 10 or not np.ptp(rows.y):
        return {}
    shares = {}
    for term, values in zip(rows.layout.terms, rows.inputs, strict=True):
        if term.levels is None:
            is_known = ~np.isnan(values)
            share = (
                _compute_linear_r2(values[is_known], rows.y[is_known])
                if is_known.mean() > 0.5
                else 0.0
            )
        else:
            sizes = np.bincount(values)
            fitted = (np.bincount(values, rows.y) / np.maximum(sizes, 1))[values]
            degrees_of_freedom = len(rows) - np.count_nonzero(sizes)
            unexplained = (
                np.sum((rows.y - fitted) ** 2) / max(degrees_of_freedom, 1) / rows.y.var(ddof=1)
            )
            share = 1 - float(unexplained) if degrees_of_freedom * 2 > len(rows) else 0.0
        if share >= _MIN_LEAK_R2:
            shares[term.name] = share
    return shares


def find_protected_recodings(rows: EncodedRows) -> dict[str, str]:
    """Return the name of the protected column of which an input is a relabelling, by input."""
    protected_by_input = {}
    for group, codes in zip(rows.layout.protected, rows.protected, strict=True):
        groups = len(np.unique(codes))
        if group.labels is None or group.is_probability or groups < 2 or len(rows) < 20 * groups:
            continue
        for term, values in zip(rows.layout.terms, rows.inputs, strict=True):
            distinct, input_codes = np.unique(values, return_inverse=True)
            is_bijection = (
                len(distinct) == groups == len(np.unique(input_codes * len(group.labels) + codes))
            )
            if is_bijection and term.name != group.name:
                protected_by_input[term.name] = group.name
    return protected_by_input


def _compute_linear_r2(x: Floats, y: Floats) -> float:
    if not (np.ptp(x) and np.ptp(y)):
        return 0.0
    return float(np.corrcoef(x / np.abs(x).max(), y / np.abs(y).max())[0, 1] ** 2)
