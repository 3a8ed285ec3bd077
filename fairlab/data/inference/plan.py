"""Infer how to read a table (the plan) from statistics that add up over its blocks.

Preparing a block under a plan returns its `BlockStatistics`, and `infer_plan` turns their sum into
a plan. The first plan comes from the first block alone. The table is read again only if all of its
blocks together give a different plan, so the result does not depend on the block size.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from fairlab.core.arrays import Ints
from fairlab.data.inference.encoding import TableEncoding, choose_encoding
from fairlab.data.inference.omissions import OmissionReason, OmittedColumn
from fairlab.data.inference.probabilities import ProbabilityTotals, stack_probabilities
from fairlab.data.inference.profile import ColumnProfile
from fairlab.data.inference.roles import ColumnRoles
from fairlab.data.inference.screening import find_omission_reason
from fairlab.data.inference.target_markers import BlankRows, is_target_marker
from fairlab.data.parsing.cells import Column
from fairlab.data.parsing.column_types import (
    ColumnType,
    NumberConvention,
    TypeEvidence,
    infer_column_type,
)
from fairlab.data.preprocessing.block import BlockPreprocessor, CellErrorType, RawBlock
from fairlab.data.preprocessing.filters import DropCause, DropReason
from fairlab.data.preprocessing.operations import (
    ColumnSummary,
    find_source_columns,
    get_numbers,
    needs_summary,
    resolve_operation,
)
from fairlab.data.preprocessing.totals import BlockSums
from fairlab.spec.types import HeaderOperation, Spec

_MAX_EXAMPLES = 5


@dataclass(frozen=True)
class CellErrors:
    """The invalid cells of one column that share one `CellErrorType`."""

    count: int
    examples: tuple[tuple[str, int, str], ...]
    """The file, the data row from 1, and the text."""

    def __add__(self, other: "CellErrors") -> "CellErrors":
        return CellErrors(
            self.count + other.count, (self.examples + other.examples)[:_MAX_EXAMPLES]
        )


@dataclass
class BlockStatistics:
    """Statistics of one or more blocks. Every dict field is merged by adding its values."""

    convention: NumberConvention
    rows_read: int
    evidence: dict[str, TypeEvidence] = field(default_factory=dict)
    matched: dict[int, int] = field(default_factory=dict)
    """By filter: positive if it matched a row."""
    missing_value_matches: dict[str, int] = field(default_factory=dict)
    """By entry of `missing_values`; present only if the entry matched a cell."""
    dropped: dict[DropCause, int] = field(default_factory=dict)
    summaries: dict[int, ColumnSummary] = field(default_factory=dict)
    cell_errors: dict[tuple[str, CellErrorType], CellErrors] = field(default_factory=dict)
    block_sums: dict[str, tuple[BlockSums, ...]] = field(default_factory=dict)
    """By file, in order."""
    probability_totals: dict[tuple[str, ...], ProbabilityTotals] = field(default_factory=dict)
    """By the names of the columns of group probabilities, if there are any."""
    blank_rows: dict[str, BlankRows] = field(default_factory=dict)
    """Of the target and the candidates, unless the inputs are listed."""
    candidates: dict[str, ColumnProfile] = field(default_factory=dict)
    profiles: dict[str, ColumnProfile] = field(default_factory=dict)
    """Of the rows used. They differ from `candidates` only where missing inputs drop rows."""

    def __add__(self, other: "BlockStatistics") -> "BlockStatistics":
        merged = {
            part.name: merge_by_key(getattr(self, part.name), getattr(other, part.name))
            for part in fields(self)[2:]
        }
        return BlockStatistics(
            self.convention + other.convention, self.rows_read + other.rows_read, **merged
        )

    def count_dropped(self, reason: DropReason) -> int:
        """Return the number of rows dropped for `reason`."""
        return sum(count for cause, count in self.dropped.items() if cause.reason is reason)

    @property
    def rows_used(self) -> int:
        return self.rows_read - sum(self.dropped.values())


def merge_by_key(first: dict[Any, Any], second: dict[Any, Any]) -> dict[Any, Any]:
    """Return the union of two dicts, adding the values of the keys that are in both."""
    return first | {
        key: first[key] + part if key in first else part for key, part in second.items()
    }


@dataclass(frozen=True)
class TablePlan:
    """The inferred column types, operation parameters, omitted columns and encoding."""

    column_types: Mapping[str, ColumnType]
    steps: tuple[tuple[HeaderOperation, ...], ...]
    """For each of the spec's operations, its steps with the data-dependent parameters resolved."""
    omitted_inputs: Mapping[str, OmissionReason]
    """The candidates that are not inputs, with the reason."""
    encoding: TableEncoding


