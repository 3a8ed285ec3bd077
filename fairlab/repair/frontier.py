"""The accuracy of repairs at other values of ε."""

from dataclasses import dataclass, replace

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.proxy_analysis.thresholds import DEFAULT_EPSILON, list_epsilons
from fairlab.repair.constraints import apply_margin
from fairlab.repair.objective import (
    DevianceObjective,
    calibrate_intercepts,
    compute_prediction_moments,
)
from fairlab.repair.solver import (
    QuadraticLoss,
    RepairProblem,
    compute_r2_ceiling,
    compute_repair_path,
)
from fairlab.repair.training import TrainingData

_EPSILON_FACTORS = (0.2, 0.5, 1, 2, 4, 8, 16)


@dataclass(frozen=True)
class FrontierPoint:
    """`epsilon` is the stated threshold or, by default, that of two equal groups."""

    epsilon: float
    is_selected: bool
    explained_shares: Floats
    """On the training rows, the test rows, and all rows."""
    ceiling: float
    """The R² on all rows that no model without a proxy exceeds. NaN for a GLM."""


def get_base_epsilon(training: TrainingData) -> float:
    return next(iter(training.inputs.spec.epsilon), DEFAULT_EPSILON)


def compute_frontier(
    training: TrainingData,
    problem: RepairProblem,
    margin: float,
    loss: QuadraticLoss,
    solution: Floats,
    selected_shares: Floats,
) -> list[FrontierPoint]:
    """Repair at multiples of ε, warm-started from `solution`, the repair of `problem`.

    The point at the stated ε is the repaired model, whose accuracy is `selected_shares`.
    """
    base_epsilon = get_base_epsilon(training)
    grid = sorted({min(base_epsilon * factor, 1.0) for factor in _EPSILON_FACTORS})
    problems = [replace(problem, epsilons=_compute_epsilons(training, value)) for value in grid]
    lowered = [apply_margin(item, training.inputs, margin) for item in problems]
    epsilon_grid = np.array([item.epsilons for item in lowered])
    path = compute_repair_path(lowered[0], loss, epsilon_grid, [solution])
    models = np.array([training.objective.complete_model(point.coefficients) for point in path])
    if isinstance(objective := training.objective, DevianceObjective):
        arguments = (objective.source, objective.family.link)
        means, _ = compute_prediction_moments(*arguments, solution[None], objective.fill_values)
        models = calibrate_intercepts(*arguments, models, objective.fill_values, means[0])
    deviances = training.compute_split_deviances(models)
    points = []
    for index, epsilon in enumerate(grid):
        is_selected = epsilon == base_epsilon
        shares = training.compute_explained_shares(deviances[index])
        ceiling = _compute_ceiling(training, problems[index])
        points.append(
            FrontierPoint(epsilon, is_selected, selected_shares if is_selected else shares, ceiling)
        )
        if path[index].is_unchanged and epsilon > base_epsilon:
            break
    return points


def _compute_epsilons(training: TrainingData, base_epsilon: float) -> Floats:
    inputs = training.inputs
    return np.asarray(np.minimum(list_epsilons(inputs, base_epsilon), 1.0) * inputs.reliabilities)


def _compute_ceiling(training: TrainingData, problem: RepairProblem) -> float:
    if isinstance(training.objective, DevianceObjective):
        return np.nan
    index = training.target_index
    covariance = training.inputs.statistics.moments.covariance
    return compute_r2_ceiling(problem, covariance[index, :index], covariance[index, index])
