"""Gradient descent on the ordinary and the strategic loss, as in Chen et al. (2023).

It uses the relaxed market: continuous, unbounded numeric inputs and verified categories. Inputs
and target are standardised, and every loss is computed from moments.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.optimize.quadratic_program import solve_in_unit_ball
from fairlab.strategic.fitting.models import ModelFits
from fairlab.strategic.game.market import MarketAssumptions
from fairlab.strategic.game.outcome import evaluate_model
from fairlab.strategic.game.population import CustomerPopulation
from fairlab.strategic.inputs.offsets import ColumnOffsets

CONVERGENCE_TOLERANCE = 1e-6
"""The excess over the optimal loss at which descent stops, as a fraction of target variance."""
_MAX_ITERATIONS = 3_000
_MAX_OPERATIONS = 10**9


class LossCurve(NamedTuple):
    """The loss at each iteration and its exact minimum, in squared target units."""

    name: str
    losses: Floats
    optimum: float
    converged: bool


@dataclass(frozen=True)
class StrategicLoss:
    """(1 − π) E[r²] + π E[(r − sign · q)²] at a standardised point (w, b).

    r is the truthful residual, and q = Σ w_j² / 2k_j over a customer's known numeric inputs. If
    `shift_intercept`, the point holds b′ = b − sign · π q in place of b.
    """

    second_moments: Floats
    """E[v v'] for v = (design, 1, target)."""
    known_indicators: Floats
    """Per numeric input, the indicator that its value is known, as a linear combination of v."""
    market: MarketAssumptions
    """The assumptions, with costs in standardised units."""
    shift_intercept: bool = False

    @staticmethod
    def from_population(
        population: CustomerPopulation, market: MarketAssumptions
    ) -> "StrategicLoss":
        std = population.std
        intercept_index = population.column_count
        inverse_std = np.divide(1.0, std, out=np.zeros(len(std)), where=std > 0)
        second_moments = np.eye(len(std) + 1)
        others = np.delete(np.arange(len(std) + 1), intercept_index)
        second_moments[np.ix_(others, others)] = population.statistics.covariance * np.outer(
            inverse_std, inverse_std
        )

        inputs = [numeric for numeric in market.numeric_inputs if std[numeric.column] > 0]
        known_indicators = np.zeros((len(inputs), len(std) + 1))
        known_indicators[:, intercept_index] = population.compute_known_shares(inputs)[0]
        for indicator, numeric in zip(known_indicators, inputs, strict=True):
            indicator[numeric.column + 1] -= numeric.has_missing * std[numeric.column + 1]
        exponent = 1 if market.is_euclidean else 2
        scaled = (
            replace(n, cost=n.cost * std[n.column] ** exponent * inverse_std[-1]) for n in inputs
        )
        return StrategicLoss(
            second_moments, known_indicators, replace(market, numeric_inputs=tuple(scaled))
        )

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the loss and its gradient at `point`."""
        columns = self.market.numeric_columns
        share = 0.0 if self.market.is_euclidean else self.market.share
        slopes = self.market.sign * point[columns] / self.market.numeric_costs
        gain = (slopes * point[columns] / 2) @ self.known_indicators
        loss = 0.0
        gradient = np.zeros(len(point))
        for probability, misreports in ((1 - share, 0.0), (share, 1.0)):
            if probability:
                gain_factor = misreports - share * self.shift_intercept
                residual = np.append(point, -1.0) - gain_factor * gain
                moment = self.second_moments @ residual
                loss += probability * float(residual @ moment)
                gradient += 2 * probability * moment[:-1]
                gradient[columns] -= (
                    2 * probability * gain_factor * slopes * (self.known_indicators @ moment)
                )
        return loss, gradient

    def project_point(self, point: Floats) -> Floats:
        """Return the nearest point with a finite loss: under the Euclidean cost, ‖w / k‖ ≤ 1."""
        market = self.market
        if market.is_euclidean and market.share > 0:
            point = point.copy()
            point[market.numeric_columns] = market.numeric_costs * solve_in_unit_ball(
                market.numeric_costs, point[market.numeric_columns]
            )
        return point


def compute_loss_curves(fits: ModelFits) -> list[LossCurve]:
    """Run gradient descent from zero on the ordinary loss and on the strategic loss.

    Low costs make the strategic loss ill-conditioned. If descent on it does not converge, it is
    repeated with the shifted intercept, which removes the ill-conditioning.
    """
    population = fits.population
    market = fits.market.relax_constraints()
    robust = (ModelFits(population, market) if fits.market.is_constrained else fits).robust.model
    baseline = fits.vanilla.model
    ordinary_optimum = evaluate_model(population, market, baseline, baseline).mse_truthful
    strategic_optimum = evaluate_model(population, market, robust, baseline).mse_strategic

    def compute_curve(name: str, loss: StrategicLoss, optimum: float) -> LossCurve:
        stop_loss = optimum / population.target_variance + CONVERGENCE_TOLERANCE
        losses = _run_gradient_descent(loss, population.column_count + 1, stop_loss)
        return LossCurve(
            name, losses * population.target_variance, optimum, bool(losses[-1] <= stop_loss)
        )

    strategic_loss = StrategicLoss.from_population(population, market)
    ordinary_loss = replace(strategic_loss, market=replace(strategic_loss.market, share=0.0))
    curves = [
        compute_curve("vanilla", ordinary_loss, ordinary_optimum),
        compute_curve("strategic", strategic_loss, strategic_optimum),
    ]
    if curves[0].converged and not (curves[1].converged or market.is_euclidean):
        curves.append(
            compute_curve(
                "shifted", replace(strategic_loss, shift_intercept=True), strategic_optimum
            )
        )
    return curves


def _run_gradient_descent(loss: StrategicLoss, size: int, stop_loss: float) -> Floats:
    """Return the losses of projected gradient descent with a backtracking learning rate."""
    point = np.zeros(size)
    learning_rate = 0.25
    value, gradient = loss(point)
    losses = [value]
    max_iterations = int(np.clip(_MAX_OPERATIONS // size**2, 50, _MAX_ITERATIONS))
    while losses[-1] > stop_loss and len(losses) <= max_iterations and learning_rate > 1e-30:
        step = loss.project_point(point - learning_rate * gradient) - point
        value, trial_gradient = loss(point + step)
        if value <= losses[-1] + 0.25 * float(gradient @ step):
            point = point + step
            gradient = trial_gradient
            losses.append(value)
        else:
            learning_rate /= 2
    return np.maximum(losses, 0.0)


def compute_convexity_excess(fits: ModelFits, offsets: ColumnOffsets) -> float:
    """Return the mean violation of the convexity condition of Chen et al. at the optimum.

    The condition is b ≤ y_i − Σ k_j x_ij² / 2 in every row, where b includes the verified inputs'
    part of the quote. At the optimum the residuals have mean 0, so the left side exceeds the
    right by Σ k_j E[(x_j − w_j / k_j)²] / 2 on average, which depends on moments only.
    """
    mean, covariance = fits.population.statistics
    excess = 0.0
    for numeric in fits.market.numeric_inputs:
        column = numeric.column
        center = (
            fits.market.sign * fits.vanilla.model.coefficients[column] / numeric.cost
            - offsets.values[column]
        )
        # Missing values are filled with the mean, so they add nothing to the variance.
        known_share = 1 - mean[column + 1] if numeric.has_missing else 1.0
        excess += (
            numeric.cost
            * (covariance[column, column] + known_share * (mean[column] - center) ** 2)
            / 2
        )
    return float(excess)
