"""Run specs for a command: check the output directory, run, write and print."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fairlab.cli.console import ConsoleReporter
from fairlab.cli.flags import convert_to_options
from fairlab.core.errors import ClusterError

if TYPE_CHECKING:
    from fairlab.spec.types import Spec

PROXY_FOUND = 3


@dataclass(frozen=True)
class ExecutionOptions:
    """The flags that control execution, and are not part of a spec."""

    out: Path | None = None
    jobs: int | None = None
    scheduler: str | None = None
    quiet: bool = False
    fail_on_proxy: bool = False

    @staticmethod
    def pop_from_flags(flags: dict[str, Any]) -> "ExecutionOptions":
        """Remove the execution flags from `flags`, and return them."""
        return ExecutionOptions(
            **{f.name: flags.pop(f.name) for f in fields(ExecutionOptions) if f.name in flags}
        )


def run_task(task: str, flags: dict[str, Any], description: str | None = None) -> None:
    """Run the spec that a command's flags build."""
    from fairlab.spec.load import build_spec

    execution = ExecutionOptions.pop_from_flags(flags)
    options = convert_to_options(flags)
    if description is None:
        name = Path(options["file"]).name.partition(".")[0].strip("-*")
        description = f"{click.get_current_context().info_name} {name}".strip()
    execute_specs([build_spec({"description": description, "task": task, **options})], execution)


def execute_specs(specs: Sequence["Spec"], execution: ExecutionOptions) -> None:
    try:
        _run_and_write(specs, execution)
    except ClusterError as error:
        raise click.ClickException(str(error)) from None


def _run_and_write(specs: Sequence["Spec"], execution: ExecutionOptions) -> None:
    from fairlab.reporting.output_directory import OutputDirectory, make_directory_name

    def get_output_directory(spec: "Spec") -> OutputDirectory:
        if execution.out is not None and len(specs) == 1:
            return OutputDirectory(execution.out, is_explicit=True)
        name = make_directory_name(spec.description, str(spec.task))
        return OutputDirectory((execution.out or Path("results")) / name, is_explicit=False)

    for spec in specs:
        get_output_directory(spec).check_usable(spec.paths)

    from fairlab import pipeline
    from fairlab.core.cluster import open_execution_context
    from fairlab.reporting.result_files import write_results
    from fairlab.reporting.terminal import format_result

    console = ConsoleReporter(execution.quiet)
    flagged = False
    use_color = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    with open_execution_context(execution.jobs, execution.scheduler) as context:
        for spec in specs:
            try:
                context_with_progress = replace(context, progress=console.update_progress)
                result = pipeline.run(
                    spec, context_with_progress, on_read=console.print_data_record
                )
            finally:
                console.end_progress()
            directory = write_results(result, get_output_directory(spec))
            click.echo(f"\n{format_result(result, directory, use_color)}")
            if spec is not specs[-1]:
                click.echo()
            flagged |= result.flagged
    if flagged and execution.fail_on_proxy:
        click.get_current_context().exit(PROXY_FOUND)
