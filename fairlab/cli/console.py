"""Status messages. The data summary goes to standard output, all others to standard error."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from fairlab.core.errors import format_count
from fairlab.reporting.text import escape_control_characters

if TYPE_CHECKING:
    from fairlab.data.record import DataRecord

_MAX_LISTED_CAUSES = 6


class ConsoleReporter:
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._progress_bar: Any = None

    def print_note(self, text: str) -> None:
        if not self._quiet:
            click.echo(f"Note: {escape_control_characters(text)}", err=True)

    def print_data_record(self, record: "DataRecord") -> None:
        """Print the source, the row counts and the notes of `record`."""
        used = "all" if record.rows_used == record.rows_read else f"{record.rows_used:,}"
        source = f"Data: {record.source}, {format_count(record.rows_read, 'row')}, {used} used."
        click.echo(escape_control_characters(f"{source} {record.target_note}".strip()))
        for note in record.notes:
            self.print_note(note)
        if record.dropped:
            self.print_note(f"Rows dropped: {format_counts_by_cause(record.dropped)}.")

    def update_progress(self, done: int, total: int) -> None:
        if self._quiet or not sys.stderr.isatty():
            return
        if self._progress_bar is None:
            from tqdm import tqdm

            self._progress_bar = tqdm(
                leave=False, bar_format="{percentage:3.0f}% |{bar:40}| {remaining} left"
            )
        self._progress_bar.total = total
        self._progress_bar.update(done - self._progress_bar.n)

    def end_progress(self) -> None:
        if self._progress_bar is not None:
            self._progress_bar.close()
        self._progress_bar = None


def format_counts_by_cause(rows: Mapping[str, int]) -> str:
    """Format the largest counts in `rows` with their causes, then the sum of the others."""
    ranked = sorted(rows, key=lambda cause: -rows[cause])
    parts = [f"{rows[cause]:,} {cause}" for cause in ranked[:_MAX_LISTED_CAUSES]]
    other_count = sum(rows[cause] for cause in ranked[_MAX_LISTED_CAUSES:])
    return "; ".join([*parts, f"{other_count:,} for other causes"] if other_count else parts)
