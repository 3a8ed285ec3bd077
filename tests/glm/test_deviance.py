from dataclasses import replace

import numpy as np
import pytest

from fairlab.core.parallel import Partitions
from fairlab.glm.deviance import compute_deviance_derivatives, compute_deviances
from fairlab.glm.families import get_family
from fairlab.glm.fit import fit_glm
from fairlab.glm.links import Link


@pytest.mark.parametrize("link", Link)
def test_link_inverts_mean(link):
    means = np.array([1e-9, 0.3, 0.999])
    np.testing.assert_allclose(link.compute_mean(link.compute_score(means)), means, rtol=1e-12)


@pytest.mark.parametrize("name", ["gaussian", "binomial", "poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("zone_count", [4, 40])
def test_derivatives_match_finite_differences(make_policies, encode_table, name, zone_count):
    table, y, weight = make_policies(name, 0, zone_count=zone_count)
    rows = encode_table(table.assign(value=table.value / 1e4, age=table.age / 50), y, weight)
    source = Partitions([rows.take(slice(0)), rows.take(slice(700)), rows.take(slice(700, None))])
    family = get_family(name, 1.3)
    fills = rows.compute_fill_values()
    point, step = np.random.default_rng(0).normal(0, 0.3, (2, len(rows.layout.columns) + 1))
    points = point + np.outer([-1e-4, 0, 1e-4], step)
    below, middle, above = (
        compute_deviance_derivatives(source, family, p[:-1], p[-1], fills) for p in points
    )
    deviances = compute_deviances(source, family, points, fills)
    assert middle.deviance == pytest.approx(deviances[1], rel=1e-12)
    assert middle.gradient @ step == pytest.approx((deviances[2] - deviances[0]) / 2e-4, rel=1e-6)
    np.testing.assert_allclose(
        middle.hessian @ step, (above.gradient - below.gradient) / 2e-4, rtol=1e-5
    )


def test_sandwich_covariance_matches_statsmodels(make_policies, encode_table):
    import statsmodels.api as sm

    table, y, _ = make_policies("poisson", 1)
    rng = np.random.default_rng(0)
    frequencies = rng.integers(1, 4, len(y))
    exposure = rng.uniform(0.1, 1, len(y))
    rows = encode_table(table[["age"]], y, frequencies.astype(float), exposure, "frequency")
    family = get_family("poisson")
    fit = fit_glm(rows, family)
    sums = compute_deviance_derivatives(
        rows, family, fit.coefficients, fit.intercept, fit.fill_values, with_gradient_scatter=True
    )
    inverse = np.linalg.inv(sums.hessian)
    repeated = replace(rows.take(np.repeat(np.arange(len(y)), frequencies)), weight=None)
    design = sm.add_constant(repeated.inputs[0], prepend=False)
    model = sm.GLM(repeated.y, design, sm.families.Poisson(), exposure=repeated.exposure)
    expected = model.fit(cov_type="HC0", tol=1e-12).cov_params()
    np.testing.assert_allclose(inverse @ sums.gradient_scatter @ inverse, expected, rtol=1e-7)
