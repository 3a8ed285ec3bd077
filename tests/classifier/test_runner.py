import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import fairlab
from fairlab import InputError
from fairlab.classifier import runner
from fairlab.glm import scaling

GRID = {
    "weight": {"gt": 0, "lt": 200},
    "weight_res": 5,
    "gamma": {"gt": 0, "lt": 9},
    "gamma_res": 3,
}


@pytest.mark.parametrize("refine", [True, False])
def test_predict_reproduces_the_figures_of_run_0(run_classifier, make_loans, refine):
    table = make_loans().assign(flag=lambda t: 3 + (t.index < 3))
    result = run_classifier(table, refine=refine, **GRID)
    _, test = train_test_split(table, test_size=0.3, random_state=0)
    predicted = fairlab.predict(result.model, test)
    is_error = predicted["prediction"] != test["repaid"]
    differences = (
        is_error.groupby([test["repaid"], test["sex"]]).mean().unstack().diff(axis=1)["male"].abs()
    )
    (selected_run,) = result["runs"].query("run == 0 and selected").itertuples()
    assert result.model.method == selected_run.method
    assert ("refined" in set(result["runs"]["method"])) == refine
    expected = [selected_run.accuracy, selected_run.fpr_diff, selected_run.fnr_diff]
    assert [1 - is_error.mean(), differences["no"], differences["yes"]] == pytest.approx(
        expected, abs=1e-12
    )
    assert predicted["score"].mean() == pytest.approx((test["repaid"] == "yes").mean(), abs=0.05)


def test_test_rows_do_not_affect_coefficients(run_classifier, make_loans, assert_tables_equal):
    table = make_loans()
    _, test = train_test_split(table.index, test_size=0.3, random_state=0)
    modified = table.copy()
    modified.loc[test, ["income", "debt", "repaid"]] = make_loans(seed=1).loc[test]
    one, other = (run_classifier(t, num_of_runs=1, **GRID) for t in (table, modified))
    assert_tables_equal(one, other, 0, ["coefficients"])
    assert one["summary"]["accuracy"][1] != other["summary"]["accuracy"][1]


def test_default_baseline_is_logistic_regression_on_standardised_inputs(run_classifier, make_loans):
    table = make_loans().dropna()
    result = run_classifier(table, test_size=0, num_of_runs=1, gamma_res=1)
    numbers = table[["income", "debt", "age"]]
    design = np.c_[numbers / numbers.std(ddof=0), pd.get_dummies(table[["job", "region"]])]
    expected = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(design, table["repaid"])
    actual = result["coefficients"].query("method == 'baseline'")["coefficient"].to_numpy()
    scales = np.append(numbers.std(ddof=0), np.ones(8))
    np.testing.assert_allclose(
        actual * scales, np.append(expected.coef_, expected.intercept_), atol=1e-7
    )
    assert "optimistic" in " ".join(result.notes)


@pytest.mark.parametrize("options", [{}, GRID])
def test_frequency_weights_equal_repeated_rows(
    run_classifier, make_loans, assert_tables_equal, options
):
    table = make_loans(600)
    counts = np.random.default_rng(0).integers(0, 4, len(table))
    options = options | {"test_size": 0, "gamma_res": 1}
    weighted = run_classifier(
        table.assign(n=counts), sample_weight="n", weight_type="frequency", **options
    )
    assert_tables_equal(weighted, run_classifier(table.loc[table.index.repeat(counts)], **options))


@pytest.mark.parametrize("options", [{}, {"weight_type": "frequency"}])
def test_weighted_noise_is_predicted_no_better_than_chance(run_classifier, options):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 40))).add_prefix("x")
    table["sex"] = rng.choice(["female", "male"], 200)
    table["repaid"] = rng.choice(["no", "yes"], 200)
    table["w"] = rng.integers(500, 3000, 200)
    result = run_classifier(table, sample_weight="w", num_of_runs=5, **options)
    baseline = result["summary"].set_index("method").loc["baseline"]
    assert baseline["accuracy"] < 0.56 < 0.65 < baseline["train_accuracy"]


