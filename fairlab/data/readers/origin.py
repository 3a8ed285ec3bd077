"""From a spec's `file` to sources, and to the keys that will find them again."""

import gzip
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from fairlab.core.errors import InputError
from fairlab.data.readers.locate import (
    STANDARD_INPUT,
    DataLocation,
    find_root_directory,
    locate_data,
)
from fairlab.data.readers.partition import parse_partitions
from fairlab.data.readers.signature import FileFormat, detect_format
from fairlab.data.readers.source import DataSource, translate_read_errors
from fairlab.spec.types import ReadSpec, Spec

if TYPE_CHECKING:
    import pandas as pd

_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class DataOrigin:
    name: str
    sources: tuple[DataSource, ...]
    option_values: Mapping[str, str] = field(default_factory=dict)
    """The `file`, and perhaps `data_set`, that name this data from any directory."""
    notes: tuple[str, ...] = ()

    @staticmethod
    def from_frame(name: str, frame: "pd.DataFrame") -> "DataOrigin":
        return DataOrigin(name, (DataSource(name, frame),))

    @staticmethod
    def from_spec(spec: Spec) -> "DataOrigin":
        assert spec.file is not None
        if spec.file == STANDARD_INPUT:
            if sys.stdin.isatty():
                raise InputError("The data is -, standard input, but nothing is piped into it.")
            name = "standard input"
            return DataOrigin(
                name, (DataSource(name, sys.stdin.buffer.read()),), {"file": spec.file}
            )
        location = locate_data(spec.file, spec.data_set, spec.base_directory)
        notes: tuple[str, ...] = ()
        if location.is_from_catalog and not spec.data_set:
            notes = (f"There is no {spec.file} here, so the catalogue's data set is used.",)
        if entry := location.catalog_entry:
            keys = {"data_set": entry.data_set, "file": entry.file}
            return DataOrigin(entry.file, (DataSource(entry.file, location.path),), keys, notes)
        keys = {"file": os.path.abspath(location.path)}  # noqa: PTH100 (keeps links as they are)
        name = format_display_path(location.path)
        return DataOrigin(name, _build_sources(name, location, spec.read), keys, notes)


def format_display_path(path: Path) -> str:
    """Return `path` relative to the working directory, or its base name if it lies outside.

    The name reaches reports and models, which must not disclose an absolute path.
    """
    absolute = Path(os.path.abspath(path))  # noqa: PTH100
    working_directory = Path.cwd()
    if working_directory.name and absolute.is_relative_to(working_directory):
        return str(absolute.relative_to(working_directory))
    if os.path.exists(absolute):  # noqa: PTH110
        return absolute.name
    return str(absolute.relative_to(find_root_directory(absolute).parent))


def _build_sources(name: str, location: DataLocation, read: ReadSpec) -> tuple[DataSource, ...]:
    if location.files == (location.path,):
        path = location.path
        with translate_read_errors(name):  # a pipe can be read only once, so its bytes are kept
            return (DataSource(name, path.absolute() if path.is_file() else path.read_bytes()),)
    root = find_root_directory(location.path)
    names = {
        file: str(format_display_path(root) / file.relative_to(root)) for file in location.files
    }
    files = _drop_empty_parts(names, has_header=read.header_row != 0)
    if not files:
        raise InputError(f"{name} has no rows of data: each of its files is empty.")
    return tuple(
        DataSource(names[file], file.absolute(), partitions)
        for file, partitions in zip(files, parse_partitions(files, root), strict=True)
    )


def _drop_empty_parts(names: Mapping[Path, str], *, has_header: bool) -> list[Path]:
    """Return the files that have rows. Spark and Dask write a file for an empty partition too."""
    first_lines = {}
    single_line_files = set()
    for file, name in names.items():
        with translate_read_errors(name), file.open("rb") as stream:
            head = stream.read(_HEAD_BYTES)
            file_format = detect_format(head)
            if file_format is FileFormat.PARQUET:
                from pyarrow.parquet import read_metadata

                if not read_metadata(file).num_rows:
                    continue
            elif file_format is FileFormat.GZIP:
                with gzip.open(file) as decompressed:
                    head = decompressed.read(_HEAD_BYTES)
        lines = head.strip().splitlines() or [b""]
        first_lines[file] = lines[0].strip()
        if len(lines) == 1 and len(head) < _HEAD_BYTES:
            single_line_files.add(file)
    empty_contents = {b""}
    if has_header:
        empty_contents |= {first_lines[file] for file in first_lines.keys() - single_line_files}
    return [
        file
        for file, line in first_lines.items()
        if file not in single_line_files or line not in empty_contents
    ]
