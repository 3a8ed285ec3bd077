"""The terms that count most against a row: those furthest on the adverse side of a reference."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from fairlab.core.arrays import Floats, Ints
from fairlab.core.errors import InputError
from fairlab.models.additive import AdditiveModel, TermKind
from fairlab.models.saved import SavedModel

NO_FACTOR = -1
_TOLERANCE = 1e-12


class FactorReference(Enum):
    """The rows over which each term's reference value is its mean."""

    CUTOFF = "the training rows just on the favourable side of the cutoff"
    TRAINING = "the training rows"
    SCORED = "the rows scored here"


@dataclass(frozen=True)
class FactorRule:
    """How the factors of a row are chosen."""

    count: int
    favors_high_scores: bool
    reference: FactorReference
    reference_terms: Floats | None
    """None until the means over the scored rows are known."""

    @staticmethod
    def from_model(
        model: AdditiveModel, count: int, favors_high_scores: bool | None
    ) -> "FactorRule":
        """`favors_high_scores` is the direction that the user stated, if any.

        A score without a stated or stored direction is a price or a risk: high is adverse.
        """
        saved = model if isinstance(model, SavedModel) else None
        stored_direction = model.info.favors_high_scores
        if favors_high_scores is None:
            favors_high_scores = stored_direction
        if favors_high_scores is None and saved is not None and saved.threshold is not None:
            assert saved.target.labels is not None
            raise InputError(
                f"The model does not say whether {saved.target.labels[1]!r} in "
                f"{saved.target.name!r} is the favourable decision. Pass --select-scores high "
                "(select_scores) if it is, and --select-scores low if it is not."
            )

        reference = FactorReference.SCORED
        terms = None
        if model.info.term_kind is TermKind.SHAP:
            reference = FactorReference.TRAINING
            terms = np.zeros(len(model.term_inputs))
        elif saved is not None and saved.reference_terms is not None:
            if saved.threshold is None:
                reference = FactorReference.TRAINING
                terms = saved.reference_terms
            elif favors_high_scores == stored_direction:
                reference = FactorReference.CUTOFF
                terms = saved.reference_terms
        return FactorRule(count, bool(favors_high_scores), reference, terms)

    def rank_terms(self, terms: Floats) -> Ints:
        """Return term indices of shape (count, rows), worst first, padded with `NO_FACTOR`."""
        assert self.reference_terms is not None
        reference = self.reference_terms[:, None]
        advantages = terms - reference if self.favors_high_scores else reference - terms
        advantages[advantages >= -_TOLERANCE * np.abs(reference)] = 0.0
        order = np.argsort(advantages, axis=0, kind="stable")[: self.count]
        is_adverse = np.take_along_axis(advantages, order, axis=0) < 0
        ranks = np.full((self.count, terms.shape[1]), NO_FACTOR, np.int32)
        ranks[: len(order)] = np.where(is_adverse, order, NO_FACTOR)
        return ranks
