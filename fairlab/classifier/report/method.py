"""The method section of a classifier's report."""

from fairlab.classifier.criterion import SHORT_NAMES
from fairlab.classifier.folds import FOLD_COUNT
from fairlab.classifier.operating_point import CutoffType
from fairlab.classifier.report.columns import DIFFERENCE_COLUMNS
from fairlab.classifier.report.summary import ReportSummary
from fairlab.classifier.search import MIN_AUC_SHARE
from fairlab.core.errors import format_count
from fairlab.reporting.numbers import format_metric, format_percent, format_weight


def format_method(summary: ReportSummary) -> list[str]:
    """Return the paragraphs of the method section."""
    groups = summary.experiment.groups
    first_run = summary.runs[0]
    paragraphs = [
        f"Each model is a logistic regression for {groups.target} = {groups.classes[1]}. The "
        "baseline has no penalty; abs and squared add a weight times the absolute or squared "
        "differences between the groups' mean scores (Bechavod and Ligett, 2017). The constant "
        "model gives every row the training share of positives as its probability.",
        _describe_cutoff(summary),
        _describe_sweep(summary),
    ]
    if "refined" in summary.method_metrics:
        paragraphs.append(
            "The refined model is the best of the path, improved locally on a smoothed "
            "objective, again on training rows only. It is not known to be the best linear "
            "rule. Its scores are then rescaled to probabilities, which changes no decision."
        )
    if first_run.frontier:
        paragraphs.append(
            "An alternative minimises log loss while a smoothed impact ratio stays above a target, "
            "which is corrected until the real training ratio reaches it. The search is local, so "
            "a better alternative may exist. Backward elimination drops, at each step, the input "
            "with the best gain in training ratio for the AUC lost, and refits."
        )
    if first_run.selection.validation_costs:
        count = sum(
            run.selection.selected_method == summary.selected_method for run in summary.runs
        )
        paragraphs.append(
            f"Each run selects its method by fitting all of them again on {FOLD_COUNT} folds of "
            "its training rows, and comparing objectives on the held-out and the training rows. "
            "That gave "
            f"{summary.selected_method} in {count} of {format_count(len(summary.runs), 'run')}."
        )
    if summary.experiment.plan.spec.keep_signs:
        paragraphs.append(
            "Each numeric input keeps the sign of its baseline coefficient, or gets 0. The "
            "refits without inputs are not constrained."
        )
    if summary.has_model:
        paragraphs.append(_describe_saved_model(summary))
    return paragraphs


def _describe_cutoff(summary: ReportSummary) -> str:
    ranking = summary.experiment.ranking
    operating_point = ranking.operating_point
    match operating_point.cutoff_type:
        case CutoffType.PUBLISHED:
            return "The penalised models decide positive above a probability of 0.5."
        case CutoffType.THRESHOLD:
            threshold = operating_point.threshold
            return (
                f"Every model decides positive above a probability of {threshold:g}. In the "
                f"objective's error, a false positive counts {2 * threshold:g} and a false "
                f"negative {2 - 2 * threshold:g}, the costs that this threshold implies."
            )
        case CutoffType.SELECTION_RATE:
            share = format_percent(operating_point.value)
        case CutoffType.BASE_RATE:
            share = "that class's own share"
    text = (
        f"Each model's cutoff is set so that it selects ({summary.selected_class}) {share} of the "
        "training rows. The random row is the expected result of selecting as many by chance."
    )
    if ranking.has_limit:
        return text
    return (
        f"{text} A random choice has no differences, so a model is eligible only if it keeps "
        f"{MIN_AUC_SHARE:.0%} of the baseline's training AUC above 0.5."
    )


def _describe_sweep(summary: ReportSummary) -> str:
    plan = summary.experiment.plan
    first_run = summary.runs[0]
    weights = first_run.grid.weight[first_run.is_selectable]
    ridge = "the columns as given" if plan.has_unscaled_ridge else "standardised inputs"
    gamma = f"gamma is {plan.gammas[0]:g}"
    if plan.fold_count:
        metric = "the objective" if plan.has_explicit_gamma else "the baseline's log loss"
        gamma = (
            f"gamma is chosen among {len(plan.gammas)} values from {plan.gammas[0]:g} to "
            f"{plan.gammas[-1]:g} by {metric} on {plan.fold_count} validation splits"
        )
    ranking_text = "the lowest objective"
    if summary.experiment.ranking.has_limit:
        ranking_text = "the best accuracy within the limit"
    stratification = ", stratified by group and class" if plan.is_stratified else ""
    return (
        f"Each run splits the rows at random{stratification}: "
        f"{first_run.train_row_count:,} to train on and {first_run.test_row_count:,} to test "
        f"on. There are {len(weights) // 2} weights, from {format_weight(weights.min())} to "
        f"{format_weight(weights.max())}. The ridge is on {ridge}, and its {gamma}. Each "
        f"penalty takes the weight with {ranking_text} on the training rows. Test rows are not "
        "used for selection."
    )


def _describe_saved_model(summary: ReportSummary) -> str:
    runs = summary.tables["runs"]
    row = runs[runs["selected"]].iloc[0]
    differences = ", ".join(
        f"{SHORT_NAMES[m]} difference {format_metric(row[DIFFERENCE_COLUMNS[m]])}"
        for m in summary.measures
    )
    return (
        f"model.json holds the {summary.selected_method} model of run 0. Its own figures on that "
        f"run's {summary.split_name} rows: accuracy {row['accuracy']:.3f}, AUC {row['auc']:.3f}, "
        f"impact ratio {format_metric(row['impact_ratio'])}, {differences}."
    )
