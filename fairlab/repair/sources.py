"""Row sources that transform each block of a dataset."""

from collections.abc import Callable

from fairlab.core.parallel import ExecutionContext, Partitions
from fairlab.core.rows import EncodedRows
from fairlab.data.dataset import Dataset
from fairlab.glm.fit import MAX_CACHED_CELLS
from fairlab.glm.source import RowSource, StreamedPartitions, get_map_reduce


def map_source(source: RowSource, transform: Callable[[EncodedRows], EncodedRows]) -> RowSource:
    """Return the source of `transform(rows)`. A streamed source stays streamed."""
    if isinstance(source, Partitions):
        return source.map(transform)
    return StreamedPartitions(get_map_reduce(source), transform).map_reduce


def open_iterated_source(dataset: Dataset, context: ExecutionContext) -> RowSource:
    """Return the rows for many passes: on the workers, in memory if they are few, or streamed."""
    cell_count = dataset.rows_used * len(dataset.layout.terms)
    if context.client is not None or cell_count <= MAX_CACHED_CELLS // 2:
        return dataset.load_partitions()
    return dataset.map_reduce
