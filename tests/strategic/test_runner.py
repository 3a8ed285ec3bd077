import json
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import fairlab
from fairlab import InputError
from fairlab.core.bundle import BUNDLE
from fairlab.data.dataset import Dataset
from fairlab.stats.holdout import select_holdout_mask
from fairlab.strategic.analysis import input_impact
from fairlab.strategic.synthetic import generate

NUMBERS = ["age", "bmi", "blood_pressure", "children"]
BOUNDS = {
    "age": {"min": 18, "max": 64, "integer": True},
    "bmi": {"min": 16, "max": 50},
    "blood_pressure": {"min": 60, "max": 200},
    "children": {"min": 0, "max": 5, "integer": True},
}
SWITCH = {"smoker": {"switch_cost": 5000}}
MARKETS = {
    "squared": {"share": 0.5},
    "euclidean": {"cost": "euclidean", "cost_scale": 0.3},
    "switch": {"share": 0.3, "manipulation": SWITCH},
    "bounded": {"cost_scale": 0.3, "prize": "high", "manipulation": BOUNDS | SWITCH},
}


@pytest.fixture
def portfolio():
    table = generate(0.1, 400, seed=0)
    table.loc[200::7, "bmi"] = np.nan
    return table


def run_strategic(data, **options):
    return fairlab.run({"task": "strategic", "tag": "expenses", **options}, data)


def get_summary(result, split="test"):
    return result["summary"].query("split == @split").set_index("model")


def assert_same_tables(expected, actual, tolerance):
    """Compare all tables, with `tolerance` relative to the largest value in each column."""
    assert expected.tables.keys() == actual.tables.keys()
    for name, table in expected.tables.items():
        numbers = table.select_dtypes("number").columns
        assert_frame_equal(table.drop(columns=numbers), actual[name].drop(columns=numbers))
        for column in numbers:
            scale = np.abs(table[column][np.isfinite(table[column])].to_numpy()).max(initial=1)
            assert_allclose(actual[name][column], table[column], 0, tolerance * scale, err_msg=name)


@pytest.fixture
def insurance(public_data):
    path = public_data("insurance-dataset/insurance.csv")
    options = json.loads((BUNDLE / "options/insurance.json").read_text())
    variance = pd.read_csv(path)["expenses"].var()
    return lambda **changes: (fairlab.run(options | changes, path), variance)


def test_vanilla_fit_matches_reference_on_insurance_data(insurance):
    result, variance = insurance()
    weights = result["coefficients"].query("model == 'vanilla'")["standardised"].iloc[:-1]
    assert_allclose(weights, [0.299004, -0.005315, 0.162381, 0.047244, 0.794130], atol=1e-6)
    errors = get_summary(result, "train")
    assert errors.loc["vanilla", "mse_truthful"] / variance == pytest.approx(0.250075, abs=1e-6)
    assert errors.loc["robust", "regret"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, {"vanilla": 0.390203, "robust": 0.250075}),
        ({"share": 0.5}, {"vanilla": 0.320139, "recovered": 0.285107, "robust": 0.279907}),
        (
            {"share": 0.5, "cost_scale": 0.25},
            {"vanilla": 1.371101, "recovered": 0.810588, "robust": 0.440445},
        ),
        (
            {"cost": "euclidean", "cost_scale": 0.5},
            {"vanilla": np.inf, "incentive_compatible": 0.383003},
        ),
    ],
)
def test_strategic_mse_matches_reference_on_insurance_data(insurance, changes, expected):
    result, variance = insurance(**changes)
    errors = get_summary(result, "train").loc[list(expected), "mse_strategic"] / variance
    assert_allclose(errors, list(expected.values()), rtol=0, atol=1e-6)


