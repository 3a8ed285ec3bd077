"""The simulated data of Bechavod and Ligett, where the best input is the protected one."""

from typing import Any

import numpy as np
import pandas as pd

from fairlab.core.errors import InputError

_OPTIONS: dict[str, Any] = {
    "data_headers": ["x0", "x1"],
    "protected": "x0",
    "tag": "y",
    "headers_integer_values": [{"header": "x0", "A": 0, "B": 1}],
    "weight_res": 4,
    "gamma": {"gt": 0, "lt": 0},
    "gamma_res": 1,
    "num_of_folds": 3,
    "num_of_runs": 1,
}


def get_default_options(rows: int) -> dict[str, Any]:
    """Return the options, with the published weights for 5,000 rows scaled to `rows`."""
    return _OPTIONS | {"weight": {"gt": 0, "lt": 300 * rows / 5000}}


def generate(epsilon: float, rows: int, seed: int) -> pd.DataFrame:
    """Simulate a table whose most predictive input is the protected one.

    Parameters
    ----------
    epsilon : float
        In (0, 0.5]. `x0` differs from `y` with this probability, and `x1` with twice that.
    rows : int
        The number of rows.
    seed : int
        The random seed.

    Returns
    -------
    DataFrame
        The protected input `x0` ("A" for 0, "B" for 1), the input `x1`, and a fair coin `y`.

    Examples
    --------
    >>> generate(0.1, 5000, seed=0).shape
    (5000, 3)
    """
    if not 0 <= epsilon <= 0.5:
        raise InputError(f"epsilon: {epsilon} is outside 0 to 0.5. Try 0.1.")
    if epsilon == 0:
        raise InputError(
            "epsilon: at 0 the protected column equals the target, so each group has one class "
            "only and no error rates can be compared. Use a value above 0, up to 0.5."
        )
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    x0, x1 = (y ^ (rng.random(rows) < p) for p in (epsilon, 2 * epsilon))
    return pd.DataFrame({"x0": np.where(x0, "B", "A"), "x1": x1, "y": y})
