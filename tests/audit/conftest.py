import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def staff():
    rng = np.random.default_rng(0)
    count = 600
    race = rng.choice(["a", "b", "c"], count)
    tenure = rng.normal(size=count) + (race == "a")
    probability = rng.beta(2, 2, count)
    return pd.DataFrame(
        {
            "race": race,
            "job": rng.choice(["x", "y", "z"], count),
            "tenure": tenure,
            "pay": np.exp(10 + 0.2 * tenure + 0.1 * rng.normal(size=count)),
            "hired": (tenure + rng.logistic(size=count) > 0).astype(int),
            "years": rng.uniform(0.1, 1, count),
            "claims": rng.poisson(2, count),
            "p": probability,
            "q": 1 - probability,
        }
    )
