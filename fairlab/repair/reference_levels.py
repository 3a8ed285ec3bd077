"""The level of each categorical input from which its other coefficients are measured."""

from dataclasses import dataclass

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.core.rows import ColumnLayout


@dataclass(frozen=True)
class ReferenceLevels:
    """`columns` has the design column of the reference level, by index of a categorical input."""

    layout: ColumnLayout
    columns: dict[int, int]

    @staticmethod
    def from_shares(layout: ColumnLayout, shares: Floats, is_preferred: Mask) -> "ReferenceLevels":
        """Choose each input's most frequent level, among the preferred ones if it has any."""
        priorities = shares + is_preferred
        columns = {
            index: span.start + int(priorities[span].argmax())
            for index, (term, span) in enumerate(zip(layout.terms, layout.spans, strict=True))
            if term.levels is not None
        }
        return ReferenceLevels(layout, columns)

    @property
    def mask(self) -> Mask:
        return np.isin(np.arange(len(self.layout.columns)), list(self.columns.values()))

    def rebase_model(self, model: Floats, anchors: Floats | None = None) -> Floats:
        """Return the model of equal scores whose reference levels have `anchors`, by default 0.

        `model` ends with its intercept, and `anchors` has an entry for each design column.
        """
        model = model.copy()
        for index, column in self.columns.items():
            anchor = 0.0 if anchors is None else anchors[column]
            value = model[column]
            span = self.layout.spans[index]
            model[span] = model[span] - value + anchor
            model[-1] += value - anchor
        return model

    def compute_signs(self, coefficients: Floats) -> Floats:
        """Return the sign of each slope and of each level against its reference.

        The indicator of a missing value gets 0, since its sign depends on the fill value.
        """
        signs = np.sign(self.rebase_model(np.append(coefficients, 0.0))[:-1])
        for term, span in zip(self.layout.terms, self.layout.spans, strict=True):
            if term.has_missing:
                signs[span.start + 1] = 0.0
        return np.asarray(signs)
