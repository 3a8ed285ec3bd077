"""Regress the outcome on group and controls, and split each raw gap into its parts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial

import numpy as np

from fairlab.audit.breakdown import ComparedGroups
from fairlab.audit.comparison import AuditSettings, adjust_p_values
from fairlab.audit.controls.design import RegressionDesign, build_regression_layout
from fairlab.audit.controls.inference import GramInverse, compute_variances, sum_predicted_rates
from fairlab.audit.outcomes import BlockOutcomes
from fairlab.audit.source import AuditSource
from fairlab.core.arrays import Floats, Mask
from fairlab.core.errors import InputError, format_list
from fairlab.core.rows import ColumnLayout, EncodedRows
from fairlab.glm.deviance import compute_deviance_derivatives
from fairlab.glm.families import get_family
from fairlab.glm.fit import fit_glm
from fairlab.metrics import ratios
from fairlab.metrics.intervals import Interval
from fairlab.stats.moments import Moments
from fairlab.stats.weights import get_frequencies

_EXACT_FIT_TOLERANCE = 1e-12


class GapModel(StrEnum):
    LINEAR = "linear"
    LOG_LINEAR = "log-linear"
    LOGISTIC = "logistic"


@dataclass(frozen=True)
class AdjustedGaps:
    """Each group minus the reference: in rates, in the outcome's units, or in its logarithm.

    A gap that the data do not determine is NaN.
    """

    groups: ComparedGroups
    model: GapModel
    controls: tuple[str, ...]
    row_count: int
    raw_gap: Floats
    coefficient: Floats
    standard_error: Floats
    p_value: Floats
    p_adjusted: Floats
    gap: Floats
    limits: Interval
    explained: Floats
    """The part of `raw_gap` due to each control in the linear model, as (controls, groups)."""
    is_confounded: Mask
    """Whether the controls determine membership of the group."""
    is_separated: Mask
    """Whether the group has one decision throughout, so that its coefficient is infinite."""
    separated_levels: tuple[str, ...]
    collinear_controls: tuple[str, ...]
    is_exact_fit: bool


@dataclass(frozen=True)
class _GapRegression:
    """What both models share. `contrasts` is (groups, design columns + 1), the intercept last."""

    source: AuditSource
    design: RegressionDesign
    groups: ComparedGroups
    moments: Moments
    """Of the design columns before centring, then the outcome."""
    contrasts: Floats

    @property
    def first_group(self) -> int:
        return len(self.design.layout.columns) - len(self.groups.labels)


@dataclass(frozen=True)
class _GapFit:
    coefficient: Floats
    coefficient_variance: Floats
    gap: Floats
    gap_variance: Floats
    is_estimable: Mask
    is_separated: Mask
    """For each design column."""


def compute_adjusted_gaps(
    source: AuditSource,
    column: int,
    groups: ComparedGroups,
    read_outcomes: Callable[[EncodedRows], BlockOutcomes],
    settings: AuditSettings,
    log_outcome: bool,
) -> AdjustedGaps:
    """Fit the regression for the protected `column`, whose groups and reference are `groups`."""
    layout = build_regression_layout(source.layout, column)
    design = RegressionDesign(layout, column, read_outcomes, settings.has_decisions, log_outcome)
    moments, person_count = design.map_reduce(source, _sum_moments)
    comparison = groups.comparison
    group_count = len(groups.labels)
    contrasts = np.zeros((group_count, len(layout.columns) + 1))
    contrasts[:, -group_count - 1 : -1] = np.eye(group_count)
    contrasts[:, -group_count - 1 + comparison.reference] -= 1
    offsets = [
        moments.mean[span.start] if term.levels is None else 0.0
        for term, span in zip(layout.terms, layout.spans, strict=True)
    ]
    design = replace(design, offsets=np.array(offsets))
    regression = _GapRegression(source, design, groups, moments, contrasts)

    control_count = len(source.layout.terms)
    inverse = GramInverse.from_gram(moments.scatter[:-1, :-1])
    is_confounded = ~inverse.find_estimable(contrasts[:, :-1])
    if _is_every_gap_undefined(groups, is_confounded):
        raise _create_confounding_error(regression, control_count)
    coefficients = inverse.matrix @ moments.scatter[:-1, -1]
    outcome_scatter = moments.scatter[-1, -1]
    residual_scatter = outcome_scatter - coefficients @ moments.scatter[:-1, -1]
    is_exact_fit = bool(residual_scatter <= _EXACT_FIT_TOLERANCE * outcome_scatter)

    model = GapModel.LOG_LINEAR if log_outcome else GapModel.LINEAR
    if settings.has_decisions and not source.layout.protected[column].is_probability:
        model = GapModel.LOGISTIC
        fit = _fit_logistic(regression)
    else:
        residual_count = person_count - inverse.rank - 1
        if residual_count <= 0:
            raise InputError(
                f"--control (control): the regression has {inverse.rank + 1:,} coefficients and "
                f"only {person_count:,.0f} rows. List fewer controls, or merge their levels."
            )
        fit = _fit_linear(regression, coefficients, person_count / residual_count)
        if is_exact_fit:
            is_zero = fit.gap**2 <= _EXACT_FIT_TOLERANCE * outcome_scatter / moments.weight
            gap = np.where(is_zero, 0.0, fit.gap)
            zeros = np.zeros(group_count)
            fit = _GapFit(gap, zeros, gap, zeros, fit.is_estimable, fit.is_separated)

    is_separated = fit.is_separated[regression.first_group :]
    is_undefined = is_confounded | is_separated | ~fit.is_estimable
    if _is_every_gap_undefined(groups, is_undefined):
        raise InputError(
            f"--control (control): separation. Once the rows of "
            f"{format_list(np.array(layout.columns)[fit.is_separated].tolist())} are set aside, "
            "whose decisions are all the same, no group can be compared with the reference "
            f"{groups.labels[comparison.reference]!r}, so a logistic regression has no finite "
            "result. Leave out the control, merge its levels, or name another --reference."
        )
    coefficient, coefficient_variance, gap, gap_variance = (
        np.where(is_undefined, np.nan, values)
        for values in (fit.coefficient, fit.coefficient_variance, fit.gap, fit.gap_variance)
    )
    differences = _compute_mean_differences(regression)
    control_spans = layout.spans[:control_count]
    explained = np.array([differences[:, span] @ coefficients[span] for span in control_spans])
    p_values = ratios.compute_wald_p_value(coefficient, coefficient_variance)
    critical_value = ratios.compute_critical_value(settings.confidence)
    return AdjustedGaps(
        groups=groups,
        model=model,
        controls=tuple(term.name for term in layout.terms[:control_count]),
        row_count=moments.rows,
        raw_gap=differences[:, -1],
        coefficient=coefficient,
        standard_error=np.sqrt(coefficient_variance),
        p_value=p_values,
        p_adjusted=adjust_p_values(
            p_values, comparison.is_compared, comparison.is_reference_stated
        ),
        gap=gap,
        limits=ratios.compute_wald_interval(gap, gap_variance, critical_value),
        explained=np.where(is_undefined, np.nan, explained.reshape(control_count, group_count)),
        is_confounded=is_undefined & ~is_separated,
        is_separated=is_separated,
        separated_levels=tuple(
            layout.columns[index]
            for index in np.flatnonzero(fit.is_separated[: regression.first_group])
        ),
        collinear_controls=_find_collinear_controls(layout, control_count, moments, inverse),
        is_exact_fit=is_exact_fit and model is not GapModel.LOGISTIC,
    )


def _sum_moments(rows: EncodedRows) -> tuple[Moments, float]:
    """Return the moments of the design and the outcome, and the number of people."""
    person_count = get_frequencies(rows).sum()
    rows = rows.divide_by_exposure()
    assert rows.y is not None
    return Moments.from_rows(rows, [rows.y]), float(person_count)


def _fit_linear(regression: _GapRegression, coefficients: Floats, correction: float) -> _GapFit:
    """`coefficients` is the least-squares solution, and `correction` the HC1 factor."""
    layout = regression.design.layout
    means = regression.moments.mean.copy()
    means[
        [span.start for t, span in zip(layout.terms, layout.spans, strict=True) if not t.levels]
    ] = 0
    model = np.append(coefficients, means[-1] - means[:-1] @ coefficients)
    covariance, is_estimable = _compute_covariance(regression, regression.design, model, False)
    gap = regression.contrasts @ model
    variance = correction * compute_variances(regression.contrasts, covariance)
    return _GapFit(gap, variance, gap, variance, is_estimable, np.zeros(len(coefficients), bool))


def _fit_logistic(regression: _GapRegression) -> _GapFit:
    """The gap is the average marginal effect, to which the rows of a separated level add 0."""
    design = regression.design
    layout = design.layout
    assert layout.target is not None
    if regression.moments.scatter[-1, -1] <= 0:
        raise InputError(
            f"--control (control): every row has the same decision in {layout.target.name!r}, so "
            "there is no gap to adjust. Check the cutoff, or remove the controls."
        )
    try:
        fit = fit_glm(partial(design.map_reduce, regression.source), get_family("binomial"))
    except InputError as error:
        raise InputError(
            f"--control (control): the logistic regression of the decisions on "
            f"{regression.groups.name!r} and the controls has no result. Remove from --control "
            "any column that determines the decisions, such as the score that was cut.",
            *error.problems,
        ) from None
    model = np.append(fit.coefficients, fit.intercept)
    is_separated = np.isin(layout.columns, fit.separated_levels)
    covariance, is_estimable = _compute_covariance(
        regression, replace(design, is_dropped=is_separated), model, True
    )
    is_control = np.arange(len(is_separated)) < regression.first_group
    totals, gradients = replace(design, is_dropped=is_separated & is_control).map_reduce(
        regression.source, partial(sum_predicted_rates, model, len(regression.contrasts))
    )
    reference = regression.groups.comparison.reference
    total_weight = regression.moments.weight
    return _GapFit(
        coefficient=regression.contrasts @ model,
        coefficient_variance=compute_variances(regression.contrasts, covariance),
        gap=(totals - totals[reference]) / total_weight,
        gap_variance=compute_variances(
            (gradients - gradients[reference]) / total_weight, covariance
        ),
        is_estimable=is_estimable,
        is_separated=is_separated,
    )


def _compute_covariance(
    regression: _GapRegression, design: RegressionDesign, model: Floats, is_logistic: bool
) -> tuple[Floats, Mask]:
    """Return the HC0 covariance of `model`, and whether each group's contrast is estimable."""
    derivatives = compute_deviance_derivatives(
        partial(design.map_reduce, regression.source),
        get_family("binomial" if is_logistic else "gaussian"),
        model[:-1],
        float(model[-1]),
        np.zeros(len(design.layout.terms)),
        with_gradient_scatter=True,
    )
    assert derivatives.gradient_scatter is not None
    inverse = GramInverse.from_gram(derivatives.hessian)
    covariance = inverse.matrix @ derivatives.gradient_scatter @ inverse.matrix
    return covariance, inverse.find_estimable(regression.contrasts)


