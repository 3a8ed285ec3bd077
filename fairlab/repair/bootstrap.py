"""The share of bootstrap resamples in which a fixed model has no proxy, from one streamed pass.

A resample doubles or drops each row with probability ½ (the double-or-nothing bootstrap). Each row
gets a hashed sign and a bucket, and each resample a sign per bucket. The product of the two signs
is independent across rows, so only the signed sums of each bucket are needed.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.rows import EncodedRows
from fairlab.glm.source import RowSource, get_map_reduce
from fairlab.proxy_analysis.attributes import list_attribute_columns
from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.repair.constraints import build_term_problem
from fairlab.repair.solver import (
    RepairProblem,
    check_certificate,
    find_certificate,
    screen_conditions,
    verify_no_proxy,
)
from fairlab.stats.holdout import generate_uniform
from fairlab.stats.membership import GroupMembership
from fairlab.stats.moments import CodedColumn
from fairlab.stats.weights import compute_exposure_weights

_MAX_BUCKET_COUNT = 128
_MIN_BUCKET_COUNT = 8
_MAX_BUCKET_CELLS = 1 << 21
_MAX_RESAMPLE_COUNT = 200
_MIN_RESAMPLE_COUNT = 20
_SEARCH_BUDGET = 200 * 100**2
"""Resamples × attributes × terms², which bounds the time of the searches."""


@dataclass(frozen=True)
class BootstrapResult:
    """A resample that the search did not decide in time counts as not cleared."""

    resample_count: int
    cleared_count: int

    @property
    def share(self) -> float:
        return self.cleared_count / self.resample_count


def run_bootstrap(
    source: RowSource,
    compute_terms: Callable[[EncodedRows], Floats],
    inputs: ProxyInputs,
    seed: int,
) -> BootstrapResult | None:
    """Search resamples for a proxy in the model of `inputs`, whose terms `compute_terms` gives.

    Groups of under five people are not searched. Return None if no other attribute remains.
    """
    attributes = sorted(set(range(len(inputs.attributes))) - inputs.suppressed_attributes)
    if not attributes:
        return None
    problem = build_term_problem(inputs)
    problem = replace(
        problem,
        attribute_covariances=problem.attribute_covariances[attributes],
        epsilons=problem.epsilons[attributes],
    )
    term_count = problem.column_count
    column_means = inputs.statistics.moments.mean[: len(inputs.coefficients)]
    starts = [span.start for span in inputs.layout.spans]
    term_means = np.add.reduceat(column_means * inputs.coefficients, starts)
    center = np.concatenate([term_means, inputs.attribute_means, [0.0]])
    bucket_count = int(
        np.clip(_MAX_BUCKET_CELLS // len(center) ** 2, _MIN_BUCKET_COUNT, _MAX_BUCKET_COUNT)
    )
    total, deviations = get_map_reduce(source)(
        partial(_sum_products, compute_terms, center, bucket_count, seed)
    )
    search_size = len(attributes) * term_count**2
    resample_count = int(
        np.clip(_SEARCH_BUDGET // search_size, _MIN_RESAMPLE_COUNT, _MAX_RESAMPLE_COUNT)
    )
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], (resample_count, bucket_count))
    is_kept = np.concatenate([np.arange(term_count), np.add(attributes, term_count), [-1]])
    deadline = time.monotonic() + inputs.spec.time_limit
    coefficients = np.ones(term_count)
    certificate = find_certificate(problem, coefficients)
    cleared_count = 0
    for bucket_signs in signs:
        products = (total + np.tensordot(bucket_signs, deviations, 1))[np.ix_(is_kept, is_kept)]
        resampled = _build_resampled_problem(problem, products)
        # The model's own certificate often still holds, and is the cheapest proof.
        if certificate is not None and check_certificate(resampled, coefficients, certificate):
            cleared_count += 1
        elif (conditions := screen_conditions(resampled, coefficients)) is not None:
            cleared_count += verify_no_proxy(resampled, coefficients, deadline, conditions)
    return BootstrapResult(resample_count, cleared_count)


def _sum_products(
    compute_terms: Callable[[EncodedRows], Floats],
    center: Floats,
    bucket_count: int,
    seed: int,
    rows: EncodedRows,
) -> tuple[Floats, Floats]:
    """Return Σ w·vv' for v = (terms, attributes, 1) − center, and its signed sums by bucket."""
    attribute_columns = [
        GroupMembership(*column).to_matrix() if isinstance(column, CodedColumn) else column
        for column in list_attribute_columns(rows)
    ]
    values = np.column_stack([compute_terms(rows).T, *attribute_columns, np.ones(len(rows))])
    values -= center
    weights = compute_exposure_weights(rows)
    # The seed differs from that of the holdout, which uses the same generator.
    uniform = generate_uniform(rows.row_index.astype(np.uint64), seed + 1)
    buckets, is_positive = np.divmod((uniform * 2 * bucket_count).astype(np.intp), 2)
    signed_weights = np.where(is_positive, weights, -weights)
    if rows.weight is not None and rows.layout.weight_type == "frequency":
        signed_weights /= np.sqrt(np.maximum(rows.weight, 1.0))  # a count varies by its root
    deviations = np.empty((bucket_count, len(center), len(center)))
    order = np.argsort(buckets, kind="stable")
    stops = np.cumsum(np.bincount(buckets, minlength=bucket_count))
    for bucket, indices in enumerate(np.split(order, stops[:-1])):
        selected = values[indices]
        deviations[bucket] = (selected.T * signed_weights[indices]) @ selected
    return (values.T * weights) @ values, deviations


def _build_resampled_problem(problem: RepairProblem, products: Floats) -> RepairProblem:
    """A column that is constant in the resample gets covariances of exactly 0."""
    sums = products[-1, :-1]
    scatter = products[:-1, :-1] - np.outer(sums, sums / (products[-1, -1] or 1.0))
    is_varying = scatter.diagonal() > 1e-10 * np.abs(products.diagonal()[:-1])
    size = problem.column_count
    is_varying[:size] &= problem.covariance.diagonal() > 0
    scatter *= np.outer(is_varying, is_varying)
    attribute_std = np.sqrt(np.where(is_varying, scatter.diagonal(), 1.0)[size:])
    return replace(
        problem,
        covariance=scatter[:size, :size],
        attribute_covariances=scatter[size:, :size] / attribute_std[:, None],
    )
