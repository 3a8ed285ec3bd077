import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from fairlab.strategic.analysis.input_impact import compute_misreports
from fairlab.strategic.game.market import LinearModel
from fairlab.strategic.game.outcome import evaluate_model
from fairlab.strategic.game.response import compute_best_response
from tests.strategic.random_games import costs, make_random_game, seeds


def perturb_baseline(game):
    coefficients, intercept = game.fits.vanilla.model
    model = LinearModel(
        coefficients * game.rng.uniform(0.5, 1.2, len(coefficients)), intercept + 20
    )
    assume(not compute_best_response(game.market, model.coefficients, game.rows).is_unbounded)
    return model


@given(seeds, costs, st.booleans())
def test_outcomes_match_row_oracle(seed, cost, constrained):
    game = make_random_game(seed, cost, constrained)
    model, baseline = perturb_baseline(game), game.fits.vanilla.model
    share, sign = game.market.share, game.market.sign
    baseline_quote = game.build_design() @ baseline.coefficients + baseline.intercept
    truthful = game.build_design() @ model.coefficients + model.intercept
    misreported = (
        game.build_design(game.compute_reports(model.coefficients)) @ model.coefficients
        + model.intercept
    )

    def compute_mixture_mean(measure):
        return (1 - share) * game.compute_mean(measure(truthful)) + share * game.compute_mean(
            measure(misreported)
        )

    outcome = evaluate_model(game.population, game.market, model, baseline)
    assert outcome.mse_truthful == pytest.approx(game.compute_mean((truthful - game.rows.y) ** 2))
    assert outcome.mse_strategic == pytest.approx(game.compute_strategic_mse(model))
    assert outcome.regret == pytest.approx(
        compute_mixture_mean(lambda quote: (quote - baseline_quote) ** 2)
    )
    assert outcome.revenue_lost == pytest.approx(
        compute_mixture_mean(lambda quote: sign * (baseline_quote - quote))
    )
    assert outcome.honest_extra == pytest.approx(
        sign * game.compute_mean(truthful - baseline_quote)
    )


@given(seeds, costs, st.booleans())
def test_misreports_match_row_oracle(seed, cost, constrained):
    game = make_random_game(seed, cost, constrained)
    model, rows, market = perturb_baseline(game), game.rows, game.market
    reports, fills = game.compute_reports(model.coefficients), rows.compute_fill_values()
    entries = compute_misreports(game.population, market, model)
    assert [entry.term_index for entry in entries] == [item.term_index for item in market.inputs]
    for term, share, mean_change, lost, level in entries:
        change = np.nan_to_num(reports.inputs[term] - rows.inputs[term])
        before, after = (
            part.compute_term(term, model.coefficients, fills) for part in (rows, reports)
        )
        assert share == pytest.approx(market.share * game.compute_mean(change != 0))
        assert lost == pytest.approx(market.share * market.sign * game.compute_mean(before - after))
        if level is not None:
            assert set(reports.inputs[term][change != 0]) == {level}
        elif share:
            assert mean_change == pytest.approx(
                game.compute_mean(change) / game.compute_mean(change != 0)
            )
