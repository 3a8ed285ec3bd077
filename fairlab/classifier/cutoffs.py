"""The cutoff that gives a share of positive decisions, without sorting every score.

A sample of the rows brackets the cutoff. Only the scores inside the bracket are sorted, and those
on each side of it count as one infinite score. If the cutoff is not inside, all scores are sorted.
"""

from dataclasses import dataclass

import numpy as np

from fairlab.classifier.auc import SCORE_DECIMALS
from fairlab.classifier.scores import RowScorer
from fairlab.core.arrays import Floats, Ints
from fairlab.glm.block import RowBlock
from fairlab.metrics.thresholds import find_cutoff_in_histogram, find_selection_cutoff

_MIN_BRACKETED_ROWS = 2_000
_BRACKET_STANDARD_ERRORS = 3.0
_MAX_BATCH_SCORES = 1 << 21
"""The expected number of bracketed scores that one pass may collect."""


def find_cutoff(scorer: RowScorer, scores: Floats, rate: float) -> float:
    """Return a cutoff for `rate`, between two distinct `scores` if there are two."""
    if len(scores) >= _MIN_BRACKETED_ROWS:
        low, high = _bracket_cutoffs(scores[scorer.quantile_rows], rate)
        is_above = scores > high
        rows = np.flatnonzero((scores > low) ^ is_above)
        weight_above = scorer.weights @ is_above.astype(float)
        cutoff = _find_in_bracket(scorer, scores[rows], scorer.weights[rows], weight_above, rate)
        if cutoff is not None:
            return cutoff
    scores = scores.round(SCORE_DECIMALS)
    selection = find_selection_cutoff(scores, rate, scorer.weights)
    if np.isfinite(selection.next_score):
        return selection.midpoint
    higher_scores = scores[scores > selection.threshold]
    if len(higher_scores):
        return float(selection.threshold + higher_scores.min()) / 2
    return selection.threshold + (-0.5 if rate > 0.5 else 0.5)


def find_cutoffs(scorer: RowScorer, coefficients: Floats, rate: float) -> tuple[Floats, Floats]:
    """Return each model's `find_cutoff`, and its confusion counts as in `count_decisions`.

    Many rows take one pass for all models, which holds no array of all their scores.
    """
    cutoffs = np.full(len(coefficients), np.nan)
    counts = np.empty((len(coefficients), scorer.group_count, 2, 2))
    if len(scorer.weights) >= _MIN_BRACKETED_ROWS:
        sample = scorer.compute_sample_scores(coefficients)
        low, high = _bracket_cutoffs(sample, rate)
        shares = ((sample > low[:, None]) & (sample <= high[:, None])).mean(axis=1)
        batches = np.cumsum(shares) * len(scorer.weights) // _MAX_BATCH_SCORES
        for batch in np.unique(batches):
            models = np.flatnonzero(batches == batch)
            cutoffs[models], counts[models] = _scan_brackets(
                scorer, coefficients[models], low[models], high[models], rate
            )
    remaining = np.flatnonzero(np.isnan(cutoffs))
    for index, scores in zip(
        remaining, scorer.iterate_scores(coefficients[remaining]), strict=True
    ):
        cutoffs[index] = find_cutoff(scorer, scores, rate)
        counts[index] = scorer.count_decisions(scores > cutoffs[index])
    return cutoffs, counts


def _bracket_cutoffs(sample: Floats, rate: float) -> tuple[Floats, Floats]:
    """Return bounds that divide no tie, from the scores of sampled rows along the last axis."""
    size = sample.shape[-1]
    rank = (1 - rate) * size
    radius = _BRACKET_STANDARD_ERRORS * (rank * rate) ** 0.5 + 1
    ranks = [max(int(rank - radius), 0), min(int(rank + radius), size - 1)]
    low, high = np.sort(sample)[..., ranks].round(SCORE_DECIMALS).T
    half_unit = 0.5 * 10.0**-SCORE_DECIMALS
    return low - half_unit, high + half_unit


def _find_in_bracket(
    scorer: RowScorer, scores: Floats, weights: Floats, weight_above: float, rate: float
) -> float | None:
    """Return the cutoff among the bracketed `scores`, or None if it is not between two of them."""
    distinct_scores, indices = np.unique(scores.round(SCORE_DECIMALS), return_inverse=True)
    totals = np.bincount(indices + 1, weights, len(distinct_scores) + 2).astype(float)
    totals[-1] = weight_above
    totals[0] = max(scorer.data.total_weight - totals.sum(), 0.0)
    distinct_scores = np.concatenate([[-np.inf], distinct_scores, [np.inf]])
    cutoff = find_cutoff_in_histogram(distinct_scores, totals, np.ones(len(totals)), rate)
    return cutoff.midpoint if np.isfinite([cutoff.threshold, cutoff.next_score]).all() else None


@dataclass(frozen=True)
class _BracketedRows:
    """The rows of one tile, repeated for each model whose bracket contains their score."""

    models: Ints
    scores: Floats
    weights: Floats
    stratum: int


def _scan_brackets(
    scorer: RowScorer, coefficients: Floats, low: Floats, high: Floats, rate: float
) -> tuple[Floats, Floats]:
    """Return the cutoffs, NaN where a bracket does not contain one, and the counts."""
    centers = (high + low) / 2
    radii = (high - low) / 2
    normalized = coefficients.copy()
    normalized[:, -1] -= centers
    outside, tiles = scorer.data.blocks.map_reduce(_scan_block, normalized / radii[:, None])
    models = np.concatenate([tile.models for tile in tiles])
    scores = np.concatenate([tile.scores for tile in tiles])
    weights = np.concatenate([tile.weights for tile in tiles])
    strata = np.repeat([tile.stratum for tile in tiles], [len(tile.models) for tile in tiles])
    model_rows = np.split(np.argsort(models, kind="stable"), np.cumsum(np.bincount(models)))
    cutoffs = np.full(len(coefficients), np.nan)
    for index, rows in zip(range(len(coefficients)), model_rows, strict=False):
        model_scores = scores[rows] * radii[index] + centers[index]
        counts = outside[index]
        cutoff = _find_in_bracket(scorer, model_scores, weights[rows], counts[:, 1].sum(), rate)
        if cutoff is not None:
            cutoffs[index] = cutoff
            cells = 2 * strata[rows] + (model_scores > cutoff)
            counts += np.bincount(cells, weights[rows], counts.size).reshape(-1, 2)
    return cutoffs, outside.reshape(len(coefficients), 2, -1, 2).swapaxes(1, 2)


def _scan_block(block: RowBlock, coefficients: Floats) -> tuple[Floats, list[_BracketedRows]]:
    """Return the weight with scores below −1 and above 1, as (model, stratum, 2), and the rest."""
    model_count = len(coefficients)
    outside = np.zeros((model_count, 2 * block.group_count, 2))
    tiles = []
    for stratum, rows in block.iterate_tiles(model_count):
        scores = block.X[rows].compute_scores(coefficients).T
        weights = block.weights[rows]
        is_above = scores > 1
        is_below = scores <= -1
        outside[:, stratum, 0] += weights @ is_below.astype(float)
        outside[:, stratum, 1] += weights @ is_above.astype(float)
        indices, models = np.divmod(np.flatnonzero(is_above == is_below), model_count)
        models = models.astype(np.min_scalar_type(model_count))  # which NumPy sorts by radix
        tiles.append(_BracketedRows(models, scores[indices, models], weights[indices], stratum))
    return outside, tiles
