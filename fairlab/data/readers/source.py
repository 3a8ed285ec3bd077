"""Open a file as a table, in the format that its signature shows."""

import hashlib
import json
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile

import pyarrow as pa

from fairlab.core.errors import InputError
from fairlab.data.readers.archive import find_table_member, open_member
from fairlab.data.readers.delimited import DelimitedTable
from fairlab.data.readers.partition import PartitionedTable, PartitionValues
from fairlab.data.readers.signature import (
    ARCHIVE_FORMATS,
    SIGNATURE_BYTES,
    FileFormat,
    detect_format,
)
from fairlab.data.readers.table import SourceTable
from fairlab.data.readers.typed_tables import DataFrameTable, ParquetTable, compute_frame_checksum
from fairlab.spec.types import ReadSpec

if TYPE_CHECKING:
    import pandas as pd

_OpenStream = Callable[[], pa.NativeFile]

_STATISTICAL_FORMATS = (
    FileFormat.STATA,
    FileFormat.SPSS,
    FileFormat.SPSS_PORTABLE,
    FileFormat.SAS,
    FileFormat.SAS_XPORT,
)
_BINARY_FORMATS = (FileFormat.PARQUET, FileFormat.ZIP, FileFormat.OLE, *_STATISTICAL_FORMATS)
_READ_ERRORS = (
    OSError,
    EOFError,
    BadZipFile,
    zlib.error,
    pa.ArrowInvalid,
    pa.ArrowNotImplementedError,
)


@dataclass(frozen=True)
class DataSource:
    """A file, the bytes of one, or a data frame. It can be sent to a worker and opened there."""

    name: str
    content: "Path | bytes | pd.DataFrame"
    partitions: PartitionValues = field(default_factory=dict)
    """The column values that the file's `key=value` directories hold."""

    def open_table(self, read: ReadSpec, expected_columns: Collection[str] = ()) -> SourceTable:
        """Open the table. `expected_columns` helps to find its header row and its sheet."""
        if not isinstance(self.content, Path | bytes):
            return DataFrameTable(self.name, self.content)
        with translate_read_errors(self.name):
            table = self._open_table(read, expected_columns)
        return PartitionedTable(table, self.partitions) if self.partitions else table

    def compute_checksum(self) -> str:
        """Return the SHA-256 of the content, and of the partition values if there are any."""
        if isinstance(self.content, Path):
            with translate_read_errors(self.name), self.content.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
        elif isinstance(self.content, bytes):
            digest = hashlib.sha256(self.content)
        else:
            return compute_frame_checksum(self.content)
        if self.partitions:
            digest.update(json.dumps(self.partitions).encode())
        return digest.hexdigest()

    def _open_table(
        self, read: ReadSpec, expected_columns: Collection[str], *, extracted: bool = False
    ) -> SourceTable:
        """`extracted` says that the content came from an archive: archives do not nest."""
        with self._open_file() as file:
            file_format = detect_format(file.read(SIGNATURE_BYTES))
            size = file.size()
            member = find_table_member(self.name, file) if file_format is FileFormat.ZIP else None
        if file_format is FileFormat.GZIP:
            return self._open_compressed(self._open_gzip, size, read, expected_columns)
        if member is not None:
            if extracted:
                raise _build_format_error(self.name, file_format, compressed=True)
            open_stream = partial(open_member, self.name, self._open_file, member)
            table = self._open_compressed(open_stream, size, read, expected_columns)
            table.format_details["zip_member"] = member
            return table
        if file_format is FileFormat.TEXT:
            return DelimitedTable(self.name, self._open_file, size, read, expected_columns)
        if file_format is FileFormat.PARQUET:
            return ParquetTable(self.name, self._open_file)
        if file_format in (FileFormat.ZIP, FileFormat.OLE):
            from fairlab.data.readers.workbook import WorkbookTable

            return WorkbookTable(self.name, _read_bytes(self._open_file), read, expected_columns)
        if file_format in _STATISTICAL_FORMATS:
            from fairlab.data.readers.statistical import read_statistical_file

            return read_statistical_file(self.name, _read_bytes(self._open_file), file_format)
        raise _build_format_error(self.name, file_format, compressed=False)

    def _open_compressed(
        self, open_stream: _OpenStream, size: int, read: ReadSpec, expected_columns: Collection[str]
    ) -> SourceTable:
        """Text is streamed. A binary format needs random access, so it is decompressed whole.

        `size` is the compressed size, which serves `DelimitedTable` as a low estimate.
        """
        with open_stream() as stream:
            file_format = detect_format(stream.read(SIGNATURE_BYTES))
        if file_format is FileFormat.TEXT:
            return DelimitedTable(self.name, open_stream, size, read, expected_columns)
        if file_format not in _BINARY_FORMATS:
            raise _build_format_error(self.name, file_format, compressed=True)
        source = DataSource(self.name, _read_bytes(open_stream))
        return source._open_table(read, expected_columns, extracted=True)

    def _open_file(self) -> pa.NativeFile:
        if isinstance(self.content, Path):
            return pa.OSFile(str(self.content))
        return pa.BufferReader(self.content)

    def _open_gzip(self) -> pa.NativeFile:
        return pa.CompressedInputStream(self._open_file(), "gzip")


def _read_bytes(open_stream: _OpenStream) -> bytes:
    with open_stream() as stream:
        return bytes(stream.read())


def _build_format_error(name: str, file_format: FileFormat, *, compressed: bool) -> InputError:
    subject = f"The decompressed content of {name}" if compressed else name
    if file_format in ARCHIVE_FORMATS:
        remedy = "Extract it, and pass the table to --data."
    else:
        remedy = "Export the table as CSV or Parquet."
    return InputError(f"{subject} is in {file_format.value} format, which is not read. {remedy}")


@contextmanager
def translate_read_errors(name: str) -> Iterator[None]:
    """Convert a failure to read the file `name` into an InputError."""
    try:
        yield
    except _READ_ERRORS as error:
        raise InputError(
            f"Cannot read {name}: {error}. Check that the file is complete and readable."
        ) from None
