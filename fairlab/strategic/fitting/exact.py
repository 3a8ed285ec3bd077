"""The fits that are solved to a global optimum from moments alone."""

from dataclasses import replace

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.optimize.least_squares import QuadraticObjective, solve_least_squares
from fairlab.optimize.quadratic_program import FeasibleRegion, SolverResult, solve_quadratic_program
from fairlab.strategic.game.market import LinearModel, MarketAssumptions
from fairlab.strategic.game.population import CustomerPopulation, MeanCovariance
from fairlab.strategic.game.response import compute_best_response

_MAX_NEWTON_ITERATIONS = 500


def fit_least_squares(population: CustomerPopulation, statistics: MeanCovariance) -> LinearModel:
    """Fit least squares to `statistics`: those of the true inputs, or of the reported ones."""
    solution = solve_least_squares(build_objective(population, statistics), population.layout.spans)
    return fit_intercept(statistics, center_levels(population, statistics, solution.coefficients))


def build_objective(
    population: CustomerPopulation, statistics: MeanCovariance
) -> QuadraticObjective:
    """Return the MSE of `statistics`, scaling each column by at least its true deviation."""
    std = np.sqrt(np.maximum(np.diag(statistics.covariance), population.std**2))
    return QuadraticObjective.from_covariance(statistics.covariance, std * (population.std > 0))


def fit_intercept(statistics: MeanCovariance, coefficients: Floats) -> LinearModel:
    """Return the model with these `coefficients` whose mean quote equals the mean target."""
    return LinearModel(
        coefficients, float(statistics.mean[-1] - coefficients @ statistics.mean[:-1])
    )


def center_levels(
    population: CustomerPopulation, statistics: MeanCovariance, coefficients: Floats
) -> Floats:
    """Shift each categorical input's coefficients to mean 0. Constant columns get 0."""
    centered = np.where(population.std[:-1] > 0, coefficients, 0.0)
    for term, span in zip(population.layout.terms, population.layout.spans, strict=True):
        if term.levels is not None:
            shares = statistics.mean[span]
            centered[span] = np.where(shares > 0, centered[span] - shares @ centered[span], 0.0)
    return centered


def offset_expected_gain(
    population: CustomerPopulation, market: MarketAssumptions, model: LinearModel
) -> LinearModel:
    """Add the expected gain from misreporting back to every quote.

    For unconstrained inputs this scores z + π w / 2k in place of each known z. Under constraints
    it adds the mean gain. If the gain is unbounded, `model` is returned unchanged.
    """
    response = compute_best_response(market, model.coefficients, population.tails)
    if response.is_unbounded:
        return model
    gain = response.compute_gain(population.rows)
    factor = market.sign * market.share
    if market.is_constrained:
        return LinearModel(
            model.coefficients, model.intercept + factor * gain.compute_mean(population)
        )
    return LinearModel(
        model.coefficients + factor * gain.coefficients, model.intercept + factor * gain.offset
    )


def solve_incentive_compatible(
    population: CustomerPopulation, market: MarketAssumptions, start: Floats
) -> SolverResult:
    """Minimise the MSE over the coefficients that satisfy `is_incentive_compatible`."""
    region = FeasibleRegion.create_unbounded(population.column_count)
    if market.is_euclidean:
        region = replace(
            region, ellipsoid_indices=market.numeric_columns, radii=market.numeric_costs
        )
    else:
        limits = market.numeric_costs * [numeric.is_integer for numeric in market.numeric_inputs]
        region.lower[market.numeric_columns] = -limits
        region.upper[market.numeric_columns] = limits
    # Adding a constant to every level changes only the intercept, so a limit on the range of a
    # categorical input's coefficients is a box constraint.
    for categorical in market.categorical_inputs:
        region.lower[list(categorical.columns)] = -categorical.cost / 2
        region.upper[list(categorical.columns)] = categorical.cost / 2
    result = solve_quadratic_program(
        build_objective(population, population.statistics), start, region
    )
    coefficients = center_levels(population, population.statistics, result.coefficients)
    return SolverResult(coefficients + 0.0, result.converged)  # adding 0.0 removes negative zeros


def solve_partial_misreporting(
    population: CustomerPopulation, market: MarketAssumptions, start: Floats
) -> SolverResult:
    """Minimise MSE(w) + π (1 − π) E[q(w)²], from a `start` near the minimiser of the MSE.

    Here q = Σ g_j over a customer's known numeric inputs, with g_j = w_j² / 2k_j. If M holds the
    share of customers for whom each pair is known, E[q²] = g'Mg, which is convex. Newton's method
    runs on the coefficients of those inputs, with the others eliminated.
    """
    varying_inputs = tuple(n for n in market.numeric_inputs if population.std[n.column] > 0)
    market = replace(market, numeric_inputs=varying_inputs)
    columns = market.numeric_columns
    objective = build_objective(population, population.statistics)
    eliminated = np.setdiff1d(np.flatnonzero(objective.is_varying), columns)
    reduced = objective.eliminate_variables(start * objective.scale, columns, eliminated)
    costs = market.numeric_costs * objective.scale[columns] ** 2
    penalty = market.share * (1 - market.share) * population.compute_known_shares(varying_inputs)[1]

    def compute_loss(point: Floats) -> float:
        gains = point**2 / (2 * costs)
        return float(
            point @ (reduced.matrix @ point - 2 * reduced.vector) + gains @ penalty @ gains
        )

    point = reduced.start[columns]
    for _ in range(_MAX_NEWTON_ITERATIONS):
        slopes = point / costs
        weighted_gains = penalty @ (point**2 / (2 * costs))
        gradient = reduced.matrix @ point - reduced.vector + weighted_gains * slopes
        hessian = reduced.matrix + penalty * np.outer(slopes, slopes)
        step = np.linalg.solve(hessian + np.diag(weighted_gains / costs + 1e-12), gradient)
        decrement = float(gradient @ step)
        step_size = 1.0
        if decrement > 1e-8 * population.target_variance:
            loss = compute_loss(point)
            while compute_loss(point - step_size * step) > loss - 0.1 * step_size * decrement:
                step_size /= 2
        point = point - step_size * step
        if converged := decrement <= 1e-17 * population.target_variance:
            break
    coefficients = reduced.back_substitute(point) / objective.scale
    return SolverResult(center_levels(population, population.statistics, coefficients), converged)
