"""Apply a model to raw rows, a block at a time."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pyarrow as pa

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError, format_list, suggest_name
from fairlab.core.rows import normalize_name
from fairlab.data.inference.checks import describe_ambiguous_decimal
from fairlab.data.inference.plan import merge_by_key
from fairlab.data.inference.roles import resolve_spec_names
from fairlab.data.parsing.column_types import (
    TypeEvidence,
)
from fairlab.data.parsing.missing_values import find_scoped_texts, list_scope_names
from fairlab.data.parsing.resolver import ColumnResolver
from fairlab.data.preprocessing.block import (
    RawBlock,
    find_column_indices,
    iter_raw_blocks,
)
from fairlab.data.preprocessing.operations import find_source_columns
from fairlab.data.readers.origin import DataOrigin
from fairlab.data.readers.table import SourceTable
from fairlab.data.scan import map_in_order
from fairlab.models.additive import (
    AdditiveModel,
    ModelSource,
)
from fairlab.models.block_scorer import BlockScorer, ScoredBlock
from fairlab.models.factors import FactorRule
from fairlab.models.importers.coefficients import TableModel
from fairlab.models.inputs import resolve_model
from fairlab.models.saved import SavedModel
from fairlab.spec.types import Spec

if TYPE_CHECKING:
    import pandas as pd

_MAX_FACTOR_COUNT = 100


@dataclass(frozen=True)
class PredictionSummary:
    row_count: int
    unscored_counts: Counter[str]
    """The number of rows without a prediction, by reason."""
    unmatched_missing_values: Sequence[str]
    """The entries of the spec's own `missing_values` that matched no cell of an input."""
    model: AdditiveModel
    exposure: str | None
    """The column by which the rates were multiplied, if any."""
    factor_rule: FactorRule | None


@dataclass(frozen=True)
class PredictionOptions:
    """What to compute beyond the prediction."""

    factor_count: int = 0
    favors_high_scores: bool | None = None
    """Overrides the direction that the model states."""

    @staticmethod
    def from_arguments(reasons: int, select_scores: str | None) -> "PredictionOptions":
        if not isinstance(reasons, int | np.integer) or not 0 <= reasons <= _MAX_FACTOR_COUNT:
            raise InputError(
                f"reasons is {reasons!r}. Give a whole number from 0 to {_MAX_FACTOR_COUNT}."
            )
        if select_scores not in (None, "high", "low"):
            raise InputError(f"select_scores is {select_scores!r}. Give 'high' or 'low'.")
        return PredictionOptions(
            int(reasons), None if select_scores is None else select_scores == "high"
        )


class PredictionSink(Protocol):
    def encode_block(self, block: ScoredBlock) -> object:
        """Convert `block` to the value that `append` stores. Called from several threads."""

    def append(self, encoded_block: Any, /) -> None: ...

    def clear(self) -> None: ...


def predict(
    source: ModelSource,
    origin: DataOrigin,
    spec: Spec,
    options: PredictionOptions,
    sink: PredictionSink,
    *,
    every_column: bool,
    jobs: int = 1,
) -> PredictionSummary:
    """Score each row into `sink`.

    Column types are inferred from the first block. If the whole table gives other types or an
    ambiguous reference level, or the factors need the means of its terms, `sink` is cleared and the
    rows are scored again.
    """
    stated_missing_values = spec.missing_values or ()
    expected_columns: Collection[str] = ()
    if isinstance(source, SavedModel):
        expected_columns = find_source_columns(list(source.inputs), source.operations)
    first_table = origin.sources[0].open_table(spec.read, expected_columns)
    model, spec = resolve_model(source, spec, first_table.header.names, first_table.name)
    spec = _resolve_inputs(spec, model, first_table)
    names = [*(spec.data_headers or ()), *filter(None, [spec.exposure])]
    required = find_source_columns(names, spec.operations)

    def open_tables() -> Iterator[SourceTable]:
        yield first_table
        yield from (item.open_table(spec.read, expected_columns) for item in origin.sources[1:])

    if every_column:
        column_counts = _merge_headers(table.header.names for table in open_tables())
    else:
        column_counts = Counter(name for name in first_table.header.names if name in required)

    def read_blocks() -> Iterator[tuple[RawBlock, RawBlock]]:
        for table in open_tables():
            finder = ColumnResolver(table.header.names, table.name)
            names = [
                name for name in column_counts if name in required or finder.find_matches(name)
            ]
            indices = find_column_indices(table, names)
            for raw in iter_raw_blocks(table, names, spec):
                scorer.observe_block(raw)
                stored = {
                    table.header.names[index]: [array]
                    for index, array in zip(indices, table.stored_arrays, strict=False)
                }
                arrays = {
                    name: stored.get(finder.resolve_name(name, "file"), copies)
                    for name, copies in raw.arrays.items()
                }
                yield raw, replace(raw, arrays=arrays)

    rule = None
    if options.factor_count:
        rule = FactorRule.from_model(model, options.factor_count, options.favors_high_scores)
    scorer = BlockScorer(model, spec, required, column_counts, rule)
    totals = _score_blocks(scorer, read_blocks(), sink, jobs)
    kinds = scorer.infer_kinds(totals.surveys)
    if kinds != scorer.kinds:
        scorer.kinds = kinds
        totals = _score_blocks(scorer, read_blocks(), sink, jobs)
    for name, kind in scorer.infer_kinds(totals.surveys).items():
        if kind.ambiguous:
            raise InputError(describe_ambiguous_decimal(name, totals.surveys[name]))
    if isinstance(model, TableModel):
        scorer.model = model.reject_unlisted_levels(totals.levels)
        if scorer.model.features != model.features:
            totals = _score_blocks(scorer, read_blocks(), sink, jobs)
    if rule is not None and rule.reference_terms is None:
        scorer.factor_rule = replace(rule, reference_terms=totals.compute_term_means())
        totals = _score_blocks(scorer, read_blocks(), sink, jobs)
    unmatched = [entry for entry in stated_missing_values if entry not in totals.matched_entries]
    _check_missing_value_columns(unmatched, list(column_counts))
    return PredictionSummary(
        row_count=totals.row_count,
        unscored_counts=totals.unscored_counts,
        unmatched_missing_values=unmatched,
        model=model,
        exposure=spec.exposure,
        factor_rule=rule,
    )


