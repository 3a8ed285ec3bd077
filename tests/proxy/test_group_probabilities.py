"""Verdicts where the groups are given as probabilities."""

import numpy as np
import pandas as pd
import pytest

import fairlab

ROW_COUNT = 20_000


def make_applicants():
    """Return calibrated probabilities, with inputs that follow the probability or the group."""
    random = np.random.default_rng(0)
    probability = random.beta(1, 2, ROW_COUNT)
    is_member = random.random(ROW_COUNT) < probability
    return pd.DataFrame(
        {
            "p_member": probability,
            "is_member": 1.0 * is_member,
            "area": probability + 0.3 * random.normal(size=ROW_COUNT),
            "income": is_member + random.normal(size=ROW_COUNT),
            "noise": random.normal(size=ROW_COUNT),
        }
    )


def run_proxy(frame, inputs, column="p_member", **options):
    options = {"task": "proxy", "group_probabilities": [column], "direction": "pos", **options}
    return fairlab.run({"contributions": inputs, **options}, frame)


@pytest.mark.parametrize(("name", "end"), [("area", "low"), ("income", "high")])
def test_each_end_of_the_range_recovers_the_true_association_in_its_case(name, end):
    frame = make_applicants()
    row = run_proxy(frame, [name], epsilon=0.001)["proxies"].iloc[0]
    assert row.group == "p_member"
    assert row.reliability == pytest.approx(1 / 4, abs=0.01)  # 1 / (a + b + 1) for Beta(a, b)
    assert row.association == pytest.approx(frame[name].corr(frame.p_member) ** 2)
    expected = frame[name].corr(frame.is_member) ** 2
    assert row[f"association_{end}"] == pytest.approx(expected, rel=0.1)


def test_verdict_is_undecided_between_the_ends_of_the_range():
    frame = make_applicants()
    row = run_proxy(frame, ["income"], epsilon=0.001)["proxies"].iloc[0]
    ends = (row.association_low, row.association_high)
    epsilons = [factor * end for end in ends for factor in (0.99, 1.01)]
    proxies = run_proxy(frame, ["income"], epsilon=epsilons)["proxies"]
    assert list(proxies.epsilon) == epsilons
    assert list(proxies.verdict) == ["proxy", "undecided", "undecided", "none"]
    assert list(proxies.undecided_reason) == ["", "imprecise_groups", "imprecise_groups", ""]


def test_real_proxy_is_not_cleared_by_a_weak_correlation_with_the_probability():
    frame = make_applicants()
    assert frame.income.corr(frame.p_member) ** 2 < 0.1 < frame.income.corr(frame.is_member) ** 2
    result = run_proxy(frame, ["income", "noise"], epsilon=0.1)
    assert result.flagged
    assert "too imprecise" in result.finding[0]


def test_exempt_input_stays_exempt():
    result = run_proxy(make_applicants(), ["income", "noise"], exempt="income", epsilon=0.05)
    assert list(result["proxies"].verdict) == ["exempt"]


@pytest.mark.parametrize("labels", ["ab", "abc"])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_probabilities_of_zero_and_one_give_the_results_of_labels(labels, family):
    frame = make_applicants()[:2000]
    group = np.where(frame.is_member, "b", np.resize(list(labels.replace("b", "")), len(frame)))
    frame = frame.assign(group=group, target=1 * (frame.income + frame.area > 2 * frame.noise))
    frame = frame.join(pd.get_dummies(frame.group, dtype=float))
    options = {"task": "proxy", "family": family, "tag": "target"}
    options["data_headers"] = ["area", "income"]
    expected = fairlab.run({"protected": "group", **options}, frame)
    result = fairlab.run({"group_probabilities": list(labels), **options}, frame)
    assert set(result.tables) == set(expected.tables)
    for name, table in expected.tables.items():
        table = table.drop(columns="protected", errors="ignore")
        pd.testing.assert_frame_equal(result[name][table.columns], table, rtol=1e-6)
