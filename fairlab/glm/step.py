"""One proximal Newton step for a batch of fits, computed through its dual.

With `g` and `K` the gradient and Hessian of loss plus ridge at `v`, and `D` the penalty matrix,
the step `s` minimizes `g·s + s'Ks / 2 + c Σ φ(D(v + s))`. It is `s = −K⁻¹(g + D'u)`, where the
multipliers `u` minimize `u'Au / 2 − b·u` with `A = DK⁻¹D'` and `b = D(v − K⁻¹g)`. For `abs`
that is over the box `|u| ≤ c`. For `squared` there is no box, and `A` gains `I / 2c`.
"""

from dataclasses import dataclass

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.glm.dual import DualProblem, solve_dual
from fairlab.glm.problem import PenalizedProblem, PenaltyGrid
from fairlab.optimize.quadratic_program import multiply_batch


@dataclass(frozen=True)
class NewtonStep:
    """The minimizer of the quadratic model, and the optimality residual of its origin."""

    direction: Floats
    multipliers: Floats
    decrement: Floats
    """`s'Ks / n`: about twice the remaining suboptimality per row."""
    residual: Floats
    """The larger of `√decrement` and the norm of the stationarity error `(g + D'u) / n`."""


def compute_newton_step(
    problem: PenalizedProblem,
    grid: PenaltyGrid,
    point: Floats,
    gradient: Floats,
    solved_gradient: Floats,
    solved_penalty: Floats,
    multipliers: Floats,
) -> NewtonStep:
    """Return the step from `point`, given `g`, `K⁻¹g`, `K⁻¹D'` and the previous `multipliers`."""
    total_weight = problem.data.total_weight
    D = problem.penalty_matrix
    is_squared = grid.is_squared & (grid.weight > 0)
    dual = DualProblem(
        D=D,
        solved=solved_penalty,
        b=(point - solved_gradient) @ D.T,
        ridge=(is_squared / np.where(is_squared, 2 * grid.weight, 1.0))[:, None],
        bound=np.where(is_squared, np.inf, grid.weight)[:, None],
        diagonal=np.abs(np.einsum("ij,kji->ki", D, solved_penalty)) + 1e-6 / total_weight,
    )
    if len(D):
        multipliers = solve_dual(dual, multipliers)

    direction = -solved_gradient - multiply_batch(solved_penalty, multipliers)
    error = (gradient + multipliers @ problem.penalty_matrix) / total_weight
    decrement = np.abs((error * direction).sum(axis=1))
    scales = 1 + 2 * np.outer(grid.gamma, problem.ridge) / total_weight
    residual = np.sqrt(np.maximum(decrement, (error**2 / scales).sum(axis=1)))
    return NewtonStep(direction, multipliers, decrement, residual)
