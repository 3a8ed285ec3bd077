"""The proxy job's display tables."""

import numpy as np

from fairlab.proxy.explanation import VerdictExplanation, list_reported_leaders
from fairlab.proxy.report.csv_tables import get_status
from fairlab.proxy.report.formatting import (
    format_association,
    format_component_kind,
    format_direction,
    format_epsilon,
    format_subject,
)
from fairlab.proxy.report.gaps import build_gap_table
from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.proxy_search.results import CaseResult, SearchResult
from fairlab.reporting.numbers import format_figure, format_upper_bound
from fairlab.reporting.plot_style import truncate_label
from fairlab.reporting.result import DisplayTable

_MAX_CONTRIBUTIONS = 12
_MAX_CASES = 24
_MAX_INPUTS = 20


def build_display_tables(
    inputs: ProxyInputs, search_result: SearchResult, explanation: VerdictExplanation
) -> list[DisplayTable]:
    cases = list_reported_leaders(inputs, search_result)
    composition_tables = [
        _build_composition(inputs, case)
        for case in cases
        if case.verdict != "none" and case.reported_component.influence
    ]
    return [
        *composition_tables,
        _build_verdicts(inputs, search_result),
        *(
            build_gap_table(inputs, case.attribute, explanation.gaps[case.attribute])
            for case in cases
            if case.attribute in explanation.gaps
        ),
        *(_build_single_inputs(inputs, case) for case in cases),
    ]


def _build_composition(inputs: ProxyInputs, case: CaseResult) -> DisplayTable:
    rows = [
        [
            truncate_label(contribution.feature, 48),
            format_figure(contribution.alpha) if contribution.alpha > 0 else "",
            f"{contribution.covariance_share:z.1%}",
            f"{contribution.variance_share:z.1%}",
        ]
        for contribution in inputs.list_contributions(case, _MAX_CONTRIBUTIONS)
    ]
    return DisplayTable(
        f"Inputs of the {format_component_kind(case)} for "
        f"{format_subject(inputs.attributes[case.attribute])}",
        "Alpha is how much of the input's term the component takes. The shares split the "
        "component's covariance with the attribute, and its variance; each sums to 100%, and a "
        "negative share works against the rest.",
        ["Input", "Alpha", "Share of association", "Share of influence"],
        rows,
        show_in_terminal=True,
    )


def _build_verdicts(inputs: ProxyInputs, search_result: SearchResult) -> DisplayTable:
    cases = search_result.cases
    truncation_note = ""
    if len(cases) > _MAX_CASES:
        count = min(sum(case.verdict != "none" for case in cases) + 4, _MAX_CASES)
        cases = sorted(cases, key=lambda case: case.rank)[:count]
        truncation_note = (
            f" (the most severe {count} of the {len(search_result.cases):,} in proxies.csv)"
        )

    def format_row(case: CaseResult) -> list[str]:
        attribute = inputs.attributes[case.attribute]
        reported = case.reported_component
        direction_text = format_direction(attribute, case.direction)
        needs_prefix = len(inputs.layout.protected) > 1 and attribute.group is not None
        figures = [
            format_association(inputs, case.attribute, reported.association)
            if reported.influence
            else "-",
            format_figure(reported.influence),
            format_figure(reported.upper)
            if reported.optimal
            else format_upper_bound(reported.upper),
        ]
        return [
            truncate_label(
                f"{attribute.protected}: {direction_text}" if needs_prefix else direction_text, 42
            ),
            format_epsilon(inputs, case.epsilon),
            *(["-"] * len(figures) if case.attribute in inputs.suppressed_attributes else figures),
            get_status(reported),
            case.verdict,
        ]

    caption = (
        "Of the components with an association of at least ε, the one of greatest influence. No "
        f"other exceeds the bound. It is a proxy from an influence of {inputs.spec.delta:g}."
    )
    if (inputs.reliabilities < 1).any():
        caption += (
            " For an estimated group, a proxy must reach ε at the low end of its range of "
            "association. Any other row shows the strongest that reaches ε at the high end."
        )
    return DisplayTable(
        f"The strongest component in each direction{truncation_note}",
        caption,
        ["Component", "ε", "Association", "Influence", "Bound", "Status", "Verdict"],
        list(map(format_row, cases)),
        show_in_terminal=True,
        text_columns=(5, 6),
    )


def _build_single_inputs(inputs: ProxyInputs, case: CaseResult) -> DisplayTable:
    attribute = inputs.attributes[case.attribute]
    names = inputs.features
    correlation, influence = inputs.measure_single_inputs(case.attribute)
    model_association = inputs.compute_model_association(case.attribute)
    order = np.argsort(-np.abs(correlation), kind="stable")[:_MAX_INPUTS]
    truncation_note = (
        f" (the {len(order)} most associated of {len(names):,})" if len(order) < len(names) else ""
    )
    return DisplayTable(
        f"Each input alone, against {format_subject(attribute)}{truncation_note}",
        "What a check of one input at a time would show. The whole model has influence 1 and "
        f"association {format_association(inputs, case.attribute, model_association)}.",
        ["Input", "Direction", "Association", "Influence"],
        [
            [
                names[index],
                format_direction(attribute, "pos" if correlation[index] > 0 else "neg")
                if correlation[index]
                else "",
                format_association(inputs, case.attribute, correlation[index] ** 2),
                format_figure(influence[index]),
            ]
            for index in order
        ],
        text_columns=(1,),
    )
