"""The plots. Each drawing function takes plain arrays, so that it can be pickled."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.reporting.numbers import UNBOUNDED_TEXT, format_number
from fairlab.reporting.plot_style import (
    COLORS,
    GRAY,
    add_legend_below,
    get_series_style,
    truncate_label,
)
from fairlab.reporting.result import PlotDefinition
from fairlab.strategic.analysis.gradient_descent import LossCurve
from fairlab.strategic.analysis.results import COST_FACTORS, SAVED_MODEL, StrategicAnalysis
from fairlab.strategic.report.csv_tables import ResultTables
from fairlab.strategic.report.formatting import ReportFormatter

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_BAR_COUNT = 20
_CURVE_TITLES = {
    "vanilla": "vanilla",
    "strategic": "strategic",
    "shifted": "strategic, intercept shifted",
}


def build_plots(analysis: StrategicAnalysis, tables: ResultTables) -> list[PlotDefinition]:
    assert analysis.layout.target is not None
    formatter = ReportFormatter(analysis)
    target_name = truncate_label(analysis.layout.target.name, 24)
    error_label = formatter.error_label
    if not analysis.is_log_link:
        error_label += f" ({target_name})"
    errors_by_model = {
        name: np.array(
            [formatter.convert_to_error(o.deviance_strategic) for o in outcomes.values()]
        )
        for name, outcomes in analysis.sensitivity.items()
    }
    metrics_by_start = {
        start: np.array(
            [
                [formatter.convert_to_error(outcome.deviance_strategic) for outcome in outcomes],
                np.sqrt([outcome.regret for outcome in outcomes]),
                list(map(analysis.compute_distance, analysis.retraining_histories[start].models)),
            ]
        )
        for start, outcomes in analysis.retraining_outcomes.items()
    }
    metric_labels = (
        error_label,
        f"RMS {formatter.terms.quote} change ({target_name})",
        "Coefficient distance",
    )
    return [
        PlotDefinition(
            "sensitivity",
            "Sensitivity to the assumed costs of misreporting",
            f"Each model's error on {formatter.evaluation_rows}, as reported. Lower is better, and "
            "a flat line does not depend on the assumption.",
            partial(_draw_sensitivity, errors_by_model, error_label),
            (8.0, 4.0),
        ),
        *_build_misreport_plot(tables, formatter, target_name),
        PlotDefinition(
            "rounds",
            "Repeated refitting on reported inputs",
            f"An insurer who refits on the reports, beside one who keeps the {SAVED_MODEL} model. "
            f"Change and distance are from the {formatter.baseline}; distance is on standardised "
            "data.",
            partial(_draw_retraining, metrics_by_start, metric_labels, analysis.spec.rounds),
            (8.0, 3.4),
        ),
        *([_build_descent_plot(analysis)] if analysis.loss_curves else []),
    ]


def _build_descent_plot(analysis: StrategicAnalysis) -> PlotDefinition:
    caption = (
        "The training loss at each step, as a share of the target's variance. The dotted lines "
        "are the exact optima."
    )
    if analysis.market.is_constrained:
        caption += " Bounds, whole numbers and switches are left out."
    return PlotDefinition(
        "descent",
        "Gradient descent on the vanilla and the strategic loss",
        caption,
        partial(_draw_loss_curves, analysis.loss_curves, analysis.fits.population.target_variance),
        (8.0, 3.4),
    )


def _build_misreport_plot(
    tables: ResultTables, formatter: ReportFormatter, target_name: str
) -> Iterator[PlotDefinition]:
    """Yield the bar chart of revenue lost, unless all losses are 0 or some are not finite."""
    misreports = tables["misreports"].query("model == 'vanilla'")
    losses = misreports["revenue_lost"].to_numpy(float)
    if losses.any() and np.isfinite(losses).all():
        shown = misreports.nlargest(_MAX_BAR_COUNT, "revenue_lost")
        label = f"{formatter.terms.revenue_lost} {formatter.amount_basis} ({target_name})"
        yield PlotDefinition(
            "misreports",
            f"{formatter.terms.revenue_lost} under the {formatter.baseline}, by input",
            f"How far the misreporting of each input moves the mean {formatter.terms.quote}."
            + (f" The {_MAX_BAR_COUNT} largest are drawn." if len(shown) < len(misreports) else ""),
            partial(_draw_bars, list(shown["feature"]), shown["revenue_lost"].to_numpy(), label),
            (8.0, 0.9 + 0.25 * max(len(shown), 3)),
        )


def _draw_bars(names: Sequence[str], values: Floats, label: str, figure: "Figure") -> None:
    axes = figure.subplots()
    bars = axes.barh(np.arange(len(names)), values, 0.65, color=COLORS[0])
    axes.bar_label(bars, list(map(format_number, values)), padding=3)
    axes.set_yticks(np.arange(len(names)), list(map(truncate_label, names)))
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    axes.set(xlabel=label, xmargin=0.1)


def _draw_sensitivity(errors_by_model: dict[str, Floats], label: str, figure: "Figure") -> None:
    axes = figure.subplots()
    _draw_lines(axes, np.log2(COST_FACTORS), errors_by_model, marker_count=len(COST_FACTORS))
    axes.set_xticks(np.log2(COST_FACTORS[::2]), [f"{factor:g}×" for factor in COST_FACTORS[::2]])
    axes.set(xlabel="True cost / assumed cost", ylabel=label)
    add_legend_below(figure, axes)


def _draw_retraining(
    metrics_by_start: dict[str, Floats],
    metric_labels: Sequence[str],
    round_count: int,
    figure: "Figure",
) -> None:
    panels = figure.subplots(1, len(metric_labels))
    for index, (axes, label) in enumerate(zip(panels, metric_labels, strict=True)):
        lines = {
            f"refit, from {start}": metrics[index] for start, metrics in metrics_by_start.items()
        }
        lines[f"keep {SAVED_MODEL}"] = np.full(
            round_count + 1, metrics_by_start[SAVED_MODEL][index, 0]
        )
        _draw_lines(axes, np.arange(round_count + 1.0), lines, marker_count=3)
        axes.set(xlabel="Round", ylabel=label)
        axes.locator_params("x", nbins=5, integer=True, steps=[1, 2, 5, 10])
    add_legend_below(figure, panels[0])


def _draw_lines(axes: "Axes", x: Floats, lines: dict[str, Floats], marker_count: int) -> None:
    """Draw `lines` with hollow markers of decreasing size, so that coincident lines are visible.

    Infinite values are drawn in a separate band above the finite range.
    """
    from matplotlib.ticker import MaxNLocator

    values = np.concatenate(list(lines.values()))
    finite = values[np.isfinite(values)]
    maximum = float(finite.max(initial=0.0)) or 1.0
    minimum = float(finite.min(initial=0.99 * maximum))  # a 1% range keeps rounding invisible
    low = minimum - 0.1 * (maximum - minimum)
    high = maximum + 0.1 * (maximum - minimum)
    ticks = {
        t: f"{t:z,.10g}" for t in MaxNLocator(5).tick_values(low, high) if max(low, 0) <= t <= high
    }
    band_height = 0.15 * (high - low)
    marker_interval = max(1, len(x) // marker_count)
    for index, (name, y) in enumerate(lines.items()):
        style: dict[str, Any] = get_series_style(index) | {
            "fillstyle": "none",
            "markersize": 9 - 1.7 * index,
        }
        marked = slice(index * marker_interval // len(lines), None, marker_interval)
        axes.plot(
            x[: len(y)], np.where(np.isinf(y), np.nan, y), label=name, markevery=marked, **style
        )
        if len(infinite_x := x[: len(y)][np.isinf(y)]):
            style["linestyle"] = "none"
            axes.plot(infinite_x, np.full(len(infinite_x), high + band_height / 2), **style)
    if len(finite) < len(values):
        axes.axhspan(high, high + band_height, color=GRAY, alpha=0.12, linewidth=0)
        ticks[high + band_height / 2] = UNBOUNDED_TEXT
        high += band_height
    axes.set_yticks(list(ticks), list(ticks.values()))
    axes.set_ylim(low, high)


def _draw_loss_curves(curves: Sequence[LossCurve], variance: float, figure: "Figure") -> None:
    panels = figure.subplots(1, len(curves), sharey=True)
    for axes, curve in zip(panels, curves, strict=True):
        axes.plot(curve.losses / variance, color=COLORS[0], label="gradient descent")
        axes.axhline(curve.optimum / variance, color="black", linestyle=":", label="exact optimum")
        axes.set(title=_CURVE_TITLES[curve.name], xlabel="Step", ylim=(-0.03, 1.05))
        axes.locator_params("x", nbins=5, integer=True)
    panels[0].set_ylabel("Loss / variance of the target")
    add_legend_below(figure, panels[0])
