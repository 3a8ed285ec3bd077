"""The proxy job's finding."""

from collections.abc import Iterator
from shlex import quote

import numpy as np

from fairlab.core.errors import format_count, format_list
from fairlab.models.additive import TermKind
from fairlab.proxy.explanation import VerdictExplanation, list_leading_cases
from fairlab.proxy.report.formatting import (
    format_association,
    format_direction,
    format_epsilon,
    format_subject,
)
from fairlab.proxy.report.gaps import describe_gap
from fairlab.proxy_analysis.encodings import AlternativeEncoding, EncodingKind, format_value
from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.proxy_analysis.verdicts import UndecidedReason, VerdictReview
from fairlab.proxy_search.results import CaseResult, SearchResult
from fairlab.proxy_search.search import SIGNS
from fairlab.proxy_search.smallest import SmallestProxy
from fairlab.reporting.numbers import format_figure, format_upper_bound
from fairlab.stats.support import MIN_SUPPORT

_MAX_DESCRIBED_ENCODINGS = 6
_MAX_LISTED_INPUTS = 6
_DECOMPOSITIONS = {
    TermKind.SHAP: "the SHAP terms of the trees",
    TermKind.CONTRIBUTIONS: "the contribution columns given",
}


def format_finding(
    inputs: ProxyInputs, review: VerdictReview, explanation: VerdictExplanation
) -> list[str]:
    search_result = review.search_result
    cases = list_leading_cases(inputs, search_result.cases)
    leading_case = cases[0]
    is_reported = leading_case.attribute not in inputs.suppressed_attributes
    sentences = []
    for case in cases:
        sentences.append(_format_verdict(inputs, review, case))
        if case is leading_case and is_reported and case.verdict in ("proxy", "exempt"):
            sentences.append(_format_origin(inputs, case))
        if smallest := explanation.smallest_proxies.get(case.key):
            sentences.append(_describe_smallest_proxy(inputs, case, smallest))
        if gap := explanation.gaps.get(case.attribute):
            sentences.append(describe_gap(inputs, case.attribute, gap))
    if inputs.protected_inputs:
        sentences.insert(
            1,
            "The model uses protected columns directly, as inputs: "
            f"{format_list(inputs.protected_inputs)}. The verdict does not cover that use.",
        )
    if decomposition := _DECOMPOSITIONS.get(inputs.term_kind):
        sentences.append(
            f"The verdict holds for {decomposition}. Another decomposition of the same model may "
            "give another."
        )
    if any(case.verdict == "undecided" for case in cases):
        sentences += describe_encodings(review)
    sentences += _describe_omissions(review)
    if leading_case.verdict == "proxy":
        sentences.append(_suggest_repair(inputs))
    if is_reported and review.reasons.get(leading_case.key) in (None, UndecidedReason.BOUNDS):
        sentences.append(_format_chance(inputs, search_result, leading_case))
    return sentences


def _suggest_repair(inputs: ProxyInputs) -> str:
    if inputs.term_kind is TermKind.LINEAR:
        return "For an accurate model with no proxy, run fairlab repair with the same flags."
    return "For a linear model with no proxy, run fairlab repair on the inputs, with --target."


def _describe_smallest_proxy(inputs: ProxyInputs, case: CaseResult, proxy: SmallestProxy) -> str:
    indices = np.flatnonzero(proxy.alpha)
    figures = (
        f"influence {format_figure(proxy.influence)} and association "
        f"{_describe_association(inputs, case, proxy.association)}"
    )
    correlations, influences = inputs.measure_single_inputs(case.attribute)
    associations = correlations**2
    if len(indices) == 1:
        is_other_proxy = (
            (SIGNS[case.direction] * correlations > 0)
            & (associations >= case.reported_component.threshold)
            & (influences >= inputs.spec.delta)
            & ~inputs.exempt
            & (proxy.alpha == 0)
        )
        sentence = f"{inputs.features[indices[0]]!r} is a proxy by itself, with {figures}."
        if others := inputs.get_names(is_other_proxy):
            sentence += f" So is {'each of ' if others[1:] else ''}{format_list(others)}."
        return sentence
    indices = indices[np.argsort(-associations[indices], kind="stable")]
    names = format_list([inputs.features[index] for index in indices], _MAX_LISTED_INPUTS)
    qualifier = "that holds" if proxy.is_minimal else "found to hold"
    strongest = _describe_association(inputs, case, associations[indices[0]])
    return (
        f"The smallest set of inputs {qualifier} such a proxy is {names}, with {figures}. Of "
        f"these, {inputs.features[indices[0]]!r} has the highest association alone: {strongest}."
    )


