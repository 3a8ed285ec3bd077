"""The figures in the logs of Bechavod and Ligett: accuracy, FPR difference, FNR difference.

Two cells of those logs record failed solves: Default's squared row, and the baseline's FPR
difference for law school by sex. They stand here as an independent implementation found them.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import fairlab

OPTIONS = Path(__file__).parents[2] / "options"
COMPAS = (0.6723, 0.2030, 0.3008)
DEFAULT = "default-dataset/default_of_credit_card_clients.csv"
LAW = "ucla-law-school-dataset/lsac.csv"
PUBLISHED = {
    "compas": (5278, COMPAS, (0.6549, 0.0231, 0.0399), (0.6617, 0.0275, 0.0307)),
    "compas_fp": (5278, COMPAS, (0.6606, 0.0148, 0.0426), (0.6644, 0.0252, 0.0961)),
    "compas_fn": (5278, COMPAS, (0.6538, 0.0257, 0.0466), (0.6616, 0.0551, 0.0351)),
    "adult": (30162, (0.8009, 0.0877, 0.3985), (0.7768, 0.0060, 0.0414), (0.7833, 0.0066, 0.0940)),
    "default": (
        30000,
        (0.8079, 0.0157, 0.0530),
        (0.8071, 0.0046, 0.0155),
        (0.8079, 0.0096, 0.0227),
    ),
    "law_school_race": (
        20839,
        (0.9518, 0.1617, 0.0215),
        (0.9505, 0.0181, 0.0012),
        (0.9505, 0.0066, 0.0024),
    ),
    "law_school_sex": (
        20839,
        (0.9516, 0.0218, 0.0009),
        (0.9511, 0.0195, 0.0008),
        (0.9514, 0.0273, 0.0014),
    ),
}
NOT_BUNDLED = {"default": DEFAULT, "law_school_race": LAW, "law_school_sex": LAW}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_table(name, public_data):
    data = public_data(NOT_BUNDLED[name]) if name in NOT_BUNDLED else None
    result = fairlab.run(OPTIONS / f"{name}.json", data, jobs=1)
    rows, *expected = PUBLISHED[name]
    summary = result["summary"].set_index("method")
    actual = summary.loc[["baseline", "abs", "squared"], ["accuracy", "fpr_diff", "fnr_diff"]]
    assert result.data.rows_used == rows
    assert result["sweep"]["converged"].all()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4)


def test_published_single_fit():
    options = json.loads((OPTIONS / "compas.json").read_text())
    options |= {"weight": {"gt": 220, "lt": 220}, "gamma": {"gt": 30, "lt": 30}, "num_of_runs": 1}
    fitted = fairlab.run(options, jobs=1)["coefficients"].query("method == 'squared'")
    expected = [-0.032938, -0.245711, -0.279159, 0.156446, 0.203985, 0.567153]
    np.testing.assert_allclose(fitted["coefficient"], expected, rtol=0, atol=1e-5)


def test_simulation_matches_theory():
    """The tolerances are about two standard errors, for 1,500 test rows."""
    result = fairlab.run({"synthetic": {"epsilon": 0.1}}, jobs=1)
    metrics = result["summary"].set_index("method")[["accuracy", "fpr_diff", "fnr_diff"]]
    np.testing.assert_allclose(metrics.loc["baseline"], [0.9, 1, 1], atol=0.02)
    np.testing.assert_allclose(metrics.loc[["abs", "squared"]], [[0.8, 0, 0]] * 2, atol=0.07)
    assert result.plots[0].name == "boundaries"


def test_simulation_raises_at_zero_epsilon():
    with pytest.raises(fairlab.InputError, match="each group has one class only"):
        fairlab.run({"synthetic": {"epsilon": 0}})


def test_simulation_weights_scale_with_row_count():
    result = fairlab.run({"synthetic": {"epsilon": 0.1, "rows": 100_000}}, jobs=1)
    metrics = result["summary"].set_index("method")[["accuracy", "fpr_diff", "fnr_diff"]]
    np.testing.assert_allclose(metrics.loc[["abs", "squared"]], [[0.8, 0, 0]] * 2, atol=0.03)
