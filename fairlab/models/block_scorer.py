"""Score one block of raw rows. A row that cannot be scored gets a reason."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pyarrow as pa

from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.core.errors import InputError
from fairlab.core.rows import MISSING_LEVEL, ColumnLayout, EncodedRows, InputTerm
from fairlab.data.inference.checks import describe_duplicate_column
from fairlab.data.inference.roles import get_column_role
from fairlab.data.parsing.cells import Column, NumericColumn
from fairlab.data.parsing.column_types import (
    ColumnType,
    NumberConvention,
    TypeEvidence,
    infer_column_type,
)
from fairlab.data.parsing.notation import (
    parse_texts,
)
from fairlab.data.preprocessing.block import BlockPreprocessor, RawBlock
from fairlab.data.preprocessing.operations import get_numbers
from fairlab.models.additive import (
    AdditiveModel,
    RowErrorHandler,
    get_link,
)
from fairlab.models.factors import NO_FACTOR, FactorRule
from fairlab.models.preparation import describe_unit, get_trained_unit, is_unit_compatible
from fairlab.models.row_errors import TextGetter
from fairlab.models.saved import SavedModel
from fairlab.spec.types import Spec

_FLAW_REASONS = {"infinite": "infinite", "undefined": "no finite result for"}


@dataclass(frozen=True)
class ScoredBlock:
    """The rows of one block, in input order."""

    input_columns: Sequence[tuple[str, pa.Array]]
    """The name and the raw cells of each column that was read."""
    stored_columns: Sequence[pa.Array]
    """The same columns in the file's own types, such as dates."""
    output_columns: Mapping[str, pa.Array]
    """`prediction`, a classifier's `score` or a `rate`, any factors, and `reason`."""
    unscored_counts: Counter[str]
    """The number of rows without a prediction, by reason."""
    surveys: dict[str, TypeEvidence]
    matched_missing_values: set[str]
    levels: Mapping[str, set[str]]
    """The labels that occur in each categorical input, by the model's name for it."""
    term_sums: Floats | float
    """Each term's sum over the scored rows, if the factors need their means."""


