"""The tables that are written as CSV files."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairlab.classifier.criterion import MEASURES, FairnessCriterion
from fairlab.classifier.report.columns import (
    COLUMN_STEMS,
    DIFFERENCE_COLUMNS,
    METRIC_COLUMNS,
    build_alternatives_table,
    compute_count_columns,
    compute_group_proportions,
    compute_model_columns,
    stack_counts,
)
from fairlab.classifier.sweep import ClassifierExperiment, RunResult
from fairlab.metrics import intervals
from fairlab.stats.support import MIN_SUPPORT

METHODS = ("constant", "baseline", "abs", "squared", "refined", "alternative", "random")
INTERCEPT = "(intercept)"


def build_tables(
    experiment: ClassifierExperiment, runs: Sequence[RunResult]
) -> dict[str, pd.DataFrame]:
    """Return every table, keyed by its file name."""
    runs_table, sweep_table = (
        _build_runs_table(experiment, runs),
        _build_sweep_table(experiment, runs),
    )
    summary = _build_summary_table(runs_table)
    if runs[0].frontier:
        input_names = [term.name for term in experiment.table.layout.terms]
        frontier = build_alternatives_table(experiment.ranking, runs[0].frontier, input_names)
    else:
        frontier = _build_frontier_table(experiment.ranking.criterion, sweep_table, summary)
    return {
        "summary": summary,
        "runs": runs_table,
        "sweep": sweep_table,
        "frontier": frontier,
        "groups": _build_groups_table(experiment, runs),
        "coefficients": _build_coefficients_table(runs),
    }


def average_path_over_runs(sweep_table: pd.DataFrame) -> pd.DataFrame:
    """Return the mean over the runs at each penalty and weight that converged in all of them."""
    means = sweep_table.groupby(["penalty", "step"], as_index=False).mean(numeric_only=True)
    return means[means["converged"] == 1]


def _concat_columns(blocks: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """Concatenate `blocks` of columns into one table, broadcasting scalars."""
    columns = zip(*(np.broadcast_arrays(*block.values()) for block in blocks), strict=True)
    return pd.DataFrame(dict(zip(blocks[0], map(np.concatenate, columns), strict=True)))


def _build_runs_table(experiment: ClassifierExperiment, runs: Sequence[RunResult]) -> pd.DataFrame:
    ranking = experiment.ranking
    blocks = []
    for run_index, run in enumerate(runs):
        selection = run.selection
        methods = list(run.test.methods)
        rules = [selection.rules.get(method) for method in methods]
        path_indices = [
            -1 if rule is None or rule.path_index is None else rule.path_index for rule in rules
        ]
        train = list(run.train.methods.values())
        test = list(run.test.methods.values())
        block = {
            "run": run_index,
            "method": methods,
            "selected": np.equal(methods, selection.selected_method),
            "weight": np.append(run.grid.weight, np.nan)[path_indices],
            "gamma": np.append(run.grid.gamma, np.nan)[path_indices],
            **compute_model_columns(ranking, train, test),
            "validation_objective": [selection.validation_costs.get(m, np.nan) for m in methods],
        }
        if ranking.has_limit:
            block["meets_limit"] = ranking.meets_limit(stack_counts(test))
            block["train_meets_limit"] = ranking.meets_limit(stack_counts(train))
        blocks.append(block)
    return _concat_columns(blocks)


def _build_summary_table(runs_table: pd.DataFrame) -> pd.DataFrame:
    by_method = runs_table.drop(columns=["run", "selected", "weight", "gamma"]).groupby(
        "method", sort=False
    )
    summary = by_method.mean()
    summary["objective_sd"] = by_method["objective"].std()
    summary["runs"] = by_method.size()
    return summary.reindex([m for m in METHODS if m in summary.index]).reset_index()


def _build_sweep_table(experiment: ClassifierExperiment, runs: Sequence[RunResult]) -> pd.DataFrame:
    blocks = []
    for run_index, run in enumerate(runs):
        path = run.selection.path.solution
        rules = run.selection.rules
        index = np.arange(len(run.grid))
        selected_indices = [rules[name].path_index for name in ("abs", "squared") if name in rules]
        block = {
            "run": run_index,
            "penalty": np.where(run.grid.is_squared, "squared", "abs"),
            "step": index % len(experiment.plan.weights),
            "weight": run.grid.weight,
            "gamma": run.grid.gamma,
            "chosen": np.isin(index, np.array(selected_indices)),
        }
        for prefix, metrics in (("train_", run.train), ("test_", run.test)):
            block |= compute_count_columns(experiment.ranking, metrics.path_counts, prefix)
            relaxed = zip(COLUMN_STEMS, metrics.relaxed_differences.T, strict=True)
            block |= {f"{prefix}{stem}_relaxed": values for stem, values in relaxed}
        block["test_auc"] = run.test_path_aucs
        block |= {"converged": path.converged, "residual": path.residual}
        blocks.append(block | {"separated": path.separated})
    is_selectable = np.concatenate([run.is_selectable for run in runs])
    return _concat_columns(blocks)[is_selectable].reset_index(drop=True)


def _build_frontier_table(
    criterion: FairnessCriterion, sweep_table: pd.DataFrame, summary: pd.DataFrame
) -> pd.DataFrame:
    """Return the baseline, then the Pareto frontier of training accuracy and differences.

    Only models whose differences add up to less than the baseline's are listed.
    """
    test_columns = [*METRIC_COLUMNS, "auc"]
    train_columns = [f"train_{name}" for name in METRIC_COLUMNS]
    on_path = average_path_over_runs(sweep_table[sweep_table["weight"] > 0]).rename(
        columns={"penalty": "method"} | {f"test_{name}": name for name in test_columns}
    )
    reference_models = summary[summary["method"].isin(["baseline", "refined"])]
    reference_models = reference_models.assign(
        weight=np.where(reference_models["method"] == "baseline", 0.0, np.nan)
    )
    columns = ["method", "weight", *test_columns, *train_columns]
    models = pd.concat([reference_models[columns], on_path[columns]], ignore_index=True)
    enabled_columns = [
        name
        for name, is_enabled in zip(DIFFERENCE_COLUMNS, criterion.is_enabled, strict=True)
        if is_enabled
    ]
    models["total_diff"] = models[enabled_columns].sum(axis=1)
    models["train_total_diff"] = models[[f"train_{name}" for name in enabled_columns]].sum(axis=1)

    differences, accuracies = (
        models[c].to_numpy(float).round(11) for c in ("train_total_diff", "train_accuracy")
    )
    order = np.lexsort((-accuracies, differences))
    order = order[differences[order] < differences[0]]
    best_before = np.maximum.accumulate(np.append(-1.0, accuracies[order]))[:-1]
    frontier = models.iloc[np.append(0, order[accuracies[order] > best_before][::-1])]
    cost = models["accuracy"].iloc[0] - frontier["accuracy"]
    return frontier.assign(accuracy_cost=cost).reset_index(drop=True)


def _build_groups_table(
    experiment: ClassifierExperiment, runs: Sequence[RunResult]
) -> pd.DataFrame:
    """Return each group's test rates and intervals by method, averaged over the runs."""
    groups, criterion, blocks = experiment.groups, experiment.ranking.criterion, []
    is_compared = np.asarray(criterion.is_compared[criterion.is_enabled].all(axis=0))
    for run in runs:
        methods = list(run.test.methods)
        metrics = list(run.test.methods.values())
        block: dict[str, Any] = {
            "method": np.array(methods).repeat(len(is_compared)),
            "group": np.tile(np.array(groups.labels, object), len(methods)),
            "compared": np.tile(is_compared, len(methods)),
            "n": np.tile(groups.sizes.sum(axis=1), len(methods)),
            "n_test": np.tile(run.test_group_sizes, len(methods)),
        }
        for measure in ("accuracy", *MEASURES):
            observed = compute_group_proportions(experiment.ranking, metrics, measure)
            low, high = intervals.compute_rate_interval(observed)
            block[measure] = observed.rate.ravel()
            block |= {f"{measure}_low": low.ravel(), f"{measure}_high": high.ravel()}
        blocks.append(block)
    keys = ["method", "group", "compared"]
    table = _concat_columns(blocks).groupby(keys, sort=False, as_index=False).mean()
    table.loc[table["n_test"] < MIN_SUPPORT, "accuracy":] = np.nan
    return table


def _build_coefficients_table(runs: Sequence[RunResult]) -> pd.DataFrame:
    return _concat_columns(
        [
            {
                "run": run_index,
                "method": method,
                "feature": np.array([*run.preprocessing.pooling.layout.columns, INTERCEPT], object),
                "coefficient": run.preprocessing.unscale_coefficients(rule.log_odds),
                "threshold": rule.threshold,
            }
            for run_index, run in enumerate(runs)
            for method, rule in run.selection.rules.items()
        ]
    )
