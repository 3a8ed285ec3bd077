"""Convert what was inferred about a table into manifest entries and notes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fairlab.core.errors import format_count, format_list
from fairlab.core.rows import EncodedRows
from fairlab.data.inference.leakage import find_protected_recodings, find_target_leaks
from fairlab.data.inference.omissions import OmittedColumn
from fairlab.data.inference.plan import BlockStatistics, TablePlan, list_omitted_columns
from fairlab.data.inference.roles import ColumnRoles
from fairlab.data.preprocessing.filters import DropReason, describe_filter
from fairlab.data.readers.table import SourceTable

_MAX_UNMAPPED_VALUES = 30


@dataclass(frozen=True)
class DataRecord:
    """Where the rows came from and what happened to them."""

    source: str = ""
    checksum: str = ""
    """SHA-256 of the file; for several files, of their checksums in order."""
    rows_read: int = 0
    rows_used: int = 0
    dropped: Mapping[str, int] = field(default_factory=dict)
    """Rows by cause."""
    group_sizes: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """Rows by protected column and label."""
    inferred: Mapping[str, Any] = field(default_factory=dict)
    """What was inferred rather than stated: the file format, and the column types and roles."""
    notes: Sequence[str] = ()
    """The inferences that a reader should know of, as sentences."""
    target_note: str = ""
    """The sentence that names the target and its positive label."""
    omitted_columns: tuple[OmittedColumn, ...] = ()
    """The columns that fairlab itself left out of the inputs."""


def count_dropped_rows(statistics: BlockStatistics) -> dict[str, int]:
    """Return the row count by cause, with each column's rarest unmapped values combined."""
    unmapped = [cause for cause in statistics.dropped if cause.reason is DropReason.UNMAPPED]
    unmapped.sort(key=lambda cause: (-statistics.dropped[cause], str(cause)))
    rare = set(unmapped[_MAX_UNMAPPED_VALUES:])
    causes = sorted(
        statistics.dropped, key=lambda cause: (cause.reason.value, cause in rare, str(cause))
    )
    row_counts: dict[str, int] = {}
    for cause in causes:
        key = f"{cause.description}: other values" if cause in rare else str(cause)
        row_counts[key] = row_counts.get(key, 0) + statistics.dropped[cause]
    return row_counts


def count_group_sizes(plan: TablePlan, statistics: BlockStatistics) -> dict[str, dict[str, int]]:
    if probabilities := plan.encoding.probabilities:
        totals = statistics.probability_totals[probabilities.names]
        return {probabilities.attribute.name: probabilities.count_expected_rows(totals)}
    return {
        group.name: {
            level.label: level.rows for level in statistics.profiles[group.name].levels or ()
        }
        for group in plan.encoding.layout.protected
        if group.labels is not None
    }


def collect_inferences(
    table: SourceTable, roles: ColumnRoles, plan: TablePlan, statistics: BlockStatistics
) -> dict[str, Any]:
    layout = plan.encoding.layout
    inferred = dict(table.format_details)
    if table.format_details["format"] in ("text", "workbook"):
        marks = sorted(
            {
                column_type.decimal
                for column_type in plan.column_types.values()
                if column_type.type == "number"
            }
        )
        inferred |= {"header_row": table.header.line, "decimal": " and ".join(marks) or None}
    inferred |= {
        "skipped_lines": list(table.header.skipped),
        "target": layout.target and layout.target.name,
        "positive": layout.target and layout.target.labels and layout.target.labels[1],
        "numeric_inputs": [term.name for term in layout.terms if term.levels is None],
        "categorical_inputs": [term.name for term in layout.terms if term.levels is not None],
        "left_out": _describe_omissions(roles, plan),
        "units": {
            name: column_type.unit
            for name, column_type in plan.column_types.items()
            if column_type.unit
        },
        "missing_inputs": _count_missing_inputs(plan, statistics),
    }
    return {key: value for key, value in inferred.items() if value not in (None, [], {})}


def describe_target(roles: ColumnRoles, plan: TablePlan) -> str:
    target = plan.encoding.layout.target
    if target is None:
        return ""
    last = ", the last column" if roles.target_is_last else ""
    labels = target.labels
    positive = f"; {labels[1]!r} is positive and {labels[0]!r} negative" if labels else ""
    return f"The target is {target.name!r}{last}{positive}."


