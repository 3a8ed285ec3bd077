"""Models whose file or inputs admit more than one interpretation."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import fairlab
from fairlab import InputError
from tests.importers.book import BOOK

CONTRASTS = ",0\nIntercept,1\nregion[T.B],-2\n"
SAS_TABLE = "Parameter,Level1,DF,Estimate\nIntercept,,1,1\nregion,B,1,-2\nregion,A,0,0\n"


@pytest.mark.parametrize(
    ("text", "regions", "expected"),
    [
        (CONTRASTS, ["A", "B", "a"], [1, -1, 1]),
        (CONTRASTS, ["A", "B", "New"], [np.nan, -1, np.nan]),
        (CONTRASTS + "region[T.A],0\n", ["A", "B", "New"], [1, -1, 1]),
        (SAS_TABLE, ["A", "B", "New"], [1, -1, np.nan]),
        ("name,coefficient\nIntercept,1\nregion=B,-2\n", ["A", "B", "New"], [1, -1, 1]),
    ],
)
def test_predict_scores_only_an_unambiguous_reference(here, text, regions, expected):
    Path("model.csv").write_text(text)
    scored = fairlab.predict("model.csv", pd.DataFrame({"region": regions}))
    np.testing.assert_array_equal(scored.prediction, expected)
    assert scored.reason.fillna("").str.startswith("unseen level").sum() == np.isnan(expected).sum()


def test_predict_counts_unlisted_levels_across_blocks(here, small_blocks):
    Path("model.csv").write_text(CONTRASTS)
    pd.DataFrame({"region": ["A", "B"] * 2000 + ["New"], "age": 1}).to_csv("new.csv", index=False)
    small_blocks()
    assert fairlab.predict("model.csv", "new.csv").prediction.notna().sum() == 2000


def test_summary_with_a_rounded_slope_is_refused(here):
    book = BOOK.assign(y=0.00024 * BOOK.age**2 + 0.001 * np.sin(BOOK.power))
    Path("model.txt").write_text(str(smf.ols("y ~ I(age**2)", book).fit().summary()))
    with pytest.raises(InputError, match=r"printed as 0\.0002.*params\.to_csv"):
        fairlab.predict("model.txt", book)


def test_binned_attribute_stays_a_number_for_the_model(cli):
    BOOK.to_csv("book.csv", index=False)
    Path("model.csv").write_text("name,coefficient\nage,-2\npower,1\n")
    arguments = "--data book.csv --protected age --bins age=40"
    done = cli(f"proxy {arguments} --model model.csv --out found")
    expected = np.corrcoef(BOOK.power - 2 * BOOK.age, BOOK.age >= 40)[0, 1] ** 2
    assert pd.read_csv("found/proxies.csv").model_association[0] == pytest.approx(expected)
    assert "directly, as inputs: 'age'." in done.stdout
    cli("run found/options.json --out repeated")
    assert Path("repeated/proxies.csv").read_text() == Path("found/proxies.csv").read_text()

    cli(f"repair {arguments} --model model.csv --out repaired")
    cli(f"proxy {arguments} --model repaired/model.json --fail-on-proxy --out verified")
    assert fairlab.predict("repaired/model.json", BOOK[["power"]]).prediction.notna().all()


@pytest.mark.parametrize("formula", ["sex + age", "age + power:sex"])
def test_fitted_formula_reports_direct_use(formula):
    model = smf.ols(f"exposure ~ {formula}", BOOK).fit()
    assert "uses protected columns directly" in fairlab.find_proxies(BOOK, "sex", model).finding[1]
