"""A model and its attributes, reduced to what the searches and the report need."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.core.errors import InputError
from fairlab.core.rows import ColumnLayout
from fairlab.data.dataset import Dataset
from fairlab.data.preprocessing.operations import find_source_columns
from fairlab.glm.links import Link
from fairlab.models.additive import AdditiveModel, TermKind, get_family_link, get_link
from fairlab.models.saved import SavedModel
from fairlab.proxy_analysis.attributes import ProtectedAttribute, list_attributes
from fairlab.proxy_analysis.default_model import DefaultFit, fit_default_model
from fairlab.proxy_analysis.row_statistics import RowStatistics
from fairlab.proxy_analysis.term_rows import TermRows
from fairlab.proxy_search.problem import SearchProblem
from fairlab.proxy_search.results import CaseResult
from fairlab.proxy_search.terms import TermCovariance
from fairlab.spec.types import ProxySpec, Spec
from fairlab.stats.support import MIN_SUPPORT


@dataclass(frozen=True)
class InputContribution:
    """One input of a component, with its shares of the component's variance and covariance."""

    feature: str
    alpha: float
    covariance_share: float
    variance_share: float


@dataclass(frozen=True)
class ProxyInputs:
    """The score is `intercept + rows.compute_scores(coefficients, fill_values)`.

    `layout` has one input for each term of the model. `fit` is set for fairlab's own fit, and
    `model` for a model that the user gave.
    """

    spec: ProxySpec
    layout: ColumnLayout
    attributes: list[ProtectedAttribute]
    statistics: RowStatistics
    coefficients: Floats
    exempt: Mask
    intercept: float = 0.0
    link: Link = Link.IDENTITY
    fit: DefaultFit | None = None
    model: AdditiveModel | None = None
    rows: TermRows | None = None

    @staticmethod
    def from_statistics(
        spec: ProxySpec, layout: ColumnLayout, statistics: RowStatistics, coefficients: Floats
    ) -> "ProxyInputs":
        """Return the inputs for a linear model, with a coefficient per column of `layout`."""
        attributes = list_attributes(layout)
        exempt = np.zeros(len(layout.terms), bool)
        exempt[[layout.get_term_index(name, "exempt") for name in spec.exempt]] = True
        _validate_variances(statistics.moments.covariance, layout, attributes)
        return ProxyInputs(spec, layout, attributes, statistics, coefficients, exempt)

    @staticmethod
    def from_dataset(spec: Spec, dataset: Dataset, model: AdditiveModel | None) -> "ProxyInputs":
        """Read the table, and fit the default model unless `model` is given."""
        link = get_family_link(spec) if model is None else get_link(model, spec)
        rows = TermRows(dataset, model)
        with np.errstate(over="ignore", invalid="ignore"):
            if link is Link.IDENTITY:
                statistics = rows.map_reduce(RowStatistics.from_rows)
            else:
                statistics, rows = rows.map_reduce_and_cache(RowStatistics.from_rows)
        layout = rows.layout
        zeros = np.zeros(len(layout.columns))
        inputs = ProxyInputs.from_statistics(spec.proxy, layout, statistics, zeros)
        inputs = replace(inputs, link=link, model=model, rows=rows)
        if model is None:
            fit = fit_default_model(spec, rows, statistics)
            inputs = replace(
                inputs, coefficients=fit.coefficients, intercept=fit.intercept, fit=fit
            )
        else:
            coefficients = model.get_coefficients(layout, statistics.moments.fill_values)
            inputs = replace(inputs, coefficients=coefficients, intercept=model.intercept)
        # A repair may have no other model without a proxy. Otherwise a constant is an input error.
        is_repaired = isinstance(model, SavedModel) and model.task == "repair"
        if not (inputs.terms.score_std or is_repaired):
            raise _build_constant_score_error(is_fitted=model is None)
        return inputs

    @property
    def term_kind(self) -> TermKind:
        return TermKind.LINEAR if self.model is None else self.model.info.term_kind

    @property
    def features(self) -> list[str]:
        return [term.name for term in self.layout.terms]

    @cached_property
    def relative_coefficients(self) -> Floats:
        """`coefficients`, with each input's levels measured from its most frequent level."""
        coefficients = self.coefficients.copy()
        for term, span in zip(self.layout.terms, self.layout.spans, strict=True):
            if term.levels is not None:  # equal coefficients then make a term of exactly 0
                base_level = self.statistics.moments.mean[span].argmax()
                coefficients[span] -= coefficients[span][base_level]
        return coefficients

    @cached_property
    def terms(self) -> TermCovariance:
        return TermCovariance.from_joint_covariance(
            self.statistics.moments.covariance,
            len(self.attributes),
            self.relative_coefficients,
            self.layout.spans,
        )

    @property
    def design_covariance(self) -> Floats:
        """The covariance of the design columns."""
        column_count = len(self.layout.columns)
        return self.statistics.moments.covariance[:column_count, :column_count]

    @property
    def attribute_covariances(self) -> Floats:
        """Cov(X, Z) / sd(Z), of shape (attributes, design columns)."""
        covariance = self.statistics.moments.covariance
        start = -len(self.attributes)
        std = np.sqrt(np.diag(covariance)[start:])
        return np.asarray(covariance[start:, : len(self.layout.columns)] / std[:, None])

    @property
    def attribute_means(self) -> Floats:
        """Each attribute's weighted mean, which for a group is its share."""
        return self.statistics.moments.mean[-len(self.attributes) :]

    @cached_property
    def reliabilities(self) -> Floats:
        """R = Var b / (mean b · (1 − mean b)) for a probability b, and 1 for other attributes.

        A squared correlation `a` with b is an association of R·a to a / R with the true group.
        """
        moments = self.statistics.moments
        variances = np.diag(moments.scatter)[-len(self.attributes) :] / moments.weight
        ratios = np.ones(len(self.attributes))
        for index, share in enumerate(self.attribute_means):
            if self.attributes[index].is_probability:
                ratios[index] = variances[index] / (share * (1 - share))
        return np.where(ratios > 1 - 1e-9, 1.0, ratios)

    @cached_property
    def suppressed_attributes(self) -> frozenset[int]:
        """The groups that have, or whose complement has, under `MIN_SUPPORT` people."""
        suppressed = set()
        for index, attribute in enumerate(self.attributes):
            labels = self.layout.protected[attribute.column].labels
            if labels is None:
                continue
            sizes = self.statistics.group_sizes[attribute.column]
            size = sizes[labels.index(attribute.group)]
            if round(min(size, sizes.sum() - size)) < MIN_SUPPORT:
                suppressed.add(index)
        return frozenset(suppressed)

    @cached_property
    def suppressed_columns(self) -> Mask:
        """The design columns whose coefficient rests on under `MIN_SUPPORT` rows."""
        counts = self.statistics.row_counts.copy()
        for term, span in zip(self.layout.terms, self.layout.spans, strict=True):
            if term.levels is None:  # only the rows that differ from the mode determine a slope
                mode_count = self.statistics.value_counts[term.name].counts.max(initial=0)
                if mode_count < counts[span.start]:
                    counts[span.start] -= mode_count
        return counts < MIN_SUPPORT

    @cached_property
    def protected_inputs(self) -> list[str]:
        """The protected columns that a varying term of the model is computed from."""
        names = self.get_names(self.terms.active)
        if self.model is not None:
            term_inputs = self.model.term_inputs
            names = [name for term in names for name in term_inputs.get(term, (term,))]
        operations = self.rows.dataset.roles.spec.operations if self.rows else ()
        used_columns = find_source_columns(names, operations)
        sources = (find_source_columns([item.name], operations) for item in self.layout.protected)
        return sorted({name for columns in sources if columns <= used_columns for name in columns})

    def bound_association(self, attribute: int, association: float) -> tuple[float, float]:
        """Return the range of associations with the true group for one with its probability."""
        reliability = float(self.reliabilities[attribute])
        return association * reliability, min(association / reliability, 1.0)

    def get_names(self, mask: Mask) -> list[str]:
        return [self.layout.terms[index].name for index in np.flatnonzero(mask)]

    def compute_model_association(self, attribute: int) -> float:
        alpha = np.ones(len(self.exempt))
        return SearchProblem(
            self.terms.gram, self.terms.protected_covariances[attribute]
        ).compute_association(alpha)

    def measure_single_inputs(self, attribute: int) -> tuple[Floats, Floats]:
        """Return each term's own correlation with the attribute, and its influence."""
        influence = np.where(self.terms.active, np.diag(self.terms.gram), 0.0)
        std = np.sqrt(np.where(self.terms.active, influence, np.inf))
        return np.clip(self.terms.protected_covariances[attribute] / std, -1.0, 1.0), influence

    def list_contributions(
        self, case: CaseResult, max_count: int | None = None
    ) -> list[InputContribution]:
        """Return the inputs of the component of `case`, by descending share of its covariance.

        Beyond `max_count` inputs, the smallest are merged into a last one, whose alpha is NaN.
        """
        alpha = case.reported_component.alpha
        covariances = alpha * self.terms.protected_covariances[case.attribute]
        variances = alpha * (self.terms.gram @ alpha)
        contributions = [
            InputContribution(
                feature=self.layout.terms[index].name,
                alpha=float(alpha[index]),
                covariance_share=float(covariances[index] / covariances.sum()),
                variance_share=float(variances[index] / variances.sum()),
            )
            for index in np.flatnonzero(alpha > 0)
        ]
        contributions.sort(key=lambda item: -round(item.covariance_share, 9))
        if max_count is None or len(contributions) <= max_count:
            return contributions
        by_magnitude = sorted(contributions, key=lambda item: -abs(item.covariance_share))
        merged = by_magnitude[max_count - 1 :]
        remainder = InputContribution(
            feature=f"({len(merged):,} others)",
            alpha=np.nan,
            covariance_share=sum(item.covariance_share for item in merged),
            variance_share=sum(item.variance_share for item in merged),
        )
        kept = by_magnitude[: max_count - 1]
        return [*(item for item in contributions if item in kept), remainder]


def _build_constant_score_error(*, is_fitted: bool) -> InputError:
    cause = (
        "No input predicts the target. Choose other inputs with --features, or another target "
        "with --target (tag)."
        if is_fitted
        else "Its coefficients are 0 or cancel, or its inputs are constant. Check the model and "
        "the filters."
    )
    return InputError(
        f"The model gives every row the same score, so no part of it has influence. {cause}"
    )


def _validate_variances(
    covariance: Floats, layout: ColumnLayout, attributes: list[ProtectedAttribute]
) -> None:
    target = [layout.target.name] if layout.target else []
    names = [*layout.columns, *target, *(attribute.protected for attribute in attributes)]
    variances = np.diag(covariance)
    if not np.isfinite(variances).all():
        name = names[int(np.isfinite(variances).argmin())]
        raise InputError(f"{name!r} holds numbers too large to square. Divide it by a constant.")
    for attribute, variance in zip(attributes, variances[-len(attributes) :], strict=True):
        if not variance > 0:
            raise InputError(
                f"The protected column {attribute.protected!r} does not vary in the rows used. "
                "Check the filters and the sample weights."
            )
