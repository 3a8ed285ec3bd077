"""The audit's plots: for each group, a dot for its figure and a bar for its interval."""

import textwrap
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fairlab.audit.breakdown import ComparedGroups, select_largest_groups
from fairlab.audit.comparison import AuditSettings
from fairlab.audit.report.formatting import (
    FOUR_FIFTHS,
    RATIO_MEASURES,
    SUPPRESSED,
    format_measure_name,
)
from fairlab.reporting.numbers import format_confidence
from fairlab.reporting.plot_style import COLORS, GRAY, truncate_label
from fairlab.reporting.result import PlotDefinition
from fairlab.stats.support import MIN_SUPPORT

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_NEUTRAL_VALUES = {
    "smd": 0,
    "mean_difference": 0,
    "mean_ratio": 1,
    "actual_to_expected": 1,
    "auc": 0.5,
}
_MAX_GROUPS = 24
_MAX_LINES = 26
_LABEL_WIDTH = 38
_MAX_RATIO = 3.0
"""The bar of a ratio ends here, so that one unbounded interval does not flatten the rest."""


class _PlotSection(NamedTuple):
    """A breakdown, and the indices of its groups that are drawn."""

    breakdown: ComparedGroups
    groups: list[int]


class PlotType(NamedTuple):
    name: str
    title: str
    measures: tuple[str, ...]
    """One panel for each."""
    caption: str
    lists_sections: bool = True
    """Whether the names of the sections follow the title."""


SELECTION_PLOT = PlotType(
    name="selection",
    title="Selection",
    measures=("selection_rate", "impact_ratio"),
    caption="The dashed line is four fifths, a common screen for adverse impact.",
)
ERROR_PLOT = PlotType(
    name="errors",
    title="Error rates",
    measures=("fpr", "fnr"),
    caption="Where error rates are equal, the dots of a section line up.",
)
_SCORE_PLOT = PlotType(
    name="scores",
    title="Means",
    measures=("smd",),
    caption="At 0 a group's mean equals that of the reference group.",
)
_AMOUNT_PLOT = PlotType(
    name="scores",
    title="Means",
    measures=("mean_ratio", "smd"),
    caption="On the vertical line a group's mean equals that of the reference group.",
)


def build_plots(
    breakdowns: Sequence[ComparedGroups], settings: AuditSettings
) -> list[PlotDefinition]:
    """Return plots with the breakdowns stacked, on as many pages as keep them legible."""
    shows_mean_ratio = settings.has_mean_ratio and not settings.has_decisions
    is_available = {
        SELECTION_PLOT: settings.has_decisions,
        ERROR_PLOT: settings.has_error_rates,
        _SCORE_PLOT: settings.has_scores and not shows_mean_ratio,
        _AMOUNT_PLOT: shows_mean_ratio,
    }
    return [
        plot
        for plot_type in is_available
        if is_available[plot_type]
        for plot in build_plot_pages(plot_type, breakdowns, settings)
    ]


def build_plot_pages(
    plot_type: PlotType, breakdowns: Sequence[ComparedGroups], settings: AuditSettings
) -> list[PlotDefinition]:
    """Return one plot for each page of stacked breakdowns."""
    return [
        _build_plot(plot_type, page, page_number, settings)
        for page_number, page in enumerate(_paginate_sections(breakdowns), 1)
    ]


def _build_plot(
    plot_type: PlotType, page: Sequence[_PlotSection], page_number: int, settings: AuditSettings
) -> PlotDefinition:
    caption = (
        f"Dots are the groups' figures and bars their {format_confidence(settings.confidence)} "
        f"confidence intervals. {plot_type.caption}"
    )
    if any(breakdown.comparison.is_small[groups].any() for breakdown, groups in page):
        caption += f" A hollow dot is a group of fewer than {settings.min_group_size} rows."
    if any(
        breakdown.comparison.estimates[measure].is_suppressed[groups].any()
        for breakdown, groups in page
        for measure in plot_type.measures
    ):
        caption += f" A figure that rests on fewer than {MIN_SUPPORT} people is withheld."
    if any(
        (breakdown.comparison.estimates[measure].high[groups] > _MAX_RATIO)[
            ~breakdown.comparison.estimates[measure].is_suppressed[groups]
        ].any()
        for breakdown, groups in page
        for measure in set(plot_type.measures).intersection(RATIO_MEASURES)
    ):
        caption += f" Bars are cut off at {_MAX_RATIO:g}."
    if any(len(groups) < len(breakdown.labels) for breakdown, groups in page):
        caption += " Only the largest groups are drawn."
    names = "; ".join(section.breakdown.name for section in page)
    labels = _wrap_labels(page)
    line_height = 0.33 if any("\n" in label for label in labels) else 0.25
    return PlotDefinition(
        plot_type.name if page_number == 1 else f"{plot_type.name}_{page_number}",
        f"{plot_type.title} by {names}" if plot_type.lists_sections else plot_type.title,
        caption,
        partial(_draw_page, page, plot_type.measures),
        (8.0, 0.8 + line_height * max(len(labels), 5)),
    )


