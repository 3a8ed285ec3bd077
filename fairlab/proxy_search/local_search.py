"""Local search for ``g = min(f, max(t, 0)² / ε)``, along the edges of a box.

When the aligned corner is feasible, the greatest ``g`` over the box is the greatest influence of
a feasible component, and it is reached on an edge: at most one ``α_j`` is fractional.
"""

from __future__ import annotations

import math
import time

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.proxy_search.problem import SearchProblem


def evaluate_objective(problem: SearchProblem, epsilon: float, alpha: Floats) -> float:
    """Return ``g`` at one point."""
    return min(
        problem.compute_influence(alpha),
        max(float(problem.protected_covariance @ alpha), 0.0) ** 2 / epsilon,
    )


def maximize_on_segments(
    f: Floats,
    t: Floats,
    slope: Floats,
    curvature: Floats,
    covariance_change: Floats,
    epsilon: float,
) -> tuple[int, float, float]:
    """Return the best of many segments, as ``(segment, u, g)``.

    Along each, for ``u`` in [0, 1], influence is ``f + 2·slope·u + curvature·u²`` and covariance
    is ``t + covariance_change·u``. Both arguments of the minimum in ``g`` are convex, so it peaks
    at an end or where they cross.
    """
    a = epsilon * curvature - covariance_change * covariance_change
    b = epsilon * slope - t * covariance_change
    c = epsilon * f - t * t
    # This is b² − ac with the terms free of ε cancelled, which would swamp a small ε.
    discriminant = epsilon * (
        slope * b - curvature * c + covariance_change * (covariance_change * f - slope * t)
    )
    q = -(b + np.copysign(np.sqrt(np.maximum(discriminant, 0.0)), b))
    steps = np.zeros((4, len(f)))
    steps[1] = 1.0
    np.divide(q, a, out=steps[2], where=np.abs(q) < np.abs(a))
    np.divide(c, q, out=steps[3], where=np.abs(c) < np.abs(q))
    np.maximum(steps, 0.0, out=steps)
    values = np.minimum(
        f + steps * (2 * slope + curvature * steps),
        np.maximum(t + covariance_change * steps, 0.0) ** 2 / epsilon,
    )
    step_index, segment = divmod(int(values.argmax()), len(f))
    return segment, float(steps[step_index, segment]), float(values[step_index, segment])


def maximize_on_edges(problem: SearchProblem, epsilon: float, low: Floats, high: Floats) -> Floats:
    """Return the exact maximiser of ``g`` over a box with few free sides, by enumeration."""
    free = np.flatnonzero(high > low)
    width = (high - low)[free]
    gram = problem.gram[np.ix_(free, free)] * np.outer(width, width)
    covariance_change = problem.protected_covariance[free] * width
    f = np.array([problem.compute_influence(low)])
    t = np.array([problem.protected_covariance @ low])
    slopes = ((problem.gram @ low)[free] * width)[:, None]
    for side in range(len(free)):  # corner number k has side j high where bit j of k is set
        f = np.concatenate([f, f + 2 * slopes[0] + gram[side, side]])
        t = np.concatenate([t, t + covariance_change[side]])
        slopes = np.hstack([slopes[1:], slopes[1:] + gram[side + 1 :, side, None]])
    cone_limit = np.maximum(t, 0.0) ** 2 / epsilon
    values = np.minimum(f, cone_limit)
    corner = int(values.argmax())
    bits = 1 << np.arange(len(free))
    position = (corner & bits > 0).astype(np.float64)

    # An edge beats the best corner only if f does at one end and t²/ε does at the other.
    candidate_corners = np.flatnonzero(f > values[corner])
    row, sides = np.nonzero((cone_limit > values[corner])[candidate_corners[:, None] ^ bits])
    if len(row):
        start = candidate_corners[row] & ~bits[sides]
        curvature = np.diag(gram)[sides]
        slope = (f[start | bits[sides]] - f[start] - curvature) / 2
        edge, step, value = maximize_on_segments(
            f[start], t[start], slope, curvature, covariance_change[sides], epsilon
        )
        if value > values[corner]:
            position = (start[edge] & bits > 0).astype(np.float64)
            position[sides[edge]] = step
    alpha = low.copy()
    alpha[free] = np.where(position == 1, high[free], low[free] + position * width)
    return alpha


