"""Run all the searches of one audit under one time limit."""

import heapq
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.core.parallel import ExecutionContext, map_parallel
from fairlab.optimize.nnls import MAX_ACTIVE_SET_TERMS
from fairlab.proxy_search.branch import compute_influence_bound
from fairlab.proxy_search.budget import WorkBudget, estimate_point_work, estimate_relaxation_work
from fairlab.proxy_search.chance import compute_chance_association
from fairlab.proxy_search.cone import AssociationCone, estimate_setup_seconds
from fairlab.proxy_search.problem import InfluenceBounds, SearchProblem
from fairlab.proxy_search.results import (
    CLEARED_VERDICTS,
    BestComponent,
    CaseKey,
    CaseResult,
    SearchResult,
    Verdict,
    decide_verdict,
)
from fairlab.proxy_search.terms import TermCovariance
from fairlab.proxy_search.threshold import (
    SearchMethod,
    ThresholdSearch,
    advance_searches,
    compute_curve,
)

SIGNS = {"pos": 1.0, "neg": -1.0}
_GRID_STEPS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.2)
_CURVE_POINTS = 25
_CURVE_SHARE = 0.25
"""The largest share of the time limit that is kept for the curves."""
_CHANCE_TIME_SHARE = 0.25
_MIN_CURVE_POINTS = 6
_THRESHOLD_WORK = 0.7
"""Under a work budget, the work for each ε that goes to tightening bounds after the verdicts."""
_CURVE_POINT_WORK = 0.9
"""The work for the points of all curves, which sets how many they have."""
_CURVE_BOUND_WORK = 0.3
"""The work for tightening the bounds of all curves."""
_THREADED_TERM_COUNTS = range(100, 601)
"""With fewer terms, threads contend for the GIL. With more, their relaxations take gigabytes."""
_MAX_THREADS = 4


@dataclass(frozen=True)
class SearchOptions:
    """The settings that all searches share. `time_limit` is in seconds."""

    delta: float = 0.05
    directions: tuple[str, ...] = ("pos", "neg")
    method: SearchMethod = "exact"
    exempt_tolerance: float = 0.05
    time_limit: float = 60.0
    has_work_budget: bool = False
    """Whether tightening stops after a fixed amount of work. Verdicts get all of the time."""
    compute_curves: bool = False
    seed: int = 0
    jobs: int = 1
    threshold_scales: tuple[float, ...] = ()
    """By attribute, a factor on ε and on `exempt_tolerance`. By default 1."""


@dataclass(frozen=True)
class _SearchSpace:
    """The terms that a search may use, and their cone."""

    keep: Mask
    cone: AssociationCone

    @classmethod
    def from_problem(cls, problem: SearchProblem, keep: Mask, deadline: float) -> "_SearchSpace":
        return cls(keep, AssociationCone.from_problem(problem.restrict_terms(keep), deadline))

    def build_component(
        self, search: str, threshold: float, solution: InfluenceBounds, max_influence: float
    ) -> BestComponent:
        """Return `solution` for all terms, given that no component exceeds `max_influence`."""
        alpha = np.zeros(len(self.keep))
        alpha[self.keep] = solution.alpha
        association = self.cone.problem.compute_association(solution.alpha)
        upper = max(solution.lower, min(solution.upper, max_influence))
        return BestComponent(search, threshold, alpha, association, solution.lower, upper)


@dataclass(frozen=True)
class _PlannedSearch:
    name: str
    space: _SearchSpace
    threshold: float
    search: ThresholdSearch

    def get_component(self, max_influence: float = math.inf) -> BestComponent:
        bounds = self.search.get_bounds()
        return self.space.build_component(self.name, self.threshold, bounds, max_influence)


