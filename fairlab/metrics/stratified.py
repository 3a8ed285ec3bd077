"""Compare two groups within strata, by the methods of Cochran, Mantel and Haenszel.

Arrays have the shape ``(strata,)``, and both groups occur in every stratum.
"""

from typing import NamedTuple

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.metrics.intervals import Proportion
from fairlab.metrics.means import SampleMean
from fairlab.metrics.rates import divide_or_nan
from fairlab.metrics.ratios import compute_wald_p_value


class CommonEffect(NamedTuple):
    """An effect that is pooled over the strata."""

    value: Floats
    variance: Floats


def compute_cmh_p_value(a: SampleMean, b: SampleMean) -> float:
    """Test that the means are equal in every stratum, with no continuity correction.

    For 0/1 values this is the Cochran–Mantel–Haenszel test, and otherwise Mantel's extension.
    """
    weight = _compute_stratum_weights(a, b)
    variance = (weight * _compute_combined_variance(a, b)).sum()
    return float(compute_wald_p_value((weight * (a.value - b.value)).sum(), variance))


def estimate_common_difference(a: SampleMean, b: SampleMean) -> CommonEffect:
    """Return the mean of ``a - b`` under the weights ``n_a·n_b / (n_a + n_b)``.

    A group of one row has no variance of its own, and takes that of its stratum.
    """
    weight = _compute_stratum_weights(a, b)
    weight = weight / weight.sum()
    combined = _compute_combined_variance(a, b)
    a_variance, b_variance = (
        np.where(sample.size > 1 + 1e-9, sample.error_variance, combined) for sample in (a, b)
    )
    return CommonEffect(weight @ (a.value - b.value), weight**2 @ (a_variance + b_variance))


def estimate_common_ratio(a: Proportion, b: Proportion) -> CommonEffect:
    """Return the Mantel–Haenszel ratio of rates, with the variance of Greenland and Robins."""
    weight = _compute_stratum_weights(a, b)
    a_total = weight @ a.rate
    b_total = weight @ b.rate
    pooled = (a.rate * a.size + b.rate * b.size) / (a.size + b.size)
    log_variance = divide_or_nan(
        weight @ np.maximum(pooled - a.rate * b.rate, 0), a_total * b_total
    )
    ratio = divide_or_nan(a_total, b_total)
    return CommonEffect(ratio, log_variance * ratio**2)


def estimate_common_odds_ratio(a: Proportion, b: Proportion) -> CommonEffect:
    """Return the Mantel–Haenszel odds ratio, with the variance of Robins, Breslow and Greenland."""
    weight = _compute_stratum_weights(a, b)
    concordant = weight * a.rate * (1 - b.rate)
    discordant = weight * b.rate * (1 - a.rate)
    diagonal_share = (a.rate * a.size + (1 - b.rate) * b.size) / (a.size + b.size)
    concordant_total = concordant.sum()
    discordant_total = discordant.sum()
    log_variance = (
        divide_or_nan(diagonal_share @ concordant, concordant_total**2)
        + divide_or_nan(
            diagonal_share @ discordant + (1 - diagonal_share) @ concordant,
            concordant_total * discordant_total,
        )
        + divide_or_nan((1 - diagonal_share) @ discordant, discordant_total**2)
    ) / 2
    odds_ratio = divide_or_nan(concordant_total, discordant_total)
    return CommonEffect(odds_ratio, log_variance * odds_ratio**2)


def _compute_stratum_weights(a: SampleMean | Proportion, b: SampleMean | Proportion) -> Floats:
    return a.size * b.size / (a.size + b.size)


def _compute_combined_variance(a: SampleMean, b: SampleMean) -> Floats:
    """Return the sample variance of both groups' rows together."""
    between = _compute_stratum_weights(a, b) * (a.value - b.value) ** 2
    return divide_or_nan(a.size * a.variance + b.size * b.variance + between, a.size + b.size - 1)
