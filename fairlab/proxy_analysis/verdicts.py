"""The conditions that make a verdict undecided."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from fairlab.data.inference.omissions import OmittedColumn
from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.proxy_analysis.sensitivity import SensitivityResult
from fairlab.proxy_search.results import (
    CLEARED_VERDICTS,
    VERDICTS,
    CaseKey,
    CaseResult,
    SearchResult,
    Verdict,
)


class UndecidedReason(StrEnum):
    """The values of `undecided_reason` in proxies.csv."""

    BOUNDS = "bounds"
    TOO_FEW_ROWS = "too_few_rows"
    AMBIGUOUS_COLUMN = "ambiguous_column"
    OMITTED_COLUMN = "omitted_column"
    IMPRECISE_GROUPS = "imprecise_groups"


@dataclass(frozen=True)
class VerdictReview:
    """`search_result` has the final verdicts, and `reasons` covers each undecided case."""

    search_result: SearchResult
    reasons: Mapping[CaseKey, UndecidedReason]
    omitted_columns: Sequence[OmittedColumn]
    sensitivity: SensitivityResult

    @property
    def verdict(self) -> Verdict:
        """The most severe verdict of any case."""
        return min((case.verdict for case in self.search_result.cases), key=VERDICTS.index)


def review_verdicts(
    inputs: ProxyInputs,
    search_result: SearchResult,
    omitted_columns: Sequence[OmittedColumn],
    sensitivity: SensitivityResult,
    imprecise_cases: Collection[CaseKey],
) -> VerdictReview:
    """Make undecided each verdict that depends on noise or on an unconfirmed inference."""

    def find_reason(case: CaseResult) -> UndecidedReason | None:
        if case.verdict == "undecided":
            return UndecidedReason.BOUNDS
        if case.verdict in CLEARED_VERDICTS:
            if case.key in sensitivity.failures or sensitivity.unchecked:
                return UndecidedReason.AMBIGUOUS_COLUMN
            if any(column.needs_confirmation for column in omitted_columns):
                return UndecidedReason.OMITTED_COLUMN
            return None
        if case.key in imprecise_cases:
            return UndecidedReason.IMPRECISE_GROUPS
        is_group = inputs.attributes[case.attribute].group is not None
        has_default_epsilon = is_group and not inputs.spec.epsilon
        if has_default_epsilon and case.max_association <= search_result.chance:
            return UndecidedReason.TOO_FEW_ROWS
        return None

    reasons = {case.key: reason for case in search_result.cases if (reason := find_reason(case))}
    cases = [
        replace(case, verdict="undecided") if case.key in reasons else case
        for case in search_result.cases
    ]
    return VerdictReview(replace(search_result, cases=cases), reasons, omitted_columns, sensitivity)
