import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import fairlab
from fairlab.core.errors import InputError
from fairlab.core.rows import ColumnLayout, InputTerm
from fairlab.data.parsing.column_types import ColumnType
from fairlab.models.preparation import check_units
from fairlab.models.saved import load_saved_model
from fairlab.spec.types import IntegerMapping

VERSION_1_MODEL = Path(__file__).with_name("model_format_1.json")
PREDICT = ["predict", VERSION_1_MODEL, "--data"]
FAST_OPTIONS = {"protected": "sex", "num_of_runs": 1, "num_of_folds": 1}
NEW_ROWS = """\
note,age,region,smoker,income
=1+1,40,North,yes,30000
no income,20,zürich,NO,
unseen,40,Atlantis,yes,30000
unmapped,40,North,sometimes,30000
word,forty,North,yes,30000
gap,,North,yes,30000
log of 0,40,North,yes,0
"""


def test_version_1_model_scores_match_closed_form(cli, here):
    stored = json.loads(VERSION_1_MODEL.read_text(encoding="utf-8"))
    age, region, smoker, income = stored["inputs"]
    (here / "new.csv").write_text(NEW_ROWS, encoding="utf-8")
    completed = cli(["predict", VERSION_1_MODEL, "--data", "new.csv"])
    scored = pd.read_csv(io.StringIO(completed.stdout))

    first = 4 * age["coefficient"] + region["levels"]["North"] + smoker["coefficient"]
    second = 2 * age["coefficient"] + region["levels"]["Zürich"] + income["if_missing"]
    incomes = income["coefficient"] * np.array([np.log(30000), income["fill"]])
    expected = expit(stored["intercept"] + incomes + [first, second])
    assert_allclose(scored.score[:2], expected, rtol=1e-12)
    assert list(scored.prediction[:2]) == [
        "yes" if p > stored["threshold"] else "no" for p in expected
    ]
    assert scored[["prediction", "score"]][2:].isna().all(axis=None)
    assert list(scored.reason[2:]) == [
        "unseen level of region: 'Atlantis'",
        "unmapped smoker: 'sometimes'",
        "not a number in age: 'forty'",
        "missing age",
        "no finite result for income",
    ]
    assert scored.note[0] == "'=1+1"
    assert "Scored 2 of 7 rows" in completed.stderr


def test_version_1_model_round_trips():
    stored = json.loads(VERSION_1_MODEL.read_text(encoding="utf-8"))
    assert json.loads(json.dumps(load_saved_model(VERSION_1_MODEL).to_json())) == stored


def test_predict_on_training_data_reproduces_accuracy(loans):
    from sklearn.model_selection import train_test_split

    steps = [{"header": "balance", "standardize": True}, {"header": "age", "bins": 3}]
    grid = {"weight": {"gt": 0, "lt": 50}, "weight_res": 3, "headers_operation": steps}
    result = fairlab.run(
        FAST_OPTIONS | grid | {"filters": [{"header": "age", "range": {"gt": 70}}]}, loans
    )
    scored = fairlab.predict(result.model, loans.drop(columns=["sex", "approved"]))
    assert scored.prediction.notna().all()
    is_correct = (scored.prediction == loans.approved)[loans.age <= 70]
    train, test = train_test_split(is_correct, test_size=0.3, random_state=0)
    summary = result["summary"].set_index("method").loc[result.model.method]
    assert (train.mean(), test.mean()) == pytest.approx(
        (summary.train_accuracy, summary.accuracy), abs=1e-12
    )


def test_strategic_prediction_equals_linear_score(loans):
    inputs = loans[["age", "balance"]]
    options = {"task": "strategic", "data_headers": list(inputs), "tag": "income"}
    model = fairlab.run(options, loans).model
    scored = fairlab.predict(model, inputs[::-1])
    assert list(scored) == ["prediction", "reason"]
    assert_allclose(scored.prediction.sort_index(), model.intercept + inputs @ model.coefficients)


