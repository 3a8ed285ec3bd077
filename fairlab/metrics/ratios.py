"""Ratios of totals by group, and normal intervals for estimates and their contrasts."""

from dataclasses import dataclass

import numpy as np

from fairlab.core.arrays import Floats, Indices
from fairlab.metrics.intervals import Interval
from fairlab.metrics.rates import divide_or_nan


@dataclass(frozen=True)
class RatioSums:
    """The sums behind ``Σwu / Σwv`` in each group. `a + b` describes the rows of both."""

    numerator: Floats
    denominator: Floats
    products: Floats
    """``Σqu²``, ``Σquv`` and ``Σqv²``, where ``q`` is ``w²``, or ``w`` for frequency weights."""

    @staticmethod
    def from_arrays(
        group: Indices,
        group_count: int,
        terms: tuple[Floats, Floats],
        weight: Floats,
        variance_weight: Floats,
    ) -> "RatioSums":
        """`terms` holds ``u`` and ``v``, and `variance_weight` holds ``q``."""
        u, v = terms
        products = [variance_weight * product for product in (u * u, u * v, v * v)]
        sums: Floats = np.array(
            [np.bincount(group, row, group_count) for row in (weight * u, weight * v, *products)]
        )
        return RatioSums(sums[0], sums[1], sums[2:])

    def __add__(self, other: "RatioSums") -> "RatioSums":
        return RatioSums(
            self.numerator + other.numerator,
            self.denominator + other.denominator,
            self.products + other.products,
        )

    def select_groups(self, indices: Indices) -> "RatioSums":
        return RatioSums(
            self.numerator[indices], self.denominator[indices], self.products[:, indices]
        )

    @property
    def value(self) -> Floats:
        return divide_or_nan(self.numerator, self.denominator)

    @property
    def size(self) -> Floats:
        """Kish's effective number of rows, with ``wv`` as the weight."""
        return divide_or_nan(self.denominator**2, self.products[2])

    @property
    def degrees_of_freedom(self) -> Floats:
        return np.where(self.size > 1 + 1e-9, self.size - 1, np.nan)

    @property
    def variance(self) -> Floats:
        """The linearised variance ``Σq(u - value·v)² / (Σwv)²``, with Bessel's correction."""
        uu, uv, vv = self.products
        residual = np.maximum(uu - 2 * self.value * uv + self.value**2 * vv, 0.0)
        return divide_or_nan(residual * self.size, self.denominator**2 * self.degrees_of_freedom)


def compute_critical_value(level: float, degrees_of_freedom: Floats | None = None) -> Floats:
    """Return the two-sided quantile of Student's t distribution, or else of the normal."""
    from scipy.special import ndtri, stdtrit

    if degrees_of_freedom is None:
        return np.asarray(ndtri((1 + level) / 2))
    return np.asarray(stdtrit(degrees_of_freedom, (1 + level) / 2))


def compute_wald_interval(value: Floats, variance: Floats, critical_value: Floats) -> Interval:
    half_width = critical_value * np.sqrt(np.maximum(variance, 0.0))
    return Interval(value - half_width, value + half_width)


def compute_log_interval(value: Floats, variance: Floats, critical_value: Floats) -> Interval:
    """Return Wald's interval on the log scale, which suits skewed totals. NaN unless positive."""
    factor = np.exp(np.minimum(critical_value * divide_or_nan(np.sqrt(variance), value), 700))
    return Interval(value / factor, value * factor)


def compute_wald_p_value(value: Floats, variance: Floats) -> Floats:
    """Test, two-sided, whether the true value is 0. NaN where `variance` is not positive."""
    from scipy.special import ndtr

    return np.asarray(2 * ndtr(-divide_or_nan(np.abs(value), np.sqrt(np.maximum(variance, 0.0)))))


def compute_contrast_variance(covariance: Floats, reference: int) -> Floats:
    """Return the variance of each estimate minus that of index `reference`."""
    variance = np.diag(covariance)
    return np.asarray(np.maximum(variance + variance[reference] - 2 * covariance[reference], 0.0))


def compute_fieller_interval(
    values: Floats, covariance: Floats, reference: int, critical_value: Floats
) -> Interval:
    """Return each ``r`` for which Wald's interval of ``value - r·values[reference]`` holds 0.

    It is unbounded if the reference's own interval holds 0.
    """
    squared = critical_value**2
    quadratic = values[reference] ** 2 - squared * covariance[reference, reference]
    linear = values * values[reference] - squared * covariance[reference]
    constant = values**2 - squared * np.diag(covariance)
    root = np.sqrt(np.maximum(linear**2 - quadratic * constant, 0.0))
    is_unbounded = (quadratic <= 0) & ~np.isnan(root)
    return Interval(
        np.where(is_unbounded, -np.inf, divide_or_nan(linear - root, quadratic)),
        np.where(is_unbounded, np.inf, divide_or_nan(linear + root, quadratic)),
    )
