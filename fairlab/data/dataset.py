"""The prepared table of an experiment: in memory, streamed, or on a cluster."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, chain, islice
from typing import Any, TypeVar

import pyarrow as pa

from fairlab.core.errors import InputError
from fairlab.core.parallel import ExecutionContext, Partitions, sum_in_order
from fairlab.core.rows import ColumnLayout, EncodedRows
from fairlab.data import record
from fairlab.data.inference.checks import find_problems
from fairlab.data.inference.integrity import check_label_encodings, check_total_rows
from fairlab.data.inference.omissions import OmittedColumn
from fairlab.data.inference.plan import infer_plan, list_omitted_columns, prepare_block
from fairlab.data.inference.roles import assign_roles, list_expected_columns
from fairlab.data.preprocessing.block import iter_raw_blocks
from fairlab.data.preprocessing.filters import DropReason
from fairlab.data.readers.source import DataSource
from fairlab.data.readers.table import SourceTable
from fairlab.data.record import DataRecord
from fairlab.data.scan import BlockFunction, Blocks, ScanResult, ScanTask
from fairlab.spec.types import Spec

T = TypeVar("T")

_MEMORY_CELLS = 1 << 27
"""A design with more cells than this stays on the workers of a cluster."""
_MAX_PASSES = 8


class Dataset:
    """Rows in memory, streamed from files, or distributed on a cluster, behind one interface.

    Opening it reads only a header. The first call of `map_reduce`, or the first access to
    `layout`, reads the table and raises InputError if it is unusable.
    """

    def __init__(
        self,
        spec: Spec,
        sources: Sequence[DataSource],
        name: str,
        context: ExecutionContext,
        table: SourceTable | None = None,
        notes: Sequence[str] = (),
        when_read: Callable[["Dataset"], None] = lambda dataset: None,
    ) -> None:
        """`table` is the first source, if it is open already. `notes` say how it was found."""
        self._sources = sources
        self._name = name
        self._context = context
        self._notes = notes
        self._when_read = when_read
        self._table = table or sources[0].open_table(spec.read, list_expected_columns(spec))
        self.roles = assign_roles(spec, self._table.header, self._table.name)
        self._loaded_rows: EncodedRows | None = None
        self._scan_result: ScanResult | None = None
        self._row_counts = [0] * len(sources)
        if context.client is None:
            pool = ThreadPoolExecutor(1)
            futures = [pool.submit(source.compute_checksum) for source in sources]
            pool.shutdown(wait=False)
            self._gather_checksums: Callable[[], list[str]] = lambda: [
                future.result() for future in futures
            ]
        else:
            self._gather_checksums = (
                Partitions(sources, context.client).map(DataSource.compute_checksum).gather
            )

    def map_reduce(self, function: Callable[[EncodedRows], T]) -> T:
        """Return the sum of `function(rows)` over the non-empty blocks, in order, by `+`.

        Plain tuples add item by item. `function` must be picklable and have no side effects: it
        may be tried under a provisional layout, and its result discarded.
        """
        scan_result = self._infer_plan(function) if self._scan_result is None else None
        if self._loaded_rows is not None:
            return function(self._loaded_rows)
        value: T = (scan_result or self._scan_sources(self._create_task(function))).value
        return value

    def load_rows(self) -> EncodedRows:
        """Return all rows, loaded into this process."""
        if self._loaded_rows is None:
            self._loaded_rows = EncodedRows.concatenate(self.map_reduce(_wrap_in_list))
            pa.default_memory_pool().release_unused()  # it held the blocks
        return self._loaded_rows

    def load_partitions(self) -> Partitions[EncodedRows]:
        """Return one partition per non-empty file, kept on the cluster if there is one."""
        client = self._context.client
        if client is None:
            return Partitions([self.load_rows()])
        self._ensure_scanned()
        parts = Partitions(self._submit_scans(self._create_task(_wrap_in_list)), client).map(
            _join_rows
        )
        has_rows = parts.map(bool).gather()
        return Partitions(
            [part for part, kept in zip(parts.parts, has_rows, strict=True) if kept], client
        )

    @property
    def fits_in_memory(self) -> bool:
        """False for a table so large that it should stay on the cluster."""
        if self._context.client is None:
            return True
        return self.rows_used * len(self.layout.columns) <= _MEMORY_CELLS

    @property
    def layout(self) -> ColumnLayout:
        self._ensure_scanned()
        return self.plan.encoding.layout

    @property
    def rows_used(self) -> int:
        return self._ensure_scanned().statistics.rows_used

    @property
    def sample_rows(self) -> EncodedRows:
        """A uniform sample of a few thousand rows, which does not depend on the blocks."""
        sample = self._ensure_scanned().sample
        assert sample is not None
        return sample.rows

    @property
    def omitted_columns(self) -> tuple[OmittedColumn, ...]:
        """The columns that fairlab itself left out of the inputs."""
        self._ensure_scanned()
        return list_omitted_columns(self.roles, self.plan)

    @property
    def unknown_group_count(self) -> int:
        """The number of rows dropped because their protected value is missing."""
        return self._ensure_scanned().statistics.count_dropped(DropReason.MISSING_PROTECTED)

    def get_value_labels(self, name: str) -> Mapping[float, str]:
        """Return the labels that a remapping or an operation gave to the numbers of `name`."""
        return self._ensure_scanned().statistics.profiles[name].names

    @cached_property
    def record(self) -> DataRecord:
        statistics = self._ensure_scanned().statistics
        digests = self._gather_checksums()
        notes = record.generate_notes(
            self._table, self.roles, self.plan, statistics, self.sample_rows
        )
        combined_digest = hashlib.sha256("".join(digests).encode()).hexdigest()
        return DataRecord(
            source=self._name,
            checksum=digests[0] if len(digests) == 1 else combined_digest,
            rows_read=statistics.rows_read,
            rows_used=statistics.rows_used,
            dropped=record.count_dropped_rows(statistics),
            group_sizes=record.count_group_sizes(self.plan, statistics),
            inferred=record.collect_inferences(self._table, self.roles, self.plan, statistics),
            notes=(*self._notes, *notes),
            target_note=record.describe_target(self.roles, self.plan),
            omitted_columns=self.omitted_columns,
        )

    def _ensure_scanned(self) -> ScanResult:
        if self._scan_result is None:
            self._infer_plan(None)
        assert self._scan_result is not None
        return self._scan_result

    def _infer_plan(self, function: BlockFunction | None) -> ScanResult | None:
        """Infer the plan of the whole table. Return the scan that applied `function`, if any."""
        blocks = iter_raw_blocks(self._table, self.roles.raw_columns, self.roles.spec)
        with ThreadPoolExecutor(1) as pool:  # prepares the first block while the second is parsed
            first_future = pool.submit(prepare_block, next(blocks), self.roles, None)
            second = list(islice(blocks, 1))
            first = first_future.result()
        self.plan = first.plan
        if not second and len(self._sources) == 1 and self._context.client is None:
            self._validate_table(ScanResult(first.statistics))
            self._scan_result = self._create_task(lambda rows: rows).scan_prepared_block(first)
            self._loaded_rows = self._scan_result.value
            self._when_read(self)
            return None

        open_blocks: Blocks | None = chain([first], second, blocks)
        del first, second, first_future
        for _ in range(_MAX_PASSES + len(self.roles.spec.operations)):
            offsets = list(self._row_counts)
            scan_result = self._scan_sources(
                self._create_task(function, is_final_plan=False), open_blocks
            )
            plan = infer_plan(self.roles, scan_result.statistics)
            open_blocks = None
            if plan == self.plan:
                break
            self.plan = plan
        else:
            raise InputError(
                f"The columns of {self._name} read differently on each pass. If no program is "
                "writing to it, state their types with --numeric, --categorical and --decimal."
            )
        self.plan = plan
        self._validate_table(scan_result)
        offsets_are_valid = self._context.client is None or offsets[:-1] == self._row_counts[:-1]
        if not (scan_result.complete and offsets_are_valid):
            scan_result = self._scan_sources(self._create_task(function))
        self._scan_result = replace(scan_result, value=None)
        self._when_read(self)
        return scan_result

    def _validate_table(self, scan_result: ScanResult) -> None:
        check_total_rows(scan_result.statistics.block_sums, self._sources, self.roles)
        check_label_encodings(scan_result.statistics.profiles)
        if errors := find_problems(self.roles, self.plan, scan_result.statistics):
            raise InputError(*errors)

    def _create_task(
        self, function: BlockFunction | None, *, is_final_plan: bool = True
    ) -> ScanTask:
        return ScanTask(self.roles, self.plan, function, is_final_plan)

    def _scan_sources(self, task: ScanTask, open_blocks: Blocks | None = None) -> ScanResult:
        """Scan every file once. `open_blocks` iterates over the first file, if it is open."""
        if self._context.client is not None:
            scan_results = Partitions[ScanResult](
                self._submit_scans(task), self._context.client
            ).gather()
        else:
            spec = self.roles.spec
            blocks = open_blocks or iter_raw_blocks(self._table, self.roles.raw_columns, spec)
            scan_results = [task.scan_blocks(blocks, 0, self._context.jobs)]
            for source in self._sources[1:]:
                offset = sum(scan_result.statistics.rows_read for scan_result in scan_results)
                scan_results.append(task.scan_source(source, offset, self._context.jobs))
        self._row_counts = [scan_result.statistics.rows_read for scan_result in scan_results]
        return sum_in_order(scan_results)

    def _submit_scans(self, task: ScanTask) -> Sequence[Any]:
        file_scans = [
            _FileScan(task, *pair)
            for pair in zip(self._sources, accumulate([0, *self._row_counts]), strict=False)
        ]
        return [self._context.client.submit(call) for call in file_scans]


class _FileScan:
    """A pass over one file, for a worker to run."""

    def __init__(self, task: ScanTask, source: DataSource, offset: int) -> None:
        self.task = task
        self.source = source
        self.offset = offset

    def __call__(self) -> ScanResult:
        return self.task.scan_source(self.source, self.offset)


def _wrap_in_list(rows: EncodedRows) -> list[EncodedRows]:
    return [rows]


def _join_rows(scan_result: ScanResult) -> EncodedRows | None:
    return EncodedRows.concatenate(scan_result.value) if scan_result.value else None
