"""LightGBM and XGBoost models in memory: boosters, and their scikit-learn classes."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fairlab.core.errors import InputError, format_count
from fairlab.data.parsing.resolver import ColumnResolver
from fairlab.models.importers.lightgbm_model import parse_lightgbm_model
from fairlab.models.importers.trees import TreeEnsemble
from fairlab.models.importers.xgboost_model import wrap_xgboost_booster

if TYPE_CHECKING:
    from collections.abc import Collection

    import pandas as pd


def is_tree_ensemble(model: object) -> bool:
    """Return whether `model` is an object of LightGBM or XGBoost, without importing either."""
    return _find_library(model) is not None


def wrap_tree_ensemble(
    model: Any, frame: "pd.DataFrame", reserved_names: "Collection[str]" = ()
) -> TreeEnsemble:
    """Return `model` as an additive model of the columns of `frame`.

    If `frame` has none of the model's input names, the inputs are its columns in order: all of
    them, or all but `reserved_names`.
    """
    source = f"this {type(model).__name__}"
    is_estimator = hasattr(model, "fit")
    if is_estimator and not model.__sklearn_is_fitted__():
        raise InputError(f"model: {source} is not fitted. Call its fit method first.")
    resolver = ColumnResolver(frame.columns, "X")
    categories = {
        str(name): list(frame[name].cat.categories) for name in frame.select_dtypes("category")
    }
    if _find_library(model) == "lightgbm":
        booster = model.booster_ if is_estimator else model
        category_indices = [
            index
            for index, name in enumerate(booster.feature_name())
            if not categories.keys().isdisjoint(resolver.find_matches(name))
        ]
        text = booster.model_to_string()
        ensemble = parse_lightgbm_model(text, source, os.cpu_count() or 1, category_indices)
    else:
        ensemble = wrap_xgboost_booster(
            model.get_booster() if is_estimator else model,
            source,
            stops_early=is_estimator,
            missing_value=getattr(model, "missing", np.nan),
            default_categories=categories,
        )
    if any(map(resolver.find_matches, ensemble.inputs)):
        return ensemble
    for names in (list(frame), [name for name in frame if name not in reserved_names]):
        if len(names) == len(ensemble.tree_inputs):
            pairs = zip(ensemble.tree_inputs, names, strict=True)
            inputs = tuple(replace(item, name=str(name)) for item, name in pairs)
            return replace(ensemble, tree_inputs=inputs)
    raise InputError(
        f"model: {source} has {format_count(len(ensemble.tree_inputs), 'input')}, and X has "
        f"{format_count(frame.shape[1], 'column')}. Give X as the model was fitted on it."
    )


def _find_library(model: object) -> str | None:
    packages = (cls.__module__.partition(".")[0] for cls in type(model).__mro__)
    return next((name for name in packages if name in ("lightgbm", "xgboost")), None)
