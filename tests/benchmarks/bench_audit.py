"""The audit, against fairlearn's MetricFrame and statsmodels on the same data frame."""

import time
from functools import partial

import pandas as pd
import statsmodels.formula.api as smf
from fairlearn import metrics
from sklearn.metrics import roc_auc_score

import fairlab
from tests.benchmarks.harness import best_time, main, table
from tests.benchmarks.tables import generated

OPTIONS = {"task": "audit", "protected": "group", "prediction": "decision", "tag": "outcome"}


def rates():
    """fairlab also computes intervals and tests; MetricFrame gives the three rates alone."""

    def metric_frame(frame):
        measures = (
            metrics.selection_rate,
            metrics.false_positive_rate,
            metrics.false_negative_rate,
        )
        return metrics.MetricFrame(
            metrics={measure.__name__: measure for measure in measures},
            y_true=frame.outcome,
            y_pred=frame.decision,
            sensitive_features=frame.group,
        ).by_group

    def rows():
        for count, groups in ((10_000, 2), (100_000, 20), (1_000_000, 5)):
            frame = pd.read_csv(generated(count, 5, groups))
            ours, _ = best_time(partial(fairlab.run, OPTIONS, frame))
            theirs, _ = best_time(partial(metric_frame, frame))
            yield count, groups, ours, theirs, theirs / ours

    table("Audit", ["rows", "groups", "fairlab, s", "MetricFrame, s", "times as fast"], rows())


def measure_cpu_time(work, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def auc():
    """Three rates and AUC. fairlab also computes intervals, tests and calibration."""
    frame = pd.read_csv(generated(100_000, 5, 5))
    options = OPTIONS | {"prediction": "amount", "threshold": 1000}

    def run_metric_frames():
        shared = {"y_true": frame.outcome, "sensitive_features": frame.group}
        measures = {
            "selection_rate": metrics.selection_rate,
            "fpr": metrics.false_positive_rate,
            "fnr": metrics.false_negative_rate,
        }
        metrics.MetricFrame(metrics=measures, y_pred=(frame.amount >= 1000) * 1, **shared)
        metrics.MetricFrame(metrics=roc_auc_score, y_pred=frame.amount, **shared)

    ours = measure_cpu_time(partial(fairlab.run, options, frame), 3)
    theirs = measure_cpu_time(run_metric_frames, 2)
    header = ["rows", "fairlab, CPU s", "MetricFrame, CPU s", "times as fast"]
    table("Rates and AUC", header, [(len(frame), ours, theirs, theirs / ours)])


def controls():
    """Ten controls, three of them categorical, with sandwich standard errors."""
    frame = pd.read_csv(generated(1_000_000, 10, 2, 3))
    names = [f"x{index}" for index in range(10)]
    terms = " + ".join(["group", *names])

    def fit_linear():
        return smf.ols(f"amount ~ {terms}", frame).fit(cov_type="HC1").bse

    def fit_logistic():
        return smf.logit(f"outcome ~ {terms}", frame).fit(disp=0, cov_type="HC0").bse

    def iterate_rows():
        for prediction, fit_model in (("amount", fit_linear), ("outcome", fit_logistic)):
            options = {"task": "audit", "protected": "group", "prediction": prediction}
            ours = measure_cpu_time(partial(fairlab.run, options | {"control": names}, frame), 2)
            theirs = measure_cpu_time(fit_model)
            yield prediction, ours, theirs, theirs / ours

    header = ["outcome", "fairlab, CPU s", "statsmodels, CPU s", "times as fast"]
    table("Controlled audit of a million rows", header, iterate_rows())


if __name__ == "__main__":
    main(rates, auc, controls)
