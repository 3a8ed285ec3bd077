import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

from fairlab.core.errors import InputError
from tests.audit.helpers import draw_plots, run_audit

GROUP_TERMS = ["race[T.b]", "race[T.c]"]
OPTIONS = {"control": ["tenure", "job"], "reference": "a"}


def test_log_linear_gaps_match_statsmodels_and_parts_sum_to_raw_gap(staff):
    result = run_audit(staff, prediction="pay", log_outcome=True, **OPTIONS)
    expected = smf.ols("np.log(pay) ~ race + tenure + job", staff).fit(cov_type="HC1")
    actual = result["adjusted"]
    assert_allclose(actual.coefficient, expected.params[GROUP_TERMS])
    assert_allclose(actual.standard_error, expected.bse[GROUP_TERMS])
    explained = result["explained"].groupby("group").explained.sum().to_numpy()
    assert_allclose(explained + actual.coefficient, np.log1p(actual.raw_gap))
    assert draw_plots(result)


def test_logistic_gap_matches_statsmodels(staff):
    table = staff[staff.race != "c"]
    row = run_audit(table, **OPTIONS)["adjusted"].iloc[0]
    expected = smf.logit("hired ~ race + tenure + job", table).fit(disp=0, cov_type="HC0")
    effect = expected.get_margeff(dummy=True).summary_frame().loc["race[T.b]"]
    assert_allclose(row.standard_error, expected.bse["race[T.b]"], rtol=1e-6)
    actual = [row.adjusted_gap, row.adjusted_gap_low, row.adjusted_gap_high]
    assert_allclose(actual, effect.iloc[[0, 4, 5]], rtol=1e-6)


def test_control_that_determines_group_raises(staff):
    with pytest.raises(InputError, match="'job' determines the group"):
        run_audit(staff.assign(job=staff.race + "x"), **OPTIONS)


def test_separating_control_raises(staff):
    with pytest.raises(InputError, match=r"Separation: .*'tenure'"):
        run_audit(staff.assign(hired=(staff.tenure > 0).astype(int)), **OPTIONS)


def test_separated_level_equals_dropping_its_rows(staff):
    staff.loc[:9, ["job", "hired"]] = ["w", 0]
    columns = ["coefficient", "standard_error"]
    actual, expected = (run_audit(t, **OPTIONS)["adjusted"][columns] for t in (staff, staff[10:]))
    assert_allclose(actual, expected, rtol=1e-6)


def test_salary_gap_matches_reference_value(public_data):
    controls = ["rank", "discipline", "yrs.since.phd", "yrs.service"]
    options = {"protected": "sex", "prediction": "salary", "log_outcome": True}
    path = public_data("employment/salaries.csv")
    row = run_audit(path, control=controls, **options)["adjusted"].iloc[0]
    assert_allclose([row.coefficient, row.standard_error], [-0.045583, 0.022357], atol=1e-6)


def test_mortgage_gap_matches_reference_value(public_data):
    controls = ["pirat", "hirat", "lvrat", "chist", "mhist", "phist", "insurance"]
    options = {"protected": "afam", "prediction": "deny", "selected": "yes", "reference": "no"}
    path = public_data("lending/boston_hmda.csv")
    row = run_audit(path, control=controls, **options)["adjusted"].iloc[0]
    actual = [row.coefficient, row.adjusted_gap, row.raw_gap]
    assert_allclose(actual, [0.68962, 0.06141, 0.19058], atol=1e-5)


def test_adjusted_gap_interval_coverage_with_unequal_variances():
    rng = np.random.default_rng(0)
    # Each of the independent groups gives one interval against the large reference.
    group = np.append(np.zeros(20_000, int), np.arange(1, 201).repeat(60))
    tenure = rng.normal(size=len(group)) + (group > 0)
    noise = rng.normal(size=len(group)) * np.where(group > 0, 2.0, 0.5)
    table = pd.DataFrame({"tenure": tenure, "pay": tenure - 0.3 * (group > 0) + noise})
    table["race"] = [f"g{index}" for index in group]
    gaps = run_audit(table, prediction="pay", control=["tenure"], reference="g0")["adjusted"]
    is_covered = (gaps.adjusted_gap_low <= -0.3) & (gaps.adjusted_gap_high >= -0.3)
    assert is_covered.mean() == pytest.approx(0.95, abs=0.045)  # three standard errors


def test_logistic_gap_interval_coverage():
    rng = np.random.default_rng(0)
    group = np.append(np.zeros(20_000, int), np.arange(1, 201).repeat(120))
    tenure = rng.normal(size=len(group)) + 0.5 * (group > 0)
    hired = rng.random(len(group)) < expit(tenure - 0.6 * (group > 0))
    table = pd.DataFrame({"tenure": tenure, "hired": hired.astype(int)})
    table["race"] = [f"g{index}" for index in group]
    gaps = run_audit(table, control=["tenure"], reference="g0")["adjusted"]
    expected = np.mean(expit(tenure - 0.6) - expit(tenure))
    is_covered = (gaps.adjusted_gap_low <= expected) & (gaps.adjusted_gap_high >= expected)
    assert is_covered.mean() == pytest.approx(0.95, abs=0.045)  # three standard errors


def test_group_without_adjusted_gap_is_named_in_finding(staff):
    result = run_audit(staff.assign(site=staff.race == "b"), control=["site"], reference="a")
    assert "no adjusted gap for 'b': the controls determine" in " ".join(result.finding)
