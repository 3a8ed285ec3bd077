"""The results for one grouping of the rows: a protected column, or the intersection of all."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairlab.audit.comparison import (
    AuditSettings,
    GroupComparison,
    get_person_counts,
    is_below_min_support,
)
from fairlab.audit.group_statistics import GroupStatistics, sum_cells
from fairlab.audit.group_sums import GroupSums
from fairlab.audit.ranking import CalibrationBands, compute_calibration
from fairlab.audit.reference import (
    StatedReferences,
    create_small_reference_error,
    get_reference_code,
)
from fairlab.core.arrays import Indices
from fairlab.core.errors import InputError, format_list
from fairlab.core.rows import EncodedRows
from fairlab.stats.grouping import Grouping

MAX_GROUPS = 2_000
"""Every pair of groups is compared, so time and memory are quadratic in this."""
MAX_COMBINATIONS = 100_000


@dataclass(frozen=True)
class ComparedGroups:
    """Named groups and their comparison: what the tables and plots show."""

    name: str
    labels: tuple[str, ...]
    comparison: GroupComparison


@dataclass(frozen=True)
class Breakdown(ComparedGroups):
    """The groups that occur in one grouping of rows whose groups are known."""

    is_intersection: bool
    codes: Indices
    """Each group's index among the grouping's labels."""
    statistics: GroupStatistics
    calibration: CalibrationBands | None
    unknown_row_count: int
    """The rows whose group in this grouping is unknown."""
    unknown_weight: float
    """The weight of those among them that the dataset keeps."""


def encode_groups(rows: EncodedRows, grouping: Grouping) -> tuple[NDArray[np.intp], int]:
    """Return each row's group code, from 1 with 0 for unknown, and the number of codes."""
    _check_group_count(grouping, grouping.size, "possible groups", MAX_COMBINATIONS)
    return grouping.encode_rows(rows) + 1, grouping.size + 1


def build_breakdown(
    grouping: Grouping,
    sums: GroupSums,
    settings: AuditSettings,
    references: StatedReferences,
    dropped_row_count: int,
) -> Breakdown:
    """Compare the groups that occur. `dropped_row_count` rows had no protected value at all."""
    statistics = sums.statistics
    present = np.flatnonzero(statistics.row_count[1:])
    _check_group_count(grouping, len(present), "groups", MAX_GROUPS)
    all_labels = grouping.labels
    labels = tuple(all_labels[index] for index in present)
    if len(labels) < 2:
        raise InputError(
            f"protected: the groups of {_list_columns(grouping)} in the rows used are: "
            f"{format_list(labels) or 'none'}. An audit compares two or more: name another "
            "column, or loosen the filters."
        )
    is_intersection = len(grouping.variables) > 1
    reference = None
    if (code := get_reference_code(grouping, references)) is not None:
        person_count = sum_cells(get_person_counts(statistics, settings))[code + 1]
        if person_count and not is_below_min_support(person_count):
            reference = int(np.searchsorted(present, code))
        elif not is_intersection:
            raise create_small_reference_error(grouping.name, all_labels[code])
    bins = sums.merge_bins()
    comparison = sums.compare_groups(present + 1, bins, settings, reference)
    calibration = None
    if bins is not None and not is_intersection:
        calibration = compute_calibration(bins, present + 1, comparison, settings)
    return Breakdown(
        name=grouping.name,
        labels=labels,
        comparison=comparison,
        is_intersection=is_intersection,
        codes=present,
        statistics=statistics.select_groups(present + 1),
        calibration=calibration,
        unknown_row_count=int(statistics.row_count[0]) + dropped_row_count,
        unknown_weight=float(statistics.total_weight[0]),
    )


def select_largest_groups(breakdown: ComparedGroups, max_count: int) -> list[int]:
    """Return the sorted indices of the reference and the largest other groups."""
    size = breakdown.comparison.effective_size.copy()
    size[breakdown.comparison.reference] = np.inf
    return sorted(np.argsort(-size, kind="stable")[:max_count].tolist())


def _check_group_count(grouping: Grouping, count: int, noun: str, max_count: int) -> None:
    if count > max_count:
        raise InputError(
            f"protected: there are {count:,} {noun} of {_list_columns(grouping)}, and the limit "
            f"is {max_count:,}. Audit fewer columns at once, or merge their labels."
        )


def _list_columns(grouping: Grouping) -> str:
    return format_list(variable.name for variable in grouping.variables)
