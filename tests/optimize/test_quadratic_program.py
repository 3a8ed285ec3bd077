import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear

from fairlab.optimize.least_squares import QuadraticObjective, solve_least_squares
from fairlab.optimize.quadratic_program import FeasibleRegion, solve_quadratic_program


def make_centered_data(seed):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(40, 6)) @ rng.normal(size=(6, 6))
    return data - data.mean(axis=0)


def build_objective(data):
    return QuadraticObjective.from_covariance(data.T @ data / len(data), data.std(axis=0))


@pytest.mark.parametrize("seed", range(10))
def test_box_constrained_solution_matches_scipy(seed):
    data = make_centered_data(seed)
    region = FeasibleRegion(np.full(5, -0.2), np.full(5, 0.4))
    result = solve_quadratic_program(build_objective(data), np.zeros(5), region)
    assert result.converged
    expected = lsq_linear(data[:, :-1], data[:, -1], (-0.2, 0.4), method="bvls").x
    assert_allclose(result.coefficients, expected, atol=1e-9)


def test_least_squares_has_minimum_standardized_norm_under_collinearity():
    data = make_centered_data(0)
    data[:, 1] = 1000 * data[:, 0]
    design = data[:, :-1]
    solution = solve_least_squares(build_objective(data))
    expected = np.linalg.lstsq(design / design.std(axis=0), data[:, -1])[0] / design.std(axis=0)
    assert_allclose(solution.coefficients, expected)
    assert_allclose(abs(solution.null_space.T), [[0.5**0.5, 0.5**0.5, 0, 0, 0]], atol=1e-9)


@pytest.mark.parametrize("is_singular", [False, True])
def test_wide_elimination_equals_minimum_norm_solution(is_singular):
    rng = np.random.default_rng(0)
    design = rng.normal(size=(300, 80)) / np.sqrt(300)
    if is_singular:
        design[:, 1] = design[:, 0]
    y = rng.normal(size=300)
    objective = QuadraticObjective(design.T @ design, design.T @ y, np.ones(80), np.ones(80, bool))
    reduced = objective.eliminate_variables(np.zeros(80), np.zeros(0, int), np.arange(80))
    expected = np.linalg.lstsq(design, y, rcond=None)[0]
    assert_allclose(reduced.back_substitute(np.zeros(0)), expected, atol=1e-10)


def test_wide_least_squares_matches_eigendecomposition():
    rng = np.random.default_rng(0)
    levels = np.eye(320)[rng.integers(1, 320, 3000)]  # level 0 has no rows
    data = np.c_[levels, rng.normal(size=(3000, 3))]
    objective = build_objective(data)
    solution = solve_least_squares(objective, [slice(0, 320), slice(320, 322)])
    assert not solution.null_space.size
    assert_allclose(solution.coefficients, solve_least_squares(objective).coefficients, atol=1e-10)
