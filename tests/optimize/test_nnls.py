import numpy as np
import pytest
from scipy.optimize import nnls

from fairlab.optimize.nnls import solve_nnls


@pytest.mark.parametrize("shape", [(80, 70), (70, 72), (70, 140)])
@pytest.mark.parametrize("seed", range(5))
def test_warm_start_reaches_the_fit_of_lawson_and_hanson(shape, seed):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=shape) + seed / 2 * rng.normal(size=(shape[0], 1))
    columns[:, 1] = columns[:, 0]
    columns[:, 3] = -columns[:, 2]
    columns /= np.linalg.norm(columns, axis=0)
    target = rng.normal(size=shape[0])
    weights = solve_nnls(columns, target, rng.random(shape[1]) < seed / 4)
    assert weights.min() >= 0
    np.testing.assert_allclose(columns @ weights, columns @ nnls(columns, target)[0], atol=1e-8)
