"""Group rows by each protected column, and by the intersection of all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from fairlab.core.arrays import Indices, Ints, Mask
from fairlab.core.errors import InputError
from fairlab.core.rows import ColumnLayout, EncodedRows, RoleColumn

LABEL_SEPARATOR = " & "
_MAX_INTERSECTION_GROUPS = 200


@dataclass(frozen=True)
class Grouping:
    """A group for each combination of some protected columns' labels, whether it occurs or not."""

    columns: tuple[int, ...]
    variables: tuple[RoleColumn, ...]

    @property
    def name(self) -> str:
        return LABEL_SEPARATOR.join(variable.name for variable in self.variables)

    @property
    def size(self) -> int:
        return prod(len(variable.labels or ()) for variable in self.variables)

    @property
    def labels(self) -> list[str]:
        return list(map(LABEL_SEPARATOR.join, product(*(v.labels or () for v in self.variables))))

    def encode_rows(self, rows: EncodedRows) -> Indices:
        """Return each row's index into `labels`, or -1 if a protected value is missing."""
        codes = rows.protected[self.columns[0]].astype(np.intp)
        for column, variable in zip(self.columns[1:], self.variables[1:], strict=True):
            codes = _combine_codes(codes, rows.protected[column], len(variable.labels or ()))
        return codes


def list_groupings(layout: ColumnLayout) -> list[Grouping]:
    marginals = [
        Grouping((column,), (variable,)) for column, variable in enumerate(layout.protected)
    ]
    intersection = Grouping(tuple(range(len(marginals))), layout.protected)
    return [*marginals, intersection] if len(marginals) > 1 else marginals


def select_compared_groups(*candidates: Mask) -> Mask:
    """Return the first mask that holds two groups, or else the last. Groups are the last axis.

    Callers list masks from the strictest size to the loosest: `min_group_size` excludes a group
    only if two others remain to be compared.
    """
    selected = candidates[-1]
    for mask in candidates[-2::-1]:
        selected = np.where(mask.sum(axis=-1, keepdims=True) >= 2, mask, selected)
    return selected


def intersect_groups(
    attribute: str, columns: Sequence[tuple[Ints, Sequence[str]]]
) -> tuple[Ints, list[str]]:
    """Return each row's group index and the group labels, given (codes, labels) per column.

    Unlike `Grouping`, this numbers only the combinations that occur, so it needs every row.
    """
    groups = np.zeros(len(columns[0][0]), np.intp)
    label_tuples: list[tuple[str, ...]] = [()]
    for codes, labels in columns:
        joint_codes = _combine_codes(groups, codes, len(labels))
        is_present = np.bincount(joint_codes) > 0
        if (group_count := is_present.sum()) > _MAX_INTERSECTION_GROUPS:
            raise InputError(
                f"{attribute}: {group_count:,} groups, and the limit is "
                f"{_MAX_INTERSECTION_GROUPS}. Bin a numeric column with the bins operation, or "
                "name fewer protected columns."
            )
        groups = (np.cumsum(is_present) - 1)[joint_codes]
        pairs = (divmod(int(code), len(labels)) for code in np.flatnonzero(is_present))
        label_tuples = [(*label_tuples[group], labels[code]) for group, code in pairs]
    return groups.astype(np.uint8), [LABEL_SEPARATOR.join(labels) for labels in label_tuples]


def _combine_codes(outer: Indices, inner: Ints, inner_count: int) -> Indices:
    """Return the index of each pair of codes, or -1 where either is unknown."""
    return np.where((outer < 0) | (inner < 0), -1, outer * inner_count + inner)
