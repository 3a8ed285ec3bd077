import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import fairlab
from fairlab import FairLogisticRegression, InputError
from fairlab.classifier.alternatives.loss import RidgeLogLoss
from fairlab.classifier.alternatives.smoothed_ratio import SmoothedRatioProblem
from fairlab.classifier.operating_point import CutoffType, OperatingPoint
from fairlab.classifier.ranking import ModelRanking
from fairlab.classifier.selection import SelectionSettings, fit_path
from fairlab.glm.problem import PenaltyGrid
from fairlab.optimize.sqp import FirstOrderModel, SqpState, minimize_sqp

ALL_ROWS = {"test_size": 0, "num_of_runs": 1}


@pytest.fixture(scope="module")
def applicants():
    """Three groups. `area` is a strong proxy with a weak effect, and `income` a weak proxy."""
    rng = np.random.default_rng(0)
    group = rng.choice(3, 3000, p=[0.5, 0.3, 0.2])
    table = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["income", "area", "savings"])
    table["income"] -= 0.4 * group
    table["area"] -= group
    is_repaid = rng.random(3000) < expit(table @ [1, 0.3, 1] + 0.5)
    return table.assign(sex=np.array(list("abc"))[group], repaid=np.where(is_repaid, "yes", "no"))


def test_saved_alternative_reaches_ratio_for_three_groups(run_classifier, applicants):
    result = run_classifier(applicants, selection_rate=0.4, min_impact_ratio=0.83, **ALL_ROWS)
    is_selected = fairlab.predict(result.model, applicants)["prediction"] == "yes"
    rates = is_selected.groupby(applicants["sex"]).mean()
    assert 0.83 <= rates.min() / rates.max() < 0.86
    assert is_selected.mean() == pytest.approx(0.4, abs=0.001)
    path = result["sweep"].query("train_impact_ratio >= 0.83")
    assert result["runs"].query("selected")["auc"].item() > path["test_auc"].max()
    assert result.details["reversed_inputs"] == ["area"]
    assert "a higher area now lowers it" in " ".join(result.finding)


def test_frontier_point_is_saved_by_its_ratio(run_classifier, applicants, tmp_path):
    table = applicants.assign(points=-applicants["income"].round(1))
    options = {"protected": "sex", "tag": "repaid", "incumbent": "points", "num_of_runs": 1}
    first = fairlab.run(options | {"min_impact_ratio": 0.77}, table, out=tmp_path / "first")
    point = first["frontier"].query("min_impact_ratio == 0.9").iloc[0]
    saved = fairlab.run(options | {"min_impact_ratio": 0.9}, table)["runs"].query("selected")
    names = ["auc", "impact_ratio", "train_auc"]
    assert saved[names].iloc[0].tolist() == point[names].tolist()
    assert (tmp_path / "first" / "alternatives.png").exists()
    repeated = fairlab.run(first.options, table)
    pd.testing.assert_frame_equal(repeated["frontier"], first["frontier"])


def test_refits_and_incumbent_match_scikit_learn(run_classifier, applicants):
    table = applicants.assign(points=-applicants["income"].round(1))
    result = run_classifier(table, incumbent="points", **ALL_ROWS)
    frontier = result["frontier"]
    inputs = applicants[["income", "area", "savings"]]
    inputs = inputs / inputs.std(ddof=0)
    refits = frontier[frontier["method"].isin(["dropped_input", "elimination"])]
    assert len(refits) == 5
    for row in refits.itertuples():
        kept = inputs.drop(columns=row.dropped.split(", "))
        scores = LogisticRegression(tol=1e-10).fit(kept, table["repaid"]).decision_function(kept)
        assert row.auc == pytest.approx(roc_auc_score(table["repaid"], scores), abs=1e-5)
    incumbent = frontier.query("method == 'incumbent'").iloc[0]
    assert incumbent["auc"] == pytest.approx(roc_auc_score(table["repaid"], -table["points"]))
    assert frontier["within_baseline_interval"][0] and not incumbent["within_baseline_interval"]
    assert "points" not in [term.name for term in result.model.terms]


def test_no_model_is_saved_if_ratio_is_unreachable(run_classifier, applicants):
    result = run_classifier(applicants, data_headers="area", min_impact_ratio=0.9)
    assert result.model is None
    assert result.finding[0].startswith("No model found reaches an impact ratio of 0.9")
    with pytest.raises(InputError, match="no model found reaches"):
        FairLogisticRegression(min_impact_ratio=0.9).fit(
            applicants[["area"]], applicants["repaid"], sensitive_features=applicants["sex"]
        )


