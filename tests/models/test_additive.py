"""A model with a link, an exposure and derived inputs: its terms, its file and its reasons."""

import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fairlab
from fairlab.core.errors import InputError
from fairlab.core.rows import ColumnLayout, EncodedRows, InputTerm
from fairlab.data.readers import table as table_reader
from fairlab.models.saved import SavedModel, load_saved_model

VERSION_1_MODEL = Path(__file__).with_name("model_format_1.json")
VERSION_2_MODEL = Path(__file__).with_name("model_format_2.json")


@pytest.fixture
def policies(loans):
    loans["age"] = loans.age.where(loans.index % 40 > 0)
    return loans.assign(years=np.linspace(0.1, 1, len(loans)))


def compute_expected_terms(table):
    thousands = table.balance / 1000
    terms = {
        "age": np.select([table.age.isna(), table.age <= 30], [0.2, 0.4], 0.0),
        "income": (-0.1 * np.log(table.income)).fillna(-1.0),
        "region": table.region.map({"North": 0.3, "East coast": 0.0, "Zürich": -0.2}),
        "balance": 0.02 * thousands.clip(-3, 3) ** 2 + 0.1 * thousands,
        "region:balance": 0.05 * thousands * (table.region == "North"),
    }
    return pd.DataFrame(terms)


def list_factors(shortfalls, count):
    """Return the columns of the greatest positive values of each row, padded with ""."""
    names = (list(row[row > 1e-12].nlargest(count).index) for _, row in shortfalls.iterrows())
    return [row + [""] * (count - len(row)) for row in names]


def get_factors(scored):
    return scored.filter(like="factor_").fillna("").to_numpy().tolist()


def test_version_2_model_gives_totals_with_exposure_and_rates_without(policies):
    rates = np.exp(compute_expected_terms(policies).sum(axis=1) - 1)
    scored = fairlab.predict(VERSION_2_MODEL, policies)
    assert_allclose(scored.rate, rates)
    assert_allclose(scored.prediction, rates * policies.years)
    renamed = policies.rename(columns={"years": "term"})
    assert_allclose(fairlab.predict(VERSION_2_MODEL, renamed).prediction, rates)
    assert fairlab.predict(VERSION_2_MODEL, renamed, exposure="term").equals(scored)


def test_unscorable_rows_get_reasons(policies):
    rows = policies[6:12].assign(
        age=[30, 90, 30, 30, 30, 30], income=[1, 1, -1, 1, 1, 1], years=[0, 1, 1, -1, None, 1]
    )
    rows["balance"] = [0, 0, 0, 0, 0, 1e9]
    scored = fairlab.predict(VERSION_2_MODEL, rows)
    assert scored.prediction.iloc[0] == 0
    assert list(scored.reason[1:]) == [
        "unseen level of age: '90'",
        "no finite result for log(income)",
        "negative years",
        "missing years",
        "the score overflows",
    ]


def test_version_2_model_is_written_as_it_was_read():
    model = replace(load_saved_model(VERSION_2_MODEL), file_version=None)
    assert json.loads(json.dumps(model.to_json())) == json.loads(VERSION_2_MODEL.read_bytes())


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda model: model.update(link="logit"), "does not have the link"),
        (lambda model: model.pop("link"), "'link' is a required"),
        (lambda model: model.update(format_version=1), "need version 2"),
        (lambda model: model["inputs"].append(model["inputs"].pop(3)), "not adjacent"),
        (lambda model: model["inputs"][1]["factors"][0].update(function="eval"), "inputs"),
    ],
)
def test_inconsistent_version_2_model_is_refused(tmp_path, edit, message):
    document = json.loads(VERSION_2_MODEL.read_bytes())
    edit(document)
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=f"damaged.*{message}"):
        load_saved_model(tmp_path / "model.json")


def test_design_and_term_encoding_reproduce_terms(policies):
    model = load_saved_model(VERSION_2_MODEL).linear
    codes, levels = pd.factorize(policies.region)
    numeric = ["balance", "income", "age"]
    terms = (
        InputTerm("REGION", tuple(levels)),
        *(InputTerm(name, None, name != "balance") for name in numeric),
    )
    inputs = (codes, *(policies[name].to_numpy(float) for name in numeric))
    rows = EncodedRows(ColumnLayout(terms), np.arange(len(policies)), inputs)
    expected = compute_expected_terms(policies)
    assert list(model.term_inputs) == list(expected)
    assert_allclose(model.compute_terms(rows), expected.T)

    design = model.build_design(rows)
    refilled = model.with_fills(design.compute_fill_values())
    matrix = design.build_design_matrix(refilled.fills)
    by_span = [matrix[:, span] @ refilled.coefficients[span] for span in model.term_spans]
    assert_allclose(by_span, expected.T)

    encoded = model.encode_terms(rows)
    fills = encoded.compute_fill_values()
    coefficients = model.get_coefficients(encoded.layout, fills)
    assert_allclose([encoded.compute_term(i, coefficients, fills) for i in range(5)], expected.T)

    remaining = expected[["age", "income", "balance"]]
    assert_allclose(model.without_input("region").compute_terms(rows), remaining.T)


