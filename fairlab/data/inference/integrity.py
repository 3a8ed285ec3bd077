"""Errors for defects that only the complete table shows: rows of totals and mixed encodings."""

from collections.abc import Mapping, Sequence

from fairlab.core.errors import InputError, format_list
from fairlab.data.inference.profile import ColumnProfile
from fairlab.data.inference.roles import ColumnRoles, list_expected_columns
from fairlab.data.parsing.notation import normalize_label
from fairlab.data.preprocessing.block import find_column_indices
from fairlab.data.preprocessing.totals import BlockSums, find_total_row
from fairlab.data.readers.source import DataSource, translate_read_errors


def check_total_rows(
    block_sums: Mapping[str, Sequence[BlockSums]], sources: Sequence[DataSource], roles: ColumnRoles
) -> None:
    """Raise InputError, with the line, if a row in use is a total. `block_sums` is by file."""
    for source in sources:
        name = source.name
        row = find_total_row(block_sums[name]) if name in block_sums else None
        if row is None:
            continue
        table = source.open_table(roles.spec.read, list_expected_columns(roles.spec))
        with translate_read_errors(name):
            line = table.find_line(row.row_index, find_column_indices(table, roles.raw_columns))
        location = f"line {line}" if line else f"data row {row.row_index + 1}"
        evidence = "its label says so"
        if row.columns:
            evidence = f"in {format_list(row.columns)} it sums the {row.run_length:,} adjacent rows"
        raise InputError(
            f"{name}, {location}: this is a row of totals: {evidence}. Remove every row of totals "
            "and subtotals, or drop them with a filter. If it is an ordinary record, pass "
            "--no-totals (read.no_totals)."
        )


def check_label_encodings(profiles: Mapping[str, ColumnProfile]) -> None:
    """Raise InputError if a column has one label both intact and as mojibake."""
    for name, profile in profiles.items():
        labels = [level.label for level in profile.levels or () if not level.label.isascii()]
        by_key = {normalize_label(label): label for label in labels}
        for label in labels:
            if mojibake := by_key.get(normalize_label(label.encode().decode("cp1252", "replace"))):
                raise InputError(
                    f"{name!r} has both {label!r} and {mojibake!r}, which is the same label in "
                    "UTF-8 read as Windows-1252: the data mixes two encodings. Save each part as "
                    f"UTF-8 before concatenating them, or replace {mojibake!r} with {label!r}."
                )
