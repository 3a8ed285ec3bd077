"""Find the files that a spec's `file` and `data_set` refer to."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fairlab.core import catalog
from fairlab.core.bundle import BUNDLE
from fairlab.core.errors import InputError

STANDARD_INPUT = "-"

_PART_SUFFIXES = {".csv", ".tsv", ".psv", ".gz", ".parquet", ".pq", ".xlsx"}
"""In a directory these take precedence: a `.dta` or `.zip` beside them is usually a copy."""
TABLE_SUFFIXES = _PART_SUFFIXES | {
    *(".xls", ".ods", ".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt", ".zip")
}


@dataclass(frozen=True)
class DataLocation:
    path: Path
    """A file, a directory or a pattern."""
    files: tuple[Path, ...]
    catalog_entry: catalog.CatalogEntry | None = None
    """The catalogue's entry, if the data is its bundled or downloaded copy."""
    is_from_catalog: bool = False
    """Whether the catalogue supplied the name of the data set."""


def locate_data(file: str, data_set: str | None, directory: Path) -> DataLocation:
    """Look beside the option file, then under each root of data sets, then download."""
    given_path = directory / Path(file).expanduser()
    if files := _list_files(given_path):
        return DataLocation(given_path, files)
    entries = (e for e in catalog.CATALOG if e.file == file and data_set in (None, e.data_set))
    entry = next(entries, None)
    data_set = entry.data_set if entry else data_set
    searched_paths = [given_path]
    if data_set:
        shared_roots = [Path(root) for root in [os.environ.get("FAIRLAB_DATA")] if root]
        local_roots = [directory / "datasets", directory.resolve().parent / "datasets"]
        for root in (*local_roots, *shared_roots, BUNDLE / "datasets"):
            path = root / data_set / file
            if files := _list_files(path):
                bundled = path.resolve().is_relative_to(BUNDLE / "datasets")
                return DataLocation(path, files, entry if bundled else None, entry is not None)
            searched_paths.append(path)
    if entry and entry.url:
        path = catalog.download_data_set(entry)
        return DataLocation(path, (path,), entry, True)
    path_list = ", ".join(dict.fromkeys(map(str, searched_paths)))
    raise InputError(
        f"The data file {file} does not exist. Check its path; looked for {path_list}."
    )


def _list_files(path: Path) -> tuple[Path, ...]:
    """Return the data files of a file path, a directory or a glob pattern."""
    if os.path.isdir(path):  # noqa: PTH112 (unlike pathlib, never raises)
        files = _list_directory(path)
        if not files:
            raise InputError(
                f"The directory {path} holds no CSV, Parquet, Excel, Stata, SPSS or SAS file."
            )
        return tuple(sorted(files))
    if os.path.exists(path):  # noqa: PTH110
        return (path,)
    root = find_root_directory(path)
    matches = set()
    for match in map(Path, glob.glob(str(path), recursive=True)):  # noqa: PTH207
        if _is_partition_directory(match):
            matches.update(_list_directory(match))
        elif match.is_file() and not _is_auxiliary_file(match.relative_to(root)):
            matches.add(match)
    return tuple(sorted(matches))


def find_root_directory(path: Path) -> Path:
    """Return the directory `path`, or the deepest one above a file or a pattern's wildcards."""
    if os.path.isdir(path):  # noqa: PTH112
        return path
    if os.path.exists(path):  # noqa: PTH110
        return path.parent
    return next(parent for parent in path.parents if not re.search(r"[*?[]", str(parent)))


def _list_directory(directory: Path) -> list[Path]:
    files = list(_walk_partitions(directory))
    for suffixes in (_PART_SUFFIXES, TABLE_SUFFIXES):
        if tables := [file for file in files if file.suffix.lower() in suffixes]:
            return tables
    return []


def _walk_partitions(directory: Path) -> Iterator[Path]:
    """Yield the files in `directory` and, recursively, in its `key=value` subdirectories."""
    try:
        paths = list(directory.iterdir())
    except OSError as error:
        raise InputError(f"Cannot list the directory {directory}: {error.strerror}.") from None
    for path in paths:
        if _is_partition_directory(path):
            yield from _walk_partitions(path)
        elif path.is_file() and not path.name.startswith((".", "_", "~$")):
            yield path


def _is_partition_directory(path: Path) -> bool:
    return "=" in path.name[1:] and not path.name.startswith(".") and path.is_dir()


def _is_auxiliary_file(path: Path) -> bool:
    """Whether `path` is a marker such as `_SUCCESS`, uncommitted output, or an Excel lock file."""
    is_marker = path.name.startswith("_") and path.suffix.lower() not in TABLE_SUFFIXES
    return is_marker or "_temporary" in path.parts or path.name.startswith("~$")
