"""The numerical rank of a positive semidefinite matrix, with its range and null space."""

from typing import NamedTuple

import numpy as np

from fairlab.core.arrays import Floats, Mask

RANK_TOLERANCE = 1e-12
"""An eigenvalue of a correlation matrix below this fraction of the largest counts as 0."""


def find_nonzero_eigenvalues(eigenvalues: Floats) -> Mask:
    """Return which eigenvalues of a matrix with a diagonal of about 1 exceed rounding error."""
    return np.asarray(eigenvalues > RANK_TOLERANCE * eigenvalues.max(initial=1.0))


class Spectrum(NamedTuple):
    """The nonzero eigenvalues, their eigenvectors and a null-space basis, as column vectors."""

    eigenvalues: Floats
    eigenvectors: Floats
    null_space: Floats

    @staticmethod
    def from_correlation(correlation: Floats) -> "Spectrum":
        values, vectors = np.linalg.eigh(correlation)
        is_nonzero = find_nonzero_eigenvalues(values)
        return Spectrum(values[is_nonzero], vectors[:, is_nonzero], vectors[:, ~is_nonzero])

    def solve_min_norm(self, target: Floats) -> Floats:
        """Return the minimum-norm solution `x` of `correlation @ x = target`."""
        return np.asarray((self.eigenvectors / self.eigenvalues) @ (self.eigenvectors.T @ target))
