"""Files whose first rows, last rows or quotes are ambiguous."""

import io

import numpy as np
import pandas as pd
import pytest

import fairlab
from fairlab.core.errors import InputError

ROWS = "F,1\nM,2\nF,3\nM,4\n"


@pytest.fixture
def audit_dataset(dataset):
    def prepare(content, prediction="score", **options):
        return dataset(content, task="audit", protected="sex", prediction=prediction, **options)

    return prepare


@pytest.mark.parametrize("labels", [("Ж", "М"), ("✓", "✗"), ("<65", "≥65")])
def test_valid_utf_8_is_decoded_as_utf_8(audit_dataset, labels):
    content = "sex,score\n" + f"{labels[0]},−1.5\n{labels[1]},2\n" * 200
    rows = audit_dataset(content).load_rows()
    assert (rows.layout.protected[0].labels, rows.prediction[0]) == (labels, -1.5)


@pytest.mark.parametrize("first", ["X,withheld\n", "X,unscored\nY,unscored\n"])
def test_first_row_with_text_in_numeric_column_is_not_skipped(audit_dataset, dataset, first):
    with pytest.raises(InputError, match=r"'score' should hold numbers.*\(data row 1\)"):
        audit_dataset(f"sex,score\n{first}{ROWS * 2}", read={"header_row": 1})
    with pytest.raises(InputError, match="'score' should hold numbers"):
        dataset(f"sex,score\n{first}{ROWS * 2}", read={"header_row": 1})


@pytest.mark.parametrize(
    "content",
    [
        "sex,hired\nF,hired\nM,rejected\nF,rejected\nM,hired\n",
        "sex,hired,2019,2020,2021\nF,1,5,6,7\nM,0,5,6,8\nF,0,5,7,7\nM,1,4,6,7\n",
        "sex,hired,,,,\nF,1,a,a,a,a\nM,0,a,a,a,a\nF,0,a,a,a,a\nM,1,a,a,a,a\n",
        "sex,hired\nF,yes\nM,no\n\ufeffsex,hired\nF,no\nM,yes\n",
        '"sex" "hired"\n"1" "F" 1\n"2" "M" 0\n"3" "F" 0\n"4" "M" 1\n',
        'sex,note,hired\nF,"two\nlines, here",1\nM,5\'10",0\nF,,0\nM,,1\n',
        "sex,hired\nF,1\nM,0\nF,0\nM,1\nTotal (n=4),2\nGrand total,2\nSource: HR,\n",
        "sex,hired\nF,Eligible\nM,Ineligible\nF,Ineligible\nM,Eligible\n",
    ],
)
def test_each_layout_yields_the_same_rows(audit_dataset, content):
    rows = audit_dataset(content, "hired").load_rows()
    assert (list(rows.prediction), list(rows.protected[0])) == ([1, 0, 0, 1], [0, 1, 0, 1])


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("notes", [('"big', '"tall'), ('"', '"')])
def test_unmatched_quotes_spanning_rows_raise(audit_dataset, small_blocks, notes, streamed):
    if streamed:
        small_blocks()
    content = "sex,note,score\nM,ok,0\nF,{},1\nM,ok,0\nM,{},1\nF,ok,1\n".format(*notes)
    with pytest.raises(InputError, match="line 3: a cell opens a double quote"):
        audit_dataset(content)


def test_list_column_does_not_set_decimal_mark(audit_dataset):
    table = pd.DataFrame(
        {"sex": list("FMFM"), "score": [1.125, 2.375, 3.125, 4.625], "codes": "1,5"}
    )
    with pytest.raises(InputError, match="--decimal"):
        audit_dataset(table.to_csv(index=False))
    table.to_excel(workbook := io.BytesIO(), index=False)
    for read in ({}, {"decimal": ","}):
        assert list(audit_dataset(workbook.getvalue(), read=read).load_rows().prediction) == list(
            table.score
        )


