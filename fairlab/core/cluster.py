"""Choose where a run executes: on this machine's cores, or on a Dask cluster."""

import os
import pkgutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from fairlab import __version__
from fairlab.core.errors import ClusterError, InputError
from fairlab.core.parallel import ExecutionContext

_CONNECT_SECONDS = 3
_WORKER_SECONDS = 20
"""How long the cluster may have no worker, which allows one to start or restart."""
_POLL_SECONDS = 1
_VERSION_NAME = "fairlab:__version__"


class ClusterClient:
    """A Dask client whose waits end with an error when the cluster can no longer finish."""

    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._address = address
        self._checked_workers: set[str] = set()

    def submit(self, function: Callable[..., Any], *args: Any) -> Any:
        """Return the future of `function(*args)`."""
        with self._translate_errors():
            return self._client.submit(function, *args, pure=False)

    def gather(self, futures: Sequence[Any]) -> list[Any]:
        """Return the results of `futures`, checking the workers while any is pending."""
        from distributed import KilledWorker

        last_seen = time.monotonic()
        while True:
            with self._translate_errors():
                try:
                    for future in futures:
                        if not future.done():
                            future.exception(timeout=_POLL_SECONDS)  # waits, and fetches no result
                    break
                except TimeoutError:
                    if self.check_workers():
                        last_seen = time.monotonic()
            if time.monotonic() - last_seen > _WORKER_SECONDS:
                raise ClusterError(
                    f"Every worker of the scheduler at {self._address} has stopped. See their "
                    "logs for the cause, such as too little memory, and start them again."
                )
        try:
            with self._translate_errors():
                return list(self._client.gather(list(futures)))
        except KilledWorker:
            raise ClusterError(
                f"Several workers of {self._address} died on the same task. Give them more "
                "memory, or split the data into smaller files."
            ) from None

    def check_workers(self) -> bool:
        """Raise if a new worker lacks this version of fairlab. Return whether any worker runs."""
        workers = set(self._client.nthreads())
        if new_workers := sorted(workers - self._checked_workers):
            versions = self._client.run(
                pkgutil.resolve_name, _VERSION_NAME, workers=new_workers, on_error="return"
            )
            for address, version in versions.items():
                if not isinstance(version, OSError):  # which a worker that has just died gives
                    _check_version(f"The Dask worker {address}", version)
            self._checked_workers.update(new_workers)
        return bool(workers)

    def check_scheduler(self) -> None:
        """Raise unless the scheduler, which unpickles each task, has this version of fairlab."""
        try:
            version = self._client.run_on_scheduler(pkgutil.resolve_name, _VERSION_NAME)
        except ImportError as error:
            version = error
        _check_version(f"The Dask scheduler {self._address}", version)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            raise ClusterError(
                f"The connection to the Dask scheduler at {self._address} was lost. Start it "
                "again, and repeat the run."
            ) from None


def _check_version(process_name: str, version: object) -> None:
    if version != __version__:
        found = f"fairlab {version}" if isinstance(version, str) else "no fairlab"
        raise ClusterError(f"{process_name} has {found}. Install fairlab {__version__} there.")


@contextmanager
def open_execution_context(jobs: int | None, scheduler: str | None) -> Iterator[ExecutionContext]:
    """Yield a context of `jobs` threads (default: one per core), connected to `scheduler`."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    jobs = (cores or 1) if jobs is None or jobs < 1 else jobs
    if scheduler is None:
        yield ExecutionContext(jobs)
        return
    try:
        from dask import config
        from distributed import Client
    except ImportError:
        raise InputError(
            '--scheduler needs Dask. Install fairlab with its extra: pip install ".[dask]".'
        ) from None
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`, and give "
            "the address that it prints."
        ) from None
    # The classifier sends a small table as a task on purpose: see `parallel.map_parallel`.
    with client, config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise InputError(
                f"The scheduler at {scheduler} has no workers. Start some with "
                f"`dask worker {scheduler}`."
            ) from None
        cluster = ClusterClient(client, scheduler)
        cluster.check_scheduler()
        cluster.check_workers()
        yield ExecutionContext(jobs, client=cluster)
