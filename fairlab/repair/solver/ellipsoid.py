"""Maximise a component's covariance with the attribute over the box, subject to ``α'Qα ≤ δ``."""

import math

import numpy as np
from scipy.linalg import lapack

from fairlab.core.arrays import Floats, Mask

_RIDGE = 1e-10
"""Added to the terms' correlation matrix, which is singular for collinear terms."""


def maximize_covariance(
    gram: Floats, covariances: Floats, delta: float, start: Floats | None = None
) -> tuple[Floats, float]:
    """Return the maximiser ``α`` of ``covariances·α``, and the ellipsoid's multiplier ``μ``.

    This is a primal active-set method with a closed-form optimum on each face. At the solution,
    ``covariances − μ·gram·α`` is 0 where ``α`` is fractional. Every term must vary.
    """
    corner = (covariances > 0).astype(np.float64)
    if corner @ gram @ corner <= delta:
        return corner, 0.0
    std = np.sqrt(gram.diagonal())
    correlation = gram / std / std[:, None]
    correlation.flat[:: len(std) + 1] += _RIDGE
    gain = covariances / std
    point = std * (corner if start is None else start)
    variance = float(point @ correlation @ point)
    if variance > delta:
        point = _shrink_into_ellipsoid(correlation, point, point == std, delta)
    is_free = (point > 0) & (point < std)
    multiplier = 0.0
    for _ in range(10 * len(std) + 20):
        free = is_free.nonzero()[0]
        multiplier = 0.0
        if len(free):
            fixed = np.where(is_free, 0.0, point)
            cross = correlation @ fixed
            sides = np.array([gain[free], cross[free]])
            direction, shift = lapack.dposv(correlation[free][:, free], sides.T)[1].T
            slack = max(delta - float(fixed @ cross - sides[1] @ shift), 1e-14 * delta)
            multiplier = math.sqrt(max(float(sides[0] @ direction), 1e-40) / slack)
            step = direction / multiplier - shift - point[free]
            distances = np.where(step > 0, std[free] - point[free], point[free])
            step_sizes = distances / np.maximum(np.abs(step), 1e-100)
            blocking = step_sizes.argmin()
            if step_sizes[blocking] < 1:
                point[free] += step_sizes[blocking] * step
                index = free[blocking]
                point[index] = std[index] if step[blocking] > 0 else 0.0
                is_free[index] = False
                continue
            point[free] += step
        residual = gain - multiplier * (correlation @ point)
        violation = np.where(point > 0, -residual, residual)
        violation[free] = 0.0
        index = violation.argmax()
        if violation[index] <= 1e-10:
            break
        is_free[index] = True
    return np.clip(point / std, 0.0, 1.0), multiplier


def _shrink_into_ellipsoid(
    correlation: Floats, point: Floats, is_at_upper_bound: Mask, delta: float
) -> Floats:
    """Return a feasible point near ``point``, with the same active bounds if that is possible."""
    fixed = np.where(is_at_upper_bound, point, 0.0)
    free = ((point > 0) & ~is_at_upper_bound).nonzero()[0]
    if len(free):
        shift = lapack.dposv(correlation[free][:, free], (correlation @ fixed)[free])[1]
        fixed[free] = -shift
        for share in (0.02, 0.1, 0.4):
            candidate = np.clip(point + share * (fixed - point), 0.0, point)
            if candidate @ correlation @ candidate <= delta:
                return np.asarray(candidate)
    return point * math.sqrt(delta / float(point @ correlation @ point))
