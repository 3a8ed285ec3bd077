"""Parse the text of a bin: an interval, a list of labels, missing values or a fallback."""

import re
import unicodedata
from math import inf, isfinite

from fairlab.core.rows import MISSING_LEVEL
from fairlab.data.parsing.notation import MISSING_MARKERS, normalize_label
from fairlab.models.features import Bin, Interval

_MISSING_LABELS = {
    *MISSING_MARKERS,
    MISSING_LEVEL,
    *("missing", "_missing_", "missing value", "missing values", "blank", "(blank)"),
} - {"none", "?"}
_FALLBACK_LABEL = re.compile(
    r"\(?((all|any) )?(others?|else|otherwise|everything else)( values)?\)?"
)
_QUOTED = r"'([^']*)'|\"([^\"]*)\""
_SEPARATOR = re.compile(r"[,;|]| or ", re.IGNORECASE)

_NUMBER = r"[-+]? ?(?:[$€£¥]?[.,]?\d(?:[\d.,]*\d)?(?:e[-+]?\d+)?k?(?: ?[%€])?|inf(?:inity)?|∞)"
_LOW = rf"(?P<low>{_NUMBER}|low)"
_HIGH = rf"(?P<high>{_NUMBER}|high)"
_NAME = r"[^\W\d][\w. ]*?"
_BELOW = "<|under|below|less than|fewer than"
_ABOVE = ">|over|above|more than|greater than"
_INTERVAL_PATTERNS = tuple(
    re.compile(pattern)
    for pattern in (
        rf"(?:(?P<open_low>{_ABOVE})|>=|from)? ?{_LOW} ?(?:-|to|\.\.|through|and ?(?=<)) ?"
        rf"(?:(?P<open_high>{_BELOW})|<=)? ?{_HIGH}",
        rf"{_LOW} ?(?P<open_low><) ?- ?(?P<open_high><)? ?{_HIGH}",
        rf"{_LOW} ?(?:(?P<open_low><)|<=) ?{_NAME} ?(?:(?P<open_high><)|<=) ?{_HIGH}",
        rf"(?:(?P<open_high>{_BELOW})|up to|at most) ?{_HIGH}",
        rf"(?:(?P<open_low>{_ABOVE})|from|at least) ?{_LOW}",
        rf"(?:{_NAME} ?)?(?:(?P<open_high><)|<=) ?{_HIGH}",
        rf"(?:{_NAME} ?)?(?:(?P<open_low>>)|>=) ?{_LOW}",
        rf"{_LOW} ?(?:(?P<open_low><)|<=) ?{_NAME}",
        rf"{_LOW} ?(?:\+|plus|(?:or|and|&) (?:more|over|above|higher|older|greater|up))",
        rf"{_HIGH} (?:or|and|&) (?:less|fewer|under|below|lower|younger)",
    )
)
_BRACKETED = re.compile(r"([\[(\]])(.+)([\])\[])")
_PANDAS_INTERVAL = re.compile(r"interval\((.+), closed='(left|right|both|neither)'\)")
_TIME_UNIT = re.compile(r"(?<=[\d+]) ?(years?|yrs?|months?|days?)\b")
_SYMBOLS = str.maketrans({"–": "-", "—": "-", "−": "-", "≤": "<=", "≥": ">="})


def parse_bin(text: str, decimal: str = ".") -> Bin:
    """Parse `text`, whose numbers have the decimal mark `decimal`.

    The bin's `levels` are the items of the list in `text` that do not mean a missing value.
    """
    items = _split_items(text, decimal)
    levels = tuple(item for item in items if normalize_label(item) not in _MISSING_LABELS)
    intervals = (parse_interval(item, decimal) for item in levels)
    return Bin(
        label=" ".join(text.split()) or MISSING_LEVEL,
        intervals=tuple(interval for interval in intervals if interval is not None),
        levels=levels,
        includes_missing=len(levels) < len(items),
        is_fallback=any(is_fallback_label(item) for item in levels),
    )


def is_fallback_label(text: str) -> bool:
    """Return whether `text` is a label such as `All other`."""
    return _FALLBACK_LABEL.fullmatch(normalize_label(text)) is not None


def parse_interval(text: str, decimal: str = ".") -> Interval | None:
    """Return the interval or single number that `text` denotes, or None if it denotes neither."""
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_SYMBOLS).casefold().split())
    text = _TIME_UNIT.sub("", text)
    if (value := _parse_bound(text, decimal)) is not None:
        return Interval(value, value, True, True) if isfinite(value) else None
    if match := _PANDAS_INTERVAL.fullmatch(text):
        closed = match[2]
        return _parse_bounds(match[1], ".", closed in ("left", "both"), closed in ("right", "both"))
    if match := _BRACKETED.fullmatch(text):
        return _parse_bounds(match[2], decimal, match[1] == "[", match[3] == "]")
    for pattern in _INTERVAL_PATTERNS:
        if match := pattern.fullmatch(text):
            groups = match.groupdict()
            low = _parse_bound(groups.get("low", "low"), decimal)
            high = _parse_bound(groups.get("high", "high"), decimal)
            if low is not None and high is not None:
                return Interval(low, high, not groups.get("open_low"), not groups.get("open_high"))
    return None


def _split_items(text: str, decimal: str) -> list[str]:
    if parse_interval(text, decimal) is not None:
        return [text]
    if "%,%" in text:  # the separator of R's scorecard package and of scorecardpy
        return text.split("%,%")
    # A list, a numpy array or a pandas array, as Python prints it.
    listed = re.search(
        r"\[\s*((?:['\"]|np\.str_).*['\")])\s*\]",
        re.split(r"\n(?:Length|Categories)", text)[0],
        re.S,
    )
    if listed := listed or re.fullmatch(r"(['\"].*['\"])", text):
        return [single or double for single, double in re.findall(_QUOTED, listed[1])]
    if re.fullmatch(r"\[[-\d.\s]+\]", text):
        return text[1:-1].split()
    if match := re.fullmatch(r"(?i)(.+?)\s*(?:[,;|]|\sor|\sand)\s*(missing|_missing_)", text):
        return [*_split_items(match[1], decimal), "missing"]
    if match := re.fullmatch(r"(?i)missing\s*(?:[,;|]|or\s|and\s)\s*(.+)", text):
        return [*_split_items(match[1], decimal), "missing"]
    if re.fullmatch(r"\[.*\]|\{.*\}", text):
        text = text[1:-1]
    return [item.strip() for item in _SEPARATOR.split(text) if item.strip()] or [""]


def _parse_bounds(
    text: str, decimal: str, includes_low: bool, includes_high: bool
) -> Interval | None:
    """Split `text` into two bounds. A comma may also be part of a number."""
    for separator in (";", ", ", ","):
        parts = text.split(separator)
        if len(parts) == 2:
            low, high = (_parse_bound(part.strip(), decimal) for part in parts)
            if low is not None and high is not None:
                return Interval(low, high, includes_low, includes_high)
    return None


def _parse_bound(text: str, decimal: str) -> float | None:
    if text in ("low", "high"):
        return -inf if text == "low" else inf
    if not re.fullmatch(_NUMBER, text):
        return None
    text = re.sub(r"[ $€£¥%]", "", text).replace("∞", "inf")
    multiplier = 1000 if text.endswith("k") else 1
    text = text.removesuffix("k")
    group_mark = "," if decimal == "." else "."
    if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(\{group_mark}\d{{3}})+(\{decimal}\d+)?", text):
        text = text.replace(group_mark, "")
    try:
        return multiplier * float(text.replace(decimal, "."))
    except ValueError:
        return None
