import json
from dataclasses import fields

import pytest
from jsonschema import Draft202012Validator

from fairlab.core.bundle import BUNDLE
from fairlab.core.errors import InputError
from fairlab.spec import types
from fairlab.spec.load import MAX_OPTION_BYTES, build_spec, load_spec, merge_options
from fairlab.spec.validate import load_schema

MINIMAL = {"file": "data.csv", "protected": "sex"}
METADATA_KEYS = {"$schema", "format_version"}
FIELD_NAMES = {"headers_integer_values": "remaps", "headers_operation": "operations"}


def get_errors(**options):
    with pytest.raises(InputError) as error_info:
        build_spec(MINIMAL | options)
    return error_info.value.problems


def iter_schema_keys(part):
    for key, child in part.get("properties", {}).items():
        yield key, child
        yield from iter_schema_keys(child)
    for nested in ("items", "additionalProperties"):
        if isinstance(part.get(nested), dict):
            yield from iter_schema_keys(part[nested])


def test_schema_is_valid_and_describes_every_key():
    Draft202012Validator.check_schema(load_schema())
    assert [
        key for key, part in iter_schema_keys(load_schema()) if not part.get("description")
    ] == []


@pytest.mark.parametrize(
    "kind",
    [types.Spec, types.ClassifierSpec, types.ProxySpec, types.StrategicSpec, types.AuditSpec],
)
def test_schema_defaults_match_spec_defaults(kind):
    stated = {
        k: part["default"] for k, part in load_schema()["properties"].items() if "default" in part
    }
    shared = {field.name: field.default for field in fields(kind) if field.name in stated}
    assert shared and shared == {key: stated[key] for key in shared}


@pytest.mark.parametrize("key", sorted(load_schema()["properties"].keys() - METADATA_KEYS))
def test_every_schema_key_has_a_spec_field(key):
    job_specs = {field.name: field.type for field in fields(types.Spec)}
    for task in load_schema()["properties"][key].get(
        "x-tasks", load_schema()["properties"]["task"]["enum"]
    ):
        names = {field.name for kind in (types.Spec, job_specs[task]) for field in fields(kind)}
        assert FIELD_NAMES.get(key, key) in names


@pytest.mark.parametrize(
    ("key", "kind"), [("read", types.ReadSpec), ("synthetic", types.SyntheticSpec)]
)
def test_every_nested_schema_key_has_a_spec_field(key, kind):
    assert load_schema()["properties"][key]["properties"].keys() <= {f.name for f in fields(kind)}


@pytest.mark.parametrize("path", sorted(BUNDLE.glob("options/*.json")), ids=lambda path: path.stem)
def test_resolved_options_resolve_to_themselves(path):
    options = load_spec(path).options
    assert build_spec(dict(options)).options == options


def test_all_errors_are_reported_together():
    found = get_errors(
        test_size=1.5, num_of_fold=3, fp="yes", filters=[{"values": ["x"]}], delta=0.1
    )
    expected = [
        "test_size is 1.5. Use a number below 1.",
        "num_of_fold is not a known key. Did you mean 'num_of_folds'?",
        'fp is "yes". Use true or false.',
        "filters[0].header is missing.",
        "delta does not apply to the classifier task.",
    ]
    assert len(found) == len(expected)
    assert all(any(problem.startswith(start) for problem in found) for start in expected)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weight": {"gt": 5, "lt": 1}}, "swap the two"),
        ({"weight_res": 10**9}, "from 1 to 10,000"),
        ({"filters": [{"header": "a"}]}, "has no condition"),
        ({"headers_operation": [{"header": "a", "divide": 0}]}, "divide is 0"),
        ({"headers_operation": [{"header": "a", "add": 1, "log": True}]}, "exactly one of"),
        ({"headers_operation": [{"header": "a", "bins": [3, 1]}]}, "rising order"),
        ({"headers_integer_values": [{"header": "a", "M": "one"}]}, "a whole number"),
        ({"task": "audit"}, "prediction is missing"),
        ({"task": "proxy", "model": "m.json", "tag": "y"}, "cannot be used together"),
        ({"format_version": 2}, "format_version is 2"),
    ],
)
def test_invalid_option_is_named(options, words):
    assert words in " ".join(get_errors(**options))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{\n"file": "a.csv",  # the data\n"tag": "y"}', "line 2.*comments"),
        ('{\n// the data\n"file": "a.csv"}', "line 2.*comments"),
        ('{"file": "a.csv",\n}', "comma after the last"),
        ("{'file': 'a.csv'}", "straight double quotes"),
        ('{"file": "C:\\data\\a.csv"}', "backslash"),
        ('{"file": "a", "file": "b"}', "appears 2 times"),
        ('{"delta": NaN}', "not a finite number"),
        ("[" * 100_000, "too deeply"),
        ("[]", "one object"),
        ("", "is empty"),
        (" " * (MAX_OPTION_BYTES + 1), "limit of 4 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_malformed_json_gets_its_cause(tmp_path, text, words):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(InputError, match=words):
        load_spec(tmp_path / "bad.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_option_file_loads_in_windows_encodings(tmp_path, encoding):
    text = json.dumps(MINIMAL | {"description": "Prämien in Zürich"}, ensure_ascii=False, indent=1)
    (tmp_path / "a.json").write_text(text, encoding, newline="\r\n")
    assert load_spec(tmp_path / "a.json").description == "Prämien in Zürich"


def test_flags_replace_keys_but_add_to_operations():
    first, second = {"header": "a", "log": True}, {"header": "b", "bins": [1]}
    stored = {"data_set": "set", "file": "a", "read": {"sheet": "S"}, "headers_operation": [first]}
    flags = {"file": "b", "read": {"decimal": ","}, "headers_operation": [second]}
    assert merge_options(stored, flags) == {
        "file": "b",
        "read": {"sheet": "S", "decimal": ","},
        "headers_operation": [first, second],
    }
