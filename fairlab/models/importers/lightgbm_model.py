"""LightGBM's text model, as `Booster.save_model` writes it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError
from fairlab.core.types import FamilyName
from fairlab.glm.links import Link
from fairlab.models.additive import ModelInfo, TermKind
from fairlab.models.importers.trees import TreeEnsemble, TreeInput, import_library

_OBJECTIVES: dict[str, tuple[Link, FamilyName | None]] = {
    "regression": (Link.IDENTITY, "gaussian"),
    "regression_l1": (Link.IDENTITY, None),
    "huber": (Link.IDENTITY, None),
    "fair": (Link.IDENTITY, None),
    "quantile": (Link.IDENTITY, None),
    "mape": (Link.IDENTITY, None),
    "binary": (Link.LOGIT, "binomial"),
    "cross_entropy": (Link.LOGIT, "binomial"),
    "poisson": (Link.LOG, "poisson"),
    "gamma": (Link.LOG, "gamma"),
    "tweedie": (Link.LOG, "tweedie"),
}


@dataclass(frozen=True)
class _LightGbmBooster:
    booster: Any
    scale: float
    """Converts a raw score to the scale of the link."""
    thread_count: int

    def compute_shap_values(self, matrix: Floats) -> Floats:
        return self.scale * self._predict(matrix, pred_contrib=True)

    def compute_scores(self, matrix: Floats) -> Floats:
        return self.scale * self._predict(matrix, raw_score=True)

    def compute_predictions(self, matrix: Floats) -> Floats:
        return self._predict(matrix)

    def _predict(self, matrix: Floats, **options: bool) -> Floats:
        return np.asarray(self.booster.predict(matrix, num_threads=self.thread_count, **options))


def parse_lightgbm_model(
    text: str, source: str, thread_count: int, category_indices: Sequence[int] = ()
) -> TreeEnsemble:
    """Return the model in `text`. `category_indices` are its pandas categoricals, if known."""
    lightgbm = import_library("lightgbm", source)
    text = text.replace("\r\n", "\n")
    # LightGBM terminates the process on a truncated file, and on wrong `tree_sizes`.
    if "\nend of parameters\n" not in text:
        raise InputError(f"{source} is incomplete. Save the model again with save_model.")
    text = re.sub(r"(?m)^tree_sizes=.*\n", "", text, count=1)
    header_lines = text.partition("\n\n")[0].split("\n")
    header = {key: value for key, _, value in (line.partition("=") for line in header_lines)}
    if "\nis_linear=1\n" in text:
        raise InputError(
            f"{source} has linear trees, for which LightGBM computes no SHAP values. Give "
            "per-row terms with --contributions."
        )
    try:
        booster = lightgbm.Booster(model_str=text)
    except (lightgbm.basic.LightGBMError, ValueError) as error:
        raise InputError(f"LightGBM cannot read {source}: {error}") from None

    objective, _, arguments = header.get("objective", "").partition(" ")
    link, family = _OBJECTIVES.get(objective, (None, None))
    scale = float(arguments.removeprefix("sigmoid:")) if objective == "binary" else 1.0
    if "average_output" in header:  # a random forest
        scale /= booster.current_iteration()
    power = booster.params.get("tweedie_variance_power") if family == "tweedie" else None
    value_ranges = header["feature_infos"].split(" ")
    categories = _assign_categories(booster, value_ranges, category_indices, source)
    inputs = [
        TreeInput(name, categories.get(index), value_ranges[index] in ("[0:1]", "none"))
        for index, name in enumerate(booster.feature_name())
    ]
    return TreeEnsemble.from_booster(
        ModelInfo(source, TermKind.SHAP, link, family, power),
        _LightGbmBooster(booster, scale, thread_count),
        inputs,
    )


def _assign_categories(
    booster: Any, value_ranges: Sequence[str], known_indices: Sequence[int], source: str
) -> dict[int, tuple[str, ...]]:
    """Return the labels of each input that was a pandas categorical, by the input's index.

    The file lists the labels in column order, but not their columns: an ordered categorical is
    stored as a numeric input. The assignment must be the only one that fits `value_ranges`.
    """
    label_lists = [tuple(map(str, labels)) for labels in booster.pandas_categorical or ()]
    declared = booster.params.get("categorical_feature") or ()
    every_index = range(len(value_ranges))

    def match_in_order(indices: Sequence[int], counts: Sequence[int], is_exact: bool) -> list[int]:
        remaining = iter(indices)
        return [
            next((i for i in remaining if _may_hold_codes(value_ranges[i], count, is_exact)), -1)
            for count in counts
        ]

    counts = list(map(len, label_lists))
    for indices, is_exact in (
        (known_indices, False),
        ([index for index in every_index if index in declared], False),
        (every_index, False),
        (every_index, True),
    ):
        earliest = match_in_order(indices, counts, is_exact)
        latest = match_in_order(indices[::-1], counts[::-1], is_exact)[::-1]
        if earliest == latest and -1 not in earliest:
            return dict(zip(earliest, label_lists, strict=True))
    raise InputError(
        f"{source} does not record which inputs its lists of categories belong to, as happens "
        "with ordered pandas categoricals. Pass the model itself to fairlab.find_proxies, or "
        "give its pred_contrib columns with --contributions."
    )


def _may_hold_codes(value_range: str, category_count: int, is_exact: bool) -> bool:
    """Return whether a `feature_infos` entry, `[low:high]` or `a:b:c`, fits the category codes.

    If `is_exact`, a numeric range must end at the last code.
    """
    if value_range == "none":
        return True
    values = list(map(float, value_range.strip("[]").split(":")))
    if is_exact and value_range.startswith("[") and values[-1] != category_count - 1:
        return False
    return all(value.is_integer() and -1 <= value < category_count for value in values)
