"""Read a search's source on several threads: first its vectors, then the winners' other columns."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

import numpy as np
import pyarrow as pa

from nunatak.execution.nearest.candidates import Candidates, Gatherer, Queries, best_of
from nunatak.execution.nearest.sources import Source
from nunatak.execution.runner import Runner
from nunatak.kernels.nearest import Integers
from nunatak.scan.blocks import Block
from nunatak.scan.threads import in_threads
from nunatak_sql.arrow import physical_type
from nunatak_sql.optimize.find_nearest import Search
from nunatak_sql.plan.expressions import Column
from nunatak_sql.stopping import current_check, stoppable

Item = TypeVar("Item")
Result = TypeVar("Result")

_PAIRS_PER_BATCH = 2**13


class Reader:
    """Its batches hold `columns`, and then each pair's query under `number`."""

    def __init__(
        self,
        search: Search,
        source: Source,
        runner: Runner,
        budget: int,
        columns: Sequence[Column],
        number: Column,
    ) -> None:
        self._search, self._source, self._runner = search, source, runner
        self._budget, self._columns, self._number = budget, columns, number
        self.seconds = 0.0

    def gather(self, queries: Queries) -> Candidates | None:
        return self._timed(partial(self._gather, queries))

    def _gather(self, queries: Queries) -> Candidates | None:
        source, allowed, threads = self._source, queries.allowed, self._runner.options.threads
        jobs: list[Iterator[Block] | list[Block]] = []
        for run in source.runs:
            if len(allowed) and not allowed[:, run.address // 8 :][:, : run.rows // 8 + 2].any():
                continue
            blocks = source.blocks(run, source.vector)
            jobs += (
                [[block] for block in blocks] if source.is_at_hand(run, source.vector) else [blocks]
            )
        threads = max(1, min(threads, len(jobs)))
        gatherers = [
            Gatherer(self._search, queries, self._budget // threads) for _ in range(threads)
        ]
        idle: SimpleQueue[Gatherer] = SimpleQueue()
        for gatherer in gatherers:
            idle.put(gatherer)

        def work(blocks: Iterator[Block] | list[Block]) -> None:
            gatherer = idle.get()
            try:
                for block in blocks:
                    gatherer.offer(block)
            finally:
                idle.put(gatherer)

        self._in_threads(work, jobs)
        return best_of(gatherers)

    def fetched(self, found: Candidates, numbers: Integers) -> Iterator[pa.RecordBatch]:
        """Each pair's row and query number. Other columns are read only where there is a pair."""
        source, order = self._source, np.argsort(found.addresses, kind="stable")
        addresses, queries = found.addresses[order], numbers[found.queries[order]]
        edges = np.searchsorted(found.rows, [*(run.address for run in source.runs), source.rows])
        touched = np.flatnonzero(np.diff(edges)).tolist()

        def fetch(run: int) -> list[pa.Array]:
            part = slice(edges[run], edges[run + 1])
            return [
                found.vectors[part]
                if column == source.vector
                else source.take(source.runs[run], column, found.rows[part])
                for column in self._columns
            ]

        others = [column for column in self._columns if column != source.vector]
        step = 8 * self._runner.options.threads
        for runs in (touched[start : start + step] for start in range(0, len(touched), step)):
            is_quick = all(source.is_at_hand(source.runs[i], c) for i in runs for c in others)
            fetched = self._timed(partial(self._in_threads, fetch, runs, alone=is_quick))
            for run, arrays in zip(runs, fetched, strict=True):
                rows = found.rows[edges[run] : edges[run + 1]]
                first, end = np.searchsorted(addresses, (rows[0], rows[-1] + 1))
                for start in range(first, end, _PAIRS_PER_BATCH):
                    part = slice(start, min(end, start + _PAIRS_PER_BATCH))
                    places = np.searchsorted(rows, addresses[part])
                    yield self.rows([array.take(places) for array in arrays], queries[part])

    def rows(self, arrays: Sequence[pa.Array], numbers: Integers) -> pa.RecordBatch:
        fields = [(f"c{c.id}", physical_type(c.type)) for c in (*self._columns, self._number)]
        return pa.RecordBatch.from_arrays([*arrays, pa.array(numbers)], schema=pa.schema(fields))

    def _in_threads(
        self, work: Callable[[Item], Result], items: Sequence[Item], alone: bool = False
    ) -> list[Result]:
        control, outer = self._runner.control, current_check()

        def check() -> None:
            control.check()
            outer()

        def checked(item: Item) -> Result:
            with stoppable(check):
                check()
                return work(item)

        threads = 1 if alone else min(self._runner.options.threads, len(items))
        return in_threads(checked, items, threads, on_interrupt=control.stop)

    def _timed(self, work: Callable[[], Result]) -> Result:
        started = time.perf_counter()
        try:
            return work()
        finally:
            self.seconds += time.perf_counter() - started
