"""The formatted tables shown in the terminal and the HTML report."""

from collections.abc import Iterator
from math import isnan

import pandas as pd

from fairlab.reporting.numbers import UNDEFINED_TEXT, format_number, format_percent
from fairlab.reporting.plot_style import truncate_label
from fairlab.reporting.result import DisplayTable
from fairlab.strategic.analysis.results import COST_FACTORS, SAVED_MODEL, StrategicAnalysis
from fairlab.strategic.fitting.models import MODEL_NAMES
from fairlab.strategic.report.csv_tables import ResultTables
from fairlab.strategic.report.formatting import ReportFormatter

_MAX_TERMINAL_ROWS = 12
_MAX_REPORT_ROWS = 100


def build_display_tables(analysis: StrategicAnalysis, tables: ResultTables) -> list[DisplayTable]:
    formatter = ReportFormatter(analysis)
    is_misreported = any(entry.share for entry in analysis.misreports["vanilla"])
    return [
        _build_model_table(analysis, formatter),
        *([_build_input_table(tables, formatter)] if is_misreported else []),
        *(_build_group_tables(tables["groups"], formatter) if "groups" in tables else []),
        _build_sensitivity_table(analysis, formatter),
        _build_coefficient_table(tables["coefficients"], formatter),
        _build_cost_table(tables["costs"], analysis.market.is_euclidean),
    ]


def _build_model_table(analysis: StrategicAnalysis, formatter: ReportFormatter) -> DisplayTable:
    terms = formatter.terms
    return DisplayTable(
        f"The four models, on {formatter.evaluation_rows}",
        f"{formatter.error_label} is the {formatter.error_name}, on true and on reported inputs. "
        f"The other columns compare with the {formatter.baseline}'s {terms.quote} on true inputs: "
        "the root mean squared "
        f"difference, the mean difference in the customers' favour ({terms.revenue_lost.lower()}), "
        f"and the mean difference against a truthful customer ({terms.surcharge.lower()}).",
        (
            "Model",
            f"{formatter.error_label}, true",
            f"{formatter.error_label}, reported",
            f"RMS {terms.quote} change",
            terms.revenue_lost,
            terms.surcharge,
        ),
        [
            (
                name,
                formatter.format_error(outcome.deviance_truthful),
                formatter.format_error(outcome.deviance_strategic),
                formatter.format_rms(outcome.regret),
                *map(formatter.format_amount, (outcome.revenue_lost, outcome.honest_extra)),
            )
            for name, outcome in analysis.outcomes.items()
        ],
        show_in_terminal=True,
    )


def _build_input_table(tables: ResultTables, formatter: ReportFormatter) -> DisplayTable:
    terms = formatter.terms
    misreports = tables["misreports"].query("model == 'vanilla'")
    misreports = misreports.sort_values("revenue_lost", ascending=False, kind="stable")
    savings = tables["verification"].set_index(["model", "feature"]).to_dict("index")

    def format_saving(model_name: str, feature: str, column: str) -> str:
        if (saving := savings.get((model_name, feature))) is None:
            return UNDEFINED_TEXT
        return (
            "still no limit" if isnan(saving[column]) else formatter.format_amount(saving[column])
        )

    rows = [
        (
            truncate_label(record["feature"], 24),
            format_percent(record["share_misreporting"]),
            f"to {truncate_label(record['reported_level'], 12)}"
            if record["reported_level"]
            else format_number(record["mean_change"], signed=True),
            formatter.format_amount(record["revenue_lost"]),
            format_saving("vanilla", record["feature"], "revenue_saved"),
            format_saving(SAVED_MODEL, record["feature"], "honest_extra_saved"),
        )
        for record in misreports.head(_MAX_TERMINAL_ROWS).to_dict("records")
    ]
    return DisplayTable(
        f"Misreporting under the {formatter.baseline}, and the effect of verifying each input"
        + _format_truncation(len(rows), len(misreports), "misreports"),
        "The mean change is in the input's own units, among those who misreport it. Amounts are "
        f"{formatter.amount_basis}. The last two columns are the effect of verifying that input "
        "alone: under "
        f"the {formatter.baseline}, and for truthful customers once the {SAVED_MODEL} model is "
        "refitted.",
        (
            "Input",
            "Misreported by",
            "Mean change",
            terms.revenue_lost,
            terms.revenue_recovered,
            terms.surcharge_saved,
        ),
        rows,
        show_in_terminal=True,
    )


