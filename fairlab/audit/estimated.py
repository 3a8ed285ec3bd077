"""Measures by group where each row has only a probability `B[g]` of being in group `g`.

Every measure is a ratio of two group means, `E[u | g] / E[v | g]`. The weighted estimator takes
`Σ w·B[g]·u / Σ w·B[g]` for a mean, and the linear one the coefficient of `B[g]` in the regression
of `u` on `B`. A first pass gives the estimates, and a second their sandwich covariances.
"""

from dataclasses import dataclass
from enum import StrEnum
from functools import partial, reduce
from operator import add

import numpy as np

from fairlab.audit.outcomes import BlockOutcomes
from fairlab.audit.ranking import build_score_histogram
from fairlab.audit.source import AuditSource
from fairlab.core.arrays import Floats
from fairlab.core.rows import EncodedRows
from fairlab.metrics.histogram import ScoreHistogram
from fairlab.metrics.rates import divide_or_nan
from fairlab.stats.spectrum import Spectrum

_IDENTIFICATION_TOLERANCE = 1e-8


class RateEstimator(StrEnum):
    WEIGHTED = "weighted"
    LINEAR = "linear"


@dataclass(frozen=True)
class ProbabilitySums:
    """The first pass. `a + b` describes the rows of both."""

    gram: Floats
    """`Σ w·B·B'`."""
    variance_weight: Floats
    """`Σ q·B`, where `q` is `BlockOutcomes.variance_weight`."""
    person_count: Floats
    totals: dict[str, Floats]
    """By measure: `Σ w·B·u`, `Σ w·B·v`, the people in the denominator, and `Σ q·(B·v)²`."""
    histograms: tuple[ScoreHistogram, ...]
    """One, if there are scores and a two-valued target."""

    @staticmethod
    def from_outcomes(outcomes: BlockOutcomes) -> "ProbabilitySums":
        probabilities = outcomes.rows.protected[0]
        weighted = probabilities * outcomes.weight[:, None]
        squared = probabilities**2
        totals = {
            measure: np.array(
                [
                    u @ weighted,
                    v @ weighted,
                    (outcomes.person_count * (v != 0)) @ probabilities,
                    (outcomes.variance_weight * v**2) @ squared,
                ]
            )
            for measure, (u, v) in _list_ratio_terms(outcomes).items()
        }
        histograms = []
        if outcomes.actual is not None and outcomes.has_binary_target:
            histograms = [
                build_score_histogram(outcomes, np.full(len(share), group), share)
                for group, share in enumerate(probabilities.T)
            ]
        return ProbabilitySums(
            gram=weighted.T @ probabilities,
            variance_weight=outcomes.variance_weight @ probabilities,
            person_count=outcomes.person_count @ probabilities,
            totals=totals,
            histograms=(reduce(add, histograms),) if histograms else (),
        )

    def __add__(self, other: "ProbabilitySums") -> "ProbabilitySums":
        return ProbabilitySums(
            gram=self.gram + other.gram,
            variance_weight=self.variance_weight + other.variance_weight,
            person_count=self.person_count + other.person_count,
            totals={name: total + other.totals[name] for name, total in self.totals.items()},
            histograms=tuple(map(add, self.histograms, other.histograms)),
        )

    @property
    def total_weight(self) -> Floats:
        return np.asarray(self.gram.sum(axis=1))

    @property
    def reliability(self) -> Floats:
        """`Var(B[g]) / (mean·(1 − mean))`: 1 for known groups, and 0 for no information."""
        mean = self.total_weight / self.total_weight.sum()
        variance = np.diag(self.gram) / self.total_weight.sum() - mean**2
        return np.clip(divide_or_nan(variance, mean * (1 - mean)), 0.0, 1.0)


@dataclass(frozen=True)
class GroupRatios:
    """One estimator's values of one measure, NaN for a group that it cannot identify."""

    value: Floats
    covariance: Floats


@dataclass(frozen=True)
class _RatioFit:
    estimator: RateEstimator
    measure: str
    inverse: Floats
    """The matrix that turns the totals `Σ w·B·u` into the groups' means."""
    means: Floats
    """Of `u` and `v`, as (2, groups)."""


