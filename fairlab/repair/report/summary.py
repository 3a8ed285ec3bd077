"""The title, the finding and the caveat."""

from collections.abc import Iterator
from itertools import groupby

from fairlab.core.errors import format_count, format_list
from fairlab.glm.links import Link
from fairlab.repair.analysis import RepairAnalysis
from fairlab.repair.assessment import ModelAssessment
from fairlab.repair.candidates import ModelName
from fairlab.repair.report.formatting import (
    format_accuracy,
    format_attribute,
    format_ceiling,
    format_protected_columns,
    get_metric_label,
    get_prediction_label,
    get_split_label,
)
from fairlab.reporting.numbers import format_figure, format_number, format_percent

_VERDICT_PHRASES = {
    "proxy": "has a proxy",
    "undecided": "may have a proxy",
    "exempt": "has only exempt proxies",
    "none": "has no proxy",
}
_MIN_UNSTATED_MARGIN_RATIO = 0.6
_MAX_STATED_CEILING = 0.999
_MIN_BOOTSTRAP_SHARE = 0.8
"""Below this share, the finding says that the verdict is sensitive to the sample."""


def format_title(analysis: RepairAnalysis) -> str:
    target = analysis.training.design.layout.target
    subject = "a model" if target is None else f"a model of {target.name}"
    return f"Repairing {subject}: proxies for {format_protected_columns(analysis)}"


def format_finding(analysis: RepairAnalysis) -> Iterator[str]:
    if analysis.is_nearly_constant:
        yield _format_nearly_constant(analysis)
    if analysis.saved_name is ModelName.DISCRIMINATION_FREE:
        yield _format_discrimination_free(analysis)
    yield _format_repair(analysis)
    if analysis.is_borderline:
        yield (
            "That verdict is borderline: fairlab proxy does not clear its own fit to all rows. "
            "--test-size 0 repairs that fit."
        )
    if removed_terms := analysis.training.design.removed_terms:
        yield f"Removed, because they read a protected column: {format_list(removed_terms)}."
    if not analysis.is_unchanged:
        yield " ".join(_format_cost(analysis))
    if analysis.is_certified:
        yield " ".join(_format_proofs(analysis))
    yield from _format_outcomes(analysis)


def format_caveat(analysis: RepairAnalysis) -> str:
    return (
        "No proxy does not mean equal outcomes, or compliance with any law. It means that no "
        "weighted part of this score is both associated with "
        f"{format_protected_columns(analysis)} and influential, at these thresholds, in these "
        "rows. Check new data with fairlab proxy --model, and decisions with fairlab audit."
    )


def _get_accuracy(analysis: RepairAnalysis, name: ModelName) -> str:
    return format_accuracy(analysis.get_explained_shares(name)[analysis.reported_split])


def _format_nearly_constant(analysis: RepairAnalysis) -> str:
    is_constant = analysis.assessments[ModelName.REPAIRED].inputs.terms.score_std == 0
    sentence = (
        f"Only {'a constant' if is_constant else 'a nearly constant'} model was found to be free "
        f"of proxies for {format_protected_columns(analysis)}: it predicts little or no better "
        "than the mean. Add other inputs, name those that a business need justifies with "
        "--exempt, or raise --epsilon."
    )
    ratios = analysis.lowered_problem.epsilons / analysis.stated_problem.epsilons
    if ratios.min() < _MIN_UNSTATED_MARGIN_RATIO:
        sentence += (
            f" With so few rows, the margin lowers ε by up to {1 - ratios.min():.0%}, so more "
            "rows or a lower --margin may also help."
        )
    return sentence


def _format_discrimination_free(analysis: RepairAnalysis) -> str:
    return (
        f"The saved model is the discrimination-free price, which "
        f"{_format_verdict(analysis.saved)}. That method removes omitted-variable bias, not "
        "proxies."
    )


