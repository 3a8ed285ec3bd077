"""The semidefinite bound on one box, with the cuts and branching scores that follow from it.

Any component better than the target has ``t ≥ sqrt(ε·target)``, so it is enough to bound
``f`` under that linear constraint. The inequalities whose products tighten the bound are numbered
for a model of ``d`` terms: ``j`` for ``α_j ≥ low_j``, ``d + j`` for ``α_j ≤ high_j``, ``2d`` for
``t ≥ min_covariance`` and ``2d + 1`` for ``t ≤`` its greatest value in the box.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.optimize import sdp
from fairlab.proxy_search.boxes import BoundingEllipsoid, SearchBox
from fairlab.proxy_search.problem import Index, SearchProblem

_MAX_CUTS = 400
"""Of new products in a round, and of old ones kept. A solve costs the cube of their number."""


@dataclass(frozen=True)
class BoxRelaxation:
    """One solved relaxation.

    ``point`` is its mean ``α``. ``branching_scores`` holds each term's standard deviation times the
    relaxed variance of its ``α``. ``cuts`` are the products to impose in the next relaxation.
    """

    box: SearchBox
    certificate: sdp.DualCertificate
    point: Floats
    branching_scores: Floats
    cuts: Index

    def reduce_box(
        self, problem: SearchProblem, target: float
    ) -> tuple[SearchBox, tuple[Floats, Floats]] | None:
        """Return a box, and bounds on ``Qα``, that hold every point with ``f`` above ``target``.

        Such a point keeps each term of the certificate under ``bound − target``. The matrix term
        makes that an ellipsoid, and each ``w_j(1 − x_j²)`` cuts the middle out of side ``j``.
        """
        box = self.box
        level = self.certificate.bound - target
        ellipsoid = (
            BoundingEllipsoid.from_quadratic(self.certificate.slack, level) if level > 0 else None
        )
        if ellipsoid is None:
            return None
        size = len(box.free)
        start, stop = ellipsoid.compute_range(np.eye(size))
        min_magnitude = np.sqrt(1 - level / np.maximum(self.certificate.weights[:size], level))
        reduced_box = box.restrict_sides(
            np.where(start > -min_magnitude, np.maximum(start, min_magnitude), start),
            np.where(stop < min_magnitude, np.minimum(stop, -min_magnitude), stop),
        )
        if reduced_box is None:
            return None
        lower, upper = ellipsoid.compute_range(problem.gram[:, box.free] * box.radius[box.free])
        middle = problem.gram @ box.center
        return reduced_box, (middle + lower, middle + upper)


def solve_relaxation(
    problem: SearchProblem,
    box: SearchBox,
    min_covariance: float,
    cuts: Index,
    target: float,
    deadline: float,
) -> BoxRelaxation:
    """Bound ``f`` on ``box`` with ``t ≥ min_covariance``, imposing the products ``cuts``."""
    term_count = len(problem.protected_covariance)
    free = box.free
    size = len(free)
    radius = box.radius[free]
    objective = np.empty((size + 1, size + 1))
    objective[0, 0] = problem.compute_influence(box.center)
    objective[0, 1:] = objective[1:, 0] = (problem.gram @ box.center)[free] * radius
    objective[1:, 1:] = problem.gram[np.ix_(free, free)] * np.outer(radius, radius)

    forms = _build_constraint_rows(problem.protected_covariance, box, min_covariance)
    constraint_ids = np.concatenate([free, term_count + free, [2 * term_count, 2 * term_count + 1]])
    rows = np.full(2 * term_count + 2, -1)
    rows[constraint_ids] = np.arange(len(constraint_ids))
    inherited = rows[cuts][(rows[cuts] >= 0).all(axis=1)]
    sides = np.arange(size)
    base_pairs = np.vstack([np.column_stack([sides, size + sides]), [2 * size, 2 * size + 1]])
    pairs = np.vstack([base_pairs, inherited])
    certificate = sdp.maximize_quadratic(objective, forms, pairs, target, deadline)

    moments = certificate.moments
    mean = np.clip(moments[0, 1:], -1.0, 1.0)
    point = box.center.copy()
    branching_scores = np.zeros(term_count)
    point[free] += radius * mean
    scale = problem.std[free] * radius
    branching_scores[free] = scale * (1 - mean**2 + 1e-6)

    products = forms @ moments @ forms.T
    importance = np.sqrt(np.concatenate([scale, scale, [scale.max()] * 2]))
    violation = np.triu(-products * np.outer(importance, importance), 1)
    violation[pairs[:, 0], pairs[:, 1]] = 0.0
    count = min(2 * size, _MAX_CUTS)
    most_violated = np.argsort(-violation, axis=None, kind="stable")[:count]
    most_violated = most_violated[violation.flat[most_violated] > 1e-3 * violation.max()]
    weights = certificate.weights[len(base_pairs) :]
    binding = np.argsort(-weights, kind="stable")[:count]
    binding = binding[weights[binding] > 0.01 * weights.max(initial=0.0)]
    new_pairs = np.column_stack(np.unravel_index(most_violated, violation.shape))
    cuts = constraint_ids[np.vstack([inherited[binding], new_pairs])]
    return BoxRelaxation(box, certificate, np.clip(point, 0.0, 1.0), branching_scores, cuts)


def _build_constraint_rows(
    protected_covariance: Floats, box: SearchBox, min_covariance: float
) -> Floats:
    """Return the box's inequalities as rows that act on ``(1, x)``, of about unit norm."""
    size = len(box.free)
    covariance_change = (protected_covariance * box.radius)[box.free]
    total = float(np.abs(covariance_change).sum())
    above = min(float(protected_covariance @ box.center) - min_covariance, total)
    limits = np.array([np.append(above, covariance_change), np.append(total, -covariance_change)])
    limits = limits / total if total > 0 else np.eye(1, size + 1).repeat(2, axis=0)
    sides = np.column_stack([np.ones(2 * size), np.vstack([np.eye(size), -np.eye(size)])])
    return np.vstack([sides, limits])
