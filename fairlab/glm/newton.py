"""Newton's method on a batch of fits that share their rows.

A fit approaches its optimum in float32, and is then polished and verified with float64
gradients. A fit that fails to converge is restarted from zero, entirely in float64 and with an
exact Armijo line search.
"""

from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from fairlab.core.arrays import Floats, Ints
from fairlab.glm.design import FloatType
from fairlab.glm.hessian import HessianBatch
from fairlab.glm.problem import PenalizedProblem, PenaltyGrid
from fairlab.glm.step import NewtonStep, compute_newton_step

_ARMIJO_CONSTANT = 1e-4
_MAX_FALLBACK_ITERATIONS = 150
_PREDICTION_MARGIN = 0.7
_MAX_FLOAT64_BATCH = 2  # smaller batches are memory-bound, and no faster in float32


@dataclass(frozen=True)
class SolverState:
    """For each fit: the current point, the derivatives of the loss there, and the next step."""

    point: Floats
    gradient: Floats
    hessian: HessianBatch
    direction: Floats
    multipliers: Floats
    decrement: Floats
    residual: Floats

    @staticmethod
    def at_zero(problem: PenalizedProblem, fit_count: int) -> "SolverState":
        """Return the state at `v = 0`, with no step. `gradient` is unset until one is taken."""
        return SolverState(
            point=np.zeros((fit_count, problem.dimension)),
            gradient=np.zeros((fit_count, problem.dimension)),
            hessian=HessianBatch.at_zero(problem, fit_count),
            direction=np.zeros((fit_count, problem.dimension)),
            multipliers=np.zeros((fit_count, len(problem.penalty_matrix))),
            decrement=np.full(fit_count, np.inf),
            residual=np.full(fit_count, np.inf),
        )

    def __getitem__(self, index: Any) -> "SolverState":
        return SolverState(*(getattr(self, field.name)[index] for field in fields(self)))

    def __setitem__(self, index: Any, other: "SolverState") -> None:
        for field in fields(self):
            getattr(self, field.name)[index] = getattr(other, field.name)

    def compute_step(
        self, problem: PenalizedProblem, grid: PenaltyGrid, indices: Ints, damping: float = 1e-9
    ) -> None:
        """Store the next Newton step of the fits `indices`."""
        grid = grid[indices]
        point = self.point[indices]
        gradient = self.gradient[indices] + 2 * grid.gamma[
            :, None
        ] * problem.algebra.multiply_ridge(point)
        solve_systems = partial(self.hessian.solve_systems, problem, indices, grid.gamma, gradient)
        try:
            solved = solve_systems(damping)
        except np.linalg.LinAlgError:  # rounding cancelled the damping of a singular Hessian
            solved = solve_systems(1e3 * damping)
        step = compute_newton_step(
            problem, grid, point, gradient, *solved, self.multipliers[indices]
        )
        for field in fields(NewtonStep):
            getattr(self, field.name)[indices] = getattr(step, field.name)


@dataclass(frozen=True, kw_only=True)
class _SolverPhase:
    tolerance: float
    max_iterations: int
    dtype: FloatType = np.float64
    hessian_dtype: FloatType = np.float64
    hessian_interval: int = 1
    """The number of iterations between exact Hessians."""
    first_hessian_iteration: int = 0
    exact_line_search: bool = False
    next_tolerance: float = 0.0
    """A fit also leaves once its last rate of convergence predicts this residual after a step."""


def approach_optimum(
    problem: PenalizedProblem,
    grid: PenaltyGrid,
    state: SolverState,
    tolerance: float,
    hessian_interval: int,
) -> None:
    """Advance `state` until one more step should meet `tolerance`, without verifying that."""
    phase = _SolverPhase(
        tolerance=max(0.6 * np.sqrt(tolerance), 1e-4)
        if hessian_interval == 1
        else max(tolerance, 1e-5),
        max_iterations=12 + 3 * hessian_interval,
        dtype=problem.fast_dtype if len(grid) > _MAX_FLOAT64_BATCH else np.float64,
        hessian_dtype=problem.fast_dtype,
        hessian_interval=hessian_interval,
        first_hessian_iteration=hessian_interval // 2,
        next_tolerance=tolerance * _PREDICTION_MARGIN if len(grid) > _MAX_FLOAT64_BATCH else 0.0,
    )
    _run_phase(problem, grid, state, phase)


