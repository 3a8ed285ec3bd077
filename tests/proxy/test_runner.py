import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import rc_context
from matplotlib.figure import Figure

import fairlab
from fairlab.data.readers import table
from fairlab.proxy import synthetic
from fairlab.reporting.plot_style import SETTINGS

OPTIONS = Path(__file__).parents[2] / "options"
FIGURES = ["association", "influence", "upper_bound"]


def make_people(row_count=400, seed=0):
    random = np.random.default_rng(seed)
    male = random.integers(2, size=row_count)
    job = (male + random.integers(3, size=row_count)) % 4
    frame = pd.DataFrame(
        {
            "sex": np.array(["Female", "Male"])[male],
            "hours": 2 * male + random.normal(size=row_count),
            "height": male + random.normal(size=row_count),
            "leave": random.normal(size=row_count) - male,
            "noise": random.normal(size=row_count),
            "job": np.array(["clerk", "cook", "driver", "smith"])[job],
        }
    )
    score = frame.hours + 0.8 * frame.height + 0.7 * frame.leave + frame.noise + job / 2
    return frame.assign(pay=score + random.normal(size=row_count))


def run_proxy(data, **overrides):
    return fairlab.run({"task": "proxy", "protected": "sex", "tag": "pay", **overrides}, data)


def assert_same(result, expected, tolerance=1e-8):
    for name in ("proxies", "components", "features"):
        pd.testing.assert_frame_equal(result[name], expected[name], rtol=tolerance, atol=1e-12)


def get_row(result, direction="pos"):
    return result["proxies"].query("direction == @direction").iloc[0]


def test_adult_matches_the_reference():
    proxies = fairlab.run(OPTIONS / "adult_proxy.json")["proxies"]
    expected = [1.002195, 0.927043, 0.611716, 0.142690, 0] + [0] * 5
    assert list(proxies.influence) == pytest.approx(expected, rel=1e-5)
    assert list(proxies.verdict) == ["proxy"] * 4 + ["none"] * 6
    assert {*proxies.group, *proxies.status} == {"Male", "optimal"}
    assert proxies.model_association[0] == pytest.approx(0.092093, rel=1e-5)


@pytest.fixture
def communities(public_data):
    data = public_data("communities-dataset/communities-clean.csv")
    options = pd.read_json(OPTIONS / "communities_proxy.json", typ="series", precise_float=True)
    return lambda **overrides: fairlab.run({**options, **overrides}, data)["proxies"]


def test_communities_matches_the_reference_and_every_case_is_proved(communities):
    proxies = communities()
    positive = [14.49892] * 4 + [14.450, 9.27496, 4.78893, 2.42424, 1.04213, 0.34191]
    negative = [9.20021, 9.20021, 9.13081, 8.74093, 3.82982, 1.40277, 0.43121, 0.06135, 0, 0]
    assert list(proxies.influence) == pytest.approx(positive + negative, rel=1e-4)
    assert (proxies.upper_bound <= proxies.influence * 1.0001).all()
    assert proxies.model_association[0] == pytest.approx(0.652213, rel=1e-5)
    assert set(communities(epsilon=[0.12, 0.28, 0.41]).status) == {"optimal"}


def test_communities_matches_the_reference_by_the_approximate_method(communities):
    actual = communities(method="approx", epsilon=[0.5, 0.7]).set_index(["direction", "epsilon"])
    figures = actual.loc[[("neg", 0.5), ("pos", 0.7)], ["influence", "upper_bound"]].to_numpy()
    assert figures == pytest.approx(np.array([[0.14826, 88.48], [0.78590, 154.17]]), rel=2e-4)


def test_every_figure_can_be_recomputed_from_the_rows():
    frame = make_people().assign(age=np.linspace(20, 60, 400) + 9 * make_people().noise)
    result = run_proxy(frame, protected=["sex", "job", "age"], epsilon=[0.02, 0.3])
    inputs = frame[["hours", "height", "leave", "noise"]]
    terms = inputs * np.linalg.lstsq(inputs - inputs.mean(), frame.pay)[0]
    assert len(result["proxies"]) == (1 + 4 + 1) * 2 * 2
    actual = result["proxies"].query("influence > 0").merge(result["components"])
    assert set(actual.protected) == {"sex", "job", "age"}
    for (name, group, direction, epsilon), parts in actual.groupby(list(actual.columns[:4])):
        component = terms[parts.feature] @ parts.alpha.to_numpy()
        correlation = component.corr(frame[name] == group if group else frame[name])
        assert (correlation > 0) == (direction == "pos") and correlation**2 >= epsilon
        assert parts.association.iloc[0] == pytest.approx(correlation**2)
        assert parts.influence.iloc[0] == pytest.approx(component.var() / terms.sum(axis=1).var())
        assert parts.covariance_share.is_monotonic_decreasing
        assert parts[["covariance_share", "variance_share"]].sum().tolist() == pytest.approx([1, 1])
    single_input = result["features"].query("protected == 'age'")
    assert list(single_input.association) == pytest.approx(list(inputs.corrwith(frame.age) ** 2))
    assert list(single_input.influence) == pytest.approx(
        list(terms.var() / terms.sum(axis=1).var())
    )


