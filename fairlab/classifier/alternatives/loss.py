"""The baseline's objective per unit of weight, on the scaled columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairlab.classifier.scores import RowScorer
from fairlab.core.arrays import Floats
from fairlab.glm.loss import apply_negated_expit
from fairlab.glm.sums import LossBlock
from fairlab.optimize.sqp import FirstOrderModel

_MAX_ROW_LOSS = 700.0  # `exp` overflows above 709
_HESSIAN_JITTER = 1e-8  # collinear columns make the Hessian singular at gamma 0


@dataclass(frozen=True)
class RidgeLogLoss:
    """`(Σ weight · loss(x·w, y) + γ‖w‖²) / Σ weight`."""

    scorer: RowScorer
    ridge_matrix: Floats
    """The Hessian of the ridge term."""

    @staticmethod
    def from_scorer(scorer: RowScorer, gamma: float) -> "RidgeLogLoss":
        data = scorer.data
        factor = data.scaler.to_ridge_units(np.eye(data.stratum_sums.shape[-1]))
        ridge_matrix = 2 * gamma / data.total_weight * factor @ factor.T
        return RidgeLogLoss(scorer, ridge_matrix)

    @cached_property
    def weight_shares(self) -> Floats:
        return self.scorer.weights / self.scorer.data.total_weight

    @cached_property
    def signs(self) -> Floats:
        """1 for a row of label 0, and −1 for a row of label 1."""
        return np.where(self.scorer.labels, -1.0, 1.0)

    def evaluate_scores(self, coefficients: Floats, scores: Floats) -> tuple[float, Floats]:
        """Return the value, and the loss's derivative in each score."""
        # With `p` the probability of a row's label, the loss is `−log p`.
        probabilities = apply_negated_expit(np.minimum(scores * self.signs, _MAX_ROW_LOSS))
        value = coefficients @ self.ridge_matrix @ coefficients / 2
        value -= self.weight_shares @ np.log(probabilities)
        slopes = np.subtract(1, probabilities, out=probabilities)
        slopes *= self.signs
        slopes *= self.weight_shares
        return float(value), slopes

    def evaluate_model(self, coefficients: Floats) -> FirstOrderModel:
        """Return the value and the gradient, with no constraints."""
        scores = self.scorer.compute_scores(coefficients[None])[0]
        value, slopes = self.evaluate_scores(coefficients, scores)
        gradient = self.scorer.sum_rows(slopes)
        gradient += self.ridge_matrix @ coefficients
        return FirstOrderModel(value, gradient, np.zeros(0), np.zeros((0, len(gradient))))

    def compute_inverse_hessian(self, coefficients: Floats) -> Floats:
        data = self.scorer.data
        _, hessians = data.blocks.map_reduce(
            LossBlock.compute_derivatives, coefficients[None], np.float64, np.float64
        )
        hessian = hessians[0] / data.total_weight + self.ridge_matrix
        return np.asarray(np.linalg.inv(hessian + _HESSIAN_JITTER * np.eye(len(hessian))), float)