@dataclass(frozen=True)
class PreparedBlock:
    """A block's kept rows, before encoding."""

    statistics: BlockStatistics
    plan: TablePlan
    columns: Mapping[str, Column]
    row_index: Ints


def infer_plan(roles: ColumnRoles, statistics: BlockStatistics) -> TablePlan:
    """Return the plan that `statistics` implies."""
    column_types = _infer_column_types(roles, statistics)
    steps = [
        resolve_operation(operation, statistics.summaries.get(index))
        for index, operation in enumerate(roles.spec.operations)
    ]
    omitted_inputs = _find_omitted_inputs(roles, statistics, column_types)
    return TablePlan(
        column_types,
        tuple(steps),
        omitted_inputs,
        _choose_input_encoding(roles, statistics, omitted_inputs),
    )


def prepare_block(
    raw: RawBlock, roles: ColumnRoles, plan: TablePlan | None, offset: int = 0
) -> PreparedBlock:
    """Prepare a block under `plan` or, without one, as if it were the whole table.

    `offset` counts the rows of earlier files.
    """
    spec = roles.spec
    block = BlockPreprocessor(raw)
    statistics = BlockStatistics(raw.convention, len(raw))
    statistics.evidence = {name: cells.collect_evidence() for name, cells in block.cells.items()}
    column_types = plan.column_types if plan else _infer_column_types(roles, statistics)
    statistics.matched = dict(enumerate(block.apply_filters(spec.filters, column_types)))
    block.convert_columns(column_types, spec.remaps)
    if not spec.read.no_totals:
        statistics.block_sums = {raw.source: (block.summarize_sums(),)}

    for index, operation in enumerate(spec.operations):
        if needs_summary(operation):
            statistics.summaries[index] = _summarize_column(block, operation.header, spec)
        for step in (
            plan.steps[index]
            if plan
            else resolve_operation(operation, statistics.summaries.get(index))
        ):
            block.apply_operation(step)

    _reject_incomplete_rows(block, roles)
    columns, statistics.candidates = _profile_columns(block, roles)
    statistics.profiles = statistics.candidates
    if spec.tag is not None and spec.data_headers is None and roles.candidates:
        statistics.blank_rows = {
            name: BlankRows.from_columns(
                columns[name], statistics.candidates[name], columns[spec.tag]
            )
            for name in (spec.tag, *roles.candidates)
        }
    if spec.missing == "drop":
        omitted_inputs = (
            plan.omitted_inputs if plan else _find_omitted_inputs(roles, statistics, column_types)
        )
        for name in roles.candidates:
            if name not in omitted_inputs:
                block.rejections.reject_rows(
                    block.columns[name].find_missing(),
                    f"missing input {name}",
                    DropReason.MISSING_INPUT,
                )
        columns, statistics.profiles = _profile_columns(block, roles)

    if names := spec.group_probabilities:
        probabilities = stack_probabilities(columns, names)
        statistics.probability_totals = {names: ProbabilityTotals.from_matrix(probabilities)}
    statistics.dropped = dict(block.rejections.count_by_cause())
    statistics.cell_errors = _collect_cell_errors(block)
    statistics.missing_value_matches = {
        entry: 1 for cells in block.cells.values() for entry in cells.matched_missing_values
    }
    row_index = np.flatnonzero(block.rejections.kept) + (offset + raw.first_row)
    return PreparedBlock(statistics, plan or infer_plan(roles, statistics), columns, row_index)


def list_omitted_columns(roles: ColumnRoles, plan: TablePlan) -> tuple[OmittedColumn, ...]:
    """Return the columns that are not inputs although the spec does not exclude them."""
    reasons = {**roles.omitted, **plan.omitted_inputs}
    return tuple(OmittedColumn(name, reason) for name, reason in reasons.items())


def _summarize_column(block: BlockPreprocessor, name: str, spec: Spec) -> ColumnSummary:
    kept = block.rejections.kept
    weight = None
    if spec.sample_weight is not None and spec.sample_weight in block.columns:
        weight = get_numbers(block.columns[spec.sample_weight])[kept]
    return ColumnSummary.from_values(
        get_numbers(block.columns[name])[kept], weight, spec.weight_type
    )


def _infer_column_types(roles: ColumnRoles, statistics: BlockStatistics) -> dict[str, ColumnType]:
    return {
        name: infer_column_type(evidence, roles.raw_columns[name], statistics.convention)
        for name, evidence in statistics.evidence.items()
    }


