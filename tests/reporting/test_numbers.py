import pickle
from math import inf, nan

import pytest

from fairlab.reporting import numbers
from fairlab.reporting.html import render_report
from fairlab.reporting.result import DisplayTable, Result


@pytest.mark.parametrize(
    ("formatter", "value", "expected"),
    [
        (numbers.format_number, 1234.6, "1,235"),
        (numbers.format_number, -0.0, "0"),
        (numbers.format_number, inf, "no limit"),
        (numbers.format_percent, 0.12345, "12.3%"),
        (numbers.format_percent, nan, "n/a"),
        (numbers.format_p_value, 0.0009, "<0.001"),
        (numbers.format_confidence, 0.975, "97.5%"),
        (numbers.format_figure, 0.001234, "0.0012"),
        (numbers.format_upper_bound, 0.1231, "0.124"),
        (numbers.format_upper_bound, 0.001234, "0.0013"),
        (numbers.format_metric, -0.0001, "0.000"),
        (numbers.format_weight, nan, ""),
    ],
)
def test_number_format(formatter, value, expected):
    assert formatter(value) == expected


def test_report_styles_only_estimate_cells_as_intervals():
    cell = pickle.loads(pickle.dumps(numbers.EstimateCell.from_parts("0.5", "<0.1 to 0.6")))
    table = DisplayTable("Rates", "", ["Group", "Rate"], [["a", cell], ["b", "1 (text)"]])
    page = render_report(Result("Title", [], "", {}, views=[table]), {})
    assert "0.5 <small>(&lt;0.1 to 0.6)</small>" in page
    assert ">1 (text)</td>" in page
