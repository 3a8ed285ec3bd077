"""Select and stream the one table in a zip archive."""

from collections.abc import Callable
from pathlib import PurePosixPath
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from fairlab.core.errors import InputError, format_list
from fairlab.data.readers.locate import TABLE_SUFFIXES

_WORKBOOK_MEMBERS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}


def find_table_member(name: str, file: pa.NativeFile) -> str | None:
    """Return the member of the zip `file` that holds the table, or None if it is a workbook."""
    try:
        with ZipFile(file) as archive:
            members = archive.namelist()
    except BadZipFile:
        raise InputError(
            f"{name} cannot be read as a workbook or a zip archive: it is truncated or corrupt."
        ) from None
    if "word/document.xml" in members or "ppt/presentation.xml" in members:
        raise InputError(f"{name} is a Word or PowerPoint document. Export its table as CSV.")
    if _WORKBOOK_MEMBERS.intersection(members):
        return None
    paths = {member: PurePosixPath(member) for member in members if not member.endswith("/")}
    files = [member for member, path in paths.items() if not path.name.startswith((".", "~$"))]
    tables = [member for member in files if paths[member].suffix.lower() in TABLE_SUFFIXES] or files
    if not tables:
        raise InputError(f"{name} is an empty zip archive.")
    if len(tables) > 1:
        raise InputError(
            f"{name} is a zip archive of several files: {format_list(tables)}. Extract it, and "
            "pass one file or the directory to --data."
        )
    return tables[0]


def open_member(name: str, open_file: Callable[[], pa.NativeFile], member: str) -> pa.NativeFile:
    """Return a stream that decompresses `member` as it is read."""
    try:
        return pa.PythonFile(ZipFile(open_file()).open(member), mode="r")
    except RuntimeError:  # includes NotImplementedError
        raise InputError(
            f"{name} is encrypted, or uses an unsupported compression method. Extract it first."
        ) from None
