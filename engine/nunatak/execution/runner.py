"""Runs the stages of one query. Every call that makes DataFusion work passes through here."""

import time
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa
from datafusion import ExecutionPlan, RuntimeEnvBuilder

from nunatak.execution.control import Control
from nunatak.execution.failures import translate
from nunatak.execution.file_check import absent_files
from nunatak.execution.lowering import Lowering
from nunatak.execution.metrics import Metrics
from nunatak.execution.options import EngineOptions
from nunatak.execution.scans import LoweredScan, blame_file
from nunatak.execution.stage import Stage
from nunatak.execution.waiting import read_batches
from nunatak_sql.errors import OutOfMemoryError
from nunatak_sql.limits import deep_recursion
from nunatak_sql.plan.nodes import Node

# A hash join cannot spill, but the sorts that feed a merge join can.
_FRUGAL = {"optimizer.prefer_hash_join": "false", "optimizer.repartition_joins": "true"}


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


class Runner:
    def __init__(
        self, options: EngineOptions, runtime: RuntimeEnvBuilder, time_zone: str, control: Control
    ) -> None:
        self.options = options
        self.control = control
        self.metrics = Metrics()
        self.reports: list[StageReport] | None = None  # a list asks for them
        self._runtime = runtime
        self._time_zone = time_zone

    def describe(self, plan: Node, title: str) -> StageReport:
        """Plan the stage's scans, and run nothing."""
        stage = self._stage({})
        lowering = Lowering(stage)
        lowering.rehearse(plan)
        report = StageReport(title, plan, lowering.scans, stage.notes)
        self._count_scans(report)
        return report

    def run(self, plan: Node, title: str) -> Generator[pa.RecordBatch, None, None]:
        has_begun = False
        try:
            for batch in self._attempt(plan, title, {}):
                has_begun = True
                yield batch
        except OutOfMemoryError:
            if has_begun or self.control.error is not None:
                raise
        else:
            return
        yield from self._attempt(plan, title, _FRUGAL)

    def _stage(self, settings: Mapping[str, str]) -> Stage:
        self.control.check()
        return Stage(self.options, self._time_zone, self._runtime, self.control, settings)

    def _lower(self, plan: Node, title: str, stage: Stage) -> tuple[str, StageReport]:
        lowering = Lowering(stage)
        with deep_recursion():
            text = lowering.statement(plan)
        return text, StageReport(title, plan, lowering.scans, stage.notes)

    def _attempt(
        self, plan: Node, title: str, settings: Mapping[str, str]
    ) -> Generator[pa.RecordBatch, None, None]:
        stage = self._stage(settings)
        text, report = self._lower(plan, title, stage)
        if not settings:
            self._count_scans(report)
        try:
            physical = stage.ctx.sql(text).execution_plan()
            if absent_files(physical, stage):
                # Either they are gone, or DataFusion proved that no row of theirs is needed.
                blame_file(stage, "")
            started = time.perf_counter()
            for batch in read_batches(stage.ctx, physical, self.control):
                report.rows += batch.num_rows
                self._spend(report, started)
                yield batch
                started = time.perf_counter()
            self._spend(report, started)
        except BaseException as error:
            translated = translate(error, stage)
            if translated is error:
                raise
            raise translated from None
        if self.reports is not None:
            report.physical = physical
            self.reports.append(report)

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
