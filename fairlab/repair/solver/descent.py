"""Local descent through feasible points."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from fairlab.core.arrays import Floats
from fairlab.repair.solver.coordinates import WhitenedObjective, WhitenedSpace
from fairlab.repair.solver.linearization import (
    Linearization,
    linearize_conditions,
)
from fairlab.repair.solver.projection import MAX_NORM_SHARE, project_point

_MAX_RESTORATION_STEPS = 5
_MAX_CONTINUATION_STEPS = 12
_CONTINUATION_RATE = 0.5
_NORM_SHARE_RATE = 0.3
_FINAL_NORM_SHARE = 0.96
_SIGN_TOLERANCE = 1e-9
_MIN_STEP_SIZE = 0.02
_TOLERANCE = 2e-5
"""A descent stops when an iteration improves the objective by less than this share."""
_SCREENING_ITERATIONS = 2
_MAX_ITERATIONS = 40


@dataclass(frozen=True)
class Iterate:
    """A feasible point, its objective value, and the multipliers of the step that reached it."""

    linearization: Linearization
    value: float
    multipliers: dict[int, float]
    has_converged: bool = False

    @property
    def point(self) -> Floats:
        return self.linearization.point


@dataclass(frozen=True)
class LocalSolver:
    """Sequential quadratic programming. ``use_edges`` is that of `linearize_conditions`."""

    space: WhitenedSpace
    objective: WhitenedObjective
    use_edges: bool = False

    def find_feasible(self, point: Floats, previous: Linearization | None = None) -> Iterate | None:
        """Return a feasible iterate from a nearly feasible ``point``, or None on failure."""
        current = linearize_conditions(self.space.problem, point, previous, self.use_edges)
        multipliers: dict[int, float] = {}
        for _ in range(_MAX_RESTORATION_STEPS):
            if self._is_valid(current):
                break
            result = project_point(self.space, self.objective, current, float(current.is_global))
            multipliers = result.multipliers if current.is_global else {}
            current = linearize_conditions(
                self.space.problem, result.point, current, self.use_edges
            )
        if not self._is_valid(current):
            return None
        return Iterate(current, self.objective.compute_value(current.point), multipliers)

    def run_continuation(self, point: Floats, max_norm_share: float) -> Iterate | None:
        """Return a feasible iterate from any ``point``, by tightening the limits gradually.

        The linear bound is flat where every ``α`` is fractional. A ``max_norm_share`` below 1
        gives it a slope there, and is raised at each step.
        """
        current = linearize_conditions(self.space.problem, point, None, self.use_edges)
        for _ in range(_MAX_CONTINUATION_STEPS):
            if max_norm_share >= _FINAL_NORM_SHARE and self._is_valid(current):
                break
            result = project_point(
                self.space,
                self.objective,
                current,
                max_norm_share=max_norm_share,
                min_remaining_share=_CONTINUATION_RATE,
            )
            if not result.point.any():
                break
            point = result.point
            current = linearize_conditions(self.space.problem, point, current, self.use_edges)
            max_norm_share += _NORM_SHARE_RATE * (MAX_NORM_SHARE - max_norm_share)
        return self.find_feasible(point, current)

    def _is_valid(self, linearization: Linearization) -> bool:
        point = linearization.point
        has_valid_signs = (
            self.space.sign_rows @ point >= -_SIGN_TOLERANCE * abs(point).max()
        ).all()
        return linearization.is_feasible and bool(has_valid_signs)

    def run_descent(self, current: Iterate, max_iterations: int = _MAX_ITERATIONS) -> Iterate:
        """Return a feasible iterate that is no worse than ``current``."""
        has_wide_terms = self.space.problem.column_count > len(self.space.problem.spans)
        step_size = 1.0
        for _ in range(max_iterations):
            if current.has_converged:
                break
            multipliers = current.multipliers if has_wide_terms else {}
            result = project_point(
                self.space,
                self.objective,
                current.linearization,
                step_size,
                multipliers=multipliers,
            )
            tolerance = _TOLERANCE * abs(current.value)
            is_exact = bool(multipliers) or not has_wide_terms
            predicted_decrease = current.value - self.objective.compute_value(result.point)
            trial = self.find_feasible(result.point, current.linearization)
            if trial is not None and trial.value < current.value:
                scaled = {key: value / step_size for key, value in result.multipliers.items()}
                current = replace(trial, multipliers=scaled)
                step_size = min(1.0, 1.5 * step_size)
            elif is_exact:
                step_size /= 3
            else:
                current = replace(current, multipliers=result.multipliers)
            if is_exact and (predicted_decrease <= tolerance or step_size < _MIN_STEP_SIZE):
                current = replace(current, has_converged=True)
        return current

    def descend_from_starts(
        self, starts: Iterable[tuple[Floats, float]], finalist_count: int
    ) -> list[Iterate]:
        """Run a few iterations from each ``(point, max_norm_share)``, and finish the best."""
        screened = [
            self.run_descent(iterate, _SCREENING_ITERATIONS)
            for point, share in starts
            if (iterate := self.run_continuation(point, share)) is not None
        ]
        return [self.run_descent(item) for item in select_best(screened, finalist_count)]


def select_best(iterates: Sequence[Iterate], count: int) -> list[Iterate]:
    """Return the ``count`` best iterates. Of several with nearly equal values, keep the first."""
    distinct: list[Iterate] = []
    for iterate in iterates:
        if all(abs(iterate.value - other.value) > 1e-7 * abs(other.value) for other in distinct):
            distinct.append(iterate)
    return sorted(distinct, key=lambda item: item.value)[:count]