def _format_verdict(assessment: ModelAssessment) -> str:
    phrase = _VERDICT_PHRASES[assessment.verdict]
    case = assessment.worst_case
    if case is None or case.verdict != "proxy":
        return phrase
    attribute = format_attribute(assessment.inputs.attributes[case.attribute])
    influence = format_figure(case.reported_component.influence)
    return f"{phrase} for {attribute}, of influence {influence}"


def _format_repair(analysis: RepairAnalysis) -> str:
    repaired = analysis.assessments[ModelName.REPAIRED]
    phrase = f"{_VERDICT_PHRASES[repaired.verdict]} for {format_protected_columns(analysis)}"
    if analysis.is_unchanged:
        is_saved = analysis.saved_name is ModelName.REPAIRED
        outcome = "is saved unchanged" if is_saved else "needs no repair"
        return f"The original model {phrase}, so it {outcome}."
    return f"The repaired model {phrase}. The original {_format_verdict(analysis.original)}."


def _format_cost(analysis: RepairAnalysis) -> Iterator[str]:
    repaired = _get_accuracy(analysis, ModelName.REPAIRED)
    metric = get_metric_label(analysis)
    if analysis.has_target:
        original = _get_accuracy(analysis, ModelName.ORIGINAL)
        yield f"On {get_split_label(analysis)}, {metric} goes from {original} to {repaired}."
    else:
        yield f"Its {metric} is {repaired}."
    dropped = _get_accuracy(analysis, ModelName.DROPPED_INPUTS)
    yield f"The best model found by dropping inputs reaches {dropped}."
    point = analysis.selected_point
    if point.ceiling < _MAX_STATED_CEILING:
        ceiling = format_ceiling(point.ceiling)
        sentence = f"On all rows, no proxy-free model of these inputs can pass {ceiling}"
        if analysis.training.split_moments[1].rows:
            sentence += f"; the repair has {format_accuracy(point.explained_shares[2])}"
        yield f"{sentence}."


def _format_proofs(analysis: RepairAnalysis) -> Iterator[str]:
    name = "certificate.json" if analysis.certificate_document else "a certificate"
    yield f"Two proofs passed: {name}, and the exact search on the saved model."
    if (bootstrap := analysis.bootstrap) is None:
        return
    yield (
        f"The verdict holds in {format_percent(bootstrap.share)} of "
        f"{format_count(bootstrap.resample_count, 'bootstrap resample')}."
    )
    if bootstrap.share < _MIN_BOOTSTRAP_SHARE:
        remedy = "lower --epsilon" if analysis.is_unchanged else "use more rows or raise --margin"
        yield f"It may not hold on new data: {remedy}."


def _format_outcomes(analysis: RepairAnalysis) -> Iterator[str]:
    """Yield, by protected column, the gap between its extreme groups under the saved model."""
    index = analysis.saved_index
    shown = (group for group in analysis.groups if not group.is_suppressed)
    is_ratio = analysis.training.scale.link is Link.LOG
    for protected, groups in groupby(shown, key=lambda group: group.protected):
        ranked = sorted(groups, key=lambda group: group.mean_predictions[index])
        low = ranked[0].mean_predictions
        high = ranked[-1].mean_predictions
        if len(ranked) < 2 or analysis.saved.inputs.terms.score_std == 0:
            continue
        if is_ratio:
            before, after = (f"{high[i] / low[i]:.3f}" for i in (0, index))
        else:
            before, after = (format_number(high[i] - low[i]) for i in (0, index))
        sentence = (
            f"By {protected}, the mean {get_prediction_label(analysis)} is "
            f"{format_number(high[index])} for {ranked[-1].group!r} and "
            f"{format_number(low[index])} for {ranked[0].group!r}, "
            f"a {'ratio' if is_ratio else 'gap'} of {after}"
        )
        if analysis.saved is not analysis.original:
            sentence += f" (originally {before})"
        yield f"{sentence}."
