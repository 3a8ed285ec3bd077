"""The counts, rates and impact ratios that New York City's Local Law 144 asks to be published."""

from dataclasses import dataclass

import numpy as np

from fairlab.audit.breakdown import Breakdown
from fairlab.core.arrays import Floats, Mask
from fairlab.metrics.rates import divide_or_nan

MIN_SHARE = 0.02
"""A category with a smaller share of all applicants is left out of the impact ratios."""


@dataclass(frozen=True)
class CategoryTable:
    """The table of one breakdown."""

    breakdown: Breakdown
    is_excluded: Mask
    reference: int | None
    """The included category of highest rate. None if the report can show no included category."""
    impact_ratio: Floats
    """NaN for an excluded category."""


def build_category_table(breakdown: Breakdown) -> CategoryTable:
    """Compare with the highest rate, whatever `min_group_size` is. Every weight is a count."""
    comparison = breakdown.comparison
    counts = comparison.totals["n"]
    rates = comparison.estimates["selection_rate"].value
    is_excluded = np.round(counts / (counts.sum() + breakdown.unknown_weight), 12) < MIN_SHARE
    is_candidate = ~is_excluded & ~comparison.is_suppressed
    if not is_candidate.any():
        return CategoryTable(breakdown, is_excluded, None, np.full(len(counts), np.nan))
    reference = int(np.lexsort((-counts, -rates, ~is_candidate))[0])
    ratio = np.where(is_excluded, np.nan, divide_or_nan(rates, rates[reference]))
    return CategoryTable(breakdown, is_excluded, reference, ratio)
