"""A motor insurance book, in which engine power is a proxy for the driver's sex."""

import numpy as np
import pandas as pd


def generate_policies(row_count: int, random: np.random.Generator) -> pd.DataFrame:
    """Return policies whose claim counts are Poisson, with a log link that does not use sex."""
    is_male = random.random(row_count) < 0.55
    age = np.clip(random.gamma(9, 5, row_count), 18, 85).round()
    power = random.lognormal(4.2 + 0.3 * is_male, 0.25).round()
    mileage = random.lognormal(9.3 + 0.1 * is_male, 0.4).round(-2)
    vehicle_age = random.poisson(7, row_count)
    bonus_malus = np.clip(random.normal(11 - age / 7, 3), 0, 22).round()
    region_index = random.choice(3, row_count, p=[0.35, 0.35, 0.3])
    exposure = np.where(random.random(row_count) < 0.7, 1, random.uniform(0.05, 1, row_count))
    exposure = exposure.round(3)
    log_frequency = (
        -2.6
        - 0.012 * age
        + 0.007 * power
        + 2.5e-5 * mileage
        - 0.02 * vehicle_age
        + 0.07 * bonus_malus
        + np.array([0.0, 0.2, 0.5])[region_index]
    )
    return pd.DataFrame(
        {
            "sex": np.where(is_male, "Male", "Female"),
            "age": age.astype(int),
            "power": power.astype(int),
            "mileage": mileage.astype(int),
            "vehicle_age": vehicle_age,
            "bonus_malus": bonus_malus.astype(int),
            "region": np.array(["Rural", "Town", "City"])[region_index],
            "exposure": exposure,
            "claims": random.poisson(exposure * np.exp(log_frequency)),
        }
    )
