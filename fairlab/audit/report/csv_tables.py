"""The audit's CSV tables. Their columns are fixed, and no value in them is suppressed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairlab.audit.breakdown import ComparedGroups
from fairlab.audit.comparison import Estimate
from fairlab.core.arrays import Floats

_ESTIMATE_COLUMNS = ("selection_rate", "impact_ratio", "smd", "fpr", "fnr", "accuracy")
_SCORE_ESTIMATE_COLUMNS = (
    "auc",
    "mean_difference",
    "mean_ratio",
    "actual_to_expected",
    "relative_actual_to_expected",
)
_TOTAL_COLUMNS = ("auc_error_bound", "exposure", "actual", "expected")
_DIFFERENCE_COLUMNS = (
    "protected",
    "measure",
    "lowest_group",
    "highest_group",
    "difference",
    "difference_low",
    "difference_high",
    "p_adjusted",
    "groups_compared",
    "difference_all_groups",
    "p_value",
)


def build_groups_table(breakdowns: Sequence[ComparedGroups]) -> pd.DataFrame:
    """Return a row for each group of each breakdown."""
    return concatenate_columns([build_group_columns(breakdown) for breakdown in breakdowns])


def concatenate_columns(parts: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Stack tables that are given as columns with the same names."""
    return pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def build_differences_table(breakdowns: Sequence[ComparedGroups]) -> pd.DataFrame:
    """Return a row for each rate of each breakdown: its largest minus its smallest value."""
    rows = [
        (
            breakdown.name,
            measure,
            breakdown.labels[rate_range.lowest_group],
            breakdown.labels[rate_range.highest_group],
            rate_range.difference,
            rate_range.low,
            rate_range.high,
            rate_range.p_adjusted,
            rate_range.compared_count,
            rate_range.difference_all_groups,
            rate_range.p_value,
        )
        for breakdown in breakdowns
        for measure, rate_range in breakdown.comparison.rate_ranges.items()
    ]
    return pd.DataFrame(rows, columns=list(_DIFFERENCE_COLUMNS))


def build_group_columns(breakdown: ComparedGroups) -> dict[str, Any]:
    """Return the columns of `groups.csv` for one breakdown."""
    comparison = breakdown.comparison
    group_count = len(breakdown.labels)
    undefined = np.full(group_count, np.nan)
    columns: dict[str, Any] = {
        "protected": [breakdown.name] * group_count,
        "group": breakdown.labels,
        "n": convert_counts(comparison.totals["n"]),
    }
    for name in _ESTIMATE_COLUMNS:
        columns |= build_estimate_columns(name, comparison.estimates.get(name), group_count)
    columns |= {
        "mean_score": comparison.mean_score,
        "p_value": comparison.p_value,
        "p_adjusted": comparison.p_adjusted,
        "reference": np.arange(group_count) == comparison.reference,
        "small": comparison.is_small,
        "n_effective": comparison.effective_size,
        "withheld": comparison.is_suppressed,
        "n_selected": convert_counts(comparison.totals.get("n_selected", undefined)),
    }
    for name in _SCORE_ESTIMATE_COLUMNS:
        columns |= build_estimate_columns(name, comparison.estimates.get(name), group_count)
    return columns | {name: comparison.totals.get(name, undefined) for name in _TOTAL_COLUMNS}


def build_estimate_columns(name: str, estimate: Estimate | None, length: int) -> dict[str, Floats]:
    """Return the columns `name`, `name_low` and `name_high`, which are NaN without `estimate`."""
    values = np.full((3, length), np.nan) if estimate is None else np.array(estimate[:3])
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def convert_counts(weights: Floats) -> NDArray[Any]:
    """Return `weights` as integers if all are whole numbers."""
    return weights if (weights % 1).any() else weights.astype(np.int64)
