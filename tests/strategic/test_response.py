from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fairlab.core.rows import ColumnLayout, EncodedRows, InputTerm
from fairlab.strategic.game.euclidean import compute_best_steps
from fairlab.strategic.game.market import MarketAssumptions, NumericInput
from fairlab.strategic.game.response import compute_best_response, is_incentive_compatible
from tests.strategic.random_games import costs, make_random_game, seeds


def make_two_column_rows(*points):
    columns = np.array(points, float).T
    return EncodedRows(
        ColumnLayout((InputTerm("a"), InputTerm("b"))), np.arange(len(points)), tuple(columns)
    )


@given(seeds, costs, st.booleans())
def test_best_response_dominates_sampled_reports(seed, cost, constrained):
    game = make_random_game(seed, cost, constrained)
    coefficients = game.fits.vanilla.model.coefficients
    assume(not compute_best_response(game.market, coefficients, game.rows).is_unbounded)
    best = game.compute_reports(coefficients)
    min_objective = game.compute_objective(coefficients, best)
    for reported in (*game.sample_reports(best), *game.sample_reports(game.rows), game.rows):
        assert (game.compute_objective(coefficients, reported) >= min_objective - 1e-6).all()


@given(seeds, costs)
def test_best_response_is_feasible(seed, cost):
    game = make_random_game(seed, cost, constrained=True)
    reports = game.compute_reports(game.fits.vanilla.model.coefficients).inputs
    for numeric in game.market.numeric_inputs:
        values = reports[numeric.term_index]
        assert_array_equal(np.isnan(values), np.isnan(game.rows.inputs[numeric.term_index]))
        assert numeric.lower <= np.nanmin(values) and np.nanmax(values) <= numeric.upper
        assert not numeric.is_integer or (values == np.rint(values)).all()
    for term in set(range(5)) - {item.term_index for item in game.market.inputs}:
        assert_array_equal(reports[term], game.rows.inputs[term])


@given(seeds, costs, st.booleans())
def test_truth_is_optimal_against_incentive_compatible_model(seed, cost, constrained):
    game = make_random_game(seed, cost, constrained)
    coefficients = game.fits.incentive_compatible.model.coefficients
    assert is_incentive_compatible(game.market, coefficients)
    assert_array_equal(game.compute_reports(coefficients).inputs, game.rows.inputs)
    truth = game.compute_objective(coefficients, game.rows)
    for reported in game.sample_reports(game.rows):
        assert (game.compute_objective(coefficients, reported) >= truth - 1e-6).all()


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_step_is_half_the_coefficient_at_unit_cost(sign):
    market, rows = (
        MarketAssumptions((NumericInput(0, 0, 1.0), NumericInput(1, 1, 1.0)), sign=sign),
        make_two_column_rows((3, 5)),
    )
    reports = compute_best_response(market, np.array([4.0, -1.0])).compute_reported_numbers(rows)
    assert_allclose(np.ravel(reports), [3 - 2 * sign, 5 + 0.5 * sign])
    assert not is_incentive_compatible(market, np.array([1e-9, 0.0]))


@pytest.mark.parametrize(("length", "unbounded"), [(0.99, False), (1.0, False), (1.001, True)])
def test_euclidean_gain_is_unbounded_outside_ellipsoid(length, unbounded):
    market = MarketAssumptions(
        (NumericInput(0, 0, 2.0), NumericInput(1, 1, 10.0)), is_euclidean=True
    )
    coefficients = length * np.array([0.6 * 2, -0.8 * 10])
    assert compute_best_response(market, coefficients).is_unbounded == unbounded
    assert is_incentive_compatible(market, coefficients) != unbounded


def test_bound_limits_gain_only_in_profitable_direction():
    market = MarketAssumptions(
        (NumericInput(0, 0, 1.0, lower=0), NumericInput(1, 1, 1.0)), is_euclidean=True
    )
    rows = make_two_column_rows((3, 5))
    assert compute_best_response(market, np.array([-2.0, 0.6]), rows).is_unbounded
    # With a at its bound, 0.6 u − √(9 + u²) is greatest at u = 2.25.
    reports = compute_best_response(market, np.array([2.0, 0.6]), rows).compute_reported_numbers(
        rows
    )
    assert_allclose(np.ravel(reports), [0, 2.75])


@given(seeds)
def test_integer_euclidean_steps_match_enumeration(seed):
    rng = np.random.default_rng(seed)
    gain_per_cost, step_size = rng.uniform(0.2, 1.1, 3), rng.uniform(0.2, 3, 3)
    steps = rng.integers(0, 7, (3, 10))
    moves = compute_best_steps(gain_per_cost, steps * step_size[:, None], step_size)
    for customer, move in zip(steps.T, moves.T, strict=True):
        grid = (
            np.array(list(product(*(range(max_count + 1) for max_count in customer)))) * step_size
        )
        best = (grid @ gain_per_cost - np.linalg.norm(grid, axis=1)).max()
        assert gain_per_cost @ move - np.linalg.norm(move) == pytest.approx(best, abs=1e-7)
