"""Validate a `model.json` document: its format version, its schema and its consistency."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, get_args

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from fairlab.core.errors import InputError
from fairlab.core.types import FamilyName
from fairlab.data.parsing.notation import normalize_label
from fairlab.glm.families import get_family
from fairlab.glm.links import Link
from fairlab.models.features import FUNCTIONS

_NUMBER = {"type": "number"}
_STRING = {"type": "string"}
_BOOLEAN = {"type": "boolean"}
_NULL = {"type": "null"}
_NAME = {"type": "string", "minLength": 1}
_PROBABILITY = {"type": "number", "minimum": 0, "maximum": 1}


def check_model(document: Any, file_name: str, max_version: int) -> None:
    """Raise `InputError` unless `document` is a valid model of version `max_version` or lower."""
    if not isinstance(document, dict) or document.get("format") != "fairlab-model":
        raise InputError(
            f"{file_name} is not a fairlab model. Give the model.json of a results directory."
        )
    version = document.get("format_version")
    if isinstance(version, int | float) and version > max_version:
        raise InputError(
            f"{file_name} has format version {version}, and this release reads up to "
            f"{max_version}. Upgrade fairlab."
        )
    for json_path, message in _iter_errors(document):
        raise InputError(
            f"{file_name} is damaged at {json_path}: {message[:200]}. Restore it, or run the "
            "options.json beside it again."
        )


def _iter_errors(document: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the JSON path and the message of each error."""
    validator = Draft202012Validator(_build_schema(document.get("task")))
    if error := best_match(validator.iter_errors(document)):
        yield error.json_path, error.message
        return

    inputs = document["inputs"]
    for name in _find_duplicates(e["name"] for e in inputs if not e.keys() & {"bins", "factors"}):
        yield "$.inputs", f"the input {name!r} is repeated"
    input_sets = (
        sorted({factor["input"] for factor in entry.get("factors", ())} or {entry["name"]})
        for entry in inputs
    )
    for name in _find_duplicates(":".join(names) for names, _ in groupby(input_sets)):
        yield "$.inputs", f"the entries of the term {name!r} are not adjacent"
    link = document.get("link")
    if link is None and (document["task"] in ("proxy", "repair") or document.get("family")):
        yield "$", "'link' is a required property"
    if (family := document.get("family")) and get_family(family, 1.5).link != link:
        yield "$.link", f"the family {family!r} does not have the link {link!r}"
    is_derived = any(entry.keys() & {"bins", "factors"} for entry in inputs)
    if document["format_version"] < 2 and (link or is_derived):
        yield "$.format_version", "a link and derived inputs need version 2"
    for index, entry in enumerate(inputs):
        for level in _find_duplicates(map(normalize_label, entry.get("levels", ()))):
            yield f"$.inputs[{index}].levels", f"the level {level!r} is repeated"
    for label in _find_duplicates(document["target"]["labels"] or ()):
        yield "$.target.labels", f"the label {label!r} is both negative and positive"

    remappings = document["preparation"]["remappings"]
    for name in _find_duplicates(remapping["header"] for remapping in remappings):
        yield "$.preparation.remappings", f"the column {name!r} is remapped twice"
    for index, remapping in enumerate(remappings):
        pairs = {(normalize_label(text), code) for text, code in remapping["values"].items()}
        for label in _find_duplicates(label for label, _ in pairs if label):
            yield f"$.preparation.remappings[{index}]", f"the label {label!r} has two integers"

    operations = document["preparation"]["operations"]
    for index, operation in enumerate(operations):
        json_path = f"$.preparation.operations[{index}].argument"
        if operation["verb"] == "divide" and operation["argument"] == 0:
            yield json_path, "the divisor is 0"
        if operation["verb"] == "bins" and operation["argument"] != sorted(operation["argument"]):
            yield json_path, "the bin edges are not in increasing order"
    last_verbs = {operation["output"]: operation["verb"] for operation in operations}
    for index, entry in enumerate(inputs):
        if (
            last_verbs.get(entry["name"]) == "bins"
            and "coefficient" in entry
            and "factors" not in entry
        ):
            yield f"$.inputs[{index}]", f"the binned input {entry['name']!r} has no levels"


