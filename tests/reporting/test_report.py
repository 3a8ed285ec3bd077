import json
import os
import shutil
import subprocess
from base64 import b64decode
from dataclasses import fields, replace
from html.parser import HTMLParser

import pandas as pd
import pytest

import fairlab
from fairlab.data.record import DataRecord
from fairlab.reporting.html import render_report
from fairlab.reporting.result import DisplayTable, PlotDefinition, Result

SCRIPT = "<script>alert(1)</script>"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


class Page(HTMLParser):
    """The elements of a page, and the text of each tag."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        if data.strip():
            self.texts.append((self.elements[-1][0], data))

    def get_texts(self, *tags):
        return [text.strip() for tag, text in self.texts if tag in tags]

    @property
    def text(self):
        return " ".join(text for tag, text in self.texts if tag != "style")


def make_result(make_text):
    """Build a result in which each string is `make_text(field_name)`."""
    return Result(
        title=make_text("title"),
        finding=[make_text("finding")],
        caveat=make_text("caveat"),
        views=[
            DisplayTable(
                make_text("view"),
                make_text("reading"),
                [make_text("header")],
                [[make_text("cell")]],
                True,
            )
        ],
        notes=[make_text("note")],
        plots=[PlotDefinition("gap", make_text("plot"), make_text("caption"), print)],
        tables={make_text("table"): pd.DataFrame()},
        data=DataRecord(
            source=make_text("source"),
            checksum=make_text("checksum"),
            rows_read=1250,
            rows_used=1000,
            dropped={make_text("cause"): 250},
            group_sizes={make_text("column"): {make_text("group"): 1000}},
            notes=[make_text("remark")],
            inferred={"kinds": {make_text("input"): [make_text("kind")]}},
        ),
        method=[make_text("method")],
        options={"tag": make_text("option")},
        versions={"fairlab": make_text("version")},
        command=make_text("command"),
    )


def test_fields_are_escaped_and_in_order():
    texts = []

    def make_text(field_name):
        texts.append(f"<b id='{field_name}'>&amp;{{{{ 1 }}}}")
        return texts[-1]

    page = Page(render_report(make_result(make_text), {"gap": b"png"}))
    offsets = [page.text.index(text) for text in texts]
    assert offsets == sorted(offsets)
    assert page.get_texts("h2") == ["Finding", "Results", "Data", "Method"]
    assert "b" not in dict(page.elements)
    assert page.get_texts("td")[:6] == ["1,250", "100.0%", "250", "20.0%", "1,000", "80.0%"]


def test_attribute_quotes_and_control_characters_are_escaped():
    page = Page(render_report(make_result(lambda _: '" onload="x\u202e\udc80'), {"gap": b"png"}))
    assert dict(page.elements)["img"]["alt"] == r'" onload="x\u202e\udc80'


def test_report_has_no_external_resource():
    html = render_report(make_result(str), {"gap": b"\x89PNG"})
    page = Page(html)
    links = [
        value
        for _, attributes in page.elements
        for key, value in attributes.items()
        if key in ("src", "href")
    ]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert "url(" not in html
    assert b64decode(dict(page.elements)["img"]["src"].split(",")[1]) == b"\x89PNG"


def test_plot_without_image_is_omitted():
    assert "figure" not in dict(Page(render_report(make_result(str), {})).elements)


def test_options_are_shown_as_valid_json():
    options = {
        "data_headers": [f"column {index}" for index in range(30)],
        "filters": [{"header": 'a "b"\n', "values": ["x" * 90, 1.5, True]}] * 2,
        "manipulation": {},
    }
    page = Page(render_report(replace(make_result(str), options=options), {}))
    assert json.loads(page.get_texts("pre")[0]) == options


def test_group_under_five_rows_shows_no_count_or_share():
    record = DataRecord(rows_read=100, rows_used=100, group_sizes={"race": {"a": 5, "b": 4}})
    page = Page(render_report(replace(make_result(str), data=record), {}))
    assert page.get_texts("td")[-3:] == ["5", "5.0%", "fewer than 5"]


@pytest.mark.parametrize("data_name", ["part1.csv", "part*.csv"])
def test_only_options_file_contains_a_full_path(loans, cli, tmp_path, monkeypatch, data_name):
    directory = tmp_path / "client_name/loans"
    directory.mkdir(parents=True)
    for name in ("part1.csv", "part2.csv"):
        loans.to_csv(directory / name, index=False)
    (directory / "coefficients.csv").write_text("name,coefficient\nage,1\nbalance,0.01\n")
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    data = ["--data", directory / data_name]
    cli(["proxy", *data, "--protected", "sex", "--model", directory / "coefficients.csv"])
    cli(["strategic", *data, "--features", "age", "--target", "balance"])
    outputs = (tmp_path / "work").glob("results/*/*")
    assert [p.name for p in outputs if b"client_name" in p.read_bytes()] == ["options.json"] * 2


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")
def test_script_in_column_name_is_text_in_browser(tmp_path):
    table = pd.DataFrame({SCRIPT: ["a", "b"] * 40, "hired": [0, 1, 1, 1] * 20})
    result = fairlab.run({"task": "audit", "protected": SCRIPT, "prediction": "hired"}, table)
    report = tmp_path / "report.html"
    report.write_text(render_report(result, {}), encoding="utf-8")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    command = [
        CHROMIUM,
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        *(["--no-sandbox"] if as_root else []),
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        report.as_uri(),
    ]
    browser = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=60, check=True)
    page = Page(browser.stdout)
    assert "script" not in dict(page.elements)
    assert SCRIPT in page.get_texts("th")


def test_manifest_contains_every_field_of_the_data_record(loans, cli, here):
    loans.assign(branch="main").to_csv("loans.csv", index=False)
    cli("strategic --data loans.csv --target balance --out out")
    manifest = json.loads((here / "out/manifest.json").read_bytes())
    assert manifest["omitted_columns"] == [{"name": "branch", "reason": "constant"}]
    assert len(manifest) == len(fields(DataRecord)) + 9  # the keys that describe the run
