"""One table in memory, streamed, and on a real scheduler with worker processes on loopback."""

import socket
import subprocess
import sys
from contextlib import ExitStack

import pandas as pd
import pytest

import fairlab
from fairlab.core.cluster import open_execution_context
from fairlab.core.errors import ClusterError, InputError

distributed = pytest.importorskip("distributed")

KILL_AT = 15  # tasks submitted: past the reading of four files, with work under way
COMMON = {"protected": "sex", "sample_weight": "copies"}
JOBS = {
    "proxy": {"task": "proxy", "tag": "approved", "epsilon": [0.001, 0.01]},
    "glm_proxy": {
        "task": "proxy",
        "tag": "age",
        "family": "gamma",
        "exposure": "copies",
        "epsilon": [0.001, 0.01],
    },
    "audit": {"task": "audit", "tag": "approved", "prediction": "balance", "threshold": 0},
    "strategic": {"task": "strategic", "tag": "age", "share": 0.5},
    "classifier": {"tag": "approved", "num_of_runs": 2, "num_of_folds": 2, "refine": False},
}


class Cluster:
    def __init__(self, directory, stack):
        self.folder, self.stack, self.workers = directory, stack, []
        self.scheduler = self._start("scheduler", "--port=0", "--dashboard-address=127.0.0.1:0")
        client = distributed.Client(scheduler_file=str(directory / "address"), set_as_default=False)
        self.client = stack.enter_context(client)
        self.address = client.scheduler.address

    def fill(self, worker_count=2):
        while len(self.workers) < worker_count:
            options = ("--no-nanny", "--nthreads=1", "--dashboard-address=127.0.0.1:0")
            self.workers.append(self._start("worker", *options, f"--local-directory={self.folder}"))
        self.client.wait_for_workers(worker_count, timeout=60)

    def _start(self, *args):
        shared = ("--host=127.0.0.1", "--no-dashboard", f"--scheduler-file={self.folder}/address")
        line = [sys.executable, "-m", "dask", *args, *shared]
        process = self.stack.enter_context(subprocess.Popen(line, stderr=subprocess.DEVNULL))
        self.stack.callback(process.kill)
        return process


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), stack)


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.fill()
    return shared_cluster


@pytest.fixture
def table(loans, here):
    """Also saved in parts. A level first appears in the last, and a column lies near 1e9."""
    loans.loc[390:, "region"] = "Atlantis"
    loans = loans.assign(copies=loans.index % 3 + 1, stamp=1e9 + loans.income.fillna(0) % 3)
    (here / "parts").mkdir()
    for start in range(0, len(loans), 100):
        loans[start : start + 100].to_csv(f"parts/{start:03}.csv", index=False)
    return loans


def assert_same(actual, expected):
    assert actual.data.dropped == expected.data.dropped
    assert actual.tables.keys() == expected.tables.keys()
    for name, table in actual.tables.items():
        pd.testing.assert_frame_equal(table, expected[name], rtol=1e-8, atol=1e-8, obj=name)


@pytest.mark.parametrize("task", JOBS)
def test_memory_stream_and_cluster_agree(cluster, table, small_blocks, monkeypatch, task):
    options = COMMON | JOBS[task]
    expected = fairlab.run(options, table)
    monkeypatch.setattr("fairlab.proxy_analysis.term_rows._MAX_CACHED_CELLS", 0)
    assert_same(fairlab.run(options, "parts", scheduler=cluster.address), expected)
    small_blocks()
    assert_same(fairlab.run(options, "parts"), expected)


def test_large_classifier_sums_over_partitions(cluster, table, monkeypatch):
    grid = {"num_of_runs": 1, "num_of_folds": 1, "weight": {"gt": 0, "lt": 40}, "weight_res": 2}
    options = COMMON | JOBS["classifier"] | grid | {"drop": "stamp"}
    expected = fairlab.run(options, table)
    monkeypatch.setattr("fairlab.data.dataset._MEMORY_CELLS", 0)
    monkeypatch.setattr("fairlab.data.dataset.Dataset.load_rows", None)
    assert_same(fairlab.run(options, "parts", scheduler=cluster.address), expected)


@pytest.mark.parametrize("cells", [1 << 27, 0], ids=["folds", "partitions"])
def test_killed_worker_changes_no_result(cluster, table, monkeypatch, cells):
    grid = {"num_of_runs": 1, "num_of_folds": 3, "weight": {"gt": 0, "lt": 40}, "weight_res": 2}
    options = COMMON | JOBS["classifier"] | grid | {"drop": "stamp"}
    expected = fairlab.run(options, table)
    monkeypatch.setattr("fairlab.data.dataset._MEMORY_CELLS", cells)
    submit, victim, futures = distributed.Client.submit, cluster.workers.pop(), []

    def submit_and_kill(client, *call, **keywords):
        futures.append(submit(client, *call, **keywords))
        if len(futures) == KILL_AT:
            victim.kill()
        return futures[-1]

    monkeypatch.setattr(distributed.Client, "submit", submit_and_kill)
    assert_same(fairlab.run(options, "parts", scheduler=cluster.address), expected)
    assert victim.wait(10) < 0


def test_bad_data_on_a_worker_gets_the_same_message(cluster, table, cli, here):
    with (here / "parts/200.csv").open("a") as file:
        file.write("Male,30\n")
    done = cli(f"proxy --data parts --protected sex --scheduler {cluster.address}", 2)
    assert "200.csv, line 102" in done.stderr


def test_unreachable_scheduler_raises(monkeypatch):
    monkeypatch.setattr("fairlab.core.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(InputError, match=f"No Dask scheduler answers at {address}"):
            open_execution_context(1, address).__enter__()


@pytest.mark.parametrize(
    ("victim", "message"), [("worker", "Every worker .* has stopped"), ("scheduler", "was lost")]
)
def test_run_raises_if_cluster_dies(table, tmp_path, monkeypatch, victim, message):
    monkeypatch.setattr("fairlab.core.cluster._WORKER_SECONDS", 1)
    with ExitStack() as stack:
        cluster = Cluster(tmp_path, stack)
        cluster.fill(1)
        cluster.client.close()
        process = cluster.scheduler if victim == "scheduler" else cluster.workers[0]
        submit = distributed.Client.submit

        def kill_and_submit(client, *args, **keywords):
            process.kill()
            return submit(client, *args, **keywords)

        monkeypatch.setattr(distributed.Client, "submit", kill_and_submit)
        with pytest.raises(ClusterError, match=message):
            fairlab.run(COMMON | JOBS["proxy"], "parts", scheduler=cluster.address)


def test_command_exits_1_if_worker_lacks_fairlab(cluster, table, cli):
    hide = "import sys, fairlab; sys.saved = fairlab; sys.modules['fairlab'] = None"
    restore = "import sys; sys.modules['fairlab'] = sys.saved"
    cluster.client.run(exec, hide)
    try:
        done = cli(f"proxy --data parts --protected sex --scheduler {cluster.address}", 1)
    finally:
        cluster.client.run(exec, restore)
    assert "has no fairlab. Install fairlab" in done.stderr
