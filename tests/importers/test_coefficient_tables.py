"""Coefficient tables, as statsmodels, R and SAS write them."""

import numpy as np
import pandas as pd
import pytest

import fairlab
from fairlab import InputError
from tests.importers.book import BOOK, assert_scores, search_table, write_table

AGE = BOOK.age
POWER = BOOK.power
IS_B = BOOK.region == "B"
RENAMED = BOOK.assign(**{"km driven": POWER, "no-claims": AGE, "class": BOOK.zone})


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("np.log(age)", np.log(AGE)),
        ("log(age + 1)", np.log(AGE + 1)),
        ("I(age^2)", AGE**2),
        ("age^2", AGE**2),
        ("np.power(age, 2)", AGE**2),
        ("I((age - 40) ** 2 / 100)", (AGE - 40) ** 2 / 100),
        ("I(power/age)", POWER / AGE),
        ("I(100 - 2 * age)", 100 - 2 * AGE),
        ("sqrt(power/10)", np.sqrt(POWER / 10)),
        ("pmin(age, 60)", np.minimum(AGE, 60)),
        ("np.maximum(25 - age, 0)", np.maximum(25 - AGE, 0)),
        ("log(np.clip(age, 25, 60))", np.log(AGE.clip(25, 60))),
        ("poly(age, 3, raw = TRUE)3", AGE**3),
        ("age:power", AGE * POWER),
        ("age*age", AGE**2),
        ("C(job, Treatment(reference='office'))[T.trade]", BOOK.job == "trade"),
        ("C(region)[B]:np.log(age)", IS_B * np.log(AGE)),
        ("regionC c", BOOK.region == "C c"),
        ("region:B", IS_B),
        ("age:regionB", AGE * IS_B),
        ("regionB:jobtrade", IS_B & (BOOK.job == "trade")),
        ('relevel(factor(region), ref = "A")B', IS_B),
        ("as.factor(zone)2", BOOK.zone == 2),
        ("C(zone)[2.0]", BOOK.zone == 2),
        ("factor(class)3", BOOK.zone == 3),
        ("I(age > 25)TRUE", AGE > 25),
        ("I(age < 25)[T.True]", AGE < 25),
        ('I(region == "B")TRUE', IS_B),
        ("cut(age, c(0, 30, 60, Inf))(30,60]", AGE.between(31, 60)),
        ("cut(age, breaks = c(0, 30, 60, 99), right = FALSE)[30,60)", AGE.between(30, 59)),
        ("`km driven`", POWER),
        ("log(`km driven`)", np.log(POWER)),
        ('Q("km driven"):age', POWER * AGE),
        ("no.claims", AGE),
        ("log(no.claims)", np.log(AGE)),
    ],
)
def test_name_denotes_column(tmp_path, name, column):
    text = pd.Series({"Intercept": 3, name: -2, "exposure": 1}).to_csv()
    assert_scores(tmp_path, text, 3 - 2 * column + BOOK.exposure, RENAMED)


@pytest.mark.parametrize(
    "name",
    [
        "poly(age, 2)1",
        "bs(age, df=4)[0]",
        "center(age)",
        "C(region, Sum)[S.A]",
        "log(age, 10)",
        "I(age + power)",
        "I(9 ** 9 ** 9 * age)",
        "cut(age, 3)(17.9,38.3]",
        "I(age > 25)TRUE:power",
        "log(age",
        "open('executed', 'w')",
    ],
)
def test_unsupported_name_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="cannot compute the term"):
        search_table(tmp_path, pd.Series({name: -1}).to_csv())
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"","x"\n"age",-2\n"power",NA\n', -2 * AGE),
        ("Model 3,,\n,,\nterm,estimate,p.value\nage,-2,0.1\npower,NA,NA\n", -2 * AGE),
        ("statistic,std.error,estimate,term\n4,0.5,2,age\n", 2 * AGE),
        ("Points,Bin,Variable\n1,<30,age\n5,30+,age\n", 1 + 4 * (AGE >= 30)),
        (",coef,exp(coef),se(coef)\nage,2,7.39,1\n", 2 * AGE),
        (
            "Parameter,Level1,DF,Estimate\npower,,1,2\nage*job,office,1,3\nage*job,trade,0,0\n"
            "job,office,1,5\njob,trade,0,0\nDispersion,,1,9\nPower,,1,1.5\n",
            2 * POWER + (3 * AGE + 5) * (BOOK.job == "office"),
        ),
        (
            "Variable,ClassVal0,DF,Estimate,StdErr,WaldChiSq,ProbChiSq\nIntercept,,1,1,1,1,<.0001\n"
            "AGE,,1,2,1,1,0.3\njob,office,1,4,1,1,0.3\njob,trade,0,0,.,.,.\n",
            1 + 2 * AGE + 4 * (BOOK.job == "office"),
        ),
    ],
)
def test_table_layout(tmp_path, text, expected):
    assert_scores(tmp_path, text, expected)


@pytest.mark.parametrize(
    ("heading", "inverse_link"),
    [("Relativity", np.exp), ("Odds ratio", lambda score: 1 / (1 + np.exp(-score)))],
)
def test_multipliers_predict_on_their_scale(tmp_path, heading, inverse_link):
    path = write_table(tmp_path, f"name,{heading}\nIntercept,0.1\nage,1.01\nregion=B,2\n")
    expected = inverse_link(np.log(0.1 * 1.01**AGE * 2.0**IS_B))
    np.testing.assert_allclose(fairlab.predict(path, BOOK).prediction, expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",0\nage,0.98\npower,1.01\n", "added or multiplied"),
        ("age,0.98\npower,1.01\n", "added or multiplied"),
        ("term,estimate\nage,0.98\npower,1.01\n", "added or multiplied"),
        ("name,exp(coefficient) x\nage,0.98\n", "added or multiplied"),
        ("name,old coef,new coef\nage,1,2\n", "Keep one of these columns"),
        ("name,modality,coef\nzone,2,1\nage,,-1\n", "'modality' is not understood"),
        ("name,coef\nage,NA\npower,1\n", "coefficient of 'age' is 'NA'"),
        ("name,coef\nage,1\n,2\n", "after 'age' has no name"),
        ("name,coef\nlog(agee),1\n", "no column 'agee'"),
        ("name,coef\nage,1\nage_squared,1\n", "gives 'age' a coefficient and also"),
        ("name,coef\nage:power,1\npower:age,1\n", "name the same coefficient"),
        ("name,coef\nlog(age - 30),1\n", "not finite"),
        (",Estimate,Std. Error\nregion.L,1,1\nregion.Q,1,1\n", r"no level '\.L'"),
        (",Estimate,Std. Error\nregionB,1,1\n", "only one can be the reference"),
        ("Variable,ClassVal0,DF,Estimate\njob,office,1,0.4\n", "no row for 'trade'.*PARAM=EFFECT"),
    ],
)
def test_ambiguous_or_invalid_table_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        search_table(tmp_path, text)


def test_formula_does_not_score_missing_level_as_reference(tmp_path):
    book = BOOK.assign(job=BOOK.job.where(BOOK.index > 20))
    with pytest.raises(InputError, match="'job' has missing values"):
        search_table(tmp_path, "name,coef\njob[T.trade],2\n", book)
    assert_scores(tmp_path, "name,coef\njob_trade,2\n", 2 * (book.job == "trade"), book)
