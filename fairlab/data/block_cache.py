"""Keep the blocks of one pass over a dataset, so that later passes need not parse it again."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from fairlab.core.rows import EncodedRows

T = TypeVar("T")


@dataclass(frozen=True)
class BlockCache:
    """The blocks of a pass, or none of them once `byte_count` exceeds `max_bytes`."""

    blocks: tuple[EncodedRows, ...]
    byte_count: int
    max_bytes: int

    def __add__(self, other: "BlockCache") -> "BlockCache":
        byte_count = self.byte_count + other.byte_count
        return _build_cache(self.blocks + other.blocks, byte_count, self.max_bytes)


def apply_and_cache(
    function: Callable[[EncodedRows], T], max_bytes: int, rows: EncodedRows
) -> tuple[T, BlockCache]:
    """Return `function(rows)` and a cache of `rows`, which `map_reduce` sums separately."""
    optional = (rows.y, rows.weight, rows.prediction, rows.exposure)
    arrays = (rows.row_index, *rows.inputs, *rows.protected, *rows.auxiliary, *optional)
    byte_count = sum(array.nbytes for array in arrays if array is not None)
    return function(rows), _build_cache((rows,), byte_count, max_bytes)


def _build_cache(blocks: tuple[EncodedRows, ...], byte_count: int, max_bytes: int) -> BlockCache:
    return BlockCache(blocks if byte_count <= max_bytes else (), byte_count, max_bytes)
