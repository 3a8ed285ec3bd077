"""Validate options against the schema, with a readable message for each error."""

import json
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import Any

from jsonschema import Draft202012Validator, ValidationError

from fairlab.core.errors import InputError, format_list, suggest_name

_TYPES = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "object": "an object in braces",
    "string": "text in quotes",
}
_LIMITS = {
    "minimum": "Use a number of at least {}.",
    "maximum": "Use a number of at most {}.",
    "exclusiveMinimum": "Use a number above {}.",
    "exclusiveMaximum": "Use a number below {}.",
    "minLength": "It needs at least {} character.",
    "maxLength": "It takes at most {} character.",
    "minItems": "List at least {}.",
    "maxItems": "List at most {}.",
    "pattern": 'Use a number or "median".',
    "minProperties": "Add at least one value.",
}
_EXCLUSIVE_KEYS = (
    ("file", "synthetic"),
    ("model", "data_headers"),
    ("model", "contributions"),
    ("contributions", "tag"),
    ("contributions", "data_headers"),
    ("protected", "group_probabilities"),
    ("threshold", "selection_rate"),
)
_REQUIRED = {
    "classifier": ("protected",),
    "proxy": ("protected",),
    "repair": ("protected",),
    "audit": ("protected", "prediction"),
}


@cache
def load_schema() -> dict[str, Any]:
    return dict(json.loads(files(__package__).joinpath("schema.json").read_bytes()))


@cache
def build_task_schema(task: str) -> dict[str, Any]:
    """Return the schema with the constraints and defaults that its keys have under `task`."""
    properties = {
        key: subschema | subschema.get("x-by-task", {}).get(task, {})
        for key, subschema in load_schema()["properties"].items()
    }
    return load_schema() | {"properties": properties}


def validate_options(options: Any, *, needs_file: bool, needs_task: bool = True) -> None:
    """Raise one InputError that lists all that is wrong with the options."""
    if not isinstance(options, dict):
        raise InputError('Options must be one object in braces, such as {"file": "data.csv"}.')
    schema = build_task_schema(str(options.get("task", "classifier")))
    errors = list(Draft202012Validator(schema).iter_errors(options))
    problems = [problem for error in errors for problem in _describe_error(error)]
    invalid_keys = {error.path[0] for error in errors if error.path}
    valid_options = {key: value for key, value in options.items() if key not in invalid_keys}
    if needs_task and "task" not in invalid_keys:
        problems += _find_task_problems(options)
    if needs_file and not {"file", "synthetic"} & options.keys():
        problems.append("file is missing. Name the data file with it, or with --data.")
    problems += _find_combination_problems(valid_options)
    if problems:
        raise InputError(*dict.fromkeys(problems))


def _describe_error(error: ValidationError) -> Iterator[str]:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.path)
    key = "".join(steps).lstrip(".")
    prefix = f"{key}." if key else ""
    subschema: Any = error.schema
    value: Any = error.instance
    rule: Any = error.validator_value
    if error.validator == "additionalProperties":
        for name in sorted(value.keys() - subschema["properties"].keys()):
            hint = suggest_name(name, subschema["properties"])
            yield f"{prefix}{name} is not a known key. {hint}"
        return
    if error.validator == "required":
        for name in sorted(set(rule) - value.keys()):
            hint = subschema["properties"][name]["description"]
            yield f"{prefix}{name} is missing. Add it: {hint}"
        return
    if error.validator == "type":
        type_names = [rule] if isinstance(rule, str) else rule
        remedy = f"Use {' or '.join(_TYPES[type_name] for type_name in type_names)}."
    elif error.validator == "enum":
        remedy = f"Use {' or '.join(map(json.dumps, rule))}."
    elif error.validator in ("minimum", "maximum") and {"minimum", "maximum"} <= subschema.keys():
        remedy = f"Use a number from {subschema['minimum']:,} to {subschema['maximum']:,}."
    else:
        remedy = _LIMITS[str(error.validator)].format(rule)
    value_text = json.dumps(value, ensure_ascii=False)
    value_text = value_text if len(value_text) <= 60 else f"{value_text[:57]}..."
    description = (
        f" ({subschema['description'].rstrip('.')}.)" if "description" in subschema else ""
    )
    yield f"{key} is {value_text}. {remedy}{description}"


def _find_task_problems(options: Mapping[str, Any]) -> Iterator[str]:
    task = options.get("task", "classifier")
    for key in _REQUIRED.get(task, ()):
        alternatives = {"synthetic", "group_probabilities" if key == "protected" else "synthetic"}
        if options.get(key, []) == [] and not alternatives & options.keys():
            yield f"{key} is missing. The {task} task needs it: name the column."
    for key in options:
        tasks = load_schema()["properties"].get(key, {}).get("x-tasks", [task])
        if task not in tasks:
            yield f"{key} does not apply to the {task} task. Remove it, or set task to {tasks[0]}."


def _find_combination_problems(options: Mapping[str, Any]) -> Iterator[str]:
    for first_key, second_key in _EXCLUSIVE_KEYS:
        if first_key in options and second_key in options:
            yield f"{first_key} and {second_key} cannot be used together. Keep one of them."
    if options.get("task") == "proxy" and {"model", "tag"} <= options.keys():
        yield "model and tag cannot be used together in a proxy search. Keep one of them."
    if "tweedie_power" in options and options.get("family") != "tweedie":
        yield "tweedie_power applies only to the tweedie family. Set family, or remove it."
    for key in ("weight", "gamma"):
        if key in options and options[key]["gt"] > options[key]["lt"]:
            yield f"{key} is {json.dumps(options[key])}. gt is the lower end: swap the two."
    for index, entry in enumerate(options.get("filters", ())):
        bounds = entry.get("range", {})
        if not entry.get("values") and not {"gt", "lt"} & bounds.keys():
            yield f"filters[{index}] has no condition. Give it values, or a range with gt or lt."
    verbs = list_operation_verbs()
    for index, entry in enumerate(options.get("headers_operation", ())):
        key = f"headers_operation[{index}]"
        if len(entry.keys() & verbs) != 1:
            yield f"{key} is {json.dumps(entry)}. Give it exactly one of {format_list(verbs)}."
        if entry.get("divide") == 0:
            yield f"{key}.divide is 0. Divide by another number."
        edges = entry.get("bins")
        if isinstance(edges, list) and any(low >= high for low, high in pairwise(edges)):
            yield f"{key}.bins is {edges}. List the edges in rising order, each once."


def list_operation_verbs() -> list[str]:
    keys = load_schema()["properties"]["headers_operation"]["items"]["properties"]
    return [key for key in keys if key not in ("header", "as")]
