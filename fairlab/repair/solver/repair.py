"""The most accurate model found with a certificate of no proxy, at one ε or along a path."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.repair.solver.certificate import Certificate
from fairlab.repair.solver.certification import find_certificate
from fairlab.repair.solver.coordinates import WhitenedSpace
from fairlab.repair.solver.descent import LocalSolver
from fairlab.repair.solver.multistart import search_points
from fairlab.repair.solver.problem import LossCallback, QuadraticLoss, RepairProblem
from fairlab.repair.solver.subset import SubsetModel, find_best_subset

_MAX_LOSS_EVALUATIONS = 8
"""Of a GLM's loss, after the multistart search."""
_NEWTON_TOLERANCE = 2e-5
"""Newton steps stop when the predicted decrease is below this share of the repair's cost."""


@dataclass(frozen=True)
class RepairResult:
    """A model with a valid certificate. It is a local optimum at best; no global one is proved.

    ``is_unchanged`` means that ``coefficients`` are the original ones. ``best_subset`` is then
    None unless the caller gave it, as it is on a path.
    """

    coefficients: Floats
    loss: float
    certificate: Certificate
    is_unchanged: bool = False
    best_subset: SubsetModel | None = None


def repair_model(
    problem: RepairProblem,
    loss: QuadraticLoss,
    evaluate_loss: LossCallback | None = None,
    *,
    starts: Sequence[Floats] = (),
    subset: SubsetModel | None = None,
    random_start_count: int | None = None,
    seed: int = 0,
) -> RepairResult:
    """Minimise a loss over the models that have a certificate of no proxy.

    Parameters
    ----------
    problem : RepairProblem
        The constraints.
    loss : QuadraticLoss
        The loss, expanded at the original model. That model is returned if it has a certificate
        and satisfies ``problem.signs``.
    evaluate_loss : callable, optional
        For a loss that is not quadratic, its expansion at any coefficient vector.
    starts : sequence of arrays
        Additional initial coefficient vectors, feasible or not.
    subset : SubsetModel, optional
        The result of `find_best_subset`, possibly under another loss. By default it is computed.
    random_start_count : int, optional
        The number of random starts. The default decreases with the size of the problem.
    seed : int
        The seed of the random starts.

    Returns
    -------
    RepairResult
        The best model found, which is the constant model if no other has a certificate.
    """
    if unchanged := _certify_original(problem, loss):
        return replace(unchanged, best_subset=subset)
    subset = subset or find_best_subset(problem, loss, evaluate_loss)
    subset_loss = evaluate_loss(subset.coefficients).value if evaluate_loss else subset.loss
    if random_start_count is None:
        random_start_count = _choose_start_count(problem)
    starts = [subset.coefficients, *starts]
    result = _solve_from_starts(problem, loss, evaluate_loss, starts, random_start_count, seed)
    return replace(
        _keep_better(problem, result, subset.coefficients, subset_loss), best_subset=subset
    )


def compute_repair_path(
    problem: RepairProblem,
    loss: QuadraticLoss,
    epsilon_grid: Floats,
    starts: Sequence[Floats] = (),
) -> list[RepairResult]:
    """Return a repair for each row of ``epsilon_grid``, which replaces ``problem.epsilons``.

    ``epsilon_grid`` has shape (points, attributes), with non-decreasing columns. Each point is
    warm-started from its neighbours, so the loss never increases along the path. Pass the result
    of `repair_model` in ``starts``: no point at which it has a certificate is worse.
    For a GLM, the reported losses are those of the quadratic ``loss``.
    """
    if (np.diff(epsilon_grid, axis=0) < 0).any():
        raise ValueError(f"The columns of epsilon_grid must be non-decreasing: {epsilon_grid}.")
    problems = [replace(problem, epsilons=epsilons) for epsilons in epsilon_grid]
    results: list[RepairResult] = []
    for current in reversed(problems):
        neighbors = [result.coefficients for result in results[:1]]
        result = _certify_original(current, loss)
        results.insert(
            0, result or _solve_from_starts(current, loss, None, [*neighbors, *starts], 0, 0)
        )
    for index, current in enumerate(problems):
        if results[index].is_unchanged:
            continue
        neighbors = [results[index - 1].coefficients] if index else []
        for start in (*neighbors, *starts):
            value = loss.compute_value(start)
            if value < results[index].loss:
                restarted = _solve_from_starts(current, loss, None, [start], 0, 0)
                best = min(results[index], restarted, key=lambda result: result.loss)
                results[index] = _keep_better(current, best, start, value)
    return results


