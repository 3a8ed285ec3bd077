"""The built package works away from the checkout, with its schema, templates and data."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def run_command(*args, **options):
    process = subprocess.run(list(map(str, args)), capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_package_runs_examples(here, route):
    source = here / "source"
    for name in ("fairlab", "options", "datasets"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    if route == "wheel":
        run_command(*PIP, "wheel", *OFFLINE, "--no-cache-dir", source)
        (target,) = here.glob("*.whl")
    elif shutil.which("git"):
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
            run_command(*git, *words)
        target = f"git+{source.as_uri()}"
    else:
        pytest.skip("git is not on PATH")
    run_command(*PIP, "install", *OFFLINE, "--no-cache-dir", "--target", "site", target)
    shutil.rmtree(source)

    isolated = {"env": os.environ | {"PYTHONPATH": str(here / "site"), "FAIRLAB_DATA": ""}}
    python = [sys.executable, "-c", "import fairlab.core.bundle as b; print(b.BUNDLE)"]
    assert run_command(*python, **isolated).stdout.startswith(str(here / "site"))
    run_command(sys.executable, "-m", "fairlab", "synth", "--epsilon", "0.1", **isolated)
    process = run_command(sys.executable, "-m", "fairlab", "run", "options/compas.json", **isolated)
    assert "the bundled copy is used" in process.stderr
    assert len(list(here.glob("results/*/report.html"))) == 2