def test_unit_cost_reproduces_published_setting(insurance):
    result, _ = insurance(unit_cost=1)
    weights = result["coefficients"].query("model == 'vanilla'")["coefficient"].iloc[:-1]
    assert_allclose(result["misreports"].query("model == 'vanilla'")["mean_change"], -weights / 2)
    assert result.details["convexity_condition_holds"] is False
    assert result.details["descent_converged"]["shifted"]


def test_saved_model_reproduces_holdout_mse(portfolio):
    result = run_strategic(portfolio, share=0.5, seed=4, drop="sex")
    holdout = portfolio[select_holdout_mask(np.arange(len(portfolio)), 0.3, 4)]
    mean_changes = (
        result["misreports"].query("model == 'robust'").set_index("feature")["mean_change"]
    )
    reports = holdout.assign(**{name: holdout[name] + move for name, move in mean_changes.items()})
    truthful, misreported = (
        np.mean((fairlab.predict(result.model, rows)["prediction"] - holdout["expenses"]) ** 2)
        for rows in (holdout, reports)
    )
    assert result.model.method == "robust" and "model.json" in result.finding[1]
    assert get_summary(result).loc["robust", "mse_truthful"] == pytest.approx(truthful)
    assert get_summary(result).loc["robust", "mse_strategic"] == pytest.approx(
        (truthful + misreported) / 2
    )


def test_holdout_rows_do_not_affect_fit(portfolio):
    changed, holdout = portfolio.copy(), select_holdout_mask(np.arange(len(portfolio)), 0.3, 0)
    changed.loc[holdout, ["bmi", "expenses"]] *= 1.5
    for name in ("coefficients", "costs"):
        assert_frame_equal(
            run_strategic(portfolio, share=0.5)[name], run_strategic(changed, share=0.5)[name]
        )


def test_group_surcharge_equals_mean_quote_change(portfolio):
    options = {"protected": ["sex", "region"], "cost_scale": 0.2}
    result = run_strategic(portfolio, share=0.5, **options)
    baseline, robust = (
        fairlab.predict(fit.model, portfolio)["prediction"]
        for fit in (run_strategic(portfolio, share=0, **options), result)
    )
    both = portfolio["sex"] + " & " + portfolio["region"]
    for name, labels in (
        ("sex", portfolio["sex"]),
        ("region", portfolio["region"]),
        ("sex & region", both),
    ):
        groups = result["groups"].query(f"model == 'robust' and protected == {name!r}")
        assert list(groups["n"]) == list(labels.value_counts()[groups["group"]])
        assert_allclose(groups["ordinary_quote"], baseline.groupby(labels).mean())
        assert_allclose(groups["honest_extra"], (robust - baseline).groupby(labels).mean())


@pytest.mark.parametrize("market", ["squared", "switch"])
def test_verification_saving_matches_run_with_input_verified(portfolio, market):
    options = MARKETS[market]
    result = run_strategic(portfolio, **options)
    rules = options.get("manipulation", {}) | {"age": {"verified": True}}
    saved = get_summary(result) - get_summary(
        run_strategic(portfolio, **options | {"manipulation": rules})
    ).select_dtypes(float)
    for row in result["verification"].query("feature == 'age'").itertuples():
        expected = saved.loc[row.model, ["revenue_lost", "honest_extra", "mse_strategic"]]
        actual = row.revenue_saved, row.honest_extra_saved, row.mse_saved
        assert_allclose(actual, expected.astype(float), rtol=1e-3, atol=0.05)


def test_refits_are_limited_to_costliest_inputs(portfolio, monkeypatch):
    monkeypatch.setattr(input_impact, "MAX_REFIT_COUNT", 2)
    features = run_strategic(portfolio)["verification"].groupby("model")["feature"].agg(list)
    assert features.to_dict() == {"vanilla": NUMBERS, "robust": ["age", "bmi"]}


