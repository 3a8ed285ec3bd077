import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

import fairlab
from fairlab import FairLogisticRegression, InputError
from fairlab.classifier.arrays import RowRoles
from fairlab.classifier.folds import iterate_folds
from fairlab.classifier.scores import RowScorer

ALL_ROWS = {"test_size": 0, "num_of_runs": 1}


def get_selected_run(result):
    return result["runs"].query("run == 0 and selected").iloc[0]


def test_default_model_selects_base_rate_of_rare_outcome(run_classifier, make_loans):
    table = make_loans(4000)
    table.loc[np.random.default_rng(0).random(len(table)) < 0.8, "repaid"] = "no"
    result = run_classifier(table[:2500], num_of_runs=1)
    decisions = fairlab.predict(result.model, table[2500:])["prediction"]
    assert (decisions == "yes").mean() == pytest.approx((table["repaid"] == "yes").mean(), rel=0.2)
    summary = result["summary"].set_index("method")
    assert summary["train_auc"][result.model.method] - 0.5 >= 0.75 * (
        summary["train_auc"]["baseline"] - 0.5
    )
    assert summary["selection_rate"]["constant"] == 0
    assert summary.loc["random", ["auc", "impact_ratio"]].tolist() == pytest.approx([0.5, 1])


@pytest.mark.parametrize("selected", ["yes", "no"])
def test_metrics_match_predictions_with_ties_and_weights(run_classifier, make_loans, selected):
    table = make_loans()[["income", "job", "sex", "repaid"]].round(0)
    table["w"] = np.random.default_rng(0).uniform(0.2, 3, len(table))
    result = run_classifier(
        table, sample_weight="w", selection_rate=0.3, selected=selected, **ALL_ROWS
    )
    predicted = fairlab.predict(result.model, table)
    selected_weights = table["w"] * (predicted["prediction"] == selected)
    rates = selected_weights.groupby(table["sex"]).sum() / table.groupby("sex")["w"].sum()
    auc = roc_auc_score(table["repaid"] == "yes", predicted["score"], sample_weight=table["w"])
    row = get_selected_run(result)
    assert row["auc"] == pytest.approx(auc, abs=1e-12)
    assert row["impact_ratio"] == pytest.approx(rates.min() / rates.max())
    assert row["selection_rate"] == pytest.approx(selected_weights.sum() / table["w"].sum())
    assert result["sweep"]["train_selection_rate"].tolist() == pytest.approx([0.3] * 28, abs=0.02)
    for name in ("auc", "impact_ratio", "selection_rate"):
        assert row[f"{name}_low"] < row[name] <= row[f"{name}_high"]
    assert result.model.favors_high_scores == (selected == "yes")


def test_reference_row_is_mean_of_nearest_selected_rows(run_classifier, make_loans):
    table = make_loans()
    result = run_classifier(table, selection_rate=0.4, **ALL_ROWS)
    scores = fairlab.predict(result.model, table)["score"]
    nearest = scores[scores > result.model.threshold].nsmallest(60).index
    expected = result.model.coefficients[0] * table["income"][nearest].mean()
    assert result.model.reference_terms[0] == pytest.approx(expected)


def test_stated_threshold_applies_to_every_method(run_classifier, make_loans):
    result = run_classifier(make_loans(), threshold=0.3)
    np.testing.assert_allclose(result["coefficients"]["threshold"], 0.3)
    rates = result["summary"].set_index("method")["selection_rate"]
    assert (rates[["baseline", "refined"]] > 0.6).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selection_rate": 1.2}, "selection_rate"),
        ({"threshold": 1.2}, "threshold"),
        ({"threshold": "median"}, "threshold"),
        ({"threshold": 0.4, "selection_rate": 0.2}, "threshold.*selection_rate"),
        ({"selected": "maybe"}, "'maybe' is not a class of repaid"),
        ({"selected": ["yes", "no"]}, "both classes"),
        ({"selection_rate": 0.1, "data_headers": "region"}, "0.1 is unreachable.*tied"),
        ({"min_impact_ratio": 0.8, "threshold": 0.5}, "Set selection_rate"),
        ({"min_impact_ratio": 0.8, "max_difference": 0.1}, "both set a limit"),
        ({"min_impact_ratio": 0.8, "use_protected": True}, "protected column as an input"),
    ],
)
def test_invalid_options_raise(run_classifier, make_loans, options, message):
    with pytest.raises(InputError, match=message):
        run_classifier(make_loans(), **options)


def test_unreachable_default_rate_is_noted(run_classifier, make_loans):
    result = run_classifier(make_loans(), data_headers="region")
    assert any("is unreachable" in note for note in result.notes)


