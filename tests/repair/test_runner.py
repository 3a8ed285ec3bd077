import ast
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairlab
from fairlab import InputError
from fairlab.data.dataset import Dataset
from fairlab.repair.solver import RepairProblem
from fairlab.stats.holdout import select_holdout_mask
from tests.repair.reference_options import build_reference_options
from tests.repair.solver_oracle import compute_proxy_influence

pytestmark = pytest.mark.usefixtures("short_report")

INPUTS = ["job", "distance", "age", "zone"]
OPTIONS = {"task": "repair", "protected": "sex", "tag": "cost", "data_headers": INPUTS}
FEATURES = f"--features {','.join(INPUTS)}"


def compute_terms(model, table):
    """Score `table` from the JSON of a model, with no code of fairlab's."""
    terms = []
    for entry in model["inputs"]:
        values = table[entry["name"]]
        if "levels" in entry:
            terms.append(values.map(entry["levels"]).fillna(entry["levels"].get("(other)", np.nan)))
        else:
            if_missing = entry["coefficient"] * entry.get("fill", 0) + entry.get("if_missing", 0)
            terms.append((entry["coefficient"] * values).fillna(if_missing))
    return np.array(terms)


def compute_scores(result, table):
    model = result.model.to_json()
    return compute_terms(model, table).sum(axis=0) + model["intercept"]


def get_accuracy(result, split="train"):
    summary = result["summary"].query("split == @split")
    return summary.set_index("model")["deviance_explained"]


def check_with_manual(certificate):
    """Run the function that the manual shows."""
    page = (Path(__file__).parents[2] / "docs/repair.md").read_text(encoding="utf-8")
    code = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    function = next(node for node in ast.parse(code).body if isinstance(node, ast.FunctionDef))
    namespace = {"np": np}
    exec(ast.unparse(function), namespace)
    namespace["check_certificate"](certificate)


@pytest.mark.parametrize(
    ("shared", "own"),
    [
        ("--protected sex", "--target cost"),
        ("--protected sex", "--target cost --margin 0 --test-size 0 --keep-signs"),
        ("--protected sex origin --sample-weight copies", "--target lapsed --family binomial"),
        ("--protected sex --exposure years", "--target claims --family poisson --keep-signs"),
        ("--protected sex --sample-weight copies --weight-type frequency", "--target amount"),
        ("--protected sex", "--target amount --family gamma --margin 0"),
        ("--protected sex --exposure years", "--target claims --family tweedie"),
        ("--protected sex --exempt distance --exempt-tolerance 0.01", "--target cost"),
        ("--protected sex --epsilon 0.01 --delta 0.1", "--target cost"),
        ("--group-probabilities male", "--target lapsed --family binomial"),
        ("--protected height", "--target cost"),
    ],
)
def test_saved_model_passes_proxy_command_and_manual_check(cli, policies, shared, own):
    noise = np.random.default_rng(0).uniform(0, 0.3, len(policies))
    policies["male"] = np.abs((policies.sex == "M") - noise)
    policies["height"] = 160 + 20 * policies.male
    policies.to_csv("data.csv", index=False)
    printed = cli(f"repair --data data.csv {FEATURES} {shared} {own} --out repaired").stdout
    cli(f"proxy --data data.csv {shared} --model repaired/model.json --fail-on-proxy")
    assert "The original has a proxy" in printed
    assert "does not mean equal outcomes" in printed
    certificate = json.loads(Path("repaired/certificate.json").read_text())
    assert all(len(attribute["proofs"]) >= 2 for attribute in certificate["attributes"])
    check_with_manual(certificate)
    summary = pd.read_csv("repaired/summary.csv").query("split == 'train'").set_index("model")
    accuracy = summary["deviance_explained"]
    assert accuracy["original"] > accuracy["repaired"] > accuracy["dropped_inputs"] > 0
    for path in Path("repaired").iterdir():
        assert not re.search("astronaut|falconer", path.read_text(encoding="utf-8")), path
    policies[INPUTS].to_csv("new.csv", index=False)
    assert fairlab.predict("repaired/model.json", "new.csv")["prediction"].notna().all()


