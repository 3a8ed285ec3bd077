"""The area under the ROC curve, with weights and ties, and its confidence interval."""

from dataclasses import dataclass

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.metrics.intervals import (
    DEFAULT_CONFIDENCE,
    Interval,
    Proportion,
    compute_rate_interval,
)


@dataclass(frozen=True)
class AucEstimate:
    """An AUC with its precision. Every field is NaN if a class has no weight."""

    value: float
    variance: float
    """DeLong's variance. NaN if a class has a single row."""
    min_class_size: float
    """The effective number of rows in the smaller class."""

    def compute_interval(self, level: float = DEFAULT_CONFIDENCE) -> Interval:
        """Return Wilson's interval for a proportion that has this value and variance.

        Where the variance is 0 or undefined, as at an AUC of 1, its upper bound
        ``AUC(1 - AUC) / min_class_size`` is used, so that the interval keeps a width.
        """
        size = self.min_class_size
        if self.variance > 1e-20:
            size = self.value * (1 - self.value) / self.variance
        return compute_rate_interval(Proportion(np.asarray(self.value), np.asarray(size)), level)


def estimate_auc_from_histogram(totals: Floats, squares: Floats) -> AucEstimate:
    """Return the AUC from the weight of each class at each score.

    ``totals`` has the shape ``(score, truth)``, in ascending order of score. ``squares`` holds
    the same sums of squared sampling weights, and equals ``totals`` if weights count rows.
    """
    negatives = totals[:, 0]
    positives = totals[:, 1]
    class_totals = np.array([negatives.sum(), positives.sum()])
    if not (class_totals > 0).all():
        return AucEstimate(np.nan, np.nan, np.nan)
    # A row's placement is the share of the other class that it is correctly ranked against.
    negative_placements = 1 - (np.cumsum(positives) - positives / 2) / class_totals[1]
    positive_placements = (np.cumsum(negatives) - negatives / 2) / class_totals[0]
    value = float(np.clip((positives * positive_placements).sum() / class_totals[1], 0.0, 1.0))
    sizes = class_totals**2 / np.array([squares[:, 0].sum(), squares[:, 1].sum()])
    if sizes.min() <= 1 + 1e-9:
        return AucEstimate(value, np.nan, float(sizes.min()))
    squared_deviations = np.array(
        [
            (squares[:, 0] * (negative_placements - value) ** 2).sum(),
            (squares[:, 1] * (positive_placements - value) ** 2).sum(),
        ]
    )
    variance = (squared_deviations / class_totals**2 * sizes / (sizes - 1)).sum()
    return AucEstimate(value, float(variance), float(sizes.min()))
