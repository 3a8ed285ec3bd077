"""The rows of an audit, summed over in one or more passes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from fairlab.core.parallel import ExecutionContext, sum_in_order
from fairlab.core.rows import ColumnLayout, EncodedRows
from fairlab.data.block_cache import apply_and_cache
from fairlab.data.dataset import Dataset
from fairlab.data.scan import map_in_order

T = TypeVar("T")

MAX_CACHED_BYTES = 1 << 28


class AuditSource:
    """A dataset that is parsed only once if several passes are expected and its rows are few."""

    def __init__(self, dataset: Dataset, context: ExecutionContext, is_multipass: bool) -> None:
        self.dataset = dataset
        self._jobs = context.jobs
        self._should_cache = is_multipass and context.client is None
        self._blocks: tuple[EncodedRows, ...] = ()
        self._converts_indicators = False

    @property
    def layout(self) -> ColumnLayout:
        layout = self.dataset.layout
        return _convert_layout(layout) if self._converts_indicators else layout

    def convert_indicators_to_labels(self) -> None:
        """From now on, give each row's group as an index. Every probability must be 0 or 1."""
        self._converts_indicators = True

    def map_reduce(self, function: Callable[[EncodedRows], T]) -> T:
        """Return the sum of `function(rows)` over the blocks, as `Dataset.map_reduce` does."""
        if self._converts_indicators:
            function = partial(_apply_with_labels, function)
        if self._blocks:
            return sum_in_order(list(map_in_order(function, self._blocks, self._jobs)))
        if not self._should_cache:
            return self.dataset.map_reduce(function)
        value, cache = self.dataset.map_reduce(partial(apply_and_cache, function, MAX_CACHED_BYTES))
        self._blocks = cache.blocks
        self._should_cache = False
        return value


def _apply_with_labels(function: Callable[[EncodedRows], T], rows: EncodedRows) -> T:
    codes = rows.protected[0].argmax(axis=1)
    return function(replace(rows, layout=_convert_layout(rows.layout), protected=(codes,)))


def _convert_layout(layout: ColumnLayout) -> ColumnLayout:
    return replace(layout, protected=(replace(layout.protected[0], is_probability=False),))
