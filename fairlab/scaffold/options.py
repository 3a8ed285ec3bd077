"""Generate a first option file for a table, and report each role that was guessed."""

import re
from collections.abc import Mapping, Sequence
from statistics import median_low
from typing import Any

from fairlab.core.errors import InputError, format_list
from fairlab.data.parsing.column_types import MAX_CODE_COUNT
from fairlab.data.parsing.resolver import ColumnResolver
from fairlab.scaffold.description import ColumnDescription, TableDescription

_COLUMN_KEYS = (
    "tag",
    "prediction",
    "sample_weight",
    "exposure",
    "protected",
    "drop",
    "data_headers",
)
_PROTECTED = re.compile(r"(?i)(?<![a-z])(sex|gender|race|ethnic|religio|disab|marital|national)")
_PREDICTION = re.compile(r"(?i)predict|decision|score|approv|select")


def build_starting_options(
    given: Mapping[str, Any], description: TableDescription
) -> tuple[dict[str, Any], list[str]]:
    """Return `given` completed with defaults, and a sentence on each choice."""
    builder = _OptionsBuilder(dict(given), description)
    task = given["task"]
    if task == "audit":
        builder.choose_prediction()
    else:
        builder.choose_target()
    if task != "strategic":
        builder.choose_protected()
    if task != "audit":
        builder.choose_inputs()
    return builder.options, builder.choices


def _rank_protected_candidate(column: ColumnDescription) -> tuple[bool, bool, int]:
    sparse = column.profile.missing * 4 > column.profile.rows
    return sparse, not _PROTECTED.search(column.name), len(column.levels)


class _OptionsBuilder:
    def __init__(self, options: dict[str, Any], description: TableDescription) -> None:
        self.options = options
        self.choices: list[str] = []
        self.columns = {column.name: column for column in description.columns}
        resolver = ColumnResolver(self.columns, description.source)
        self.assigned_names: set[str] = set()
        self.binned_names = {
            resolver.resolve_name(operation["header"], "--bins")
            for operation in options.get("headers_operation", ())
        }
        for key in _COLUMN_KEYS:
            if isinstance(options.get(key), str):
                options[key] = resolver.resolve_name(options[key], key)
                self.assigned_names.add(options[key])
            elif key in options:
                options[key] = list(resolver.resolve_names(options[key], key))
                self.assigned_names.update(options[key])
        resolver.raise_errors()

    def choose_target(self) -> None:
        task = self.options["task"]
        candidates = [
            column
            for column in self._list_available_columns()
            if column.profile.numeric or task != "strategic"
        ]
        column = self._assign_role("tag", "--target", candidates[::-1])
        quantity = column.profile.numeric and task != "classifier"
        if (
            len(column.levels) == 2
            or quantity
            or column.name in self.binned_names
            or "positive" in self.options
        ):
            return
        if column.profile.numeric:
            self._split_at_median(column)
        elif column.levels:
            self._choose_most_frequent("positive", column)

    def choose_prediction(self) -> None:
        available = self._list_available_columns()[::-1]
        named = [column for column in available if _PREDICTION.search(column.name)]
        column = self._assign_role("prediction", "--prediction", named or available)
        if not column.profile.numeric and len(column.levels) > 2:
            self._choose_most_frequent("selected", column)

    def choose_protected(self) -> None:
        if "protected" not in self.options:
            groups = [
                column
                for column in self._list_available_columns()
                if 2 <= len(column.levels) <= MAX_CODE_COUNT
            ]
            groups.sort(key=_rank_protected_candidate)
            self.options["protected"] = [self._assign_role("protected", "--protected", groups).name]
        for column in map(self.columns.__getitem__, self.options["protected"]):
            quantity = column.profile.numeric and not 0 < len(column.levels) <= MAX_CODE_COUNT
            if (
                quantity
                and column.name not in self.binned_names
                and self.options["task"] not in ("proxy", "repair")
            ):
                self._split_at_median(column)

    def choose_inputs(self) -> None:
        if "data_headers" not in self.options:
            self.options["data_headers"] = [
                column.name for column in self._list_available_columns()
            ]
            excluded_names = [
                column.name
                for column in self.columns.values()
                if column.exclusion_reason and column.name not in self.assigned_names
            ]
            if excluded_names:
                self.choices.append(
                    f"Not inputs, for the reasons in brackets: {format_list(excluded_names)}."
                )
        if not self.options["data_headers"]:
            raise InputError("No column is left to be an input. List some with --features.")

    def _list_available_columns(self) -> list[ColumnDescription]:
        return [
            column
            for column in self.columns.values()
            if not column.exclusion_reason and column.name not in self.assigned_names
        ]

    def _assign_role(
        self, key: str, flag: str, candidates: Sequence[ColumnDescription]
    ) -> ColumnDescription:
        if key not in self.options:
            if not candidates:
                raise InputError(f"No column suits the role of {key}. Name one with {flag}.")
            self.options[key] = candidates[0].name
            self.assigned_names.add(candidates[0].name)
            self.choices.append(f"{key} is {candidates[0].name!r}, a guess. {flag} names another.")
        return self.columns[self.options[key]]

    def _split_at_median(self, column: ColumnDescription) -> None:
        threshold = median_low(
            [n for n in column.profile.head if n > column.profile.low] or [column.profile.high]
        )
        self.options.setdefault("headers_operation", []).append(
            {"header": column.name, "at_least": threshold}
        )
        self.choices.append(
            f"{column.name!r} has many values, so it is cut in two at {threshold:g}."
        )

    def _choose_most_frequent(self, key: str, column: ColumnDescription) -> None:
        self.options[key] = max(column.levels, key=lambda level: level.rows).label
        self.choices.append(f"{key} is {self.options[key]!r}, the commonest {column.name!r}.")