class _SearchPlanner:
    """Starts the searches of one attribute and direction, which share their cones."""

    def __init__(
        self,
        terms: TermCovariance,
        attribute: int,
        direction: str,
        exempt: Mask,
        options: SearchOptions,
        deadline: float,
    ) -> None:
        protected_covariance = SIGNS[direction] * terms.protected_covariances[attribute]
        self._problem = SearchProblem(terms.gram, protected_covariance)
        self._active = terms.active
        self._exempt = exempt
        self._options = options
        self._deadline = deadline
        self._scale = options.threshold_scales[attribute] if options.threshold_scales else 1.0
        self.space = _SearchSpace.from_problem(self._problem, self._active, deadline)

    @cached_property
    def _variants(self) -> list[tuple[str, _SearchSpace, float]]:
        """The name, the space and the minimum threshold of each search."""
        if not self._exempt.any():
            return [("all", self.space, 0.0)]
        association = compute_exempt_association(
            self._problem, self._exempt & self._active, self._deadline
        )
        without_exempt = _SearchSpace.from_problem(
            self._problem, self._active & ~self._exempt, self._deadline
        )
        tolerance = self._scale * self._options.exempt_tolerance
        return [
            ("all", self.space, 0.0),
            ("without_exempt", without_exempt, 0.0),
            ("above_exempt", self.space, association + tolerance),
        ]

    def start_searches(self, epsilon: float, deadline: float) -> list[_PlannedSearch]:
        planned = []
        for name, space, min_threshold in self._variants:
            threshold = max(self._scale * epsilon, min_threshold)
            search = ThresholdSearch(space.cone, threshold, self._options.method, deadline)
            planned.append(_PlannedSearch(name, space, threshold, search))
        return planned


