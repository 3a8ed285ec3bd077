"""The attributes that components are compared with: groups against the rest, and quantities."""

from dataclasses import dataclass

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.rows import ColumnLayout, EncodedRows, RoleColumn
from fairlab.data.inference.probabilities import REMAINDER_LABEL
from fairlab.stats.moments import CodedColumn


@dataclass(frozen=True)
class ProtectedAttribute:
    """One group against the rest, or a quantity, whose `group` is None."""

    column: int
    """Its index among the protected columns."""
    protected: str
    group: str | None
    other: str | None = None
    """The remaining group, where there are two."""
    is_probability: bool = False


def list_attributes(layout: ColumnLayout) -> list[ProtectedAttribute]:
    """Return the attributes, in the order of `list_attribute_columns`."""
    attributes = []
    for column, variable in enumerate(layout.protected):
        labels = variable.labels
        pairs: list[tuple[str | None, str | None]]
        if labels is not None and len(labels) == 2:
            index = _select_compared_group(variable)
            pairs = [(labels[index], labels[1 - index])]
        else:
            pairs = [(label, None) for label in labels or [None]]
        attributes += [
            ProtectedAttribute(column, variable.name, group, other, variable.is_probability)
            for group, other in pairs
        ]
    return attributes


def list_attribute_columns(rows: EncodedRows) -> list[Floats | CodedColumn]:
    """Return the values of the attributes. A `CodedColumn` stands for one attribute per level."""
    columns: list[Floats | CodedColumn] = []
    for variable, values in zip(rows.layout.protected, rows.protected, strict=True):
        group_count = len(variable.labels or ())
        if not variable.is_probability:
            is_coded = group_count > 2
            columns.append(CodedColumn(values, group_count) if is_coded else values.astype(float))
        elif group_count == 2:
            columns.append(values[:, _select_compared_group(variable)])
        else:
            columns += list(np.transpose(values))
    return columns


def _select_compared_group(variable: RoleColumn) -> int:
    """Return which of two groups is the attribute: the last in sort order, but no remainder."""
    if not variable.is_probability:
        return 1
    assert variable.labels is not None
    first, second = variable.labels
    return int(second != REMAINDER_LABEL and second > first)