def test_curve_is_nonincreasing_and_ends_at_max_association():
    result = run_proxy(make_people())
    assert list(result["proxies"].epsilon) == pytest.approx([0.05, 0.05], rel=0.02)
    for direction, points in result["curve"].groupby("direction"):
        assert points.influence.is_monotonic_decreasing and set(points.status) == {"optimal"}
        max_association = get_row(result, direction).greatest_association
        assert points.epsilon.iloc[-1] == pytest.approx(max_association, rel=2e-4)


@settings(max_examples=10)
@given(st.integers(-30, 30), st.sampled_from([-1, 1]), st.permutations("wxyz"))
def test_result_is_invariant_to_units_and_labels(power, sign, labels):
    frame = make_people()
    changed = frame.assign(
        hours=sign * 10.0**power * (frame.hours + 1000),
        job=frame.job.map(dict(zip(sorted(set(frame.job)), labels, strict=True))),
    )
    assert_same(run_proxy(frame, epsilon=[0.1, 0.55]), run_proxy(changed, epsilon=[0.1, 0.55]))


def test_integer_weights_equal_repeated_rows():
    frame = make_people()
    weight = np.arange(len(frame)) % 3 + 1
    weighted = run_proxy(frame.assign(w=weight), sample_weight="w", weight_type="frequency")
    assert_same(weighted, run_proxy(frame.loc[frame.index.repeat(weight)]))


def test_streamed_result_equals_in_memory_result(tmp_path, monkeypatch):
    frame = make_people(3000)
    frame.loc[::9, "height"] = np.nan
    frame["hours"] += 1e6
    frame.to_parquet(tmp_path / "people.parquet")
    in_memory = run_proxy(frame)
    monkeypatch.setattr(table, "BLOCK_CELLS", 2000)
    streamed = run_proxy(tmp_path / "people.parquet")
    assert_same(in_memory, streamed)
    pd.testing.assert_frame_equal(in_memory["curve"], streamed["curve"], rtol=1e-8)


def test_collinear_inputs_share_their_coefficient_and_are_named():
    frame = make_people()
    single = run_proxy(frame, epsilon=0.3)
    double = run_proxy(frame.assign(days=frame.hours / 8), epsilon=0.3)
    assert get_row(double).influence == pytest.approx(get_row(single).influence, rel=1e-7)
    assert double.details["collinear_inputs"] == ["hours", "days"]
    assert single.details["collinear_inputs"] == []
    influence = double["features"].set_index("feature").influence
    assert influence["days"] == pytest.approx(influence["hours"])


def test_components_exclude_constant_and_unused_inputs():
    frame = make_people().assign(flat=3.0, pay=lambda frame: frame.hours + frame.noise)
    result = run_proxy(frame, data_headers=["hours", "noise", "flat", "height", "job"])
    assert set(result["components"].feature) <= {"hours", "noise"}
    assert any("'flat', 'height', 'job'" in note for note in result.notes)


def test_more_inputs_than_rows_is_indistinguishable_from_chance():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 41))).add_prefix("x")
    result = run_proxy(frame.assign(sex=["F", "M"] * 6), tag="x40", epsilon=[0.5, 1])
    assert get_row(result).verdict == "proxy" and get_row(result).chance_association == 1
    assert set(result["proxies"].status) == {"optimal"}
    assert "cannot be told from noise" in result.finding[-1]


def test_a_protected_input_is_a_perfect_proxy():
    frame = make_people().assign(pay=lambda frame: frame.pay + 3 * (frame.sex == "Male"))
    result = run_proxy(frame, data_headers=["sex", "hours", "noise"], epsilon=1)
    assert (get_row(result).association, get_row(result).verdict) == (1, "proxy")
    assert get_row(result).status == "optimal"
    assert list(result["components"].feature) == ["sex"]
    assert "directly" in result.finding[1]


def test_thresholds_of_zero_and_one():
    result = run_proxy(make_people(), epsilon=[0, 1], direction="pos")
    assert list(result["proxies"].verdict) == ["proxy", "none"]
    assert set(result["proxies"].status) == {"optimal"}
    assert get_row(result).influence >= 1


def test_only_a_proof_clears_the_flag():
    frame = make_people()
    assert run_proxy(frame, epsilon=0.5).flagged
    strongest = get_row(run_proxy(frame, epsilon=0.5)).influence
    cleared = run_proxy(frame, epsilon=0.5, delta=1.01 * strongest)
    assert not cleared.flagged and cleared.finding[0].startswith("No proxy for sex")
    undecided = run_proxy(frame, epsilon=0.5, delta=1.01 * strongest, method="approx")
    assert undecided.flagged and (get_row(undecided).verdict, get_row(undecided).status) == (
        "undecided",
        "bounded",
    )


