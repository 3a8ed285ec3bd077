"""Confusion counts and the AUC of decision rules on one split."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fairlab.classifier.alternatives.frontier import FrontierMethod, FrontierModel
from fairlab.classifier.counts import count_decisions
from fairlab.classifier.operating_point import OperatingPoint
from fairlab.classifier.scores import RowScorer
from fairlab.classifier.search import LinearRule
from fairlab.core.arrays import Floats
from fairlab.glm.data import ModelData
from fairlab.metrics.roc import AucEstimate


@dataclass(frozen=True)
class ModelMetrics:
    """One model on one split. Counts are (group, label, decision)."""

    counts: Floats
    auc: AucEstimate
    group_squares: Floats | None = None
    """The counts under squared weights, unless a weight is a number of rows."""
    pooled_squares: Floats | None = None
    """The same, with group probabilities not squared, for rates over all groups."""

    def to_random_choice(self, positive_rate: float) -> "ModelMetrics":
        """Return the expected counts of random decisions. `self` must be a constant model's."""

        def redistribute_counts(counts: Floats) -> Floats:
            return np.asarray(counts.sum(axis=-1)[..., None] * [1 - positive_rate, positive_rate])

        group_squares, pooled_squares = (
            None if squares is None else redistribute_counts(squares)
            for squares in (self.group_squares, self.pooled_squares)
        )
        return ModelMetrics(
            redistribute_counts(self.counts), self.auc, group_squares, pooled_squares
        )


@dataclass(frozen=True)
class SplitEvaluator:
    """The rows of a split, and the same rows under the squared weights of `ModelMetrics`."""

    scorer: RowScorer
    group_squares: ModelData | None = None
    pooled_squares: ModelData | None = None
    has_intervals: bool = True
    """If false, the variance of each AUC is not estimated, and is NaN."""

    def evaluate_rules(self, rules: list[LinearRule]) -> list[ModelMetrics]:
        coefficients = np.array([rule.decision_coefficients for rule in rules])
        counts = count_decisions(self.scorer.data, coefficients)
        group_squares, pooled_squares = (
            [None] * len(rules) if data is None else list(count_decisions(data, coefficients))
            for data in (self.group_squares, self.pooled_squares)
        )
        aucs = self._estimate_aucs(coefficients)
        return list(map(ModelMetrics, counts, aucs, group_squares, pooled_squares))

    def _estimate_aucs(self, coefficients: Floats) -> list[AucEstimate]:
        if not self.has_intervals:
            values = self.scorer.compute_aucs(coefficients).tolist()
            return [AucEstimate(value, np.nan, np.nan) for value in values]
        label_scales = np.ones(2)
        if self.pooled_squares is not None:  # each label's weights then add up to its Kish size
            totals = self.scorer.data.stratum_weights.sum(axis=0)
            label_scales = totals / self.pooled_squares.stratum_weights.sum(axis=0)
        estimate = partial(self.scorer.labeled_rows.estimate_auc, label_scales=label_scales)
        return self.scorer.map_scores(estimate, coefficients)


@dataclass(frozen=True)
class FrontierPoint:
    model: FrontierModel
    train: ModelMetrics
    test: ModelMetrics


def evaluate_frontier(
    models: list[FrontierModel], train: SplitEvaluator, test: SplitEvaluator
) -> list[FrontierPoint]:
    rules = [model.rule for model in models]
    train_metrics = train.evaluate_rules(rules)
    test_metrics = train_metrics if test is train else test.evaluate_rules(rules)
    return list(map(FrontierPoint, models, train_metrics, test_metrics))


def evaluate_incumbent(
    operating_point: OperatingPoint, train: SplitEvaluator, test: SplitEvaluator
) -> FrontierPoint:
    """Evaluate the one column of the data as a score, in the direction of its training AUC."""
    score = np.array([[1.0, 0.0]])
    if train.scorer.compute_aucs(score)[0] < 0.5:
        score = -score
    decisions, _ = operating_point.apply_cutoff(train.scorer, score)
    rule = LinearRule.from_log_odds(score[0], decisions[0])
    return evaluate_frontier([FrontierModel(FrontierMethod.INCUMBENT, rule)], train, test)[0]
