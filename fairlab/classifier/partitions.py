"""Build model data from subsets of a partitioned table, without moving its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress

import numpy as np

from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.core.parallel import Partitions, sum_in_order
from fairlab.core.rows import ColumnLayout, EncodedRows, InputTerm
from fairlab.glm.block import RowBlock
from fairlab.glm.data import ModelData
from fairlab.glm.design import DesignMatrix
from fairlab.glm.families import Gaussian
from fairlab.glm.scaling import ColumnScaler, select_sparse_columns
from fairlab.glm.summary import RowSummary
from fairlab.stats.membership import GroupMembership
from fairlab.stats.support import Pooling, Support
from fairlab.stats.weights import WeightTotals

_TILE_ROWS = 1 << 16


@dataclass(frozen=True)
class FittedPreprocessing:
    """The preprocessing estimated from the training rows of one run."""

    pooling: Pooling
    fill_values: Floats
    scaler: ColumnScaler

    def unscale_coefficients(self, coefficients: Floats) -> Floats:
        """Return `coefficients` in input units, with constant columns moved to the intercept."""
        unscaled = self.scaler.unscale_coefficients(coefficients)
        for term_index, constant in self.pooling.constants.items():
            column = self.pooling.layout.spans[term_index].start
            unscaled[..., -1] += constant * unscaled[..., column]
            unscaled[..., column] = 0.0
        return unscaled

    def list_input_columns(self) -> list[Ints]:
        """Return the solver's column indices of each input."""
        solver_indices = np.argsort(self.scaler.column_order)
        return [solver_indices[span] for span in self.pooling.layout.spans]

    def list_numeric_columns(self) -> Ints:
        """Return the solver's column index of each numeric input."""
        pairs = zip(self.pooling.layout.terms, self.list_input_columns(), strict=True)
        return np.array([columns[0] for term, columns in pairs if term.levels is None], np.intp)


@dataclass(frozen=True)
class _PartitionSubset:
    """Which rows of one partition belong to a subset, and the group of every row."""

    is_included: Mask
    groups: Ints


@dataclass(frozen=True)
class PartitionedTable:
    """All rows, indexed from 0 across the partitions. A split never divides a weighted row."""

    partitions: Partitions[EncodedRows]
    layout: ColumnLayout
    partition_lengths: Ints
    y: Ints
    groups: Ints
    """Each row's group or, with probabilities, its most probable group."""
    group_count: int
    probabilities: GroupMembership | None
    weights: WeightTotals
    frequencies: Floats | None
    """For frequency weights: the number of people in each row."""

    @staticmethod
    def from_partitions(
        partitions: Partitions[EncodedRows],
        label_blocks: Sequence[EncodedRows],
        groups: Ints,
        group_count: int,
    ) -> "PartitionedTable":
        """`label_blocks` are the partitions without inputs. `groups` has one entry per row."""
        rows = EncodedRows.concatenate(label_blocks)
        assert rows.y is not None
        weights = WeightTotals.from_rows(rows)
        is_probability = rows.layout.protected[0].is_probability
        return PartitionedTable(
            partitions=partitions,
            layout=rows.layout,
            partition_lengths=np.array([len(block) for block in label_blocks]),
            y=rows.y.astype(np.uint8),
            groups=groups.astype(np.min_scalar_type(group_count)),
            group_count=group_count,
            probabilities=GroupMembership.from_rows(rows, 0) if is_probability else None,
            weights=weights,
            frequencies=rows.weight if weights.are_counts else None,
        )

    @cached_property
    def strata(self) -> Ints:
        """`2 · group + label` of each row."""
        return np.asarray(2 * self.groups.astype(np.min_scalar_type(2 * self.group_count)) + self.y)

    def count_people(self, indices: Ints | Mask | slice = slice(None)) -> Floats:
        """Count the people in the rows `indices`, as (group, label), ignoring sampling weights."""
        frequencies = None if self.frequencies is None else self.frequencies[indices]
        if self.probabilities is not None:
            people = np.eye(2)[self.y[indices]].T * (1.0 if frequencies is None else frequencies)
            return np.asarray(people @ self.probabilities.values[indices]).T
        counts = np.bincount(self.strata[indices], frequencies, 2 * self.group_count)
        return counts.reshape(-1, 2).astype(float)

    def select_incumbent(self) -> "PartitionedTable":
        """Return the same rows, with the incumbent's scores as their only input."""
        layout = replace(self.layout, terms=(InputTerm(self.layout.auxiliary[0].name),))
        partitions = self.partitions.map(_select_auxiliary, layout)
        return replace(self, partitions=partitions, layout=layout)

    def build_mask(self, indices: Ints) -> Mask:
        is_included = np.zeros(len(self.y), bool)
        is_included[indices] = True
        return is_included

    def fit_preprocessing(
        self, is_included: Mask, unscaled_ridge: bool, needs_dense_hessian: bool = False
    ) -> FittedPreprocessing:
        """Estimate the pooling, fill values and scales from the rows `is_included`.

        With `unscaled_ridge`, the ridge applies to the columns as given and to the intercept.
        Otherwise it applies to standardized numbers and to 0/1 indicators, shrinking rare levels.
        Unless `needs_dense_hessian`, an input of many levels gets a diagonal block in the Hessian.
        """
        subsets = self._split_by_partition(is_included)
        support, summary = self.partitions.map_each(_summarize_rows, subsets).sum()
        if not (pooling := support.plan_pooling()).is_identity:
            _, summary = self.partitions.map(pooling.apply).map_each(_summarize_rows, subsets).sum()
        mean = summary.moments.mean[:-1]
        std = summary.std[:-1]
        ridge_units = np.ones(len(std) + 1)
        if not unscaled_ridge:
            ridge_units[-1] = 0.0
            for term, span in zip(pooling.layout.terms, pooling.layout.spans, strict=True):
                if term.levels is None and std[span.start] > 0:
                    ridge_units[span.start] = std[span.start]
        if needs_dense_hessian:
            is_sparse = select_sparse_columns(pooling.layout, int(is_included.sum()))
            scaler = ColumnScaler.from_moments(mean, std, ridge_units, is_sparse)
        else:
            scaler = ColumnScaler.from_layout(
                pooling.layout, mean, std, ridge_units, int(is_included.sum())
            )
        return FittedPreprocessing(pooling, summary.fill_values, scaler)

    def build_data(
        self,
        is_included: Mask,
        preprocessing: FittedPreprocessing,
        weight_power: int = 1,
        probability_power: int = 1,
    ) -> ModelData:
        """Return the rows `is_included`. Sampling weights are scaled to a mean of 1 over the table.

        A row with group probabilities becomes one row for each group, weighted by its probability.
        """
        weight_unit = 1.0 if self.weights.are_counts else self.weights.total / self.weights.rows
        arguments = (self.group_count, preprocessing, weight_unit, weight_power, probability_power)
        blocks = self.partitions.map_each(
            _build_block, self._split_by_partition(is_included), *arguments
        )
        return ModelData(blocks, preprocessing.scaler)

    def _split_by_partition(self, is_included: Mask) -> list[_PartitionSubset]:
        offsets = np.cumsum(self.partition_lengths)[:-1]
        pairs = zip(np.split(is_included, offsets), np.split(self.groups, offsets), strict=True)
        return [_PartitionSubset(mask, groups) for mask, groups in pairs]


