"""Sequential quadratic programming: a local minimum of `f(x)` subject to `c(x) ≥ 0`.

The inverse Hessian of the Lagrangian is a damped BFGS estimate. Each step comes from the dual of
the quadratic subproblem, which has one variable for each constraint, and is shortened until it
reduces the ℓ1 merit function. Without constraints this is BFGS from a given inverse Hessian.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.optimize.bfgs import update_inverse_hessian
from fairlab.optimize.least_squares import QuadraticObjective
from fairlab.optimize.quadratic_program import FeasibleRegion, solve_quadratic_program

_ARMIJO_CONSTANT = 1e-4
_MAX_BACKTRACKS = 8
_MAX_MULTIPLIER = 100.0  # keeps the subproblem solvable where the constraints are inconsistent
_MIN_CURVATURE_RATIO = 0.2


@dataclass(frozen=True)
class FirstOrderModel:
    """`f`, its gradient, `c` and its Jacobian (constraints, variables) at one point."""

    value: float
    gradient: Floats
    constraints: Floats
    jacobian: Floats

    @property
    def violation(self) -> float:
        return float(np.maximum(-self.constraints, 0.0).sum())


@dataclass(frozen=True)
class SqpState:
    """An iterate and the inverse Hessian estimate there, which can warm-start a similar problem."""

    point: Floats
    inverse_hessian: Floats
    converged: bool = False


def minimize_sqp(
    evaluate: Callable[[Floats], FirstOrderModel], start: SqpState, tolerance: float, max_steps: int
) -> SqpState:
    """Iterate until a step predicts a decrease of the merit function below `tolerance`.

    The multipliers are capped at 100, so `f` and `c` should both be of order 1 or less. The result
    is infeasible if the constraints cannot be met at that cost: the caller must check them.
    """
    point = start.point
    inverse_hessian = start.inverse_hessian
    model = evaluate(point)
    multipliers = np.zeros(len(model.constraints))
    merit_weight = 0.0
    for _ in range(max_steps):
        multipliers = _solve_multipliers(model, inverse_hessian, multipliers)
        lagrangian_gradient = model.gradient - multipliers @ model.jacobian
        step = -inverse_hessian @ lagrangian_gradient
        merit_weight = max(merit_weight / 2, 1.5 * multipliers.max(initial=0.0))
        linear_violation = np.maximum(-model.constraints - model.jacobian @ step, 0.0).sum()
        slope = model.gradient @ step + merit_weight * (linear_violation - model.violation)
        if -slope <= tolerance:
            return SqpState(point + step, inverse_hessian, converged=True)

        merit = model.value + merit_weight * model.violation
        step_length = 1.0
        for _ in range(_MAX_BACKTRACKS):
            trial = evaluate(point + step_length * step)
            trial_merit = trial.value + merit_weight * trial.violation
            if trial_merit <= merit + _ARMIJO_CONSTANT * step_length * slope:
                break
            step_length /= 3
        else:
            break
        inverse_hessian = _apply_damped_update(
            inverse_hessian,
            step=step_length * step,
            gradient_change=trial.gradient - multipliers @ trial.jacobian - lagrangian_gradient,
            predicted_change=-step_length * lagrangian_gradient,
        )
        point = point + step_length * step
        model = trial
    return SqpState(point, inverse_hessian)


def build_scaled_objective(matrix: Floats, vector: Floats) -> QuadraticObjective:
    """Return `u'·matrix·u − 2·vector·u`, for a positive semidefinite `matrix`."""
    covariance = np.block([[matrix, vector[:, None]], [vector, np.ones(1)]])
    std = np.sqrt(np.maximum(np.diag(covariance), 0.0))
    return QuadraticObjective.from_covariance(covariance, std)


def _solve_multipliers(model: FirstOrderModel, inverse_hessian: Floats, start: Floats) -> Floats:
    if not len(start):
        return start
    projected = model.jacobian @ inverse_hessian
    matrix = projected @ model.jacobian.T
    matrix += np.diag(1e-9 * np.diag(matrix))  # the constraints may be linearly dependent
    dual = build_scaled_objective(matrix, projected @ model.gradient - model.constraints)
    region = FeasibleRegion(np.zeros(len(start)), np.full(len(start), _MAX_MULTIPLIER))
    return solve_quadratic_program(dual, start, region).coefficients


def _apply_damped_update(
    inverse_hessian: Floats, step: Floats, gradient_change: Floats, predicted_change: Floats
) -> Floats:
    """Return the BFGS update, with Powell's damping so that it stays positive definite."""
    predicted_curvature = float(step @ predicted_change)
    curvature = float(step @ gradient_change)
    if not predicted_curvature > 0:
        return inverse_hessian
    if curvature < _MIN_CURVATURE_RATIO * predicted_curvature:
        share = (1 - _MIN_CURVATURE_RATIO) * predicted_curvature / (predicted_curvature - curvature)
        gradient_change = share * gradient_change + (1 - share) * predicted_change
    return update_inverse_hessian(inverse_hessian, step, gradient_change)
