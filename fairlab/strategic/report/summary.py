"""The text of the report: finding, caveat and notes."""

from collections.abc import Iterator
from math import isinf

from fairlab.core.errors import format_count, format_list
from fairlab.reporting.numbers import format_percent
from fairlab.stats.grouping import list_groupings
from fairlab.stats.support import MIN_SUPPORT
from fairlab.strategic.analysis.collinearity import find_collinear_inputs
from fairlab.strategic.analysis.results import COST_FACTORS, SAVED_MODEL, StrategicAnalysis
from fairlab.strategic.game.market import MarketAssumptions
from fairlab.strategic.inputs.portfolio import MAX_GROUP_COUNT
from fairlab.strategic.report.formatting import ReportFormatter

_MAX_SURCHARGE_DEVIATIONS = 10.0


def format_finding(analysis: StrategicAnalysis) -> list[str]:
    """Return the sentences that state the loss from misreporting, and who bears it."""
    formatter = ReportFormatter(analysis)
    market = analysis.market
    quote = formatter.terms.quote
    vanilla = analysis.outcomes["vanilla"]
    truthful_error = formatter.format_error(vanilla.deviance_truthful)
    baseline = "given (vanilla) model" if analysis.has_tariff else "ordinary (vanilla) model"
    negative_quotes = list(_describe_negative_quotes(analysis, formatter))
    saved = ", saved in model.json," if analysis.saves_model else ""
    if reason := _explain_no_misreporting(analysis):
        return [
            f"Nobody misreports, since {reason}. The {baseline} has a {formatter.error_name} of "
            f"{truthful_error} on {formatter.evaluation_rows}.",
            f"The {SAVED_MODEL} model{saved} gives the same {quote}s.",
            *negative_quotes,
        ]
    share = "all" if market.share == 1 else f"{format_percent(market.share)} of"
    if isinf(vanilla.deviance_strategic):
        effect = (
            f"they can move the {baseline}'s {quote} without limit, so its "
            f"{formatter.error_name}, {truthful_error} on true inputs, has no limit either"
        )
    else:
        effect = (
            f"the {baseline}'s mean {quote} {'falls' if market.sign > 0 else 'rises'} by "
            f"{formatter.format_amount(vanilla.revenue_lost)}"
        )
        if analysis.layout.exposure:
            effect += f" {formatter.amount_basis}"
        if analysis.is_log_link:
            effect += f", or about {format_percent(vanilla.revenue_lost / analysis.mean_quote)}"
        effect += (
            f", and its {formatter.error_name} on {formatter.evaluation_rows} goes from "
            f"{truthful_error} to {formatter.format_error(vanilla.deviance_strategic)}"
        )
    warnings = list(_describe_excessive_surcharge(analysis, formatter))
    if not (warnings or negative_quotes or analysis.has_tariff):
        saved = ", saved in model.json as the one to deploy,"
    return [
        *warnings,
        f"If {share} customers misreport where it pays, at the assumed costs, {effect}.",
        f"The {SAVED_MODEL} model{saved} has {'a deviance' if analysis.is_log_link else 'an error'}"
        f" of {formatter.format_error(analysis.outcomes[SAVED_MODEL].deviance_strategic)}"
        f"{_describe_surcharge(analysis, formatter)}.",
        *negative_quotes,
        *_describe_best_verification(analysis, formatter),
    ]


def _describe_excessive_surcharge(
    analysis: StrategicAnalysis, formatter: ReportFormatter
) -> Iterator[str]:
    """Yield a warning if the surcharge exceeds a typical quote, or many times their spread."""
    surcharge = analysis.outcomes[SAVED_MODEL].honest_extra
    if surcharge <= min(analysis.rms_quote, _MAX_SURCHARGE_DEVIATIONS * analysis.amount_scale):
        return
    cause = (
        "At the assumed costs, customers can misreport by far more than the inputs really vary. "
        "Check the costs, set a min and a max for each input, or lower --share."
    )
    if indices := find_collinear_inputs(analysis.fits.population, analysis.market):
        losses = {entry.term_index: entry.revenue_lost for entry in analysis.misreports["vanilla"]}
        if sum(losses[index] for index in indices) >= sum(losses.values()) / 2:
            cause = (
                f"The inputs {format_list(analysis.layout.terms[i].name for i in indices)} are "
                "nearly collinear, so they get large coefficients that cancel on true inputs but "
                "not on misreported ones. Leave one of them out with --drop, or list them under "
                "--verified."
            )
    quote = formatter.terms.quote
    yield (
        f"Do not deploy the {SAVED_MODEL} model: it moves a truthful customer's {quote} by "
        f"{formatter.format_amount(surcharge)}, where the mean {quote} is "
        f"{formatter.format_amount(analysis.mean_quote)}. {cause}"
    )


