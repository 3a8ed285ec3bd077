"""The training and held-out rows of a dataset, streamed or loaded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import pyarrow as pa

from fairlab.core.parallel import sum_in_order
from fairlab.core.rows import EncodedRows
from fairlab.data.dataset import Dataset
from fairlab.stats.holdout import HoldoutSplit

T = TypeVar("T")
Recoding = Callable[[EncodedRows], EncodedRows]
SplitRows = tuple[EncodedRows, EncodedRows]


@dataclass(frozen=True)
class SplitSource:
    """Sums a function over blocks of (training, held-out) rows. Either part may be empty."""

    dataset: Dataset
    holdout: HoldoutSplit
    recodings: tuple[Recoding, ...] = ()
    """What is applied to each streamed block. `loaded` rows are recoded already."""
    loaded: SplitRows | None = None

    def map_reduce(self, function: Callable[[EncodedRows, EncodedRows], T]) -> T:
        if self.loaded is not None:
            return function(*self.loaded)
        return self.dataset.map_reduce(
            partial(_apply_to_splits, self.holdout, self.recodings, function)
        )

    def map_reduce_splits(self, indices: Sequence[int], function: Callable[[EncodedRows], T]) -> T:
        """Sum `function` over the splits `indices`: 0 for training rows, 1 for held-out ones."""
        return self.map_reduce(partial(_apply_to_each_split, indices, function))

    def add_recoding(self, recode: Recoding) -> "SplitSource":
        loaded = self.loaded and (recode(self.loaded[0]), recode(self.loaded[1]))
        return replace(self, recodings=(*self.recodings, recode), loaded=loaded)

    def load_sample(self) -> "SplitSource":
        """Return a source of the rows in `dataset.sample_rows`."""
        blocks = _apply_to_splits(
            self.holdout, self.recodings, _wrap_in_lists, self.dataset.sample_rows
        )
        return replace(self, loaded=(blocks[0][0], blocks[1][0]))

    def load_rows(self) -> "SplitSource":
        """Return a source that holds the rows in memory."""
        if self.loaded is not None:
            return self
        train_blocks, test_blocks = self.map_reduce(_wrap_in_lists)
        pa.default_memory_pool().release_unused()  # concatenation is the peak of memory use
        train = EncodedRows.concatenate(train_blocks)
        train_blocks.clear()
        return replace(self, loaded=(train, EncodedRows.concatenate(test_blocks)))


def _apply_to_splits(
    holdout: HoldoutSplit,
    recodings: Sequence[Recoding],
    function: Callable[[EncodedRows, EncodedRows], T],
    rows: EncodedRows,
) -> T:
    for recode in recodings:
        rows = recode(rows)
    return function(*holdout.split_rows(rows))


def _apply_to_each_split(
    indices: Sequence[int], function: Callable[[EncodedRows], T], *splits: EncodedRows
) -> T:
    return sum_in_order([function(splits[index]) for index in indices])


def _wrap_in_lists(
    train: EncodedRows, test: EncodedRows
) -> tuple[list[EncodedRows], list[EncodedRows]]:
    return [train], [test]
