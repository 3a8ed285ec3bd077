"""The log-link best response and fits, against sampling and general optimisers."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import lambertw

from fairlab.glm.families import get_family
from fairlab.strategic.fitting.log_models import LogLinkFits, fit_baseline
from fairlab.strategic.game.log_response import compute_log_response
from fairlab.strategic.game.market import LinearModel
from fairlab.strategic.game.outcome import MarketScenario
from tests.strategic.random_games import RandomGame, make_random_game


def make_log_game(seed, constrained, share=None, size=60):
    """Return a game with a positive target, and a random model whose quotes are near 100."""
    game = make_random_game(seed, constrained=constrained, share=share, size=size)
    numeric_inputs = tuple(replace(n, is_integer=False) for n in game.market.numeric_inputs)
    market = replace(game.market, numeric_inputs=numeric_inputs, sign=1.0)
    rows = replace(
        game.rows, y=100 * np.exp(0.6 * (game.rows.y - game.rows.y.mean()) / game.rows.y.std())
    )
    game = RandomGame(rows, market, game.rng)
    coefficients = game.rng.normal(0, 0.4, game.population.column_count) / game.population.std[:-1]
    intercept = np.log(100) - coefficients @ game.population.statistics.mean[:-1]
    return game, LinearModel(coefficients, intercept)


def compute_reports(game, model):
    scores = game.build_design() @ model.coefficients + model.intercept
    response = compute_log_response(game.market, model.coefficients, game.rows, scores)
    return response.build_reports(game.rows, response.compute_steps()), response


def compute_objective(game, model, reports):
    quotes = np.exp(game.build_design(reports) @ model.coefficients + model.intercept)
    return quotes + game.compute_objective(0 * model.coefficients, reports)


def compute_deviance(game, family, model):
    truthful, reported = (
        game.compute_mean(
            family.compute_deviance(
                game.rows.y, game.build_design(rows) @ model.coefficients + model.intercept
            )
        )
        for rows in (game.rows, compute_reports(game, model)[0])
    )
    return truthful + game.market.share * (reported - truthful)


def create_fits(game, family):
    fit = fit_baseline(game.population, family)
    baseline = LinearModel(fit.coefficients, fit.intercept)
    is_separated = np.zeros(game.population.column_count, bool)
    return LogLinkFits(game.population, game.market, family, baseline, is_separated)


@pytest.mark.parametrize("constrained", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_no_sampled_report_beats_best_response(seed, constrained):
    game, model = make_log_game(seed, constrained)
    reports, response = compute_reports(game, model)
    assert_allclose(
        game.build_design(reports) @ model.coefficients + model.intercept,
        response.scores,
        atol=1e-10,
    )
    for numeric in game.market.numeric_inputs:
        values = reports.inputs[numeric.term_index]
        assert not ((values < numeric.lower - 1e-9) | (values > numeric.upper + 1e-9)).any()
    best = compute_objective(game, model, reports)
    for center in (reports, game.rows):
        for sampled in game.sample_reports(center, count=30):
            assert (compute_objective(game, model, sampled) >= best * (1 - 1e-8)).all()


@pytest.mark.parametrize("constrained", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_best_response_matches_general_optimizer(seed, constrained):
    game, model = make_log_game(seed, constrained)
    game.market = replace(game.market, categorical_inputs=())
    response = compute_reports(game, model)[1]
    scores = game.build_design() @ model.coefficients + model.intercept
    for row in range(12):
        values = {n: game.rows.inputs[n.term_index][row] for n in game.market.numeric_inputs}
        known = {n: value for n, value in values.items() if not np.isnan(value)}
        scale = np.sqrt([n.cost for n in known])
        slopes = model.coefficients[[n.column for n in known]] / scale

        def evaluate_report(steps, score=scores[row], slopes=slopes):
            quote = np.exp(score + slopes @ steps)
            return quote + steps @ steps, quote * slopes + 2 * steps

        bounds = np.array([(n.lower - x, n.upper - x) for n, x in known.items()]) * scale[:, None]
        options = {"ftol": 1e-15, "gtol": 1e-12}
        result = minimize(
            evaluate_report, 0 * scale, jac=True, bounds=bounds, method="L-BFGS-B", options=options
        )
        assert response.scores[row] == pytest.approx(scores[row] + slopes @ result.x, abs=1e-6)
        if not constrained:
            slope = slopes @ slopes / 2
            expected = lambertw(slope * np.exp(scores[row])).real / slope
            assert np.exp(response.scores[row]) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("share", [0.5, 1.0])
@pytest.mark.parametrize(
    ("seed", "name", "constrained"),
    [(0, "poisson", False), (2, "gamma", False), (3, "tweedie", False), (5, "poisson", True)],
)
def test_general_optimizer_does_not_improve_robust(seed, name, constrained, share):
    game = make_log_game(seed, constrained, share, size=150)[0]
    game.market = replace(game.market, categorical_inputs=())
    family = get_family(name)
    fits = create_fits(game, family)
    std = game.population.std[:-1]
    mean = game.population.statistics.mean[:-1]

    def compute_loss(point):
        coefficients = point[:-1] / std
        return compute_deviance(
            game, family, LinearModel(coefficients, point[-1] - coefficients @ mean)
        )

    coefficients, intercept = fits.baseline
    rival = minimize(compute_loss, np.append(coefficients * std, intercept + coefficients @ mean))
    assert compute_deviance(game, family, fits.robust.model) <= rival.fun * (1 + 1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_models_have_their_defining_properties(seed):
    game = make_log_game(seed, constrained=True, size=150)[0]
    family = get_family("poisson")
    fits = create_fits(game, family)
    models = [
        fits[name].model for name in ("robust", "recovered", "incentive_compatible", "vanilla")
    ]
    outcomes = fits.evaluate_models(
        game.population, [MarketScenario(game.market, m) for m in models]
    )
    expected = [compute_deviance(game, family, model) for model in models]
    assert_allclose([outcome.deviance_strategic for outcome in outcomes], expected, rtol=1e-10)
    assert expected[0] == min(expected)
    assert outcomes[1].revenue_lost == pytest.approx(0, abs=0.5)  # a switch is a discontinuity
    assert outcomes[2].deviance_strategic == pytest.approx(outcomes[2].deviance_truthful)
    assert fits.is_incentive_compatible(models[2].coefficients)
    assert not fits.is_incentive_compatible(models[3].coefficients)
