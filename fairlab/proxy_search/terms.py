"""From the covariance of the design columns to that of the model's terms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairlab.core.arrays import Floats, Mask


@dataclass(frozen=True)
class TermCovariance:
    """``gram`` is ``Q``, and ``protected_covariances`` has a row ``c`` for each attribute.

    ``score_std`` is the model's standard deviation, which is 0 for a constant score.
    """

    gram: Floats
    protected_covariances: Floats
    score_std: float

    @property
    def active(self) -> Mask:
        """The terms that vary."""
        return np.asarray(np.diag(self.gram) > 1e-30)

    @classmethod
    def from_joint_covariance(
        cls, joint: Floats, attribute_count: int, coefficients: Floats, spans: Sequence[slice]
    ) -> "TermCovariance":
        """``joint`` starts with the design columns, and ends with the attributes."""
        column_count = len(coefficients)
        covariance = joint[:column_count, :column_count]
        attribute_std = np.sqrt(np.maximum(np.diag(joint)[-attribute_count:], 0.0))
        attribute_std[attribute_std == 0] = np.inf
        cross_covariance = joint[-attribute_count:, :column_count] / attribute_std[:, None]
        gram = _sum_by_term(_sum_by_term(covariance, coefficients, spans).T, coefficients, spans)
        gram = (gram + gram.T) / 2
        protected_covariances = _sum_by_term(cross_covariance, coefficients, spans)
        std = np.sqrt(np.maximum(np.diag(gram), 0.0))
        variance = float(gram.sum())
        if variance <= 1e-14 * float(std @ std):
            return cls(0 * gram, 0 * protected_covariances, 0.0)
        protected_covariances[np.abs(protected_covariances) <= 1e-13 * std] = (
            0.0  # rounding must not give a term a direction
        )
        return cls(
            gram / variance, protected_covariances / np.sqrt(variance), float(np.sqrt(variance))
        )


def _sum_by_term(matrix: Floats, coefficients: Floats, spans: Sequence[slice]) -> Floats:
    return np.add.reduceat(matrix * coefficients, [span.start for span in spans], axis=1)
