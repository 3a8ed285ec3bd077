import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fairlab.core.errors import InputError
from fairlab.reporting.output_directory import (
    MANIFEST,
    MANIFEST_FORMAT,
    OutputDirectory,
    make_directory_name,
)


def make_files(experiment, names=("summary.csv", "report.html")):
    files = {name: f"{name} of {experiment}".encode() for name in names}
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    manifest = {"format": MANIFEST_FORMAT, "experiment": experiment, "files": digests}
    return {**files, MANIFEST: json.dumps(manifest).encode()}


def write_run(path, experiment, chosen=False, **options):
    return OutputDirectory(path, chosen).write_files(make_files(experiment, **options), experiment)


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize(
    ("description", "name"),
    [
        ("COMPAS, by race", "compas-by-race"),
        ("../../x", "x"),
        ("C:\\Windows\\..", "c-windows"),
        ("..", "proxy"),
        ("aux", "aux-proxy"),
        ("审计 2024", "审计-2024"),
        ("word " * 99, "-".join(["word"] * 12)),
    ],
)
def test_directory_name_is_one_safe_component(description, name):
    assert make_directory_name(description, "proxy") == name


def test_default_name_is_reused_only_by_same_experiment(tmp_path):
    names = [write_run(tmp_path / "run", experiment).name for experiment in "abab"]
    assert names == ["run", "run-2", "run", "run-2"]
    (tmp_path / "run/summary.csv").write_text("with my remarks")
    assert write_run(tmp_path / "run", "a").name == "run-3"
    assert (tmp_path / "run/summary.csv").read_text() == "with my remarks"


def test_write_replaces_only_managed_files(tmp_path):
    (tmp_path / "notes.txt").write_bytes(b"mine")
    write_run(tmp_path, "a", chosen=True, names=["summary.csv", "stale.png"])
    write_run(tmp_path, "b", chosen=True)
    assert read_directory(tmp_path) == {**make_files("b"), "notes.txt": b"mine"}


@pytest.mark.parametrize("name", ["summary.csv", MANIFEST])
def test_write_raises_if_unmanaged_file_exists(tmp_path, name):
    (tmp_path / name).write_bytes(b"mine")
    with pytest.raises(InputError, match=name):
        write_run(tmp_path, "a", chosen=True)
    assert read_directory(tmp_path) == {name: b"mine"}


@pytest.mark.parametrize("failure", [KeyboardInterrupt, PermissionError])
@pytest.mark.parametrize("step", range(7))
def test_failed_rename_rolls_back(tmp_path, monkeypatch, failure, step):
    write_run(tmp_path, "a", chosen=True)
    rename, calls = Path.rename, iter(range(99))

    def rename_or_fail(source, target):
        if next(calls) == step:
            raise failure
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", rename_or_fail)
    with pytest.raises((KeyboardInterrupt, InputError)):
        write_run(tmp_path, "b", chosen=True)
    assert read_directory(tmp_path) == make_files("a")


@pytest.mark.parametrize("chosen", [False, True])
def test_concurrent_writes_do_not_interleave(tmp_path, chosen):
    with ThreadPoolExecutor(8) as pool:
        directories = set(
            pool.map(lambda name: write_run(tmp_path / "run", name, chosen), "abcdefgh")
        )
    assert directories == set(tmp_path.iterdir()) and len(directories) == (1 if chosen else 8)
    for directory in directories:
        assert read_directory(directory) in map(make_files, "abcdefgh")


def test_check_raises_if_parent_is_a_file(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        OutputDirectory(tmp_path / "file/results", is_explicit=True).check_usable()


def test_check_tries_an_unwritable_directory_once(tmp_path, monkeypatch):
    attempts = []

    def deny_access(path, **_):
        attempts.append(path.parent)
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "mkdir", deny_access)
    with pytest.raises(InputError, match="Permission denied"):
        OutputDirectory(tmp_path / "results", is_explicit=True).check_usable()
    assert attempts == [tmp_path]
