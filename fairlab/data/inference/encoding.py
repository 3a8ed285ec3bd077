"""Choose the layout from the columns' profiles, and put prepared columns into it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fairlab.core.arrays import Floats, Ints
from fairlab.core.errors import format_count, format_list, suggest_name
from fairlab.core.rows import MISSING_LEVEL, ColumnLayout, EncodedRows, InputTerm, RoleColumn
from fairlab.core.types import Cell
from fairlab.data.inference.outcomes import (
    find_level,
    get_label_polarity,
    infer_positive_level,
    infer_selected_level,
    is_adverse_name,
)
from fairlab.data.inference.probabilities import ProbabilityEncoding, ProbabilityTotals
from fairlab.data.inference.profile import MAX_LEVELS, ColumnLevel, ColumnProfile
from fairlab.data.inference.roles import ColumnRoles
from fairlab.data.parsing.cells import Column, LabelColumn
from fairlab.data.parsing.column_types import MAX_CODE_COUNT
from fairlab.data.parsing.notation import normalize_label
from fairlab.data.parsing.unknown_groups import is_unknown_group
from fairlab.data.preprocessing.operations import get_numbers
from fairlab.spec.requirements import AuxiliaryColumn, PredictionColumn, TargetType

MAX_DESIGN_COLUMNS = 5000
MISSING_CODE = -1
UNSEEN_CODE = -2
_AMOUNT_FAMILIES = ("poisson", "gamma", "tweedie")

LevelCodes = Mapping[str | float, int]
"""The index of each level, by its key. The key of a missing label is the empty string."""


@dataclass(frozen=True)
class TableEncoding:
    layout: ColumnLayout
    codings: Mapping[tuple[str, str], LevelCodes]
    """By role and column, for those that are coded."""
    problems: tuple[str, ...] = field(compare=False)
    """Why the layout cannot be used, if it cannot."""
    probabilities: ProbabilityEncoding | None = None

    def encode_rows(self, columns: Mapping[str, Column], row_index: Ints) -> EncodedRows:
        layout = self.layout

        def encode_values(role: str, name: str) -> Floats | Ints:
            coding = self.codings.get((role, name))
            return (
                get_numbers(columns[name])
                if coding is None
                else encode_levels(columns[name], coding)
            )

        def encode_outcome(role: str, variable: RoleColumn | None) -> Floats | None:
            if variable is None:
                return None
            encoded = np.asarray(encode_values(role, variable.name), float)
            if variable.labels is None:
                return encoded
            # Rows without a target remain only where the job does not require one.
            return np.where(encoded == MISSING_CODE, np.nan, encoded)

        if self.probabilities is None:
            protected = tuple(encode_values("protected", c.name) for c in layout.protected)
        else:
            protected = (self.probabilities.encode_rows(columns),)
        return EncodedRows(
            layout,
            row_index,
            tuple(encode_values("input", term.name) for term in layout.terms),
            encode_outcome("target", layout.target),
            protected,
            None if layout.weight is None else get_numbers(columns[layout.weight]),
            encode_outcome("prediction", layout.prediction),
            None if layout.exposure is None else get_numbers(columns[layout.exposure]),
            tuple(encode_values("auxiliary", column.name) for column in layout.auxiliary),
        )


def encode_levels(column: Column, coding: LevelCodes) -> Ints:
    """Return each row's code: `MISSING_CODE` or `UNSEEN_CODE` where `coding` has no level."""
    if isinstance(column, LabelColumn):
        keys = map(normalize_label, column.texts.to_pylist())
        lookup = [coding.get(key, UNSEEN_CODE if key else MISSING_CODE) for key in keys]
        return np.array(lookup, np.int32)[column.codes]
    numbers = sorted(key for key in coding if not isinstance(key, str))
    known = np.array([*numbers, np.nan])
    index = np.searchsorted(known, column.values).clip(max=len(numbers))
    codes: Ints = np.array(
        [*(coding[key] for key in numbers), coding.get("", MISSING_CODE)], np.int32
    )[index]
    codes[(known[index] != column.values) & ~column.find_missing()] = UNSEEN_CODE
    return codes


