"""Whole runs under a log link, on a given model, and with unsafe linear fits."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import lambertw
from sklearn.linear_model import PoissonRegressor

import fairlab
from fairlab import InputError
from fairlab.data.dataset import Dataset
from fairlab.simulation.scenarios import generate_scenario
from fairlab.strategic.fitting import log_models
from fairlab.strategic.inputs import portfolio
from tests.strategic.test_runner import assert_same_tables

NUMBERS = ["age", "power", "bonus_malus"]
OPTIONS = {"task": "strategic", "tag": "claims", "exposure": "exposure", "rounds": 2}
POISSON = OPTIONS | {"family": "poisson", "data_headers": [*NUMBERS, "region"], "protected": "sex"}


@pytest.fixture
def policies():
    return generate_scenario("motor", 1500, seed=0)


def get_row(result, model, split="train"):
    return result["summary"].set_index(["model", "split"]).loc[model, split]


def write_tariff(directory, coefficients):
    path = directory / "tariff.csv"
    pd.Series(coefficients, name="coefficient").rename_axis("term").to_csv(path)
    return str(path)


def test_poisson_run_matches_scikit_learn_and_lambert_formula(policies):
    result = fairlab.run(POISSON | {"data_headers": NUMBERS, "test_size": 0}, policies)
    inputs = policies[NUMBERS].to_numpy(float)
    weights = policies["exposure"]
    reference = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12)
    quotes = reference.fit(inputs, policies["claims"] / weights, weights).predict(inputs)
    variances = np.diag(np.cov(np.column_stack([inputs, quotes]).T, aweights=weights, ddof=0))
    variances = variances * len(quotes) / (len(quotes) - 1)
    costs = np.sqrt(variances[-1]) / variances[:-1]
    assert_allclose(result["costs"]["cost"], costs, rtol=1e-6)
    slope = (reference.coef_**2 / (2 * costs)).sum()
    expected = np.average(quotes - lambertw(slope * quotes).real / slope, weights=weights)
    assert get_row(result, "vanilla")["revenue_lost"] == pytest.approx(expected, rel=1e-6)
    by_input = result["misreports"].query("model == 'vanilla'")["revenue_lost"]
    assert by_input.sum() == pytest.approx(expected, rel=1e-6)

    saved = fairlab.predict(result.model, policies.assign(exposure=1.0))["prediction"]
    assert (saved > 0).all()
    is_male = policies["sex"] == "Male"
    group = result["groups"].set_index(["group", "model"]).loc["Male", "robust"]
    surcharge = np.average((saved - quotes)[is_male], weights=weights[is_male])
    assert group["honest_extra"] == pytest.approx(surcharge, rel=1e-6)


def test_streamed_log_link_run_equals_run_in_memory(policies, tmp_path, small_blocks, monkeypatch):
    policies.loc[::9, "power"] = np.nan
    policies.to_csv(tmp_path / "motor.csv", index=False)
    options = POISSON | {"file": str(tmp_path / "motor.csv"), "share": 0.5}
    monkeypatch.setattr(log_models, "SAMPLE_ROW_COUNT", 400)
    expected = fairlab.run(options)
    small_blocks()
    monkeypatch.setattr("fairlab.data.readers.delimited.BLOCK_BYTES", 24_000)
    monkeypatch.setattr(portfolio, "MAX_LOADED_CELLS", 0)
    monkeypatch.delattr("fairlab.strategic.inputs.source.SplitSource.load_rows")
    map_reduce = Dataset.map_reduce

    def map_pickled_function(dataset, function):
        """Serialise `function`, as a cluster does."""
        return map_reduce(dataset, pickle.loads(pickle.dumps(function)))

    monkeypatch.setattr(Dataset, "map_reduce", map_pickled_function)
    assert_same_tables(expected, fairlab.run(options), 1e-5)


def test_level_without_claims_keeps_a_finite_coefficient(policies):
    policies.loc[policies.query("claims == 0").index[:30], "region"] = "Island"
    result = fairlab.run(POISSON, policies)
    assert result["coefficients"]["coefficient"].abs().max() < 5
    assert any("region=Island" in note for note in result.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "binomial"}, "family: 'binomial'"),
        ({"family": "gamma"}, "needs positive values"),
        ({"prize": "high"}, "prize: 'high' has no best response"),
        ({"cost": "euclidean"}, "cost: 'euclidean'"),
        ({"manipulation": {"age": {"integer": True}}}, "integer .* 'age'"),
        ({"manipulation": {"age": {"min": 30}}}, "has min 30"),
    ],
)
def test_unsupported_log_link_setting_is_refused(policies, options, message):
    with pytest.raises(InputError, match=message):
        fairlab.run(POISSON | options, policies)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("has_target", [False, True])
def test_given_model_loses_the_closed_form_amount(policies, tmp_path, family, has_target):
    policies["is_new"] = (policies["vehicle_age"] < 5).astype(int)
    coefficients = {"age": -0.01, "power": 0.008, "is_new": 0.2, "region[T.Town]": 0.1}
    path = write_tariff(tmp_path, {"Intercept": -2.0, "region[T.City]": 0.4, **coefficients})
    options = {"task": "strategic", "model": path, "family": family, "unit_cost": 0.001}
    options |= {"test_size": 0, "rounds": 1} | ({"tag": "claims"} if has_target else {})
    result = fairlab.run(options, policies)

    quotes = -2 - 0.01 * policies["age"] + 0.008 * policies["power"] + 0.2 * policies["is_new"]
    quotes += policies["region"].map({"Rural": 0, "Town": 0.1, "City": 0.4})
    expected = slope = (0.01**2 + 0.008**2) / 0.002
    if family == "poisson":
        quotes = np.exp(quotes)
        expected = (quotes - lambertw(slope * quotes.to_numpy()).real / slope).mean()
    vanilla = get_row(result, "vanilla")
    assert vanilla["revenue_lost"] == pytest.approx(expected)
    expected_mse = ((quotes - policies["claims"]) ** 2).mean() if has_target else 0
    assert vanilla["mse_truthful"] == pytest.approx(expected_mse, abs=1e-12)
    assert get_row(result, "robust")["regret"] < 0.01 * vanilla["regret"]
    surcharge = (fairlab.predict(result.model, policies)["prediction"] - quotes).mean()
    assert get_row(result, "robust")["honest_extra"] == pytest.approx(surcharge)


def test_nonlinear_term_of_given_model_must_be_verified(policies, tmp_path):
    path = write_tariff(tmp_path, {"Intercept": 9.0, "np.log(age)": -1.0, "power": 0.1})
    options = {"task": "strategic", "model": path, "unit_cost": 0.01, "test_size": 0}
    with pytest.raises(InputError, match=r"functions, bins or interactions of 'age'"):
        fairlab.run(options, policies)
    result = fairlab.run(options | {"manipulation": {"age": {"verified": True}}}, policies)
    assert get_row(result, "vanilla")["revenue_lost"] == pytest.approx(0.1**2 / 0.02)
    assert result.model is None


@pytest.mark.parametrize(
    ("scale", "offset", "family"), [(1, 0, "poisson"), (1.5, 0, "tweedie"), (1, 0.001, "gamma")]
)
def test_finding_counts_negative_quotes_and_names_a_family(policies, scale, offset, family):
    is_young = policies["age"] < 35
    policies["claims"] = policies["claims"] * is_young * scale + offset
    options = {"task": "strategic", "tag": "claims", "data_headers": NUMBERS, "cost_scale": 5}
    result = fairlab.run(options, policies)
    count = (fairlab.predict(result.model, policies)["prediction"] < 0).sum()
    finding = " ".join(result.finding)
    assert count and f"below zero in {count} of 1,500 rows" in finding
    assert f"--family {family}" in finding and "the one to deploy" not in finding


def test_negative_quotes_of_large_table_are_counted_in_a_sample(policies, monkeypatch):
    monkeypatch.setattr("fairlab.strategic.analysis.quotes.MAX_COUNTED_ROWS", 1_000)
    monkeypatch.setattr("fairlab.data.scan._SAMPLE_ROWS", 500)
    policies["claims"] *= policies["age"] < 35
    options = {"task": "strategic", "tag": "claims", "data_headers": NUMBERS, "cost_scale": 5}
    result = fairlab.run(options, policies)
    share = (fairlab.predict(result.model, policies)["prediction"] < 0).mean()
    counts = re.search(r"below zero in (\d+) of (\d+) sampled rows", " ".join(result.finding))
    negative_count, row_count = map(int, counts.groups())
    assert row_count == pytest.approx(500, abs=5)
    assert negative_count / row_count == pytest.approx(share, abs=3 * (share / 500) ** 0.5)


def test_finding_starts_with_excessive_surcharge_and_its_cause(policies):
    rng = np.random.default_rng(0)
    policies["kilowatts"] = 0.7355 * policies["power"] + rng.normal(0, 0.005, len(policies))
    options = {"task": "strategic", "tag": "claims", "data_headers": [*NUMBERS, "kilowatts"]}
    first = fairlab.run(options, policies).finding[0]
    assert (
        first.startswith("Do not deploy") and "'power', 'kilowatts' are nearly collinear" in first
    )
    options["data_headers"] = NUMBERS
    assert fairlab.run(options, policies).finding[0].startswith("If all customers")
    first = fairlab.run(options | {"cost_scale": 0.01}, policies).finding[0]
    assert first.startswith("Do not deploy") and "Check the costs" in first
