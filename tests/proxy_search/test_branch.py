import time

import numpy as np
import pytest

from fairlab.optimize import sdp
from fairlab.proxy_search import branch
from fairlab.proxy_search.branch import BranchAndBound
from fairlab.proxy_search.problem import OPTIMALITY_GAP
from tests.proxy_search.oracle import draw_problem, solve_by_edges


def draw_case(seed, size):
    """Return a problem whose aligned corner is feasible, so that it needs branch and bound."""
    samples = draw_problem(seed, size)
    problem = samples.problem
    if not (problem.protected_covariance > 1e-9).any():
        samples = samples._replace(z=-samples.z)
        problem = samples.problem
    share = (0.95, 0.75, 0.5, 0.1, 1e-5)[seed % 5]
    return samples, problem, share * problem.compute_association(problem.aligned_corner)


def run_to_completion(tree, deadline=np.inf, steps=500):
    for _ in range(steps):
        if tree.is_open:
            tree.expand_node(deadline)
    return tree.get_bounds()


def assert_encloses(bounds, expected, samples, epsilon):
    correlation, influence = samples.measure_component(bounds.alpha)
    assert bounds.alpha.min() >= 0 and bounds.alpha.max() <= 1
    assert correlation > 0 and correlation**2 >= epsilon
    assert influence == pytest.approx(bounds.lower, rel=1e-9)
    assert bounds.lower <= expected * (1 + 1e-8)
    assert bounds.upper >= expected * (1 - 1e-9)


@pytest.mark.parametrize("max_enumerated_sides", [0, 4, 15])
def test_agrees_with_enumeration(max_enumerated_sides):
    for seed in range(300):
        samples, problem, epsilon = draw_case(seed, 2 + seed % 11)
        bounds = run_to_completion(
            BranchAndBound(problem, epsilon, max_enumerated_sides=max_enumerated_sides)
        )
        assert_encloses(bounds, solve_by_edges(problem, epsilon), samples, epsilon)
        assert bounds.is_within_gap(OPTIMALITY_GAP), seed


def test_bounds_hold_without_good_incumbents(monkeypatch):
    """Local search nearly always finds the optimum first, which would hide a wrong cut."""
    monkeypatch.setattr(
        branch, "run_local_search", lambda problem, *arguments: problem.aligned_corner
    )
    for seed in range(120):
        samples, problem, epsilon = draw_case(seed, 5 + seed % 7)
        expected = solve_by_edges(problem, epsilon)
        tree = BranchAndBound(problem, epsilon, max_enumerated_sides=1)
        for _ in range(12):
            assert_encloses(run_to_completion(tree, steps=1), expected, samples, epsilon)


def test_bounds_hold_for_arbitrary_dual_weights(monkeypatch):
    random = np.random.default_rng(0)

    def take_random_step(products, primal, surplus, weights, slack, gap):
        return primal, surplus, weights * random.uniform(-0.2, 1.1, len(weights))

    monkeypatch.setattr(sdp, "_take_step", take_random_step)
    monkeypatch.setattr(
        branch, "run_local_search", lambda problem, *arguments: problem.aligned_corner
    )
    for seed in range(60):
        samples, problem, epsilon = draw_case(seed, 8)
        bounds = run_to_completion(
            BranchAndBound(problem, epsilon, max_enumerated_sides=2), steps=10
        )
        assert_encloses(bounds, solve_by_edges(problem, epsilon), samples, epsilon)


def test_bounds_hold_after_the_deadline():
    for seed in range(30):
        samples, problem, epsilon = draw_case(seed, 12)
        bounds = run_to_completion(
            BranchAndBound(problem, epsilon, max_enumerated_sides=0), time.monotonic(), steps=2
        )
        assert_encloses(bounds, solve_by_edges(problem, epsilon), samples, epsilon)


def test_a_box_too_large_to_relax_keeps_its_first_bounds(monkeypatch):
    monkeypatch.setattr(branch, "_MAX_RELAXED_SIDES", 5)
    samples, problem, epsilon = draw_case(3, 10)
    tree = BranchAndBound(problem, epsilon, max_enumerated_sides=0)
    assert not tree.is_open
    assert not tree.get_bounds().is_within_gap(OPTIMALITY_GAP)
    assert_encloses(tree.get_bounds(), solve_by_edges(problem, epsilon), samples, epsilon)
