"""Parallel execution on threads or on a cluster, with results reduced in a fixed order."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import reduce
from operator import add, call
from typing import Any, Generic, TypeVar

T = TypeVar("T")
U = TypeVar("U")


def _ignore_progress(done: int, total: int) -> None:
    """Show no progress."""


@dataclass(frozen=True)
class ExecutionContext:
    """Execution resources and callbacks. No field changes a result."""

    jobs: int = 1
    progress: Callable[[int, int], None] = _ignore_progress
    """Called with the completed and the total step count."""
    client: Any = None
    """A `ClusterClient`, when the run is on a cluster."""


class _ProcessSettings:
    """What concurrent calls have changed in the process, and how many are running."""

    lock = threading.Lock()
    call_count = 0
    restorers = ExitStack()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Hold BLAS to one thread. The last of any concurrent calls restores the original count.

    It restores the warning filters too: pandas and SciPy use `warnings.catch_warnings`, which
    leaves filters behind when threads interleave.
    """
    from threadpoolctl import threadpool_limits

    with _ProcessSettings.lock:
        if not _ProcessSettings.call_count:
            _ProcessSettings.restorers.enter_context(warnings.catch_warnings())
        # Each call limits again, since it may have loaded another BLAS library.
        _ProcessSettings.restorers.enter_context(threadpool_limits(1, "blas"))
        _ProcessSettings.call_count += 1
    try:
        yield
    finally:
        with _ProcessSettings.lock:
            _ProcessSettings.call_count -= 1
            if not _ProcessSettings.call_count:
                _ProcessSettings.restorers.close()


def map_parallel(
    function: Callable[[T], U], tasks: Sequence[T], context: ExecutionContext
) -> Iterator[U]:
    """Yield `function(task)` for each task in order, using the cluster or threads of `context`."""
    if context.client is not None:
        # `function` may hold a table, so it is sent once, as the result of a task. Scattered data
        # would be lost with its worker, whereas the scheduler can run a task again.
        shared = context.client.submit(_BoundCall(_get_second, (function,)), None)
        futures = [context.client.submit(_BoundCall(call, (task,)), shared) for task in tasks]
        yield from (context.client.gather([future])[0] for future in futures)
    elif context.jobs == 1 or len(tasks) < 2:
        yield from map(function, tasks)
    else:
        from joblib import Parallel, delayed

        calls = (delayed(function)(task) for task in tasks)
        yield from Parallel(context.jobs, backend="threading", return_as="generator")(calls)


def _get_second(first: object, second: T) -> T:
    return second


@dataclass(frozen=True)
class Partitions(Generic[T]):
    """Ordered parts of a table: values in memory or, with a client, futures on its workers."""

    parts: Sequence[Any]
    client: Any = None
    pool: Executor | None = None
    """Threads that share the work on parts in memory."""

    def map(self, function: Callable[..., U], *args: Any) -> "Partitions[U]":
        """Return the partitions `function(part, *args)`, each computed where its part is."""
        return self._apply_calls([_BoundCall(function, args)] * len(self.parts))

    def map_each(
        self, function: Callable[..., U], arguments: Sequence[Any], *args: Any
    ) -> "Partitions[U]":
        """Like `map`, with the matching item of `arguments` passed after each part."""
        return self._apply_calls(
            [_BoundCall(function, (argument, *args)) for argument in arguments]
        )

    def _apply_calls(self, calls: Sequence["_BoundCall"]) -> "Partitions[Any]":
        if self.client is None:
            mapper = self.pool.map if self.pool and len(calls) > 1 else map
            return Partitions(list(mapper(call, calls, self.parts)), pool=self.pool)
        pairs = zip(calls, self.parts, strict=True)
        return Partitions([self.client.submit(*pair) for pair in pairs], self.client)

    def gather(self) -> list[T]:
        """Return the parts, transferred to this process."""
        return list(self.parts if self.client is None else self.client.gather(list(self.parts)))

    def sum(self) -> T:
        """Return the sum of the parts."""
        return sum_in_order(self.gather())

    def map_reduce(self, function: Callable[..., U], *args: Any) -> U:
        """Return the sum of `function(part, *args)` over the parts."""
        return self.map(function, *args).sum()


def sum_in_order(values: Sequence[T]) -> T:
    """Add in order, by `+`. Plain tuples add item by item."""
    if type(values[0]) is tuple:
        columns: Any = zip(*values, strict=True)
        return tuple(map(sum_in_order, columns))  # type: ignore[return-value]
    return reduce(add, values)


@dataclass(frozen=True)
class _BoundCall:
    """Hides arguments from Dask, which would search them for the names of tasks."""

    function: Callable[..., Any]
    args: tuple[Any, ...]

    def __call__(self, part: Any) -> Any:
        return self.function(part, *self.args)
