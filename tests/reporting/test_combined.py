"""`fairlab report`."""

import html
import json
import re

import pytest


@pytest.fixture
def results(cli, here, loans):
    loans.rename(columns={"sex": "<i>sex</main>"}).to_csv("loans.csv", index=False)
    common = ["--data", "loans.csv", "--protected", "<i>sex</main>"]
    cli(["audit", *common, "--prediction", "approved", "--out", "audit"])
    cli(["proxy", *common, "--out", "proxy"])
    return here


def test_findings_precede_every_report(cli, results):
    cli("report audit proxy audit --out review.html")
    page = (results / "review.html").read_text(encoding="utf-8")
    overview, *articles = page.split("<article")
    for name, article in zip(("audit", "proxy"), articles, strict=True):
        manifest = json.loads((results / name / "manifest.json").read_text(encoding="utf-8"))
        assert all(sentence in html.unescape(overview) for sentence in manifest["finding"])
        original = (results / name / "report.html").read_text(encoding="utf-8")
        assert article.count("<table") == original.count("<table") > 0
    identifiers = re.findall(r' id="([^"]*)"', page)
    assert len(identifiers) == len(set(identifiers))
    assert "<i>" not in page
    assert str(results) not in page


def test_only_unedited_output_is_replaced(cli, results):
    cli("report audit --out review.html")
    cli("report audit proxy --out review.html --title Review")
    (results / "review.html").write_text("signed")
    assert "did not write it" in cli("report audit --out review.html", 2).stderr
    assert (results / "review.html").read_text() == "signed"
    cli("report audit proxy --out audit/report.html", 2)


def test_edited_report_raises(cli, results):
    with (results / "proxy/report.html").open("a") as file:
        file.write(" ")
    assert "has changed" in cli("report audit proxy --out review.html", 2).stderr
    assert not (results / "review.html").exists()


@pytest.mark.parametrize("name", ["absent", "loans.csv", "."])
def test_path_without_manifest_raises(cli, results, name):
    assert "manifest.json" in cli(["report", "audit", name, "--out", "review.html"], 2).stderr


def test_output_without_html_suffix_raises(cli, results):
    assert "must end in .html" in cli("report audit --out review.pdf", 2).stderr
    assert not (results / "review.pdf").exists()
