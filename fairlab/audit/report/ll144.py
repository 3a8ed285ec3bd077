"""The tables of the preset `nyc-ll144`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fairlab.audit.analysis import AuditAnalysis
from fairlab.audit.ll144 import MIN_SHARE, CategoryTable, build_category_table
from fairlab.audit.report import csv_tables, display_tables
from fairlab.audit.report.formatting import SUPPRESSED, format_value
from fairlab.audit.report.section import ReportSection
from fairlab.core.errors import format_list
from fairlab.reporting.result import DisplayTable
from fairlab.stats.support import MIN_SUPPORT

_EXCLUDED = f"excluded (under {MIN_SHARE:.0%})"
_CAVEAT = (
    "fairlab computes the Local Law 144 tables. It is not an independent auditor, and they do not "
    "establish compliance."
)


def build_ll144_section(analysis: AuditAnalysis) -> ReportSection:
    tables = [build_category_table(breakdown) for breakdown in analysis.breakdowns]
    is_scoring = analysis.cutoff is not None and analysis.cutoff.is_median
    columns = [_build_columns(table, is_scoring) for table in tables]
    return ReportSection(
        caveats=[_CAVEAT],
        tables={"ll144": csv_tables.concatenate_columns(columns)},
        views=[_build_view(table, analysis.selection_rule, is_scoring) for table in tables],
        notes=[note for table in tables for note in _describe_table(table)],
    )


def _build_columns(table: CategoryTable, is_scoring: bool) -> dict[str, Any]:
    breakdown = table.breakdown
    comparison = breakdown.comparison
    count = len(breakdown.labels)
    return {
        "protected": [breakdown.name] * count,
        "group": breakdown.labels,
        "n": csv_tables.convert_counts(comparison.totals["n"]),
        "n_selected": csv_tables.convert_counts(comparison.totals["n_selected"]),
        "scoring_rate" if is_scoring else "selection_rate": (
            comparison.estimates["selection_rate"].value
        ),
        "impact_ratio": table.impact_ratio,
        "excluded": table.is_excluded,
        "n_unknown": csv_tables.convert_counts(np.full(count, breakdown.unknown_weight)),
        "withheld": comparison.is_suppressed,
    }


def _build_view(table: CategoryTable, rule: str, is_scoring: bool) -> DisplayTable:
    breakdown = table.breakdown
    ratios = [
        _EXCLUDED if is_excluded else format_value("impact_ratio", ratio)
        for ratio, is_excluded in zip(table.impact_ratio, table.is_excluded, strict=True)
    ]
    cells = zip(
        breakdown.labels,
        display_tables.format_totals(breakdown, "n"),
        display_tables.format_totals(breakdown, "n_selected"),
        display_tables.format_measure(breakdown, "selection_rate", with_interval=False),
        ratios,
        strict=True,
    )
    rows = [
        [row[0], f"<{MIN_SUPPORT}", SUPPRESSED, SUPPRESSED, SUPPRESSED] if is_hidden else list(row)
        for row, is_hidden in zip(cells, breakdown.comparison.is_suppressed, strict=True)
    ]
    rows.append(["(unknown)", f"{breakdown.unknown_weight:,.0f}", "", "", ""])
    rate = "Scoring rate" if is_scoring else "Selection rate"
    header = ["Category", "Applicants", "Number selected", rate, "Impact ratio"]
    caption = (
        f"An applicant counts as selected where {rule}. The impact ratio is a category's rate over "
        "the highest rate. Applicants of unknown category are counted, and are in no rate."
    )
    if table.is_excluded.any():
        caption += f" A category under {MIN_SHARE:.0%} of all applicants is left out of the ratios."
    return display_tables.build_table(
        f"Local Law 144: {breakdown.name}", caption, header, rows, True
    )


def _describe_table(table: CategoryTable) -> Iterator[str]:
    breakdown = table.breakdown
    comparison = breakdown.comparison
    subject = f"The Local Law 144 table by {breakdown.name}"
    if comparison.is_suppressed.any():
        labels = format_list(np.array(breakdown.labels)[comparison.is_suppressed].tolist())
        yield (
            f"{subject} withholds {labels}, with under {MIN_SUPPORT} people. Their counts and "
            "rates are in ll144.csv."
        )
    is_reference_shown = not comparison.estimates["impact_ratio"].is_suppressed.all()
    if table.reference not in (None, comparison.reference) and is_reference_shown:
        assert table.reference is not None
        yield (
            f"{subject} compares with {breakdown.labels[table.reference]!r}, the highest category "
            f"of at least {MIN_SHARE:.0%}. The other tables compare with "
            f"{breakdown.labels[comparison.reference]!r}."
        )
