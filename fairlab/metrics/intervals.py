"""Confidence intervals for rates, and for their differences and ratios.

All are built on Wilson's score interval, so they stay within the possible values and keep
their width at a rate of 0 or 1. Groups are independent samples. Arrays broadcast, and an
undefined rate gives NaN limits.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairlab.core.arrays import Floats
from fairlab.metrics.rates import RateName, divide_or_nan, split_outcomes

DEFAULT_CONFIDENCE = 0.95

_normal_quantile = np.vectorize(NormalDist().inv_cdf, otypes=[np.float64])


class Interval(NamedTuple):
    """Lower and upper confidence limits."""

    low: Floats
    high: Floats


@dataclass(frozen=True)
class Proportion:
    """Observed rates, and the number of independent rows that each is worth."""

    rate: Floats
    size: Floats

    def __getitem__(self, index: Any) -> "Proportion":
        return Proportion(self.rate[index], self.size[index])

    def where(self, keep: NDArray[np.bool_]) -> "Proportion":
        """Return a copy in which the rates outside ``keep`` are undefined."""
        return Proportion(np.where(keep, self.rate, np.nan), np.where(keep, self.size, np.nan))

    def broadcast_pairs(self) -> tuple["Proportion", "Proportion"]:
        """Return two views that broadcast to every ordered pair along the last axis."""
        return self[..., :, None], self[..., None, :]

    def count_defined(self) -> NDArray[np.intp]:
        """Count the defined rates along the last axis."""
        return np.asarray(np.count_nonzero(~np.isnan(self.rate), axis=-1))


def compute_proportion(
    counts: Floats, measure: RateName, squares: Floats | None = None
) -> Proportion:
    """Return each group's rate with its sample size, from confusion counts.

    Without ``squares``, a weight is a number of rows. With ``squares``, the same counts
    taken with squared weights, it is a sampling weight whose scale means nothing. The size
    is then ``p(1 - p) / v`` for the linearised variance ``v = Σw²(y - p)² / (Σw)²``, or
    Kish's ``(Σw)² / Σw²`` where that is smaller: low weights in the minority class would
    otherwise overstate the precision.
    """
    successes, failures = split_outcomes(counts, measure)
    total = successes + failures
    p = divide_or_nan(successes, total)
    if squares is None:
        return Proportion(p, np.where(total > 0, total, np.nan))
    success_squares, failure_squares = split_outcomes(squares, measure)
    linearized = divide_or_nan(
        successes * failures, success_squares * (1 - p) ** 2 + failure_squares * p**2
    )
    kish = divide_or_nan(total**2, success_squares + failure_squares)
    return Proportion(p, np.fmin(linearized, kish))


def compute_rate_interval(
    observed: Proportion, level: float | Floats = DEFAULT_CONFIDENCE
) -> Interval:
    """Return Wilson's interval: every ``π`` with ``|p - π| ≤ z·sqrt(π(1 - π) / n)``."""
    p = observed.rate
    scaled_z_squared = _normal_quantile((1 + level) / 2) ** 2 / observed.size
    offset = scaled_z_squared / 2 + np.sqrt(
        scaled_z_squared * p * (1 - p) + scaled_z_squared**2 / 4
    )
    # This form of the quadratic's roots is exact at p = 0 and p = 1.
    return Interval(p**2 / (p + offset), 1 - (1 - p) ** 2 / (1 - p + offset))


def compute_difference_interval(
    a: Proportion, b: Proportion, level: float | Floats = DEFAULT_CONFIDENCE
) -> Interval:
    """Return Newcombe's hybrid score interval for ``a - b``."""
    a_low, a_high = compute_rate_interval(a, level)
    b_low, b_high = compute_rate_interval(b, level)
    center = a.rate - b.rate
    return Interval(
        center - np.hypot(a.rate - a_low, b_high - b.rate),
        center + np.hypot(a_high - a.rate, b.rate - b_low),
    )


def compute_ratio_interval(
    a: Proportion, b: Proportion, level: float | Floats = DEFAULT_CONFIDENCE
) -> Interval:
    """Return the MOVER interval for ``a / b``.

    It holds every ``r`` for which Newcombe's interval for ``a - r·b`` holds 0. Where ``b``
    is 0 the upper limit is infinite.
    """
    a_low, a_high = compute_rate_interval(a, level)
    b_low, b_high = compute_rate_interval(b, level)
    with np.errstate(divide="ignore"):
        high = 1 / _solve_lower_ratio_limit(b.rate, b_low, a.rate, a_high)
    return Interval(_solve_lower_ratio_limit(a.rate, a_low, b.rate, b_high), high)


def _solve_lower_ratio_limit(a: Floats, a_low: Floats, b: Floats, b_high: Floats) -> Floats:
    """Solve ``(a - r·b)² = (a - a_low)² + r²(b_high - b)²`` for its root below ``a / b``."""
    constant = a_low * (2 * a - a_low)
    root = np.sqrt(np.maximum((a * b) ** 2 - constant * b_high * (2 * b - b_high), 0.0))
    return np.where((a == 0) & ~np.isnan(b), 0.0, divide_or_nan(constant, a * b + root))


def compute_gap_interval(groups: Proportion, level: float = DEFAULT_CONFIDENCE) -> Interval:
    """Return an interval for the largest minus the smallest true rate along the last axis.

    The extremes are picked after seeing the data, so the lower limit shares its error
    among all pairs (Bonferroni). The upper limit needs no such allowance: it is the
    greatest over all pairs, and the truly extreme pair is one of them.
    """
    n_pairs = count_pairs(groups.count_defined())[..., None, None]
    a, b = groups.broadcast_pairs()
    is_off_diagonal = ~np.eye(groups.rate.shape[-1], dtype=bool)
    low = compute_difference_interval(a, b, 1 - (1 - level) / n_pairs).low
    high = compute_difference_interval(a, b, level).high
    low, high = (
        np.fmax.reduce(np.where(is_off_diagonal, x, np.nan), axis=(-2, -1)) for x in (low, high)
    )
    return Interval(np.maximum(low, 0.0), high)


def compute_impact_ratio_interval(
    groups: Proportion, eligible: NDArray[np.bool_], level: float = DEFAULT_CONFIDENCE
) -> Interval:
    """Return intervals for each true rate over the highest true rate of an eligible group.

    That ratio is the least of a group's ratios to the eligible groups, itself included.
    The group that looks highest may be so by chance, so the upper limit shares its error
    among all pairs: those of the eligible groups, or for any other group those of all.
    """
    candidates = groups.where(eligible)
    n_groups = np.where(
        eligible, candidates.count_defined()[..., None], groups.count_defined()[..., None]
    )
    a, b = groups[..., :, None], candidates[..., None, :]
    is_same_group = np.eye(groups.rate.shape[-1], dtype=bool) & ~np.isnan(b.rate)
    low = compute_ratio_interval(a, b, level).low
    high = compute_ratio_interval(a, b, 1 - (1 - level) / count_pairs(n_groups)[..., None]).high
    low, high = (np.fmin.reduce(np.where(is_same_group, 1.0, x), axis=-1) for x in (low, high))
    return Interval(low, high)


def count_pairs(n_groups: NDArray[np.intp]) -> NDArray[np.intp]:
    """Count the comparisons among which a pair picked after seeing the data was found."""
    return np.maximum(n_groups * (n_groups - 1) // 2, 1)
