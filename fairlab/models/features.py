"""The columns that a linear model derives from its inputs: functions, bins and products."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.core.errors import InputError
from fairlab.core.rows import MISSING_LEVEL, EncodedRows, InputTerm
from fairlab.data.parsing.notation import MISSING_MARKERS, format_number_label, normalize_label
from fairlab.models.row_errors import RowErrorHandler

FUNCTIONS: Mapping[str, Callable[[Floats], Floats]] = {
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "abs": np.abs,
}
MISSING_INDEX = -1
UNSEEN_INDEX = -2
_ZERO_FRACTION = re.compile(r"^(-?\d+)\.0+$")


@dataclass(frozen=True)
class Numeric:
    """`function(scale * input + shift) ** power`, with a key of `FUNCTIONS` or no function."""

    input: str
    function: str | None = None
    power: float = 1.0
    scale: float = 1.0
    shift: float = 0.0
    has_missing: bool = False
    """Whether a missing value is scored, with a fill value and a second coefficient."""
    low: float = -inf
    high: float = inf
    """The input is first clipped to the range from `low` to `high`."""

    @property
    def inputs(self) -> Mapping[str, bool]:
        return {self.input: False}

    @property
    def is_identity(self) -> bool:
        return self == Numeric(self.input, has_missing=self.has_missing)

    @property
    def design_term(self) -> InputTerm:
        name = self.input
        if self.low > -inf:
            name = f"max({name}, {self.low:g})"
        if self.high < inf:
            name = f"min({name}, {self.high:g})"
        if self.scale != 1:
            name = f"{self.scale:g}*{name}"
        if self.shift:
            name = f"{name}{self.shift:+g}"
        if self.function or (self.power != 1 and name != self.input):
            name = f"{self.function or ''}({name})"
        if self.power != 1:
            name = f"{name}^{self.power:g}"
        return InputTerm(name, has_missing=self.has_missing)

    def encode(self, rows: EncodedRows, errors: RowErrorHandler) -> Floats:
        name, values = read_numbers(rows, self.input)
        is_missing = np.isnan(values)
        if not self.has_missing:
            errors.reject_missing(name, is_missing)
        if self.is_identity:
            return values
        with np.errstate(all="ignore"):
            values = self.scale * values.clip(self.low, self.high) + self.shift
            if self.function:
                values = FUNCTIONS[self.function](values)
            values = values**self.power
        errors.reject_undefined(self.design_term.name, ~np.isfinite(values) & ~is_missing)
        return values


@dataclass(frozen=True)
class Interval:
    """The numbers from `low` to `high`. A single value is a closed interval of length 0."""

    low: float = -inf
    high: float = inf
    includes_low: bool = True
    includes_high: bool = False

    def contains(self, values: Floats) -> Mask:
        above = values >= self.low if self.includes_low else values > self.low
        below = values <= self.high if self.includes_high else values < self.high
        return above & below


@dataclass(frozen=True)
class Bin:
    """The values of one input that share a coefficient: `intervals`, or else `levels`."""

    label: str
    intervals: tuple[Interval, ...] = ()
    levels: tuple[str, ...] = ()
    includes_missing: bool = False
    is_fallback: bool = False
    """Whether it takes every value, other than a missing one, that no other bin has."""


@dataclass(frozen=True)
class Bins:
    """One design column for each bin. A value is in the first bin that contains it."""

    input: str
    bins: tuple[Bin, ...]

    @staticmethod
    def from_levels(name: str, levels: Sequence[str], fallback: str | None = None) -> "Bins":
        """Return a bin for each of `levels`, of which `fallback` also takes unlisted values."""
        bins = (
            Bin(level, (), (level,), level == MISSING_LEVEL, level == fallback) for level in levels
        )
        return Bins(name, tuple(bins))

    @property
    def inputs(self) -> Mapping[str, bool]:
        return {self.input: not any(item.intervals for item in self.bins)}

    @cached_property
    def design_term(self) -> InputTerm:
        return InputTerm(self.input, tuple(item.label for item in self.bins))

    def encode(self, rows: EncodedRows, errors: RowErrorHandler) -> Ints:
        """Return the index of each row's bin."""
        if self.inputs[self.input]:
            return self.find_level_bins(rows, errors).clip(0)
        name, values = read_numbers(rows, self.input)
        indices = np.full(len(values), self._fallback_index, np.int32)
        for index, item in reversed(list(enumerate(self.bins))):
            for interval in item.intervals:
                indices[interval.contains(values)] = index
        indices[np.isnan(values)] = self._missing_index
        errors.reject_missing(name, indices == MISSING_INDEX)
        errors.reject_unseen(
            name,
            indices == UNSEEN_INDEX,
            lambda selected: list(map(format_number_label, values[selected].tolist())),
        )
        return indices.clip(0)

    def find_level_bins(self, rows: EncodedRows, errors: RowErrorHandler) -> Ints:
        """Return the index of each row's bin, or `MISSING_INDEX` or `UNSEEN_INDEX`."""
        name, labels, codes = read_labels(rows, self.input)
        indices: Ints = np.array(list(map(self.find_level_bin, labels)), np.int32)[codes]
        errors.reject_missing(name, indices == MISSING_INDEX)
        errors.reject_unseen(
            name, indices == UNSEEN_INDEX, lambda selected: [labels[i] for i in codes[selected]]
        )
        return indices

    def find_level_bin(self, label: str) -> int:
        """Return the index of the bin of `label`. A marker such as NA is missing unless listed."""
        key = normalize_label(label)
        for spelling in (key, _strip_zero_fraction(key)):
            if spelling in self._level_indices:
                return self._level_indices[spelling]
        if label == MISSING_LEVEL or key in MISSING_MARKERS:
            return self._missing_index
        return self._fallback_index

    @cached_property
    def _level_indices(self) -> dict[str, int]:
        indices = {
            normalize_label(level): index
            for index, item in reversed(list(enumerate(self.bins)))
            for level in item.levels
        }
        return {_strip_zero_fraction(key): index for key, index in indices.items()} | indices

    @cached_property
    def _missing_index(self) -> int:
        return next((i for i, item in enumerate(self.bins) if item.includes_missing), MISSING_INDEX)

    @cached_property
    def _fallback_index(self) -> int:
        return next((i for i, item in enumerate(self.bins) if item.is_fallback), UNSEEN_INDEX)


