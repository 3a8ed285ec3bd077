"""Number formats for findings, display tables and plots. CSV files are never rounded."""

from math import ceil, floor, isinf, isnan, log10
from typing import Self

UNBOUNDED_TEXT = "no limit"
UNDEFINED_TEXT = "n/a"


class EstimateCell(str):
    """The text "estimate (interval)", which keeps both parts for the HTML report to style."""

    parts: tuple[str, str]

    @classmethod
    def from_parts(cls, estimate: str, interval: str) -> Self:
        cell = cls(f"{estimate} ({interval})")
        cell.parts = (estimate, interval)
        return cell


def format_number(value: float, signed: bool = False) -> str:
    """Format `value` to three significant digits, or to the nearest integer from 100 upward."""
    if isnan(value):
        return UNDEFINED_TEXT
    if isinf(value):
        return UNBOUNDED_TEXT
    sign = "+" if signed and value else ""
    return format(value, f"{sign}z,.0f" if 100 <= abs(value) < 1e15 else f"{sign}z.3g")


def format_percent(share: float) -> str:
    return UNDEFINED_TEXT if isnan(share) else f"{format_number(100 * share)}%"


def format_p_value(p_value: float) -> str:
    if isnan(p_value):
        return UNDEFINED_TEXT
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def format_confidence(confidence: float) -> str:
    return f"{100 * confidence:g}%"


def format_figure(value: float) -> str:
    """Format `value` to three decimals, or to two significant digits below 0.01."""
    return f"{value:,.3f}" if abs(value) >= 0.01 else f"{value:.2g}"


def format_upper_bound(value: float) -> str:
    """Format `value` like `format_figure`, rounded up so that it remains an upper bound."""
    if value <= 0:
        return "0"
    unit = 1e-3 if value >= 0.01 else 10.0 ** (floor(log10(value)) - 1)
    return format_figure(ceil(value / unit - 1e-4) * unit)


def format_metric(value: float) -> str:
    """Format a rate, or a difference of rates, to three decimals."""
    return "undefined" if isnan(value) else f"{value:z.3f}"


def format_weight(weight: float) -> str:
    """Format a penalty weight. NaN, for a method without a penalty, gives an empty string."""
    return "" if isnan(weight) else format_number(weight)
