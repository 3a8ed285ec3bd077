"""The report on the gaps that remain after the controls."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fairlab.audit.analysis import AuditAnalysis
from fairlab.audit.breakdown import select_largest_groups
from fairlab.audit.comparison import AuditSettings, Estimate
from fairlab.audit.controls.gaps import AdjustedGaps, GapModel
from fairlab.audit.report import csv_tables, display_tables
from fairlab.audit.report.formatting import (
    SUPPRESSED,
    format_estimate,
    format_interval,
    format_test,
    format_value,
    qualify_significance,
)
from fairlab.audit.report.section import ReportSection
from fairlab.core.arrays import Floats
from fairlab.core.errors import format_list
from fairlab.reporting.numbers import format_confidence, format_p_value
from fairlab.reporting.plot_style import COLORS, GRAY, add_legend_below, truncate_label
from fairlab.reporting.result import DisplayTable, PlotDefinition

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_DISPLAYED_GROUPS = 8
_CAVEAT = (
    "An adjusted gap depends on the controls: one that is left out can create it, and one that "
    "itself reflects unequal treatment can hide it."
)
_METHODS = {
    GapModel.LINEAR: (
        "The outcome is regressed on group and the controls by least squares. The adjusted gap is "
        "the group's coefficient, with a sandwich (HC1) standard error."
    ),
    GapModel.LOG_LINEAR: (
        "The logarithm of the outcome is regressed on group and any controls by least squares, "
        "with sandwich (HC1) standard errors. A coefficient b is a gap of exp(b) − 1 in the "
        "geometric mean, which differs from the gap in arithmetic means."
    ),
    GapModel.LOGISTIC: (
        "The decision is regressed on group and the controls by logistic regression, with sandwich "
        "(HC0) standard errors. The adjusted gap is the average marginal effect: the mean "
        "predicted rate with every row in the group, minus that with every row in the reference. "
        "Its interval is by the delta method, and the p-value tests the coefficient."
    ),
}
_DECOMPOSITION_METHOD = (
    "A control explains its least-squares coefficient times the difference between the groups in "
    "its mean (the pooled Oaxaca–Blinder decomposition), so the order of the controls does not "
    "matter. A missing control is a level of its own. Each protected column has its own regression."
)
_PROBABILITY_NOTE = (
    "The regression takes the probabilities in place of group, as the linear estimate does. It "
    "assumes that they stay accurate among rows with the same controls, which fails if a control "
    "says more about group than they do."
)


class _GapScale(NamedTuple):
    """How gaps are shown: the measure that formats them, and their unit in a sentence."""

    measure: str
    unit: str
    name: str


def build_controls_section(analysis: AuditAnalysis) -> ReportSection:
    settings = analysis.settings
    adjusted = analysis.adjusted
    has_controls = bool(adjusted[0].controls)
    tables = {
        "adjusted": csv_tables.concatenate_columns(
            [_build_adjusted_columns(gaps, settings) for gaps in adjusted]
        )
    }
    section = ReportSection(
        finding=[
            sentence
            for gaps in adjusted
            for sentence in (_describe_gap(gaps, settings), *_describe_undefined_gaps(gaps))
        ],
        tables=tables,
        views=[_build_gap_table(gaps, settings) for gaps in adjusted],
        method=[_METHODS[adjusted[0].model]],
        notes=list(dict.fromkeys(note for gaps in adjusted for note in _describe_fit(gaps))),
    )
    if not has_controls:
        return section
    explained = csv_tables.concatenate_columns(
        [_build_explained_columns(gaps) for gaps in adjusted]
    )
    return section + ReportSection(
        caveats=[_CAVEAT],
        tables={"explained": explained},
        views=[_build_explained_table(gaps, settings) for gaps in adjusted if _list_shown(gaps)],
        plots=[
            _build_plot(gaps, number, settings)
            for number, gaps in enumerate(adjusted, 1)
            if _list_shown(gaps)
        ],
        method=[_DECOMPOSITION_METHOD],
        notes=[_PROBABILITY_NOTE] if analysis.estimated else [],
    )


def _get_scale(gaps: AdjustedGaps, settings: AuditSettings) -> _GapScale:
    if gaps.model is GapModel.LOG_LINEAR:
        return _GapScale("percent", "", "percent")
    if settings.has_decisions:
        return _GapScale("points", " percentage points", "percentage points of selection rate")
    return _GapScale("mean_difference", "", "the outcome's units")


def _convert_gap(gaps: AdjustedGaps, values: Floats) -> Floats:
    """Turn a difference of logarithms into a relative difference."""
    return np.expm1(values) if gaps.model is GapModel.LOG_LINEAR else values


def _get_estimate(gaps: AdjustedGaps) -> Estimate:
    comparison = gaps.groups.comparison
    is_suppressed = (
        comparison.is_suppressed | comparison.is_suppressed[comparison.is_compared].any()
    )
    value, low, high = (_convert_gap(gaps, values) for values in (gaps.gap, *gaps.limits))
    return Estimate(value, low, high, is_suppressed)


def _list_other_groups(gaps: AdjustedGaps) -> list[int]:
    reference = gaps.groups.comparison.reference
    return [group for group in range(len(gaps.groups.labels)) if group != reference]


def _list_shown(gaps: AdjustedGaps) -> list[int]:
    """Return the largest groups that have a reportable gap."""
    is_shown = ~_get_estimate(gaps).is_suppressed & ~np.isnan(gaps.gap)
    largest = select_largest_groups(gaps.groups, _MAX_DISPLAYED_GROUPS + 1)
    return [group for group in _list_other_groups(gaps) if is_shown[group] and group in largest]


def _build_adjusted_columns(gaps: AdjustedGaps, settings: AuditSettings) -> dict[str, Any]:
    groups = gaps.groups
    count = len(groups.labels)
    estimate = _get_estimate(gaps)
    columns = {
        "protected": [groups.name] * count,
        "group": groups.labels,
        "reference_group": [groups.labels[groups.comparison.reference]] * count,
        "model": [gaps.model.value] * count,
        "n": csv_tables.convert_counts(groups.comparison.totals["n"]),
        "raw_gap": _convert_gap(gaps, gaps.raw_gap),
        **csv_tables.build_estimate_columns("adjusted_gap", estimate, count),
        "coefficient": gaps.coefficient,
        "standard_error": gaps.standard_error,
        "p_value": gaps.p_value,
        "p_adjusted": gaps.p_adjusted,
        "withheld": estimate.is_suppressed,
    }
    return {name: np.asarray(values)[_list_other_groups(gaps)] for name, values in columns.items()}


def _build_explained_columns(gaps: AdjustedGaps) -> dict[str, Any]:
    others = _list_other_groups(gaps)
    group = np.repeat(others, len(gaps.controls))
    explained = gaps.explained[:, others].T.ravel()
    raw_gap = gaps.raw_gap[group]
    return {
        "protected": [gaps.groups.name] * len(group),
        "group": np.array(gaps.groups.labels)[group],
        "control": gaps.controls * len(others),
        "explained": explained,
        "share_of_raw_gap": explained / np.where(raw_gap != 0, raw_gap, np.nan),
        "withheld": _get_estimate(gaps).is_suppressed[group],
    }


def _describe_gap(gaps: AdjustedGaps, settings: AuditSettings) -> str:
    """Describe the largest significant gap or, if there is none, that of the least p-value."""
    groups = gaps.groups
    estimate = _get_estimate(gaps)
    is_candidate = groups.comparison.is_compared & ~estimate.is_suppressed & ~np.isnan(gaps.gap)
    candidates = [group for group in _list_other_groups(gaps) if is_candidate[group]]
    if not candidates:
        return f"By {groups.name}, the adjusted gap is withheld: it rests on too few people."
    p_values = np.maximum(np.nan_to_num(gaps.p_adjusted), settings.significance_level * 0.999)
    group = min(candidates, key=lambda index: (p_values[index], -abs(gaps.gap[index])))
    scale = _get_scale(gaps, settings)
    pair = f"{groups.labels[group]!r} against {groups.labels[groups.comparison.reference]!r}"
    gap = f"{format_value(scale.measure, estimate.value[group])}{scale.unit}"
    subject = "the gap in geometric means" if gaps.model is GapModel.LOG_LINEAR else "the gap"
    statement = f"{subject} for {pair} is {gap}"
    if gaps.controls:
        raw_gap = format_value(scale.measure, _convert_gap(gaps, gaps.raw_gap)[group])
        statement = (
            f"{subject} for {pair} is {raw_gap}{scale.unit} before the controls, and {gap} after "
            f"controlling for {format_list(gaps.controls)}"
        )
    if np.isnan(gaps.p_value[group]):
        return f"By {groups.name}, {statement}."
    interval = format_interval(scale.measure, estimate.low[group], estimate.high[group])
    tests = format_test(gaps.p_value[group])
    if len(groups.labels) > 2:
        tests = f"unadjusted {tests}, adjusted {format_test(gaps.p_adjusted[group])}"
    return (
        f"By {groups.name}, {statement} ({format_confidence(settings.confidence)} interval "
        f"{interval}; {tests})"
        f"{qualify_significance(gaps.p_value[group], gaps.p_adjusted[group], settings)}."
    )


def _build_gap_table(gaps: AdjustedGaps, settings: AuditSettings) -> DisplayTable:
    groups = gaps.groups
    reference = groups.comparison.reference
    scale = _get_scale(gaps, settings)
    estimate = _get_estimate(gaps)
    raw_gap = _convert_gap(gaps, gaps.raw_gap)

    def format_row(group: int) -> list[str]:
        if estimate.is_suppressed[group]:
            return [SUPPRESSED, SUPPRESSED, "", ""]
        if group == reference:
            return ["reference", "reference", "", ""]
        return [
            format_value(scale.measure, raw_gap[group]),
            format_estimate(scale.measure, estimate, group, with_interval=True),
            format_p_value(gaps.p_value[group]),
            format_p_value(gaps.p_adjusted[group]),
        ]

    name = "Gap after controls" if gaps.controls else "Gap"
    headings = ["Raw gap", f"{name} ({format_confidence(settings.confidence)} CI)"]
    cells = zip(*map(format_row, range(len(groups.labels))), strict=True)
    columns: display_tables.Columns = {"Group": display_tables.format_labels(groups)}
    columns |= dict(zip([*headings, "Unadjusted p", "Adjusted p"], cells, strict=True))
    if not gaps.controls:
        del columns["Raw gap"]
    caption = f"Each group minus the reference, in {scale.name}. {display_tables.P_VALUE_CAPTION}"
    return display_tables.build_terminal_table(
        f"{name}, by {groups.name}", caption, columns, groups
    )


def _build_explained_table(gaps: AdjustedGaps, settings: AuditSettings) -> DisplayTable:
    groups = _list_shown(gaps)
    scale = _get_scale(gaps, settings)
    caption = f"The parts add up to the raw gap, in {scale.name}."
    if gaps.model is GapModel.LOG_LINEAR:
        scale = _GapScale("points", "", "")
        caption = (
            "The parts add up to the raw gap in log points: 100 times a difference of logarithms, "
            "which for a small gap is close to percent."
        )
    parts = [(name, part) for name, part in zip(gaps.controls, gaps.explained, strict=True)]
    if gaps.model is GapModel.LOGISTIC:
        parts.append(("(nonlinearity)", gaps.raw_gap - gaps.gap - gaps.explained.sum(axis=0)))
        caption += (
            " The controls' parts come from a linear model, and the nonlinearity is its gap minus "
            "the logistic one."
        )
    parts += [("(gap after controls)", gaps.gap), ("(raw gap)", gaps.raw_gap)]
    rows = [
        [name, *(format_value(scale.measure, values[group]) for group in groups)]
        for name, values in parts
    ]
    header = ["Control", *(gaps.groups.labels[group] for group in groups)]
    title = f"What each control explains, by {gaps.groups.name}"
    return display_tables.build_table(title, caption, header, rows, len(groups) <= 4)


def _describe_undefined_gaps(gaps: AdjustedGaps) -> Iterator[str]:
    groups = gaps.groups
    for is_affected, cause in (
        (gaps.is_confounded, "the controls determine who is in the group"),
        (gaps.is_separated, "all of the group have the same decision (separation)"),
    ):
        indices = np.flatnonzero(is_affected & ~_get_estimate(gaps).is_suppressed)
        if len(indices):
            labels = format_list(groups.labels[group] for group in indices)
            yield f"By {groups.name}, there is no adjusted gap for {labels}: {cause}."


def _describe_fit(gaps: AdjustedGaps) -> Iterator[str]:
    if gaps.separated_levels:
        # Naming a level would disclose the decision of the few people who may be in it.
        yield (
            f"Separation: in {len(gaps.separated_levels):,} of the controls' levels every row has "
            "the same decision. Those rows affect no coefficient, and add a gap of 0 to the "
            "average."
        )
    if gaps.collinear_controls:
        yield (
            f"Collinear controls: {format_list(gaps.collinear_controls)}. The gaps shown are "
            "unaffected, but how the explained part divides among them is arbitrary."
        )
    if gaps.is_exact_fit:
        yield "Group and the controls reproduce the outcome exactly, so there is nothing to test."


def _build_plot(gaps: AdjustedGaps, number: int, settings: AuditSettings) -> PlotDefinition:
    groups = _list_shown(gaps)
    scale = _get_scale(gaps, settings)
    factor = 1 if scale.measure == "mean_difference" else 100
    values = factor * np.array([_convert_gap(gaps, gaps.raw_gap), *_get_estimate(gaps)[:3]])
    labels = [truncate_label(gaps.groups.labels[group]) for group in groups]
    reference = truncate_label(gaps.groups.labels[gaps.groups.comparison.reference])
    return PlotDefinition(
        "adjusted" if number == 1 else f"adjusted_{number}",
        f"Gaps before and after controls, by {gaps.groups.name}",
        f"Bars are {format_confidence(settings.confidence)} confidence intervals. At 0 a group "
        "equals the reference.",
        partial(_draw_gaps, labels, values[:, groups], f"Gap to {reference}, in {scale.name}"),
        (8.0, 1.5 + 0.35 * len(groups)),
    )


def _draw_gaps(labels: Sequence[str], values: Floats, axis_label: str, figure: "Figure") -> None:
    raw_gap, gap, low, high = values
    lines = np.arange(len(labels))
    axes = figure.subplots()
    axes.axvline(0, color=GRAY, linewidth=1)
    axes.scatter(raw_gap, lines, 36, COLORS[1], marker="s", label="Raw gap", zorder=3)
    axes.hlines(lines, low, high, colors=COLORS[0])
    axes.scatter(gap, lines, 28, COLORS[0], label="After controls", zorder=3)
    axes.set_yticks(lines, labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.set_xlabel(axis_label)
    add_legend_below(figure, axes)