def test_sensitivity_scales_costs_without_refitting(portfolio):
    table = (
        run_strategic(portfolio)["sensitivity"].query("model == 'vanilla'").set_index("cost_factor")
    )
    assert (table.index[0], table.index[-1]) == (0.25, 4)
    cheaper = get_summary(run_strategic(portfolio, cost_scale=0.25)).loc["vanilla", "mse_strategic"]
    assert table.loc[0.25, "mse_strategic"] == pytest.approx(cheaper)


@pytest.mark.parametrize("market", MARKETS)
def test_frequency_weights_equal_repeated_rows(portfolio, market):
    copies = np.random.default_rng(0).integers(0, 4, len(portfolio))
    options = {"test_size": 0, "protected": "sex", **MARKETS[market]}
    weighted = run_strategic(
        portfolio.assign(copies=copies), sample_weight="copies", weight_type="frequency", **options
    )
    assert_same_tables(
        weighted, run_strategic(portfolio.loc[portfolio.index.repeat(copies)], **options), 1e-8
    )


@pytest.mark.parametrize("market", MARKETS)
def test_streamed_results_equal_those_in_memory(portfolio, market, tmp_path, small_blocks):
    portfolio.loc[390:, "region"] = "abroad"
    portfolio.to_csv(tmp_path / "book.csv", index=False)
    in_memory = run_strategic(tmp_path / "book.csv", protected="sex", **MARKETS[market])
    small_blocks()
    assert_same_tables(
        in_memory, run_strategic(tmp_path / "book.csv", protected="sex", **MARKETS[market]), 1e-8
    )


@pytest.mark.parametrize(("last_value", "expected_pass_count"), [(1, 1), (2, 2)])
def test_binary_input_takes_a_second_pass_only_if_blocks_disagree(
    portfolio, last_value, expected_pass_count, small_blocks, monkeypatch
):
    portfolio["has_garage"] = np.arange(len(portfolio)) % 2
    portfolio.loc[395:, "has_garage"] = last_value
    in_memory = run_strategic(portfolio)
    small_blocks()
    monkeypatch.setattr("fairlab.strategic.analysis.quotes.MAX_COUNTED_ROWS", 0)
    with mock.patch.object(
        Dataset, "map_reduce", autospec=True, side_effect=Dataset.map_reduce
    ) as map_reduce:
        assert_same_tables(in_memory, run_strategic(portfolio), 1e-8)
    assert map_reduce.call_count == expected_pass_count


@pytest.mark.parametrize("market", ["squared", "euclidean", "switch"])
def test_rows_are_not_loaded_without_bounds(portfolio, market, monkeypatch):
    monkeypatch.delattr(Dataset, "load_rows")
    assert run_strategic(portfolio, **MARKETS[market]).details["rows"] == {
        "train": 280,
        "test": 120,
    }


def test_large_column_offsets_preserve_precision(portfolio, small_blocks):
    near = portfolio.assign(bmi=portfolio["bmi"].round(), expenses=portfolio["expenses"].round())
    far = near.assign(bmi=near["bmi"] + 1e9, expenses=near["expenses"] - 1e9)
    expected = run_strategic(near, share=0.5, protected="sex")
    small_blocks()
    actual = run_strategic(far, share=0.5, protected="sex")
    assert_frame_equal(actual["summary"], expected["summary"], rtol=1e-10, atol=1e-9)
    assert_allclose(actual["groups"]["ordinary_quote"] + 1e9, expected["groups"]["ordinary_quote"])
    quotes = fairlab.predict(actual.model, far)["prediction"] + 1e9
    assert_allclose(quotes, fairlab.predict(expected.model, near)["prediction"], atol=1e-3)


def test_high_prize_equals_low_prize_with_negated_target(portfolio):
    low = run_strategic(portfolio, share=0.5, manipulation=SWITCH)
    high = run_strategic(
        portfolio.assign(expenses=-portfolio["expenses"]),
        share=0.5,
        manipulation=SWITCH,
        prize="high",
    )
    assert_frame_equal(low["summary"], high["summary"], atol=1e-6)
    assert "quote falls by" in low.finding[0] and "score rises by" in high.finding[0]


