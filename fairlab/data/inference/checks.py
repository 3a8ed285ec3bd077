"""Validate a prepared table, and return an error message for each problem."""

import json
from collections.abc import Iterator
from difflib import get_close_matches

from fairlab.core.errors import format_count, format_list, suggest_name
from fairlab.data.inference.omissions import OmissionReason
from fairlab.data.inference.outcomes import get_label_polarity
from fairlab.data.inference.plan import BlockStatistics, CellErrors, TablePlan, list_omitted_columns
from fairlab.data.inference.roles import ColumnRoles
from fairlab.data.inference.screening import find_omission_reason
from fairlab.data.parsing.column_types import TypeEvidence
from fairlab.data.parsing.missing_values import list_scope_names
from fairlab.data.preprocessing.block import CellErrorType
from fairlab.data.preprocessing.filters import DropReason
from fairlab.data.preprocessing.operations import (
    find_required_operations,
    find_source_columns,
    list_operands,
)

_MAX_CAUSES = 4


def find_problems(roles: ColumnRoles, plan: TablePlan, statistics: BlockStatistics) -> list[str]:
    """Return the errors of the first check that fails, since they can cause the later ones."""
    for check in (
        _check_missing_value_columns,
        _check_cells,
        _check_decimal_marks,
        _check_rows_remain,
        _check_blank_predictions,
        _check_default_target,
        _check_inputs_remain,
    ):
        if errors := list(check(roles, plan, statistics)):
            return errors
    return list(plan.encoding.problems)


def describe_ambiguous_decimal(name: str, evidence: TypeEvidence) -> str:
    return (
        f"Column {name!r} has numbers such as {evidence.ambiguous_cell!r}, and nothing shows "
        "whether that mark separates decimals or thousands. Name the decimal mark: --decimal . or "
        "--decimal , (read.decimal)."
    )


def describe_duplicate_column(name: str) -> str:
    return f"Duplicate column name {name!r}: the columns have different values"


def _check_missing_value_columns(
    roles: ColumnRoles, plan: TablePlan, statistics: BlockStatistics
) -> Iterator[str]:
    """Reject a `COLUMN=TEXT` entry that names no column and equals no cell."""
    for entry in roles.spec.missing_values or ():
        if entry in roles.scoped_missing_values or entry in statistics.missing_value_matches:
            continue
        names = list_scope_names(entry)
        if not names:
            continue
        # A given model may bring entries for columns that only its training data had.
        if not roles.spec.columns.has_model_inputs or get_close_matches(
            names[0], roles.header.names
        ):
            yield (
                f"--missing-value {entry} (missing_values): there is no column {names[0]!r}, and "
                f"no cell equals {entry!r}. {suggest_name(names[0], roles.header.names)}"
            )


def _check_decimal_marks(
    roles: ColumnRoles, plan: TablePlan, statistics: BlockStatistics
) -> Iterator[str]:
    """Reject a column such as "1,3" beside decimal points: it may hold lists of answers."""
    if statistics.convention.stated:
        return
    numeric = [
        name for name, column_type in plan.column_types.items() if column_type.type == "number"
    ]
    with_point = [name for name in numeric if statistics.evidence[name].decimal_point_excess > 0]
    with_comma = [name for name in numeric if statistics.evidence[name].decimal_point_excess < 0]
    if not (with_point and with_comma):
        return
    minority, majority = sorted((with_comma, with_point), key=len)
    used = find_source_columns(_list_used_columns(roles, plan), roles.spec.operations)
    used -= {remap.header for remap in roles.spec.remaps}
    for name in minority:
        if name in used and roles.raw_columns[name] != "number":
            mark = plan.column_types[name].decimal
            yield (
                f"Column {name!r} has {mark!r} between digits, but the decimal mark of "
                f"{majority[0]!r} is {plan.column_types[majority[0]].decimal!r}. If cells such as "
                f"'1{mark}3' are labels or lists, pass --categorical {name}. If they are decimal "
                f"numbers, pass --numeric {name}."
            )


def _check_rows_remain(
    roles: ColumnRoles, plan: TablePlan, statistics: BlockStatistics
) -> Iterator[str]:
    if statistics.rows_used:
        return
    largest = sorted(statistics.dropped, key=statistics.dropped.__getitem__)[-_MAX_CAUSES:]
    causes = [
        f"{count:,} by {cause}" for cause, count in statistics.dropped.items() if cause in largest
    ]
    message = (
        f"No rows are left of the {statistics.rows_read:,} read. They were dropped: "
        f"{', then '.join(causes)}."
    )
    if roles.spec.filters or roles.spec.remaps:
        message += " A filter drops the rows that match it, and a remapping those it does not list."
    yield message