def estimate_group_ratios(
    sums: ProbabilitySums, source: AuditSource, read_outcomes: "partial[BlockOutcomes]"
) -> dict[RateEstimator, dict[str, GroupRatios]]:
    """Return each estimator's values of each measure, in one more pass over `source`."""
    scale = np.sqrt(np.diag(sums.gram))
    scale = np.where(scale > 0, scale, 1.0)
    spectrum = Spectrum.from_correlation(sums.gram / np.outer(scale, scale))
    is_identified = (spectrum.null_space**2).sum(axis=1) < _IDENTIFICATION_TOLERANCE
    inverses = {
        RateEstimator.WEIGHTED: np.diag(
            1 / np.where(sums.total_weight > 0, sums.total_weight, np.inf)
        ),
        RateEstimator.LINEAR: spectrum.solve_min_norm(np.diag(1 / scale)) / scale[:, None],
    }
    fits = [
        _RatioFit(estimator, measure, inverse, totals[:2] @ inverse)
        for estimator, inverse in inverses.items()
        for measure, totals in sums.totals.items()
    ]
    scatters = source.map_reduce(partial(_sum_influence_products, read_outcomes, fits))
    ratios: dict[RateEstimator, dict[str, GroupRatios]] = {
        estimator: {} for estimator in RateEstimator
    }
    for fit, scatter in zip(fits, scatters, strict=True):
        numerator, denominator = fit.means
        is_defined = (denominator > 0) & (sums.totals[fit.measure][1] > 0)
        if fit.estimator is RateEstimator.LINEAR:
            is_defined &= is_identified
        denominator = np.where(is_defined, denominator, np.nan)
        ratios[fit.estimator][fit.measure] = GroupRatios(
            numerator / denominator, scatter / np.outer(denominator, denominator)
        )
    return ratios


def count_fractional_probabilities(rows: EncodedRows) -> int:
    """Count the probabilities that are neither 0 nor 1."""
    probabilities = rows.protected[0]
    return int(np.count_nonzero((probabilities != 0) & (probabilities != 1)))


def _list_ratio_terms(outcomes: BlockOutcomes) -> dict[str, tuple[Floats, Floats]]:
    """Return `u` and `v` of each measure that the columns allow."""
    terms = {}
    if outcomes.score is None or outcomes.cutoff is not None:
        decision = outcomes.decision.astype(float)
        terms["selection_rate"] = (decision, np.ones(len(decision)))
        if outcomes.has_binary_target:
            negative, positive = (1.0 * (outcomes.binary_target == value) for value in (0, 1))
            terms["fpr"] = (decision * negative, negative)
            terms["fnr"] = ((1 - decision) * positive, positive)
            terms["accuracy"] = (np.where(decision, positive, negative), negative + positive)
    if outcomes.score is not None:
        terms["mean_score"] = outcomes.get_mean_terms()
    if outcomes.actual is not None:
        terms["actual_to_expected"] = outcomes.get_actual_terms()
    return terms


def _sum_influence_products(
    read_outcomes: "partial[BlockOutcomes]", fits: list[_RatioFit], rows: EncodedRows
) -> Floats:
    """Return `Σ q·z·z'` for each fit, where `z[g]` is a row's influence on `u − ratio[g]·v`."""
    outcomes = read_outcomes(rows)
    terms = _list_ratio_terms(outcomes)
    probabilities = rows.protected[0]
    scaled = probabilities * np.sqrt(outcomes.variance_weight)[:, None]
    scatters = []
    for fit in fits:
        residuals = np.array(terms[fit.measure])
        if fit.estimator is RateEstimator.LINEAR:
            residuals -= fit.means @ probabilities.T
        ratio = np.nan_to_num(divide_or_nan(fit.means[0], fit.means[1]))
        influence = (scaled @ fit.inverse) * (residuals[0, :, None] - np.outer(residuals[1], ratio))
        scatters.append(influence.T @ influence)
    return np.array(scatters)
