"""Simulated data with a proxy that no single input reveals."""

from typing import Any

import numpy as np
import pandas as pd


def get_default_options(rows: int) -> dict[str, Any]:
    return {"protected": "group", "tag": "outcome"}


def generate(epsilon: float, rows: int, seed: int) -> pd.DataFrame:
    """Return rows in which two inputs share a group signal, under noise that cancels in their sum.

    The signal is flipped with probability ε, so the sum has association (1 − 2ε)² and influence
    1/17. Each of the two has 1/65 of that association, and the whole model 1/17.
    """
    random = np.random.default_rng(seed)
    group = random.integers(2, size=rows)
    signal = (group ^ (random.random(rows) < epsilon)) - 0.5
    noise = random.normal(scale=4, size=rows)
    inputs = {"planted_1": signal + noise, "planted_2": signal - noise}
    inputs |= {f"other_{number}": random.normal(scale=2, size=rows) for number in range(1, 5)}
    outcome = sum(inputs.values()) + random.normal(size=rows)
    return pd.DataFrame({**inputs, "group": np.array(["A", "B"])[group], "outcome": outcome})
