"""The roles that `init` guesses when the command line does not name them."""

import json

import pandas as pd
import pytest

from fairlab.core.errors import InputError
from fairlab.data.readers.source import DataSource
from fairlab.jobs import add_column_requirements
from fairlab.scaffold.description import describe_table
from fairlab.scaffold.options import build_starting_options
from fairlab.spec.load import build_spec

ROW_COUNT = 60
TWO_LABELS = ["a", "b"]
THREE_LABELS = ["low", "mid", "mid", "top"]
AMOUNTS = [(index * 7) % 30 + 0.5 for index in range(30)]


def build_frame(columns):
    return pd.DataFrame(
        {name: (values * ROW_COUNT)[:ROW_COUNT] for name, values in columns.items()}
    )


def guess_options(task, columns, **given):
    """Return the options and messages for a table that repeats the values of `columns`."""
    frame = build_frame(columns)
    spec = add_column_requirements(build_spec({"task": "strategic"}, needs_file=False))
    description = describe_table(DataSource("data.csv", frame.to_csv(index=False).encode()), spec)
    return build_starting_options({"task": task, **given}, description)


def test_target_is_last_usable_column_and_unusable_columns_are_reported():
    columns = {"sex": TWO_LABELS, "pay": AMOUNTS, "hired": ["no", "yes"], "site": ["x"]}
    options, messages = guess_options("classifier", columns)
    expected = {"tag": "hired", "protected": ["sex"], "data_headers": ["pay"]}
    assert options == {"task": "classifier", **expected}
    assert "tag is 'hired', a guess. --target names another." in messages
    assert "'site'" in messages[-1]


def test_strategic_target_is_last_numeric_column():
    options, _ = guess_options("strategic", {"cost": AMOUNTS, "zone": TWO_LABELS})
    assert options == {"task": "strategic", "tag": "cost", "data_headers": ["zone"]}


@pytest.mark.parametrize(
    ("task", "expected"), [("classifier", [{"header": "pay", "at_least": 15.5}]), ("proxy", None)]
)
def test_numeric_target_is_split_at_median_only_for_classifier(task, expected):
    options, _ = guess_options(task, {"sex": TWO_LABELS, "zone": THREE_LABELS, "pay": AMOUNTS})
    assert options.get("headers_operation") == expected


@pytest.mark.parametrize(("given", "expected"), [({}, "mid"), ({"positive": "top"}, "top")])
def test_positive_defaults_to_most_frequent_label(given, expected):
    columns = {"sex": TWO_LABELS, "pay": AMOUNTS, "grade": THREE_LABELS}
    assert guess_options("classifier", columns, **given)[0]["positive"] == expected


@pytest.mark.parametrize(("name", "expected"), [("risk_score", "risk_score"), ("pay", "grade")])
def test_prediction_is_chosen_by_name_then_by_position(name, expected):
    options, _ = guess_options("audit", {"sex": TWO_LABELS, name: AMOUNTS, "grade": THREE_LABELS})
    assert options["prediction"] == expected
    assert options.get("selected") == ("mid" if expected == "grade" else None)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("race", THREE_LABELS, "race"),
        ("essex", THREE_LABELS, "team"),
        ("race", [*THREE_LABELS, None, None], "team"),
    ],
)
def test_protected_is_ranked_by_completeness_then_name_then_level_count(name, values, expected):
    options, _ = guess_options("audit", {name: values, "team": TWO_LABELS, "score": AMOUNTS})
    assert options["protected"] == [expected]


@pytest.mark.parametrize(
    ("task", "expected"), [("classifier", [{"header": "age", "at_least": 15.5}]), ("proxy", None)]
)
def test_protected_quantity_is_split_at_median_except_for_proxy(task, expected):
    columns = {"age": AMOUNTS, "zone": THREE_LABELS, "hired": TWO_LABELS}
    options, _ = guess_options(task, columns, protected=["AGE"])
    assert options["protected"] == ["age"]
    assert options.get("headers_operation") == expected


@pytest.mark.parametrize(
    ("task", "columns", "flag"),
    [
        ("strategic", {"zone": THREE_LABELS, "team": TWO_LABELS}, "--target"),
        ("audit", {"pay": AMOUNTS, "score": AMOUNTS}, "--protected"),
        ("classifier", {"sex": TWO_LABELS, "pay": AMOUNTS}, "--features"),
    ],
)
def test_role_without_candidate_raises_with_its_flag(task, columns, flag):
    with pytest.raises(InputError, match=flag):
        guess_options(task, columns)


def test_init_writes_family_and_gives_exposure_no_other_role(cli, here):
    columns = {"sex": TWO_LABELS, "pay": AMOUNTS, "claims": [0, 1, 0, 2, 0], "years": [0.5, 1, 2]}
    build_frame(columns).to_csv(here / "policies.csv", index=False)
    cli("init --data policies.csv --task repair --family poisson --exposure Years")
    options = json.loads((here / "policies.json").read_text())
    expected = {"family": "poisson", "exposure": "years", "tag": "claims", "data_headers": ["pay"]}
    assert {key: options[key] for key in expected} == expected
    assert "is valid" in cli("check policies.json").stdout
    assert "does not apply" in cli("init --data policies.csv --family poisson", 2).stderr
