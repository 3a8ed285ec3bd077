"""Which columns are left out of the inputs by default, and for which reason."""

import json

import numpy as np
import pytest

from fairlab.core.errors import InputError
from fairlab.core.rows import normalize_name
from fairlab.data.inference.omissions import OmissionReason, OmittedColumn
from fairlab.data.inference.roles import assign_roles
from fairlab.data.parsing.resolver import ColumnResolver
from fairlab.data.readers.header import TableHeader
from fairlab.spec.load import build_spec

ROW_COUNT = 400
ROW_INDEX = np.arange(ROW_COUNT)
PERMUTATION = np.random.default_rng(0).permutation(ROW_COUNT) + 1
OPTIONS = {"protected": "sex", "tag": "approved"}


def repeat_format(template, distinct_count):
    return [template.format(index % distinct_count) for index in ROW_INDEX]


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("compensation", 42_000 + PERMUTATION * 3, None),
        ("revenue", np.resize([20240131, 20240201], ROW_COUNT), None),
        ("standing", PERMUTATION, None),
        ("class_rank", ROW_INDEX + 1, None),
        ("cycle", ROW_INDEX % 200, None),
        ("county_name", repeat_format("county {}", 30), None),
        ("n", ROW_INDEX + 1, OmissionReason.ROW_COUNTER),
        ("id", ROW_INDEX + 5000, OmissionReason.ROW_COUNTER),
        ("id", PERMUTATION, OmissionReason.ROW_ID),
        ("policy_no", PERMUTATION * 7, OmissionReason.ROW_ID),
        ("start_date", 42_000 + PERMUTATION * 3, OmissionReason.DATES),
        ("contact", repeat_format("person{}@example.com", 8), OmissionReason.IDENTIFIERS),
        ("contact", repeat_format("(202) 555-01{:02}", 90), OmissionReason.IDENTIFIERS),
        ("customer", repeat_format("C{:05}", 90), OmissionReason.IDENTIFIERS),
        ("phone", 2_025_550_100 + ROW_INDEX % 90, OmissionReason.IDENTIFIERS),
    ],
)
def test_omission_reason(loans, dataset, small_blocks, name, values, expected, streamed):
    if streamed:
        small_blocks()
    prepared = dataset(loans.assign(**{name: values}).to_csv(index=False), **OPTIONS)
    assert prepared.omitted_columns == ((OmittedColumn(name, expected),) if expected else ())
    assert (name in [term.name for term in prepared.layout.terms]) == (expected is None)


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    ("target", "expected_names"),
    [
        ("approved", ["claims", "cost", "denial_reason"]),
        ("claims", ["cost"]),
        ("cost", ["claims"]),
        ("income", []),
    ],
)
def test_column_that_is_blank_at_one_target_value_is_an_outcome(
    loans, dataset, small_blocks, streamed, target, expected_names
):
    is_approved = loans.approved == "yes"
    table = loans.assign(
        claims=is_approved * (1 + ROW_INDEX % 3),
        cost=is_approved * loans.balance.abs(),
        denial_reason=np.where(is_approved, None, repeat_format("code {}", 3)),
        savings=(is_approved | (ROW_INDEX[~is_approved][-1] == ROW_INDEX)) * loans.age,
    )
    if streamed:
        small_blocks()
    options = {"protected": "sex", "tag": target, "task": "proxy"}
    omitted = dataset(table.to_csv(index=False), **options).omitted_columns
    assert omitted == tuple(OmittedColumn(name, OmissionReason.OUTCOME) for name in expected_names)
    assert all(column.needs_confirmation for column in omitted)


@pytest.mark.parametrize("options", [{"numeric": "cost"}, {"data_headers": "cost,age"}])
def test_outcome_that_the_user_names_is_an_input(loans, dataset, options):
    table = loans.assign(cost=(loans.approved == "yes") * loans.age)
    assert "cost" in [term.name for term in dataset(table, **OPTIONS, **options).layout.terms]


