"""Loan applicants with probabilities of race, and an area index that is a proxy for it."""

import numpy as np
import pandas as pd

_APPROVAL_RATE = 0.7


def generate_applicants(row_count: int, random: np.random.Generator) -> pd.DataFrame:
    """Return applicants with the lender's current score and decision, and their repayment."""
    probabilities = random.dirichlet([0.5, 0.16, 0.14], row_count)
    race_index = (random.random((row_count, 1)) > probabilities.cumsum(axis=1)[:, :2]).sum(axis=1)
    shift = np.array([0.0, 0.35, 0.2])[race_index]
    credit_score = np.clip(random.normal(700 - 50 * shift, 55), 300, 850).round()
    income = random.lognormal(11 - 0.3 * shift, 0.45).round(-2)
    debt_ratio = random.beta(4, 8, row_count).round(3)
    inquiries = random.poisson(1.5, row_count)
    area_index = random.normal(1.6 * probabilities[:, 0], 0.5).round(3)
    log_odds = (
        2.6
        + 0.014 * (credit_score - 700)
        + 0.5 * np.log(income / 60_000)
        - 3.0 * (debt_ratio - 1 / 3)
        - 0.2 * inquiries
        + 0.4 * area_index
    )
    score = (600 + 20 * (log_odds + 0.3 * area_index + random.normal(0, 0.4, row_count))).round(2)
    is_approved = score >= np.quantile(score, 1 - _APPROVAL_RATE)
    return pd.DataFrame(
        {
            "credit_score": credit_score.astype(int),
            "income": income.astype(int),
            "debt_ratio": debt_ratio,
            "inquiries": inquiries,
            "area_index": area_index,
            "p_white": probabilities[:, 0].round(4),
            "p_black": probabilities[:, 1].round(4),
            "p_hispanic": probabilities[:, 2].round(4),
            "current_score": score,
            "approved": np.where(is_approved, "yes", "no"),
            "repaid": np.where(random.logistic(size=row_count) < log_odds, "yes", "no"),
        }
    )
