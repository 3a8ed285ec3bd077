"""The rows of a controlled audit's regression: the controls, then the group, and the outcome."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fairlab.audit.outcomes import BlockOutcomes
from fairlab.audit.source import AuditSource
from fairlab.core.arrays import Floats, Mask
from fairlab.core.rows import ColumnLayout, EncodedRows, InputTerm, RoleColumn
from fairlab.glm.separation import drop_separated_rows

T = TypeVar("T")


@dataclass(frozen=True)
class RegressionDesign:
    """Turns audit rows into regression rows. The last design columns are those of the groups."""

    layout: ColumnLayout
    column: int
    """The index of the protected column."""
    read_outcomes: Callable[[EncodedRows], BlockOutcomes]
    has_decisions: bool
    log_outcome: bool
    offsets: Floats | None = None
    """Subtracted from each numeric term, so that large values cost no precision."""
    is_dropped: Mask | None = None
    """The indicator columns whose rows are left out."""

    def build_rows(self, rows: EncodedRows) -> EncodedRows:
        outcomes = self.read_outcomes(rows)
        y = outcomes.decision.astype(float) if self.has_decisions else outcomes.score
        assert y is not None
        y = np.log(y) if self.log_outcome else y
        membership = rows.protected[self.column]
        groups = tuple(membership.T) if membership.ndim == 2 else (membership,)
        inputs: tuple[NDArray[Any], ...] = (*rows.inputs, *groups)
        if self.offsets is not None:
            pairs = zip(inputs, self.offsets, strict=True)
            inputs = tuple(values - offset if offset else values for values, offset in pairs)
        result = EncodedRows(
            layout=self.layout,
            row_index=rows.row_index,
            inputs=inputs,
            y=y if rows.exposure is None else y * rows.exposure,
            weight=rows.weight,
            exposure=rows.exposure,
        )
        if membership.ndim == 1 and membership.min() < 0:
            result = result.take(np.flatnonzero(membership >= 0))
        return result if self.is_dropped is None else drop_separated_rows(result, self.is_dropped)

    def map_reduce(self, source: AuditSource, function: Callable[[EncodedRows], T]) -> T:
        """Return the sum of `function` over the blocks of regression rows, which may be empty."""
        return source.map_reduce(partial(_apply_to_design, self, function))


def build_regression_layout(layout: ColumnLayout, column: int) -> ColumnLayout:
    """Return a layout whose inputs are the controls and the protected `column`."""
    assert layout.prediction is not None
    attribute = layout.protected[column]
    groups: tuple[InputTerm, ...] = (InputTerm(attribute.name, attribute.labels),)
    if attribute.is_probability:
        groups = tuple(map(InputTerm, attribute.labels or ()))
    return replace(
        layout,
        terms=(*layout.terms, *groups),
        target=RoleColumn(layout.prediction.name),
        protected=(),
        prediction=None,
        auxiliary=(),
    )


def _apply_to_design(
    design: RegressionDesign, function: Callable[[EncodedRows], T], rows: EncodedRows
) -> T:
    return function(design.build_rows(rows))