@pytest.mark.parametrize("min_group_size", [1, 30])
def test_group_under_five_people_has_no_figures(run_classifier, make_loans, min_group_size):
    table = make_loans().assign(w=1.0)
    table.loc[:3, ["sex", "w"]] = ["other", 50.0]
    result = run_classifier(table, sample_weight="w", min_group_size=min_group_size, test_size=0)
    small = result["groups"].query("group == 'other'")
    assert small.loc[:, "accuracy":].isna().all(axis=None) and not small["compared"].any()
    rows = [row for view in result.views for row in view.rows if row[0] == "other *"]
    assert {(row[1], *row[3:]) for row in rows} == {("under 5", "withheld", "withheld", "withheld")}
    assert "other (under 5)" in result.notes[0]


@pytest.mark.parametrize("options", [{}, GRID])
def test_no_coefficient_is_fitted_on_fewer_than_five_rows(run_classifier, make_loans, options):
    table = make_loans()
    table.loc[:2, "region"] = "secret island"
    table.loc[10:29, "job"] = [f"secret job {index // 2}" for index in range(20)]
    table.loc[40:41, "income"] = np.nan
    table["flag"] = (table.index >= 3).astype(int)
    result = run_classifier(table, **options)
    model = result.model.to_json()
    inputs = {entry["name"]: entry for entry in model["inputs"]}
    assert list(inputs["region"]["levels"]) == ["north", "south", "west", "(other)"]
    assert list(inputs["job"]["levels"]) == ["clerk", "farmer", "nurse", "pilot", "(other)"]
    assert inputs["debt"]["if_missing"] != 0 and inputs["income"]["if_missing"] == 0
    assert inputs["flag"]["coefficient"] == 0
    outputs = [model, result.views, result.notes, result["coefficients"].to_csv()]
    assert "secret" not in str(outputs)


def test_support_is_counted_on_training_rows(run_classifier, make_loans):
    table = make_loans()
    train, test = train_test_split(table.index, test_size=0.3, random_state=0)
    table.loc[[*train[:4], *test[:20]], "region"] = "east"
    table.loc[train[4:9], "region"] = "central"
    levels = {term.name: term.levels for term in run_classifier(table, **GRID).model.terms}
    assert levels["region"] == ("central", "north", "south", "west", "(other)")


def test_results_are_invariant_to_sampling_weight_scale(
    run_classifier, make_loans, assert_tables_equal
):
    table = make_loans()
    weight = np.random.default_rng(0).integers(1, 50, len(table))
    small, whole, large = (
        run_classifier(table.assign(w=weight * k), sample_weight="w") for k in (0.013, 1, 9000)
    )
    assert_tables_equal(small, large)
    assert_tables_equal(small, whole)
    weighted, plain = (
        r["summary"].eval("accuracy_high - accuracy_low") for r in (small, run_classifier(table))
    )
    assert weighted[1] > 1.05 * plain[1]


def test_two_protected_columns_equal_their_concatenation(
    run_classifier, make_loans, assert_tables_equal
):
    table = make_loans()
    joined = table.assign(sex=table["sex"] + " & " + table["region"]).drop(columns="region")
    two = run_classifier(table, protected=["sex", "region"], parity=True)
    assert_tables_equal(two, run_classifier(joined, parity=True), 0)
    assert two["groups"]["group"].nunique() == 6


def test_results_are_invariant_to_jobs_and_partitions(
    run_classifier, make_loans, assert_tables_equal, monkeypatch
):
    whole = run_classifier(make_loans(), **GRID)
    monkeypatch.setattr(runner, "_CELLS_PER_PARTITION_PAIR", 3000)
    one, several = (run_classifier(make_loans(), jobs, **GRID) for jobs in (1, 3))
    assert_tables_equal(one, several, 0)
    assert_tables_equal(one, whole)


