"""Stata, SPSS and SAS data files."""

import datetime
import io
import struct
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
import pyreadstat

from fairlab.core.errors import InputError
from fairlab.data.readers.signature import FileFormat
from fairlab.data.readers.typed_tables import DataFrameTable

_SECONDS_PER_DAY = 86_400
_XPORT_RECORD_BYTES = 80
_READERS: dict[FileFormat, Callable[..., Any]] = {
    FileFormat.STATA: pyreadstat.read_dta,
    FileFormat.SPSS: pyreadstat.read_sav,
    FileFormat.SPSS_PORTABLE: pyreadstat.read_por,
    FileFormat.SAS: pyreadstat.read_sas7bdat,
    FileFormat.SAS_XPORT: pyreadstat.read_xport,
}
_READ_ERRORS = (
    pyreadstat.ReadstatError,
    pyreadstat.PyreadstatError,
    ValueError,
    OverflowError,
    struct.error,
)


def read_statistical_file(name: str, content: bytes, file_format: FileFormat) -> DataFrameTable:
    """Read `content` whole, with value labels applied and every missing-value code as null."""
    try:
        frame, value_labels = _read_values(content, file_format)
    except _READ_ERRORS as error:
        raise InputError(
            f"Cannot read {name} in {file_format.value} format: {str(error).rstrip('.')}. Check "
            "that the file is complete, or export it as CSV."
        ) from None
    for column, labels in value_labels.items():
        frame[column] = _apply_value_labels(frame[column], labels)
    table = DataFrameTable(name, frame)
    table.format_details = {"format": file_format.value}
    return table


def _read_values(
    content: bytes, file_format: FileFormat
) -> tuple[pd.DataFrame, Mapping[str, Mapping[Any, str]]]:
    """Return the stored values, and the value labels by column."""
    read = _READERS[file_format]
    # The format stores no row count, so a truncated file would lose rows without an error.
    if file_format is FileFormat.SAS_XPORT and len(content) % _XPORT_RECORD_BYTES:
        raise ValueError("its last record is incomplete")
    if file_format is FileFormat.STATA:
        # Only pandas converts all of Stata's date formats, but it rejects duplicate labels.
        _, metadata = read(io.BytesIO(content), metadataonly=True)
        frame = pd.read_stata(io.BytesIO(content), convert_categoricals=False)
        return frame, metadata.variable_value_labels
    frame, metadata = read(io.BytesIO(content))
    # pyreadstat converts a duration to a time of day, which wraps at 24 hours.
    if durations := [str(name) for name, column in frame.items() if _holds_times(column)]:
        seconds, _ = read(io.BytesIO(content), usecols=durations, disable_datetime_conversion=True)
        frame[durations] = seconds[durations] / _SECONDS_PER_DAY
    return frame, metadata.variable_value_labels


def _holds_times(column: "pd.Series[Any]") -> bool:
    return column.dtype == object and isinstance(next(iter(column.dropna()), None), datetime.time)


def _apply_value_labels(column: "pd.Series[Any]", labels: Mapping[Any, str]) -> "pd.Series[Any]":
    """Replace each labelled value by its label. A column with no labelled value keeps its type."""
    values = column.dropna().unique()
    # Among unlabelled numbers, 0 labelled "None" is a count, and the text would read as missing.
    if labels.get(0, "").lower() == "none" and not all(value in labels for value in values):
        labels = {**labels, 0: ""}
    if not any(labels.get(value) for value in values):
        return column
    texts = {value: labels.get(value) or _format_value(value) for value in values}
    return column.map(texts).astype("string")


def _format_value(value: object) -> str:
    return value if isinstance(value, str) else str(value).removesuffix(".0")
