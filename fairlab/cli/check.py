"""`fairlab check`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from fairlab.cli import flags
from fairlab.cli.console import ConsoleReporter
from fairlab.cli.run import load_specs, option_files
from fairlab.core.errors import InputError
from fairlab.reporting.text import escape_control_characters


@click.command("check")
@option_files
@flags.data_option(required=False)
@flags.table_options
@flags.quiet_option
def command(paths: Sequence[Path], quiet: bool, **flag_values: Any) -> None:
    """Validate option files against their data, and fit nothing.

    \b
    Example:
      fairlab check options/compas.json
    """
    console, problems = ConsoleReporter(quiet), list[str]()
    specs = load_specs(paths, flags.convert_to_options(flag_values), console)

    from fairlab import pipeline
    from fairlab.core.cluster import open_execution_context

    with open_execution_context(None, None) as context:
        for path, spec in zip(paths, specs, strict=True):
            try:
                pipeline.check_spec(spec, context, console.print_data_record)
                click.echo(escape_control_characters(f"{path} is valid."))
            except InputError as error:
                problems += (f"{path}: {problem}" for problem in error.problems)
    if problems:
        raise InputError(*problems)