def test_streamed_output_equals_single_block_output(loans, cli, here, small_blocks):
    income = ["1,234"] * 399 + ["2,5"]  # only the last row shows the decimal mark
    loans.assign(smoker="no", income=income, balance=1, score=7).to_csv("new.csv", index=False)
    whole = cli(["predict", VERSION_1_MODEL, "--data", "new.csv"]).stdout
    small_blocks()
    cli(["predict", VERSION_1_MODEL, "--data", "new.csv", "--out", "scored/new.csv"])
    assert (here / "scored/new.csv").read_text(encoding="utf-8") == whole
    scored = pd.read_csv("scored/new.csv")
    assert_array_equal(scored.age, loans.age)
    assert (scored.input_score == 7).all() and scored.score.between(0, 1).all()


def write_model(path, edit):
    """Write the version 1 model to `path`, after `edit` has modified its document."""
    document = json.loads(VERSION_1_MODEL.read_text(encoding="utf-8"))
    edit(document)
    path.write_text(json.dumps(document))
    return path


def make_rows(ages, region="North"):
    return pd.DataFrame({"age": ages, "region": region, "smoker": "no", "income": 30000})


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_predict_replaces_its_own_unmodified_output(cli, here):
    (here / "scored.csv").touch(mode=0o600)
    mode = (here / "scored.csv").stat().st_mode
    for ages in ([40], [41, 42]):
        make_rows(ages).to_csv("new.csv", index=False)
        cli([*PREDICT, "new.csv", "--out", "scored.csv"])
        assert list(pd.read_csv("scored.csv").age) == ages
    assert (here / "scored.csv").stat().st_mode == mode
    (here / "copy.csv").write_bytes((here / "scored.csv").read_bytes())
    cli([*PREDICT, "new.csv", "--out", "copy.csv"])  # identical content, without a checksum file


@pytest.mark.parametrize(
    ("data", "output", "message"),
    [
        ("scored.csv", "scored.csv", "the data itself"),
        ("new.csv", "decisions.csv", "did not write it"),
        ("new.csv", "edited.csv", "modified since"),
        ("new.csv", ".", "is a directory"),
        ("incomplete.csv", "scored.csv", "no column 'region'"),
        ("unscorable.csv", "scored.csv", "Scored 0 of 1 row"),
    ],
)
def test_refused_predict_changes_no_file(cli, here, data, output, message):
    make_rows([40]).to_csv("new.csv", index=False)
    make_rows([40], "Atlantis").to_csv("unscorable.csv", index=False)
    (here / "decisions.csv").write_text("case,prediction,reason\n7,deny,second opinion\n")
    (here / "incomplete.csv").write_text("age\n1\n")
    for name in ("scored.csv", "edited.csv"):
        cli([*PREDICT, "new.csv", "--out", name])
    (here / "edited.csv").write_bytes((here / "edited.csv").read_bytes().replace(b"40,", b"41,"))
    before = read_directory(here)
    assert message in cli([*PREDICT, data, "--out", output], 2).stderr
    assert read_directory(here) == before


def test_predict_returns_reasons_and_exits_2_if_no_row_is_scored(cli):
    make_rows(["480 months", "500 months"]).to_csv("new.csv", index=False)
    scored = pd.read_csv(io.StringIO(cli([*PREDICT, "new.csv"], 2).stdout))
    assert scored.prediction.isna().all()
    assert list(scored.reason) == [
        f"other unit in age (expected bare numbers): '{age} months'" for age in (480, 500)
    ]


@pytest.mark.parametrize(
    ("unit", "cells", "expected_scored"),
    [
        ("", ["480 months", "481 months", "40"], [False, False, True]),
        ("", ["40%", "41%", "40"], [False, False, True]),
        ("", ["$40", "40"], [True, True]),
        ("%", [40, 0.4], [False, False]),
        ("%", ["40%", "40", "41"], [True, False, False]),
        ("kg", ["40", "40"], [True, True]),
        ("kg", ["88 lb", "89 lb", "40 kg"], [False, False, True]),
        ("$", ["€40", "€41", "$40"], [False, False, True]),
    ],
)
def test_cell_in_other_unit_is_unscored(tmp_path, unit, cells, expected_scored):
    path = write_model(
        tmp_path / "model.json", lambda model: model["preparation"].update(units={"age": unit})
    )
    scored = fairlab.predict(path, make_rows(cells))
    score_at_40 = fairlab.predict(VERSION_1_MODEL, make_rows([40])).score[0]
    assert_allclose(scored.score, np.where(expected_scored, score_at_40, np.nan))
    assert scored.reason.dropna().str.startswith("other unit in age").all()


