"""The sufficient statistics of an audit. They add across blocks, so one pass is enough."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairlab.core.arrays import Floats
from fairlab.metrics.rates import RateName, count_confusion
from fairlab.stats.moments import GroupMoments


@dataclass(frozen=True)
class GroupStatistics:
    """Sums by group. `a + b` describes the rows of both.

    The three arrays of cells have the shape ``(group, is_target_missing, target, decision)``.
    A row whose target is missing is counted under target 0.
    """

    cell_rows: Floats
    cell_weights: Floats
    cell_squared_weights: Floats
    score: GroupMoments
    """Weighted by exposure too, if there is one."""

    @classmethod
    def from_arrays(
        cls,
        group: NDArray[np.intp],
        group_count: int,
        target: NDArray[Any],
        decision: NDArray[Any],
        score: Floats | None = None,
        weight: Floats | None = None,
        exposure: Floats | None = None,
    ) -> "GroupStatistics":
        """Sum one block. `target` holds 0, 1 or NaN. Without `score`, the means are 0."""
        stratum = 2 * group + np.isnan(target)
        is_positive = target == 1

        def sum_by_cell(values: Floats | None) -> Floats:
            sums = count_confusion(stratum, is_positive, decision, 2 * group_count, values)
            return sums.reshape(group_count, 2, 2, 2)

        rows = sum_by_cell(None)
        weights = rows if weight is None else sum_by_cell(weight)
        squares = rows if weight is None else sum_by_cell(weight**2)
        if score is None:
            zeros = np.zeros(group_count)
            return cls(rows, weights, squares, GroupMoments(sum_cells(weights), 0.0, zeros, zeros))
        if exposure is not None:
            weight = exposure if weight is None else weight * exposure
        moments = GroupMoments.from_values(score, group, group_count, weight)
        return cls(rows, weights, squares, moments)

    @property
    def row_count(self) -> Floats:
        return sum_cells(self.cell_rows)

    @property
    def total_weight(self) -> Floats:
        return sum_cells(self.cell_weights)

    def select_groups(self, indices: NDArray[np.intp]) -> "GroupStatistics":
        return GroupStatistics(
            cell_rows=self.cell_rows[indices],
            cell_weights=self.cell_weights[indices],
            cell_squared_weights=self.cell_squared_weights[indices],
            score=self.score[indices],
        )

    def __add__(self, other: "GroupStatistics") -> "GroupStatistics":
        return GroupStatistics(
            cell_rows=self.cell_rows + other.cell_rows,
            cell_weights=self.cell_weights + other.cell_weights,
            cell_squared_weights=self.cell_squared_weights + other.cell_squared_weights,
            score=self.score + other.score,
        )


def sum_cells(cells: Floats) -> Floats:
    """Return the total of each group's cells."""
    return np.asarray(cells.sum(axis=(1, 2, 3)))


def get_confusion_counts(cells: Floats, measure: RateName) -> Floats:
    """Return the ``(group, target, decision)`` sums of the rows that `measure` is defined on.

    A selection rate uses every row; the other rates use the rows that have a target.
    """
    return np.asarray(cells.sum(axis=1)) if measure == "selection_rate" else cells[:, 0]
