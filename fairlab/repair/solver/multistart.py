"""A seeded multistart search. The local optima differ in which terms are kept small."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.repair.solver.coordinates import WhitenedObjective, WhitenedSpace
from fairlab.repair.solver.descent import Iterate, LocalSolver, select_best
from fairlab.repair.solver.linearization import MAX_ENUMERATED_TERMS, linearize_conditions
from fairlab.repair.solver.projection import MAX_NORM_SHARE

_FINALIST_COUNT = 3
_MAX_PERTURBED_SHARE = 0.3
_MAX_PERTURBED_TERMS = 5


def search_points(
    space: WhitenedSpace,
    objective: WhitenedObjective,
    starts: Sequence[Floats],
    random_start_count: int,
    seed: int,
) -> list[Floats]:
    """Return feasible points, the best first.

    Half of the random starts rescale the terms of the unconstrained minimiser, and half perturb
    the best point so far. A model of few terms is then refined under the exact constraints.
    """
    generator = np.random.default_rng(seed)
    membership = space.problem.membership
    term_count = membership.shape[1]
    minimizer = objective.minimizer

    def draw_start(incumbent: Floats, resampled_share: float) -> tuple[Floats, float]:
        factors = np.exp(1.5 * generator.normal(size=term_count))
        factors *= generator.choice([1.0, 0.01, -0.3], size=term_count, p=[0.6, 0.3, 0.1])
        is_resampled = np.less(generator.random(term_count), resampled_share)
        is_resampled[generator.integers(term_count)] = True
        point = np.where(membership @ is_resampled, minimizer * (membership @ factors), incumbent)
        return point, float(generator.choice([0.5, 0.8, 0.95, 0.99]))

    def perturb_best(results: list[Iterate]) -> list[tuple[Floats, float]]:
        incumbent = select_best(results, 1)[0].point if results else minimizer
        share = min(_MAX_PERTURBED_SHARE, _MAX_PERTURBED_TERMS / term_count)
        return [draw_start(incumbent, share) for _ in range(random_start_count // 4)]

    solver = LocalSolver(space, objective)
    finalist_count = _FINALIST_COUNT if random_start_count else 1
    initial = [(start, share) for start in starts for share in (MAX_NORM_SHARE, 0.5)]
    if random_start_count or not starts:
        initial += [(minimizer, 0.5), (minimizer, 0.9)]
    random_starts = [draw_start(minimizer, 1.0) for _ in range(random_start_count // 2)]
    results = solver.descend_from_starts(initial + random_starts, finalist_count)
    best_value = min((result.value for result in results), default=0.0)
    single_terms = [
        (point, MAX_NORM_SHARE)
        for point in _generate_single_term_points(space, objective)
        if objective.compute_value(point) < best_value / 2
    ]
    results += solver.descend_from_starts(single_terms, 1)
    for _ in range(2):
        results += solver.descend_from_starts(perturb_best(results), 1)
    if term_count <= MAX_ENUMERATED_TERMS:
        exact_solver = replace(solver, use_edges=True)
        points = [result.point for result in select_best(results, finalist_count)]
        points += [*starts, minimizer, *(point for point, _ in random_starts)]
        edge_starts = [
            (point, MAX_NORM_SHARE)
            for point in points
            if not linearize_conditions(space.problem, point, use_edges=True).is_global
        ]
        results += exact_solver.descend_from_starts(edge_starts, finalist_count)
        results += exact_solver.descend_from_starts(perturb_best(results), finalist_count)
    return [result.point for result in select_best(results, len(results))]


def _generate_single_term_points(
    space: WhitenedSpace, objective: WhitenedObjective
) -> Iterator[Floats]:
    """Yield a one-term model for each term of several columns, shrunk until it has no proxy.

    Under many attributes these may be the only feasible points, far from every other start.
    """
    problem = space.problem
    for span in problem.spans:
        if span.stop - span.start == 1:
            continue
        attributes = problem.attribute_covariances[:, span] / np.sqrt(problem.epsilons)[:, None]
        for penalty in (1.0, 10.0, 1000.0):
            hessian = objective.hessian[span, span]
            penalized = hessian + penalty * attributes.T @ attributes
            direction = np.linalg.solve(penalized, objective.linear[span])
            if ((attributes @ direction) ** 2 < direction @ direction).all():
                scale = direction @ objective.linear[span] / (direction @ hessian @ direction)
                point = np.zeros(problem.column_count)
                point[span] = scale * direction
                yield point
                break
