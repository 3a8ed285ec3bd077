"""A simulated health insurance portfolio whose mean expenses are linear in the inputs."""

from typing import Any

import numpy as np
import pandas as pd

from fairlab.core.errors import InputError

_REGION_EFFECTS = {"east": 600.0, "north": 0.0, "south": 300.0, "west": -300.0}


def get_default_options(rows: int) -> dict[str, Any]:
    """Return the options that run the job on the generated table."""
    inputs = ["age", "bmi", "blood_pressure", "children", "smoker", "region"]
    return {"data_headers": inputs, "protected": "sex", "tag": "expenses", "share": 0.5}


def generate(epsilon: float, rows: int, seed: int) -> pd.DataFrame:
    """Generate a table of insurance customers.

    Parameters
    ----------
    epsilon : float
        The share of the variance of `expenses` that no input explains, in [0, 1).
    rows : int
        The number of customers.
    seed : int
        The seed of the random generator.

    Returns
    -------
    DataFrame
        Six inputs, the protected attribute `sex`, and the target `expenses`.

    Examples
    --------
    >>> generate(epsilon=0.1, rows=100, seed=0).shape
    (100, 8)
    """
    if not 0 <= epsilon < 1:
        raise InputError(
            f"epsilon: {epsilon} is the share of the expenses' variance that is noise, so it "
            "must be at least 0 and below 1. Try 0.1."
        )
    rng = np.random.default_rng(seed)
    is_male = rng.random(rows) < 0.5
    is_smoker = rng.random(rows) < 0.2
    age = rng.integers(18, 65, rows)
    bmi = np.clip(rng.normal(28, 5, rows), 16, 50).round(1)
    blood_pressure = np.rint(rng.normal(88 + 0.4 * age + 0.5 * bmi + 6 * is_male, 10)).astype(int)
    children = rng.binomial(5, 0.22, rows)
    region = rng.integers(len(_REGION_EFFECTS), size=rows)

    mean = (
        10_000 + 150 * (age - 40) + 250 * (bmi - 28) + 60 * (blood_pressure - 120) + 500 * children
    )
    mean += 6_000 * is_smoker + np.array(list(_REGION_EFFECTS.values()))[region]
    # A gamma factor of mean 1 keeps expenses positive and skewed, as claims are.
    variance = epsilon / (1 - epsilon) * mean.var() / (mean**2).mean()
    noise_factor = rng.gamma(1 / variance, variance, rows) if variance > 1e-30 else 1.0
    return pd.DataFrame(
        {
            "age": age,
            "sex": np.where(is_male, "male", "female"),
            "bmi": bmi,
            "blood_pressure": blood_pressure,
            "children": children,
            "smoker": np.where(is_smoker, "yes", "no"),
            "region": np.array(list(_REGION_EFFECTS))[region],
            "expenses": (mean * noise_factor).round(2),
        }
    )