@dataclass(frozen=True)
class Indicator:
    """A factor of a `Product`: 1 where the categorical `input` is `level`, and 0 elsewhere."""

    input: str
    level: str

    @property
    def inputs(self) -> Mapping[str, bool]:
        return {self.input: True}

    @property
    def design_term(self) -> InputTerm:
        return InputTerm(f"{self.input}={self.level}")

    def encode(self, rows: EncodedRows, errors: RowErrorHandler) -> Floats:
        others = Bin("", includes_missing=True, is_fallback=True)
        bins = Bins(self.input, (*Bins.from_levels(self.input, [self.level]).bins, others))
        return np.asarray(bins.encode(rows, errors) == 0, float)


@dataclass(frozen=True)
class Product:
    """An interaction: one design column, the product of `factors`."""

    factors: tuple[Numeric | Indicator, ...]

    @property
    def inputs(self) -> Mapping[str, bool]:
        return merge_inputs([factor.inputs for factor in self.factors])

    @property
    def design_term(self) -> InputTerm:
        return InputTerm(":".join(factor.design_term.name for factor in self.factors))

    def encode(self, rows: EncodedRows, errors: RowErrorHandler) -> Floats:
        return np.asarray(np.prod([factor.encode(rows, errors) for factor in self.factors], axis=0))


Feature = Numeric | Bins | Product


def merge_inputs(mappings: Sequence[Mapping[str, bool]]) -> dict[str, bool]:
    """Return the union of `mappings`. An input is categorical only if it is so in each."""
    inputs: dict[str, bool] = {}
    for mapping in mappings:
        for name, is_categorical in mapping.items():
            inputs[name] = inputs.get(name, True) and is_categorical
    return inputs


def read_numbers(rows: EncodedRows, name: str) -> tuple[str, Floats]:
    """Return the table's spelling of the numeric input `name`, and its values."""
    index = rows.layout.get_term_index(name, "model")
    term = rows.layout.terms[index]
    if term.levels is not None:
        raise InputError(
            f"The model takes {term.name!r} as a number, but the column holds labels such as "
            f"{term.levels[0]!r}. Map the labels to integers with headers_integer_values."
        )
    return term.name, rows.inputs[index]


def read_labels(rows: EncodedRows, name: str) -> tuple[str, Sequence[str], Ints]:
    """Return the table's spelling of input `name`, its labels, and each row's index into them."""
    index = rows.layout.get_term_index(name, "model")
    term = rows.layout.terms[index]
    if term.levels is not None:
        return term.name, term.levels, rows.inputs[index]
    numbers, codes = np.unique(rows.inputs[index], return_inverse=True)
    labels = [MISSING_LEVEL if np.isnan(x) else format_number_label(x) for x in numbers.tolist()]
    return term.name, labels, codes


def _strip_zero_fraction(label: str) -> str:
    """Return "3" for "3.0": an integer column that has missing values is often saved as floats."""
    return _ZERO_FRACTION.sub(r"\1", label)
