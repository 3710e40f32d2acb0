"""Running the fragments of one stage, and gathering what they give."""

from __future__ import annotations

import os
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import pyarrow as pa

from nunatak.cluster.backend import Backend, Ref, Worker
from nunatak.cluster.cutting import share_of_range
from nunatak.cluster.fragments import Fragment, Graph
from nunatak.cluster.pieces import MixedRunsError, Piece, Runs, merge_runs
from nunatak.cluster.reports import record_fragment
from nunatak.cluster.shipping import Shipment
from nunatak.cluster.spread import SpreadTable
from nunatak.cluster.tasks import Program, Report, Task, one_batch, run_task
from nunatak.cluster.waiting import arrivals, results
from nunatak.execution.distribution import Sink
from nunatak.execution.held import HeldTable, Holder
from nunatak.execution.runner import Runner
from nunatak.scan.description import ScanPlan
from nunatak_sql.limits import deep_recursion
from nunatak_sql.plan.expressions import new_id
from nunatak_sql.plan.nodes import Aggregate, Node, Range, Window, walk_plan
from nunatak_sql.records import record
from nunatak_sql.types import SqlType

_MOST_FETCHED_AT_ONCE = 64 * 2**20
_ATTEMPTS = 3

Output = tuple[Report, list[Ref]]


@record(slots=True)
class Limits:
    least_stripe: int  # bytes of a file that are worth a task's opening it
    most_held: int  # bytes of a held stage that come to the driver


