"""Find the misreported inputs whose large coefficients come from near collinearity."""

import numpy as np

from fairlab.stats.spectrum import Spectrum
from fairlab.strategic.fitting.exact import build_objective
from fairlab.strategic.game.market import MarketAssumptions
from fairlab.strategic.game.population import CustomerPopulation

_MIN_VARIANCE_INFLATION = 100.0


def find_collinear_inputs(population: CustomerPopulation, market: MarketAssumptions) -> list[int]:
    """Return the term indices of the numeric inputs that the other columns explain to 99%.

    Exactly collinear directions are ignored: the minimum-norm coefficients are 0 along them.
    """
    correlation = build_objective(population, population.statistics).matrix
    eigenvalues, eigenvectors, _ = Spectrum.from_correlation(correlation)
    variance_inflation = eigenvectors**2 @ np.reciprocal(eigenvalues)
    return [
        numeric.term_index
        for numeric in market.numeric_inputs
        if variance_inflation[numeric.column] >= _MIN_VARIANCE_INFLATION
    ]
