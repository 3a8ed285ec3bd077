import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import train_test_split

from fairlab.classifier.ranking import ModelRanking
from fairlab.classifier.selection import SelectionSettings, select_models
from fairlab.glm import newton
from fairlab.glm.path import solve_path
from fairlab.glm.problem import PenaltyGrid
from fairlab.optimize.quadratic_program import solve_box_qp
from fairlab.stats.holdout import split_indices

quick = settings(max_examples=25, deadline=None, derandomize=True)


def build_penalty_matrix(design, y, group, is_enabled):
    reference = np.bincount(group).argmax()
    masks = itertools.compress([y == 0, y == 1, y >= 0], is_enabled)
    return np.array(
        [
            design[mask & (group == g)].mean(0) - design[mask & (group == reference)].mean(0)
            for mask in masks
            for g in set(group) - {reference}
        ]
    )


def evaluate_objective(w, x, y, group, setting, is_enabled=(True, True, False)):
    squared, weight, gamma = setting
    design = np.c_[x, np.ones(len(x))]
    gaps = np.abs(build_penalty_matrix(design, y, group, is_enabled) @ w) ** (1 + squared)
    return np.logaddexp(0, (1 - 2 * y) * (design @ w)).sum() + weight * gaps.sum() + gamma * w @ w


def solve_with_cvxpy(x, y, group, setting, is_enabled):
    import cvxpy as cp

    squared, weight, gamma = setting
    design = np.c_[x, np.ones(len(x))]
    w = cp.Variable(design.shape[1])
    gaps = build_penalty_matrix(design, y, group, is_enabled) @ w
    penalty = cp.sum_squares(gaps) if squared else cp.norm1(gaps)
    loss = cp.sum(cp.logistic(cp.multiply(1 - 2 * y, design @ w)))
    cp.Problem(cp.Minimize(loss + weight * penalty + gamma * cp.sum_squares(w))).solve("CLARABEL")
    return w.value


@pytest.mark.parametrize(
    ("columns", "groups", "is_enabled"),
    [
        (4, 2, (True, True, False)),
        (3, 2, (False, True, False)),
        (5, 3, (True, True, True)),
        (2, 6, (True, True, True)),  # more penalty rows than columns
        (40, 2, (True, True, False)),  # wide enough for BFGS updates
        (70, 3, (True, True, False)),  # and for a shared inverse
    ],
)
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_objective_is_no_worse_than_an_independent_solver(
    make_arrays, make_problem, columns, groups, is_enabled
):
    x, y, group = make_arrays(columns, max(240, 6 * columns), columns, groups)
    cases = [(0, 0, 0.5), (0, 2, 0), (0, 15, 3), (0, 500, 0.1), (1, 5, 0), (1, 500, 2)]
    case = make_problem(x, y, group, is_enabled=is_enabled)
    solution = solve_path(case.problem, PenaltyGrid.from_broadcast(*np.transpose(cases)))
    assert solution.converged.all()
    for setting, w in zip(cases, case.unscale(solution.coefficients), strict=True):
        expected = evaluate_objective(
            solve_with_cvxpy(x, y, group, setting, is_enabled), x, y, group, setting, is_enabled
        )
        assert (
            expected * (1 - 1e-5)
            <= evaluate_objective(w, x, y, group, setting, is_enabled)
            <= expected * (1 + 1e-9)
        )


@quick
@given(st.integers(0, 10_000), st.integers(1, 6), st.integers(2, 5), st.floats(0, 4))
def test_solution_is_local_minimum(make_arrays, make_problem, seed, columns, groups, spread):
    x, y, group = make_arrays(seed, 120, columns, groups)
    rng = np.random.default_rng(seed)
    scales = 10 ** rng.uniform(-spread, spread, columns)
    x = x * scales
    cases = [(k, 10 ** rng.uniform(-2, 4), rng.choice([0, 0.01, 10])) for k in (0, 0, 1)]
    case = make_problem(x, y, group)
    solution = solve_path(case.problem, PenaltyGrid.from_broadcast(*np.transpose(cases)))
    assert solution.converged.all()
    for setting, w in zip(cases, case.unscale(solution.coefficients), strict=True):
        minimum = evaluate_objective(w, x, y, group, setting)
        for step in rng.normal(size=(6, columns + 1)) / np.append(scales, 1) * 1e-4:
            assert evaluate_objective(w + step, x, y, group, setting) >= minimum * (1 - 1e-10)


def test_batched_grid_matches_single_fits(make_arrays, make_problem):
    problem = make_problem(*make_arrays(1)).problem
    weights = np.linspace(0, 120, 13)[:, None]
    grid = PenaltyGrid.from_broadcast(np.array([0, 1])[:, None, None], weights, [0, 2, 40])
    together = solve_path(problem, grid).coefficients
    for index in range(0, len(grid), 5):
        alone = solve_path(problem, grid[[index]]).coefficients[0]
        np.testing.assert_allclose(together[index], alone, atol=1e-9)
    assert (together[36] == together[33]).all(), "heavy abs fits coincide"


