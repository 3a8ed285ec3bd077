import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def short_report(monkeypatch):
    """Skip most of the frontier and the bootstrap, which take longer than the repair."""
    monkeypatch.setattr("fairlab.repair.frontier._EPSILON_FACTORS", (1,))
    monkeypatch.setattr("fairlab.repair.bootstrap._MAX_RESAMPLE_COUNT", 20)


@pytest.fixture
def policies():
    """A proxy in `job` and `distance`, rare levels, missing values, and a target per family."""
    generator = np.random.default_rng(3)
    size = 2000
    is_male = generator.random(size) < 0.55
    job = np.where(generator.random(size) < 0.5, is_male, generator.integers(2, 4, size))
    table = pd.DataFrame(
        {
            "sex": np.where(is_male, "M", "F"),
            "origin": generator.choice(["north", "south", "west"], size, p=[0.5, 0.3, 0.2]),
            "job": np.array(["care", "trade", "office", "farm"], object)[job],
            "distance": (generator.normal(10, 2, size) + 2 * is_male).round(3),
            "age": generator.normal(45, 10, size).round(3),
            "zone": generator.choice(["A", "B", "C"], size, p=[0.5, 0.3, 0.2]),
            "years": generator.uniform(0.2, 1, size).round(3),
            "copies": generator.integers(1, 4, size),
        }
    )
    score = np.array([-0.3, 0.4, -0.5, 0.6])[job] + 0.1 * (table.distance - 11)
    score += -0.03 * (table.age - 45) + 0.3 * (table.zone == "B") + 0.2 * is_male
    table["cost"] = (score + generator.normal(0, 0.5, size)).round(4)
    table["claims"] = generator.poisson(np.exp(score) * table.years)
    table["amount"] = generator.gamma(4, np.exp(score) / 4).round(4)
    table["lapsed"] = (score + generator.logistic(size=size) > 0).astype(int)
    table.loc[[10, 500, 900], "job"] = ["astronaut", "astronaut", "falconer"]
    table.loc[::40, "age"] = np.nan
    return table
