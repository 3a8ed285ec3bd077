"""Coordinates in which a repair does not depend on units, level coding or column order.

Each term's columns are whitened and their null directions removed. Terms are sorted by their
covariances, so that seeded random starts do not depend on the order of the inputs.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from fairlab.core.arrays import Floats, Indices
from fairlab.proxy_search.problem import decompose_correlation
from fairlab.repair.solver.problem import MIN_EIGENVALUE, QuadraticLoss, RepairProblem

_RIDGE = 1e-7
"""The penalty on the change of each term, relative to the mean curvature of the loss."""
_UNIDENTIFIED_PENALTY = 1e4


@dataclass(frozen=True)
class WhitenedSpace:
    """``problem`` in whitened coordinates, without constant terms.

    ``basis`` maps a point to coefficients and ``projection`` maps coefficients to a point.
    ``term_indices`` are the terms' indices in ``original``. A valid point has
    ``sign_rows @ point ≥ 0``.
    """

    original: RepairProblem
    problem: RepairProblem
    basis: Floats
    projection: Floats
    term_indices: Indices
    sign_rows: Floats

    @classmethod
    def from_problem(cls, problem: RepairProblem, loss: QuadraticLoss) -> WhitenedSpace:
        blocks = {
            index: block
            for index, span in enumerate(problem.spans)
            if (block := _whiten_term(problem, span)).shape[1]
        }
        score_covariances = problem.covariance @ loss.coefficients[: problem.column_count]

        def compute_sort_key(index: int) -> tuple[float, ...]:
            vectors = (problem.attribute_covariances, score_covariances)
            return tuple(float(f"{np.linalg.norm(v @ blocks[index]):.8e}") for v in vectors)

        order = sorted(blocks, key=compute_sort_key)
        basis = np.hstack([np.zeros((problem.column_count, 0)), *(blocks[i] for i in order)])
        stops = np.cumsum([0, *(blocks[index].shape[1] for index in order)]).tolist()
        covariance = basis.T @ problem.covariance @ basis
        whitened = replace(
            problem,
            covariance=(covariance + covariance.T) / 2,
            spans=[slice(start, stop) for start, stop in pairwise(stops)],
            attribute_covariances=problem.attribute_covariances @ basis,
            exempt_terms=tuple(i for i, index in enumerate(order) if problem.is_exempt[index]),
            signs=None,
        )
        is_same_term = whitened.membership @ problem.membership[:, order].T
        signs = np.zeros(problem.column_count) if problem.signs is None else problem.signs
        sign_rows = (signs[:, None] * basis)[(signs != 0) & basis.any(axis=1)]
        return cls(
            original=problem,
            problem=whitened,
            basis=basis,
            projection=basis.T @ problem.covariance * is_same_term,
            term_indices=np.array(order, dtype=np.intp),
            sign_rows=sign_rows / np.linalg.norm(sign_rows, axis=1, keepdims=True),
        )

    def to_point(self, coefficients: Floats) -> Floats:
        return self.projection @ coefficients[: self.original.column_count]

    def to_coefficients(self, point: Floats, loss: QuadraticLoss) -> Floats:
        """Return the coefficients of ``point``, followed by the best unconstrained entries."""
        coefficients = self.basis @ point
        if self.original.signs is not None:
            coefficients[self.original.signs * coefficients < 0] = 0.0  # rounding error
        size = len(coefficients)
        change = coefficients - loss.coefficients[:size]
        gradient = loss.gradient[size:] + loss.hessian[size:, :size] @ change
        step = np.linalg.pinv(loss.hessian[size:, size:]) @ gradient
        return np.concatenate([coefficients, loss.coefficients[size:] - step])

    def build_objective(self, loss: QuadraticLoss) -> WhitenedObjective:
        """Return ``loss`` as a strictly convex function of a point."""
        size = self.original.column_count
        cross = loss.hessian[:size, size:]
        elimination = cross @ np.linalg.pinv(loss.hessian[size:, size:])
        hessian = loss.hessian[:size, :size] - elimination @ cross.T
        gradient = loss.gradient[:size] - elimination @ loss.gradient[size:]
        linear = self.basis.T @ (hessian @ loss.coefficients[:size] - gradient)
        hessian = self.basis.T @ hessian @ self.basis
        scale = float(hessian.diagonal().mean()) or 1.0
        eigenvalues, eigenvectors = np.linalg.eigh(hessian / scale)
        # A direction with no curvature but some variance, such as a level that is absent from the
        # training rows, could inflate Var Ŷ at no loss. The penalty holds it at its current value.
        null = eigenvectors[:, eigenvalues < MIN_EIGENVALUE]
        null_covariance = null.T @ self.problem.covariance @ null
        penalty = _UNIDENTIFIED_PENALTY * null @ null_covariance @ null.T
        penalty += _RIDGE * np.eye(len(hessian))
        return WhitenedObjective(
            hessian / scale + penalty, linear / scale + penalty @ self.to_point(loss.coefficients)
        )


@dataclass(frozen=True)
class WhitenedObjective:
    """``point'·hessian·point / 2 − linear·point``, which is 0 for the constant model."""

    hessian: Floats
    linear: Floats

    @cached_property
    def factor(self) -> Floats:
        """The lower Cholesky factor of ``hessian``."""
        return np.asarray(cholesky(self.hessian, lower=True))

    @cached_property
    def inverse_factor(self) -> Floats:
        return np.asarray(solve_triangular(self.factor, np.eye(len(self.linear)), lower=True))

    @cached_property
    def minimizer(self) -> Floats:
        return np.asarray(cho_solve((self.factor, True), self.linear))

    def compute_value(self, point: Floats) -> float:
        return float(point @ (self.hessian @ point / 2 - self.linear))


def _whiten_term(problem: RepairProblem, span: slice) -> Floats:
    """Return a (p, rank) basis of coefficient vectors for one term, with identity covariance."""
    variances = problem.covariance.diagonal()
    columns = span.start + np.flatnonzero(variances[span] > 0)
    if not len(columns):
        return np.zeros((problem.column_count, 0))
    roots, axes = decompose_correlation(problem.covariance[np.ix_(columns, columns)])
    is_kept = roots**2 > MIN_EIGENVALUE
    rank = int(is_kept.sum())
    if rank < len(columns) and problem.signs is not None and problem.signs[span].any():
        raise ValueError(
            f"signs constrains columns {span.start}:{span.stop}, a term with collinear columns."
        )
    block = np.zeros((problem.column_count, rank))
    block[columns] = axes[:, is_kept] / roots[is_kept] / np.sqrt(variances[columns, None])
    return block