def choose_encoding(
    roles: ColumnRoles,
    inputs: Sequence[str],
    profiles: Mapping[str, ColumnProfile],
    probability_totals: ProbabilityTotals | None,
) -> TableEncoding:
    """Never raises, since the profiles may be those of a file's first block alone."""
    spec = roles.spec
    builder = _EncodingBuilder(roles, profiles)
    target = None if spec.tag is None else builder.encode_target(spec.tag)
    prediction = spec.columns.prediction
    protected = tuple(map(builder.encode_protected, spec.protected))
    probabilities = None
    if probability_totals is not None:
        probabilities = ProbabilityEncoding.infer(spec.group_probabilities, probability_totals)
        builder.problems += probabilities.find_problems(probability_totals)
        protected = (probabilities.attribute,)
    layout = ColumnLayout(
        tuple(map(builder.encode_term, inputs)),
        target,
        protected,
        None if prediction is None else builder.encode_prediction(prediction, target),
        spec.sample_weight,
        spec.weight_type,
        spec.exposure,
        tuple(map(builder.encode_auxiliary, spec.columns.auxiliary)),
    )
    if len(layout.columns) > MAX_DESIGN_COLUMNS:
        builder.problems.append(
            f"The inputs and their levels make {len(layout.columns):,} columns, and the limit is "
            f"{MAX_DESIGN_COLUMNS:,}. Leave some out with --drop."
        )
    return TableEncoding(layout, builder.codings, tuple(builder.problems), probabilities)


