"""Non-negative least squares: exact for a narrow problem, interruptible for a wide one."""

import time
from contextlib import suppress

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack
from scipy.optimize import Bounds, lsq_linear, minimize, nnls

from fairlab.core.arrays import Floats, Mask

MAX_ACTIVE_SET_TERMS = 600
"""`solve_nnls` cannot be interrupted, and takes seconds for more columns than this."""
_MIN_PIVOTED_SIZE = 64
"""With fewer rows or columns, a solve from scratch is faster than a warm start."""
_MAX_PIVOT_STEPS = 20


def solve_nnls(columns: Floats, target: Floats, support: Mask | None = None) -> Floats:
    """Return the ``w ≥ 0`` that minimises ``‖columns·w − target‖``.

    ``support`` is a guess of where ``w > 0``, for columns of unit norm.
    """
    if support is not None and min(columns.shape) >= _MIN_PIVOTED_SIZE:
        pivoted = _pivot_blocks(columns, target, support)
        if pivoted is not None:
            return pivoted
    try:
        weights = nnls(columns, target, maxiter=30 * columns.shape[1])[0]
    except RuntimeError:  # the active-set method can cycle on collinear columns
        weights = lsq_linear(columns, target, bounds=(0, np.inf), tol=1e-14).x
    return np.asarray(weights, dtype=np.float64)


def _pivot_blocks(columns: Floats, target: Floats, support: Mask) -> Floats | None:
    """Exchange every variable that violates optimality at once (Júdice and Pires, 1994).

    That can cycle, so None is returned unless the optimality conditions are met in a few steps.
    """
    gram = columns.T @ columns
    linear = target @ columns
    tolerance = 1e-11 * np.linalg.norm(target)
    for _ in range(_MAX_PIVOT_STEPS):
        weights = np.zeros(len(linear))
        if len(free := np.flatnonzero(support)):
            factor, order, rank, _ = lapack.dpstrf(gram[free][:, free].T, 1e-10)
            free = free[order[:rank] - 1]  # without the columns that depend on these
            weights[free] = lapack.dpotrs(factor[:rank, :rank], linear[free])[0] if rank else 0.0
        slopes = (target - columns @ weights) @ columns
        if weights.min() >= 0 and slopes.max() <= tolerance:
            return weights if (slopes[free] >= -tolerance).all() else None
        support = (weights > 0) | ((weights == 0) & (slopes > tolerance))
    return None


def solve_gram_nnls(gram: Floats, linear: Floats, deadline: float) -> Floats:
    """Minimise ``w'·gram·w / 2 − linear·w`` over ``w ≥ 0``; return the iterate at ``deadline``."""

    def evaluate_objective(weights: Floats) -> tuple[float, Floats]:
        gradient = gram @ weights - linear
        return float(weights @ (gradient - linear)) / 2, gradient

    def check_deadline(_: Floats) -> None:
        if time.monotonic() >= deadline:
            raise StopIteration

    weights: Floats = minimize(
        evaluate_objective,
        np.zeros(len(linear)),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(0, np.inf),
        callback=check_deadline,
        options={"ftol": 1e-15, "gtol": 1e-10, "maxiter": 5000},
    ).x
    support = weights > 0
    if support.any() and time.monotonic() < deadline:
        with suppress(np.linalg.LinAlgError):  # collinear columns keep the iterate
            exact = cho_solve(cho_factor(gram[np.ix_(support, support)]), linear[support])
            if (exact > 0).all():
                weights[support] = exact
    return weights
