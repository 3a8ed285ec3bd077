"""Models with their training impact ratio at the fixed selection rate."""

from dataclasses import dataclass

import numpy as np

from fairlab.classifier.cutoffs import find_cutoff
from fairlab.classifier.ranking import LIMIT_TOLERANCE
from fairlab.classifier.scores import find_first_of_runs
from fairlab.classifier.search import LinearRule, ModelSearch
from fairlab.core.arrays import Floats


@dataclass(frozen=True)
class Candidate:
    """A model at the operating point, evaluated on the training rows."""

    rule: LinearRule
    counts: Floats
    impact_ratio: float
    """0 if it is undefined."""
    is_rate_reached: bool
    auc: float
    """From `LabeledRows.approximate_auc`: it ranks the candidates, and is never reported."""

    def meets_ratio(self, min_impact_ratio: float) -> bool:
        return self.is_rate_reached and self.impact_ratio >= min_impact_ratio - LIMIT_TOLERANCE


def evaluate_candidates(search: ModelSearch, log_odds: Floats) -> list[Candidate]:
    """Set the cutoff of each model in `log_odds`, and count its decisions."""
    scorer = search.scorer
    is_new = find_first_of_runs(log_odds)
    rate = search.ranking.operating_point.get_positive_rate(scorer.data)
    results = []
    for scores in scorer.iterate_scores(log_odds[is_new]):
        cutoff = find_cutoff(scorer, scores, rate)
        counts = scorer.count_decisions(scores > cutoff)
        results.append((cutoff, counts, scorer.labeled_rows.approximate_auc(scores)))
    cutoffs, counts, aucs = (
        np.array(values)[np.cumsum(is_new) - 1] for values in zip(*results, strict=True)
    )
    rules = log_odds.copy()
    rules[:, -1] -= cutoffs
    ratios = np.nan_to_num(search.ranking.compute_impact_ratio(counts))
    is_rate_reached = search.is_rate_reached(counts)
    return [
        Candidate(
            rule=LinearRule.from_log_odds(log_odds[index], rules[index]),
            counts=counts[index],
            impact_ratio=float(ratios[index]),
            is_rate_reached=bool(is_rate_reached[index]),
            auc=float(aucs[index]),
        )
        for index in range(len(rules))
    ]
