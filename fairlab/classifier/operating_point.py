"""The cutoff that turns each model's scores into decisions."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from fairlab.classifier.counts import count_decisions
from fairlab.classifier.cutoffs import find_cutoffs
from fairlab.classifier.scores import RowScorer, find_first_of_runs
from fairlab.core.arrays import Floats, Mask
from fairlab.core.errors import InputError
from fairlab.glm.data import ModelData
from fairlab.metrics.rates import compute_rate

RATE_TOLERANCE = 0.05
"""A model may miss the rate by this fraction of the rarer decision's share."""
_MAX_STATED_RATE_ERROR = 0.2  # in the same unit


class CutoffType(Enum):
    BASE_RATE = auto()
    """Positive decisions are as frequent as positive labels in the training rows."""
    SELECTION_RATE = auto()
    THRESHOLD = auto()
    PUBLISHED = auto()
    """A probability of 0.5 on the path. A refined model has its own threshold."""


@dataclass(frozen=True)
class OperatingPoint:
    """How the cutoff is set. `value` is the stated selection rate, or the threshold."""

    cutoff_type: CutoffType = CutoffType.PUBLISHED
    value: float = 0.5
    is_positive_selected: bool = True

    @staticmethod
    def from_options(
        selection_rate: float | None,
        threshold: float | None,
        is_positive_selected: bool,
        default_type: CutoffType,
    ) -> "OperatingPoint":
        if selection_rate is not None and threshold is not None:
            raise InputError("selection_rate and threshold both set the cutoff. Remove one.")
        for key, value in (("selection_rate", selection_rate), ("threshold", threshold)):
            if value is not None and (isinstance(value, str) or not 0 < value < 1):
                raise InputError(f"{key} must be a number above 0 and below 1, not {value!r}.")
        if selection_rate is not None:
            return OperatingPoint(CutoffType.SELECTION_RATE, selection_rate, is_positive_selected)
        if threshold is not None:
            return OperatingPoint(CutoffType.THRESHOLD, threshold, is_positive_selected)
        return OperatingPoint(default_type, 0.5, is_positive_selected)

    @property
    def has_fixed_rate(self) -> bool:
        return self.cutoff_type in (CutoffType.BASE_RATE, CutoffType.SELECTION_RATE)

    @property
    def threshold(self) -> float:
        """The stated threshold, or else 0.5."""
        return self.value if self.cutoff_type is CutoffType.THRESHOLD else 0.5

    @property
    def threshold_log_odds(self) -> float:
        return float(np.log(self.threshold / (1 - self.threshold)))

    def check_fixed_rate(self) -> None:
        """Raise InputError unless alternatives can be compared at one selection rate."""
        if not self.has_fixed_rate:
            raise InputError(
                "threshold: min_impact_ratio and incumbent compare models at one selection rate, "
                "which a threshold does not fix. Set selection_rate in its place."
            )

    def convert_rate(self, rate: float) -> float:
        """Convert the share of positive decisions to the selection rate, or the reverse."""
        return rate if self.is_positive_selected else 1 - rate

    def get_positive_rate(self, data: ModelData) -> float:
        """Return the required share of positive decisions, if `has_fixed_rate`."""
        if self.cutoff_type is CutoffType.SELECTION_RATE:
            return self.convert_rate(self.value)
        return float(data.stratum_weights[:, 1].sum()) / data.total_weight

    def apply_threshold(self, log_odds: Floats) -> Floats:
        """Return the coefficients `w` for which `x·w > 0` is a probability above `threshold`."""
        coefficients = log_odds.copy()
        coefficients[..., -1] -= self.threshold_log_odds
        return coefficients

    def apply_cutoff(self, scorer: RowScorer, log_odds: Floats) -> tuple[Floats, Floats]:
        """Return the coefficients `w` for which `x·w > 0` is each decision, and their counts."""
        coefficients = self.apply_threshold(log_odds)
        if not self.has_fixed_rate:
            return coefficients, count_decisions(scorer.data, coefficients)
        is_new = find_first_of_runs(log_odds)
        cutoffs, counts = find_cutoffs(
            scorer, log_odds[is_new], self.get_positive_rate(scorer.data)
        )
        indices = np.cumsum(is_new) - 1
        coefficients[:, -1] -= cutoffs[indices]
        return coefficients, counts[indices]

    def is_rate_reached(self, data: ModelData, counts: Floats, baseline_counts: Floats) -> Mask:
        """Return whether each model is within tolerance of the rate, or as near as the baseline.

        A model of tied scores could otherwise close its differences by selecting everyone.
        """
        if not self.has_fixed_rate:
            return np.ones(len(counts), bool)
        rate = self.get_positive_rate(data)
        tolerance = max(
            abs(float(compute_positive_rate(baseline_counts)) - rate) + 1e-9,
            RATE_TOLERANCE * min(rate, 1 - rate),
            1 / data.total_weight,
        )
        return np.asarray(np.abs(compute_positive_rate(counts) - rate) <= tolerance)

    def check_rate(self, data: ModelData, baseline_counts: Floats) -> None:
        """Raise InputError if tied scores keep the baseline far from a stated selection rate."""
        if self.cutoff_type is not CutoffType.SELECTION_RATE:
            return
        nearest = self.convert_rate(float(compute_positive_rate(baseline_counts)))
        max_error = _MAX_STATED_RATE_ERROR * min(self.value, 1 - self.value)
        if abs(nearest - self.value) > max(max_error, 1 / data.total_weight):
            raise InputError(
                f"selection_rate: {self.value:g} is unreachable, because rows with tied scores "
                f"must get one decision. The nearest rate is {nearest:.3g}. Use that rate, or add "
                "inputs with more distinct values."
            )


def compute_positive_rate(counts: Floats) -> Floats:
    """Return the share of positive decisions over all groups."""
    return compute_rate(counts.sum(axis=-3), "selection_rate")