GRID = PenaltyGrid.from_broadcast([[0], [1]], [0, 5, 300], 0.0)


def test_integer_weights_equal_repeated_rows(make_arrays, make_problem):
    x, y, group = make_arrays(2)
    counts = np.random.default_rng(0).integers(1, 4, len(y))
    weighted = make_problem(x, y, group, counts.astype(float))
    repeated = make_problem(*(np.repeat(a, counts, axis=0) for a in (x, y, group)))
    assert repeated.data.stored_row_count == len(y)
    one, other = (p.unscale(solve_path(p.problem, GRID).coefficients) for p in (weighted, repeated))
    np.testing.assert_allclose(one, other, atol=1e-9)


def test_solution_is_invariant_to_blocks_and_subsample(make_arrays, make_problem):
    x, y, group = make_arrays(3, 40_000)
    whole, partitioned = (
        make_problem(x, y, group, exact_basis=False),
        make_problem(x, y, group, block_count=3),
    )
    assert whole.problem.subsample is not None
    plain = replace(make_problem(x, y, group).problem, subsample=None)
    expected = solve_path(plain, GRID).coefficients
    for problem in (whole.problem, partitioned.problem):
        np.testing.assert_allclose(solve_path(problem, GRID).coefficients, expected, atol=1e-9)


@pytest.mark.parametrize("rare_count", [0, 3, 40])
def test_corrected_subsample_leads_to_the_same_solution(
    make_arrays, make_problem, rare_count, monkeypatch
):
    monkeypatch.setattr("fairlab.glm.path._MIN_CORRECTED_STRIDE", 4)
    x, y, group = make_arrays(5, 80_000)
    is_rare = np.random.default_rng(rare_count).permutation(len(y)) < rare_count
    problem = make_problem(np.c_[x, is_rare], y, group).problem
    grid = PenaltyGrid.from_broadcast([[False], [True]], [0, 80, 800, 8_000, 40_000, 80_000], 0.5)
    expected = solve_path(replace(problem, subsample=None), grid)
    actual = solve_path(problem, grid)
    assert actual.converged.all()
    np.testing.assert_allclose(actual.coefficients, expected.coefficients, atol=1e-8)


def test_correction_removes_most_sampling_error_of_a_subsample(make_arrays, make_problem):
    problem = make_problem(*make_arrays(5, 80_000, 12)).problem
    grid = PenaltyGrid.from_broadcast(True, [0, 80_000], 0.5)
    exact = solve_path(problem, grid).points
    plain = solve_path(replace(problem, data=problem.subsample, subsample=None), grid).points
    corrected = solve_path(problem.correct_subsample(plain[0]), grid).points
    errors = [np.linalg.norm(points - exact, axis=1) for points in (plain, corrected)]
    assert (errors[1] < errors[0] / 4).all()


def test_subsample_is_not_corrected_for_nearly_separable_rows(make_arrays, make_problem):
    x, y, group = make_arrays(5, 40_000)
    problem = make_problem(
        np.c_[x, 5 * y + np.random.default_rng(0).normal(size=len(y))], y, group
    ).problem
    baseline = solve_path(problem, PenaltyGrid.from_broadcast(False, 0.0, 0.5))
    assert problem.correct_subsample(baseline.points[0]) is None


def test_singular_design_gives_minimum_norm_solution(make_arrays, make_problem):
    x, y, group = make_arrays(4)
    wide = np.c_[x, 2 * x[:, 0], np.full(len(y), 3.0)]
    plain, singular = make_problem(x, y, group), make_problem(wide, y, group)
    solution = solve_path(singular.problem, GRID)
    assert solution.converged.all() and not solution.separated.any()
    w = plain.unscale(solve_path(plain.problem, GRID).coefficients)
    expected = np.c_[w[:, 0] / 5, w[:, 1:4], 2 * w[:, 0] / 5, 3 * w[:, 4] / 10, w[:, 4] / 10]
    np.testing.assert_allclose(singular.unscale(solution.coefficients), expected, atol=1e-8)


def test_unridged_solution_is_affine_invariant(make_arrays, make_problem):
    x, y, group = make_arrays(5)
    scales = np.array([1e-9, 1.0, 1e9, 1.0])
    plain, rescaled = make_problem(x, y, group), make_problem(x * scales + [0, 1e9, 0, 0], y, group)
    solution = solve_path(rescaled.problem, GRID)
    assert solution.converged.all()
    expected = plain.unscale(solve_path(plain.problem, GRID).coefficients)[:, :4]
    np.testing.assert_allclose(
        rescaled.unscale(solution.coefficients)[:, :4] * scales, expected, atol=1e-6
    )


def test_nearly_collinear_columns_converge(make_arrays, make_problem):
    x, y, group = make_arrays(6)
    near = np.c_[x[:, :3], x[:, 0] + 1e-5 * x[:, 3]]
    solution, plain = (
        solve_path(make_problem(near, y, group).problem, GRID),
        make_problem(x, y, group),
    )
    assert solution.converged.all()
    expected = plain.data.compute_loss(solve_path(plain.problem, GRID).coefficients)
    np.testing.assert_allclose(
        make_problem(near, y, group).data.compute_loss(solution.coefficients), expected, rtol=1e-8
    )


