"""The plot of AUC against impact ratio."""

from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from fairlab.classifier.alternatives.frontier import FrontierMethod
from fairlab.classifier.report.summary import ReportSummary
from fairlab.reporting.plot_style import COLORS, GRAY, add_legend_below
from fairlab.reporting.result import PlotDefinition

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STYLES: dict[FrontierMethod, dict[str, Any]] = {
    FrontierMethod.BASELINE: {"marker": "D", "mfc": "white", "mec": "k", "ms": 9, "zorder": 4},
    FrontierMethod.DROPPED_INPUT: {"marker": "x", "color": GRAY, "zorder": 5},
    FrontierMethod.ELIMINATION: {"marker": "s", "color": COLORS[1], "linestyle": "--"},
    FrontierMethod.ALTERNATIVE: {"marker": "o", "color": COLORS[0], "linestyle": "-"},
    FrontierMethod.INCUMBENT: {"marker": "^", "color": "k", "ms": 10, "zorder": 4},
}
_LABELS = {
    FrontierMethod.DROPPED_INPUT: "one input dropped",
    FrontierMethod.ELIMINATION: "backward elimination",
    FrontierMethod.ALTERNATIVE: "alternatives",
}


def build_alternatives_plot(summary: ReportSummary) -> PlotDefinition:
    runs = summary.tables["runs"]
    saved = runs[runs["selected"]].iloc[: int(summary.has_model)]
    required_ratio = summary.experiment.ranking.min_impact_ratio
    return PlotDefinition(
        "alternatives",
        "AUC against impact ratio",
        "Up and to the right is better. Models in the band have an AUC within the baseline's 95% "
        f"interval. All are on the {summary.split_name} rows of run 0, at one selection rate.",
        partial(_draw_alternatives, summary.tables["frontier"], saved, required_ratio),
        (8.0, 5.2),
    )


def _draw_alternatives(
    frontier: pd.DataFrame, saved: pd.DataFrame, required_ratio: float | None, figure: "Figure"
) -> None:
    axes = figure.subplots()
    baseline = frontier.iloc[0]
    band: dict[str, Any] = {"color": COLORS[3], "alpha": 0.2, "linewidth": 0}
    axes.axhspan(baseline["auc_low"], baseline["auc_high"], label="baseline's interval", **band)
    if required_ratio is not None:
        axes.axvline(required_ratio, color=GRAY, linestyle=":", label="required ratio")
    for method, style in _STYLES.items():
        rows = frontier[frontier["method"] == method]
        if len(rows):
            label = _LABELS.get(method, method.value)
            keywords: dict[str, Any] = {"linestyle": "", "label": label, **style}
            axes.plot(rows["impact_ratio"], rows["auc"], **keywords)
    if len(saved):
        star: dict[str, Any] = {"mfc": COLORS[4], "mec": "k", "ms": 15, "zorder": 6}
        axes.plot(saved["impact_ratio"], saved["auc"], "*", label="saved model", **star)
    axes.set(xlabel="Lowest impact ratio", ylabel="AUC")
    add_legend_below(figure, axes)
