"""Recode inputs so that no coefficient is estimated from fewer than `MIN_SUPPORT` rows.

    pooling = Support.from_rows(train).plan_pooling()
    train = pooling.apply(train)
    test = pooling.apply(test)

Every term keeps its index. Fit on the recoded rows and save `pooling.layout.terms`.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fairlab.core.arrays import Floats, Ints
from fairlab.core.errors import format_list
from fairlab.core.rows import ColumnLayout, EncodedRows, InputTerm
from fairlab.stats.weights import get_frequencies, get_weights

MIN_SUPPORT = 5
OTHER_LEVEL = "(other)"
"""The level that replaces the rare levels of an input, if together they have enough rows."""
_PROBE_ROW_COUNT = 256


@dataclass(frozen=True)
class Pooling:
    """A recoding of the inputs. Each mapping is keyed by term index."""

    layout: ColumnLayout
    """The layout of the recoded rows. It contains no rare label."""
    level_codes: Mapping[int, Ints]
    """The new code of each original level."""
    constants: Mapping[int, float]
    """The value that replaces every known value of a nearly constant column."""
    fill_values: Mapping[int, float]
    """The value that replaces missing values where the missing indicator is removed."""

    @property
    def is_identity(self) -> bool:
        return not (self.level_codes or self.constants or self.fill_values)

    def apply(self, rows: EncodedRows) -> EncodedRows:
        """Recode training or held-out `rows` that have the original layout."""
        inputs = list(rows.inputs)
        for index, codes in self.level_codes.items():
            inputs[index] = codes[inputs[index]]
        for index, constant in self.constants.items():
            inputs[index] = np.where(np.isnan(inputs[index]), np.nan, constant)
        for index, fill_value in self.fill_values.items():
            inputs[index] = np.where(np.isnan(inputs[index]), fill_value, inputs[index])
        return replace(rows, layout=self.layout, inputs=tuple(inputs))

    def format_notes(self) -> list[str]:
        """Return report notes that name the recoded inputs, but none of their values."""
        limit = f"fewer than {MIN_SUPPORT} training rows"
        rules = (
            (
                self.level_codes,
                f"Levels with {limit} are pooled as {OTHER_LEVEL}, or with the most frequent "
                "level if the pool is also that small",
            ),
            (self.constants, f"Inputs that vary in {limit} have a coefficient of 0"),
            (
                self.fill_values,
                f"Where {limit} are missing (or known), missing values are fitted at the mean, "
                "with no indicator",
            ),
        )
        return [
            f"{text}: {format_list([self.layout.terms[index].name for index in indices])}."
            for indices, text in rules
            if indices
        ]


@dataclass(frozen=True)
class Support:
    """Row counts behind each coefficient. `a + b` describes the rows of both.

    A row counts once, or as its weight if the weights are frequencies.
    """

    layout: ColumnLayout
    totals: tuple[Floats, ...]
    """Per term: the count of each level or, for a numeric term with missing values, the
    missing count, the known count, and the total weight and weighted sum of the known values."""
    value_counts: tuple[Counter[float] | None, ...]
    """Per numeric term, the count of each value; None once the term is known to vary enough."""

    @staticmethod
    def from_rows(rows: EncodedRows) -> "Support":
        weights = get_weights(rows)
        counts = get_frequencies(rows)
        totals: list[Floats] = []
        value_counts: list[Counter[float] | None] = []
        for term, values in zip(rows.layout.terms, rows.inputs, strict=True):
            if term.levels is not None:
                totals.append(np.bincount(values, counts, len(term.levels)).astype(float))
                value_counts.append(None)
                continue
            sums = []
            if term.has_missing:
                known = ~np.isnan(values)
                sums = [counts @ ~known, counts @ known, weights @ known]
                sums.append(weights[known] @ values[known])
            totals.append(np.array(sums, float))
            # More rows never lower the number that differ from the mode, so a prefix can decide.
            probe = _count_values(values[:_PROBE_ROW_COUNT], counts[:_PROBE_ROW_COUNT])
            value_counts.append(None if probe is None else _count_values(values, counts))
        return Support(rows.layout, tuple(totals), tuple(value_counts))

    def __add__(self, other: "Support") -> "Support":
        pairs = zip(self.value_counts, other.value_counts, strict=True)
        return Support(
            self.layout,
            tuple(map(np.add, self.totals, other.totals)),
            tuple(None if a is None or b is None else _discard_if_varied(a + b) for a, b in pairs),
        )

    def plan_pooling(self) -> Pooling:
        """Return the recoding after which every coefficient has `MIN_SUPPORT` rows or is 0."""
        terms = list(self.layout.terms)
        level_codes = {}
        constants = {}
        fill_values = {}
        for index, term in enumerate(self.layout.terms):
            totals = self.totals[index]
            if term.levels is not None:
                if totals.min() < MIN_SUPPORT:
                    levels, level_codes[index] = _pool_levels(term.levels, totals)
                    terms[index] = replace(term, levels=levels)
                continue
            if (value_counts := self.value_counts[index]) is not None:
                # Too few rows may share even the mode, which must then not be saved as a fill.
                frequent = (value for value, n in value_counts.items() if n >= MIN_SUPPORT)
                constants[index] = next(frequent, 0.0)
            if term.has_missing and totals[:2].min() < MIN_SUPPORT:
                is_constant = index in constants
                fill_values[index] = constants[index] if is_constant else totals[3] / totals[2]
                terms[index] = InputTerm(term.name)
        layout = replace(self.layout, terms=tuple(terms))
        return Pooling(layout, level_codes, constants, fill_values)


def _count_values(values: Floats, counts: Floats) -> Counter[float] | None:
    known = ~np.isnan(values)
    distinct, codes = np.unique(values[known], return_inverse=True)
    totals = np.asarray(np.bincount(codes, counts[known]), float)
    if _is_varied(totals):
        return None
    return Counter(dict(zip(distinct.tolist(), totals.tolist(), strict=True)))


def _discard_if_varied(value_counts: Counter[float]) -> Counter[float] | None:
    return None if _is_varied(np.array(list(value_counts.values()))) else value_counts


def _is_varied(counts: Floats) -> bool:
    """Return whether at least `MIN_SUPPORT` rows differ from the mode, given each value's count."""
    return bool(counts.sum() - counts.max(initial=0) >= MIN_SUPPORT)


def _pool_levels(levels: tuple[str, ...], counts: Floats) -> tuple[tuple[str, ...], Ints]:
    """Return the remaining labels, and the new code of each of `levels`."""
    is_frequent = counts >= MIN_SUPPORT
    labels = [level for level, keep in zip(levels, is_frequent, strict=True) if keep]
    codes = np.cumsum(is_frequent, dtype=np.int32) - 1
    if OTHER_LEVEL not in labels and (counts[~is_frequent].sum() >= MIN_SUPPORT or not labels):
        labels.append(OTHER_LEVEL)
    pool_code = labels.index(OTHER_LEVEL) if OTHER_LEVEL in labels else codes[counts.argmax()]
    codes[~is_frequent] = pool_code
    return tuple(labels), codes
