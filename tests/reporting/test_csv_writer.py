import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairlab.reporting.csv_writer import encode_frame


def round_trip_csv(frame):
    return list(csv.reader(io.StringIO(encode_frame(frame).decode(), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-e1", "-1-e1"])
def test_formula_is_escaped(text):
    assert round_trip_csv(pd.DataFrame({text: [text], "n": 1})) == [
        [f"'{text}", "n"],
        [f"'{text}", "1"],
    ]


@pytest.mark.parametrize("text", ["-1", "-0.5", "+3", "-1e-07", "-12%", "-", "<=50K"])
def test_signed_number_is_not_escaped(text):
    assert round_trip_csv(pd.DataFrame({"label": [text]}))[1] == [text]


@given(st.lists(st.tuples(st.text('ab ,;"\r\né審'), st.floats()), max_size=8))
def test_text_and_numbers_round_trip(rows):
    frame = pd.DataFrame(rows, columns=["text", "number"]).astype({"number": float})
    _, *parsed = round_trip_csv(frame.assign(text="x" + frame.text.astype(str)))
    assert [text[1:] for text, _ in parsed] == list(frame.text)
    np.testing.assert_array_equal([float(number or "nan") for _, number in parsed], frame.number)
