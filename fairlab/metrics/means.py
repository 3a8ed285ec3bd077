"""Means of a score by group, and their standardised differences."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.metrics.intervals import DEFAULT_CONFIDENCE, Interval
from fairlab.metrics.rates import divide_or_nan
from fairlab.metrics.ratios import compute_critical_value


@dataclass(frozen=True)
class SampleMean:
    """Weighted means, with their variances and effective sample sizes."""

    value: Floats
    variance: Floats
    """``Σw(x - mean)² / Σw``."""
    size: Floats
    """The number of independent rows that each is worth."""

    def __getitem__(self, index: Any) -> "SampleMean":
        return SampleMean(self.value[index], self.variance[index], self.size[index])

    @property
    def error_variance(self) -> Floats:
        """The square of the standard error; NaN for a single row."""
        return divide_or_nan(self.variance, self.size - 1)


def compute_pooled_std(a: SampleMean, b: SampleMean) -> Floats:
    """Return ``sqrt(((n_a - 1)s_a² + (n_b - 1)s_b²) / (n_a + n_b - 2))``.

    It is NaN where neither group varies by more than rounding, as it is a divisor.
    """
    deviation = np.sqrt(
        divide_or_nan(a.size * a.variance + b.size * b.variance, a.size + b.size - 2)
    )
    return np.where(deviation > 1e-9 * np.abs(a.value - b.value), deviation, np.nan)


def compute_smd(a: SampleMean, b: SampleMean) -> Floats:
    """Return Cohen's ``d``: ``a - b`` over the pooled standard deviation."""
    return (a.value - b.value) / compute_pooled_std(a, b)


def compute_smd_interval(
    a: SampleMean, b: SampleMean, level: float = DEFAULT_CONFIDENCE
) -> Interval:
    """Return an interval for ``d`` that does not assume equal variances.

    By the delta method, its variance is Welch's over the pooled variance ``s²``, plus
    ``d²·Var(s²) / 4s⁴``, the latter as for normal scores.
    """
    pooled_variance = compute_pooled_std(a, b) ** 2
    d = compute_smd(a, b)
    difference_variance, degrees_of_freedom = compute_welch_terms(a, b)
    pooled_relative_variance = sum(
        sample.size**2 * sample.variance * sample.error_variance for sample in (a, b)
    )
    pooled_relative_variance = divide_or_nan(
        2 * np.asarray(pooled_relative_variance), ((a.size + b.size - 2) * pooled_variance) ** 2
    )
    half_width = compute_critical_value(level, degrees_of_freedom) * np.sqrt(
        difference_variance / pooled_variance + d**2 * pooled_relative_variance / 4
    )
    return Interval(d - half_width, d + half_width)


def compute_welch_p_value(a: SampleMean, b: SampleMean) -> Floats:
    """Test, two-sided, whether the true means are equal, by Welch's t test."""
    from scipy.special import stdtr

    difference_variance, degrees_of_freedom = compute_welch_terms(a, b)
    return np.asarray(
        2
        * stdtr(
            degrees_of_freedom,
            -divide_or_nan(np.abs(a.value - b.value), np.sqrt(difference_variance)),
        )
    )


def compute_welch_terms(a: SampleMean, b: SampleMean) -> tuple[Floats, Floats]:
    """Return the variance of ``a - b`` and Satterthwaite's degrees of freedom."""
    difference_variance = a.error_variance + b.error_variance
    denominator = sum(divide_or_nan(sample.error_variance**2, sample.size - 1) for sample in (a, b))
    return difference_variance, divide_or_nan(difference_variance**2, np.asarray(denominator))
