"""`fairlab repair`."""

from typing import Any

import click

from fairlab.cli import flags
from fairlab.cli.execute import run_task
from fairlab.core.errors import InputError


@click.command("repair", cls=flags.MultiValueCommand)
@flags.data_option()
@flags.group_options
@flags.target_option("the last column, or none with --model")
@flags.positive_option
@flags.family_options
@click.option(
    "--model",
    metavar="FILE",
    help="Your linear model, GLM or scorecard. Without --target, the repair stays close to its "
    "scores. Default: fit one.",
)
@click.option("--contributions", multiple=True, hidden=True)
@click.option(
    "--epsilon",
    type=float,
    multiple=True,
    help="The association that makes a proxy. Default: 0.05, lowered for a small group.",
)
@click.option("--delta", type=float, help="The influence that makes a proxy. Default: 0.05.")
@flags.columns_option("--exempt", help="Inputs that a business need justifies.")
@click.option("--exempt-tolerance", type=float, help="The association they may add. Default: 0.05.")
@click.option(
    "--margin", type=float, help="Standard errors to stay below the thresholds. Default: 2."
)
@click.option(
    "--method",
    type=click.Choice(["proxy-free", "discrimination-free"]),
    help="The model to save. Default: proxy-free.",
)
@flags.switch_option("--keep-signs", help="No coefficient may change sign from the original's.")
@click.option("--test-size", type=float, help="The share of rows held out. Default: 0.3.")
@click.option("--time-limit", type=float, metavar="SECONDS", help="For each exact search.")
@flags.fail_on_proxy_option
@flags.table_options
@flags.result_options
def command(contributions: tuple[str, ...], **flag_values: Any) -> None:
    """Refit a linear model so that it provably has no proxy.

    \b
    Example:
      fairlab repair --data adult.csv --protected sex
    """
    if contributions:
        raise InputError(
            "--contributions has no coefficients to repair. Give a linear model, a GLM or a "
            "scorecard with --model, or leave both out to fit a model."
        )
    run_task("repair", flag_values)
