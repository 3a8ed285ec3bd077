"""Which value of a target or a decision is the positive one."""

import re
from collections.abc import Sequence
from itertools import permutations

from fairlab.core.types import Cell
from fairlab.data.inference.profile import ColumnLevel
from fairlab.data.parsing.column_names import split_words
from fairlab.data.parsing.notation import normalize_label

_YES = re.compile(
    r"1|\+|✓|✔|y|yes|ja|oui|s[ií]|t|true|wahr|pos(itive)?|pass(ed)?|"
    r"(approv|accept|admitt|grant|hir|select|promot)ed|approve|accept|admit|hire"
)
_NO = re.compile(
    r"-1?|0|✗|✘|n|no|nein|non|f|false|falsch|neg(ative)?|fail(ed)?|none|"
    r"(deni|reject|declin|refus)ed|deny|reject|decline|(no|not|non)[-_ ].+"
)
_FAVORABLE_DECISION = re.compile(
    r"(approv|accept|admitt|grant|hir|select|promot|advanc|shortlist|offer|fund|originat)ed"
)
_ADVERSE_WORD = re.compile(
    r"(den(y|i)|reject|declin|refus|terminat|dismiss|disqualif|ineligib|unsuccess).*|"
    r"fail(s|ed|ure)?|fired|flag(ged)?|adverse|not|out|layoff|laid"
)


def get_label_polarity(level: ColumnLevel) -> int:
    """1 for a label that says yes, -1 for one that says no, and 0 for any other."""
    key = normalize_label(level.key)
    return bool(_YES.fullmatch(key)) - bool(_NO.fullmatch(key))


def infer_positive_level(levels: Sequence[ColumnLevel]) -> ColumnLevel:
    """Of two levels, the larger number; or the label that says yes; or the one that sorts last."""
    first, last = levels
    if not isinstance(first.key, str):
        return last
    return (
        first
        if _is_negation(last, first) or get_label_polarity(first) > get_label_polarity(last)
        else last
    )


def infer_selected_level(levels: Sequence[ColumnLevel]) -> ColumnLevel | None:
    """Return the selected one of at most two decisions, or None if the labels leave it open.

    A negative label alone does not make the other one selected: "Rejected" may stand beside
    "Withdrawn". Nor does 1 beside 2, or any sort order.
    """
    if len(levels) == 1:
        return levels[0] if get_label_polarity(levels[0]) > 0 or _is_favorable(levels[0]) else None
    if len(levels) == 2:
        for level, other in permutations(levels):
            are_opposites = _is_negation(other, level) or get_label_polarity(
                level
            ) > 0 > get_label_polarity(other)
            is_only_favorable = _is_favorable(level) and not _is_favorable(other)
            if are_opposites or (is_only_favorable and get_label_polarity(other) <= 0):
                return level
    return None


def is_adverse_name(name: str, levels: Sequence[ColumnLevel]) -> bool:
    """Return whether a yes in the column `name`, such as "denied", may be the adverse decision."""
    words = split_words(name)
    if words[1:] and words[-1] == "flag":  # a suffix that only marks a column of yes and no
        words.pop()
    has_adverse_word = any(map(_ADVERSE_WORD.fullmatch, words))
    return has_adverse_word and not any(map(_is_favorable, levels))


def _is_favorable(level: ColumnLevel) -> bool:
    return bool(_FAVORABLE_DECISION.fullmatch(normalize_label(level.key)))


def _is_negation(level: ColumnLevel, other: ColumnLevel) -> bool:
    """Return whether `level` negates a non-negative label `other`, as "unpaid" does "paid"."""
    pattern = f"((un|in|ir|dis|non)-?|(no|not|non)[-_ ]){re.escape(normalize_label(other.key))}"
    return get_label_polarity(other) >= 0 and bool(
        re.fullmatch(pattern, normalize_label(level.key))
    )


def find_level(levels: Sequence[ColumnLevel], value: Cell) -> ColumnLevel | None:
    """The level with this label or, failing that, with this remapped number."""
    key = normalize_label(value)
    by_label = (level for level in levels if normalize_label(level.label) == key)
    by_part = (level for level in levels if key in map(normalize_label, level.label.split(", ")))
    by_number = (level for level in levels if normalize_label(level.key) == key)
    return next(by_label, None) or next(by_number, None) or next(by_part, None)
