"""Which decision is selected, and how it relates to the target."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fairlab.core.errors import InputError
from tests.audit.helpers import get_groups, make_hiring_table, run_audit


def make_labeled_table(selected, rejected):
    table = make_hiring_table(a=(10, 50), b=(25, 50))
    return table.assign(hired=table.hired.map({1: selected, 0: rejected}))


@pytest.fixture
def loans():
    rng = np.random.default_rng(0)
    default = rng.random(600) < 0.3
    approved = rng.random(600) < np.where(default, 0.3, 0.8)
    columns = {"default": default, "hired": approved, "predicted_default": ~approved}
    return pd.DataFrame(columns).astype(int).assign(race=rng.choice(["a", "b"], 600))


@pytest.mark.parametrize(
    "labels",
    [
        (1, 0),
        (1, -1),
        (True, False),
        ("Y", "N"),
        ("Advanced", "Rejected"),
        ("Hired", "Withdrawn"),
        ("Eligible", "Ineligible"),
        ("Interview", "No interview"),
    ],
)
def test_unambiguous_labels_determine_selected_decision(labels):
    assert_allclose(get_groups(run_audit(make_labeled_table(*labels))).selection_rate, [0.2, 0.5])


@pytest.mark.parametrize(
    "labels",
    [
        ("Interview", "Screened out"),
        (1, 2),
        ("Withdrawn", "Rejected"),
        ("Not rejected", "Rejected"),
        ("Hired", "Offered"),
        ("high", "low"),
    ],
)
def test_ambiguous_labels_require_selected(labels):
    table = make_labeled_table(*labels)
    with pytest.raises(InputError, match="--selected"):
        run_audit(table)
    assert_allclose(get_groups(run_audit(table, selected=labels[0])).selection_rate, [0.2, 0.5])


def test_decisions_in_target_labels_follow_stated_positive():
    table = make_labeled_table("high", "low")
    table["risk"] = table.hired
    with pytest.raises(InputError, match="--selected"):
        run_audit(table, tag="risk")
    groups = get_groups(run_audit(table, tag="risk", positive="high"))
    assert_allclose(groups[["selection_rate", "accuracy"]], [[0.2, 1], [0.5, 1]])


def test_selected_flag_repeats(cli):
    table = pd.DataFrame({"race": list("aaaaabbbbb"), "action": [1, 1, 2, 2, 3, 1, 2, 3, 3, 3]})
    table.to_csv("loans.csv", index=False)
    flags = "--protected race --prediction action --selected 1 --selected 2"
    cli(f"audit --data loans.csv {flags} --out out")
    assert_allclose(pd.read_csv("out/groups.csv").selection_rate, [0.8, 0.4])


def test_every_selected_value_must_occur():
    with pytest.raises(InputError, match=r"no value 'Ofer'.*Did you mean 'Offer'"):
        run_audit(make_labeled_table("Offer", "Pending"), selected=["Pending", "Ofer"])


@pytest.mark.parametrize("options", [{}, {"selected": 1}, {"threshold": 0.5}])
def test_decisions_opposed_to_target_require_positive(loans, options):
    with pytest.raises(InputError, match=r"--positive.*probably '0'"):
        run_audit(loans, tag="default", **options)


@pytest.mark.parametrize("positive", [0, 1])
def test_positive_does_not_change_selected_decision(loans, positive):
    groups = get_groups(run_audit(loans, tag="default", positive=positive))
    positives = loans[loans.default == positive]
    assert_allclose(groups.selection_rate, loans.groupby("race").hired.mean())
    assert_allclose(groups.fnr, 1 - positives.groupby("race").hired.mean())


def test_predictions_of_negative_label_require_selected(loans):
    options = {"prediction": "predicted_default", "tag": "default", "positive": 0}
    with pytest.raises(InputError, match="--selected"):
        run_audit(loans, **options)
    groups = get_groups(run_audit(loans, selected=0, **options))
    assert_allclose(groups.selection_rate, loans.groupby("race").hired.mean())


@pytest.mark.parametrize("labels", [{0: 0, 1: 1}, {0: "no", 1: "yes"}])
def test_missing_target_affects_only_error_rates(loans, labels):
    repaid = (1 - loans.default).where((loans.hired == 1) | (loans.index % 3 == 0))
    result = run_audit(loans.assign(repaid=repaid.map(labels)), tag="repaid")
    groups = get_groups(result)
    assert groups.n.sum() == 600
    assert_allclose(groups.selection_rate, loans.groupby("race").hired.mean())
    assert_allclose(groups.fpr, loans[repaid == 0].groupby("race").hired.mean())
    assert_allclose(groups.fnr, 1 - loans[repaid == 1].groupby("race").hired.mean())
    assert f"{repaid.count()} of 600 rows" in result.finding[-1]


def test_empty_target_raises(loans):
    with pytest.raises(InputError, match="'repaid' is missing in every row"):
        run_audit(loans.assign(repaid=np.nan), tag="repaid")


@pytest.mark.parametrize("name", ["denied", "deny_flag", "ScreenedOut", "not_hired"])
def test_adverse_column_name_requires_selected(name):
    table = make_labeled_table("no", "yes").rename(columns={"hired": name})
    with pytest.raises(InputError, match="--selected"):
        run_audit(table, prediction=name)
    groups = get_groups(run_audit(table, prediction=name, selected="no"))
    assert_allclose(groups.selection_rate, [0.2, 0.5])


@pytest.mark.parametrize("name", ["pd_logit", "RiskScore", "p_default"])
@pytest.mark.parametrize("cutoff", [{"selection_rate": 0.7}, {"threshold": "median"}])
def test_quantile_of_risk_requires_select_scores(staff, name, cutoff):
    table = staff.rename(columns={"p": name})
    with pytest.raises(InputError, match="--select-scores low"):
        run_audit(table, prediction=name, **cutoff)
    for direction, is_adverse in (("low", False), ("high", True)):
        result = run_audit(table, prediction=name, select_scores=direction, **cutoff)
        assert ("looks adverse" in " ".join(result.finding)) == is_adverse


def test_decision_codes_require_selected(staff):
    table = staff.assign(action_taken=1 + staff.claims % 4, stars=1 + staff.claims % 4)
    with pytest.raises(InputError, match=r"integers from 1 to 4.*--selected"):
        run_audit(table, prediction="action_taken")
    actual = run_audit(table, prediction="action_taken", select_scores="high")
    expected = run_audit(table, prediction="stars")
    assert_allclose(get_groups(actual).mean_score, get_groups(expected).mean_score)


@pytest.mark.parametrize(("name", "selected"), [("denied", 1), ("hired", 0)])
def test_adverse_selection_reports_ratio_of_favorable_decision(name, selected):
    table = make_hiring_table(a=(45, 50), b=(27, 50))
    table["denied"] = 1 - table.hired
    finding = run_audit(table, prediction=name, selected=selected).finding
    assert "not being selected is 0.600 by race, for 'b' against 'a'" in finding[1]


@pytest.mark.parametrize(
    ("options", "is_adverse"),
    [
        ({"prediction": "label"}, True),
        ({"positive": 0}, False),
        ({"tag": "late", "positive": 0}, False),
        ({"positive": 1, "selected": 1}, False),
    ],
)
def test_selection_is_adverse_if_it_predicts_adverse_target(loans, options, is_adverse):
    table = loans.assign(label=loans.predicted_default, late=loans.default)
    result = run_audit(table, **{"tag": "default"} | options)
    assert ("looks adverse" in " ".join(result.finding)) == is_adverse


def test_predicted_label_of_adverse_column_requires_selected(loans):
    table = loans.assign(prediction=loans.predicted_default, score=0.5, reason=None)
    with pytest.raises(InputError, match=r"may predict 'default'.*--selected"):
        run_audit(table, prediction="prediction")
    actual = run_audit(table, prediction="prediction", selected=0)
    assert_allclose(get_groups(actual).impact_ratio, get_groups(run_audit(loans)).impact_ratio)
