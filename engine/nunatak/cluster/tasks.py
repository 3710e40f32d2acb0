"""What a worker does with a fragment."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow as pa

from nunatak.cluster.partials import WorthGroupingError, ungrouped, while_distinct
from nunatak.cluster.pieces import Piece, Runs, merge_runs, packed, partitioned, table_of
from nunatak.cluster.process import WorkerProcess
from nunatak.execution.distribution import Sink
from nunatak.execution.held import HeldTable
from nunatak.execution.itinerary import with_tables
from nunatak.execution.join_passes import run_within_memory
from nunatak.execution.measurements import Measurement, measure
from nunatak.execution.memory import resident_bytes
from nunatak.execution.runner import Runner
from nunatak.scan.description import DataFile
from nunatak.scan.parts import TablePart
from nunatak_sql.arrow import conform_batch
from nunatak_sql.errors import OutOfMemoryError
from nunatak_sql.limits import deep_recursion
from nunatak_sql.plan.expressions import Column, skip_ids
from nunatak_sql.plan.nodes import Aggregate, Node, Range, transform_plan, walk_plan
from nunatak_sql.records import record
from nunatak_sql.stopping import stoppable
from nunatak_sql.tables import ColumnStatistics, TableColumn

_TITLE = "task"
_LEAST_OUTPUT_LIMIT = 2**30
_UNGROUPED_SHARE = 0.25  # of a worker's memory


@record(slots=True)
class Files:
    """A task's part of an Iceberg table. `starts` has the files' addresses, if they have any."""

    files: Sequence[DataFile]
    starts: Mapping[str, int]


@record(slots=True)
class Rows:
    """A task's part of any other table: the pieces at these places among its arguments."""

    arguments: range


@record(eq=False)
class Slot:
    """Stands in a plan for a table. With a `number`, each task has its own part of it."""

    name: str
    columns: Sequence[TableColumn]
    number: int | None = None
    table: TablePart | None = None
    piece: Piece | None = None  # all the rows, where they are few


@record(slots=True)
class Program:
    """What the tasks of a fragment have in common."""

    plan: Node
    last_id: int
    time_zone: str
    keys: Sequence[int]
    partitions: int
    is_analyzed: bool
    is_held: bool
    sink: tuple[Sink, pa.Schema] | None
    ungrouped_rows: float = 0


@record(slots=True)
class Task:
    parts: Sequence[Files | Rows]  # by the number of a slot
    ranges: Mapping[Column, Range]
    name: str | None  # only if another run may give other rows


@dataclass(slots=True)
class Report:
    runs: Runs
    rows: int = 0
    nbytes: int = 0
    seconds: float = 0.0
    peak_bytes: int = 0
    row_groups_pruned: int = 0
    summary: Any = None  # the sink's
    statistics: Sequence[ColumnStatistics] = ()  # of a held stage's rows
    # For EXPLAIN ANALYZE. A node is known by its place in a walk of the plan.
    measured: dict[int, Measurement] = field(default_factory=dict)
    readings: dict[int, list[str]] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def note_memory(self) -> None:
        self.peak_bytes = max(self.peak_bytes, resident_bytes())


def run_task(process: WorkerProcess, program: Program, task: Task, *pieces: Piece) -> Any:
    """A report, and then each partition's piece or the sink's parts, if there are any."""
    started = time.perf_counter()
    skip_ids(program.last_id)
    runs: Runs = {task.name: os.urandom(8).hex()} if task.name else {}
    for piece in pieces:
        merge_runs(runs, piece.runs)
    runner, report = process.engine.new_runner(program.time_zone), Report(runs)
    runner.reports = [] if program.is_analyzed else None
    runner.control.watch_memory = partial(_watch, runner, report)
    tables: dict[Slot, Any] = {}

    def fill(slot: Slot) -> Any:
        if slot not in tables:
            tables[slot] = _table(slot, task, pieces)
        return tables[slot]

    def narrow(node: Node) -> Node:
        return task.ranges.get(node.column, node) if isinstance(node, Range) else node

    with deep_recursion():
        plan = transform_plan(with_tables(program.plan, fill), narrow)
    try:
        with stoppable(runner.control.check):
            outputs = _ungrouped_outputs(runner, program, plan, report)
            outputs = outputs or _outputs(process, runner, program, plan, report)
        report.note_memory()
        _explain(runner, plan, report)
    except BaseException:
        runner.control.stop()  # or Python code on DataFusion's threads would go on
        raise
    finally:
        for table in tables.values():
            if isinstance(table, HeldTable):
                table.release()
    report.row_groups_pruned = runner.metrics.row_groups_pruned
    report.seconds = time.perf_counter() - started
    return [report, *outputs] if outputs else report


