"""The finding and the caveat of a classifier run."""

from math import ceil
from typing import Any

from fairlab.classifier.alternatives.frontier import FrontierMethod
from fairlab.classifier.criterion import LONG_NAMES
from fairlab.classifier.report.columns import DIFFERENCE_COLUMNS
from fairlab.classifier.report.summary import MIN_IMPROVEMENT, ReportSummary, format_limits
from fairlab.core.errors import format_count
from fairlab.reporting.numbers import format_metric, format_percent

_TRIVIAL_DESCRIPTIONS = {
    "constant": "the constant one, which gives everyone the same decision",
    "random": "a random choice at the same selection rate",
}


def format_finding(summary: ReportSummary) -> list[str]:
    """Return the sentences of the finding, the most important first."""
    measurements = [_describe_differences(summary), _describe_selection(summary)]
    if summary.experiment.ranking.min_impact_ratio is not None:
        measurements = [_describe_selection(summary)]
    return [
        *_compare_with_trivial(summary),
        *_describe_limit(summary),
        *measurements,
        *_describe_incumbent(summary),
        *_describe_reversals(summary),
        *_describe_probabilities(summary),
        _describe_inputs(summary),
    ]


def format_caveat(summary: ReportSummary) -> str:
    return (
        "These figures compare the named rates between the named groups, on this data. They "
        f"do not show that {summary.experiment.groups.target} is itself free of bias, that no "
        "input stands in for a protected one, or that a model may be used."
    )


def _compare_with_trivial(summary: ReportSummary) -> list[str]:
    """Return a warning if the saved model is no better than one that uses no input."""
    if not summary.has_model:
        return []
    metrics = summary.method_metrics
    method = summary.selected_method
    description = _TRIVIAL_DESCRIPTIONS[summary.trivial_method]
    if summary.trivial_method == "random":
        if metrics[method]["auc_low"] > 0.5:
            return []
        return [
            f"The {method} model is not shown to beat {description}: its {summary.split_name} AUC "
            f"is {_format_estimate(metrics[method], 'auc')}, against 0.5."
        ]
    constant = metrics["constant"]
    if summary.experiment.ranking.has_limit:
        name = "accuracy"
        gains = {method: metrics[method][name] - constant[name]}
        subject = "No model within the limit beats"
        direction_hint = ""
    else:
        name = "objective"
        gains = {m: constant[name] - metrics[m][name] for m in metrics if m != "constant"}
        subject = "No model beats"
        direction_hint = " (lower is better)"
    if gains[method] >= MIN_IMPROVEMENT:
        return []
    best = max(gains, key=gains.__getitem__)
    if gains[best] >= MIN_IMPROVEMENT:
        subject = f"The {method} model does not beat"
        best = method
    return [
        f"{subject} {description}: its {summary.split_name} {name} is {constant[name]:.3f}, "
        f"against {metrics[best][name]:.3f} for {best}{direction_hint}."
    ]


def _describe_limit(summary: ReportSummary) -> list[str]:
    ranking = summary.experiment.ranking
    if not ranking.has_limit:
        return []
    if ranking.min_impact_ratio is None:
        requirement = f"keeps its differences within {ranking.max_difference:g}"
        subject = (
            f"The most accurate model found with differences within {ranking.max_difference:g}"
        )
    else:
        ratio = f"an impact ratio of {ranking.min_impact_ratio:g}"
        requirement = f"reaches {ratio} on the training rows"
        subject = f"The most accurate model found with {ratio} or more"
    met_count = sum(summary.is_limit_met)
    if not summary.has_model:
        others = f" Of the other runs, {met_count} found one." if met_count else ""
        return [
            f"No model found {requirement} and is more accurate than "
            f"{_TRIVIAL_DESCRIPTIONS[summary.trivial_method]}, so none is saved.{others} That "
            "does not show that none exists. frontier.csv lists the models that were found."
        ]
    runs = summary.tables["runs"]
    tested = ""
    if summary.split_name == "test":
        test_count = int(runs.loc[runs["selected"], "meets_limit"].sum())
        tested = f", and on test rows in {test_count} of {len(summary.runs)}"
    return [
        f"{subject} meets that limit on training rows in {met_count} of "
        f"{format_count(len(summary.runs), 'run')}{tested}.{_suggest_ratio(summary)}"
    ]


def _suggest_ratio(summary: ReportSummary) -> str:
    """Return the ratio that would offset a mean shortfall on test rows, if there is one."""
    required = summary.experiment.ranking.min_impact_ratio
    if required is None or summary.split_name != "test" or not all(summary.is_limit_met):
        return ""
    shortfall = required - summary.method_metrics[summary.selected_method]["impact_ratio"]
    if not 0 < shortfall < 1 - required:
        return ""
    suggested = ceil(100 * (required + shortfall)) / 100
    return f" To reach {required:g} on new rows on average, try --min-impact-ratio {suggested:g}."


def _describe_differences(summary: ReportSummary) -> str:
    differences = " and ".join(
        f"the {LONG_NAMES[m]} differs by {_format_change(summary, DIFFERENCE_COLUMNS[m])}"
        for m in summary.measures
    )
    return (
        f"{_describe_scope(summary)}, {differences}. "
        f"Accuracy is {_format_change(summary, 'accuracy')}, all on {_describe_rows(summary)}."
    )


