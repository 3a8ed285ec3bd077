"""Apply a model's input types, preparation steps and units to a new table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

from fairlab.core.errors import InputError
from fairlab.core.rows import normalize_name
from fairlab.data.parsing.column_types import ColumnType
from fairlab.data.preprocessing.operations import find_source_columns
from fairlab.spec.types import HeaderOperation, IntegerMapping, Spec


class PreparedModel(Protocol):
    """A model that records how its training table was prepared."""

    @property
    def inputs(self) -> Mapping[str, bool]: ...
    @property
    def remaps(self) -> tuple[IntegerMapping, ...]: ...
    @property
    def operations(self) -> tuple[HeaderOperation, ...]: ...
    @property
    def missing_values(self) -> tuple[str, ...] | None: ...
    @property
    def units(self) -> Mapping[str, str]: ...
    @property
    def decimal(self) -> str: ...
    @property
    def format_version(self) -> int: ...


def set_model_inputs(spec: Spec, is_categorical: Mapping[str, bool]) -> Spec:
    """Return `spec` with the keys of `is_categorical` as its inputs, of the stated types."""
    keys = set(map(normalize_name, is_categorical))
    if dropped := [name for name in spec.drop if normalize_name(name) in keys]:
        raise InputError(f"drop: {dropped[0]!r} is an input of the model, so it must stay.")
    categorical = [name for name, has_levels in is_categorical.items() if has_levels]
    protected_keys = set(map(normalize_name, spec.protected))
    numeric = [
        name
        for name, has_levels in is_categorical.items()
        if not has_levels and normalize_name(name) not in protected_keys
    ]
    return replace(
        spec,
        data_headers=tuple(is_categorical),
        categorical=(*spec.categorical, *categorical),
        numeric=(*spec.numeric, *numeric),
    )


def adapt_spec_to_saved_model(spec: Spec, model: PreparedModel) -> Spec:
    """Return `spec` with the inputs of `model`, whose preparation steps run first."""
    names = list(model.inputs)
    model_remaps = {normalize_name(remap.header): remap.values for remap in model.remaps}
    model_outputs = {normalize_name(step.output) for step in model.operations}
    required_keys = set(
        map(normalize_name, (*names, *find_source_columns(names, model.operations)))
    )
    remaps = [
        rule for rule in spec.remaps if model_remaps.get(normalize_name(rule.header)) != rule.values
    ]
    steps = [step for step in spec.operations if normalize_name(step.output) not in model_outputs]
    changed = [*(rule.header for rule in remaps), *(step.output for step in steps)]
    if conflicts := [name for name in changed if normalize_name(name) in required_keys]:
        raise InputError(
            f"The model prepares its input {conflicts[0]!r} itself. Remove the remapping or "
            'operation on it, or give the result a new name with "as".'
        )
    markers = (model.missing_values, spec.missing_values)
    spec = replace(
        spec,
        read=replace(spec.read, point_is_decimal=model.decimal == "."),
        remaps=(*_get_effective_remaps(model), *remaps),
        operations=(*model.operations, *steps),
        missing_values=None
        if markers == (None, None)
        else (*(markers[0] or ()), *(markers[1] or ())),
    )
    return set_model_inputs(spec, model.inputs)


def check_units(model: PreparedModel, kinds: Mapping[str, ColumnType]) -> None:
    """Raise `InputError` if a raw input column is in another unit than in training."""
    raw_keys = set(
        map(
            normalize_name,
            find_source_columns(list(model.inputs), model.operations),
        )
    )
    for name, kind in kinds.items():
        trained_unit = get_trained_unit(model, name)
        is_input = normalize_name(name) in raw_keys and kind.type == "number"
        if is_input and not is_unit_compatible(trained_unit, kind):
            raise InputError(
                f"{name!r} was {describe_unit(trained_unit)} when the model was trained, and is "
                f"{describe_unit(kind.unit)} here. Convert it to the unit of the training data."
            )


def get_trained_unit(model: PreparedModel, name: str) -> str:
    """Return the unit of raw column `name` in training, or "" if it had none."""
    units = {normalize_name(column): unit for column, unit in model.units.items()}
    return units.get(normalize_name(name), "")


def is_unit_compatible(trained_unit: str, kind: ColumnType) -> bool:
    """Return whether a column of `kind` is on the scale of `trained_unit`.

    A column may omit the unit, unless it is `%`: 12% is read as 12, and a spreadsheet stores it
    as 0.12. A column that had no unit may gain a currency symbol, and no other unit.
    """
    if not trained_unit:
        return kind.accepts_unit("")
    return kind.unit == trained_unit or (not kind.unit and trained_unit != "%")


def describe_unit(unit: str) -> str:
    return f"in {unit}" if unit else "bare numbers"


def _get_effective_remaps(model: PreparedModel) -> tuple[IntegerMapping, ...]:
    """In version 1 the label "" also matches a cell of spaces, as the label " " does alone."""
    if model.format_version > 1:
        return model.remaps
    return tuple(
        replace(remap, values={label or " ": code for label, code in remap.values.items()})
        if " " not in remap.values
        else remap
        for remap in model.remaps
    )
