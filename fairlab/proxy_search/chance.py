"""The association that some component reaches when the attribute is pure noise.

The greatest association is the R² of a non-negative fit. For a normal attribute that is unrelated
to the terms, a fit that uses ``k`` of them has ``R² ~ Beta(k/2, (n − 1 − k)/2)`` (the E-bar-square
law of order-restricted inference). So only ``k`` is simulated, and far tails cost no more draws.
"""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincc

from fairlab.core.arrays import Floats
from fairlab.optimize.nnls import MAX_ACTIVE_SET_TERMS, solve_gram_nnls, solve_nnls
from fairlab.proxy_search.problem import Index, decompose_correlation

SIGNIFICANCE_LEVEL = 0.05


def compute_chance_association(
    gram: Floats, rows: float, searches: int, seed: int, deadline: float = math.inf
) -> float:
    """Return the critical association at `SIGNIFICANCE_LEVEL` for the best of ``searches``."""
    if not len(gram):
        return 0.0
    # The draws go to the terms in a canonical order, so the column order has no effect.
    std = np.sqrt(np.diag(gram))
    order = np.argsort(gram @ (1 / std) / std)
    draws = _simulate_support_sizes(gram[np.ix_(order, order)], seed, deadline)
    support_sizes, counts = np.unique(draws, return_counts=True)
    degrees_of_freedom = rows - 1 - support_sizes
    is_nondegenerate = (support_sizes > 0) & (degrees_of_freedom > 0)

    def compute_excess(association: float) -> float:
        tails = betaincc(
            support_sizes[is_nondegenerate] / 2,
            degrees_of_freedom[is_nondegenerate] / 2,
            association,
        )
        exceeding_count = tails @ counts[is_nondegenerate] + counts[degrees_of_freedom <= 0].sum()
        return float(exceeding_count) / len(draws) - SIGNIFICANCE_LEVEL / searches

    if compute_excess(1.0) >= 0:
        return 1.0
    return float(brentq(compute_excess, 0.0, 1.0, xtol=1e-15)) if compute_excess(0.0) > 0 else 0.0


def _simulate_support_sizes(gram: Floats, seed: int, deadline: float) -> Index:
    """Return the number of terms that the non-negative fit uses, for each draw of noise."""
    # The count of terms used varies less, relatively, the more there are.
    pair_count = int(np.clip(3e7 / len(gram) ** 2.7, 2, 300))
    noise = np.random.default_rng(seed).standard_normal((pair_count, len(gram)))
    # A draw that uses many terms has an antithetic draw that uses few, so their errors cancel.
    noise = np.vstack([noise, -noise])
    if len(gram) > MAX_ACTIVE_SET_TERMS:
        std = np.sqrt(np.diag(gram))
        correlation = gram / np.outer(std, std)
        correlation.flat[:: len(gram) + 1] += 1e-8  # collinear terms have no Cholesky factor
        draws = noise @ np.linalg.cholesky(correlation).T
        fits = [solve_gram_nnls(correlation, draw, deadline) for draw in draws]
    else:
        roots, axes = decompose_correlation(gram)
        terms = roots[:, None] * axes.T
        # Drawn in the terms' own coordinates, the result does not depend on the choice of axes.
        fits = [solve_nnls(terms, draw) for draw in noise @ axes]
    return np.asarray(np.count_nonzero(fits, axis=1))
