"""The smallest set of terms that holds a proxy.

Small sets are enumerated by size, which proves a result minimal. If they are too many, a greedy
search gives a set that may not be minimal. Work is limited by counts, so results are repeatable.
"""

from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.proxy_search.cone import AssociationCone
from fairlab.proxy_search.problem import Index, SearchProblem, add_margin
from fairlab.proxy_search.threshold import ThresholdSearch

_MAX_SUBSETS = 20_000
"""The number of subsets of one size that may be screened."""
_MAX_EXACT_SEARCHES = 150
_MAX_GREEDY_SEARCHES = 40
_MAX_EXACT_TERMS = 15
"""`ThresholdSearch` solves a problem of this size without branching."""
_MAX_GREEDY_TERMS = 40


@dataclass(frozen=True)
class SmallestProxy:
    """A proxy with few nonzero `alpha`. If `is_minimal`, no smaller set of terms holds one."""

    alpha: Floats
    association: float
    influence: float
    is_minimal: bool


def find_smallest_proxy(
    problem: SearchProblem, allowed: Mask, epsilon: float, delta: float, known: Floats
) -> SmallestProxy:
    """Return a proxy on as few of the `allowed` terms as can be found, given the proxy `known`."""
    restricted = problem.restrict_terms(allowed)
    search = _SubsetSearch(restricted, epsilon, delta)
    best = search.remove_terms(known[allowed])
    is_minimal = True
    for size in range(1, np.count_nonzero(best) + 1):
        is_smaller = size < np.count_nonzero(best)
        if size > _MAX_EXACT_TERMS or (size > 1 and comb(len(best), size) > _MAX_SUBSETS):
            is_minimal &= not is_smaller
            break
        is_minimal &= search.is_exhaustive
        if (found := search.search_size(size)) is not None:
            best = found
            break
    if not is_minimal:
        for grow_set in (search.add_whole_terms, search.add_predictive_terms):
            max_count = min(int(np.count_nonzero(best)) - 1, _MAX_GREEDY_TERMS)
            if (found := grow_set(max_count)) is not None:
                best = search.remove_terms(found)
        best = search.remove_and_reweight_terms(best)
    alpha = np.zeros(len(allowed))
    alpha[allowed] = best
    return SmallestProxy(
        alpha=alpha,
        association=problem.compute_association(alpha),
        influence=problem.compute_influence(alpha),
        is_minimal=is_minimal,
    )


