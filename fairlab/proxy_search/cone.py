"""The convex part of the search: the greatest association, and linear programs over the cone.

Components with an association of at least ``ε`` form the second-order cone
``‖Bα‖ ≤ κ·t``, where ``B'B = Q − cc'`` and ``κ = sqrt((1 − ε) / ε)``.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lstsq

from fairlab.core.arrays import Floats, Mask
from fairlab.optimize.box_cone import build_kkt_factorizer
from fairlab.optimize.nnls import MAX_ACTIVE_SET_TERMS, solve_gram_nnls, solve_nnls
from fairlab.proxy_search.problem import (
    OPTIMALITY_GAP,
    SearchProblem,
    add_margin,
    decompose_correlation,
)

_SOLVER_SETTINGS = (("chol", 1e-7), ("qr", 1e-6), ("qr", 1e-8), ("qr", 1e-4))
"""Factorisations and tolerances, in the order tried. Below 1e-7, cvxopt often fails."""


_MAX_ACTIVE_SET_UPDATES = 25


class _ConeSolution(NamedTuple):
    """An iterate, its cone multipliers, and the masks of the variables at 0 and at 1."""

    point: Floats
    multipliers: Floats
    low: Mask
    high: Mask


@dataclass(frozen=True)
class AssociationCone:
    """A problem, with the quantities that do not depend on the threshold.

    ``anchor`` is the component of greatest association, scaled up to the edge of the box, and
    ``max_association`` is that association. ``slack`` is ``Σ max(0, c − Qa)`` at the
    least-squares solution ``a``, which is 0 up to rounding, and ``fitted_variance`` is ``a'Qa``.
    """

    problem: SearchProblem
    anchor: Floats
    max_association: float
    fitted_variance: float
    slack: float

    @classmethod
    def from_problem(cls, problem: SearchProblem, deadline: float = math.inf) -> AssociationCone:
        """Fit ``Z`` on the terms by non-negative least squares; the R² is the greatest association.

        A fit that ``deadline`` interrupts understates ``max_association``, and has ``slack > 0``.
        """
        size = len(problem.protected_covariance)
        if not problem.aligned_corner.any():
            return cls(problem, np.zeros(size), 0.0, 0.0, 0.0)
        if size > MAX_ACTIVE_SET_TERMS:
            correlation = problem.gram / problem.std
            correlation /= problem.std[:, None]
            weights = solve_gram_nnls(
                correlation, problem.protected_covariance / problem.std, deadline
            )
        else:
            attribute, terms = _embed_problem(problem)
            weights = solve_nnls(terms, attribute)
        weights = np.where(weights > 1e-13 * weights.max(), weights, 0.0) / problem.std
        anchor = weights / weights.max() if weights.any() else weights
        return cls(
            problem,
            anchor,
            problem.compute_association(anchor),
            problem.compute_influence(weights),
            float(np.maximum(problem.protected_covariance - problem.gram @ weights, 0.0).sum()),
        )

    @cached_property
    def residual(self) -> Floats:
        """``B``. It takes an eigendecomposition, and only a cone program needs it."""
        attribute, terms = _embed_problem(self.problem)
        return np.asarray((terms - np.outer(attribute, attribute @ terms)) * self.problem.std)

    def compute_upper_bound(self, epsilon: float) -> float:
        """Return a closed-form bound on influence, which is about 0 beyond `max_association`.

        It is the lowest of three: `positive_sum`, one from ``t ≤ c·v``, and one from
        ``sqrt(εf) ≤ t ≤ sqrt(f·a'Qa) + slack``, which holds by Cauchy-Schwarz.
        """
        bound = (
            float(self.problem.protected_covariance @ self.problem.aligned_corner) ** 2 / epsilon
        )
        root_gap = float(np.sqrt(epsilon) - np.sqrt(self.fitted_variance))
        if root_gap > 0:
            bound = min(bound, (self.slack / root_gap) ** 2)
        return min(bound, self.problem.positive_sum)

    def maximize_linear(
        self, objective: Floats, epsilon: float, deadline: float, start: Floats | None = None
    ) -> tuple[Floats, float]:
        """Maximise ``objective·α`` over the cone and the box: a feasible ``α``, and a bound.

        Requires ``epsilon ≤ max_association``. The solver's point is moved toward the anchor
        until it is feasible, and the bound is recomputed from the multipliers. ``start`` is the
        solution at a nearby threshold, from which active-set updates often replace the solver.
        """
        problem = self.problem
        safe_epsilon = add_margin(epsilon)
        solver_epsilon = safe_epsilon + (safe_epsilon - epsilon) / 4
        alpha = self.anchor
        bound = float(np.maximum(objective, 0.0).sum())
        if solver_epsilon >= self.max_association:
            return alpha, bound
        solutions: Iterable[_ConeSolution | None] = (
            self._solve_cone_program(objective, solver_epsilon, method, tolerance, deadline)
            for method, tolerance in _SOLVER_SETTINGS
        )
        if start is not None and time.monotonic() + estimate_setup_seconds(len(start)) < deadline:
            multipliers = np.zeros(len(self.residual))
            warm_start = _ConeSolution(start, multipliers, start < 1e-7, start > 1 - 1e-7)
            solutions = chain([warm_start], solutions)
        for solution in filter(None, solutions):
            for point, multipliers in filter(
                None, (self._polish_solution(objective, solver_epsilon, solution), solution[:2])
            ):
                point = problem.find_last_feasible(
                    self.anchor, np.clip(point, 0.0, 1.0), safe_epsilon
                )
                alpha = point if objective @ point > objective @ alpha else alpha
                bound = min(bound, self._compute_dual_bound(objective, epsilon, multipliers))
                if bound <= float(objective @ alpha) * (1 + OPTIMALITY_GAP / 5):
                    return alpha, bound
        return max(
            alpha, self._scale_to_boundary(safe_epsilon), key=lambda point: float(objective @ point)
        ), bound

    def _scale_to_boundary(self, epsilon: float) -> Floats:
        """Return the anchor, scaled up and clipped at 1 for as long as it stays feasible."""
        alpha = self.anchor
        for _ in range(60):
            doubled = np.minimum(2 * alpha, 1.0)
            if not self.problem.is_feasible(doubled, epsilon):
                return self.problem.find_last_feasible(alpha, doubled, epsilon)
            alpha = doubled
        return alpha

    def _polish_solution(
        self, objective: Floats, epsilon: float, solution: _ConeSolution
    ) -> tuple[Floats, Floats] | None:
        """Return the exact optimum and its multipliers, if a few active-set updates find them.

        With ``M = εQ − cc'``, the optimum has ``α'Mα = 0``, and ``Mα = s·objective`` on its free
        variables, for some ``s > 0``. The second makes ``α`` linear in ``s``, and the first
        then gives ``s``.
        """
        protected_covariance = self.problem.protected_covariance
        std = self.problem.std
        cone_matrix = epsilon * self.problem.gram - np.outer(
            protected_covariance, protected_covariance
        )
        alpha = solution.point
        low = solution.low
        high = solution.high
        for _ in range(_MAX_ACTIVE_SET_UPDATES):
            free = ~(low | high)
            if not high.any():  # a component with no variable at 1 could be scaled up
                high = np.arange(len(alpha)) == alpha.argmax()
                free &= ~high
            alpha = np.where(free, alpha, high)
            if not free.any():
                return alpha, np.zeros(len(self.residual))
            unit = std[free, None]
            right_hand_sides = (
                np.column_stack([-(cone_matrix @ alpha)[free], objective[free]]) / unit
            )
            block = cone_matrix[np.ix_(free, free)] / (unit * unit.T)
            shift, rate = (
                lstsq(block, right_hand_sides, 1e-13, check_finite=False, lapack_driver="gelsy")[0]
                / unit
            ).T
            alpha[free] += shift
            cone_violation = float(alpha @ cone_matrix @ alpha)
            objective_rate = float(objective[free] @ rate)
            if cone_violation * objective_rate >= 0:
                return None
            scale = np.sqrt(-cone_violation / objective_rate)
            alpha[free] += scale * rate
            reduced_costs = scale * objective - cone_matrix @ alpha
            next_low = np.where(free, alpha < 0, ~high & (reduced_costs <= 0))
            next_high = np.where(free, alpha > 1, high & (reduced_costs >= 0))
            if (next_low == low).all() and (next_high == high).all():
                return alpha, -epsilon / scale * (self.residual @ alpha)
            low = next_low
            high = next_high
        return None

    def _compute_dual_bound(self, objective: Floats, epsilon: float, multipliers: Floats) -> float:
        """Return ``Σ max(0, objective + ‖u‖κc + B'u)``, which bounds ``objective·α`` for any ``u``.

        On the cone ``‖u‖κt + u·Bα ≥ 0``; add that to the objective and maximise over the box.
        """
        cone_term = (
            np.linalg.norm(multipliers)
            * _compute_cone_slope(epsilon)
            * self.problem.protected_covariance
        )
        return float(np.maximum(objective + cone_term + multipliers @ self.residual, 0.0).sum())

    def _solve_cone_program(
        self, objective: Floats, epsilon: float, method: str, tolerance: float, deadline: float
    ) -> _ConeSolution | None:
        """Return cvxopt's last iterate, or None if it has none."""
        from cvxopt import matrix, misc, solvers  # not every search needs a cone program

        size = len(objective)
        if time.monotonic() + estimate_setup_seconds(size) >= deadline:
            return None
        axis = _compute_cone_slope(epsilon) * self.problem.protected_covariance
        objective_scale = float(objective @ self.anchor)
        cone_scale = float(axis @ self.anchor)
        cone_rows = np.vstack([axis, self.residual]) / cone_scale
        # A term far larger than the whole solution is measured in smaller units.
        units = 1 / np.maximum(np.linalg.norm(cone_rows, axis=0), 1.0)
        constraints = np.vstack([-np.eye(size), np.diag(units), -cone_rows * units])
        rows = matrix(constraints)
        limits = np.concatenate([np.zeros(size), np.ones(size), np.zeros(len(cone_rows))])
        dims = {"l": 2 * size, "q": [len(cone_rows)], "s": []}
        if method == "chol":
            factorize = build_kkt_factorizer(constraints)
        else:
            factorize = misc.kkt_qr(rows, dims, matrix(0.0, (0, size)))

        def factorize_before_deadline(scaling: Any) -> Any:
            if time.monotonic() >= deadline:
                raise ArithmeticError  # cvxopt's signal to stop and return its iterate
            return factorize(scaling)

        tolerances = dict.fromkeys(("abstol", "reltol", "feastol"), tolerance)
        try:
            solver_result = solvers.conelp(
                matrix(-objective * units / objective_scale),
                rows,
                matrix(limits),
                dims,
                kktsolver=factorize_before_deadline,
                options={"show_progress": False, "maxiters": 50, **tolerances},
            )
        except (ArithmeticError, ValueError):
            return None
        if solver_result["x"] is None or solver_result["z"] is None:
            return None
        point = np.ravel(solver_result["x"]) * units
        multipliers = np.ravel(solver_result["z"])[2 * size + 1 :] * objective_scale / cone_scale
        if not (np.isfinite(point).all() and np.isfinite(multipliers).all()):
            return None
        low, high = (np.ravel(solver_result["z"]) > np.ravel(solver_result["s"]))[
            : 2 * size
        ].reshape(2, size)
        return _ConeSolution(point, multipliers, low & ~high, high)


def estimate_setup_seconds(term_count: int) -> float:
    """Estimate the duration of the part of a cone program that cannot be interrupted."""
    return 2 * (term_count / 1000) ** 3


def _embed_problem(problem: SearchProblem) -> tuple[Floats, Floats]:
    """Return unit vectors for ``Z`` and (as columns) the terms, with their correlations."""
    joint = np.block(
        [[1.0, problem.protected_covariance], [problem.protected_covariance[:, None], problem.gram]]
    )
    roots, axes = decompose_correlation(joint)
    vectors = roots[:, None] * axes.T
    return vectors[:, 0], vectors[:, 1:]


def _compute_cone_slope(epsilon: float) -> float:
    return float(np.sqrt((1 - epsilon) / epsilon))
