"""Read columns of group probabilities: their scale, their remainder and their validity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.errors import format_count, format_list
from fairlab.core.rows import RoleColumn
from fairlab.data.parsing.cells import Column
from fairlab.data.preprocessing.operations import get_numbers

ATTRIBUTE_NAME = "estimated group"
REMAINDER_LABEL = "(other)"
_SCALES = (1.0, 100.0)
_MIN_PERCENT_SUM = 5.0
_ROUNDING_ERROR = 0.005
"""The error of one probability that is rounded to two decimals."""
_COMPLETE_SHARE = 0.9
"""If this share of the rows sums to 1, the columns are taken to cover every group."""


@dataclass(frozen=True)
class ProbabilityTotals:
    """Statistics of the row sums of the probabilities. `a + b` describes the rows of both."""

    row_count: int
    column_sums: Floats
    complete_counts: Floats
    """For each of `_SCALES`, the number of rows whose sum equals it."""
    min_sum: float
    max_sum: float
    are_indicators: bool

    @staticmethod
    def from_matrix(values: Floats) -> "ProbabilityTotals":
        sums = values.sum(axis=1)
        tolerance = _ROUNDING_ERROR * values.shape[1] + 1e-9
        return ProbabilityTotals(
            row_count=len(values),
            column_sums=values.sum(axis=0),
            complete_counts=np.sum(np.abs(sums[:, None] / _SCALES - 1) <= tolerance, axis=0),
            min_sum=float(sums.min(initial=np.inf)),
            max_sum=float(sums.max(initial=0.0)),
            are_indicators=bool(((values == 0) | (values == 1)).all()),
        )

    def __add__(self, other: "ProbabilityTotals") -> "ProbabilityTotals":
        return ProbabilityTotals(
            row_count=self.row_count + other.row_count,
            column_sums=self.column_sums + other.column_sums,
            complete_counts=self.complete_counts + other.complete_counts,
            min_sum=min(self.min_sum, other.min_sum),
            max_sum=max(self.max_sum, other.max_sum),
            are_indicators=self.are_indicators and other.are_indicators,
        )


@dataclass(frozen=True)
class ProbabilityEncoding:
    """How the columns `names` become a matrix of probabilities whose rows sum to 1."""

    names: tuple[str, ...]
    scale: float
    """100 for percentages, otherwise 1."""
    has_remainder: bool
    """Whether a last group takes the probability that the columns leave."""

    @staticmethod
    def infer(names: tuple[str, ...], totals: ProbabilityTotals) -> "ProbabilityEncoding":
        is_percent = totals.max_sum >= _MIN_PERCENT_SUM
        has_remainder = (
            len(names) == 1 or totals.complete_counts[int(is_percent)] < totals.row_count
        )
        return ProbabilityEncoding(names, _SCALES[is_percent], bool(has_remainder))

    @property
    def attribute(self) -> RoleColumn:
        labels = (*self.names, REMAINDER_LABEL) if self.has_remainder else self.names
        return RoleColumn(ATTRIBUTE_NAME, labels, is_probability=True)

    def encode_rows(self, columns: Mapping[str, Column]) -> Floats:
        """Return the probabilities, of shape (rows, groups)."""
        values = stack_probabilities(columns, self.names) / self.scale
        if self.has_remainder:
            values = np.column_stack([values, np.maximum(1 - values.sum(axis=1), 0.0)])
        sums = values.sum(axis=1, keepdims=True)
        return np.asarray(values / np.where(sums > 0, sums, 1.0))

    def count_expected_rows(self, totals: ProbabilityTotals) -> dict[str, int]:
        """Return each group's expected number of rows, rounded."""
        counts = (totals.column_sums / self.scale).tolist()
        counts.append(totals.row_count - sum(counts))
        return dict(zip(self.attribute.labels or (), map(round, counts), strict=False))

    def find_problems(self, totals: ProbabilityTotals) -> list[str]:
        """Return the reasons why the columns are not probabilities of distinct groups."""
        subject = f"group_probabilities: {format_list(self.names)}"
        expected = f"{self.scale:g}"
        if totals.max_sum > self.scale * (1 + _ROUNDING_ERROR * len(self.names) + 1e-9):
            return [
                f"{subject} sum to as much as {totals.max_sum:.4g} in a row, and probabilities "
                f"cannot exceed {expected}. List each group once, and put all columns on one scale."
            ]
        covers_all_groups = totals.complete_counts.sum() >= _COMPLETE_SHARE * totals.row_count
        if (
            self.has_remainder
            and covers_all_groups
            and self.names[1:]
            and not totals.are_indicators
        ):
            incomplete_count = totals.row_count - int(totals.complete_counts[int(self.scale > 1)])
            return [
                f"{subject} sum to {expected} in most rows, but to as little as "
                f"{totals.min_sum:.4g} in {format_count(incomplete_count, 'row')}. Correct those "
                "rows, leave their cells blank if the group is unknown, or add a missing group."
            ]
        return [
            f"group_probabilities: {name!r} is 0 in every row used. Leave it out."
            for name, total in zip(self.names, totals.column_sums, strict=True)
            if not total
        ]


def stack_probabilities(columns: Mapping[str, Column], names: Sequence[str]) -> Floats:
    """Return the columns `names` as a matrix, on the scale of the file."""
    return np.column_stack([get_numbers(columns[name]) for name in names])
