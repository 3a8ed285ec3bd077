from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn.metrics import accuracy_score

import fairlab
from fairlab.core.bundle import BUNDLE
from fairlab.core.errors import InputError
from tests.audit.helpers import draw_plots, get_groups, make_hiring_table, run_audit


@pytest.fixture
def people():
    rng, n = np.random.default_rng(0), 900
    race = rng.choice(["Asian", "Black", "White"], n)
    score = rng.normal(size=n) + 0.5 * (race == "White")
    return pd.DataFrame(
        {
            "race": race,
            "sex": rng.choice(["Female", "Male"], n),
            "score": score,
            "hired": (score >= 0.25).astype(int),
            "able": (score + rng.normal(size=n) > 0).astype(int),
            "copies": rng.integers(0, 4, n),
            "survey": rng.lognormal(size=n),
        }
    )


@pytest.mark.parametrize("weight", [None, "copies", "survey"])
def test_rates_and_differences_agree_with_fairlearn(people, weight):
    weighting = {"sample_weight": weight} if weight else {}
    result = run_audit(people, protected=["race", "sex"], tag="able", **weighting)
    measures = {
        "selection_rate": metrics.selection_rate,
        "fpr": metrics.false_positive_rate,
        "fnr": metrics.false_negative_rate,
        "accuracy": accuracy_score,
    }
    for columns in (["race"], ["sex"], ["race", "sex"]):
        expected = metrics.MetricFrame(
            metrics=measures,
            y_true=people.able,
            y_pred=people.hired,
            sensitive_features=people[columns],
            sample_params=weight and {name: {"sample_weight": people[weight]} for name in measures},
        )
        name = " & ".join(columns)
        actual = get_groups(result, name)
        differences = result["differences"].query("protected == @name").difference
        close = {"rtol": 0, "atol": 1e-12}
        assert_allclose(actual[list(measures)], expected.by_group, **close)
        assert_allclose(actual.impact_ratio.min(), expected.ratio().selection_rate, **close)
        all_groups = result["differences"].query("protected == @name").difference_all_groups
        assert_allclose(all_groups, expected.difference(), **close)
        assert (differences <= all_groups).all()


def test_compas_error_rates_match_propublica():
    race = get_groups(fairlab.run(BUNDLE / "options/compas_audit.json"))
    published = race.loc[["African-American", "Caucasian"], ["n", "fpr", "fnr"]]
    assert_allclose(published, [[3696, 0.4485, 0.2799], [2454, 0.2345, 0.4772]], atol=5e-5)


def test_frequency_weights_equal_repeated_rows(people):
    options = {"protected": ["race", "sex"], "prediction": "score", "threshold": 0, "tag": "able"}
    weighted = run_audit(people, sample_weight="copies", weight_type="frequency", **options)
    repeated = run_audit(people.loc[people.index.repeat(people.copies)], **options)
    for name in ("groups", "differences"):
        assert_frame_equal(weighted[name], repeated[name], rtol=1e-10)


def test_intervals_are_invariant_to_sampling_weight_scale(people):
    small, large = (
        run_audit(people.assign(w=people.survey * scale), sample_weight="w", tag="able")["groups"]
        for scale in (1e-4, 1e4)
    )
    totals = ["n", "n_selected"]
    assert_frame_equal(small.drop(columns=totals), large.drop(columns=totals), rtol=1e-10)
    assert (small.n_effective < run_audit(people)["groups"].n).all()


def test_intersection_equals_concatenated_column(people):
    both = get_groups(run_audit(people, protected=["race", "sex"], tag="able"), "race & sex")
    joined = get_groups(run_audit(people.assign(race=people.race + " & " + people.sex), tag="able"))
    assert_frame_equal(both.drop(columns="protected"), joined.drop(columns="protected"))


def test_threshold_is_inclusive():
    table = pd.DataFrame({"race": list("aaabbb"), "score": [1, 2, 3, 2, 3, 4]})
    result = run_audit(table, prediction="score", threshold=3)
    assert_allclose(get_groups(result).selection_rate, [1 / 3, 2 / 3])
    assert "score is 3 or more" in result.finding[0]


