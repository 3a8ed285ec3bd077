import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairlab
from fairlab import InputError

pytestmark = pytest.mark.usefixtures("short_report")

TARIFF = {
    "Intercept": -1.0,
    "job[T.trade]": 0.7,
    "job[T.office]": -0.2,
    "job[T.farm]": 0.9,
    "distance": 0.1,
    "I(distance ** 2)": -0.001,
    "zone[T.B]": 0.3,
    "zone[T.C]": 0.05,
}
SCORECARD = """variable,bin,points
distance,"[-inf,9)",40
distance,"[9,12)",25
distance,"[12,inf)",5
job,care,50
job,trade,20
job,office,60
job,farm,10
zone,A,130
zone,B,115
zone,C,128
"""
OPTIONS = {"task": "repair", "protected": "sex", "model": "model.csv"}


@pytest.fixture
def book(policies, here):
    table = policies[~policies.job.isin(["astronaut", "falconer"])].reset_index(drop=True)
    table.to_csv("data.csv", index=False)
    pd.Series(TARIFF, name="coefficient").rename_axis("name").to_csv("model.csv")
    return table


def predict_values(model, table, **options):
    return fairlab.predict(model, table, **options)["prediction"].to_numpy()


def assert_no_proxy(cli, flags=""):
    cli(f"proxy --data data.csv --protected sex --model out/model.json --fail-on-proxy {flags}")


def test_repair_without_target_keeps_terms_reference_and_total(cli, book):
    options = OPTIONS | {"family": "poisson", "exposure": "years"}
    result = fairlab.run(options, "data.csv", out="out")
    assert_no_proxy(cli)
    before = predict_values("model.csv", book, family="poisson")
    after = fairlab.predict("out/model.json", book)["rate"]
    assert after @ book.years == pytest.approx(before @ book.years)
    coefficients = result["coefficients"].set_index("feature")
    is_reference = coefficients.original == 0
    assert is_reference.sum() == 2 and not coefficients.repaired[is_reference].any()
    assert "distance^2" in coefficients.index
    assert result.documents["certificate"]["terms"] == ["job", "distance", "zone"]
    r_squared = result["summary"].set_index("model").score_r_squared
    assert r_squared["original"] == pytest.approx(1)
    assert 1 > r_squared["repaired"] > r_squared["dropped_inputs"]


@pytest.mark.parametrize("options", [{}, {"tag": "lapsed"}, {"tag": "lapsed", "keep_signs": True}])
def test_scorecard_keeps_its_bins_and_its_points(cli, book, options):
    Path("model.csv").write_text(SCORECARD)
    result = fairlab.run(OPTIONS | options, "data.csv", out="out")
    assert_no_proxy(cli)
    before = predict_values("model.csv", book)
    after = predict_values("out/model.json", book)
    assert not result.details["unchanged"]
    assert after.mean() == pytest.approx(before.mean(), rel=0.02)
    assert 0.6 < np.corrcoef(before, after)[0, 1] < 0.999
    assert 0.5 < after.std() / before.std() < 1.2
    bins = pd.cut(book.distance, [-np.inf, 9, 12, np.inf], right=False)
    cells = pd.Series(after).groupby([bins, book.job, book.zone], observed=True)
    assert (cells.nunique() == 1).all()


def test_protected_input_is_removed(cli, book):
    tariff = TARIFF | {"sex[T.M]": 0.01, "distance:sex[T.M]": 0.001}
    pd.Series(tariff, name="coefficient").rename_axis("name").to_csv("model.csv")
    result = fairlab.run(OPTIONS | {"tag": "claims", "family": "poisson"}, "data.csv", out="out")
    assert result.details["removed_terms"] == ["sex", "distance:sex"]
    assert np.isfinite(predict_values("out/model.json", book.drop(columns="sex"))).all()
    assert_no_proxy(cli)


def test_model_without_proxy_is_unchanged(book):
    fairlab.run(OPTIONS | {"protected": "origin", "tag": "cost"}, "data.csv", out="out")
    np.testing.assert_array_equal(
        predict_values("out/model.json", book), predict_values("model.csv", book)
    )


def test_repairing_a_repair_changes_nothing(book):
    fairlab.run(OPTIONS, "data.csv", out="first")
    fairlab.run(OPTIONS | {"model": "first/model.json"}, "data.csv", out="second")
    assert Path("first/model.json").read_bytes() == Path("second/model.json").read_bytes()


def test_rare_level_gets_no_coefficient_of_its_own(cli, book):
    book.loc[:1, "zone"] = "D"
    book.to_csv("data.csv", index=False)
    tariff = TARIFF | {"zone[T.D]": 2.0}
    pd.Series(tariff, name="coefficient").rename_axis("name").to_csv("model.csv")
    result = fairlab.run(OPTIONS | {"tag": "claims", "family": "poisson"}, "data.csv", out="out")
    coefficients = result["coefficients"].set_index("feature")
    assert coefficients.original["zone=D"] == 2 and coefficients.repaired["zone=D"] == 0
    assert_no_proxy(cli)


def test_certificate_of_a_term_of_two_rows_is_not_saved(book):
    book["flag"] = (book.index < 2).astype(float)
    Path("model.csv").write_text("name,coefficient\nzone[T.B],0.3\nzone[T.C],0.1\nflag,1\n")
    result = fairlab.run(OPTIONS, book)
    assert result.details["unchanged"] and result.details["certified"]
    assert not result.documents


def test_classifier_keeps_its_threshold(cli, book):
    options = {"protected": "sex", "tag": "lapsed", "data_headers": ["job", "distance", "zone"]}
    fairlab.run(options | {"num_of_runs": 1, "objective_weight": 0}, "data.csv", out="fitted")
    result = fairlab.run(OPTIONS | {"model": "fitted/model.json"}, "data.csv", out="out")
    assert not result.details["unchanged"]
    thresholds = {
        json.loads(Path(name, "model.json").read_text())["threshold"] for name in ("fitted", "out")
    }
    assert len(thresholds) == 1
    assert fairlab.predict("out/model.json", book)["prediction"].nunique() == 2
    assert_no_proxy(cli)


def test_tree_model_is_refused(book):
    lightgbm = pytest.importorskip("lightgbm")
    data = lightgbm.Dataset(book[["distance", "years"]], book.cost)
    lightgbm.train({"verbose": -1, "num_threads": 1}, data, 2).save_model("trees.txt")
    with pytest.raises(InputError, match=r"trees\.txt is a tree model"):
        fairlab.run(OPTIONS | {"model": "trees.txt"}, "data.csv")


def test_relativities_with_a_target_need_a_family(book):
    np.exp(pd.Series(TARIFF, name="relativity")).rename_axis("name").to_csv("model.csv")
    with pytest.raises(InputError, match="--family"):
        fairlab.run(OPTIONS | {"tag": "claims"}, "data.csv")


def test_input_that_is_binned_into_groups_is_removed(cli, book):
    line = "repair --data data.csv --model model.csv --protected distance --bins distance=11"
    assert "read a protected column: 'distance'" in cli(line).stdout