def predict_frame(
    source: ModelSource, origin: DataOrigin, spec: Spec, options: PredictionOptions
) -> "pd.DataFrame":
    """Return the output columns of `predict` as a data frame."""
    tables = _TableSink()
    # In a file, only all of its columns together show whether a row is blank.
    predict(source, origin, spec, options, tables, every_column=spec.file is not None)
    frame: pd.DataFrame = pa.concat_tables(tables).to_pandas()
    return frame


@dataclass
class _PassTotals:
    """The sums over the blocks of one pass."""

    row_count: int = 0
    unscored_counts: Counter[str] = field(default_factory=Counter)
    surveys: dict[str, TypeEvidence] = field(default_factory=dict)
    matched_entries: set[str] = field(default_factory=set)
    levels: dict[str, set[str]] = field(default_factory=dict)
    term_sums: Floats | float = 0.0

    def add_block(self, block: ScoredBlock) -> None:
        self.row_count += len(block.output_columns["reason"])
        self.unscored_counts.update(+block.unscored_counts)
        self.surveys = merge_by_key(self.surveys, block.surveys)
        self.matched_entries |= block.matched_missing_values
        for name, labels in block.levels.items():
            self.levels.setdefault(name, set()).update(labels)
        self.term_sums = self.term_sums + block.term_sums

    def compute_term_means(self) -> Floats:
        scored_count = self.row_count - self.unscored_counts.total()
        if scored_count == 1:
            raise InputError(
                "reasons: this model stores no reference, so each row is compared with the mean "
                "of the rows scored, and there is only one. Score it with the other applicants."
            )
        return np.asarray(self.term_sums / max(scored_count, 1))


def _score_blocks(
    scorer: BlockScorer,
    blocks: Iterator[tuple[RawBlock, RawBlock]],
    sink: PredictionSink,
    jobs: int,
) -> _PassTotals:
    def score_block(pair: tuple[RawBlock, RawBlock]) -> tuple[ScoredBlock, object]:
        block = scorer.score_block(*pair)
        return block, sink.encode_block(block)

    sink.clear()
    totals = _PassTotals()
    with ThreadPoolExecutor(1) as writer:  # writes one block while the next is read
        pending: Future[None] | None = None
        for block, encoded in map_in_order(score_block, blocks, jobs):
            if pending is not None:
                pending.result()
            pending = writer.submit(sink.append, encoded)
            totals.add_block(block)
        if pending is not None:
            pending.result()
    return totals


def _resolve_inputs(spec: Spec, model: AdditiveModel, table: SourceTable) -> Spec:
    """Return `spec` with the column names of `table`, one for each input of `model`."""
    finder = ColumnResolver(table.header.names, table.name)
    if spec.exposure and isinstance(model, SavedModel) and model.threshold is not None:
        raise InputError("exposure: a classifier predicts labels, not rates. Remove --exposure.")
    spec = resolve_spec_names(spec, finder)
    if finder.problems:
        problems = [problem.partition(": ")[2] for problem in finder.problems]
        raise InputError(*dict.fromkeys(f"The model needs an input, but {p}" for p in problems))
    if len(spec.data_headers or ()) != len(model.inputs):
        inexact = [name for name in model.inputs if name not in finder.names]
        raise InputError(
            f"Two inputs of the model match the same column of {table.name}. Give the model one "
            f"input for each column, or add a column named exactly {format_list(inexact)}."
        )
    return replace(spec, columns=replace(spec.columns, has_model_inputs=True))


def _check_missing_value_columns(entries: Iterable[str], column_names: Sequence[str]) -> None:
    """Raise `InputError` for a `COLUMN=TEXT` entry whose column is not in `column_names`."""
    for entry in entries:
        names = list_scope_names(entry)
        if names and not any(find_scoped_texts(entry, name) for name in column_names):
            raise InputError(
                f"--missing-value {entry}: there is no column {names[0]!r}. "
                f"{suggest_name(names[0], column_names)}"
            )


def _merge_headers(headers: Iterable[Sequence[str]]) -> Counter[str]:
    """Return the union of `headers`, with the most times that one header repeats each name."""
    column_counts = Counter[str]()
    for header in headers:
        known_names = {normalize_name(name): name for name in column_counts if name not in header}
        column_counts |= Counter(
            name if name in column_counts else known_names.get(normalize_name(name), name)
            for name in header
        )
    return column_counts


class _TableSink(list[pa.Table]):
    def encode_block(self, block: ScoredBlock) -> pa.Table:
        columns = block.output_columns
        return pa.table({name: _decode_dictionary(column) for name, column in columns.items()})


def _decode_dictionary(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