def _certify_original(problem: RepairProblem, loss: QuadraticLoss) -> RepairResult | None:
    if len(loss.coefficients) < problem.column_count:
        raise ValueError(
            f"loss has {len(loss.coefficients)} coefficients, "
            f"expected at least {problem.column_count}."
        )
    result = _certify_first(problem, [(loss.coefficients, loss.value)])
    return result and replace(result, is_unchanged=True)


def _certify_first(
    problem: RepairProblem, models: Iterable[tuple[Floats, float]]
) -> RepairResult | None:
    """Return the first ``(coefficients, loss)`` that has a certificate and valid signs."""
    for coefficients, value in models:
        if problem.has_valid_signs(coefficients) and (
            certificate := find_certificate(problem, coefficients)
        ):
            return RepairResult(coefficients, value, certificate)
    return None


def _keep_better(
    problem: RepairProblem, result: RepairResult, coefficients: Floats, value: float
) -> RepairResult:
    if value >= result.loss:
        return result
    return _certify_first(problem, [(coefficients, value)]) or result


def _choose_start_count(problem: RepairProblem) -> int:
    """Return a count that depends on the size of the problem only, so that runs are repeatable."""
    hinge_count = len(problem.spans) * len(problem.epsilons) * len(problem.directions)
    return int(np.clip(32 * (200 / max(hinge_count, 1)) ** 1.5, 0, 32))


def _solve_from_starts(
    problem: RepairProblem,
    loss: QuadraticLoss,
    evaluate_loss: LossCallback | None,
    starts: Sequence[Floats],
    random_start_count: int,
    seed: int,
) -> RepairResult:
    space = WhitenedSpace.from_problem(problem, loss)
    objective = space.build_objective(loss)
    initial = [space.to_point(start) for start in starts]
    points = search_points(space, objective, initial, random_start_count, seed)
    candidates = (space.to_coefficients(point, loss) for point in (*points, 0 * objective.linear))
    result = _certify_first(problem, ((item, loss.compute_value(item)) for item in candidates))
    assert result is not None  # the constant model always has a certificate
    if evaluate_loss is None:
        return result
    return _run_newton_steps(space, result, loss.value, evaluate_loss)


def _run_newton_steps(
    space: WhitenedSpace, result: RepairResult, original_loss: float, evaluate_loss: LossCallback
) -> RepairResult:
    """Repeat the local descent on a new expansion of the loss, damped after a failed step."""
    current = evaluate_loss(result.coefficients)
    result = replace(result, loss=current.value)
    damping = 1.0
    for _ in range(_MAX_LOSS_EVALUATIONS - 1):
        if not math.isfinite(current.value):
            break
        quadratic = replace(current, hessian=damping * current.hessian)
        solver = LocalSolver(space, space.build_objective(quadratic), use_edges=True)
        start = solver.find_feasible(space.to_point(current.coefficients))
        if start is None:
            break
        coefficients = space.to_coefficients(solver.run_descent(start).point, quadratic)
        decrease = current.value - quadratic.compute_value(coefficients)
        if decrease <= _NEWTON_TOLERANCE * abs(current.value - original_loss):
            break
        trial = evaluate_loss(coefficients)
        improved = _keep_better(space.original, result, coefficients, trial.value)
        if improved is result:
            damping *= 3
        else:
            result = improved
            current = trial
            damping = max(1.0, damping / 3)
    return result
