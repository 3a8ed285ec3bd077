"""Sandwich covariances, estimable contrasts and average marginal effects of a fitted regression."""

from dataclasses import dataclass

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.core.rows import EncodedRows
from fairlab.stats.spectrum import Spectrum
from fairlab.stats.weights import get_weights

_ESTIMABLE_TOLERANCE = 1e-8


@dataclass(frozen=True)
class GramInverse:
    """A generalised inverse of a scatter matrix or Hessian, whose columns may be collinear."""

    matrix: Floats
    rank: int
    scale: Floats
    null_space: Floats
    """Of the matrix in units of `scale`."""

    @staticmethod
    def from_gram(gram: Floats) -> "GramInverse":
        scale = np.sqrt(np.maximum(np.diag(gram), 0.0))
        scale = np.where(scale > 0, scale, scale.max(initial=0.0) or 1.0)
        spectrum = Spectrum.from_correlation(gram / np.outer(scale, scale))
        matrix = spectrum.solve_min_norm(np.diag(1 / scale)) / scale[:, None]
        return GramInverse(matrix, len(spectrum.eigenvalues), scale, spectrum.null_space)

    def find_estimable(self, contrasts: Floats) -> Mask:
        """Return whether the data determine each row of `contrasts` times the coefficients."""
        scaled = contrasts / self.scale
        undetermined = ((scaled @ self.null_space) ** 2).sum(axis=1)
        return np.asarray(undetermined <= _ESTIMABLE_TOLERANCE * (scaled**2).sum(axis=1))


def compute_variances(gradients: Floats, covariance: Floats) -> Floats:
    """Return the variance of each row of `gradients` times the coefficients."""
    return np.asarray(np.maximum(((gradients @ covariance) * gradients).sum(axis=1), 0.0))


def sum_predicted_rates(
    coefficients: Floats, group_count: int, rows: EncodedRows
) -> tuple[Floats, Floats]:
    """Sum the logistic probabilities with every row assigned to each group, and their gradients.

    `coefficients` ends with those of the groups, then the intercept. Missing numbers are filled
    with 0. The results have the shapes (groups,) and (groups, coefficients).
    """
    from scipy.special import expit

    first_group = len(coefficients) - group_count - 1
    control_coefficients = coefficients[:-1].copy()
    control_coefficients[first_group:] = 0.0
    scores = rows.compute_scores(control_coefficients, np.zeros(len(rows.inputs)))
    weight = get_weights(rows)
    totals = np.zeros(group_count)
    gradients = np.zeros((group_count, len(coefficients)))
    for group, gradient in enumerate(gradients):
        rates = expit(scores + (coefficients[first_group + group] + coefficients[-1]))
        totals[group] = weight @ rates
        slopes = weight * rates * (1 - rates)
        gradient[[first_group + group, -1]] = slopes.sum()
        layout = rows.layout
        for term, span, values in zip(layout.terms[:-1], layout.spans, rows.inputs, strict=False):
            if term.levels is not None:
                gradient[span] = np.bincount(values, slopes, len(term.levels))
            elif term.has_missing:
                gradient[span] = (slopes @ np.nan_to_num(values), slopes @ np.isnan(values))
            else:
                gradient[span] = slopes @ values
    return totals, gradients