def _describe_association(inputs: ProxyInputs, case: CaseResult, association: float) -> str:
    text = format_association(inputs, case.attribute, association)
    return text if inputs.reliabilities[case.attribute] == 1 else f"{text} with the true group"


def _describe_omissions(review: VerdictReview) -> Iterator[str]:
    for needs_confirmation in (True, False):
        names = ", ".join(
            f"{column.name!r} ({column.reason.description})"
            for column in review.omitted_columns
            if column.needs_confirmation == needs_confirmation
        )
        if names and needs_confirmation:
            yield (
                f"Left out by fairlab, and so not searched: {names}. Confirm that with --drop "
                "(drop), or list the inputs with --features (data_headers)."
            )
        elif names:
            yield f"Left out as carrying no information: {names}."


def describe_encodings(review: VerdictReview) -> Iterator[str]:
    failed = review.sensitivity.failed_encodings
    yield from map(_describe_encoding, failed[:_MAX_DESCRIBED_ENCODINGS])
    remedy = "State each with --numeric, --categorical or --missing-value"
    if others := dict.fromkeys(item.column for item in failed[_MAX_DESCRIBED_ENCODINGS:]):
        yield f"The same holds for {format_list(others)}. {remedy}."
    if unchecked := dict.fromkeys(item.column for item in review.sensitivity.unchecked):
        yield (
            f"{format_list(unchecked)} may hold category codes or missing-value codes, and the "
            f"time limit, the column limit or a failed fit stopped that check. "
            f"{remedy}, or raise --time-limit."
        )


def _describe_encoding(encoding: AlternativeEncoding) -> str:
    name = encoding.column
    if encoding.kind is EncodingKind.CATEGORY_CODES:
        condition = f"the integers in {name!r} are category codes"
        flags = f"--categorical {quote(name)}"
    else:
        values = list(map(format_value, encoding.values))
        condition = f"{' or '.join(values)} in {name!r} marks a missing value"
        flags = " ".join(f"--missing-value {quote(f'{name}={value}')}" for value in values)
    return (
        f"A proxy is not ruled out if {condition}. If so, pass {flags}; if the values are "
        f"quantities, pass --numeric {quote(name)}."
    )


def _explain_undecided(inputs: ProxyInputs, review: VerdictReview, case: CaseResult) -> str:
    reason = review.reasons[case.key]
    if reason is UndecidedReason.AMBIGUOUS_COLUMN:
        return "the verdict depends on how a numeric column is read"
    if reason is UndecidedReason.OMITTED_COLUMN:
        return "the verdict depends on a column that fairlab left out"
    if case.attribute in inputs.suppressed_attributes:
        return f"a group has fewer than {MIN_SUPPORT} people"
    if reason is UndecidedReason.IMPRECISE_GROUPS:
        return (
            "the group probabilities are too imprecise, with a reliability of "
            f"{inputs.reliabilities[case.attribute]:.2g}. A component has influence "
            f"{format_figure(case.reported_component.influence)} and association "
            f"{_describe_association(inputs, case, case.reported_component.association)}. "
            "More precise probabilities, or a sample with recorded groups, would decide"
        )
    if reason is UndecidedReason.TOO_FEW_ROWS:
        return (
            "the group has too few rows. A component passes both thresholds, but the greatest "
            f"association, {format_figure(case.max_association)}, "
            f"cannot be told from noise, which can reach "
            f"{format_figure(review.search_result.chance)}"
        )
    return (
        f"the greatest influence lies between "
        f"{format_figure(case.reported_component.influence)} and "
        f"{format_upper_bound(case.reported_component.upper)}"
    )


def _format_clearance(inputs: ProxyInputs, search_result: SearchResult, column: int) -> str:
    """State that no group of the protected column of index `column` has a proxy."""
    cases = [
        case for case in search_result.cases if inputs.attributes[case.attribute].column == column
    ]
    scope = "" if inputs.spec.direction == "both" else f" in direction {inputs.spec.direction}"
    epsilon = format_epsilon(inputs, min(case.epsilon for case in cases))
    max_epsilon = format_epsilon(inputs, max(case.epsilon for case in cases))
    if not inputs.spec.epsilon and max_epsilon != epsilon:
        epsilon = f"{epsilon} to {max_epsilon} by group size"
        reason = "no component reaches both thresholds for any group"
    elif any(case.attribute in inputs.suppressed_attributes for case in cases):
        reason = "no component reaches both thresholds"
    elif upper := max(case.reported_component.upper for case in cases):
        reason = (
            "a component with that association has an influence of at most "
            f"{format_upper_bound(upper)}"
        )
    else:
        max_association = max(
            inputs.bound_association(case.attribute, case.max_association)[1] for case in cases
        )
        reason = (
            f"no component{scope or ' of the model'} has an association above "
            f"{format_upper_bound(max_association)}"
        )
    if any(inputs.reliabilities[case.attribute] < 1 for case in cases):
        reason += ", allowing for the imprecision of the probabilities"
    return (
        f"No proxy for {inputs.layout.protected[column].name}{scope} (association at least "
        f"{epsilon}, influence at least {inputs.spec.delta:g}): it is proved that {reason}."
    )


