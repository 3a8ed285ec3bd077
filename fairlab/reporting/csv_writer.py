"""CSV text in which no cell is a spreadsheet formula."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = r"^\s*[=@\t\r＝＋－＠]|^\s*[-+]"
_SIGNED_NUMBER = r"^\s*[-+]([$€£]?[\d.,' ]*\d([eE][-+]?\d+)? ?[%$€£]?|inf|)$"
_NEEDS_QUOTES = '[",;\t\r\n]'  # some spreadsheets also split at semicolons and tabs


def encode_frame(frame: "pd.DataFrame") -> bytes:
    """Encode `frame` as UTF-8 CSV. Numbers keep every digit, and missing cells are empty."""
    series = (column for _, column in frame.items())
    uniform = (s if s.dtype.kind in "biuf" else s.astype("string") for s in series)
    columns = [pa.chunked_array(pa.array(s, from_pandas=True)).combine_chunks() for s in uniform]
    return encode_header(list(map(str, frame.columns))) + bytes(encode_rows(columns))


def encode_header(names: Sequence[str]) -> bytes:
    return bytes(encode_rows([pa.array([name]) for name in names]))


def encode_rows(columns: Sequence[pa.Array]) -> pa.Buffer:
    """Encode `columns` as CSV rows, each terminated by a line feed."""
    cells = [_format_cells(column).cast(pa.large_string()) for column in columns]
    comma, newline, nothing = (pa.scalar(text, pa.large_string()) for text in (",", "\n", ""))
    cells[-1] = pc.binary_join_element_wise(cells[-1].fill_null(""), nothing, newline)
    return _get_data_buffer(pc.binary_join_element_wise(*cells, comma, null_handling="replace"))


def _format_cells(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _format_cells(column.dictionary).take(column.indices)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column.cast(pa.string())
    if _is_numeric_text(column):
        return column
    encoded = column.dictionary_encode()
    texts = encoded.dictionary.cast(pa.string())
    formula = pc.and_not(
        *(pc.match_substring_regex(texts, form) for form in (_FORMULA, _SIGNED_NUMBER))
    )
    texts = pc.if_else(formula, pc.binary_join_element_wise("'", texts, ""), texts)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(texts, _NEEDS_QUOTES), quoted, texts).take(
        encoded.indices
    )


def _is_numeric_text(texts: pa.Array) -> bool:
    """Return whether every cell casts to a float. A failed cast is slow, so probe a prefix."""
    try:
        texts[:256].cast(pa.float64())
        texts.cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return True


def _get_data_buffer(texts: pa.Array) -> pa.Buffer:
    """Return the concatenated bytes of a `large_string` array."""
    _, offsets, content = texts.buffers()
    offset_values = np.frombuffer(offsets, np.int64)
    return content[offset_values[texts.offset] : offset_values[texts.offset + len(texts)]]
