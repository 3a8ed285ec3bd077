import unicodedata
from dataclasses import replace
from pathlib import Path

from fairlab.reporting.result import DisplayTable, Result
from fairlab.reporting.terminal import format_result

RATES = DisplayTable(
    "Rates",
    "How to read it.",
    ["Group", "Rows", "Verdict"],
    [["Women", "1,200", "none"], ["男性", "n/a", "undecided"]],
    show_in_terminal=True,
    text_columns=(2,),
)
RESULT = Result(
    title="An audit",
    finding=["The first sentence.", "The second."],
    caveat="It does not show why.",
    tables={},
    views=[RATES, replace(RATES, title="For the report", show_in_terminal=False)],
    notes=["A note."],
)


def test_summary_layout():
    output_directory = Path("results", "audit")
    assert format_result(RESULT, output_directory, color=False).splitlines() == [
        "An audit",
        "",
        "The first sentence.",
        "The second.",
        "",
        "Rates",
        "Group   Rows  Verdict",
        "-----  -----  ---------",
        "Women  1,200  none",
        "男性     n/a  undecided",
        "",
        "A note.",
        "",
        "It does not show why.",
        "",
        f"Results: {output_directory}",
        f"Report:  {output_directory / 'report.html'}",
    ]


def test_summary_omits_directory_if_none():
    assert format_result(RESULT, None, color=False).endswith("It does not show why.")


def test_terminal_output_is_bold_and_wrapped(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    text = format_result(replace(RESULT, finding=["word " * 30]), None, color=True)
    assert text.startswith("\x1b[1mAn audit\x1b[0m")
    assert max(map(len, text.splitlines())) <= 40


def test_control_characters_are_escaped():
    label = "a\x1b[2J\r\n\x9b\u202e\udc80b"
    view = DisplayTable(label, label, [label], [[label]], show_in_terminal=True)
    text = format_result(
        Result(label, [label], label, {}, [view], notes=[label]), Path(label), False
    )
    assert text.count(r"a\x1b[2J\r\n\x9b\u202e\udc80b") == 9
    assert not [c for c in text if c != "\n" and unicodedata.category(c).startswith("C")]
