"""`fairlab strategic`."""

from typing import Any

import click

from fairlab.cli import flags
from fairlab.cli.execute import run_task


@click.command("strategic", cls=flags.MultiValueCommand)
@flags.data_option()
@flags.target_option()
@flags.protected_option(required=False)
@flags.family_options
@click.option(
    "--model",
    metavar="FILE",
    help="An existing tariff to measure: a model.json or a coefficient table. Default: fit one.",
)
@click.option(
    "--cost",
    type=click.Choice(["squared", "euclidean"]),
    help="The form of the cost of misreporting. Default: squared.",
)
@click.option(
    "--cost-scale",
    type=float,
    help="Moving an input by a standard deviation costs this many of the target's. Default: 1.",
)
@click.option("--unit-cost", type=float, help="One cost for every input, in its raw units.")
@click.option("--share", type=float, help="The share of people who misreport. Default: 1.")
@click.option(
    "--prize",
    type=click.Choice(["low", "high"]),
    help="Whether people want a low score (the default) or a high one.",
)
@flags.columns_option("--verified", help="Inputs that cannot be misreported.")
@click.option("--test-size", type=float, help="The share of rows held out. Default: 0.3.")
@click.option("--rounds", type=int, help="Rounds of publish, respond and refit. Default: 10.")
@flags.table_options
@flags.result_options
def command(**flag_values: Any) -> None:
    """Fit a regression that stays right when people misreport.

    \b
    Examples:
      fairlab strategic --data insurance.csv --target expenses --verified age --share 0.5
      fairlab strategic --data motor.csv --target claims --family poisson --exposure years
    """
    run_task("strategic", flag_values)
