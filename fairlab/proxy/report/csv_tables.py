"""The proxy job's CSV tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairlab.glm.links import Link
from fairlab.models.features import Bins, Numeric
from fairlab.proxy.explanation import VerdictExplanation
from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.proxy_analysis.verdicts import VerdictReview
from fairlab.proxy_search.problem import PERFECT_ASSOCIATION
from fairlab.proxy_search.results import BestComponent, CaseResult

_CASE = ["protected", "group", "direction", "epsilon"]
_FIGURES = ["association", "influence", "upper_bound", "status"]


def build_tables(
    inputs: ProxyInputs, review: VerdictReview, explanation: VerdictExplanation
) -> dict[str, pd.DataFrame]:
    search_result = review.search_result
    suppressed = inputs.suppressed_attributes
    reported = [case for case in search_result.cases if case.attribute not in suppressed]
    context = ["search", "model_association", "greatest_association", "chance_association"]
    tables = {
        "proxies": pd.DataFrame(
            [
                (
                    *_get_case_cells(inputs, case),
                    *_get_figure_cells(case.reported_component),
                    case.verdict,
                    case.reported_component.search,
                    inputs.compute_model_association(case.attribute),
                    case.max_association,
                    search_result.chance,
                    str(review.reasons.get(case.key, "")),
                )
                for case in search_result.cases
            ],
            columns=[*_CASE, *_FIGURES, "verdict", *context, "undecided_reason"],
        ),
        "components": pd.DataFrame(
            [
                (*_get_case_cells(inputs, case), *vars(contribution).values())
                for case in reported
                for contribution in inputs.list_contributions(case)
            ],
            columns=[*_CASE, "feature", "alpha", "covariance_share", "variance_share"],
        ),
        "features": pd.DataFrame(
            _list_feature_rows(inputs, explanation),
            columns=[*_CASE[:2], "feature", "direction", "association", "influence", "gap"],
        ),
        "groups": pd.DataFrame(
            _list_group_rows(inputs, explanation),
            columns=["protected", "group", "n", "mean_prediction"],
        ),
    }
    if has_coefficients(inputs):
        tables["coefficients"] = pd.DataFrame(
            _list_coefficients(inputs), columns=["feature", "coefficient"]
        )
    if explanation.smallest_proxies:
        tables["smallest_proxies"] = pd.DataFrame(
            _list_smallest_proxy_rows(inputs, reported, explanation),
            columns=[*_CASE, "feature", "alpha", "association", "influence", "is_minimal"],
        )
    figures = [
        "association",
        "influence",
        "upper_bound",
        "model_association",
        "greatest_association",
    ]
    proxies = tables["proxies"]
    if any(attribute.is_probability for attribute in inputs.attributes):
        proxies["reliability"] = [
            inputs.reliabilities[case.attribute] for case in search_result.cases
        ]
        proxies[["association_low", "association_high"]] = [
            inputs.bound_association(case.attribute, case.reported_component.association)
            for case in search_result.cases
        ]
        figures += ["association_low", "association_high"]
    proxies.loc[[case.attribute in suppressed for case in search_result.cases], figures] = np.nan
    if search_result.curves:
        tables["curve"] = pd.DataFrame(
            [
                (
                    *_get_attribute_cells(inputs, attribute),
                    direction,
                    point.threshold,
                    *_get_figure_cells(point),
                )
                for (attribute, direction), points in search_result.curves.items()
                if attribute not in suppressed
                for point in points
            ],
            columns=[*_CASE, *_FIGURES],
        )
    if inputs.exempt.any():
        tables["exemptions"] = pd.DataFrame(
            [
                (
                    *_get_case_cells(inputs, case),
                    component.search,
                    component.threshold,
                    *_get_figure_cells(component),
                )
                for case in reported
                for component in case.searches
            ],
            columns=[*_CASE, "search", "threshold", *_FIGURES],
        )
    return tables


def has_coefficients(inputs: ProxyInputs) -> bool:
    """Return whether each term is one input times a coefficient, or a coefficient per level."""
    if inputs.model is None:
        return True
    linear = inputs.model.linear
    return (
        linear is not None
        and len(linear.features) == len(inputs.layout.terms)
        and all(
            isinstance(feature, Bins) or (isinstance(feature, Numeric) and feature.is_identity)
            for feature in linear.features
        )
    )


def get_status(component: BestComponent) -> str:
    return "optimal" if component.optimal else "bounded"


def _get_attribute_cells(inputs: ProxyInputs, index: int) -> tuple[str, str]:
    attribute = inputs.attributes[index]
    return attribute.protected, attribute.group or ""


def _get_case_cells(inputs: ProxyInputs, case: CaseResult) -> tuple[str, str, str, float]:
    return *_get_attribute_cells(inputs, case.attribute), case.direction, case.epsilon


def _get_figure_cells(component: BestComponent) -> tuple[float, float, float, str]:
    # Rounding must not leave a perfect association just short of a threshold of 1.
    association = 1.0 if component.association > PERFECT_ASSOCIATION else component.association
    return association, component.influence, component.upper, get_status(component)


def _list_coefficients(inputs: ProxyInputs) -> Iterator[tuple[str, float]]:
    """Yield each design column's coefficient. An input's rare levels share one blank row.

    Under a link, the group means depend on the intercept, which then comes first.
    """
    if inputs.link is not Link.IDENTITY:
        shifts = inputs.coefficients - inputs.relative_coefficients
        yield (
            "(Intercept)",
            inputs.intercept + sum(shifts[span.start] for span in inputs.layout.spans),
        )
    for term, span in zip(inputs.layout.terms, inputs.layout.spans, strict=True):
        suppressed = inputs.suppressed_columns[span]
        for name, value, omitted in zip(
            term.columns, inputs.relative_coefficients[span], suppressed, strict=True
        ):
            if not omitted:
                yield name, value
            elif term.levels is None:
                yield name, np.nan
        if term.levels is not None and suppressed.any():
            yield f"{term.name}=(rare levels)", np.nan


def _list_feature_rows(
    inputs: ProxyInputs, explanation: VerdictExplanation
) -> Iterator[tuple[Any, ...]]:
    for index in range(len(inputs.attributes)):
        if index in inputs.suppressed_attributes:
            continue
        gap = explanation.gaps.get(index)
        parts = np.full(len(inputs.features), np.nan) if gap is None else gap.contributions
        cells = _get_attribute_cells(inputs, index)
        for name, correlation, influence, part in zip(
            inputs.features, *inputs.measure_single_inputs(index), parts, strict=True
        ):
            direction = ("neg", "", "pos")[int(np.sign(correlation)) + 1]
            yield *cells, name, direction, correlation**2, influence, part


def _list_group_rows(
    inputs: ProxyInputs, explanation: VerdictExplanation
) -> Iterator[tuple[Any, ...]]:
    """Yield every group. The mean of a suppressed one is NaN."""
    means = {}
    for index, gap in explanation.gaps.items():
        attribute = inputs.attributes[index]
        means[attribute.column, attribute.group] = gap.group_mean
        means[attribute.column, attribute.other] = gap.other_mean
    for column, variable in enumerate(inputs.layout.protected):
        sizes = inputs.statistics.group_sizes[column].tolist()
        for label, size in zip(variable.labels or (), sizes, strict=True):
            count = int(size) if size.is_integer() else size
            yield variable.name, label, count, means.get((column, label), np.nan)


def _list_smallest_proxy_rows(
    inputs: ProxyInputs, cases: Sequence[CaseResult], explanation: VerdictExplanation
) -> Iterator[tuple[Any, ...]]:
    for case in cases:
        if proxy := explanation.smallest_proxies.get(case.key):
            figures = (proxy.association, proxy.influence, proxy.is_minimal)
            for index in np.flatnonzero(proxy.alpha):
                name = inputs.layout.terms[index].name
                yield *_get_case_cells(inputs, case), name, proxy.alpha[index], *figures
