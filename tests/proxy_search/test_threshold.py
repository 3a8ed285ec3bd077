import time
from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from cvxopt import solvers
from scipy.optimize import nnls

from fairlab.proxy_search import cone as cone_module
from fairlab.proxy_search.cone import AssociationCone
from fairlab.proxy_search.problem import OPTIMALITY_GAP, SearchProblem
from fairlab.proxy_search.threshold import ThresholdSearch, advance_searches, compute_curve
from tests.proxy_search.oracle import draw_problem, solve_by_edges, solve_by_local_search


def solve_threshold(cone, epsilon, method="exact"):
    search = ThresholdSearch(cone, epsilon, method)
    advance_searches([search], np.inf)
    return search.get_bounds()


def draw_cone_cases(seeds):
    """Problems with a threshold between the aligned corner's association and the greatest."""
    for seed in seeds:
        samples = draw_problem(seed, 3 + seed % 10)
        cone = AssociationCone.from_problem(samples.problem)
        corner_association = cone.problem.compute_association(cone.problem.aligned_corner)
        if cone.max_association > corner_association + 1e-3:
            yield (
                samples,
                cone,
                corner_association
                + (0.1, 0.5, 0.9, 0.99, 0.3)[seed % 5]
                * (cone.max_association - corner_association),
            )


def test_max_association_equals_nnls_r_squared():
    for seed in range(60):
        terms, z = samples = draw_problem(seed, 7)
        z = (z - z.mean()) / np.linalg.norm(z - z.mean())
        residual = nnls((terms - terms.mean(axis=0)) / terms.std(axis=0), z)[1]
        cone = AssociationCone.from_problem(samples.problem)
        assert cone.max_association == pytest.approx(1 - residual**2, abs=1e-9)
        if cone.max_association < 0.99:
            bounds = solve_threshold(cone, cone.max_association + 1e-4)
            assert (bounds.lower, bounds.upper) == (0, 0)


def test_cone_program_certifies_optimum():
    for samples, cone, epsilon in draw_cone_cases(range(200)):
        bounds = solve_threshold(cone, epsilon)
        correlation, influence = samples.measure_component(bounds.alpha)
        assert correlation > 0 and correlation**2 >= epsilon
        assert influence == pytest.approx(bounds.lower, rel=1e-8)
        assert bounds.is_within_gap(OPTIMALITY_GAP)
        local_optimum = solve_by_local_search(cone.problem, epsilon, cone.anchor)
        assert bounds.upper >= max(local_optimum, solve_by_edges(cone.problem, epsilon)) * (
            1 - 1e-9
        )


def test_the_approximate_method_agrees_with_another_solver():
    for seed in range(0, 48, 6):
        terms, z = samples = draw_problem(seed, 8)
        cone = AssociationCone.from_problem(samples.problem)
        epsilon = 0.7 * cone.max_association
        alpha = cp.Variable(8)
        terms = (terms - terms.mean(axis=0)) / terms.sum(axis=1).std()
        z = z - z.mean()
        cone_constraint = np.sqrt(epsilon) * cp.norm(
            terms @ alpha
        ) <= z @ terms @ alpha / np.linalg.norm(z)
        program = cp.Problem(
            cp.Maximize(terms.std(axis=0) @ alpha), [cone_constraint, alpha >= 0, alpha <= 1]
        )
        bounds = solve_threshold(cone, epsilon, "approx")
        assert bounds.upper == pytest.approx(program.solve(cp.CLARABEL) ** 2, rel=1e-6)
        assert bounds.lower == pytest.approx(samples.measure_component(alpha.value)[1], rel=1e-3)


@pytest.mark.parametrize("fault", ["raises", "stops early"])
def test_bounds_hold_when_cvxopt_fails(monkeypatch, fault):
    cases = [(*case, solve_threshold(*case[1:]).lower) for case in draw_cone_cases(range(30))]
    conelp = solvers.conelp

    def failing_conelp(*problem, options, **keywords):
        if fault == "raises":
            raise ValueError("domain error")
        return conelp(*problem, options=options | {"maxiters": 2}, **keywords)

    monkeypatch.setattr(solvers, "conelp", failing_conelp)
    for samples, cone, epsilon, expected in cases:
        bounds = solve_threshold(cone, epsilon)
        assert samples.measure_component(bounds.alpha)[0] ** 2 >= epsilon
        assert bounds.upper >= expected


def test_a_term_unrelated_to_the_attribute_is_taken_until_the_cone_binds():
    cone = AssociationCone.from_problem(SearchProblem(np.diag([0.2, 0.8]), np.array([0.4, 0.0])))
    bounds = solve_threshold(cone, 0.4)
    assert bounds.alpha == pytest.approx([1, 0.5])
    assert bounds.upper == pytest.approx(0.4)


def test_zero_threshold_constrains_only_direction():
    for seed in range(0, 120, 6):
        problem = draw_problem(seed + 1, 8).problem
        corners = np.array(list(product((0.0, 1.0), repeat=8)))
        aligned_corners = corners[corners @ problem.protected_covariance > 0]
        bounds = solve_threshold(AssociationCone.from_problem(problem), 0.0)
        assert bounds.upper >= max(map(problem.compute_influence, aligned_corners), default=0.0)
        assert bounds.lower == pytest.approx(solve_by_edges(problem, 1e-12), rel=OPTIMALITY_GAP)
        assert bounds.is_within_gap(OPTIMALITY_GAP)


def test_each_point_of_a_curve_equals_its_own_search():
    for seed in range(6):
        cone = AssociationCone.from_problem(draw_problem(seed, 20).problem)
        thresholds = np.linspace(0.02, 0.98, 12) * cone.max_association
        points = compute_curve(cone, thresholds, "exact", np.inf, {})
        for epsilon, point in zip(thresholds, points, strict=True):
            assert point.is_within_gap(OPTIMALITY_GAP) and cone.problem.is_feasible(
                point.alpha, epsilon
            )
            assert point.lower == pytest.approx(
                solve_threshold(cone, epsilon).lower, rel=OPTIMALITY_GAP
            )


def test_wide_model_returns_proxy_and_bound_after_deadline():
    samples = draw_problem(1, 500)
    cone = AssociationCone.from_problem(samples.problem)
    for epsilon in (0.05, 0.99 * cone.max_association):
        search = ThresholdSearch(cone, epsilon, deadline=time.monotonic())
        advance_searches([search], time.monotonic())
        bounds = search.get_bounds()
        correlation, influence = samples.measure_component(bounds.alpha)
        assert correlation**2 >= epsilon
        assert 0 < influence < bounds.upper < np.inf


@pytest.mark.parametrize("seed", range(6))
def test_interruptible_fit_agrees_with_active_set_fit(monkeypatch, seed):
    problem = draw_problem(seed, 40).problem
    expected = AssociationCone.from_problem(problem)
    monkeypatch.setattr(cone_module, "MAX_ACTIVE_SET_TERMS", 0)
    assert AssociationCone.from_problem(problem).max_association == pytest.approx(
        expected.max_association, abs=1e-6
    )
    interrupted = AssociationCone.from_problem(problem, time.monotonic())
    assert interrupted.max_association < expected.max_association
    for epsilon in (0.3 * expected.max_association, 0.99 * expected.max_association):
        assert (
            solve_threshold(interrupted, epsilon).upper >= solve_threshold(expected, epsilon).lower
        )
