"""A model that is linear in columns derived from its inputs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, groupby
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fairlab.core.arrays import Floats
from fairlab.core.parallel import sum_in_order
from fairlab.core.rows import ColumnLayout, EncodedRows, InputTerm, normalize_name
from fairlab.models.features import Bins, Feature, Numeric, merge_inputs
from fairlab.models.model_info import ModelInfo
from fairlab.models.preparation import set_model_inputs
from fairlab.models.row_errors import RAISE_ROW_ERRORS, RowErrorHandler, build_missing_input_error
from fairlab.spec.types import Spec

if TYPE_CHECKING:
    from fairlab.data.dataset import Dataset


@dataclass(frozen=True)
class LinearModel:
    """An `AdditiveModel` whose terms are `coefficients` on the columns of `build_design`.

    The features of one set of inputs are adjacent, and form one term: `age` and `age^2` are the
    term `age`, and all the products of `age` with a level of `sex` are the term `age:sex`.
    """

    description: ModelInfo
    features: tuple[Feature, ...]
    coefficients: Floats
    """One for each column of `design_layout`."""
    intercept: float
    fills: Floats
    """For each feature, the value that replaces a missing one."""

    @staticmethod
    def from_features(
        info: ModelInfo,
        entries: Iterable[tuple[Feature, Sequence[float]]],
        intercept: float = 0.0,
    ) -> "LinearModel":
        """Build a model from features, in any order, each with a coefficient per design column.

        The second coefficient of a `Numeric` that `has_missing` is its term in a missing row.
        """
        by_inputs: dict[frozenset[str], list[tuple[Feature, Sequence[float]]]] = {}
        for feature, values in entries:
            assert len(values) == len(feature.design_term.columns)
            by_inputs.setdefault(frozenset(feature.inputs), []).append((feature, values))
        ordered = [entry for group in by_inputs.values() for entry in group]
        return LinearModel(
            description=info,
            features=tuple(feature for feature, _ in ordered),
            coefficients=np.array([value for _, values in ordered for value in values], float),
            intercept=float(intercept),
            fills=np.zeros(len(ordered)),
        )

    @property
    def info(self) -> ModelInfo:
        return self.description

    @property
    def linear(self) -> "LinearModel":
        return self

    @cached_property
    def inputs(self) -> Mapping[str, bool]:
        return merge_inputs([feature.inputs for feature in self.features])

    @cached_property
    def term_features(self) -> tuple[tuple[int, ...], ...]:
        """The indices of the features of each term."""
        groups = groupby(range(len(self.features)), lambda i: set(self.features[i].inputs))
        return tuple(tuple(indices) for _, indices in groups)

    @cached_property
    def term_inputs(self) -> Mapping[str, tuple[str, ...]]:
        names = (tuple(self.features[indices[0]].inputs) for indices in self.term_features)
        return {":".join(inputs): inputs for inputs in names}

    @cached_property
    def design_layout(self) -> ColumnLayout:
        """One input for each feature. Unlike in a dataset, a bin may have no rows."""
        return ColumnLayout(tuple(feature.design_term for feature in self.features))

    @cached_property
    def term_spans(self) -> tuple[slice, ...]:
        """The design columns of each term."""
        spans = self.design_layout.spans
        return tuple(slice(spans[i[0]].start, spans[i[-1]].stop) for i in self.term_features)

    def resolve_inputs(self, columns: Sequence[str], table_name: str) -> "LinearModel":
        return self

    def adapt_spec(self, spec: Spec) -> Spec:
        return set_model_inputs(spec, self.inputs)

    def check_dataset(self, dataset: "Dataset") -> None:
        """Nothing is checked here: `compute_terms` rejects the rows that have no coefficient."""

    def build_design(
        self, rows: EncodedRows, errors: RowErrorHandler = RAISE_ROW_ERRORS
    ) -> EncodedRows:
        """Return `rows` with the features as their inputs."""
        return replace(
            rows,
            layout=replace(rows.layout, terms=self.design_layout.terms),
            inputs=tuple(feature.encode(rows, errors) for feature in self.features),
        )

    def with_fills(self, fills: Floats) -> "LinearModel":
        """Return the model of equal scores whose coefficients apply with other `fills`."""
        coefficients = self.coefficients.copy()
        layout = self.design_layout
        for term, span, change in zip(layout.terms, layout.spans, self.fills - fills, strict=True):
            if term.has_missing:
                coefficients[span.start + 1] += coefficients[span.start] * change
        return replace(self, coefficients=coefficients, fills=fills)

    def without_input(self, name: str) -> "LinearModel":
        """Return this model without the terms that read the input `name`."""
        key = normalize_name(name)
        is_kept = [key not in map(normalize_name, feature.inputs) for feature in self.features]
        widths = [len(term.columns) for term in self.design_layout.terms]
        return replace(
            self,
            features=tuple(compress(self.features, is_kept)),
            coefficients=self.coefficients[np.repeat(is_kept, widths)],
            fills=self.fills[is_kept],
        )

    def compute_terms(
        self, rows: EncodedRows, errors: RowErrorHandler = RAISE_ROW_ERRORS
    ) -> Floats:
        terms = np.empty((len(self.term_features), len(rows)))
        for index in range(len(terms)):
            terms[index] = self._compute_term(index, rows, errors)
        return terms

    def compute_scores(
        self, rows: EncodedRows, errors: RowErrorHandler = RAISE_ROW_ERRORS
    ) -> Floats:
        scores = np.zeros(len(rows))
        for index in range(len(self.term_features)):
            scores += self._compute_term(index, rows, errors)
        return self.intercept + scores

    def get_term_layout(self, layout: ColumnLayout) -> ColumnLayout:
        """A term keeps the form of its input or of its bins if it can, and is otherwise summed."""
        terms = []
        for index, name in enumerate(self.term_inputs):
            input_index = self._find_direct_input(index, layout)
            feature = self._get_single_feature(index)
            if input_index is not None:
                terms.append(layout.terms[input_index])
            else:
                terms.append(feature.design_term if isinstance(feature, Bins) else InputTerm(name))
        return replace(layout, terms=tuple(terms))

    def encode_terms(self, rows: EncodedRows) -> EncodedRows:
        inputs: list[NDArray[Any]] = []
        for index in range(len(self.term_features)):
            input_index = self._find_direct_input(index, rows.layout)
            feature = self._get_single_feature(index)
            if input_index is not None:
                inputs.append(rows.inputs[input_index])
            elif isinstance(feature, Bins):
                inputs.append(feature.encode(rows, RAISE_ROW_ERRORS))
            else:
                inputs.append(self._compute_term(index, rows, RAISE_ROW_ERRORS))
        return replace(rows, layout=self.get_term_layout(rows.layout), inputs=tuple(inputs))

    def get_coefficients(self, layout: ColumnLayout, fills: Floats) -> Floats:
        coefficients: list[float] = []
        for index, (term, fill) in enumerate(zip(layout.terms, fills, strict=True)):
            feature = self._get_single_feature(index)
            values = self.coefficients[self.term_spans[index]]
            if term.levels is not None:
                if isinstance(feature, Bins) and not feature.inputs[feature.input]:
                    coefficients.extend(values)
                    continue
                codes = np.arange(len(term.levels))
                each_level = EncodedRows(ColumnLayout((term,)), codes, (codes,))
                coefficients.extend(self._compute_term(index, each_level, RAISE_ROW_ERRORS))
            elif isinstance(feature, Numeric) and feature.is_identity:
                coefficients.append(values[0])
                if term.has_missing and not feature.has_missing:
                    raise build_missing_input_error(term.name)
                if term.has_missing:
                    trained_fill = self.fills[self.term_features[index][0]]
                    coefficients.append(values[1] + values[0] * (trained_fill - fill))
            else:
                coefficients.append(1.0)
        return np.array(coefficients, float)

    def _get_single_feature(self, term_index: int) -> Feature | None:
        """Return the term's feature, if it has one only and that is not binned numeric codes."""
        indices = self.term_features[term_index]
        feature = self.features[indices[0]]
        has_input_types = all(self.inputs[name] == kind for name, kind in feature.inputs.items())
        return feature if len(indices) == 1 and has_input_types else None

    def _find_direct_input(self, term_index: int, layout: ColumnLayout) -> int | None:
        """Return the index of the input whose own design columns can express the term, if any."""
        names = list(self.features[self.term_features[term_index][0]].inputs)
        feature = self._get_single_feature(term_index)
        is_identity = isinstance(feature, Numeric) and feature.is_identity
        if len(names) == 1 and (is_identity or self.inputs[names[0]]):
            return layout.get_term_index(names[0], "model")
        return None

    def _compute_term(self, term_index: int, rows: EncodedRows, errors: RowErrorHandler) -> Floats:
        parts = []
        for index in self.term_features[term_index]:
            feature = self.features[index]
            design = EncodedRows(
                ColumnLayout((feature.design_term,)),
                rows.row_index,
                (feature.encode(rows, errors),),
            )
            coefficients = self.coefficients[self.design_layout.spans[index]]
            parts.append(design.compute_term(0, coefficients, self.fills[index:]))
        return sum_in_order(parts)
