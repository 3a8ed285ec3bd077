import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

from fairlab.core.errors import InputError
from tests.audit.helpers import draw_plots, get_groups, run_audit


@pytest.mark.parametrize("max_bins", [32, 1 << 18])
def test_quantiles_are_exact_and_auc_is_within_its_bound(staff, monkeypatch, max_bins):
    monkeypatch.setattr("fairlab.metrics.histogram.MAX_BINS", max_bins)
    result = run_audit(staff, prediction="tenure", tag="hired", threshold="median")
    assert result.details["threshold"] == pytest.approx(staff.tenure.median(), rel=1e-14)
    groups = get_groups(result)
    expected = [roc_auc_score(rows.hired, rows.tenure) for _, rows in staff.groupby("race")]
    assert (abs(groups.auc - expected) <= groups.auc_error_bound + 1e-12).all()
    assert groups.auc_error_bound.any() == (max_bins == 32)
    low = run_audit(staff, prediction="tenure", selection_rate=0.3, select_scores="low")
    assert low.details["threshold"] == np.sort(staff.tenure)[179]
    assert low["groups"].n_selected.sum() == 180


def test_exposure_weights_means_and_expected_totals(staff):
    result = run_audit(staff, prediction="pay", tag="claims", exposure="years", reference="b")
    totals = staff.assign(expected=staff.pay * staff.years).groupby("race").sum(numeric_only=True)
    means = totals.expected / totals.years
    assert_allclose(get_groups(result).mean_ratio, means / means["b"])
    assert_allclose(get_groups(result).actual_to_expected, totals.claims / totals.expected)
    assert draw_plots(result)


def test_ll144_median_counts_rows_of_unknown_group(staff):
    staff.loc[:19, ["race", "job"]] = None
    table = run_audit(staff, protected=["job", "race"], prediction="pay", preset="nyc-ll144")
    race = table["ll144"].query("protected == 'race'")
    rates = (staff.pay > staff.pay.median()).groupby(staff.race).mean()
    assert_allclose(race.impact_ratio, rates / rates.max())
    assert set(race.n_unknown) == {20}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "martian"}, "'martian' is not a group of 'race'"),
        ({"log_outcome": True}, "--log-outcome .* holds decisions"),
        ({"exposure": "years", "threshold": 1}, "--exposure .* and --threshold"),
        ({"preset": "nyc-ll144"}, "needs two protected columns"),
    ],
)
def test_invalid_options_raise(staff, options, message):
    with pytest.raises(InputError, match=message):
        run_audit(staff, **options)


def test_streamed_results_equal_those_in_memory(staff, small_blocks, monkeypatch):
    options = {"prediction": "pay", "selection_rate": 0.4, "tag": "hired"}
    options |= {"by": "job", "control": ["tenure"]}
    expected = run_audit(staff, **options)
    small_blocks()
    monkeypatch.setattr("fairlab.audit.source.MAX_CACHED_BYTES", 0)
    actual = run_audit(staff, **options)
    for name, table in expected.tables.items():
        assert_frame_equal(actual[name], table, rtol=1e-7)


@pytest.mark.parametrize("elasticity", [0.9, 1.0, 1.4])
def test_prediction_proportional_to_exposure_raises(staff, elasticity):
    table = staff.assign(total=staff.pay * staff.years**elasticity)
    options = {"prediction": "total", "tag": "claims", "exposure": "years"}
    with pytest.raises(InputError, match="'total' grows in proportion to the exposure 'years'"):
        run_audit(table, **options)


def test_division_by_exposure_turns_total_into_rate(staff):
    options = {"tag": "claims", "exposure": "years"}
    operations = [{"header": "total", "divide": "years"}]
    table = staff.assign(total=staff.pay * staff.years)
    actual = run_audit(table, prediction="total", headers_operation=operations, **options)
    expected = run_audit(staff, prediction="pay", **options)
    assert_frame_equal(actual["groups"], expected["groups"])


def test_total_from_predict_raises_with_constant_exposure(staff):
    table = staff.assign(years=0.5, rate=staff.pay, prediction=staff.pay / 2, reason=None)
    with pytest.raises(InputError, match="--prediction rate"):
        run_audit(table, prediction="prediction", tag="claims", exposure="years")


def test_inverted_auc_is_explained_in_finding(staff):
    options = {"prediction": "tenure", "tag": "rejected"}
    table = staff.assign(rejected=1 - staff.hired)
    inverted = run_audit(table, **options)
    assert "pass --positive '0'" in inverted.finding[-1]
    assert_allclose(
        run_audit(table, positive=0, **options)["groups"].auc, 1 - inverted["groups"].auc
    )


def test_mean_ratio_interval_coverage_with_skewed_amounts():
    rng = np.random.default_rng(0)
    # The reference is so large that the intervals of the other groups are nearly independent.
    group = np.append(np.zeros(40_000, int), np.arange(1, 401).repeat(60))
    pay = rng.gamma(4, np.where(group > 0, 0.8, 1.0))
    table = pd.DataFrame({"pay": pay, "race": [f"g{index}" for index in group]})
    groups = get_groups(run_audit(table, prediction="pay", reference="g0")).drop("g0")
    is_covered = (groups.mean_ratio_low <= 0.8) & (groups.mean_ratio_high >= 0.8)
    assert is_covered.mean() == pytest.approx(0.95, abs=0.033)  # three standard errors
