"""One self-contained document from the reports of several results directories."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from fairlab.core.errors import InputError
from fairlab.reporting.html import load_template, strip_directory
from fairlab.reporting.managed_file import write_managed_file
from fairlab.reporting.output_directory import MANIFEST, read_manifest, translate_write_errors

_REPORT = "report.html"
_MAX_MANIFEST_VERSION = 1
_MAX_FONT_POINTS = 9.5
_MIN_FONT_POINTS = 6.0
_PAGE_LENGTH = 5200
"""The characters of findings that one printed page holds at the largest font size."""
_HEADING_LENGTH = 450
"""The characters that would fill the space of one finding's heading and margins."""
# Users' text is escaped in a report, so these tags can come only from its template.
_TITLE = re.compile(r"<h1>(.*?)</h1>", re.DOTALL)
_FINDING = re.compile(r'<div class="finding">(.*?)</div>', re.DOTALL)
_BODY = re.compile(r"<main>(.*)</main>", re.DOTALL)
_SECTION_ID = re.compile(r'<section id="')


@dataclass(frozen=True)
class ReportPart:
    """One run: what the first page says of it, and the body of its own report."""

    name: str
    title: Markup
    finding: Markup
    source: str
    created: str
    body: Markup


def write_combined_report(directories: Sequence[Path], output_path: Path, title: str) -> None:
    """Write a page with the finding of each directory, followed by each full report."""
    if output_path.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"--out: the document is HTML, so {output_path} must end in .html. For a PDF, print "
            "it from a browser."
        )
    unique = {directory.resolve(): directory for directory in directories}.values()
    parts = [_read_part(directory, number) for number, directory in enumerate(unique, 1)]
    # The area of the findings grows as the square of the font size.
    length = sum(len(part.finding) + _HEADING_LENGTH for part in parts)
    font_size = _MAX_FONT_POINTS * min(1.0, (_PAGE_LENGTH / length) ** 0.5)
    page = load_template("combined.html").render(
        title=title, parts=parts, print_font_size=max(font_size, _MIN_FONT_POINTS)
    )
    with translate_write_errors(output_path):
        write_managed_file(page.encode(), output_path)


def _read_part(directory: Path, number: int) -> ReportPart:
    manifest = read_manifest(directory)
    if not manifest:
        raise InputError(
            f"{directory} has no readable {MANIFEST}. Name the results directory of a run."
        )
    if manifest.get("format_version") != _MAX_MANIFEST_VERSION:
        raise InputError(f"{directory} was written by a newer release. Upgrade fairlab.")
    try:
        content = (directory / _REPORT).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {directory / _REPORT}: {error.strerror}.") from None
    page = content.decode(errors="replace")
    title = _TITLE.search(page)
    body = _BODY.search(page)
    finding = _FINDING.search(page)
    is_unchanged = hashlib.sha256(content).hexdigest() == manifest["files"].get(_REPORT)
    if not (is_unchanged and title and body and finding):
        raise InputError(
            f"{directory / _REPORT} has changed since it was written. Repeat the run with: "
            f"fairlab run {directory / 'options.json'}"
        )
    return ReportPart(
        name=directory.resolve().name,
        title=Markup(title[1]),
        finding=Markup(finding[1]),
        source=strip_directory(str(manifest.get("source", ""))),
        created=str(manifest.get("created", ""))[:10],
        body=Markup(_SECTION_ID.sub(f'<section id="part-{number}-', body[1])),
    )
