"""The weights of encoded rows, their totals, and the effective sample size."""

from dataclasses import dataclass

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.rows import EncodedRows


def get_weights(rows: EncodedRows) -> Floats:
    """Return each row's sample weight, which is 1 if `rows` has none."""
    return np.ones(len(rows)) if rows.weight is None else rows.weight


def get_frequencies(rows: EncodedRows) -> Floats:
    """Return the number of people that each row stands for: its frequency weight, or else 1."""
    return get_weights(rows) if rows.layout.weight_type == "frequency" else np.ones(len(rows))


def compute_exposure_weights(rows: EncodedRows) -> Floats:
    """Return each row's sample weight times its exposure."""
    return get_weights(rows.divide_by_exposure())


@dataclass(frozen=True)
class WeightTotals:
    """Sums of the weights. `a + b` describes the rows of both."""

    rows: int
    total: float
    squares: float
    are_counts: bool
    """Whether a weight is a number of rows, as it is where there are no weights."""

    @staticmethod
    def from_rows(rows: EncodedRows) -> "WeightTotals":
        row_count = len(rows)
        if rows.weight is None:
            return WeightTotals(row_count, row_count, row_count, True)
        are_counts = rows.layout.weight_type == "frequency"
        squares = float(rows.weight @ rows.weight)
        return WeightTotals(row_count, float(rows.weight.sum()), squares, are_counts)

    def __add__(self, other: "WeightTotals") -> "WeightTotals":
        return WeightTotals(
            self.rows + other.rows,
            self.total + other.total,
            self.squares + other.squares,
            self.are_counts,
        )

    @property
    def effective_rows(self) -> float:
        """The sum of frequency weights, or Kish's effective size for sampling weights."""
        return self.total if self.are_counts else self.total**2 / self.squares

    def describe_weights(self, name: str) -> str:
        """Return a sentence on how the weights in column `name` were applied."""
        if self.are_counts:
            return f"{name!r} holds frequencies, so a row of weight 2 counts as two rows."
        return (
            f"{name!r} holds sampling weights: their scale means nothing, and the rows are as "
            f"precise as {self.effective_rows:,.0f} of equal weight. If they count identical rows, "
            "pass --weight-type frequency."
        )