def _check_blank_predictions(
    roles: ColumnRoles, plan: TablePlan, statistics: BlockStatistics
) -> Iterator[str]:
    """Reject a prediction of X and blanks, which would be audited as if everyone were selected."""
    name = roles.prediction
    if name is not None and statistics.count_dropped(DropReason.MISSING_PREDICTION):
        levels = statistics.profiles[name].levels or ()
        if len(levels) == 1 and get_label_polarity(levels[0]) >= 0:
            remap = {"header": name, levels[0].label: 1, "": 0, " ": 0}
            yield (
                f"The prediction {name!r} is {levels[0].label!r} or blank. If a blank means not "
                f"selected, add {json.dumps(remap, ensure_ascii=False)} to headers_integer_values "
                "in an option file. If it means unknown, drop those rows with a filter."
            )


def _check_default_target(
    roles: ColumnRoles, plan: TablePlan, statistics: BlockStatistics
) -> Iterator[str]:
    name = roles.spec.tag
    if name is None or not roles.target_is_last:
        return
    reason = find_omission_reason(name, statistics.profiles[name], is_first=False)
    if reason in (OmissionReason.ROW_COUNTER, OmissionReason.ROW_ID, OmissionReason.IDENTIFIERS):
        yield (
            f"The last column, {name!r}, holds {reason.description}, so it cannot be the default "
            "target. Name the target with --target (tag)."
        )


def _check_inputs_remain(
    roles: ColumnRoles, plan: TablePlan, statistics: BlockStatistics
) -> Iterator[str]:
    if plan.encoding.layout.terms or not roles.spec.columns.requires_inputs:
        return
    omitted = [
        f"{column.name} ({column.reason.description})"
        for column in list_omitted_columns(roles, plan)
    ]
    omitted_text = f" Left out: {format_list(omitted)}." if omitted else ""
    yield f"No column is left to be an input.{omitted_text} List some with --features."


def _list_used_columns(roles: ColumnRoles, plan: TablePlan) -> list[str]:
    return [*roles.variables, *(term.name for term in plan.encoding.layout.terms)]


def _check_cells(roles: ColumnRoles, plan: TablePlan, statistics: BlockStatistics) -> Iterator[str]:
    spec = roles.spec
    prepared = _list_used_columns(roles, plan)
    steps = find_required_operations(prepared, spec.operations)
    raw = find_source_columns(prepared, spec.operations)
    range_filtered = {rule.header for rule in spec.filters if (rule.gt, rule.lt) != (None, None)}
    remapped = {remap.header for remap in spec.remaps}
    used = raw | range_filtered | {step.output for step in steps}
    row_selectors = remapped | {rule.header for rule in spec.filters}
    for name, column_type in plan.column_types.items():
        if column_type.ambiguous and name in used:
            yield describe_ambiguous_decimal(name, statistics.evidence[name])
        if column_type.type == "date" and name in raw and name not in remapped:
            yield (
                f"Column {name!r} holds dates, which are neither numbers nor categories. Leave it "
                "out, or turn it into a number such as an age. If these are not dates, pass "
                "--categorical or --numeric."
            )
    binned: set[str] = set()
    for step in steps:
        for name in binned.intersection(list_operands(step)):
            yield f"The {step.verb} operation needs numbers, but {name!r} is cut into bins by then."
        binned |= {step.output} if step.verb == "bins" else set()
    for (name, error_type), cell_errors in statistics.cell_errors.items():
        if name in used or (error_type == "copies" and name in row_selectors):
            yield _describe_cell_errors(name, error_type, cell_errors, roles)


def _describe_cell_errors(
    name: str, error_type: CellErrorType, cell_errors: CellErrors, roles: ColumnRoles
) -> str:
    cells = ", ".join(
        f"data row {row:,}"
        if error_type in ("undefined", "copies")
        else f"{text[:40]!r} (data row {row:,})"
        for _, row, text in cell_errors.examples
    )
    more = " and more" if cell_errors.count > len(cell_errors.examples) else ""
    files = " and ".join(dict.fromkeys(source for source, _, _ in cell_errors.examples))
    location = f"in {format_count(cell_errors.count, 'row')} of {files}: {cells}{more}"
    if error_type == "copies":
        return f"{describe_duplicate_column(name)} {location}. Rename or remove one."
    if error_type == "infinite":
        return f"Column {name!r} is infinite {location}. Correct or filter out those cells."
    if error_type == "negative":
        return f"Column {name!r} is negative {location}. Its values must be 0 or more."
    if error_type == "undefined":
        return (
            f"The operation that makes {name!r} has no finite result {location}. Filter out the "
            "rows that divide by 0 or take the log of 0 or less, or add a constant first."
        )
    if roles.raw_columns[name] != "number":
        alternative = f"If the column holds labels, pass --categorical {name} (categorical)."
    elif name == roles.spec.tag:
        alternative = "If it is no quantity, name a numeric target with --target (tag)."
    else:
        alternative = "If the column holds labels, map them with headers_integer_values."
    return (
        f"Column {name!r} should hold numbers of one form, but has other text {location}. Correct "
        f"those cells, or declare them missing with --missing-value (missing_values). {alternative}"
    )
