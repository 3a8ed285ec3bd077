"""Public files run as they are handed out, and give what pandas gives when told their form."""

import pandas as pd
import pytest

FILES = {
    "student-por.csv": ("G3", "sex", {"sep": ";"}, ""),
    "bank-additional-full.csv": ("y", "marital", {"sep": ";"}, ""),
    "german.data": (21, 9, {"sep": " ", "names": range(1, 22)}, "--no-header"),
    "adult.test": (
        *(15, 10, {"skiprows": 1, "skipinitialspace": True, "names": range(1, 16)}),
        "--no-header",
    ),
    "credit_default_two_headers.csv": ("default payment next month", "SEX", {"header": 1}, ""),
    "ricci.csv": ("Combine", "Race", {}, ""),
    "hmda_lar_2017_sample.csv": ("action_taken", "applicant_race_name_1", {}, ""),
}

SELECTED = {
    "german.data": ["--selected", 2],
    "adult.test": ["--selected", ">50K."],
    "hmda_lar_2017_sample.csv": ["--selected", 1],
}
UNKNOWN_GROUP = "unknown|Not applicable|Information not provided.*"


@pytest.mark.parametrize("name", FILES)
def test_published_file_matches_pandas(public_data, cli, name):
    target, protected, form, flags = FILES[name]
    path = public_data(f"as-published/{name}")
    common = ["--data", path, "--protected", protected, *flags.split()]
    cli(["proxy", *common, "--target", target, "--epsilon", 0.05])
    cli(["audit", *common, "--prediction", target, *SELECTED.get(name, ()), "--out", "audit"])

    table = pd.read_csv(path, **form)
    table = table[~table[protected].astype(str).str.fullmatch(UNKNOWN_GROUP)]
    groups = pd.read_csv("audit/groups.csv")
    outcome = table[target]
    if name in SELECTED or outcome.nunique() == 2:
        selected = SELECTED[name][1] if name in SELECTED else outcome.max()
        outcome, means = outcome == selected, groups.selection_rate
    else:
        means = groups.mean_score
    assert list(means) == pytest.approx(list(outcome.groupby(table[protected]).mean()), rel=1e-12)


def test_workbook_matches_csv(public_data, dataset):
    names = ("credit_default.xlsx", "credit_default_two_headers.csv")
    contents = (public_data(f"as-published/{name}").read_bytes() for name in names)
    workbook, text = (dataset(content, protected="SEX").load_rows() for content in contents)
    assert workbook.layout == text.layout
    assert (
        workbook.build_design_matrix(workbook.compute_fill_values())
        == text.build_design_matrix(text.compute_fill_values())
    ).all()
