from pathlib import Path

import pytest

from fairlab.data.readers.locate import locate_data
from fairlab.repair.solver import (
    check_certificate,
    compute_r2_ceiling,
    repair_model,
    verify_no_proxy,
)
from tests.repair.solver_datasets import FILES, load_sample


@pytest.mark.parametrize(
    ("name", "epsilon", "original_r2", "min_subset_r2", "min_r2", "expected_ceiling"),
    [
        ("adult", 0.05, 0.3618, 0.2463, 0.3311, 0.3564),
        ("adult", 0.02, 0.3618, 0.2166, 0.3187, 0.3410),
        ("communities", 0.3, 0.6849, 0.2483, 0.4993, 0.5740),
        ("communities", 0.05, 0.6849, 0.0943, 0.1728, 0.3344),
        ("compas", 0.05, 0.1353, 0.0894, 0.0918, 0.1082),
        ("compas", 0.02, 0.1353, 0.0354, 0.0362, None),
    ],
)
def test_repair_reaches_reference_r2(
    public_data, name, epsilon, original_r2, min_subset_r2, min_r2, expected_ceiling
):
    path = (
        public_data(FILES[name])
        if name == "communities"
        else locate_data(FILES[name], None, Path()).path
    )
    sample = load_sample(name, path, epsilon)
    problem = sample.build_problem()
    loss = sample.build_loss()
    result = repair_model(problem, loss)
    assert 1 - loss.value == pytest.approx(original_r2, abs=1e-4)
    assert sample.compute_r2(result.best_subset.coefficients) >= min_subset_r2 - 1e-4
    assert sample.compute_r2(result.coefficients) >= min_r2 - 1e-4
    assert check_certificate(problem, result.coefficients, result.certificate)
    assert verify_no_proxy(problem, result.coefficients)
    if expected_ceiling is not None:
        target_covariances = sample.target @ sample.design / len(sample.target)
        ceiling = compute_r2_ceiling(problem, target_covariances, 1.0)
        assert ceiling == pytest.approx(expected_ceiling, abs=1e-4)
