"""Vectorized parsing of numbers, dates, labels and missing-value markers."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairlab.core.arrays import Floats, Mask

# In a numeric column these are missing. In a text column they may be labels.
MISSING_MARKERS = (
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "nat",
    "none",
    "null",
    "\\n",
    "?",
    ".",
)

_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR"
_NUMBER = (
    "^(?:'|=\")?"  # how spreadsheets are told to keep a number as text
    rf"(?P<lead>[-+(]?) ?(?P<before>{_CURRENCY})? ?(?P<sign>[-+(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<power>[eE][-+]?\d+)?(?P<tail>[-)]?)"
    rf"(?P<after> ?(?:{_CURRENCY}|%)| ?°?\pL[\pL/]*\d?\.?)?[)\x22]?$"
)
# The same for ASCII text. Unicode classes take longer to compile than a column takes to read.
_ASCII_NUMBER = (
    _NUMBER.replace(r"\p{Sc}", r"\$").replace(r"[\pL", "[A-Za-z").replace(r"\pL", "[A-Za-z]")
)
_DIGIT_GROUPS = r"\d+|[1-9]\d{0,2}((%s\d{3})+|( \d{3})+|('\d{3})+)"
_DIGIT_PATTERNS = {
    ".": rf"^({_DIGIT_GROUPS % ','}|[1-9]\d?(,\d\d)+,\d{{3}})?(\.\d*)?$",
    ",": "^({})?(,\\d+)?$".format(_DIGIT_GROUPS % r"\."),
}
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|[a-z]*ber)?"
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?"
_DATE_FORMATS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/]\d\d?[-/](\d\d|\d{4})",
    r"\d\d?\. ?\d\d?\. ?(\d\d|\d{4})",
    r"(19|20)\d\d[-/](0[1-9]|1[0-2])",
    r"(0?[1-9]|1[0-2])/(19|20)\d\d",
    rf"\d\d?(st|nd|rd|th|\.)?[- /]?{_MONTH}\.?,?[- /]?(\d\d|\d{{4}})",
    rf"{_MONTH}\.?[- ](\d\d?(st|nd|rd|th)?,? )?(\d\d|\d{{4}})",
)
_DATE = rf"(?i)^(([a-z]{{3,9}}, )?({'|'.join(_DATE_FORMATS)})([t ,:]+{_TIME}.*)?|{_TIME})$"
_MAX_CACHED_TEXTS = 200
_INTEGER = re.compile(r"[-+]?\d{1,15}(\.0*|,00?)?", re.ASCII)
_PLAIN_NUMBER = re.compile(r"[-+]?\d{1,15}(\.\d*)?", re.ASCII)
_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--")


@dataclass(frozen=True)
class ParsedTexts:
    """The possible interpretations of each text in an array."""

    numbers: dict[str, Floats]
    """By decimal mark: the number, or NaN if the text is none."""
    units: pa.Array
    """The currency, `%` or word that stands with the number."""
    marker: Mask
    date: Mask

    @property
    def number(self) -> Mask:
        return np.asarray(~(np.isnan(self.numbers["."]) & np.isnan(self.numbers[","])))


def parse_texts(texts: pa.Array) -> ParsedTexts:
    """Parse `texts`, which must be trimmed and contain no nulls."""
    if len(texts) > _MAX_CACHED_TEXTS:
        return _parse_texts(texts)
    # Each block of a column has the same few labels, though in another order.
    labels, order = np.unique(to_numpy(texts), return_inverse=True)
    known = _parse_cached(tuple(labels))
    numbers = {mark: values[order] for mark, values in known.numbers.items()}
    return ParsedTexts(numbers, known.units.take(order), known.marker[order], known.date[order])


@lru_cache(maxsize=512)
def _parse_cached(labels: tuple[str, ...]) -> ParsedTexts:
    return _parse_texts(pa.array(labels, pa.string()))


def _parse_texts(texts: pa.Array) -> ParsedTexts:
    is_ascii = pc.all(pc.string_is_ascii(texts)).as_py()
    if not is_ascii:
        texts = pc.utf8_normalize(texts, "NFKC")
        texts = pc.replace_substring_regex(texts, "[−–]", "-")
        texts = pc.replace_substring(texts, "’", "'")
    infinite = match_pattern(texts, "(?i)^[-+]?(inf|infinity|∞)$")
    parts = pc.extract_regex(texts, _ASCII_NUMBER if is_ascii else _NUMBER)
    lead, before, sign, digits, power, tail, after = (p.fill_null("") for p in parts.flatten())
    negative = match_pattern(pc.binary_join_element_wise(lead, sign, tail, ""), r"[-(]")
    numbers = {}
    for mark, pattern in _DIGIT_PATTERNS.items():
        valid = pc.and_(pc.match_substring_regex(digits, pattern), pc.is_valid(parts))
        bare = pc.if_else(valid, digits, None)
        for separator in ",. '".replace(mark, ""):
            bare = pc.replace_substring(bare, separator, "")
        bare = pc.binary_join_element_wise(pc.replace_substring(bare, mark, "."), power, "")
        values = to_numpy(bare.cast(pa.float64()))
        numbers[mark] = np.where(infinite, np.inf, np.where(negative, -values, values))
    return ParsedTexts(
        numbers,
        pc.utf8_trim_whitespace(pc.binary_join_element_wise(before, after, "")),
        to_numpy(is_marker(texts)),
        match_pattern(texts, _DATE),
    )


def is_marker(texts: pa.Array) -> pa.Array:
    return pc.is_in(pc.ascii_lower(texts), pa.array(MISSING_MARKERS))


def match_pattern(texts: pa.Array, pattern: str) -> Mask:
    return np.asarray(to_numpy(pc.match_substring_regex(texts, pattern)))


def to_numpy(array: pa.Array) -> Any:
    """Nulls among numbers become NaN."""
    return array.to_numpy(zero_copy_only=False)


@lru_cache(maxsize=1 << 16, typed=True)
def normalize_label(label: str | float) -> str:
    """Return `label` normalized for letter case, spacing, a final full stop and `.0`."""
    text = unicodedata.normalize("NFKC", str(label)).translate(_PUNCTUATION)
    text = " ".join(text.casefold().split())
    if _INTEGER.fullmatch(text):
        return format_number_label(float(text.replace(",", ".")))
    return text.removesuffix(".") or text


def parse_option_numbers(values: Sequence[str | float], decimal: str) -> Floats:
    """Return the number that each value of an option stands for, or NaN."""

    def parse_number(value: str | float) -> float:
        try:
            value = value.replace(decimal, ".") if isinstance(value, str) else value
            return np.nan if normalize_label(value) in MISSING_MARKERS else float(value)
        except ValueError:
            return np.nan

    return np.array([parse_number(value) for value in values])


def get_label_sort_key(label: str) -> tuple[float, str]:
    """Numbers sort by value, before words."""
    key = normalize_label(label)
    return (float(key) if _PLAIN_NUMBER.fullmatch(key) else np.inf, key)


def format_number_label(number: float) -> str:
    return f"{number + 0.0:.15g}"
