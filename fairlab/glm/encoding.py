"""From encoded rows to a design matrix that stores inputs of many levels sparsely."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.rows import EncodedRows
from fairlab.glm.design import DesignMatrix
from fairlab.glm.scaling import ColumnScaler

_TILE_CELLS = 1 << 20
_MIN_TILE_ROWS = 2048
_MAX_TILE_ROWS = 16_000  # the C allocator reuses smaller temporaries without a page fault


def iterate_row_tiles(rows: EncodedRows, column_count: int = 1) -> Iterator[EncodedRows]:
    """Yield at least one tile of `rows`, with the target per unit of exposure, and weights.

    `column_count` columns of a tile fit in the cache.
    """
    tile_rows = min(max(_TILE_CELLS // column_count, _MIN_TILE_ROWS), _MAX_TILE_ROWS)
    tile_count = max(1, round(len(rows) / tile_rows + 0.3))
    for index in range(tile_count):
        span = slice(len(rows) * index // tile_count, len(rows) * (index + 1) // tile_count)
        tile = rows.take(span).divide_by_exposure()
        yield tile if tile.weight is not None else replace(tile, weight=np.ones(len(tile)))


def encode_design(
    rows: EncodedRows, fill_values: Floats, scaler: ColumnScaler, buffer: Floats | None = None
) -> DesignMatrix:
    """Return the scaled design of `rows`, with its dense columns in Fortran order.

    The flat `buffer`, if given, stores those columns.
    """
    layout = rows.layout
    shape = (scaler.dense_column_count, len(rows))
    dense = np.empty(shape) if buffer is None else buffer.reshape(shape)
    dense[-1] = 1.0
    dense_columns = iter(dense)
    is_sparse = scaler.is_sparse[[span.start for span in layout.spans]].tolist()
    codes = np.empty((len(rows), sum(is_sparse)), np.int32)
    code_columns = iter(codes.T)
    level_count = 0
    parts = zip(layout.terms, layout.spans, rows.inputs, fill_values, is_sparse, strict=True)
    for term, span, values, fill_value, is_sparse_term in parts:
        if is_sparse_term:
            np.add(values, level_count, out=next(code_columns), dtype=np.int32)
            level_count += span.stop - span.start
            continue
        columns = [values]
        if term.levels is not None:
            columns = [values == code for code in range(len(term.levels))]
        elif term.has_missing:
            is_missing = np.isnan(values)
            columns = [np.where(is_missing, fill_value, values), is_missing]
        for index, column in enumerate(columns, span.start):
            scaled = next(dense_columns)
            if scaler.center[index]:
                np.subtract(column, scaler.center[index], out=scaled)
            else:
                scaled[:] = column
            if scaler.scale[index] != 1:
                scaled *= 1 / scaler.scale[index]
    return DesignMatrix(dense.T, codes, level_count)
