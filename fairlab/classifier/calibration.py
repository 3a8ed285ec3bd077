"""Rescale a decision rule's score to log odds, without changing its decisions."""

import numpy as np

from fairlab.classifier.scores import RowScorer
from fairlab.core.arrays import Floats
from fairlab.glm.data import ModelData
from fairlab.glm.path import solve_path
from fairlab.glm.problem import PenalizedProblem, PenaltyGrid
from fairlab.optimize.bfgs import minimize_bfgs

_MIN_CALIBRATION_SLOPE = 1e-3


def calibrate_rule(data: ModelData, rule: Floats) -> tuple[Floats, float]:
    """Return log-odds coefficients and the cutoff at which they make the decisions of `rule`.

    This is Platt scaling: a logistic regression of the label on the rule's score.
    """
    intercept_vector = np.eye(1, len(rule), len(rule) - 1)[0]
    mean = float(data.stratum_sums.sum(axis=(0, 1)) @ rule / data.total_weight)
    centered = rule - mean * intercept_vector
    std = float(np.sqrt(max(centered @ data.gram @ centered / data.total_weight, 0.0)))
    base_log_odds = compute_base_log_odds(data)
    if std < 1e-6:
        return base_log_odds * intercept_vector, base_log_odds - mean
    problem = PenalizedProblem(
        data=data.project_columns(centered[None] / std),
        basis=np.eye(2),
        ridge=np.array([1.0, 0.0]),
        penalty_matrix=np.zeros((0, 2)),
    )
    slope, intercept = solve_path(
        problem, PenaltyGrid.from_broadcast(False, 0.0, 0.5)
    ).coefficients[0]
    if slope < _MIN_CALIBRATION_SLOPE:  # a negative slope would reverse the decisions
        slope = _MIN_CALIBRATION_SLOPE
        intercept = base_log_odds
    slope /= std
    return slope * centered + intercept * intercept_vector, float(intercept - slope * mean)


def compute_base_log_odds(data: ModelData) -> float:
    negatives, positives = data.stratum_weights.sum(axis=0)
    return float(np.log(positives / negatives))


def calibrate_through_cutoff(scorer: RowScorer, rule: Floats, cutoff: float) -> Floats:
    """Return the log odds `cutoff + slope · x·rule`, with the positive slope of least log loss."""
    weights = scorer.weights / scorer.data.total_weight
    scores = scorer.compute_scores(rule[None])[0]
    unit = max(float(np.sqrt(weights @ scores**2)), 1e-6)

    def evaluate_loss(log_slope: Floats) -> tuple[float, Floats]:
        offsets = np.exp(log_slope) / unit * scores
        log_odds = cutoff + offsets
        softplus = np.logaddexp(0.0, log_odds)
        residuals = np.exp(log_odds - softplus) - scorer.labels
        loss = weights @ (softplus - scorer.labels * log_odds)
        return float(loss), np.array([weights @ (residuals * offsets)])

    log_slope = minimize_bfgs(evaluate_loss, np.zeros(1), 1e-5, 20)
    coefficients = np.exp(log_slope) / unit * rule
    coefficients[-1] += cutoff
    return np.asarray(coefficients)
