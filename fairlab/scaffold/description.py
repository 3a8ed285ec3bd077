"""Summarize each column of a file, to help the user write its option file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairlab.core.errors import format_count
from fairlab.data.inference.profile import ColumnLevel, ColumnProfile
from fairlab.data.inference.roles import (
    get_column_role,
    list_expected_columns,
    resolve_spec_names,
)
from fairlab.data.inference.screening import find_omission_reason
from fairlab.data.parsing.column_types import infer_column_type
from fairlab.data.parsing.resolver import ColumnResolver
from fairlab.data.preprocessing.block import BlockPreprocessor
from fairlab.data.readers.source import DataSource
from fairlab.reporting.plot_style import truncate_label
from fairlab.reporting.result import DisplayTable
from fairlab.scaffold.preview import read_preview
from fairlab.spec.types import Spec

_MAX_SHOWN_LEVELS = 8


@dataclass(frozen=True)
class ColumnDescription:
    name: str
    type_name: str
    profile: ColumnProfile
    exclusion_reason: str | None
    """Why it cannot be an input as it stands."""

    @property
    def levels(self) -> tuple[ColumnLevel, ...]:
        """Empty if there are too many to list."""
        return self.profile.levels or ()

    def format_values(self) -> str:
        labels = [truncate_label(level.label, 24) for level in self.levels]
        if self.profile.numeric and not 0 < len(labels) <= _MAX_SHOWN_LEVELS:
            return f"{self.profile.low:.9g} to {self.profile.high:.9g}" if self.profile.head else ""
        if self.exclusion_reason:
            return ""
        more = (
            f" and {len(labels) - _MAX_SHOWN_LEVELS} more"
            if len(labels) > _MAX_SHOWN_LEVELS
            else ""
        )
        return ", ".join(labels[:_MAX_SHOWN_LEVELS]) + more


@dataclass(frozen=True)
class TableDescription:
    source: str
    rows: int
    is_complete: bool
    """False if these are only the first rows of a large file."""
    columns: tuple[ColumnDescription, ...]

    def to_display_table(self) -> DisplayTable:
        rows = [_format_row(column) for column in self.columns]
        prefix = "" if self.is_complete else "the first "
        title = f"{self.source}: {prefix}{format_count(self.rows, 'row')}"
        return DisplayTable(
            title, "", ("column", "kind", "missing", "levels or range"), rows, text_columns=(1, 3)
        )


def _format_row(column: ColumnDescription) -> list[str]:
    values = column.format_values()
    if column.exclusion_reason:
        values += f" ({column.exclusion_reason})"
    return [column.name, column.type_name, f"{column.profile.missing:,}", values.strip()]


def describe_table(
    source: DataSource, spec: Spec, other_parts: Sequence[DataSource] = ()
) -> TableDescription:
    table = source.open_table(spec.read, list_expected_columns(spec))
    resolver = ColumnResolver(table.header.names, table.name)
    spec = resolve_spec_names(replace(spec, protected=(), tag=None), resolver)
    resolver.raise_errors()
    preview, is_complete = read_preview([source, *other_parts], resolver.names, spec)
    block = BlockPreprocessor(preview)
    column_types = {
        name: infer_column_type(
            cells.collect_evidence(), get_column_role(name, spec), block.raw.convention
        )
        for name, cells in block.cells.items()
    }
    block.convert_columns(column_types, ())
    error_descriptions = {
        "stray": "numbers mixed with other text",
        "infinite": "infinite values",
        "copies": "duplicate name with different values",
    }
    exclusion_reasons = dict.fromkeys(table.header.unnamed, "no name")
    exclusion_reasons |= {
        name: error_descriptions[error_type] for name, error_type in block.cell_errors
    }
    exclusion_reasons |= {
        name: "dates" for name, column_type in column_types.items() if column_type.type == "date"
    }
    exclusion_reasons |= {
        name: "unclear decimal mark: see --decimal"
        for name, column_type in column_types.items()
        if column_type.ambiguous
    }
    row_index = np.flatnonzero(block.rejections.kept)
    columns: list[ColumnDescription] = []
    for name, column_type in column_types.items():
        profile = ColumnProfile.from_column(
            block.columns[name].take(row_index), count_numbers=True, row_index=row_index
        )
        omission = find_omission_reason(name, profile, is_first=not columns)
        reason = exclusion_reasons.get(name) or (omission.description if omission else None)
        if not (reason or profile.numeric or profile.levels):
            reason = "too many levels"
        columns.append(ColumnDescription(name, column_type.type, profile, reason))
    return TableDescription(table.name, len(block.raw), is_complete, tuple(columns))
