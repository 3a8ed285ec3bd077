"""Measures for prices and other amounts: ratios of means, and actual against expected."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from fairlab.audit.comparison import AuditSettings, Estimate, GroupComparison, is_below_min_support
from fairlab.audit.outcomes import BlockOutcomes
from fairlab.core.arrays import Floats, Mask
from fairlab.core.errors import InputError
from fairlab.core.rows import ColumnLayout
from fairlab.metrics.rates import divide_or_nan
from fairlab.metrics.ratios import RatioSums, compute_critical_value, compute_log_interval
from fairlab.stats.moments import Moments

_MIN_ELASTICITY_OF_TOTAL = 0.75
_MIN_ELASTICITY_T_STATISTIC = 5.0
_PREDICT_COLUMNS = frozenset({"prediction", "rate", "reason"})


@dataclass(frozen=True)
class ScoreProfile:
    """What the scores' values say about their scale. `a + b` describes the rows of both."""

    low: float
    high: float
    are_integers: bool
    log_moments: Moments
    """Of the logarithms of exposure and score, over the rows that have both."""

    @staticmethod
    def from_outcomes(outcomes: BlockOutcomes) -> "ScoreProfile":
        score = np.zeros(0) if outcomes.score is None else outcomes.score
        logs = [np.zeros(0), np.zeros(0)]
        if outcomes.rows.exposure is not None and len(score):
            logs = [np.log(values[score > 0]) for values in (outcomes.exposure, score)]
        return ScoreProfile(
            float(score.min(initial=np.inf)),
            float(score.max(initial=-np.inf)),
            bool((score == np.rint(score)).all()),
            Moments.from_columns(logs),
        )

    def __add__(self, other: "ScoreProfile") -> "ScoreProfile":
        return ScoreProfile(
            min(self.low, other.low),
            max(self.high, other.high),
            self.are_integers and other.are_integers,
            self.log_moments + other.log_moments,
        )


def check_prediction_is_rate(
    profile: ScoreProfile, layout: ColumnLayout, column_names: Collection[str]
) -> None:
    """Raise InputError if the prediction is proportional to exposure, and so already a total.

    `column_names` are those of the file. They identify the output of `predict`.
    """
    assert layout.prediction is not None
    name = layout.prediction.name
    if layout.exposure and name == "prediction" and _PREDICT_COLUMNS.issubset(column_names):
        raise InputError(
            "In the output of fairlab predict, 'prediction' is a total, and with --exposure "
            "(exposure) it must be per unit of exposure. Pass --prediction rate."
        )
    (exposure_scatter, cross_scatter), (_, score_scatter) = profile.log_moments.scatter
    row_count = profile.log_moments.rows
    if row_count < 3 or exposure_scatter <= 0:
        return
    elasticity = cross_scatter / exposure_scatter
    residual_scatter = max(score_scatter - elasticity * cross_scatter, 0.0)
    error = np.sqrt(residual_scatter / (row_count - 2) / exposure_scatter)
    if elasticity < max(_MIN_ELASTICITY_OF_TOTAL, _MIN_ELASTICITY_T_STATISTIC * error):
        return
    raise InputError(
        f"The prediction {name!r} grows in proportion to the exposure {layout.exposure!r} "
        f"(elasticity {elasticity:.2f}), so it looks like a total. With --exposure (exposure) it "
        "must be per unit of exposure, like an annual premium. Leave out --exposure, or add "
        f'{{"header": "{name}", "divide": "{layout.exposure}"}} to headers_operation.'
    )


def add_mean_ratio(
    comparison: GroupComparison, mean: RatioSums, settings: AuditSettings
) -> GroupComparison:
    """Add each group's mean score over that of the reference."""
    is_suppressed = comparison.estimates["smd"].is_suppressed
    estimate = _compare_ratios(mean, comparison.reference, is_suppressed, settings)
    return replace(comparison, estimates=comparison.estimates | {"mean_ratio": estimate})


def add_actual_to_expected(
    comparison: GroupComparison, sums: RatioSums, person_count: Floats, settings: AuditSettings
) -> GroupComparison:
    """Add each group's total target over its total prediction, and that over the reference's."""
    is_suppressed = comparison.is_suppressed | is_below_min_support(person_count)
    critical_value = compute_critical_value(settings.confidence, sums.degrees_of_freedom)
    limits = compute_log_interval(sums.value, sums.variance, critical_value)
    is_contrast_suppressed = comparison.estimates["smd"].is_suppressed | is_suppressed
    is_contrast_suppressed |= is_suppressed[comparison.reference]
    estimates = {
        "actual_to_expected": Estimate(sums.value, *limits, is_suppressed),
        "relative_actual_to_expected": _compare_ratios(
            sums, comparison.reference, is_contrast_suppressed, settings
        ),
    }
    return replace(
        comparison,
        estimates=comparison.estimates | estimates,
        totals=comparison.totals | {"actual": sums.numerator, "expected": sums.denominator},
    )


def _compare_ratios(
    sums: RatioSums, reference: int, is_suppressed: Mask, settings: AuditSettings
) -> Estimate:
    """Divide by the reference's value. The interval is on the log scale, with Welch's t."""
    ratio = divide_or_nan(sums.value, sums.value[reference])
    relative_variance = divide_or_nan(sums.variance, sums.value**2)
    log_variance = relative_variance + relative_variance[reference]
    terms = relative_variance**2 / sums.degrees_of_freedom
    degrees_of_freedom = divide_or_nan(log_variance**2, terms + terms[reference])
    degrees_of_freedom[reference] = np.nan
    critical_value = compute_critical_value(settings.confidence, degrees_of_freedom)
    limits = compute_log_interval(ratio, log_variance * ratio**2, critical_value)
    return Estimate(ratio, *limits, is_suppressed)
