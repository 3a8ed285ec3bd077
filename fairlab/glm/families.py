"""Distribution families: the deviance of a target `y` at a linear score, and its derivatives.

All methods are elementwise and unweighted, and leave their arguments unchanged.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError, format_count
from fairlab.core.types import FamilyName
from fairlab.glm.links import Link

_MAX_EXPONENT = 60.0  # keeps the sums at a rejected trial point finite, also in float32


@dataclass(frozen=True)
class TargetCounts:
    """Row counts by the range of the target. `a + b` describes the rows of both."""

    negative: int
    zero: int
    above_one: int

    @staticmethod
    def from_target(y: Floats) -> "TargetCounts":
        return TargetCounts(*(int(np.count_nonzero(mask)) for mask in (y < 0, y == 0, y > 1)))

    def __add__(self, other: "TargetCounts") -> "TargetCounts":
        return TargetCounts(
            self.negative + other.negative, self.zero + other.zero, self.above_one + other.above_one
        )


class Family(ABC):
    """A distribution of the target, with its link."""

    link: ClassVar[Link]

    @property
    @abstractmethod
    def name(self) -> FamilyName:
        """The value of `--family`."""

    @abstractmethod
    def compute_loss(self, y: Floats, scores: Floats) -> Floats:
        """Return the part of the negative log-likelihood that has `scores`. It is affine in `y`."""

    @abstractmethod
    def compute_min_loss(self, y: Floats) -> Floats:
        """Return the infimum of `compute_loss` over the scores."""

    def compute_deviance(self, y: Floats, scores: Floats) -> Floats:
        """Return the unit deviance of each row."""
        return 2 * (self.compute_loss(y, scores) - self.compute_min_loss(y))

    @abstractmethod
    def compute_derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """Return the first and second derivatives of half the unit deviance in `scores`."""

    @abstractmethod
    def validate_target(self, counts: TargetCounts, target_name: str) -> None:
        """Raise InputError if some target value is outside the support of the distribution."""

    @property
    def boundaries(self) -> tuple[float, ...]:
        """The valid target values that only an infinite score fits: the lower, then the upper."""
        return ()


@dataclass(frozen=True)
class Gaussian(Family):
    """Squared error."""

    link = Link.IDENTITY

    @property
    def name(self) -> FamilyName:
        return "gaussian"

    def compute_loss(self, y: Floats, scores: Floats) -> Floats:
        return scores * (scores / 2 - y)

    def compute_min_loss(self, y: Floats) -> Floats:
        return -(y**2) / 2

    def compute_deviance(self, y: Floats, scores: Floats) -> Floats:
        return (scores - y) ** 2

    def compute_derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        errors = scores - y
        return errors, np.ones_like(errors)

    def validate_target(self, counts: TargetCounts, target_name: str) -> None:
        """Accept every finite value."""


@dataclass(frozen=True)
class Binomial(Family):
    """A 0/1 outcome, or a proportion whose weight is its number of trials."""

    link = Link.LOGIT

    @property
    def name(self) -> FamilyName:
        return "binomial"

    @property
    def boundaries(self) -> tuple[float, ...]:
        return (0.0, 1.0)

    def compute_loss(self, y: Floats, scores: Floats) -> Floats:
        linear = np.maximum(scores, 0.0) - y * scores
        return np.asarray(np.log(1 + np.exp(-np.abs(scores))) + linear)

    def compute_min_loss(self, y: Floats) -> Floats:
        if not ((y > 0) & (y < 1)).any():
            return np.zeros_like(y)
        return -_multiply_by_log(y) - _multiply_by_log(1 - y)

    def compute_derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        means = self.link.compute_mean(scores)
        return means - y, means * (1 - means)

    def validate_target(self, counts: TargetCounts, target_name: str) -> None:
        if invalid_count := counts.negative + counts.above_one:
            raise InputError(
                f"The target {target_name!r} is outside [0, 1] in "
                f"{format_count(invalid_count, 'row')}, but --family binomial needs two classes "
                "or a proportion. For successes out of several trials, name the number of trials "
                "with --exposure. For other counts, use --family poisson."
            )


@dataclass(frozen=True)
class Tweedie(Family):
    """Variance proportional to `mean ** power`: Poisson at `power` 1, and Gamma at 2."""

    power: float
    link = Link.LOG

    def __post_init__(self) -> None:
        if not 1 <= self.power <= 2:
            raise InputError(f"--tweedie-power must be between 1 and 2, but is {self.power:g}.")

    @property
    def name(self) -> FamilyName:
        if self.power == 1:
            return "poisson"
        return "gamma" if self.power == 2 else "tweedie"

    @property
    def boundaries(self) -> tuple[float, ...]:
        return () if self.power == 2 else (0.0,)

    def compute_loss(self, y: Floats, scores: Floats) -> Floats:
        if self.power == 1:
            return _exponentiate(scores) - y * scores
        if self.power == 2:
            return scores + y * _exponentiate(-scores)
        fitted, observed = self._compute_powers(y, scores)
        return fitted * (1 / (2 - self.power)) + observed * (1 / (self.power - 1))

    def compute_min_loss(self, y: Floats) -> Floats:
        if self.power == 1:
            return y - _multiply_by_log(y)
        if self.power == 2:
            return np.log(y) + 1
        return np.asarray(y ** (2 - self.power) * (1 / (2 - self.power) + 1 / (self.power - 1)))

    def compute_derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        if self.power == 1:
            means = _exponentiate(scores)
            return means - y, means
        if self.power == 2:
            ratios = y * _exponentiate(-scores)
            return 1 - ratios, ratios
        fitted, observed = self._compute_powers(y, scores)
        return fitted - observed, (2 - self.power) * fitted + (self.power - 1) * observed

    def _compute_powers(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """Return `mean ** (2 − power)` and `y · mean ** (1 − power)`."""
        fitted = _exponentiate((2 - self.power) * scores)
        if self.power == 1.5:  # the exponents are opposite
            return fitted, y / fitted
        return fitted, y * _exponentiate((1 - self.power) * scores)

    def validate_target(self, counts: TargetCounts, target_name: str) -> None:
        if counts.negative:
            raise InputError(
                f"The target {target_name!r} is negative in {format_count(counts.negative, 'row')}"
                f", but --family {self.name} has no negative counts or amounts. Correct or remove "
                "those rows, or use --family gaussian."
            )
        if counts.zero and self.power == 2:
            raise InputError(
                f"The target {target_name!r} is 0 in {format_count(counts.zero, 'row')}, but "
                "--family gamma needs positive values. For a severity model, name the claim count "
                "with --exposure, which drops rows without claims. To keep the zeros, use "
                "--family tweedie."
            )


def get_family(name: FamilyName, tweedie_power: float = 1.5) -> Family:
    """Return the family `name`. Only "tweedie" uses `tweedie_power`."""
    if name == "gaussian":
        return Gaussian()
    if name == "binomial":
        return Binomial()
    return Tweedie({"poisson": 1.0, "gamma": 2.0, "tweedie": tweedie_power}[name])


def _exponentiate(values: Floats) -> Floats:
    if values.size and not -_MAX_EXPONENT < values.min() <= values.max() < _MAX_EXPONENT:
        values = np.clip(values, -_MAX_EXPONENT, _MAX_EXPONENT)
    return np.exp(values)


def _multiply_by_log(values: Floats) -> Floats:
    """Return `values · log(values)`, which is 0 at 0."""
    return values * np.log(np.maximum(values, 1e-300))
