"""A library call leaves the process's settings as it found them."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
from threadpoolctl import threadpool_info, threadpool_limits

import fairlab
from fairlab.core.parallel import limit_blas_threads


def get_blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_blas_limits_restore_thread_count():
    with threadpool_limits(2, "blas"):
        original = get_blas_threads()
        first = limit_blas_threads()
        second = limit_blas_threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_blas_threads() == {1}
        second.__exit__(None, None, None)
        assert get_blas_threads() == original != {1}


def test_concurrent_runs_restore_process_settings(loans, tmp_path):
    def run_audit(index):
        options = {"task": "audit", "protected": "sex", "prediction": "approved"}
        return fairlab.run(options, loans, out=tmp_path / str(index))

    def get_settings():
        return get_blas_threads(), list(warnings.filters), dict(matplotlib.rcParams.copy().items())

    run_audit(0)  # imports every library that a run needs
    with threadpool_limits(2, "blas"), matplotlib.rc_context({"font.size": 17, "backend": "agg"}):
        expected = get_settings()
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(run_audit, range(1, 4)))
        assert get_settings() == expected
