"""The simulated books have the effects that the manual states."""

import numpy as np
import pandas as pd
import pytest

from fairlab.simulation.scenarios import generate_scenario

sm = pytest.importorskip("statsmodels.api")
smf = pytest.importorskip("statsmodels.formula.api")


def test_motor_claims_do_not_depend_on_sex():
    policies = generate_scenario("motor", 60_000, 0)
    formula = "claims ~ sex + age + power + mileage + vehicle_age + bonus_malus + region"
    fit = smf.glm(formula, policies, family=sm.families.Poisson(), exposure=policies.exposure).fit()
    assert abs(fit.tvalues["sex[T.Male]"]) < 3
    assert fit.params["power"] == pytest.approx(0.007, abs=3 * fit.bse["power"])


def test_hiring_pay_gap_is_three_percent():
    hires = generate_scenario("hiring", 20_000, 0).dropna()
    fit = smf.ols(
        "log_salary ~ sex + job + experience", hires.assign(log_salary=np.log(hires.salary))
    ).fit()
    assert fit.params["sex[T.Male]"] == pytest.approx(0.03, abs=3 * fit.bse["sex[T.Male]"])


def test_saved_data_equals_generated_table(cli, here):
    cli("synth --scenario lending --rows 300 --seed 2 --save-data loans.csv")
    pd.testing.assert_frame_equal(pd.read_csv("loans.csv"), generate_scenario("lending", 300, 2))
    assert not (here / "results").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--save-data a.csv", "needs a --scenario"), ("--scenario hiring --task proxy", "'audit'")],
)
def test_unsuitable_flags_raise(cli, flags, message):
    assert message in cli(f"synth {flags}", 2).stderr
