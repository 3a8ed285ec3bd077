"""The classifier's plots, drawn from the result tables."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairlab.classifier.criterion import LONG_NAMES, MEASURES, SHORT_NAMES
from fairlab.classifier.report.alternatives_plot import build_alternatives_plot
from fairlab.classifier.report.columns import COLUMN_STEMS
from fairlab.classifier.report.csv_tables import average_path_over_runs
from fairlab.classifier.report.summary import ReportSummary
from fairlab.classifier.selection import PENALTIES
from fairlab.core.arrays import Floats
from fairlab.reporting.numbers import format_weight
from fairlab.reporting.plot_style import (
    COLORS,
    GRAY,
    add_legend_below,
    get_series_style,
    truncate_label,
)
from fairlab.reporting.result import PlotDefinition

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_TICKS = 6
_MAX_PLOTTED_GROUPS = 40
_MAX_PANELS = 8
_LABEL_BOX = {"color": "white", "pad": 1}


def build_plots(summary: ReportSummary) -> list[PlotDefinition]:
    """Return the alternatives, trade-off, group and sweep plots."""
    tables, measures, split_name = summary.tables, summary.measures, summary.split_name
    attribute, is_linear_grid = (
        summary.experiment.groups.attribute,
        not summary.experiment.plan.weights_are_per_row,
    )
    groups = tables["groups"]
    plotted_groups = groups.drop_duplicates("group").nlargest(_MAX_PLOTTED_GROUPS, "n")["group"]
    is_truncated = len(plotted_groups) < groups["group"].nunique()
    return [
        *([build_alternatives_plot(summary)] if summary.runs[0].frontier else []),
        PlotDefinition(
            "tradeoff",
            "Accuracy against the differences between groups",
            f"Up and to the left is better. Lines follow each penalty as its weight grows, and "
            f"large marks are the models chosen. All are means over the runs, on {split_name} "
            "rows.",
            partial(_draw_tradeoff, tables["sweep"], tables["summary"], measures, split_name),
        ),
        PlotDefinition(
            "groups",
            "Rates by group, before and after",
            "The closer the marks of one kind lie to one vertical line, the smaller the "
            "difference. Bars are 95% intervals."
            + ("" if groups["compared"].all() else " A group marked * is too small to compare.")
            + (
                f" Only the {_MAX_PLOTTED_GROUPS} largest groups are drawn." if is_truncated else ""
            ),
            partial(
                _draw_group_rates,
                groups[groups["group"].isin(plotted_groups)],
                attribute,
                measures,
                summary.selected_method,
            ),
            (9.0, 1.7 + 0.4 * len(plotted_groups)),
        ),
        PlotDefinition(
            "sweep",
            "Effect of the penalty weight",
            f"Lines are means over the runs on {split_name} rows, and bands span the runs. A "
            "dotted line marks the weight that a run chose. The relaxed differences are what the "
            "penalty acts on: differences in mean score, squared on the right.",
            partial(_draw_sweep, tables["sweep"], measures, is_linear_grid),
            (8.5, 7.0),
        ),
    ]


def build_boundary_plot(
    points: pd.DataFrame, sweep_table: pd.DataFrame, coefficients: Floats
) -> PlotDefinition:
    """`points` has two inputs, then the class. `coefficients` align with `sweep_table`."""
    steps = np.unique(sweep_table["step"])
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, _MAX_PANELS).round().astype(int))]
    panel_row_count = -(-len(steps) // 4)
    return PlotDefinition(
        "boundaries",
        "The decision boundary at each weight",
        "Rows on the side that the arrow points to are decided positive. Each disc's area is its "
        "number of rows, and the figure beside it is the share of them that are positive. An "
        "upright boundary decides by the protected input alone; a level one ignores it.",
        partial(_draw_boundary_panels, points, sweep_table, coefficients, steps),
        (10.0, 0.6 + 2.7 * panel_row_count),
    )


def _draw_tradeoff(
    sweep_table: pd.DataFrame,
    summary: pd.DataFrame,
    measures: list[int],
    split_name: str,
    figure: "Figure",
) -> None:
    axes, means = figure.subplots(), average_path_over_runs(sweep_table)
    names = [f"{COLUMN_STEMS[m]}_diff" for m in measures]
    for index, penalty in enumerate(PENALTIES):
        subset = means[means["penalty"] == penalty]
        total = subset[[f"test_{name}" for name in names]].sum(axis=1)
        style: dict[str, Any] = get_series_style(index) | {"markersize": 3, "linewidth": 1.2}
        axes.plot(total, subset["test_accuracy"], label=f"{penalty}, by weight", **style)
    markers = {
        "abs": ("o", COLORS[0]),
        "squared": ("s", COLORS[1]),
        "baseline": ("D", "white"),
        "refined": ("*", COLORS[4]),
        "alternative": ("*", COLORS[4]),
        "constant": ("X", GRAY),
        "random": ("P", "white"),
    }
    for method, (marker, color) in markers.items():
        subset = summary[summary["method"] == method]
        if len(subset):
            size = 15 if marker == "*" else 9
            total = subset[names].sum(axis=1)
            axes.plot(total, subset["accuracy"], marker, mfc=color, mec="k", ms=size, label=method)
    axis_label = " + ".join(f"{SHORT_NAMES[m]} difference" for m in measures)
    axes.set(xlabel=axis_label[0].upper() + axis_label[1:], ylabel=f"Accuracy on {split_name} rows")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")


def _draw_group_rates(
    groups: pd.DataFrame, attribute: str, measures: list[int], selected: str, figure: "Figure"
) -> None:
    panels = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    styles = {
        "baseline": (-0.14, "D", GRAY, "white"),
        selected: (0.14, "o", COLORS[0], COLORS[0]),
    }
    for axes, measure in zip(panels, measures, strict=True):
        for method, (offset, marker, color, face) in styles.items():
            subset, name = groups[groups["method"] == method], MEASURES[measure]
            positions = np.arange(len(subset)) + offset
            axes.hlines(
                positions, subset[f"{name}_low"], subset[f"{name}_high"], color, linewidth=1.2
            )
            axes.plot(subset[name], positions, marker, color=color, mfc=face, label=method)
        axes.set_xlabel(LONG_NAMES[measure].capitalize())
        axes.locator_params(axis="x", nbins=5)
    unique_groups = groups.drop_duplicates("group")
    labels = [
        truncate_label(g) if c else f"{truncate_label(g)} *"
        for g, c in zip(unique_groups["group"], unique_groups["compared"], strict=True)
    ]
    panels[0].set_yticks(range(len(labels)), labels)
    panels[0].set_ylabel(truncate_label(attribute))
    panels[0].set_ylim(len(labels) - 0.5, -0.5)
    add_legend_below(figure, panels[0])


def _draw_sweep(
    sweep_table: pd.DataFrame, measures: list[int], is_linear_grid: bool, figure: "Figure"
) -> None:
    # The layout is fixed, since fitting one to six panels takes longer than drawing them.
    figure.set_layout_engine("none")
    margins = {"left": 0.1, "right": 0.98, "top": 0.95, "bottom": 0.14, "wspace": 0.2}
    grid = figure.subplots(3, 2, sharex=True, gridspec_kw=margins)
    for (top, middle, bottom), penalty in zip(grid.T, PENALTIES, strict=True):
        subset = sweep_table[(sweep_table["penalty"] == penalty) & sweep_table["converged"]]
        if subset.empty:
            continue
        by_step = subset.groupby("step")
        _draw_range_band(top, by_step["test_accuracy"], {"color": "black", "marker": "."})
        for measure in measures:
            style = get_series_style(measure) | {"label": SHORT_NAMES[measure], "markersize": 3.5}
            _draw_range_band(middle, by_step[f"test_{COLUMN_STEMS[measure]}_diff"], style)
            _draw_range_band(bottom, by_step[f"test_{COLUMN_STEMS[measure]}_relaxed"], style)
        for axes in (top, middle, bottom):
            chosen = subset.loc[subset["chosen"], "step"].unique()
            span = {"transform": axes.get_xaxis_transform(), "label": "weight chosen"}
            axes.vlines(chosen, 0, 1, GRAY, "dotted", **span)
            axes.locator_params(axis="y", nbins=4)
        weights = by_step["weight"].mean()
        ticks = weights.iloc[:: -(-len(weights) // _MAX_TICKS)]
        bottom.set_xticks(ticks.index, [format_weight(weight) for weight in ticks])
        bottom.set_xlabel("Weight" if is_linear_grid else "Weight (0, then log scale)")
        top.set_title(f"Penalty: {penalty}", y=1.0)
    labels = ("Accuracy", "Difference in rate", "Relaxed difference")
    for axes, label in zip(grid[:, 0], labels, strict=True):
        axes.set_ylabel(label)
    for left, right in grid[:2]:
        limits = (*left.get_ylim(), *right.get_ylim())
        for axes in (left, right):
            axes.set_ylim(min(limits), max(limits))
    figure.legend(*grid[1, 0].get_legend_handles_labels(), loc="lower center", ncols=4)


def _draw_range_band(axes: "Axes", values: Any, style: dict[str, Any]) -> None:
    mean = values.mean()
    axes.fill_between(
        mean.index, values.min(), values.max(), color=style["color"], alpha=0.17, lw=0
    )
    axes.plot(mean.index, mean, markevery=max(1, len(mean) // 20), **style)


def _draw_boundary_panels(
    points: pd.DataFrame,
    sweep_table: pd.DataFrame,
    coefficients: Floats,
    steps: Any,
    figure: "Figure",
) -> None:
    x_column, y_column, target = points.columns
    corners = points.groupby([x_column, y_column], as_index=False)[target].agg(["mean", "size"])
    shape = (-(-len(steps) // 4), min(len(steps), 4))
    panels = figure.subplots(*shape, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, step in zip(panels, steps, strict=False):
        area = 900 * corners["size"] / corners["size"].sum()
        axes.scatter(corners[x_column], corners[y_column], area, "#D9D9D9", edgecolors=GRAY)
        for x, y, positive_rate in corners[[x_column, y_column, "mean"]].to_numpy():
            label_y = y + np.copysign(0.27, y - 0.5)
            axes.text(x, label_y, f"{positive_rate:.0%}", ha="center", va="center", bbox=_LABEL_BOX)
        for row in np.flatnonzero(sweep_table["step"] == step):
            _draw_boundary(
                axes, coefficients[row], PENALTIES.index(sweep_table["penalty"].iloc[row])
            )
        weight = format_weight(sweep_table.loc[sweep_table["step"] == step, "weight"].iloc[0])
        axes.set_title(f"Weight {weight}", y=1.0)
        axes.set(xlim=(-0.4, 1.4), ylim=(-0.4, 1.4), xticks=(0, 1), yticks=(0, 1))
        axes.set_xlabel(f"{x_column} (protected)")
    for axes in panels[len(steps) :]:
        axes.remove()
    panels[0].set_ylabel(y_column)
    add_legend_below(figure, panels[0])


def _draw_boundary(axes: "Axes", coefficients: Floats, index: int) -> None:
    """Draw the line `coefficients · (x, y, 1) = 0`, with an arrow to its positive side."""
    length = float(np.hypot(*coefficients[:2]))
    if length < 1e-9:
        return
    normal = coefficients[:2] / length
    tangent = np.array([-normal[1], normal[0]])
    anchor = 0.5 - normal * (coefficients[:2].sum() / 2 + coefficients[2]) / length
    style: dict[str, Any] = get_series_style(index) | {"marker": "", "label": PENALTIES[index]}
    axes.plot(*(anchor + np.outer([-3, 3], tangent)).T, **style)
    tail = anchor + (0.24 * index - 0.12) * tangent
    arrow = {"arrowstyle": "->", "color": style["color"], "shrinkA": 0}
    axes.annotate("", tuple(tail + 0.2 * normal), tuple(tail), arrowprops=arrow)