def _compute_mean_differences(regression: _GapRegression) -> Floats:
    """Return each group's mean minus the reference's, for the design columns and the outcome."""
    groups = slice(regression.first_group, -1)
    scatter = regression.moments.scatter
    inverse = GramInverse.from_gram(scatter[groups, groups])
    contrasts = regression.contrasts[:, groups]
    differences = contrasts @ inverse.matrix @ scatter[groups]
    return np.where(inverse.find_estimable(contrasts)[:, None], differences, np.nan)


def _is_every_gap_undefined(groups: ComparedGroups, is_undefined: Mask) -> bool:
    is_other = np.arange(len(is_undefined)) != groups.comparison.reference
    return bool(is_undefined[is_other & groups.comparison.is_compared].all())


def _create_confounding_error(regression: _GapRegression, control_count: int) -> InputError:
    """Name the controls that determine the group alone, or else all of them."""
    layout = regression.design.layout
    columns = np.arange(len(layout.columns))

    def determines_group(span: slice) -> bool:
        kept = np.append(columns[span], columns[regression.first_group :])
        inverse = GramInverse.from_gram(regression.moments.scatter[np.ix_(kept, kept)])
        is_estimable = inverse.find_estimable(regression.contrasts[:, kept])
        return _is_every_gap_undefined(regression.groups, ~is_estimable)

    if determines_group(slice(0)):
        return InputError(
            "group_probabilities: the probabilities vary too little between rows for a regression "
            "to tell the groups apart. Remove --control and --log-outcome."
        )
    controls = dict(zip(layout.terms[:control_count], layout.spans, strict=False))
    names = [term.name for term, span in controls.items() if determines_group(span)]
    subject = f"{format_list(names)} determines"
    if not names:
        subject = f"{format_list(term.name for term in controls)} together determine"
    return InputError(
        f"--control (control): {subject} the group in {regression.groups.name!r}. No rows with the "
        "same controls differ in group, so no gap remains to be measured. Leave out that control, "
        "or merge its levels."
    )


def _find_collinear_controls(
    layout: ColumnLayout, control_count: int, moments: Moments, inverse: GramInverse
) -> tuple[str, ...]:
    """Return the controls with more weight in the null space than their own columns give them."""
    leverages = (inverse.null_space**2).sum(axis=1)
    names = []
    for term, span in zip(layout.terms[:control_count], layout.spans, strict=False):
        own_rank = GramInverse.from_gram(moments.scatter[span, span]).rank
        if leverages[span].sum() > span.stop - span.start - own_rank + 1e-6:
            names.append(term.name)
    return tuple(names)
