"""Encoded rows, and the layout that says what their columns mean."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.core.errors import InputError, suggest_name
from fairlab.core.types import WeightType

MISSING_LEVEL = "(missing)"


@dataclass(frozen=True)
class InputTerm:
    """One input of the model.

    A categorical input has a design column for each level. A numeric one has a single column,
    followed, if `has_missing`, by an indicator of the rows where it was missing.
    """

    name: str
    levels: tuple[str, ...] | None = None
    has_missing: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        if self.levels is not None:
            return tuple(f"{self.name}={level}" for level in self.levels)
        return (self.name, f"{self.name}={MISSING_LEVEL}") if self.has_missing else (self.name,)


@dataclass(frozen=True)
class RoleColumn:
    """A column that is not an input. Its value `i` stands for `labels[i]`; without labels, it
    is a number. A two-valued target or decision has the labels (negative, positive)."""

    name: str
    labels: tuple[str, ...] | None = None
    is_probability: bool = False
    """Whether each row has a probability for every label, in place of one index."""


@dataclass(frozen=True)
class ColumnLayout:
    """The columns in use, by role. Every level and group occurs in at least one row."""

    terms: tuple[InputTerm, ...] = ()
    target: RoleColumn | None = None
    protected: tuple[RoleColumn, ...] = ()
    prediction: RoleColumn | None = None
    weight: str | None = None
    weight_type: WeightType = "sampling"
    exposure: str | None = None
    auxiliary: tuple[RoleColumn, ...] = ()
    """The further columns that the job declares, in its order."""

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The names of the design columns."""
        return tuple(name for term in self.terms for name in term.columns)

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        """The design columns of each term."""
        ends = np.cumsum([0, *(len(term.columns) for term in self.terms)]).tolist()
        return tuple(map(slice, ends, ends[1:]))

    def get_term_index(self, name: str, key: str) -> int:
        """Return the index of the input `name` (case-insensitive), given under option `key`."""
        names = [term.name for term in self.terms]
        if name in names:
            return names.index(name)
        for index, known in enumerate(names):
            if normalize_name(known) == normalize_name(name):
                return index
        raise InputError(
            f"{key}: {name!r} is not an input of the model. {suggest_name(name, names)}"
        )


@dataclass(frozen=True)
class EncodedRows:
    """A block of prepared rows, kept by column. The arrays may be read-only."""

    layout: ColumnLayout
    row_index: Ints
    """Each row's index among the data rows of the source, from 0, before any was dropped."""
    inputs: tuple[NDArray[Any], ...]
    """For each term: numbers, NaN where missing, or indices into its levels."""
    y: Floats | None = None
    protected: tuple[NDArray[Any], ...] = ()
    """For each attribute: numbers, indices into its labels, or probabilities of shape (rows,
    labels). The index -1, for an unknown group, occurs only if the job keeps such rows."""
    weight: Floats | None = None
    """Positive weights, of the type that `layout.weight_type` states."""
    prediction: Floats | None = None
    exposure: Floats | None = None
    """Positive exposures, over which `y` is a total."""
    auxiliary: tuple[NDArray[Any], ...] = ()
    """For each of `layout.auxiliary`: numbers, or indices into its labels."""

    def __len__(self) -> int:
        return len(self.row_index)

    def take(self, index: Ints | Mask | slice) -> "EncodedRows":
        """Return the rows `index`. A slice gives views of the same arrays."""
        if isinstance(index, np.ndarray) and index.dtype == bool:
            index = np.flatnonzero(index)

        def select_rows(values: Any) -> Any:
            if values is None:
                return None
            return values[index] if isinstance(index, slice) else values.take(index, axis=0)

        return EncodedRows(
            self.layout,
            select_rows(self.row_index),
            tuple(map(select_rows, self.inputs)),
            select_rows(self.y),
            tuple(map(select_rows, self.protected)),
            select_rows(self.weight),
            select_rows(self.prediction),
            select_rows(self.exposure),
            tuple(map(select_rows, self.auxiliary)),
        )

    def divide_by_exposure(self) -> "EncodedRows":
        """Return rows whose `y` is per unit of exposure, and whose weight includes the exposure."""
        if self.exposure is None:
            return self
        return replace(
            self,
            y=None if self.y is None else self.y / self.exposure,
            weight=self.exposure if self.weight is None else self.weight * self.exposure,
            exposure=None,
        )

    @staticmethod
    def concatenate(blocks: Sequence["EncodedRows"]) -> "EncodedRows":
        """Stack blocks that share a layout."""
        if len(blocks) == 1:
            return blocks[0]

        def concatenate_field(field: str) -> Any:
            parts = [getattr(block, field) for block in blocks]
            if isinstance(parts[0], tuple):
                return tuple(map(np.concatenate, zip(*parts, strict=True)))
            return None if parts[0] is None else np.concatenate(parts)

        names = [field.name for field in fields(EncodedRows)[1:]]
        return EncodedRows(blocks[0].layout, *map(concatenate_field, names))

    def compute_fill_values(self) -> Floats:
        """Return the weighted mean of each term that has missing values, and 0 for the others."""
        fills = np.zeros(len(self.inputs))
        for index, (term, values) in enumerate(zip(self.layout.terms, self.inputs, strict=True)):
            if term.has_missing and (known := ~np.isnan(values)).any():
                weight = None if self.weight is None else self.weight[known]
                fills[index] = np.average(values[known], weights=weight)
        return fills

    def build_design_matrix(self, fills: Floats) -> Floats:
        """Return the dense design, (rows, layout.columns) in Fortran order, with no intercept."""
        design = np.zeros((len(self), len(self.layout.columns)), order="F")
        parts = zip(self.layout.terms, self.layout.spans, self.inputs, fills, strict=True)
        for term, span, values, fill in parts:
            if term.levels is not None:
                design[np.arange(len(self)), span.start + values] = 1.0
            elif term.has_missing:
                is_missing = np.isnan(values)
                design[:, span.start] = np.where(is_missing, fill, values)
                design[:, span.start + 1] = is_missing
            else:
                design[:, span.start] = values
        return design

    def compute_term(self, index: int, coefficients: Floats, fills: Floats) -> Floats:
        """Return one term of the linear score, given a coefficient per design column."""
        term, values = self.layout.terms[index], self.inputs[index]
        term_coefficients = coefficients[self.layout.spans[index]]
        if term.levels is not None:
            return np.asarray(term_coefficients[values])
        if term.has_missing:
            missing_value = term_coefficients[0] * fills[index] + term_coefficients[1]
            return np.asarray(
                np.where(np.isnan(values), missing_value, term_coefficients[0] * values)
            )
        return np.asarray(term_coefficients[0] * values)

    def compute_scores(self, coefficients: Floats, fills: Floats) -> Floats:
        """Return `build_design_matrix(fills) @ coefficients`, without building the matrix."""
        total = np.zeros(len(self))
        for index in range(len(self.inputs)):
            total += self.compute_term(index, coefficients, fills)
        return total


def normalize_name(name: str) -> str:
    """Return `name` without letter case, spaces and underscores."""
    return "".join(name.casefold().replace("_", " ").split())