class _SubsetSearch:
    """Searches subsets of terms. `is_exhaustive` is false once a subset was left undecided."""

    def __init__(self, problem: SearchProblem, epsilon: float, delta: float) -> None:
        self._problem = problem
        self._epsilon = epsilon
        self._delta = delta
        self._remaining_searches = _MAX_EXACT_SEARCHES
        self.is_exhaustive = True

    def search_size(self, size: int) -> Floats | None:
        """Return a proxy on `size` terms, trying the subsets that best predict Z first."""
        problem = self._problem
        subsets = np.array(list(combinations(range(len(problem.gram)), size)))
        grams = problem.gram[subsets[:, :, None], subsets[:, None, :]]
        covariances = problem.protected_covariance[subsets]
        # A proxy has t² ≥ εδ and f ≥ δ, and no component exceeds the R² of an unconstrained fit.
        max_covariances = np.maximum(covariances, 0.0).sum(axis=1)
        max_influences = np.maximum(grams, 0.0).sum(axis=(1, 2))
        std = problem.std[subsets]
        correlations = grams / (std[:, :, None] * std[:, None, :]) + 1e-13 * np.eye(size)
        targets = covariances / std
        weights = np.linalg.solve(correlations, targets[:, :, None])[:, :, 0]
        r_squared = np.sum(weights * targets, axis=1)
        margin = 1 + 1e-6
        candidates = np.flatnonzero(
            (max_covariances > 0)
            & (margin * max_covariances**2 >= self._epsilon * self._delta)
            & (margin * max_influences >= self._delta)
            & (margin * r_squared >= self._epsilon)
        )
        for index in candidates[np.argsort(-r_squared[candidates], kind="stable")]:
            if (alpha := self._search_subset(subsets[index])) is not None:
                return alpha
        return None

    def remove_terms(self, alpha: Floats) -> Floats:
        """Set terms of the proxy `alpha` to 0, one at a time, while it remains a proxy."""
        alpha = alpha.copy()
        while True:
            index, margin = self._select_move(alpha, -alpha)
            if margin < 1 or np.count_nonzero(alpha) == 1:
                return alpha
            alpha[index] = 0.0

    def add_whole_terms(self, max_count: int) -> Floats | None:
        """Add the term that best meets both thresholds, until at most `max_count` hold a proxy."""
        alpha = np.zeros(len(self._problem.gram))
        self._remaining_searches = _MAX_GREEDY_SEARCHES
        for _ in range(max_count):
            alpha[self._select_move(alpha, 1 - alpha)[0]] = 1.0
            if (found := self._search_subset(np.flatnonzero(alpha))) is not None:
                return found
        return None

    def add_predictive_terms(self, max_count: int) -> Floats | None:
        """Like `add_whole_terms`, by each term's correlation with the residual of Z."""
        problem = self._problem
        is_selected = np.zeros(len(problem.gram), bool)
        residuals = problem.protected_covariance
        self._remaining_searches = _MAX_GREEDY_SEARCHES
        for _ in range(max_count):
            is_selected[np.where(is_selected, -np.inf, residuals / problem.std).argmax()] = True
            if (found := self._search_subset(np.flatnonzero(is_selected))) is not None:
                return found
            cone = AssociationCone.from_problem(problem.restrict_terms(is_selected))
            if variance := cone.problem.compute_influence(cone.anchor):
                weights = cone.anchor * (cone.problem.protected_covariance @ cone.anchor) / variance
                residuals = problem.protected_covariance - problem.gram[:, is_selected] @ weights
        return None

    def remove_and_reweight_terms(self, alpha: Floats) -> Floats:
        """Drop each term of the proxy `alpha`, smallest first, if the others still hold a proxy."""
        self._remaining_searches = _MAX_GREEDY_SEARCHES
        for index in np.argsort(alpha * self._problem.std, kind="stable"):
            if alpha[index] and 1 < np.count_nonzero(alpha) <= _MAX_GREEDY_TERMS:
                found = self._search_subset(np.setdiff1d(np.flatnonzero(alpha), index))
                alpha = alpha if found is None else found
        return alpha

    def _select_move(self, alpha: Floats, steps: Floats) -> tuple[int, float]:
        """Return the j for which adding `steps[j]` to `alpha[j]` best meets both thresholds.

        The second value is the lower of association / ε and influence / δ after that move.
        """
        problem = self._problem
        gradient = problem.gram @ alpha
        influences = alpha @ gradient + steps * (2 * gradient + steps * problem.std**2)
        influences = np.maximum(influences, 1e-14)
        covariances = problem.protected_covariance @ alpha + steps * problem.protected_covariance
        associations = np.maximum(covariances, 0.0) ** 2 / influences
        margins = np.minimum(
            associations / max(add_margin(self._epsilon), 1e-14),
            influences / max(self._delta, 1e-12),
        )
        margins[steps == 0] = -1.0
        index = int(margins.argmax())
        return index, float(margins[index])

    def _search_subset(self, subset: Index) -> Floats | None:
        """Return the sum of the terms `subset` if it is a proxy, or else their strongest proxy."""
        alpha = np.zeros(len(self._problem.gram))
        alpha[subset] = 1.0
        if (
            self._problem.is_feasible(alpha, self._epsilon)
            and self._problem.compute_influence(alpha) >= self._delta
        ):
            return alpha
        if not self._remaining_searches:
            self.is_exhaustive = False
            return None
        cone = AssociationCone.from_problem(self._problem.restrict_terms(alpha > 0))
        if cone.compute_upper_bound(max(self._epsilon, 1e-14)) < self._delta:
            return None
        self._remaining_searches -= 1
        bounds = ThresholdSearch(cone, self._epsilon).get_bounds()
        if bounds.lower > 0 and bounds.lower >= self._delta:
            alpha[subset] = bounds.alpha
            return alpha
        self.is_exhaustive &= bounds.upper < self._delta
        return None