def test_unbounded_gain_is_reported_as_infinite(portfolio, cli, here):
    portfolio.to_csv("book.csv", index=False)
    done = cli("strategic --data book.csv --cost euclidean --cost-scale 0.1 --out out", plots=True)
    table = pd.read_csv(here / "out/summary.csv").set_index("model")
    assert (table.loc["vanilla", ["mse_strategic", "regret"]] == np.inf).all(axis=None)
    assert np.isfinite(table.loc["robust", "mse_strategic"]).all()
    assert "without limit" in done.stdout and "any lower than those assumed" in done.stdout
    assert {path.stem for path in here.glob("out/*.png")} == {"sensitivity", "rounds", "descent"}


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"share": 0}, "share is 0"),
        ({"data_headers": "smoker,region"}, "every input counts as verified"),
        ({"cost": "euclidean", "cost_scale": 5}, "it does not pay"),
    ],
)
def test_finding_explains_absence_of_misreporting(portfolio, options, reason):
    result = run_strategic(portfolio, **options)
    assert reason in result.finding[0]
    assert get_summary(result).loc["robust", "regret"] == pytest.approx(0, abs=1e-9)


def test_caveat_reports_optimum_on_switch_boundary(portfolio):
    assert "just fails to pay" in run_strategic(portfolio, **MARKETS["switch"]).caveat
    assert "just fails to pay" not in run_strategic(portfolio, **MARKETS["squared"]).caveat


def test_notes_list_assumptions(portfolio):
    notes = " ".join(
        run_strategic(portfolio.assign(owner=portfolio["age"] % 2), manipulation=SWITCH).notes
    )
    assert "count as verified: 'sex', 'region', 'owner'" in notes
    assert "local search" in notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"manipulation": {"bmi": {"cost": 0}}}, r"bmi\.cost is 0\. Use a number above 0"),
        ({"manipulation": {"bmi": {"cost": -2}}}, r"bmi\.cost is -2\. Use a number above 0"),
        ({"manipulation": {"bmi": {"cost": 1e-200}}}, "'bmi' is 1e-200.*Raise it"),
        ({"share": 1.2}, r"share is 1\.2\. Use a number from 0 to 1"),
        ({"manipulation": {"age": {"min": 21}}}, "'age' has min 21.*down to 18. Lower min"),
        ({"manipulation": {"age": {"max": 60}}}, "'age' has max 60.*up to 64. Raise max"),
        ({"manipulation": {"age": {"min": 70, "max": 10}}}, "'age'.*Put min below max"),
        ({"manipulation": {"bmi": {"integer": True}}}, "'bmi' is marked integer"),
        ({"manipulation": {"bmi": {"switch_cost": 1}}}, "'bmi' is numeric"),
        ({"manipulation": {"region": {"cost": 1}}}, "'region' is categorical.*switch_cost"),
        ({"manipulation": {"bmj": {}}}, "Did you mean 'bmi'"),
        ({"unit_cost": 1, "cost_scale": 2}, "Keep one"),
        ({"tag": "region"}, "'region'"),
        ({"test_size": 0.9999}, "to train on. Lower it"),
        ({"test_size": 1e-9}, "holds out none"),
    ],
)
def test_run_raises_on_invalid_options(portfolio, options, message):
    with pytest.raises(InputError, match=message):
        run_strategic(portfolio, **options)


@pytest.mark.parametrize("market", MARKETS)
def test_sampling_weights_are_scale_invariant(portfolio, market):
    weights = np.random.default_rng(0).integers(1, 4, len(portfolio))
    options = {"sample_weight": "w", "protected": "sex", **MARKETS[market]}
    large, small = (
        run_strategic(portfolio.assign(w=weights * scale), **options) for scale in (100, 1e-3)
    )
    assert_same_tables(large, small, 1e-8)
    assert set(large["groups"]["n"]) == set(portfolio["sex"].value_counts())