def test_check_units_rejects_unit_that_training_lacked():
    with pytest.raises(InputError, match=r"'age' was bare numbers .* and is in months here"):
        check_units(load_saved_model(VERSION_1_MODEL), {"age": ColumnType("number", unit="months")})


def test_predict_on_several_files_returns_every_row_and_column(cli, here):
    (here / "parts").mkdir()
    make_rows([20, 30]).assign(note="x").to_csv("parts/a.csv", index=False)
    second = make_rows([40, 50]).assign(branch="y").rename(columns={"age": "AGE"})
    second.iloc[:, ::-1].to_csv("parts/b.csv", index=False)
    scored = pd.read_csv(io.StringIO(cli([*PREDICT, "parts/*.csv"]).stdout))
    assert list(scored.age) == [20, 30, 40, 50]
    assert list(scored.note.fillna("") + scored.branch.fillna("")) == list("xxyy")
    assert_allclose(scored.score, fairlab.predict(VERSION_1_MODEL, make_rows(scored.age)).score)
    second.drop(columns="region").to_csv("parts/b.csv", index=False)
    assert "b.csv has no column 'region'" in cli([*PREDICT, "parts/*.csv"], 2).stderr


def add_operation(verb, argument):
    operation = {"header": "age", "verb": verb, "argument": argument, "output": "age"}
    return lambda model: model["preparation"]["operations"].append(operation)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda model: model.update(format="other"), "not a fairlab model"),
        (lambda model: model.update(format_version=3), "Upgrade fairlab"),
        (lambda model: model.update(format_version=3.0), "Upgrade fairlab"),
        (lambda model: model.update(intercept="1"), r"damaged at \$.intercept"),
        (lambda model: model.update(threshold=50), r"damaged at \$.threshold"),
        (lambda model: model.update(threshold=-0.1), r"damaged at \$.threshold"),
        (lambda model: model["inputs"].append(model["inputs"][0]), "'age' is repeated"),
        (lambda model: model["inputs"].append({"name": "AGE", "coefficient": 1}), "same column"),
        (lambda model: model["inputs"][1]["levels"].update(NORTH=1), "'north' is repeated"),
        (lambda model: model["target"].update(labels=["a", "a"]), "negative and positive"),
        (lambda model: model["preparation"]["remappings"][0]["values"].update(NO=1), "two integ"),
        (
            lambda model: model["preparation"]["remappings"].append(
                {"header": "smoker", "values": {}}
            ),
            "remapped twice",
        ),
        (add_operation("divide", 0), "divisor is 0"),
        (add_operation("bins", [3, 1, 2]), "increasing order"),
        (add_operation("bins", [1, 2]), "has no levels"),
    ],
)
def test_invalid_model_is_rejected(tmp_path, edit, message):
    with pytest.raises(InputError, match=message):
        fairlab.predict(write_model(tmp_path / "model.json", edit), make_rows([40]))


@pytest.mark.parametrize(
    ("changes", "expected_version"),
    [
        ({"missing_values": ("-9",)}, 1),
        ({"missing_values": ("income=-9",)}, 2),
        ({"remaps": (IntegerMapping("smoker", {"": 0, "yes": 1}),)}, 2),
    ],
)
def test_model_is_written_in_lowest_sufficient_version(tmp_path, changes, expected_version):
    model = replace(load_saved_model(VERSION_1_MODEL), file_version=None, **changes)
    (tmp_path / "model.json").write_text(json.dumps(model.to_json()))
    assert model.to_json()["format_version"] == expected_version
    assert load_saved_model(tmp_path / "model.json").to_json() == model.to_json()


