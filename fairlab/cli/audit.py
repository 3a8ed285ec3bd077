"""`fairlab audit`."""

from typing import Any

import click

from fairlab.cli import flags
from fairlab.cli.execute import run_task


def _parse_threshold(text: str | None) -> float | str | None:
    if text is None or text == "median":
        return text
    try:
        return float(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither a number nor median.") from None


@click.command("audit", cls=flags.MultiValueCommand)
@flags.data_option()
@flags.group_options
@click.option(
    "--prediction", metavar="COL", required=True, help="The decisions, scores or amounts."
)
@flags.target_option("none, and no error rates")
@flags.positive_option
@click.option(
    "--selected",
    metavar="VALUE",
    multiple=True,
    help="A decision that counts as selected. May be repeated.",
)
@click.option(
    "--threshold",
    metavar="NUMBER|median",
    callback=lambda _, __, text: _parse_threshold(text),
    help="Select scores from this value up, or strictly above their median.",
)
@click.option("--selection-rate", type=float, metavar="Q", help="Select this share of the rows.")
@click.option(
    "--select-scores",
    type=click.Choice(["high", "low"]),
    help="Which scores are selected, or favourable. Default: high; asked for if a risk.",
)
@click.option(
    "--reference",
    metavar="[COL=]GROUP",
    multiple=True,
    help="The group to compare with. Default: the most favoured. May be repeated.",
)
@click.option("--by", metavar="COL", help="Also audit within each job, product or branch.")
@flags.columns_option("--control", help="Also give the gap that remains after these columns.")
@flags.switch_option("--log-outcome", help="Give gaps in percent, as for pay.")
@click.option("--preset", type=click.Choice(["nyc-ll144"]), help="Add these tables.")
@flags.exposure_option
@click.option("--confidence", type=float, help="The coverage of the intervals. Default: 0.95.")
@click.option("--min-group-size", type=int, help="Smaller groups are named as such. Default: 30.")
@flags.table_options
@flags.result_options
def command(**flag_values: Any) -> None:
    """Measure any model's decisions or scores by group.

    \b
    Examples:
      fairlab audit --data compas-scores-two-years.csv --protected race sex \\
          --prediction decile_score --threshold 5 --target two_year_recid
      fairlab audit --data pay.csv --protected sex --prediction salary \\
          --log-outcome --control grade,tenure
    """
    run_task("audit", flag_values)
