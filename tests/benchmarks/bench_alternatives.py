"""Less discriminatory alternatives: python -m tests.benchmarks.bench_alternatives

Each method chooses on the training rows, decides without the protected column, and is measured
on the test rows of the same 10 splits. Tune on splits numbered from 100, never on these.
FAIRLAB_DATA must name the directory that holds the bank marketing and the HMDA files.
"""

import logging
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

import fairlab
from fairlab.classifier.runner import build_experiment
from fairlab.classifier.selection import select_models
from fairlab.glm.problem import PenaltyGrid
from fairlab.stats.holdout import split_indices
from tests.benchmarks.classifier_cases import open_dataset, read_public_table
from tests.benchmarks.harness import ROOT, best_time, geometric_mean, main, table

SPLITS = 10
TEST_SIZE = 0.3


class Case(NamedTuple):
    """`frame` has the inputs, `group`, and `y`, which is 1 for the favourable outcome."""

    name: str
    frame: pd.DataFrame
    selection_rate: float
    min_impact_ratio: float

    @property
    def options(self):
        return {
            "protected": "group",
            "tag": "y",
            "selection_rate": self.selection_rate,
            "min_impact_ratio": self.min_impact_ratio,
            "num_of_runs": 1,
        }


def _build_case(name, inputs, is_favourable, is_disadvantaged, selection_rate, min_impact_ratio):
    frame = inputs.assign(group=is_disadvantaged.astype(int), y=is_favourable.astype(int))
    return Case(name, frame.reset_index(drop=True), selection_rate, min_impact_ratio)


def _load_adult():
    rows = pd.read_csv(ROOT / "datasets/adult-dataset/adult.csv", skipinitialspace=True)
    inputs = rows.drop(columns=["race", "fnlwgt", "education", "sex", "class"])
    return _build_case("Adult", inputs, rows["class"] == ">50K", rows.sex == "Female", 0.25, 0.8)


def _load_compas():
    rows = pd.read_csv(ROOT / "datasets/compas-dataset/compas-scores-two-years.csv")
    rows = rows[rows.race.isin(["Caucasian", "African-American"])]
    inputs = rows.filter(regex="^(age|juv_.*_count|priors_count|c_charge_degree)$")
    is_disadvantaged = rows.race == "African-American"
    return _build_case("COMPAS", inputs, rows.two_year_recid == 0, is_disadvantaged, 0.5, 0.8)


def _load_bank():
    rows = read_public_table("as-published/bank-additional-full.csv", sep=";")
    inputs = rows.drop(columns=["duration", "age", "y"])
    return _build_case("Bank marketing", inputs, rows.y == "yes", rows.age < 60, 0.15, 0.5)


def _load_mortgages():
    rows = read_public_table("lending/high_priced.csv.gz")
    inputs = rows.drop(columns=["black", "high_priced"])
    return _build_case("Mortgages", inputs, rows.high_priced == 0, rows.black == 1, 0.8, 0.85)


def _split_arrays(case, seed):
    """Return the standardized design, labels and groups of the training and the test rows."""
    design = pd.get_dummies(case.frame.drop(columns=["group", "y"])).to_numpy(float)
    y = case.frame.y.to_numpy()
    group = case.frame.group.to_numpy()
    splits = split_indices(len(y), TEST_SIZE, seed, 2 * group + y)  # those of `fairlab.run`
    design = StandardScaler().fit(design[splits[0]]).transform(design)
    return [(design[rows], y[rows], group[rows]) for rows in splits]


def _choose_rival_model(models, min_impact_ratio):
    """Return the model of the best `auc` at the training ratio, or else of the highest ratio.

    The rivals get the benefit of their best test AUC.
    """
    passing = models[models.train_impact_ratio >= min_impact_ratio]
    if passing.empty:
        return models.loc[models.train_impact_ratio.idxmax()]
    return passing.loc[passing.auc.idxmax()]


def _evaluate_fairlab(case, seed):
    """Return the training ratio, test ratio and test AUC of each of fairlab's methods."""
    result = fairlab.run(case.options | {"seed": seed}, case.frame, jobs=1)
    frontier = result["frontier"]
    path = result["sweep"].rename(columns=lambda name: name.removeprefix("test_"))
    eliminations = frontier.query("method == 'elimination'")
    eliminations = eliminations[(eliminations.selection_rate - case.selection_rate).abs() < 0.05]
    models = [
        frontier.iloc[0],
        _choose_rival_model(eliminations, case.min_impact_ratio),
        _choose_rival_model(path, case.min_impact_ratio),
        result["runs"].query("selected").iloc[0],
    ]
    return [[model.train_impact_ratio, model.impact_ratio, model.auc] for model in models]


