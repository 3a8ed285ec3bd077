"""What the benchmarks share: timers, peak memory, tables, and the choice of sections."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from threadpoolctl import threadpool_limits

__all__ = ["FAIRLAB", "ROOT", "best_time", "geometric_mean", "main", "process", "table"]

ROOT = Path(__file__).parents[2]
FAIRLAB = str(Path(sys.executable).with_name("fairlab"))

# A child's peak memory starts at its parent's, so a small process stands between the two.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def best_time(work, repeats=3):
    """The least wall time of `work()`, in seconds, and what it last returned."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        value = work()
        times.append(time.perf_counter() - start)
    return min(times), value


def process(*command, repeats=1):
    """The least wall time of a whole command, run in an empty folder, and its peak memory."""
    usages = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            line = [sys.executable, "-c", _MEASURE, *map(str, command)]
            done = subprocess.run(line, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr}")
        usages.append(Usage(*map(float, done.stdout.split())))
    return min(usages)


def table(title, header, rows):
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def main(*sections):
    """Run the functions named on the command line, or all of them, with one BLAS thread."""
    known = {section.__name__: section for section in sections}
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"No section {', '.join(unknown)}. Choose from {', '.join(known)}.")
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with threadpool_limits(1):
        for name in sys.argv[1:] or known:
            known[name]()
