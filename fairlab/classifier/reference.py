"""The mean row just on the favourable side of the cutoff, which reasons for a refusal need."""

import numpy as np

from fairlab.classifier.cutoffs import find_cutoff
from fairlab.classifier.scores import RowScorer
from fairlab.classifier.search import LinearRule
from fairlab.core.arrays import Floats

_NEAREST_SHARE = 0.1
_MIN_NEAREST_ROWS = 30


def compute_reference_row(
    scorer: RowScorer, rule: LinearRule, is_positive_selected: bool
) -> Floats | None:
    """Return the unscaled mean of the selected rows nearest to the cutoff; None if none is."""
    scores = next(scorer.iterate_rounded_scores(rule.decision_coefficients[None]))
    is_selected = (scores > 0) == is_positive_selected
    weights = scorer.weights * is_selected
    if not (total := weights.sum()):
        return None
    nearest_weight = max(_NEAREST_SHARE * total, _MIN_NEAREST_ROWS)
    if nearest_weight < total:
        closeness = np.negative(np.abs(scores, out=scores), out=scores)
        np.putmask(closeness, ~is_selected, closeness.min() - 1)
        cutoff = find_cutoff(scorer, closeness, nearest_weight / scorer.data.total_weight)
        weights *= closeness >= min(cutoff, closeness.max())  # even if all scores tie
    mean = scorer.sum_rows(weights) / weights.sum()
    scaler = scorer.data.scaler
    return np.asarray(mean[np.argsort(scaler.column_order)] * scaler.scale + scaler.center)
