"""Solve a grid of penalties on the same rows, with warm starts.

All fits have the same loss, so the derivatives at one solution give a Newton step for any other
fit without a pass over the rows. A coarse subgrid is solved first, and each remaining fit
starts from its nearest solved neighbor.
"""

from dataclasses import dataclass, replace

import numpy as np

from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.glm.newton import SolverState, approach_optimum, polish_solution
from fairlab.glm.problem import PenalizedProblem, PenaltyGrid

DEFAULT_TOLERANCE = 1e-10

_MAX_BATCH_FITS = 1024
_MIN_BATCH_FITS = 32  # holds a default path, whose high-dimensional fits share one inverse
_MAX_BATCH_CELLS = 1 << 25
_MAX_SINGLE_STAGE_FITS = 48
_SUBSAMPLE_TOLERANCE = 1e-2
_CORRECTED_TOLERANCE = 3e-3
_MIN_CORRECTED_STRIDE = 16
_MAX_SUBSAMPLE_HESSIAN_DIMENSION = 200  # a larger one is too noisy to improve on BFGS updates
_MAX_EXACT_BATCH_DIMENSION = 16
_FIRST_STAGE_HESSIAN_INTERVAL = 4
_MAX_UNSTAGED_FITS = 2  # up to this many fits are faster in one stage, sharing its passes
_SEPARATION_CURVATURE = 1e-5


@dataclass(frozen=True)
class PathSolution:
    """One solution for each entry of a `PenaltyGrid`."""

    coefficients: Floats
    """On the scaled columns, with the intercept last."""
    points: Floats
    """`coefficients` in the basis of the problem."""
    last_step: Floats
    """The last change in `coefficients`. If `separated`, it is a separating direction."""
    residual: Floats
    """`NewtonStep.residual` at the last point evaluated. The solution is one step further."""
    converged: Mask
    separated: Mask
    """Whether `gamma` is 0 and some rows are separable, so that no finite optimum exists. The
    objective is then within tolerance of its infimum."""


