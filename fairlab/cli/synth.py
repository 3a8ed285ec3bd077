"""`fairlab synth`."""

from pathlib import Path
from typing import Any

import click

from fairlab.cli import flags
from fairlab.cli.execute import run_task
from fairlab.core.errors import InputError, format_count
from fairlab.reporting.text import escape_control_characters


@click.command("synth")
@click.option("--epsilon", type=float, default=0.1, help="The noise, from 0 to 0.5. Default: 0.1.")
@click.option("--rows", type=int, default=5000, help="Rows to simulate. Default: 5000.")
@click.option(
    "--task",
    type=click.Choice(["classifier", "proxy", "repair", "strategic", "audit"]),
    help="The job. Default: classifier, or one that suits the scenario.",
)
@click.option(
    "--scenario",
    type=click.Choice(["motor", "lending", "hiring"]),
    help="A simulated book of business, in place of the job's own example.",
)
@click.option(
    "--save-data",
    type=click.Path(path_type=Path),
    metavar="FILE.csv",
    help="Write the scenario's rows to this file, and run no job.",
)
@flags.fail_on_proxy_option
@flags.result_options
def command(
    epsilon: float,
    rows: int,
    task: str | None,
    scenario: str | None,
    save_data: Path | None,
    **flag_values: Any,
) -> None:
    """Run a job on simulated data whose answer is known.

    \b
    Examples:
      fairlab synth --epsilon 0.1
      fairlab synth --scenario motor --task repair
    """
    if scenario is None:
        if save_data is not None:
            raise InputError("--save-data needs a --scenario: motor, lending or hiring.")
        task = task or "classifier"
        flag_values["synthetic"] = {"epsilon": epsilon, "rows": rows}
        run_task(task, flag_values, f"synth {task} epsilon {epsilon:g}")
    elif save_data is None:
        from fairlab.simulation.scenarios import get_default_task

        task = task or get_default_task(scenario)
        flag_values["synthetic"] = {"scenario": scenario, "rows": rows}
        run_task(task, flag_values, f"synth {task} {scenario}")
    else:
        _write_scenario(scenario, rows, flag_values["seed"] or 0, save_data)


def _write_scenario(scenario: str, row_count: int, seed: int, path: Path) -> None:
    from fairlab.reporting.csv_writer import encode_frame
    from fairlab.reporting.managed_file import write_managed_file
    from fairlab.reporting.output_directory import translate_write_errors
    from fairlab.simulation.scenarios import generate_scenario
    from fairlab.spec.load import build_read_spec

    build_read_spec({"synthetic": {"rows": row_count}, "seed": seed})  # validates both
    content = encode_frame(generate_scenario(scenario, row_count, seed))
    with translate_write_errors(path):
        write_managed_file(content, path)
    message = f"Wrote {format_count(row_count, 'simulated row')} to {path}."
    click.echo(escape_control_characters(message))
