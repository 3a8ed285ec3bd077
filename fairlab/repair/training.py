"""The design rows of a repair: their statistics, the unconstrained fits, and the loss."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError
from fairlab.core.parallel import ExecutionContext
from fairlab.core.rows import EncodedRows, InputTerm
from fairlab.data.dataset import Dataset
from fairlab.glm.deviance import compute_deviances
from fairlab.glm.families import TargetCounts
from fairlab.glm.fit import GlmFit, fit_glm
from fairlab.glm.links import Link
from fairlab.glm.source import RowSource
from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.proxy_analysis.row_statistics import RowStatistics, compute_moments
from fairlab.repair.design import RepairDesign
from fairlab.repair.objective import (
    DevianceObjective,
    LeastSquaresObjective,
    calibrate_intercepts,
)
from fairlab.repair.scale import ScoreScale
from fairlab.repair.sources import map_source, open_iterated_source
from fairlab.spec.types import Spec
from fairlab.stats.holdout import HoldoutSplit
from fairlab.stats.moments import Moments


@dataclass(frozen=True)
class TrainingData:
    """A model is an array: a coefficient per design column, then the intercept."""

    design: RepairDesign
    scale: ScoreScale
    holdout: HoldoutSplit
    inputs: ProxyInputs
    """Of all the design rows, since the constraints use no target."""
    split_moments: tuple[Moments, Moments]
    """Of the training rows, and of the test rows, of which there may be none."""
    source: RowSource
    """All the design rows. Least squares with the identity link does not read it."""

    @staticmethod
    def from_dataset(
        spec: Spec,
        dataset: Dataset,
        context: ExecutionContext,
        design: RepairDesign,
        scale: ScoreScale,
        holdout: HoldoutSplit,
    ) -> "TrainingData":
        with np.errstate(over="ignore", invalid="ignore"):
            statistics, target_counts, *splits = dataset.map_reduce(
                partial(_collect_statistics, design, holdout)
            )
        layout = design.layout
        zeros = np.zeros(len(layout.columns))
        settings = replace(spec.proxy, exempt=())
        inputs = ProxyInputs.from_statistics(settings, layout, statistics, zeros)
        if layout.target is not None:
            scale.family.validate_target(target_counts, layout.target.name)
            if not splits[0].covariance[len(zeros), len(zeros)] > 0:
                raise InputError(
                    f"The target {layout.target.name!r} is constant in all {splits[0].rows:,} "
                    "training rows. Lower --test-size, or name another target with --target."
                )
        train, test = (item.with_fill_values(statistics.moments.fill_values) for item in splits)
        rows: RowSource = dataset.map_reduce
        if scale.family.link is not Link.IDENTITY:
            rows = open_iterated_source(dataset, context)
        source = map_source(rows, design.encode_rows)
        return TrainingData(design, scale, holdout, inputs, (train, test), source)

    @property
    def fill_values(self) -> Floats:
        return self.inputs.statistics.moments.fill_values

    @property
    def target_index(self) -> int:
        return len(self.design.layout.columns)

    @cached_property
    def training_source(self) -> RowSource:
        return map_source(self.source, self.holdout.select_training_rows)

    @cached_property
    def objective(self) -> LeastSquaresObjective | DevianceObjective:
        if self.scale.family.link is Link.IDENTITY:
            layout = self.design.layout
            return LeastSquaresObjective(
                self.split_moments[0], layout, self.design.constant_columns
            )
        return DevianceObjective(
            self.training_source, self.scale.family, self.fill_values, self.inputs.design_covariance
        )

    @cached_property
    def glm_fit(self) -> GlmFit | None:
        if isinstance(self.objective, LeastSquaresObjective):
            return None
        return fit_glm(self.training_source, self.scale.family)

    def fit_model(self) -> Floats:
        """Return the unconstrained fit to the training rows."""
        if isinstance(self.objective, LeastSquaresObjective):
            return self.objective.fit_model()
        assert self.glm_fit is not None
        return self._convert_fit(self.glm_fit)

    def fit_discrimination_free_model(self) -> Floats:
        """Fit with the protected columns, drop their terms, and restore the target's total.

        Under the identity and log links, that equals averaging the prediction over the protected
        attribute's distribution and rescaling. Under the logit, it averages the log odds.
        """
        if isinstance(self.objective, LeastSquaresObjective):
            return self.objective.fit_model(with_attributes=True)
        source = map_source(self.training_source, _append_protected_inputs)
        model = self._convert_fit(fit_glm(source, self.scale.family))
        target_mean = self.split_moments[0].mean[self.target_index]
        link = self.scale.family.link
        return np.asarray(
            calibrate_intercepts(
                self.training_source, link, model[None], self.fill_values, target_mean
            )[0]
        )

    def compute_split_deviances(self, models: Floats) -> Floats:
        """Return the deviance of each of `models`, on the training rows and on the test rows."""
        if isinstance(self.objective, LeastSquaresObjective):
            return np.column_stack(
                [self._sum_squared_errors(moments, models) for moments in self.split_moments]
            )
        train, total = (
            compute_deviances(source, self.scale.family, models, self.fill_values)
            for source in (self.training_source, self.source)
        )
        return np.column_stack([train, total - train])

    @cached_property
    def null_deviances(self) -> Floats:
        """About their own mean: of the training rows, the test rows, and all. NaN if it is 0."""
        index = self.target_index
        splits = (*self.split_moments, self.inputs.statistics.moments)
        is_varying = np.array([moments.scatter[index, index] > 0 for moments in splits])
        means = np.array([moments.mean[index] for moments in splits])
        models = np.zeros((len(splits), index + 1))
        models[:, -1] = self.scale.family.link.compute_score(np.where(is_varying, means, means[0]))
        deviances = self.compute_split_deviances(models)
        return np.where(is_varying, [deviances[0, 0], deviances[1, 1], deviances[2].sum()], np.nan)

    def compute_explained_shares(self, deviances: Floats) -> Floats:
        """Return the deviance explained on the training rows, the test rows, and all rows."""
        return np.asarray(1 - np.append(deviances, deviances.sum()) / self.null_deviances)

    def _sum_squared_errors(self, moments: Moments, models: Floats) -> Floats:
        size = self.target_index + 1
        residuals = np.column_stack([models[:, :-1], -np.ones(len(models))])
        biases = residuals @ moments.mean[:size] + models[:, -1]
        scatter = (residuals @ moments.scatter[:size, :size] * residuals).sum(axis=1)
        return np.asarray(scatter + moments.weight * biases**2)

    def _convert_fit(self, fit: GlmFit) -> Floats:
        """Return the design's part of `fit`, with coefficients that apply with `fill_values`."""
        layout = self.design.layout
        coefficients = fit.coefficients[: self.target_index] * ~self.design.constant_columns
        for index, (term, span) in enumerate(zip(layout.terms, layout.spans, strict=True)):
            if term.has_missing:
                change = fit.fill_values[index] - self.fill_values[index]
                coefficients[span.start + 1] += coefficients[span.start] * change
        return np.append(coefficients, fit.intercept)


def _collect_statistics(
    design: RepairDesign, holdout: HoldoutSplit, rows: EncodedRows
) -> tuple[RowStatistics, TargetCounts, Moments, Moments]:
    rows = design.encode_rows(rows)
    rates = rows.divide_by_exposure().y
    assert rates is not None
    train, test = map(compute_moments, holdout.split_rows(rows))
    return RowStatistics.from_rows(rows), TargetCounts.from_target(rates), train, test


def _append_protected_inputs(rows: EncodedRows) -> EncodedRows:
    terms = list(rows.layout.terms)
    inputs = list(rows.inputs)
    for variable, values in zip(rows.layout.protected, rows.protected, strict=True):
        if variable.is_probability:  # they sum to 1, so the first adds nothing
            terms += map(InputTerm, (variable.labels or ())[1:])
            inputs += list(values.T[1:])
        else:
            terms.append(InputTerm(variable.name, variable.labels))
            inputs.append(values)
    return replace(rows, layout=replace(rows.layout, terms=tuple(terms)), inputs=tuple(inputs))
