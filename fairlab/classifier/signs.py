"""Constraints that keep each numeric input's coefficient on the baseline's side of zero."""

from dataclasses import dataclass, replace

import numpy as np

from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.glm.path import PathSolution
from fairlab.glm.problem import PenalizedProblem, PenaltyGrid
from fairlab.optimize.quadratic_program import FeasibleRegion, solve_quadratic_program
from fairlab.optimize.sqp import build_scaled_objective

_ZERO_COEFFICIENT = 1e-9  # on a standardized column
_MAX_NEWTON_STEPS = 60
_MAX_HALVINGS = 30
_TOLERANCE = 1e-7


@dataclass(frozen=True)
class SignConstraints:
    """`signs · w ≥ 0` elementwise, on the scaled columns. A sign of 0 leaves its column free."""

    signs: Floats

    @staticmethod
    def from_baseline(baseline: Floats, columns: Ints) -> "SignConstraints":
        signs = np.zeros(len(baseline))
        is_nonzero = np.abs(baseline[columns]) > _ZERO_COEFFICIENT
        signs[columns] = np.sign(baseline[columns]) * is_nonzero
        return SignConstraints(signs)

    @property
    def matrix(self) -> Floats:
        """`A` of the constraints `A w ≥ 0`."""
        columns = np.flatnonzero(self.signs)
        matrix = np.zeros((len(columns), len(self.signs)))
        matrix[np.arange(len(columns)), columns] = self.signs[columns]
        return matrix

    def find_reversals(self, coefficients: Floats) -> Mask:
        """Return whether each coefficient has the opposite sign."""
        return np.asarray(self.signs * coefficients < -_ZERO_COEFFICIENT)

    def clip_coefficients(self, coefficients: Floats) -> Floats:
        """Return `coefficients` with those of the opposite sign set to exactly 0."""
        return np.where(self.signs * coefficients < 0, 0.0, coefficients)

    def constrain_path(
        self, problem: PenalizedProblem, grid: PenaltyGrid, path: PathSolution
    ) -> PathSolution:
        """Return `path` with each fit that reverses a sign solved again under the constraints."""
        coefficients = path.coefficients.copy()
        residual = path.residual.copy()
        converged = path.converged.copy()
        constraints = self.matrix @ problem.basis
        point = np.zeros(problem.dimension)
        for index in np.flatnonzero(self.find_reversals(coefficients).any(axis=1)):
            point, residual[index] = _solve_constrained(problem, grid[[index]], constraints, point)
            coefficients[index] = problem.to_coefficients(point)
            converged[index] = residual[index] <= _TOLERANCE
        return replace(
            path,
            coefficients=self.clip_coefficients(coefficients),
            residual=residual,
            converged=converged,
        )


def _solve_constrained(
    problem: PenalizedProblem, fit: PenaltyGrid, constraints: Floats, point: Floats
) -> tuple[Floats, float]:
    """Return the optimum of one `fit` under `constraints · v ≥ 0`, and its Newton decrement.

    `point` must be feasible. Each proximal Newton step comes from its dual, which has a
    multiplier for each penalty term and a non-negative one for each constraint.
    """
    weight = float(fit.weight[0])
    is_squared = bool(fit.is_squared[0]) and weight > 0
    matrix = np.vstack([problem.penalty_matrix, -constraints])
    is_penalty = np.arange(len(matrix)) < len(problem.penalty_matrix)
    bound = np.inf if is_squared else weight
    region = FeasibleRegion(np.where(is_penalty, -bound, 0.0), np.where(is_penalty, bound, np.inf))
    dual_ridge = np.diag(is_penalty / (2 * weight)) if is_squared else 0.0
    ridge = 2 * fit.gamma[0] * problem.ridge
    total_weight = problem.data.total_weight

    def evaluate_objective(point: Floats) -> float:
        points = point[None]
        return float((problem.compute_loss(points) + problem.compute_penalty(fit, points))[0])

    multipliers = np.zeros(len(matrix))
    value = evaluate_objective(point)
    residual = np.inf
    for _ in range(_MAX_NEWTON_STEPS):
        gradients, hessians = problem.compute_derivatives(point[None], np.float64, np.float64)
        assert hessians is not None
        hessian = hessians[0] + np.diag(ridge + 1e-12 * total_weight)
        solved = np.linalg.solve(hessian, np.c_[gradients[0] + ridge * point, matrix.T])
        dual = build_scaled_objective(
            matrix @ solved[:, 1:] + dual_ridge, matrix @ (point - solved[:, 0])
        )
        result = solve_quadratic_program(dual, multipliers, region)
        multipliers = result.coefficients
        step = -solved[:, 0] - solved[:, 1:] @ multipliers
        decrement = float(np.sqrt(abs(step @ hessian @ step) / total_weight))
        residual = decrement if result.converged else np.inf
        if residual <= _TOLERANCE:
            return point + step, residual
        for _ in range(_MAX_HALVINGS):
            trial_value = evaluate_objective(point + step)
            if trial_value <= value + 1e-11 * total_weight:
                break
            step /= 2
        else:
            break
        point = point + step
        value = trial_value
    return point, residual