@pytest.mark.parametrize("town_count", [60, 120])
def test_sparse_indicators_match_dense(
    run_classifier, make_loans, assert_tables_equal, monkeypatch, town_count
):
    rng = np.random.default_rng(0)
    table = make_loans(2000)
    table.insert(1, "town", [f"t{n}" for n in rng.integers(town_count, size=len(table))])
    table.insert(4, "bank", [f"b{n}" for n in rng.integers(12, size=len(table))])
    coded = run_classifier(table)
    monkeypatch.setattr(scaling, "_MIN_SPARSE_COLUMNS", 10_000)
    monkeypatch.setattr(scaling, "_MIN_DIAGONAL_LEVELS", 10_000)
    assert_tables_equal(coded, run_classifier(table))


def test_finding_says_whether_the_protected_column_is_an_input(run_classifier, make_loans):
    assert "do not take sex as an input" in run_classifier(make_loans()).finding[-1]
    assert (
        "models take sex as an input"
        in run_classifier(make_loans(), use_protected=True).finding[-1]
    )
    band = [{"header": "age", "at_least": 40, "as": "older"}]
    derived = run_classifier(
        make_loans(), protected="older", headers_operation=band, data_headers="age,debt"
    )
    assert "models take age as an input" in derived.finding[-1]


def test_finding_starts_with_constant_model_if_unbeaten(run_classifier, make_loans):
    table = make_loans()
    assert "constant" not in run_classifier(table).finding[0]
    table["repaid"] = np.where(np.random.default_rng(0).random(len(table)) < 0.8, "yes", "no")
    assert run_classifier(table, threshold=0.5).finding[0].startswith("No model beats the constant")
    assert "not shown to beat a random choice" in run_classifier(table).finding[0]


def test_insignificant_differences_cost_no_accuracy(run_classifier, make_loans):
    table = make_loans(6000)
    table["branch"] = np.random.default_rng(1).choice(list("ABCDEFGHIJKLMNOPQRST"), len(table))
    result = run_classifier(table, protected="branch")
    accuracy = result["summary"].set_index("method")["accuracy"]
    assert accuracy["refined"] > accuracy["baseline"] - 0.01 > accuracy["constant"] + 0.05
    assert any("within what chance" in note for note in result.notes)
    assert not any("within what chance" in note for note in run_classifier(table).notes)


def test_model_is_saved_only_if_max_difference_is_met(run_classifier, make_loans):
    table = make_loans(3000)
    met = run_classifier(table, max_difference=0.04)
    runs = met["runs"].query("selected")
    assert (runs[["train_fpr_diff", "train_fnr_diff"]] <= 0.04).all(axis=None)
    within = met["sweep"].query("train_fpr_diff <= 0.04 and train_fnr_diff <= 0.04")
    assert (
        runs["train_accuracy"].array >= within.groupby("run")["train_accuracy"].max().array
    ).all()
    unmet = run_classifier(table, max_difference=0.0001, refine=False)
    assert unmet.model is None
    assert unmet.finding[0].startswith("No model found keeps its differences within 0.0001")


def test_frontier_trades_training_accuracy_for_smaller_differences(run_classifier, make_loans):
    frontier = run_classifier(make_loans(3000))["frontier"]
    assert frontier["method"][0] == "baseline" and len(frontier) > 2
    assert (np.diff(frontier["train_total_diff"]) < 0).all()
    assert (np.diff(frontier["train_accuracy"][1:]) < 0).all()
    np.testing.assert_allclose(
        frontier["accuracy_cost"] + frontier["accuracy"], frontier["accuracy"][0]
    )


def test_small_group_is_named_and_left_out_of_the_differences(run_classifier, make_loans):
    table = make_loans()
    table.loc[:8, "sex"] = "other"
    result = run_classifier(table, num_of_runs=1)
    assert "other (9)" in result.notes[0]
    groups = result["groups"].query("method == 'baseline'").set_index("group")
    assert groups["compared"].tolist() == [True, True, False]
    assert groups["n_test"]["other"] > 0
    gap = abs(groups["fpr"]["male"] - groups["fpr"]["female"])
    assert result["summary"]["fpr_diff"][1] == pytest.approx(gap)


