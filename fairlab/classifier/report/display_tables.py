"""The classifier's display tables."""

from typing import Any

import numpy as np

from fairlab.classifier.alternatives.frontier import FrontierMethod
from fairlab.classifier.criterion import MEASURES, PARITY_INDEX, SHORT_NAMES
from fairlab.classifier.report.columns import DIFFERENCE_COLUMNS
from fairlab.classifier.report.summary import ReportSummary, format_limits
from fairlab.reporting.numbers import EstimateCell, format_metric, format_weight
from fairlab.reporting.result import DisplayTable
from fairlab.stats.support import MIN_SUPPORT

_MAX_FRONTIER_ROWS = 25
_MAX_COEFFICIENT_ROWS = 120


def build_display_tables(summary: ReportSummary) -> list[DisplayTable]:
    """Return the display tables. Both error rates are shown, even if not in the objective."""
    measures = sorted({0, 1, *summary.measures})
    columns = {"accuracy": "Accuracy"} | {
        DIFFERENCE_COLUMNS[m]: f"{_format_heading(m)} diff." for m in measures
    }
    selection_columns = {"auc": "AUC", "selection_rate": "Selected", "impact_ratio": "Impact ratio"}
    if summary.runs[0].frontier:
        frontier_view = _build_alternatives_view(summary)
    else:
        frontier_view = _build_frontier_view(summary, columns | selection_columns)
    model_columns = selection_columns | columns
    if summary.experiment.ranking.min_impact_ratio is not None:
        model_columns.pop(DIFFERENCE_COLUMNS[PARITY_INDEX])
    return [
        _build_models_view(summary, model_columns),
        _build_intervals_view(summary, model_columns),
        _build_groups_view(summary, list(range(len(MEASURES)))),
        frontier_view,
        *([_build_coefficients_view(summary)] if summary.has_model else []),
    ]


def _build_models_view(summary: ReportSummary, columns: dict[str, str]) -> DisplayTable:
    run_count, criterion = len(summary.runs), summary.experiment.ranking.criterion
    run_description = f"mean of {run_count} runs" if run_count > 1 else "one run"
    difference_sum = " + ".join(
        f"{SHORT_NAMES[m]} diff." for m in np.flatnonzero(criterion.is_enabled)
    )
    selected = summary.selected_method if summary.has_model else None
    return DisplayTable(
        f"Models on {summary.split_name} rows ({run_description})",
        "The constant model decides the same for everyone, the baseline is plain logistic "
        f"regression, and the others narrow its differences. Selected is the share decided "
        f"{summary.selected_class}, and the impact ratio is the lowest group's share over the "
        "highest's. The false positive rate (FPR) is the "
        "share of actual negatives decided positive; the false negative rate (FNR), the reverse. "
        "A difference is the largest group's rate minus the smallest's. The objective is "
        f"error + {criterion.objective_weight:g} × ({difference_sum or 0}); lower is better.",
        ["Method", *columns.values(), "Objective"],
        [
            [f"{method} (selected)" if method == selected else method]
            + [format_metric(row[name]) for name in [*columns, "objective"]]
            for method, row in summary.method_metrics.items()
        ],
        show_in_terminal=True,
    )


def _build_intervals_view(summary: ReportSummary, columns: dict[str, str]) -> DisplayTable:
    return DisplayTable(
        "Confidence intervals",
        f"95% intervals for the {summary.split_name} rows of one run, averaged over the runs. The "
        "runs share rows, so more of them do not narrow the intervals.",
        ["Method", *columns.values()],
        [
            [method, *(_format_interval(row, name) for name in columns)]
            for method, row in summary.method_metrics.items()
        ],
    )


