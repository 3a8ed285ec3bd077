import os
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import settings
from threadpoolctl import threadpool_limits

from fairlab.cli.main import cli as commands
from fairlab.core.parallel import ExecutionContext
from fairlab.data.dataset import Dataset
from fairlab.data.readers.source import DataSource
from fairlab.jobs import add_column_requirements
from fairlab.spec.load import build_spec

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def public_data():
    """Find a public data set that the repository does not hold, or skip the test."""

    def find_file(name):
        directory = os.environ.get("FAIRLAB_DATA")
        if not directory or not (Path(directory) / name).exists():
            pytest.skip(f"{name} is not in the directory that FAIRLAB_DATA names")
        return (Path(directory) / name).resolve()

    return find_file


@pytest.fixture
def loans():
    """Applications with numeric, categorical and missing inputs, and the target last."""
    random, n = np.random.default_rng(1), 400
    table = pd.DataFrame(
        {
            "sex": random.choice(["Female", "Male"], n),
            "age": random.integers(18, 80, n),
            "region": random.choice(["East coast", "North", "Zürich"], n),
            "income": random.lognormal(10.5, 0.5, n).round(2),
            "balance": random.normal(0, 2000, n).round(2),
        }
    )
    table.loc[[5, 77, 130], "income"] = np.nan
    merit = (table.age - 45) / 15 + (table.sex == "Male") + table.balance / 2000
    return table.assign(approved=np.where(merit + random.normal(size=n) > 0.5, "yes", "no"))


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(here, monkeypatch):
    """Run a command in this process and check its exit status. Plots are drawn on request."""

    def invoke(line, status=0, stdin=None, plots=False):
        with monkeypatch.context() as patch:
            if not plots:
                patch.setattr("fairlab.reporting.result_files.render_plots", lambda _: {})
            args = shlex.split(line) if isinstance(line, str) else list(map(str, line))
            result = CliRunner().invoke(commands, args, input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def dataset():
    """Prepare text, bytes or a data frame. By default every column but the last is an input."""

    def prepare_dataset(content, **options):
        content = content.encode() if isinstance(content, str) else content
        options = {"task": "proxy" if "protected" in options else "strategic", **options}
        spec = add_column_requirements(build_spec(options, needs_file=False))
        prepared = Dataset(spec, [DataSource("data.csv", content)], "data.csv", ExecutionContext())
        prepared.load_rows()
        return prepared

    return prepare_dataset


@pytest.fixture
def small_blocks(monkeypatch):
    """From this call on, even a small file is streamed in many blocks."""

    def enable_small_blocks():
        monkeypatch.setattr("fairlab.data.readers.delimited.WHOLE_BYTES", 0)
        monkeypatch.setattr("fairlab.data.readers.delimited.BLOCK_BYTES", 1024)
        monkeypatch.setattr("fairlab.data.readers.table.BLOCK_CELLS", 300)

    return enable_small_blocks