def test_figures_match_direct_computation(policies, monkeypatch):
    monkeypatch.undo()
    result = fairlab.run(OPTIONS | {"test_size": 0, "epsilon": 0.05}, policies)
    terms = compute_terms(result.model.to_json(), policies)
    scores = compute_scores(result, policies)
    is_male = (policies.sex == "M").to_numpy(float)
    joint = np.cov(np.vstack([terms / scores.std(ddof=1), is_male / is_male.std(ddof=1)]))
    certificate = result.documents["certificate"]
    np.testing.assert_allclose(certificate["term_covariance"], joint[:-1, :-1], atol=1e-12)
    np.testing.assert_allclose(
        certificate["attributes"][0]["covariances"], joint[-1, :-1], atol=1e-12
    )
    spans = [slice(index, index + 1) for index in range(len(terms))]
    problem = RepairProblem(joint[:-1, :-1], spans, joint[-1:, :-1], np.array([0.05]))
    assert compute_proxy_influence(problem, np.ones(len(terms)))[0] < 0.05
    r_squared = 1 - np.mean((policies.cost - scores) ** 2) / policies.cost.var(ddof=0)
    assert get_accuracy(result)["repaired"] == pytest.approx(r_squared)
    assert r_squared < result.details["r_squared_ceiling"] < get_accuracy(result)["original"]
    groups = result["groups"].query("model == 'repaired'")
    np.testing.assert_allclose(
        groups.mean_prediction, pd.Series(scores).groupby(policies.sex).mean()
    )
    frontier = result["frontier"].query("split == 'all'")
    assert (np.diff(frontier.deviance_explained) > -1e-9).all()
    assert (frontier.deviance_explained <= frontier.ceiling + 1e-12).all()

    certificate["attributes"][0]["covariances"] = list(3 * joint[-1, :-1])
    with pytest.raises(AssertionError):
        check_with_manual(certificate)


def test_held_out_targets_do_not_affect_the_model(policies):

    is_test = select_holdout_mask(np.arange(len(policies)), 0.3, 0)
    result = fairlab.run(OPTIONS, policies)
    scores = compute_scores(result, policies)
    errors = (policies.cost - scores)[is_test]
    r_squared = 1 - np.mean(errors**2) / policies.cost[is_test].var(ddof=0)
    assert get_accuracy(result, "test")["repaired"] == pytest.approx(r_squared)
    policies.loc[is_test, "cost"] *= -3
    np.testing.assert_allclose(compute_scores(fairlab.run(OPTIONS, policies), policies), scores)


@pytest.mark.parametrize(
    "options", [{}, {"tag": "claims", "family": "poisson", "exposure": "years", "keep_signs": True}]
)
def test_units_and_level_names_change_no_prediction(policies, options):
    changed = policies.assign(
        distance=policies.distance * 1609.344 - 5000,
        age=policies.age / 365,
        job=policies.job.str[::-1],
        sex=policies.sex.map({"M": "a", "F": "b"}),
    )
    expected, actual = (
        compute_scores(fairlab.run(OPTIONS | options, table), table)
        for table in (policies, changed)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_repeated_run_saves_identical_files(cli, policies):
    policies.to_csv("data.csv", index=False)
    for jobs in (1, 2):
        line = f"repair --data data.csv --protected sex --target cost {FEATURES}"
        cli(f"{line} --jobs {jobs} --out {jobs}", plots=jobs == 1)
    for name in ("model.json", "certificate.json", "summary.csv", "frontier.csv"):
        assert Path("1", name).read_bytes() == Path("2", name).read_bytes()
    assert {path.stem for path in Path("1").glob("*.png")} == {
        "frontier",
        "coefficients",
        "changes",
    }


def assert_results_close(actual, expected):
    for name in ("summary", "coefficients", "groups"):
        pd.testing.assert_frame_equal(actual[name], expected[name], rtol=1e-4, atol=1e-5)


def test_least_squares_streams(policies, here, small_blocks, monkeypatch):
    policies[:600].to_csv("data.csv", index=False)
    expected = fairlab.run(OPTIONS, "data.csv")
    small_blocks()
    monkeypatch.setattr("fairlab.data.readers.delimited.BLOCK_BYTES", 8192)
    monkeypatch.setattr(Dataset, "load_rows", None)
    assert_results_close(fairlab.run(OPTIONS, "data.csv"), expected)


@pytest.mark.parametrize("options", [{}, {"tag": "lapsed", "family": "binomial"}])
def test_cluster_matches_local_run(policies, here, options):
    distributed = pytest.importorskip("distributed")
    policies[:700].to_csv("part0.csv", index=False)
    policies[700:].to_csv("part1.csv", index=False)
    address = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **address) as cluster:
        actual = fairlab.run(OPTIONS | options, here, scheduler=cluster.scheduler_address)
    assert_results_close(actual, fairlab.run(OPTIONS | options, policies))


