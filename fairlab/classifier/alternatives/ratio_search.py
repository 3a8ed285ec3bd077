"""Find a model whose real impact ratio reaches a target, by correcting the smoothed problem.

The problem is not convex, so a result is a candidate and not an optimum, and a failure does not
show that no model exists.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fairlab.classifier.alternatives.candidates import Candidate, evaluate_candidates
from fairlab.classifier.alternatives.smoothed_ratio import SmoothedRatioProblem
from fairlab.classifier.search import ModelSearch
from fairlab.core.arrays import Floats
from fairlab.optimize.sqp import SqpState, minimize_sqp

_TOLERANCE = 1e-4
_MAX_STEPS = 25
_MAX_CORRECTIONS = 6
_MAX_OFFSET = 0.3
_INITIAL_MARGIN = 0.003  # on the log ratio; it doubles at each correction
_MAX_OVERSHOOT = 0.005
_BISECTION_STEPS = 5
_MAXIMUM_VARIANCE = 100.0  # the inverse curvature of `m`, on which the loss does not depend


@dataclass(frozen=True)
class RatioSolution:
    """A solver state, and its model's real decisions."""

    state: SqpState
    candidate: Candidate


@dataclass(frozen=True)
class RatioSearch:
    search: ModelSearch
    problem: SmoothedRatioProblem

    def build_start(self, baseline: SqpState) -> RatioSolution:
        inverse_hessian = np.pad(baseline.inverse_hessian, (0, 1))
        inverse_hessian[-1, -1] = _MAXIMUM_VARIANCE
        log_rates = self.problem.compute_log_rates(baseline.point)[2]
        state = SqpState(np.append(baseline.point, log_rates.max(initial=0.0)), inverse_hessian)
        return RatioSolution(state, self._evaluate_coefficients(baseline.point))

    def reach_ratio(self, start: RatioSolution, target: float) -> RatioSolution:
        """Return a solution that meets `target`, or else the last one tried."""
        solution = start
        for correction in range(_MAX_CORRECTIONS):
            if solution.candidate.meets_ratio(target):
                break
            evaluate = partial(
                self.problem.evaluate_model,
                log_ratio=min(np.log(target) + _INITIAL_MARGIN * 2**correction, 0.0),
                offsets=self._compute_offsets(solution.candidate),
            )
            state = minimize_sqp(evaluate, solution.state, _TOLERANCE, _MAX_STEPS)
            candidate = self._evaluate_coefficients(state.point[:-1])
            if candidate.meets_ratio(target):
                candidate = self._reduce_overshoot(solution.candidate, candidate, target)
            solution = RatioSolution(state, candidate)
        return solution

    def _evaluate_coefficients(self, coefficients: Floats) -> Candidate:
        log_odds = self.search.clip_coefficients(coefficients[None])
        return evaluate_candidates(self.search, log_odds)[0]

    def _compute_offsets(self, candidate: Candidate) -> Floats:
        """Return the real minus the smoothed log selection rate of each compared group."""
        real_rates = self.search.ranking.compute_selection_rates(candidate.counts)
        log_rates = np.log(np.maximum(real_rates[self.problem.is_compared], 1e-9))
        offsets = log_rates - self.problem.compute_log_rates(candidate.rule.log_odds)[2]
        return np.asarray(np.clip(offsets, -_MAX_OFFSET, _MAX_OFFSET))

    def _reduce_overshoot(self, failing: Candidate, passing: Candidate, target: float) -> Candidate:
        """Bisect between the two models for a passing one whose ratio is nearer to `target`."""
        for _ in range(_BISECTION_STEPS):
            if passing.impact_ratio <= target + _MAX_OVERSHOOT:
                break
            middle = self._evaluate_coefficients(
                (failing.rule.log_odds + passing.rule.log_odds) / 2
            )
            if middle.meets_ratio(target):
                passing = middle
            else:
                failing = middle
        return passing
