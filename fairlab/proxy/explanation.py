"""What the report adds to the verdicts: the smallest proxies, and the gaps between groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairlab.core.errors import InputError
from fairlab.proxy_analysis.group_means import GroupGap, compute_group_gaps
from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.proxy_search.problem import SearchProblem
from fairlab.proxy_search.results import CaseKey, CaseResult, SearchResult
from fairlab.proxy_search.search import SIGNS
from fairlab.proxy_search.smallest import SmallestProxy, find_smallest_proxy


@dataclass(frozen=True)
class VerdictExplanation:
    """Neither mapping has a group whose figures are suppressed."""

    gaps: Mapping[int, GroupGap]
    """By attribute index."""
    smallest_proxies: Mapping[CaseKey, SmallestProxy]
    """For the most severe proxy of each attribute."""


def explain_verdicts(inputs: ProxyInputs, search_result: SearchResult) -> VerdictExplanation:
    gaps = compute_group_gaps(inputs)
    if not all(np.isfinite(gap.contributions).all() for gap in gaps.values()):
        raise InputError(
            f"The model's predictions overflow under the {inputs.link} link, so its terms are not "
            "on that scale. Check --family and the units of the inputs."
        )
    proxies: dict[int, CaseResult] = {}
    for case in sorted(search_result.cases, key=lambda case: case.rank):
        if case.verdict == "proxy" and case.attribute not in inputs.suppressed_attributes:
            proxies.setdefault(case.attribute, case)
    return VerdictExplanation(
        {index: gap for index, gap in gaps.items() if index not in inputs.suppressed_attributes},
        {case.key: _find_smallest_proxy(inputs, case) for case in proxies.values()},
    )


def list_leading_cases(inputs: ProxyInputs, cases: Sequence[CaseResult]) -> list[CaseResult]:
    """Return the most severe case of each protected column, the most severe first."""
    by_column: dict[int, CaseResult] = {}
    for case in sorted(cases, key=lambda case: case.rank):
        by_column.setdefault(inputs.attributes[case.attribute].column, case)
    return list(by_column.values())


def list_reported_leaders(inputs: ProxyInputs, search_result: SearchResult) -> list[CaseResult]:
    """Return the leading cases among the groups whose figures are not suppressed."""
    suppressed = inputs.suppressed_attributes
    return list_leading_cases(
        inputs, [case for case in search_result.cases if case.attribute not in suppressed]
    )


def _find_smallest_proxy(inputs: ProxyInputs, case: CaseResult) -> SmallestProxy:
    """Search under the conditions that gave the verdict, so that the result is not exempt."""
    component = case.reported_component
    terms = inputs.terms
    covariances = SIGNS[case.direction] * terms.protected_covariances[case.attribute]
    allowed = terms.active
    if component.search == "without_exempt":
        allowed = allowed & ~inputs.exempt
    proxy = find_smallest_proxy(
        SearchProblem(terms.gram, covariances),
        allowed,
        component.threshold,
        inputs.spec.delta,
        component.alpha,
    )
    # With exempt inputs, the other of the two restricted searches may hold a smaller proxy.
    has_one_search = component.search == "all" or np.count_nonzero(proxy.alpha) == 1
    return replace(proxy, is_minimal=proxy.is_minimal and has_one_search)
