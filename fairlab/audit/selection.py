"""The selection rule in words, whether it is adverse, and whether it agrees with the target."""

from collections.abc import Sequence

from fairlab.audit.comparison import AuditSettings
from fairlab.audit.cutoff import ScoreCutoff
from fairlab.audit.group_statistics import GroupStatistics, get_confusion_counts
from fairlab.audit.options import has_cutoff
from fairlab.audit.quantities import ScoreProfile
from fairlab.core.errors import InputError, format_list
from fairlab.core.rows import ColumnLayout, RoleColumn
from fairlab.data.inference.polarity import (
    is_positive_label_adverse,
    is_positive_label_named_adverse,
    is_risk_name,
)
from fairlab.data.parsing.column_names import split_words
from fairlab.metrics.intervals import Proportion, compute_proportion
from fairlab.metrics.significance import compute_p_value
from fairlab.spec.types import AuditSpec, Spec

_POLARITY_SIGNIFICANCE_LEVEL = 0.05
_DECISION_WORDS = frozenset(
    {"action", "taken", "code", "decision", "disposition", "outcome", "status"}
)
_MAX_CODE_RANGE = 10
_CLASSIFIER_COLUMNS = frozenset({"prediction", "score", "reason"})
_BARE_YES = frozenset({"1", "y", "yes", "true"})


def describe_selection(
    prediction: RoleColumn, options: AuditSpec, cutoff: ScoreCutoff | None
) -> str:
    """Return the condition under which a row is selected, or "" if there are no decisions."""
    if len(options.selected) > 1:
        return f"{prediction.name} is {' or '.join(repr(str(value)) for value in options.selected)}"
    if prediction.labels is not None:
        return f"{prediction.name} is {prediction.labels[1]!r}"
    if cutoff is None:
        return ""
    threshold = f"{cutoff.threshold:.15g}"
    if cutoff.is_median:
        side = "below" if cutoff.selects_low else "above"
        return f"{prediction.name} is {side} its median of {threshold}"
    return f"{prediction.name} is {threshold} or {'less' if cutoff.selects_low else 'more'}"


def check_score_direction(spec: Spec, prediction: RoleColumn, profile: ScoreProfile) -> None:
    """Raise InputError if `select_scores` is omitted and its default would mislead.

    A quantile of a risk would select the riskiest rows, and codes of decisions have no order.
    """
    options = spec.audit
    name = prediction.name
    if prediction.labels is not None or options.select_scores is not None:
        return
    uses_quantile = options.threshold == "median" or (
        options.threshold is None and bool(options.selection_rate or options.preset)
    )
    if uses_quantile and is_risk_name(name):
        raise InputError(
            f"By its name, the prediction {name!r} is a risk, so the highest scores may be the "
            "rejected ones. Pass --select-scores low (select_scores) to select the lowest, as an "
            "approval does, or --select-scores high to select the highest."
        )
    is_quantity = has_cutoff(options) or options.log_outcome or spec.exposure is not None
    has_code_values = profile.are_integers and profile.high - profile.low <= _MAX_CODE_RANGE
    if has_code_values and not is_quantity and _DECISION_WORDS & set(split_words(name)[-1:]):
        raise InputError(
            f"The prediction {name!r} holds integers from {profile.low:g} to {profile.high:g}, and "
            "by its name they are codes of decisions, whose mean is meaningless. Name each code "
            "that counts as selected with --selected (selected). If they are scores, pass "
            "--select-scores high or low."
        )


def check_predicted_label(spec: Spec, layout: ColumnLayout, column_names: Sequence[str]) -> None:
    """Raise InputError if a bare yes in the output of `predict` may predict an adverse column."""
    prediction = layout.prediction
    assert prediction is not None
    is_stated = spec.audit.selected or spec.positive is not None or layout.target is not None
    if is_stated or prediction.name != "prediction" or prediction.labels is None:
        return
    if (
        not _CLASSIFIER_COLUMNS.issubset(column_names)
        or prediction.labels[1].lower() not in _BARE_YES
    ):
        return
    if names := [
        name for name in column_names if is_positive_label_adverse(name, prediction.labels)
    ]:
        raise InputError(
            f"'prediction' is the output of fairlab predict, and may predict {format_list(names)}, "
            f"where {prediction.labels[1]!r} is adverse. Name the favourable decision with "
            f"--selected (selected): {prediction.labels[0]!r} or {prediction.labels[1]!r}."
        )


def is_selection_adverse(
    layout: ColumnLayout, statistics: GroupStatistics, settings: AuditSettings
) -> bool:
    """Return whether a selection is a denial, a high risk, or predicts an adverse target."""
    prediction = layout.prediction
    assert prediction is not None
    if not settings.has_decisions:
        return False
    if prediction.labels is None and is_risk_name(prediction.name):
        return not settings.selects_low
    if prediction.labels is not None and _is_label_adverse(prediction):
        return True
    if not (settings.has_error_rates and layout.target and _is_label_adverse(layout.target)):
        return False
    tpr, fpr = _compute_positive_rates(statistics, settings)
    return bool(tpr.rate > fpr.rate)


def _is_label_adverse(column: RoleColumn) -> bool:
    assert column.labels is not None
    return is_positive_label_named_adverse(column.name, column.labels)


def _compute_positive_rates(
    statistics: GroupStatistics, settings: AuditSettings
) -> tuple[Proportion, Proportion]:
    """Return the true and the false positive rate over all groups."""
    weights = get_confusion_counts(statistics.cell_weights, "fpr").sum(axis=0)
    squares = get_confusion_counts(statistics.cell_squared_weights, "fpr").sum(axis=0)
    fpr, fnr = (
        compute_proportion(weights, measure, squares if settings.has_sampling_weights else None)
        for measure in ("fpr", "fnr")
    )
    return Proportion(1 - fnr.rate, fnr.size), fpr


def check_target_polarity(
    spec: Spec,
    layout: ColumnLayout,
    statistics: GroupStatistics,
    settings: AuditSettings,
    rule: str,
) -> None:
    """Raise InputError if positives are selected significantly less often than negatives.

    Approvals against defaults have this pattern, and their error rates would be complemented.
    No error is raised once the options state both the positive value and the selected decision.
    """
    if not settings.has_error_rates:
        return
    assert layout.prediction and layout.target and layout.target.labels
    negative, positive = layout.target.labels
    # With --positive 0, decisions of 0 and 1 may be predictions in the target's own labels.
    has_opposite_labels = layout.prediction.labels == (positive, negative)
    if spec.positive is not None and (spec.audit.selected or not has_opposite_labels):
        return
    tpr, fpr = _compute_positive_rates(statistics, settings)
    if not (tpr.rate < fpr.rate and compute_p_value(tpr, fpr) < _POLARITY_SIGNIFICANCE_LEVEL):
        return
    remedy = "Name the decision that predicts the positive value with --selected (selected)."
    if spec.positive is None:
        remedy = (
            "Name the target value that a selection should go with, using --positive (positive): "
            f"probably {negative!r}, or {positive!r} to keep this reading."
        )
    if settings.has_scores and not settings.selects_low:
        remedy += " If low scores are the selected ones, pass --select-scores low."
    raise InputError(
        f"The decisions run against the target {layout.target.name!r}: "
        f"{rule} in {tpr.rate:.1%} of the rows where "
        f"the target is {positive!r}, and in {fpr.rate:.1%} of those where it is {negative!r}. "
        f"{remedy}"
    )
