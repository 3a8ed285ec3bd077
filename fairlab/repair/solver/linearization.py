"""Evaluate the no-proxy conditions at a point, and approximate them by convex constraints."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.proxy_search.problem import SearchProblem
from fairlab.proxy_search.terms import TermCovariance
from fairlab.repair.solver.certificate import build_search_problem
from fairlab.repair.solver.certification import solve_linear_bound
from fairlab.repair.solver.problem import RepairProblem

MAX_ENUMERATED_TERMS = 12
"""The edges of the box are enumerated for at most this many varying terms."""

THRESHOLD_MARGIN = 3e-4
"""ε and δ are reduced by this share, which exceeds the exact search's optimality gap."""

_MAX_EDGE_CONSTRAINTS = 16


@dataclass(frozen=True)
class LocalConstraint:
    """``Σ_j φ_j(gradient_j·β_j) ≤ (limit − norm)·sd(Ŷ)``, with ``gradient = base − correction``.

    ``φ_j(m)`` is ``max(0, m)`` where ``is_hinged``, and ``alpha_j·m`` elsewhere. ``curvatures``
    are the second derivatives in ``alpha``. ``ratio`` is at most 1 if the point is feasible.
    A constraint with ``is_global`` is a `LinearBound`, and is sufficient at every point.
    """

    condition_index: int
    base: Floats
    correction: Floats
    limit: float
    norm: float
    alpha: Floats
    is_hinged: Mask
    curvatures: Floats
    ratio: float
    is_global: bool


@dataclass(frozen=True)
class Linearization:
    """The constraints at ``point``. ``tangent·β`` is a lower bound on ``sd(Ŷ)``, exact here."""

    point: Floats
    tangent: Floats
    constraints: list[LocalConstraint]

    @property
    def is_feasible(self) -> bool:
        return all(constraint.ratio <= 1 for constraint in self.constraints)

    @property
    def is_global(self) -> bool:
        return all(constraint.is_global for constraint in self.constraints)


def compute_term_moments(problem: RepairProblem, point: Floats) -> tuple[TermCovariance, Floats]:
    """Return the terms' covariances, and ``Cov(X, T) / sd(Ŷ)``, for a whitened ``problem``."""
    weights = problem.membership * point[:, None]
    cross = problem.covariance @ weights
    gram = weights.T @ cross
    covariances = problem.attribute_covariances @ weights
    variance = float(gram.sum())
    if variance <= 1e-12 * float(point @ point):
        return TermCovariance(0 * gram, 0 * covariances, 0.0), 0 * cross
    std = math.sqrt(variance)
    return TermCovariance(gram / variance, covariances / std, std), cross / std


