"""Search a model for proxies, and review the verdicts."""

import time
from dataclasses import replace

from fairlab.core.parallel import ExecutionContext
from fairlab.data.dataset import Dataset
from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.proxy_analysis.sensitivity import check_encodings
from fairlab.proxy_analysis.thresholds import list_thresholds
from fairlab.proxy_analysis.verdicts import VerdictReview, review_verdicts
from fairlab.proxy_search.results import CLEARED_VERDICTS, CaseKey, CaseResult, SearchResult
from fairlab.proxy_search.search import SearchOptions, search_proxies
from fairlab.spec.types import Spec

_MIN_TIME_SHARE = 0.25
"""The share of `time_limit` that a later stage gets even if earlier ones used all of it."""


def analyze_model(
    spec: Spec,
    dataset: Dataset | None,
    inputs: ProxyInputs,
    *,
    compute_curves: bool = False,
    context: ExecutionContext | None = None,
) -> VerdictReview:
    """Return the final verdicts on the model of `inputs`, under the settings `inputs.spec`.

    `dataset` gives the omitted columns, which matter only to fairlab's own fit.
    """
    settings = inputs.spec
    context = context or ExecutionContext()
    options = SearchOptions(
        delta=settings.delta,
        directions=("pos", "neg") if settings.direction == "both" else (settings.direction,),
        method=settings.method,
        exempt_tolerance=settings.exempt_tolerance,
        time_limit=settings.time_limit,
        has_work_budget=settings.has_work_budget,
        compute_curves=compute_curves and inputs.terms.score_std > 0,
        seed=spec.seed,
        jobs=context.jobs,
        threshold_scales=tuple(inputs.reliabilities.tolist()),
    )
    deadline = time.monotonic() + settings.time_limit

    def get_remaining_options() -> SearchOptions:
        remaining = max(deadline - time.monotonic(), _MIN_TIME_SHARE * settings.time_limit)
        return replace(options, time_limit=remaining, compute_curves=False)

    search_result = search_proxies(
        inputs.terms,
        inputs.exempt,
        list_thresholds(inputs),
        inputs.statistics.effective_rows,
        options,
        context.progress,
    )
    search_result, imprecise = _confirm_proxies(inputs, search_result, get_remaining_options())
    cleared = [case.key for case in search_result.cases if case.verdict in CLEARED_VERDICTS]
    sensitivity = check_encodings(spec, inputs, cleared, get_remaining_options())
    omitted_columns = dataset.omitted_columns if dataset is not None and inputs.fit else ()
    return review_verdicts(inputs, search_result, omitted_columns, sensitivity, imprecise)


def _confirm_proxies(
    inputs: ProxyInputs, search_result: SearchResult, options: SearchOptions
) -> tuple[SearchResult, set[CaseKey]]:
    """Repeat at ε / R each search that found a proxy at ε · R, for a reliability R below 1.

    Return the result with the confirmed cases replaced, and the keys of the unconfirmed ones.
    """
    reliabilities = inputs.reliabilities
    keys = {
        case.key
        for case in search_result.cases
        if case.verdict == "proxy" and reliabilities[case.attribute] < 1
    }
    if not keys:
        return search_result, set()
    thresholds = [
        sorted({key.epsilon for key in keys if key.attribute == attribute})
        for attribute in range(len(inputs.attributes))
    ]
    strict_result = search_proxies(
        inputs.terms,
        inputs.exempt,
        thresholds,
        inputs.statistics.effective_rows,
        replace(options, threshold_scales=tuple((1 / reliabilities).tolist())),
    )
    confirmed: dict[CaseKey, CaseResult] = {
        case.key: case for case in strict_result.cases if case.verdict == "proxy"
    }
    combined = replace(
        search_result,
        cases=[confirmed.get(case.key, case) for case in search_result.cases],
        timed_out=search_result.timed_out or strict_result.timed_out,
    )
    return combined, keys - confirmed.keys()