class StageJob:
    def __init__(
        self,
        backend: Backend,
        workers: Sequence[Worker],
        graph: Graph,
        runner: Runner,
        title: str,
        limits: Limits,
    ) -> None:
        self._backend = backend
        self._workers = workers
        self._graph = graph
        self._runner = runner
        self._title = title
        self._limits = limits
        self._runs: Runs = {}

    def batches(self) -> Generator[pa.RecordBatch, None, None]:
        outputs = self._run()
        while outputs:
            yield from self._fetched([outputs.pop(0)])

    def hold(self, holder: Holder, domains: Sequence[float | None]) -> HeldTable:
        outputs, columns = self._run(is_held=True), self._graph.fragments[-1].plan.columns

        def fetch() -> HeldTable:
            return holder.hold(self._title, columns, self._fetched(outputs), domains)

        if sum(report.nbytes for report, _ in outputs) <= self._limits.most_held:
            return fetch()
        pieces = [(report, refs[0]) for report, refs in outputs]
        table = SpreadTable(self._title, columns, pieces, domains, self._runs, fetch)
        holder.adopt(table)
        return table

    def drain(self, sink: Sink, schema: pa.Schema) -> None:
        outputs = self._run(sink=(sink, schema))
        self._runner.metrics.rows += sum(report.rows for report, _ in outputs)
        sink.collect([(report.summary, refs) for report, refs in outputs])

    def _run(
        self, is_held: bool = False, sink: tuple[Sink, pa.Schema] | None = None
    ) -> list[Output]:
        """What the last fragment's tasks gave, once every task has ended."""
        with self._timing():
            for _ in range(_ATTEMPTS - 1):
                try:
                    return self._attempt(is_held, sink)
                except MixedRunsError:
                    self._runs = {}
            return self._attempt(is_held, sink)

    def _attempt(self, is_held: bool, sink: tuple[Sink, pa.Schema] | None) -> list[Output]:
        fragments, runner = self._graph.fragments, self._runner
        outputs: dict[int, list[list[Ref]]] = {}
        scans: dict[int, dict[Node, ScanPlan]] = {}
        awaited: dict[Ref, int] = {}  # each task's report, and the number of its fragment
        try:
            for fragment in fragments:
                runner.control.check()
                is_last, number = fragment is fragments[-1], fragment.number
                with deep_recursion():
                    stripe = self._limits.least_stripe
                    shipment = Shipment(self._backend, fragment, outputs, stripe, self._runs)
                    ending = (is_held, sink) if is_last else (False, None)
                    outputs[number], scans[number] = [], shipment.scans
                    for report, *refs in self._submit(fragment, shipment, *ending):
                        awaited[report] = number
                        outputs[number].append(refs)
                # So that the cluster frees an exchange once it has been read.
                for exchange in fragment.inputs:
                    if self._graph.readers(exchange.source)[-1] is fragment:
                        outputs.pop(exchange.source, None)
                del shipment
        except BaseException:
            self._backend.cancel(list(awaited))
            raise
        reports: dict[Ref, Report] = {}
        with closing(arrivals(self._backend, list(awaited), runner.control)) as arriving:
            for ref, arrived in arriving:
                merge_runs(self._runs, arrived.runs)
                reports[ref] = arrived
        for fragment in fragments:
            own = [reports[ref] for ref, number in awaited.items() if number == fragment.number]
            record_fragment(runner, self._title, self._graph, fragment, scans[fragment.number], own)
        return list(zip(own, outputs[fragments[-1].number], strict=True))

    def _submit(
        self,
        fragment: Fragment,
        shipment: Shipment,
        is_held: bool,
        sink: tuple[Sink, pa.Schema] | None,
    ) -> Iterator[list[Ref]]:
        columns, runner, count = fragment.plan.columns, self._runner, fragment.tasks
        program = Program(
            shipment.plan,
            new_id(),
            runner.time_zone,
            [columns.index(key) for key in fragment.keys],
            fragment.partitions,
            runner.reports is not None,
            is_held,
            sink,
            fragment.ungrouped_rows,
        )
        sent = self._backend.put(program) if count > 1 else program
        # A sum of floats may differ in its last bit, and later stages must all see the same.
        may_vary = not fragment.is_repeatable or (is_held and _sums_floats(self._graph))
        name = os.urandom(8).hex()
        ranges = [node for node in fragment.shared if isinstance(node, Range)]
        for number in shipment.tasks_with_rows():
            narrowed = {node.column: share_of_range(node, number, count) for node in ranges}
            task = Task(shipment.parts[number], narrowed, f"{name}.{number}" if may_vary else None)
            yield self._backend.submit(
                run_task,
                [sent, task, *shipment.arguments[number]],
                name=f"fragment {fragment.number}",
                returns=1 + (sink[0].parts if sink else fragment.partitions),
                worker=self._workers[number % len(self._workers)],
            )

    def _fetched(self, outputs: Sequence[Output]) -> Iterator[pa.RecordBatch]:
        for report, (whole,) in outputs:
            if report.nbytes > _MOST_FETCHED_AT_ONCE:
                yield from self._batch_by_batch(whole)
            elif report.rows:
                yield from self._opened(self._get(whole))

    def _batch_by_batch(self, whole: Ref) -> Iterator[pa.RecordBatch]:
        seen: Runs = {}
        number, has_more = 0, True
        while has_more:
            [ref] = self._backend.submit(one_batch, [whole, number], name="fetch")
            piece, has_more = self._get(ref)
            merge_runs(seen, {"piece": piece.run})
            yield from self._opened(piece)
            number += 1

    def _get(self, ref: Ref) -> Any:
        with self._timing():
            return results(self._backend, [ref], self._runner.control)[0]

    def _opened(self, piece: Piece) -> list[pa.RecordBatch]:
        merge_runs(self._runs, piece.runs)
        self._runner.metrics.fetched_bytes += sum(b.get_total_buffer_size() for b in piece.batches)
        return piece.batches

    @contextmanager
    def _timing(self) -> Iterator[None]:
        metrics, started, used = self._runner.metrics, time.perf_counter(), time.thread_time()
        try:
            yield
        finally:
            metrics.execution_seconds += time.perf_counter() - started
            metrics.dispatch_seconds += time.thread_time() - used


def _sums_floats(graph: Graph) -> bool:
    nodes = (node for fragment in graph.fragments for node in walk_plan(fragment.plan))
    totals = (
        column
        for node in nodes
        if isinstance(node, Aggregate | Window)
        for column, _ in (node.calls if isinstance(node, Window) else node.aggregates)
    )
    return any(_floats(column.type) for column in totals)


def _floats(type: SqlType) -> bool:
    return type.is_floating or (type.is_nested and any(map(_floats, type.children)))