class BlockScorer:
    """Applies the model's preparation steps and scores. A row that fails a step gets a reason."""

    def __init__(
        self,
        model: AdditiveModel,
        spec: Spec,
        required: Collection[str],
        column_counts: Mapping[str, int],
        factor_rule: FactorRule | None,
    ) -> None:
        self.model = model
        self.spec = spec
        self.required = [name for name in column_counts if name in required]
        self.column_counts = column_counts
        self.factor_rule = factor_rule
        self.saved_model = model if isinstance(model, SavedModel) else None
        self.kinds: dict[str, ColumnType] = {}
        self.convention = NumberConvention()

    def observe_block(self, raw: RawBlock) -> None:
        """Merge the convention of `raw`, and infer `kinds` if it is the first block."""
        self.convention = self.convention + raw.convention if self.kinds else raw.convention
        if not self.kinds:
            self.kinds = self.infer_kinds(self._survey_block(raw)[1])

    def infer_kinds(self, surveys: Mapping[str, TypeEvidence]) -> dict[str, ColumnType]:
        """Infer each column's type. If any cell has an incompatible unit, require the model's."""
        kinds = {}
        for name, survey in surveys.items():
            kind = infer_column_type(survey, get_column_role(name, self.spec), self.convention)
            unit = get_trained_unit(self.saved_model, name) if self.saved_model else ""
            is_mixed = bool(unit) and len(survey.units) > 1
            if kind.type == "number" and (is_mixed or not is_unit_compatible(unit, kind)):
                kind = replace(kind, unit=unit)
            kinds[name] = kind
        return kinds

    def score_block(self, raw: RawBlock, stored: RawBlock) -> ScoredBlock:
        """Score `raw`. `stored` holds its columns in the file's own types."""
        block, surveys = self._survey_block(raw)
        block.convert_columns(self.kinds, self.spec.remaps)
        for operation in self.spec.operations:
            block.apply_operation(operation)
        for (name, flaw), mask in block.cell_errors.items():
            if flaw == "copies":
                raise InputError(f"{describe_duplicate_column(name)}. Rename or remove one.")
            if flaw == "stray":
                self._reject_unparsed(block, name, mask)
            else:
                block.rejections.reject_rows(mask, f"{_FLAW_REASONS[flaw]} {name}")
        rows = self._encode_rows(block)
        errors = _RowRejector(block)
        rule = self.factor_rule
        with np.errstate(all="ignore"):
            if rule is None:
                scores = self.model.compute_scores(rows, errors)
            else:
                terms = self.model.compute_terms(rows, errors)
                scores = self.model.intercept + terms.sum(axis=0)
            means = get_link(self.model, self.spec).compute_mean(scores)
            outputs, is_positive = self._compute_outputs(block, scores, means)

        unscored = ~block.rejections.kept
        term_sums: Floats | float = 0.0
        if rule is not None and rule.reference_terms is None:
            term_sums = terms[:, ~unscored].sum(axis=1)
        elif rule is not None:
            is_favored = False if is_positive is None else is_positive == rule.favors_high_scores
            ranks = rule.rank_terms(np.where(unscored, 0.0, terms))
            for number, indices in enumerate(ranks, 1):
                outputs[f"factor_{number}"] = _build_label_array(
                    indices,
                    list(self.model.term_inputs),
                    unscored | is_favored | (indices == NO_FACTOR),
                )
        outputs["reason"] = _build_label_array(
            block.rejections.cause, block.rejections.causes, ~unscored
        )
        return ScoredBlock(
            input_columns=list(self._align_columns(raw)),
            stored_columns=[array for _, array in self._align_columns(stored)],
            output_columns=outputs,
            unscored_counts=block.rejections.counts(),
            surveys=surveys,
            matched_missing_values={
                entry for cells in block.cells.values() for entry in cells.matched_missing_values
            },
            levels={
                name: set(compress(term.levels, np.bincount(codes)))
                for name, term, codes in zip(
                    self.model.inputs, rows.layout.terms, rows.inputs, strict=True
                )
                if term.levels is not None
            },
            term_sums=term_sums,
        )

    def _encode_rows(self, block: BlockPreprocessor) -> EncodedRows:
        """Return the model's inputs, with the levels that occur in this block."""
        names = zip(self.spec.data_headers or (), self.model.inputs.values(), strict=True)
        encoded = [_encode_column(name, block.columns[name], flag) for name, flag in names]
        terms, inputs = zip(*encoded, strict=True)
        return EncodedRows(ColumnLayout(terms), np.arange(len(block.raw)), inputs)

    def _compute_outputs(
        self, block: BlockPreprocessor, scores: Floats, means: Floats
    ) -> tuple[dict[str, pa.Array], Mask | None]:
        """Return the prediction columns and, for a classifier, which decisions are positive."""
        rejections = block.rejections
        numbers = {"prediction": means}
        if name := self.spec.exposure:
            exposures = get_numbers(block.columns[name])
            rejections.reject_rows(np.isnan(exposures), f"missing {name}")
            rejections.reject_rows(exposures < 0, f"negative {name}")
            numbers = {"prediction": means * exposures, "rate": means}
        is_finite = np.isfinite(scores) & np.isfinite(numbers["prediction"])
        rejections.reject_rows(~is_finite, "the score overflows")
        unscored = ~rejections.kept
        saved = self.saved_model
        if saved is None or saved.threshold is None or saved.target.labels is None:
            return {key: pa.array(values, mask=unscored) for key, values in numbers.items()}, None
        is_positive = means > saved.threshold
        labels = _build_label_array(is_positive.astype(np.int32), saved.target.labels, unscored)
        return {"prediction": labels, "score": pa.array(means, mask=unscored)}, is_positive

    def _survey_block(self, raw: RawBlock) -> tuple[BlockPreprocessor, dict[str, TypeEvidence]]:
        block = BlockPreprocessor(
            replace(raw, arrays={name: raw.arrays[name] for name in self.required})
        )
        return block, {name: cells.collect_evidence() for name, cells in block.cells.items()}

    def _align_columns(self, raw: RawBlock) -> Iterator[tuple[str, pa.Array]]:
        """Yield the columns of all files, with nulls for those that the file of `raw` lacks."""
        for name, count in self.column_counts.items():
            arrays = raw.arrays.get(name, ())
            for index in range(count):
                yield name, arrays[index] if index < len(arrays) else pa.nulls(len(raw))

    def _reject_unparsed(self, block: BlockPreprocessor, name: str, mask: Mask) -> None:
        """Reject the cells in `mask`: numbers in another unit, and text that is no number."""
        kind = self.kinds[name]
        get_texts = block.cells[name].get_texts
        texts = pa.array(get_texts(np.flatnonzero(mask)), pa.string())
        has_other_unit = mask.copy()
        has_other_unit[mask] = ~np.isnan(parse_texts(texts).numbers[kind.decimal])
        reason = f"other unit in {name} (expected {describe_unit(kind.unit)})"
        _reject_by_value(block, has_other_unit, get_texts, reason)
        _reject_by_value(block, mask, get_texts, f"not a number in {name}")


class _RowRejector(RowErrorHandler):
    """Records the model's errors as the reasons of the rows."""

    def __init__(self, block: BlockPreprocessor) -> None:
        self._block = block

    def reject_missing(self, name: str, mask: Mask) -> None:
        self._block.rejections.reject_rows(mask, f"missing {name}")

    def reject_unseen(self, name: str, mask: Mask, get_texts: TextGetter) -> None:
        _reject_by_value(self._block, mask, get_texts, f"unseen level of {name}")

    def reject_undefined(self, expression: str, mask: Mask) -> None:
        self._block.rejections.reject_rows(mask, f"{_FLAW_REASONS['undefined']} {expression}")


def _build_label_array(codes: Ints, labels: Sequence[str], null_mask: Mask) -> pa.Array:
    return pa.DictionaryArray.from_arrays(
        pa.array(codes, mask=null_mask), pa.array(labels, pa.string())
    )


def _encode_column(
    name: str, column: Column, is_categorical: bool
) -> tuple[InputTerm, Floats | Ints]:
    if not isinstance(column, NumericColumn):
        labels = (text or MISSING_LEVEL for text in column.texts.to_pylist())
        return InputTerm(name, tuple(labels)), column.codes
    if not (is_categorical and column.names):
        return InputTerm(name, has_missing=True), column.values
    numbers, codes = np.unique(column.values, return_inverse=True)
    labels = (column.names.get(number, MISSING_LEVEL) for number in numbers.tolist())
    return InputTerm(name, tuple(labels)), codes


def _reject_by_value(
    block: BlockPreprocessor, rows: Mask, get_texts: TextGetter, reason: str
) -> None:
    if (rows := rows & block.rejections.kept).any():
        block.rejections.reject_by_value(rows, get_texts(np.flatnonzero(rows)), reason)
