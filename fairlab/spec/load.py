"""From options, in a file or a mapping, to a typed spec."""

import json
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from fairlab.core.bundle import BUNDLE
from fairlab.core.catalog import CATALOG
from fairlab.core.errors import InputError, suggest_name
from fairlab.core.text import read_json
from fairlab.spec import types
from fairlab.spec.validate import (
    build_task_schema,
    list_operation_verbs,
    load_schema,
    validate_options,
)

MAX_OPTION_BYTES = 4 << 20
COLUMN_LIST_KEYS = frozenset(
    (
        *("data_headers", "drop", "protected", "group_probabilities", "categorical", "numeric"),
        *("exempt", "contributions", "control"),
    )
)

_JOB_SPECS: dict[str, Any] = {
    "classifier": types.ClassifierSpec,
    "proxy": types.ProxySpec,
    "repair": types.RepairSpec,
    "strategic": types.StrategicSpec,
    "audit": types.AuditSpec,
}


def find_option_file(path: Path) -> Path:
    """Return `path` if it exists, or else the bundled example that `options/NAME` stands for."""
    if path.exists():
        return path
    examples = {f"options/{file.name}": file for file in sorted(BUNDLE.glob("options/*.json"))}
    if path.as_posix() in examples:
        return examples[path.as_posix()]
    hint = f" {suggest_name(path.as_posix(), examples)}" if path.parent.name == "options" else ""
    raise InputError(f"The option file {path} does not exist.{hint}")


def load_spec(
    path: Path, overrides: Mapping[str, Any] | None = None, *, needs_file: bool = True
) -> types.Spec:
    """Read an option file. `overrides` replace its keys."""
    options = read_json(path, MAX_OPTION_BYTES)
    if isinstance(options, dict):
        options = merge_options({"description": path.stem, **options}, overrides or {})
    try:
        return build_spec(options, path.parent, needs_file=needs_file)
    except InputError as error:
        raise InputError(*(f"{path}: {problem}" for problem in error.problems)) from None


def merge_options(options: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` updated by `overrides`, which extend `read` and `headers_operation`."""
    replaced_keys = ("data_set", "synthetic") if "file" in overrides else ()
    merged = {key: value for key, value in options.items() if key not in replaced_keys}
    merged |= overrides
    if "read" in overrides and isinstance(options.get("read"), dict):
        merged["read"] = options["read"] | overrides["read"]
    if "headers_operation" in overrides and isinstance(options.get("headers_operation"), list):
        merged["headers_operation"] = options["headers_operation"] + overrides["headers_operation"]
    return merged


def build_spec(
    options: Any, base_directory: Path = Path(), *, needs_file: bool = True
) -> types.Spec:
    """Validate `options` and fill in defaults. Relative paths start at `base_directory`."""
    validate_options(options, needs_file=needs_file)
    task = options.get("task", "classifier")
    resolved = {
        key: options.get(key, subschema.get("default"))
        for key, subschema in build_task_schema(task)["properties"].items()
        if key in options or ("default" in subschema and task in subschema.get("x-tasks", [task]))
    }
    converted = {key: _convert_value(key, value, base_directory) for key, value in resolved.items()}
    converted["has_work_budget"] = "time_limit" not in options
    return types.Spec(
        **_select_fields(types.Spec, converted),
        **{task: _JOB_SPECS[task](**_select_fields(_JOB_SPECS[task], converted))},
        remaps=converted.get("headers_integer_values", ()),
        operations=converted.get("headers_operation", ()),
        base_directory=base_directory,
        options=resolved,
        stated=options,
    )


def build_read_spec(options: dict[str, Any]) -> types.Spec:
    """Return a spec with no task, which only locates and reads a table."""
    validate_options(options, needs_file=False, needs_task=False)
    values = {key: _convert_value(key, value, Path()) for key, value in options.items()}
    return types.Spec(task=None, **values)


def build_file_option(data: str) -> dict[str, str]:
    """Return the `file` option for a path that is relative to the working directory."""
    is_in_catalog = any(entry.file == data for entry in CATALOG) and not Path(data).exists()
    return {
        "file": data if data == "-" or is_in_catalog else str(Path(data).expanduser().absolute())
    }


def convert_to_json(options: Mapping[str, Any]) -> Any:
    """Convert the paths, tuples and NumPy values in `options` to JSON types."""

    def convert_object(value: Any) -> Any:
        if isinstance(value, Path):
            return str(value)
        return value.tolist() if hasattr(value, "tolist") else dict(value)

    try:
        return json.loads(json.dumps(dict(options), default=convert_object, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InputError(f"Options must be finite numbers, text and lists: {error}.") from None


def _select_fields(spec_class: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    return {field.name: values[field.name] for field in fields(spec_class) if field.name in values}


def _convert_value(key: str, value: Any, base_directory: Path) -> Any:
    match key:
        case _ if key in COLUMN_LIST_KEYS:
            names = value.split(",") if isinstance(value, str) else value
            return tuple(dict.fromkeys(name.strip() for name in names if name.strip()))
        case "missing_values":
            return tuple(map(str, value))
        case "selected" | "reference":
            return tuple(value) if isinstance(value, list) else (value,)
        case "weight" | "gamma":
            return types.GridRange(**value)
        case "epsilon":
            return tuple(map(float, value if isinstance(value, list) else [value]))
        case "threshold":
            return value if value == "median" else float(value)
        case "model":
            return base_directory / Path(value).expanduser()
        case "synthetic":
            return types.SyntheticSpec(**_convert_integer(value, "rows"))
        case "read":
            return types.ReadSpec(**_convert_integer(value, "header_row"))
        case "manipulation":
            return {name: types.ManipulationSpec(**rules) for name, rules in value.items()}
        case "filters":
            return tuple(map(_build_filter, value))
        case "headers_integer_values":
            return tuple(map(_build_remap, value))
        case "headers_operation":
            return tuple(map(_build_operation, value))
    convert = {"integer": int, "number": float}.get(
        str(load_schema()["properties"][key].get("type"))
    )
    return convert(value) if convert else value


def _convert_integer(values: dict[str, Any], key: str) -> dict[str, Any]:
    """JSON Schema lets 3.0 pass for an integer."""
    return values | {key: int(values[key])} if key in values else values


def _build_filter(entry: dict[str, Any]) -> types.RowFilter:
    return types.RowFilter(
        entry["header"], tuple(entry.get("values", ())), **entry.get("range", {})
    )


def _build_remap(entry: dict[str, Any]) -> types.IntegerMapping:
    values = {value: int(number) for value, number in entry.items() if value != "header"}
    return types.IntegerMapping(entry["header"], values)


def _build_operation(entry: dict[str, Any]) -> types.HeaderOperation:
    (verb,) = entry.keys() & list_operation_verbs()
    argument = tuple(entry[verb]) if isinstance(entry[verb], list) else entry[verb]
    return types.HeaderOperation(entry["header"], verb, argument, entry.get("as", entry["header"]))
