import pytest
from numpy.testing import assert_allclose

from fairlab.core.errors import InputError
from tests.audit.helpers import get_groups, make_hiring_table, run_audit

UNKNOWN_LABELS = [
    "Unknown",
    "UNKNOWN/INVALID",
    "Not available",
    "Race Not Available",
    "Declined",
    "Decline to self-identify",
    "Prefer not to say",
    "I don’t wish to answer",
    "Information not provided by applicant in mail, Internet, or telephone application",
    "not_specified",
    "N/A",
    ".a",
    ".Z",
    "#NULL!",
]


def make_table(third_label):
    return make_hiring_table(**{"Female": (45, 100), "Male": (50, 100), third_label: (36, 40)})


@pytest.mark.parametrize("options", [{}, {"missing_values": [-9]}])
@pytest.mark.parametrize("label", UNKNOWN_LABELS)
def test_unknown_label_is_counted_and_is_not_reference(label, options):
    result = run_audit(make_table(label), **options)
    assert get_groups(result).impact_ratio.to_dict() == pytest.approx({"Female": 0.9, "Male": 1})
    assert result.details["rows_of_unknown_group"] == {"race": 40}


@pytest.mark.parametrize("label", ["Other", "None", "Not Hispanic or Latino", "No religion"])
def test_group_label_is_not_unknown(label):
    assert get_groups(run_audit(make_table(label))).reference[label]


@pytest.mark.parametrize("label", ["Unknown", ".a"])
def test_categorical_makes_unknown_label_a_group(label):
    assert get_groups(run_audit(make_table(label), categorical="race")).reference[label]


@pytest.mark.parametrize("unknown_count", [2, 40])
def test_missing_mark_among_integer_codes_is_unknown(unknown_count):
    counts = {"1": (45, 100), "2": (50, 100), ".a": (2, unknown_count)}
    result = run_audit(make_hiring_table(**counts))
    assert_allclose(get_groups(result).impact_ratio, [0.9, 1])
    assert result.details["rows_of_unknown_group"] == {"race": unknown_count}


def test_one_known_group_raises():
    with pytest.raises(InputError, match=r"'Unknown'.*--categorical race"):
        run_audit(make_hiring_table(Female=(5, 40), Unknown=(9, 40)))


def test_unknown_label_in_late_block_is_counted(cli, small_blocks):
    small_blocks()
    counts = {"Female": (450, 1000), "Male": (500, 1000), "Unknown": (36, 40)}
    make_hiring_table(**counts).to_csv("hires.csv", index=False)
    output = cli("audit --data hires.csv --protected race --prediction hired --out out").output
    assert "impact ratio of 0.900" in output
    assert "40 for race" in output


def test_categorical_dtype_does_not_make_unknown_label_a_group():
    result = run_audit(make_table("Unknown").astype({"race": "category"}))
    assert list(get_groups(result).index) == ["Female", "Male"]
