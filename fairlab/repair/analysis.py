"""Repair a model, prove the result, and measure what the repair cost."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError
from fairlab.core.parallel import ExecutionContext
from fairlab.models.saved import SavedModel
from fairlab.proxy_search.results import CLEARED_VERDICTS
from fairlab.repair.assessment import LossMeasure, ModelAssessment, assess_models
from fairlab.repair.bootstrap import BootstrapResult, run_bootstrap
from fairlab.repair.candidates import CandidateBuilder, ModelName
from fairlab.repair.certificate_file import (
    build_certificate_document,
    certify_model,
    has_rare_term,
)
from fairlab.repair.confirmation import confirm_cleared_fit
from fairlab.repair.constraints import apply_margin
from fairlab.repair.frontier import FrontierPoint, compute_frontier
from fairlab.repair.groups import GroupImpact, measure_group_impacts
from fairlab.repair.solver import RepairProblem, SubsetModel
from fairlab.repair.training import TrainingData
from fairlab.reporting.result_files import encode_json
from fairlab.spec.types import RepairSpec
from fairlab.stats.support import MIN_SUPPORT

_STEP_COUNT = 5
_NEARLY_CONSTANT_SHARE = 0.1
"""A model is nearly constant if it explains under this share of what the plain fit explains,
on the training rows or on the test rows."""


@dataclass(frozen=True, kw_only=True)
class RepairAnalysis:
    """Everything that the report states."""

    settings: RepairSpec
    training: TrainingData
    assessments: Mapping[ModelName, ModelAssessment]
    """It lacks the discrimination-free price if that has no finite fit."""
    saved_name: ModelName
    saved_model: SavedModel
    is_unchanged: bool
    """Whether the original has no proxy, and so is the repaired model."""
    is_borderline: bool
    """Whether the fit to the training rows is cleared, but a fit to all rows is not."""
    is_nearly_constant: bool
    subset: SubsetModel | None
    stated_problem: RepairProblem
    lowered_problem: RepairProblem
    is_certified: bool
    """Whether the saved model has a checked certificate."""
    certificate_document: Mapping[str, Any] | None
    bootstrap: BootstrapResult | None
    frontier: Sequence[FrontierPoint]
    groups: Sequence[GroupImpact]

    @property
    def original(self) -> ModelAssessment:
        return self.assessments[ModelName.ORIGINAL]

    @property
    def saved(self) -> ModelAssessment:
        return self.assessments[self.saved_name]

    @property
    def saved_index(self) -> int:
        return list(self.assessments).index(self.saved_name)

    @property
    def has_target(self) -> bool:
        return self.training.design.layout.target is not None

    @property
    def reported_split(self) -> int:
        """1 for the test rows, or 0 for the training rows if no test accuracy is defined."""
        return int(not np.isnan(self.training.null_deviances[1]))

    @property
    def selected_point(self) -> FrontierPoint:
        return next(point for point in self.frontier if point.is_selected)

    def get_explained_shares(self, name: ModelName) -> Floats:
        """Return the deviance explained on the training rows, the test rows, and all rows."""
        return self.training.compute_explained_shares(self.assessments[name].deviances)


def analyze_repair(builder: CandidateBuilder, context: ExecutionContext) -> RepairAnalysis:
    """Raise InputError, in place of saving a proxy-free model that fails either proof."""
    spec = builder.spec
    dataset = builder.dataset
    training = builder.training
    design = training.design
    measure = LossMeasure(training.scale, training.holdout, design.given)
    context.progress(0, _STEP_COUNT)
    original_model = _reload_model(builder.build_original())
    (original,) = assess_models(spec, dataset, measure, [original_model.linear])
    if original.inputs.terms.score_std == 0:
        cause = "Check its coefficients and the filters."
        if design.given is None:
            cause = f"No input both varies in {MIN_SUPPORT} training rows and predicts the target."
        raise InputError(
            f"The model gives every row the same score, so there is nothing to repair. {cause}"
        )
    is_unchanged = bool(
        original.is_cleared and not design.removed_terms and certify_model(original.inputs)
    )

    is_borderline = False
    if is_unchanged and design.given is None:
        is_borderline = confirm_cleared_fit(spec, dataset) not in CLEARED_VERDICTS

    context.progress(1, _STEP_COUNT)
    is_exempt = dict(zip(original.model.term_inputs, original.inputs.exempt, strict=True))
    problem = builder.build_problem(np.array([is_exempt[name] for name in design.term_spans]))
    lowered = apply_margin(problem, training.inputs, spec.repair.margin)
    objective = training.objective
    loss, _ = objective.expand_loss(builder.fitted_model)
    solution = loss.coefficients
    subset = None
    candidates = {}
    if not is_unchanged:
        result = objective.solve_repair(lowered, builder.fitted_model, spec.seed)
        solution = result.coefficients
        subset = result.best_subset
        assert subset is not None
        candidates[ModelName.DROPPED_INPUTS] = objective.complete_model(subset.coefficients)
        candidates[ModelName.REPAIRED] = objective.complete_model(solution)

    context.progress(2, _STEP_COUNT)
    is_proxy_free = spec.repair.method == "proxy-free"
    saved_name = ModelName.REPAIRED if is_proxy_free else ModelName.DISCRIMINATION_FREE
    try:
        candidates[ModelName.DISCRIMINATION_FREE] = training.fit_discrimination_free_model()
    except InputError:  # the protected columns separate the target
        if not is_proxy_free:
            raise
    models = {name: _reload_model(builder.build_model(item)) for name, item in candidates.items()}
    results = assess_models(spec, dataset, measure, [model.linear for model in models.values()])
    assessed = dict(zip(models, results, strict=True))
    assessments = {
        name: assessed.get(name, original)
        for name in ModelName
        if name in assessed or name is not ModelName.DISCRIMINATION_FREE
    }
    saved = assessments[saved_name]
    saved_model = models.get(saved_name, original_model)
    certificate = certify_model(saved.inputs) if saved.is_cleared else None
    if is_proxy_free and certificate is None:
        failed_proof = "The certificate" if saved.is_cleared else "The exact search"
        raise InputError(
            f"{failed_proof} did not confirm the repaired model (verdict: {saved.verdict}), so no "
            "model was saved. Raise --time-limit or --margin."
        )
    document = None
    if certificate is not None and not has_rare_term(saved.inputs):
        checksum = hashlib.sha256(encode_json(saved_model.to_json())).hexdigest()
        document = build_certificate_document(saved.inputs, certificate, checksum)

    context.progress(3, _STEP_COUNT)
    bootstrap = run_bootstrap(
        dataset.map_reduce, saved.model.compute_terms, saved.inputs, spec.seed
    )
    context.progress(4, _STEP_COUNT)
    shares = training.compute_explained_shares(assessments[ModelName.REPAIRED].deviances)
    fitted_deviances = training.compute_split_deviances(builder.fitted_model[None])[0]
    fitted_shares = training.compute_explained_shares(fitted_deviances)
    is_poor = (shares < _NEARLY_CONSTANT_SHARE * fitted_shares) & (fitted_shares > 0)
    frontier = compute_frontier(training, problem, spec.repair.margin, loss, solution, shares)
    groups = measure_group_impacts(
        dataset,
        original.inputs,
        tuple(assessment.model for assessment in assessments.values()),
        list(assessments).index(saved_name),
        training.scale.link,
    )
    context.progress(_STEP_COUNT, _STEP_COUNT)
    return RepairAnalysis(
        settings=spec.repair,
        training=training,
        assessments=assessments,
        saved_name=saved_name,
        saved_model=saved_model,
        is_unchanged=is_unchanged,
        is_borderline=is_borderline,
        is_nearly_constant=not is_unchanged and bool(is_poor.any()),
        subset=subset,
        stated_problem=problem,
        lowered_problem=lowered,
        is_certified=certificate is not None,
        certificate_document=document,
        bootstrap=bootstrap,
        frontier=frontier,
        groups=groups,
    )


def _reload_model(model: SavedModel) -> SavedModel:
    """Return `model` as it is read from its file, so that the proofs apply to that file."""
    return SavedModel.from_json(json.loads(encode_json(model.to_json())))
