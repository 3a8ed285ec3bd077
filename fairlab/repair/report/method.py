"""The report's paragraphs on how the figures were computed."""

from collections.abc import Iterator

from fairlab.glm.links import Link
from fairlab.repair.analysis import RepairAnalysis


def format_method(analysis: RepairAnalysis) -> Iterator[str]:
    settings = analysis.settings
    training = analysis.training
    train, test = training.split_moments
    yield (
        "The score is a sum of terms, one for each input. A component weights each term between 0 "
        "and 1. It is a proxy if its association (its squared correlation with the protected "
        "attribute) is at least ε and its influence (its variance over the score's) is at least "
        f"δ = {settings.delta:g} (Yeom, Datta and Fredrikson, 2018). Each group is compared with "
        "the rest, in both directions."
    )
    if not analysis.has_target:
        loss = "the variance of its difference from the original score, over all rows"
    elif training.scale.family.link is Link.IDENTITY:
        loss = f"the squared error on {train.rows:,} training rows"
    else:
        loss = f"the {training.scale.family.name} deviance on {train.rows:,} training rows"
    yield (
        f"The repair minimises {loss}, among models that have a certificate of no proxy. That "
        "problem is not convex: the result is the best of several local searches, and is not "
        "proved to be the optimum."
    )
    if training.glm_fit is not None:
        yield (
            "Where the deviance is flatter than average, as for a level with almost no "
            "events, a quadratic penalty holds the coefficients near the unconstrained fit. "
            "Otherwise a few extreme scores could inflate the variance and hide a proxy."
        )
    if test.rows:
        yield (
            "The constraints and the verdicts use the inputs and groups of all rows. They use no "
            f"target, so the {test.rows:,} held-out rows still measure accuracy fairly."
        )
    yield (
        f"For sampling error, the fit lowers √ε by {settings.margin:g} / √n, with n = "
        f"{training.inputs.statistics.effective_rows:,.0f} effective rows, and lowers δ to "
        f"{analysis.lowered_problem.delta:.4g}. The verdicts are at the stated thresholds. Each "
        "bootstrap resample doubles or drops every row at random, and repeats the verdict on "
        "the saved model, without refitting."
    )
    if analysis.subset is not None:
        search = "every subset" if analysis.subset.is_exhaustive else "a heuristic search"
        yield (
            "The model with inputs dropped is the most accurate refit without a proxy, from "
            f"{search} of the inputs, under the same margin and signs."
        )
    yield (
        "The discrimination-free price (Lindholm, Richman, Tsanakas and Wüthrich) is fitted with "
        "the protected attribute, whose term is then replaced by the constant that restores the "
        "total of the training rows."
    )
    if training.design.layout.exposure:
        yield "Predictions are per unit of exposure, and every mean and share is weighted by it."
    if weight := training.design.layout.weight:
        yield training.inputs.statistics.weights.describe_weights(weight)
