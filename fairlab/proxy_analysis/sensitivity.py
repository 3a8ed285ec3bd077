"""Check that a verdict that clears a fitted model holds under alternative column encodings."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from fairlab.core.errors import InputError
from fairlab.core.rows import ColumnLayout, EncodedRows
from fairlab.proxy_analysis.default_model import fit_pooled_glm
from fairlab.proxy_analysis.encodings import AlternativeEncoding, EncodingKind, find_encodings
from fairlab.proxy_analysis.fit import fit_least_squares
from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.proxy_analysis.row_statistics import compute_moments
from fairlab.proxy_analysis.term_rows import apply_after
from fairlab.proxy_search.results import CaseKey
from fairlab.proxy_search.search import SearchOptions, find_uncleared_cases
from fairlab.proxy_search.terms import TermCovariance
from fairlab.spec.types import Spec
from fairlab.stats.moments import Moments
from fairlab.stats.support import Support

_MAX_EXTRA_COLUMNS = 2500
"""The limit on the design columns that the alternative encodings add to the second pass."""

Scenario = tuple[AlternativeEncoding, ...]


@dataclass
class SensitivityResult:
    """`failures` maps a case to the encodings under which it is not cleared.

    `unchecked` lists the encodings that the time limit, the column limit or a failed fit excluded.
    """

    failures: dict[CaseKey, list[AlternativeEncoding]] = field(default_factory=dict)
    unchecked: list[AlternativeEncoding] = field(default_factory=list)

    @property
    def failed_encodings(self) -> list[AlternativeEncoding]:
        return list(dict.fromkeys(item for items in self.failures.values() for item in items))


def check_encodings(
    spec: Spec,
    inputs: ProxyInputs,
    cases: Sequence[CaseKey],
    options: SearchOptions,
) -> SensitivityResult:
    """Refit under each alternative encoding alone, then under all together, and search `cases`.

    `options.time_limit` covers the refits and searches, and not the passes that compute moments.
    """
    result = SensitivityResult()
    if inputs.fit is None or inputs.rows is None or not cases:
        return result
    input_encodings, target_encodings = _list_encodings(spec, inputs)
    widths = np.cumsum([len(encoding.term.columns) for encoding in input_encodings])
    kept_count = int(np.searchsorted(widths, _MAX_EXTRA_COLUMNS, side="right"))
    result.unchecked += input_encodings[kept_count:]
    input_encodings = input_encodings[:kept_count]

    remaining = options.time_limit
    for target_encoding in (None, *target_encodings):
        scenarios = list(_list_scenarios(input_encodings, target_encoding))
        if not scenarios:
            continue
        moments = inputs.rows.map_reduce(
            partial(_compute_extended_moments, input_encodings, target_encoding)
        )
        deadline = time.monotonic() + remaining
        for scenario in scenarios:
            # A joint scenario is reported only where no single encoding explains the failure.
            open_cases = [key for key in cases if len(scenario) == 1 or key not in result.failures]
            if not open_cases:
                continue
            terms = None
            if time.monotonic() < deadline:
                with suppress(InputError):  # separation, or no convergence
                    terms = _refit_terms(inputs, moments, input_encodings, scenario)
            if terms is None:
                result.unchecked += [item for item in scenario if item not in result.unchecked]
                continue
            for key in find_uncleared_cases(terms, inputs.exempt, open_cases, options, deadline):
                result.failures.setdefault(key, []).extend(scenario)
        remaining = deadline - time.monotonic()
    return result


def _list_encodings(spec: Spec, inputs: ProxyInputs) -> tuple[Scenario, Scenario]:
    """Return the encodings of the inputs and of the target that `spec` does not rule out."""
    stated = {*spec.numeric, *(remap.header for remap in spec.remaps)}
    encodings = [
        encoding
        for column, counts in inputs.statistics.value_counts.items()
        if column not in stated
        for encoding in find_encodings(column, counts)
    ]
    return (
        tuple(item for item in encodings if item.column != spec.tag),
        tuple(
            item
            for item in encodings
            if item.column == spec.tag and item.kind is EncodingKind.MISSING_VALUES
        ),
    )


def _list_scenarios(
    input_encodings: Scenario, target_encoding: AlternativeEncoding | None
) -> Iterator[Scenario]:
    """Yield single encodings, then joint ones with one encoding per column."""
    prefix = () if target_encoding is None else (target_encoding,)
    singles = [prefix] if prefix else [(encoding,) for encoding in input_encodings]
    joint = [
        (*prefix, *{encoding.column: encoding for encoding in ordered}.values())
        for ordered in (input_encodings, sorted(input_encodings, key=_is_category_codes))
    ]
    sentinels = (*prefix, *(item for item in input_encodings if not _is_category_codes(item)))
    unique = {frozenset(scenario): scenario for scenario in (*singles, sentinels, *joint)}
    yield from filter(None, unique.values())


def _is_category_codes(encoding: AlternativeEncoding) -> bool:
    return encoding.kind is EncodingKind.CATEGORY_CODES


def _extend_layout(layout: ColumnLayout, encodings: Scenario) -> ColumnLayout:
    return replace(layout, terms=(*layout.terms, *(encoding.term for encoding in encodings)))


def _drop_missing_targets(encoding: AlternativeEncoding | None, rows: EncodedRows) -> EncodedRows:
    if encoding is None:
        return rows
    assert rows.y is not None
    return rows.take(~np.isin(rows.y, encoding.values))


def _compute_extended_moments(
    input_encodings: Scenario, target_encoding: AlternativeEncoding | None, rows: EncodedRows
) -> Moments:
    """Return the moments of `rows` with one more term for each of `input_encodings`."""
    rows = _drop_missing_targets(target_encoding, rows)
    columns = {
        term.name: values for term, values in zip(rows.layout.terms, rows.inputs, strict=True)
    }
    encoded = (encoding.encode_column(columns[encoding.column]) for encoding in input_encodings)
    layout = _extend_layout(rows.layout, input_encodings)
    return compute_moments(replace(rows, layout=layout, inputs=(*rows.inputs, *encoded)))


def _apply_scenario(scenario: Scenario, rows: EncodedRows) -> EncodedRows:
    """Return `rows` with each column of `scenario` in its alternative encoding."""
    encodings = {encoding.column: encoding for encoding in scenario}
    assert rows.layout.target is not None
    rows = _drop_missing_targets(encodings.get(rows.layout.target.name), rows)
    terms = list(rows.layout.terms)
    columns = list(rows.inputs)
    for index, term in enumerate(rows.layout.terms):
        if encoding := encodings.get(term.name):
            terms[index] = encoding.term
            columns[index] = encoding.encode_column(columns[index])
    return replace(rows, layout=replace(rows.layout, terms=tuple(terms)), inputs=tuple(columns))


def _refit_terms(
    inputs: ProxyInputs, moments: Moments, input_encodings: Scenario, scenario: Scenario
) -> TermCovariance:
    """Fit the default model under `scenario`. `moments` are those of the extended layout."""
    assert inputs.fit is not None
    assert inputs.rows is not None
    extended = _extend_layout(inputs.layout, input_encodings)
    term_indices = {term.name: index for index, term in enumerate(inputs.layout.terms)}
    for index, encoding in enumerate(input_encodings, len(inputs.layout.terms)):
        if encoding in scenario:
            term_indices[encoding.column] = index
    selected_terms = list(term_indices.values())
    spans = ColumnLayout(tuple(extended.terms[index] for index in selected_terms)).spans
    all_indices = np.arange(len(moments.mean))
    design = np.concatenate([all_indices[extended.spans[index]] for index in selected_terms])
    indices = np.append(design, all_indices[len(extended.columns) :])
    joint = moments.covariance[np.ix_(indices, indices)]
    if inputs.fit.is_least_squares:
        size = len(design) + 1
        coefficients = fit_least_squares(joint[:size, :size], spans).coefficients
    else:
        transform = partial(_apply_scenario, scenario)
        support = inputs.rows.map_reduce(partial(apply_after, transform, Support.from_rows))
        fill_values = moments.fill_values[selected_terms]
        fit = fit_pooled_glm(inputs.fit.family, inputs.rows, support, fill_values, transform)
        coefficients = fit.coefficients
    return TermCovariance.from_joint_covariance(joint, len(inputs.attributes), coefficients, spans)
