"""Minimise a convex quadratic subject to bounds and, optionally, one ellipsoid.

`solve_quadratic_program` takes one problem, which may be singular. `solve_box_qp` takes a batch
of positive definite problems with symmetric bounds, and vectorises across the batch.
"""

from dataclasses import dataclass, field

import numpy as np

from fairlab.core.arrays import Floats, Ints
from fairlab.optimize.least_squares import QuadraticObjective
from fairlab.stats.spectrum import Spectrum


@dataclass(frozen=True)
class SolverResult:
    """The last iterate, and whether it passed the solver's optimality test."""

    coefficients: Floats
    converged: bool


@dataclass(frozen=True)
class FeasibleRegion:
    """lower ≤ w ≤ upper and ‖w[ellipsoid_indices] / radii‖ ≤ 1.

    The variables in `ellipsoid_indices` must have infinite bounds.
    """

    lower: Floats
    upper: Floats
    ellipsoid_indices: Ints = field(default_factory=lambda: np.zeros(0, np.intp))
    radii: Floats = field(default_factory=lambda: np.zeros(0))

    @staticmethod
    def create_unbounded(size: int) -> "FeasibleRegion":
        return FeasibleRegion(np.full(size, -np.inf), np.full(size, np.inf))


def solve_quadratic_program(
    objective: QuadraticObjective, start: Floats, region: FeasibleRegion
) -> SolverResult:
    """Minimise `objective` over `region` with a primal active-set method.

    Each iteration solves exactly for the free variables, ellipsoid included, and steps toward
    that solution until a bound blocks. It converges when no active bound has a Lagrange
    multiplier of the wrong sign. `start`, `region` and the result are in unstandardised units.
    """
    lower = region.lower * objective.scale
    upper = region.upper * objective.scale
    point = np.clip(start * objective.scale, lower, upper)
    ellipsoid = region.ellipsoid_indices
    radii = region.radii * objective.scale[ellipsoid]
    point[ellipsoid] /= max(1.0, float(np.linalg.norm(point[ellipsoid] / radii)))
    is_boxed = objective.is_varying & (lower < upper)
    is_boxed[ellipsoid] = False
    is_free = is_boxed & (lower < point) & (point < upper)
    tolerance = 1e-10 * np.abs(objective.vector).max(initial=0.0)
    for _ in range(10 * len(point) + 10):
        reduced = objective.eliminate_variables(point, ellipsoid, np.flatnonzero(is_free))
        candidate = reduced.back_substitute(
            _solve_in_ellipsoid(reduced.matrix, reduced.vector, radii)
        )
        clipped = np.clip(candidate, lower, upper)
        if (violated := np.flatnonzero(clipped != candidate)).size:
            step_sizes = (clipped - point)[violated] / (candidate - point)[violated]
            blocking = violated[step_sizes <= step_sizes.min() + 1e-12]
            point = np.clip(point + step_sizes.min() * (candidate - point), lower, upper)
            point[blocking] = clipped[blocking]
            is_free[blocking] = False
            continue
        point = candidate
        residual = objective.vector - objective.matrix @ point
        dual_violation = np.where(point <= lower, residual, -residual) * (is_boxed & ~is_free)
        if dual_violation.max(initial=0.0) <= tolerance:
            return SolverResult(point / objective.scale, converged=True)
        is_free[dual_violation.argmax()] = True
    return SolverResult(point / objective.scale, converged=False)


def solve_box_qp(A: Floats, b: Floats, bound: Floats, start: Floats) -> Floats:
    """Minimize `u'Au / 2 − b·u` over `|u| ≤ bound`, for a batch of positive definite `A`.

    The primal active-set method (Nocedal and Wright, Numerical Optimization, algorithm 16.3).
    """
    solution = np.clip(start, -bound, bound)
    size = solution.shape[1]
    pending = np.flatnonzero(bound[:, 0] > 0) if size else np.zeros(0, np.intp)
    A, b, bound, u = (array[pending] for array in (A, b, bound, solution))
    is_free = np.abs(u) < bound
    for _ in range(10 * size + 10):
        if not len(pending):
            break
        reduced = np.where(is_free[:, :, None] & is_free[:, None, :], A, np.eye(size))
        step = np.linalg.solve(reduced, ((b - multiply_batch(A, u)) * is_free)[..., None])[..., 0]
        boundary = np.copysign(bound, step)
        max_lengths = np.divide(boundary - u, step, out=np.full_like(u, np.inf), where=step != 0)
        length = np.minimum(max_lengths.min(axis=1, keepdims=True), 1.0)
        is_blocked = max_lengths <= length
        u = solution[pending] = np.where(is_blocked, boundary, u + length * step)
        is_free &= ~is_blocked

        is_full_step = length[:, 0] >= 1
        rounding = 1e-14 * (multiply_batch(np.abs(A), np.abs(u)) + np.abs(b))
        violation = np.where(is_free, 0.0, np.sign(u) * (multiply_batch(A, u) - b) - rounding)
        is_released = is_full_step & (violation.max(axis=1) > 0)
        is_free[is_released, violation[is_released].argmax(axis=1)] = True
        pending, A, b, bound, u, is_free = (
            array[is_released | ~is_full_step] for array in (pending, A, b, bound, u, is_free)
        )
    return solution


def multiply_batch(matrices: Floats, vectors: Floats) -> Floats:
    """Return `matrices[k] @ vectors[k]` for each `k`."""
    return np.asarray(np.einsum("kij,kj->ki", matrices, vectors))


def solve_in_unit_ball(diagonal: Floats, target: Floats) -> Floats:
    """Minimise ‖diagonal ∘ u − target‖ over ‖u‖ ≤ 1, for a positive `diagonal`.

    The solution is u = diagonal · target / (diagonal² + λ). As 1 / ‖u‖ is concave and increasing
    in λ, Newton's method on 1 / ‖u‖ = 1 converges from λ = 0 (Moré and Sorensen, 1983).
    """
    multiplier = 0.0
    while True:
        divisor = diagonal**2 + multiplier
        point = diagonal * target / divisor
        if not (norm := float(np.linalg.norm(point))) > 1 + 1e-13:
            return np.asarray(point / max(norm, 1.0))
        multiplier += (norm - 1) * norm**2 / float(point @ (point / divisor))


def _solve_in_ellipsoid(matrix: Floats, vector: Floats, radii: Floats) -> Floats:
    """Minimise v'Cv − 2c'v over ‖v / radii‖ ≤ 1."""
    eigenvalues, eigenvectors, _ = Spectrum.from_correlation(matrix)
    if not len(eigenvalues):
        return np.zeros(len(radii))
    # With C = F'F, the SVD of F · radii avoids squaring the condition number.
    order = np.argsort(-radii, kind="stable")
    factor = (eigenvectors * np.sqrt(eigenvalues) * radii[:, None])[order]
    left_vectors, singular_values, right_vectors = np.linalg.svd(factor, full_matrices=False)
    target = right_vectors @ (eigenvectors.T @ vector / np.sqrt(eigenvalues))
    nonzero = singular_values > 0
    point = np.empty(len(radii))
    point[order] = left_vectors[:, nonzero] @ solve_in_unit_ball(
        singular_values[nonzero], target[nonzero]
    )
    return point * radii
