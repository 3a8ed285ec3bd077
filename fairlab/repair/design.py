"""The design columns that a repair refits, and the way from their coefficients to `model.json`."""

from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.core.errors import InputError, format_list
from fairlab.core.rows import ColumnLayout, EncodedRows, normalize_name
from fairlab.data.dataset import Dataset
from fairlab.data.preprocessing.operations import find_source_columns
from fairlab.glm.links import Link
from fairlab.models.linear import LinearModel
from fairlab.models.saved import SavedModel
from fairlab.stats.holdout import HoldoutSplit
from fairlab.stats.support import Pooling, Support


@dataclass(frozen=True)
class RepairDesign:
    """The dataset's inputs or the features of the user's model, with rare levels pooled."""

    pooling: Pooling
    given: LinearModel | None
    """The user's model."""
    retained: LinearModel | None
    """`given`, without the terms that read a protected column."""

    @staticmethod
    def from_dataset(
        dataset: Dataset, given: LinearModel | None, holdout: HoldoutSplit
    ) -> "RepairDesign":
        """Count the training rows behind each coefficient, in one pass."""
        spec = dataset.roles.spec
        attributes = (*spec.protected, *spec.group_probabilities)
        binnings = [step for step in spec.operations if step.verb == "bins"]
        protected = set(
            map(normalize_name, (*attributes, *find_source_columns(attributes, binnings)))
        )

        def is_protected(name: str) -> bool:
            sources = (name, *find_source_columns([name], spec.operations))
            return not protected.isdisjoint(map(normalize_name, sources))

        retained = given
        if given is not None:
            retained = reduce(LinearModel.without_input, filter(is_protected, given.inputs), given)
            if not retained.features:
                raise InputError(
                    "Every term of the model reads a protected column, so no input is left."
                )
        row_count, support = dataset.map_reduce(partial(_count_support, retained, holdout))
        names = [term.name for term in dataset.layout.terms]
        if given is None and (derived := list(filter(is_protected, names))):
            raise InputError(
                f"A repaired model needs no protected value, but {format_list(derived)} is "
                "protected, or computed from a protected column. Leave it out of the inputs."
            )
        if row_count < 2:
            raise InputError(
                f"--test-size {holdout.share:g} leaves {row_count} of {dataset.rows_used:,} rows "
                "for training. Lower it."
            )
        return RepairDesign(support.plan_pooling(), given, retained)

    @property
    def layout(self) -> ColumnLayout:
        return self.pooling.layout

    @cached_property
    def term_spans(self) -> dict[str, slice]:
        """The design columns of each term, by its name."""
        spans = self.layout.spans
        if self.retained is None:
            return {term.name: span for term, span in zip(self.layout.terms, spans, strict=True)}
        pairs = zip(self.retained.term_inputs, self.retained.term_features, strict=True)
        return {name: slice(spans[i[0]].start, spans[i[-1]].stop) for name, i in pairs}

    @property
    def removed_terms(self) -> list[str]:
        """The terms of the user's model that read a protected column."""
        names = self.given.term_inputs if self.given else ()
        return [name for name in names if name not in self.term_spans]

    @property
    def constant_columns(self) -> Mask:
        mask = np.zeros(len(self.layout.columns), bool)
        mask[[self.layout.spans[index].start for index in self.pooling.constants]] = True
        return mask

    def encode_rows(self, rows: EncodedRows) -> EncodedRows:
        """Return the design rows. Without a target, the user's model's score takes its role."""
        if self.given is None or self.retained is None:
            return self.pooling.apply(rows)
        design = self.pooling.apply(self.retained.build_design(rows))
        if rows.y is not None:
            return design
        scores = self.given.compute_terms(rows).sum(axis=0) + self.given.intercept
        return replace(design.divide_by_exposure(), y=scores)

    def project_given_coefficients(self) -> Floats:
        """Return the user's coefficients by design column. A pool has the mean of its levels'."""
        assert self.retained is not None
        source = self.retained.design_layout
        parts = []
        for index, term in enumerate(self.layout.terms):
            values = self.retained.coefficients[source.spans[index]]
            if (codes := self.pooling.level_codes.get(index)) is not None:
                by_level = dict(zip(source.terms[index].levels or (), values, strict=True))
                means = np.bincount(codes, values) / np.bincount(codes)
                values = np.array(list(map(by_level.get, term.levels or (), means)))
            parts.append(values[: len(term.columns)])
        return np.concatenate(parts)

    def build_model(
        self, dataset: Dataset, model: Floats, fill_values: Floats, link: Link
    ) -> SavedModel:
        """Return `model`, design coefficients and an intercept, as a model that scores raw rows."""
        if self.retained is None:
            saved = SavedModel.from_dataset(
                dataset,
                task="repair",
                method="",
                coefficients=model[:-1],
                intercept=model[-1],
                fills=fill_values,
                link=link,
                training={},
            )
            return saved.with_pooling(self.pooling)
        parts = [model[span] for span in self.layout.spans]
        fills = fill_values.copy()
        for index, codes in self.pooling.level_codes.items():
            parts[index] = parts[index][codes]
        for index, fill_value in self.pooling.fill_values.items():
            parts[index] = np.append(parts[index], 0.0)
            fills[index] = fill_value
        linear = replace(
            self.retained, coefficients=np.concatenate(parts), intercept=model[-1], fills=fills
        )
        return convert_linear_model(dataset, linear, link)


def convert_linear_model(dataset: Dataset, linear: LinearModel, link: Link) -> SavedModel:
    """Return `linear` with the preparation of the columns of `dataset` that it reads."""
    return SavedModel.from_dataset(
        dataset,
        task="repair",
        method="",
        coefficients=linear.coefficients,
        intercept=linear.intercept,
        fills=linear.fills,
        features=linear.features,
        link=link,
        favors_high_scores=linear.info.favors_high_scores,
        training={},
    )


def _count_support(
    retained: LinearModel | None, holdout: HoldoutSplit, rows: EncodedRows
) -> tuple[int, Support]:
    rows = holdout.select_training_rows(rows)
    return len(rows), Support.from_rows(rows if retained is None else retained.build_design(rows))