class _EncodingBuilder:
    """Encodes each column for its role, and collects the codings and the errors."""

    def __init__(self, roles: ColumnRoles, profiles: Mapping[str, ColumnProfile]) -> None:
        self.roles = roles
        self.spec = roles.spec
        self.profiles = profiles
        self.codings: dict[tuple[str, str], LevelCodes] = {}
        self.problems: list[str] = []

    def encode_term(self, name: str) -> InputTerm:
        profile = self.profiles[name]
        if profile.missing == profile.rows:
            self.problems.append(f"The input {name!r} is empty in every row used. Leave it out.")
        elif profile.missing and self.spec.missing == "error":
            self.problems.append(
                f"The input {name!r} is missing in {format_count(profile.missing, 'row')}, and "
                "missing is set to error. Supply the values, or set it to fill or drop."
            )
        if profile.numeric and name not in self.spec.categorical:
            return InputTerm(name, has_missing=profile.missing > 0)
        missing_level = [ColumnLevel(MISSING_LEVEL, "", profile.missing)] if profile.missing else []
        levels = [
            *self._require_levels(name, "Leave it out with --drop, or merge its levels."),
            *missing_level,
        ]
        return InputTerm(name, self._assign_codes(("input", name), levels))

    def encode_auxiliary(self, column: AuxiliaryColumn) -> RoleColumn:
        name = column.name
        if not column.is_categorical:
            return RoleColumn(name)
        levels = list(self._require_levels(name, f"Name another column with {column.key}."))
        if missing_count := self.profiles[name].missing:
            levels.append(ColumnLevel(MISSING_LEVEL, "", missing_count))
        return RoleColumn(name, self._assign_codes(("auxiliary", name), levels))

    def encode_protected(self, name: str) -> RoleColumn:
        profile = self.profiles[name]
        if profile.numeric and not profile.names and name not in self.spec.categorical:
            codes = [float(level.key) for level in profile.levels or ()]
            are_codes = len(codes) <= MAX_CODE_COUNT and all(map(float.is_integer, codes))
            quantity = name in self.spec.numeric or not codes or not are_codes
            if quantity and len(codes) not in (1, 2):
                if not self.spec.columns.allows_protected_quantity:
                    self.problems.append(
                        f"The protected column {name!r} holds quantities, from {profile.low:g} to "
                        f"{profile.high:g}, and this job compares groups. Cut it into groups with "
                        f"--bins {name}=EDGE,EDGE (a bins operation); if they are codes, pass "
                        "--categorical."
                    )
                return RoleColumn(name)
        levels = self._require_levels(name, "Choose a column of groups.")
        unknown = []
        # A remapped column is numeric: like --categorical, a remapping states the groups.
        if (
            self.spec.columns.keeps_unknown_groups
            and not profile.numeric
            and name not in self.spec.categorical
        ):
            unknown = [level for level in levels if is_unknown_group(level.label)]
        groups = [level for level in levels if level not in unknown]
        if unknown and len(groups) < 2:
            self.problems.append(
                f"The protected column {name!r} has fewer than two groups apart from "
                f"{format_list(level.label for level in unknown)}, which is read as unknown "
                f"group. To compare every label, pass --categorical {name} (categorical)."
            )
        elif len(groups) == 1:
            self.problems.append(
                f"The protected column {name!r} has one group only in the rows used: "
                f"{groups[0].label!r}. At least two are needed; check the filters and remappings."
            )
        key = ("protected", name)
        labels = self._assign_codes(key, groups)
        self.codings[key] = {**self.codings[key], **{level.key: MISSING_CODE for level in unknown}}
        return RoleColumn(name, labels)

    def encode_target(self, name: str) -> RoleColumn:
        profile = self.profiles[name]
        subject = f"The target {name!r}{' (the last column)' if self.roles.target_is_last else ''}"
        levels = profile.levels
        if profile.missing == profile.rows:
            self.problems.append(
                f"{subject} is missing in every row used. Name another with --target (tag)."
            )
            return RoleColumn(name)
        if levels is not None and len(levels) == 1:
            self.problems.append(
                f"{subject} has one class only in the rows used: {levels[0].label!r}. At least two "
                "values are needed; check the filters, or name another with --target (tag)."
            )
            return RoleColumn(name)
        if self.spec.columns.target_type is TargetType.QUANTITY:
            if not profile.numeric or self.spec.positive is not None:
                self.problems.append(
                    f"{subject} must be a quantity, with no positive value or bins."
                )
            return RoleColumn(name)
        is_binary = levels is not None and len(levels) == 2
        allows_quantity = self.spec.columns.target_type is TargetType.BINARY_OR_QUANTITY
        # Two distinct counts or amounts, such as 1 and 2 claims, must not be recoded as 0 and 1.
        is_amount = bool(self.spec.exposure) or self.spec.family in _AMOUNT_FAMILIES
        is_quantity = profile.numeric and (is_amount or not is_binary)
        if allows_quantity and is_quantity and self.spec.positive is None:
            return RoleColumn(name)
        key = ("target", name)
        flag = "--positive (positive)"
        if self.spec.positive is not None:
            return self._encode_named_levels(key, subject, (self.spec.positive,), flag)
        if not (levels and is_binary):
            return self._reject_nonbinary(name, subject, flag)
        return self._encode_binary(key, [infer_positive_level(levels)])

    def encode_prediction(self, column: PredictionColumn, target: RoleColumn | None) -> RoleColumn:
        name = column.name
        profile = self.profiles[name]
        levels = profile.levels or ()
        selected_values = column.selected
        subject = f"The prediction {name!r}"
        key = ("prediction", name)
        flag = "--selected (selected)"
        if column.requires_scores:
            if not profile.numeric or selected_values:
                self.problems.append(
                    f"{subject} must hold scores for a threshold to apply. Remove it."
                )
            return RoleColumn(name)
        if not selected_values and target is None and self.spec.positive is not None:
            selected_values = (self.spec.positive,)
        has_adverse_name = is_adverse_name(name, levels)
        if not selected_values and not has_adverse_name:
            selected_values = self._infer_selected_values(levels, target)
        if len(levels) == 1 and selected_values:
            return self._encode_constant_decision(key, levels[0], selected_values)
        if selected_values:
            return self._encode_named_levels(key, subject, selected_values, flag)
        if profile.numeric:
            are_integers = all(float(level.key).is_integer() for level in levels)
            if not are_integers or len(levels) not in (1, 2):
                return RoleColumn(name)
        if len(levels) not in (1, 2):
            return self._reject_nonbinary(name, subject, flag)
        if len(levels) == 1 and get_label_polarity(levels[0]) < 0 and not has_adverse_name:
            return self._encode_constant_decision(key, levels[0], ())
        self.problems.append(
            f"{subject} holds {format_list(level.label for level in levels)}, and the labels do "
            f"not say which decision counts as selected. Name it with {flag}."
        )
        return RoleColumn(name)

    def _infer_selected_values(
        self, levels: Sequence[ColumnLevel], target: RoleColumn | None
    ) -> tuple[str, ...]:
        """Return the selected decision's label if the labels or `positive` determine it."""
        if selected := infer_selected_level(levels):
            return (selected.label,)
        if not levels or target is None or target.labels is None:
            return ()
        # Decisions in the target's own labels predict it, so its positive label is selected.
        target_levels = self.profiles[target.name].levels or ()
        shares_labels = all(find_level(target_levels, level.label) for level in levels)
        is_determined = self.spec.positive is not None or infer_selected_level(target_levels)
        return (target.labels[1],) if shares_labels and is_determined else ()

    def _encode_constant_decision(
        self, key: tuple[str, str], level: ColumnLevel, selected_values: Sequence[Cell]
    ) -> RoleColumn:
        is_selected = any(find_level([level], value) for value in selected_values)
        self.codings[key] = {level.key: int(is_selected)}
        negation = f"not {level.label}"
        if is_selected:
            return RoleColumn(key[1], (negation, level.label))
        return RoleColumn(key[1], (level.label, " or ".join(map(str, selected_values)) or negation))

    def _encode_named_levels(
        self, key: tuple[str, str], subject: str, values: Sequence[Cell], flag: str
    ) -> RoleColumn:
        """Encode the levels that `values` name as 1. Every value must match a level."""
        levels = self.profiles[key[1]].levels or ()
        labels = [level.label for level in levels]
        positives = []
        for value in values:
            level = find_level(levels, value)
            if level is None:
                hint = (
                    suggest_name(str(value), labels)
                    if labels
                    else "It has too many distinct values."
                )
                self.problems.append(f"{subject} has no value {value!r} to match {flag}. {hint}")
                return RoleColumn(key[1])
            positives.append(level)
        return self._encode_binary(key, positives)

    def _encode_binary(self, key: tuple[str, str], positives: Sequence[ColumnLevel]) -> RoleColumn:
        levels = self.profiles[key[1]].levels or ()
        self.codings[key] = {level.key: int(level in positives) for level in levels}
        positive = " or ".join(level.label for level in levels if level in positives)
        negatives = [level.label for level in levels if level not in positives]
        negative = negatives[0] if len(negatives) == 1 else f"not {positive}"
        return RoleColumn(key[1], (negative, positive))

    def _reject_nonbinary(self, name: str, subject: str, flag: str) -> RoleColumn:
        labels = [level.label for level in self.profiles[name].levels or ()]
        found = f"{len(labels)} values ({format_list(labels, 5)})" if labels else "many values"
        self.problems.append(
            f"{subject} has {found} where two are needed. Name the positive one with {flag}, cut "
            f"a quantity in two with --bins {name}=EDGE (an at_least operation), or choose "
            "another column."
        )
        return RoleColumn(name)

    def _require_levels(self, name: str, remedy: str) -> tuple[ColumnLevel, ...]:
        levels = self.profiles[name].levels
        if levels is None:
            self.problems.append(
                f"{name!r} has more than the limit of {MAX_LEVELS:,} levels. {remedy}"
            )
        return levels or ()

    def _assign_codes(self, key: tuple[str, str], levels: Sequence[ColumnLevel]) -> tuple[str, ...]:
        self.codings[key] = {level.key: index for index, level in enumerate(levels)}
        return tuple(level.label for level in levels)
