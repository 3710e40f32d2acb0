"""An engine's way into a cluster: each stage is cut, and runs there or stays local."""

import time

from nunatak.cluster.backend import Backend
from nunatak.cluster.cutting import cut
from nunatak.cluster.describing import expected_lines, graph_lines
from nunatak.cluster.fragments import CutOptions, Local
from nunatak.cluster.jobs import Limits, StageJob
from nunatak.cluster.shares import LEAST_STRIPE_BYTES
from nunatak.cluster.shipping import can_travel
from nunatak.execution.runner import Runner
from nunatak.scan.planning import plan_scan
from nunatak.scan.table import IcebergTable
from nunatak_sql.limits import deep_recursion
from nunatak_sql.plan.nodes import Node, Scan

_MOST_HELD_BYTES = 32 * 2**20


class Dispatcher:
    """A fragment is spread `ways` ways, by default one for each worker.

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

    def place(self, runner: Runner, plan: Node, title: str) -> StageJob | None:
        used, workers = time.thread_time(), self.backend.workers()
        options = self._options(len(workers))
        with deep_recursion():
            graph = cut(plan, options, can_travel, can_travel, rows_after_pruning=_rows_left)
        runner.metrics.dispatch_seconds += time.thread_time() - used
        if isinstance(graph, Local):
            runner.notes[title] = graph_lines(graph)
            return None
        limits = Limits(0 if self.forced else LEAST_STRIPE_BYTES, self.most_held_bytes)
        return StageJob(self.backend, workers, graph, runner, title, limits)

    def describe(self, plan: Node) -> list[str]:
        options = self._options(len(self.backend.workers()))
        return expected_lines(plan, options, can_travel, can_travel, _rows_left)

    def _options(self, workers: int) -> CutOptions:
        ways = self.ways or workers
        return self.options or (CutOptions(ways, 0, 0) if self.forced else CutOptions(ways))


def _rows_left(scan: Scan) -> int | None:
    # A catalog that plans scans would be asked twice.
    is_ours = isinstance(scan.table, IcebergTable) and not scan.table.planner
    return plan_scan(scan).max_rows if is_ours else None