@pytest.mark.parametrize("market", MARKETS)
def test_single_missing_value_is_fitted_and_scored_at_the_mean(market):
    table = generate(0.1, 400, seed=0)
    table.loc[7, ["age", "bmi", "expenses"]] = 40, np.nan, 60_000
    result = run_strategic(table, test_size=0, **MARKETS[market])
    assert_same_tables(
        result,
        run_strategic(table.fillna(table[["bmi"]].mean()), test_size=0, **MARKETS[market]),
        1e-8,
    )
    expected = fairlab.predict(result.model, table.fillna(table[["bmi"]].mean()))
    assert_frame_equal(fairlab.predict(result.model, table), expected)


@pytest.mark.parametrize("market", MARKETS)
@pytest.mark.parametrize("rare_value", [1, 2.5])
def test_column_set_on_four_rows_changes_no_quote(portfolio, market, rare_value):
    options = {"test_size": 0, **MARKETS[market]}
    flagged = portfolio.assign(
        flag=rare_value * portfolio["expenses"].rank().gt(len(portfolio) - 4)
    )
    result = run_strategic(flagged, **options)
    assert not result["coefficients"].query("feature.str.startswith('flag')")["coefficient"].any()
    assert_allclose(
        *(
            get_summary(r, "train")["mse_strategic"]
            for r in (result, run_strategic(portfolio, **options))
        )
    )


def test_level_frequent_only_in_held_out_rows_is_pooled(portfolio):
    holdout = select_holdout_mask(np.arange(len(portfolio)), 0.3, 0)
    portfolio.loc[[*np.flatnonzero(holdout)[:20], *np.flatnonzero(~holdout)[:4]], "region"] = (
        "island"
    )
    assert "island" not in json.dumps(run_strategic(portfolio).model.to_json())


def test_output_contains_no_rare_label_or_small_group(portfolio, cli, here):
    portfolio.loc[:3, "region"] = "Pitcairn"
    portfolio.loc[4:7, "sex"] = "intersex"
    portfolio.assign(w=50).to_csv("book.csv", index=False)
    done = cli(
        "strategic --data book.csv --target expenses --protected sex --sample-weight w --out out"
    )
    output = done.stdout + "".join(path.read_text() for path in (here / "out").iterdir())
    assert "1 protected group of fewer than 5" in output
    assert "Pitcairn" not in output
    assert "intersex" not in done.stdout + (here / "out/groups.csv").read_text()


@pytest.mark.parametrize("rule", [None, {"switch_cost": 3000}, {"cost": 3000}])
def test_zero_one_column_equals_yes_no_column(portfolio, rule, small_blocks, tmp_path):
    portfolio.loc[::9, "smoker"] = None
    coded = portfolio.assign(smoker=portfolio["smoker"].map({"no": 0, "yes": 1}))
    coded.to_csv(tmp_path / "coded.csv", index=False)
    expected = run_strategic(
        portfolio, manipulation={"smoker": {"switch_cost": 3000}} if rule else {}
    )
    small_blocks()
    actual = run_strategic(tmp_path / "coded.csv", manipulation={"smoker": rule} if rule else {})
    assert_frame_equal(actual["summary"], expected["summary"], atol=1e-6)
    assert_frame_equal(
        fairlab.predict(actual.model, tmp_path / "coded.csv"),
        fairlab.predict(expected.model, portfolio),
    )


def test_remapped_zero_one_column_is_categorical_unless_listed_as_numeric(portfolio):
    options = {"headers_integer_values": [{"header": "smoker", "no": 0, "yes": 1}]}
    result = run_strategic(portfolio, **options)
    assert_frame_equal(
        fairlab.predict(result.model, portfolio),
        fairlab.predict(run_strategic(portfolio).model, portfolio),
    )
    assert "smoker" in set(
        run_strategic(portfolio, numeric="smoker", **options)["misreports"]["feature"]
    )
