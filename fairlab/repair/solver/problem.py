"""The inputs of a repair: the no-proxy constraints and a quadratic loss."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.proxy_search.cone import AssociationCone
from fairlab.proxy_search.problem import SearchProblem, decompose_correlation
from fairlab.proxy_search.results import CaseKey
from fairlab.proxy_search.search import SIGNS, SearchOptions, find_uncleared_cases
from fairlab.proxy_search.terms import TermCovariance

MIN_EIGENVALUE = 1e-10
"""Of a correlation matrix, below which a direction counts as null."""


@dataclass(frozen=True)
class ProxyCondition:
    """No component of the ``included`` terms is a proxy for ``sign * Z[attribute]``."""

    attribute: int
    sign: float
    epsilon: float
    included: Mask


@dataclass(frozen=True)
class RepairProblem:
    """The constraints on a coefficient vector.

    Parameters
    ----------
    covariance : (p, p) array
        Covariance of the design columns. It may be singular. A constant column must have a
        variance of exactly 0.
    spans : sequence of slice
        The columns of each term: consecutive, not empty, and covering all p columns.
    attribute_covariances : (k, p) array
        ``Cov(X, Z) / sd(Z)`` for each attribute.
    epsilons : (k,) array
        The association threshold of each attribute, in (0, 1].
    delta : float
        The influence threshold, in (0, 1].
    directions : tuple of str
        ``"pos"``, ``"neg"`` or both.
    exempt_terms : tuple of int
        Indices into ``spans``.
    exempt_tolerance : float
        How far a component's association may exceed that of the exempt terms.
    signs : (p,) array, optional
        1 for a coefficient that must be at least 0, -1 for at most 0, and 0 for a free one.
    """

    covariance: Floats
    spans: Sequence[slice]
    attribute_covariances: Floats
    epsilons: Floats
    delta: float = 0.05
    directions: tuple[str, ...] = ("pos", "neg")
    exempt_terms: tuple[int, ...] = ()
    exempt_tolerance: float = 0.05
    signs: Floats | None = None

    def __post_init__(self) -> None:
        stops = [0, *(span.stop for span in self.spans)]
        if stops[-1] != self.column_count or any(
            not start == span.start < span.stop
            for start, span in zip(stops, self.spans, strict=False)
        ):
            raise ValueError(f"spans must partition the {self.column_count} columns in order.")
        expected_shape = (len(self.epsilons), self.column_count)
        if self.attribute_covariances.shape != expected_shape:
            raise ValueError(
                f"attribute_covariances has shape {self.attribute_covariances.shape}, "
                f"expected {expected_shape}."
            )
        if not all(0 < threshold <= 1 for threshold in (*self.epsilons, self.delta)):
            raise ValueError(f"epsilons={self.epsilons} and delta={self.delta} must be in (0, 1].")
        if not np.isfinite(self.covariance.sum() + self.attribute_covariances.sum()):
            raise ValueError("covariance and attribute_covariances must be finite.")

    @property
    def column_count(self) -> int:
        return len(self.covariance)

    @cached_property
    def membership(self) -> Floats:
        """A (p, terms) matrix with 1 where a column belongs to a term."""
        widths = [span.stop - span.start for span in self.spans]
        return np.repeat(np.eye(len(widths)), widths, axis=0)

    @cached_property
    def is_exempt(self) -> Mask:
        return np.isin(np.arange(len(self.spans)), self.exempt_terms)

    def compute_term_covariance(self, coefficients: Floats) -> TermCovariance:
        """Return the exact search's input for a model. An intercept is ignored."""
        attribute_count = len(self.epsilons)
        joint = np.block(
            [
                [self.covariance, self.attribute_covariances.T],
                [self.attribute_covariances, np.eye(attribute_count)],
            ]
        )
        return TermCovariance.from_joint_covariance(
            joint, attribute_count, coefficients[: self.column_count], self.spans
        )

    def find_exempt_components(self, terms: TermCovariance) -> Floats:
        """Return the ``α`` of each attribute's most associated component of exempt terms."""
        components = np.zeros_like(terms.protected_covariances)
        included = self.is_exempt & terms.active
        if not included.any():
            return components
        for component, covariances in zip(components, terms.protected_covariances, strict=True):
            cones = [
                AssociationCone.from_problem(
                    SearchProblem(terms.gram, sign * covariances).restrict_terms(included)
                )
                for sign in SIGNS.values()
            ]
            component[included] = max(cones, key=lambda cone: cone.max_association).anchor
        return components

    def list_conditions(
        self, terms: TermCovariance, exempt_components: Floats
    ) -> list[ProxyCondition]:
        """Return one condition for each attribute and direction, or two with exempt terms."""
        conditions = []
        all_terms = np.ones(len(self.spans), dtype=np.bool_)
        for attribute, epsilon in enumerate(self.epsilons.tolist()):
            variants = [(epsilon, ~self.is_exempt)]
            if self.exempt_terms:
                search = SearchProblem(terms.gram, terms.protected_covariances[attribute])
                association = search.compute_association(exempt_components[attribute])
                variants.append((max(epsilon, association + self.exempt_tolerance), all_terms))
            conditions += [
                ProxyCondition(attribute, SIGNS[direction], *variant)
                for direction in self.directions
                for variant in variants
            ]
        return conditions

    def has_collinear_columns(self, span: slice) -> bool:
        """Return whether the varying columns of a term are linearly dependent."""
        columns = span.start + np.flatnonzero(self.covariance.diagonal()[span] > 0)
        if len(columns) < 2:
            return False
        roots, _ = decompose_correlation(self.covariance[np.ix_(columns, columns)])
        return int((roots**2 > MIN_EIGENVALUE).sum()) < len(columns)

    def has_valid_signs(self, coefficients: Floats) -> bool:
        if self.signs is None:
            return True
        return bool((self.signs * coefficients[: self.column_count] >= 0).all())