def one_batch(_: WorkerProcess, piece: Piece, number: int) -> tuple[Piece, bool]:
    """The batch, and whether more follow."""
    batches = piece.batches[number : number + 1]
    return replace(piece, batches=batches), number + 1 < len(piece.batches)


def _watch(runner: Runner, report: Report) -> Callable[[], None]:
    check = runner.memory.watch()

    def noting() -> None:
        report.note_memory()
        check()

    return noting


def _table(slot: Slot, task: Task, pieces: Sequence[Piece]) -> TablePart | HeldTable:
    part = None if slot.number is None else task.parts[slot.number]
    if isinstance(part, Files):
        assert slot.table is not None
        return slot.table.reading(part.files, part.starts)
    own = [pieces[at] for at in part.arguments] if part else []
    rows = table_of([slot.piece] if slot.piece else own, [c.type for c in slot.columns])
    return HeldTable(slot.name, [Column(0, c.name, c.type) for c in slot.columns], rows)


def _ungrouped_outputs(
    runner: Runner, program: Program, plan: Node, report: Report
) -> Sequence[Any]:
    """Nothing if the task should run its plan as it is."""
    if not (program.ungrouped_rows and isinstance(plan, Aggregate)):
        return ()
    types, room = [c.type for c in plan.columns], runner.options.memory_limit * _UNGROUPED_SHARE
    try:
        with closing(runner.run(ungrouped(plan), _TITLE)) as batches:
            rows = packed(_counted(batches, report), types)
            rows = while_distinct(rows, types, program.keys, program.ungrouped_rows, room)
            pieces = _pieces(program, rows, report)
    except (WorthGroupingError, OutOfMemoryError):
        runner.control.check()
        return ()
    if runner.reports:
        runner.reports[-1].notes.append("Keys hardly repeated, so a task left its rows ungrouped.")
    return pieces


def _outputs(
    process: WorkerProcess, runner: Runner, program: Program, plan: Node, report: Report
) -> Sequence[Any]:
    def attempt(frugally: bool) -> Sequence[Any]:
        report.rows = 0
        with closing(run_within_memory(runner, plan, _TITLE, frugally)) as batches:
            counted = _counted(batches, report)
            if program.sink is None:
                types = [column.type for column in plan.columns]
                return _pieces(program, _bounded(packed(counted, types), runner), report)
            sink, schema = program.sink
            report.summary, parts = sink((conform_batch(b, schema) for b in counted), process)
            return parts

    try:
        return attempt(False)
    except OutOfMemoryError:
        if not report.rows or runner.control.error is not None:
            raise
    return attempt(True)  # nobody has seen the rows, so it can start over after its first


def _counted(batches: Iterator[pa.RecordBatch], report: Report) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        report.rows += batch.num_rows
        report.note_memory()
        yield batch


def _bounded(batches: Iterator[pa.RecordBatch], runner: Runner) -> Iterator[pa.RecordBatch]:
    """A task's rows stay in memory until it ends, where nothing else counts them.

    The batches must be packed, or text that they share would be counted once for each.
    """
    most, total = max(runner.options.memory_limit, _LEAST_OUTPUT_LIMIT), 0
    for batch in batches:
        total += batch.nbytes
        if total > most:
            runner.control.stop(
                OutOfMemoryError(
                    f"A task's rows outgrew its worker's memory ({most:,} bytes). "
                    "Use more or larger nodes, or SET cluster = 'none'."
                )
            )
            runner.control.check()
        yield batch


def _pieces(program: Program, batches: Iterator[pa.RecordBatch], report: Report) -> list[Piece]:
    columns = program.plan.columns
    types = [column.type for column in columns]
    parts = partitioned(batches, types, program.keys, program.partitions)
    pieces = [Piece(part, report.runs, os.urandom(8).hex()) for part in parts]
    report.nbytes = sum(batch.get_total_buffer_size() for part in parts for batch in part)
    if program.is_held:
        held = HeldTable(_TITLE, columns, table_of(pieces, types))
        report.statistics = [held.column_statistics(at) for at in range(len(columns))]
    return pieces


def _explain(runner: Runner, plan: Node, report: Report) -> None:
    if not runner.reports:
        return
    last = runner.reports[-1]
    measured = measure(last.plan, last.physical) if last.physical else {}
    report.notes = last.notes
    for at, node in enumerate(walk_plan(plan)):
        if node in measured:
            report.measured[at] = measured[node]
        if node in last.scans:
            lines = last.scans[node].lines
            report.readings[at] = [x.rpartition(", ")[0] for x in lines if x.startswith("read: ")]
