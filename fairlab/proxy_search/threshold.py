"""The strongest component at one threshold, and the curve of it over many."""

import math
import time
from collections.abc import Sequence
from typing import Literal

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.proxy_search.branch import BranchAndBound
from fairlab.proxy_search.budget import WorkBudget, estimate_relaxation_work
from fairlab.proxy_search.cone import AssociationCone
from fairlab.proxy_search.problem import (
    NEGLIGIBLE_INFLUENCE,
    OPTIMALITY_GAP,
    PERFECT_ASSOCIATION,
    InfluenceBounds,
    add_margin,
)

SearchMethod = Literal["exact", "approx"]

_MIN_EPSILON = 1e-14
"""The cone is a half-space at 0 and has no interior at 1, so the solvers work just inside both."""
_MAX_CURVE_NODES = 12
"""For each point of a narrow model's curve. A count, unlike a timeout, is deterministic."""


class ThresholdSearch:
    """One problem at one threshold. Most are settled at once; the rest advance by `expand_node`.

    ``previous`` is the result at a lower threshold: its upper bound holds here too, and its
    component may still be the answer. ``start`` is the component at a nearby threshold.
    """

    def __init__(
        self,
        cone: AssociationCone,
        epsilon: float,
        method: SearchMethod = "exact",
        deadline: float = math.inf,
        previous: InfluenceBounds | None = None,
        start: Floats | None = None,
    ) -> None:
        self._cone = cone
        self._requested_epsilon = epsilon
        self._epsilon = epsilon = min(max(epsilon, _MIN_EPSILON), PERFECT_ASSOCIATION)
        problem = cone.problem
        upper_bound = cone.compute_upper_bound(epsilon)
        self._state: InfluenceBounds | BranchAndBound
        if self._requested_epsilon > 1 or not problem.is_feasible(cone.anchor, epsilon):
            possible = upper_bound > NEGLIGIBLE_INFLUENCE and self._requested_epsilon <= 1
            self._state = InfluenceBounds(0 * cone.anchor, 0.0, upper_bound if possible else 0.0)
        elif method == "approx":
            alpha, bound = cone.maximize_linear(problem.std, epsilon, deadline)
            self._state = self._build_bounds(alpha, bound**2)
        elif (
            previous
            and previous.is_within_gap(OPTIMALITY_GAP)
            and problem.is_feasible(previous.alpha, add_margin(epsilon))
        ):
            self._state = previous
        elif problem.is_feasible(problem.aligned_corner, epsilon):
            starts = [previous.alpha] if previous else []
            upper_bound = min(upper_bound, previous.upper) if previous else upper_bound
            self._state = BranchAndBound(problem, epsilon, starts, upper_bound, deadline)
        else:
            alpha, bound = cone.maximize_linear(
                problem.protected_covariance, epsilon, deadline, start
            )
            if problem.compute_association(alpha) > epsilon * (1 + OPTIMALITY_GAP / 10):
                # Inside the cone, t does not fall on the way to its surface, where f = t²/ε.
                alpha = problem.find_last_feasible(
                    alpha, problem.aligned_corner, add_margin(epsilon)
                )
            self._state = self._build_bounds(alpha, min(upper_bound, bound**2 / epsilon))

    @property
    def is_open(self) -> bool:
        return isinstance(self._state, BranchAndBound) and self._state.is_open

    def expand_node(self, deadline: float, budget: WorkBudget) -> bool:
        """Take one step if the search is open and `budget` can pay. Return whether it did."""
        if not (isinstance(self._state, BranchAndBound) and self._state.is_open):
            return False
        if time.monotonic() >= deadline or not budget.try_spend(self._state.next_node_work):
            return False
        self._state.expand_node(deadline)
        return True

    def compute_gap(self) -> float:
        """Return the relative distance between the bounds, rounded so that it is repeatable."""
        bounds = self.get_bounds()
        return round(bounds.upper / max(bounds.lower, NEGLIGIBLE_INFLUENCE) - 1, 6)

    def get_bounds(self) -> InfluenceBounds:
        bounds = (
            self._state.get_bounds() if isinstance(self._state, BranchAndBound) else self._state
        )
        problem = self._cone.problem
        if self._requested_epsilon > PERFECT_ASSOCIATION:
            anchor_bounds = self._build_bounds(self._cone.anchor, bounds.upper)
            return (
                anchor_bounds
                if bounds.lower and anchor_bounds.is_within_gap(OPTIMALITY_GAP)
                else bounds
            )
        if self._requested_epsilon < _MIN_EPSILON and problem.aligned_corner.any():
            # A component with t ≥ 0 is feasible after moving a small share of the way to v. That
            # changes its standard deviation by at most that share of `width`, the distance to v.
            root = width = float(problem.std.sum())
            for _ in range(3):
                share = (
                    math.sqrt(_MIN_EPSILON)
                    * width
                    / float(problem.protected_covariance @ problem.aligned_corner)
                )
                root = min(root, math.sqrt(bounds.upper) + share * width)
                width = min(
                    width, root + math.sqrt(problem.compute_influence(problem.aligned_corner))
                )
            return self._build_bounds(bounds.alpha, root**2)
        return bounds

    def _build_bounds(self, alpha: Floats, upper: float) -> InfluenceBounds:
        lower = self._cone.problem.compute_influence(alpha)
        return InfluenceBounds(alpha, lower, max(lower, upper))