def _select_auxiliary(rows: EncodedRows, layout: ColumnLayout) -> EncodedRows:
    return replace(rows, layout=layout, inputs=rows.auxiliary[:1])


def _summarize_rows(rows: EncodedRows, subset: _PartitionSubset) -> tuple[Support, RowSummary]:
    indices = np.flatnonzero(subset.is_included)
    starts = range(0, max(len(indices), 1), _TILE_ROWS)
    tiles = (rows.take(indices[start : start + _TILE_ROWS]) for start in starts)
    return sum_in_order(
        [(Support.from_rows(t), RowSummary.from_rows(t, Gaussian())) for t in tiles]
    )


def _build_block(
    rows: EncodedRows,
    subset: _PartitionSubset,
    group_count: int,
    preprocessing: FittedPreprocessing,
    weight_unit: float,
    weight_power: int,
    probability_power: int,
) -> RowBlock:
    assert rows.y is not None
    indices = np.flatnonzero(subset.is_included)
    weights = None if rows.weight is None else (rows.weight[indices] / weight_unit) ** weight_power
    groups = subset.groups[indices]
    if rows.layout.protected[0].is_probability:
        probabilities = GroupMembership.from_rows(rows, 0).to_matrix()[indices]
        members, groups = np.nonzero(probabilities)
        shares = probabilities[members, groups] ** probability_power
        weights = shares if weights is None else shares * weights[members]
        indices = indices[members]
    build_design = partial(_build_design, preprocessing.pooling.apply(rows), indices, preprocessing)
    return RowBlock.from_rows(
        build_design, rows.y[indices], groups, group_count, weights
    ).merge_duplicates()


def _build_design(
    rows: EncodedRows, indices: Ints, preprocessing: FittedPreprocessing, order: Ints
) -> DesignMatrix:
    is_sparse = preprocessing.scaler.is_sparse[[span.start for span in rows.layout.spans]]
    dense_rows = EncodedRows(
        ColumnLayout(tuple(compress(rows.layout.terms, ~is_sparse))),
        rows.row_index,
        tuple(compress(rows.inputs, ~is_sparse)),
    )
    fill_values = preprocessing.fill_values[~is_sparse]
    design = preprocessing.scaler.build_design(
        lambda tile: dense_rows.take(indices[tile]).build_design_matrix(fill_values), order
    )
    codes = np.empty((len(indices), is_sparse.sum()), np.int32)
    sorted_indices = indices.take(order)
    level_count = 0
    for column, term in enumerate(np.flatnonzero(is_sparse)):
        np.add(
            rows.inputs[term].take(sorted_indices),
            level_count,
            out=codes[:, column],
            dtype=np.int32,
        )
        level_count += len(rows.layout.terms[term].columns)
    return DesignMatrix(design.dense, codes, level_count)
