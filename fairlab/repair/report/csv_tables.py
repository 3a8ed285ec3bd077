"""The unrounded result tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fairlab.glm.links import Link
from fairlab.models.linear import LinearModel
from fairlab.repair.analysis import RepairAnalysis
from fairlab.repair.candidates import ModelName

Row = dict[str, Any]


def build_tables(analysis: RepairAnalysis) -> dict[str, pd.DataFrame]:
    return {
        "summary": pd.DataFrame(_list_summary_rows(analysis)),
        "coefficients": _build_coefficient_table(analysis),
        "frontier": pd.DataFrame(_list_frontier_rows(analysis)),
        "groups": pd.DataFrame(_list_group_rows(analysis)),
        "proxies": pd.DataFrame(_list_proxy_rows(analysis)),
    }


def get_coefficients_by_column(model: LinearModel, saved: LinearModel) -> dict[str, float]:
    """Return the coefficients of `model` that apply with the fill values of `saved`."""
    saved_fills = dict(zip(saved.features, saved.fills, strict=True))
    fills = np.array(list(map(saved_fills.get, model.features, model.fills)), float)
    coefficients = model.with_fills(fills).coefficients.tolist()
    return dict(zip(model.design_layout.columns, coefficients, strict=True))


def _get_accuracy_cells(analysis: RepairAnalysis, share: float) -> Row:
    if analysis.has_target:
        return {"deviance_explained": share}
    return {"deviance_explained": np.nan, "score_r_squared": share}


def _list_splits(analysis: RepairAnalysis) -> list[tuple[int, str]]:
    has_test_rows = analysis.training.split_moments[1].rows > 0
    return [(0, "train"), (1, "test")] if has_test_rows else [(0, "train")]


def _list_summary_rows(analysis: RepairAnalysis) -> Iterator[Row]:
    for name, assessment in analysis.assessments.items():
        shares = analysis.get_explained_shares(name)
        is_saved = name is analysis.saved_name
        bootstrap = analysis.bootstrap if is_saved else None
        for index, split in _list_splits(analysis):
            yield {
                "model": name.value,
                "split": split,
                **_get_accuracy_cells(analysis, shares[index]),
                "verdict": assessment.verdict,
                "deviance": assessment.deviances[index],
                "n": analysis.training.split_moments[index].rows,
                "inputs_used": int(assessment.inputs.terms.active.sum()),
                "saved": is_saved,
                "bootstrap_share": np.nan if bootstrap is None else bootstrap.share,
            }


def _build_coefficient_table(analysis: RepairAnalysis) -> pd.DataFrame:
    features = analysis.original.model.design_layout.columns
    columns: dict[str, Any] = {"feature": ["(intercept)", *features]}
    for name, assessment in analysis.assessments.items():
        coefficients = get_coefficients_by_column(assessment.model, analysis.saved.model)
        values = [coefficients.get(feature, 0.0) for feature in features]
        columns[name.value] = np.array([assessment.model.intercept, *values])
    if analysis.training.scale.link is Link.LOG:
        for name in (ModelName.ORIGINAL, analysis.saved_name):
            with np.errstate(over="ignore"):
                columns[f"{name.value}_relativity"] = np.exp(columns[name.value])
    return pd.DataFrame(columns)


def _list_frontier_rows(analysis: RepairAnalysis) -> Iterator[Row]:
    for point in analysis.frontier:
        for index, split in (*_list_splits(analysis), (2, "all")):
            yield {
                "epsilon": point.epsilon,
                "split": split,
                **_get_accuracy_cells(analysis, point.explained_shares[index]),
                "ceiling": point.ceiling if split == "all" else np.nan,
                "selected": point.is_selected,
            }


def _list_group_rows(analysis: RepairAnalysis) -> Iterator[Row]:
    for group in analysis.groups:
        for index, name in enumerate(analysis.assessments):
            yield {
                "protected": group.protected,
                "group": group.group,
                "n": group.size,
                "model": name.value,
                "mean_target": group.mean_target,
                "mean_prediction": group.mean_predictions[index],
                "mean_change": group.mean_predictions[index] - group.mean_predictions[0],
                "share_increased": group.increased_shares[index],
                "share_decreased": group.decreased_shares[index],
            }


def _list_proxy_rows(analysis: RepairAnalysis) -> Iterator[Row]:
    for name, assessment in analysis.assessments.items():
        for case in assessment.cases:
            attribute = assessment.inputs.attributes[case.attribute]
            component = case.reported_component
            figures = {
                "association": component.association,
                "influence": component.influence,
                "upper_bound": component.upper,
            }
            if case.attribute in assessment.inputs.suppressed_attributes:
                figures = dict.fromkeys(figures, np.nan)
            yield {
                "model": name.value,
                "protected": attribute.protected,
                "group": attribute.group,
                "direction": case.direction,
                "epsilon": case.epsilon,
                "fitted_epsilon": analysis.lowered_problem.epsilons[case.attribute],
                **figures,
                "verdict": case.verdict,
            }