def test_finding_suggests_a_ratio_that_offsets_the_test_shortfall(run_classifier, applicants):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(applicants), 20)))
    result = run_classifier(applicants.join(noise.add_prefix("x")), min_impact_ratio=0.85)
    shortfall = 0.85 - result["runs"].query("selected")["impact_ratio"].mean()
    suggested = float(result.finding[0].split("try --min-impact-ratio ")[1].rstrip("."))
    assert shortfall > 0 and 0 <= suggested - (0.85 + shortfall) < 0.01


def test_baseline_is_saved_if_it_meets_ratio(run_classifier, applicants):
    assert run_classifier(applicants, min_impact_ratio=0.1).model.method == "baseline"


@pytest.mark.parametrize("options", [{"parity": True}, {"min_impact_ratio": 0.7}])
def test_keep_signs_holds_for_every_method(run_classifier, applicants, options):
    result = run_classifier(applicants, keep_signs=True, **options)
    slopes = result["coefficients"].query("feature != '(intercept)'")
    assert (slopes["coefficient"] >= 0).all()
    assert result.model is not None and result["sweep"]["converged"].all()
    assert result.details["reversed_inputs"] == []


@pytest.mark.parametrize("is_squared", [False, True])
def test_sign_constrained_fit_matches_slsqp(applicants, make_problem, is_squared):
    x = applicants[["income", "area", "savings"]].to_numpy()
    y = (applicants["repaid"] == "yes").to_numpy(int)
    group = (applicants["sex"] == "a").to_numpy(int)
    case = make_problem(x, y, group, is_enabled=(False, False, True))
    settings = SelectionSettings(ModelRanking(case.criterion), signed_columns=np.arange(3))
    _, path = fit_path(case.data, settings, PenaltyGrid.from_broadcast(is_squared, [0, 500], 0.5))
    design = np.c_[x, np.ones(len(x))]
    gap = design[group == 1].mean(axis=0) - design[group == 0].mean(axis=0)

    def evaluate_objective(w):
        loss = np.logaddexp(0, design @ w).sum() - y @ design @ w + w @ w / 2
        return (loss + 500 * abs(gap @ w) ** (1 + is_squared)) / len(y)

    bounds = [(0, None)] * 3 + [(None, None)]
    expected = minimize(evaluate_objective, np.ones(4), method="SLSQP", bounds=bounds, tol=1e-14).x
    actual = case.unscale(path.solution.coefficients[1])
    assert actual[1] == pytest.approx(0, abs=1e-12)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("is_positive_selected", [True, False])
def test_smoothed_rate_jacobian_matches_finite_differences(
    make_arrays, make_problem, is_positive_selected
):
    case = make_problem(*make_arrays(0, 900, 4, 3), block_count=2)
    operating_point = OperatingPoint(CutoffType.SELECTION_RATE, 0.3, is_positive_selected)
    settings = SelectionSettings(ModelRanking(case.criterion, None, operating_point))
    search, _ = fit_path(case.data, settings, PenaltyGrid.from_broadcast(False, 0, 0.5))
    problem = SmoothedRatioProblem.from_search(search, RidgeLogLoss.from_scorer(search.scorer, 0.5))
    point, step = np.random.default_rng(1).normal(size=(2, 5))
    _, gradient, _, jacobian = problem.compute_log_rates(point)
    above, below = (problem.compute_log_rates(point + h * step) for h in (1e-3, -1e-3))
    assert gradient @ step == pytest.approx((above[0] - below[0]) / 2e-3, rel=1e-4)
    np.testing.assert_allclose(jacobian @ step, (above[2] - below[2]) / 2e-3, atol=2e-3)


def test_sqp_projects_a_point_onto_a_disc():
    target = np.array([3.0, 4.0])

    def evaluate_model(x):
        return FirstOrderModel(
            (x - target) @ (x - target), 2 * (x - target), np.array([1 - x @ x]), -2 * x[None]
        )

    state = minimize_sqp(evaluate_model, SqpState(np.array([0.1, -0.5]), np.eye(2)), 1e-12, 100)
    assert state.converged
    np.testing.assert_allclose(state.point, target / 5, atol=1e-6)


def test_estimator_reaches_ratio_and_names_reversals(applicants):
    x = applicants[["income", "area", "savings"]]
    model = FairLogisticRegression(min_impact_ratio=0.85, selection_rate=0.4).fit(
        x, applicants["repaid"], sensitive_features=applicants["sex"], incumbent=x["savings"]
    )
    rates = pd.Series(model.predict(x) == "yes").groupby(applicants["sex"]).mean()
    assert model.impact_ratio_ == pytest.approx(rates.min() / rates.max())
    assert model.impact_ratio_ >= 0.85
    assert model.reversed_features_ == ["area"]
    assert model.frontier_["auc"].iloc[-1] == pytest.approx(
        roc_auc_score(applicants["repaid"], x["savings"])
    )
