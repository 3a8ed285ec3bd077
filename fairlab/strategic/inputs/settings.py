"""Validate the strategic settings, and build the market assumptions from them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from math import ceil, floor, inf, isfinite

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError, format_count, format_list
from fairlab.core.rows import ColumnLayout, EncodedRows, InputTerm
from fairlab.spec.types import ManipulationSpec, StrategicSpec
from fairlab.strategic.game.market import CategoricalInput, MarketAssumptions, NumericInput
from fairlab.strategic.game.population import CustomerPopulation

# Outside this range of standardised costs, rounding error dominates the quotes.
_MIN_RELATIVE_COST = 1e-9
_MAX_RELATIVE_COST = 1e20


def validate_settings(spec: StrategicSpec) -> None:
    """Raise InputError for settings that are invalid for any dataset."""
    if errors := list(_find_setting_errors(spec)):
        raise InputError(*errors)


def validate_log_link_settings(spec: StrategicSpec) -> None:
    """Raise InputError for settings whose best response under a log link is not computed."""
    errors = []
    if spec.prize == "high":
        errors.append(
            "prize: 'high' has no best response under a log link, where the score grows faster "
            "than the cost of misreporting. Use --prize low, or a linear model (--family gaussian)."
        )
    if spec.cost == "euclidean":
        errors.append(
            "cost: 'euclidean' is not supported under a log link. Use --cost squared, or a linear "
            "model (--family gaussian)."
        )
    rules = {name: rule for name, rule in spec.manipulation.items() if not rule.verified}
    if names := [name for name, rule in rules.items() if rule.integer]:
        errors.append(
            f"manipulation: integer has no closed-form best response under a log link. Remove it "
            f"from {format_list(names)}, or use a linear model (--family gaussian)."
        )
    if errors:
        raise InputError(*errors)


def has_value_constraints(rule: ManipulationSpec) -> bool:
    """Return whether `rule` sets min, max or integer, which are checked against every row."""
    return rule.min is not None or rule.max is not None or rule.integer


def resolve_rules(
    spec: StrategicSpec,
    layout: ColumnLayout,
    blocks: Sequence[EncodedRows],
    binary_terms: Collection[int] = (),
) -> dict[int, ManipulationSpec]:
    """Return `spec.manipulation` keyed by term index. Raise InputError if `blocks` violate it."""
    rules: dict[int, ManipulationSpec] = {}
    errors: list[str] = []
    for name, rule in spec.manipulation.items():
        try:
            index = layout.get_term_index(name, "manipulation")
        except InputError as error:
            errors += error.problems
            continue
        term = layout.terms[index]
        if index in rules:
            errors.append(f"manipulation: {term.name!r} is listed twice. Merge the two entries.")
        if index in binary_terms:  # a step from 1 to 0 costs k under either cost function
            rule = replace(rule, cost=None, switch_cost=rule.switch_cost or rule.cost)
        rules[index] = rule
        errors += _find_type_errors(term, rule)
        if blocks and term.levels is None:
            values = np.concatenate([rows.inputs[index] for rows in blocks])
            errors += _find_constraint_violations(term.name, rule, values)
    if errors:
        raise InputError(*errors)
    return rules


def build_market(
    spec: StrategicSpec,
    rules: dict[int, ManipulationSpec],
    train: CustomerPopulation,
    quote_std: float | None = None,
) -> MarketAssumptions:
    """Assign a misreporting cost to every input that is not verified.

    By default a step of one standard deviation costs `cost_scale` standard deviations of the
    target, or `quote_std` if given. An explicit `cost`, `unit_cost` or `switch_cost` is not scaled.
    """
    is_euclidean = spec.cost == "euclidean"
    sign = 1.0 if spec.prize == "low" else -1.0
    numeric_inputs = []
    categorical_inputs = []
    target_std = quote_std or _compute_sample_std(train, train.column_count) or 1.0
    for index, (term, span) in enumerate(zip(train.layout.terms, train.layout.spans, strict=True)):
        if (rule := rules.get(index, ManipulationSpec())).verified:
            continue
        if term.levels is None:
            input_std = _compute_sample_std(train, span.start, term.has_missing) or 1.0
            reference_cost = target_std / input_std ** (1 if is_euclidean else 2)
            cost = rule.cost or spec.unit_cost or spec.cost_scale * reference_cost
            _check_cost_range(term.name, cost, reference_cost)
            lower, upper = _get_bounds(rule)
            if lower < upper:
                numeric_inputs.append(
                    NumericInput(
                        term_index=index,
                        column=span.start,
                        cost=cost,
                        has_missing=term.has_missing,
                        lower=lower,
                        upper=upper,
                        is_integer=rule.integer,
                    )
                )
        elif rule.switch_cost is not None:
            _check_cost_range(term.name, rule.switch_cost, target_std)
            columns = _sort_levels_by_mean_target(train, span, sign)
            categorical_inputs.append(CategoricalInput(index, columns, rule.switch_cost))
    return MarketAssumptions(
        tuple(numeric_inputs), tuple(categorical_inputs), is_euclidean, spec.share, sign
    )


def _compute_sample_std(
    population: CustomerPopulation, column: int, has_missing: bool = False
) -> float:
    """Return the standard deviation of the known values in `column`, with divisor n − 1.

    Sampling weights, and frequency weights whose mean is below 1, are normalised to mean 1.
    """
    moments = population.moments
    known_weight = (
        moments.weight * (1 - moments.mean[column + 1]) if has_missing else moments.weight
    )
    max_unit_weight = 1.0 if population.layout.weight_type == "frequency" else inf
    divisor = known_weight - min(max_unit_weight, moments.weight / moments.rows)
    if population.std[column] == 0 or divisor <= 0:
        return 0.0
    return float(np.sqrt(moments.scatter[column, column] / divisor))


def _check_cost_range(name: str, cost: float, reference_cost: float) -> None:
    if not _MIN_RELATIVE_COST <= cost / reference_cost <= _MAX_RELATIVE_COST:
        remedy = (
            "Raise it, or drop the input"
            if cost < reference_cost
            else "Lower it, or verify the input"
        )
        raise InputError(
            f"The cost of misreporting {name!r} is {cost:.3g}, outside the supported range of "
            f"{_MIN_RELATIVE_COST:g} to {_MAX_RELATIVE_COST:g} times its default at cost_scale 1 "
            f"({reference_cost:.3g}). {remedy}."
        )


def _sort_levels_by_mean_target(
    train: CustomerPopulation, span: slice, sign: float
) -> tuple[int, ...]:
    """Return the columns in `span` by signed mean target, an order independent of the labels."""
    shares = train.statistics.mean[span]
    mean_excess = np.full(len(shares), inf)
    np.divide(
        sign * train.statistics.covariance[span, -1], shares, out=mean_excess, where=shares > 0
    )
    return tuple((span.start + np.argsort(mean_excess, kind="stable")).tolist())


def _get_bounds(rule: ManipulationSpec) -> tuple[float, float]:
    lower = -inf if rule.min is None else rule.min
    upper = inf if rule.max is None else rule.max
    return (
        ceil(lower) if rule.integer and isfinite(lower) else lower,
        floor(upper) if rule.integer and isfinite(upper) else upper,
    )


def _find_setting_errors(spec: StrategicSpec) -> Iterator[str]:
    if spec.cost not in ("squared", "euclidean"):
        yield f"cost is {spec.cost!r}. Choose 'squared' or 'euclidean'."
    if spec.prize not in ("low", "high"):
        yield f"prize is {spec.prize!r}. Choose 'low' or 'high': the quote that customers prefer."
    if not 0 <= spec.share <= 1:
        yield f"share is {spec.share:g}. Give the fraction of customers who misreport, from 0 to 1."
    for key, value in (("cost_scale", spec.cost_scale), ("unit_cost", spec.unit_cost)):
        if value is not None and not 0 < value < inf:
            yield f"{key} is {value:g}. Give a positive, finite number."
    if spec.unit_cost is not None and spec.cost_scale != 1:
        yield (
            f"unit_cost ({spec.unit_cost:g}) and cost_scale ({spec.cost_scale:g}) both set the "
            "default cost. Keep one."
        )
    for name, rule in spec.manipulation.items():
        for key, value in (("cost", rule.cost), ("switch_cost", rule.switch_cost)):
            if value is not None and not 0 < value < inf:
                yield (
                    f"manipulation: the {key} of {name!r} is {value:g}. Give a positive number, "
                    'or set "verified": true if it cannot be misreported.'
                )
        lower, upper = _get_bounds(rule)
        if not lower <= upper:
            yield (
                f"manipulation: {name!r} has min {rule.min} and max {rule.max}, which is an empty "
                "range. Put min below max."
            )


def _find_type_errors(term: InputTerm, rule: ManipulationSpec) -> Iterator[str]:
    if term.levels is not None and (rule.cost is not None or has_value_constraints(rule)):
        yield (
            f"manipulation: {term.name!r} is categorical, so cost, min, max and integer do not "
            "apply. Give it a switch_cost, or map its levels to numbers and list it under numeric."
        )
    if term.levels is None and rule.switch_cost is not None:
        yield (
            f"manipulation: {term.name!r} is numeric, so switch_cost does not apply. Give it a "
            "cost, or list it under categorical."
        )


def _find_constraint_violations(name: str, rule: ManipulationSpec, values: Floats) -> Iterator[str]:
    if rule.min is not None and (below := values[values < rule.min]).size:
        yield (
            f"manipulation: {name!r} has min {rule.min:g}, but is below that in "
            f"{format_count(below.size, 'row')}, down to {below.min():.15g}. Lower min, or drop "
            "those rows."
        )
    if rule.max is not None and (above := values[values > rule.max]).size:
        yield (
            f"manipulation: {name!r} has max {rule.max:g}, but is above that in "
            f"{format_count(above.size, 'row')}, up to {above.max():.15g}. Raise max, or drop "
            "those rows."
        )
    if rule.integer and (fractional := values[values > np.floor(values)]).size:
        yield (
            f"manipulation: {name!r} is marked integer, but has a fractional value in "
            f"{format_count(fractional.size, 'row')}, such as {fractional[0]:.15g}. Remove "
            "integer, or round the column."
        )
