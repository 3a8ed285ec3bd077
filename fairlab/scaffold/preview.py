"""One block that represents a data set of several files."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import pyarrow as pa

from fairlab.data.inference.roles import list_expected_columns
from fairlab.data.preprocessing.block import RawBlock, iter_raw_blocks
from fairlab.data.readers import table
from fairlab.data.readers.source import DataSource
from fairlab.spec.types import Spec


def read_preview(
    sources: Sequence[DataSource], names: Collection[str], spec: Spec
) -> tuple[RawBlock, bool]:
    """Return the first rows of every source as one block, and whether those are all the rows.

    The first file alone would show each partition column as a constant.
    """
    max_rows = table.BLOCK_CELLS // (len(names) * len(sources)) + 1
    heads = []
    is_complete = True
    for source in sources:
        blocks = iter_raw_blocks(
            source.open_table(spec.read, list_expected_columns(spec)), names, spec
        )
        block = next(blocks)
        is_complete = is_complete and next(blocks, None) is None
        if len(sources) == 1:
            return block, is_complete
        row_count = len(block) - block.closing_rows
        is_complete = is_complete and row_count <= max_rows
        # A slice would keep the whole block in memory.
        indices = pa.array(range(min(row_count, max_rows)), pa.int64())
        arrays = {name: [copies[0].take(indices)] for name, copies in block.arrays.items()}
        heads.append(replace(block, arrays=arrays, closing_rows=0, total_labels={}))
    arrays = {
        name: [_concatenate_arrays([head.arrays[name][0] for head in heads])] for name in names
    }
    convention = sum((head.convention for head in heads[1:]), heads[0].convention)
    return replace(heads[0], arrays=arrays, convention=convention), is_complete


def _concatenate_arrays(arrays: Sequence[pa.Array]) -> pa.Array:
    if len({array.type for array in arrays}) > 1 or pa.types.is_dictionary(arrays[0].type):
        arrays = [array.cast(pa.string()) for array in arrays]
    return pa.concat_arrays(arrays)
