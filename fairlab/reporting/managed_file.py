"""Write a single output file, replacing only one that fairlab wrote and nobody edited."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path

import xxhash

from fairlab.core.errors import InputError
from fairlab.reporting.output_directory import check_writable, staging_directory
from fairlab.reporting.signals import call_on_termination, defer_termination


def write_managed_file(content: bytes, output_path: Path) -> None:
    """Write `content` to `output_path` as `publish_file` does."""
    with stage_file(output_path) as staged_path:
        staged_path.write_bytes(content)
        publish_file(staged_path, output_path)


def stage_file(output_path: Path) -> AbstractContextManager[Path]:
    """Return `stage_in_directory` for the directory of `output_path`."""
    target = output_path.resolve()
    if target.is_dir():
        raise InputError(f"{output_path} is a directory. Give the name of a file.")
    return stage_in_directory(target.parent)


@contextmanager
def stage_in_directory(directory: Path) -> Iterator[Path]:
    """Yield a private path on the file system of `directory`, removed on exit or termination."""
    with (
        staging_directory(check_writable(directory)) as staging,
        call_on_termination(partial(shutil.rmtree, staging, ignore_errors=True)),
    ):
        with suppress(PermissionError):  # FAT and some network file systems have no modes
            staging.chmod(0o700)
        yield staging / "content"


def publish_file(staged_path: Path, output_path: Path) -> None:
    """Move `staged_path` to `output_path` atomically, and record its checksum beside it.

    Raises `InputError` if `output_path` has content that this function did not write.
    """
    target = output_path.resolve()
    checksum_path = target.with_name(f".{target.name}.fairlab-checksum")
    checksum = _compute_checksum(staged_path)
    if target.exists() and target.stat().st_size:
        recorded = checksum_path.read_bytes().strip() if checksum_path.exists() else None
        if _compute_checksum(target) not in (checksum, recorded):
            raise InputError(
                f"{output_path} exists, and fairlab did not write it or it was modified since. "
                "Remove it, or choose another file."
            )
    if target.exists():
        shutil.copymode(target, staged_path)
    staged_checksum = staged_path.with_name("checksum")
    staged_checksum.write_bytes(checksum + b"\n")
    with defer_termination():
        target.parent.mkdir(parents=True, exist_ok=True)
        staged_path.replace(target)
        staged_checksum.replace(checksum_path)


def _compute_checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest().encode()
