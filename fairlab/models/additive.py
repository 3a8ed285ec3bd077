"""The interface of a given model: per-row terms that, with an intercept, sum to its score."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.rows import ColumnLayout, EncodedRows, InputTerm
from fairlab.glm.families import get_family
from fairlab.glm.links import Link
from fairlab.models.linear import LinearModel
from fairlab.models.model_info import ModelInfo, TermKind
from fairlab.models.preparation import set_model_inputs
from fairlab.models.row_errors import (
    RAISE_ROW_ERRORS,
    RowErrorHandler,
    TextGetter,
    build_missing_input_error,
)
from fairlab.spec.types import Spec

if TYPE_CHECKING:
    from fairlab.data.dataset import Dataset

__all__ = [
    "RAISE_ROW_ERRORS",
    "AdditiveModel",
    "ModelInfo",
    "ModelSource",
    "RowErrorHandler",
    "TermKind",
    "TextGetter",
    "build_missing_input_error",
    "get_family_link",
    "get_link",
    "set_model_inputs",
]


class ModelSource(Protocol):
    """A model as it was loaded, before its names are matched to the columns of a table."""

    @abstractmethod
    def resolve_inputs(self, columns: Sequence[str], table_name: str) -> "AdditiveModel":
        """Return the model for a table that has `columns`."""


class AdditiveModel(ModelSource, Protocol):
    """The score is `intercept + compute_terms(rows).sum(axis=0)`, on the scale of the link.

    `rows` are blocks of a dataset that was opened with `adapt_spec`. Models are picklable, so
    their methods may run inside `Dataset.map_reduce`. Subclasses inherit the defaults.
    """

    if TYPE_CHECKING:  # at run time, a property would prevent a dataclass field of this name

        @property
        def intercept(self) -> float:
            raise NotImplementedError

    @property
    @abstractmethod
    def info(self) -> ModelInfo: ...

    @property
    @abstractmethod
    def inputs(self) -> Mapping[str, bool]:
        """The columns that the model reads, and whether each is categorical."""

    @property
    def term_inputs(self) -> Mapping[str, tuple[str, ...]]:
        """The name of each term, in order, with the inputs that it is attributed to."""
        return {name: (name,) for name in self.inputs}

    @property
    def linear(self) -> LinearModel | None:
        """The model as coefficients on a design, if it has that form."""
        return None

    def resolve_inputs(self, columns: Sequence[str], table_name: str) -> "AdditiveModel":
        return self

    def adapt_spec(self, spec: Spec) -> Spec:
        """Return `spec` with the inputs of this model, and their types."""
        return set_model_inputs(spec, self.inputs)

    def check_dataset(self, dataset: "Dataset") -> None:
        """Raise `InputError` if the table, now read, does not suit this model."""
        return

    @abstractmethod
    def compute_terms(
        self, rows: EncodedRows, errors: RowErrorHandler = RAISE_ROW_ERRORS
    ) -> Floats:
        """Return the terms, of shape (terms, rows). Rejected rows get arbitrary values."""

    def compute_scores(
        self, rows: EncodedRows, errors: RowErrorHandler = RAISE_ROW_ERRORS
    ) -> Floats:
        """Return the scores, on the scale of the link."""
        return np.asarray(self.intercept + self.compute_terms(rows, errors).sum(axis=0))

    def encode_terms(self, rows: EncodedRows) -> EncodedRows:
        """Return `rows` with exactly one input for each term of this model."""
        terms = tuple(map(InputTerm, self.term_inputs))
        layout = replace(rows.layout, terms=terms)
        return replace(rows, layout=layout, inputs=tuple(self.compute_terms(rows)))

    def get_term_layout(self, layout: ColumnLayout) -> ColumnLayout:
        """Return the layout that `encode_terms` gives to rows of `layout`."""
        return replace(layout, terms=tuple(map(InputTerm, self.term_inputs)))

    def get_coefficients(self, layout: ColumnLayout, fills: Floats) -> Floats:
        """Return the coefficients that give the terms on the design of `encode_terms`.

        `layout` is that of `get_term_layout`, and `fills` replace its missing values.
        """
        return np.ones(len(layout.terms))


def get_link(model: AdditiveModel, spec: Spec) -> Link:
    """Return the link that `model` states, or else that of `spec.family`."""
    return Link(model.info.link or get_family_link(spec))


def get_family_link(spec: Spec) -> Link:
    return get_family(spec.family or "gaussian", spec.tweedie_power).link
