"""The facts about a classifier run that its finding, notes, tables and plots share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairlab.classifier.options import is_selected_ambiguous
from fairlab.classifier.signs import SignConstraints
from fairlab.classifier.sweep import ClassifierExperiment, RunResult
from fairlab.reporting.numbers import format_metric

MIN_IMPROVEMENT = 0.001
"""A model beats a trivial one only by at least this, the precision of the figures shown."""


@dataclass(frozen=True)
class ReportSummary:
    """Describes the model selected on the training rows, regardless of its test metrics."""

    experiment: ClassifierExperiment
    runs: Sequence[RunResult]
    tables: dict[str, pd.DataFrame]
    protected_inputs: Sequence[str]

    @property
    def selected_method(self) -> str:
        return self.runs[0].selection.selected_method

    @property
    def trivial_method(self) -> str:
        """The method that uses no input and meets the operating point."""
        return "random" if self.experiment.ranking.operating_point.has_fixed_rate else "constant"

    @property
    def split_name(self) -> str:
        """The split that the metrics are computed on."""
        return "test" if self.experiment.plan.spec.test_size else "training"

    @property
    def selected_class(self) -> str:
        """The decision that selection rates count, as `target = label`."""
        groups = self.experiment.groups
        is_positive_selected = self.experiment.ranking.operating_point.is_positive_selected
        return f"{groups.target} = {groups.classes[is_positive_selected]}"

    @property
    def is_selected_ambiguous(self) -> bool:
        target = self.experiment.table.layout.target
        assert target is not None
        return is_selected_ambiguous(self.experiment.plan.spec, target)

    @cached_property
    def method_metrics(self) -> dict[Any, Any]:
        return self.tables["summary"].set_index("method").to_dict("index")

    @cached_property
    def measures(self) -> list[int]:
        return np.flatnonzero(self.experiment.ranking.criterion.is_enabled).tolist() or [0, 1]

    @cached_property
    def is_limit_met(self) -> list[bool]:
        """For each run, whether the selected model meets the limit and beats the trivial one."""
        ranking = self.experiment.ranking
        is_met = []
        for run in self.runs:
            selected = run.train.methods[run.selection.selected_method].counts
            trivial = run.train.methods[self.trivial_method].counts
            gain = ranking.criterion.compute_error(trivial) - ranking.criterion.compute_error(
                selected
            )
            is_met.append(bool(ranking.meets_limit(selected) and gain >= MIN_IMPROVEMENT))
        return is_met

    @property
    def has_model(self) -> bool:
        """Whether a model is saved. With a limit, it must meet that limit."""
        return not self.experiment.ranking.has_limit or self.is_limit_met[0]

    @cached_property
    def reversed_inputs(self) -> list[str]:
        """The numeric inputs whose sign in the saved model is opposite to the baseline's."""
        preprocessing = self.runs[0].preprocessing
        rules = self.runs[0].selection.rules
        if not self.has_model or "baseline" not in rules:
            return []
        signs = SignConstraints.from_baseline(
            rules["baseline"].log_odds, preprocessing.list_numeric_columns()
        )
        is_reversed = signs.find_reversals(rules[self.selected_method].log_odds)
        inputs = zip(
            preprocessing.pooling.layout.terms, preprocessing.list_input_columns(), strict=True
        )
        return [term.name for term, columns in inputs if is_reversed[columns].any()]


def format_limits(row: Any, name: str) -> str:
    """Format the interval of the metric `name` in a table's `row`."""
    return f"{format_metric(row[f'{name}_low'])} to {format_metric(row[f'{name}_high'])}"
