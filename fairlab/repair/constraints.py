"""The no-proxy constraints: at the thresholds of the proxy search, and lowered by a margin."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.proxy_analysis.thresholds import list_thresholds
from fairlab.repair.solver import RepairProblem

MIN_ROOT_RATIO = 0.5
"""The margin leaves at least this share of the square root of each threshold."""
_INFLUENCE_STANDARD_ERROR = 1.5
"""The relative standard error of the square root of an influence, times √n. It is 1 for normal
terms, and greater for skewed ones."""


def compute_epsilons(inputs: ProxyInputs) -> Floats:
    """Return, by attribute, the association below which the proxy search reports `none`."""
    return np.asarray(np.ravel(list_thresholds(inputs)) * inputs.reliabilities)


def build_design_problem(
    inputs: ProxyInputs, spans: Sequence[slice], exempt: Mask, is_fixed: Mask
) -> RepairProblem:
    """Return the constraints on the design columns. Those of `is_fixed` keep a coefficient of 0."""
    is_free = ~is_fixed
    return _build_problem(
        inputs,
        inputs.design_covariance * np.outer(is_free, is_free),
        spans,
        inputs.attribute_covariances * is_free,
        exempt,
    )


def build_term_problem(inputs: ProxyInputs) -> RepairProblem:
    """Return the constraints on the terms of the model of `inputs`, whose coefficients are 1."""
    spans = [slice(index, index + 1) for index in range(len(inputs.exempt))]
    terms = inputs.terms
    return _build_problem(inputs, terms.gram, spans, terms.protected_covariances, inputs.exempt)


def _build_problem(
    inputs: ProxyInputs,
    covariance: Floats,
    spans: Sequence[slice],
    attribute_covariances: Floats,
    exempt: Mask,
) -> RepairProblem:
    return RepairProblem(
        covariance=covariance,
        spans=spans,
        attribute_covariances=attribute_covariances,
        epsilons=compute_epsilons(inputs),
        delta=inputs.spec.delta,
        exempt_terms=tuple(np.flatnonzero(exempt).tolist()),
        exempt_tolerance=inputs.spec.exempt_tolerance * float(inputs.reliabilities.min()),
    )


def apply_margin(problem: RepairProblem, inputs: ProxyInputs, margin: float) -> RepairProblem:
    """Lower each threshold of `problem` by `margin` standard errors.

    A correlation has a standard error of at most about 1 / √n. A group of under five people
    supports no inference about its population, so its threshold is not lowered.
    """
    step = margin / np.sqrt(inputs.statistics.effective_rows)
    steps = np.full(len(problem.epsilons), step)
    steps[list(inputs.suppressed_attributes)] = 0.0
    delta_step = _INFLUENCE_STANDARD_ERROR * step * np.sqrt(problem.delta)
    return replace(
        problem,
        epsilons=_lower_threshold(problem.epsilons, steps),
        delta=float(_lower_threshold(problem.delta, delta_step)),
        exempt_tolerance=float(_lower_threshold(problem.exempt_tolerance, step)),
    )


def find_truncated_margins(stated: RepairProblem, lowered: RepairProblem) -> Mask:
    """Return the attributes whose threshold stopped at `MIN_ROOT_RATIO`, short of the margin."""
    return np.asarray(lowered.epsilons <= stated.epsilons * MIN_ROOT_RATIO**2 * (1 + 1e-9))


def _lower_threshold(threshold: Floats | float, step: Floats | float) -> Floats:
    root = np.sqrt(threshold)
    lowered = np.maximum(root - step, MIN_ROOT_RATIO * root) ** 2
    return np.where(np.asarray(step) > 0, lowered, threshold)
