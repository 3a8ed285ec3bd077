"""How models are ranked from their confusion counts, and the limits that they must meet."""

from dataclasses import dataclass, field

import numpy as np

from fairlab.classifier.criterion import PARITY_INDEX, FairnessCriterion
from fairlab.classifier.expected_objective import ExpectedObjective
from fairlab.classifier.operating_point import OperatingPoint
from fairlab.core.arrays import Floats, Mask
from fairlab.core.errors import InputError
from fairlab.metrics.rates import compute_accuracy, compute_rate, divide_or_nan

LIMIT_TOLERANCE = 1e-12


@dataclass(frozen=True)
class ModelRanking:
    """Ranks models by the objective or, given a limit, by their error within that limit."""

    criterion: FairnessCriterion
    max_difference: float | None = None
    operating_point: OperatingPoint = field(default_factory=OperatingPoint)
    min_impact_ratio: float | None = None

    def __post_init__(self) -> None:
        if self.min_impact_ratio is not None and self.max_difference is not None:
            raise InputError("min_impact_ratio and max_difference both set a limit. Remove one.")

    @property
    def has_limit(self) -> bool:
        return self.max_difference is not None or self.min_impact_ratio is not None

    def orient_counts(self, counts: Floats) -> Floats:
        """Return `counts` with the favourable decision at index 1 of the last axis."""
        return counts if self.operating_point.is_positive_selected else counts[..., ::-1]

    def compute_selection_rates(self, counts: Floats) -> Floats:
        """Return each group's share of favourable decisions; NaN if it is not compared."""
        group_rates = compute_rate(self.orient_counts(counts), "selection_rate")
        return np.where(self.criterion.is_compared[PARITY_INDEX], group_rates, np.nan)

    def compute_impact_ratio(self, counts: Floats) -> Floats:
        """Return the lowest selection rate of a compared group over the highest."""
        group_rates = self.compute_selection_rates(counts)
        ratio = divide_or_nan(
            np.fmin.reduce(group_rates, axis=-1), np.fmax.reduce(group_rates, axis=-1)
        )
        return np.where(np.count_nonzero(~np.isnan(group_rates), axis=-1) >= 2, ratio, np.nan)

    def compute_violation(self, counts: Floats) -> Floats:
        """Return the distance beyond the limit, which is negative within it."""
        if self.min_impact_ratio is not None:
            return self.min_impact_ratio - np.nan_to_num(self.compute_impact_ratio(counts))
        limit = np.inf if self.max_difference is None else self.max_difference
        return self.criterion.compute_max_difference(counts) - limit

    def meets_limit(self, counts: Floats) -> Mask:
        return np.asarray(self.compute_violation(counts) <= LIMIT_TOLERANCE)

    def compute_cost(self, counts: Floats) -> Floats:
        """Return a cost to minimize. Models over the limit rank last, by their violation."""
        if not self.has_limit:
            return self.criterion.evaluate_objective(counts)
        error = self.criterion.compute_error(counts)
        return np.where(self.meets_limit(counts), error, 2 + self.compute_violation(counts))

    def compute_expected_cost(self, counts: Floats) -> Floats:
        """Return `compute_cost`, adjusted for the sampling error of the differences."""
        if self.has_limit:
            return self.compute_cost(counts)
        return ExpectedObjective(self.criterion, counts[0].sum(axis=-1)).evaluate_objective(
            counts[..., 1]
        )

    def compute_min_accuracy(self, baseline_counts: Floats) -> float:
        """Return the accuracy that a refined model must keep; 0 if the baseline differs by group.

        Sampling error alone gives many groups a wide range of rates, which only a constant
        decision removes. Insignificant differences may cost one standard error of accuracy.
        """
        if self.has_limit or self.criterion.has_significant_difference(baseline_counts):
            return 0.0
        baseline = float(compute_accuracy(baseline_counts))
        return baseline - float(np.sqrt(baseline * (1 - baseline) / baseline_counts.sum()))
