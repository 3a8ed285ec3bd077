"""Repeated retraining: the insurer publishes a model, customers respond, and it refits."""

from typing import NamedTuple

from fairlab.strategic.fitting.log_models import StrategicFits
from fairlab.strategic.game.market import LinearModel
from fairlab.strategic.game.outcome import compute_model_distance

_CONVERGENCE_DISTANCE = 1e-6  # in the score unit of the fits


class RetrainingHistory(NamedTuple):
    """The model published in each round. The list ends early if a best response is unbounded."""

    models: list[LinearModel]
    converged: bool
    """Whether the last model is a fixed point of retraining."""


def simulate_retraining(
    fits: StrategicFits, initial_model: LinearModel, round_count: int
) -> RetrainingHistory:
    """Refit `round_count` times on reported inputs and true targets."""
    models = [initial_model]
    while (next_model := fits.refit_on_reports(models[-1])) is not None:
        if len(models) > round_count:
            distance = compute_model_distance(
                fits.population, next_model, models[-1], fits.score_unit
            )
            return RetrainingHistory(models, converged=distance <= _CONVERGENCE_DISTANCE)
        models.append(next_model)
    return RetrainingHistory(models, converged=False)
