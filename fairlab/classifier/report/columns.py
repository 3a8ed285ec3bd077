"""The metric columns that the result tables share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairlab.classifier.criterion import MEASURES, PARITY_INDEX
from fairlab.classifier.evaluation import FrontierPoint, ModelMetrics
from fairlab.classifier.ranking import ModelRanking
from fairlab.core.arrays import Floats
from fairlab.metrics import intervals
from fairlab.metrics.rates import RateName, compute_accuracy, compute_rate

COLUMN_STEMS = ("fpr", "fnr", "parity")
"""The column name stem of each of `MEASURES`."""
DIFFERENCE_COLUMNS = tuple(f"{stem}_diff" for stem in COLUMN_STEMS)
METRIC_COLUMNS = ("accuracy", *DIFFERENCE_COLUMNS, "objective", "selection_rate", "impact_ratio")
"""The metrics that follow from confusion counts."""


def stack_counts(metrics: Sequence[ModelMetrics]) -> Floats:
    return np.array([each.counts for each in metrics])


def compute_count_columns(
    ranking: ModelRanking, counts: Floats, prefix: str = ""
) -> dict[str, Floats]:
    """Return `METRIC_COLUMNS` for `counts` of the shape (model, group, label, decision)."""
    values = (
        compute_accuracy(counts),
        *ranking.criterion.compute_differences(counts).T,
        ranking.criterion.evaluate_objective(counts),
        compute_rate(ranking.orient_counts(counts).sum(axis=1), "selection_rate"),
        ranking.compute_impact_ratio(counts),
    )
    return {prefix + name: value for name, value in zip(METRIC_COLUMNS, values, strict=True)}


def compute_model_columns(
    ranking: ModelRanking, train: Sequence[ModelMetrics], test: Sequence[ModelMetrics]
) -> dict[str, Floats]:
    """Return the test metrics, their intervals, and the training metrics."""
    columns = compute_count_columns(ranking, stack_counts(test))
    columns["auc"] = np.array([each.auc.value for each in test])
    for name, interval in _compute_intervals(ranking, test).items():
        columns[f"{name}_low"] = interval.low
        columns[f"{name}_high"] = interval.high
    columns |= compute_count_columns(ranking, stack_counts(train), "train_")
    columns["train_auc"] = np.array([each.auc.value for each in train])
    return columns


def compute_group_proportions(
    ranking: ModelRanking, metrics: Sequence[ModelMetrics], measure: RateName
) -> intervals.Proportion:
    """Return each group's rate, as (model, group). A selection rate counts favourable decisions."""
    squares = [each.group_squares for each in metrics]
    return _compute_proportions(
        ranking, stack_counts(metrics), None if squares[0] is None else np.array(squares), measure
    )


def build_alternatives_table(
    ranking: ModelRanking, points: Sequence[FrontierPoint], input_names: Sequence[str]
) -> pd.DataFrame:
    """Return a row for each point of the frontier, of which the first is the baseline."""
    models = [point.model for point in points]
    columns: dict[str, Any] = {
        "method": [model.method.value for model in models],
        "dropped": [", ".join(input_names[i] for i in model.dropped_inputs) for model in models],
        "min_impact_ratio": [model.min_impact_ratio for model in models],
    }
    columns |= compute_model_columns(
        ranking, [point.train for point in points], [point.test for point in points]
    )
    columns["auc_cost"] = columns["auc"][0] - columns["auc"]
    columns["within_baseline_interval"] = columns["auc"] >= columns["auc_low"][0]
    return pd.DataFrame(columns)


def _compute_proportions(
    ranking: ModelRanking, counts: Floats, squares: Floats | None, measure: RateName
) -> intervals.Proportion:
    if measure == "selection_rate":
        counts = ranking.orient_counts(counts)
        squares = None if squares is None else ranking.orient_counts(squares)
    return intervals.compute_proportion(counts, measure, squares)


def _compute_intervals(
    ranking: ModelRanking, metrics: Sequence[ModelMetrics]
) -> dict[str, intervals.Interval]:
    counts = stack_counts(metrics).sum(axis=1)
    squares = None
    if metrics[0].pooled_squares is not None:
        squares = np.array([each.pooled_squares for each in metrics]).sum(axis=1)
    estimates: dict[str, intervals.Interval] = {}
    for measure in ("accuracy", "selection_rate"):
        observed = _compute_proportions(ranking, counts, squares, measure)
        estimates[measure] = intervals.compute_rate_interval(observed)

    is_compared = ranking.criterion.is_compared
    group_rates = [
        compute_group_proportions(ranking, metrics, measure).where(mask)
        for measure, mask in zip(MEASURES, is_compared, strict=True)
    ]
    for name, observed in zip(DIFFERENCE_COLUMNS, group_rates, strict=True):
        estimates[name] = intervals.compute_gap_interval(observed)
    ratios = intervals.compute_impact_ratio_interval(
        group_rates[PARITY_INDEX], is_compared[PARITY_INDEX]
    )
    is_defined = ~np.isnan(ranking.compute_impact_ratio(stack_counts(metrics)))
    estimates["impact_ratio"] = intervals.Interval(
        *(np.where(is_defined, np.fmin.reduce(limits, axis=-1), np.nan) for limits in ratios)
    )
    auc_limits = np.array([each.auc.compute_interval() for each in metrics])
    estimates["auc"] = intervals.Interval(*auc_limits.T)
    return estimates
