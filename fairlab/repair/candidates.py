"""The models that a repair compares: the original, the repaired, and two alternatives."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.core.errors import InputError
from fairlab.data.dataset import Dataset
from fairlab.glm.links import Link
from fairlab.models.additive import AdditiveModel
from fairlab.models.saved import SavedModel
from fairlab.repair.constraints import build_design_problem
from fairlab.repair.design import convert_linear_model
from fairlab.repair.objective import calibrate_intercepts, compute_prediction_moments
from fairlab.repair.reference_levels import ReferenceLevels
from fairlab.repair.solver import RepairProblem
from fairlab.repair.sources import map_source
from fairlab.repair.training import TrainingData
from fairlab.spec.types import Spec

_SAVED_OPTION_KEYS = (
    "protected",
    "group_probabilities",
    "epsilon",
    "delta",
    "exempt",
    "exempt_tolerance",
    "margin",
    "keep_signs",
    "test_size",
    "seed",
)


class ModelName(StrEnum):
    """The values of `model` in the result tables, in their order there."""

    ORIGINAL = "original"
    DROPPED_INPUTS = "dropped_inputs"
    DISCRIMINATION_FREE = "discrimination_free"
    REPAIRED = "repaired"


@dataclass(frozen=True)
class CandidateBuilder:
    """Turns design coefficients into saved models, in the conventions of the original."""

    spec: Spec
    dataset: Dataset
    training: TrainingData
    source: AdditiveModel | None
    """The user's model, as it was loaded."""

    @cached_property
    def given_coefficients(self) -> Floats | None:
        design = self.training.design
        return None if design.given is None else design.project_given_coefficients()

    @cached_property
    def references(self) -> ReferenceLevels:
        """A level whose coefficient is 0 in the user's model stays the reference."""
        layout = self.training.design.layout
        shares = self.training.inputs.statistics.moments.mean[: len(layout.columns)]
        given = self.given_coefficients
        is_preferred = np.zeros(len(shares), bool) if given is None else given == 0
        return ReferenceLevels.from_shares(layout, shares, is_preferred)

    @cached_property
    def fitted_model(self) -> Floats:
        """The unconstrained fit, on the scale of the loss."""
        return self.references.rebase_model(self.training.fit_model())

    def build_original(self) -> SavedModel:
        given = self.training.design.given
        if given is None:
            return self.build_model(self.fitted_model)
        if isinstance(self.source, SavedModel):
            return self.source
        link = self.training.scale.link
        return self._add_metadata(convert_linear_model(self.dataset, given, link))

    def build_problem(self, exempt: Mask) -> RepairProblem:
        """Return the constraints at the stated thresholds. `exempt` is a mask of the terms."""
        training = self.training
        spans = list(training.design.term_spans.values())
        is_fixed = training.design.constant_columns
        if not self.spec.repair.keep_signs:
            return build_design_problem(training.inputs, spans, exempt, is_fixed)
        coefficients = self.fitted_model[:-1]
        if self.given_coefficients is not None:
            coefficients = self.given_coefficients * training.scale.slope
        problem = build_design_problem(
            training.inputs, spans, exempt, is_fixed | self.references.mask
        )
        for name, span in training.design.term_spans.items():
            if problem.has_collinear_columns(span):
                raise InputError(
                    f"--keep-signs: the columns of the term {name!r} are collinear, so their signs "
                    "are not determined. Remove one of them from the model."
                )
        return replace(problem, signs=self.references.compute_signs(coefficients))

    def build_model(self, model: Floats) -> SavedModel:
        """Return `model`, whose coefficients are on the scale of the loss, as a saved model."""
        training = self.training
        scale = training.scale
        if self.dataset.layout.target is None and scale.link is not Link.IDENTITY:
            model = calibrate_intercepts(
                training.source, scale.link, model[None], training.fill_values, self._original_mean
            )[0]
        model = self.references.rebase_model(scale.to_model_units(model), self.given_coefficients)
        saved = training.design.build_model(self.dataset, model, training.fill_values, scale.link)
        products = model[:-1] * training.inputs.statistics.moments.mean[: training.target_index]
        term_means = np.array(
            [products[span].sum() for span in training.design.term_spans.values()]
        )
        return self._add_metadata(replace(saved, reference_terms=term_means))

    @cached_property
    def _original_mean(self) -> float:
        """The mean prediction of the user's model."""
        given = self.training.design.given
        assert given is not None
        source = map_source(self.dataset.map_reduce, given.build_design)
        model = np.append(given.coefficients, given.intercept)
        means, _ = compute_prediction_moments(
            source, self.training.scale.link, model[None], given.fills
        )
        return float(means[0])

    def _add_metadata(self, model: SavedModel) -> SavedModel:
        options = self.spec.options
        training = {
            **model.training,
            "rows_fitted": self.training.split_moments[0].rows,
            **{key: options[key] for key in _SAVED_OPTION_KEYS if key in options},
        }
        model = replace(model, method=self.spec.repair.method, training=training)
        if self.training.scale.is_points:  # the family describes the calibration, not the points
            model = replace(model, family=None, tweedie_power=None)
        source = self.source
        if isinstance(source, SavedModel) and self.dataset.layout.target in (None, source.target):
            model = replace(model, target=source.target)
            if source.threshold is not None and model.coefficients.any():  # it still decides
                model = replace(model, task=source.task, threshold=source.threshold)
        return model