def run_local_search(
    problem: SearchProblem, epsilon: float, start: Floats, deadline: float = math.inf
) -> Floats:
    """Improve a point of the unit box until neither kind of move below raises ``g``."""
    alpha = start
    value = evaluate_objective(problem, epsilon, start)
    for move in (_follow_gradient, _search_adjacent_edges):
        for _ in range(50):
            if time.monotonic() >= deadline:
                return alpha
            moved = move(problem, epsilon, alpha)
            moved_value = evaluate_objective(problem, epsilon, moved)
            if moved_value <= value * (1 + 1e-12):
                break
            alpha = moved
            value = moved_value
    return alpha


def _follow_gradient(problem: SearchProblem, epsilon: float, alpha: Floats) -> Floats:
    """Return the best point on the path of maximisers of ``(∇f + λc)·α``, for ``λ ≥ 0``."""
    gradient = problem.gram @ alpha
    corner = (gradient > 0).astype(np.float64)
    flips = np.flatnonzero((corner != problem.aligned_corner) & (problem.protected_covariance != 0))
    if not len(flips):
        return corner
    flips = flips[np.argsort(-gradient[flips] / problem.protected_covariance[flips], kind="stable")]
    sign = 1 - 2 * corner[flips]
    gram = problem.gram[np.ix_(flips, flips)] * np.outer(sign, sign)
    slope = sign * (problem.gram @ corner)[flips] + np.tril(gram, -1).sum(axis=1)
    curvature = np.diag(gram)
    covariance_change = sign * problem.protected_covariance[flips]
    change = 2 * slope + curvature
    f = problem.compute_influence(corner) + np.cumsum(change) - change
    t = problem.protected_covariance @ corner + np.cumsum(covariance_change) - covariance_change
    last, step, _ = maximize_on_segments(f, t, slope, curvature, covariance_change, epsilon)
    corner[flips[:last]] += sign[:last]
    corner[flips[last]] += sign[last] * step
    return corner


def _search_adjacent_edges(problem: SearchProblem, epsilon: float, alpha: Floats) -> Floats:
    """Return the best point on an edge within one flip of the corner nearest to ``alpha``."""
    corner = np.round(alpha)
    sign = 1 - 2 * corner
    curvature = np.diag(problem.gram)
    covariance_change = sign * problem.protected_covariance
    half_gradient = sign * (problem.gram @ corner)
    # Row 0 flips nothing, and row i + 1 flips side i.
    f = problem.compute_influence(corner) + np.append(0.0, 2 * half_gradient + curvature)
    t = problem.protected_covariance @ corner + np.append(0.0, covariance_change)
    slope = half_gradient + np.vstack(
        [np.zeros_like(half_gradient), problem.gram * np.outer(sign, sign)]
    )
    value = evaluate_objective(problem, epsilon, alpha)
    can_improve = (f[:, None] + np.maximum(2 * slope + curvature, 0.0) > value) & (
        t[:, None] + np.maximum(covariance_change, 0.0) > np.sqrt(epsilon * value)
    )
    np.fill_diagonal(can_improve[1:], False)
    rows, sides = np.nonzero(can_improve)
    if not len(rows):
        return alpha
    best, step, _ = maximize_on_segments(
        f[rows], t[rows], slope[rows, sides], curvature[sides], covariance_change[sides], epsilon
    )
    if rows[best]:
        corner[rows[best] - 1] += sign[rows[best] - 1]
    corner[sides[best]] += sign[sides[best]] * step
    return corner
