"""The expected objective on new rows, which is smooth in the rates.

A training difference `Δ` has a sampling error of variance `s²`, so the expected absolute
difference on new rows is about `√(Δ² + 2s²/π)`, exactly so at `Δ = 0` and for `Δ ≫ s`. Reducing
`Δ` below `s` gains little, and rates near 0 or 1, which vary less, are favored. With more than
two groups, the maximum over all pairs is approximated by their 8-norm.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairlab.classifier.criterion import DENOMINATOR_LABELS, FairnessCriterion
from fairlab.core.arrays import Floats

_VARIANCE_FACTOR = 2.0  # `s²` over the training variance, assuming an equally large new sample
_MIN_VARIANCE = 1e-10


@dataclass(frozen=True)
class ExpectedObjective:
    """A function of `positives`, the weight decided positive, as (model, group, label)."""

    criterion: FairnessCriterion
    stratum_weights: Floats
    """(group, label)."""

    @cached_property
    def _constants(self) -> tuple[Floats, Floats, Floats]:
        """The map from `positives` to rates, `2s²/π` per `p(1 − p)`, and the compared pairs."""
        labels = DENOMINATOR_LABELS[self.criterion.is_enabled]
        denominators = labels @ self.stratum_weights.T
        is_defined = self.criterion.is_compared[self.criterion.is_enabled] & (denominators > 0)
        reciprocals = is_defined / np.where(is_defined, denominators, 1.0)
        return (
            reciprocals[..., None] * labels[:, None],
            2 / np.pi * _VARIANCE_FACTOR * np.minimum(reciprocals, 1),
            (is_defined[:, :, None] & is_defined[:, None, :]) * (1 - np.eye(is_defined.shape[1])),
        )

    @cached_property
    def _error_constants(self) -> tuple[Floats, float]:
        threshold = self.criterion.threshold
        gradient = 2 * np.array([threshold, threshold - 1]) / self.stratum_weights.sum()
        return gradient, float(-gradient[1] * self.stratum_weights[:, 1].sum())

    def compute_error(self, positives: Floats) -> tuple[Floats, Floats]:
        """Return the error rate and its gradient."""
        gradient, error_without_positives = self._error_constants
        return error_without_positives + (positives @ gradient).sum(axis=1), gradient

    def compute_differences(
        self, positives: Floats, variance_scale: float = 1.0
    ) -> tuple[Floats, Floats]:
        """Return the expected differences, as (model, enabled measure), and their gradients."""
        to_rates, unit_variance, pair_mask = self._constants
        rates = (to_rates * positives[:, None]).sum(axis=3)
        unit_variance = variance_scale * unit_variance
        variance = unit_variance * rates * (1 - rates) + _MIN_VARIANCE
        differences = rates[..., :, None] - rates[..., None, :]
        squares = differences * differences
        squares += variance[..., :, None]
        squares += variance[..., None, :]
        pair_weights = squares * squares  # the cube, without a slow call of `pow`
        pair_weights *= squares
        pair_weights *= pair_mask
        power_sum = np.maximum(np.vecdot(pair_weights, squares).sum(axis=2) / 2, 1e-300)
        norm = power_sum ** (1 / 8)
        gradient = np.vecdot(pair_weights, differences)
        gradient += pair_weights.sum(axis=3) * unit_variance * (0.5 - rates)
        return norm, (gradient * (norm / power_sum)[..., None])[..., None] * to_rates

    def evaluate_objective(self, positives: Floats) -> Floats:
        total_difference = self.compute_differences(positives)[0].sum(axis=1)
        return np.asarray(
            self.compute_error(positives)[0] + self.criterion.objective_weight * total_difference
        )