def test_model_without_proxy_is_unchanged(policies):
    result = fairlab.run(OPTIONS | {"protected": "origin"}, policies)
    assert result.details["unchanged"] and "saved unchanged" in result.finding[0]
    assert result["coefficients"].repaired.equals(result["coefficients"].original)
    assert len(result.documents["certificate"]["attributes"]) == 3


def test_one_missing_cell_is_pooled(cli, policies):
    policies["age"] = policies.age.fillna(40)
    policies.loc[7, ["zone", "age"]] = np.nan
    policies.to_csv("data.csv", index=False)
    cli(f"repair --data data.csv --protected sex --target cost {FEATURES} --out repaired")
    cli("proxy --data data.csv --protected sex --model repaired/model.json --fail-on-proxy")


def test_codes_read_as_numbers_are_not_cleared(policies):
    is_male = policies.sex == "M"
    policies["grade"] = np.where(is_male, 2, 1 + 2 * (policies.index % 2))
    policies["cost"] += is_male
    options = OPTIONS | {"data_headers": ["grade", "age"]}
    with pytest.raises(InputError, match="--categorical 'grade'"):
        fairlab.run(options, policies)
    assert fairlab.run(options | {"numeric": "grade"}, policies).details["unchanged"]
    assert not fairlab.run(options | {"categorical": "grade"}, policies).details["unchanged"]


def test_constant_result_is_stated_first(cli, policies):
    policies.to_csv("data.csv", index=False)
    options = OPTIONS | {"data_headers": ["distance"]}
    result = fairlab.run(options, "data.csv", out="repaired")
    assert result.finding[0].startswith("Only a constant model")
    cli("proxy --data data.csv --protected sex --model repaired/model.json --fail-on-proxy")


def test_keep_signs_holds_slopes_and_levels(policies):
    policies["cost"] += 0.8 * (policies.job == "care")
    policies.loc[(policies.job == "farm") & (policies.index % 4 > 0), "sex"] = "M"
    free, kept = (
        fairlab.run(OPTIONS | {"keep_signs": flag, "epsilon": 0.01}, policies)["coefficients"]
        .set_index("feature")
        .drop(["(intercept)", "age=(missing)"])
        for flag in (False, True)
    )
    assert (free.original * free.repaired < 0).any()
    assert (kept.original * kept.repaired >= 0).all()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_discrimination_free_price_matches_its_definition(policies, family):
    linear_model = pytest.importorskip("sklearn.linear_model")
    options = OPTIONS | {"tag": "claims", "family": family, "exposure": "years", "test_size": 0}
    options |= {"method": "discrimination-free", "data_headers": ["distance", "zone"]}
    result = fairlab.run(options, policies)
    X = pd.get_dummies(policies[["distance", "zone", "sex"]], drop_first=True).astype(float)
    power = {"gaussian": 0, "poisson": 1}[family]
    reference = linear_model.TweedieRegressor(
        power=power, alpha=0, solver="newton-cholesky", tol=1e-10
    )
    reference.fit(X, policies.claims / policies.years, sample_weight=policies.years)
    share = np.average(X.sex_M, weights=policies.years)
    expected = share * reference.predict(X.assign(sex_M=1))
    expected += (1 - share) * reference.predict(X.assign(sex_M=0))
    expected *= policies.claims.sum() / (expected @ policies.years)
    scores = compute_scores(result, policies)
    np.testing.assert_allclose(np.exp(scores) if power else scores, expected, rtol=1e-5)
    assert result.flagged and not result.documents


def test_group_of_three_is_constrained_but_not_shown(cli, policies):
    policies.loc[[3, 4, 8], "origin"] = "island"
    policies.to_csv("data.csv", index=False)
    result = fairlab.run(OPTIONS | {"protected": ["sex", "origin"]}, "data.csv", out="repaired")
    cli("proxy --data data.csv --protected sex origin --model repaired/model.json --fail-on-proxy")
    for name, column in (("groups", "mean_prediction"), ("proxies", "upper_bound")):
        assert result[name][column].isna().equals(result[name].group == "island")
    certificate = result.documents["certificate"]
    assert [item["group"] for item in certificate["withheld"]] == ["island", "west"]
    assert [item["group"] for item in certificate["attributes"]] == ["M", "north", "south"]


