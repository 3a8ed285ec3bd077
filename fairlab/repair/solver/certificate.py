"""Certificates that a model has no proxy, and their verification.

Scale the model to unit variance. Let ``Q`` be the covariance of its terms and ``c`` their
covariance with the standardised attribute, times the direction's sign. A proxy can be scaled down
until its influence is exactly ``δ``, so one exists only if some ``α`` in the unit box has
``α'Qα = δ`` and ``c·α ≥ sqrt(εδ)``. Either kind of bound below excludes that.
"""

import math
from dataclasses import dataclass

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.proxy_search.problem import SearchProblem
from fairlab.proxy_search.terms import TermCovariance
from fairlab.repair.solver.problem import ProxyCondition, RepairProblem

_ROUNDING = 1e-12


@dataclass(frozen=True)
class LinearBound:
    """A vector ``u`` with ``sqrt(δ·u'Qu) + Σ max(0, c − Qu) < sqrt(εδ)``.

    The left side bounds ``c·α = u'Qα + (c − Qu)·α`` where ``α'Qα ≤ δ``, by Cauchy-Schwarz.
    """

    multipliers: Floats

    def compute_value(self, search: SearchProblem, delta: float) -> float:
        """Return the left side."""
        residual = search.protected_covariance - search.gram @ self.multipliers
        norm = math.sqrt(delta * search.compute_influence(self.multipliers))
        return norm + float(np.maximum(residual, 0.0).sum())

    def is_valid(self, search: SearchProblem, epsilon: float, delta: float) -> bool:
        if self.multipliers.shape != search.protected_covariance.shape:
            return False
        return self.compute_value(search, delta) < math.sqrt(epsilon * delta) * (1 - _ROUNDING)


@dataclass(frozen=True)
class SemidefiniteBound:
    """A matrix ``W ≥ 0`` that makes ``diag(δ, −Q) − L'(W + W')L`` positive definite.

    ``L`` is `build_inequalities`. Where ``c·α ≥ sqrt(εδ)``, ``y = (1, α)`` has ``Ly ≥ 0``, so
    ``δ − α'Qα > y'L'(W + W')Ly ≥ 0``.
    """

    multipliers: Floats

    def is_valid(self, search: SearchProblem, epsilon: float, delta: float) -> bool:
        inequalities = build_inequalities(search.protected_covariance, epsilon, delta)
        if self.multipliers.shape != (len(inequalities),) * 2:
            return False
        if not (np.isfinite(self.multipliers) & (self.multipliers >= 0)).all():
            return False
        matrix = -inequalities.T @ (self.multipliers + self.multipliers.T) @ inequalities
        matrix[0, 0] += delta
        matrix[1:, 1:] -= search.gram
        eigenvalues = np.linalg.eigvalsh(matrix)
        return bool(eigenvalues[0] > 1e-15 * len(matrix) * eigenvalues[-1])


@dataclass(frozen=True)
class ConditionProof:
    """A bound for one condition. Excluded terms have zeros in ``Q`` and ``c``."""

    condition: ProxyCondition
    bound: LinearBound | SemidefiniteBound


@dataclass(frozen=True)
class Certificate:
    """A proof for each condition, in the order of `RepairProblem.list_conditions`.

    ``exempt_components`` has an ``α`` over the exempt terms for each attribute. Its association
    justifies the raised threshold. A constant model has no proofs.
    """

    proofs: tuple[ConditionProof, ...]
    exempt_components: Floats


def build_inequalities(covariances: Floats, epsilon: float, delta: float) -> Floats:
    """Return the rows ``α ≥ 0``, ``1 − α ≥ 0`` and ``c·α − sqrt(εδ) ≥ 0``, acting on ``(1, α)``."""
    size = len(covariances)
    constants = np.concatenate([np.zeros(size), np.ones(size), [-math.sqrt(epsilon * delta)]])
    return np.column_stack([constants, np.vstack([np.eye(size), -np.eye(size), covariances])])


def build_search_problem(terms: TermCovariance, condition: ProxyCondition) -> SearchProblem:
    """Return ``Q`` and ``c`` for a condition, with zeros for the excluded terms."""
    included = condition.included
    covariances = condition.sign * terms.protected_covariances[condition.attribute] * included
    if included.all():
        return SearchProblem(terms.gram, covariances)
    return SearchProblem(terms.gram * np.outer(included, included), covariances)


def check_certificate(
    problem: RepairProblem, coefficients: Floats, certificate: Certificate
) -> bool:
    """Return whether ``certificate`` proves that the model has no proxy.

    The conditions are recomputed from ``problem``; those stored in the proofs are only labels.
    """
    if not np.isfinite(coefficients).all():
        return False
    terms = problem.compute_term_covariance(coefficients)
    if terms.score_std == 0:
        return True
    components = certificate.exempt_components
    if components.shape != terms.protected_covariances.shape:
        return False
    if not ((components >= 0) & (components <= problem.is_exempt)).all():
        return False
    conditions = problem.list_conditions(terms, components)
    return len(conditions) == len(certificate.proofs) and all(
        proof.bound.is_valid(
            build_search_problem(terms, condition), condition.epsilon, problem.delta
        )
        for condition, proof in zip(conditions, certificate.proofs, strict=True)
    )
