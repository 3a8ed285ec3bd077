"""Shrinking a box without losing the optimum.

Each rule drops only points that are no better than the search's target, or that fail the
optimality conditions of ``max min(f, t²/ε)``: for some ``λ ≥ 0``, ``α_j`` is 1 where
``(Qα + λc)_j > 0`` and 0 where it is negative, and ``λ > 0`` only if ``t² ≤ εf``.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.proxy_search.problem import Index, SearchProblem

_ROUNDING_MARGIN = 1e-10
"""Every deduction is loosened by this relative amount, to stay on the safe side of rounding."""


@dataclass(frozen=True)
class SearchBox:
    """``low ≤ α ≤ high``; in its own coordinates, ``α = center + radius·x`` with ``|x| ≤ 1``."""

    low: Floats
    high: Floats

    @cached_property
    def center(self) -> Floats:
        """The midpoint."""
        return (self.low + self.high) / 2

    @cached_property
    def radius(self) -> Floats:
        """Half of each side."""
        return (self.high - self.low) / 2

    @cached_property
    def free(self) -> Index:
        """The sides that have any length."""
        return np.flatnonzero(self.high > self.low)

    def maximize_linear(self, protected_covariance: Floats) -> float:
        """Return the greatest ``protected_covariance·α``."""
        return float(
            protected_covariance @ self.center + np.abs(protected_covariance) @ self.radius
        )

    def restrict_sides(self, start: Floats, stop: Floats) -> SearchBox | None:
        """Return the part with ``start ≤ x ≤ stop`` on the free sides, or None if it is empty."""
        if (np.maximum(start, -1) > np.minimum(stop, 1)).any():
            return None
        free = self.free
        low = self.low.copy()
        high = self.high.copy()
        low[free] += self.radius[free] * np.maximum(start + 1, 0.0)
        high[free] -= self.radius[free] * np.maximum(1 - stop, 0.0)
        return SearchBox(np.minimum(low, high), high)


@dataclass(frozen=True)
class BoundingEllipsoid:
    """The points ``center + axes·u`` with ``‖u‖ ≤ 1``."""

    center: Floats
    axes: Floats

    @classmethod
    def from_quadratic(cls, matrix: Floats, level: float) -> BoundingEllipsoid | None:
        """Return an ellipsoid around the ``x`` in ``[-1, 1]^n`` with ``(1, x)'M(1, x) ≤ level``.

        None if there is no such ``x``. ``M`` is positive semidefinite; a little of
        ``‖x‖² ≤ n`` is added, which keeps the inverse well conditioned.
        """
        size = len(matrix) - 1
        ridge = 1e-8 * float(np.trace(matrix)) / size + 1e-3 * level / size
        values, vectors = np.linalg.eigh(matrix[1:, 1:] + ridge * np.eye(size))
        center = -vectors @ (matrix[0, 1:] @ vectors / values)
        squared_radius = level + 1.01 * ridge * size - matrix[0, 0] - matrix[0, 1:] @ center
        return (
            cls(center, vectors * np.sqrt(squared_radius / values)) if squared_radius > 0 else None
        )

    def compute_range(self, rows: Floats) -> tuple[Floats, Floats]:
        """Return the minimum and maximum of ``rows·x``."""
        middle = rows @ self.center
        half_width = np.linalg.norm(rows @ self.axes, axis=1)
        return middle - half_width, middle + half_width


def tighten_box(
    problem: SearchProblem,
    box: SearchBox,
    min_covariance: float,
    max_covariance: float,
    gradient_limits: tuple[Floats, Floats] | None = None,
) -> SearchBox | None:
    """Shrink ``box`` around any optimum in it with ``t ≥ min_covariance``; None if it holds none.

    ``max_covariance`` is the greatest ``t`` of an optimum that lies on the cone.
    ``gradient_limits`` are known limits on ``Qα``, if any.
    """
    protected_covariance = problem.protected_covariance
    magnitude = np.abs(problem.gram)
    rounding_error = _ROUNDING_MARGIN * magnitude.sum(axis=1)
    for _ in range(20):
        slack = box.maximize_linear(protected_covariance) - min_covariance * (1 - _ROUNDING_MARGIN)
        if slack < 0:
            return None
        max_move = np.divide(
            slack,
            np.abs(protected_covariance),
            out=np.ones_like(protected_covariance),
            where=np.abs(protected_covariance) > slack,
        )
        low = np.where(protected_covariance > 0, np.maximum(box.low, box.high - max_move), box.low)
        high = np.where(
            protected_covariance < 0, np.minimum(box.high, box.low + max_move), box.high
        )

        middle = problem.gram @ (low + high) / 2
        half_width = magnitude @ (high - low) / 2
        lower = middle - half_width
        upper = middle + half_width
        if gradient_limits is not None:
            lower = np.maximum(lower, gradient_limits[0])
            upper = np.minimum(upper, gradient_limits[1])
        lower = lower - rounding_error
        upper = upper + rounding_error
        multipliers = _bound_multiplier(
            protected_covariance, SearchBox(low, high), lower, upper, min_covariance, max_covariance
        )
        if multipliers is None:
            return None
        low_product = multipliers[0] * protected_covariance
        high_product = multipliers[1] * protected_covariance
        fix_at_one = lower + np.minimum(low_product, high_product) > 0
        fix_at_zero = upper + np.maximum(low_product, high_product) < 0
        if (
            (fix_at_one & (high < 1)).any()
            or (fix_at_zero & (low > 0)).any()
            or (fix_at_one & fix_at_zero).any()
        ):
            return None
        shrunk = SearchBox(np.where(fix_at_one, 1.0, low), np.where(fix_at_zero, 0.0, high))
        if (shrunk.radius >= 0.9 * box.radius).all():
            return shrunk
        box = shrunk
    return box


def _bound_multiplier(
    protected_covariance: Floats,
    box: SearchBox,
    lower: Floats,
    upper: Floats,
    min_covariance: float,
    max_covariance: float,
) -> tuple[float, float] | None:
    """Return bounds on ``λ``, given ``lower ≤ Qα ≤ upper``; None if no ``λ`` fits.

    Side ``j`` must be at the end that raises ``t`` once ``λ`` passes one breakpoint, and at the
    other end below a second. A ``λ`` that is too low leaves ``t`` under ``min_covariance``, and one
    that is too high puts it over ``max_covariance``.
    """
    active = protected_covariance != 0
    breakpoints = -np.stack([lower[active], upper[active]]) / protected_covariance[active]
    min_breakpoints = breakpoints.min(axis=0)
    max_breakpoints = breakpoints.max(axis=0)
    covariance_change = (2 * np.abs(protected_covariance) * box.radius)[active]
    base_covariance = box.maximize_linear(protected_covariance) - covariance_change.sum()
    rounding_error = _ROUNDING_MARGIN * float(np.abs(protected_covariance).sum())

    def find_multiplier(multipliers: Floats, level: float) -> float:
        if base_covariance >= level:
            return 0.0
        order = np.argsort(multipliers, kind="stable")
        step = int(np.searchsorted(base_covariance + np.cumsum(covariance_change[order]), level))
        return max(float(multipliers[order[step]]), 0.0) if step < len(order) else 1e150

    min_multiplier = find_multiplier(min_breakpoints, min_covariance - rounding_error)
    max_multiplier = find_multiplier(max_breakpoints, max_covariance + rounding_error)
    raising_end = np.where(protected_covariance > 0, box.high == 1, box.low == 0)[active]
    lowering_end = np.where(protected_covariance > 0, box.low == 0, box.high == 1)[active]
    min_multiplier = max(min_multiplier, float(min_breakpoints[~lowering_end].max(initial=0.0)))
    max_multiplier = min(max_multiplier, float(max_breakpoints[~raising_end].min(initial=np.inf)))
    return (min_multiplier, max_multiplier) if min_multiplier <= max_multiplier else None
