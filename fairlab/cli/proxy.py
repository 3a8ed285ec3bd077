"""`fairlab proxy`."""

from typing import Any

import click

from fairlab.cli import flags
from fairlab.cli.execute import run_task


@click.command("proxy", cls=flags.MultiValueCommand)
@flags.data_option()
@flags.group_options
@flags.target_option()
@flags.positive_option
@flags.family_options
@click.option(
    "--model",
    metavar="FILE",
    help="A model.json, a table of coefficients, a scorecard, or a LightGBM or XGBoost model. "
    "Default: fit the target.",
)
@click.option(
    "--contributions",
    metavar="COL...",
    multiple=True,
    help="In place of --model: columns of per-row terms that sum to the score.",
)
@click.option(
    "--epsilon",
    type=float,
    multiple=True,
    help="The association that makes a proxy. May be repeated. Default: 0.05, lowered for "
    "a small group, and the curve.",
)
@click.option("--delta", type=float, help="The influence that makes a proxy. Default: 0.05.")
@click.option(
    "--direction",
    type=click.Choice(["both", "pos", "neg"]),
    help="Components that rise with the attribute, fall with it, or both (the default).",
)
@click.option("--method", type=click.Choice(["exact", "approx"]), help="Default: exact.")
@flags.columns_option("--exempt", help="Inputs that a business need justifies.")
@click.option("--exempt-tolerance", type=float, help="The association they may add. Default: 0.05.")
@click.option(
    "--time-limit",
    type=float,
    metavar="SECONDS",
    help="Narrow the bounds for up to this long. Default: settle the verdicts, within 60.",
)
@flags.fail_on_proxy_option
@flags.table_options
@flags.result_options
def command(**flag_values: Any) -> None:
    """Find the strongest proxy in a model, or prove there is none.

    \b
    Examples:
      fairlab proxy --data adult.csv --protected sex
      fairlab proxy --data motor.csv --protected sex --target claims \\
          --family poisson --exposure years
    """
    run_task("proxy", flag_values)
