"""The classifier beside fairlearn and OxonFair: python -m tests.benchmarks.bench_classifier_rivals

All methods get the same standardised inputs and the same 20 splits, and aim at equal false
positive and false negative rates. fairlab decides at a threshold of 0.5, as the others do.
Tune on splits numbered from 100, never on these.
"""

import logging
import warnings
from functools import partial

import numpy as np
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import EqualizedOdds, ExponentiatedGradient
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from fairlab.classifier.estimator import FairLogisticRegression
from tests.benchmarks.classifier_cases import (
    get_arrays,
    load_published_experiment,
    load_small_cases,
)
from tests.benchmarks.harness import best_time, geometric_mean, main, table

SPLITS = 20
PUBLISHED_CASES = ("compas", "adult", "default")


def _iterate_cases(names=PUBLISHED_CASES):
    """Each row of the comparison: its name, whether the group is an input, and its splits."""
    for name in names:
        experiment = load_published_experiment(name)
        x, y, group = get_arrays(experiment)
        layout = experiment.table.layout
        test_size = experiment.plan.spec.test_size
        yield name, True, partial(_split_and_scale, x, y, group, test_size)
        x = np.delete(x, layout.columns.index(layout.protected[0].name), axis=1)
        splits = partial(_split_and_scale, x, y, group, test_size)
        yield f"{name}, protected not an input", False, splits


def _iterate_small_cases():
    for name, arrays in load_small_cases().items():
        yield name, name == "student", partial(_split_and_scale, *arrays, 0.3)


def _split_and_scale(x, y, group, share, seed):
    train, test = train_test_split(np.arange(len(y)), test_size=share, random_state=seed)
    x = StandardScaler().fit(x[train]).transform(x)
    return [(x[rows], y[rows], group[rows]) for rows in (train, test)]


def _build_logistic_regression():
    return LogisticRegression(max_iter=1000)


def _fit_fairlab(x, y, group, **parameters):
    model = FairLogisticRegression(threshold=0.5, **parameters).fit(x, y, sensitive_features=group)
    return lambda x, group: model.predict(x)


def _fit_exponentiated_gradient(x, y, group):
    model = ExponentiatedGradient(_build_logistic_regression(), EqualizedOdds()).fit(
        x, y, sensitive_features=group
    )
    return lambda x, group: model.predict(x, random_state=0)


def _fit_threshold_optimizer(x, y, group):
    model = ThresholdOptimizer(
        estimator=_build_logistic_regression(),
        constraints="equalized_odds",
        predict_method="predict_proba",
    ).fit(x, y, sensitive_features=group)
    return lambda x, group: model.predict(x, sensitive_features=group, random_state=0)


def _fit_oxonfair(x, y, group, infer):
    """From its frontier of accuracy and equalized odds, the point of least real objective.

    Where the group is not an input, OxonFair infers it from the inputs.
    """
    from oxonfair import DataDict, FairPredictor, group_metrics

    inferred = _build_logistic_regression().fit(x, group).predict_proba if infer else False
    data = DataDict(y, x, group)
    model = FairPredictor(_build_logistic_regression().fit(x, y), data, inferred_groups=inferred)
    model.fit(group_metrics.accuracy, group_metrics.equalized_odds, 0.02)
    accuracy, mean_difference = model.frontier[0]
    model.offset = model.frontier[1][..., np.argmin(2 * mean_difference - accuracy)]
    return lambda x, group: model.predict(DataDict(np.zeros(len(x)), x, group))


def _fit_constant(x, y, group):
    return lambda x, group: np.full(len(x), y.mean() > 0.5)


def _mean_objective(method, splits):
    total = 0.0
    for seed in range(SPLITS):
        train, (x, y, group) = splits(seed)
        is_error = method(*train)(x, group) != y
        rates = [[is_error[(y == t) & (group == g)].mean() for g in (0, 1)] for t in (0, 1)]
        total += is_error.mean() + np.abs(np.diff(rates)).sum()
    return total / SPLITS


def _print_quality(cases):
    def iterate_rows():
        for name, protected_input, splits in cases:
            methods = [
                _fit_fairlab,
                partial(_fit_fairlab, refine=False),
                _fit_exponentiated_gradient,
                _fit_threshold_optimizer if protected_input else None,
                partial(_fit_oxonfair, infer=not protected_input),
                _fit_constant,
            ]
            means = [_mean_objective(m, splits) if m else np.nan for m in methods]
            cells = ["needs it" if np.isnan(mean) else f"{mean:.4f}" for mean in means]
            yield name, *cells, f"{np.nanmin(means[2:4]) - means[0]:+.4f}"

    names = ["fairlab", "Unrefined", "ExponentiatedGradient", "ThresholdOptimizer", "OxonFair"]
    table(
        f"Test error + FPR difference + FNR difference, mean of {SPLITS} splits; lower is better",
        ["Data", *names, "Constant", "Lead over fairlearn"],
        iterate_rows(),
    )


def quality_compas():
    _print_quality(_iterate_cases(["compas"]))


def quality_adult():
    _print_quality(_iterate_cases(["adult"]))


def quality_default():
    _print_quality(_iterate_cases(["default"]))


def quality_small():
    _print_quality(_iterate_small_cases())


def _simulate_split(rows, spread, seed):
    """Training rows, and so many new ones that they give a model's true objective.

    Of 12 normal inputs, the first is higher in one group and has `spread` times its deviation.
    """

    def draw_rows(count, seed):
        rng = np.random.default_rng([count, seed])
        x, group = rng.normal(size=(count, 12)), rng.integers(2, size=count)
        x[:, 0] = x[:, 0] * spread**group + 0.6 * (group - 0.5)
        return x, (x[:, :2].sum(axis=1) + rng.logistic(size=count) > 1).astype(int), group

    return draw_rows(rows, seed), draw_rows(100_000, 0)


def refinement():
    """Normal inputs suit the penalties, so this shows what refinement costs by fitting noise."""
    methods = (partial(_fit_fairlab, strength=0), partial(_fit_fairlab, refine=False), _fit_fairlab)

    def row(spread, rows):
        means = (_mean_objective(m, partial(_simulate_split, rows, spread)) for m in methods)
        return spread, rows, *(f"{mean:.4f}" for mean in means)

    table(
        f"The true objective on simulated data, mean of {SPLITS} samples",
        ["Ratio of spreads", "Rows", "Baseline", "Unrefined", "Selected"],
        (row(spread, rows) for spread in (1, 2) for rows in (1_000, 10_000)),
    )


def speed():
    methods = (_fit_exponentiated_gradient, partial(_fit_fairlab, strength=0.05), _fit_fairlab)
    rows = []
    for name, _, splits in _iterate_cases():
        times = [[best_time(partial(m, *splits(s)[0]))[0] for m in methods] for s in range(3)]
        reference_ms, one, whole = 1000 * np.mean(times, axis=0)
        rows.append(
            [
                name,
                reference_ms,
                one,
                whole,
                reference_ms / one,
                reference_ms / whole,
            ]
        )
    means = [geometric_mean(row[column] for row in rows) for column in (4, 5)]
    table(
        "One fit, and the whole frontier with refinement, against one of ExponentiatedGradient",
        ["Data", "Its ms", "One fit ms", "Frontier ms", "× one fit", "× frontier"],
        [*rows, ["geometric mean", "", "", "", *means]],
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with warnings.catch_warnings(action="ignore"):
        main(quality_compas, quality_adult, quality_default, quality_small, refinement, speed)
