"""Each scenario's table, and the options with which each task runs on it."""

from typing import Any

import numpy as np
import pandas as pd

from fairlab.core.errors import InputError, format_list
from fairlab.simulation.hiring import generate_candidates
from fairlab.simulation.lending import generate_applicants
from fairlab.simulation.motor import generate_policies

_GENERATORS = {
    "motor": generate_policies,
    "lending": generate_applicants,
    "hiring": generate_candidates,
}
_MOTOR = {"protected": "sex", "tag": "claims", "family": "poisson", "exposure": "exposure"}
_LENDING = {"group_probabilities": ["p_white", "p_black", "p_hispanic"], "tag": "repaid"}
_LENDING_MODEL = _LENDING | {"drop": ["current_score", "approved"], "numeric": ["inquiries"]}
_OPTIONS_BY_TASK: dict[str, dict[str, dict[str, Any]]] = {
    "motor": {"proxy": _MOTOR, "repair": _MOTOR, "strategic": _MOTOR},
    "lending": {
        "audit": _LENDING | {"prediction": "approved"},
        "classifier": _LENDING | {"drop": ["approved"], "incumbent": "current_score"},
        "proxy": _LENDING_MODEL | {"family": "binomial"},
        "repair": _LENDING_MODEL | {"family": "binomial"},
    },
    "hiring": {"audit": {"protected": ["sex", "race"], "prediction": "hired"}},
}


def generate_scenario(scenario: str, row_count: int, seed: int) -> pd.DataFrame:
    """Return `row_count` simulated rows of `scenario`."""
    return _GENERATORS[scenario](row_count, np.random.default_rng(seed))


def get_default_task(scenario: str) -> str:
    """Return the task that runs on `scenario` if none is stated."""
    return next(iter(_OPTIONS_BY_TASK[scenario]))


def get_scenario_options(scenario: str, task: str) -> dict[str, Any]:
    """Return the options that name the roles of the scenario's columns for `task`."""
    if task not in _OPTIONS_BY_TASK[scenario]:
        tasks = format_list(_OPTIONS_BY_TASK[scenario])
        raise InputError(f"The {scenario} scenario does not suit the {task} task. Use {tasks}.")
    return _OPTIONS_BY_TASK[scenario][task]
