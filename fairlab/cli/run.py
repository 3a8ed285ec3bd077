"""`fairlab run`."""

import glob
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fairlab.cli import flags
from fairlab.cli.console import ConsoleReporter
from fairlab.cli.execute import ExecutionOptions, execute_specs
from fairlab.core.errors import InputError

if TYPE_CHECKING:
    from fairlab.spec.types import Spec


def _expand_patterns(
    ctx: click.Context, param: click.Parameter, paths: Sequence[Path]
) -> list[Path]:
    """Expand patterns such as `options/*.json`, which the shells of Windows pass on unchanged."""
    expanded: list[Path] = []
    for path in paths:
        matches = [] if path.exists() else sorted(glob.glob(str(path)))  # noqa: PTH207
        expanded += [Path(match) for match in matches] or [path]
    return expanded


option_files = click.argument(
    "paths",
    metavar="OPTIONS.json...",
    nargs=-1,
    required=True,
    type=click.Path(path_type=Path),
    callback=_expand_patterns,
)


@click.command("run")
@option_files
@flags.data_option(required=False)
@flags.fail_on_proxy_option
@flags.table_options
@flags.result_options
def command(paths: Sequence[Path], **flag_values: Any) -> None:
    """Run the experiments in option files.

    Flags replace the files' keys. With several files, --out holds a directory for each.

    \b
    Example:
      fairlab run options/compas.json
    """
    execution = ExecutionOptions.pop_from_flags(flag_values)
    execute_specs(
        load_specs(paths, flags.convert_to_options(flag_values), ConsoleReporter(execution.quiet)),
        execution,
    )


def load_specs(
    paths: Sequence[Path], overrides: Mapping[str, Any], console: ConsoleReporter
) -> list["Spec"]:
    """Return the spec of each file, or raise one InputError for all invalid files."""
    from fairlab.spec.load import find_option_file, load_spec

    specs, problems = [], list[str]()
    for path in paths:
        try:
            resolved_path = find_option_file(path)
            if resolved_path != path:
                console.print_note(f"There is no {path} here, so the bundled copy is used.")
            specs.append(load_spec(resolved_path, overrides))
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)
    return specs
