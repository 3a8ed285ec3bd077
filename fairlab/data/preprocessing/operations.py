"""Apply the entries of `headers_operation`, and trace the columns that they depend on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from fairlab.core.arrays import Floats, Mask
from fairlab.core.types import WeightType
from fairlab.data.parsing.cells import Column, LabelColumn, NumericColumn
from fairlab.data.parsing.notation import format_number_label
from fairlab.spec.types import HeaderOperation
from fairlab.stats.moments import Moments

_ARITHMETIC = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide}


class ColumnSummary:
    """The mean, deviation and range of a column, which some operations depend on."""

    def __init__(self, moments: Moments, low: float, high: float) -> None:
        self.moments = moments
        self.low = low
        self.high = high

    @staticmethod
    def from_values(
        values: Floats, weight: Floats | None, weight_type: WeightType
    ) -> "ColumnSummary":
        is_valid = np.isfinite(values) if weight is None else np.isfinite(values) & (weight > 0)
        values = values[is_valid]
        moments = Moments.from_columns([values], None if weight is None else weight[is_valid])
        moments = replace(moments, frequency_weights=weight_type == "frequency")
        return ColumnSummary(moments, values.min(initial=np.inf), values.max(initial=-np.inf))

    def __add__(self, other: "ColumnSummary") -> "ColumnSummary":
        low = min(self.low, other.low)
        high = max(self.high, other.high)
        return ColumnSummary(self.moments + other.moments, low, high)


def needs_summary(operation: HeaderOperation) -> bool:
    return operation.verb == "standardize" or (
        operation.verb == "bins" and not isinstance(operation.argument, tuple)
    )


def resolve_operation(
    operation: HeaderOperation, summary: ColumnSummary | None
) -> tuple[HeaderOperation, ...]:
    """Return `operation` as steps with constant arguments, which also apply to new rows."""
    if summary is None:
        return (operation,)
    if operation.verb == "bins":
        bounds = (summary.low, summary.high) if summary.moments.rows else (0.0, 0.0)
        edges = np.unique(np.linspace(*bounds, int(operation.argument) + 1)[1:-1])
        return (replace(operation, argument=tuple(edges.tolist())),)
    deviation = float(np.sqrt(summary.moments.covariance[0, 0])) or 1.0
    return (
        replace(operation, verb="subtract", argument=float(summary.moments.mean[0])),
        HeaderOperation(operation.output, "divide", deviation, operation.output),
    )


def list_operands(operation: HeaderOperation) -> tuple[str, ...]:
    other = (operation.argument,) if isinstance(operation.argument, str) else ()
    return (operation.header, *other)


def find_source_columns(names: Iterable[str], operations: Sequence[HeaderOperation]) -> set[str]:
    """Return the file columns from which the prepared columns `names` are computed."""
    needed = set(names)
    for operation in reversed(operations):
        if operation.output in needed:
            needed = needed - {operation.output} | set(list_operands(operation))
    return needed


def find_required_operations(
    names: Iterable[str], operations: Sequence[HeaderOperation]
) -> tuple[HeaderOperation, ...]:
    """Return the operations on which the prepared columns `names` depend."""
    return tuple(
        operation
        for index, operation in enumerate(operations)
        if operation.output in find_source_columns(names, operations[index + 1 :])
    )


def get_numbers(column: Column) -> Floats:
    return (
        column.values if isinstance(column, NumericColumn) else np.full(len(column.codes), np.nan)
    )


def apply_operation(
    operation: HeaderOperation, columns: Mapping[str, Column]
) -> tuple[Column, Mask]:
    """Return the new column, and a mask of the rows in which the operation has no finite result."""
    inputs = [get_numbers(columns[name]) for name in list_operands(operation)]
    values = inputs[0]
    argument = inputs[1] if len(inputs) > 1 else operation.argument
    is_missing = np.isnan(inputs).any(axis=0)
    if operation.verb == "bins":
        edges = list(map(format_number_label, argument))
        between = [f"{low} to under {high}" for low, high in pairwise(edges)]
        texts = pa.array([f"under {edges[0]}", *between, f"{edges[-1]} or more", ""])
        codes = np.where(is_missing, len(texts) - 1, np.digitize(values, argument))
        return LabelColumn(codes, texts, ordered=True), np.zeros(len(values), bool)
    names = {}
    with np.errstate(all="ignore"):
        if operation.verb == "at_least":
            result = np.where(is_missing, np.nan, values >= argument)
            names = {0.0: f"under {argument:g}", 1.0: f"{argument:g} or more"}
        elif operation.verb == "log":
            result = np.log(values)
        else:
            result = _ARITHMETIC[operation.verb](values, argument)
    undefined = ~np.isfinite(result) & ~is_missing
    return NumericColumn(np.where(undefined, np.nan, result), names), undefined
