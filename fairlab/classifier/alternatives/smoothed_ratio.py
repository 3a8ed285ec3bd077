"""Log loss under a constraint on the smoothed impact ratio, at a fixed selection rate.

The decision is smoothed to `σ((s − c) / (τ · sd(s)))`. The cutoff `c` is solved for the selection
rate, and the derivatives pass through it. With `r_g` the smoothed selection rate of group `g`
and one more variable `m`, a ratio of at least `t` is `m + log t ≤ log r_g ≤ m` for every `g`.
"""

from dataclasses import dataclass

import numpy as np

from fairlab.classifier.alternatives.loss import RidgeLogLoss
from fairlab.classifier.criterion import PARITY_INDEX
from fairlab.classifier.search import ModelSearch
from fairlab.core.arrays import Floats, Mask
from fairlab.glm.loss import apply_negated_expit
from fairlab.optimize.sqp import FirstOrderModel

_TEMPERATURE = 0.08
_RATE_FLOOR = 0.01  # as a fraction of the selection rate; it keeps the logarithms finite
_MAX_CUTOFF_STEPS = 100
_MAX_CUTOFF_STEP = 4.0
_CUTOFF_TOLERANCE = 3e-3  # the last step is applied to first order


@dataclass(frozen=True)
class SmoothedRatioProblem:
    """A point is the scaled coefficients followed by `m`."""

    loss: RidgeLogLoss
    covariance: Floats
    """Of the scaled columns."""
    selection_rate: float
    direction: float
    """1 if high scores are selected, otherwise −1."""
    is_compared: Mask
    group_shares: Floats
    sign_matrix: Floats

    @staticmethod
    def from_search(search: ModelSearch, loss: RidgeLogLoss) -> "SmoothedRatioProblem":
        data = search.data
        operating_point = search.ranking.operating_point
        mean = data.stratum_sums.sum(axis=(0, 1)) / data.total_weight
        group_shares = data.stratum_weights.sum(axis=1) / data.total_weight
        return SmoothedRatioProblem(
            loss=loss,
            covariance=search.problem.data.gram / data.total_weight - np.outer(mean, mean),
            selection_rate=operating_point.convert_rate(operating_point.get_positive_rate(data)),
            direction=1.0 if operating_point.is_positive_selected else -1.0,
            is_compared=search.ranking.criterion.is_compared[PARITY_INDEX] & (group_shares > 0),
            group_shares=group_shares,
            sign_matrix=np.zeros((0, len(mean))) if search.signs is None else search.signs.matrix,
        )

    def compute_log_rates(self, coefficients: Floats) -> tuple[float, Floats, Floats, Floats]:
        """Return the loss, its gradient, each compared group's `log r_g`, and their Jacobian."""
        scorer = self.loss.scorer
        shares = self.loss.weight_shares
        scores = scorer.compute_scores(coefficients[None])[0]
        value, loss_slopes = self.loss.evaluate_scores(coefficients, scores)
        half_variance_gradient = self.covariance @ coefficients
        variance = max(float(coefficients @ half_variance_gradient), 1e-12)
        scale = self.direction / (_TEMPERATURE * np.sqrt(variance))
        margins = scale * scores
        selected, slopes, shift = self._solve_cutoff(margins)

        sums = scorer.sum_rows_by_group(np.stack([loss_slopes, slopes]))
        gradient = sums[0].sum(axis=0) + self.loss.ridge_matrix @ coefficients
        slope_totals = sums[1, :, -1]
        totals = scorer.sum_by_stratum(shares * selected).sum(axis=1) - shift * slope_totals
        jacobian = scale * (
            sums[1] - np.outer(sums[1] @ coefficients, half_variance_gradient / variance)
        )
        jacobian -= np.outer(slope_totals / max(slope_totals.sum(), 1e-300), jacobian.sum(axis=0))

        group_shares = self.group_shares[self.is_compared]
        totals = totals[self.is_compared] + _RATE_FLOOR * self.selection_rate * group_shares
        log_rates = np.log(totals / group_shares)
        return value, gradient, log_rates, jacobian[self.is_compared] / totals[:, None]

    def evaluate_model(self, point: Floats, log_ratio: float, offsets: Floats) -> FirstOrderModel:
        """`offsets` are added to `log r_g`, to correct it toward the real rates."""
        coefficients = point[:-1]
        value, gradient, log_rates, jacobian = self.compute_log_rates(coefficients)
        below_maximum = point[-1] - log_rates - offsets
        group_count = len(log_rates)
        constraint_jacobian = np.zeros((2 * group_count + len(self.sign_matrix), len(point)))
        constraint_jacobian[:group_count, :-1] = -jacobian
        constraint_jacobian[:group_count, -1] = 1.0
        constraint_jacobian[group_count : 2 * group_count] = -constraint_jacobian[:group_count]
        constraint_jacobian[2 * group_count :, :-1] = self.sign_matrix
        return FirstOrderModel(
            value=value,
            gradient=np.append(gradient, 0.0),
            constraints=np.concatenate(
                [below_maximum, -below_maximum - log_ratio, self.sign_matrix @ coefficients]
            ),
            jacobian=constraint_jacobian,
        )

    def _solve_cutoff(self, margins: Floats) -> tuple[Floats, Floats, float]:
        """Return `σ(margins − c)`, its weighted derivative, and the Newton step left in `c`."""
        shares = self.loss.weight_shares
        sample = np.sort(margins[self.loss.scorer.quantile_rows])
        cutoff = float(sample[int((1 - self.selection_rate) * (len(sample) - 1))])
        low = -np.inf
        high = np.inf
        for _ in range(_MAX_CUTOFF_STEPS):
            selected = apply_negated_expit(cutoff - margins)
            slopes = shares * selected
            excess = float(slopes.sum()) - self.selection_rate
            slopes *= 1 - selected
            step = excess / max(float(slopes.sum()), 1e-100)
            if abs(step) <= _CUTOFF_TOLERANCE:
                return selected, slopes, step
            if excess > 0:
                low = cutoff
            else:
                high = cutoff
            cutoff += max(-_MAX_CUTOFF_STEP, min(step, _MAX_CUTOFF_STEP))
            if not low < cutoff < high:
                cutoff = (low + high) / 2
        return selected, slopes, 0.0
