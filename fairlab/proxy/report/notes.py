"""The proxy job's caveat, notes and method text."""

from collections.abc import Iterator

from fairlab.core.errors import format_count, format_list
from fairlab.glm.links import Link
from fairlab.models.additive import TermKind
from fairlab.proxy.explanation import list_leading_cases
from fairlab.proxy.report.csv_tables import has_coefficients
from fairlab.proxy.report.formatting import format_subject
from fairlab.proxy.report.summary import describe_encodings
from fairlab.proxy_analysis.default_model import DefaultFit
from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.proxy_analysis.thresholds import DEFAULT_EPSILON
from fairlab.proxy_analysis.verdicts import UndecidedReason, VerdictReview
from fairlab.proxy_search.chance import SIGNIFICANCE_LEVEL
from fairlab.stats.support import MIN_SUPPORT

CAVEAT = (
    "This measures linear association between sums of the model's terms and the attribute, in "
    "these rows. It does not show intent, harm or a lack of business need, and it does not cover "
    "other kinds of dependence."
)
_SCORE_SCALES = {Link.LOG: "the logarithm of the prediction", Link.LOGIT: "the log odds"}


def format_notes(inputs: ProxyInputs, review: VerdictReview) -> Iterator[str]:
    search_result = review.search_result
    if all(case.verdict != "undecided" for case in list_leading_cases(inputs, search_result.cases)):
        yield from describe_encodings(review)  # otherwise they are part of the finding
    if inputs.suppressed_attributes:
        yield f"Figures are suppressed for groups of fewer than {MIN_SUPPORT} people."
    if has_coefficients(inputs) and inputs.suppressed_columns.any():
        yield (
            f"Coefficients that rest on fewer than {MIN_SUPPORT} rows are blank in "
            "coefficients.csv. The search used them."
        )
    for verdict, prefix in (("proxy", "Proxies were found"), ("undecided", "It is undecided")):
        indices = (case.attribute for case in search_result.cases if case.verdict == verdict)
        names = [format_subject(inputs.attributes[index]) for index in dict.fromkeys(indices)]
        if len(names) > 1:
            yield f"{prefix} for each of {format_list(names, 12)}."
    if any(case.reported_component.influence > 1.0005 for case in search_result.cases):
        yield (
            "An influence above 1 means that the component varies more than the whole model "
            "does: the remaining terms cancel part of it."
        )
    if inputs.fit is not None:
        yield from _describe_fit(inputs, inputs.fit)
    elif inputs.link is Link.IDENTITY and inputs.model is not None and not inputs.model.info.link:
        yield (
            "The model examined is the sum of the terms given. If that is a logarithm or log odds, "
            "pass --family for the group means in the target's units; the verdict is the same."
        )
    if inactive_inputs := inputs.get_names(~inputs.terms.active):
        yield (
            f"Constant or with a coefficient of 0, and so in no component: "
            f"{format_list(inactive_inputs)}."
        )
    if search_result.timed_out:
        yield (
            f"The time limit of {inputs.spec.time_limit:g} s cut some searches short. Their bounds "
            "hold, but may differ between runs. Raise --time-limit to narrow them."
        )
    elif inputs.spec.method == "approx" and UndecidedReason.BOUNDS in review.reasons.values():
        yield "The approximate method leaves wide bounds. Pass --method exact to narrow them."
    elif (
        inputs.spec.method == "exact"
        and inputs.spec.has_work_budget
        and not all(case.reported_component.optimal for case in search_result.cases)
    ):
        yield "Some bounds are not tight. To narrow them, pass --time-limit with a time in seconds."


