"""The accuracy and the proxy verdict of finished models, from the dataset's own rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.rows import EncodedRows
from fairlab.data.dataset import Dataset
from fairlab.models.linear import LinearModel
from fairlab.proxy_analysis.analysis import analyze_model
from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.proxy_analysis.row_statistics import RowStatistics
from fairlab.proxy_search.results import CLEARED_VERDICTS, CaseResult, Verdict
from fairlab.repair.scale import ScoreScale
from fairlab.spec.types import Spec
from fairlab.stats.holdout import HoldoutSplit
from fairlab.stats.weights import compute_exposure_weights


@dataclass(frozen=True)
class ModelAssessment:
    """`inputs` are those that `fairlab proxy --model` would search."""

    model: LinearModel
    inputs: ProxyInputs
    verdict: Verdict
    cases: Sequence[CaseResult]
    deviances: Floats
    """On the training rows, then on the test rows."""

    @property
    def is_cleared(self) -> bool:
        return self.verdict in CLEARED_VERDICTS

    @property
    def worst_case(self) -> CaseResult | None:
        """The most severe case among the groups whose figures may be shown."""
        suppressed = self.inputs.suppressed_attributes
        shown = (case for case in self.cases if case.attribute not in suppressed)
        return min(shown, key=lambda case: case.rank, default=None)


@dataclass(frozen=True)
class LossMeasure:
    """Measures deviance by split. `given` supplies the target of rows that have none."""

    scale: ScoreScale
    holdout: HoldoutSplit
    given: LinearModel | None

    def sum_deviances(self, rows: EncodedRows, model: LinearModel) -> Floats:
        if rows.y is not None:
            target = rows.divide_by_exposure().y
        else:
            assert self.given is not None
            target = compute_scores(self.given, rows)
        assert target is not None
        scores = self.scale.offset + self.scale.slope * compute_scores(model, rows)
        deviances = compute_exposure_weights(rows) * self.scale.family.compute_deviance(
            target, scores
        )
        return np.asarray(np.bincount(self.holdout.find_test_rows(rows), deviances, 2), float)


def compute_scores(model: LinearModel, rows: EncodedRows) -> Floats:
    """Return the score of each row, with the intercept."""
    design = model.build_design(rows)
    return design.compute_scores(model.coefficients, model.fills) + model.intercept


def assess_models(
    spec: Spec, dataset: Dataset, measure: LossMeasure, models: Sequence[LinearModel]
) -> list[ModelAssessment]:
    """Read the rows once, then run the exact search on each of `models`."""
    with np.errstate(over="ignore", invalid="ignore"):
        results = dataset.map_reduce(partial(_collect_statistics, measure, models))
    assessments = []
    for model, (statistics, deviances) in zip(models, results, strict=True):
        inputs = _build_inputs(spec, dataset, model, statistics)
        review = analyze_model(spec, None, inputs)
        cases = review.search_result.cases
        assessments.append(ModelAssessment(model, inputs, review.verdict, cases, deviances))
    return assessments


def _collect_statistics(
    measure: LossMeasure, models: Sequence[LinearModel], rows: EncodedRows
) -> tuple[tuple[RowStatistics, Floats], ...]:
    return tuple(
        (RowStatistics.from_rows(model.encode_terms(rows)), measure.sum_deviances(rows, model))
        for model in models
    )


def _build_inputs(
    spec: Spec, dataset: Dataset, model: LinearModel, statistics: RowStatistics
) -> ProxyInputs:
    layout = model.get_term_layout(dataset.layout)
    coefficients = model.get_coefficients(layout, statistics.moments.fill_values)
    return ProxyInputs.from_statistics(spec.proxy, layout, statistics, coefficients)
