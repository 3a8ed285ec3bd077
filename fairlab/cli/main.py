"""The `fairlab` command. Nothing here imports a numerical library until a command runs."""

import errno
import gc
import os
import sys
from contextlib import suppress
from typing import Any, NoReturn

import click

from fairlab import __version__
from fairlab.cli import (
    audit,
    check,
    classify,
    init,
    predict,
    proxy,
    repair,
    report,
    run,
    strategic,
    synth,
)
from fairlab.core.errors import InputError
from fairlab.reporting.text import escape_control_characters

BAD_INPUT = 2


class _CommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            for problem in error.problems:
                click.echo(f"Error: {escape_control_characters(problem)}", err=True)
            ctx.exit(BAD_INPUT)
        except MemoryError:
            raise click.ClickException(
                "This machine ran out of memory. Use fewer rows or inputs, or a cluster."
            ) from None


@click.group(
    cls=_CommandGroup,
    commands=[
        module.command
        for module in (
            audit,
            proxy,
            repair,
            classify,
            strategic,
            predict,
            report,
            init,
            check,
            run,
            synth,
        )
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="fairlab")
def cli() -> None:
    """Answer for a linear model: find and remove proxies, narrow gaps, price against misreporting.

    \b
    Examples:
      fairlab run options/compas.json
      fairlab synth --epsilon 0.1
      fairlab proxy --data adult.csv --protected sex
      fairlab repair --data adult.csv --protected sex
    """


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # avoids starting idle threads
    gc.set_threshold(100_000)  # the imports make many objects and no garbage
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        # On Windows, click would otherwise expand the pattern in `--data "parts/*.csv"`.
        cli(prog_name="fairlab", windows_expand_args=False)
    except SystemExit as exit_request:
        if exit_request.code:
            _exit_immediately(exit_request.code if isinstance(exit_request.code, int) else 1)
        gc.freeze()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        # The writers of result files report their own errors, which leaves standard output.
        target = error.filename or "standard output"
        with suppress(OSError):
            click.echo(
                escape_control_characters(f"Error: Cannot write to {target}: {error.strerror}."),
                err=True,
            )
        _exit_immediately(1)


def _exit_immediately(status: int) -> NoReturn:
    """Exit without joining worker threads, which may still be running after Ctrl-C or an error."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)