def _build_groups_view(summary: ReportSummary, measures: list[int]) -> DisplayTable:
    table, groups = summary.tables["groups"], summary.experiment.groups
    rows = table[table["method"].isin(["baseline", summary.selected_method])].to_dict("records")
    order = {label: index for index, label in enumerate(groups.labels)}
    footnote = (
        "" if table["compared"].all() else " A group marked * is too small for some comparison."
    )
    return DisplayTable(
        "Rates by group",
        f"On {summary.split_name} rows, with 95% intervals. Rates of fewer than "
        f"{MIN_SUPPORT} people are withheld.{footnote}",
        [groups.attribute, "Rows", "Method", *map(_format_heading, measures)],
        [
            [
                row["group"] if row["compared"] else f"{row['group']} *",
                f"under {MIN_SUPPORT}" if row["n"] < MIN_SUPPORT else f"{row['n']:,.0f}",
                row["method"],
                *(
                    "withheld"
                    if row["n_test"] < MIN_SUPPORT
                    else _format_interval(row, MEASURES[m])
                    for m in measures
                ),
            ]
            for row in sorted(rows, key=lambda row: order[row["group"]])
        ],
        text_columns=(2,),
    )


def _build_frontier_view(summary: ReportSummary, columns: dict[str, str]) -> DisplayTable:
    frontier = summary.tables["frontier"].to_dict("records")
    return DisplayTable(
        "Alternatives with smaller differences than the baseline",
        "Listed by their training rows: no other model was both more accurate and closer between "
        f"groups. The figures, and the accuracy given up, are on {summary.split_name} rows.",
        ["Method", "Weight", *columns.values(), "Accuracy cost"],
        [
            [row["method"], format_weight(row["weight"])]
            + [format_metric(row[name]) for name in [*columns, "accuracy_cost"]]
            for row in frontier[:: -(-len(frontier) // _MAX_FRONTIER_ROWS)]
        ],
    )


def _build_alternatives_view(summary: ReportSummary) -> DisplayTable:
    rows = []
    previous_dropped = ""
    for row in summary.tables["frontier"].to_dict("records"):
        match FrontierMethod(row["method"]):
            case FrontierMethod.DROPPED_INPUT:
                label = f"without {row['dropped']}"
            case FrontierMethod.ELIMINATION:
                names = row["dropped"].removeprefix(previous_dropped).removeprefix(", ")
                label = f"elimination, {'then ' if previous_dropped else ''}without {names}"
                previous_dropped = row["dropped"]
            case FrontierMethod.ALTERNATIVE:
                label = f"alternative for a ratio of {row['min_impact_ratio']:g}"
            case method:
                label = method.value
        rows.append(
            [
                label,
                _format_interval(row, "auc"),
                _format_interval(row, "impact_ratio"),
                format_metric(row["train_impact_ratio"]),
                format_metric(row["selection_rate"]),
                "yes" if row["within_baseline_interval"] else "no",
            ]
        )
    return DisplayTable(
        "Alternatives at this selection rate",
        f"On the {summary.split_name} rows of run 0, with 95% intervals. The last column says "
        "whether the AUC reaches the baseline's interval. To save an alternative, run again with "
        "its ratio as --min-impact-ratio.",
        ["Model", "AUC", "Impact ratio", "Training ratio", "Selected", "AUC within interval"],
        rows,
        text_columns=(5,),
    )


def _build_coefficients_view(summary: ReportSummary) -> DisplayTable:
    table = summary.tables["coefficients"]
    first_run = table[
        (table["run"] == 0) & table["method"].isin(["baseline", summary.selected_method])
    ]
    by_method = dict(list(first_run.groupby("method", sort=False)))
    saved = by_method[summary.selected_method]
    values = (
        method_rows["coefficient"].map("{:z.4g}".format) for method_rows in by_method.values()
    )
    rows = list(zip(saved["feature"], *values, strict=True))
    truncation_note = f" These are the first {_MAX_COEFFICIENT_ROWS} of {len(rows):,}."
    return DisplayTable(
        "Coefficients of the saved model",
        "The change in log odds for one unit of each prepared input, in run 0. The "
        f"{summary.selected_method} model decides positive above a probability of "
        f"{saved['threshold'].iloc[0]:.3f}."
        + (truncation_note if len(rows) > _MAX_COEFFICIENT_ROWS else ""),
        ["Input", *map(str, by_method)],
        rows[:_MAX_COEFFICIENT_ROWS],
    )


def _format_heading(measure: int) -> str:
    return SHORT_NAMES[measure][0].upper() + SHORT_NAMES[measure][1:]


def _format_interval(row: Any, name: str) -> str:
    if np.isnan(row[name]):
        return format_metric(row[name])
    return EstimateCell.from_parts(format_metric(row[name]), format_limits(row, name))
