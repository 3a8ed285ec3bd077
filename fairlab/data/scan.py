"""One pass over a table: prepare each block, apply a job's function to it, and sum the results."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

from fairlab.core.parallel import sum_in_order
from fairlab.core.rows import EncodedRows
from fairlab.data.inference.encoding import UNSEEN_CODE
from fairlab.data.inference.plan import BlockStatistics, PreparedBlock, TablePlan, prepare_block
from fairlab.data.inference.roles import ColumnRoles, list_expected_columns
from fairlab.data.preprocessing.block import RawBlock, iter_raw_blocks
from fairlab.data.readers.source import DataSource
from fairlab.stats.sampling import RowSample

T = TypeVar("T")
BlockFunction = Callable[[EncodedRows], Any]
Blocks = Iterable[RawBlock | PreparedBlock]
_SAMPLE_ROWS = 4000
_MAX_THREADS = 4
"""One thread parses, and cannot feed more than this. Each holds a block in memory."""


@dataclass(frozen=True)
class ScanResult:
    statistics: BlockStatistics
    complete: bool = True
    """Whether every block conformed to the plan and was passed to the function."""
    sample: RowSample | None = None
    value: Any = None
    """None if no block had a row left."""

    def __add__(self, other: "ScanResult") -> "ScanResult":
        def add_optional(first: Any, second: Any) -> Any:
            parts = [part for part in (first, second) if part is not None]
            return sum_in_order(parts) if parts else None

        statistics = self.statistics + other.statistics
        if not (self.complete and other.complete):
            return ScanResult(statistics, False)
        sample = add_optional(self.sample, other.sample)
        value = add_optional(self.value, other.value)
        return ScanResult(statistics, True, sample, value)


@dataclass(frozen=True)
class ScanTask:
    """The plan and the function to apply to each block. Picklable, for workers."""

    roles: ColumnRoles
    plan: TablePlan
    function: BlockFunction | None
    is_final_plan: bool
    """Whether the plan is known to be that of the whole table."""

    def scan_source(self, source: DataSource, offset: int, threads: int = 1) -> ScanResult:
        spec = self.roles.spec
        table = source.open_table(spec.read, list_expected_columns(spec))
        return self.scan_blocks(
            iter_raw_blocks(table, self.roles.raw_columns, spec), offset, threads
        )

    def scan_blocks(self, blocks: Blocks, offset: int, threads: int) -> ScanResult:
        def scan_block(block: RawBlock | PreparedBlock) -> ScanResult:
            if isinstance(block, RawBlock):
                block = prepare_block(block, self.roles, self.plan, offset)
            return self.scan_prepared_block(block)

        return reduce(ScanResult.__add__, map_in_order(scan_block, blocks, threads))

    def scan_prepared_block(self, block: PreparedBlock) -> ScanResult:
        statistics = block.statistics
        encoding = self.plan.encoding
        if not len(block.row_index):
            return ScanResult(statistics)
        if encoding.problems:
            return ScanResult(statistics, False)
        rows = encoding.encode_rows(block.columns, block.row_index)
        if not self.is_final_plan and not _conforms_to_plan(rows, statistics):
            return ScanResult(statistics, False)
        try:
            value = None if self.function is None else self.function(rows)
        except Exception:
            if self.is_final_plan:
                raise
            # A provisional plan can cause the exception. A real one recurs in the final scan.
            return ScanResult(statistics, False)
        return ScanResult(statistics, True, RowSample.draw_uniform(rows, _SAMPLE_ROWS), value)


def _conforms_to_plan(rows: EncodedRows, statistics: BlockStatistics) -> bool:
    """Return whether the block has no level, missing value or infinity unknown to the plan."""
    for term in rows.layout.terms:
        if term.levels is None and statistics.profiles[term.name].missing and not term.has_missing:
            return False
    infinite = any(error_type == "infinite" for _, error_type in statistics.cell_errors)
    return (
        not infinite
        and all(c.min() >= 0 for c in (*rows.inputs, *rows.auxiliary) if c.dtype.kind == "i")
        and all(codes.min() > UNSEEN_CODE for codes in rows.protected if codes.dtype.kind == "i")
    )


def map_in_order(function: Callable[[Any], T], items: Iterable[Any], threads: int) -> Iterator[T]:
    """Like `map`, on threads, holding no more items than the threads can use."""
    threads = min(threads, _MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[T]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
