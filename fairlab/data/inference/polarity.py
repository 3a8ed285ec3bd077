"""Whether a column's name and labels denote an adverse outcome, such as a default or a denial."""

import re
from collections.abc import Sequence

from fairlab.data.inference.outcomes import get_label_polarity, is_adverse_name
from fairlab.data.inference.profile import ColumnLevel
from fairlab.data.parsing.column_names import split_words

_ADVERSE_OUTCOME = re.compile(
    r"(default|recid|reoffen|fraud|delinq|bankrupt|foreclos|chargeoff|arrest).*|bad"
)
_RISK_WORDS = frozenset({"pd", "risk", "hazard"})
_NEGATIONS = frozenset({"no", "not", "non"})


def is_positive_label_adverse(name: str, labels: Sequence[str]) -> bool:
    """Return whether `labels[1]`, the positive label of the column `name`, looks adverse."""
    levels = [ColumnLevel(label, label, 0) for label in labels]
    polarity = get_label_polarity(levels[1])
    if polarity == 0:
        return _is_adverse_text(levels[1].label, [])
    return _is_adverse_text(name, levels) == (polarity > 0)


def is_positive_label_named_adverse(name: str, labels: Sequence[str]) -> bool:
    """Like `is_positive_label_adverse`, but a bare no is adverse only in a favourable column.

    It is in "hired". In a column of unknown meaning, such as "late", it may be favourable.
    """
    level = ColumnLevel(labels[1], labels[1], 0)
    if get_label_polarity(level) >= 0:
        return is_positive_label_adverse(name, labels)
    words = [ColumnLevel(word, word, 0) for word in split_words(name) if len(word) > 1]
    has_favorable_name = any(get_label_polarity(word) > 0 for word in words)
    return is_positive_label_adverse(name, labels) and (
        has_favorable_name or is_adverse_name(level.label, [])
    )


def is_risk_name(name: str) -> bool:
    """Return whether `name`, such as "pd" or "fraud_score", denotes a risk: high is adverse."""
    words = split_words(name)
    has_risk_word = any(word in _RISK_WORDS or _ADVERSE_OUTCOME.fullmatch(word) for word in words)
    return has_risk_word and _NEGATIONS.isdisjoint(words)


def _is_adverse_text(text: str, levels: Sequence[ColumnLevel]) -> bool:
    words = split_words(text)
    if any(map(_ADVERSE_OUTCOME.fullmatch, words)):
        return _NEGATIONS.isdisjoint(words)
    return is_adverse_name(text, levels)
