"""A weighted subsample of many training rows, on which the refinement takes its steps.

Each large stratum is sampled systematically in the order of the baseline's score, and keeps its
total weight. So the result does not depend on the order of the rows, on their blocks, or on
whether repeated rows are stored with a weight.
"""

import numpy as np

from fairlab.classifier.scores import RowScorer
from fairlab.core.arrays import Floats
from fairlab.stats.sampling import quantize_weights

_MIN_ROWS = 30_000
_MIN_STRATUM_ROWS = 1_000
_MIN_ROWS_PER_COLUMN = 150
_MIN_REDUCTION = 2


def draw_subsample(scorer: RowScorer, baseline: Floats) -> RowScorer:
    """Return about 30,000 rows or more, or `scorer` itself if that would not halve them."""
    row_count = max(_MIN_ROWS, _MIN_ROWS_PER_COLUMN * len(baseline))
    if len(scorer.weights) < _MIN_REDUCTION * row_count:
        return scorer
    stratum_sizes = np.bincount(scorer.strata)
    max_rows = max(_MIN_STRATUM_ROWS, row_count // int(np.count_nonzero(stratum_sizes)))
    # The fit depends on the blocks within its tolerance, and the order of the rows must not.
    direction = np.append(baseline[:-1] / (np.abs(baseline[:-1]).max() or 1.0), 0.0).round(4)
    direction += 1e-5 * np.sqrt(np.arange(len(direction)) + np.pi)  # so that only equal rows tie
    scores = next(scorer.iterate_rounded_scores(direction[None]))
    weights = scorer.weights.copy()
    distinct_counts: list[int] = []
    for members in np.split(
        np.argsort(scorer.strata, kind="stable"), np.cumsum(stratum_sizes)[:-1]
    ):
        rows = members[np.argsort(scores[members])]
        distinct_counts.append(min(len(rows), 1 + int(np.count_nonzero(np.diff(scores[rows])))))
        if distinct_counts[-1] > max_rows:
            weights[rows] = quantize_weights(weights[rows], max_rows)
    kept_count = int(np.minimum(distinct_counts, max_rows).sum())
    if sum(distinct_counts) < _MIN_REDUCTION * max(row_count, kept_count):
        return scorer
    return RowScorer.from_data(scorer.reweight_data(weights))
