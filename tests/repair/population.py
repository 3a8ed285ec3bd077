"""Repairs of small samples, checked by enumeration in the population that they came from."""

import numpy as np

from fairlab import ProxyFreeRegressor
from tests.repair.solver_oracle import compute_proxy_influence, draw_sample

POPULATION_ROWS = 100_000


def check_population_verdict(seed, row_count, margin):
    """Return whether the repair changed the model, and whether the population has no proxy."""
    population = draw_sample(seed, POPULATION_ROWS)
    indices = np.random.default_rng(seed).integers(POPULATION_ROWS, size=row_count)
    groups = population.attributes @ np.arange(1, population.attributes.shape[1] + 1)
    terms = np.repeat(np.arange(len(population.widths)), population.widths)
    model = ProxyFreeRegressor(population.epsilon, margin=margin, terms=terms)
    model.fit(
        population.design[indices], population.target[indices], sensitive_features=groups[indices]
    )
    problem = population.build_problem()
    return not model.is_unchanged_, compute_proxy_influence(problem, model.coef_)[0] < problem.delta
