"""`fairlab init`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from fairlab.cli import flags
from fairlab.cli.console import ConsoleReporter
from fairlab.core.errors import InputError
from fairlab.reporting.text import escape_control_characters


@click.command("init", cls=flags.MultiValueCommand)
@flags.data_option()
@click.option(
    "--task",
    type=click.Choice(["classifier", "proxy", "repair", "strategic", "audit"]),
    default="classifier",
    help="The job. Default: classifier.",
)
@flags.protected_option(required=False)
@flags.target_option()
@flags.positive_option
@flags.family_options
@click.option("--prediction", metavar="COL", help="For an audit, the decisions or scores.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="FILE.json",
    help="The option file to write. Default: named after the data.",
)
@flags.table_options
@flags.quiet_option
def command(out: Path | None, quiet: bool, **flag_values: Any) -> None:
    """Describe a file's columns, and write a starting option file.

    \b
    Example:
      fairlab init --data adult.csv --task proxy --protected sex
    """
    from fairlab.data.readers.origin import DataOrigin
    from fairlab.reporting.output_directory import iter_numbered_paths, translate_write_errors
    from fairlab.reporting.result_files import encode_json
    from fairlab.reporting.terminal import format_table
    from fairlab.scaffold.description import describe_table
    from fairlab.scaffold.options import build_starting_options
    from fairlab.spec.load import build_read_spec, build_spec

    console, options = ConsoleReporter(quiet), flags.convert_to_options(flag_values)
    keys = ("file", "read", "missing_values", "categorical", "numeric", "protected", "tag")
    spec = build_read_spec({key: options[key] for key in keys if key in options})
    origin = DataOrigin.from_spec(spec)
    description = describe_table(origin.sources[0], spec, origin.sources[1:])
    description = replace(description, source=origin.name)
    stem = Path(options["file"]).name.partition(".")[0].strip("-*") or "options"
    out = out or next(
        p for p in iter_numbered_paths(Path(f"{stem}.json")) if not os.path.lexists(p)
    )
    if os.path.lexists(out):
        raise InputError(f"{out} exists. Remove it, or choose another file with --out.")

    options, choices = build_starting_options(
        {"description": f"{stem} {options['task']}", **options}, description
    )
    options |= origin.option_values
    if Path(options["file"]).is_relative_to(directory := out.absolute().parent):
        options["file"] = Path(options["file"]).relative_to(directory).as_posix()
    build_spec(options)
    with translate_write_errors(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("xb") as file:
            file.write(encode_json(options))
    for note in origin.notes:
        console.print_note(note)
    next_step = f"Wrote {out}. Edit it, then: fairlab check {out}"
    click.echo(
        "\n".join(
            [
                *format_table(description.to_display_table()),
                "",
                *map(escape_control_characters, [*choices, next_step]),
            ]
        )
    )
