"""The bins of one variable of a scorecard or rating table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import combinations
from math import isinf

import numpy as np

from fairlab.core.arrays import Ints, Mask
from fairlab.core.errors import InputError, format_list
from fairlab.core.rows import MISSING_LEVEL, EncodedRows
from fairlab.data.parsing.notation import format_number_label, normalize_label
from fairlab.models.additive import RowErrorHandler, TextGetter
from fairlab.models.features import Bin, Bins, Interval, read_numbers
from fairlab.models.importers.bins import is_fallback_label, parse_bin
from fairlab.models.importers.model_table import ModelTable, TableRow

_MIN_ROWS_FOR_UNIT_CHECK = 30


@dataclass(frozen=True)
class ScorecardBins(Bins):
    """Bins that take a column of numbers by interval, and a column of labels by their text.

    `18-25` is an interval for a column of ages, and a label for a column of age bands.
    """

    source: str = ""

    def encode(self, rows: EncodedRows, errors: RowErrorHandler) -> Ints:
        errors = _BinErrorHandler(self.source) if type(errors) is RowErrorHandler else errors
        levels = rows.layout.terms[rows.layout.get_term_index(self.input, "model")].levels
        if levels is not None:
            self._check_levels(levels)
            return self.find_level_bins(rows, errors).clip(0)
        if not self.inputs[self.input]:
            self._check_intervals()
            self._check_percentages(rows)
        return super().encode(rows, errors)

    def _check_levels(self, levels: Sequence[str]) -> None:
        """Refuse a level that two bins list, or that only a misspelling puts in the fallback."""
        keys = {normalize_label(level): level for level in levels}
        owners: dict[str, Bin] = {}
        for item in self.bins:
            for key in map(normalize_label, item.levels):
                if key in keys and owners.setdefault(key, item) is not item:
                    raise InputError(
                        f"{self.source}: the bins {owners[key].label!r} and {item.label!r} of "
                        f"{self.input!r} overlap at {keys[key]!r}. Give each value one bin."
                    )
        if not any(item.is_fallback for item in self.bins):
            return
        unlisted = [key for key in keys if key not in owners and key != MISSING_LEVEL]
        for item in self.bins:
            if normalize_label(item.label) in keys or item.includes_missing:
                continue
            for label in item.levels[1:] or item.levels:
                key = normalize_label(label)
                if key in keys or is_fallback_label(label) or any(map(str.isdigit, key)):
                    continue
                if similar := get_close_matches(key, unlisted, n=1, cutoff=0.75):
                    raise InputError(
                        f"{self.source}: {self.input!r} has no level {label!r}. Did you mean "
                        f"{keys[similar[0]]!r}? If not, give that level a bin of its own."
                    )

    def _check_intervals(self) -> None:
        for item in self.bins:
            item_count = len(item.levels[1:]) or int(not item.includes_missing)
            is_parsed = len(item.intervals) >= item_count
            if any(map(_is_empty, item.intervals)) or not (is_parsed or item.is_fallback):
                raise InputError(
                    f"{self.source}: {self.input!r} holds numbers, and its bin {item.label!r} is "
                    "not a range of them. Write it like [650, 700), 650-699, <650, 700+ or Missing."
                )
        for first, second in combinations(self.bins, 2):
            for left in first.intervals:
                for right in second.intervals:
                    shared = _compute_intersection(left, right)
                    if not (_is_empty(shared) or _is_special_code(left, right)):
                        bounds = dict.fromkeys(map(format_number_label, (shared.low, shared.high)))
                        raise InputError(
                            f"{self.source}: the bins {first.label!r} and {second.label!r} of "
                            f"{self.input!r} overlap at {' to '.join(bounds)}. Give each value one "
                            "bin: [650, 700) includes 650 and excludes 700."
                        )

    def _check_percentages(self, rows: EncodedRows) -> None:
        """12% is read as 12, and a spreadsheet stores it as 0.12."""
        values = read_numbers(rows, self.input)[1]
        edges = [
            edge
            for item in self.bins
            if "%" in item.label.replace("%,%", "")
            for interval in item.intervals
            for edge in (interval.low, interval.high)
            if not isinf(edge)
        ]
        known = values[~np.isnan(values)]
        if not edges or len(known) < _MIN_ROWS_FOR_UNIT_CHECK:
            return
        if np.median(known) < 1 and known.max() < np.median(edges) / 2:
            raise InputError(
                f"{self.source}: the bins of {self.input!r} are percentages, and its values are "
                f"at most {known.max():g}. Write the bins in the unit of the data, without the % "
                "sign."
            )


class _BinErrorHandler(RowErrorHandler):
    def __init__(self, source: str) -> None:
        self.source = source

    def reject_missing(self, name: str, mask: Mask) -> None:
        if mask.any():
            raise InputError(
                f"{self.source}: the missing values of {name!r} fall in no bin. Add a bin "
                "'Missing', or drop those rows with --missing drop."
            )

    def reject_unseen(self, name: str, mask: Mask, get_texts: TextGetter) -> None:
        if mask.any():
            values = dict.fromkeys(get_texts(np.flatnonzero(mask)))
            raise InputError(
                f"{self.source}: the values {format_list(values)} of {name!r} fall in no bin. Add "
                "or extend a bin, or drop those rows with a filter."
            )


def build_scorecard_bins(
    table: ModelTable, column: str, rows: Sequence[TableRow]
) -> tuple[ScorecardBins, list[float]]:
    """Return the bins in the `rows` of `column`, and the value of each."""
    source = table.info.source
    if any(len(row.levels) > 1 for row in rows):
        raise InputError(f"{source} has several columns of bins for {column!r}. Keep one.")
    entries = [
        (parse_bin("".join(row.levels), table.decimal), row.value)
        for row in rows
        if not _is_unused_special_bin(table, row)
    ]
    has_ranges = any(i.low != i.high for item, _ in entries for i in item.intervals)
    has_fallback = sum(item.is_fallback for item, _ in entries) == 1
    entries = [
        (
            replace(
                item,
                intervals=item.intervals if has_ranges else (),
                levels=_list_levels(item),
                is_fallback=item.is_fallback and has_fallback,
            ),
            value,
        )
        for item, value in entries
    ]
    # A value is in the first bin that contains it, so special codes come first.
    entries.sort(key=lambda entry: not any(i.low == i.high for i in entry[0].intervals))
    bins = tuple(item for item, _ in entries)
    _check_labels(source, column, bins)
    return ScorecardBins(column, bins, source), [value for _, value in entries]


def _list_levels(item: Bin) -> tuple[str, ...]:
    """Return the whole text and its items: `Married, spouse absent` may be one label or two."""
    parts = [
        level for level in item.levels if normalize_label(level) != normalize_label(item.label)
    ]
    return (item.label, *parts)


def _check_labels(source: str, column: str, bins: Sequence[Bin]) -> None:
    labels_by_key: dict[str, str] = {}
    for item in bins:
        keys = {normalize_label(item.label)}
        if item.includes_missing:
            keys.add(MISSING_LEVEL)
        for key in keys:
            if key in labels_by_key:
                raise InputError(
                    f"{source}: the bins {labels_by_key[key]!r} and {item.label!r} of {column!r} "
                    f"overlap at {key!r}. Give each value one bin."
                )
        labels_by_key |= dict.fromkeys(keys, item.label)


def _is_unused_special_bin(table: ModelTable, row: TableRow) -> bool:
    """optbinning writes a bin `Special` for every variable, and omits the codes that it holds."""
    specials = [item for item in table.rows if item.levels == ("Special",)]
    missing = [item for item in table.rows if item.levels == ("Missing",)]
    if row not in specials or len(specials) != len(missing):
        return False
    neutral_value = Counter(round(item.value, 6) for item in specials + missing).most_common(1)[0][
        0
    ]
    is_used = round(row.value, 6) != neutral_value if row.row_count is None else row.row_count > 0
    if is_used:
        raise InputError(
            f"{table.info.source} does not say which values of {row.name!r} are in its bin "
            "'Special'. Replace that word with the special codes, as in -9, -8."
        )
    return True


def _is_empty(interval: Interval) -> bool:
    is_closed = interval.includes_low and interval.includes_high
    return interval.low > interval.high or (interval.low == interval.high and not is_closed)


def _compute_intersection(left: Interval, right: Interval) -> Interval:
    low, excludes_low = max((item.low, not item.includes_low) for item in (left, right))
    high, includes_high = min((item.high, item.includes_high) for item in (left, right))
    return Interval(low, high, not excludes_low, includes_high)


def _is_special_code(code: Interval, interval: Interval) -> bool:
    """Return whether `code` is one value, such as -9, strictly inside an unbounded `interval`."""
    is_unbounded = isinf(interval.low) or isinf(interval.high)
    return is_unbounded and interval.low < code.low == code.high < interval.high
