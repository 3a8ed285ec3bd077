"""Read the terms of a statsmodels result, without importing statsmodels."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError
from fairlab.glm.links import Link
from fairlab.models.importers.fitted_terms import (
    ImportedModel,
    build_linear_import,
    build_terms_import,
    check_columns_exist,
    check_no_missing_inputs,
    convert_to_floats,
    find_link,
    group_formula_terms,
    is_close,
    match_columns_by_position,
    translate_scoring_errors,
)


def is_statsmodels_result(model: Any) -> bool:
    return hasattr(model, "params") and hasattr(getattr(model, "model", None), "exog_names")


def import_statsmodels_result(
    result: Any, frame: pd.DataFrame, reserved_names: Collection[str], *, named: bool
) -> ImportedModel:
    """Return the linear predictor of `result`, without its offset. `named`: X had names."""
    params = np.asarray(result.params, float)
    if params.ndim != 1:
        raise InputError(
            f"model: this {type(result.model).__name__} has {params.shape[1]} scores. Pass one "
            "column of its params at a time."
        )
    data = result.model.data
    model_spec = getattr(data, "model_spec", None) or getattr(data, "design_info", None)
    if model_spec is None:
        return _import_array_result(result, params, frame, reserved_names, named=named)

    term_names = _list_term_names(model_spec)
    check_no_missing_inputs(frame, set(term_names))
    with translate_scoring_errors(result.model):
        design = _build_design(model_spec, frame)
        if len(design) != len(frame):
            raise InputError("model: its formula has no value in some rows of X. Drop those rows.")
        predictions = np.asarray(result.predict(frame), float)
    terms = {
        name: design[:, indices] @ params[indices]
        for name, indices in group_formula_terms(term_names, frame).items()
    }
    link = _verify_scores(result, np.sum(list(terms.values()), axis=0), predictions)
    constants = [terms.pop(name)[0] for name in ("Intercept", "1") if name in terms]
    return build_terms_import(terms, reserved_names, float(sum(constants)), link)


def _list_term_names(model_spec: Any) -> list[str]:
    """Return the formula term of each design column, from a spec of patsy or of formulaic."""
    slices = getattr(model_spec, "term_name_slices", None) or model_spec.term_slices
    return [str(term) for term, span in slices.items() for _ in range(span.start, span.stop)]


def _build_design(model_spec: Any, frame: pd.DataFrame) -> Floats:
    if hasattr(model_spec, "get_model_matrix"):
        return np.asarray(model_spec.get_model_matrix(frame), float)
    from patsy import build_design_matrices  # type: ignore[import-untyped]

    return np.asarray(build_design_matrices([model_spec], frame)[0], float)


def _import_array_result(
    result: Any,
    params: Floats,
    frame: pd.DataFrame,
    reserved_names: Collection[str],
    *,
    named: bool,
) -> ImportedModel:
    data = result.model.data
    if result.model.exog is None:
        raise InputError(
            "model: this result has no design matrix. Give its params as a mapping from column "
            "names."
        )
    exog = np.asarray(result.model.exog, float)
    is_constant = (exog == 1).all(axis=0)
    if named and isinstance(data.orig_exog, pd.DataFrame):
        names = [str(name) for name in data.orig_exog.columns[~is_constant]]
        check_columns_exist(frame, names)
    else:
        has_ones = (frame == 1).all() & is_constant.any()
        candidates = frame.loc[:, ~has_ones.to_numpy(bool)]
        names = match_columns_by_position(candidates, reserved_names, int((~is_constant).sum()))
        _check_column_order(convert_to_floats(frame[names]), exog[:, ~is_constant])
    check_no_missing_inputs(frame, names)
    design = np.ones((len(frame), len(is_constant)))
    design[:, ~is_constant] = convert_to_floats(frame[names])
    weights = params[: len(is_constant)]  # a dispersion parameter may follow
    with translate_scoring_errors(result.model):
        predictions = np.asarray(result.predict(design), float)
    link = _verify_scores(result, design @ weights, predictions)
    coefficients = dict(zip(names, weights[~is_constant].tolist(), strict=True))
    return build_linear_import(frame, coefficients, float(weights[is_constant].sum()), link)


def _check_column_order(inputs: Floats, training_inputs: Floats) -> None:
    """Refuse the training columns in another order, which `predict` would accept."""
    means = inputs.mean(axis=0)
    training_means = training_inputs.mean(axis=0)
    is_permutation = np.allclose(np.sort(means), np.sort(training_means), rtol=1e-9, atol=0)
    if is_permutation and not np.allclose(means, training_means):
        raise InputError(
            "model: it was fitted on an array, and X has the same columns in another order. Give "
            "them in the order of the fit."
        )


def _verify_scores(result: Any, scores: Floats, predictions: Floats) -> Link | None:
    """Return the link that gives `predictions`, or None if it is another link of the model's."""
    if link := find_link(scores, predictions):
        return link
    own_link = getattr(getattr(result.model, "family", result.model), "link", None)
    if own_link is not None and is_close(own_link.inverse(scores), predictions):
        return None
    raise InputError(
        f"model: its terms do not reproduce this {type(result.model).__name__}'s predict. Give a "
        "model that has one linear predictor, or per-row terms as contributions."
    )
