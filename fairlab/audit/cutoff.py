"""The cutoff on the scores: stated, or an exact quantile that is found in bounded memory."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fairlab.audit.source import AuditSource
from fairlab.core.arrays import Floats, Mask
from fairlab.core.rows import EncodedRows
from fairlab.metrics.histogram import ScoreBins, ScoreHistogram
from fairlab.metrics.thresholds import (
    SHARE_TOLERANCE,
    SelectionCutoff,
    find_cutoff_in_histogram,
    find_median_in_histogram,
)
from fairlab.spec.types import AuditSpec


@dataclass(frozen=True)
class ScoreCutoff:
    """Selects the scores from `threshold` up, or down. A median excludes `threshold` itself."""

    threshold: float
    selects_low: bool
    is_median: bool = False
    requested: SelectionCutoff | None = None
    """How near it comes to the selection rate, if it was found from one."""

    def select_scores(self, scores: Floats) -> Mask:
        if self.selects_low:
            return scores < self.threshold if self.is_median else scores <= self.threshold
        return scores > self.threshold if self.is_median else scores >= self.threshold


def find_cutoff(options: AuditSpec, source: AuditSource) -> ScoreCutoff | None:
    """Return the cutoff that `options` give. For scores, the preset's default is the median."""
    selects_low = options.select_scores == "low"
    if options.selection_rate is not None:
        sign = -1.0 if selects_low else 1.0
        bins = _resolve_quantile(source, sign, 1 - options.selection_rate)
        weights, row_counts = bins.sums
        requested = find_cutoff_in_histogram(bins.low, weights, row_counts, options.selection_rate)
        return ScoreCutoff(sign * requested.threshold + 0.0, selects_low, requested=requested)
    if options.threshold is None:
        if options.preset is None or not source.map_reduce(_count_scores):
            return None
    elif options.threshold != "median":
        return ScoreCutoff(float(options.threshold), selects_low)
    bins = _resolve_quantile(source, 1.0, 0.5)
    median = find_median_in_histogram(bins.low, bins.sums[0])
    return ScoreCutoff(median, selects_low, is_median=True)


def _count_scores(rows: EncodedRows) -> int:
    assert rows.layout.prediction is not None
    return len(rows) if rows.layout.prediction.labels is None else 0


def _resolve_quantile(source: AuditSource, sign: float, share: float) -> ScoreBins:
    """Return bins of `sign · score` in which those at the quantile `share` hold one score each.

    Each further pass clips the scores to the neighbours of those bins, and so subdivides them.
    """
    limits = (-np.inf, np.inf)
    while True:
        bins = source.map_reduce(partial(_build_histogram, sign, limits)).merge_bins()
        shares = np.cumsum(bins.sums[0]) / bins.sums[0].sum()
        first, last = np.minimum(
            np.searchsorted(shares, [share - SHARE_TOLERANCE, share + SHARE_TOLERANCE]),
            len(bins) - 1,
        )
        narrowed = (
            bins.high[first - 1] if first else -np.inf,
            bins.low[last + 1] if last + 1 < len(bins) else np.inf,
        )
        if (bins.low == bins.high)[first : last + 1].all() or narrowed == limits:
            return bins
        limits = narrowed


def _build_histogram(sign: float, limits: tuple[float, float], rows: EncodedRows) -> ScoreHistogram:
    assert rows.prediction is not None
    ones = np.ones(len(rows))
    sums = np.array([ones if rows.weight is None else rows.weight, ones])
    scores = np.clip(sign * rows.prediction, *limits)
    return ScoreHistogram.from_arrays(np.zeros(len(rows), np.intp), scores, sums)
