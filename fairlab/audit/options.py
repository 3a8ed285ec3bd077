"""The combinations of options that an audit refuses, each by name."""

from collections.abc import Iterator

from fairlab.core.errors import InputError
from fairlab.core.rows import ColumnLayout
from fairlab.spec.types import AuditSpec, Spec


def has_cutoff(options: AuditSpec) -> bool:
    return options.threshold is not None or options.selection_rate is not None


def check_options(spec: Spec) -> None:
    """Raise InputError for options that conflict whatever the data hold."""
    if problems := [*_find_conflicts(spec), *_find_preset_problems(spec)]:
        raise InputError(*problems)


def check_layout(spec: Spec, layout: ColumnLayout) -> None:
    """Raise InputError for options that do not suit the columns' types or roles."""
    assert layout.prediction is not None
    name = layout.prediction.name
    options = spec.audit
    problems = []
    if layout.prediction.labels is not None:
        score_options = {
            "log_outcome": options.log_outcome,
            "exposure": spec.exposure is not None,
            "select_scores": options.select_scores == "low",
        }
        problems += [
            f"{_format_option(key)} applies to scores and amounts, and the prediction {name!r} "
            "holds decisions. Remove it, or name another column with --prediction."
            for key, is_given in score_options.items()
            if is_given
        ]
    has_decisions = layout.prediction.labels is not None or options.preset is not None
    if has_decisions and not problems and layout.target and layout.target.labels is None:
        problems.append(
            f"The target {layout.target.name!r} is a quantity, and the error rates of decisions "
            "need two values. Name the positive one with --positive (positive), cut it in two "
            f"with --bins {layout.target.name}=EDGE, or leave out --target."
        )
    audited = {name: "the prediction", **dict.fromkeys(spec.protected, "a protected column")}
    audited |= dict.fromkeys(spec.group_probabilities, "a group probability")
    for key, columns in (("control", layout.terms), ("by", layout.auxiliary)):
        problems += [
            f"{_format_option(key)} names {column.name!r}, which is {audited[column.name]}. "
            "Name another column."
            for column in columns
            if column.name in audited
        ]
    if problems:
        raise InputError(*problems)


def _find_conflicts(spec: Spec) -> Iterator[str]:
    options = spec.audit
    is_given = {
        "threshold": options.threshold is not None,
        "selection_rate": options.selection_rate is not None,
        "selected": bool(options.selected),
        "preset": options.preset is not None,
        "log_outcome": options.log_outcome,
        "exposure": spec.exposure is not None,
        "group_probabilities": bool(spec.group_probabilities),
        "by": options.by is not None,
    }
    conflicts = [
        (amount_key, decision_key, "the first compares amounts, and the second decisions")
        for amount_key in ("log_outcome", "exposure")
        for decision_key in ("threshold", "selection_rate", "selected", "preset")
    ]
    conflicts += [
        ("selection_rate", "selected", "the first applies to scores, and the second to decisions"),
        ("preset", "group_probabilities", "the preset's tables count people of known group"),
        (
            "by",
            "group_probabilities",
            "the tests within segments need each row's group, though --control accepts the column",
        ),
    ]
    for first, second, reason in conflicts:
        if is_given[first] and is_given[second]:
            yield (
                f"{_format_option(first)} and {_format_option(second)} cannot be used together: "
                f"{reason}. Keep one of them."
            )


def _find_preset_problems(spec: Spec) -> Iterator[str]:
    if spec.audit.preset is None or spec.group_probabilities:
        return
    subject = f"--preset {spec.audit.preset} (preset)"
    if len(spec.protected) != 2:
        yield (
            f"{subject} needs two protected columns, sex and race or ethnicity, as in "
            "--protected sex race."
        )
    if spec.audit.reference:
        yield f"{subject} compares each group with the highest. Remove --reference (reference)."
    if spec.sample_weight and spec.weight_type == "sampling":
        yield (
            f"{subject} counts applicants, so it takes no sampling weights. If "
            f"{spec.sample_weight!r} counts identical rows, pass --weight-type frequency."
        )


def _format_option(key: str) -> str:
    return f"--{key.replace('_', '-')} ({key})"