def test_model_and_its_contributions_give_one_influence(policies):
    options = {"task": "proxy", "protected": "sex", "epsilon": 0.001}
    terms = compute_expected_terms(policies)
    given = terms.assign(sex=policies.sex, years=policies.years)
    expected = fairlab.run(options | {"contributions": list(terms), "exposure": "years"}, given)
    found = fairlab.run(options | {"model": VERSION_2_MODEL}, policies)
    assert expected["proxies"].influence.max() > 0
    assert_allclose(found["proxies"].influence, expected["proxies"].influence, rtol=1e-3)
    given.loc[3, "age"] = np.nan
    with pytest.raises(InputError, match="'age' has missing values"):
        fairlab.run(options | {"contributions": list(terms)}, given)


@pytest.mark.parametrize(("select_scores", "sign"), [(None, 1), ("high", -1)])
def test_factors_without_reference_use_mean_of_all_blocks(
    policies, monkeypatch, select_scores, sign
):
    monkeypatch.setattr(table_reader, "BLOCK_CELLS", 500)
    terms = compute_expected_terms(policies)
    scored = fairlab.predict(VERSION_2_MODEL, policies, reasons=6, select_scores=select_scores)
    assert get_factors(scored) == list_factors(sign * (terms - terms.mean()), 6)
    with pytest.raises(InputError, match="there is only one"):
        fairlab.predict(VERSION_2_MODEL, policies[:1], reasons=1)


@pytest.mark.parametrize("favors_high_scores", [True, False])
def test_classifier_names_factors_of_refused_rows_only(policies, favors_high_scores):
    terms = compute_expected_terms(policies)
    reference = terms[:50].mean()
    base = load_saved_model(VERSION_2_MODEL)
    model = replace(
        base,
        task="classifier",
        target=replace(base.target, labels=("no", "yes")),
        threshold=0.14,
        family=None,
        exposure=None,
        reference_terms=reference.to_numpy(),
        favors_high_scores=favors_high_scores,
    )
    scored = fairlab.predict(SavedModel.from_json(model.to_json()), policies, reasons=2)
    is_refused = (scored.prediction == "yes") != favors_high_scores
    shortfalls = (reference - terms) * (1 if favors_high_scores else -1)
    assert 0.1 < is_refused.mean() < 0.9
    assert get_factors(scored) == list_factors(shortfalls.mul(is_refused, axis=0), 2)


def test_reference_keeps_classifier_in_version_1():
    original = load_saved_model(VERSION_1_MODEL)
    model = replace(original, file_version=None, favors_high_scores=True)
    document = replace(model, reference_terms=np.zeros(len(model.terms))).to_json()
    assert document["format_version"] == 1
    assert document.keys() == json.loads(VERSION_1_MODEL.read_bytes()).keys()


def test_classifier_without_direction_needs_select_scores(cli, here, loans):
    loans.assign(smoker="no").to_csv("new.csv", index=False)
    command = ["predict", VERSION_1_MODEL, "--data", "new.csv", "--reasons"]
    assert "--select-scores high" in cli([*command, "2"], 2).stderr
    assert "whole number from 0" in cli([*command, "-1"], 2).stderr
    outcome = cli([*command, "2", "--select-scores", "high"])
    assert list(pd.read_csv(io.StringIO(outcome.stdout)))[-3:] == ["factor_1", "factor_2", "reason"]
    assert "the rows scored here" in " ".join(outcome.stderr.split())


def test_parquet_output_keeps_types_and_equals_frame(cli, here, policies, monkeypatch):
    monkeypatch.setattr(table_reader, "BLOCK_CELLS", 900)
    start = pd.date_range("2024-01-01", periods=len(policies), tz="Europe/Brussels")
    policies = policies.assign(start=start, is_new=policies.age > 50, note="=1+1", rate=1)
    policies.loc[350, "region"] = "Atlantis"
    policies.to_parquet("new.parquet")
    policies.to_csv("new.csv", index=False)
    expected = fairlab.predict(VERSION_2_MODEL, policies, reasons=1)
    for name in ("new.csv", "new.parquet"):
        cli(["predict", VERSION_2_MODEL, "--data", name, "--reasons", "1", "--out", "out.parquet"])
        written = pd.read_parquet("out.parquet")
        pd.testing.assert_frame_equal(written[list(expected)], expected)
    inputs = pd.read_parquet("new.parquet").rename(columns={"rate": "input_rate"})
    pd.testing.assert_frame_equal(written[list(inputs)], inputs)


@pytest.mark.parametrize(
    ("family", "inverse_link"),
    [(None, lambda s: s), ("gamma", np.exp), ("binomial", lambda s: 1 / (1 + np.exp(-s)))],
)
def test_coefficient_table_is_scored_with_link_of_family(tmp_path, loans, family, inverse_link):
    (tmp_path / "model.csv").write_text(
        "name,coefficient\nIntercept,-2\nage,0.05\nregion=North,1\n"
    )
    expected = inverse_link(-2 + 0.05 * loans.age + (loans.region == "North"))
    scored = fairlab.predict(tmp_path / "model.csv", loans, family=family)
    assert_allclose(scored.prediction, expected)
