"""The reference groups that `--reference` names."""

from collections.abc import Mapping, Sequence

from fairlab.core.errors import InputError, format_list, suggest_name
from fairlab.core.rows import RoleColumn, normalize_name
from fairlab.data.parsing.notation import normalize_label
from fairlab.stats.grouping import Grouping
from fairlab.stats.support import MIN_SUPPORT

StatedReferences = Mapping[int, int]
"""The index of the reference's label, by the index of its protected column."""


def resolve_references(entries: Sequence[str], columns: Sequence[RoleColumn]) -> StatedReferences:
    """Match each entry, `GROUP` or `COLUMN=GROUP`, to one group of one protected column."""
    references: dict[int, int] = {}
    for entry in entries:
        column, label = _match_entry(entry, columns)
        if references.setdefault(column, label) != label:
            raise InputError(
                f"--reference (reference) names two groups of {columns[column].name!r}. Keep one."
            )
    return references


def get_reference_code(grouping: Grouping, references: StatedReferences) -> int | None:
    """Return the index into `grouping.labels`, if each of its columns has a stated reference."""
    code = 0
    for column, variable in zip(grouping.columns, grouping.variables, strict=True):
        if column not in references:
            return None
        code = code * len(variable.labels or ()) + references[column]
    return code


def create_small_reference_error(name: str, label: str) -> InputError:
    return InputError(
        f"--reference (reference): the group {label!r} of {name!r} has fewer than {MIN_SUPPORT} "
        "people, so every comparison with it would be withheld. Name a larger group."
    )


def _match_entry(entry: str, columns: Sequence[RoleColumn]) -> tuple[int, int]:
    # A label may itself hold an equals sign, as the bin ">=60" does.
    splits = [(entry[:at], entry[at + 1 :]) for at, char in enumerate(entry) if char == "="]
    scoped = {
        index: group
        for name, group in splits
        for index, column in enumerate(columns)
        if normalize_name(name) == normalize_name(column.name)
    }
    candidates = scoped or dict.fromkeys(range(len(columns)), entry)
    matches = [
        (index, label_index)
        for index, group in candidates.items()
        for label_index, label in enumerate(columns[index].labels or ())
        if normalize_label(label) == normalize_label(group)
    ]
    if len(matches) == 1:
        return matches[0]
    if matches:
        names = [columns[index].name for index, _ in matches]
        raise InputError(
            f"--reference (reference): {entry!r} is a group of each of {format_list(names)}. Name "
            f"the column too, as in --reference {names[0]}={entry}."
        )
    group = next(iter(candidates.values()))
    names = [columns[index].name for index in candidates]
    labels = [label for index in candidates for label in columns[index].labels or ()]
    raise InputError(
        f"--reference (reference): {group!r} is not a group of {format_list(names)} in the rows "
        f"used. {suggest_name(group, labels)}"
    )
