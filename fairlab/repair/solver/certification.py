"""Find a certificate for a given model."""

import math

import numpy as np
from scipy.linalg import block_diag

from fairlab.core.arrays import Floats
from fairlab.optimize.sdp import maximize_quadratic
from fairlab.proxy_search.local_search import evaluate_objective, run_local_search
from fairlab.proxy_search.problem import SearchProblem
from fairlab.repair.solver.certificate import (
    Certificate,
    ConditionProof,
    LinearBound,
    SemidefiniteBound,
    build_inequalities,
    build_search_problem,
)
from fairlab.repair.solver.ellipsoid import maximize_covariance
from fairlab.repair.solver.problem import ProxyCondition, RepairProblem

_MAX_CUT_ROUNDS = 12
_MAX_NEW_CUTS = 150


def find_certificate(problem: RepairProblem, coefficients: Floats) -> Certificate | None:
    """Return a certificate that the model has no proxy, or None if none was found.

    None does not prove that a proxy exists: the semidefinite bound is a relaxation.
    """
    terms = problem.compute_term_covariance(coefficients)
    exempt_components = problem.find_exempt_components(terms)
    if terms.score_std == 0:
        return Certificate((), exempt_components)
    proofs = []
    for condition in problem.list_conditions(terms, exempt_components):
        search = build_search_problem(terms, condition)
        bound = _find_bound(search, condition.epsilon, problem.delta)
        if bound is None:
            return None
        proofs.append(ConditionProof(condition, bound))
    return Certificate(tuple(proofs), exempt_components)


def screen_conditions(problem: RepairProblem, coefficients: Floats) -> list[ProxyCondition] | None:
    """Return the conditions that a `LinearBound` leaves open, or None if it finds a proxy."""
    terms = problem.compute_term_covariance(coefficients)
    if terms.score_std == 0:
        return []
    open_conditions = []
    for condition in problem.list_conditions(terms, problem.find_exempt_components(terms)):
        search = build_search_problem(terms, condition)
        alpha, multiplier = solve_linear_bound(search, problem.delta)
        if LinearBound(multiplier * alpha).is_valid(search, condition.epsilon, problem.delta):
            continue
        if multiplier > 0 and search.is_feasible(alpha, condition.epsilon):
            return None
        open_conditions.append(condition)
    return open_conditions


def solve_linear_bound(
    search: SearchProblem, delta: float, start: Floats | None = None
) -> tuple[Floats, float]:
    """Return ``α`` and ``μ`` of `maximize_covariance`; the best `LinearBound` is ``μα``."""
    active = search.gram.diagonal() > 1e-30
    varying = search.restrict_terms(active)
    alpha = np.zeros(len(active))
    alpha[active], multiplier = maximize_covariance(
        varying.gram, varying.protected_covariance, delta, None if start is None else start[active]
    )
    return alpha, multiplier


def _find_bound(
    search: SearchProblem, epsilon: float, delta: float
) -> LinearBound | SemidefiniteBound | None:
    alpha, multiplier = solve_linear_bound(search, delta)
    bound = LinearBound(multiplier * alpha)
    if bound.is_valid(search, epsilon, delta):
        return bound
    if multiplier > 0:  # α'Qα = δ, so the linear bound is tight and α is a proxy
        return None
    if evaluate_objective(search, epsilon, run_local_search(search, epsilon, alpha)) >= delta:
        return None
    return _find_semidefinite_bound(search, epsilon, delta)


def _find_semidefinite_bound(
    search: SearchProblem, epsilon: float, delta: float
) -> SemidefiniteBound | None:
    """Solve the relaxation in ``x = 2α − 1``, adding violated products of inequalities."""
    size = len(search.gram)
    to_alpha = np.eye(size + 1) / 2
    to_alpha[:, 0] = 0.5
    to_alpha[0, 0] = 1.0
    forms = build_inequalities(search.protected_covariance, epsilon, delta) @ to_alpha
    scales = 1 / np.abs(forms).max(axis=1)
    forms *= scales[:, None]
    objective = to_alpha.T @ block_diag(0.0, search.gram) @ to_alpha
    sides = np.arange(2 * size)
    pairs = np.vstack(
        [
            np.column_stack([sides[:size], sides[size:]]),
            np.column_stack([sides, np.full(2 * size, 2 * size)]),
        ]
    )
    for _ in range(_MAX_CUT_ROUNDS):
        solution = maximize_quadratic(objective, forms, pairs, delta, math.inf)
        multipliers = np.zeros((len(forms), len(forms)))
        multipliers[pairs[:, 0], pairs[:, 1]] = solution.weights
        bound = SemidefiniteBound(multipliers * np.outer(scales, scales) / 2)
        if bound.is_valid(search, epsilon, delta):
            return bound
        violations = np.triu(-forms @ solution.moments @ forms.T, 1)
        violations[pairs[:, 0], pairs[:, 1]] = 0.0
        indices = np.argsort(-violations, axis=None, kind="stable")[:_MAX_NEW_CUTS]
        indices = indices[violations.flat[indices] > 1e-9]
        if not len(indices):
            break
        pairs = np.vstack([pairs, np.column_stack(np.unravel_index(indices, violations.shape))])
    return None