@pytest.mark.parametrize("name", ["deny", "default", "two_year_recid"])
def test_adverse_target_requires_selected(run_classifier, make_loans, name):
    table = make_loans().rename(columns={"repaid": name})
    with pytest.raises(InputError, match="--selected"):
        run_classifier(table, tag=name, selection_rate=0.7)
    result = run_classifier(table, tag=name, num_of_runs=1)
    assert "--selected 'no'" in " ".join(result.finding)
    assert result.model.favors_high_scores is None


def test_folds_partition_the_weight_of_each_stratum(make_arrays, make_problem):
    data = make_problem(*make_arrays(0, 600, groups=3), block_count=2).data
    folds = list(iterate_folds(RowScorer.from_data(data), np.arange(1.0, 6), seed=0))
    np.testing.assert_allclose(
        sum(holdout.stratum_sums for _, holdout in folds), data.stratum_sums, atol=1e-9
    )
    for train, holdout in folds:
        assert train.stored_row_count + holdout.stored_row_count == 600
        np.testing.assert_allclose(holdout.stratum_weights, data.stratum_weights / 2, atol=0.5)


def test_held_out_folds_reject_refinement_on_some_samples(make_arrays):
    methods = {
        FairLogisticRegression().fit(x, y, sensitive_features=group).method_
        for x, y, group in (make_arrays(seed, 400, 8) for seed in range(10))
    }
    assert "refined" in methods and len(methods) > 1


def test_estimator_fixes_the_rate_on_sparse_and_dense_input(make_arrays):
    x, y, group = make_arrays(0, 1000)
    x[np.abs(x) < 0.5] = 0
    model = FairLogisticRegression().fit(sparse.csr_array(x), y, sensitive_features=group)
    assert model.predict(sparse.csc_array(x)).mean() == pytest.approx(y.mean(), abs=0.002)
    dense = FairLogisticRegression().fit(x, y, sensitive_features=group)
    np.testing.assert_allclose(model.coef_, dense.coef_)
    assert model.auc_ == pytest.approx(roc_auc_score(y, model.decision_function(x)))
    low = FairLogisticRegression(selection_rate=0.2, selected=0).fit(x, y)
    assert [(low.predict(x) == 0).mean(), low.selection_rate_] == pytest.approx([0.2, 0.2])


@pytest.mark.parametrize("options", [{}, {"min_impact_ratio": 0.9, "sample_weight": "age"}])
def test_probabilities_of_zero_and_one_equal_labels(
    run_classifier, make_loans, assert_tables_equal, options
):
    table = make_loans()
    indicators = pd.get_dummies(table["sex"], dtype=float)
    options = options | {"tag": "repaid", "num_of_runs": 1}
    result = fairlab.run(
        {"group_probabilities": ["female", "male"], **options},
        table.drop(columns="sex").join(indicators),
    )
    assert_tables_equal(result, run_classifier(table, **options))


def test_group_rates_are_probability_weighted(make_loans):
    table = make_loans()
    table["p_a"] = np.clip(table.pop("sex").eq("male") * 0.5 + table["age"] / 150, 0, 1)
    table["p_b"] = 1 - table["p_a"]
    options = {"group_probabilities": ["p_a", "p_b"], "tag": "repaid"}
    result = fairlab.run(options | ALL_ROWS, table)
    is_selected = fairlab.predict(result.model, table)["prediction"] == "yes"
    groups = result["groups"][result["groups"]["method"] == result.model.method]
    expected = [np.average(is_selected, weights=table[name]) for name in ("p_a", "p_b")]
    assert groups["selection_rate"].tolist() == pytest.approx(expected)
    assert "tend to understate a gap" in " ".join(result.finding)


@pytest.mark.parametrize(
    ("level_count", "options"), [(120, {}), (40, {"keep_signs": True}), (40, {"strength": 0.1})]
)
def test_one_hot_columns_stay_sparse_and_match_dense(make_arrays, level_count, options):
    x, y, group = make_arrays(0, 3000)
    rng = np.random.default_rng(0)
    wide, narrow = (np.eye(count)[rng.integers(count, size=len(y))] for count in (level_count, 8))
    x = np.c_[x[:, :2], wide, x[:, 2] > 0, narrow, x[:, 3], narrow[:, 1:]]
    (block,) = RowRoles(y, group, 2, None).build_data(sparse.csr_array(x)).blocks.gather()
    assert (block.X.level_count, block.X.dense.shape[1]) == (level_count + 8, 12)
    coded, dense = (
        FairLogisticRegression(tol=1e-10, **options).fit(each, y, sensitive_features=group)
        for each in (sparse.csr_array(x), x)
    )
    np.testing.assert_allclose(coded.coef_, dense.coef_, atol=1e-5)
    assert coded.reversed_features_ == dense.reversed_features_


def test_sparse_input_with_too_many_dense_cells_is_refused():
    x = sparse.eye_array(20_000, format="csr") * 2
    with pytest.raises(InputError, match="20,000 of its columns are not one-hot"):
        FairLogisticRegression().fit(x, np.arange(20_000) % 2)
