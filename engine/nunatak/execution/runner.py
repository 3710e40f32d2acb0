"""Runs the stages of one query. Every call that makes DataFusion work passes through here."""

import time
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pyarrow as pa
from datafusion import ExecutionPlan

from nunatak.execution.control import Control
from nunatak.execution.deep_stack import with_stack_for
from nunatak.execution.failures import translate
from nunatak.execution.lowering import Lowering
from nunatak.execution.memory import Memory
from nunatak.execution.metrics import Metrics
from nunatak.execution.options import EngineOptions
from nunatak.execution.scans.description import LoweredScan
from nunatak.execution.scans.file_check import absent_files
from nunatak.execution.scans.native import blame_file
from nunatak.execution.scans.remote import NativeStoreError, reads_all_first
from nunatak.execution.stage import Stage
from nunatak.execution.waiting import read_batches
from nunatak_sql.errors import OutOfMemoryError
from nunatak_sql.limits import deep_recursion
from nunatak_sql.plan.nodes import Node, one_row

if TYPE_CHECKING:
    from nunatak.execution.distribution import Cluster, Sink
    from nunatak.execution.measurements import Measurement

# A hash join cannot spill, but the sorts that feed a merge join can.
_FRUGAL = {
    "optimizer.prefer_hash_join": "false",
    "optimizer.repartition_joins": "true",
    "execution.batch_size": "4096",
}
# An operator that merges what it spilled takes the whole pool, and starves its twins.
_ALONE = {**_FRUGAL, "execution.target_partitions": "1"}


@dataclass(slots=True)
class StageReport:
    """What EXPLAIN shows of one stage."""

    title: str
    plan: Node
    scans: Mapping[Node, LoweredScan]
    notes: list[str] = field(default_factory=list)
    physical: ExecutionPlan | None = None
    rows: int = 0
    seconds: float = 0.0
    measured: "dict[Node, Measurement]" = field(default_factory=dict)  # in place of `physical`


class Runner:
    def __init__(
        self, options: EngineOptions, memory: Memory, time_zone: str, control: Control
    ) -> None:
        self.options = options
        self.memory = memory
        self.control = control
        control.watch_memory = memory.watch
        self.metrics = Metrics()
        self.reports: list[StageReport] | None = None  # a list asks for them
        self.notes: dict[str, list[str]] = {}  # for EXPLAIN, by the title of a stage
        self.cluster: Cluster | None = None
        self.sink: tuple[Sink, pa.Schema] | None = None
        self.time_zone = time_zone
        self._query = memory.new_query()
        self._needs_all_memory = False
        self._tries_native_stores = True

    def describe(self, plan: Node, title: str) -> StageReport:
        """Plan the stage's scans, and run nothing."""
        stage = self._stage(plan, {})
        stage.store = None  # looking at a plan is no request for its columns
        lowering = Lowering(stage)
        lowering.rehearse(plan)
        report = StageReport(title, plan, lowering.scans, stage.notes)
        self._count_scans(report)
        return report

    def run(
        self, plan: Node, title: str, frugally: bool = False
    ) -> Generator[pa.RecordBatch, None, None]:
        """The stage's rows. If memory runs out before the first, it is tried in other ways."""
        settings: Mapping[str, str] = _FRUGAL if frugally else {}
        is_first = not frugally
        if frugally:
            self._take_all_memory()
        while True:
            stage = self._stage(plan, settings)
            lowering = Lowering(stage)
            with deep_recursion():
                text = lowering.statement(plan)
            report = StageReport(title, plan, lowering.scans, stage.notes)
            if is_first:
                self._count_scans(report)
            try:
                yield from self._attempt(stage, text, report)
                return
            except NativeStoreError:
                if report.rows:
                    raise
                self._tries_native_stores = is_first = False
                continue
            except OutOfMemoryError:
                if report.rows or settings is _ALONE or self.control.error is not None:
                    raise
            is_first = False
            if settings:
                settings = _ALONE
            elif self._needs_all_memory or not self.options.cache_size:
                settings = _FRUGAL
            self._take_all_memory()

    def bare_stage(self) -> Stage:
        """For work outside DataFusion, which `record` then reports."""
        return self._stage(one_row(), {})

    def record(self, report: StageReport) -> None:
        self._count_scans(report)
        if self.reports is not None:
            self.reports.append(report)

    def _take_all_memory(self) -> None:
        self._needs_all_memory = True
        self.memory.give_way()

    def _stage(self, plan: Node, settings: Mapping[str, str]) -> Stage:
        self.control.check()
        memory = self.memory
        runtime = memory.runtime_without_cache if self._needs_all_memory else memory.runtime
        runtime = memory.frugal_runtime if settings else runtime
        stage = Stage(self.options, self.time_zone, runtime, self.control, settings)
        stage.store, stage.query = None if self._needs_all_memory else memory.store, self._query
        stage.can_start_over = reads_all_first(plan)
        stage.tries_native_stores = self._tries_native_stores
        return stage

    def _attempt(
        self, stage: Stage, text: str, report: StageReport
    ) -> Generator[pa.RecordBatch, None, None]:
        try:
            batches = self._start(stage, text, report)
            started = time.perf_counter()
            for batch in batches:
                report.rows += batch.num_rows
                self._spend(report, started)
                yield batch
                self.control.check()
                started = time.perf_counter()
            self._spend(report, started)
        except BaseException as error:
            translated = translate(error, stage)
            if translated is error:
                raise
            raise translated from None
        finally:
            stage.close()
        if self.reports is not None:
            report.notes += self.notes.get(report.title, ())
            self.reports.append(report)

    def _start(self, stage: Stage, text: str, report: StageReport) -> Iterator[pa.RecordBatch]:
        for scan in report.scans.values():
            if scan.batches:
                return scan.batches()
        physical = with_stack_for(text, lambda: _physical_plan(stage, text))
        if absent := absent_files(physical, stage):
            # Either they are gone, or DataFusion proved that no row of theirs is needed.
            blame_file(stage, "")
            if not all(url.startswith("file:") for url in absent):
                raise NativeStoreError
        if self.reports is not None:
            report.physical = physical
        return read_batches(stage.ctx, physical, self.control)

    def _spend(self, report: StageReport, started: float) -> None:
        seconds = time.perf_counter() - started
        report.seconds += seconds
        self.metrics.execution_seconds += seconds

    def _count_scans(self, report: StageReport) -> None:
        for scan in report.scans.values():
            self.metrics.manifests_total += scan.manifests_total
            self.metrics.manifests_read += scan.manifests_read
            self.metrics.files_total += scan.files_total
            self.metrics.files_read += scan.files_read
            self.metrics.delete_files_read += scan.delete_files
            self.metrics.row_groups_pruned += scan.row_groups_pruned


def _physical_plan(stage: Stage, text: str) -> ExecutionPlan:
    try:
        return stage.ctx.sql(text).execution_plan()
    except Exception as error:
        if "SanityCheckPlan" not in str(error):
            raise
    # DataFusion sorts the branches of a union apart, and can then lose track of their order.
    stage.set_option("optimizer.repartition_sorts", "false")
    return stage.ctx.sql(text).execution_plan()
