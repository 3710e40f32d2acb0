"""An engine's way into a cluster: each stage is cut, and runs there or stays local."""

import math
import time
import weakref
from collections.abc import Sequence
from dataclasses import replace

from nunatak.cluster.backend import Backend, Worker
from nunatak.cluster.cutting import cut
from nunatak.cluster.describing import expected_lines, graph_lines
from nunatak.cluster.fragments import CutOptions, Graph, Local
from nunatak.cluster.jobs import Limits, StageJob
from nunatak.cluster.parcels import pack
from nunatak.cluster.shares import LEAST_STRIPE_BYTES
from nunatak.cluster.shipping import can_travel
from nunatak.cluster.spread import SpreadTable
from nunatak.execution.runner import Runner
from nunatak.scan.planning import plan_scan
from nunatak.scan.table import IcebergTable
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.functions.resolve import UserCall
from nunatak_sql.limits import deep_recursion
from nunatak_sql.plan.expressions import walk
from nunatak_sql.plan.nodes import Node, Scan, walk_plan
from nunatak_sql.tables import Table

_MOST_HELD_BYTES = 16 * 2**20
# A task keeps its output in memory until it ends, and that may be all that it read.
_READ_SHARE = 0.5  # of a worker's memory
_BYTES_PER_VALUE = 16
_ROWS_WORTH_A_TASK = 50_000  # which take about as long as the driver needs to start one
_MOST_ROUNDS = 16  # an exchange has an object for each pair of tasks


class Dispatcher:
    """A fragment is spread `ways` ways: by default one for each worker, or more to fit its memory.

    If `forced`, no table or file is too small to share out. `options` replace both for the cut.
    """

    def __init__(
        self,
        backend: Backend,
        ways: int | None = None,
        forced: bool = False,
        options: CutOptions | None = None,
    ) -> None:
        self.backend = backend
        self.ways = ways
        self.forced = forced
        self.options = options
        self.most_held_bytes = _MOST_HELD_BYTES  # a larger held stage stays on the workers
        # Asking the cluster is a round trip, so a query asks once.
        self._workers: weakref.WeakKeyDictionary[Runner, Sequence[Worker]] = (
            weakref.WeakKeyDictionary()
        )

    def place(self, runner: Runner, plan: Node, title: str) -> StageJob | None:
        used = time.thread_time()
        workers = self._workers[runner] = self._workers.get(runner) or self.backend.workers()
        with deep_recursion():
            options = self._fitted(workers, plan)
            graph = cut(plan, options, can_travel, can_travel, False, _rows_left, _is_spread)
            if isinstance(graph, Graph):
                graph = _tied_by_function(plan) or graph
        runner.metrics.dispatch_seconds += time.thread_time() - used
        if isinstance(graph, Local):
            runner.notes[title] = graph_lines(graph)
            return None
        limits = Limits(0 if self.forced else LEAST_STRIPE_BYTES, self.most_held_bytes)
        return StageJob(self.backend, workers, graph, runner, title, limits)

    def describe(self, plan: Node) -> list[str]:
        if local := _tied_by_function(plan):
            return graph_lines(local)
        options = self._fitted(self.backend.workers(), plan)
        return expected_lines(plan, options, can_travel, can_travel, _rows_left)

    def cut_options(self, workers: int) -> CutOptions:
        ways = self.ways or workers
        if self.options or self.forced:
            return self.options or CutOptions(ways, 0, 0)
        usual = CutOptions(ways)
        return replace(usual, small_rows=max(usual.small_rows, ways * _ROWS_WORTH_A_TASK))

    def _fitted(self, workers: Sequence[Worker], plan: Node) -> CutOptions:
        options = self.cut_options(len(workers))
        if self.ways or self.options:
            return options
        room = _READ_SHARE * len(workers) * min(worker.memory for worker in workers)
        scans = [node for node in walk_plan(plan) if isinstance(node, Scan)]
        sizes = {s: (s.table.max_rows() or 0) * len(s.fields) * _BYTES_PER_VALUE for s in scans}
        if sum(sizes.values()) <= room:
            return options
        for scan in scans:
            if (rows := _rows_left(scan)) is not None:
                sizes[scan] = rows * len(scan.fields) * _BYTES_PER_VALUE
        rounds = min(max(1, math.ceil(sum(sizes.values()) / room)), _MOST_ROUNDS)
        return replace(options, ways=rounds * len(workers))


def _is_spread(table: Table) -> bool:
    return isinstance(table, SpreadTable)


def _rows_left(scan: Scan) -> int | None:
    # A catalog that plans scans would be asked twice.
    is_ours = isinstance(scan.table, IcebergTable) and not scan.table.planner
    return plan_scan(scan).max_rows if is_ours else None


def _tied_by_function(plan: Node) -> Local | None:
    """The verdict on a plan whose function holds a lock, a connection or the like."""
    exprs = (expr for node in walk_plan(plan) for whole in node.expressions for expr in walk(whole))
    for function in {e.target for e in exprs if isinstance(e, UserCall) and e.target}:
        try:
            pack(function)
        except NotSupportedError:
            return Local(f'the function "{function.name}" cannot be pickled')
    return None
