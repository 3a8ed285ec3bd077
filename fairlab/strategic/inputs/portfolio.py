"""Reduce a dataset to the moments of its training and held-out rows."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError, format_count
from fairlab.core.parallel import sum_in_order
from fairlab.core.rows import ColumnLayout, EncodedRows, normalize_name
from fairlab.data.dataset import Dataset
from fairlab.glm.families import TargetCounts
from fairlab.spec.types import ManipulationSpec, Spec
from fairlab.stats.grouping import Grouping, list_groupings
from fairlab.stats.holdout import HoldoutSplit
from fairlab.stats.moments import CodedColumn, Moments
from fairlab.stats.support import MIN_SUPPORT, Pooling, Support
from fairlab.stats.weights import get_frequencies
from fairlab.strategic.game.population import CustomerPopulation
from fairlab.strategic.inputs.binary import (
    find_binary_terms,
    find_candidate_terms,
    flag_binary_values,
    recode_as_categorical,
)
from fairlab.strategic.inputs.offsets import ColumnOffsets
from fairlab.strategic.inputs.settings import has_value_constraints, resolve_rules
from fairlab.strategic.inputs.source import Recoding, SplitSource

T = TypeVar("T")

MAX_GROUP_COUNT = 1_000
"""A grouping with more label combinations than this is not reported."""
MAX_LOADED_CELLS = 1 << 25
"""Under a log link, whose fits take many passes, a table up to this size is kept in memory."""


class ProtectedGroup(NamedTuple):
    """The customers with one protected label, over training and held-out rows."""

    attribute: str
    label: str
    size: float
    """The number of people: rows, or their total weight if the weights are frequencies."""
    design_mean: Floats
    group_index: int
    """Its index among the groups of all `list_reported_groupings`."""


@dataclass(frozen=True)
class CustomerPortfolio:
    """The training and held-out populations, and the recodings that produced them."""

    train: CustomerPopulation
    test: CustomerPopulation | None
    source: SplitSource
    rules: dict[int, ManipulationSpec]
    """The stated manipulation rules, by term index."""
    offsets: ColumnOffsets
    """What was subtracted from both populations. Fitted intercepts are relative to it."""
    pooling: Pooling
    binary_terms: list[int]
    """The indices of the 0/1 inputs that were recoded as categorical."""
    group_sizes: Floats
    target_counts: TargetCounts
    has_integer_target: bool

    @staticmethod
    def from_dataset(
        spec: Spec, dataset: Dataset, *, is_log_link: bool, encode_tariff: Recoding | None = None
    ) -> "CustomerPortfolio":
        """Scan `dataset` once, and again if its blocks alone do not show the recodings it needs.

        `encode_tariff` recodes rows for a given model, whose rare values are then not pooled.
        """
        test_size = spec.strategic.test_size
        rules = spec.strategic.manipulation
        source = SplitSource(dataset, HoldoutSplit(test_size, spec.seed))
        if encode_tariff is not None:
            source = source.add_recoding(encode_tariff)
        if any(map(has_value_constraints, rules.values())):
            source = source.load_rows()
        raw_rows = source.loaded or ()
        use_offsets = not (raw_rows or is_log_link or encode_tariff)
        summarize_block = partial(_summarize_block, use_offsets=use_offsets)

        integer_names = [name for name, rule in rules.items() if rule.integer]
        # A given model adds all its numeric inputs to `spec.numeric`.
        numeric_names = spec.stated.get("numeric", ()) if encode_tariff else spec.numeric
        numeric_keys = set(map(normalize_name, (*numeric_names, *integer_names)))
        binary_flags, summaries = source.map_reduce(
            partial(_summarize_recoded_block, summarize_block, numeric_keys)
        )
        binary_terms = find_binary_terms(binary_flags)
        source = source.add_recoding(partial(recode_as_categorical, binary_terms))
        summary = summaries.summary
        if summary is None or summaries.binary_terms != binary_terms:
            summary = source.map_reduce(summarize_block)
        _check_split_sizes(test_size, summary.train.rows, summary.test.rows)
        pooling = Pooling(summary.support.layout, {}, {}, {})
        if encode_tariff is None and not (pooling := summary.support.plan_pooling()).is_identity:
            source = source.add_recoding(pooling.apply)
            summary = source.map_reduce(summarize_block)

        source = source.add_recoding(EncodedRows.divide_by_exposure)
        cell_count = (summary.train.rows + summary.test.rows) * len(pooling.layout.terms)
        if is_log_link and cell_count <= MAX_LOADED_CELLS:
            source = source.load_rows()
        train, test = (
            CustomerPopulation(
                layout=pooling.layout,
                moments=moments,
                rows=source.loaded[index] if source.loaded else None,
                stream=partial(source.map_reduce_splits, [index]),
            )
            for index, moments in enumerate(
                (summary.train, summary.test.with_fill_values(summary.train.fill_values))
            )
        )
        return CustomerPortfolio(
            train=train,
            test=test if summary.test.rows else None,
            source=source,
            rules=resolve_rules(spec.strategic, pooling.layout, raw_rows, binary_terms),
            offsets=summary.offsets,
            pooling=pooling,
            binary_terms=binary_terms,
            group_sizes=summary.group_sizes,
            target_counts=summary.target_counts,
            has_integer_target=not summary.fractional_target_count,
        )

    def map_reduce(self, function: Callable[[EncodedRows], T]) -> T:
        """Sum `function` over the training and held-out rows, with no offset subtracted."""
        return self.source.map_reduce_splits([0, 1], function)

    @property
    def small_group_count(self) -> int:
        """The number of non-empty protected groups that are too small to report."""
        return int(((self.group_sizes > 0) & (self.group_sizes < MIN_SUPPORT)).sum())

    @property
    def splits(self) -> dict[str, CustomerPopulation]:
        return {"train": self.train} | ({"test": self.test} if self.test else {})

    @property
    def evaluation_population(self) -> CustomerPopulation:
        """The held-out customers, or the training ones if none is held out."""
        return self.test or self.train

    def iterate_groups(self) -> Iterator[ProtectedGroup]:
        """Yield the protected groups of at least `MIN_SUPPORT` people.

        With g the group's indicator, its mean design row is E[x] + Cov(x, g) / E[g].
        """
        column_count = self.train.column_count
        moments = self.train.moments
        if self.test:
            moments = (moments + self.test.moments).with_fill_values(moments.fill_values)
        labels = [
            (g.name, label)
            for g in list_reported_groupings(self.train.layout)
            for label in g.labels
        ]
        for index in np.flatnonzero(self.group_sizes >= MIN_SUPPORT).tolist():
            indicator = column_count + 1 + index
            shift = moments.scatter[indicator] / (moments.mean[indicator] * moments.weight)
            yield ProtectedGroup(
                *labels[index],
                float(self.group_sizes[index]),
                (moments.mean + shift)[:column_count],
                index,
            )


@dataclass(frozen=True)
class _BlockSummary:
    offsets: ColumnOffsets
    train: Moments
    test: Moments
    support: Support
    group_sizes: Floats
    target_counts: TargetCounts
    fractional_target_count: int

    def __add__(self, other: "_BlockSummary") -> "_BlockSummary":
        return _BlockSummary(
            offsets=self.offsets,
            train=self.train + self.offsets.convert_moments(other.train, other.offsets),
            test=self.test + self.offsets.convert_moments(other.test, other.offsets),
            support=self.support + other.support,
            group_sizes=self.group_sizes + other.group_sizes,
            target_counts=self.target_counts + other.target_counts,
            fractional_target_count=self.fractional_target_count + other.fractional_target_count,
        )


@dataclass(frozen=True)
class _RecodedSummary:
    """The summary of blocks that recode the same terms; None once two blocks disagree."""

    binary_terms: list[int]
    summary: _BlockSummary | None

    def __add__(self, other: "_RecodedSummary") -> "_RecodedSummary":
        if self.summary and other.summary and self.binary_terms == other.binary_terms:
            return _RecodedSummary(self.binary_terms, self.summary + other.summary)
        return _RecodedSummary([], None)


def _summarize_recoded_block(
    summarize_block: Callable[[EncodedRows, EncodedRows], _BlockSummary],
    numeric_keys: Collection[str],
    *splits: EncodedRows,
) -> tuple[Floats, _RecodedSummary]:
    """Summarise one block, assuming that each term with only 0 and 1 in it is binary."""
    flags = sum_in_order([flag_binary_values(rows, numeric_keys) for rows in splits])
    terms = find_candidate_terms(flags)
    summary = summarize_block(*(recode_as_categorical(terms, rows) for rows in splits))
    return flags, _RecodedSummary(terms, summary)


def _summarize_block(train: EncodedRows, test: EncodedRows, *, use_offsets: bool) -> _BlockSummary:
    """Summarise one block. `use_offsets` must be false if values are compared with bounds."""
    assert train.y is not None and test.y is not None
    train_rates = train.divide_by_exposure()
    test_rates = test.divide_by_exposure()
    offsets = ColumnOffsets.create_zero(train.layout)
    if use_offsets:
        offsets = ColumnOffsets.from_rows(train_rates if len(train) else test_rates)
    targets = np.append(train.y, test.y)
    return _BlockSummary(
        offsets=offsets,
        train=_compute_moments(offsets.subtract_from(train_rates)),
        test=_compute_moments(offsets.subtract_from(test_rates)),
        support=Support.from_rows(train),
        group_sizes=_count_group_sizes(train) + _count_group_sizes(test),
        target_counts=TargetCounts.from_target(targets),
        fractional_target_count=int(np.count_nonzero(targets != np.rint(targets))),
    )


def _count_group_sizes(rows: EncodedRows) -> Floats:
    frequencies = get_frequencies(rows)
    groupings = list_reported_groupings(rows.layout)
    sizes = [np.bincount(g.encode_rows(rows), frequencies, g.size) for g in groupings]
    return np.concatenate([np.zeros(0), *sizes])


def _compute_moments(rows: EncodedRows) -> Moments:
    """Return the moments of the design, the target, and one indicator per protected group."""
    assert rows.y is not None
    indicators = [
        CodedColumn(g.encode_rows(rows), g.size) for g in list_reported_groupings(rows.layout)
    ]
    return Moments.from_rows(rows, [rows.y, *indicators])


def list_reported_groupings(layout: ColumnLayout) -> list[Grouping]:
    return [grouping for grouping in list_groupings(layout) if grouping.size <= MAX_GROUP_COUNT]


def _check_split_sizes(test_size: float, train_count: int, test_count: int) -> None:
    if train_count < MIN_SUPPORT:
        raise InputError(
            f"test_size is {test_size:g}, which leaves {format_count(train_count, 'row')} of "
            f"{train_count + test_count:,} to train on. Lower it, or supply more rows: at least "
            f"{MIN_SUPPORT} are required."
        )
    if test_size and not test_count:
        raise InputError(
            f"test_size is {test_size:g}, which holds out none of the {train_count:,} rows. Raise "
            "it, or set it to 0 to evaluate on the training rows."
        )