@pytest.mark.parametrize("is_complete", [True, False])
def test_separable_rows_are_reported(make_arrays, make_problem, is_complete):
    x, y, group = make_arrays(7)
    x[:, 0] = (2 * y - 1) * (0.1 + np.abs(x[:, 0])) if is_complete else y * (np.arange(len(y)) < 9)
    case = make_problem(x, y, group)
    solution = solve_path(case.problem, PenaltyGrid.from_broadcast(False, 0.0, [0.0, 1.0]))
    assert solution.converged.all()
    assert solution.separated.tolist() == [True, False]
    if is_complete:
        assert case.data.compute_loss(solution.coefficients)[0] < 1e-9


def test_unconverged_fit_is_flagged_and_not_selected(make_arrays, make_problem, monkeypatch):
    x, y, group = make_arrays(8)
    x[:, 0] = (2 * y - 1) * (0.1 + np.abs(x[:, 0]))
    case = make_problem(x, y, group)
    monkeypatch.setattr(newton, "_MAX_FALLBACK_ITERATIONS", 2)
    path = PenaltyGrid.from_broadcast(False, [0.0, 1.0], [0.0, 1.0])
    settings = SelectionSettings(ModelRanking(case.criterion), refine=False)
    selection = select_models(case.data, settings, path, np.ones(2, bool))
    assert selection.path.solution.converged.tolist() == [False, True]
    assert selection.rules["abs"].path_index == 1
    assert "baseline" not in selection.rules
    with pytest.raises(RuntimeError, match="No fit converged"):
        select_models(case.data, settings, path[[0]], np.ones(1, bool))


@pytest.mark.parametrize("count", [1, 7])
def test_derivatives_match_finite_differences(make_arrays, make_problem, count):
    problem = make_problem(*make_arrays(9, 700), np.linspace(0.5, 2, 700)).problem
    points, step = np.random.default_rng(0).normal(size=(2, count, 5))
    gradient, hessian = problem.compute_derivatives(points, np.float64, np.float64)
    above, below = points + 1e-6 * step, points - 1e-6 * step
    slope = (problem.compute_loss(above) - problem.compute_loss(below)) / 2e-6
    np.testing.assert_allclose((gradient * step).sum(axis=1), slope, rtol=1e-6)
    gradient_change = np.subtract(
        *(problem.compute_derivatives(p, np.float64, None)[0] for p in (above, below))
    )
    np.testing.assert_allclose(
        np.einsum("kij,kj->ki", hessian, step), gradient_change / 2e-6, atol=1e-5
    )


@quick
@given(st.integers(0, 10_000), st.integers(1, 4))
def test_box_qp_matches_face_enumeration(seed, size):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(size, max(1, size - 1)))
    a, b = root @ root.T + 1e-6 * np.eye(size), 2 * rng.normal(size=size)
    minimum = np.inf
    for face in map(np.array, itertools.product([-1.0, 0.0, 1.0], repeat=size)):
        free = face == 0
        face[free] = np.linalg.solve(a[np.ix_(free, free)], (b - a @ face)[free])
        if np.abs(face).max() <= 1:
            minimum = min(minimum, face @ a @ face / 2 - b @ face)
    u = solve_box_qp(a[None], b[None], np.ones((1, 1)), rng.normal(size=(1, size)))[0]
    assert np.abs(u).max() <= 1
    assert u @ a @ u / 2 - b @ u == pytest.approx(minimum, abs=1e-9)


@quick
@given(st.integers(20, 3000), st.sampled_from([0.1, 0.3, 0.5, 0.7]), st.integers(0, 50))
def test_split_matches_sklearn(count, share, seed):
    expected = train_test_split(np.arange(count), test_size=share, random_state=seed)
    assert [a.tolist() for a in split_indices(count, share, seed)] == [a.tolist() for a in expected]


@quick
@given(st.lists(st.integers(0, 40), min_size=1, max_size=8), st.floats(0.01, 0.99))
def test_stratified_splits_keep_small_strata_in_both_parts(sizes, share):
    sizes = np.array([*sizes, 5])
    strata = np.repeat(np.arange(len(sizes)), sizes)
    train, holdout = split_indices(len(strata), share, 0, strata)
    assert sorted([*train, *holdout]) == list(range(len(strata)))
    out = np.bincount(strata[holdout], minlength=len(sizes))
    assert ((out > 0) & (out < sizes))[sizes >= 2].all()
    assert (np.abs(out - share * sizes) <= 1).all()


def test_singular_hessian_is_solved_with_more_damping(make_arrays, make_problem):
    problem = make_problem(*make_arrays(10)).problem
    state = newton.SolverState.at_zero(problem, 1)
    state.hessian.set_exact(np.arange(1), np.ones((1, 5, 5)))
    state.gradient[:] = 1.0
    state.compute_step(problem, GRID[[0]], np.arange(1), damping=1e-17)
    assert state.direction.sum() == pytest.approx(-1.0)
