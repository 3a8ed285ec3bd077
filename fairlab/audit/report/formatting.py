"""The names of the audit's measures, and the rounding of their values for display."""

from math import floor, isinf, isnan, log10

from fairlab.audit.comparison import AuditSettings, Estimate
from fairlab.core.arrays import Floats
from fairlab.metrics import rates
from fairlab.reporting.numbers import (
    UNBOUNDED_TEXT,
    UNDEFINED_TEXT,
    EstimateCell,
    format_number,
    format_p_value,
)

MEASURE_NAMES = rates.NAMES | {
    "impact_ratio": "impact ratio",
    "smd": "standardised mean difference",
    "mean_difference": "difference of means",
    "mean_ratio": "ratio of means",
    "auc": "AUC",
    "actual_to_expected": "actual over expected",
    "relative_actual_to_expected": "actual over expected, relative to the reference",
}
RATIO_MEASURES = ("impact_ratio", "mean_ratio", "actual_to_expected", "relative_actual_to_expected")
FOUR_FIFTHS = 0.8
SUPPRESSED = "withheld"


def is_below_four_fifths(ratio: float) -> bool:
    """Round first, so that a ratio of exactly 4/5 is not below it by floating-point error."""
    return round(ratio, 12) < FOUR_FIFTHS


def format_value(measure: str, value: float) -> str:
    """Format a rate as a percentage, and a ratio or a standardised difference as a decimal."""
    if isnan(value):
        return UNDEFINED_TEXT
    if isinf(value):
        return UNBOUNDED_TEXT
    if measure == "smd":
        return f"{value:z.2f}"
    if measure == "impact_ratio":
        # Rounding must not lift a ratio to the threshold that it is judged by.
        return f"{min(value, 0.799) if is_below_four_fifths(value) else value:.3f}"
    if measure in (*RATIO_MEASURES, "auc", "odds_ratio"):
        return f"{value:z.3f}"
    if measure in ("mean_difference", "mean_score"):
        return format_number(value)
    if measure == "points":
        return f"{100 * value:z.1f}"
    if measure == "percent":
        return f"{value:z.1%}"
    is_extreme = 0 < min(value, 1 - value) < 0.01
    return f"{value:.2%}" if is_extreme else f"{value:.1%}"


def format_interval(measure: str, low: float, high: float) -> str:
    return f"{format_value(measure, low).removesuffix('%')} to {format_value(measure, high)}"


def format_estimate(measure: str, estimate: Estimate, group: int, *, with_interval: bool) -> str:
    """Format one group's value, unless it is suppressed."""
    if estimate.is_suppressed[group]:
        return SUPPRESSED
    text = format_value(measure, estimate.value[group])
    if not with_interval or isnan(estimate.low[group]):
        return text
    return EstimateCell.from_parts(
        text, format_interval(measure, estimate.low[group], estimate.high[group])
    )


def format_test(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {format_p_value(p_value)}"


def qualify_significance(p_value: float, p_adjusted: float, settings: AuditSettings) -> str:
    """Return the clause that follows a difference, which is empty if it is significant."""
    if p_adjusted < settings.significance_level:
        return ""
    if p_value < settings.significance_level:
        return ", which is statistically significant only before adjusting for multiple comparisons"
    return ", which is not statistically significant"


def format_measure_name(measure: str) -> str:
    """Return the name of `measure` with a capital, for a heading."""
    name = MEASURE_NAMES[measure]
    return name[0].upper() + name[1:]


def format_scores(values: Floats) -> list[str]:
    """Format mean scores with the decimals that show three digits of their range."""
    scale = float(values.max() - values.min() or abs(values[0]) or 1)
    decimals = min(max(2 - floor(log10(scale)), 0), 8)
    return [f"{value:z,.{decimals}f}" for value in values]
