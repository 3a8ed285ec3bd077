import numpy as np
import pytest
from scipy.optimize import minimize, rosen, rosen_der
from scipy.special import expit

from fairlab.classifier.calibration import calibrate_rule
from fairlab.classifier.counts import count_decisions
from fairlab.classifier.expected_objective import ExpectedObjective
from fairlab.classifier.plan import build_default_strengths
from fairlab.classifier.ranking import ModelRanking
from fairlab.classifier.refinement import OrthonormalSpace, SmoothedObjective
from fairlab.classifier.scores import RowScorer
from fairlab.classifier.selection import SelectionSettings, select_models
from fairlab.glm.problem import PenaltyGrid
from fairlab.optimize.bfgs import minimize_bfgs


def run_selection(case, limit=None):
    path = PenaltyGrid.from_broadcast(
        [[False], [True]], build_default_strengths() * case.data.total_weight, 0.5
    )
    return select_models(
        case.data,
        SelectionSettings(ModelRanking(case.criterion, limit)),
        path,
        np.ones(len(path), bool),
    )


@pytest.mark.parametrize("allowed_difference", [None, 0.01, 0.05])
def test_smoothed_gradient_matches_finite_differences(
    make_arrays, make_problem, allowed_difference
):
    case = make_problem(*make_arrays(0, 600, 4, 3), is_enabled=(True, True, True))
    start, point, step = np.random.default_rng(1).normal(size=(3, 5))
    expected = ExpectedObjective(case.criterion, case.data.stratum_weights)
    basis = case.problem.basis
    mean_row = case.data.stratum_sums.sum(axis=(0, 1)) @ basis / case.data.total_weight
    space = OrthonormalSpace(RowScorer.from_data(case.data), basis, mean_row)
    smoothed = SmoothedObjective(space, expected, start, allowed_difference)
    above, below = (smoothed(point + h * step, 0.2)[0] for h in (1e-6, -1e-6))
    np.testing.assert_allclose(smoothed(point, 0.2)[1] @ step, (above - below) / 2e-6, rtol=1e-5)


def test_expected_difference_of_equal_groups_matches_a_simulation(make_arrays, make_problem):
    case = make_problem(*make_arrays(0, 800), is_enabled=(True, False, False))
    sizes = case.data.stratum_weights
    actual = ExpectedObjective(case.criterion, sizes).compute_differences(
        0.3 * sizes[None], variance_scale=0.5
    )[0]
    negatives = sizes[:, 0].astype(int)
    rates = np.random.default_rng(0).binomial(negatives, 0.3, (40_000, 2)) / negatives
    assert actual[0, 0] == pytest.approx(np.abs(rates[:, 0] - rates[:, 1]).mean(), rel=0.02)


def test_refinement_beats_path_for_unequal_group_variances(make_problem):
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=8000)
    x = rng.normal(size=(8000, 3))
    x[:, 0] = np.where(group, np.exp(x[:, 0]), x[:, 0])
    y = (rng.random(8000) < expit(x[:, 0] + 1.5 * x[:, 1])).astype(int)
    case = make_problem(np.c_[x, group], y, group)
    selection = run_selection(case)
    refined = count_decisions(case.data, selection.rules["refined"].decision_coefficients[None])
    objective = case.criterion.evaluate_objective
    assert objective(refined)[0] < objective(selection.path.counts).min() - 0.005


def test_calibration_keeps_the_decisions_and_gives_probabilities(make_arrays, make_problem):
    x, y, group = make_arrays(2, 3000)
    case = make_problem(x, y, group)
    rule = 7 * run_selection(case).rules["baseline"].decision_coefficients + [0, 0, 0, 0, 3]
    log_odds, cutoff = calibrate_rule(case.data, rule)
    design = np.c_[x, np.ones(len(x))]
    scores = design @ case.unscale(log_odds)
    assert ((scores > cutoff) == (design @ case.unscale(rule) > 0)).all()
    for part in np.array_split(np.argsort(scores), 4):
        assert expit(scores[part]).mean() == pytest.approx(y[part].mean(), abs=0.04)


def test_limit_selects_the_most_accurate_model_within_it(make_arrays, make_problem):
    case = make_problem(*make_arrays(3, 3000))
    selection = run_selection(case, limit=0.04)
    rule = ModelRanking(case.criterion, 0.04)
    refined = count_decisions(case.data, selection.rules["refined"].decision_coefficients[None])
    within = rule.meets_limit(selection.path.counts)
    assert rule.meets_limit(refined)[0] and within.any() and not within[0]
    correct = np.einsum("kgtt->k", selection.path.counts)
    assert np.einsum("kgtt->", refined) >= correct[within].max()
    assert correct[selection.rules["abs"].path_index] == correct[:14][within[:14]].max()


def test_bfgs_matches_scipy_on_the_rosenbrock_function():
    start = np.array([-1.2, 1.0])
    expected = minimize(rosen, start, jac=rosen_der, method="BFGS", tol=1e-9).x
    actual = minimize_bfgs(lambda point: (rosen(point), rosen_der(point)), start, 1e-9, 500)
    np.testing.assert_allclose(actual, expected, atol=1e-6)
