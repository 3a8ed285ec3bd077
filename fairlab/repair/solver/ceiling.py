"""An upper bound on the R² of any linear model with no proxy."""

import math

import numpy as np

from fairlab.core.arrays import Floats, Indices
from fairlab.proxy_search.problem import decompose_correlation
from fairlab.proxy_search.search import SIGNS
from fairlab.repair.solver.problem import RepairProblem


def compute_r2_ceiling(
    problem: RepairProblem, target_covariances: Floats, target_variance: float
) -> float:
    """Return an R² that no model without a proxy exceeds on the rows of ``problem.covariance``.

    The whole model is a component, so its correlation with each attribute is below ``sqrt(ε)``.
    That bounds its angle to the least-squares fit from below. With exempt terms, ε is raised to
    the greatest threshold that any coefficients could give.
    """
    columns = np.flatnonzero(problem.covariance.diagonal() > 0)
    vectors = np.vstack([target_covariances, problem.attribute_covariances])
    target, *attributes = _whiten_covariances(problem.covariance, vectors, columns)
    explained = float(target @ target)
    if explained == 0:
        return 0.0
    epsilons = problem.epsilons
    if problem.exempt_terms:
        exempt = columns[(problem.membership @ problem.is_exempt)[columns] > 0]
        fitted = _whiten_covariances(problem.covariance, problem.attribute_covariances, exempt)
        epsilons = np.maximum(epsilons, (fitted**2).sum(axis=1) + problem.exempt_tolerance)
    angle = 0.0
    for attribute, epsilon in zip(attributes, epsilons, strict=True):
        norm = float(np.linalg.norm(attribute))
        if norm**2 <= epsilon:
            continue
        cosine = float(np.clip(attribute @ target / norm / math.sqrt(explained), -1.0, 1.0))
        for direction in problem.directions:
            rotation = math.acos(math.sqrt(epsilon) / norm) - math.acos(SIGNS[direction] * cosine)
            angle = max(angle, rotation)
    return explained / target_variance * math.cos(angle) ** 2


def _whiten_covariances(covariance: Floats, vectors: Floats, columns: Indices) -> Floats:
    """Return each row's covariances with an orthonormal basis of the span of ``columns``."""
    block = covariance[np.ix_(columns, columns)]
    roots, axes = decompose_correlation(block)
    return np.asarray(vectors[:, columns] / np.sqrt(block.diagonal()) @ axes / roots)
