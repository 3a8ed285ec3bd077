"""The plots. Each drawing function takes plain arrays, so that it can be pickled."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.glm.links import Link
from fairlab.repair.analysis import RepairAnalysis
from fairlab.repair.candidates import ModelName
from fairlab.repair.report.csv_tables import get_coefficients_by_column
from fairlab.repair.report.formatting import (
    MODEL_LABELS,
    get_metric_label,
    get_prediction_label,
    get_split_label,
)
from fairlab.reporting.plot_style import COLORS, GRAY, add_legend_below, truncate_label
from fairlab.reporting.result import PlotDefinition

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_COEFFICIENT_COUNT = 18
_MAX_GROUP_COUNT = 24


def build_plots(analysis: RepairAnalysis) -> list[PlotDefinition]:
    return [
        _build_frontier_plot(analysis),
        *_build_coefficient_plot(analysis),
        *_build_group_plot(analysis),
    ]


def _build_frontier_plot(analysis: RepairAnalysis) -> PlotDefinition:
    points = analysis.frontier
    shares = np.array([point.explained_shares for point in points])
    ceilings = np.array([point.ceiling for point in points])
    split = analysis.reported_split
    panels = {get_split_label(analysis): (split, None if split else ceilings)}
    if split:
        panels["all rows"] = (2, ceilings)
    series = {
        title: (
            shares[:, index],
            ceiling,
            {name: analysis.get_explained_shares(name)[index] for name in analysis.assessments},
        )
        for title, (index, ceiling) in panels.items()
    }
    caption = "Each point is a repair at that ε, with the same margin."
    if not np.isnan(ceilings).all():
        caption += " No proxy-free model of these inputs can pass the ceiling."
    if not analysis.settings.epsilon:
        caption += " For unequal groups, ε is lowered as it is by default."
    return PlotDefinition(
        "frontier",
        "Accuracy against the threshold ε",
        caption,
        partial(
            _draw_frontier,
            np.array([point.epsilon for point in points]),
            analysis.selected_point.epsilon,
            series,
            get_metric_label(analysis),
        ),
        (8.0, 3.9),
    )


def _draw_frontier(
    epsilons: Floats,
    selected_epsilon: float,
    series: Mapping[str, tuple[Floats, Floats | None, Mapping[ModelName, float]]],
    metric: str,
    figure: "Figure",
) -> None:
    panels = figure.subplots(1, len(series), sharey=True, squeeze=False)[0]
    positions = np.log(epsilons)
    selected = np.log(selected_epsilon)
    for axes, (title, (shares, ceilings, by_model)) in zip(panels, series.items(), strict=True):
        axes.axhline(by_model[ModelName.ORIGINAL], color="black", linestyle=":", label="original")
        if ceilings is not None and not np.isnan(ceilings).all():
            axes.plot(positions, ceilings, color=GRAY, linestyle="--", label="ceiling")
        axes.plot(positions, shares, color=COLORS[0], marker="o", markersize=4, label="repairs")
        for name, marker, color, size in (
            (ModelName.REPAIRED, "o", COLORS[0], 10),
            (ModelName.DROPPED_INPUTS, "s", COLORS[1], 6),
        ):
            label = "this repair" if name is ModelName.REPAIRED else MODEL_LABELS[name]
            axes.plot(selected, by_model[name], marker, color=color, markersize=size, label=label)
        axes.set_xticks(positions, [f"{epsilon:.3g}" for epsilon in epsilons])
        axes.locator_params("y", nbins=6)
        axes.set(title=title.capitalize(), xlabel="ε (log scale)")
    panels[0].set_ylabel(metric[0].upper() + metric[1:])
    add_legend_below(figure, panels[-1], columns=5)


def _build_coefficient_plot(analysis: RepairAnalysis) -> Iterator[PlotDefinition]:
    """Yield the plot of the design columns that matter most in either model."""
    training = analysis.training
    layout = training.design.layout
    stds = np.sqrt(training.inputs.design_covariance.diagonal().clip(0))
    is_slope = np.isin(
        np.arange(len(stds)),
        [
            span.start
            for term, span in zip(layout.terms, layout.spans, strict=True)
            if not term.levels
        ],
    )
    models = (analysis.original.model, analysis.saved.model)
    by_column = [get_coefficients_by_column(model, models[1]) for model in models]
    values = np.array([[item.get(name, np.nan) for name in layout.columns] for item in by_column])
    for term, span in zip(layout.terms, layout.spans, strict=True):
        if term.levels and not (values[:, span] == 0).all(axis=0).any():
            # A scorecard has no level of 0, so its most frequent one is the reference.
            values[:, span] -= values[:, span][:, [stds[span].argmax()]]
    effects = np.nan_to_num(np.abs(values) * stds)
    largest = effects.max(axis=1, keepdims=True)
    importance = (effects / np.where(largest > 0, largest, 1.0)).max(axis=0)
    order = np.argsort(-importance, kind="stable")[: np.count_nonzero(importance)]
    shown = np.sort(order[:_MAX_COEFFICIENT_COUNT])
    if not len(shown):
        return
    caption = (
        "A numeric input's coefficient is per standard deviation, and a level's is relative to its "
        "input's reference level."
    )
    if len(shown) < len(order):
        caption += (
            f" These are the {len(shown)} of {len(order):,} that matter most in either model."
        )
    link = training.scale.link
    yield PlotDefinition(
        "coefficients",
        "Coefficients before and after",
        caption,
        partial(
            _draw_coefficients,
            [layout.columns[index] for index in shown],
            (values * np.where(is_slope, stds, 1.0))[:, shown],
            MODEL_LABELS[analysis.saved_name],
            "Effect on the score" + ("" if link is Link.IDENTITY else f" ({link} scale)"),
        ),
        (8.0, 1.2 + 0.24 * max(len(shown), 4)),
    )


def _draw_coefficients(
    names: Sequence[str], values: Floats, saved_label: str, axis_label: str, figure: "Figure"
) -> None:
    axes = figure.subplots()
    positions = _set_row_labels(axes, names)
    axes.hlines(positions, values[0], values[1], color=GRAY, linewidth=1)
    axes.plot(values[0], positions, "o", color="black", mfc="white", ms=7, label="original")
    axes.plot(values[1], positions, "o", color=COLORS[0], label=saved_label)
    axes.set_xlabel(axis_label)
    add_legend_below(figure, axes)


def _build_group_plot(analysis: RepairAnalysis) -> Iterator[PlotDefinition]:
    groups = [group for group in analysis.groups if not group.is_suppressed]
    if analysis.saved is analysis.original or not groups:
        return
    caption = (
        "The change from the original model to the saved one. A bar spans the middle half of a "
        "group, and a line runs from its 10th percentile to its 90th."
    )
    if len(groups) > _MAX_GROUP_COUNT:
        caption += f" The {_MAX_GROUP_COUNT} largest groups are drawn."
        groups = sorted(groups, key=lambda group: -group.size)[:_MAX_GROUP_COUNT]
    is_relative = analysis.training.scale.link is Link.LOG
    yield PlotDefinition(
        "changes",
        "How predictions move in each group",
        caption,
        partial(
            _draw_changes,
            [f"{group.protected}={group.group}" for group in groups],
            np.array([group.change_percentiles for group in groups]) * (100 if is_relative else 1),
            "Change in the prediction (%)"
            if is_relative
            else f"Change in the {get_prediction_label(analysis)}",
        ),
        (8.0, 1.3 + 0.32 * max(len(groups), 3)),
    )


def _draw_changes(
    names: Sequence[str], percentiles: Floats, axis_label: str, figure: "Figure"
) -> None:
    axes = figure.subplots()
    positions = _set_row_labels(axes, names)
    low, lower_quartile, median, upper_quartile, high = percentiles.T
    axes.hlines(
        positions, low, high, color=COLORS[0], linewidth=1.5, label="10th to 90th percentile"
    )
    axes.hlines(
        positions, lower_quartile, upper_quartile, color=COLORS[3], lw=11, label="middle half"
    )
    axes.plot(median, positions, "|", color="black", ms=13, mew=2, label="median")
    axes.set_xlabel(axis_label)
    add_legend_below(figure, axes)


def _set_row_labels(axes: "Axes", names: Sequence[str]) -> Floats:
    """Label one row for each of `names` from the top, mark x = 0, and return the rows' y."""
    positions = np.arange(len(names), dtype=float)
    axes.set_yticks(positions, list(map(truncate_label, names)))
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.axvline(0, color=GRAY, linewidth=0.8)
    axes.grid(False, axis="y")
    return positions