def advance_searches(
    searches: Sequence[ThresholdSearch],
    deadline: float,
    rounds: float = math.inf,
    budget: WorkBudget | None = None,
) -> None:
    """Advance the open searches in turn, so that a hard one cannot starve the others."""
    budget = budget or WorkBudget()
    while rounds > 0 and searches:
        rounds -= 1
        searches = [search for search in searches if search.expand_node(deadline, budget)]


def compute_curve(
    cone: AssociationCone,
    thresholds: Floats,
    method: SearchMethod,
    deadline: float,
    known: dict[float, InfluenceBounds],
    budget: WorkBudget | None = None,
) -> list[InfluenceBounds]:
    """Return the bounds at each of the ascending ``thresholds``, some of which are ``known``."""
    problem = cone.problem
    budget = budget or WorkBudget()
    bounds = dict(known)
    max_nodes = np.clip(
        round(_MAX_CURVE_NODES * (120 / len(problem.protected_covariance)) ** 2),
        1,
        _MAX_CURVE_NODES,
    )
    # Those that one cone program settles go first, since the others may use up the time. They
    # descend from the anchor, each starting at the solution of the one before.
    corner_association = problem.compute_association(problem.aligned_corner)
    convex = thresholds[thresholds > corner_association][::-1]
    start = cone.anchor
    for epsilon in (*convex.tolist(), *thresholds[thresholds <= corner_association].tolist()):
        if epsilon in bounds:
            continue
        previous = bounds.get(max((value for value in bounds if value < epsilon), default=-1.0))
        can_branch = budget.remaining >= estimate_relaxation_work(len(start), 0)
        if previous and not can_branch and problem.is_feasible(previous.alpha, add_margin(epsilon)):
            bounds[epsilon] = previous
        elif time.monotonic() >= deadline:
            alpha = cone.anchor if epsilon <= cone.max_association else np.zeros_like(cone.anchor)
            influence = problem.compute_influence(alpha)
            bounds[epsilon] = InfluenceBounds(
                alpha, influence, max(influence, cone.compute_upper_bound(epsilon))
            )
        else:
            search = ThresholdSearch(cone, epsilon, method, deadline, previous, start)
            advance_searches([search], deadline, max_nodes, budget)
            bounds[epsilon] = search.get_bounds()
            start = bounds[epsilon].alpha
    points = [bounds[epsilon] for epsilon in thresholds.tolist()]
    if method == "approx":
        return points
    # An upper bound holds for all higher thresholds, and a component for all lower ones.
    uppers = np.minimum.accumulate([point.upper for point in points]).tolist()
    best = [max(points[index:], key=lambda point: point.lower) for index in range(len(points))]
    return [
        InfluenceBounds(point.alpha, point.lower, max(point.lower, upper))
        for point, upper in zip(best, uppers, strict=True)
    ]
