"""A work budget limits the tightening of bounds, and never a verdict."""

from dataclasses import replace

import numpy as np
import pytest
from cvxopt import matrix, misc
from numpy.testing import assert_allclose

from fairlab.optimize.box_cone import build_kkt_factorizer
from fairlab.proxy_search import search
from fairlab.proxy_search.search import SearchOptions, search_proxies
from fairlab.proxy_search.terms import TermCovariance

TERM_COUNT = 24


def make_terms(seed):
    random = np.random.default_rng(seed)
    groups = random.normal(size=(400, 2))
    inputs = random.normal(size=(400, TERM_COUNT)) + np.outer(
        random.normal(size=400), random.normal(size=TERM_COUNT)
    )
    inputs += groups @ random.normal(0, 0.3, (2, TERM_COUNT))
    spans = [slice(index, index + 1) for index in range(TERM_COUNT)]
    covariance = np.cov(np.column_stack([inputs, groups]).T)
    return TermCovariance.from_joint_covariance(
        covariance, 2, random.normal(size=TERM_COUNT), spans
    )


def run_search(terms, options):
    return search_proxies(terms, np.zeros(TERM_COUNT, bool), [[0.02]] * 2, 400, options)


@pytest.mark.parametrize("work", [0.0, 0.007])
@pytest.mark.parametrize("seed", range(3))
def test_small_budget_keeps_verdicts_and_valid_bounds(monkeypatch, seed, work):
    terms = make_terms(seed)
    options = SearchOptions(compute_curves=True)
    exact = run_search(terms, options)
    assert all(case.reported_component.optimal for case in exact.cases)
    # A δ just above the weakest optimum needs branching to be decided.
    delta = 1.001 * min(case.reported_component.influence for case in exact.cases)
    monkeypatch.setattr(search, "_THRESHOLD_WORK", work)
    monkeypatch.setattr(search, "_CURVE_BOUND_WORK", 0.0)
    limited = run_search(terms, replace(options, delta=delta, has_work_budget=True))
    assert not limited.timed_out
    pairs = [
        pair
        for key, curve in exact.curves.items()
        for pair in zip(limited.curves[key], curve, strict=True)
    ]
    for actual, expected in zip(limited.cases, exact.cases, strict=True):
        assert actual.verdict == expected.reported_component.get_verdict(delta)
        pairs.append((actual.reported_component, expected.reported_component))
    assert not all(actual.optimal for actual, _ in pairs)
    for actual, expected in pairs:
        assert actual.association >= actual.threshold
        assert actual.influence <= expected.upper
        assert actual.upper >= expected.influence * (1 - 1e-12)


def test_kkt_solution_matches_cvxopt():
    random = np.random.default_rng(0)
    constraints = np.vstack([-np.eye(4), np.diag(random.random(4)), random.normal(size=(5, 4))])
    dims = {"l": 8, "q": [5], "s": []}
    slack, dual = (matrix(np.r_[random.random(8), 4, random.normal(size=4)]) for _ in range(2))
    scaling = misc.compute_scaling(slack, dual, matrix(0.0, (13, 1)), dims)
    right_side = random.normal(size=17)
    solutions = []
    for factorize in (
        build_kkt_factorizer(constraints),
        misc.kkt_chol(matrix(constraints), dims, matrix(0.0, (0, 4))),
    ):
        x, z = matrix(right_side[:4]), matrix(right_side[4:])
        factorize(scaling)(x, matrix(0.0, (0, 1)), z)
        solutions.append(np.r_[np.ravel(x), np.ravel(z)])
    assert_allclose(*solutions, rtol=1e-9)
