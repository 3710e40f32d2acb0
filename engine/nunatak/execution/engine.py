"""From a bound query to its rows."""

import time
import weakref
from collections.abc import Generator, Hashable
from typing import TYPE_CHECKING

import pyarrow as pa

from nunatak.execution.control import Control, Controls, refuse_reentry
from nunatak.execution.memory import Memory
from nunatak.execution.metrics import Metrics
from nunatak.execution.options import EngineOptions
from nunatak.execution.runner import Runner
from nunatak.execution.staging import WORTH_STAGING, NormalizedQuery, StagedQuery
from nunatak.scan.cached.store import ColumnStore
from nunatak.scan.prefetch import prefetch_tables
from nunatak.storage import Storage
from nunatak_sql.arrow import carried_schema, conform_batch
from nunatak_sql.limits import deep_recursion
from nunatak_sql.plan.expressions import Expr, Literal
from nunatak_sql.plan.nodes import Node, Query
from nunatak_sql.records import record

if TYPE_CHECKING:
    from nunatak.execution.distribution import Cluster, Sink
    from nunatak.execution.explain import Explanation


@record(slots=True)
class Result:
    """Rows that are computed as `batches` is read. `metrics` is complete once it is drained."""

    schema: pa.Schema
    batches: Generator[pa.RecordBatch, None, None]
    metrics: Metrics
    control: Control

    def reader(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self.schema, self.batches)

    def table(self) -> pa.Table:
        return pa.Table.from_batches(list(self.batches), self.schema)


class Engine:
    """Runs queries, from any number of threads, within one memory pool."""

    def __init__(self, options: EngineOptions, storage: Storage) -> None:
        self._storage = storage
        self.store = ColumnStore(options.cache_size)
        self.options = options
        self.cluster: Cluster | None = None
        # For tests, which check that neither an optional rule nor staging changes an answer.
        self.disabled_rules: frozenset[str] = frozenset()
        self.staging_rows = WORTH_STAGING
        self._running = Controls()
        # For as long as the caller keeps a query, with the settings that went into normalising it.
        self._normalized: weakref.WeakKeyDictionary[Query, tuple[Hashable, NormalizedQuery]] = (
            weakref.WeakKeyDictionary()
        )

    @property
    def options(self) -> EngineOptions:
        return self._options

    @options.setter
    def options(self, options: EngineOptions) -> None:
        self._options = options
        self._memory = Memory(options, self.store, self._storage)

    def stream(self, query: Query, time_zone: str, sink: "Sink | None" = None) -> Result:
        """If a cluster computes the result, the rows go to any `sink`, and there are no batches."""
        runner, staged = self._start(time_zone)
        schema = carried_schema(query.names, [c.type for c in query.plan.columns], time_zone)
        runner.sink = None if sink is None else (sink, schema)
        settings = time_zone, self.disabled_rules, self.staging_rows
        kept = self._normalized.get(query)
        if kept is None or kept[0] != settings:
            kept = self._normalized[query] = settings, _normalize(query.plan, runner, staged)
        batches = _results(runner, staged, kept[1], schema)
        return Result(schema, batches, runner.metrics, runner.control)

    def explain(self, query: Query, time_zone: str, analyze: bool) -> "Explanation":
        from nunatak.execution.explain import explain_stages  # which most programs need not load

        runner, staged = self._start(time_zone)
        normalized = _normalize(query.plan, runner, staged)
        if analyze:
            runner.reports = reports = []
            for _ in _results(runner, staged, normalized, None):
                pass
        else:
            with deep_recursion():
                plan = staged.finish(staged.optimizer.cut(normalized.plan))
                reports = [runner.describe(plan, "Result")]
                reports[0].notes += staged.searches(normalized.plan)
                reports[0].notes += self.cluster.describe(plan) if self.cluster else []
        with deep_recursion():
            return explain_stages(reports, runner.metrics, analyze)

    def evaluate(self, expr: Expr, time_zone: str) -> Literal:
        """The value of an expression that reads no column."""
        if isinstance(expr, Literal):
            return expr
        return self._start(time_zone)[1].evaluate([expr])[0]

    def interrupt(self) -> None:
        for control in self._running.living():
            control.stop()

    def close(self) -> None:
        self.interrupt()
        self._memory.give_way()

    def new_runner(self, time_zone: str) -> Runner:
        """One that `interrupt` stops."""
        refuse_reentry()
        control = Control()
        self._running.add(control)
        return Runner(self._options, self._memory, time_zone, control)

    def _start(self, time_zone: str) -> tuple[Runner, StagedQuery]:
        runner = self.new_runner(time_zone)
        runner.cluster = self.cluster
        return runner, StagedQuery(runner, self.disabled_rules, self.staging_rows)


def _normalize(plan: Node, runner: Runner, staged: StagedQuery) -> NormalizedQuery:
    started = time.perf_counter()
    with deep_recursion():
        prefetch_tables(plan, keeps_data=runner.options.cache_size > 0)
        plan = staged.optimizer.normalize(plan)
    runner.metrics.planning_seconds = time.perf_counter() - started
    runner.metrics.execution_seconds = 0.0
    return NormalizedQuery(plan)


def _results(
    runner: Runner, staged: StagedQuery, query: NormalizedQuery, schema: pa.Schema | None
) -> Generator[pa.RecordBatch, None, None]:
    metrics = runner.metrics
    batches = staged.batches(query)
    try:
        while True:
            started, executing = time.perf_counter(), metrics.execution_seconds
            batch = next(batches, None)
            # Stages are planned between runs, and whatever is not a run is planning.
            executing = metrics.execution_seconds - executing
            metrics.planning_seconds += time.perf_counter() - started - executing
            if batch is None:
                return
            metrics.rows += batch.num_rows
            yield batch if schema is None else conform_batch(batch, schema)
    finally:
        batches.close()
        if runner.reports is None:  # EXPLAIN still needs the stages' rows
            staged.release()
