"""Least squares from a covariance matrix, with the terms that it leaves undetermined."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.optimize.least_squares import QuadraticObjective, solve_least_squares


@dataclass(frozen=True)
class LeastSquaresFit:
    """Least squares: the coefficients, R², and for each term whether it is collinear."""

    coefficients: Floats
    r_squared: float
    collinear: Mask


def fit_least_squares(joint: Floats, spans: Sequence[slice]) -> LeastSquaresFit:
    """Return the fit of minimum standardised norm. `joint` is a covariance, target last."""
    std = np.sqrt(np.maximum(np.diag(joint), 0.0))
    objective = QuadraticObjective.from_covariance(joint, std)
    objective = replace(objective, vector=objective.vector / (std[-1] or np.inf))
    solution = solve_least_squares(objective, spans)
    # The levels of one input sum to 1, but that null direction leaves its term unchanged.
    null_space = solution.null_space
    null_variances = [
        np.vdot(null_space[span], objective.matrix[span, span] @ null_space[span]) for span in spans
    ]
    weights = solution.coefficients * objective.scale
    weights[np.abs(weights) < 1e-11] = 0.0  # the rounding error of an exact 0
    return LeastSquaresFit(
        coefficients=weights / objective.scale * std[-1],
        r_squared=min(float(weights @ objective.vector), 1.0),
        collinear=np.array(null_variances) > 1e-8,
    )
