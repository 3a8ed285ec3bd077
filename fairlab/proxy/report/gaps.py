"""A gap between mean predictions, as a sentence and as a table."""

import numpy as np

from fairlab.core.errors import format_list
from fairlab.core.rows import RoleColumn
from fairlab.glm.links import Link
from fairlab.models.saved import SavedModel
from fairlab.proxy.report.formatting import format_group, format_other_group, format_subject
from fairlab.proxy_analysis.group_means import GroupGap
from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.reporting.numbers import format_number, format_percent
from fairlab.reporting.plot_style import truncate_label
from fairlab.reporting.result import DisplayTable

_MAX_NAMED_INPUTS = 3
_MIN_NAMED_SHARE = 0.1
_MAX_TABLE_INPUTS = 10


def describe_gap(inputs: ProxyInputs, attribute_index: int, gap: GroupGap) -> str:
    """State both means, their gap, and the inputs that account for most of it."""
    attribute = inputs.attributes[attribute_index]
    format_mean = format_percent if _is_probability(inputs) else format_number
    sentence = (
        f"The mean {_describe_prediction(inputs)} is {format_mean(gap.group_mean)} for "
        f"{format_group(attribute)} and {format_mean(gap.other_mean)} for "
        f"{format_other_group(attribute)}"
    )
    if inputs.reliabilities[attribute_index] < 1:
        sentence += ", weighted by the probabilities, which tends to understate a gap"
    difference = float(gap.contributions.sum())
    if abs(difference) <= 1e-9 * inputs.terms.score_std:
        return f"{sentence}."
    scale, gap_unit, part_unit = _select_gap_units(inputs, gap)
    shares = gap.contributions / difference
    order = np.argsort(-shares, kind="stable")[:_MAX_NAMED_INPUTS]
    first, *others = [order[0], *(i for i in order[1:] if shares[i] >= _MIN_NAMED_SHARE)]
    amounts = np.abs(scale * gap.contributions)
    parts = [
        f"{inputs.features[first]!r} accounts for {format_number(amounts[first])}{part_unit}",
        *(f"{inputs.features[index]!r} for {format_number(amounts[index])}" for index in others),
    ]
    offset = ""
    if shares.min() <= -_MIN_NAMED_SHARE:
        opposing = np.argsort(shares, kind="stable")[:_MAX_NAMED_INPUTS]
        names = [inputs.features[i] for i in opposing if shares[i] <= -_MIN_NAMED_SHARE]
        offset = f"; {format_list(names)} {'works' if len(names) == 1 else 'work'} the other way"
    return (
        f"{sentence}: {format_number(abs(scale * difference))}{gap_unit} "
        f"{'more' if difference > 0 else 'less'}, of which {', '.join(parts)}{offset}."
    )


def build_gap_table(inputs: ProxyInputs, attribute_index: int, gap: GroupGap) -> DisplayTable:
    attribute = inputs.attributes[attribute_index]
    scale, gap_unit, _ = _select_gap_units(inputs, gap)
    order = np.argsort(-np.abs(gap.contributions), kind="stable")
    amounts = [(inputs.features[index], gap.contributions[index]) for index in order]
    if len(order) > _MAX_TABLE_INPUTS + 1:
        merged = order[_MAX_TABLE_INPUTS:]
        amounts[_MAX_TABLE_INPUTS:] = [
            (f"({len(merged):,} others)", gap.contributions[merged].sum())
        ]
    amounts.append(("Total", gap.contributions.sum()))
    return DisplayTable(
        f"The gap in the mean {_describe_prediction(inputs)} by input, for "
        f"{format_subject(attribute)}",
        f"The mean for {format_group(attribute)} less that for {format_other_group(attribute)}. "
        "The parts sum to the total. They describe the model's arithmetic, not causes.",
        ["Input", "Part of the gap"],
        [
            [truncate_label(name, 48), format_number(scale * amount, signed=True) + gap_unit]
            for name, amount in amounts
        ],
    )


def _select_gap_units(inputs: ProxyInputs, gap: GroupGap) -> tuple[float, str, str]:
    """Return the factor on a difference of means, and the units of the gap and of its parts.

    A gap is relative only where 0 is known to be the origin of the predictions.
    """
    if _is_probability(inputs):
        return 100.0, " points", ""
    has_origin = inputs.link is Link.LOG or _get_target(inputs) is not None
    if has_origin and min(gap.group_mean, gap.other_mean) > 0:
        return 100 / gap.other_mean, "%", " points"
    return 1.0, "", ""


def _get_target(inputs: ProxyInputs) -> RoleColumn | None:
    """Return the column that the model is known to predict, if any."""
    if isinstance(inputs.model, SavedModel):
        return inputs.model.target
    return inputs.layout.target if inputs.fit else None


def _is_probability(inputs: ProxyInputs) -> bool:
    target = _get_target(inputs)
    if inputs.link is Link.LOGIT:
        return True
    return target is not None and target.labels is not None and inputs.layout.exposure is None


def _describe_prediction(inputs: ProxyInputs) -> str:
    target = _get_target(inputs)
    if target is not None and target.labels is not None:
        event = f"{target.name} = {target.labels[1]}"
        if _is_probability(inputs):
            return f"predicted probability of {event}"
        name = f"predicted rate of {event}"
    elif target is not None:
        name = f"predicted {target.name!r}"
    elif inputs.link is Link.IDENTITY:
        return "score"  # its scale is unknown, so it may not be a rate
    else:
        name = "prediction" if inputs.link is Link.LOG else "predicted probability"
    exposure = inputs.layout.exposure
    return name if exposure is None else f"{name} per unit of {exposure!r}"
