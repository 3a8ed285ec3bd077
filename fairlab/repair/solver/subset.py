"""The most accurate model with no proxy that is found by dropping terms and refitting."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular

from fairlab.core.arrays import Floats, Mask
from fairlab.optimize.nnls import solve_nnls
from fairlab.proxy_search.search import SIGNS
from fairlab.repair.solver.certification import find_certificate, screen_conditions
from fairlab.repair.solver.coordinates import WhitenedObjective, WhitenedSpace
from fairlab.repair.solver.problem import (
    LossCallback,
    QuadraticLoss,
    RepairProblem,
    verify_no_proxy,
)

MAX_EXHAUSTIVE_TERMS = 12
_MAX_NEWTON_STEPS = 12
_NEWTON_TOLERANCE = 1e-6
_MAX_FORWARD_FITS = 200


@dataclass(frozen=True)
class SubsetModel:
    """A model that the exact search has cleared. ``kept_terms`` has an entry for each span.

    With ``is_exhaustive``, every subset of lower loss has a proxy. It is False for a greedy search
    and for a GLM, whose subsets are ranked by a quadratic approximation of the loss.
    """

    coefficients: Floats
    loss: float
    kept_terms: Mask
    is_exhaustive: bool


def find_best_subset(
    problem: RepairProblem, loss: QuadraticLoss, evaluate_loss: LossCallback | None = None
) -> SubsetModel:
    """Search every subset of up to `MAX_EXHAUSTIVE_TERMS` terms, and more terms greedily.

    The arguments are those of `repair_model`. The constant model is the last candidate.
    """
    space = WhitenedSpace.from_problem(problem, loss)
    term_count = len(space.term_indices)
    is_enumerated = term_count <= MAX_EXHAUSTIVE_TERMS

    def fit_model(is_kept: Mask) -> SubsetModel:
        coefficients, value = _refit_subset(space, is_kept, loss, evaluate_loss)
        kept_terms = np.isin(np.arange(len(problem.spans)), space.term_indices[is_kept])
        return SubsetModel(coefficients, value, kept_terms, is_enumerated and not evaluate_loss)

    if term_count:
        search = _enumerate_subsets if is_enumerated else _select_greedily
        for is_kept in search(space, space.build_objective(loss)):
            model = fit_model(is_kept)
            if verify_no_proxy(problem, model.coefficients):
                return model
    return fit_model(np.zeros(term_count, dtype=np.bool_))


def _fit_subset(space: WhitenedSpace, objective: WhitenedObjective, is_kept: Mask) -> Floats:
    """Return the minimiser over the kept terms, under the sign constraints."""
    point = np.zeros(space.problem.column_count)
    columns = (space.problem.membership @ is_kept).nonzero()[0]
    if not len(columns):
        return point
    hessian = objective.hessian.take(columns, axis=0).take(columns, axis=1)
    point[columns] = lapack.dposv(hessian, objective.linear[columns])[1]
    if (space.sign_rows @ point < 0).any():
        factor = cholesky(hessian, lower=True)
        normals = solve_triangular(factor, -space.sign_rows[:, columns].T, lower=True)
        target = point[columns] @ factor
        residual = target - normals @ solve_nnls(normals, target)
        point[columns] = solve_triangular(factor.T, residual)
        point[np.abs(point) < 1e-10 * np.linalg.norm(target)] = 0.0
    return point


def _refit_subset(
    space: WhitenedSpace, is_kept: Mask, loss: QuadraticLoss, evaluate_loss: LossCallback | None
) -> tuple[Floats, float]:
    """Return the coefficients and loss of a subset, by damped Newton steps for a GLM."""

    def minimize_quadratic(quadratic: QuadraticLoss) -> Floats:
        point = np.zeros(space.problem.column_count)
        if is_kept.any():
            point = _fit_subset(space, space.build_objective(quadratic), is_kept)
        return space.to_coefficients(point, quadratic)

    coefficients = minimize_quadratic(loss)
    if evaluate_loss is None:
        return coefficients, loss.compute_value(coefficients)
    current = evaluate_loss(coefficients)
    tolerance = _NEWTON_TOLERANCE * abs(current.value - loss.value)
    step_size = 1.0
    for _ in range(_MAX_NEWTON_STEPS):
        coefficients = minimize_quadratic(current)
        if current.value - current.compute_value(coefficients) <= tolerance:
            break
        step = coefficients - current.coefficients
        trial = evaluate_loss(current.coefficients + step_size * step)
        if trial.value < current.value:
            current = trial
            step_size = 1.0
        else:
            step_size /= 3
    return current.coefficients, current.value


def _has_corner_proxy(problem: RepairProblem, point: Floats) -> bool:
    """Return whether the terms that covary with an attribute in one direction form a proxy."""
    covariances = (problem.attribute_covariances * point) @ problem.membership
    min_variance = problem.delta * float(point @ problem.covariance @ point)
    for direction in problem.directions:
        aligned = np.maximum(SIGNS[direction] * covariances, 0.0) * ~problem.is_exempt
        components = np.sign(aligned) @ problem.membership.T * point
        variances = (components @ problem.covariance * components).sum(axis=1)
        is_associated = aligned.sum(axis=1) ** 2 > problem.epsilons * variances
        if (is_associated & (variances > min_variance)).any():
            return True
    return False


def _is_rejected(problem: RepairProblem, point: Floats) -> bool:
    """Return True for a model with a known proxy. False leaves the verdict to the exact search."""
    return _has_corner_proxy(problem, point) or screen_conditions(problem, point) is None


def _is_certified(problem: RepairProblem, point: Floats) -> bool:
    """Unlike the exact search, this takes a bounded time on many terms."""
    return not _has_corner_proxy(problem, point) and bool(find_certificate(problem, point))


def _enumerate_subsets(space: WhitenedSpace, objective: WhitenedObjective) -> Iterator[Mask]:
    """Yield the subsets that are not rejected, in order of increasing loss.

    Dropping a term cannot reduce the loss, so a best-first search visits them in that order.
    """
    term_count = len(space.term_indices)
    queue: list[tuple[float, tuple[int, ...], Mask, Floats]] = []

    def push_subset(dropped: tuple[int, ...]) -> None:
        is_kept = np.ones(term_count, dtype=np.bool_)
        is_kept[list(dropped)] = False
        point = _fit_subset(space, objective, is_kept)
        # Subsets of collinear terms tie but for rounding, which must not decide their order.
        value = float(f"{-objective.linear @ point:.10e}")
        heapq.heappush(queue, (value, dropped, is_kept, point))

    push_subset(())
    while queue:
        _, dropped, is_kept, point = heapq.heappop(queue)
        if not _is_rejected(space.problem, point):
            yield is_kept
        for index in range(dropped[-1] + 1 if dropped else 0, term_count):
            push_subset((*dropped, index))


def _select_greedily(space: WhitenedSpace, objective: WhitenedObjective) -> Iterator[Mask]:
    """Yield subsets from backward elimination and forward selection, the best first."""
    problem = space.problem
    candidates = []
    for start in (_eliminate_terms(space, objective), np.zeros(len(problem.spans), np.bool_)):
        is_kept = start
        candidates.append(is_kept)
        remaining_fits = _MAX_FORWARD_FITS
        while remaining_fits > 0:
            for index in _rank_additions(space, objective, is_kept)[:remaining_fits]:
                remaining_fits -= 1
                larger = is_kept | (np.arange(len(is_kept)) == index)
                point = _fit_subset(space, objective, larger)
                if _is_certified(problem, point):
                    is_kept = larger
                    candidates.append(is_kept)
                    break
            else:
                break
    yield from sorted(
        candidates, key=lambda mask: objective.compute_value(_fit_subset(space, objective, mask))
    )


def _eliminate_terms(space: WhitenedSpace, objective: WhitenedObjective) -> Mask:
    """Drop the term of most protected covariance per unit of loss, until there is no proxy."""
    problem = space.problem
    is_kept = np.ones(len(problem.spans), dtype=np.bool_)
    inverse = objective.inverse_factor.T @ objective.inverse_factor
    point = objective.minimizer
    while is_kept.any():
        fitted = _fit_subset(space, objective, is_kept) if len(space.sign_rows) else point
        if _is_certified(problem, fitted):
            break
        covariances = (problem.attribute_covariances * fitted) @ problem.membership
        benefits = (np.abs(covariances) / np.sqrt(problem.epsilons)[:, None]).sum(axis=0)
        scores = np.full(len(is_kept), -1.0)
        for index in np.flatnonzero(is_kept).tolist():
            span = problem.spans[index]
            cost = point[span] @ lapack.dposv(inverse[span, span], point[span])[1]
            scores[index] = benefits[index] / max(cost, 1e-100)
        index = int(scores.argmax())
        span = problem.spans[index]
        update = np.linalg.solve(inverse[span, span], inverse[span]).T
        is_kept[index] = False
        point = (point - update @ point[span]) * (problem.membership @ is_kept)
        inverse = inverse - update @ inverse[span]
    return is_kept


def _rank_additions(space: WhitenedSpace, objective: WhitenedObjective, is_kept: Mask) -> list[int]:
    """Return the dropped terms by decreasing norm of the loss gradient."""
    gradient = objective.hessian @ _fit_subset(space, objective, is_kept) - objective.linear
    order = np.argsort(-(gradient**2) @ space.problem.membership, kind="stable")
    return [index for index in order.tolist() if not is_kept[index]]
