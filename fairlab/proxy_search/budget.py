"""A limit on work that gives the same results on every run, as a timeout would not.

Work is estimated from problem sizes, in units of about one second on one current core.
"""

import math
from dataclasses import dataclass


@dataclass
class WorkBudget:
    """The work that is left."""

    remaining: float = math.inf

    def try_spend(self, work: float) -> bool:
        """Deduct `work` if that much is left, and return whether it was."""
        if work > self.remaining:
            return False
        self.remaining -= work
        return True


def estimate_relaxation_work(side_count: int, cut_count: int) -> float:
    """Estimate the work of a semidefinite relaxation: its iterations times the cost of each."""
    iteration_count = 20 if cut_count else 12
    constraint_count = side_count + cut_count
    return iteration_count * (5e-4 + 1.4e-9 * side_count**3 + 2e-8 * constraint_count**2)


def estimate_point_work(term_count: int) -> float:
    """Estimate the work of one point of a curve, without any relaxation."""
    return 1e-3 + 3e-7 * term_count**2
