"""`python -m tests.benchmarks` runs every benchmark, each module in a process of its own."""

import subprocess
import sys
from pathlib import Path

for module in sorted(Path(__file__).parent.glob("bench_*.py")):
    subprocess.run([sys.executable, "-m", f"tests.benchmarks.{module.stem}"], check=True)
