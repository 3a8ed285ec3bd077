import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

from fairlab.strategic.analysis.retraining import simulate_retraining
from fairlab.strategic.fitting.models import ModelFits
from tests.strategic.random_games import make_random_game, seeds


@given(seeds, st.booleans())
def test_refit_matches_least_squares_on_mixed_reports(seed, constrained):
    game = make_random_game(seed, constrained=constrained)
    published, share = game.fits.vanilla.model, game.market.share
    design = np.vstack(
        [game.build_design(), game.build_design(game.compute_reports(published.coefficients))]
    )
    weight = np.ones(len(game.rows)) if game.rows.weight is None else game.rows.weight
    weight = np.concatenate([(1 - share) * weight, share * weight])
    standard, has_weight = design / design.std(axis=0), weight > 0
    expected = LinearRegression().fit(standard, np.tile(game.rows.y, 2), weight).predict(standard)
    coefficients, intercept = game.fits.refit_on_reports(published)
    assert_allclose(
        (design @ coefficients + intercept)[has_weight], expected[has_weight], atol=1e-6
    )


def test_one_refit_equals_robust_model_if_all_misreport():
    game = make_random_game(1, share=1.0)
    history = simulate_retraining(game.fits, game.fits.vanilla.model, round_count=3)
    assert len(history.models) == 4 and history.converged
    assert_allclose(np.hstack(history.models[1]), np.hstack(game.fits.robust.model))


def test_refit_on_truthful_reports_returns_vanilla_model():
    game = make_random_game(1, "euclidean")
    fits = ModelFits(game.population, game.market.scale_costs(0.01))
    history = simulate_retraining(fits, fits.robust.model, round_count=5)
    assert len(history.models) == 2 and not history.converged
    assert_allclose(history.models[1].coefficients, fits.vanilla.model.coefficients)
