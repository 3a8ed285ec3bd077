"""XGBoost's JSON or UBJSON model, as `save_model` writes it."""

import json
from collections.abc import Mapping, Sequence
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
    "reg:squarederror": (Link.IDENTITY, "gaussian"),
    "reg:squaredlogerror": (Link.IDENTITY, None),
    "reg:absoluteerror": (Link.IDENTITY, None),
    "reg:pseudohubererror": (Link.IDENTITY, None),
    "reg:quantileerror": (Link.IDENTITY, None),
    "reg:logistic": (Link.LOGIT, "binomial"),
    "binary:logistic": (Link.LOGIT, "binomial"),
    "count:poisson": (Link.LOG, "poisson"),
    "reg:gamma": (Link.LOG, "gamma"),
    "reg:tweedie": (Link.LOG, "tweedie"),
    "survival:cox": (Link.LOG, None),
    "survival:aft": (Link.LOG, None),
}
_MAX_FLOAT32 = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class _XgbBooster:
    booster: Any
    iteration_count: int
    """0 for all iterations."""
    missing_value: float

    def compute_shap_values(self, matrix: Floats) -> Floats:
        return self._predict(matrix, pred_contribs=True)

    def compute_scores(self, matrix: Floats) -> Floats:
        return self._predict(matrix, output_margin=True)

    def compute_predictions(self, matrix: Floats) -> Floats:
        return self._predict(matrix)

    def _predict(self, matrix: Floats, **options: bool) -> Floats:
        import xgboost

        rows = xgboost.DMatrix(
            matrix.clip(-_MAX_FLOAT32, _MAX_FLOAT32),
            missing=self.missing_value,
            feature_names=self.booster.feature_names,
            feature_types=self.booster.feature_types,
            enable_categorical=True,
            nthread=1,
        )
        iterations = (0, self.iteration_count)
        return np.asarray(self.booster.predict(rows, iteration_range=iterations, **options), float)


def parse_xgboost_model(content: bytes, source: str, thread_count: int) -> TreeEnsemble:
    """Return the model whose file holds `content`."""
    xgboost = import_library("xgboost", source)
    try:
        booster = xgboost.Booster({"nthread": thread_count}, model_file=bytearray(content))
    except ValueError:  # XGBoostError, or a message that is not UTF-8
        raise InputError(
            f"XGBoost {xgboost.__version__} cannot read {source}. Save the model again with "
            "save_model, as .json or .ubj."
        ) from None
    return wrap_xgboost_booster(booster, source, stops_early="scikit_learn" in booster.attributes())


def wrap_xgboost_booster(
    booster: Any,
    source: str,
    *,
    stops_early: bool,
    missing_value: float = np.nan,
    default_categories: Mapping[str, Sequence[object]] | None = None,
) -> TreeEnsemble:
    """Return `booster` as an additive model.

    If `stops_early`, it ends at its `best_iteration`, as XGBoost's scikit-learn classes do.
    `default_categories` serve a model from before XGBoost 3.1, which stores no labels.
    """
    objective = json.loads(booster.save_config())["learner"]["objective"]
    link, family = _OBJECTIVES.get(objective["name"], (None, None))
    power = None
    if family == "tweedie":
        power = float(objective["tweedie_regression_param"]["tweedie_variance_power"])
    names = booster.feature_names or [f"f{index}" for index in range(booster.num_features())]
    types = booster.feature_types or [None] * len(names)
    categories = dict(default_categories or {})
    if "c" in types and hasattr(booster, "get_categories"):
        stored = booster.get_categories(export_to_arrow=True).to_arrow() or ()
        categories |= {name: labels.to_pylist() for name, labels in stored if labels is not None}
    inputs = [
        TreeInput(
            name,
            tuple(map(str, categories[name])) if kind == "c" and name in categories else None,
            may_be_boolean=kind in ("i", None),
        )
        for name, kind in zip(names, types, strict=True)
    ]
    best_iteration = booster.attr("best_iteration") if stops_early else None
    iteration_count = 0 if best_iteration is None else int(best_iteration) + 1
    return TreeEnsemble.from_booster(
        ModelInfo(source, TermKind.SHAP, link, family, power),
        _XgbBooster(booster, iteration_count, missing_value),
        inputs,
    )
