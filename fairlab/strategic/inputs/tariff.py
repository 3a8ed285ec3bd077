"""Express a given model, the tariff, as coefficients on the design of the strategic job."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError, format_list
from fairlab.core.rows import ColumnLayout, EncodedRows, RoleColumn, normalize_name
from fairlab.glm.links import Link
from fairlab.models.additive import AdditiveModel
from fairlab.models.features import Numeric
from fairlab.spec.types import ManipulationSpec, StrategicSpec
from fairlab.strategic.game.market import LinearModel


@dataclass(frozen=True)
class Tariff:
    """A model that is linear, on the scale of `link`, in every input that can be misreported."""

    model: AdditiveModel
    link: Link

    @property
    def derived_terms(self) -> dict[str, tuple[str, ...]]:
        """The terms that are functions, bins or products of inputs, with those inputs."""
        linear = self.model.linear
        if linear is None:
            raise InputError(
                f"model: {self.model.info.source} is not a table of coefficients, so it has no "
                "closed-form best response. Give a linear or log-link model, or omit --model."
            )
        derived = {}
        for (name, inputs), indices in zip(
            linear.term_inputs.items(), linear.term_features, strict=True
        ):
            feature = linear.features[indices[0]]
            is_identity = len(indices) == 1 and isinstance(feature, Numeric) and feature.is_identity
            if len(inputs) > 1 or not (is_identity or linear.inputs[inputs[0]]):
                derived[name] = inputs
        return derived

    def adapt_settings(self, spec: StrategicSpec) -> StrategicSpec:
        """Return `spec` with rules for the model's terms in place of its inputs.

        Raise InputError if an input of `derived_terms` can be misreported.
        """
        rules = {normalize_name(name): rule for name, rule in spec.manipulation.items()}
        derived_terms = self.derived_terms
        inputs = dict.fromkeys(name for names in derived_terms.values() for name in names)
        movable = []
        for name in inputs:
            rule = rules.get(normalize_name(name), ManipulationSpec())
            if not rule.verified and (rule.switch_cost or not self.model.inputs[name]):
                movable.append(name)
        if movable:
            raise InputError(
                f"model: {self.model.info.source} uses functions, bins or interactions of "
                f"{format_list(movable)}, which have no closed-form best response. List them "
                "under --verified to measure the other inputs."
            )
        keys = set(map(normalize_name, inputs))
        kept = {n: rule for n, rule in spec.manipulation.items() if normalize_name(n) not in keys}
        verified = [*derived_terms, *(name for name in inputs if name in self.model.term_inputs)]
        return replace(
            spec, manipulation=kept | dict.fromkeys(verified, ManipulationSpec(verified=True))
        )

    def encode_terms(self, rows: EncodedRows) -> EncodedRows:
        return self.model.encode_terms(rows)

    def replace_target(self, rows: EncodedRows) -> EncodedRows:
        """Return `encode_terms(rows)`, with the tariff's quote times the exposure as its target."""
        quotes = self.link.compute_mean(self.model.compute_scores(rows))
        encoded = self.encode_terms(rows)
        return replace(
            encoded,
            layout=replace(encoded.layout, target=rows.layout.target or RoleColumn("quote")),
            y=quotes if rows.exposure is None else quotes * rows.exposure,
        )

    def build_model(
        self, layout: ColumnLayout, fill_values: Floats, binary_terms: Collection[int]
    ) -> LinearModel:
        """Return the tariff on the terms of the dataset's `layout`, with `binary_terms` recoded."""
        layout = self.model.get_term_layout(layout)
        coefficients = self.model.get_coefficients(layout, fill_values)
        parts = [coefficients[span] for span in layout.spans]
        for index in binary_terms:  # the levels are 0, 1 and missing, whose fill value is 0
            parts[index] = np.append(0.0, parts[index])
        return LinearModel(np.concatenate(parts), self.model.intercept)
