"""The formatted tables of the terminal summary and the report."""

import numpy as np

from fairlab.repair.analysis import RepairAnalysis
from fairlab.repair.assessment import ModelAssessment
from fairlab.repair.candidates import ModelName
from fairlab.repair.report.formatting import (
    MODEL_LABELS,
    format_accuracy,
    format_attribute,
    get_metric_label,
    get_prediction_label,
)
from fairlab.reporting.numbers import (
    UNDEFINED_TEXT,
    format_figure,
    format_number,
    format_percent,
    format_upper_bound,
)
from fairlab.reporting.result import DisplayTable

_MAX_TERMINAL_GROUPS = 12
_MAX_INPUT_ROWS = 30


def build_display_tables(analysis: RepairAnalysis) -> list[DisplayTable]:
    return [
        _build_model_table(analysis),
        _build_group_table(analysis),
        _build_threshold_table(analysis),
        _build_input_table(analysis),
    ]


def _build_model_table(analysis: RepairAnalysis) -> DisplayTable:
    has_test_rows = analysis.training.split_moments[1].rows > 0
    split_names = ["Training", "Held out"] if has_test_rows else ["All rows"]
    rows = []
    for name, assessment in analysis.assessments.items():
        shares = analysis.get_explained_shares(name)[: len(split_names)]
        rows.append(
            [
                MODEL_LABELS[name] + (" (saved)" if name is analysis.saved_name else ""),
                *(UNDEFINED_TEXT if np.isnan(item) else format_accuracy(item) for item in shares),
                str(assessment.inputs.terms.active.sum()),
                _format_influence(assessment),
                assessment.verdict,
            ]
        )
    header = ["Model", *split_names, "Inputs", "Influence", "Verdict"]
    return DisplayTable(
        title=f"Accuracy ({get_metric_label(analysis)}) and verdict of each model",
        caption="Influence is that of the strongest component whose association reaches ε. A "
        f"proxy needs {analysis.settings.delta:g}. Verdicts are on all rows.",
        header=header,
        rows=rows,
        show_in_terminal=True,
        text_columns=[len(header) - 1],
    )


def _format_influence(assessment: ModelAssessment) -> str:
    case = assessment.worst_case
    if case is None or case.verdict != assessment.verdict:
        return UNDEFINED_TEXT
    return format_figure(case.reported_component.influence)


def _build_group_table(analysis: RepairAnalysis) -> DisplayTable:
    index = analysis.saved_index
    has_target = analysis.has_target and not analysis.training.scale.is_points
    rows = []
    for group in analysis.groups:
        means = group.mean_predictions
        rows.append(
            [
                f"{group.protected}={group.group}",
                f"{group.size:,.0f}",
                *([format_number(group.mean_target)] if has_target else []),
                format_number(means[0]),
                format_number(means[index]),
                format_number(means[index] - means[0], signed=True),
                format_percent(group.increased_shares[index]),
                format_percent(group.decreased_shares[index]),
            ]
        )
    target_header = ["Actual"] if has_target else []
    return DisplayTable(
        title=f"Mean {get_prediction_label(analysis)} by group",
        caption="On all rows. Higher and Lower are the shares of the group whose prediction rises "
        "and falls from the original model to the saved one.",
        header=["Group", "n", *target_header, "Original", "Saved", "Change", "Higher", "Lower"],
        rows=rows,
        show_in_terminal=len(rows) <= _MAX_TERMINAL_GROUPS,
    )


def _build_threshold_table(analysis: RepairAnalysis) -> DisplayTable:
    inputs = analysis.training.inputs
    rows = []
    for index, attribute in enumerate(inputs.attributes):
        cells = [
            format_attribute(attribute),
            format_figure(analysis.stated_problem.epsilons[index]),
            format_figure(analysis.lowered_problem.epsilons[index]),
        ]
        for assessment in (analysis.original, analysis.saved):
            cases = (case for case in assessment.cases if case.attribute == index)
            case = min(cases, key=lambda item: item.rank)
            bound = format_upper_bound(case.reported_component.upper)
            cells.append(UNDEFINED_TEXT if index in inputs.suppressed_attributes else bound)
            cells.append(case.verdict)
        rows.append(cells)
    return DisplayTable(
        title="Thresholds and verdicts by attribute",
        caption="Fitted ε includes the margin. A bound is the most influence that a component can "
        "have if its association reaches ε, as proved by the exact search.",
        header=[
            "Attribute",
            "ε",
            "Fitted ε",
            "Original bound",
            "Verdict",
            "Saved bound",
            "Verdict",
        ],
        rows=rows,
        text_columns=[4, 6],
    )


def _build_input_table(analysis: RepairAnalysis) -> DisplayTable:
    before, after, dropped = (
        _compute_term_stds(analysis.assessments[name])
        for name in (ModelName.ORIGINAL, analysis.saved_name, ModelName.DROPPED_INPUTS)
    )
    names = sorted(before, key=lambda name: -max(before[name], after.get(name, 0.0)))
    rows = [
        [
            name,
            format_number(before[name]),
            format_number(after.get(name, 0.0)),
            format_percent(after.get(name, 0.0) / (before[name] or np.nan)),
            "kept" if dropped.get(name) else "dropped",
        ]
        for name in names[:_MAX_INPUT_ROWS]
    ]
    caption = "The standard deviation of each input's term, on the scale of the score."
    if len(names) > len(rows):
        caption += f" These are the {len(rows)} largest of {len(names):,}."
    return DisplayTable(
        title="Size of each input's effect",
        caption=caption,
        header=["Input", "Original", "Saved", "Saved / original", "In the best subset"],
        rows=rows,
        text_columns=[4],
    )


def _compute_term_stds(assessment: ModelAssessment) -> dict[str, float]:
    terms = assessment.inputs.terms
    stds = np.sqrt(terms.gram.diagonal() * terms.active) * terms.score_std
    return dict(zip(assessment.model.term_inputs, stds.tolist(), strict=True))
