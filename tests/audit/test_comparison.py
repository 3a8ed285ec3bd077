import numpy as np
import pytest

from fairlab.audit.comparison import AuditSettings, compare_groups
from fairlab.audit.group_statistics import GroupStatistics
from fairlab.audit.report.formatting import format_value


@pytest.mark.parametrize("sampled", [False, True])
def test_interval_coverage_matches_confidence(sampled):
    rng = np.random.default_rng(0)
    group = np.repeat([0, 1], [200, 500])
    probability = np.array([[0.15, 0.55], [0.3, 0.8]])  # of selection, by group and truth
    rate = probability.mean(axis=1)
    deviation = np.sqrt(np.average(rate * (1 - rate), weights=[200, 500]))
    expected = {
        "selection_rate": rate[0],
        "impact_ratio": rate[0] / rate[1],
        "smd": (rate[0] - rate[1]) / deviation,
        "fpr": probability[0, 0],
        "fnr": 1 - probability[0, 1],
    }
    settings = AuditSettings(
        has_decisions=True,
        has_scores=False,
        has_target=True,
        has_sampling_weights=sampled,
        confidence=0.9,
        min_group_size=30,
    )
    covered = []
    for _ in range(600):
        truth = rng.integers(2, size=len(group))
        decision = rng.random(len(group)) < probability[group, truth]
        weight = rng.lognormal(0, 0.7, len(group)) if sampled else None
        comparison = compare_groups(
            GroupStatistics.from_arrays(group, 2, truth, decision, None, weight), settings
        )
        limits = [
            (comparison.estimates[name].low[0], comparison.estimates[name].high[0])
            for name in expected
        ]
        limits.append((comparison.rate_ranges["fnr"].low, comparison.rate_ranges["fnr"].high))
        pairs = zip([*expected.values(), 0.25], limits, strict=True)
        covered.append([low <= true <= high for true, (low, high) in pairs])
    assert np.mean(covered, axis=0) == pytest.approx(0.9, abs=0.04)  # three standard errors


def test_format_value_does_not_round_ratio_up_to_four_fifths():
    assert format_value("impact_ratio", 0.79996) == "0.799"
    assert format_value("impact_ratio", (40 / 100) / (50 / 100)) == "0.800"
    assert format_value("impact_ratio", (6 / 10) / (30 / 40)) == "0.800"