def test_timeout_returns_both_bounds():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(300, 41))).add_prefix("x")
    frame = frame.assign(sex=frame.x0 + frame.x1 + frame.x2 + frame.x3 + random.normal(size=300))
    complete, timed_out = (run_proxy(frame, tag="x40", time_limit=limit) for limit in (600, 1e-9))
    assert timed_out.details["time_limit_reached"] and not complete.details["time_limit_reached"]
    assert "bounded" in set(timed_out["curve"].status)
    for name in ("proxies", "curve"):
        assert (timed_out[name].influence <= complete[name].upper_bound).all()
        assert (timed_out[name].upper_bound >= complete[name].influence).all()


@pytest.mark.parametrize(
    ("extra", "verdict", "search"),
    [
        (lambda frame: 0, "exempt", "all"),
        (lambda frame: 2 * frame.height, "proxy", "without_exempt"),
        (lambda frame: -0.3 * frame.error, "proxy", "above_exempt"),
    ],
)
def test_exemption_applies_only_to_exempt_input(extra, verdict, search):
    frame = make_people(2000)
    frame["error"] = frame.hours - 2 * (frame.sex == "Male")
    frame["pay"] = frame.hours + frame.noise + extra(frame)
    result = run_proxy(frame, exempt="Hours", epsilon=0.1, direction="pos")
    assert (get_row(result).verdict, get_row(result).search) == (verdict, search)
    assert result.flagged == (verdict == "proxy")
    single_input = frame.hours.corr(frame.sex == "Male") ** 2
    assert list(result["exemptions"].threshold) == pytest.approx([0.1, 0.1, single_input + 0.05])


def test_smallest_proxy_excludes_an_exempt_input():
    frame = make_people(2000).assign(pay=lambda frame: frame.hours + frame.noise + 2 * frame.height)
    assert "So is 'height'" in " ".join(run_proxy(frame, epsilon=0.1).finding)
    result = run_proxy(frame, exempt="hours", epsilon=0.1)
    assert list(result["smallest_proxies"].feature) == ["height"]
    assert "So is" not in " ".join(result.finding)


def test_every_input_may_be_exempt():
    result = run_proxy(make_people(), data_headers=["hours", "height"], exempt=["hours", "height"])
    assert list(result["proxies"].verdict) == ["exempt", "none"]


def test_a_model_file_is_examined_in_place_of_a_fit(tmp_path):
    frame = make_people()
    path = tmp_path / "model.csv"
    fitted = run_proxy(frame)
    fitted["coefficients"].to_csv(path, index=False)
    options = {"task": "proxy", "protected": "sex", "model": path}
    assert_same(fitted, fairlab.run(options, frame.drop(columns="pay")))


@pytest.mark.parametrize(
    ("change", "overrides", "message"),
    [
        ({}, {"exempt": "huors"}, "Did you mean 'hours'"),
        ({"hours": 1.0}, {"data_headers": ["hours"]}, "same score"),
        ({"hours": lambda frame: frame.hours * 1e200}, {}, "too large"),
    ],
)
def test_invalid_input_raises_input_error(change, overrides, message):
    with pytest.raises(fairlab.InputError, match=message):
        run_proxy(make_people().assign(**change), **overrides)


def test_detects_synthetic_multivariate_proxy():
    result = fairlab.run(
        {"task": "proxy", **synthetic.get_default_options(5000)}, synthetic.generate(0.1, 5000, 0)
    )
    assert result["features"].association.max() < 0.02 and get_row(result).model_association < 0.05
    assert get_row(result).verdict == "proxy"
    assert get_row(result).greatest_association == pytest.approx(0.64, abs=0.03)
    assert set(result["components"].feature[:2]) == {"planted_1", "planted_2"}
    assert set(result["smallest_proxies"].feature) == {"planted_1", "planted_2"}


def test_plots_can_be_pickled_and_drawn():
    frame = (
        make_people()
        .assign(share=lambda frame: frame.height / 9)
        .rename(columns={"hours": "$h_1$"})
    )
    result = run_proxy(frame, protected=["share", "job"], epsilon=0.02)
    names = [plot.name for plot in result.plots]
    assert names == [f"{n}{s}" for s in ("", "_2") for n in ("curve", "makeup", "distribution")] + [
        "groups"
    ]
    for plot in result.plots:
        with rc_context(SETTINGS):
            figure = Figure(plot.size)
            pickle.loads(pickle.dumps(plot.draw))(figure)
            figure.savefig(io.BytesIO(), dpi=40)
        assert figure.axes[0].get_xlabel() and figure.axes[0].get_ylabel()


@pytest.mark.parametrize("extra", [{}, {"days": lambda frame: frame.hours / 8}])
def test_cholesky_fit_equals_eigendecomposition_fit(monkeypatch, extra):
    frame = make_people().assign(**extra)
    expected = run_proxy(frame, epsilon=0.3)
    monkeypatch.setattr("fairlab.optimize.least_squares._MAX_EIGH_COLUMNS", 0)
    result = run_proxy(frame, epsilon=0.3)
    assert_same(result, expected)
    assert result.details["collinear_inputs"] == expected.details["collinear_inputs"]