def generate_notes(
    table: SourceTable,
    roles: ColumnRoles,
    plan: TablePlan,
    statistics: BlockStatistics,
    sample: EncodedRows,
) -> Iterator[str]:
    for name, group in find_protected_recodings(sample).items():
        yield (
            f"The input {name!r} is the protected column {group!r} under other labels, so the "
            "model uses that attribute. Leave it out with --drop if it must not."
        )
    for name, share in find_target_leaks(sample).items():
        yield (
            f"Likely leak: the input {name!r} all but equals the target, and alone explains "
            f"{share:.1%} of its variance. Leave it out with --drop if it is not known in advance."
        )
    if skipped := table.header.skipped:
        noun = "lines" if len(skipped) > 1 else "line"
        yield (
            f"Skipped {noun} {format_list(skipped)} of the file: a title, units or a second header."
        )
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in _describe_omissions(roles, plan).items():
        names_by_reason.setdefault(reason, []).append(name)
    if names_by_reason:
        parts = (
            f"{format_list(names, 40)} ({reason})" for reason, names in names_by_reason.items()
        )
        yield f"Left out of the inputs: {'; '.join(parts)}."
    for entry in dict.fromkeys(roles.spec.missing_values or ()):
        if entry not in statistics.missing_value_matches:
            yield f"The missing value {entry!r} matches no cell in the columns used."
    yield from _generate_column_notes(roles, plan, statistics)
    for number, rule in enumerate(roles.spec.filters):
        if not statistics.matched[number]:
            yield f"No row matched {describe_filter(number, rule)}."


def _describe_omissions(roles: ColumnRoles, plan: TablePlan) -> dict[str, str]:
    return {column.name: column.reason.description for column in list_omitted_columns(roles, plan)}


def _count_missing_inputs(plan: TablePlan, statistics: BlockStatistics) -> dict[str, int]:
    counts = {
        term.name: statistics.profiles[term.name].missing for term in plan.encoding.layout.terms
    }
    return {name: rows for name, rows in counts.items() if rows}


def _generate_column_notes(
    roles: ColumnRoles, plan: TablePlan, statistics: BlockStatistics
) -> Iterator[str]:
    layout = plan.encoding.layout
    used = dict.fromkeys((*roles.variables, *(term.name for term in layout.terms)))
    for name in used:
        variants = [
            texts for texts in statistics.profiles[name].spellings.values() if len(texts) > 1
        ]
        if variants:
            merged = "; ".join(
                f"{format_list(texts[1:], 3)} as {texts[0]!r}" for texts in variants[:4]
            )
            more = f"; and {len(variants) - 4} more" if len(variants) > 4 else ""
            yield f"In {name!r}, spellings of one label were merged: {merged}{more}."
        column_type = plan.column_types.get(name)
        if column_type and column_type.unit == "%":
            yield f"{name!r} holds percentages, read without their sign: 12% is 12."
        stated = name in roles.spec.categorical
        if (
            roles.raw_columns.get(name) == "text"
            and not stated
            and statistics.evidence[name].numbers
        ):
            yield f"By its name, {name!r} holds codes, so each is a level. If not, pass --numeric."
        if column_type and (
            markers := sorted(statistics.evidence[name].markers.keys() & column_type.missing - {""})
        ):
            yield (
                f"In {name!r}, {format_list(map(str.upper, markers))} was read as missing. "
                f"If it is a label, pass --categorical {name}."
            )
    if (probabilities := plan.encoding.probabilities) and probabilities.has_remainder:
        yield f"What {format_list(probabilities.names)} leave of each row is the group (other)."
    for group in () if probabilities else layout.protected:
        profile = statistics.profiles[group.name]
        if group.labels is None:
            yield f"{group.name!r} is taken as a quantity. If it holds codes, pass --categorical."
        elif (
            roles.spec.columns.allows_protected_quantity
            and profile.numeric
            and len(group.labels) > 2
        ):
            yield f"Each value of {group.name!r} is a group. If it is a quantity, pass --numeric."
    if not roles.spec.columns.has_model_inputs:  # a given model has its own rule
        yield from _describe_missing_inputs(plan, statistics)


def _describe_missing_inputs(plan: TablePlan, statistics: BlockStatistics) -> Iterator[str]:
    layout = plan.encoding.layout
    missing = _count_missing_inputs(plan, statistics)
    for numeric, handling in (
        (True, "filled with the mean of the training rows"),
        (False, "kept as a level of their own"),
    ):
        names = [
            term.name
            for term in layout.terms
            if term.name in missing and term.has_missing == numeric
        ]
        parts = [f"{name!r} ({format_count(missing[name], 'row')})" for name in names[:12]]
        if parts:
            more = f" and {len(names) - 12} more" if len(names) > 12 else ""
            yield f"Missing values are {handling}: {', '.join(parts)}{more}."