def _describe_negative_quotes(
    analysis: StrategicAnalysis, formatter: ReportFormatter
) -> Iterator[str]:
    counts = analysis.negative_quotes
    if counts is None or not (counts.truthful_count or counts.reported_count):
        return
    assert analysis.layout.target is not None
    rows = f"{counts.row_count:,} {'sampled rows' if counts.is_sample else 'rows'}"
    text = (
        f"{analysis.layout.target.name!r} is never negative, but the {SAVED_MODEL} model's "
        f"{formatter.terms.quote} is below zero in {counts.truthful_count:,} of {rows}"
    )
    if counts.reported_count != counts.truthful_count:
        text += f" on true inputs, and in {counts.reported_count:,} if they are misreported"
    if analysis.has_tariff:
        yield f"{text}."
    elif analysis.market.sign > 0:
        yield f"{text}. Use --family {counts.family}, whose quotes are positive."
    else:
        yield f"{text}. --family {counts.family} is always positive, but needs --prize low."


def _explain_no_misreporting(analysis: StrategicAnalysis) -> str:
    """Return why no customer misreports, or an empty string if some do."""
    if analysis.market.share == 0:
        return "share is 0"
    if not analysis.market.inputs:
        return "every input counts as verified"
    is_misreported = any(entry.share for entry in analysis.misreports["vanilla"])
    is_unchanged = analysis.outcomes[SAVED_MODEL].regret <= 1e-18 * analysis.amount_scale**2
    return "at the assumed costs it does not pay" if is_unchanged and not is_misreported else ""


def _describe_surcharge(analysis: StrategicAnalysis, formatter: ReportFormatter) -> str:
    surcharge = analysis.outcomes[SAVED_MODEL].honest_extra
    mean_square_change = analysis.evaluate_saved_model(MarketAssumptions()).regret
    rms_change = f"{formatter.format_rms(mean_square_change)} (root mean square)"
    if not any(entry.share for entry in analysis.misreports[SAVED_MODEL]):
        return (
            f", and nobody gains by misreporting to it; its {formatter.terms.quote}s differ from "
            f"the ordinary ones by {rms_change}"
        )
    verb = "pays" if analysis.market.sign > 0 else "scores"
    direction = "more" if (surcharge >= 0) == (analysis.market.sign > 0) else "less"
    amount = formatter.format_amount(abs(surcharge))
    text = f"; a truthful customer {verb} {amount} {direction} under it, on average"
    if mean_square_change > 2 * surcharge**2:  # increases and decreases cancel in the mean
        text += f", though individual {formatter.terms.quote}s change by {rms_change}"
    return text


def _describe_best_verification(
    analysis: StrategicAnalysis, formatter: ReportFormatter
) -> Iterator[str]:
    effects = analysis.verification_effects
    best = min(
        (e for e in effects if e.model_name == "vanilla"), key=lambda e: e.after.revenue_lost
    )
    name = analysis.layout.terms[best.term_index].name
    before = best.before.revenue_lost
    after = best.after.revenue_lost
    if isinf(after):
        best = min(
            (e for e in effects if e.model_name == SAVED_MODEL),
            key=lambda e: e.after.deviance_strategic,
        )
        yield (
            f"Verifying one input cannot limit the {formatter.baseline}'s loss. "
            f"The {SAVED_MODEL} model "
            f"gains most from verifying {analysis.layout.terms[best.term_index].name!r}, after "
            f"which its error is {formatter.format_error(best.after.deviance_strategic)}."
        )
    elif isinf(before):
        yield (
            f"Verifying {name!r} would limit the {formatter.baseline}'s loss to "
            f"{formatter.format_amount(after)}."
        )
    elif after < before:
        yield (
            f"Verifying {name!r} would recover the most: {formatter.format_amount(before - after)} "
            f"{formatter.amount_basis}, or {format_percent(1 - after / before)} of the "
            f"{formatter.baseline}'s loss."
        )


def format_caveat(analysis: StrategicAnalysis) -> str:
    """Return the statement of how far the result depends on the assumed costs."""
    format_error = ReportFormatter(analysis).format_error
    losses = {
        factor: outcome.deviance_strategic
        for factor, outcome in analysis.sensitivity[SAVED_MODEL].items()
    }
    text = (
        "The costs and the share who misreport are assumptions, not estimates, and the rows are "
        "taken to be truthful."
    )
    # The optimum often lies on the boundary at which misreporting becomes profitable.
    perturbed_loss = analysis.evaluate_saved_model(
        analysis.market.scale_costs(0.999)
    ).deviance_strategic
    if isinf(losses[COST_FACTORS[0]]):
        min_factor = min(factor for factor in COST_FACTORS if not isinf(losses[factor]))
        comparison = "any lower than" if isinf(perturbed_loss) else f"below {min_factor:.2g} times"
        return (
            f"{text} If the true costs are {comparison} those assumed, the {SAVED_MODEL} model's "
            "error can have no limit: fit with the lowest plausible costs, or give each input a "
            "min and a max."
        )
    if perturbed_loss > 1.02 * losses[1] + 1e-4 * analysis.amount_scale**2:
        text += (
            f" Misreporting only just fails to pay under the {SAVED_MODEL} model: at costs 0.1% "
            f"lower its error is {format_error(perturbed_loss)}, so fit with the lowest plausible "
            "costs."
        )
    if losses[COST_FACTORS[0]] == losses[COST_FACTORS[-1]]:
        return text
    return (
        f"{text} At a quarter of the assumed costs the {SAVED_MODEL} model's error is "
        f"{format_error(losses[COST_FACTORS[0]])}, and at four times them "
        f"{format_error(losses[COST_FACTORS[-1]])}."
    )


