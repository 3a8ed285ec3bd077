"""Detect numeric inputs whose values are 0 and 1, and recode them as categorical."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.rows import MISSING_LEVEL, EncodedRows, InputTerm, normalize_name

BINARY_LEVELS = ("0", "1")
_PROBE_ROW_COUNT = 64


def flag_binary_values(rows: EncodedRows, numeric_keys: Collection[str] = ()) -> Floats:
    """Return, per term, 1.0 if it has a 0, a 1, and any other value. Blocks add with `+`.

    A term whose normalized name is in `numeric_keys` counts as having another value.
    """
    flags = np.zeros((len(rows.inputs), 3))
    for index, (term, values) in enumerate(zip(rows.layout.terms, rows.inputs, strict=True)):
        if (
            term.levels is not None
            or normalize_name(term.name) in numeric_keys
            or _has_other_value(values[:_PROBE_ROW_COUNT])
            or _has_other_value(values)
        ):
            flags[index, 2] = 1.0
        else:
            flags[index, :2] = (values == 0).any(), (values == 1).any()
    return flags


def find_binary_terms(flags: Floats) -> list[int]:
    """Return the indices of the terms that have both 0 and 1, and no other value."""
    return [index for index, (zero, one, other) in enumerate(flags) if zero and one and not other]


def find_candidate_terms(flags: Floats) -> list[int]:
    """Return the indices of the terms that have no value other than 0 and 1."""
    return [index for index, (_, _, other) in enumerate(flags) if not other]


def recode_as_categorical(term_indices: Collection[int], rows: EncodedRows) -> EncodedRows:
    """Give each listed term the levels "0" and "1", and a level for missing values if needed."""
    terms = list(rows.layout.terms)
    inputs = list(rows.inputs)
    for index in term_indices:
        levels = (*BINARY_LEVELS, MISSING_LEVEL) if terms[index].has_missing else BINARY_LEVELS
        terms[index] = InputTerm(terms[index].name, levels)
        inputs[index] = np.fmin(inputs[index], 2).astype(np.int32)  # NaN becomes 2
    return replace(rows, layout=replace(rows.layout, terms=tuple(terms)), inputs=tuple(inputs))


def label_binary_levels(term: InputTerm, value_labels: Mapping[float, str]) -> InputTerm:
    """Rename the levels "0" and "1" to `value_labels`, by which a saved model matches them."""
    labels = {level: value_labels.get(float(level), level) for level in BINARY_LEVELS}
    return replace(term, levels=tuple(labels.get(level, level) for level in term.levels or ()))


def _has_other_value(values: Floats) -> bool:
    return bool(((values != 0) & (values != 1) & ~np.isnan(values)).any())
