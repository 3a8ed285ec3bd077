"""The logistic loss `log(1 + exp(−margin))`, where `margin` is the score, negated for label 0.

`scores` has the shape (models, rows), all rows share one `label`, and `scores` is overwritten.
"""

from dataclasses import dataclass

import numpy as np

from fairlab.glm.design import Array

GRADIENT_AT_ZERO = np.array([0.5, -0.5])
"""The first derivative at a score of 0, by label."""
HESSIAN_AT_ZERO = 0.25


@dataclass(frozen=True)
class LogisticLoss:
    """The `PointwiseLoss` of rows whose class is `label`."""

    label: int

    def compute_loss(self, scores: Array) -> Array:
        margins = self._compute_margins(scores)
        return np.asarray(np.log1p(np.exp(-np.abs(margins))) - np.minimum(margins, 0.0))

    def compute_derivatives(
        self, scores: Array, weights: Array, with_hessian: bool
    ) -> tuple[Array, Array | None]:
        """With `q = 1 / (1 + exp(margin))`, return `∓weight · q` and `weight · q(1 − q)`."""
        q = apply_negated_expit(self._compute_margins(scores))
        gradient = q * (-weights if self.label else weights)
        if not with_hessian:
            return gradient, None
        hessian = np.subtract(q, 1, out=q) if self.label else np.subtract(1, q, out=q)
        return gradient, np.multiply(hessian, gradient, out=hessian)

    def _compute_margins(self, scores: Array) -> Array:
        return scores if self.label else np.negative(scores, out=scores)


def apply_negated_expit(values: Array) -> Array:
    """Overwrite `values` with `1 / (1 + exp(values))`."""
    with np.errstate(over="ignore", under="ignore"):
        np.exp(values, out=values)
        values += 1
        return np.asarray(np.divide(1, values, out=values))