def _build_group_tables(groups: pd.DataFrame, formatter: ReportFormatter) -> Iterator[DisplayTable]:
    terms = formatter.terms
    for attribute, table in groups[groups["model"] == SAVED_MODEL].groupby("protected", sort=False):
        shown = table.nlargest(2 * _MAX_TERMINAL_ROWS, "n").sort_index()
        yield DisplayTable(
            f"Truthful customers under the {SAVED_MODEL} model, in all rows, by {attribute}"
            + _format_truncation(len(shown), len(table), "groups"),
            f"Means over all the rows used: the ordinary {terms.quote}, and how far the "
            f"{SAVED_MODEL} model moves it against a customer who reports truthfully.",
            ("Group", "n", f"Ordinary {terms.quote}", terms.surcharge, f"Share of {terms.quote}"),
            [
                (
                    truncate_label(label, 40),
                    format_number(size),
                    formatter.format_amount(quote),
                    formatter.format_amount(surcharge),
                    f"{surcharge / quote:z.1%}"
                    if quote > 0.01 * formatter.analysis.amount_scale
                    else UNDEFINED_TEXT,
                )
                for label, size, quote, surcharge in shown[
                    ["group", "n", "ordinary_quote", "honest_extra"]
                ].itertuples(index=False)
            ],
            show_in_terminal=True,
        )


def _build_sensitivity_table(
    analysis: StrategicAnalysis, formatter: ReportFormatter
) -> DisplayTable:
    factors = COST_FACTORS[::2]
    return DisplayTable(
        f"{formatter.error_label} if the true costs of misreporting are a multiple of those "
        "assumed",
        f"The {formatter.error_name} on reported inputs. The models are not refitted.",
        ("Model", *(f"{factor:g}×" for factor in factors)),
        [
            (name, *(formatter.format_error(outcomes[f].deviance_strategic) for f in factors))
            for name, outcomes in analysis.sensitivity.items()
        ],
        show_in_terminal=bool(analysis.market.inputs and analysis.market.share),
    )


def _build_coefficient_table(table: pd.DataFrame, formatter: ReportFormatter) -> DisplayTable:
    values = table["coefficient"].to_numpy().reshape(len(MODEL_NAMES), -1).T
    rows = [
        (name, *map(format_number, row))
        for name, row in zip(table["feature"], values, strict=False)
    ]
    analysis = formatter.analysis
    score = "logarithm of the quote" if analysis.is_log_link else formatter.terms.quote
    centring = " The levels of a category are measured from their average."
    if analysis.has_tariff:
        centring = " vanilla is the given model."
    shown = rows[:-1][:_MAX_REPORT_ROWS] + rows[-1:]  # the intercept is last
    return DisplayTable(
        "Coefficients" + _format_truncation(len(shown), len(rows), "coefficients"),
        f"The change in the {score} for one unit of each reported input.{centring}",
        ("Input", *MODEL_NAMES),
        shown,
    )


def _build_cost_table(table: pd.DataFrame, is_euclidean: bool) -> DisplayTable:
    rows = []
    for name, is_verified, cost, switch_cost, lower, upper, is_integer in table.itertuples(
        index=False
    ):
        bounds = [
            f"{prefix} {bound:g}"
            for prefix, bound in (("from", lower), ("up to", upper))
            if not isnan(bound)
        ]
        if is_verified:
            rows.append((name, "verified", ""))
        elif isnan(cost):
            rows.append((name, format_number(switch_cost), "any other level"))
        else:
            rows.append(
                (
                    name,
                    format_number(cost),
                    " ".join(["whole numbers" if is_integer else "any", *bounds]),
                )
            )
    growth = "in proportion to" if is_euclidean else "as the square of"
    return DisplayTable(
        "Assumed costs of misreporting" + _format_truncation(_MAX_REPORT_ROWS, len(rows), "costs"),
        "What it costs a customer, in the target's units, to switch a level or to change a number "
        f"by one unit. The cost of a number grows {growth} the change.",
        ("Input", "Cost", "Reportable values"),
        rows[:_MAX_REPORT_ROWS],
        text_columns=(2,),
    )


def _format_truncation(shown_count: int, row_count: int, table_name: str) -> str:
    return (
        f" ({shown_count} of {row_count:,}; all in {table_name}.csv)"
        if shown_count < row_count
        else ""
    )
