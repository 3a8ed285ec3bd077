"""The usual alternatives: the baseline refitted without one input, or without several in turn."""

from collections.abc import Sequence

import numpy as np

from fairlab.classifier.alternatives.candidates import Candidate, evaluate_candidates
from fairlab.classifier.alternatives.loss import RidgeLogLoss
from fairlab.classifier.search import ModelSearch
from fairlab.core.arrays import Floats, Ints
from fairlab.optimize.sqp import SqpState, minimize_sqp

_TOLERANCE = 1e-8
_MAX_STEPS = 200
_MIN_AUC_LOSS = 1e-4
_INPUTS_PER_DROP = 20  # with more inputs than this, a step drops several


def drop_each_input(
    search: ModelSearch, loss: RidgeLogLoss, baseline: SqpState, input_columns: Sequence[Ints]
) -> list[Candidate]:
    """Return the refit without each input. There is none for a model of one input."""
    if len(input_columns) < 2:
        return []
    fits = [_refit_without(loss, baseline, columns).point for columns in input_columns]
    return evaluate_candidates(search, np.array(fits))


def eliminate_backward(
    search: ModelSearch, loss: RidgeLogLoss, baseline: SqpState, input_columns: Sequence[Ints]
) -> list[tuple[tuple[int, ...], Candidate]]:
    """Return the inputs dropped so far and the refitted model, at each step down to one input.

    A step drops the input with the best gain in impact ratio per AUC lost. The inputs are
    compared after one Newton step from the current model, and the chosen model is refitted.
    """
    steps = []
    state = baseline
    remaining = list(range(len(input_columns)))
    dropped: tuple[int, ...] = ()
    (current,) = evaluate_candidates(search, state.point[None])
    while len(remaining) > 1:
        estimates = [_project_point(state, input_columns[index]) for index in remaining]
        trials = evaluate_candidates(search, np.array(estimates))
        auc_losses = current.auc - np.array([trial.auc for trial in trials])
        gains = np.array([trial.impact_ratio for trial in trials]) - current.impact_ratio
        gains_per_auc = gains / np.maximum(auc_losses, _MIN_AUC_LOSS)
        gains_per_auc[[not trial.is_rate_reached for trial in trials]] = -np.inf
        drop_count = -(-len(remaining) // _INPUTS_PER_DROP)
        order = np.argsort(-gains_per_auc.round(9), kind="stable")
        chosen = [remaining[index] for index in order[:drop_count]]
        remaining = [index for index in remaining if index not in chosen]
        dropped = (*dropped, *chosen)
        state = _refit_without(loss, state, np.concatenate([input_columns[i] for i in chosen]))
        (current,) = evaluate_candidates(search, state.point[None])
        steps.append((dropped, current))
    return steps


def _solve_projection(state: SqpState, columns: Ints, values: Floats) -> Floats:
    block = state.inverse_hessian[np.ix_(columns, columns)]
    return np.asarray(state.inverse_hessian[:, columns] @ np.linalg.solve(block, values))


def _project_point(state: SqpState, columns: Ints) -> Floats:
    """Return the minimum of the quadratic model at `state` on which `columns` are 0."""
    point = state.point - _solve_projection(state, columns, state.point[columns])
    point[columns] = 0.0
    return point


def _refit_without(loss: RidgeLogLoss, state: SqpState, columns: Ints) -> SqpState:
    """Minimize with `columns` at 0. They stay there, as their rows of the inverse Hessian are 0."""
    inverse_hessian = state.inverse_hessian - _solve_projection(
        state, columns, state.inverse_hessian[columns]
    )
    inverse_hessian[columns] = 0.0
    inverse_hessian[:, columns] = 0.0
    start = SqpState(_project_point(state, columns), inverse_hessian)
    return minimize_sqp(loss.evaluate_model, start, _TOLERANCE, _MAX_STEPS)
