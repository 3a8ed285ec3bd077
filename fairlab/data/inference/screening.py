"""Decide from a column's name and profile whether it is an input by default."""

import re

from fairlab.data.inference.omissions import OmissionReason
from fairlab.data.inference.profile import ColumnProfile
from fairlab.data.parsing.column_names import (
    is_code_name,
    is_id_name,
    is_identifier_name,
    is_numbering_name,
    is_scale_name,
)
from fairlab.data.parsing.column_types import MAX_CODE_COUNT

_IDENTIFIER_FORMATS = (
    r"[^@\s]@[^@\s]+\.\w\w",  # e-mail address
    r"^\d{3}-\d\d-\d{4}$",  # US social security number
    r"^(\+\d[\d ().-]{8,}|\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4})$",  # telephone number
    r"^[A-Z]{2}\d\d( ?[A-Z\d]){11,30}$",  # IBAN
    r"^(\d{1,3}\.){3}\d{1,3}$",  # IPv4 address
    r"^[\da-fA-F]{8}(-?[\da-fA-F]{4}){4}[\da-fA-F]{8,}$",  # UUID or hash
)
_IDENTIFIER = re.compile("|".join(_IDENTIFIER_FORMATS))
_MIN_IDENTIFIER_SHARE = 0.2
"""The share of a column's distinct texts that must have the format of an identifier."""
_MAX_IDENTIFIER_LENGTH = 320
_MIN_NUMERIC_IDENTIFIER = 1e6
_MIN_UNIQUE_ROWS = 6


def find_omission_reason(
    name: str, profile: ColumnProfile, *, is_first: bool, is_unnamed: bool = False
) -> OmissionReason | None:
    """Return why the column is not an input by default, or None if it is one.

    `is_first` is true for the file's first column, and `is_unnamed` if its header cell is empty.
    """
    if profile.missing == profile.rows:
        return OmissionReason.EMPTY
    if not profile.missing and _is_constant(profile):
        return OmissionReason.CONSTANT
    is_named_as_id = is_unnamed or is_id_name(name) or is_numbering_name(name)
    if _is_row_counter(name, profile, is_first=is_first, is_named_as_id=is_named_as_id):
        return OmissionReason.ROW_COUNTER
    if is_unnamed:
        return OmissionReason.UNNAMED
    if profile.numeric:
        return _screen_numbers(name, profile)
    return _screen_labels(name, profile)


def _is_constant(profile: ColumnProfile) -> bool:
    if profile.numeric:
        return profile.low == profile.high
    return _count_labels(profile) == 1


def _count_labels(profile: ColumnProfile) -> int:
    return profile.distinct if profile.counts is None else len(profile.spellings)


def _is_row_counter(
    name: str, profile: ColumnProfile, *, is_first: bool, is_named_as_id: bool
) -> bool:
    """Return whether the values are integers that increase by 1 with each row of each file."""
    starts = profile.counter_starts
    if not starts or not all(map(float.is_integer, starts.values())):
        return False
    rows_per_file = profile.rows / len(starts)
    if is_named_as_id:
        return rows_per_file > 2
    starts_as_counter = is_first or min(starts.values()) in (0, 1)
    return rows_per_file > MAX_CODE_COUNT and starts_as_counter and not is_scale_name(name)


def _screen_numbers(name: str, profile: ColumnProfile) -> OmissionReason | None:
    if not all(map(float.is_integer, profile.head)):
        return None
    distinct_count = len(set(profile.head))
    is_unique = distinct_count == len(profile.head) >= _MIN_UNIQUE_ROWS
    has_many_values = distinct_count > MAX_CODE_COUNT
    if is_id_name(name) and (is_unique or has_many_values):
        return OmissionReason.ROW_ID
    if is_numbering_name(name) and is_unique:
        return OmissionReason.ROW_ID
    if is_identifier_name(name) and has_many_values and profile.high >= _MIN_NUMERIC_IDENTIFIER:
        return OmissionReason.IDENTIFIERS
    return None


def _screen_labels(name: str, profile: ColumnProfile) -> OmissionReason | None:
    known_count = profile.rows - profile.missing
    label_count = _count_labels(profile)
    if is_code_name(name) and (
        profile.levels is None or label_count > max(MAX_CODE_COUNT, known_count / 2)
    ):
        return OmissionReason.TOO_MANY_CODES
    if known_count > 4 and label_count > 0.85 * known_count:
        return OmissionReason.FREE_TEXT
    if label_count > MAX_CODE_COUNT and (is_id_name(name) or label_count * 2 > known_count):
        return OmissionReason.FREE_TEXT
    if label_count > MAX_CODE_COUNT and (is_identifier_name(name) or is_numbering_name(name)):
        return OmissionReason.IDENTIFIERS
    texts = profile.counts or ()
    match_count = sum(bool(_IDENTIFIER.search(text[:_MAX_IDENTIFIER_LENGTH])) for text in texts)
    if match_count > _MIN_IDENTIFIER_SHARE * len(texts):
        return OmissionReason.IDENTIFIERS
    return None
