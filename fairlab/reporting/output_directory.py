"""Write a run's files to a directory atomically, without replacing unmanaged files.

A file is managed if the directory's manifest lists it with its current checksum.
"""

import errno
import hashlib
import json
import os
import re
import secrets
import shutil
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from fairlab.core.errors import InputError, format_list
from fairlab.reporting.signals import defer_termination

MANIFEST = "manifest.json"
MANIFEST_FORMAT = "fairlab-results"

_LOCK_NAME = ".fairlab-replacing"
_LOCK_TIMEOUT_SECONDS = 10
_MAX_NAME_LENGTH = 60


def make_directory_name(description: str, default_name: str) -> str:
    """Return one safe path component made of the words of `description`, or `default_name`."""
    name = "-".join(re.findall(r"\w+", description.lower())) or default_name
    if len(name) > _MAX_NAME_LENGTH:
        name = name[: _MAX_NAME_LENGTH + 1].rsplit("-", 1)[0][:_MAX_NAME_LENGTH]
    is_windows_device = re.fullmatch(r"con|prn|aux|nul|com\d|lpt\d", name)
    return f"{name}-{default_name}" if is_windows_device else name


def iter_numbered_paths(path: Path) -> Iterator[Path]:
    """Yield `path`, then `path` with -2, -3 and so on appended to its stem."""
    yield path
    yield from (path.with_name(f"{path.stem}-{number}{path.suffix}") for number in count(2))


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError`, other than a broken pipe, to an `InputError` that names `path`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error  # Arrow's text names its file
        raise InputError(
            f"Cannot write to {path}: {cause}. Choose another path with --out."
        ) from None


def check_writable(directory: Path) -> Path:
    """Return the nearest existing path at or above `directory`; raise `OSError` if unwritable.

    `tempfile` cannot be the probe: on Windows it retries a permission error indefinitely.
    """
    existing = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    with defer_termination(), staging_directory(existing):
        return existing


@contextmanager
def staging_directory(parent: Path) -> Iterator[Path]:
    """Create a hidden directory in `parent`, and on exit remove it with its content."""
    staging = parent / f".fairlab-{secrets.token_hex(8)}"
    try:
        staging.mkdir(parents=True)
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@dataclass(frozen=True)
class OutputDirectory:
    path: Path
    is_explicit: bool
    """Whether the user gave `path`. If not, a numbered variant of it may be used."""

    def check_usable(self, input_paths: Collection[Path] = ()) -> None:
        """Raise `InputError` if writing would fail, or would replace one of `input_paths`."""
        with translate_write_errors(self.path):
            check_writable(self.path if self.is_explicit else self.path.parent)
            if not self.is_explicit:
                return
            # While another run holds the lock the files are changing; `place` checks them again.
            if not (self.path / _LOCK_NAME).exists():
                names = ("options.json", "report.html", MANIFEST)
                managed = _list_managed_files(self.path)
                self._raise_on_conflicts(_find_conflicts(self.path, names, managed))
            listed = read_manifest(self.path).get("files", ())
            replaced = {(self.path / name).resolve() for name in listed}
            if overwritten := [path for path in input_paths if path.resolve() in replaced]:
                raise InputError(
                    f"This run reads {overwritten[0]}, and its results would replace that file. "
                    "Choose another directory with --out."
                )

    def write_files(self, files: Mapping[str, bytes], experiment: str) -> Path:
        """Write `files`, which include the manifest, and return their directory."""
        with translate_write_errors(self.path), defer_termination():
            for directory in iter_numbered_paths(self.path):
                if not os.path.lexists(directory) and _create_directory(directory, files):
                    return directory
                if self.is_explicit or read_manifest(directory).get("experiment") == experiment:
                    if not (conflicts := _replace_files(directory, files)):
                        return directory
                    if self.is_explicit:
                        self._raise_on_conflicts(conflicts)
        raise AssertionError("numbered is infinite")

    def _raise_on_conflicts(self, names: Collection[str]) -> None:
        if names:
            raise InputError(
                f"{self.path} contains {format_list(names)}, which fairlab did not write or which "
                "changed since. Move that, or choose another directory with --out."
            )


def read_manifest(directory: Path) -> Mapping[str, Any]:
    """Return the manifest of `directory`, or an empty mapping if it has no valid one."""
    """Return the manifest in `directory`, or an empty mapping if there is no valid one."""
    try:
        stored = json.loads((directory / MANIFEST).read_bytes())
        return stored if stored["format"] == MANIFEST_FORMAT and stored["files"].keys() else {}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}


def _list_managed_files(directory: Path) -> list[str]:
    checksums = read_manifest(directory).get("files", {})
    unmodified = [
        path.name
        for path in directory.glob("*")
        if path.name in checksums
        and path.is_file()
        and hashlib.sha256(path.read_bytes()).hexdigest() == checksums[path.name]
    ]
    return [MANIFEST, *unmodified] if checksums else []


def _find_conflicts(directory: Path, names: Collection[str], managed: Collection[str]) -> list[str]:
    """Return the `names` that exist in `directory` and are not in `managed`."""
    return [name for name in names if os.path.lexists(directory / name) and name not in managed]


@contextmanager
def _stage_files(parent: Path, files: Mapping[str, bytes]) -> Iterator[Path]:
    with staging_directory(parent) as staging:
        for name, content in files.items():
            (staging / name).write_bytes(content)
        yield staging


def _try_rename(staging: Path, target: Path) -> bool:
    """Rename `staging` unless `target` exists. Of two concurrent calls, exactly one succeeds."""
    try:
        staging.rename(target)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
            return False
        raise
    return True


def _create_directory(directory: Path, files: Mapping[str, bytes]) -> bool:
    with _stage_files(directory.parent, files) as staging:
        return _try_rename(staging, directory)


def _replace_files(directory: Path, files: Mapping[str, bytes]) -> list[str]:
    """Replace the managed files with `files`, or change nothing and return the conflicts."""
    lock = directory / _LOCK_NAME
    deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
    with _stage_files(directory, files) as staging:
        while not _try_rename(staging, lock):
            if time.monotonic() > deadline:
                raise InputError(
                    f"Another run is writing to {directory}, or was killed while it did. If none "
                    f"is running, remove {lock}; it may contain files of the earlier results."
                )
            time.sleep(0.05)
        try:
            managed = _list_managed_files(directory)
            if not (conflicts := _find_conflicts(directory, files, managed)):
                backups = [(directory / name, lock / f"earlier-{name}") for name in managed]
                _move_atomically([*backups, *((lock / name, directory / name) for name in files)])
        finally:
            lock.rename(staging)
    return conflicts


def _move_atomically(moves: list[tuple[Path, Path]]) -> None:
    """Rename each (source, target) pair, and roll back on any exception, including Ctrl-C."""
    started = []
    try:
        for source, target in moves:
            started.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(started):
            if not source.exists():
                target.rename(source)
        raise