def _describe_reversed_signs(analysis: StrategicAnalysis) -> Iterator[str]:
    if (model := analysis.reversed_signs) is None:
        return
    products = model.coefficients * analysis.models["vanilla"].coefficients
    names = [
        analysis.layout.terms[numeric.term_index].name
        for numeric in analysis.market.numeric_inputs
        if products[numeric.column] < 0
    ]
    errors = [
        ReportFormatter(analysis).format_error(outcome.deviance_strategic)
        for outcome in analysis.compute_outcomes(
            [model, analysis.models[SAVED_MODEL]], analysis.fits.population
        )
    ]
    yield (
        f"A model that reverses the sign of {format_list(names)} would do better: an error of "
        f"{errors[0]} on the training rows, against {errors[1]}. It is not saved: it works by "
        "driving customers to a bound, and ranks truthful ones backwards in those inputs."
    )


def format_notes(analysis: StrategicAnalysis) -> Iterator[str]:
    """Yield the notes on the inputs, the fit and the protected groups."""
    layout = analysis.layout
    train = analysis.portfolio.train
    configured = {
        layout.get_term_index(name, "manipulation") for name in analysis.spec.manipulation
    }
    if verified := [t.name for i, t in enumerate(layout.terms) if t.levels and i not in configured]:
        yield (
            f"Categorical inputs count as verified: {format_list(verified)}. To let one be "
            "misreported, give it a switch_cost under manipulation."
        )
    yield from analysis.portfolio.pooling.format_notes()
    yield from analysis.fit_notes
    if not analysis.has_target:
        yield (
            "No target is named, so errors are measured against the given model's quotes on true "
            "inputs. To measure them against outcomes, pass --target."
        )
    if not analysis.saves_model:
        yield (
            "The given model has functions, bins or interactions of verified inputs. Each counts "
            "as one verified term, and no model.json is saved."
        )

    if not analysis.fits.robust.proved_optimal:
        measure = "Against the given model's quotes on" if analysis.has_tariff else "On"
        yield (
            f"The {SAVED_MODEL} model comes from a local search. {measure} the training rows it "
            "is no worse than the other three, but a better one may exist."
        )
    yield from _describe_reversed_signs(analysis)
    vanilla = analysis.outcomes["vanilla"]
    if analysis.is_log_link and vanilla.deviance_strategic < vanilla.deviance_truthful:
        yield (
            "Misreporting lowers vanilla's deviance on these rows. That can be sampling noise, or "
            "mean that its quotes are too high or too spread out for them. The revenue lost does "
            "not depend on the noise in the target."
        )
    parameter_count = train.column_count - sum(term.levels is not None for term in layout.terms) + 1
    if train.moments.rows <= parameter_count:
        yield (
            f"There are {format_count(train.moments.rows, 'training row')} for {parameter_count:,} "
            "coefficients, too few to determine them. Supply more rows, or drop inputs."
        )
    losses = {name: outcome.deviance_strategic for name, outcome in analysis.outcomes.items()}
    best = min(losses, key=losses.__getitem__)
    if (
        losses[best] < 0.99 * losses[SAVED_MODEL] - 1e-9 * analysis.amount_scale**2
        and not analysis.has_tariff
    ):
        format_error = ReportFormatter(analysis).format_error
        yield (
            f"On the held-out rows {best} has a lower error than {SAVED_MODEL}: "
            f"{format_error(losses[best])} against {format_error(losses[SAVED_MODEL])}. "
            "The saved model is chosen on the training rows alone."
        )

    if count := analysis.portfolio.small_group_count:
        yield (
            f"Not shown: {format_count(count, 'protected group')} of fewer than "
            f"{MIN_SUPPORT} people."
        )
    if any(grouping.size > MAX_GROUP_COUNT for grouping in list_groupings(layout)):
        yield (
            f"The protected columns have more than {MAX_GROUP_COUNT:,} combinations, so they "
            "are reported one at a time only."
        )