def _format_verdict(inputs: ProxyInputs, review: VerdictReview, case: CaseResult) -> str:
    attribute = inputs.attributes[case.attribute]
    if case.verdict == "none":
        return _format_clearance(inputs, review.search_result, attribute.column)
    reported = case.reported_component
    limits = (
        f"association at least {format_epsilon(inputs, case.epsilon)}, "
        f"influence at least {inputs.spec.delta:g}"
    )
    name = format_subject(attribute)
    if case.verdict == "undecided":
        explanation = _explain_undecided(inputs, review, case)
        return f"A proxy for {name} ({limits}) is neither found nor ruled out: {explanation}."
    if case.attribute in inputs.suppressed_attributes:
        return (
            f"The verdict for {name} ({limits}) is {case.verdict!r}. Its figures are suppressed: a "
            f"group has fewer than {MIN_SUPPORT} people."
        )
    direction_text = format_direction(attribute, case.direction)
    proof = (
        "proved to be the greatest"
        if reported.optimal
        else f"and none can exceed {format_upper_bound(reported.upper)}"
    )
    component = (
        f"a component that "
        f"{direction_text if attribute.group is None else 'is ' + direction_text} has association "
        f"{_describe_association(inputs, case, reported.association)} and "
        f"influence {format_figure(reported.influence)}, {proof}"
    )
    exempt = format_list(inputs.get_names(inputs.exempt))
    if case.verdict == "exempt":
        return f"Every proxy for {name} ({limits}) is exempt through {exempt}: {component}."
    if reported.search == "all":
        return f"Found a proxy for {name} ({limits}): {component}."
    scope_text = (
        "among those without them"
        if reported.search == "without_exempt"
        else f"among those with association at least {format_figure(reported.threshold)}"
    )
    return (
        f"Found a proxy for {name} ({limits}) that the exempt inputs ({exempt}) do not excuse: "
        f"{component} {scope_text}."
    )


def _format_origin(inputs: ProxyInputs, case: CaseResult) -> str:
    contributions = inputs.list_contributions(case)
    leading = [
        contribution for contribution in contributions[:3] if contribution.covariance_share >= 0.1
    ] or contributions[:1]
    source = (
        f"It is the input {contributions[0].feature!r} alone"
        if len(contributions) == 1
        else f"It combines {len(contributions):,} of the "
        f"{format_count(len(inputs.features), 'input')}, and owes "
        f"its association most to {format_list(contribution.feature for contribution in leading)}"
    )
    correlation, _ = inputs.measure_single_inputs(case.attribute)
    max_single_association = float((correlation**2).max())
    single_input_note = (
        f", and no single input has more than {format_upper_bound(max_single_association)}"
        if max_single_association < case.epsilon and inputs.reliabilities[case.attribute] == 1
        else ""
    )
    model_association = _describe_association(
        inputs, case, inputs.compute_model_association(case.attribute)
    )
    return f"{source}; the whole model has association {model_association}{single_input_note}."


def _format_chance(inputs: ProxyInputs, search_result: SearchResult, case: CaseResult) -> str:
    rows = round(inputs.statistics.effective_rows)
    size = format_count(rows, "row" if rows == inputs.statistics.moments.rows else "weighted row")
    chance = format_figure(search_result.chance)
    level = f"With {size}, chance alone can give a component an association of {chance}"
    if case.verdict == "none":
        return f"{level}."
    if case.max_association <= search_result.chance:
        return (
            f"{level}, and the greatest association here is {format_figure(case.max_association)}: "
            f"this result cannot be told "
            "from noise."
        )
    if case.reported_component.association <= search_result.chance:
        return (
            f"{level}, which is more than this one has. Others reach "
            f"{format_figure(case.max_association)}: search "
            "again with an epsilon above the chance level."
        )
    return f"{level}; the greatest association here is {format_figure(case.max_association)}."