def solve_path(
    problem: PenalizedProblem,
    grid: PenaltyGrid,
    tolerance: float = DEFAULT_TOLERANCE,
    start: Floats | None = None,
) -> PathSolution:
    """Minimize the objective of `problem` at each entry of `grid`.

    `start` is the first point to evaluate. The default is one Newton step from 0.
    """
    # At weight 0 the two penalties are the same problem.
    keys = np.c_[grid.gamma, grid.is_squared & (grid.weight > 0), grid.weight]
    keys, inverse = np.unique(keys, axis=0, return_inverse=True)
    unique_grid = PenaltyGrid.from_broadcast(keys[:, 1], keys[:, 2], keys[:, 0])

    points = np.empty((len(keys), problem.dimension))
    steps = np.empty_like(points)
    residual = np.empty(len(keys))
    is_flat = np.empty(len(keys), bool)
    matrix_cells = _count_matrix_cells(problem)
    batch_size = int(np.clip(_MAX_BATCH_CELLS // matrix_cells, _MIN_BATCH_FITS, _MAX_BATCH_FITS))
    for batch in np.array_split(np.arange(len(keys)), -(-len(keys) // batch_size)):
        state = _solve_batch(problem, unique_grid[batch], tolerance, start)
        points[batch] = state.point + state.direction
        steps[batch] = state.direction
        residual[batch] = state.residual
        squared_norm = (state.direction**2).sum(axis=1)
        is_flat[batch] = (state.decrement < _SEPARATION_CURVATURE * squared_norm) & (
            squared_norm > 1e-9
        )
    return PathSolution(
        coefficients=problem.to_coefficients(points[inverse]),
        points=points[inverse],
        last_step=problem.to_coefficients(steps[inverse]),
        residual=residual[inverse],
        converged=residual[inverse] <= tolerance,
        separated=is_flat[inverse] & (grid.gamma == 0),
    )


def _count_matrix_cells(problem: PenalizedProblem) -> int:
    """Return the size of the largest matrix that each fit of a batch needs."""
    term_count = len(problem.penalty_matrix)
    return max(problem.dimension, term_count) * max(problem.algebra.dense_dimension, term_count, 1)


def _solve_batch(
    problem: PenalizedProblem, grid: PenaltyGrid, tolerance: float, start: Floats | None
) -> SolverState:
    state = SolverState.at_zero(problem, len(grid))
    solved: Ints = np.zeros(0, np.intp)
    if start is None and (corrected := _correct_subsample(problem, grid)) is not None:
        state, solved = _solve_from_subsample(problem, corrected, grid, tolerance)
    grid_index = np.column_stack(
        [np.unique(v, return_inverse=True)[1] for v in (grid.weight, grid.gamma)]
    )
    hessian_interval = _select_hessian_interval(problem, len(grid))
    for indices in _plan_stages(grid, grid_index, hessian_interval > 1):
        if len(solved):
            indices = _copy_identical_solutions(grid, state, solved, np.setdiff1d(indices, solved))
            state[indices] = state[_find_nearest_solved(grid, grid_index, solved, indices)]
        if not len(indices):
            continue
        stage_grid = grid[indices]
        stage = state[indices]
        if len(solved):
            stage.compute_step(problem, stage_grid, np.arange(len(indices)))
        elif start is None:
            stage.gradient[:] = problem.data.gradient_at_zero @ problem.basis
            stage.compute_step(problem, stage_grid, np.arange(len(indices)))
        else:
            stage.direction[:] = start
        if problem.subsample and not len(solved):
            _warm_start_on_subsample(problem, stage_grid, stage, hessian_interval)
        is_first_of_several = len(indices) < len(grid) and not len(solved)
        max_interval = _FIRST_STAGE_HESSIAN_INTERVAL if is_first_of_several else hessian_interval
        approach_optimum(problem, stage_grid, stage, tolerance, min(hessian_interval, max_interval))
        polish_solution(problem, stage_grid, stage, tolerance, hessian_interval)
        state[indices] = stage
        solved = np.append(solved, indices)
    return state


def _correct_subsample(problem: PenalizedProblem, grid: PenaltyGrid) -> PenalizedProblem | None:
    """Return `problem.correct_subsample` at the first fit, if the rows are enough to gain by it."""
    if not (
        problem.subsample
        and problem.has_exact_basis
        and len(grid) > _MAX_UNSTAGED_FITS
        and problem.dimension <= _MAX_SUBSAMPLE_HESSIAN_DIMENSION
        and problem.data.stored_row_count
        >= _MIN_CORRECTED_STRIDE * problem.subsample.stored_row_count
    ):
        return None
    sampled = replace(problem, data=problem.subsample, subsample=None)
    anchor = solve_path(sampled, grid[:1], _SUBSAMPLE_TOLERANCE)
    return problem.correct_subsample(anchor.points[0])


def _solve_from_subsample(
    problem: PenalizedProblem, corrected: PenalizedProblem, grid: PenaltyGrid, tolerance: float
) -> tuple[SolverState, Ints]:
    """Solve every fit on `corrected`, then all of them together on the rows of `problem`.

    Returns the state and the solved indices. Those omit the fits that probably equal another.
    """
    state = _solve_batch(corrected, grid, _CORRECTED_TOLERANCE, None)
    is_repeated = _find_interior_fits(grid, state) & (grid.weight < grid.weight.max())
    indices = np.flatnonzero(~is_repeated)
    stage = state[indices]
    _set_exact_hessians(corrected, stage)
    hessian_interval = _select_hessian_interval(problem, len(grid))
    approach_optimum(problem, grid[indices], stage, tolerance, hessian_interval)
    polish_solution(problem, grid[indices], stage, tolerance, hessian_interval)
    state[indices] = stage
    return state, indices


def _select_hessian_interval(problem: PenalizedProblem, fit_count: int) -> int:
    """Return approximately the cost of one Hessian, in gradients."""
    if problem.data.is_streamed:
        return 1
    is_batch = fit_count > _MAX_UNSTAGED_FITS
    interval = max(1, problem.algebra.dense_dimension // 16)
    if problem.subsample:  # its Hessian serves until the first exact one is due
        return max(12, interval) if is_batch or interval > 1 else 4
    if is_batch and problem.dimension > _MAX_EXACT_BATCH_DIMENSION:
        return max(8, interval)  # fits share the work of a gradient, but not of a Hessian
    return interval


def _warm_start_on_subsample(
    problem: PenalizedProblem, grid: PenaltyGrid, state: SolverState, hessian_interval: int
) -> None:
    """Move `state` near the optimum of `problem.subsample`, and take its Hessians from there."""
    assert problem.subsample is not None
    subproblem = replace(problem, data=problem.subsample)
    approach_optimum(subproblem, grid, state, _SUBSAMPLE_TOLERANCE, hessian_interval)
    if problem.dimension <= _MAX_SUBSAMPLE_HESSIAN_DIMENSION:
        _set_exact_hessians(subproblem, state)


def _set_exact_hessians(problem: PenalizedProblem, state: SolverState) -> None:
    _, hessians = problem.compute_derivatives(state.point, problem.fast_dtype, problem.fast_dtype)
    assert hessians is not None
    state.hessian.set_exact(np.arange(len(hessians)), hessians)


def _plan_stages(grid: PenaltyGrid, grid_index: Ints, is_hessian_costly: bool) -> list[Ints]:
    """Return the fit indices of each stage. Earlier stages warm-start later ones."""
    stages = np.full(len(grid), 2)
    weight_index, gamma_index = grid_index.T
    if len(grid) > _MAX_SINGLE_STAGE_FITS or (is_hessian_costly and len(grid) > 8):
        stages[(weight_index % 5 == 1) & (gamma_index % 4 == min(1, gamma_index.max()))] = 1
        stages[(weight_index == weight_index.max()) & ~grid.is_squared] = 1
    if is_hessian_costly and len(grid) > _MAX_UNSTAGED_FITS:
        stages[0] = 0  # all other fits reuse its Hessian
    return [np.flatnonzero(stages == stage) for stage in np.unique(stages)]


def _copy_identical_solutions(
    grid: PenaltyGrid, state: SolverState, solved: Ints, indices: Ints
) -> Ints:
    """Copy into `state` the `abs` fits that equal a solved one, and return the other `indices`.

    If a fit's multipliers lie strictly inside its box, then every `d·w` is 0, and it meets the
    optimality conditions of every weight that is at least its largest multiplier.
    """
    max_multiplier = np.abs(state.multipliers[solved]).max(axis=1, initial=0.0)
    is_identical = (
        _find_interior_fits(grid, state)[solved]
        & ~grid.is_squared[indices, None]
        & (grid.gamma[indices, None] == grid.gamma[solved])
        & (grid.weight[indices, None] >= max_multiplier)
    )
    has_match = is_identical.any(axis=1)
    state[indices[has_match]] = state[solved[is_identical[has_match].argmax(axis=1)]]
    return np.asarray(indices[~has_match])


def _find_interior_fits(grid: PenaltyGrid, state: SolverState) -> Mask:
    """Return the `abs` fits whose multipliers lie strictly inside their box."""
    max_multiplier = np.abs(state.multipliers).max(axis=1, initial=0.0)
    return np.asarray(~grid.is_squared & (max_multiplier < grid.weight))


def _find_nearest_solved(grid: PenaltyGrid, grid_index: Ints, solved: Ints, indices: Ints) -> Ints:
    """Return the nearest of `solved` to each of `indices`, preferring the same penalty."""
    position = np.log1p(grid_index) * [1.0, 0.5]
    distance = np.abs(position[indices, None] - position[solved]).sum(axis=2)
    distance += 10 * (grid.is_squared[indices, None] != grid.is_squared[solved])
    return np.asarray(solved[distance.argmin(axis=1)])