@dataclass(frozen=True)
class QuadraticLoss:
    """``value + gradient·d + d'·hessian·d / 2``, where ``d`` is the change from ``coefficients``.

    ``coefficients`` starts with the p design columns. Any further entries, such as a GLM's
    intercept, are optimised without constraints. ``hessian`` is positive semidefinite.
    """

    coefficients: Floats
    value: float
    gradient: Floats
    hessian: Floats

    @classmethod
    def from_least_squares(
        cls,
        coefficients: Floats,
        covariance: Floats,
        target_covariances: Floats,
        target_variance: float,
    ) -> QuadraticLoss:
        """Return the mean squared error with the best intercept, expanded at ``coefficients``."""
        residual = covariance @ coefficients - target_covariances
        value = target_variance + float(coefficients @ (residual - target_covariances))
        return cls(coefficients, float(value), 2 * residual, 2 * covariance)

    def compute_value(self, coefficients: Floats) -> float:
        change = coefficients - self.coefficients
        return self.value + float(change @ (self.gradient + self.hessian @ change / 2))


LossCallback = Callable[[Floats], QuadraticLoss]
"""Returns the value, gradient and Hessian of a convex loss at a coefficient vector."""


def verify_no_proxy(
    problem: RepairProblem,
    coefficients: Floats,
    deadline: float = math.inf,
    conditions: Sequence[ProxyCondition] | None = None,
) -> bool:
    """Return whether the exact search proves every case ``none`` or ``exempt`` by ``deadline``.

    If ``conditions`` are given, only their attributes and directions are searched.
    """
    terms = problem.compute_term_covariance(coefficients)
    if terms.score_std == 0:
        return True
    keys = [
        CaseKey(attribute, direction, epsilon)
        for attribute, epsilon in enumerate(problem.epsilons.tolist())
        for direction in problem.directions
        if conditions is None
        or any((item.attribute, item.sign) == (attribute, SIGNS[direction]) for item in conditions)
    ]
    options = SearchOptions(delta=problem.delta, exempt_tolerance=problem.exempt_tolerance)
    return not find_uncleared_cases(terms, problem.is_exempt, keys, options, deadline)