def polish_solution(
    problem: PenalizedProblem,
    grid: PenaltyGrid,
    state: SolverState,
    tolerance: float,
    hessian_interval: int,
) -> None:
    """Reduce the float64 residuals of `state` to `tolerance` where possible."""
    hessian_interval = max(2, hessian_interval)
    phase = _SolverPhase(
        tolerance=tolerance,
        max_iterations=8 + 2 * hessian_interval,
        hessian_dtype=problem.fast_dtype,
        hessian_interval=hessian_interval,
        first_hessian_iteration=hessian_interval - 1,
    )
    # A small batch already has float64 residuals, which may meet the tolerance.
    if len(grid) > _MAX_FLOAT64_BATCH or not (state.residual <= tolerance).all():
        _run_phase(problem, grid, state, phase)
    if len(unconverged := np.flatnonzero(~(state.residual <= tolerance))):
        restarted = SolverState.at_zero(problem, len(unconverged))
        phase = _SolverPhase(
            tolerance=tolerance, max_iterations=_MAX_FALLBACK_ITERATIONS, exact_line_search=True
        )
        _run_phase(problem, grid[unconverged], restarted, phase)
        state[unconverged] = restarted


def _run_phase(
    problem: PenalizedProblem, grid: PenaltyGrid, state: SolverState, phase: _SolverPhase
) -> None:
    """Take the steps in `state`, then iterate. A fit leaves the batch when it converges.

    Without `exact_line_search`, the change in loss is estimated from the gradients at both ends
    of the step by the trapezoid rule, which saves one logarithm per row and fit.
    """
    total_weight = problem.data.total_weight
    active = np.arange(len(grid))
    step_size = np.ones(len(grid))
    loss = np.zeros(len(grid))
    for iteration in range(phase.max_iterations):
        step = step_size[active, None] * state.direction[active]
        trial = state.point[active] + step
        needs_hessian = iteration % phase.hessian_interval == phase.first_hessian_iteration
        gradient, hessian = problem.compute_derivatives(
            trial, phase.dtype, phase.hessian_dtype if needs_hessian else None
        )
        trial_loss = problem.compute_loss(trial) if phase.exact_line_search else loss[active]
        is_accepted = np.ones(len(active), bool)
        if iteration:
            active_grid = grid[active]
            change = problem.compute_penalty(active_grid, trial) - problem.compute_penalty(
                active_grid, state.point[active]
            )
            if phase.exact_line_search:
                change += trial_loss - loss[active]
            else:
                change += ((gradient + state.gradient[active]) * step).sum(axis=1) / 2
            rounding = 1e-13 * (1 + active_grid.weight / total_weight)
            min_decrease = _ARMIJO_CONSTANT * step_size[active] * state.decrement[active]
            is_accepted = change / total_weight <= rounding - min_decrease

        accepted = active[is_accepted]
        if hessian is not None:
            state.hessian.set_exact(accepted, hessian[is_accepted])
        elif iteration:
            state.hessian.update_bfgs(
                accepted, step[is_accepted], gradient[is_accepted] - state.gradient[accepted]
            )
        state.point[accepted] = trial[is_accepted]
        state.gradient[accepted] = gradient[is_accepted]
        loss[accepted] = trial_loss[is_accepted]
        step_size[active] = np.where(is_accepted, 1.0, step_size[active] / 3)
        previous_residual = state.residual[active]
        state.compute_step(problem, grid, accepted, 1e-15 if phase.exact_line_search else 1e-9)
        residual = state.residual[active]
        is_unfinished = residual > phase.tolerance
        if iteration and phase.next_tolerance:
            is_unfinished &= residual**2 > phase.next_tolerance * previous_residual
        if not len(active := active[is_unfinished]):
            return
