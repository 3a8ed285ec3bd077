"""What the importers of fitted model objects share."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError, format_count, format_list
from fairlab.glm.links import Link
from fairlab.models.additive import (
    ModelInfo,
    ModelSource,
    build_missing_input_error,
)
from fairlab.models.features import Numeric
from fairlab.models.linear import LinearModel

_TOLERANCE = 1e-5
_FORMULA_TOKEN = re.compile(
    r"""Q\(['"](.+?)['"]\)|`([^`]+)`|'[^']*'|"[^"]*"|(?<![\w.])([^\W\d][\w.]*+)(?!\(| ?=[^=])"""
)


class ImportedModel(NamedTuple):
    """A model, and the table from which it reads its inputs."""

    frame: pd.DataFrame
    source: ModelSource


def build_linear_import(
    frame: pd.DataFrame, coefficients: Mapping[str, float], intercept: float, link: Link | None
) -> ImportedModel:
    """Return the model that multiplies columns of `frame` by `coefficients`."""
    entries = [(Numeric(name), [value]) for name, value in coefficients.items()]
    model = LinearModel.from_features(ModelInfo("model", link=link), entries, intercept)
    return ImportedModel(convert_booleans(frame, coefficients), model)


def build_terms_import(
    terms: Mapping[str, Floats],
    reserved_names: Collection[str],
    intercept: float,
    link: Link | None,
) -> ImportedModel:
    """Return the model whose score is `intercept` plus the per-row `terms`."""
    # A protected input keeps its own values under its own name.
    renamed = {name: f"{name} (term)" for name in reserved_names}
    frame = pd.DataFrame(terms).rename(columns=renamed)
    entries = [(Numeric(name), [1.0]) for name in frame.columns]
    linear = LinearModel.from_features(ModelInfo("model", link=link), entries, intercept)
    model = _TermsModel(
        **{field.name: getattr(linear, field.name) for field in fields(linear)},
        source_names=tuple(terms),
    )
    return ImportedModel(frame, model)


@dataclass(frozen=True)
class _TermsModel(LinearModel):
    """A sum of computed terms. `source_names` has the input, or `a:b` of inputs, behind each."""

    source_names: tuple[str, ...] = ()

    @cached_property
    def term_inputs(self) -> Mapping[str, tuple[str, ...]]:
        pairs = zip(self.inputs, self.source_names, strict=True)
        return {term: tuple(source.split(":")) for term, source in pairs}


def convert_booleans(frame: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """Return `frame` with 1 and 0 for True and False in the columns `names`."""
    flags = [name for name in frame.select_dtypes("bool") if name in names]
    return frame.astype(dict.fromkeys(flags, float)) if flags else frame


def convert_to_floats(inputs: pd.DataFrame) -> Floats:
    try:
        return np.asarray(inputs.to_numpy(float))
    except (TypeError, ValueError) as error:
        raise InputError(f"X must hold numbers in the model's inputs: {error}.") from None


def match_columns_by_position(
    frame: pd.DataFrame, reserved_names: Collection[str], count: int
) -> list[str]:
    """Return the columns of `count` unnamed coefficients: all, or all but `reserved_names`."""
    for names in (
        list(frame.columns),
        [name for name in frame.columns if name not in reserved_names],
    ):
        if len(names) == count:
            return names
    raise InputError(
        f"The model has {format_count(count, 'coefficient')}, and X has "
        f"{format_count(frame.shape[1], 'column')}. Give one for each column, without the "
        "intercept."
    )


def check_columns_exist(frame: pd.DataFrame, names: Iterable[str]) -> None:
    if absent := [name for name in names if name not in frame]:
        raise InputError(f"X lacks the model's inputs {format_list(absent)}. Add those columns.")


def list_formula_columns(term: str, columns: Collection[str]) -> list[str]:
    """Return those of `columns` that the formula term `term` reads, in order of appearance."""
    if term in columns:
        return [term]
    names = (next(filter(None, groups), "") for groups in _FORMULA_TOKEN.findall(term))
    found = [name for name in names if name in columns]
    # formulaic removes the backticks from a name, and a name may have an attribute: `x.values`.
    found += [part for part in re.split(r":|\.\w+", term) if part in columns]
    return list(dict.fromkeys(found))


def group_formula_terms(term_names: Iterable[str], frame: pd.DataFrame) -> dict[str, list[int]]:
    """Group the coefficients, given the formula term of each, by the columns that they read."""
    names: dict[frozenset[str], str] = {}
    groups: dict[str, list[int]] = {}
    for index, term in enumerate(term_names):
        columns = list_formula_columns(term, frame.columns) or [term]
        name = names.setdefault(frozenset(columns), ":".join(columns))
        groups.setdefault(name, []).append(index)
    return groups


def check_no_missing_inputs(frame: pd.DataFrame, term_names: Iterable[str]) -> None:
    for term in term_names:
        for name in list_formula_columns(term, frame.columns):
            if frame[name].isna().any():
                raise build_missing_input_error(name)


@contextmanager
def translate_scoring_errors(model: Any) -> Iterator[None]:
    """Convert an exception of the model's own code, which may be of any type."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"model: this {type(model).__name__} cannot score X: {error}. Give X as the model was "
            "fitted on it."
        ) from error


def find_link(scores: Floats, predictions: Floats) -> Link | None:
    """Return the link under which `scores` give `predictions`, if there is one."""
    for link in Link if predictions.shape == scores.shape else ():
        with np.errstate(over="ignore"):
            if is_close(link.compute_mean(scores), predictions):
                return link
    return None


def is_close(actual: Floats, expected: Floats) -> bool:
    """Return whether the arrays are equal, to the precision of a model fitted in float32."""
    if actual.shape != expected.shape or not np.isfinite(actual).all():
        return False
    rounding = np.finfo(np.float32).eps * np.abs(expected).max()
    return bool(np.abs(actual - expected).max() <= _TOLERANCE * np.ptp(expected) + 8 * rounding)
