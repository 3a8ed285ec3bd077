import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.audit.helpers import draw_plots, get_groups, make_hiring_table, run_audit


def get_display_table(result, title="By race"):
    (view,) = (view for view in result.views if view.title == title)
    return pd.DataFrame(view.rows, columns=view.header).set_index("Group")


def get_displayed_content(result):
    """Return the report's text, and the coordinates of every dot and bar in its plots."""
    text = [*result.finding, *result.notes, *(view.rows for view in result.views)]
    coordinates = [
        (
            collection.get_offsets().round(12).tolist(),
            [path.vertices for path in collection.get_paths()],
        )
        for figure in draw_plots(result)
        for axes in figure.axes
        for collection in axes.collections
    ]
    return repr((text, coordinates))


def test_both_p_values_are_shown_and_labeled():
    result = run_audit(make_hiring_table(a=(12, 40), b=(20, 40), c=(23, 40)))
    expected = stats.fisher_exact([[12, 28], [23, 17]]).pvalue
    row = get_display_table(result).loc["a"]
    assert (row["Unadjusted p"], row["Adjusted p"]) == (f"{expected:.3f}", f"{3 * expected:.3f}")
    assert f"unadjusted p = {expected:.3f}, adjusted p = {3 * expected:.3f}" in result.finding[0]
    assert "significant only before adjusting" in result.finding[0]
    assert result["differences"].p_value[0] == pytest.approx(expected)


def test_table_marks_ratios_under_four_fifths():
    result = run_audit(make_hiring_table(a=(23, 40), b=(6, 10), c=(30, 40)))
    assert get_display_table(result)["Under 0.8"].tolist() == ["yes", "", ""]


def test_finding_covers_every_protected_column():
    table = make_hiring_table(a=(20, 100), b=(60, 100))
    table["sex"] = ["F", "M"] * 100
    table["able"] = [0, 0, 1, 1] * 50
    finding = " ".join(run_audit(table, protected=["sex", "race"], tag="able").finding)
    assert finding.index("By race, the selection") < finding.index("By sex, every selection")
    assert "By race, the false positive" in finding
    assert "By sex, the false positive" in finding


@pytest.mark.parametrize(
    "other_groups",
    [{"a": (20, 50), "b": (30, 50)}, {"a": (20, 50), "b": (3, 8)}, {"a": (20, 50)}],
)
@pytest.mark.parametrize("options", [{}, {"min_group_size": 1, "tag": "able", "threshold": 1}])
def test_report_is_independent_of_decisions_in_group_under_five(other_groups, options):
    contents = set()
    for selected_count in (0, 4):
        table = make_hiring_table(**other_groups, rare=(selected_count, 4))
        result = run_audit(table.assign(able=np.arange(len(table)) % 2), **options)
        contents.add(get_displayed_content(result))
        row = get_groups(result).loc["rare"]
        assert (row.selection_rate, row.withheld) == (selected_count / 4, True)
    assert len(contents) == 1


def test_report_is_independent_of_scores_in_group_under_five():
    table = make_hiring_table(a=(0, 40), b=(0, 40), rare=(0, 3))
    scores = np.random.default_rng(0).normal(size=len(table))
    contents = {
        get_displayed_content(
            run_audit(table.assign(hired=scores + shift * (table.race == "rare")))
        )
        for shift in (-500, 5)
    }
    assert len(contents) == 1


def test_error_rate_on_under_five_people_is_withheld():
    table = make_hiring_table(a=(20, 40), b=(20, 40))
    table["able"] = (table.index < 4) | (table.index.isin(range(50, 65)))
    errors = get_display_table(run_audit(table, tag="able"), "Error rates by race")
    assert errors.FNR.tolist() == ["withheld", "33.3%"]


@pytest.mark.parametrize(
    ("weight_type", "shown"), [("sampling", "withheld"), ("frequency", "50.0%")]
)
def test_only_frequency_weights_count_as_people(weight_type, shown):
    table = make_hiring_table(a=(10, 40), b=(20, 40), rare=(1, 2)).assign(weight=100)
    result = run_audit(table, sample_weight="weight", weight_type=weight_type)
    assert get_display_table(result).Selected.iloc[-1] == shown


def test_integer_weights_are_sampling_weights_by_default():
    table = make_hiring_table(a=(20, 50), b=(25, 50))
    weighted = get_groups(run_audit(table.assign(weight=120), sample_weight="weight"))
    unweighted = get_groups(run_audit(table))
    assert weighted.impact_ratio_low["a"] == pytest.approx(unweighted.impact_ratio_low["a"])
