"""Verdicts under default settings: omitted columns, ambiguous columns and small groups."""

from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import pytest

import fairlab
from fairlab import find_proxies
from fairlab.proxy_analysis import sensitivity
from fairlab.proxy_analysis.encodings import ValueCounts, find_sentinels

ROW_COUNT = 2000


def make_frame(row_count=ROW_COUNT):
    """Return a table with no proxy."""
    random = np.random.default_rng(0)
    tenure = random.normal(size=row_count)
    sex = np.tile(["F", "M"], row_count // 2)
    return pd.DataFrame(
        {"sex": sex, "tenure": tenure, "pay": tenure + random.normal(size=row_count)}
    )


def make_coded_frame():
    """Return a table whose codes 1 to 5 reveal sex, with no linear trend."""
    frame = make_frame()
    random = np.random.default_rng(1)
    is_male = frame.sex == "M"
    job = np.where(is_male, random.choice([1, 5], ROW_COUNT), random.choice([2, 3, 4], ROW_COUNT))
    return frame.assign(job=job, pay=frame.pay + 2 * is_male)


def make_sentinel_frame(sentinel):
    """Return a table whose score reveals sex, once `sentinel` is missing."""
    frame = make_frame()
    score = 600 + 50 * (frame.sex == "M") + 30 * np.random.default_rng(1).normal(size=ROW_COUNT)
    recorded = np.where(np.arange(ROW_COUNT) % 50 < 2, sentinel, score)
    return frame.assign(score=recorded, pay=frame.pay + score / 30)


def run_proxy(data, **options):
    return fairlab.run({"task": "proxy", "protected": "sex", "tag": "pay", **options}, data)


def get_outcome(result):
    first = result["proxies"].iloc[0]
    return first.verdict, first.undecided_reason


def test_omitted_column_prevents_clearance_until_confirmed(cli):
    frame = make_frame().assign(note=[f"text number {index * 7919}" for index in range(ROW_COUNT)])
    frame.to_csv("data.csv", index=False)
    command = "proxy --data data.csv --protected sex --target pay --fail-on-proxy"
    assert "No proxy" not in cli(command, status=3).output
    assert "No proxy" in cli(f"{command} --drop note").output
    assert "No proxy" in cli(f"{command} --features tenure").output

    result = find_proxies(frame, "sex", y="pay")
    assert get_outcome(result) == ("undecided", "omitted_column")
    assert "'note'" in " ".join(result.finding)
    assert [column["name"] for column in result.details["omitted_columns"]] == ["note"]
    assert not find_proxies(frame, "sex", y="pay", drop="note").flagged
    assert not find_proxies(frame, "sex", y="pay", features=["tenure"]).flagged


def test_constant_column_is_named_and_needs_no_confirmation():
    result = run_proxy(make_frame().assign(year=2020))
    assert not result.flagged
    assert "'year' (constant)" in " ".join(result.finding)


def test_none_must_hold_with_integers_as_codes():
    frame = make_coded_frame()
    result = run_proxy(frame)
    assert list(result["proxies"].undecided_reason) == ["ambiguous_column", ""]
    assert result.flagged
    assert "--categorical job" in " ".join(result.finding)
    assert get_outcome(run_proxy(frame, categorical="job")) == ("proxy", "")
    assert not run_proxy(frame, numeric="job").flagged


@pytest.mark.parametrize("sentinel", [-999, 8888])
def test_none_must_hold_with_repeated_outlier_as_missing(sentinel):
    frame = make_sentinel_frame(sentinel)
    result = run_proxy(frame)
    assert get_outcome(result) == ("undecided", "ambiguous_column")
    assert f"--missing-value score={sentinel}" in " ".join(result.finding)
    assert get_outcome(run_proxy(frame.replace(sentinel, np.nan))) == ("proxy", "")
    assert not run_proxy(frame, numeric="score").flagged


def test_none_must_hold_with_target_outlier_as_missing():
    frame = make_sentinel_frame(600)
    frame.loc[frame.tenure > 1.5, "pay"] = 999_999
    result = run_proxy(frame)
    assert get_outcome(result) == ("undecided", "ambiguous_column")
    assert "--missing-value pay=999999" in " ".join(result.finding)


def test_none_must_hold_with_all_encodings_together():
    frame = make_frame()
    random = np.random.default_rng(1)
    for name in ("first", "second"):
        is_outer = (frame.sex == "M") ^ (random.random(ROW_COUNT) < 0.25)
        frame[name] = np.where(is_outer, random.choice([1, 3], ROW_COUNT), 2)
        frame["pay"] += 2 * is_outer
    assert not run_proxy(frame, epsilon=0.33, numeric="first").flagged
    assert not run_proxy(frame, epsilon=0.33, numeric="second").flagged
    assert (
        get_outcome(run_proxy(frame, epsilon=0.33, categorical=["first", "second"]))[0] == "proxy"
    )
    result = run_proxy(frame, epsilon=0.33)
    assert [column["name"] for column in result.details["ambiguous_columns"]] == ["first", "second"]


def test_harmless_ambiguity_keeps_none():
    frame = make_frame()
    frame["children"] = np.random.default_rng(1).choice([0, 1, 2, 3, 99, np.nan], ROW_COUNT)
    assert not run_proxy(frame.assign(pay=frame.pay + (frame.children == 2))).flagged


def test_unchecked_encoding_prevents_none(monkeypatch):
    monkeypatch.setattr(sensitivity, "_MAX_EXTRA_COLUMNS", 0)
    result = run_proxy(make_frame().assign(children=np.arange(ROW_COUNT) // 2 % 4))
    assert get_outcome(result) == ("undecided", "ambiguous_column")
    assert "'children' may hold" in " ".join(result.finding)


def test_encodings_are_checked_on_streamed_blocks(tmp_path, small_blocks):
    frame = make_sentinel_frame(8888).assign(job=make_coded_frame().job)
    frame.to_csv(tmp_path / "data.csv", index=False)
    expected = run_proxy(frame)
    small_blocks()
    assert run_proxy(tmp_path / "data.csv").finding == expected.finding
    assert len(expected.details["ambiguous_columns"]) == 2


@pytest.mark.parametrize(
    ("outliers", "expected"),
    [
        ([], ()),
        ([8888], ()),
        ([1111, 1111, 8888, 8888], (1111, 8888)),
        ([-9, -9, -8, -8, 999, 999], (-9, -8, 999)),
        ([850] * 100, ()),
    ],
)
def test_find_sentinels_is_independent_of_blocks(outliers, expected):
    column = np.append(outliers, np.random.default_rng(0).integers(300, 851, 5000)).astype(float)
    merged = reduce(add, map(ValueCounts.from_column, np.array_split(column, 37)))
    assert find_sentinels(merged) == find_sentinels(ValueCounts.from_column(column)) == expected


def make_minority_frame(row_count, minority_count, shift):
    frame = make_frame(row_count)
    frame["sex"] = np.where(np.arange(row_count) < minority_count, "minority", "majority")
    frame["tenure"] += shift * (frame.sex == "minority")
    return frame.assign(pay=frame.tenure * 2 + np.sin(np.arange(row_count)))


def test_default_epsilon_means_the_same_standardized_difference_for_a_small_group():
    frame = make_minority_frame(5000, 100, shift=1.0)
    result = run_proxy(frame)
    epsilon = result["proxies"].epsilon[0]
    assert epsilon / (1 - epsilon) / (0.02 * 0.98) == pytest.approx(0.05 / 0.95 / 0.25)
    assert get_outcome(result) == ("proxy", "")
    assert not run_proxy(frame, epsilon=0.05).flagged


def test_continuous_attribute_keeps_default_epsilon():
    result = run_proxy(make_frame().assign(sex=np.linspace(0, 0.1, ROW_COUNT)))
    assert set(result["proxies"].epsilon) == {0.05}


def test_component_below_chance_level_is_undecided():
    result = run_proxy(make_minority_frame(400, 6, shift=0.55))
    first = result["proxies"].iloc[0]
    assert first.epsilon < first.greatest_association < first.chance_association
    assert get_outcome(result) == ("undecided", "too_few_rows")
    assert "too few rows" in result.finding[0]


@pytest.mark.parametrize("minority_count", [4, 5])
def test_figures_are_suppressed_for_a_group_under_five(minority_count):
    result = run_proxy(make_minority_frame(400, minority_count, shift=4))
    is_shown = minority_count == 5
    assert get_outcome(result) == ("proxy", "")
    assert result["proxies"].association.notna().any() == is_shown
    assert bool(result.plots) == is_shown
    assert [len(result[name]) > 0 for name in ("components", "features", "curve")] == [is_shown] * 3
    text = str([result.finding, [view.rows for view in result.views]])
    assert ("1.000" in text) == is_shown


def test_rare_levels_and_their_coefficients_are_not_written(cli, here):
    frame = make_frame().assign(job="clerk", flag=0.0)
    frame.loc[:999, "job"] = "cook"
    frame.loc[:3, "job"] = "astronaut"
    frame.loc[10, "flag"] = 1.0
    frame.loc[20, "tenure"] = np.nan
    frame.to_csv("data.csv", index=False)
    cli("proxy --data data.csv --protected sex --target pay --out out")
    assert not [path.name for path in (here / "out").iterdir() if b"astronaut" in path.read_bytes()]
    coefficients = pd.read_csv("out/coefficients.csv").set_index("feature").coefficient
    assert set(coefficients.dropna().index) == {"tenure", "job=clerk", "job=cook"}
    cli("proxy --data data.csv --protected sex --model out/coefficients.csv", status=2)


@pytest.mark.parametrize("decimals", [0, 1, 3])
def test_value_counts_equal_the_tails_of_a_full_count(decimals):
    rng = np.random.default_rng(decimals)
    column = np.where(rng.random(9_000) < 0.1, np.nan, rng.normal(0, 20, 9_000).round(decimals))
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    actual = ValueCounts.from_column(column)
    assert actual.values.tolist() == [*values[:32], *values[-32:]]
    assert actual.counts.tolist() == [*counts[:32], *counts[-32:]]
