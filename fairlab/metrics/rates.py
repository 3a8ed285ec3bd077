"""Rates by group, from weighted confusion counts.

Counts have the shape ``(..., group, truth, decision)``, the last two axes of length 2.
Leading axes (models, folds, runs) pass through every function. A rate with nothing in its
denominator is NaN, never 0.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fairlab.core.arrays import Floats

RateName = Literal["selection_rate", "fpr", "fnr", "accuracy"]

NAMES: dict[str, str] = {
    "selection_rate": "selection rate",
    "fpr": "false positive rate",
    "fnr": "false negative rate",
    "accuracy": "accuracy",
}


def count_confusion(
    group: NDArray[Any],
    truth: NDArray[Any],
    decision: NDArray[Any],
    group_count: int,
    weight: Floats | None = None,
) -> Floats:
    """Add up the weight of the rows in each cell of ``(group, truth, decision)``.

    ``group`` holds codes from 0 to ``group_count - 1``, and ``truth`` and ``decision`` hold
    booleans or 0 and 1. All arrays have the shape ``(rows,)``.
    """
    cell = 2 * group.astype(np.intp) + truth.astype(np.intp)
    flat = np.bincount(2 * cell + decision.astype(np.intp), weight, 4 * group_count)
    return flat.astype(np.float64).reshape(group_count, 2, 2)


def split_outcomes(counts: Floats, measure: RateName) -> tuple[Floats, Floats]:
    """Return the weight that counts toward a rate and the rest of its denominator.

    Both have the shape ``(..., group)``. This is where each rate is defined.
    """
    tn, fp = counts[..., 0, 0], counts[..., 0, 1]
    fn, tp = counts[..., 1, 0], counts[..., 1, 1]
    match measure:
        case "selection_rate":
            return fp + tp, tn + fn
        case "fpr":
            return fp, tn
        case "fnr":
            return fn, tp
        case "accuracy":
            return tn + tp, fp + fn


def compute_rate(counts: Floats, measure: RateName) -> Floats:
    """Return each group's rate, of shape ``(..., group)``."""
    successes, failures = split_outcomes(counts, measure)
    return divide_or_nan(successes, successes + failures)


def compute_accuracy(counts: Floats) -> Floats:
    """Return ``P(decision = truth)`` over all groups together, of shape ``(...)``."""
    return compute_rate(counts.sum(axis=-3), "accuracy")


def compute_max_difference(rates: Floats) -> Floats:
    """Return the largest minus the smallest rate along the last axis.

    Undefined rates are ignored. With fewer than two defined, the result is NaN.
    """
    rate_range = np.fmax.reduce(rates, axis=-1) - np.fmin.reduce(rates, axis=-1)
    return np.where(np.count_nonzero(~np.isnan(rates), axis=-1) >= 2, rate_range, np.nan)


def divide_or_nan(numerator: Floats, denominator: Floats) -> Floats:
    """Divide, giving NaN where the denominator is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))