def test_files_with_different_decimal_marks_raise(here):
    (here / "a.csv").write_text("sex;k;score\nF;0,5;1.500\nM;0,5;2.500\n")
    (here / "b.csv").write_text("sex,k,score\nF,0.5,1500.25\nM,0.5,2500.25\n")
    with pytest.raises(InputError, match="decimal points and others decimal commas"):
        fairlab.run({"task": "audit", "protected": "sex", "prediction": "score"}, here)


def test_missing_value_accepts_decimal_comma(audit_dataset):
    content = "sex;score\nF;1,5\nM;99,90\nM;2,5\n"
    assert list(audit_dataset(content, missing_values=["99,9"]).load_rows().prediction) == [
        1.5,
        2.5,
    ]


def test_single_label_with_blanks_requires_remap(audit_dataset):
    content = "sex,hired\nF,X\nM,\nF,\nM,X\n"
    with pytest.raises(InputError, match="is 'X' or blank"):
        audit_dataset(content, "hired", selected="X")
    remap = [{"header": "hired", "X": 1, "": 0}]
    assert list(
        audit_dataset(content, "hired", headers_integer_values=remap).load_rows().prediction
    ) == [
        1,
        0,
        0,
        1,
    ]


@pytest.mark.parametrize("form", ["{}kg", "'{}", '="{}"', "{} years"])
def test_number_with_unit_or_text_prefix_is_numeric(dataset, form):
    table = pd.DataFrame({"x": [form.format(n % 40) for n in range(200)], "y": range(200)})
    assert list(dataset(table.to_csv(index=False), tag="y").load_rows().inputs[0]) == [
        n % 40 for n in range(200)
    ]


@pytest.mark.parametrize("word", ["#DIV/0!", "unknown"])
def test_frequent_text_in_numeric_column_raises(dataset, word):
    table = pd.DataFrame({"kids": [0, 1, 2, 3, word] * 20, "y": range(100)})
    with pytest.raises(InputError, match=word):
        dataset(table, tag="y")
    assert len(dataset(table.replace(word, "4+"), tag="y").layout.columns) == 5


def test_numeric_columns_are_not_inferred_as_ids_or_dates(dataset):
    steps = np.arange(45)
    table = pd.DataFrame(
        {"age": 20 + steps, "paid_to_date": 3e4 + steps**2, "price_index": steps**2}
    )
    dates = {"birth_date": 15000 + steps * 300}
    layout = dataset(table.assign(**dates, y=steps % 7)).layout
    assert layout.columns == tuple(table)


def test_data_frame_dtypes_are_preserved(dataset, audit_dataset):
    steps = np.arange(40)
    table = pd.DataFrame(
        {
            "band": pd.cut(steps, [-1, 10, 50]),
            "code": pd.Categorical(steps % 2 * 7),
            "wait": pd.to_timedelta(steps % 5, "D").as_unit("s"),
            "sparse": pd.arrays.SparseArray(steps % 3),
            "swapped": (steps % 4).astype(">f8"),
            "month": pd.period_range("2024-01", periods=40, freq="M"),
            "notes": [[step] for step in steps],
            "y": steps,
        }
    )
    prepared = dataset(table, tag="y")
    bands, codes = ("band=(-1, 10]", "band=(10, 50]"), ("code=0", "code=7")
    assert prepared.layout.columns == (*bands, *codes, "wait", "sparse", "swapped")
    assert list(prepared.load_rows().inputs[2]) == list(steps % 5) and prepared.record.checksum
    scores = pd.DataFrame({"sex": ["F", "M"], "score": np.float32([0.7, 0.2])})
    assert list(audit_dataset(scores).load_rows().prediction) == [0.7, 0.2]


def test_parquet_index_is_not_the_default_target(loans, dataset):
    content = loans.set_index("region").to_parquet()
    assert dataset(content, protected="sex").layout.target.name == "approved"
