from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fairlab.strategic.analysis.gradient_descent import (
    CONVERGENCE_TOLERANCE,
    StrategicLoss,
    compute_convexity_excess,
    compute_loss_curves,
)
from fairlab.strategic.fitting.models import ModelFits
from fairlab.strategic.game.market import LinearModel
from fairlab.strategic.inputs.offsets import ColumnOffsets
from tests.strategic.random_games import costs, make_random_game, seeds


@given(seeds)
def test_loss_equals_strategic_mse(seed):
    game = make_random_game(seed)
    std, mean = game.population.std, game.population.statistics.mean
    point = game.rng.normal(0, 0.5, len(std))
    coefficients = point[:-1] * std[-1] / std[:-1]
    model = LinearModel(coefficients, mean[-1] + point[-1] * std[-1] - coefficients @ mean[:-1])
    value, _ = StrategicLoss.from_population(game.population, game.market)(point)
    assert value * std[-1] ** 2 == pytest.approx(game.compute_strategic_mse(model))


@given(seeds, st.booleans())
def test_gradient_matches_finite_differences(seed, shifted):
    game = make_random_game(seed)
    loss = replace(
        StrategicLoss.from_population(game.population, game.market), shift_intercept=shifted
    )
    point = game.rng.normal(0, 0.5, game.population.column_count + 1)
    steps = 1e-6 * np.eye(len(point))
    differences = [(loss(point + step)[0] - loss(point - step)[0]) / 2e-6 for step in steps]
    assert_allclose(loss(point)[1], differences, rtol=1e-5, atol=1e-5)


@settings(max_examples=15)
@given(seeds, costs)
def test_descent_is_monotone_and_converges_to_exact_optimum(seed, cost):
    game = make_random_game(seed, cost)
    curves, variance = compute_loss_curves(game.fits), game.population.target_variance
    assert curves[1].optimum == pytest.approx(game.compute_strategic_mse(game.fits.robust.model))
    for curve in (curves[0], curves[-1]):
        assert (np.diff(curve.losses) <= 0).all()
        assert -1e-12 <= (curve.losses[-1] - curve.optimum) / variance <= CONVERGENCE_TOLERANCE


def test_ill_conditioned_loss_converges_with_shifted_intercept():
    game = make_random_game(0, share=1.0)
    curves = compute_loss_curves(ModelFits(game.population, game.market.scale_costs(1e-4)))
    convergence = [(curve.name, curve.converged) for curve in curves]
    assert convergence == [("vanilla", True), ("strategic", False), ("shifted", True)]


@given(seeds)
def test_convexity_excess_matches_row_mean(seed):
    game = make_random_game(seed, share=1.0)
    (coefficients, intercept), market, design = (
        game.fits.robust.model,
        game.market,
        game.build_design(),
    )
    fixed, curvature = design @ coefficients + intercept, 0.0
    for numeric in market.numeric_inputs:
        values = np.nan_to_num(game.rows.inputs[numeric.term_index])
        fixed -= coefficients[numeric.column] * values
        curvature += numeric.cost * values**2 / 2
    excess = market.sign * (fixed - game.rows.y) + curvature
    assert excess.max() > 0
    assert compute_convexity_excess(
        game.fits, ColumnOffsets.create_zero(game.rows.layout)
    ) == pytest.approx(game.compute_mean(excess))
