"""Simulated data whose proxy can be removed at a known cost."""

from typing import Any

import numpy as np
import pandas as pd


def get_default_options(row_count: int) -> dict[str, Any]:
    return {"protected": "group", "tag": "outcome"}


def generate(epsilon: float, row_count: int, seed: int) -> pd.DataFrame:
    """Return rows in which `occupation` is a proxy, although only two of its levels cause that.

    Levels `a` and `b` follow the group, and are wrong with probability `epsilon`. A repair can
    give them similar coefficients, and keep the effect of `c` and `d`, which dropping the input
    would lose.
    """
    generator = np.random.default_rng(seed)
    group = generator.integers(2, size=row_count)
    marker = group ^ (generator.random(row_count) < epsilon)
    is_independent = generator.random(row_count) < 0.5
    level = np.where(is_independent, generator.integers(2, 4, size=row_count), marker)
    inputs = {f"other_{number}": generator.normal(size=row_count) for number in (1, 2)}
    effects = np.array([-1.5, 1.5, -2.0, 2.0])
    outcome = effects[level] + sum(inputs.values()) + generator.normal(size=row_count)
    return pd.DataFrame(
        {
            "occupation": np.array(["a", "b", "c", "d"])[level],
            **inputs,
            "group": np.array(["A", "B"])[group],
            "outcome": outcome,
        }
    )
