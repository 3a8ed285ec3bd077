"""The columns that fairlab leaves out of the inputs by itself, and the reasons."""

from dataclasses import dataclass
from enum import StrEnum


class OmissionReason(StrEnum):
    """Why a column is not an input by default. The value is what the manifest stores."""

    EMPTY = "empty"
    CONSTANT = "constant"
    ROW_COUNTER = "row_counter"
    ROW_ID = "row_id"
    IDENTIFIERS = "identifiers"
    FREE_TEXT = "free_text"
    TOO_MANY_CODES = "too_many_codes"
    DATES = "dates"
    UNNAMED = "unnamed"
    OUTCOME = "outcome"
    DERIVED_FROM_PROTECTED = "derived_from_protected"
    DERIVED_FROM_TARGET = "derived_from_target"

    @property
    def description(self) -> str:
        """A phrase for readers, to stand in brackets after the column's name."""
        return _DESCRIPTIONS[self]


_DESCRIPTIONS = {
    OmissionReason.EMPTY: "empty",
    OmissionReason.CONSTANT: "constant",
    OmissionReason.ROW_COUNTER: "row numbers",
    OmissionReason.ROW_ID: "row ids",
    OmissionReason.IDENTIFIERS: "identifiers",
    OmissionReason.FREE_TEXT: "row ids or free text",
    OmissionReason.TOO_MANY_CODES: "too many different codes",
    OmissionReason.DATES: "dates",
    OmissionReason.UNNAMED: "no name",
    OmissionReason.OUTCOME: "a likely leak: 0 or missing exactly where the target has one value",
    OmissionReason.DERIVED_FROM_PROTECTED: "tied to the protected column by an operation",
    OmissionReason.DERIVED_FROM_TARGET: "tied to the target column by an operation",
}
UNINFORMATIVE_REASONS = frozenset(
    {OmissionReason.EMPTY, OmissionReason.CONSTANT, OmissionReason.ROW_COUNTER}
)
"""The reasons for which an omitted column says nothing about the person in a row."""


@dataclass(frozen=True)
class OmittedColumn:
    """A column that is not an input, though neither `drop` nor `data_headers` excludes it."""

    name: str
    reason: OmissionReason

    @property
    def needs_confirmation(self) -> bool:
        """Whether the column could hold a proxy, so that the user must confirm its omission."""
        return self.reason not in UNINFORMATIVE_REASONS
