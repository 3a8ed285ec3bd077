"""Everything that an audit sums by group, and the comparison that those sums give."""

from dataclasses import dataclass, fields, replace

import numpy as np

from fairlab.audit.comparison import AuditSettings, GroupComparison, compare_groups
from fairlab.audit.group_statistics import GroupStatistics
from fairlab.audit.outcomes import BlockOutcomes
from fairlab.audit.quantities import add_actual_to_expected, add_mean_ratio
from fairlab.audit.ranking import add_auc, build_score_histogram
from fairlab.core.arrays import Floats, Indices
from fairlab.metrics.histogram import ScoreBins, ScoreHistogram
from fairlab.metrics.ratios import RatioSums


@dataclass(frozen=True)
class GroupSums:
    """`a + b` describes the rows of both. A field is None if the columns do not allow it."""

    statistics: GroupStatistics
    mean: RatioSums | None = None
    actual: RatioSums | None = None
    actual_person_count: Floats | None = None
    histogram: ScoreHistogram | None = None

    @staticmethod
    def from_outcomes(outcomes: BlockOutcomes, group: Indices, group_count: int) -> "GroupSums":
        rows = outcomes.rows
        statistics = GroupStatistics.from_arrays(
            group,
            group_count,
            outcomes.binary_target,
            outcomes.decision,
            outcomes.score,
            rows.weight,
            rows.exposure,
        )
        if outcomes.score is None:
            return GroupSums(statistics)
        weights = (outcomes.weight, outcomes.variance_weight)
        mean = RatioSums.from_arrays(group, group_count, outcomes.get_mean_terms(), *weights)
        if outcomes.actual is None:
            return GroupSums(statistics, mean)
        known_person_count = outcomes.person_count * ~np.isnan(outcomes.actual)
        return GroupSums(
            statistics=statistics,
            mean=mean,
            actual=RatioSums.from_arrays(group, group_count, outcomes.get_actual_terms(), *weights),
            actual_person_count=np.bincount(group, known_person_count, group_count).astype(float),
            histogram=build_score_histogram(outcomes, group)
            if outcomes.has_binary_target
            else None,
        )

    def __add__(self, other: "GroupSums") -> "GroupSums":
        pairs = {f.name: (getattr(self, f.name), getattr(other, f.name)) for f in fields(self)}
        return replace(self, **{name: a + b for name, (a, b) in pairs.items() if a is not None})

    def merge_bins(self) -> ScoreBins | None:
        return None if self.histogram is None else self.histogram.merge_bins()

    def compare_groups(
        self, codes: Indices, bins: ScoreBins | None, settings: AuditSettings, reference: int | None
    ) -> GroupComparison:
        """Compare the groups `codes`. `reference` indexes them; `bins` is `merge_bins()`."""
        mean = None if self.mean is None else self.mean.select_groups(codes)
        score_size = mean.size if mean is not None and settings.has_exposure else None
        statistics = self.statistics.select_groups(codes)
        comparison = compare_groups(statistics, settings, reference, score_size)
        if mean is not None and settings.has_mean_ratio:
            comparison = add_mean_ratio(comparison, mean, settings)
        if self.actual is not None and settings.has_expected:
            assert self.actual_person_count is not None
            comparison = add_actual_to_expected(
                comparison,
                self.actual.select_groups(codes),
                self.actual_person_count[codes],
                settings,
            )
        if mean is not None and settings.has_exposure:
            comparison = replace(
                comparison, totals=comparison.totals | {"exposure": mean.denominator}
            )
        return comparison if bins is None else add_auc(comparison, bins, codes, settings)