def _describe_selection(summary: ReportSummary) -> str:
    row = summary.method_metrics[summary.selected_method]
    rates = (
        f"{format_percent(row['selection_rate'])} of rows (95% interval "
        f"{format_percent(row['selection_rate_low'])} to "
        f"{format_percent(row['selection_rate_high'])})"
    )
    auc = _format_change(summary, "auc", with_interval=True)
    if summary.is_selected_ambiguous:
        groups = summary.experiment.groups
        return (
            f"The model decides {summary.selected_class} for {rates}, and its AUC is {auc}. That "
            "looks like the adverse decision, which the tables' impact ratios then compare: "
            f"pass --selected {groups.classes[0]!r} for those of the favourable one."
        )
    ratio = _format_change(summary, "impact_ratio", with_interval=True)
    selection = f"model selects ({summary.selected_class}) {rates}"
    if summary.experiment.ranking.min_impact_ratio is None:
        return f"The {selection}. Its AUC is {auc}, and its lowest impact ratio {ratio}."
    return (
        f"{_describe_scope(summary)}, the lowest impact ratio is {ratio} and the AUC {auc}. "
        f"The {selection}, all on {_describe_rows(summary)}."
    )


def _describe_incumbent(summary: ReportSummary) -> list[str]:
    name = summary.experiment.plan.spec.incumbent
    if name is None:
        return []
    frontier = summary.tables["frontier"]
    incumbent = frontier[frontier["method"] == FrontierMethod.INCUMBENT].to_dict("records")[0]
    runs = summary.tables["runs"]
    saved = runs[runs["selected"]].to_dict("records")[0]
    model = "saved" if summary.has_model else summary.selected_method
    return [
        f"On the {summary.split_name} rows of run 0, the incumbent {name} selects "
        f"{format_percent(incumbent['selection_rate'])}, with an AUC of "
        f"{_format_estimate(incumbent, 'auc')} and an impact ratio of "
        f"{_format_estimate(incumbent, 'impact_ratio')}. The {model} model has "
        f"{format_metric(saved['auc'])} and {format_metric(saved['impact_ratio'])} there."
    ]


def _describe_reversals(summary: ReportSummary) -> list[str]:
    if not summary.reversed_inputs:
        return []
    table = summary.tables["coefficients"]
    saved = table[(table["run"] == 0) & (table["method"] == summary.selected_method)]
    coefficients = dict(zip(saved["feature"], saved["coefficient"], strict=True))
    clauses = [
        f"a higher {', '.join(names)} now {verb} it"
        for verb, sign in (("raises", 1), ("lowers", -1))
        if (names := [name for name in summary.reversed_inputs if sign * coefficients[name] > 0])
    ]
    groups = summary.experiment.groups
    return [
        f"The saved model reverses the direction of "
        f"{format_count(len(summary.reversed_inputs), 'input')} on the probability of "
        f"{groups.target} = {groups.classes[1]}: {'; '.join(clauses)}. A reversed input may be "
        "standing in for a group. --keep-signs prevents reversals."
    ]


def _describe_probabilities(summary: ReportSummary) -> list[str]:
    if summary.experiment.table.probabilities is None:
        return []
    return [
        "Groups are known only as probabilities, so every rate by group is a probability-weighted "
        "estimate. Such estimates tend to understate a gap: the true differences may be larger, "
        "and the true impact ratio lower."
    ]


def _describe_inputs(summary: ReportSummary) -> str:
    if not summary.protected_inputs:
        names = " or ".join(each.name for each in summary.experiment.table.layout.protected)
        if summary.experiment.table.probabilities is not None:
            return "The models do not take the group probabilities as inputs."
        return f"The models do not take {names} as an input."
    return (
        f"The models take {' and '.join(summary.protected_inputs)} as an input, so two people "
        "who differ only in that can get different decisions."
    )


def _describe_scope(summary: ReportSummary) -> str:
    groups = summary.experiment.groups
    scope = f"Across the groups of {groups.attribute}"
    if summary.experiment.table.probabilities is not None:
        scope = "Across the estimated groups"
    elif len(groups.labels) == 2:
        scope = (
            f"Between the {groups.attribute} groups {groups.labels[0]!r} and {groups.labels[1]!r}"
        )
    if summary.selected_method == "baseline":
        return f"{scope}, with plain logistic regression"
    return (
        f"{scope}, with the {summary.selected_method} model in place of plain logistic regression"
    )


def _describe_rows(summary: ReportSummary) -> str:
    run_count = summary.method_metrics[summary.selected_method]["runs"]
    if run_count == 1:
        return f"{summary.split_name} rows"
    return f"{summary.split_name} rows, as a mean of {run_count} runs"


def _format_change(summary: ReportSummary, name: str, with_interval: bool = False) -> str:
    """Format the selected method's metric, with the baseline's value in parentheses."""
    row = summary.method_metrics[summary.selected_method]
    remarks = [format_limits(row, name)] if with_interval else []
    if summary.selected_method != "baseline" and "baseline" in summary.method_metrics:
        remarks.append(f"from {format_metric(summary.method_metrics['baseline'][name])}")
    value = format_metric(row[name])
    return f"{value} ({'; '.join(remarks)})" if remarks else value


def _format_estimate(row: Any, name: str) -> str:
    return f"{format_metric(row[name])} ({format_limits(row, name)})"
