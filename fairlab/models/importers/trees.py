"""A tree ensemble as an additive model, whose terms are its SHAP values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError, format_list
from fairlab.core.rows import EncodedRows
from fairlab.data.parsing.resolver import ColumnResolver
from fairlab.glm.links import Link
from fairlab.models.additive import RAISE_ROW_ERRORS, AdditiveModel, ModelInfo, RowErrorHandler
from fairlab.models.features import Bin, Bins, read_numbers
from fairlab.spec.types import Spec

_TOLERANCE = 1e-4
"""Relative to the size of the terms. XGBoost adds them in single precision."""


class Booster(Protocol):
    """A library's model. `matrix` has a column for each input: numbers or category codes."""

    def compute_shap_values(self, matrix: Floats) -> Floats:
        """Return a column for each input, then the base value, on the scale of the link."""

    def compute_scores(self, matrix: Floats) -> Floats:
        """Return the predictions on the scale of the link."""

    def compute_predictions(self, matrix: Floats) -> Floats: ...


@dataclass(frozen=True)
class TreeInput:
    """One input of an ensemble."""

    name: str
    categories: tuple[str, ...] | None = None
    """The label of each category code, if the model stores them."""
    may_be_boolean: bool = False

    @cached_property
    def bins(self) -> Bins:
        """A bin for each code, then one for missing values."""
        if self.categories is None:
            levels = [("false", "0"), ("true", "1")]
            bins = [Bin(spellings[0], levels=spellings) for spellings in levels]
        else:
            bins = [Bin(label, levels=(label,)) for label in self.categories]
        return Bins(self.name, (*bins, Bin("", includes_missing=True)))

    def encode(self, rows: EncodedRows, errors: RowErrorHandler) -> Floats:
        """Return the numbers or the codes that the library takes, with NaN where missing."""
        term = rows.layout.terms[rows.layout.get_term_index(self.name, "model")]
        if self.categories is None and not (self.may_be_boolean and term.levels is not None):
            values = read_numbers(rows, self.name)[1]
            return np.where(np.isinf(values), np.nan, values)  # such rows are already rejected
        codes = self.bins.encode(rows, errors)
        return np.where(codes == len(self.bins.bins) - 1, np.nan, codes)


@dataclass(frozen=True)
class TreeEnsemble(AdditiveModel):
    """Every block's terms are checked against the library's own score."""

    description: ModelInfo
    booster: Booster
    tree_inputs: tuple[TreeInput, ...]
    intercept: float

    @staticmethod
    def from_booster(
        info: ModelInfo, booster: Booster, inputs: Sequence[TreeInput]
    ) -> "TreeEnsemble":
        """Build the model, and check its link against the library's prediction for one row."""
        row = np.zeros((1, len(inputs)))
        shap_values = booster.compute_shap_values(row)
        if shap_values.shape != (1, len(inputs) + 1):
            raise InputError(
                f"{info.source} has several outputs, as a multiclass model does. Give the terms "
                "of one output with --contributions."
            )
        if info.link is not None:
            means = Link(info.link).compute_mean(booster.compute_scores(row))
            if not np.allclose(means, booster.compute_predictions(row), _TOLERANCE, 1e-12):
                raise _build_sum_error(info.source)
        return TreeEnsemble(info, booster, tuple(inputs), float(shap_values[0, -1]))

    @property
    def info(self) -> ModelInfo:
        return self.description

    @property
    def inputs(self) -> Mapping[str, bool]:
        return {item.name: item.categories is not None for item in self.tree_inputs}

    def resolve_inputs(self, columns: Sequence[str], table_name: str) -> "TreeEnsemble":
        resolver = ColumnResolver(columns, table_name)
        if not any(map(resolver.find_matches, self.inputs)):
            raise InputError(
                f"{table_name} has none of the inputs of {self.info.source}: "
                f"{format_list(self.inputs, 4)}. A model that was fitted on an array has no "
                "input names: fit it on a data frame, or give the columns those names."
            )
        names = [resolver.resolve_name(name, self.info.source) for name in self.inputs]
        resolver.raise_errors()
        if len(set(names)) < len(self.tree_inputs):
            raise InputError(
                f"Two inputs of {self.info.source} match the same column of {table_name}. Name "
                "the columns exactly as the model does."
            )
        pairs = zip(self.tree_inputs, names, strict=True)
        return replace(self, tree_inputs=tuple(replace(item, name=name) for item, name in pairs))

    def adapt_spec(self, spec: Spec) -> Spec:
        adapted = super().adapt_spec(spec)
        untyped = {item.name for item in self.tree_inputs if item.may_be_boolean} - {*spec.numeric}
        return replace(adapted, numeric=tuple(n for n in adapted.numeric if n not in untyped))

    def compute_scores(
        self, rows: EncodedRows, errors: RowErrorHandler = RAISE_ROW_ERRORS
    ) -> Floats:
        return self.booster.compute_scores(self._build_matrix(rows, errors))

    def compute_terms(
        self, rows: EncodedRows, errors: RowErrorHandler = RAISE_ROW_ERRORS
    ) -> Floats:
        if not len(rows):
            return np.empty((len(self.tree_inputs), 0))
        matrix = self._build_matrix(rows, errors)
        terms = self.booster.compute_shap_values(matrix)[:, :-1]
        residuals = self.intercept + terms.sum(axis=1) - self.booster.compute_scores(matrix)
        scale = abs(self.intercept) + np.abs(terms).sum(axis=1).max()
        if not np.abs(residuals).max() <= _TOLERANCE * scale:
            raise _build_sum_error(self.info.source)
        return np.ascontiguousarray(terms.T)

    def _build_matrix(self, rows: EncodedRows, errors: RowErrorHandler) -> Floats:
        return np.column_stack([item.encode(rows, errors) for item in self.tree_inputs])


def import_library(name: str, source: str) -> Any:
    """Import the optional dependency `name`, which the model `source` needs."""
    try:
        return import_module(name)
    except ImportError:
        raise InputError(
            f"Reading {source} needs the package {name}. Run: pip install 'fairlab[{name}]'"
        ) from None


def _build_sum_error(source: str) -> InputError:
    return InputError(
        f"The SHAP terms of {source} do not add up to its own output. Give terms that do with "
        "--contributions."
    )
