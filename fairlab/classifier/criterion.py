"""The rates that are compared between groups, and the objective that models are selected by."""

from dataclasses import dataclass

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.metrics import rates
from fairlab.metrics.rates import RateName
from fairlab.metrics.significance import compute_homogeneity_p_value

MEASURES: tuple[RateName, ...] = ("fpr", "fnr", "selection_rate")
LONG_NAMES = tuple(rates.NAMES[measure] for measure in MEASURES)
SHORT_NAMES = ("FPR", "FNR", "selection rate")

PARITY_INDEX = MEASURES.index("selection_rate")
PARITY_ONLY = np.arange(len(MEASURES)) == PARITY_INDEX
"""The enabled measures under `min_impact_ratio`."""

SIGNIFICANCE_LEVEL = 0.01
"""The level of the test that the groups' rates are equal."""

DENOMINATOR_LABELS = np.array([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])
"""(measure, label): 1 if rows with that label are in the denominator of that measure."""


@dataclass(frozen=True)
class FairnessCriterion:
    """`objective = error + objective_weight · Σ differences`, over the enabled measures.

    `counts` has the shape (..., group, label, decision), and `sums` (group, label, column).
    """

    is_enabled: Mask
    """One flag for each of `MEASURES`."""
    is_compared: Mask
    """(measure, group): whether the group's rate is included in the measure's difference."""
    objective_weight: float = 1.0
    threshold: float = 0.5
    """The error weights false positives by `2 · threshold` and false negatives by
    `2 · (1 − threshold)`, the costs under which that threshold on the probability is optimal."""

    def compute_error(self, counts: Floats) -> Floats:
        """Return the cost-weighted error, which is `1 − accuracy` at a threshold of 0.5."""
        pooled = counts.sum(axis=-3)
        cost = self.threshold * pooled[..., 0, 1] + (1 - self.threshold) * pooled[..., 1, 0]
        return rates.divide_or_nan(2 * cost, pooled.sum(axis=(-2, -1)))

    def compute_differences(self, counts: Floats) -> Floats:
        """Return the largest minus the smallest rate of the compared groups, as (..., measure)."""
        group_rates = np.stack(
            [rates.compute_rate(counts, measure) for measure in MEASURES], axis=-2
        )
        return rates.compute_max_difference(np.where(self.is_compared, group_rates, np.nan))

    def compute_max_difference(self, counts: Floats) -> Floats:
        differences = self.compute_differences(counts)[..., self.is_enabled]
        return np.asarray(differences.max(axis=-1, initial=0.0))

    def evaluate_objective(self, counts: Floats) -> Floats:
        total_difference = self.compute_differences(counts)[..., self.is_enabled].sum(axis=-1)
        return np.asarray(self.compute_error(counts) + self.objective_weight * total_difference)

    def has_significant_difference(self, counts: Floats) -> bool:
        """Return whether Pearson's test rejects equal rates on any enabled measure."""
        for measure in np.flatnonzero(self.is_enabled):
            events, non_events = rates.split_outcomes(counts, MEASURES[measure])
            is_defined = self.is_compared[measure] & (events + non_events > 0)
            if (
                compute_homogeneity_p_value(events[is_defined], non_events[is_defined])
                < SIGNIFICANCE_LEVEL
            ):
                return True
        return False

    def list_denominators(self, stratum_weights: Floats) -> Floats:
        """Return the nonzero denominators of the compared rates of the enabled measures."""
        denominators = DENOMINATOR_LABELS @ stratum_weights.T
        is_listed = self.is_compared & self.is_enabled[:, None] & (denominators > 0)
        return np.asarray(denominators[is_listed])

    def compute_mean_rows(self, sums: Floats) -> Floats:
        """Return the mean row, as (measure, group, column); NaN for a group not compared."""
        totals = np.einsum("mt,gtc->mgc", DENOMINATOR_LABELS, sums)
        return np.where(
            self.is_compared[..., None], rates.divide_or_nan(totals, totals[..., -1:]), np.nan
        )

    def build_penalty_matrix(self, sums: Floats) -> Floats:
        """Return, for each enabled measure, each group's mean row minus the largest group's."""
        group_sizes = sums[..., -1].sum(axis=-1)
        blocks = [np.zeros((0, sums.shape[-1]))]
        for means in self.compute_mean_rows(sums)[self.is_enabled]:
            if len(groups := np.flatnonzero(~np.isnan(means[:, -1]))):
                reference = groups[find_stable_argmin(-group_sizes[groups] / group_sizes.sum())]
                blocks.append(means[groups[groups != reference]] - means[reference])
        return np.concatenate(blocks)

    def compute_score_differences(self, sums: Floats, coefficients: Floats) -> Floats:
        """Return the largest minus the smallest mean score, as (model, measure)."""
        return rates.compute_max_difference(
            np.einsum("mgc,kc->kmg", self.compute_mean_rows(sums), coefficients)
        )


def find_stable_argmin(values: Floats) -> int:
    """Return the first index within 1e-11 of the minimum, treating NaN as infinity."""
    values = np.where(np.isnan(values), np.inf, values)
    return int(np.argmax(values <= values.min() + 1e-11))
