"""Least squares from a covariance matrix.

Problems are stated on standardised columns, so no solution depends on a column's units.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.stats.spectrum import RANK_TOLERANCE, Spectrum

_MAX_EIGH_COLUMNS = 300
"""A wider design tries a Cholesky factor before the much slower eigendecomposition."""
_MAX_EIGH_ELIMINATIONS = 64
"""The same limit for `eliminate_variables`, which iterative solvers call many times."""
_MIN_RECIPROCAL_CONDITION = 1e-9


@dataclass(frozen=True)
class QuadraticObjective:
    """The function v'Cv − 2c'v of v = coefficients * scale, for positive semidefinite C.

    `matrix` is C, of shape (n, n), and `vector` is c. A variable that is not `is_varying` has
    zeros in C and c, and a scale of 1.
    """

    matrix: Floats
    vector: Floats
    scale: Floats
    is_varying: Mask

    @staticmethod
    def from_covariance(covariance: Floats, std: Floats) -> "QuadraticObjective":
        """Return the mean squared error of a linear fit, up to a constant.

        `covariance` and `std` describe the design columns followed by the target. A column whose
        `std` is 0 is treated as constant.
        """
        is_varying = std[:-1] > 0
        scale = np.where(is_varying, std[:-1], 1.0)
        inverse_scale = is_varying / scale
        return QuadraticObjective(
            matrix=covariance[:-1, :-1] * np.outer(inverse_scale, inverse_scale),
            vector=covariance[:-1, -1] * inverse_scale,
            scale=scale,
            is_varying=is_varying,
        )

    def eliminate_variables(
        self, start: Floats, kept: Ints, eliminated: Ints
    ) -> "ReducedObjective":
        """Minimise over the `eliminated` variables as a function of the `kept` ones.

        All other variables stay at `start`. Under collinearity, the eliminated variables take the
        minimiser nearest to `start`.
        """
        residual = self.vector - self.matrix @ start
        block = self.matrix[np.ix_(eliminated, eliminated)]
        cross = self.matrix[np.ix_(eliminated, kept)]
        targets = np.column_stack([cross, residual[eliminated]])
        substitution = None
        if len(eliminated) > _MAX_EIGH_ELIMINATIONS:
            substitution = _solve_by_cholesky(block, targets)
        if substitution is None:
            substitution = Spectrum.from_correlation(block).solve_min_norm(targets)
        matrix = self.matrix[np.ix_(kept, kept)] - cross.T @ substitution[:, :-1]
        vector = matrix @ start[kept] + residual[kept] - cross.T @ substitution[:, -1]
        return ReducedObjective(matrix, vector, start, kept, eliminated, substitution)


@dataclass(frozen=True)
class ReducedObjective:
    """A quadratic in the `kept` variables alone: the Schur complement of the `eliminated` ones."""

    matrix: Floats
    vector: Floats
    start: Floats
    kept: Ints
    eliminated: Ints
    substitution: Floats

    def back_substitute(self, kept_values: Floats) -> Floats:
        """Return all standardised variables, given the values of the kept ones."""
        point = self.start.copy()
        change = np.append(self.start[self.kept] - kept_values, 1.0)
        point[self.eliminated] += self.substitution @ change
        point[self.kept] = kept_values
        return point


@dataclass(frozen=True)
class LeastSquaresSolution:
    """Coefficients in the columns' units, and a basis of the standardised design's null space."""

    coefficients: Floats
    null_space: Floats


def solve_least_squares(
    objective: QuadraticObjective, spans: Sequence[slice] = ()
) -> LeastSquaresSolution:
    """Return the unconstrained minimiser of minimum standardised norm.

    `spans`, the columns of each input, enables the Cholesky path for a wide design. On that path
    `null_space` is empty: it omits the null directions that lie within one input.
    """
    point = None
    null_space = np.zeros((len(objective.vector), 0))
    if spans and len(objective.vector) > _MAX_EIGH_COLUMNS:
        point = _solve_by_cholesky(_add_null_projections(objective, spans), objective.vector)
    if point is None:
        spectrum = Spectrum.from_correlation(objective.matrix)
        point = spectrum.solve_min_norm(objective.vector)
        null_space = spectrum.null_space
    coefficients = np.where(objective.is_varying, point, 0.0) / objective.scale
    return LeastSquaresSolution(coefficients, null_space)


def _add_null_projections(objective: QuadraticObjective, spans: Sequence[slice]) -> Floats:
    """Return the matrix plus the projection on each constant column and each input's level sum.

    `objective.vector` is orthogonal to those null directions, so the solution is unchanged.
    """
    is_varying = objective.matrix.diagonal() > 0
    matrix = objective.matrix + np.diag(~is_varying)
    for span in spans:
        level_sum = objective.scale[span] * is_varying[span]
        level_sum /= np.linalg.norm(level_sum) or 1.0
        if level_sum @ objective.matrix[span, span] @ level_sum <= RANK_TOLERANCE:
            matrix[span, span] += np.outer(level_sum, level_sum)
    return matrix


def _solve_by_cholesky(matrix: Floats, target: Floats) -> Floats | None:
    """Return the solution of `matrix @ x = target`, or None if `matrix` is (nearly) singular."""
    from scipy.linalg import cho_solve, lapack

    factor, failed = lapack.dpotrf(matrix)
    if failed or lapack.dpocon(factor, np.linalg.norm(matrix, 1))[0] < _MIN_RECIPROCAL_CONDITION:
        return None
    return np.asarray(cho_solve((factor, False), target))
