"""The proxy job's plots. Draw functions receive aggregates, never rows."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fairlab.core.arrays import Floats, Ints
from fairlab.proxy.explanation import list_reported_leaders
from fairlab.proxy.report.formatting import format_component_kind, format_direction, format_subject
from fairlab.proxy_analysis.inputs import InputContribution, ProxyInputs
from fairlab.proxy_search.results import BestComponent, CaseResult, SearchResult
from fairlab.proxy_search.search import SIGNS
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

_MAX_COLUMNS = 4
"""The protected columns that get plots of their own."""
_MAX_BARS = 15
_MAX_GROUPS = 30
_MAX_ANNOTATED_INPUTS = 6
_MIN_ROWS = 10
"""The quantiles of a smaller group could disclose individual values."""
_QUANTILES = {"whislo": 0.05, "q1": 0.25, "med": 0.5, "q3": 0.75, "whishi": 0.95}


class _CurveSeries(NamedTuple):
    """One direction: its curve, and the inputs correlated in it as (association, influence)."""

    style: int
    label: str
    points: Sequence[BestComponent]
    single_inputs: dict[str, tuple[float, float]]


def build_plots(inputs: ProxyInputs, search_result: SearchResult) -> list[PlotDefinition]:
    if not inputs.terms.score_std:
        return []
    plots = []
    for number, case in enumerate(list_reported_leaders(inputs, search_result)[:_MAX_COLUMNS], 1):
        suffix = f"_{number}" if number > 1 else ""
        plots.append(_build_curve(inputs, search_result, case, suffix))
        if case.verdict != "none" and case.reported_component.influence:
            plots += [
                _build_composition(inputs, case, suffix),
                *_build_distribution(inputs, case, suffix),
            ]
    return (
        [*plots, _build_groups(inputs, search_result)]
        if len(inputs.attributes) - len(inputs.suppressed_attributes) > 1
        else plots
    )


def _get_min_epsilon(search_result: SearchResult, attribute: int) -> float:
    return min(case.epsilon for case in search_result.cases if case.attribute == attribute)


def _build_curve(
    inputs: ProxyInputs, search_result: SearchResult, leading_case: CaseResult, suffix: str
) -> PlotDefinition:
    attribute = inputs.attributes[leading_case.attribute]
    correlation, influence = inputs.measure_single_inputs(leading_case.attribute)
    curves = []
    for style, (direction, sign) in enumerate(SIGNS.items()):
        key = (leading_case.attribute, direction)
        if selection := [
            case.searches[0]
            for case in search_result.cases
            if (case.attribute, case.direction) == key
        ]:
            single_inputs = {
                inputs.features[index]: (correlation[index] ** 2, influence[index])
                for index in np.flatnonzero(sign * correlation > 0)
            }
            label = truncate_label(format_direction(attribute, direction), 28)
            curves.append(
                _CurveSeries(style, label, search_result.curves.get(key, selection), single_inputs)
            )
    epsilon = _get_min_epsilon(search_result, leading_case.attribute)
    thresholds = (min(epsilon / inputs.reliabilities[leading_case.attribute], 1), inputs.spec.delta)
    return PlotDefinition(
        f"curve{suffix}",
        f"Greatest influence at each association with {format_subject(attribute)}",
        "Filled marks show the most influence that a component can have with at least that "
        "association, and a bar above one shows what is not ruled out. Hollow marks are single "
        "inputs. Whatever lies in the shaded corner is a proxy. The scale is logarithmic above δ.",
        partial(_draw_curve, curves, thresholds, search_result.chance, bool(search_result.curves)),
        (8.0, 5.2),
    )


def _draw_curve(
    curves: Sequence[_CurveSeries],
    thresholds: tuple[float, float],
    chance: float,
    is_connected: bool,
    figure: "Figure",
) -> None:
    axes = figure.subplots()
    (epsilon, delta) = thresholds
    single_inputs = {
        name: position for curve in curves for name, position in curve.single_inputs.items()
    }
    positions = [
        *((point.threshold, point.upper) for curve in curves for point in curve.points),
        *single_inputs.values(),
    ]
    right, top = np.max([*positions, (1.5 * epsilon, 2 * delta), (1e-3, 0)], axis=0) * (1.06, 1.6)
    for curve in curves:
        style = get_series_style(curve.style)
        x, lower, upper = np.reshape(
            [(point.threshold, point.influence, point.upper) for point in curve.points], (-1, 3)
        ).T
        axes.vlines(x, lower, upper, color=style["color"], linewidth=1)
        (line,) = axes.plot(x, lower, label=f"Strongest, {curve.label}", **style)
        line.set_clip_on(not len(x))  # an empty unclipped line would distort the layout
        line.set_linestyle(style["linestyle"] if is_connected else "none")
        x, y = np.reshape(list(curve.single_inputs.values()), (-1, 2)).T
        (marks,) = axes.plot(x, y, label=f"One input, {curve.label}", **style)
        marks.set(linestyle="none", markerfacecolor="none", clip_on=not len(x))
    axes.fill_between([epsilon, right], delta, top, color="black", alpha=0.06, linewidth=0)
    axes.axhline(delta, color=GRAY, linestyle="--", linewidth=1, label=f"δ = {delta:g}")
    _mark_chance(axes, chance)
    axes.set_yscale("symlog", linthresh=delta, linscale=0.6)
    powers = 10.0 ** np.arange(np.ceil(np.log10(1.5 * delta)), np.log10(top))
    ticks = [0, delta, *powers[:: 1 + len(powers) // 8]]
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.set(xlim=(0, right), ylim=(0, top))
    axes.set(xlabel="Association ε (squared correlation)", ylabel="Influence (share of variance)")
    _annotate_inputs(axes, single_inputs, positions)
    add_legend_below(figure, axes, 3 if max(len(curve.label) for curve in curves) < 20 else 2)


def _annotate_inputs(
    axes: "Axes",
    single_inputs: dict[str, tuple[float, float]],
    marks: Sequence[tuple[float, float]],
) -> None:
    """Label the most associated inputs, where a label would cover no mark and no other label."""
    to_unit = (axes.transScale + axes.transLimits).transform
    occupied_points = to_unit(np.array(marks).reshape(-1, 2))
    for name in sorted(single_inputs, key=single_inputs.__getitem__, reverse=True)[
        :_MAX_ANNOTATED_INPUTS
    ]:
        label = truncate_label(name, 22)
        (x, y) = to_unit(single_inputs[name])
        for side in (1, -1):
            span = x + side * np.linspace(0.02, 0.01 + 0.0095 * len(label), 12)
            overlaps = (np.abs(occupied_points[:, :1] - span) < 0.012) & (
                np.abs(occupied_points[:, 1:] - y) < 0.032
            )
            if span.min() > 0 and span.max() < 1 and y > 0.015 and not overlaps.any():
                axes.annotate(
                    label,
                    single_inputs[name],
                    xytext=(6 * side, 0),
                    textcoords="offset points",
                    ha="left" if side > 0 else "right",
                    va="center",
                    fontsize=8,
                    bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.5},
                )
                occupied_points = np.vstack(
                    [occupied_points, np.column_stack([span, np.full(len(span), y)])]
                )
                break


def _mark_chance(axes: "Axes", chance: float) -> None:
    axes.axvline(chance, color="black", linestyle=":", linewidth=1, label=f"Chance: {chance:.2g}")


def _build_composition(inputs: ProxyInputs, case: CaseResult, suffix: str) -> PlotDefinition:
    contributions = inputs.list_contributions(case, _MAX_BARS)
    return PlotDefinition(
        f"makeup{suffix}",
        f"Composition of the {format_component_kind(case)} for "
        f"{format_subject(inputs.attributes[case.attribute])}",
        "Inputs with a large share of the association tie the component to the attribute. The "
        "others mainly add to its influence.",
        partial(_draw_composition, contributions),
        (8.0, 1.4 + 0.32 * len(contributions)),
    )


def _draw_composition(contributions: Sequence[InputContribution], figure: "Figure") -> None:
    axes = figure.subplots()
    _draw_paired_bars(
        axes,
        [
            truncate_label(item.feature)
            + (f" (α = {item.alpha:.2g})" if item.alpha < 0.995 else "")
            for item in contributions
        ],
        {
            "Share of association": [
                100 * contribution.covariance_share for contribution in contributions
            ],
            "Share of influence": [
                100 * contribution.variance_share for contribution in contributions
            ],
        },
    )
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(xlabel="Share (%)", ylabel="Input")
    add_legend_below(figure, axes)


def _draw_paired_bars(axes: "Axes", names: Sequence[str], bars: dict[str, list[float]]) -> None:
    positions = np.arange(len(names))
    height = 0.76 / len(bars)
    for index, (label, values) in enumerate(bars.items()):
        offset = (index - (len(bars) - 1) / 2) * height
        axes.barh(positions + offset, values, height, color=COLORS[index], label=label)
    axes.set_yticks(positions, names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(False, axis="y")


def _build_distribution(inputs: ProxyInputs, case: CaseResult, suffix: str) -> list[PlotDefinition]:
    attribute = inputs.attributes[case.attribute]
    moments = inputs.statistics.moments
    rows = inputs.statistics.sample.get_group_sample(attribute.column)
    widths = [span.stop - span.start for span in inputs.layout.spans]
    coefficients = inputs.relative_coefficients * np.repeat(case.reported_component.alpha, widths)
    center = coefficients @ moments.mean[: len(coefficients)]
    values = (
        rows.compute_scores(coefficients, moments.fill_values) - center
    ) / inputs.terms.score_std

    codes = rows.protected[attribute.column]
    labels = inputs.layout.protected[attribute.column].labels
    axis_label = attribute.protected
    if labels is not None and attribute.is_probability:
        axis_label = str(attribute.group)
        codes = codes[:, labels.index(attribute.group)]
    if labels is None or attribute.is_probability:
        codes, labels = _bin_by_quintile(codes)
    sizes = np.bincount(codes, minlength=len(labels))
    order = sorted(
        range(len(labels)), key=lambda index: (labels[index] != attribute.group, -sizes[index])
    )
    boxes = []
    for group in sorted([index for index in order if sizes[index] >= _MIN_ROWS][:_MAX_GROUPS]):
        selection = codes == group
        weights = None if rows.weight is None else rows.weight[selection]
        quantiles = np.quantile(
            values[selection], list(_QUANTILES.values()), method="inverted_cdf", weights=weights
        )
        boxes.append(
            {
                "label": truncate_label(labels[group]),
                **dict(zip(_QUANTILES, quantiles, strict=True)),
            }
        )
    sampled = f", in a sample of {len(rows):,} rows" if len(rows) < moments.rows else ""
    omitted = len(labels) - len(boxes)
    plot = PlotDefinition(
        f"distribution{suffix}",
        f"The {format_component_kind(case)} for {format_subject(attribute)}, by {axis_label}",
        "Each box spans the middle half of a group, with a line at the median, and its whiskers "
        f"the middle 90%{sampled}. The less the boxes overlap, the more the component reveals."
        + (f" Small groups left out: {omitted:,}." if omitted else ""),
        partial(_draw_distribution, boxes, truncate_label(axis_label, 24)),
        (8.0, 1.6 + 0.3 * len(boxes)),
    )
    return [plot] if len(boxes) > 1 else []


def _bin_by_quintile(values: Floats) -> tuple[Ints, tuple[str, ...]]:
    """Return bin indices and labels for `values`, with edges at the rounded quintiles."""
    digits = 2 - int(np.floor(np.log10(np.ptp(values) or 1.0)))
    edges = np.unique(np.round(np.quantile(values, [0.2, 0.4, 0.6, 0.8]), digits))
    marks = [f"{edge:z,.{max(digits, 0)}f}" for edge in edges]
    between = (f"{low} to {high}" for low, high in pairwise(marks))
    return np.searchsorted(edges, values), (f"up to {marks[0]}", *between, f"over {marks[-1]}")


def _draw_distribution(boxes: list[dict[str, object]], name: str, figure: "Figure") -> None:
    axes = figure.subplots()
    axes.bxp(
        boxes,
        orientation="horizontal",
        widths=0.55,
        showfliers=False,
        patch_artist=True,
        boxprops={"facecolor": COLORS[3]},
        medianprops={"color": "black", "linewidth": 2},
    )
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    axes.set(xlabel="Component, from its mean, in standard deviations of the score", ylabel=name)


def _build_groups(inputs: ProxyInputs, search_result: SearchResult) -> PlotDefinition:
    max_association = {
        (case.attribute, case.direction): case.max_association for case in search_result.cases
    }
    ranked = sorted(max_association, key=max_association.__getitem__, reverse=True)
    reported = (index for index, _ in ranked if index not in inputs.suppressed_attributes)
    shown = list(dict.fromkeys(reported))[:_MAX_GROUPS]
    bars = {
        label: [max_association[attribute, direction] for attribute in shown]
        for direction, label in (("pos", "Higher for it"), ("neg", "Lower for it"))
        if (0, direction) in max_association
    }
    names = [
        truncate_label(item.protected if item.group is None else f"{item.protected} = {item.group}")
        for item in (inputs.attributes[index] for index in shown)
    ]
    truncation_note = ""
    if len(shown) < len(inputs.attributes):
        truncation_note = f" (the first {len(shown)} of {len(inputs.attributes):,})"
    return PlotDefinition(
        "groups",
        f"Greatest association of any component{truncation_note}",
        "A group whose bars both end short of its threshold has no proxy, whatever the influence.",
        partial(
            _draw_groups,
            names,
            bars,
            [
                _get_min_epsilon(search_result, index) * inputs.reliabilities[index]
                for index in shown
            ],
            search_result.chance,
        ),
        (8.0, 1.5 + 0.3 * len(shown)),
    )


def _draw_groups(
    names: Sequence[str],
    bars: dict[str, list[float]],
    epsilons: Sequence[float],
    chance: float,
    figure: "Figure",
) -> None:
    axes = figure.subplots()
    _draw_paired_bars(axes, names, bars)
    centers = np.arange(len(names))
    axes.vlines(
        epsilons, centers - 0.48, centers + 0.48, color="black", label="The group's threshold"
    )
    _mark_chance(axes, chance)
    axes.set(xlabel="Association (squared correlation)", ylabel="Group or attribute")
    add_legend_below(figure, axes)
