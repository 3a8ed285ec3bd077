"""`model.json`: a linear model, with all that it needs to score raw rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fairlab import __version__
from fairlab.core.arrays import Floats
from fairlab.core.rows import MISSING_LEVEL, ColumnLayout, EncodedRows, InputTerm, RoleColumn
from fairlab.core.text import read_json
from fairlab.core.types import FamilyName
from fairlab.data.preprocessing.operations import find_required_operations, find_source_columns
from fairlab.glm.links import Link
from fairlab.models.additive import (
    RAISE_ROW_ERRORS,
    AdditiveModel,
    ModelInfo,
    RowErrorHandler,
    get_family_link,
)
from fairlab.models.features import Bins, Feature, Numeric, merge_inputs
from fairlab.models.input_entries import decode_entry, encode_entry
from fairlab.models.linear import LinearModel
from fairlab.models.preparation import adapt_spec_to_saved_model, check_units
from fairlab.spec.types import HeaderOperation, IntegerMapping, Spec
from fairlab.stats.support import OTHER_LEVEL, Pooling

if TYPE_CHECKING:
    from fairlab.data.dataset import Dataset

FORMAT_VERSION = 2
"""The highest version that this release reads. A model is written in the lowest that fits."""
MAX_MODEL_BYTES = 64 << 20

ModelTask = Literal["classifier", "proxy", "repair", "strategic"]


@dataclass(frozen=True)
class SavedModel(AdditiveModel):
    """A `LinearModel` on prepared columns. It predicts the inverse link of the score.

    A classifier predicts the positive label where that probability exceeds `threshold`.
    """

    task: ModelTask
    method: str
    terms: tuple[InputTerm, ...]
    coefficients: Floats
    """One for each design column, in the units of the prepared columns."""
    intercept: float
    fills: Floats
    target: RoleColumn
    threshold: float | None = None
    remaps: tuple[IntegerMapping, ...] = ()
    operations: tuple[HeaderOperation, ...] = ()
    missing_values: tuple[str, ...] | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    """The unit (a symbol or a word) of each raw column that had one in training."""
    decimal: str = "."
    """The training file's decimal mark."""
    training: Mapping[str, Any] = field(default_factory=dict)
    file_version: int | None = None
    """The format version of the file that the model was loaded from, if any."""
    features: tuple[Feature, ...] = ()
    """How each of `terms` is derived from the inputs. Empty if the terms are the inputs."""
    link: Link = Link.IDENTITY
    """A classifier's link is the logit, whatever this field holds."""
    family: FamilyName | None = None
    tweedie_power: float | None = None
    exposure: str | None = None
    reference_terms: Floats | None = None
    """Each term's mean in training, from which the factors against a row are measured. For a
    classifier it is the mean among the rows just on the favourable side of the cutoff."""
    favors_high_scores: bool | None = None
    """Whether the favourable decision is that of the high scores, if that is known."""

    @staticmethod
    def from_dataset(
        dataset: "Dataset",
        *,
        task: ModelTask,
        method: str,
        coefficients: Floats,
        intercept: float,
        fills: Floats,
        threshold: float | None = None,
        training: Mapping[str, Any],
        features: tuple[Feature, ...] = (),
        link: Link | None = None,
        reference: Floats | None = None,
        favors_high_scores: bool | None = None,
    ) -> "SavedModel":
        """Build a model fitted on `dataset`. `training` describes the fit, as plain JSON.

        `coefficients` and `fills` apply to `features`, or without any to the dataset's inputs.
        The family, the exposure and by default the link are those of the dataset's spec.
        `reference` holds the mean of each design column, over the rows of `reference_terms`.
        """
        layout = dataset.layout
        spec = dataset.roles.spec
        record = dataset.record
        kinds = dataset.plan.column_types
        link = link or get_family_link(spec)
        feature_inputs = merge_inputs([feature.inputs for feature in features])
        names = [layout.terms[layout.get_term_index(name, "model")].name for name in feature_inputs]
        names = names or [term.name for term in layout.terms]
        operations = find_required_operations(
            names, [step for steps in dataset.plan.steps for step in steps]
        )
        raw_names = find_source_columns(names, operations)
        model = SavedModel(
            task=task,
            method=method,
            terms=tuple(feature.design_term for feature in features) or layout.terms,
            features=features,
            link=link,
            family=spec.family,
            tweedie_power=spec.tweedie_power if spec.family == "tweedie" else None,
            exposure=layout.exposure,
            favors_high_scores=favors_high_scores,
            coefficients=np.asarray(coefficients, float),
            intercept=float(intercept),
            fills=fills,
            target=layout.target or RoleColumn("score"),
            threshold=threshold,
            remaps=tuple(remap for remap in spec.remaps if remap.header in raw_names),
            operations=operations,
            missing_values=spec.missing_values,
            units={name: k.unit for name, k in kinds.items() if k.unit and name in raw_names},
            decimal="," if any(kind.decimal == "," for kind in kinds.values()) else ".",
            training={
                "fairlab": __version__,
                "data": Path(record.source).name,
                "checksum": record.checksum,
                "rows_used": record.rows_used,
                **training,
            },
        )
        if reference is None:
            return model
        products = reference * model.coefficients
        terms = np.array([products[span].sum() for span in model.linear.term_spans])
        return replace(model, reference_terms=terms)

    @property
    def info(self) -> ModelInfo:
        favors_high_scores = self.favors_high_scores
        if favors_high_scores is None and "prize" in self.training:
            favors_high_scores = self.training["prize"] == "high"
        return ModelInfo(
            source="the saved model",
            link=Link.LOGIT if self.task == "classifier" else self.link,
            family=self.family,
            tweedie_power=self.tweedie_power,
            exposure=self.exposure,
            favors_high_scores=favors_high_scores,
        )

    @cached_property
    def linear(self) -> LinearModel:
        features = self.features or tuple(map(self._build_feature, self.terms))
        return LinearModel(self.info, features, self.coefficients, self.intercept, self.fills)

    @property
    def inputs(self) -> Mapping[str, bool]:
        return self.linear.inputs

    @property
    def term_inputs(self) -> Mapping[str, tuple[str, ...]]:
        return self.linear.term_inputs

    def adapt_spec(self, spec: Spec) -> Spec:
        return adapt_spec_to_saved_model(spec, self)

    def check_dataset(self, dataset: "Dataset") -> None:
        check_units(self, dataset.plan.column_types)

    def compute_terms(
        self, rows: EncodedRows, errors: RowErrorHandler = RAISE_ROW_ERRORS
    ) -> Floats:
        return self.linear.compute_terms(rows, errors)

    def compute_scores(
        self, rows: EncodedRows, errors: RowErrorHandler = RAISE_ROW_ERRORS
    ) -> Floats:
        return self.linear.compute_scores(rows, errors)

    def encode_terms(self, rows: EncodedRows) -> EncodedRows:
        return self.linear.encode_terms(rows)

    def get_term_layout(self, layout: ColumnLayout) -> ColumnLayout:
        return self.linear.get_term_layout(layout)

    def get_coefficients(self, layout: ColumnLayout, fills: Floats) -> Floats:
        return self.linear.get_coefficients(layout, fills)

    def _build_feature(self, term: InputTerm) -> Feature:
        if term.levels is None:
            return Numeric(term.name, has_missing=term.has_missing)
        fallback = None if self.get_fallback_index(term) is None else OTHER_LEVEL
        return Bins.from_levels(term.name, term.levels, fallback)

    @property
    def format_version(self) -> int:
        """`file_version`, or else the lowest version whose readers score this model correctly.

        A version 1 reader takes the missing value `COL=TEXT` literally, does not distinguish an
        empty cell from a cell of spaces in a remapping, and has no fallback level. It knows
        no task but these two, no link but theirs, no exposure and no derived columns.
        """
        if self.file_version is not None:
            return self.file_version
        is_plain_regression = self.task == "strategic" and self.link == Link.IDENTITY
        if self.features or self.exposure or not (self.task == "classifier" or is_plain_regression):
            return 2
        has_column_marker = any("=" in marker for marker in self.missing_values or ())
        remaps_blank = any(not text.strip() for remap in self.remaps for text in remap.values)
        pools_levels = any(OTHER_LEVEL in (term.levels or ()) for term in self.terms)
        return 2 if has_column_marker or remaps_blank or pools_levels else 1

    def with_pooling(self, pooling: Pooling) -> "SavedModel":
        """Return this model, fitted on rows recoded by `pooling`, as one that scores raw rows.

        A missing value that was fitted without an indicator counts as its fill value. Rare levels
        that were merged into the most frequent level get its coefficient, as `OTHER_LEVEL`. A rare
        missing level keeps its name, because the fallback level takes no missing value.
        """
        assert not self.features
        terms = list(pooling.layout.terms)
        fills = np.array(self.fills, float)
        coefficients = [list(self.coefficients[span]) for span in pooling.layout.spans]
        for index, fill_value in pooling.fill_values.items():
            terms[index] = replace(terms[index], has_missing=True)
            fills[index] = fill_value
            coefficients[index].append(0.0)
        for index, codes in pooling.level_codes.items():
            levels = terms[index].levels or ()
            raw_term = self.terms[index]
            has_missing = raw_term.has_missing or MISSING_LEVEL in (raw_term.levels or ())
            added_codes = {}
            if OTHER_LEVEL not in levels:
                added_codes[OTHER_LEVEL] = int(np.bincount(codes).argmax())
            if has_missing and MISSING_LEVEL not in levels:
                added_codes[MISSING_LEVEL] = int(codes[-1])  # the missing level is always the last
            terms[index] = replace(terms[index], levels=(*levels, *added_codes))
            coefficients[index] += [coefficients[index][code] for code in added_codes.values()]
        return replace(
            self, terms=tuple(terms), coefficients=np.concatenate(coefficients), fills=fills
        )

    def get_fallback_index(self, term: InputTerm) -> int | None:
        """Return the index of the level that scores all values not in `term.levels`, if any."""
        levels = term.levels or ()
        if OTHER_LEVEL in levels and self.format_version >= 2:
            return levels.index(OTHER_LEVEL)
        return None

    def to_json(self) -> dict[str, Any]:
        """Return the content of `model.json`. Its keys do not depend on any field's name."""
        spans = self.linear.design_layout.spans
        parts = zip(self.terms, spans, self.fills.tolist(), self.linear.features, strict=True)
        inputs = [
            encode_entry(
                term,
                self.coefficients[span].tolist(),
                fill,
                None if feature == self._build_feature(term) else feature,
            )
            for term, span, fill, feature in parts
        ]
        distribution: dict[str, Any] = {}
        if self.format_version >= 2:
            distribution = {
                "link": str(self.info.link),
                "family": self.family,
                "tweedie_power": self.tweedie_power,
                "exposure": self.exposure,
            }
        # Version 1 readers accept further keys only in `training`.
        training = dict(self.training)
        if self.favors_high_scores is not None:
            training["favors_high_scores"] = self.favors_high_scores
        if self.reference_terms is not None:
            values = self.reference_terms.tolist()
            training["reference_terms"] = dict(zip(self.term_inputs, values, strict=True))
        return {
            "format": "fairlab-model",
            "format_version": self.format_version,
            "task": self.task,
            "method": self.method,
            "target": {"name": self.target.name, "labels": self.target.labels},
            **distribution,
            "threshold": self.threshold,
            "intercept": self.intercept,
            "inputs": inputs,
            "preparation": {
                "missing_values": self.missing_values,
                "units": self.units,
                "decimal": self.decimal,
                "remappings": [
                    {"header": remap.header, "values": dict(remap.values)} for remap in self.remaps
                ],
                "operations": [
                    {
                        "header": operation.header,
                        "verb": operation.verb,
                        "argument": operation.argument,
                        "output": operation.output,
                    }
                    for operation in self.operations
                ],
            },
            "training": training,
        }

    @staticmethod
    def from_json(document: Mapping[str, Any]) -> "SavedModel":
        """Build a model from a `document` that has passed `check_model`."""
        terms, coefficients, features = zip(*map(decode_entry, document["inputs"]), strict=True)
        training = dict(document["training"])
        favors_high_scores = training.pop("favors_high_scores", None)
        reference_terms = training.pop("reference_terms", None)
        preparation = document["preparation"]
        target = document["target"]
        model = SavedModel(
            task=document["task"],
            method=document["method"],
            terms=tuple(terms),
            coefficients=np.concatenate(coefficients, dtype=float),
            intercept=float(document["intercept"]),
            fills=np.array([entry.get("fill", 0.0) for entry in document["inputs"]], float),
            target=RoleColumn(name=target["name"], labels=_freeze_list(target["labels"])),
            threshold=document["threshold"],
            remaps=tuple(
                IntegerMapping(header=entry["header"], values=entry["values"])
                for entry in preparation["remappings"]
            ),
            operations=tuple(
                HeaderOperation(
                    header=entry["header"],
                    verb=entry["verb"],
                    argument=_freeze_list(entry["argument"]),
                    output=entry["output"],
                )
                for entry in preparation["operations"]
            ),
            missing_values=_freeze_list(preparation["missing_values"]),
            units=preparation["units"],
            decimal=preparation["decimal"],
            training=training,
            file_version=int(document["format_version"]),
            link=Link(document.get("link", Link.IDENTITY)),
            family=document.get("family"),
            tweedie_power=document.get("tweedie_power"),
            exposure=document.get("exposure"),
            favors_high_scores=favors_high_scores,
        )
        if any(features):
            pairs = zip(features, terms, strict=True)
            model = replace(model, features=tuple(f or model._build_feature(t) for f, t in pairs))
        if reference_terms is not None and reference_terms.keys() == model.term_inputs.keys():
            values = np.array([reference_terms[name] for name in model.term_inputs], float)
            model = replace(model, reference_terms=values)
        return model


def _freeze_list(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def load_saved_model(path: Path) -> SavedModel:
    from fairlab.models.validation import check_model

    document = read_json(path, MAX_MODEL_BYTES)
    check_model(document, str(path), FORMAT_VERSION)
    return SavedModel.from_json(document)
