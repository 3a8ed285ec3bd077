"""Scorecards, with bins as people and optbinning write them."""

import numpy as np
import pandas as pd
import pytest

import fairlab
from fairlab import InputError
from tests.importers.book import BOOK, assert_scores, search_table, write_table

AGE_POINTS = np.select([BOOK.age < 30, BOOK.age < 50], [10, 20], 40)


def format_scorecard(variable, bins):
    table = pd.DataFrame({"variable": variable, "bin": bins, "points": [10, 20, 40][: len(bins)]})
    return table.to_csv(index=False)


@pytest.mark.parametrize(
    "bins",
    [
        ("(-inf, 30.00)", "[30.00, 50.00)", "[50.00, inf)"),
        ("[-Inf,30)", "[30,50)", "[50, Inf)"),
        ("<30", "30-49", "50+"),
        ("≤ 29", "30 – 49", "≥ 50"),
        ("under 30", "30 to under 50", "50 or more"),
        ("up to 29 years", "30 to 49 years", "over 49 years"),
        ("age < 30", "30 <= age < 50", "50 <= age"),
        ("low -< 30", "30 -< 50", "50 - high"),
        ("29 and under", ">=30 and <50", "All other"),
        ("(0; 29]", "(29; 49]", "(49; ∞)"),
    ],
)
def test_numeric_bins(tmp_path, bins):
    assert_scores(tmp_path, format_scorecard("age", bins), AGE_POINTS)


def test_bins_with_currency_and_thousands_separators(tmp_path):
    text = format_scorecard("income", ["< $30,000", "[30,000, 50,000)", "50k+"])
    assert_scores(tmp_path, text, AGE_POINTS, BOOK.assign(income=1000 * BOOK.age))


@pytest.mark.parametrize(
    "bins",
    [
        ("A, C c", "B"),
        ("a; c C", "Other"),
        ("['A' 'C c']", "['B']"),
        ("['A', 'C c']\nCategories (3, object): ['A', 'B', 'C c']", "B"),
        ("<ArrowStringArray>\n['A', 'C c']\nLength: 2, dtype: str", "B"),
        ("A%,%C c", "B%,%missing"),
    ],
)
def test_lists_of_labels(tmp_path, bins):
    assert_scores(tmp_path, format_scorecard("region", bins), 10 + 10 * (BOOK.region == "B"))


def test_column_may_hold_the_labels_of_bins(tmp_path):
    labels = ["18-30", "30-50", "50+"]
    book = BOOK.assign(band=np.select([BOOK.age < 30, BOOK.age < 50], labels[:2], labels[2]))
    assert_scores(tmp_path, format_scorecard("band", labels), AGE_POINTS, book)


def test_missing_values_and_special_codes(tmp_path):
    book = BOOK.assign(age=BOOK.age.mask(BOOK.index < 50).mask(BOOK.index >= 1450, -9))
    text = (
        "Characteristic,Attribute,Score\nBase points,,500\nage,<30,10\n,30+,20\n,-9,3\n,Missing,7\n"
    )
    expected = np.select([book.age.isna(), book.age == -9, book.age < 30], [7, 3, 10], 20)
    assert_scores(tmp_path, text, 500 + expected, book)


OPTBINNING = """,Variable,Bin,Points
0,power,"(-inf, 90.50)",12.5
1,power,"[90.50, inf)",70
2,power,Special,{special}
3,power,Missing,40
0,zone,[1 3],30
1,zone,[2],55
2,zone,Special,40
3,zone,Missing,40
"""


def test_optbinning_table(tmp_path):
    expected = np.where(BOOK.power < 90.5, 12.5, 70) + np.where(BOOK.zone == 2, 55, 30)
    assert_scores(tmp_path, OPTBINNING.format(special=40), expected)
    with pytest.raises(InputError, match="which values of 'power' are in its bin 'Special'"):
        search_table(tmp_path, OPTBINNING.format(special=5))


@pytest.mark.parametrize(
    ("variable", "bins", "message"),
    [
        ("age", ["<30", "30-50", "50+"], r"'30-50' and '50\+' of 'age' overlap at 50\."),
        ("age", ["<40", "30+"], "overlap at 30 to 40"),
        ("age", ["<30", "31+"], "values '30' of 'age' fall in no bin"),
        ("age", ["<30", "3O-49", "Other"], "'3O-49' is not a range"),
        ("age", ["<30", "49-30", "Other"], "'49-30' is not a range"),
        ("age", ["<30", "<30"], "overlap"),
        ("exposure", ["<30%", ">=30%"], "are percentages"),
        ("region", ["A, B", "B, C c"], "overlap at 'B'"),
        ("region", ["A", "B"], "values 'C c' of 'region' fall in no bin"),
        ("job", ["trades", "Other"], "no level 'trades'. Did you mean 'trade'"),
        ("agee", ["<30", "30+"], "no column 'agee'"),
        ("age", [""], "has points but no bin"),
    ],
)
def test_invalid_scorecard_is_refused(tmp_path, variable, bins, message):
    with pytest.raises(InputError, match=message):
        search_table(tmp_path, format_scorecard(variable, bins))


def test_rows_in_no_bin_are_refused_by_search_and_explained_by_predict(tmp_path):
    text = format_scorecard("age", ["<30", "31+"])
    with pytest.raises(InputError, match="missing values of 'age' fall in no bin"):
        search_table(tmp_path, text, BOOK.assign(age=BOOK.age.where(BOOK.age != 30)))
    scored = fairlab.predict(write_table(tmp_path, text), pd.DataFrame({"age": [20, 30, 40]}))
    assert list(scored.reason.notna()) == [False, True, False]
    assert list(scored.prediction.dropna()) == [10, 20]
