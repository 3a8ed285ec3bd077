"""A run's terminal summary: the finding, the main tables and the output directory."""

import shutil
import textwrap
from collections.abc import Callable
from pathlib import Path

from fairlab.reporting.result import DisplayTable, Result
from fairlab.reporting.text import escape_control_characters

_MAX_PARAGRAPH_WIDTH = 100


def format_result(result: Result, output_directory: Path | None, color: bool) -> str:
    """Return the summary, without a final newline.

    `color` says that the text goes to a terminal: headings are then bold, and sentences
    are wrapped to its width. Otherwise each sentence is one line, for `grep` and for logs.
    """
    width = min(shutil.get_terminal_size().columns, _MAX_PARAGRAPH_WIDTH)

    def format_bold(text: str) -> str:
        return f"\x1b[1m{text}\x1b[0m" if color else text

    def wrap_sentences(*sentences: str) -> list[str]:
        lines = [escape_control_characters(sentence) for sentence in sentences if sentence]
        if not color:
            return lines
        return [textwrap.fill(line, width, break_on_hyphens=False) for line in lines]

    blocks = [
        [format_bold(escape_control_characters(result.title))],
        wrap_sentences(*result.finding),
    ]
    blocks += [
        format_table(view, format_bold)
        for view in result.views
        if view.show_in_terminal and view.rows
    ]
    blocks += [wrap_sentences(*result.notes), wrap_sentences(result.caveat)]
    if output_directory is not None:
        report = escape_control_characters(str(output_directory / "report.html"))
        blocks.append(
            [
                f"Results: {escape_control_characters(str(output_directory))}",
                f"Report:  {format_bold(report)}",
            ]
        )
    return "\n\n".join("\n".join(block) for block in blocks if block)


def format_table(view: DisplayTable, format_bold: Callable[[str], str] = str) -> list[str]:
    """Return the title, the header, a rule and the rows of `view`, aligned in columns."""
    from tabulate import tabulate

    # Passed as `headers`, the header would widen each column by two characters.
    cells = [[escape_control_characters(cell) for cell in row] for row in (view.header, *view.rows)]
    alignments = ["right" if is_numeric else "left" for is_numeric in view.is_numeric]
    table = tabulate(cells, colalign=alignments, disable_numparse=True)
    rule, header, *rows, _ = table.split("\n")
    return [format_bold(escape_control_characters(view.title)), header, rule, *rows]
