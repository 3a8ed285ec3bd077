import numpy as np
import pytest

import fairlab
from fairlab.data import dataset

distributed = pytest.importorskip("distributed")

OPTIONS = {"protected": "sex", "tag": "repaid", "num_of_runs": 1, "gamma_res": 2, "num_of_folds": 2}


@pytest.fixture(scope="module")
def scheduler():
    address = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, processes=False, **address
    ) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize("memory_cells", [10**9, 0], ids=["folds spread", "sums over partitions"])
def test_cluster_matches_local_run(
    scheduler, make_loans, assert_tables_equal, tmp_path, monkeypatch, memory_cells
):
    table = make_loans()
    for index, rows in enumerate(np.split(table.index.to_numpy(), [200, 900])):
        table.loc[rows].to_csv(tmp_path / f"part{index}.csv", index=False)
    monkeypatch.setattr(dataset, "_MEMORY_CELLS", memory_cells)
    on_cluster = fairlab.run(OPTIONS, tmp_path, scheduler=scheduler)
    assert_tables_equal(on_cluster, fairlab.run(OPTIONS, table, jobs=1))
