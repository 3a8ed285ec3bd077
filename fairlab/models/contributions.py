"""A model that is given as columns of per-row terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError
from fairlab.core.rows import EncodedRows
from fairlab.data.parsing.resolver import ColumnResolver
from fairlab.glm.links import Link
from fairlab.models.additive import (
    RAISE_ROW_ERRORS,
    AdditiveModel,
    ModelInfo,
    RowErrorHandler,
    TermKind,
)
from fairlab.models.features import read_numbers


@dataclass(frozen=True)
class Contributions(AdditiveModel):
    """The score is the sum of `columns`. A base value is one more column, which is constant."""

    columns: tuple[str, ...]
    intercept: float = 0.0
    link: Link | None = None

    @property
    def info(self) -> ModelInfo:
        return ModelInfo("contributions", TermKind.CONTRIBUTIONS, self.link)

    @property
    def inputs(self) -> Mapping[str, bool]:
        return dict.fromkeys(self.columns, False)

    def resolve_inputs(self, columns: Sequence[str], table_name: str) -> "Contributions":
        resolver = ColumnResolver(columns, table_name)
        names = resolver.resolve_names(self.columns, "contributions")
        resolver.raise_errors()
        return replace(self, columns=names)

    def compute_terms(
        self, rows: EncodedRows, errors: RowErrorHandler = RAISE_ROW_ERRORS
    ) -> Floats:
        terms = np.array([read_numbers(rows, name)[1] for name in self.columns])
        for name, values in zip(self.columns, terms, strict=True):
            if np.isnan(values).any():
                raise InputError(
                    f"contributions: {name!r} has missing values, and every row needs every "
                    "term. Supply the values, or drop those rows with --missing drop."
                )
        return terms
