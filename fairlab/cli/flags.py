"""Flags that commands share. A flag's value is named for the option key that it sets."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from fairlab.core.types import FamilyName

F = TypeVar("F", bound=Callable[..., Any])

_READ_KEYS = ("delimiter", "decimal", "encoding", "header_row", "sheet", "no_totals")
_MULTI_VALUE_FLAGS = ("--protected", "--group-probabilities", "--contributions")


class MultiValueCommand(click.Command):
    """Lets `--protected sex race` stand for `--protected sex --protected race`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        expanded: list[str] = []
        for word in args:
            if len(expanded) > 1 and expanded[-2] in _MULTI_VALUE_FLAGS and word[:1] != "-":
                expanded.append(expanded[-2])
            expanded.append(word)
        return super().parse_args(ctx, expanded)


def _combine_options(*flags: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply_options(command: F) -> F:
        for flag in reversed(flags):
            command = flag(command)
        return command

    return apply_options


def columns_option(*names: str, help: str, required: bool = False) -> Callable[[F], F]:
    return click.option(*names, metavar="A,B", multiple=True, required=required, help=help)


def switch_option(*names: str, help: str) -> Callable[[F], F]:
    """Return a flag that sets its key only if it is given."""
    return click.option(*names, is_flag=True, default=None, help=help)


def _parse_bins(text: str) -> dict[str, Any]:
    name, _, edges = text.rpartition("=")
    try:
        return {"header": name, "bins": [float(edge) for edge in edges.split(",")]}
    except ValueError:
        raise click.BadParameter(
            f"{text!r} is not a column and its edges, as in age=25,60."
        ) from None


def data_option(*, required: bool = True) -> Callable[[F], F]:
    text = "A CSV, Excel, Parquet, Stata, SPSS or SAS file, a directory or pattern, or - (stdin)."
    return click.option("--data", "file", metavar="FILE", required=required, help=text)


def protected_option(*, required: bool = True) -> Callable[[F], F]:
    text = "The protected column, or several."
    return click.option(
        "--protected", metavar="COL...", multiple=True, required=required, help=text
    )


def target_option(default: str = "the last column") -> Callable[[F], F]:
    return click.option("--target", "tag", metavar="COL", help=f"The outcome. Default: {default}.")


positive_option = click.option("--positive", metavar="VALUE", help="The target's positive value.")
fail_on_proxy_option = click.option(
    "--fail-on-proxy", is_flag=True, help="Exit with 3 if a proxy is found or not ruled out."
)
group_options = _combine_options(
    protected_option(required=False),
    click.option(
        "--group-probabilities",
        metavar="COL...",
        multiple=True,
        help="In place of --protected: a column of probabilities for each group.",
    ),
)
exposure_option = click.option(
    "--exposure", metavar="COL", help="Exposure, such as years on risk. The target is a total."
)
family_options = _combine_options(
    click.option(
        "--family",
        type=click.Choice(get_args(FamilyName)),
        help="The distribution of the target. Default: gaussian.",
    ),
    click.option("--tweedie-power", type=float, help="Between 1 and 2. Default: 1.5."),
    exposure_option,
)
quiet_option = click.option("--quiet", is_flag=True, help="Show no progress and no notes.")
jobs_option = click.option("--jobs", type=int, metavar="N", help="Cores to use. Default: all.")
scheduler_option = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")

read_options = _combine_options(
    click.option("--delimiter", metavar="CHAR", help="The character between cells, or `tab`."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--encoding", metavar="NAME", help="The text encoding, such as cp1250."),
    click.option("--header-row", type=int, metavar="LINE", help="The line of the column names."),
    switch_option("--no-header", help="There are no names: call the columns column1, column2, ..."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    switch_option("--no-totals", help="No row is a total of others, even if it equals their sum."),
    click.option(
        "--missing-value",
        "missing_values",
        metavar="[COL=]TEXT",
        multiple=True,
        help="A cell that means missing, such as -999 or age=-999. May be repeated.",
    ),
)

table_options = _combine_options(
    columns_option(
        "--features", "data_headers", help="The inputs. Default: all columns that can be."
    ),
    columns_option("--drop", help="Columns to leave out of the inputs."),
    click.option("--sample-weight", metavar="COL", help="A column of weights for the rows."),
    click.option(
        "--weight-type",
        type=click.Choice(["sampling", "frequency"]),
        help="With frequency, a weight of 2 is two rows. Default: sampling.",
    ),
    columns_option("--categorical", help="Columns of labels, though they look like numbers."),
    columns_option("--numeric", help="Columns of quantities, though they look like codes."),
    click.option(
        "--bins",
        "headers_operation",
        metavar="COL=EDGES",
        multiple=True,
        callback=lambda _, __, values: tuple(map(_parse_bins, values)),
        help="Cut a column into groups, as in age=25,60. May be repeated.",
    ),
    click.option(
        "--missing",
        type=click.Choice(["fill", "drop", "error"]),
        help="What a missing input leads to. Default: fill.",
    ),
    read_options,
)

result_options = _combine_options(
    click.option(
        "--out",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="The results directory. Default: a new one under results/.",
    ),
    click.option("--seed", type=int, metavar="N", help="Seeds splits and simulations. Default: 0."),
    jobs_option,
    scheduler_option,
    quiet_option,
)


def convert_to_options(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that the parsed `flags` set."""
    from fairlab.spec.load import COLUMN_LIST_KEYS, build_file_option, convert_to_json

    options = {key: value for key, value in flags.items() if value is not None and value != ()}
    for key in options.keys() & {*COLUMN_LIST_KEYS, "verified"}:
        names = (name.strip() for value in options[key] for name in value.split(","))
        options[key] = [name for name in names if name]
    if "file" in options:
        options |= build_file_option(options["file"])
    if options.pop("no_header", False):
        options["header_row"] = 0
    if options.get("delimiter") in ("tab", "\\t"):
        options["delimiter"] = "\t"
    if read := {key: options.pop(key) for key in _READ_KEYS if key in options}:
        options["read"] = read
    if verified := options.pop("verified", ()):
        options["manipulation"] = {name: {"verified": True} for name in verified}
    return dict(convert_to_json(options))
