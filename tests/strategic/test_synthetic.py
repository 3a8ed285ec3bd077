import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from fairlab.core.errors import InputError
from fairlab.strategic.synthetic import generate, get_default_options


@pytest.mark.parametrize("epsilon", [0, 0.1, 0.5])
def test_epsilon_equals_unexplained_variance_share(epsilon):
    table = generate(epsilon, 40_000, seed=0)
    inputs = pd.get_dummies(table[get_default_options(len(table))["data_headers"]], dtype=float)
    fit = LinearRegression().fit(inputs, table["expenses"])
    assert 1 - fit.score(inputs, table["expenses"]) == pytest.approx(epsilon, abs=0.01)
    assert np.allclose(fit.coef_[:4], [150, 250, 60, 500], rtol=0.1)
    assert (table["expenses"] > 0).all()


def test_generate_is_deterministic_given_seed():
    assert generate(0.1, 50, 1).equals(generate(0.1, 50, 1))
    assert not generate(0.1, 50, 1).equals(generate(0.1, 50, 2))


def test_generate_raises_if_epsilon_is_one():
    with pytest.raises(InputError, match=r"epsilon: 1 .* below 1"):
        generate(1, 50, 0)