def _find_omitted_inputs(
    roles: ColumnRoles, statistics: BlockStatistics, column_types: Mapping[str, ColumnType]
) -> dict[str, OmissionReason]:
    spec = roles.spec
    if spec.data_headers is not None:
        return {}
    stated = {*spec.categorical, *spec.numeric, *spec.protected}
    reasons: dict[str, OmissionReason] = {}
    for name in roles.candidates:
        is_unnamed = name in roles.header.unnamed and name not in spec.protected
        reason = find_omission_reason(
            name,
            statistics.candidates[name],
            is_first=name == roles.first_column,
            is_unnamed=is_unnamed,
        )
        if (
            reason is None
            and spec.tag is not None
            and is_target_marker(
                name, spec.tag, statistics.blank_rows, statistics.candidates[spec.tag]
            )
        ):
            reason = OmissionReason.OUTCOME
        has_dates = any(
            column_types[raw].type == "date" for raw in find_source_columns([name], spec.operations)
        )
        if reason in (OmissionReason.EMPTY, OmissionReason.CONSTANT):
            reasons[name] = reason
        elif has_dates:
            reasons[name] = OmissionReason.DATES
        elif reason and (is_unnamed or name not in stated):
            reasons[name] = reason
    return reasons


def _choose_input_encoding(
    roles: ColumnRoles, statistics: BlockStatistics, omitted_inputs: Mapping[str, OmissionReason]
) -> TableEncoding:
    inputs = [name for name in roles.candidates if name not in omitted_inputs]
    probability_totals = statistics.probability_totals.get(roles.spec.group_probabilities)
    return choose_encoding(roles, inputs, statistics.profiles, probability_totals)


def _reject_incomplete_rows(block: BlockPreprocessor, roles: ColumnRoles) -> None:
    spec = roles.spec
    columns = block.columns
    required_target = spec.tag if spec.columns.requires_target else None
    for role, name, reason in (
        ("target", required_target, DropReason.MISSING_TARGET),
        ("prediction", roles.prediction, DropReason.MISSING_PREDICTION),
        ("sample weight", spec.sample_weight, DropReason.MISSING_WEIGHT),
        ("exposure", spec.exposure, DropReason.MISSING_WEIGHT),
        *(
            (column.key, column.name, DropReason.MISSING_INPUT)
            for column in spec.columns.auxiliary
            if not column.is_categorical
        ),
    ):
        if name is not None:
            block.rejections.reject_rows(
                columns[name].find_missing(), f"missing {role} {name}", reason
            )
    for role, name in (("sample weight", spec.sample_weight), ("exposure", spec.exposure)):
        if name is not None:
            weight = get_numbers(columns[name])
            block.record_cell_error(name, "negative", weight < 0)
            block.rejections.reject_rows(weight <= 0, f"zero {role} {name}", DropReason.ZERO_WEIGHT)
    for name in spec.group_probabilities:
        probability = get_numbers(columns[name])
        block.record_cell_error(name, "negative", probability < 0)
        block.rejections.reject_rows(
            np.isnan(probability), "missing group probabilities", DropReason.MISSING_PROTECTED
        )
    if spec.columns.keeps_ungrouped_rows:
        return
    column_groups = (
        [spec.protected]
        if spec.columns.keeps_unknown_groups
        else [(name,) for name in spec.protected]
    )
    for names in filter(None, column_groups):
        is_missing = np.all([columns[name].find_missing() for name in names], axis=0)
        block.rejections.reject_rows(
            is_missing, f"missing protected {', '.join(names)}", DropReason.MISSING_PROTECTED
        )


def _profile_columns(
    block: BlockPreprocessor, roles: ColumnRoles
) -> tuple[dict[str, Column], dict[str, ColumnProfile]]:
    """Return the kept rows of each column in use, and their profiles."""
    kept_index = np.flatnonzero(block.rejections.kept)
    keeps_all = len(kept_index) == len(block.rejections.kept)
    row_index = kept_index + block.raw.first_row
    counted = {*roles.variables, *roles.spec.categorical}
    columns = {}
    profiles = {}
    for name in dict.fromkeys((*roles.variables, *roles.candidates)):
        column = block.columns[name]
        columns[name] = column if keeps_all else column.take(kept_index)
        profiles[name] = ColumnProfile.from_column(
            columns[name],
            count_numbers=name in counted,
            source=block.raw.source,
            row_index=row_index,
        )
    return columns, profiles


def _collect_cell_errors(block: BlockPreprocessor) -> dict[tuple[str, CellErrorType], CellErrors]:
    cell_errors = {}
    for (name, error_type), mask in block.cell_errors.items():
        rows = np.flatnonzero(mask)
        first = rows[:_MAX_EXAMPLES]
        texts = block.cells[name].get_texts(first) if name in block.cells else [""] * len(first)
        numbers = (first + block.raw.first_row + 1).tolist()
        examples = tuple((block.raw.source, *cell) for cell in zip(numbers, texts, strict=True))
        cell_errors[name, error_type] = CellErrors(len(rows), examples)
    return cell_errors
