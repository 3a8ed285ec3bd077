"""Job applicants with a screening score, a decision and, for those hired, a salary."""

import numpy as np
import pandas as pd

_RACES = ("White", "Black", "Hispanic", "Asian", "Two or more races", "Declined")
_JOBS = ("Analyst", "Engineer", "Support")
_WOMENS_LOG_SALARY_GAP = -0.03


def generate_candidates(row_count: int, random: np.random.Generator) -> pd.DataFrame:
    """Return applicants. At equal job and experience, women's salaries are about 3% lower."""
    is_female = random.random(row_count) < 0.48
    race_index = random.choice(6, row_count, p=[0.48, 0.16, 0.17, 0.12, 0.015, 0.055])
    job_index = np.where(
        is_female,
        random.choice(3, row_count, p=[0.35, 0.2, 0.45]),
        random.choice(3, row_count, p=[0.35, 0.4, 0.25]),
    )
    experience = random.gamma(3, 2.5, row_count).round(1)
    race_effect = np.array([0, -4, -2, 0, 0, 0])[race_index]
    score = random.normal(55 + 0.8 * experience + race_effect, 11).round(1)
    is_hired = score >= np.array([66, 71, 62])[job_index]
    log_salary = random.normal(
        np.array([11.0, 11.35, 10.65])[job_index]
        + 0.02 * experience
        + _WOMENS_LOG_SALARY_GAP * is_female,
        0.08,
    )
    return pd.DataFrame(
        {
            "sex": np.where(is_female, "Female", "Male"),
            "race": np.array(_RACES)[race_index],
            "job": np.array(_JOBS)[job_index],
            "experience": experience,
            "score": score,
            "hired": np.where(is_hired, "yes", "no"),
            "salary": np.where(is_hired, np.exp(log_salary).round(-2), np.nan),
        }
    )
