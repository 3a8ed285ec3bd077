"""The rows of a dataset with one input per term of the model, for repeated passes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from fairlab.core.rows import ColumnLayout, EncodedRows
from fairlab.data.block_cache import apply_and_cache
from fairlab.data.dataset import Dataset
from fairlab.models.additive import AdditiveModel

T = TypeVar("T")
RowTransform = Callable[[EncodedRows], EncodedRows]

_MAX_CACHED_CELLS = 1 << 24
"""In cells of 8 bytes."""


@dataclass(frozen=True)
class TermRows:
    """Without a `model`, the terms are the dataset's inputs. `cached` holds all rows, if set."""

    dataset: Dataset
    model: AdditiveModel | None
    cached: EncodedRows | None = None

    @property
    def layout(self) -> ColumnLayout:
        layout = self.dataset.layout
        return layout if self.model is None else self.model.get_term_layout(layout)

    def map_reduce(self, function: Callable[[EncodedRows], T]) -> T:
        """Return the sum of the picklable `function` over the blocks."""
        if self.cached is not None:
            return function(self.cached)
        if self.model is not None:
            function = partial(apply_after, self.model.encode_terms, function)
        return self.dataset.map_reduce(function)

    def map_reduce_and_cache(self, function: Callable[[EncodedRows], T]) -> tuple[T, "TermRows"]:
        """Return `map_reduce(function)`, and a source that keeps the rows if they are few."""
        value, cache = self.map_reduce(partial(apply_and_cache, function, 8 * _MAX_CACHED_CELLS))
        cached = EncodedRows.concatenate(cache.blocks) if cache.blocks else None
        return value, replace(self, cached=cached)


def apply_after(
    transform: RowTransform, function: Callable[[EncodedRows], T], rows: EncodedRows
) -> T:
    """Return `function(transform(rows))`. With `partial`, it is a picklable composition."""
    return function(transform(rows))
