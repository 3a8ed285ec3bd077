"""Subtract an offset from columns of large magnitude, to preserve precision.

A mean near 1e9 has a rounding error of 1e-7, and a quote is a small difference of such numbers.
After the subtraction, results do not depend on how the table is divided into blocks.
"""

from dataclasses import dataclass, replace

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.rows import ColumnLayout, EncodedRows
from fairlab.stats.moments import Moments, find_central_value
from fairlab.strategic.game.market import LinearModel

_MIN_OFFSET_MAGNITUDE = 1e4


@dataclass(frozen=True)
class ColumnOffsets:
    """The value subtracted from each design column and, last, from the target."""

    layout: ColumnLayout
    values: Floats

    @staticmethod
    def create_zero(layout: ColumnLayout) -> "ColumnOffsets":
        return ColumnOffsets(layout, np.zeros(len(layout.columns) + 1))

    @staticmethod
    def from_rows(rows: EncodedRows) -> "ColumnOffsets":
        """Use an approximate median for each column of large magnitude, and 0 for the others."""
        assert rows.y is not None
        offsets = ColumnOffsets.create_zero(rows.layout)
        for column, values in zip(
            [*offsets._first_columns, -1], [*rows.inputs, rows.y], strict=True
        ):
            known = values[~np.isnan(values)] if np.isnan(values.sum()) else values
            if len(known) and abs(median := find_central_value(known)) > _MIN_OFFSET_MAGNITUDE:
                offsets.values[column] = median
        return offsets

    def subtract_from(self, rows: EncodedRows) -> EncodedRows:
        assert rows.y is not None
        pairs = zip(rows.inputs, self.values[self._first_columns], strict=True)
        inputs = tuple(values - offset if offset else values for values, offset in pairs)
        return replace(rows, inputs=inputs, y=rows.y - self.values[-1])

    def convert_moments(self, moments: Moments, source: "ColumnOffsets") -> Moments:
        """Convert `moments` that were computed with the offsets `source` to these offsets."""
        shift = source.values - self.values
        mean = moments.mean.copy()
        mean[: len(shift)] += shift
        return replace(
            moments, mean=mean, fill_values=moments.fill_values + shift[self._first_columns]
        )

    def restore_model(self, model: LinearModel) -> LinearModel:
        """Return the equivalent model for columns without offsets."""
        shift = float(self.values[-1] - model.coefficients @ self.values[:-1])
        return LinearModel(model.coefficients, model.intercept + shift)

    def restore_fill_values(self, fill_values: Floats) -> Floats:
        """Return each term's fill value without its offset; 0 if it has no missing values."""
        has_missing = [term.has_missing for term in self.layout.terms]
        return np.where(has_missing, fill_values + self.values[self._first_columns], 0.0)

    @property
    def _first_columns(self) -> list[int]:
        """The index of each term's first design column."""
        return [span.start for span in self.layout.spans]