def test_separated_level_keeps_a_moderate_coefficient(policies):
    policies.loc[policies.index[policies.claims == 0][:30], "zone"] = "D"
    result = fairlab.run(OPTIONS | {"tag": "claims", "family": "poisson"}, policies)
    row = result["coefficients"].set_index("feature").loc["zone=D"]
    assert abs(row.repaired - row.original) < 1


def test_bootstrap_share_matches_resampling_rows(policies, monkeypatch):
    monkeypatch.undo()
    options = OPTIONS | {"margin": 0.8, "epsilon": 0.05, "test_size": 0}
    result = fairlab.run(options, policies)
    values = np.vstack([compute_terms(result.model.to_json(), policies), policies.sex == "M"])
    generator = np.random.default_rng(0)
    spans = [slice(index, index + 1) for index in range(len(INPUTS))]
    is_cleared = []
    for _ in range(300):
        joint = np.cov(values[:, generator.integers(len(policies), size=len(policies))])
        covariances = joint[-1:, :-1] / np.sqrt(joint[-1, -1])
        problem = RepairProblem(joint[:-1, :-1], spans, covariances, np.array([0.05]))
        is_cleared.append(compute_proxy_influence(problem, np.ones(len(spans)))[0] < 0.05)
    assert 0.3 < np.mean(is_cleared) < 0.9
    assert result.details["bootstrap_share"] == pytest.approx(np.mean(is_cleared), abs=0.12)


def test_frequency_weights_equal_repeated_rows(policies, monkeypatch):
    monkeypatch.undo()
    policies = policies[~policies.job.isin(["astronaut", "falconer"])][:500].assign(copies=4)
    options = OPTIONS | {"test_size": 0}
    repeated = fairlab.run(options, policies.loc[policies.index.repeat(4)])
    weighted = fairlab.run(
        options | {"sample_weight": "copies", "weight_type": "frequency"}, policies
    )
    np.testing.assert_allclose(
        compute_scores(weighted, policies), compute_scores(repeated, policies), atol=1e-5
    )
    shares = [result.details["bootstrap_share"] for result in (weighted, repeated)]
    assert shares[0] == pytest.approx(shares[1], abs=0.08)


def test_no_model_is_saved_if_a_proof_fails(cli, policies, monkeypatch):
    policies.to_csv("data.csv", index=False)
    monkeypatch.setattr("fairlab.repair.analysis.apply_margin", raise_thresholds)
    line = f"repair --data data.csv --protected sex --target cost {FEATURES} --out repaired"
    assert "no model was saved" in cli(line, status=2).output
    assert not Path("repaired/model.json").exists()


def raise_thresholds(problem, inputs, margin):

    return replace(problem, epsilons=2 * problem.epsilons)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--contributions age distance", "--contributions has no coefficients"),
        ("--exempt agee", "Did you mean 'age'"),
        ("--epsilon 0", "--epsilon 0 makes"),
        ("--features sex", "'sex' is protected"),
        ("--test-size 0.998", "nothing to repair"),
        ("--delta 2", "--delta 2 is above 1"),
        ("--epsilon 0.1 --epsilon 0.2", "epsilon"),
        ("--family gamma", "is negative"),
        ("--test-size 0.9999", "for training"),
        ("--margin -1", "margin"),
    ],
)
def test_bad_input_is_named(cli, policies, flags, message):
    policies.to_csv("data.csv", index=False)
    line = f"repair --data data.csv --protected sex --target cost {FEATURES} {flags}"
    assert message in cli(line, status=2).output


@pytest.mark.parametrize("flags", ["", "--scenario motor", "--scenario lending"])
def test_simulated_data_is_repaired(cli, flags):
    assert "The repaired model has no proxy" in cli(f"synth --task repair {flags}").stdout


@pytest.mark.parametrize(
    ("name", "epsilon", "prototype_r2"),
    [("adult", 0.05, 0.3311), ("compas", 0.05, 0.0918)],
)
def test_command_reaches_reference_r2(name, epsilon, prototype_r2):
    result = fairlab.run(build_reference_options(name, epsilon))
    assert get_accuracy(result)["repaired"] >= prototype_r2 - 1e-4


def test_logistic_repair_does_not_hide_a_proxy_by_inflating_the_variance():
    options = build_reference_options("adult", 0.02) | {"family": "binomial"}
    result = fairlab.run(options)
    coefficients = result["coefficients"]
    assert (coefficients.repaired - coefficients.original).abs().max() < 10
    means = result["groups"].pivot(index="model", columns="group", values="mean_prediction")
    gaps = means["Male"] - means["Female"]
    assert gaps["repaired"] < 0.75 * gaps["original"]