def _find_duplicates(values: Iterable[str]) -> list[str]:
    return [value for value, count in Counter(values).items() if count > 1]


def _closed_object(optional: dict[str, Any] | None = None, /, **properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties | (optional or {}),
        "required": list(properties),
        "additionalProperties": False,
    }


def _array_of(item: Any, **limits: int) -> dict[str, Any]:
    return {"type": "array", "items": item, **limits}


def _mapping_of(value: Any, **limits: int) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": value, **limits}


def _build_operation_schema(verbs: list[str], argument: Any) -> dict[str, Any]:
    return _closed_object(header=_NAME, verb={"enum": verbs}, argument=argument, output=_NAME)


def _build_input_schemas() -> list[dict[str, Any]]:
    bound = {"type": ["number", "null"]}
    function = {"enum": [None, *FUNCTIONS]}
    factors = [
        _closed_object(input=_NAME, level=_STRING),
        _closed_object(
            input=_NAME,
            low=bound,
            high=bound,
            scale=_NUMBER,
            shift=_NUMBER,
            function=function,
            power=_NUMBER,
        ),
    ]
    interval = _closed_object(low=bound, high=bound, includes_low=_BOOLEAN, includes_high=_BOOLEAN)
    bin_schema = _closed_object(
        label=_STRING,
        coefficient=_NUMBER,
        intervals=_array_of(interval),
        levels=_array_of(_STRING),
        includes_missing=_BOOLEAN,
        is_fallback=_BOOLEAN,
    )
    return [
        _closed_object(
            {"factors": _array_of({"anyOf": factors}, minItems=1)}, name=_NAME, coefficient=_NUMBER
        ),
        _closed_object(
            {"factors": _array_of(factors[1], minItems=1, maxItems=1)},
            name=_NAME,
            coefficient=_NUMBER,
            fill=_NUMBER,
            if_missing=_NUMBER,
        ),
        _closed_object(name=_NAME, levels=_mapping_of(_NUMBER, minProperties=1)),
        _closed_object(name=_NAME, bins=_array_of(bin_schema, minItems=1)),
    ]


def _build_schema(task: object) -> dict[str, Any]:
    is_classifier = task == "classifier"
    arithmetic_verbs = ["add", "subtract", "multiply", "divide"]
    operations = [
        _build_operation_schema(arithmetic_verbs, {"type": ["number", "string"]}),
        _build_operation_schema(["at_least"], _NUMBER),
        _build_operation_schema(["log"], {"const": True}),
        _build_operation_schema(["bins"], _array_of(_NUMBER, minItems=1)),
    ]
    remapping = _closed_object(header=_NAME, values=_mapping_of({"type": "integer"}))
    labels = _array_of(_STRING, minItems=2, maxItems=2)
    distribution = {
        "link": {"enum": [Link.LOGIT.value] if is_classifier else [link.value for link in Link]},
        "family": {"enum": [None, *get_args(FamilyName)]},
        "tweedie_power": {"type": ["number", "null"], "exclusiveMinimum": 1, "exclusiveMaximum": 2},
        "exposure": {"type": ["string", "null"]},
    }
    reference = {"favors_high_scores": _BOOLEAN, "reference_terms": _mapping_of(_NUMBER)}
    return _closed_object(
        distribution,
        format=_STRING,
        format_version={"type": "integer", "minimum": 1},
        task={"enum": ["classifier", "proxy", "repair", "strategic"]},
        method=_STRING,
        target=_closed_object(
            name=_STRING, labels=labels if is_classifier else {"anyOf": [labels, _NULL]}
        ),
        threshold=_PROBABILITY if is_classifier else _NULL,
        intercept=_NUMBER,
        inputs=_array_of({"anyOf": _build_input_schemas()}, minItems=1),
        preparation=_closed_object(
            missing_values={"type": ["array", "null"], "items": _STRING},
            units=_mapping_of(_STRING),
            decimal={"enum": [".", ","]},
            remappings=_array_of(remapping),
            operations=_array_of({"anyOf": operations}),
        ),
        training={"type": "object", "properties": reference},
    )
