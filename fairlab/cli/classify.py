"""`fairlab classify`."""

from typing import Any

import click

from fairlab.cli import flags
from fairlab.cli.execute import run_task


@click.command("classify", cls=flags.MultiValueCommand)
@flags.data_option()
@flags.group_options
@flags.target_option()
@flags.positive_option
@click.option("--selected", metavar="VALUE", help="The favourable class. Default: the positive.")
@click.option(
    "--selection-rate",
    type=float,
    metavar="Q",
    help="The share that every model selects. Default: that class's share of the training rows.",
)
@click.option(
    "--threshold", type=float, metavar="P", help="Or decide positive above this probability."
)
@click.option(
    "--min-impact-ratio",
    type=float,
    metavar="R",
    help="Choose the most accurate model whose lowest impact ratio reaches this.",
)
@flags.switch_option("--keep-signs", help="Keep each numeric input's direction in the baseline.")
@click.option("--incumbent", metavar="COL", help="The current model's scores, to compare with.")
@click.option("--fp/--no-fp", default=None, help="Narrow false positive rates. Default: yes.")
@click.option("--fn/--no-fn", default=None, help="Narrow false negative rates. Default: yes.")
@flags.switch_option("--parity", help="Narrow selection rates too (demographic parity).")
@flags.switch_option("--use-protected", help="Make the protected columns inputs of the model.")
@click.option(
    "--max-difference",
    type=float,
    help="Choose the most accurate model whose differences stay under this limit.",
)
@click.option("--objective-weight", type=float, help="Cost of differences per error. Default: 1.")
@click.option("--test-size", type=float, help="The share of rows held out. Default: 0.3.")
@click.option("--runs", "num_of_runs", type=int, help="Training and test splits. Default: 5.")
@click.option("--min-group-size", type=int, help="The smallest group to compare. Default: 30.")
@flags.table_options
@flags.result_options
def command(**options: Any) -> None:
    """Train a logistic model whose error rates are close across groups.

    \b
    Examples:
      fairlab classify --data adult.csv --protected sex --max-difference 0.05
      fairlab classify --data adult.csv --protected sex --selection-rate 0.25 \\
          --min-impact-ratio 0.8 --keep-signs
    """
    run_task("classifier", options)