def _describe_fit(inputs: ProxyInputs, fit: DefaultFit) -> Iterator[str]:
    target = inputs.layout.target
    assert target is not None
    subject = repr(target.name)
    if target.labels:
        subject += f" as 0/1, with {target.labels[1]!r} as 1"
    if inputs.layout.exposure:
        subject += f" per unit of {inputs.layout.exposure!r}"
    if fit.is_least_squares:
        description = f"a least-squares fit of {subject} (R² {fit.deviance_explained:.3f})"
    else:
        description = (
            f"a GLM of {subject} (family {fit.family.name}, {fit.deviance_explained:.1%} of the "
            "deviance explained)"
        )
    yield f"The model examined is {description}. To examine your own, pass --model."
    yield from fit.notes
    pooling = fit.pooled.pooling
    if not fit.is_least_squares:
        yield from pooling.format_notes()
        return
    if not pooling.is_identity:
        yield " ".join(["model.json differs from the model examined.", *pooling.format_notes()])
    if fit.collinear.any():
        row_count = inputs.statistics.moments.rows
        cause = ""
        if len(inputs.layout.columns) >= row_count:
            cause = f" with only {format_count(row_count, 'row')}"
        yield (
            f"{format_list(inputs.get_names(fit.collinear))} are collinear{cause}, so many sets "
            "of coefficients fit equally well and may hold other proxies. The one of least norm "
            "on standardised columns is used. Leave out redundant inputs with --drop."
        )


def format_method(inputs: ProxyInputs) -> Iterator[str]:
    yield (
        "The model's score is a sum of terms, one for each input; the levels of a categorical "
        "input make one term. A component takes each term with a weight α from 0 to 1. Its "
        "association is its squared correlation with the protected attribute, and its influence is "
        "its variance over that of the score. It is a proxy if its association is at least ε and "
        "its influence at least δ (Yeom, Datta and Fredrikson, 2018). Where a column has more than "
        "two groups, each is compared with the rest."
    )
    if inputs.link is not Link.IDENTITY:
        yield f"The score is {_SCORE_SCALES[inputs.link]}, so the terms are on that scale."
    if inputs.term_kind is TermKind.SHAP:
        yield "The terms are the trees' SHAP values, which sum to the model's raw output."
    if (inputs.reliabilities < 1).any():
        yield (
            "Groups are given as probabilities. For a probability b, the reliability is R = Var b "
            "/ (mean b · (1 − mean b)). A squared correlation a with b is an association of R·a "
            "with the true group if the component depends on the group only through b, and of a/R "
            "if it depends on b only through the group. A proxy needs R·a to reach ε, and none "
            "needs a/R to fall short of it. Both assume calibrated probabilities. The plots show "
            "a."
        )
    if not inputs.spec.epsilon and any(item.group is not None for item in inputs.attributes):
        yield (
            f"The default ε is {DEFAULT_EPSILON:g} for two groups of equal size. A group of any "
            "other share gets the ε that corresponds to the same standardised difference in "
            "means. If a component passes it and none exceeds the chance level, the verdict is "
            "undecided."
        )
    if inputs.fit is not None:
        yield (
            "A verdict of none or exempt must also hold when the model is refitted with small "
            "sets of integers as category codes, and repeated outliers as missing values, in each "
            "column not stated to be numeric."
        )
    if inputs.spec.method == "exact":
        yield (
            "For each ε, the component of greatest influence was sought by a second-order cone "
            "program where that settles it, and otherwise by branch and bound with semidefinite "
            "bounds. Each upper bound is recomputed from a certificate, and does not rest on a "
            "solver's accuracy. The status is optimal when the bounds are within 0.01%."
        )
    else:
        yield (
            "For each ε, a second-order cone program maximised the sum of the component's terms' "
            "standard deviations. Its solution is the component shown. Its value, squared, bounds "
            "the influence of every other, often loosely."
        )
    if inputs.exempt.any():
        yield (
            "A proxy is exempt if it is no proxy without the exempt inputs, and its association "
            f"exceeds theirs by less than {inputs.spec.exempt_tolerance:g}. Two more searches "
            "decide that: one without those inputs, and one at the higher association."
        )
    yield (
        "The chance level is the association that the best component, over all the groups and "
        f"directions searched, exceeds at most {SIGNIFICANCE_LEVEL:.0%} of the time "
        "if the attribute is normal "
        "noise. It is simulated from the covariances of the terms."
    )
    if inputs.link is not Link.IDENTITY:
        yield (
            "A gap between mean predictions is split by integrated gradients: each row's "
            "difference from the prediction at the mean score is shared among its terms, in "
            "proportion to their differences from their means."
        )
    if inputs.layout.exposure is not None:
        yield f"All moments and means are weighted by the exposure, {inputs.layout.exposure!r}."
    if inputs.layout.weight is not None:
        weights = inputs.statistics.weights.describe_weights(inputs.layout.weight)
        yield f"All moments are weighted. {weights}"
