"""`fairlab report`."""

from collections.abc import Sequence
from pathlib import Path

import click

from fairlab.reporting.text import escape_control_characters


@click.command("report")
@click.argument(
    "directories",
    metavar="RESULTS_DIRECTORY...",
    nargs=-1,
    required=True,
    type=click.Path(path_type=Path),
)
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="FILE.html",
    help="The document to write. It replaces only an unedited one that this command wrote.",
)
@click.option("--title", default="Findings", metavar="TEXT", help="The document's heading.")
def command(directories: Sequence[Path], out: Path, title: str) -> None:
    """Join the reports of several runs in one document, with every finding first.

    \b
    Example:
      fairlab report results/proxy-adult results/repair-adult --out review.html
    """
    from fairlab.reporting.combined import write_combined_report

    write_combined_report(directories, out, title)
    click.echo(escape_control_characters(f"Report: {out}"))
