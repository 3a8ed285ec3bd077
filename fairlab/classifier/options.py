"""Resolve the options that depend on each other or on the table: the cutoff and the limits."""

from collections.abc import Sequence

from fairlab.classifier.operating_point import CutoffType, OperatingPoint
from fairlab.core.errors import InputError, format_list
from fairlab.core.rows import RoleColumn
from fairlab.core.types import Cell
from fairlab.data.inference.outcomes import find_level
from fairlab.data.inference.polarity import is_positive_label_adverse
from fairlab.data.inference.profile import ColumnLevel
from fairlab.spec.types import ClassifierSpec


def has_alternatives(options: ClassifierSpec) -> bool:
    """Return whether the frontier of AUC against impact ratio is searched."""
    return options.min_impact_ratio is not None or options.incumbent is not None


def resolve_operating_point(options: ClassifierSpec, target: RoleColumn) -> OperatingPoint:
    """Return the cutoff rule. A stated grid of weights keeps the published cutoff by default."""
    needs_selected = options.selection_rate is not None or has_alternatives(options)
    if needs_selected and is_selected_ambiguous(options, target):
        negative, positive = _get_labels(target)
        raise InputError(
            f"{target.name} = {positive} looks like the adverse outcome, and selection rates count "
            f"the favourable decision. Name that with --selected (selected): {negative!r} or "
            f"{positive!r}."
        )
    is_published = options.weight is not None and not has_alternatives(options)
    operating_point = OperatingPoint.from_options(
        options.selection_rate,
        options.threshold,
        _is_positive_selected(options.selected, target),
        CutoffType.PUBLISHED if is_published else CutoffType.BASE_RATE,
    )
    if has_alternatives(options):
        operating_point.check_fixed_rate()
    return operating_point


def is_selected_ambiguous(options: ClassifierSpec, target: RoleColumn) -> bool:
    """Return whether `selected` is omitted although the positive label looks adverse."""
    return not options.selected and is_positive_label_adverse(target.name, _get_labels(target))


def check_protected_inputs(options: ClassifierSpec, protected_inputs: Sequence[str]) -> None:
    """Raise InputError if an alternative would take a protected column as an input."""
    if options.min_impact_ratio is not None and protected_inputs:
        raise InputError(
            "min_impact_ratio: the model may not take a protected column as an input, but it "
            f"would take {format_list(protected_inputs)}. Remove use_protected, or leave the "
            "input out with --drop (drop) or from data_headers."
        )


def _get_labels(target: RoleColumn) -> tuple[str, ...]:
    return target.labels or ("0", "1")


def _is_positive_selected(values: Sequence[Cell], target: RoleColumn) -> bool:
    labels = _get_labels(target)
    classes = set()
    for value in values:
        matches = [
            index
            for index, label in enumerate(labels)
            if find_level([ColumnLevel(t, t, 0) for t in (label, *label.split(" or "))], value)
        ]
        if not matches:
            raise InputError(
                f"selected: {value!r} is not a class of {target.name}. Use {labels[0]!r} or "
                f"{labels[1]!r}."
            )
        classes.add(matches[0])
    if len(classes) > 1:
        raise InputError(f"selected names both classes of {target.name}. Name the favourable one.")
    return classes != {0}
