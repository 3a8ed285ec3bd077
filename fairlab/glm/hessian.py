"""Approximations of `K`, the Hessian of loss plus ridge, for each fit of a batch.

The exact Hessian is computed periodically, and updated by BFGS in between (Nocedal and Wright,
Numerical Optimization, section 6.1).
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.glm.basis import DenseBasis
from fairlab.glm.design import Array
from fairlab.glm.problem import PenalizedProblem
from fairlab.optimize.quadratic_program import multiply_batch

_MIN_LOW_RANK_DIMENSION = 64


@dataclass(frozen=True)
class HessianBatch:
    """For few columns: one dense Hessian per fit, factorized at every step."""

    items: Array

    @staticmethod
    def at_zero(problem: PenalizedProblem, fit_count: int) -> "HessianBatch":
        """Return the Hessians at `v = 0`, which are diagonal in the orthonormal basis."""
        data = problem.data
        hessian = problem.algebra.create_identity(data.total_weight * data.curvature_at_zero)
        if isinstance(hessian, np.ndarray) and problem.dimension < _MIN_LOW_RANK_DIMENSION:
            return HessianBatch(np.tile(hessian, (fit_count, 1, 1)))
        return LowRankHessianBatch(np.full(fit_count, _InverseHessian(hessian)))

    def __getitem__(self, index: Any) -> Self:
        return replace(self, items=self.items[index])

    def __setitem__(self, index: Any, other: Self) -> None:
        self.items[index] = other.items

    def set_exact(self, indices: Ints, hessians: Floats) -> None:
        self.items[indices] = hessians

    def update_bfgs(self, indices: Ints, steps: Floats, gradient_changes: Floats) -> None:
        """Update the fits `indices`, skipping those that fail the curvature condition."""
        predicted_changes = multiply_batch(self.items[indices], steps)
        observed, predicted = (
            (steps * changes).sum(axis=1) for changes in (gradient_changes, predicted_changes)
        )
        is_valid = _exceeds_rounding(steps) & (observed > 1e-3 * predicted) & (predicted > 0)
        left = np.stack([gradient_changes, predicted_changes], axis=2)
        scales = np.stack([observed, -predicted], axis=1)
        right = left / np.where(is_valid[:, None], scales, np.inf)[:, None, :]
        self.items[indices] += left @ right.swapaxes(1, 2)

    def solve_systems(
        self,
        problem: PenalizedProblem,
        indices: Ints,
        gamma: Floats,
        gradient: Floats,
        damping: float,
    ) -> tuple[Floats, Floats]:
        """Return `K⁻¹g` and `K⁻¹D'` for the fits `indices`, where `D` is the penalty matrix."""
        right_sides = np.empty((*gradient.shape, 1 + len(problem.penalty_matrix)))
        right_sides[..., 0] = gradient
        right_sides[..., 1:] = problem.penalty_matrix.T
        algebra = problem.algebra
        assert isinstance(algebra, DenseBasis)
        matrices = algebra.add_ridge(self.items[indices], gamma, damping, _get_floor(problem))
        solutions: Array = np.linalg.solve(matrices, right_sides)
        return solutions[..., 0], solutions[..., 1:]


class LowRankHessianBatch(HessianBatch):
    """For many columns: a shared inverse plus low-rank updates, so a step is O(columns²)."""

    def set_exact(self, indices: Ints, hessians: Floats) -> None:
        self.items[indices] = [_InverseHessian(hessian) for hessian in hessians]

    def update_bfgs(self, indices: Ints, steps: Floats, gradient_changes: Floats) -> None:
        for i in np.flatnonzero(_exceeds_rounding(steps)):
            self.items[indices[i]] = self.items[indices[i]].update_bfgs(
                steps[i], gradient_changes[i]
            )

    def solve_systems(
        self,
        problem: PenalizedProblem,
        indices: Ints,
        gamma: Floats,
        gradient: Floats,
        damping: float,
    ) -> tuple[Floats, Floats]:
        solved_gradient = np.empty_like(gradient)
        solved_penalty = np.empty((*gradient.shape, len(problem.penalty_matrix)))
        cache: dict[tuple[int, float], _InverseHessian] = {}
        for i, fit_index in enumerate(indices):
            inverse = self.items[fit_index]
            if inverse.gamma != gamma[i]:
                if (key := (id(inverse.hessian), gamma[i])) not in cache:
                    cache[key] = inverse.invert_hessian(problem, gamma[i], damping)
                inverse = self.items[fit_index] = cache[key]
            solved_gradient[i] = inverse.multiply_vector(gradient[i])
            solved_penalty[i] = inverse.solved_penalty
        return solved_gradient, solved_penalty


@dataclass(frozen=True)
class _InverseHessian:
    """`K⁻¹ = base + factors'·steps + steps'·factors`. Only `hessian` is set until inverted."""

    hessian: Any
    gamma: float = np.nan
    multiply_ridge: Any = None
    penalty_matrix: Any = None
    base: Any = None
    solved_penalty: Any = None
    factors: Any = None
    steps: Any = None

    def invert_hessian(self, problem: PenalizedProblem, gamma: float, damping: float) -> Self:
        base = problem.algebra.invert_hessian(self.hessian, gamma, damping, _get_floor(problem))
        no_updates = np.zeros((0, problem.dimension))
        return replace(
            self,
            gamma=gamma,
            multiply_ridge=problem.algebra.multiply_ridge,
            penalty_matrix=problem.penalty_matrix,
            base=base,
            solved_penalty=base @ problem.penalty_matrix.T,
            factors=no_updates,
            steps=no_updates,
        )

    def multiply_vector(self, vector: Floats) -> Floats:
        low_rank = (self.steps @ vector) @ self.factors + (self.factors @ vector) @ self.steps
        return np.asarray(self.base @ vector + low_rank)

    def update_bfgs(self, step: Floats, gradient_change: Floats) -> Self:
        """Return the inverse after one update (Nocedal and Wright, equation 6.17)."""
        gradient_change = gradient_change + 2 * self.gamma * self.multiply_ridge(step)
        predicted_step = self.multiply_vector(gradient_change)
        curvature = step @ gradient_change
        if not curvature > 1e-3 * (gradient_change @ predicted_step) > 0:
            return self
        rho = 1 / curvature
        factor = rho * (
            (1 + rho * (gradient_change * predicted_step).sum()) / 2 * step - predicted_step
        )
        D = self.penalty_matrix
        return replace(
            self,
            solved_penalty=self.solved_penalty
            + (np.outer(factor, D @ step) + np.outer(step, D @ factor)),
            factors=np.vstack([self.factors, factor]),
            steps=np.vstack([self.steps, step]),
        )


def _exceeds_rounding(steps: Floats) -> Mask:
    """Return which steps are long enough for their gradient change to exceed rounding error."""
    return np.asarray(np.abs(steps).max(axis=1) > 1e-12)


def _get_floor(problem: PenalizedProblem) -> float:
    """Return a curvature that keeps the damping positive when a Hessian is 0."""
    return 1e-20 * problem.data.total_weight
