"""The impact ratio of the favourable decision, for an audit whose selection is adverse."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairlab.audit.breakdown import ComparedGroups
from fairlab.audit.comparison import AuditSettings
from fairlab.audit.report.formatting import format_value


def describe_favorable_decision(
    columns: Sequence[ComparedGroups], settings: AuditSettings
) -> Iterator[str]:
    """Yield one paragraph with each column's lowest ratio of the rates of non-selection."""
    clauses = [clause for column in columns if (clause := _describe_complement(column))]
    if not clauses:
        return
    remedy = "name that decision with --selected"
    if settings.has_scores:
        direction = "high" if settings.selects_low else "low"
        remedy = f"pass --select-scores {direction} with that decision's cutoff"
    yield (
        f"Being selected looks adverse here, so it is the group selected most that is "
        f"disadvantaged. The impact ratio of not being selected is {'; '.join(clauses)}. To audit "
        f"the favourable decision, {remedy}."
    )


def _describe_complement(column: ComparedGroups) -> str:
    comparison = column.comparison
    estimate = comparison.estimates["selection_rate"]
    rates = 1 - estimate.value
    groups = np.flatnonzero(comparison.is_compared & ~estimate.is_suppressed & ~np.isnan(rates))
    if len(groups) < 2:
        return ""
    lowest = groups[rates[groups].argmin()]
    highest = groups[rates[groups].argmax()]
    if rates[lowest] == rates[highest] or rates[highest] <= 0:
        return ""
    return (
        f"{format_value('impact_ratio', rates[lowest] / rates[highest])} by {column.name}, for "
        f"{column.labels[lowest]!r} against {column.labels[highest]!r}"
    )