def search_proxies(
    terms: TermCovariance,
    exempt: Mask,
    thresholds: Sequence[Sequence[float]],
    effective_rows: float,
    options: SearchOptions,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> SearchResult:
    """Search each attribute in each direction, at the values of ε in ``thresholds[attribute]``."""
    active = terms.active
    term_count = int(active.sum())
    # A step under way when time runs out takes a while to yield its bound.
    limit = options.time_limit - min(0.3 * options.time_limit, (term_count / 500) ** 3)
    start = time.monotonic()
    end = start + limit
    keys = list(product(range(len(terms.protected_covariances)), options.directions))
    curve_seconds = 1 + len(keys) * _CURVE_POINTS * estimate_point_work(term_count) / 2
    deadline = end - min(_CURVE_SHARE * limit, curve_seconds) if options.compute_curves else end
    chance_deadline = start + _CHANCE_TIME_SHARE * limit
    chance = compute_chance_association(
        terms.gram[np.ix_(active, active)], effective_rows, len(keys), options.seed, chance_deadline
    )
    timed_out = term_count > MAX_ACTIVE_SET_TERMS and time.monotonic() >= chance_deadline
    step_count = len(keys) * (2 if options.compute_curves else 1) + 1

    # Every cone is fitted before any search starts, since a cone alone often gives the verdict.
    planners = {key: _SearchPlanner(terms, *key, exempt, options, deadline) for key in keys}
    plans = {}
    for done, (attribute, direction) in enumerate(keys):
        progress(done, step_count)
        for epsilon in thresholds[attribute]:
            planned = planners[attribute, direction].start_searches(epsilon, deadline)
            plans[CaseKey(attribute, direction, epsilon)] = planned
    _settle_verdicts(list(plans.values()), options.delta, deadline)
    work_scale = 1.0 if options.has_work_budget else math.inf
    work = _THRESHOLD_WORK * max(map(len, thresholds))
    if not options.compute_curves:
        work += _CURVE_POINT_WORK + _CURVE_BOUND_WORK
    max_influence = _tighten_bounds(
        [item.search for planned in plans.values() for item in planned],
        planners[keys[0]].space.cone.problem,
        WorkBudget(work_scale * work),
        deadline,
        options.jobs,
    )
    searches_end = time.monotonic()

    cases = []
    for key, planned in plans.items():
        components = tuple(item.get_component(max_influence) for item in planned)
        cases.append(
            CaseResult(
                *key,
                planned[0].space.cone.max_association,
                components,
                *decide_verdict(components, options.delta),
            )
        )
    if not all(component.optimal for case in cases for component in case.searches):
        searches_end += estimate_setup_seconds(term_count)
    timed_out |= searches_end >= deadline

    curves = {}
    if options.compute_curves:
        largest_association = max(case.max_association for case in cases)
        affordable = work_scale * _CURVE_POINT_WORK / len(keys) / estimate_point_work(term_count)
        point_count = int(np.clip(affordable, _MIN_CURVE_POINTS, _CURVE_POINTS))
        for done, (curve_key, planner) in enumerate(planners.items()):
            progress(len(keys) + 1 + done, step_count)
            space = planner.space
            grid = _build_grid(space.cone.max_association, largest_association, point_count)
            unrestricted = [
                plans[CaseKey(*curve_key, epsilon)][0] for epsilon in thresholds[curve_key[0]]
            ]
            known = {item.threshold: item.search.get_bounds() for item in unrestricted}
            # Each curve but the last gets half of the remaining time.
            curve_deadline = end if done == len(keys) - 1 else (time.monotonic() + end) / 2
            budget = WorkBudget(work_scale * _CURVE_BOUND_WORK / len(keys))
            points = compute_curve(space.cone, grid, options.method, curve_deadline, known, budget)
            timed_out |= time.monotonic() >= curve_deadline
            curves[curve_key] = [
                space.build_component("all", threshold, point, max_influence)
                for threshold, point in zip(grid.tolist(), points, strict=True)
            ]
    progress(step_count, step_count)
    return SearchResult(cases, curves, chance, timed_out)


def find_uncleared_cases(
    terms: TermCovariance,
    exempt: Mask,
    keys: Sequence[CaseKey],
    options: SearchOptions,
    deadline: float,
) -> list[CaseKey]:
    """Return the `keys` not proved `none` or `exempt`. Each search stops at its verdict."""
    uncleared = []
    for key in keys:
        planner = _SearchPlanner(terms, key.attribute, key.direction, exempt, options, deadline)
        planned = planner.start_searches(key.epsilon, deadline)
        _settle_verdicts([planned], options.delta, deadline)
        if _get_verdict(planned, options.delta) not in CLEARED_VERDICTS:
            uncleared.append(key)
    return uncleared


def _get_verdict(planned: Sequence[_PlannedSearch], delta: float) -> Verdict:
    return decide_verdict([item.get_component() for item in planned], delta)[1]


def _settle_verdicts(
    cases: Sequence[Sequence[_PlannedSearch]], delta: float, deadline: float
) -> None:
    """Advance the searches of the undecided `cases` in turn, until none can advance."""
    while time.monotonic() < deadline:
        cases = [planned for planned in cases if _get_verdict(planned, delta) == "undecided"]
        searches = [item.search for planned in cases for item in planned if item.search.is_open]
        if not searches:
            return
        advance_searches(searches, deadline, 1)


def _tighten_bounds(
    searches: Sequence[ThresholdSearch],
    problem: SearchProblem,
    budget: WorkBudget,
    deadline: float,
    jobs: int,
) -> float:
    """Advance each open search once, the strongest first, and then always that of the widest gap.

    Return a bound that holds for them all.
    """
    searches = [search for search in searches if search.is_open]
    searches.sort(key=lambda search: -round(search.get_bounds().lower, 9))
    max_influence = math.inf
    first_round_work = len(searches) * estimate_relaxation_work(len(problem.gram), 0)
    if first_round_work > budget.remaining:
        target = searches[0].get_bounds().lower
        max_influence = compute_influence_bound(problem, target, budget, deadline)
    thread_count = 1
    if math.isinf(budget.remaining) and len(problem.gram) in _THREADED_TERM_COUNTS:
        thread_count = min(jobs, _MAX_THREADS)  # under a budget, the order decides the result
    gaps = dict.fromkeys(searches, math.inf)
    expand_node = partial(ThresholdSearch.expand_node, deadline=deadline, budget=budget)
    while batch := heapq.nlargest(thread_count, gaps, key=gaps.__getitem__):
        steps = map_parallel(expand_node, batch, ExecutionContext(thread_count))
        for search, has_advanced in zip(batch, steps, strict=True):
            gaps[search] = search.compute_gap()
            if not has_advanced:
                del gaps[search]
    return max_influence


def compute_exempt_association(problem: SearchProblem, exempt: Mask, deadline: float) -> float:
    """Return the greatest association of a component of exempt terms, in either direction."""
    exempt_problem = problem.restrict_terms(exempt)
    return max(
        AssociationCone.from_problem(
            replace(
                exempt_problem, protected_covariance=sign * exempt_problem.protected_covariance
            ),
            deadline,
        ).max_association
        for sign in SIGNS.values()
    )


def _build_grid(max_association: float, largest_association: float, point_count: int) -> Floats:
    """Return round thresholds below ``max_association``, and a last one just short of it."""
    if max_association < 1e-12:
        return np.zeros(0)
    step = next(step for step in _GRID_STEPS if largest_association <= point_count * step)
    last = max_association * (1 - 1e-4)
    return np.append(np.round(np.arange(step, last, step), 6), last)
