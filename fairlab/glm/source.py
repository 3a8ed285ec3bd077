"""One way to sum over encoded rows that are in memory, streamed, or on a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from fairlab.core.parallel import Partitions
from fairlab.core.rows import EncodedRows

T = TypeVar("T")
U = TypeVar("U")

MapReduce = Callable[[Callable[[EncodedRows], Any]], Any]
"""Returns the sum, by `+`, of a picklable function over blocks of rows, as `Dataset.map_reduce`."""
RowSource = EncodedRows | Partitions[EncodedRows] | MapReduce


@dataclass(frozen=True)
class StreamedPartitions(Generic[T]):
    """Like `Partitions`, but each pass reads the rows again and applies `build_part` to them."""

    scan_rows: MapReduce
    build_part: Callable[[EncodedRows], T]

    def map_reduce(self, function: Callable[..., U], *args: Any) -> U:
        """Return the sum of `function(part, *args)` over the parts."""
        total: U = self.scan_rows(partial(_apply_to_part, self.build_part, function, args))
        return total

    def map(self, function: Callable[..., U], *args: Any) -> Partitions[U]:
        """Return the results of `function(part, *args)`, in the memory of this process."""
        return Partitions(self.map_reduce(_wrap_result, function, args))


def get_map_reduce(source: RowSource) -> MapReduce:
    """Return the function that sums over the blocks of `source`."""
    if isinstance(source, EncodedRows):
        return Partitions[EncodedRows]([source]).map_reduce
    return source.map_reduce if isinstance(source, Partitions) else source


def _apply_to_part(
    build_part: Callable[[EncodedRows], T],
    function: Callable[..., U],
    args: tuple[Any, ...],
    rows: EncodedRows,
) -> U:
    return function(build_part(rows), *args)


def _wrap_result(part: object, function: Callable[..., U], args: tuple[Any, ...]) -> list[U]:
    return [function(part, *args)]
