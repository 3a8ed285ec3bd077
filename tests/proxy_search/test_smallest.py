from itertools import combinations

import numpy as np
import pytest

from fairlab.proxy_search import smallest
from fairlab.proxy_search.cone import AssociationCone
from fairlab.proxy_search.threshold import ThresholdSearch
from tests.proxy_search.oracle import draw_problem, solve_by_edges, solve_by_local_search


def draw_cases(term_count):
    """Yield problems that have a proxy, with their thresholds and their strongest proxy."""
    for seed in range(36):
        samples = draw_problem(seed, term_count)
        cone = AssociationCone.from_problem(samples.problem)
        epsilon = (0.3, 0.6, 0.9)[seed // 6 % 3] * cone.max_association
        bounds = ThresholdSearch(cone, epsilon).get_bounds()
        if bounds.lower > 1e-6:
            yield samples, epsilon, (0.2, 0.97)[seed // 18] * bounds.lower, bounds.alpha


def find_checked_proxy(samples, epsilon, delta, known):
    allowed = np.ones(len(known), bool)
    result = smallest.find_smallest_proxy(samples.problem, allowed, epsilon, delta, known)
    correlation, influence = samples.measure_component(result.alpha)
    assert correlation > 0 and correlation**2 >= epsilon and influence >= delta
    assert (result.association, result.influence) == pytest.approx((correlation**2, influence))
    return result


def test_no_smaller_subset_holds_a_proxy():
    sizes = set()
    for samples, epsilon, delta, known in draw_cases(6):
        result = find_checked_proxy(samples, epsilon, delta, known)
        assert result.is_minimal
        size = np.count_nonzero(result.alpha)
        sizes.add(size)
        for subset in combinations(range(6), size - 1) if size > 1 else ():
            problem = samples.problem.restrict_terms(np.isin(range(6), subset))
            assert solve_by_edges(problem, epsilon) < delta
            cone = AssociationCone.from_problem(problem)
            if cone.max_association > epsilon:
                assert solve_by_local_search(problem, epsilon, cone.anchor) < delta
    assert {1, 2, 3, 4} <= sizes


@pytest.mark.parametrize("limit", ["_MAX_SUBSETS", "_MAX_EXACT_SEARCHES"])
def test_limited_search_returns_a_proxy_and_claims_minimality_only_if_true(monkeypatch, limit):
    cases = list(draw_cases(8))
    minimal_sizes = [np.count_nonzero(find_checked_proxy(*case).alpha) for case in cases]
    monkeypatch.setattr(smallest, limit, 0)
    results = [find_checked_proxy(*case) for case in cases]
    assert not all(result.is_minimal for result in results)
    for result, minimal_size in zip(results, minimal_sizes, strict=True):
        assert not result.is_minimal or np.count_nonzero(result.alpha) == minimal_size