@pytest.mark.parametrize(
    ("corrupt", "options", "message"),
    [
        (lambda t: t[t["sex"] == "male"], {}, "sex.*male"),
        (lambda t: t[t["repaid"] == "yes"], {}, "repaid.*yes"),
        (lambda t: t.query("sex == 'male' or repaid == 'no'"), {}, "'female' has no positives"),
        (lambda t: t.query("sex == 'male' or repaid == 'yes'"), {}, "'female' has no negatives"),
        (lambda t: t[:12], {}, "too few to compare|has no"),
        (lambda t: t, GRID | {"weight_res": 1000, "gamma_res": 1000}, "the limit is 2,000,000"),
        (lambda t: t, {"protected": "income"}, "income"),
    ],
)
def test_invalid_experiment_raises(run_classifier, make_loans, corrupt, options, message):
    with pytest.raises(InputError, match=message):
        run_classifier(corrupt(make_loans()), **options)


def test_rate_with_empty_denominator_is_nan(run_classifier, make_loans):
    result = run_classifier(make_loans().query("sex == 'male' or repaid == 'no'"), fn=False)
    assert result["summary"]["fnr_diff"].isna().all()
    assert result["groups"].query("group == 'female'")["fnr"].isna().all()
    assert result["summary"]["objective"].notna().all()


@settings(max_examples=15)
@example(0, 60, {}, "sex")
@example(0, 200, GRID, "sex")
@given(
    st.integers(0, 1000),
    st.integers(20, 200),
    st.sampled_from([{}, GRID, {"max_difference": 0.1}, {"parity": True, "fp": False}]),
    st.sampled_from(["sex", "job", "sex,region"]),
)
def test_small_table_raises_only_if_groups_lack_rows(
    run_classifier, make_loans, seed, rows, options, protected
):
    table = make_loans(rows, seed)
    cell_sizes = pd.crosstab([table[name] for name in protected.split(",")], table["repaid"])
    try:
        result = run_classifier(table, protected=protected, num_of_runs=1, **options)
    except InputError as error:
        # Stratified splits need 4 rows in a cell. Unstratified ones can miss a larger cell.
        assert cell_sizes.min(axis=None) < (20 if "weight" in options else 4)
        assert re.search("has no (positives|negatives|rows)|too few to compare", str(error))
    else:
        assert result["summary"]["objective"].notna().all()
        assert result["sweep"]["converged"].all()


def test_every_plot_is_written(make_loans, tmp_path):
    options = {"protected": "sex,region", "tag": "repaid", "parity": True, "num_of_runs": 1}
    fairlab.run(options, make_loans(), out=tmp_path / "loans")
    fairlab.run({"synthetic": {"rows": 500}}, out=tmp_path / "simulated")
    drawn = {path.stem for path in tmp_path.glob("*/*.png")}
    assert drawn == {"tradeoff", "groups", "sweep", "boundaries"}


def test_with_no_rate_to_compare_the_baseline_is_selected(run_classifier, make_loans):
    assert run_classifier(make_loans(), fp=False, fn=False).model.method == "baseline"


def test_unknown_group_is_fitted_but_not_compared(run_classifier, make_loans):
    table = make_loans()
    table.loc[::10, "sex"] = "Unknown"
    result = run_classifier(table, min_impact_ratio=0.9, num_of_runs=1)
    groups = result["groups"].query("method == 'alternative'").set_index("group")
    assert groups.compared.to_dict() == {"Unknown": False, "female": True, "male": True}
    rates = groups.selection_rate[["female", "male"]]
    ratio = result["runs"].query("selected").impact_ratio.iloc[0]
    assert ratio == pytest.approx(rates.min() / rates.max())
    assert any("Read as unknown" in note and "Unknown (150)" in note for note in result.notes)
