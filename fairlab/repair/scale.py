"""How a model's score relates to its prediction, and to the loss that measures its accuracy."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError
from fairlab.core.rows import EncodedRows, InputTerm
from fairlab.data.dataset import Dataset
from fairlab.glm.deviance import compute_deviances
from fairlab.glm.families import Family, Gaussian, get_family
from fairlab.glm.fit import fit_glm
from fairlab.glm.links import Link
from fairlab.glm.source import RowSource
from fairlab.models.additive import get_link
from fairlab.models.linear import LinearModel
from fairlab.repair.sources import map_source
from fairlab.spec.types import Spec
from fairlab.stats.holdout import HoldoutSplit


@dataclass(frozen=True)
class ScoreScale:
    """A model predicts `link⁻¹(score)`. Its loss is that of `family` at `offset + slope · score`.

    Without a target, `family` is Gaussian and measures the distance from the original scores.
    """

    family: Family
    link: Link
    offset: float = 0.0
    slope: float = 1.0
    is_points: bool = False
    """Whether the user's model scores in units of its own, as a scorecard does."""

    @staticmethod
    def from_dataset(
        spec: Spec, dataset: Dataset, given: LinearModel | None, holdout: HoldoutSplit
    ) -> "ScoreScale":
        """Choose the family. A user's score on another scale is calibrated to the target."""
        family = get_family(spec.family or "gaussian", spec.tweedie_power)
        if given is None:
            return ScoreScale(family, family.link)
        link = get_link(given, spec)
        target = dataset.layout.target
        if target is None:
            return ScoreScale(Gaussian(), link)
        if spec.family is None and link is Link.LOGIT:
            family = get_family("binomial")
        if link not in (family.link, Link.IDENTITY):
            remedy = "binomial" if link is Link.LOGIT else "poisson, gamma or tweedie"
            raise InputError(
                f"{given.info.source} has a {link} link. To refit it to {target.name!r}, state "
                f"--family {remedy}. Without --target, the repair stays close to its scores."
            )
        source = map_source(dataset.map_reduce, partial(_encode_score, given, holdout))
        if link is family.link and (link is not Link.IDENTITY or _beats_constant(source)):
            return ScoreScale(family, link)
        if spec.family is None and target.labels is not None:
            family = get_family("binomial")
        fit = fit_glm(source, family)
        if not fit.coefficients[0]:
            raise InputError(
                f"The score of {given.info.source} is unrelated to the target {target.name!r}. "
                "Check --target, or leave it out to stay close to the model's scores."
            )
        return ScoreScale(family, link, fit.intercept, float(fit.coefficients[0]), is_points=True)

    def to_model_units(self, model: Floats) -> Floats:
        """Convert coefficients, and the intercept after them, from the scale of the loss."""
        return np.append(model[:-1], model[-1] - self.offset) / self.slope


def _encode_score(model: LinearModel, holdout: HoldoutSplit, rows: EncodedRows) -> EncodedRows:
    """Return the training rows, with the score of `model` as their only input."""
    rows = holdout.select_training_rows(rows)
    scores = model.compute_terms(rows).sum(axis=0) + model.intercept
    layout = replace(rows.layout, terms=(InputTerm("the model's score"),))
    return replace(rows, layout=layout, inputs=(scores,))


def _beats_constant(source: RowSource) -> bool:
    """Return whether the score has a lower squared error than the mean of the target."""
    fit = fit_glm(source, Gaussian())
    deviance = compute_deviances(source, Gaussian(), np.array([[1.0, 0.0]]), np.zeros(1))[0]
    return bool(deviance < fit.null_deviance)
