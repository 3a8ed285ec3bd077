"""The proxy job under GLM families and exposure, its saved model, and its group means."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.integrate import quad_vec

import fairlab
from fairlab.proxy_analysis import term_rows

INPUTS = ["power", "age", "region"]
TARGETS = {"gaussian": "cost", "poisson": "claims", "gamma": "cost", "tweedie": "loss"}
FAMILIES = {
    "gaussian": sm.families.Gaussian(),
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "tweedie": sm.families.Tweedie(var_power=1.3),
}


def make_policies(row_count=1500):
    random = np.random.default_rng(0)
    is_male = random.random(row_count) < 0.4
    region = random.integers(3, size=row_count)
    frame = pd.DataFrame(
        {
            "sex": np.where(is_male, "M", "F"),
            "power": is_male + random.normal(size=row_count),
            "age": random.normal(size=row_count),
            "region": np.array(["north", "south", "west"])[region],
            "years": random.uniform(0.1, 2, row_count),
        }
    )
    mean = frame.years * np.exp(0.4 * frame.power - 0.5 * frame.age + 0.2 * region - 0.5)
    claims = random.poisson(mean)
    cost = mean * random.gamma(3, size=row_count)
    return frame.assign(claims=claims, cost=cost, loss=cost * (claims > 0), lapsed=1 * (claims > 0))


def run_proxy(data, **options):
    return fairlab.run({"task": "proxy", "protected": "sex", **options}, data)


def run_poisson(data, **options):
    defaults = {"family": "poisson", "tag": "claims", "exposure": "years", "data_headers": INPUTS}
    return run_proxy(data, **defaults | options)


def assert_same_tables(result, expected, names=("proxies", "features", "groups")):
    for name in names:
        pd.testing.assert_frame_equal(result[name], expected[name], rtol=1e-6, atol=1e-10)


@pytest.mark.parametrize("family", FAMILIES)
def test_figures_agree_with_statsmodels(family):
    frame = make_policies()
    options = {"family": family, "tag": TARGETS.get(family, "lapsed"), "data_headers": INPUTS}
    weights = np.ones(len(frame))
    if family != "binomial":
        options["exposure"] = "years"
        weights = frame.years.to_numpy()
    if family == "tweedie":
        options["tweedie_power"] = 1.3
    result = run_proxy(frame, **options)

    design = sm.add_constant(pd.get_dummies(frame[INPUTS], drop_first=True, dtype=float))
    target = frame[options["tag"]] / weights
    fit = sm.GLM(target, design, FAMILIES[family], var_weights=weights).fit(tol=1e-12)
    covariance = np.cov(design @ fit.params, frame.sex == "M", aweights=weights)
    association = covariance[0, 1] ** 2 / covariance.diagonal().prod()
    assert result["proxies"].model_association[0] == pytest.approx(association, rel=1e-5)
    assert result.details["deviance"] == pytest.approx(fit.deviance, rel=1e-8)
    assert result.details["effective_rows"] == pytest.approx(weights.sum() ** 2 / sum(weights**2))
    means = [np.average(fit.mu, weights=weights * (frame.sex == sex)) for sex in "FM"]
    assert list(result["groups"].mean_prediction) == pytest.approx(means, rel=1e-6)
    assert list(result["groups"].n) == [sum(frame.sex == sex) for sex in "FM"]
    assert result["features"].gap.sum() == pytest.approx(means[1] - means[0], rel=1e-5)


def test_gap_parts_equal_integrated_gradients_and_are_in_the_finding():
    frame = make_policies().assign(team=np.resize(["a", "b", "c"], 1500))
    result = run_poisson(frame, protected=["sex", "team"], data_headers=["power", "age"])
    terms = frame[["power", "age"]].to_numpy() * result.model.coefficients
    term_means = np.average(terms, axis=0, weights=frame.years)
    deviations = terms - term_means
    start = result.model.intercept + term_means.sum()
    slopes = quad_vec(lambda step: np.exp(start + step * deviations.sum(axis=1)), 0, 1)[0]
    for (name, group), table in result["features"].groupby(["protected", "group"]):
        inside, outside = (
            np.average(deviations * slopes[:, None], axis=0, weights=frame.years * mask)
            for mask in (frame[name] == group, frame[name] != group)
        )
        assert list(table.gap) == pytest.approx(inside - outside)
    female, male = result["groups"].mean_prediction[:2]
    text = " ".join(result.finding)
    assert f"{100 * (male / female - 1):.3g}% more, of which 'power' accounts for" in text
    assert "'power' is a proxy by itself" in text
    assert "fairlab repair" in text


@pytest.mark.parametrize(
    ("family", "target", "exposure", "deviance"),
    [
        ("poisson", "nclaims", "expo", 87_299.012),
        ("gamma", "amount", "nclaims", 41_209.831),
        ("tweedie", "amount", "expo", 11_290_490.94),
    ],
)
def test_belgian_portfolio_matches_the_reference(public_data, family, target, exposure, deviance):
    inputs = ["coverage", "ageph", "bm", "power", "agec", "fuel", "use", "fleet"]
    result = run_proxy(
        public_data("insurance-pricing/beMTPL97.csv.gz"),
        family=family,
        tag=target,
        exposure=exposure,
        data_headers=inputs,
        numeric=["ageph", "bm", "power", "agec", "fleet", target],
        epsilon=[0.01, 0.02],
    )
    assert result.details["deviance"] == pytest.approx(deviance, rel=1e-6)
    if family == "poisson":
        proxies = result["proxies"]
        assert proxies.model_association[0] == pytest.approx(0.0067054, abs=5e-8)
        assert list(proxies.influence) == pytest.approx(
            [0.13379, 0.11132, 0.99618, 0.92481], rel=2e-4
        )
        female, male = result["groups"].mean_prediction
        assert male / female == pytest.approx(0.93899, abs=5e-6)


def make_rare_policies():
    """Return policies with a rare level, a rare missing value and a nearly constant input."""
    frame = make_policies().assign(flag=0.0, unit="car")
    frame.loc[:2, "region"] = "atlantis"
    frame.loc[5, "age"] = np.nan
    frame.loc[::7, "power"] = np.nan
    frame.loc[8, "flag"] = 1.0
    frame.loc[9, "unit"] = "hovercraft"
    return frame


def test_saved_glm_and_coefficients_reproduce_the_result(cli):
    frame = make_rare_policies()
    frame.to_csv("data.csv", index=False)
    command = "proxy --data data.csv --protected sex"
    fit_flags = "--target claims --family poisson --exposure years --drop cost,loss,lapsed"
    cli(f"{command} {fit_flags} --out a")
    cli(f"{command} --model a/model.json --out b")
    for name in ("proxies", "features", "groups"):
        tables = (pd.read_csv(f"{directory}/{name}.csv") for directory in "ab")
        # An influence of exactly 1 is written as an integer.
        pd.testing.assert_frame_equal(*tables, rtol=1e-8, check_dtype=False)
    text = Path("a/model.json").read_text()
    assert json.loads(text)["link"] == "log"
    assert "atlantis" not in text and "hovercraft" not in text

    frame = make_policies()
    fitted = run_poisson(frame)
    fitted["coefficients"].to_csv("table.csv", index=False)
    assert_same_tables(
        run_proxy(frame, model="table.csv", family="poisson", exposure="years"), fitted
    )


def test_saved_least_squares_model_is_fitted_to_pooled_rows():
    frame = make_rare_policies()
    result = run_proxy(frame, tag="cost", data_headers=[*INPUTS, "flag", "unit"])
    assert "atlantis" not in json.dumps(result.model.to_json())
    assert any("model.json differs" in note for note in result.notes)
    pooled = frame[INPUTS].replace("atlantis", frame.region.mode()[0])
    pooled = pooled.fillna(pooled.mean(numeric_only=True)).assign(missing=frame.power.isna())
    design = sm.add_constant(pd.get_dummies(pooled, drop_first=True).astype(float))
    expected = sm.OLS(frame.cost, design).fit().fittedvalues
    predictions = fairlab.predict(result.model, frame)
    assert list(predictions["prediction"]) == pytest.approx(list(expected))


@pytest.mark.parametrize("max_cached_cells", [0, 5000, 10**6])
def test_streamed_glm_equals_in_memory_glm(tmp_path, small_blocks, monkeypatch, max_cached_cells):
    frame = make_rare_policies()
    frame.to_csv(tmp_path / "data.csv", index=False)
    expected = run_poisson(frame)
    small_blocks()
    monkeypatch.setattr(term_rows, "_MAX_CACHED_CELLS", max_cached_cells)
    assert_same_tables(run_poisson(tmp_path / "data.csv"), expected)


def test_frequency_weights_with_exposure_equal_repeated_rows():
    frame = make_policies().assign(count=np.arange(1500) % 3 + 1)
    weighted = run_poisson(frame, sample_weight="count", weight_type="frequency")
    assert_same_tables(weighted, run_poisson(frame.loc[frame.index.repeat(frame["count"])]))


@pytest.mark.parametrize("family", FAMILIES)
def test_none_must_hold_with_integers_as_codes_under_every_family(family):
    random = np.random.default_rng(1)
    frame = make_policies(3000)[["sex", "age"]]
    is_male = frame.sex == "M"
    job = np.where(is_male, random.choice([1, 5], 3000), random.choice([2, 3, 4], 3000))
    target = np.exp(frame.age / 2 + is_male) * random.gamma(5, size=3000)
    if family == "binomial":
        target = 1 * (target > target.median())
    frame = frame.assign(job=job, target=target)
    options = {"family": family, "tag": "target"}
    result = run_proxy(frame, **options)
    assert list(result["proxies"].undecided_reason) == ["ambiguous_column", ""]
    assert "A proxy is not ruled out if the integers in 'job'" in " ".join(result.finding)
    assert run_proxy(frame, categorical="job", **options)["proxies"].verdict[0] == "proxy"
    assert not run_proxy(frame, numeric="job", **options).flagged
    assert not run_proxy(frame.assign(job=random.permutation(job)), **options).flagged


def test_contributions_give_the_verdict_of_their_model():
    frame = make_policies()
    fitted = run_poisson(frame, data_headers=["power", "age"])
    frame[["power", "age"]] *= fitted.model.coefficients
    frame["base"] = fitted.model.intercept
    options = {"contributions": ["power", "age", "base"], "exposure": "years"}
    result = run_proxy(frame, family="poisson", **options)
    assert_same_tables(result, fitted, ("proxies", "groups"))
    assert "holds for the contribution columns" in " ".join(result.finding)
    assert result.model is None and "coefficients" not in result.tables
    with pytest.raises(fairlab.InputError, match="overflow under the log link"):
        run_proxy(frame.assign(power=1000 * frame.power), family="poisson", **options)


def test_tree_verdict_equals_that_of_its_shap_columns(tmp_path, small_blocks):
    lightgbm = pytest.importorskip("lightgbm")
    frame = make_policies()
    inputs = frame[["power", "age"]]
    settings = {"objective": "poisson", "num_leaves": 4, "num_threads": 1, "verbose": -1}
    booster = lightgbm.train(settings, lightgbm.Dataset(inputs, frame.claims), 20)
    booster.save_model(tmp_path / "trees.txt")
    frame.to_parquet(tmp_path / "data.parquet")
    columns = ["power", "age", "base"]
    terms = pd.DataFrame(booster.predict(inputs, pred_contrib=True), columns=columns)
    expected = run_proxy(terms.assign(sex=frame.sex), contributions=columns, family="poisson")
    small_blocks()
    result = run_proxy(tmp_path / "data.parquet", model=tmp_path / "trees.txt")
    assert_same_tables(result, expected, ("proxies", "groups"))
    means = pd.Series(booster.predict(inputs)).groupby(frame.sex).mean()
    assert list(result["groups"].mean_prediction) == pytest.approx(list(means))
    assert "holds for the SHAP terms" in " ".join(result.finding)


def test_constant_repaired_model_has_no_proxy(cli):
    frame = make_policies()
    frame.to_csv("data.csv", index=False)
    document = run_poisson(frame, data_headers=["power", "age"]).model.to_json()
    for entry in document["inputs"]:
        entry["coefficient"] = 0.0
    for task, status in (("repair", 0), ("proxy", 2)):
        Path("model.json").write_text(json.dumps(document | {"task": task}))
        cli(
            "proxy --data data.csv --protected sex --model model.json --fail-on-proxy",
            status=status,
        )


def test_mean_of_a_group_under_five_is_suppressed():
    frame = make_policies()
    frame.loc[:3, "sex"] = "X"
    groups = run_poisson(frame)["groups"].set_index("group")
    assert list(groups.mean_prediction.isna()) == [False, False, True]


@pytest.mark.parametrize(
    ("family", "values", "exposure"),
    [
        ("poisson", (1, 2), None),
        ("poisson", (0, 2), "years"),
        ("gamma", (250, 1000), None),
        ("tweedie", (0, 5000), None),
        ("gaussian", (0, 5000), "years"),
        ("binomial", (0, 2), "trials"),
    ],
)
def test_target_of_two_amounts_is_not_recoded(family, values, exposure):
    frame = make_policies().assign(trials=4, unit=1)
    frame["total"] = np.take(values, frame.lapsed)
    options = {"exposure": exposure} if exposure else {}
    result = run_proxy(frame, family=family, tag="total", data_headers=["region"], **options)
    columns = frame.assign(exposure=frame[exposure or "unit"])[["total", "exposure"]]
    by_region = columns.groupby(frame.region).transform("sum")
    totals = (columns.exposure * by_region.total / by_region.exposure).groupby(frame.sex).sum()
    expected = totals / columns.exposure.groupby(frame.sex).sum()
    np.testing.assert_allclose(result["groups"].mean_prediction, expected, rtol=1e-7)


def test_rate_of_a_labeled_target_is_not_called_a_probability():
    frame = make_policies()
    result = run_poisson(frame.assign(claims=np.where(frame.claims, "yes", "no")))
    assert "predicted rate of claims = yes per unit of 'years'" in " ".join(result.finding)


def test_direct_use_of_the_attribute_follows_a_clearance():
    frame = make_policies()
    result = fairlab.find_proxies(frame, "sex", {"age": 1.0, "sex=M": 0.02})
    assert set(result["proxies"].verdict) == {"none"}
    assert result.finding[0].startswith("No proxy for sex")
    assert result.finding[1].startswith("The model uses protected columns directly")


def test_yes_and_no_groups_are_named_with_their_column():
    frame = make_policies()
    frame["male"] = np.where(frame.sex == "M", "yes", "no")
    finding = " ".join(run_poisson(frame, protected="male").finding)
    assert "higher for male = yes" in finding
    assert "for male = no:" in finding


def test_given_model_gets_no_note_on_filling_with_the_mean(here):
    frame = make_policies()
    frame.loc[:20, "power"] = np.nan
    Path("card.csv").write_text("variable,bin,points\npower,<0,1\npower,>=0,3\npower,Missing,9\n")
    result = run_proxy(frame, model="card.csv")
    assert not any("filled with the mean" in note for note in result.data.notes)