def test_row_counter_is_recognized_after_rows_are_dropped(loans, dataset):
    filters = [{"header": "age", "range": {"gt": 60}}]
    prepared = dataset(loans.assign(n=ROW_INDEX), filters=filters, **OPTIONS)
    assert prepared.omitted_columns == (OmittedColumn("n", OmissionReason.ROW_COUNTER),)


def test_only_uninformative_columns_need_no_confirmation(loans, dataset):
    table = loans.assign(n=ROW_INDEX, year=2024, day="2024-01-31", blank=None, id=PERMUTATION)
    omitted = dataset(table.to_csv(index=False), **OPTIONS).record.omitted_columns
    assert {column.name: column.needs_confirmation for column in omitted} == {
        "n": False,
        "year": False,
        "day": False,
        "blank": False,
        "id": True,
    }


@pytest.mark.parametrize("options", [{"drop": "id"}, {"data_headers": "age"}])
def test_column_excluded_by_the_user_is_not_listed(loans, dataset, options):
    assert dataset(loans.assign(id=PERMUTATION), **OPTIONS, **options).omitted_columns == ()


@pytest.mark.parametrize(
    ("index", "expected"),
    [(ROW_INDEX, OmissionReason.ROW_COUNTER), (ROW_INDEX % 3, OmissionReason.UNNAMED)],
)
def test_unnamed_column_is_classified_by_its_values(loans, dataset, index, expected):
    prepared = dataset(loans.set_index(index).to_csv(), **OPTIONS)
    assert prepared.omitted_columns == (OmittedColumn("column1", expected),)


@pytest.mark.parametrize(("name", "values"), [("n", ROW_INDEX), ("case_id", PERMUTATION)])
def test_id_is_not_the_default_target(loans, dataset, name, values):
    table = loans.assign(**{name: values})
    with pytest.raises(InputError, match=f"last column, '{name}'.*--target"):
        dataset(table, protected="sex")
    assert dataset(table, protected="sex", tag=name).layout.target.name == name


def test_repeated_addresses_reach_no_output_file(loans, cli, here):
    loans.insert(0, "contact", repeat_format("person{}@example.com", 90))
    loans.to_csv("loans.csv", index=False)
    cli("proxy --data loans.csv --protected sex --out results")
    assert not [path for path in (here / "results").iterdir() if b"@example" in path.read_bytes()]
    manifest = json.loads((here / "results" / "manifest.json").read_text())
    assert manifest["inferred"]["left_out"] == {"contact": "identifiers"}


def test_lists_beside_decimal_points_need_a_stated_type(loans, dataset):
    answers = np.resize(["1", "2", "1,3"], ROW_COUNT)
    content = loans.assign(languages=answers).to_csv(index=False)
    with pytest.raises(InputError, match=r"--categorical languages.*--numeric languages"):
        dataset(content, **OPTIONS)
    levels = dataset(content, categorical="languages", **OPTIONS).layout.terms[-1].levels
    assert set(levels) == set(answers)
    assert set(dataset(content, numeric="languages", **OPTIONS).load_rows().inputs[-1]) == {
        1,
        2,
        1.3,
    }
    assert dataset(content, drop="languages", **OPTIONS).rows_used == ROW_COUNT


def test_partition_column_is_not_the_default_target():
    header = TableHeader(("sex", "x", "y", "year"), partitions=frozenset({"year"}))
    spec = build_spec({"task": "proxy", "protected": "sex"}, needs_file=False)
    with pytest.raises(InputError, match=r"'year', is a partition column.*--target"):
        assign_roles(spec, header, "data")


def test_name_resolution_normalizes_each_name_a_bounded_number_of_times(monkeypatch):
    calls = []

    def record_call(name):
        calls.append(name)
        return normalize_name(name)

    monkeypatch.setattr("fairlab.data.parsing.resolver.normalize_name", record_call)
    names = tuple(f"x{index}" for index in range(500))
    assert ColumnResolver(names, "data").resolve_names(map(str.upper, names), "drop") == names
    assert len(calls) < 5 * len(names)
