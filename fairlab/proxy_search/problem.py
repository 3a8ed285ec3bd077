"""Association and influence of a model's components, from covariances alone.

The model is a sum of terms ``T_j`` and a component is ``P = Σ α_j T_j`` with ``α`` in the unit
box (Yeom, Datta and Fredrikson, 2018). With the model and the attribute ``Z`` scaled to unit
variance, ``Q = Cov(T)`` and ``c = Cov(T, Z)``:

    influence  f = α'Qα        covariance  t = c·α        association = t² / f
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fairlab.core.arrays import Floats, Mask

Index = NDArray[np.intp]

OPTIMALITY_GAP = 1e-4
"""The relative distance between the two bounds at which a search counts as optimal."""

NEGLIGIBLE_INFLUENCE = 1e-12
"""An influence below this share of the model's variance is rounding error."""

PERFECT_ASSOCIATION = 1 - 1e-10
"""An association above this is 1 but for rounding."""


@dataclass(frozen=True)
class SearchProblem:
    """One attribute and direction: ``gram`` is ``Q``, and ``protected_covariance`` is ``±c``."""

    gram: Floats
    protected_covariance: Floats

    @cached_property
    def std(self) -> Floats:
        """Each term's standard deviation."""
        return np.sqrt(np.diag(self.gram))

    @cached_property
    def aligned_corner(self) -> Floats:
        """The corner ``v`` that takes every term with ``c_j > 0``, and so maximises ``t``."""
        return (self.protected_covariance > 0).astype(np.float64)

    @cached_property
    def positive_sum(self) -> float:
        """The sum of the positive entries of ``Q``, which bounds every influence."""
        return float(np.maximum(self.gram, 0.0).sum())

    def compute_influence(self, alpha: Floats) -> float:
        """Return ``Var P / Var Ŷ``."""
        return max(float(alpha @ self.gram @ alpha), 0.0)

    def compute_association(self, alpha: Floats) -> float:
        """Return ``corr(P, Z)²``, or 0 for a constant component."""
        influence = self.compute_influence(alpha)
        if influence <= 1e-14 * float(self.std @ alpha) ** 2:
            return 0.0
        return min(float(self.protected_covariance @ alpha) ** 2 / influence, 1.0)

    def is_feasible(self, alpha: Floats, epsilon: float) -> bool:
        """Return whether the component has ``t > 0`` and an association of at least ``epsilon``."""
        return (
            bool(self.protected_covariance @ alpha > 0)
            and self.compute_association(alpha) >= epsilon
        )

    def restrict_terms(self, keep: Mask) -> SearchProblem:
        """Return the problem with the other terms' ``α`` held at 0."""
        if keep.all():
            return self
        return SearchProblem(self.gram[np.ix_(keep, keep)], self.protected_covariance[keep])

    def find_last_feasible(self, inside: Floats, outside: Floats, epsilon: float) -> Floats:
        """Return the feasible point nearest ``outside`` on the segment from feasible ``inside``.

        Feasible components form a convex cone, so bisection finds where the segment leaves it.
        """
        if self.is_feasible(outside, epsilon):
            return outside
        step = outside - inside
        low = 0.0
        high = 1.0
        for _ in range(48):
            middle = (low + high) / 2
            if self.is_feasible(inside + middle * step, epsilon):
                low = middle
            else:
                high = middle
        return np.clip(inside + low * step, 0.0, 1.0)


@dataclass(frozen=True)
class InfluenceBounds:
    """The incumbent, its influence, and a proved upper bound over all feasible components."""

    alpha: Floats
    lower: float
    upper: float

    def is_within_gap(self, gap: float) -> bool:
        """Return whether the component is proved to be within ``gap`` of the strongest."""
        return self.upper <= self.lower * (1 + gap) + NEGLIGIBLE_INFLUENCE


def add_margin(epsilon: float) -> float:
    """Return a threshold just above ``epsilon``, so that a result still passes after rounding."""
    return float(epsilon + 1e-10 * np.sqrt(epsilon) * (1 - epsilon) + 1e-11 * epsilon)


def decompose_correlation(gram: Floats) -> tuple[Floats, Floats]:
    """Return ``(s, V)`` with ``corr(T) = V·diag(s²)·V'``, without the null space.

    Unlike a Cholesky factor this exists for collinear terms. No term may be constant.
    """
    std = np.sqrt(np.diag(gram))
    values, eigenvectors = np.linalg.eigh(gram / np.outer(std, std))
    # The dual bounds use this factor in place of Q, so a dropped eigenvalue is an error in a bound.
    # The cutoff is therefore at rounding level, below the rank tolerance that regularises fits.
    keep = values > 1e-14 * values.sum()
    return np.sqrt(values[keep]), eigenvectors[:, keep]
