import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.stats.contingency_tables import StratifiedTable

from fairlab.core.errors import InputError
from tests.audit.helpers import draw_plots, make_hiring_table, run_audit


def test_summary_matches_statsmodels(staff):
    row = run_audit(staff, by="job", reference="a")["stratified"].iloc[0]
    tables = [
        pd.crosstab(rows.race, rows.hired).loc[["b", "a"], [1, 0]].to_numpy()
        for _, rows in staff.groupby("job")
    ]
    expected = StratifiedTable(tables)
    assert_allclose(row.p_value, expected.test_null_odds().pvalue)
    assert_allclose(row.impact_ratio, expected.riskratio_pooled)
    assert_allclose([row.odds_ratio_low, row.odds_ratio_high], expected.oddsratio_pooled_confint())


def test_reversal_and_single_group_segment_are_reported():
    jobs = {
        "x": make_hiring_table(a=(320, 400), b=(90, 100)),
        "y": make_hiring_table(a=(20, 100), b=(120, 400)),
        "z": make_hiring_table(a=(5, 10)),
    }
    result = run_audit(pd.concat(t.assign(job=name) for name, t in jobs.items()), by="job")
    assert "Pooling reverses the result: 'b' is below 'a' overall" in " ".join(result.finding)
    assert "fewer than two groups: 'z'" in " ".join(result.notes)
    assert draw_plots(result)


def test_segment_that_determines_group_raises(staff):
    with pytest.raises(InputError, match="no segment of 'job' holds two groups"):
        run_audit(staff.assign(job=staff.race), by="job")


def test_insignificant_ratio_under_four_fifths_is_named_in_finding():
    jobs = {
        "x": make_hiring_table(a=(20, 40), b=(14, 40)),
        "y": make_hiring_table(a=(20, 40), b=(16, 40)),
    }
    result = run_audit(pd.concat(t.assign(job=name) for name, t in jobs.items()), by="job")
    assert result.finding[-1].endswith(
        "none of 2 segments of job. An impact ratio is under 0.8 in 'x'."
    )
