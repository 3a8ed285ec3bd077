"""Filters and remappings, and the record of which rows they remove and why."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from fairlab.core.arrays import Mask
from fairlab.core.errors import format_list
from fairlab.data.parsing.cells import NumericColumn, RawColumn
from fairlab.data.parsing.column_types import ColumnType
from fairlab.data.parsing.notation import normalize_label
from fairlab.data.preprocessing.operations import get_numbers
from fairlab.spec.types import IntegerMapping, RowFilter


class DropReason(Enum):
    """Why rows are dropped, in the order in which the reasons are reported."""

    OTHER = auto()
    FILTER = auto()
    UNMAPPED = auto()
    MISSING_INPUT = auto()
    MISSING_PREDICTION = auto()
    MISSING_PROTECTED = auto()
    MISSING_WEIGHT = auto()
    MISSING_TARGET = auto()
    ZERO_WEIGHT = auto()


@dataclass(frozen=True)
class DropCause:
    """A reason for dropping rows. `str` gives its key in the manifest."""

    reason: DropReason
    description: str
    cell_text: str | None = None
    """The offending cell, if the rows are counted by value."""

    def __str__(self) -> str:
        if self.cell_text is None:
            return self.description
        return f"{self.description}: {self.cell_text!r}"


class RowRejections:
    """Records, for each rejected row of a block, the first cause that applied to it."""

    def __init__(self, rows: int) -> None:
        self.kept = np.ones(rows, bool)
        self.cause = np.zeros(rows, np.int32)
        """Each row's index into `causes`; 0 if the row is kept."""
        self._causes = [DropCause(DropReason.OTHER, "")]

    @property
    def causes(self) -> list[str]:
        return [str(cause) for cause in self._causes]

    def reject_rows(self, rows: Mask, cause: str, reason: DropReason = DropReason.OTHER) -> None:
        """Reject the `rows` that are still kept, with `cause` as the description."""
        newly_rejected = rows & self.kept
        if newly_rejected.any():
            self.cause[newly_rejected] = len(self._causes)
            self._causes.append(DropCause(reason, cause))
            self.kept &= ~newly_rejected

    def reject_by_value(
        self, rows: Mask, texts: Sequence[str], cause: str, reason: DropReason = DropReason.OTHER
    ) -> None:
        """Reject `rows` under `cause` and the text of their cell, one of `texts` for each row."""
        rejected = np.flatnonzero(rows)
        codes = {text: code for code, text in enumerate(dict.fromkeys(texts), len(self._causes))}
        self._causes += [DropCause(reason, cause, text) for text in codes]
        self.cause[rejected] = [codes[text] for text in texts]
        self.kept[rejected] = False

    def count_by_cause(self) -> Counter[DropCause]:
        """Return the number of rejected rows for each cause."""
        totals = Counter[DropCause]()
        if len(self._causes) > 1:
            row_counts = np.bincount(self.cause, minlength=len(self._causes)).tolist()
            for cause, row_count in zip(self._causes[1:], row_counts[1:], strict=True):
                totals[cause] += row_count
        return totals

    def counts(self) -> Counter[str]:
        """Return the number of rejected rows by the text of each cause."""
        return Counter({str(cause): count for cause, count in self.count_by_cause().items()})


def describe_filter(number: int, rule: RowFilter) -> str:
    """Return a description such as "filter 2 (days is empty or above 30)"."""
    sides = (("above", rule.gt), ("below", rule.lt))
    bounds = f" {rule.type} ".join(
        f"{side} {bound:g}" for side, bound in sides if bound is not None
    )
    values = format_list(rule.values, 4).replace("''", "empty")
    return f"filter {number + 1} ({rule.header} is {' or '.join(filter(None, (values, bounds)))})"


def match_filter(rule: RowFilter, cells: RawColumn, column_type: ColumnType) -> Mask:
    """Return a mask of the rows that `rule` drops."""
    is_match = cells.match_values(rule.values, column_type) >= 0
    if rule.gt is not None or rule.lt is not None:
        values = get_numbers(cells.parse_as(column_type)[0])
        sides = ((np.greater, rule.gt), (np.less, rule.lt))
        tests = [compare(values, bound) for compare, bound in sides if bound is not None]
        is_match |= np.any(tests, axis=0) if rule.type == "or" else np.all(tests, axis=0)
    return is_match


def apply_mapping(
    remap: IntegerMapping, cells: RawColumn, column_type: ColumnType, rejections: RowRejections
) -> NumericColumn:
    """Map the cells to the integers of `remap`, and reject the rows with an unmapped value.

    A missing cell stays missing unless `remap` has the label "". That label does not match a
    cell of spaces, which then needs the label " ".
    """
    labels = list(remap.values)
    label_index = cells.match_values(labels, column_type)
    is_whitespace = np.zeros(len(label_index), bool)
    if "" in labels:
        is_whitespace = cells.find_whitespace()
        space_index = next((index for index, label in enumerate(labels) if label.isspace()), -1)
        if space_index >= 0:
            label_index[np.isin(label_index, _find_blank_labels(labels))] = labels.index("")
        label_index[is_whitespace] = space_index
    unmapped = (label_index < 0) & rejections.kept
    if unmapped.any():
        unmapped &= is_whitespace | (cells.match_values([""], column_type) < 0)
        texts = [text or " " for text in cells.get_texts(np.flatnonzero(unmapped))]
        rejections.reject_by_value(unmapped, texts, f"unmapped {remap.header}", DropReason.UNMAPPED)
    labels_by_number: dict[float, list[str]] = {}
    for label, number in remap.values.items():
        labels_by_number.setdefault(float(number), []).append(
            label if normalize_label(label) else "empty"
        )
    return NumericColumn(
        np.array([*remap.values.values(), np.nan], float)[label_index],
        {number: ", ".join(names) for number, names in labels_by_number.items()},
    )


def _find_blank_labels(labels: Sequence[str]) -> list[int]:
    return [index for index, label in enumerate(labels) if not normalize_label(label)]