def test_scores_without_threshold_give_means_and_no_rates(people):
    result = run_audit(people, prediction="score", tag="able")
    black, white = (people.score[people.race == name] for name in ("Black", "White"))
    row = get_groups(result).loc["Black"]
    cohens_d = stats.ttest_ind(black, white).statistic * np.sqrt(1 / len(black) + 1 / len(white))
    assert (row.mean_score, row.smd) == pytest.approx((black.mean(), cohens_d))
    assert row.p_value == pytest.approx(stats.ttest_ind(black, white, equal_var=False).pvalue)
    assert get_groups(result)[["selection_rate", "fpr"]].isna().all(axis=None)
    assert "--threshold" in " ".join(result.notes)


def test_error_rates_are_nan_without_target():
    table = get_groups(run_audit(make_hiring_table(a=(10, 50), b=(30, 60))))
    assert_allclose(table.impact_ratio, [0.4, 1])
    assert table.p_value["a"] == pytest.approx(stats.fisher_exact([[10, 40], [30, 30]]).pvalue)
    assert table.smd["a"] == pytest.approx(-0.3 / np.sqrt((50 * 0.16 + 60 * 0.25) / 108))
    assert table[["fpr", "fnr"]].isna().all(axis=None)


@pytest.mark.parametrize(("decision", "ratio", "words"), [(0, np.nan, "No row"), (1, 1, "Every")])
def test_constant_decision_is_reported(people, decision, ratio, words):
    result = run_audit(people.assign(hired=decision), tag="able")
    assert_allclose(
        get_groups(result)[["selection_rate", "impact_ratio", "fpr"]],
        [[decision, ratio, decision]] * 3,
    )
    assert result.finding[0].startswith(words)
    assert draw_plots(result)


def test_small_group_is_measured_but_is_not_reference():
    result = run_audit(make_hiring_table(a=(40, 100), b=(50, 100), highest=(6, 6), lowest=(0, 25)))
    table = get_groups(result)
    assert_allclose(table.impact_ratio, [0.8, 1, 2, 0])
    assert table.small.tolist() == [False, False, True, True]
    assert "'highest', 'lowest'" in " ".join(result.notes)
    assert "not statistically significant" in result.finding[0]
    assert result.finding[-1].endswith(": 'lowest'.")


def test_small_groups_are_compared_without_two_large_groups():
    assert_allclose(
        get_groups(run_audit(make_hiring_table(a=(10, 100), b=(5, 10)))).impact_ratio, [0.2, 1]
    )


def test_fnr_is_nan_for_group_without_positives(people):
    people.loc[people.race == "Asian", "able"] = 0
    assert get_groups(run_audit(people, tag="able")).fnr.isna().tolist() == [True, False, False]


def test_rows_of_unknown_group_are_counted_for_each_breakdown(people):
    people.loc[:9, "race"] = None
    people.loc[6:12, "sex"] = None
    result = run_audit(people, protected=["race", "sex"])
    unknown = {"race": 10, "sex": 7, "race & sex": 13}
    assert result.details["rows_of_unknown_group"] == unknown
    assert (len(people) - result["groups"].groupby("protected").n.sum()).to_dict() == unknown


def test_audit_raises_above_combination_limit():
    table = pd.DataFrame({name: [f"{name}{i}" for i in range(50)] for name in "abc"})
    with pytest.raises(InputError, match="125,000 possible groups of 'a', 'b', 'c'"):
        run_audit(table.assign(hired=[0, 1] * 25), protected=list("abc"))


def test_long_plot_labels_do_not_overlap_or_overflow():
    name = "Native Hawaiian or Other Pacific Islander, not of Hispanic origin, paid $1_$2, no. {}"
    (figure,) = draw_plots(
        run_audit(make_hiring_table(**{name.format(i): (i, 20 + i) for i in range(20)}))
    )
    labels = figure.axes[0].texts
    boxes = [label.get_window_extent() for label in labels]
    assert len({label.get_text() for label in labels}) == 21
    assert min(box.x0 for box in boxes) >= 0
    assert all(upper.y0 >= lower.y1 for upper, lower in pairwise(boxes))
    assert figure.axes[0].get_position().width > 0.25
