"""The cutoff that selects a given share of the weight, and the weighted median."""

from dataclasses import dataclass

import numpy as np

from fairlab.core.arrays import Floats

SHARE_TOLERANCE = 1e-10
"""Shares of the total weight that differ by less are equal but for rounding."""


@dataclass(frozen=True)
class SelectionCutoff:
    """The rule ``score >= threshold`` whose selection rate is nearest to a requested one."""

    threshold: float
    """The lowest selected score. At least one score is always selected."""
    next_score: float
    """The highest score that is not selected, or ``-inf`` if all are."""
    selection_rate: float
    """The share of the weight that the rule selects."""
    requested_rate: float
    tied_share: float
    """The share of the weight in the tie that makes ``requested_rate`` unreachable, else 0."""

    @property
    def is_limited_by_ties(self) -> bool:
        """Whether splitting rows of equal score would come nearer to ``requested_rate``."""
        return self.tied_share > 0

    @property
    def midpoint(self) -> float:
        """An equivalent threshold for ``>=`` that rounding of the scores cannot cross."""
        middle = self.threshold / 2 + self.next_score / 2
        return middle if middle > self.next_score else self.threshold


def find_selection_cutoff(
    scores: Floats, selection_rate: float, weight: Floats | None = None
) -> SelectionCutoff:
    """Return the cutoff that selects the highest scores, nearest to ``selection_rate``.

    Rows of equal score get one decision. Of two equally near rates, the lower is taken.
    To select the lowest scores, negate ``scores`` and the result's ``threshold``.
    """
    if weight is not None:
        scores = scores[weight > 0]
        weight = weight[weight > 0]
    distinct_scores, score_index, row_counts = np.unique(
        scores, return_inverse=True, return_counts=True
    )
    totals = np.bincount(score_index, weight).astype(np.float64)
    return find_cutoff_in_histogram(
        distinct_scores, totals, row_counts.astype(np.float64), selection_rate
    )


def find_cutoff_in_histogram(
    scores: Floats, totals: Floats, row_counts: Floats, selection_rate: float
) -> SelectionCutoff:
    """`find_selection_cutoff` for ascending distinct ``scores`` with their weights and counts."""
    shares = totals[::-1] / totals.sum()
    rates = np.cumsum(totals[::-1]) / totals.sum()
    errors = np.abs(rates - selection_rate)
    index = int(np.argmax(errors <= errors.min() + SHARE_TOLERANCE))
    crossing = min(int(np.searchsorted(rates, selection_rate)), len(rates) - 1)
    tied_row_count = row_counts[::-1][crossing]
    half_row_share = shares[crossing] / tied_row_count / 2
    is_limited = tied_row_count > 1 and errors[index] > half_row_share + SHARE_TOLERANCE
    descending = np.append(scores[::-1], -np.inf)
    return SelectionCutoff(
        threshold=float(descending[index]),
        next_score=float(descending[index + 1]),
        selection_rate=min(float(rates[index]), 1.0),
        requested_rate=selection_rate,
        tied_share=float(shares[crossing]) if is_limited else 0.0,
    )


def find_median_in_histogram(scores: Floats, totals: Floats) -> float:
    """Return the weighted median of ascending distinct ``scores`` with weights ``totals``.

    Where exactly half of the weight lies on each side of a gap, it is the gap's midpoint.
    """
    shares = np.cumsum(totals) / totals.sum()
    lower = scores[np.searchsorted(shares, 0.5 - SHARE_TOLERANCE)]
    upper = scores[np.searchsorted(shares, 0.5 + SHARE_TOLERANCE)]
    middle = lower / 2 + upper / 2
    return float(middle if middle < upper else lower)
