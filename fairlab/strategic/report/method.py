"""The paragraphs of the report's method section."""

from collections.abc import Iterator
from math import isinf

from fairlab.core.errors import format_count
from fairlab.reporting.numbers import format_number, format_percent
from fairlab.strategic.analysis.input_impact import MAX_REFIT_COUNT
from fairlab.strategic.analysis.results import SAVED_MODEL, StrategicAnalysis
from fairlab.strategic.fitting.log_models import LogLinkFits
from fairlab.strategic.report.formatting import ReportFormatter


def format_method(analysis: StrategicAnalysis) -> list[str]:
    """Return the paragraphs of the report's method section."""
    return [
        _describe_assumptions(analysis),
        _describe_models(analysis),
        *_describe_gradient_descent(analysis),
        _describe_retraining(analysis),
    ]


def _describe_assumptions(analysis: StrategicAnalysis) -> str:
    cost = "‖k ∘ (z − x)‖" if analysis.market.is_euclidean else "Σ k (z − x)²"
    objective = "their quote" if analysis.market.sign > 0 else "minus their score"
    if analysis.spec.unit_cost is None:
        scale = "vanilla quotes" if analysis.is_log_link or analysis.has_tariff else "target"
        default_cost = (
            f"a change of one standard deviation costs {analysis.spec.cost_scale:g} times the "
            f"standard deviation of the {scale}"
        )
    else:
        default_cost = f"k is {analysis.spec.unit_cost:g} in the input's own units"
    text = (
        f"Of the customers, {format_percent(analysis.market.share)} know the model and report the "
        f"inputs z that minimise {objective} plus the cost {cost}, where x is the truth, plus the "
        "cost of each category that they switch. The rest report truthfully. Unless an input has "
        f"its own cost, {default_cost}. Figures are exact averages over who misreports, not "
        "simulations."
    )
    if analysis.is_log_link:
        text += " The quote is exp(w·z + b), and the best response is given by Lambert's W."
    if exposure := analysis.layout.exposure:
        text += f" Quotes and costs are per unit of {exposure!r}, and means are weighted by it."
    return text


def _describe_models(analysis: StrategicAnalysis) -> str:
    rows = format_count(analysis.portfolio.train.moments.rows, "training row")
    status = (
        "is the global optimum"
        if analysis.fits.robust.proved_optimal
        else "comes from a local search"
    )
    fits = analysis.fits
    estimator = "least squares"
    recovered = "adds the expected misreport back before it applies that model"
    if isinstance(fits, LogLinkFits):
        estimator = f"the {fits.family.name} maximum-likelihood fit"
        recovered = "raises its intercept until misreporting leaves the mean quote unchanged"
    text = f"Four models are fitted to the {rows}. vanilla is {estimator} on true inputs."
    if analysis.has_tariff:
        text = (
            f"vanilla is the given model. Three more are fitted to its quotes on the {rows}, "
            "not to a target."
        )
    text += (
        f" recovered {recovered}. robust minimises the error on the inputs that customers would "
        f"report to it, and {status}. incentive_compatible is {estimator} among models that give "
        "nobody a reason to misreport. In the CSV files, regret is the mean squared difference "
        "from vanilla's result on true inputs."
    )
    if len(analysis.market.inputs) > MAX_REFIT_COUNT:
        text += (
            f" The robust model is refitted for the {MAX_REFIT_COUNT} inputs whose verification "
            "recovers the most."
        )
    return text


def _describe_gradient_descent(analysis: StrategicAnalysis) -> Iterator[str]:
    if not analysis.loss_curves:
        return
    clauses = []
    for curve in analysis.loss_curves:
        steps = format_count(len(curve.losses) - 1, "step")
        excess = (curve.losses[-1] - curve.optimum) / analysis.fits.population.target_variance
        if curve.converged:
            clauses.append(f"on the {curve.name} loss reaches the optimum in {steps}")
        else:
            clauses.append(
                f"on the {curve.name} loss is still above the optimum after {steps}, by "
                f"{format_percent(excess)} of the target's variance"
            )
    yield f"Gradient descent {'; '.join(clauses)}. The fitted models do not depend on it."
    if analysis.convexity_excess:
        condition = "b ≤ y − Σ k x² / 2" if analysis.market.sign > 0 else "b ≥ y + Σ k x² / 2"
        yield (
            "Chen, Wang, Zhang and Fu (2023) prove the strategic loss convex in the coefficients "
            f"if {condition} in every row. At the optimum here, the average row misses that bound "
            f"by {format_number(analysis.convexity_excess)}. No fitted model relies on it."
        )


def _describe_retraining(analysis: StrategicAnalysis) -> str:
    format_error = ReportFormatter(analysis).format_error
    history = analysis.retraining_histories["vanilla"]
    final_loss = analysis.retraining_outcomes["vanilla"][-1].deviance_strategic
    outcomes = "their quotes on true inputs" if analysis.has_tariff else "real outcomes"
    text = (
        "In each round the insurer publishes a model, customers respond, and it refits on their "
        f"reports and {outcomes}. From vanilla, "
    )
    if isinf(final_loss):
        return f"{text}this stops in round {len(history.models) - 1}, as reports have no limit."
    state = "has settled at" if history.converged else "is still changing, at"
    return (
        f"{text}after {format_count(analysis.spec.rounds, 'round')} it {state} an error of "
        f"{format_error(final_loss)}, against "
        f"{format_error(analysis.outcomes[SAVED_MODEL].deviance_strategic)} for the "
        f"{SAVED_MODEL} model."
    )
