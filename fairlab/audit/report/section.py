"""One feature's part of the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from fairlab.reporting.result import DisplayTable, PlotDefinition


@dataclass(frozen=True)
class ReportSection:
    """Fields as in `Result`. `a + b` holds those of `a`, then those of `b`."""

    finding: Sequence[str] = ()
    caveats: Sequence[str] = ()
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    views: Sequence[DisplayTable] = ()
    plots: Sequence[PlotDefinition] = ()
    method: Sequence[str] = ()
    notes: Sequence[str] = ()

    def __add__(self, other: "ReportSection") -> "ReportSection":
        return ReportSection(
            finding=[*self.finding, *other.finding],
            caveats=[*self.caveats, *other.caveats],
            tables={**self.tables, **other.tables},
            views=[*self.views, *other.views],
            plots=[*self.plots, *other.plots],
            method=[*self.method, *other.method],
            notes=[*self.notes, *other.notes],
        )
