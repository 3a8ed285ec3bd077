"""Behaviour that needs a subprocess: a terminal, signals, a full disk and `main`."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from fairlab.core.bundle import BUNDLE

pty = pytest.importorskip("pty")

MODEL_PATH = Path(__file__).parents[1] / "models/model_format_1.json"
ROWS = "age,region,smoker,income\n40,North,no,30000\n"
PREDICT = ["predict", MODEL_PATH, "--data", "new.csv"]


def run_main(arguments, setup="", stdout=subprocess.PIPE):
    """Run `main` in a subprocess, after the Python statements in `setup`."""
    program = f"{setup}\nfrom fairlab.cli.main import main\nmain()"
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=120)


def send_sigterm_after(module, attribute):
    """Return statements that make the process terminate itself after a call of `attribute`."""
    return f"""
import os, signal, {module}
original = {module}.{attribute}
def call_then_terminate(*arguments):
    result = original(*arguments)
    os.kill(os.getpid(), signal.SIGTERM)
    return result
{module}.{attribute} = call_then_terminate
"""


def test_sigint_during_progress_bar_keeps_earlier_results(cli, here):
    import termios

    cli("run options/compas_audit.json --out out")
    before = {path.name: path.read_bytes() for path in (here / "out").iterdir()}
    options = json.loads((BUNDLE / "options/compas.json").read_text()) | {"num_of_runs": 300}
    (here / "long.json").write_text(json.dumps(options))

    primary_fd, terminal_fd = pty.openpty()
    termios.tcsetwinsize(terminal_fd, (24, 100))
    command = [sys.executable, "-m", "fairlab", "run", "long.json", "--out", "out", "--jobs", "2"]
    # A suite that a script starts in the background would pass on an ignored SIGINT.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal_fd) as process:
        signal.signal(signal.SIGINT, handler)
        os.close(terminal_fd)
        output = b""
        while b"% |" not in output:
            output += os.read(primary_fd, 4096)
        process.send_signal(signal.SIGINT)
        while b"Aborted" not in output:
            output += os.read(primary_fd, 4096)
    os.close(primary_fd)
    assert process.returncode == 1 and b"Traceback" not in output
    assert {path.name: path.read_bytes() for path in (here / "out").iterdir()} == before


@pytest.mark.parametrize(
    ("module", "attribute", "expected_outputs"),
    [
        ("fairlab.reporting.predictions", "CsvBuffer.append", set()),
        ("fairlab.reporting.managed_file", "_compute_checksum", set()),
        ("pathlib", "Path.replace", {"scored.csv", ".scored.csv.fairlab-checksum"}),
    ],
)
def test_sigterm_in_predict_leaves_no_temporary_file(here, module, attribute, expected_outputs):
    (here / "new.csv").write_text(ROWS)
    process = run_main([*PREDICT, "--out", "scored.csv"], send_sigterm_after(module, attribute))
    assert process.returncode == -signal.SIGTERM
    assert {path.name for path in here.iterdir()} == {"new.csv", *expected_outputs}


def test_predict_to_stdout_ignores_other_temporary_files(here):
    (here / "new.csv").write_text(ROWS)
    (here / "temporary" / "fairlab-predictions").mkdir(parents=True)
    process = run_main(PREDICT, "import tempfile\ntempfile.tempdir = 'temporary'")
    assert process.returncode == 0 and "prediction" in process.stdout
    assert [path.name for path in (here / "temporary").iterdir()] == ["fairlab-predictions"]


def test_sigterm_while_staging_results_leaves_no_staging_file(here):
    setup = send_sigterm_after("pathlib", "Path.write_bytes")
    setup += "import fairlab.reporting.result_files as files\nfiles.render_plots = lambda plots: {}"
    process = run_main(["run", "options/compas_audit.json", "--out", "out"], setup)
    assert process.returncode == -signal.SIGTERM
    assert not list(here.rglob(".fairlab-*"))
    listed = json.loads((here / "out/manifest.json").read_bytes())["files"]
    assert {path.name for path in (here / "out").iterdir()} == {"manifest.json", *listed}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="There is no /dev/full")
@pytest.mark.parametrize("arguments", [["--help"], PREDICT])
def test_full_disk_under_stdout_is_reported(here, arguments):
    (here / "new.csv").write_text(ROWS)
    with Path("/dev/full").open("w") as full_device:
        process = run_main(arguments, stdout=full_device)
    assert process.returncode == 1
    assert process.stderr == "Error: Cannot write to standard output: No space left on device.\n"


def test_pattern_is_not_expanded_by_click_on_windows(here):
    for name in ("a.csv", "b.csv"):
        (here / name).write_text(ROWS)
    setup = (
        "import click.core, os, types\n"
        "click.core.os = types.SimpleNamespace(**{**vars(os), 'name': 'nt'})"
    )
    process = run_main(["predict", MODEL_PATH, "--data", "*.csv"], setup)
    assert process.stderr == "Scored 2 of 2 rows.\n"