def linearize_conditions(
    problem: RepairProblem,
    point: Floats,
    previous: Linearization | None = None,
    use_edges: bool = False,
) -> Linearization:
    """Return the constraints at ``point``, warm-started from ``previous``.

    The linear bound is not tight when the most covariant component has an influence below δ. With
    ``use_edges``, such a condition is evaluated exactly on the edges of the box.
    """
    terms, cross = compute_term_moments(problem, point)
    starts = {item.condition_index: item.alpha for item in previous.constraints} if previous else {}
    delta = problem.delta * (1 - THRESHOLD_MARGIN)
    constraints = []
    conditions = problem.list_conditions(terms, problem.find_exempt_components(terms))
    for index, condition in enumerate(conditions):
        search = build_search_problem(terms, condition)
        epsilon = condition.epsilon * (1 - THRESHOLD_MARGIN)
        limit = math.sqrt(epsilon * delta)
        base = condition.sign * problem.attribute_covariances[condition.attribute]
        alpha, multiplier = solve_linear_bound(search, delta, starts.get(index))
        residual = search.protected_covariance - multiplier * (search.gram @ alpha)
        norm = multiplier * math.sqrt(delta * search.compute_influence(alpha))
        ratio = (norm + float(np.maximum(residual, 0.0).sum())) / limit
        active = terms.active & condition.included
        if use_edges and multiplier == 0 and ratio > 0.9 and active.sum() <= MAX_ENUMERATED_TERMS:
            maxima = _find_edge_maxima(search.restrict_terms(active), epsilon, delta)
            for value, weight, active_alpha in maxima:
                alpha = np.zeros(len(active))
                alpha[active] = active_alpha
                covariance = float(search.protected_covariance @ alpha)
                gradient = weight * (cross @ alpha) + (1 - weight) * covariance / epsilon * base
                constraints.append(
                    LocalConstraint(
                        condition_index=index,
                        base=gradient / math.sqrt(value),
                        correction=0 * base,
                        limit=math.sqrt(delta),
                        norm=0.0,
                        alpha=alpha,
                        is_hinged=condition.included & ~active,
                        curvatures=0 * alpha,
                        ratio=math.sqrt(value / delta),
                        is_global=False,
                    )
                )
            continue
        constraints.append(
            LocalConstraint(
                condition_index=index,
                base=base,
                correction=multiplier * (cross @ alpha),
                limit=limit,
                norm=norm,
                alpha=alpha,
                is_hinged=condition.included,
                curvatures=multiplier * terms.score_std * search.gram.diagonal(),
                ratio=ratio,
                is_global=True,
            )
        )
    return Linearization(point, cross.sum(axis=1), constraints)


@cache
def _list_corners(size: int) -> Floats:
    return (np.arange(2**size)[:, None] >> np.arange(size) & 1).astype(np.float64)


def _find_edge_maxima(
    search: SearchProblem, epsilon: float, delta: float
) -> list[tuple[float, float, Floats]]:
    """Return ``(value, weight, α)`` for the largest local maxima of ``min(f, t²/ε)`` on the edges.

    To first order in the model, a maximum changes as ``weight·f + (1 − weight)·t²/ε``.
    """
    covariances = search.protected_covariance
    corners = _list_corners(len(covariances))
    corners = corners[corners @ covariances > 0.7 * math.sqrt(epsilon * delta)]
    half_gradients = corners @ search.gram
    influence = (half_gradients * corners).sum(axis=1)
    covariance = corners @ covariances
    # Each edge is traversed from its end of greater t, with the step s in (0, 1).
    orientation = 1 - 2 * corners
    rows, sides = np.nonzero(orientation * covariances <= 0)
    slope = (orientation * half_gradients)[rows, sides]
    rise = -np.abs(covariances[sides])
    curvature = search.gram.diagonal()[sides]
    # f − t²/ε = a·s² + 2b·s + c; a maximum is the root at which f overtakes t²/ε.
    a = curvature - rise**2 / epsilon
    b = slope - covariance[rows] * rise / epsilon
    c = influence[rows] - covariance[rows] ** 2 / epsilon
    with np.errstate(divide="ignore", invalid="ignore"):
        root = np.sqrt(b * b - a * c)
        steps = np.where(b > 0, -c / (b + root), (root - b) / a)
        crossing = covariance[rows] + rise * steps
        weights = -crossing * rise / epsilon / root
    edges = np.flatnonzero((steps > 0) & (steps < 1) & (crossing > 0) & (weights <= 1))
    points = corners[rows[edges]]
    points[np.arange(len(edges)), sides[edges]] += (orientation[rows, sides] * steps)[edges]
    points = np.vstack([points, corners])
    cone_limits = covariance**2 / epsilon
    values = np.concatenate([crossing[edges] ** 2 / epsilon, np.minimum(influence, cone_limits)])
    weights = np.concatenate([weights[edges], influence < cone_limits])
    largest = np.argsort(-values, kind="stable")[:_MAX_EDGE_CONSTRAINTS]
    return [(values[i], weights[i], points[i]) for i in largest if values[i] > 1e-6 * delta]
