"""Choose the importer for a model that is given as a Python object."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairlab.core.errors import InputError
from fairlab.data.readers.source import DataSource
from fairlab.models.additive import ModelInfo
from fairlab.models.importers.boosters import is_tree_ensemble, wrap_tree_ensemble
from fairlab.models.importers.coefficients import CoefficientTable
from fairlab.models.importers.estimators import import_estimator, list_estimator_steps
from fairlab.models.importers.fitted_terms import (
    ImportedModel,
    convert_booleans,
    match_columns_by_position,
)
from fairlab.models.importers.model_table import (
    ValueScale,
    convert_multipliers,
    find_value_scale,
    get_multiplier_link,
)
from fairlab.models.importers.statsmodels_results import (
    import_statsmodels_result,
    is_statsmodels_result,
)


def import_model_object(
    model: Any, frame: pd.DataFrame, reserved_names: Collection[str], *, named: bool
) -> ImportedModel:
    """Return `model` as a source of terms, with the table to read.

    `reserved_names` are the columns of `frame` that have another role, and `named` says that the
    column names are the user's own.
    """
    if hasattr(type(model), "resolve_inputs"):
        return ImportedModel(frame, model)
    if isinstance(model, pd.DataFrame):
        has_names = model.index.inferred_type == "string" or any(model.index.names)
        table = model.reset_index(drop=not has_names, allow_duplicates=True)
        return ImportedModel(frame, CoefficientTable.from_source(DataSource("model", table)))
    if isinstance(model, Mapping | pd.Series):
        return _import_coefficients(model, frame, reserved_names)
    if is_statsmodels_result(model):
        return import_statsmodels_result(model, frame, reserved_names, named=named)
    *transformers, estimator = list_estimator_steps(model)
    if not transformers and is_tree_ensemble(estimator):
        return ImportedModel(frame, wrap_tree_ensemble(estimator, frame, reserved_names))
    if hasattr(model, "fit"):
        return import_estimator(model, frame, reserved_names, named=named)
    return _import_coefficients(model, frame, reserved_names)


def _import_coefficients(
    model: Any, frame: pd.DataFrame, reserved_names: Collection[str]
) -> ImportedModel:
    heading = str(model.name) if isinstance(model, pd.Series) else ""
    if isinstance(model, pd.Series) and model.index.inferred_type == "string":
        if model.index.has_duplicates:
            name = model.index[model.index.duplicated()][0]
            raise InputError(f"model lists {name!r} twice. Keep one value for it.")
        model = model.to_dict()
    try:
        values = np.ravel(
            np.array(list(model.values()) if isinstance(model, Mapping) else model, float)
        )
    except (TypeError, ValueError):
        raise InputError(
            f"model: cannot use this {type(model).__name__}. Give numeric coefficients, a fitted "
            "model or the path of a model file, or else per-row terms as contributions."
        ) from None
    if not np.isfinite(values).all():
        raise InputError("model: a coefficient is missing or infinite. Give a number for each.")
    if isinstance(model, Mapping):
        names = list(map(str, model))
    else:
        names = match_columns_by_position(frame, reserved_names, len(values))
    info = ModelInfo("model")
    if find_value_scale(heading) is ValueScale.MULTIPLICATIVE:
        values = convert_multipliers("model", heading, names, values)
        info = ModelInfo("model", link=get_multiplier_link(heading))
    table = CoefficientTable.from_mapping(info, dict(zip(names, values.tolist(), strict=True)))
    return ImportedModel(convert_booleans(frame, names), table)