@pytest.mark.parametrize("version", [1, 2])
def test_unlisted_level_is_scored_as_other_only_in_version_2(tmp_path, version):
    def edit(model):
        model["format_version"] = version
        model["inputs"][1]["levels"]["(other)"] = 0.25

    model = load_saved_model(write_model(tmp_path / "model.json", edit))
    scores = fairlab.predict(model, make_rows([4] * 4, ["(other)", "Atlantis", "NA", ""])).score
    assert_array_equal(scores[1:], [scores[0] if version == 2 else np.nan, np.nan, np.nan])
    assert replace(model, file_version=None).format_version == 2
    layout = ColumnLayout((InputTerm("region", ("Atlantis",)),))
    for name in set(model.inputs) - {"region"}:
        model = model.linear.without_input(name)
    if version == 2:
        assert list(model.get_coefficients(layout, np.zeros(1))) == [0.25]
    else:
        with pytest.raises(InputError, match="no coefficient for 'Atlantis'"):
            model.get_coefficients(layout, np.zeros(1))


def test_ambiguous_point_raises_if_training_had_decimal_commas(here):
    rows = "".join(f"2{n % 7}.50{n % 3}\t{n},5\n" for n in range(40))
    (here / "train.tsv").write_text(f"income\ty\n{rows}")
    (here / "new.tsv").write_text("income\n\n20.500\n\n26.501\n")
    model = fairlab.run({"task": "strategic", "file": "train.tsv"}).model
    with pytest.raises(InputError, match="--decimal"):
        fairlab.predict(model, "new.tsv")
    quotes = fairlab.predict(model, "new.tsv", read={"decimal": ","}).prediction
    assert_allclose(quotes, model.intercept + model.coefficients * [np.nan, 20500, np.nan, 26501])


@pytest.mark.parametrize(("version", "scores_spaces"), [(1, True), (2, False)])
def test_empty_remap_label_matches_spaces_only_in_version_1(tmp_path, version, scores_spaces):
    def edit(model):
        model["format_version"] = version
        model["preparation"]["remappings"][0]["values"][""] = 0

    rows = make_rows([4] * 3).assign(smoker=["no", "", " "])
    scores = fairlab.predict(write_model(tmp_path / "model.json", edit), rows).score
    assert_array_equal(scores[1:], [scores[0], scores[0] if scores_spaces else np.nan])


def test_stated_missing_value_is_applied_reported_or_rejected(cli):
    make_rows([40, -9]).to_csv("new.csv", index=False)
    command = [*PREDICT, "new.csv", "--missing-value"]
    applied = cli([*command, "age=-9"])
    assert list(pd.read_csv(io.StringIO(applied.stdout)).reason.fillna("")) == ["", "missing age"]
    assert "matches no cell" not in applied.stderr
    assert "'income=-9' matches no cell" in cli([*command, "income=-9"]).stderr
    assert "no column 'agee'. Did you mean 'age'?" in cli([*command, "agee=-9"], 2).stderr


def test_column_missing_value_survives_saving_and_loading(loans, tmp_path):
    loans.loc[:19, "age"] = -9
    options = {"task": "strategic", "data_headers": ["age", "balance"], "tag": "income"}
    model = fairlab.run(options | {"missing_values": ["age=-9"]}, loans).model
    (tmp_path / "model.json").write_text(json.dumps(model.to_json()))
    rows = pd.DataFrame({"age": [-9, np.nan], "balance": -9})
    predictions = fairlab.predict(tmp_path / "model.json", rows).prediction
    assert model.to_json()["format_version"] == 2
    assert predictions[0] == predictions[1]


@pytest.mark.parametrize(
    "options",
    [
        {"task": "proxy", "protected": "sex"},
        {"task": "strategic", "tag": "age"},
        {"protected": "sex", "num_of_runs": 1, "num_of_folds": 2, "weight_res": 2, "refine": False},
    ],
)
def test_model_scores_a_level_that_is_rarely_missing(loans, options):
    loans.insert(0, "owner", loans.index % 2 * 1.0)
    loans.loc[[3, 4], ["region", "owner"]] = None
    model = fairlab.run(options, loans).model
    assert fairlab.predict(model, loans).prediction.notna().all()
