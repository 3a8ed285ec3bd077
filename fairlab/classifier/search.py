"""What every search for a model on one set of training rows shares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairlab.classifier.counts import count_decisions
from fairlab.classifier.criterion import find_stable_argmin
from fairlab.classifier.ranking import ModelRanking
from fairlab.classifier.scores import RowScorer
from fairlab.classifier.signs import SignConstraints
from fairlab.classifier.subsample import draw_subsample
from fairlab.core.arrays import Floats, Mask
from fairlab.glm.data import ModelData
from fairlab.glm.problem import PenalizedProblem

MIN_AUC_SHARE = 0.75
"""At a fixed rate and with no limit, a model keeps this share of the baseline's AUC above 0.5.
A random score has no differences, so the objective alone can prefer one."""

_MIN_ROWS_PER_DIMENSION = 20


@dataclass(frozen=True)
class LinearRule:
    """One method's model: `x·decision_coefficients > 0`, or equivalently `x·log_odds > cutoff`."""

    decision_coefficients: Floats
    log_odds: Floats
    cutoff: float = 0.0
    path_index: int | None = None
    """None for a model that is not on the path."""

    @staticmethod
    def from_log_odds(
        log_odds: Floats, decision_coefficients: Floats, path_index: int | None = None
    ) -> "LinearRule":
        """The two vectors must differ only in the intercept."""
        cutoff = float(log_odds[-1] - decision_coefficients[-1])
        return LinearRule(decision_coefficients, log_odds, cutoff, path_index)

    @property
    def threshold(self) -> float:
        """`cutoff` as a probability."""
        return float(np.exp(-np.logaddexp(0.0, -self.cutoff)))


@dataclass(frozen=True)
class ModelSearch:
    """The training rows, the baseline fitted on them, and the constraints on other models."""

    problem: PenalizedProblem
    scorer: RowScorer
    ranking: ModelRanking
    signs: SignConstraints | None
    baseline: LinearRule
    baseline_counts: Floats

    @property
    def data(self) -> ModelData:
        return self.scorer.data

    def clip_coefficients(self, coefficients: Floats) -> Floats:
        return coefficients if self.signs is None else self.signs.clip_coefficients(coefficients)

    def enforce_constraints(self, rules: Floats) -> tuple[Floats, Floats]:
        """Return the decision `rules` with the required signs and rate, and their counts."""
        rules = self.clip_coefficients(rules)
        if self.ranking.operating_point.has_fixed_rate:
            return self.ranking.operating_point.apply_cutoff(self.scorer, rules)
        return rules, count_decisions(self.data, rules)

    def is_rate_reached(self, counts: Floats) -> Mask:
        return self.ranking.operating_point.is_rate_reached(self.data, counts, self.baseline_counts)

    @cached_property
    def refinement_rows(self) -> RowScorer:
        """A subsample of many training rows, or else `scorer` itself."""
        return draw_subsample(self.scorer, self.baseline.log_odds)

    def has_rows_for(self, dimension: int) -> bool:
        """Return whether each compared rate has enough rows to fit `dimension` parameters."""
        sizes = self.ranking.criterion.list_denominators(self.data.stratum_weights)
        return bool((sizes >= _MIN_ROWS_PER_DIMENSION * dimension).all())

    def _approximate_auc(self, coefficients: Floats) -> float:
        return self.scorer.labeled_rows.approximate_auc(
            self.scorer.compute_scores(coefficients[None])[0]
        )

    @cached_property
    def _min_auc(self) -> float:
        baseline_auc = self._approximate_auc(self.baseline.log_odds)
        return min(baseline_auc, 0.5 + MIN_AUC_SHARE * (baseline_auc - 0.5)) - 1e-9

    def find_best_rule(self, rules: Floats, counts: Floats, costs: Floats) -> int | None:
        """Return the index of the least finite cost among the rules that keep rate and AUC."""
        costs = np.where(self.is_rate_reached(counts), costs, np.inf)
        has_min_auc = self.ranking.operating_point.has_fixed_rate and not self.ranking.has_limit
        while np.isfinite(costs).any():
            index = find_stable_argmin(costs)
            if not has_min_auc or self._approximate_auc(rules[index]) >= self._min_auc:
                return index
            costs[(rules == rules[index]).all(axis=1)] = np.inf
        return None
