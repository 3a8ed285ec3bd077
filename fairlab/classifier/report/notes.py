"""The notes of a classifier run."""

import numpy as np

from fairlab.classifier.criterion import LONG_NAMES, MEASURES, SIGNIFICANCE_LEVEL
from fairlab.classifier.operating_point import RATE_TOLERANCE, compute_positive_rate
from fairlab.classifier.report.summary import ReportSummary
from fairlab.metrics.rates import compute_rate
from fairlab.reporting.numbers import format_percent

_NOTABLE_RATE_INCREASE = 0.15
_REMEDY = (
    "frontier.csv lists the alternatives; a lower objective_weight or a max_difference chooses "
    "among them."
)


def format_notes(summary: ReportSummary) -> list[str]:
    experiment = summary.experiment
    first_run = summary.runs[0]
    notes = experiment.groups.format_notes(
        experiment.ranking.criterion, experiment.plan.spec.min_group_size
    )
    notes += first_run.preprocessing.pooling.format_notes()
    notes += _describe_convergence(summary)
    notes += _describe_ties(summary)
    baseline = first_run.train.methods.get("baseline")
    if (
        "refined" in first_run.selection.rules
        and baseline is not None
        and experiment.ranking.compute_min_accuracy(baseline.counts)
    ):
        notes.append(
            "On the training rows of run 0, the baseline's differences are within what chance "
            f"gives groups of equal rates (Pearson's test, at {SIGNIFICANCE_LEVEL:.0%}). So "
            "the refined model gives up at most one standard error of accuracy to narrow them."
        )
    if summary.has_model and experiment.ranking.min_impact_ratio is None:
        notes += _describe_uniform_decisions(summary) or _describe_leveling_down(summary)
    if summary.split_name != "test":
        notes.append(
            "test_size is 0, so every figure is from the training rows, and is optimistic."
        )
    if (weight := experiment.table.layout.weight) is not None:
        notes.append(experiment.table.weights.describe_weights(weight))
    return notes


def _describe_convergence(summary: ReportSummary) -> list[str]:
    notes = []
    unconverged_count = sum(
        run.unconverged_fold_fits + int((~run.selection.path.solution.converged).sum())
        for run in summary.runs
    )
    if unconverged_count:
        notes.append(
            f"{unconverged_count:,} fits did not converge, and none of them was chosen. "
            "sweep.csv gives the residuals of those on the path. A larger gamma improves "
            "convergence."
        )
    if separated_count := int(summary.tables["sweep"]["separated"].sum()):
        notes.append(
            f"In {separated_count:,} fits at gamma 0 the inputs separate some rows perfectly, so "
            "the coefficients have no finite optimum and their magnitudes are arbitrary. Use a "
            "gamma above 0, and check that no input leaks the target."
        )
    return notes


def _describe_ties(summary: ReportSummary) -> list[str]:
    """Return a note if tied scores keep the selected model from the required selection rate."""
    methods = summary.runs[0].train.methods
    if "random" not in methods:
        return []
    convert_rate = summary.experiment.ranking.operating_point.convert_rate
    counts = methods[summary.selected_method].counts
    actual = convert_rate(float(compute_positive_rate(counts)))
    required = convert_rate(float(compute_positive_rate(methods["random"].counts)))
    tolerance = RATE_TOLERANCE * min(required, 1 - required)
    if abs(actual - required) <= max(tolerance, 1 / counts.sum()):
        return []
    return [
        f"A selection rate of {format_percent(required)} is unreachable, because rows with tied "
        f"scores must get one decision. The {summary.selected_method} model of run 0 selects "
        f"{format_percent(actual)} of its training rows."
    ]


def _describe_uniform_decisions(summary: ReportSummary) -> list[str]:
    totals = summary.runs[0].train.methods[summary.selected_method].counts.sum(axis=(0, 1))
    if summary.trivial_method == "random" or totals.min() >= 0.01 * totals.sum():
        return []
    return [
        f"The {summary.selected_method} model gives {totals.max() / totals.sum():.1%} of its "
        f"training rows the same decision, {summary.experiment.groups.classes[totals.argmax()]}. "
        "A selection_rate prevents that."
    ]


def _describe_leveling_down(summary: ReportSummary) -> list[str]:
    """Return a note for each overall error rate that the selected model raises notably."""
    methods = ("baseline", summary.selected_method)
    runs = [run for run in summary.runs if all(method in run.test.methods for method in methods)]
    if not runs:
        return []
    counts = np.array([[run.test.methods[method].counts for method in methods] for run in runs])
    notes = []
    for measure, name in zip(MEASURES[:2], LONG_NAMES, strict=False):
        before, after = compute_rate(counts.sum(axis=(0, 2)), measure)
        if after - before > _NOTABLE_RATE_INCREASE:
            notes.append(
                f"Over all groups together, the {summary.selected_method} model raises the "
                f"{name} from {before:.3f} to {after:.3f}. {_REMEDY}"
            )
    return notes