def _paginate_sections(breakdowns: Sequence[ComparedGroups]) -> list[list[_PlotSection]]:
    pages: list[list[_PlotSection]] = [[]]
    for breakdown in breakdowns:
        section = _PlotSection(breakdown, select_largest_groups(breakdown, _MAX_GROUPS))
        if len(_wrap_labels([*pages[-1], section])) > _MAX_LINES:
            pages.append([])
        pages[-1].append(section)
    return pages


def _wrap_labels(page: Sequence[_PlotSection]) -> list[str]:
    """Return the label of each line, section headings included, wrapped to at most two rows."""
    names = []
    for breakdown, groups in page:
        names += [breakdown.name, *(breakdown.labels[group] for group in groups)]
    wrapped = (textwrap.wrap(name, _LABEL_WIDTH, break_on_hyphens=False) or [""] for name in names)
    return [
        f"{first}\n{truncate_label(' '.join(rest), _LABEL_WIDTH + 6)}" if rest else first
        for first, *rest in wrapped
    ]


def _draw_page(page: Sequence[_PlotSection], measures: Sequence[str], figure: "Figure") -> None:
    panels = figure.subplots(1, len(measures), squeeze=False, gridspec_kw={"wspace": 0.06})[0]
    labels = _wrap_labels(page)
    heading_lines = np.cumsum([0, *(len(groups) + 1 for _, groups in page[:-1])])
    for axes, measure in zip(panels, measures, strict=True):
        for heading_line, section in zip(heading_lines, page, strict=True):
            _draw_section(axes, int(heading_line), section, measure)
        axes.set_ylim(len(labels) - 0.4, -0.5)
        axes.set_yticks([])
        _configure_x_axis(axes, measure)
    # Plain text is far cheaper to lay out than as many ticks.
    for line, label in enumerate(labels):
        panels[0].text(
            -0.02,
            line,
            label,
            transform=panels[0].get_yaxis_transform(),
            ha="right",
            va="center",
            fontsize=9,
            linespacing=0.95,
            fontweight="bold" if line in heading_lines else "normal",
        )


def _draw_section(axes: "Axes", heading_line: int, section: _PlotSection, measure: str) -> None:
    breakdown, groups = section
    *columns, is_suppressed = (part[groups] for part in breakdown.comparison.estimates[measure])
    value, low, high = (np.where(is_suppressed, np.nan, column) for column in columns)
    is_small = breakdown.comparison.is_small[groups]
    lines = heading_line + 1 + np.arange(len(groups))
    colors = np.where(is_small, GRAY, COLORS[0]).tolist()
    line_transform = axes.get_yaxis_transform()
    axes.hlines(lines, 0, 1, transform=line_transform, color="#EEEEEE", linewidth=0.8, zorder=0.6)
    if measure in RATIO_MEASURES:
        low = np.maximum(low, np.minimum(value, 0.0))
        high = np.minimum(high, np.maximum(value, _MAX_RATIO))
    axes.hlines(lines, low, high, colors=colors, zorder=2)
    face_colors = np.where(is_small, "white", COLORS[0]).tolist()
    axes.scatter(value, lines, 28, face_colors, edgecolors=colors, zorder=3)
    for index in np.flatnonzero(np.isnan(value)):
        text = SUPPRESSED if is_suppressed[index] else "undefined"
        axes.text(
            0.03, lines[index], text, transform=line_transform, va="center", fontsize=8, color=GRAY
        )


def _configure_x_axis(axes: "Axes", measure: str) -> None:
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    axes.set_xlabel(format_measure_name(measure))
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if measure in _NEUTRAL_VALUES:
        axes.axvline(_NEUTRAL_VALUES[measure], color=GRAY, linewidth=1)
        return
    x_max = axes.dataLim.x1 if axes.dataLim.x1 > 0 else 1.0
    if measure == "impact_ratio":
        x_max = max(x_max, 1.0)
        axes.axvline(1, color=GRAY, linewidth=1)
        axes.axvline(FOUR_FIFTHS, color=COLORS[4], linewidth=1.2, linestyle="--")
    else:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlim(min(axes.dataLim.x0, 0.0) - 0.04 * x_max, 1.05 * x_max)
