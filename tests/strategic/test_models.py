import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.linear_model import LinearRegression

from fairlab.strategic.fitting.models import MODEL_NAMES
from fairlab.strategic.game import population
from fairlab.strategic.game.market import LinearModel
from fairlab.strategic.game.outcome import evaluate_model
from tests.strategic.random_games import costs, make_random_game, seeds


def compute_mse(game, name):
    model = game.fits[name].model
    return evaluate_model(game.population, game.market, model, model).mse_strategic


@given(seeds)
def test_vanilla_is_least_squares(seed):
    game = make_random_game(seed)
    design, (coefficients, intercept) = game.build_design(), game.fits.vanilla.model
    standard = (design - design.mean(axis=0)) / design.std(axis=0)
    expected = LinearRegression().fit(standard, game.rows.y, game.rows.weight).predict(standard)
    assert_allclose(design @ coefficients + intercept, expected, atol=1e-7)


@settings(max_examples=15)
@given(seeds)
def test_robust_matches_multistart_optimum_under_squared_cost(seed):
    game = make_random_game(seed)
    design, market, y = game.build_design(), game.market, game.rows.y
    center, scale = design.mean(axis=0), y.std() / design.std(axis=0)
    is_known = np.array(
        [~np.isnan(game.rows.inputs[numeric.term_index]) for numeric in market.numeric_inputs]
    )

    def compute_loss(point):
        coefficients = point[:-1] * scale
        residual = (design - center) @ coefficients + point[-1] * y.std() + y.mean() - y
        gain = (
            market.sign
            * (coefficients[market.numeric_columns] ** 2 / (2 * market.numeric_costs))
            @ is_known
        )
        squares = (1 - market.share) * residual**2 + market.share * (residual - gain) ** 2
        return game.compute_mean(squares) / y.var()

    reference = min(
        minimize(compute_loss, game.rng.normal(0, 0.5, len(scale) + 1)).fun for _ in range(3)
    )
    actual = game.compute_strategic_mse(game.fits.robust.model) / y.var()
    assert game.fits.robust.proved_optimal
    assert reference - 1e-6 <= actual <= reference + 1e-12


@settings(max_examples=25)
@given(seeds, costs, st.booleans())
def test_incentive_compatible_matches_a_conic_solver(seed, cost, constrained):
    game = make_random_game(seed, cost, constrained)
    design, market, y = game.build_design(), game.market, game.rows.y
    scale = y.std() / design.std(axis=0)
    point, intercept = cp.Variable(len(scale)), cp.Variable()
    coefficients = cp.multiply(point, scale)
    gain_per_cost = cp.multiply(coefficients[market.numeric_columns], 1 / market.numeric_costs)
    is_integer = np.array([float(numeric.is_integer) for numeric in market.numeric_inputs])
    rules = [
        cp.norm(gain_per_cost) <= 1 if market.is_euclidean else cp.abs(gain_per_cost) <= is_integer
    ]
    for categorical in market.categorical_inputs:
        levels = coefficients[list(categorical.columns)] / categorical.cost
        rules.append(cp.max(levels) - cp.min(levels) <= 1)
    residual = (design - design.mean(axis=0)) @ coefficients / y.std() + intercept - y / y.std()
    share = np.ones(len(y)) if game.rows.weight is None else game.rows.weight
    problem = cp.Problem(cp.Minimize(share / share.sum() @ cp.square(residual)), rules)
    actual = game.compute_strategic_mse(game.fits.incentive_compatible.model) / y.var()
    assert actual == pytest.approx(problem.solve(cp.CLARABEL), abs=1e-6)


@given(seeds)
def test_robust_reproduces_baseline_quotes_if_all_misreport(seed):
    game = make_random_game(seed, share=1.0)
    baseline = game.fits.vanilla.model
    expected = game.build_design() @ baseline.coefficients + baseline.intercept
    for coefficients, intercept in (game.fits.robust.model, game.fits.recovered.model):
        assert_allclose(
            game.build_design(game.compute_reports(coefficients)) @ coefficients + intercept,
            expected,
            atol=1e-7,
        )


@given(seeds)
def test_incentive_compatible_zeroes_unverified_inputs_under_squared_cost(seed):
    game = make_random_game(seed)
    assert not game.fits.incentive_compatible.model.coefficients[game.market.numeric_columns].any()


@settings(max_examples=12)
@given(seeds, costs)
def test_local_search_dominates_other_models_without_claiming_optimality(seed, cost):
    game = make_random_game(seed, cost, constrained=True)
    robust = game.fits.robust
    assert not robust.proved_optimal
    assert game.compute_strategic_mse(robust.model) == pytest.approx(compute_mse(game, "robust"))
    assert compute_mse(game, "robust") <= min(compute_mse(game, name) for name in MODEL_NAMES) * (
        1 + 1e-9
    )
    for shift in (-0.1, 0.1):
        moved = LinearModel(robust.model.coefficients, robust.model.intercept + shift)
        assert game.compute_strategic_mse(moved) > compute_mse(game, "robust")


def test_search_on_subsample_approximates_full_search(monkeypatch):
    expected = compute_mse(make_random_game(3, constrained=True, size=4000), "robust")
    monkeypatch.setattr(population, "SUBSAMPLE_ROW_COUNT", 1000)
    game = make_random_game(3, constrained=True, size=4000)
    assert len(game.population.subsample.rows) == 1000
    assert compute_mse(game, "robust") == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(("seed", "evolved_mse"), [(3, 0.4732), (10, 0.5050)])
def test_better_model_with_reversed_sign_is_found_but_not_saved(seed, evolved_mse):
    """`evolved_mse` is that of differential evolution, as a share of the target's variance."""
    game = make_random_game(seed, "euclidean", constrained=True, share=1.0, size=150)
    reversed_mse = game.compute_strategic_mse(game.fits.reversed_signs)
    assert reversed_mse <= 1.02 * evolved_mse * game.population.target_variance
    assert reversed_mse < 0.9 * game.compute_strategic_mse(game.fits.robust.model)


def test_search_leaves_the_ellipsoid_for_a_dominant_input():
    game = make_random_game(4, "euclidean", constrained=True, share=0.5, size=150)
    evolved_mse = 0.7960 * game.population.target_variance
    assert game.compute_strategic_mse(game.fits.robust.model) <= 1.005 * evolved_mse
