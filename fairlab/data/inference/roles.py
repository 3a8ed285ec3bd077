"""Match the names in a spec to a file's columns, and give each column its role."""

from dataclasses import dataclass, replace

from fairlab.core.errors import format_list
from fairlab.data.inference.omissions import OmissionReason
from fairlab.data.parsing.column_names import is_code_name
from fairlab.data.parsing.column_types import ColumnRole
from fairlab.data.parsing.missing_values import split_entry
from fairlab.data.parsing.notation import normalize_label
from fairlab.data.parsing.resolver import ColumnResolver
from fairlab.data.preprocessing.operations import find_source_columns, list_operands
from fairlab.data.readers.header import TableHeader
from fairlab.spec.requirements import TargetType
from fairlab.spec.types import Spec


@dataclass(frozen=True)
class ColumnRoles:
    """A spec with resolved column names, and the role of each column."""

    spec: Spec
    candidates: tuple[str, ...]
    """The inputs, if the spec lists them; otherwise the columns that may prove to be inputs."""
    omitted: dict[str, OmissionReason]
    """Other columns that might have been inputs, with the reason."""
    raw_columns: dict[str, ColumnRole]
    """The columns to read."""
    first_column: str
    target_is_last: bool
    header: TableHeader
    scoped_missing_values: set[str]
    """The entries of `missing_values` that name a column of the file, as `COLUMN=TEXT`."""

    @property
    def prediction(self) -> str | None:
        return self.spec.columns.prediction_name

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns in use that are not inputs."""
        spec = self.spec
        auxiliary = (column.name for column in spec.columns.auxiliary)
        names = (spec.tag, *spec.protected, self.prediction, *_list_quantities(spec), *auxiliary)
        return tuple(dict.fromkeys(filter(None, names)))


def _list_quantities(spec: Spec) -> list[str]:
    """Return the columns that are neither inputs nor outcomes, and must hold numbers."""
    auxiliary = (column.name for column in spec.columns.auxiliary if not column.is_categorical)
    names = (spec.sample_weight, spec.exposure, *spec.group_probabilities, *auxiliary)
    return [name for name in names if name]


def list_expected_columns(spec: Spec) -> list[str]:
    """Return the column names that `spec` refers to."""
    names = [*(spec.data_headers or ()), *spec.protected, spec.tag, spec.columns.prediction_name]
    return [name for name in names if name]


def assign_roles(spec: Spec, header: TableHeader, source: str) -> ColumnRoles:
    """Resolve the names in `spec` against `header`, and choose the target and the candidates."""
    resolver = ColumnResolver(header.names, source)
    columns = list(resolver.names)
    spec = resolve_spec_names(spec, resolver)
    has_default_target = spec.columns.requires_target and not spec.columns.has_model_inputs
    target_is_last = spec.tag is None and has_default_target
    if target_is_last:
        named_columns = [name for name in columns if name not in header.unnamed]
        spec = replace(spec, tag=(named_columns or columns)[-1])
        if spec.tag in header.partitions:
            resolver.problems.append(
                f"The last column, {spec.tag!r}, is a partition column, so it cannot be the "
                "default target. Name the target with --target (tag)."
            )
    quantities = (*spec.numeric, spec.tag, spec.columns.prediction_name, *_list_quantities(spec))
    spec = replace(spec, categorical=(*spec.categorical, *header.coded.difference(quantities)))
    resolver.problems += _find_conflicts(spec, target_is_last)
    scoped_missing_values = _find_scoped_missing_values(spec, resolver)
    resolver.raise_errors()

    candidates, omitted = _select_candidates(spec, resolver.names)
    roles = ColumnRoles(
        spec=spec,
        candidates=candidates,
        omitted=omitted,
        raw_columns={},
        first_column=columns[0],
        target_is_last=target_is_last,
        header=header,
        scoped_missing_values=scoped_missing_values,
    )
    used = [*candidates, *roles.variables, *(operation.output for operation in spec.operations)]
    needed = find_source_columns(used, spec.operations) | {rule.header for rule in spec.filters}
    needed |= {remap.header for remap in spec.remaps}
    needed |= {name for operation in spec.operations for name in list_operands(operation)}
    return replace(
        roles, raw_columns={name: get_column_role(name, spec) for name in columns if name in needed}
    )


def resolve_spec_names(spec: Spec, resolver: ColumnResolver) -> Spec:
    """Return `spec` with each column name spelled as in the file."""

    def find_optional(name: str | None, key: str) -> str | None:
        return resolver.resolve_name(name, key) if name else None

    filters = tuple(
        replace(rule, header=resolver.resolve_name(rule.header, f"filters[{index}]"))
        for index, rule in enumerate(spec.filters)
    )
    remaps = tuple(
        replace(
            remap, header=resolver.resolve_name(remap.header, f"headers_integer_values[{index}]")
        )
        for index, remap in enumerate(spec.remaps)
    )
    operations = tuple(
        resolver.resolve_operation(operation, f"headers_operation[{index}]")
        for index, operation in enumerate(spec.operations)
    )
    prediction = spec.columns.prediction
    if prediction is not None:
        prediction = replace(prediction, name=resolver.resolve_name(prediction.name, "prediction"))
    auxiliary = tuple(
        replace(column, name=resolver.resolve_name(column.name, column.key))
        for column in spec.columns.auxiliary
    )
    segments = tuple(column.name for column in auxiliary if column.is_categorical)
    inputs = spec.columns.listed_inputs or spec.data_headers
    inputs_key = spec.columns.inputs_key
    return replace(
        spec,
        filters=filters,
        remaps=remaps,
        operations=operations,
        data_headers=None if inputs is None else resolver.resolve_names(inputs, inputs_key),
        drop=resolver.resolve_names(spec.drop, "drop"),
        protected=resolver.resolve_names(spec.protected, "protected"),
        categorical=resolver.resolve_names((*spec.categorical, *segments), "categorical"),
        numeric=resolver.resolve_names(spec.numeric, "numeric"),
        tag=find_optional(spec.tag, "tag"),
        sample_weight=find_optional(spec.sample_weight, "sample_weight"),
        exposure=find_optional(spec.exposure, "exposure"),
        group_probabilities=resolver.resolve_names(spec.group_probabilities, "group_probabilities"),
        columns=replace(spec.columns, prediction=prediction, auxiliary=auxiliary),
    )


def get_column_role(name: str, spec: Spec) -> ColumnRole:
    """Return the role that constrains the inferred type of the column `name`."""
    range_filtered = {rule.header for rule in spec.filters if (rule.gt, rule.lt) != (None, None)}
    computed = {name for operation in spec.operations for name in list_operands(operation)}
    has_quantity_target = spec.columns.target_type is TargetType.QUANTITY
    counted = {*_list_quantities(spec), spec.tag if has_quantity_target else None}
    remapped = any(remap.header == name for remap in spec.remaps)
    if name in range_filtered or (name in {*computed, *counted, *spec.numeric} and not remapped):
        return "number"
    if name in spec.categorical and not remapped:
        return "text"
    if name in (spec.tag, spec.columns.prediction_name):
        return "outcome"
    if name in spec.protected:
        return "group"
    # A given model determines the types of its inputs.
    return (
        "text" if is_code_name(name) and not (remapped or spec.columns.has_model_inputs) else "free"
    )


def _find_conflicts(spec: Spec, target_is_last: bool) -> list[str]:
    problems = []
    target = f"The target {spec.tag!r}{', the last column,' if target_is_last else ''}"
    for role, names in (
        ("protected", spec.protected),
        ("an input", spec.data_headers or ()),
        ("the sample weight", (spec.sample_weight,)),
        ("the exposure", (spec.exposure,)),
        ("a group probability", spec.group_probabilities),
        *((f"named by {column.key}", (column.name,)) for column in spec.columns.auxiliary),
        ("to be dropped", spec.drop if target_is_last else ()),
    ):
        if spec.tag is not None and spec.tag in names:
            problems.append(f"{target} is also {role}. Name another target with --target (tag).")
    for name in set(spec.categorical) & set(spec.numeric):
        problems.append(f"{name!r} is under both categorical and numeric. Keep one.")
    headers = [remap.header for remap in spec.remaps]
    for remap in spec.remaps:
        key = f"headers_integer_values for {remap.header!r}"
        if headers.count(remap.header) > 1:
            problems.append(f"{key}: the column is mapped twice. Merge the two entries.")
        seen: dict[str, str] = {}
        for label, number in remap.values.items():
            first_spelling = seen.setdefault(
                " " if label.isspace() else normalize_label(label), label
            )
            if remap.values[first_spelling] != number:
                problems.append(
                    f"{key}: {first_spelling!r} and {label!r} are one label. Give it one integer."
                )
    return problems


def _select_candidates(
    spec: Spec, names: list[str]
) -> tuple[tuple[str, ...], dict[str, OmissionReason]]:
    if not (spec.columns.requires_inputs or spec.columns.listed_inputs):
        return (), {}
    included = spec.protected if spec.columns.protected_are_inputs else ()
    if spec.data_headers is not None:
        listed = dict.fromkeys((*spec.data_headers, *included))
        dropped = set(spec.drop)
        return tuple(name for name in listed if name not in dropped), {}
    excluded = {spec.tag, *_list_quantities(spec), *spec.drop, *spec.protected} - set(included)
    excluded |= {column.name for column in spec.columns.auxiliary}
    names = [name for name in names if name not in excluded]
    variables = dict.fromkeys(spec.protected, OmissionReason.DERIVED_FROM_PROTECTED)
    if included:
        variables.clear()
    variables[spec.tag or ""] = OmissionReason.DERIVED_FROM_TARGET
    omitted = {}
    for variable, reason in variables.items():
        origins = find_source_columns([variable], spec.operations)
        for name in names:
            if not origins.isdisjoint(find_source_columns([name], spec.operations)):
                omitted[name] = reason
    return tuple(name for name in names if name not in omitted), omitted


def _find_scoped_missing_values(spec: Spec, resolver: ColumnResolver) -> set[str]:
    """Return the entries of `missing_values` that name a column, as `COLUMN=TEXT`."""
    scoped = set()
    for entry in spec.missing_values or ():
        for name, _ in split_entry(entry):
            if not (matches := resolver.find_matches(name)):
                continue
            scoped.add(entry)
            if len(similar := resolver.find_similar(matches[0])) > 1:
                resolver.problems.append(
                    f"missing_values: {entry!r} matches the columns {format_list(similar)}, whose "
                    "names differ only in letter case or spacing. Rename one of them."
                )
    return scoped
