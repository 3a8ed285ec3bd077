"""Branch and bound for ``max min(f, t²/ε)`` over the unit box."""

from __future__ import annotations

import heapq
import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.proxy_search.boxes import SearchBox, tighten_box
from fairlab.proxy_search.budget import WorkBudget, estimate_relaxation_work
from fairlab.proxy_search.local_search import (
    evaluate_objective,
    maximize_on_edges,
    run_local_search,
)
from fairlab.proxy_search.problem import (
    OPTIMALITY_GAP,
    Index,
    InfluenceBounds,
    SearchProblem,
    add_margin,
)
from fairlab.proxy_search.relaxation import solve_relaxation

_MAX_RELAXED_SIDES = 1200
"""The free sides beyond which a relaxation would take more than a gigabyte."""
_MAX_GAP_RATIO = 0.7
"""A box is split once a round of cuts leaves more than this share of its gap."""


@dataclass(frozen=True)
class _SearchNode:
    box: SearchBox
    bound: float
    cuts: Index


class BranchAndBound:
    """The search for the strongest feasible component, given that the aligned corner is feasible.

    It advances one node at a time, and `get_bounds` holds at every point. ``starts`` are any points
    of the box for local search, and ``upper_bound`` is a known bound. Boxes with at most
    ``max_enumerated_sides`` free sides are solved by visiting their edges.
    """

    def __init__(
        self,
        problem: SearchProblem,
        epsilon: float,
        starts: Sequence[Floats] = (),
        upper_bound: float = math.inf,
        deadline: float = math.inf,
        max_enumerated_sides: int = 15,
    ) -> None:
        self._problem = problem
        self._epsilon = epsilon
        self._max_enumerated_sides = max_enumerated_sides
        self._best = problem.aligned_corner
        self._value = evaluate_objective(problem, epsilon, self._best)
        self._upper_bound = min(
            upper_bound, float(problem.protected_covariance @ problem.aligned_corner) ** 2 / epsilon
        )
        self._order = itertools.count()
        self._queue: list[tuple[float, int, _SearchNode]] = []
        size = len(problem.protected_covariance)
        unit_box = SearchBox(np.zeros(size), np.ones(size))
        if size <= max_enumerated_sides:
            self._enumerate_edges(unit_box)
            self._upper_bound = min(self._upper_bound, self._value * (1 + 1e-8))
            return
        main_axis = (problem.gram[problem.std.argmax()] > 0).astype(np.float64)
        for start in (*starts, problem.aligned_corner, main_axis, 1 - main_axis, unit_box.high):
            self._update_incumbent(run_local_search(problem, epsilon, start, deadline))
            if time.monotonic() >= deadline:
                break
        self._push_node(_SearchNode(unit_box, self._upper_bound, np.empty((0, 2), dtype=np.intp)))

    @property
    def is_open(self) -> bool:
        """Whether another step could improve either bound."""
        return (
            self._max_bound > self._target and len(self._queue[0][2].box.free) <= _MAX_RELAXED_SIDES
        )

    @property
    def next_node_work(self) -> float:
        """The estimated work of the next `expand_node`."""
        node = self._queue[0][2]
        return estimate_relaxation_work(len(node.box.free), len(node.cuts))

    def expand_node(self, deadline: float = math.inf) -> None:
        """Expand the node of highest bound. ``deadline`` is in ``time.monotonic``."""
        for child in self._branch_node(heapq.heappop(self._queue)[2], deadline):
            self._push_node(child)

    def get_bounds(self) -> InfluenceBounds:
        problem = self._problem
        # Toward the aligned corner t only grows, so the point where it turns feasible is no worse.
        alpha = problem.find_last_feasible(
            problem.aligned_corner, self._best, add_margin(self._epsilon)
        )
        lower = problem.compute_influence(alpha)
        upper = min(max(self._max_bound, self._target), self._upper_bound)
        return InfluenceBounds(alpha, lower, max(lower, upper))

    @property
    def _max_bound(self) -> float:
        return self._queue[0][2].bound if self._queue else 0.0

    @property
    def _target(self) -> float:
        """Points no better than this need not be found. Half the gap is kept in reserve."""
        return self._value * (1 + OPTIMALITY_GAP / 2)

    @property
    def _min_covariance(self) -> float:
        """The least ``t`` of a point that is better than the target."""
        return math.sqrt(self._epsilon * self._target)

    def _push_node(self, node: _SearchNode) -> None:
        heapq.heappush(self._queue, (-node.bound, next(self._order), node))

    def _update_incumbent(self, alpha: Floats) -> None:
        value = evaluate_objective(self._problem, self._epsilon, alpha)
        if value > self._value:
            self._best = alpha
            self._value = value

    def _enumerate_edges(self, box: SearchBox) -> None:
        self._update_incumbent(maximize_on_edges(self._problem, self._epsilon, box.low, box.high))

    def _narrow_box(
        self, box: SearchBox, bound: float, gradient_limits: tuple[Floats, Floats] | None = None
    ) -> SearchBox | None:
        """Shrink a box, and finish it if it is then small. None if nothing is left to search."""
        max_covariance = math.sqrt(self._epsilon * bound)
        shrunk = tighten_box(
            self._problem, box, self._min_covariance, max_covariance, gradient_limits
        )
        if shrunk is not None and len(shrunk.free) <= self._max_enumerated_sides:
            self._enumerate_edges(shrunk)
            return None
        return shrunk

    def _branch_node(self, node: _SearchNode, deadline: float) -> list[_SearchNode]:
        """Bound a node, then drop it, queue it again with new cuts, or split it in two."""
        problem = self._problem
        box = self._narrow_box(node.box, node.bound)
        if box is None:
            return []
        relaxed = solve_relaxation(
            problem, box, self._min_covariance, node.cuts, self._target, deadline
        )
        cone_bound = box.maximize_linear(problem.protected_covariance) ** 2 / self._epsilon
        bound = min(node.bound, relaxed.certificate.bound, cone_bound)
        if bound > self._target:
            self._update_incumbent(
                run_local_search(problem, self._epsilon, relaxed.point, deadline)
            )
        reduction = relaxed.reduce_box(problem, self._target) if bound > self._target else None
        box = None if reduction is None else self._narrow_box(reduction[0], bound, reduction[1])
        if box is None:
            return []

        child = _SearchNode(box, bound, relaxed.cuts)
        gap_decreased = bound - self._target < _MAX_GAP_RATIO * (node.bound - self._target)
        has_new_cuts = len(relaxed.cuts) > 0 and len(node.cuts) == 0
        if gap_decreased or has_new_cuts:
            return [child]
        branch_index = box.free[(relaxed.branching_scores * box.radius)[box.free].argmax()]
        below = box.high.copy()
        above = box.low.copy()
        below[branch_index] = above[branch_index] = box.center[branch_index]
        return [
            replace(child, box=SearchBox(box.low, below)),
            replace(child, box=SearchBox(above, box.high)),
        ]


def compute_influence_bound(
    problem: SearchProblem, target: float, budget: WorkBudget, deadline: float
) -> float:
    """Bound the influence of every component, whatever its association.

    One relaxation thus serves all attributes, directions and thresholds. ``target`` is an
    influence that some component has. The bound is infinite if ``budget`` cannot pay for it.
    """
    size = len(problem.gram)
    if size > _MAX_RELAXED_SIDES or not budget.try_spend(estimate_relaxation_work(size, 0)):
        return math.inf
    box = SearchBox(np.zeros(size), np.ones(size))
    no_cuts = np.empty((0, 2), dtype=np.intp)
    return solve_relaxation(problem, box, -math.inf, no_cuts, target, deadline).certificate.bound
