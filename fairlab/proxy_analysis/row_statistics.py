"""The statistics that one pass over the rows collects: moments, counts and a sample to plot."""

from dataclasses import dataclass

import numpy as np

from fairlab.core.arrays import Floats, Ints
from fairlab.core.rows import EncodedRows
from fairlab.proxy_analysis.attributes import list_attribute_columns
from fairlab.proxy_analysis.encodings import ValueCounts
from fairlab.stats.membership import GroupMembership
from fairlab.stats.moments import Moments
from fairlab.stats.sampling import RowSample
from fairlab.stats.support import Support
from fairlab.stats.weights import (
    WeightTotals,
    get_frequencies,
    get_weights,
)

_SAMPLE_ROWS = 10_000
_SAMPLE_CELLS = 1 << 21


@dataclass(frozen=True)
class RowStatistics:
    """`moments` covers the design columns, then the target if there is one, then the attributes.

    They are weighted by exposure, and their target is per unit of exposure.
    """

    moments: Moments
    sample: RowSample
    weights: WeightTotals
    value_counts: dict[str, ValueCounts]
    """By name, for the numeric inputs and a numeric target."""
    row_counts: Ints
    """By design column: the rows with that level, with a known value, or with a missing one."""
    group_sizes: tuple[Floats, ...]
    """By protected column, the (expected) number of people in each group."""
    total_weight: float
    squared_weight: float
    """The sum over people of the squared weight that `moments` gives to each."""
    support: Support

    @property
    def effective_rows(self) -> float:
        """Kish's effective sample size under the weights of `moments`."""
        return self.total_weight * (self.total_weight / self.squared_weight)

    @staticmethod
    def from_rows(rows: EncodedRows) -> "RowStatistics":
        value_counts = {}
        row_counts = []
        for term, values in zip(rows.layout.terms, rows.inputs, strict=True):
            if term.levels is not None:
                row_counts.append(np.bincount(values, minlength=len(term.levels)))
                continue
            value_counts[term.name] = ValueCounts.from_column(values)
            missing_count = np.count_nonzero(np.isnan(values)) if term.has_missing else 0
            row_counts.append(
                np.array([len(rows) - missing_count, missing_count])[: len(term.columns)]
            )
        target = rows.layout.target
        if rows.y is not None and target is not None and target.labels is None:
            value_counts[target.name] = ValueCounts.from_column(rows.y)
        rates = rows.divide_by_exposure()
        weights = get_weights(rates)
        frequencies = get_frequencies(rows)
        return RowStatistics(
            moments=compute_moments(rates),
            sample=RowSample.draw_by_group(
                rates, min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(rows.inputs))
            ),
            weights=WeightTotals.from_rows(rows),
            value_counts=value_counts,
            row_counts=np.concatenate(row_counts),
            group_sizes=tuple(
                GroupMembership.from_rows(rows, column).sum_by_group(frequencies)
                if variable.labels
                else np.zeros(0)
                for column, variable in enumerate(rows.layout.protected)
            ),
            total_weight=float(weights.sum()),
            squared_weight=float(weights @ (weights / frequencies)),
            support=Support.from_rows(rows),
        )

    def __add__(self, other: "RowStatistics") -> "RowStatistics":
        return RowStatistics(
            moments=self.moments + other.moments,
            sample=self.sample + other.sample,
            weights=self.weights + other.weights,
            value_counts={
                name: counts + other.value_counts[name]
                for name, counts in self.value_counts.items()
            },
            row_counts=self.row_counts + other.row_counts,
            group_sizes=tuple(map(np.add, self.group_sizes, other.group_sizes)),
            total_weight=self.total_weight + other.total_weight,
            squared_weight=self.squared_weight + other.squared_weight,
            support=self.support + other.support,
        )


def compute_moments(rows: EncodedRows) -> Moments:
    """Return the moments of the design columns, the target if there is one, and the attributes."""
    rows = rows.divide_by_exposure()
    target = [] if rows.y is None else [rows.y]
    return Moments.from_rows(rows, [*target, *list_attribute_columns(rows)])
