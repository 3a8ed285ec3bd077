import numpy as np
import pandas as pd
import pytest

from fairlab.core.rows import ColumnLayout, EncodedRows, InputTerm, RoleColumn
from tests.classifier.conftest import make_arrays, make_problem  # noqa: F401


@pytest.fixture(scope="session")
def encode_table():
    """Encode a DataFrame, whose text columns are categorical."""

    def encode_rows(table, y, weight=None, exposure=None, weight_type="sampling"):
        terms = []
        inputs = []
        for name, column in table.items():
            if pd.api.types.is_numeric_dtype(column):
                terms.append(InputTerm(name, has_missing=bool(column.isna().any())))
                inputs.append(column.to_numpy(float))
            else:
                codes, levels = pd.factorize(column, sort=True)
                terms.append(InputTerm(name, tuple(levels)))
                inputs.append(codes)
        layout = ColumnLayout(tuple(terms), RoleColumn("claims"), weight_type=weight_type)
        y = np.asarray(y, float)
        return EncodedRows(
            layout, np.arange(len(y)), tuple(inputs), y, weight=weight, exposure=exposure
        )

    return encode_rows


@pytest.fixture(scope="session")
def make_policies():
    """Inputs of mixed scales, a target of the named family, and weights."""

    def generate_policies(family_name, seed, row_count=1500, zone_count=4):
        rng = np.random.default_rng(seed)
        zone = rng.permutation(np.arange(row_count) % zone_count)
        table = pd.DataFrame(
            {
                "age": rng.normal(45, 12, row_count),
                "fuel": rng.choice(["diesel", "electric", "petrol"], row_count),
                "zone": [f"z{code:03}" for code in zone],
                "value": rng.lognormal(10, 0.5, row_count),
            }
        )
        score = (table.age - 45) / 30 + table.value / 1e5 - 0.5 * (table.fuel == "petrol")
        score = score.to_numpy() + rng.normal(0, 0.3, zone_count)[zone]
        counts = rng.poisson(np.exp(score))
        targets = {
            "gaussian": 1e4 * (score + rng.normal(size=row_count)),
            "binomial": rng.logistic(size=row_count) < score,
            "poisson": counts,
            "gamma": rng.gamma(0.7, 1e3 * np.exp(score)),
            "tweedie": rng.gamma(2 * counts, 1e-3),
        }
        table.loc[rng.random(row_count) < 0.1, "value"] = np.nan
        return table, targets[family_name].astype(float), rng.uniform(0.2, 3, row_count)

    return generate_policies
