"""The dual of a proximal Newton step: minimize `u'(A + ridge · I)u / 2 − b·u` over `|u| ≤ bound`.

`A = D · solved`, with `solved = K⁻¹D'`, has a row for each penalty term. With few terms an
active-set method solves the problem. With many it would change one bound per factorization, so
the active set is guessed, from the start or else by an interior-point method, and then verified.
"""

from dataclasses import dataclass, replace

import numpy as np

from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.glm.basis import add_diagonal
from fairlab.optimize.quadratic_program import solve_box_qp

_PROXIMAL_WEIGHT = 1e-11
_MAX_ACTIVE_SET_TERMS = 64
_FACE_PROXIMAL_WEIGHT = 1e-9
_FACE_ITERATIONS = 4
_OPTIMALITY_TOLERANCE = 1e-14
_MAX_INTERIOR_ITERATIONS = 40
_INTERIOR_TOLERANCE = 1e-14


@dataclass(frozen=True)
class DualProblem:
    """A batch of problems. Every array but `D` has the fits on its first axis."""

    D: Floats
    solved: Floats
    b: Floats
    ridge: Floats
    """(fits, 1)."""
    bound: Floats
    """(fits, 1)."""
    diagonal: Floats
    """The diagonal of `A`, raised to a positive value."""

    def __getitem__(self, fits: Ints) -> "DualProblem":
        names = ("solved", "b", "ridge", "bound", "diagonal")
        return replace(self, **{name: getattr(self, name)[fits] for name in names})

    def compute_gradient(self, u: Floats) -> Floats:
        return (self.solved @ u[..., None])[..., 0] @ self.D.T + self.ridge * u - self.b

    def solve_shifted(self, inverse_shift: Floats, vectors: Floats) -> Floats:
        """Solve `(A + diag(1 / inverse_shift)) x = vectors`. `x` is 0 where `inverse_shift` is."""
        term_count, dimension = self.D.shape
        scaled = (inverse_shift * vectors)[..., None]
        if dimension >= term_count:
            matrices = inverse_shift[..., None] * (self.D @ self.solved) + np.eye(term_count)
            return np.linalg.solve(matrices, scaled)[..., 0] * (inverse_shift > 0)
        # The Woodbury identity.
        matrices = (self.solved * inverse_shift[:, None]) @ self.D + np.eye(dimension)
        correction = np.linalg.solve(matrices, self.solved @ scaled)[..., 0] @ self.D.T
        return np.asarray(inverse_shift * (vectors - correction))


def solve_dual(problem: DualProblem, start: Floats) -> Floats:
    """Return the multipliers `u` of each fit. `start` holds those of the previous step."""
    if len(problem.D) <= _MAX_ACTIVE_SET_TERMS:
        return _solve_by_active_set(problem, start)
    solution, is_optimal = _solve_on_face(problem, np.clip(start, -problem.bound, problem.bound))
    if len(fits := np.flatnonzero(~is_optimal & np.isfinite(problem.bound[:, 0]))):
        guess = _run_interior_point(problem[fits])
        solution[fits], is_optimal[fits] = _solve_on_face(problem[fits], guess)
    if len(fits := np.flatnonzero(~is_optimal)):
        solution[fits] = _solve_by_active_set(problem[fits], solution[fits])
    return solution


def _solve_by_active_set(problem: DualProblem, start: Floats) -> Floats:
    # `D` may be rank deficient. A small proximal term at `start` makes the problem strictly
    # convex, and vanishes at convergence.
    proximal = _PROXIMAL_WEIGHT * problem.diagonal
    matrices = add_diagonal(problem.D @ problem.solved, proximal + problem.ridge)
    return solve_box_qp(matrices, problem.b + proximal * start, problem.bound, start)


def _solve_on_face(problem: DualProblem, start: Floats) -> tuple[Floats, Mask]:
    """Minimize over the free entries of `start`. Return a feasible point, and if it is optimal."""
    is_free = np.abs(start) < problem.bound
    inverse_shift = is_free / (problem.ridge + _FACE_PROXIMAL_WEIGHT * problem.diagonal)
    u = start
    for _ in range(_FACE_ITERATIONS):
        u = u - problem.solve_shifted(inverse_shift, problem.compute_gradient(u))
    is_feasible = np.asarray((np.abs(u) <= problem.bound).all(axis=1))
    gradient = problem.compute_gradient(u)
    magnitude = (np.abs(problem.solved) @ np.abs(u)[..., None])[..., 0] @ np.abs(problem.D.T)
    magnitude += problem.ridge * np.abs(u) + np.abs(problem.b)
    violation = np.where(is_free, np.abs(gradient), np.sign(u) * gradient)
    is_stationary = violation.max(axis=1) <= _OPTIMALITY_TOLERANCE * magnitude.max(axis=1)
    return np.where(is_feasible[:, None], u, start), is_feasible & is_stationary


def _run_interior_point(problem: DualProblem) -> Floats:
    """Return approximate solutions, with the entries that appear active set to their bounds.

    Mehrotra's predictor-corrector method (Nocedal and Wright, Numerical Optimization, 16.6).
    `slacks` and `duals` are (upper and lower bound, fits, terms).
    """
    signs = np.array([1.0, -1.0])[:, None, None]
    u = np.zeros_like(problem.b)
    slacks = np.broadcast_to(problem.bound, (2, *u.shape)).copy()
    scale = np.abs(problem.b).max(axis=1, keepdims=True) + 1e-100
    duals = np.maximum(signs * problem.b, 0.0) + scale
    min_gap = _INTERIOR_TOLERANCE * scale * problem.bound
    for _ in range(_MAX_INTERIOR_ITERATIONS):
        gap = (slacks * duals).mean(axis=(0, 2))[:, None]
        if not (is_active := gap > min_gap).any():
            break
        gradient = problem.compute_gradient(u)
        ratios = duals / slacks
        inverse_shift = 1 / (ratios.sum(axis=0) + _PROXIMAL_WEIGHT * problem.diagonal)
        targets = np.zeros_like(duals)
        for is_predictor in (True, False):
            step = problem.solve_shifted(inverse_shift, targets[1] - targets[0] - gradient)
            slack_step = -signs * step
            dual_step = targets - duals - ratios * slack_step
            shrinkage = -np.minimum(slack_step / slacks, dual_step / duals).min(axis=(0, 2))
            length = is_active * 0.995 / np.maximum(shrinkage, 0.995)[:, None]
            next_slacks = slacks + length * slack_step
            next_duals = duals + length * dual_step
            if is_predictor:
                centering = ((next_slacks * next_duals).mean(axis=(0, 2))[:, None] / gap) ** 3
                targets = (centering * gap - length**2 * slack_step * dual_step) / slacks
        u += length * step
        slacks = next_slacks
        duals = next_duals
    is_bound = (slacks / problem.bound < duals / scale).any(axis=0)
    return np.asarray(np.where(is_bound, np.sign(u) * problem.bound, u))
