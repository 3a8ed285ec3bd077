"""Read the terms of a fitted scikit-learn or glum model, without importing either library."""

from collections.abc import Callable, Collection
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError, format_count
from fairlab.glm.links import Link
from fairlab.models.importers.fitted_terms import (
    ImportedModel,
    build_linear_import,
    build_terms_import,
    check_columns_exist,
    convert_to_floats,
    find_link,
    group_formula_terms,
    is_close,
    match_columns_by_position,
    translate_scoring_errors,
)

_SCORE_METHODS = ("linear_predictor", "decision_function")


def list_estimator_steps(model: Any) -> list[Any]:
    """Return the fitted transformers of `model` and its final estimator, through any nesting."""
    if hasattr(model, "best_estimator_"):
        return list_estimator_steps(model.best_estimator_)
    # The link of a TransformedTargetRegressor is found from the output of a linear model only.
    if hasattr(model, "regressor_"):
        steps = list_estimator_steps(model.regressor_)
        return steps if hasattr(steps[-1], "coef_") else [model]
    if not hasattr(model, "steps"):
        return [model]
    steps = [step for _, step in model.steps if step is not None and not isinstance(step, str)]
    return [*steps[:-1], *list_estimator_steps(steps[-1])] if steps else [model]


def import_estimator(
    model: Any, frame: pd.DataFrame, reserved_names: Collection[str], *, named: bool
) -> ImportedModel:
    """Return the linear score of `model`, checked against its output. `named`: X had names."""
    steps = list_estimator_steps(model)
    *transformers, estimator = steps
    weights = _get_coefficients(estimator)
    intercept = float(np.ravel(getattr(estimator, "intercept_", 0.0))[0])
    known = _get_input_names(steps[0], frame)
    if named and known is not None:
        names = known
    else:
        count = getattr(steps[0], "n_features_in_", len(weights))
        names = match_columns_by_position(frame, reserved_names, count)
    check_columns_exist(frame, names)
    inputs = frame[names]

    def call_method(method: Callable[[Any], Any], rows: pd.DataFrame) -> Floats:
        with translate_scoring_errors(model):
            output = method(rows.to_numpy() if known is None else rows.set_axis(known, axis=1))
            return np.asarray(output, float)

    def compute_score(rows: Any) -> Any:
        for transformer in transformers:
            rows = transformer.transform(rows)
        if hasattr(estimator, "linear_predictor"):
            return estimator.linear_predictor(rows)
        return rows @ weights + intercept

    def verify_scores(rows: pd.DataFrame, scores: Floats) -> Link | None:
        return _verify_scores(model, scores, lambda name: call_method(getattr(model, name), rows))

    # glum lists the name of each coefficient, in the order of its formula.
    labels = getattr(estimator, "feature_names_", None) if named and known is not None else None
    labels = names if labels is None else list(labels)
    if not transformers and len(labels) == len(weights) and set(labels) <= set(names):
        complete = inputs[inputs[labels].notna().all(axis=1)]
        link = verify_scores(complete, convert_to_floats(complete[labels]) @ weights + intercept)
        coefficients = dict(zip(labels, weights.tolist(), strict=True))
        return build_linear_import(frame, coefficients, intercept, link)
    if not transformers and not hasattr(estimator, "linear_predictor"):
        raise InputError(
            f"model: this {type(model).__name__} has {format_count(len(weights), 'coefficient')} "
            f"for {format_count(len(names), 'input')}. Give them as a mapping from column names."
        )

    scores = call_method(compute_score, inputs)
    if len(scores) != len(inputs):
        raise InputError("model: its formula has no value in some rows of X. Drop those rows.")
    if not transformers and getattr(estimator, "formula", None) is not None:
        terms = {
            name: call_method(_keep_coefficients(estimator, indices).linear_predictor, inputs)
            for name, indices in group_formula_terms(estimator.term_names_, inputs).items()
        }
    else:
        terms = _probe_terms(lambda rows: call_method(compute_score, rows), inputs)
    total = np.sum(list(terms.values()), axis=0)
    constant = float(np.mean(scores - total))
    if not is_close(total + constant, scores):
        raise InputError(
            "The model's score is not a sum of one term for each column: some step combines "
            "columns. Pass the transformed inputs as X, with their coefficients."
        )
    return build_terms_import(terms, reserved_names, constant, verify_scores(inputs, scores))


def _verify_scores(
    model: Any, scores: Floats, compute_output: Callable[[str], Floats]
) -> Link | None:
    """Check that `scores` reproduce the model's output, and return its link if that is known."""
    score_method = next((name for name in _SCORE_METHODS if hasattr(model, name)), None)
    if not len(scores) or not (score_method or hasattr(model, "predict")):
        return None
    link = None
    if hasattr(model, "predict_proba"):
        link = find_link(scores, compute_output("predict_proba")[:, -1])
    elif not hasattr(model, "classes_") and hasattr(model, "predict"):
        link = find_link(scores, compute_output("predict").ravel())
    if is_close(scores, compute_output(score_method).ravel()) if score_method else link:
        return link
    raise InputError(
        f"model: X times coef_ does not reproduce this {type(model).__name__}'s "
        f"{score_method or 'predict'}. Give the coefficients as a mapping from column names."
    )


def _get_input_names(model: Any, frame: pd.DataFrame) -> list[str] | None:
    """Return the columns that `model` takes, or None if it was fitted on an array."""
    if getattr(model, "formula", None) is not None:  # a formula selects its columns by name
        return list(frame.columns)
    if hasattr(model, "feature_names_in_"):
        return list(model.feature_names_in_)
    # glum repeats a categorical column's name for each level, and numbers an array's columns.
    names = list(dict.fromkeys(getattr(model, "term_names_", ())))
    return names if names and names[0] != "_col_0" else None


def _keep_coefficients(estimator: Any, indices: list[int]) -> Any:
    """Return a copy of a glum model whose coefficients are 0, but for those at `indices`."""
    partial_model = copy(estimator)
    partial_model.coef_ = np.zeros_like(estimator.coef_)
    partial_model.coef_[indices] = estimator.coef_[indices]
    partial_model.intercept_ = 0.0
    return partial_model


def _probe_terms(
    compute_score: Callable[[pd.DataFrame], Floats], inputs: pd.DataFrame
) -> dict[str, Floats]:
    """Return each column's term: the change in score as it alone departs from the first row."""
    terms = {}
    for name in inputs.columns:
        codes, distinct = pd.factorize(inputs[name], use_na_sentinel=False)
        varied = inputs.iloc[np.zeros(len(distinct), int)].reset_index(drop=True)
        varied[name] = inputs[name].array[np.unique(codes, return_index=True)[1]]
        scores = compute_score(varied)
        terms[name] = (scores - scores[0])[codes]
    return terms


def _get_coefficients(model: Any) -> Floats:
    name = type(model).__name__
    if not hasattr(model, "coef_"):
        raise InputError(
            f"model: this {name} has no coef_. Give a linear model that is fitted, a LightGBM or "
            "XGBoost model without preprocessing steps, or per-row terms as contributions."
        )
    weights = np.atleast_2d(
        model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
    )
    if len(weights) != 1:
        raise InputError(
            f"model: this {name} has {len(weights)} scores. Pass one row of its coef_ at a time."
        )
    return np.asarray(weights[0], float)
