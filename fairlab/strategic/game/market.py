"""The assumptions about who misreports, which inputs, and at what cost.

A customer with true inputs x, facing the quote w·z + b, reports the z that minimises

    sign · (w·z + b) + cost(z, x),

where sign is +1 if customers prefer a low quote and −1 if a high one. The cost of the numeric
inputs is Σ k_j (z_j − x_j)² or ‖k ∘ (z − x)‖, and each switched category adds its switch cost.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from fairlab.core.arrays import Floats, Ints
from fairlab.core.rows import EncodedRows

TIE_TOLERANCE = 1e-9
"""A customer reports truthfully unless the gain exceeds the cost by this relative margin."""


class LinearModel(NamedTuple):
    """The score `coefficients · z + intercept`: the quote or, under a log link, its logarithm."""

    coefficients: Floats
    intercept: float

    def compute_scores(self, rows: EncodedRows, fill_values: Floats) -> Floats:
        return rows.compute_scores(self.coefficients, fill_values) + self.intercept


@dataclass(frozen=True)
class NumericInput:
    """A numeric input that can be misreported. A missing value stays missing."""

    term_index: int
    column: int
    """The index of its design column. A missing indicator, if any, is the next column."""
    cost: float
    has_missing: bool = False
    lower: float = -inf
    upper: float = inf
    is_integer: bool = False

    def __hash__(self) -> int:
        """Hash one field only: responses look up hundreds of inputs in each evaluation."""
        return self.term_index


@dataclass(frozen=True)
class CategoricalInput:
    """A categorical input whose level can be switched at a fixed cost."""

    term_index: int
    columns: tuple[int, ...]
    """The indices of its design columns, in the order that breaks ties between levels."""
    cost: float


@dataclass(frozen=True)
class MarketAssumptions:
    """The customers' side of the game. An input that is not listed is verified."""

    numeric_inputs: tuple[NumericInput, ...] = ()
    categorical_inputs: tuple[CategoricalInput, ...] = ()
    is_euclidean: bool = False
    share: float = 1.0
    """The share of customers who misreport, π in the formulas."""
    sign: float = 1.0

    @cached_property
    def numeric_columns(self) -> Ints:
        """The design column index of each numeric input."""
        return np.array([numeric.column for numeric in self.numeric_inputs], dtype=np.intp)

    @cached_property
    def numeric_costs(self) -> Floats:
        """The k_j of each numeric input."""
        return np.array([numeric.cost for numeric in self.numeric_inputs], dtype=float)

    @cached_property
    def has_integer_input(self) -> bool:
        return any(numeric.is_integer for numeric in self.numeric_inputs)

    @cached_property
    def is_constrained(self) -> bool:
        """Whether bounds, integer inputs or switches make the strategic loss non-convex."""
        has_bounds = any(isfinite(n.lower) or isfinite(n.upper) for n in self.numeric_inputs)
        return has_bounds or self.has_integer_input or bool(self.categorical_inputs)

    @property
    def has_discontinuities(self) -> bool:
        """Whether a best response can jump when the coefficients change continuously."""
        return self.is_euclidean or self.has_integer_input or bool(self.categorical_inputs)

    @property
    def inputs(self) -> list[NumericInput | CategoricalInput]:
        """All inputs that can be misreported, ordered by term index."""
        inputs: list[NumericInput | CategoricalInput] = [
            *self.numeric_inputs,
            *self.categorical_inputs,
        ]
        return sorted(inputs, key=lambda item: item.term_index)

    def scale_costs(self, factor: float) -> "MarketAssumptions":
        """Return a copy with every cost multiplied by `factor`."""
        if factor == 1:
            return self
        return replace(
            self,
            numeric_inputs=tuple(replace(n, cost=n.cost * factor) for n in self.numeric_inputs),
            categorical_inputs=tuple(
                replace(c, cost=c.cost * factor) for c in self.categorical_inputs
            ),
        )

    def verify_input(self, term_index: int) -> "MarketAssumptions":
        """Return a copy in which the input at `term_index` cannot be misreported."""
        return replace(
            self,
            numeric_inputs=tuple(n for n in self.numeric_inputs if n.term_index != term_index),
            categorical_inputs=tuple(
                c for c in self.categorical_inputs if c.term_index != term_index
            ),
        )

    def relax_constraints(self) -> "MarketAssumptions":
        """Return a copy with continuous, unbounded numeric inputs and verified categories."""
        relaxed = (replace(n, lower=-inf, upper=inf, is_integer=False) for n in self.numeric_inputs)
        return replace(self, numeric_inputs=tuple(relaxed), categorical_inputs=())
