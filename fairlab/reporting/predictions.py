"""The CSV or Parquet output of `fairlab predict`, written atomically."""

import base64
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from fairlab.core.errors import InputError
from fairlab.models.block_scorer import ScoredBlock
from fairlab.reporting.csv_writer import encode_header, encode_rows
from fairlab.reporting.managed_file import publish_file, stage_file, stage_in_directory
from fairlab.reporting.output_directory import translate_write_errors


class CsvBuffer:
    """Collects CSV rows: the input columns, then the columns that the model adds."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")

    def encode_block(self, block: ScoredBlock) -> object:
        columns = [*(column for _, column in block.input_columns), *block.output_columns.values()]
        return _list_column_names(block), encode_rows(columns)

    def append(self, encoded_block: Any) -> None:
        names, content = encoded_block
        if not self._file.tell():
            self._file.write(encode_header(names))
        self._file.write(content)

    def clear(self) -> None:
        self._file.seek(0)
        self._file.truncate()

    def close(self) -> None:
        self._file.close()


class ParquetBuffer:
    """Collects the same columns as `CsvBuffer` in a Parquet file, a row group for each block."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._writer: Any = None

    def encode_block(self, block: ScoredBlock) -> pa.Table:
        names: list[str] = []
        for name in _list_column_names(block):  # Parquet readers refuse a repeated name
            names.append(name if name not in names else f"{name}.{len(names) + 1}")
        return pa.table([*block.stored_columns, *block.output_columns.values()], names)

    def append(self, table: pa.Table) -> None:
        if self._writer is None:
            self._writer = self._open_writer(table.schema)
        if table.schema != self._writer.schema:
            try:
                table = table.cast(self._writer.schema)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise InputError(
                    f"The files store a column in different types ({error}). Give --out a .csv "
                    "file, or score them one at a time."
                ) from None
        self._writer.write_table(table)

    def clear(self) -> None:
        self.close()  # the next writer truncates the file

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._writer = None

    def _open_writer(self, schema: pa.Schema) -> Any:
        from pyarrow.parquet import ParquetWriter

        schema = pa.schema(f.with_type(pa.string()) if f.type == pa.null() else f for f in schema)
        # Dictionaries and compression make floats several times slower to write.
        encoded_names = [field.name for field in schema if not pa.types.is_floating(field.type)]
        writer = ParquetWriter(
            self._path,
            schema,
            use_dictionary=encoded_names,
            compression=dict.fromkeys(encoded_names, "snappy"),
            write_statistics=False,
            write_batch_size=1 << 16,
            store_schema=False,
        )
        # Text is dictionary-encoded here for speed, and must be read back as plain text.
        stored_schema = pa.schema(
            f.with_type(f.type.value_type) if pa.types.is_dictionary(f.type) else f for f in schema
        )
        writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(stored_schema.serialize())})
        return writer


def _list_column_names(block: ScoredBlock) -> list[str]:
    """An input column that has the name of an output column gets the prefix `input_`."""
    names = [name for name, _ in block.input_columns]
    reserved_names = {*names, *block.output_columns}
    for index, name in enumerate(names):
        while name in block.output_columns and names[index] in reserved_names:
            names[index] = f"input_{names[index]}"
    return [*names, *block.output_columns]


@contextmanager
def stage_predictions(output_path: Path | None) -> Iterator[Path]:
    """Yield the path that collects the rows: beside `output_path`, unless that is a stream."""
    stage: Callable[[Path], AbstractContextManager[Path]]
    if output_path is None or _is_stream(output_path):
        path = Path(tempfile.gettempdir())
        stage = stage_in_directory
    else:
        path = output_path
        stage = stage_file
    with ExitStack() as stack:
        with translate_write_errors(path):
            staged_path = stack.enter_context(stage(path))
        yield staged_path


def write_predictions(staged_path: Path, output_path: Path | None) -> None:
    """Move `staged_path` to `output_path`, or copy it to standard output if that is None.

    Raises `InputError` if `output_path` has content that this function did not write.
    """
    if output_path is None:
        _copy_to_stream(staged_path, sys.stdout.buffer)
        return
    with translate_write_errors(output_path):
        if _is_stream(output_path):
            with output_path.open("wb") as stream:
                _copy_to_stream(staged_path, stream)
        else:
            publish_file(staged_path, output_path)


def _copy_to_stream(path: Path, stream: IO[bytes]) -> None:
    with path.open("rb") as source:
        shutil.copyfileobj(source, stream)
    stream.flush()


def _is_stream(path: Path) -> bool:
    with translate_write_errors(path):
        return path.is_char_device() or path.is_fifo()