def _evaluate_oxonfair(case, seed):
    """OxonFair moves the cutoff by the group that it infers from the inputs.

    Each point of its frontier gives a score, which is cut at the selection rate. The one of the
    best training AUC that reaches the ratio is taken.
    """
    from oxonfair import DataDict, FairPredictor, group_metrics

    splits = _split_arrays(case, seed)
    x, y, group = splits[0]
    model = FairPredictor(
        LogisticRegression(max_iter=200).fit(x, y),
        DataDict(y, x, group),
        inferred_groups=LogisticRegression(max_iter=200).fit(x, group).predict_proba,
    )
    model.fit(group_metrics.accuracy, group_metrics.pos_pred_rate.ratio, case.min_impact_ratio)
    offsets = np.moveaxis(model.frontier[1], -1, 0)

    def compute_scores(offset, rows):
        model.offset = offset
        return model.predict_proba(DataDict(rows[1], rows[0], rows[2])) @ [-1, 1]

    def compute_ratio(is_selected, group):
        rates = [is_selected[group == value].mean() for value in (0, 1)]
        return min(rates) / max(rates)

    points = []
    for offset in offsets[:: max(1, len(offsets) // 25)]:
        train_scores, test_scores = (compute_scores(offset, rows) for rows in splits)
        cutoff = np.quantile(train_scores, 1 - case.selection_rate)
        points.append(
            {
                "train_impact_ratio": compute_ratio(train_scores > cutoff, group),
                "impact_ratio": compute_ratio(test_scores > cutoff, splits[1][2]),
                "auc": roc_auc_score(splits[1][1], test_scores),
            }
        )
    return [list(_choose_rival_model(pd.DataFrame(points), case.min_impact_ratio))]


def _print_quality(case, evaluate, methods, seeds=range(SPLITS)):
    results = np.array([evaluate(case, seed) for seed in seeds], float).swapaxes(0, 1)
    rows = [
        [
            method,
            int((values[:, 0] >= case.min_impact_ratio).sum()),
            *(f"{mean:.4f}" for mean in values.mean(axis=0)),
        ]
        for method, values in zip(methods, results, strict=True)
    ]
    table(
        f"{case.name}: selection rate {case.selection_rate}, ratio {case.min_impact_ratio}, mean "
        f"of {len(seeds)} splits",
        ["Method", "Splits that reach it", "Training ratio", "Test ratio", "Test AUC"],
        rows,
    )


_print_fairlab = partial(
    _print_quality,
    evaluate=_evaluate_fairlab,
    methods=["Baseline", "Backward elimination", "Penalty path", "Alternative"],
)
_print_oxonfair = partial(_print_quality, evaluate=_evaluate_oxonfair, methods=["OxonFair"])


def adult():
    _print_fairlab(_load_adult())


def compas():
    _print_fairlab(_load_compas())


def bank():
    _print_fairlab(_load_bank())


def mortgages():
    _print_fairlab(_load_mortgages())


def oxonfair_adult():
    _print_oxonfair(_load_adult())


def oxonfair_compas():
    _print_oxonfair(_load_compas())


def oxonfair_bank():
    _print_oxonfair(_load_bank())


def oxonfair_mortgages():
    _print_oxonfair(_load_mortgages())


def _fit_frontier(experiment):
    """Fit run 0's path, refits without inputs, elimination and alternatives."""
    run = experiment.prepare_run(0)
    preprocessing = run.preprocessing
    data = experiment.table.build_data(run.is_train, preprocessing)
    weights = experiment.plan.scale_weights(data.total_weight)
    grid = PenaltyGrid.from_broadcast([[False], [True]], weights, experiment.plan.gammas[0])
    select_models(data, experiment.build_settings(preprocessing), grid, np.ones(len(grid), bool))


def speed():
    from fairlearn.reductions import DemographicParity, ExponentiatedGradient

    rows = []
    for load_case in (_load_adult, _load_compas, _load_bank, _load_mortgages):
        case = load_case()
        x, y, group = _split_arrays(case, 0)[0]
        reference = ExponentiatedGradient(LogisticRegression(max_iter=1000), DemographicParity())
        reference_time = best_time(partial(reference.fit, x, y, sensitive_features=group), 1)[0]
        experiment = build_experiment(*open_dataset(case.frame, **case.options))
        frontier_time = best_time(partial(_fit_frontier, experiment))[0]
        rows.append([case.name, reference_time, frontier_time, reference_time / frontier_time])
    table(
        "The whole frontier of alternatives against one fit of ExponentiatedGradient",
        ["Data", "Its seconds", "Frontier seconds", "Times as fast"],
        [*rows, ["geometric mean", "", "", geometric_mean(row[3] for row in rows)]],
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with warnings.catch_warnings(action="ignore"):
        main(
            *(adult, compas, bank, mortgages),
            *(oxonfair_adult, oxonfair_compas, oxonfair_bank, oxonfair_mortgages),
            speed,
        )
