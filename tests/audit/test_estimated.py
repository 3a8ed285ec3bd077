from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import fairlab
from fairlab.audit.estimated import ProbabilitySums, RateEstimator, estimate_group_ratios
from fairlab.audit.outcomes import BlockOutcomes
from fairlab.core.parallel import Partitions
from fairlab.core.rows import ColumnLayout, EncodedRows, RoleColumn
from fairlab.metrics.ratios import compute_critical_value, compute_fieller_interval
from tests.audit.helpers import run_audit

OPTIONS = {"task": "audit", "group_probabilities": ["p", "q"], "prediction": "hired"}


def test_estimates_match_numpy_and_statsmodels(staff):
    groups = fairlab.run(OPTIONS, staff)["groups"].set_index("estimator")
    expected = [np.average(staff.hired, weights=staff[name]) for name in "pq"]
    assert_allclose(groups.selection_rate["weighted"], expected)
    fit = sm.OLS(staff.hired, staff[["p", "q"]]).fit(cov_type="HC0")
    limits = groups.loc["linear", ["selection_rate_low", "selection_rate_high"]]
    assert_allclose(limits, fit.conf_int())


def test_indicators_give_results_of_labels(staff):
    indicators = staff.join(pd.get_dummies(staff.race, dtype=int))
    actual = fairlab.run(OPTIONS | {"group_probabilities": list("abc")}, indicators)["groups"]
    expected = run_audit(staff)["groups"].drop(columns="protected")
    for _, rows in actual.groupby("estimator"):
        assert_frame_equal(rows[expected.columns].reset_index(drop=True), expected)


@pytest.mark.parametrize("estimator", RateEstimator)
def test_ratio_interval_coverage_under_own_assumption(estimator):
    rng = np.random.default_rng(0)
    layout = ColumnLayout(prediction=RoleColumn("hired", ("0", "1")))
    read_outcomes = partial(BlockOutcomes, cutoff=None, selects_low=False)
    # Under a uniform probability p, its mean is 2/3 in the first group and 1/3 in the second.
    expected = 0.4 / 0.7 if estimator is RateEstimator.LINEAR else 0.5 / 0.6
    covered = []
    for _ in range(500):
        p = rng.random(800)
        cause = rng.random(800) < p if estimator is RateEstimator.LINEAR else p
        hired = 1.0 * (rng.random(800) < 0.7 - 0.3 * cause)
        protected = (np.column_stack([p, 1 - p]),)
        rows = EncodedRows(layout, np.arange(800), (), protected=protected, prediction=hired)
        sums = ProbabilitySums.from_outcomes(read_outcomes(rows))
        estimates = estimate_group_ratios(sums, Partitions([rows]), read_outcomes)
        rates = estimates[estimator]["selection_rate"]
        critical_value = compute_critical_value(0.95)
        low, high = compute_fieller_interval(rates.value, rates.covariance, 1, critical_value)
        covered.append(low[0] <= expected <= high[0])
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


def test_turnout_matches_reference_values(public_data):
    path = public_data("lending/bisg_turnout.csv")
    options = {"group_probabilities": ["pr_white", "pr_black"], "prediction": "turnout"}
    groups = fairlab.run(OPTIONS | options, path)["groups"].query("estimator == 'weighted'")
    assert_allclose(groups.selection_rate[:2], [0.6833, 0.6643], atol=5e-5)


def test_finding_names_both_extremes_around_stated_reference():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet([0.3] * 3, 900)
    table = pd.DataFrame(probabilities, columns=["low", "middle", "high"])
    table["premium"] = probabilities @ [80, 100, 130] + rng.normal(size=900)
    options = {"task": "audit", "prediction": "premium", "reference": "middle"}
    finding = fairlab.run(options | {"group_probabilities": list(table)[:3]}, table).finding
    assert "of 'low' against 'middle'" in finding[0]
    assert finding[1].startswith("The ratio of means of 'high' is 1.")
