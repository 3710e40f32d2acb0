"""Run a top-k search as a stage, and put the few rows that may win in the place of their table.

The plan above then runs as it was written, so it alone decides distances, order, ties and errors.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from nunatak.execution.held import HeldTable, Holder
from nunatak.execution.nearest.candidates import (
    PAIR_BYTES,
    Candidates,
    Gatherer,
    Queries,
    TooManyCandidatesError,
    Vectors,
    best_of,
)
from nunatak.execution.nearest.sources import (
    HeldSource,
    Source,
    TableSource,
    can_address,
    numbered,
    scan_of,
)
from nunatak.execution.runner import Runner, StageReport
from nunatak.kernels.nearest import Bits, Integers, allow
from nunatak.scan.blocks import Block
from nunatak.scan.threads import in_threads
from nunatak_sql.arrow import conform, physical_type, to_array
from nunatak_sql.errors import InternalError
from nunatak_sql.optimize.find_nearest import Search, is_repeatable, origin
from nunatak_sql.plan.display import show
from nunatak_sql.plan.expressions import TRUE, Column, Literal, all_of, columns_in, predicate
from nunatak_sql.plan.nodes import (
    Filter,
    Join,
    Node,
    Project,
    Scan,
    Sort,
    Window,
    extend,
    map_inputs,
    one_row,
    passed,
    select,
    transform_plan,
    walk_plan,
)
from nunatak_sql.stopping import current_check, stoppable
from nunatak_sql.types import BIGINT

Item = TypeVar("Item")
Result = TypeVar("Result")

_NUMBER = "number of query"  # a join on it has been searched already
_MOST_QUERIES = 1024  # at once; their vectors should stay in the processor's cache
_SHARE = 0.1  # of the memory limit, for candidates, and as much for the bits of allowed pairs
_MOST_BYTES = 2**28
_PAIRS_PER_BATCH = 2**13


class Stages(NamedTuple):
    """What a search needs of its query. `hold` and `stream` run a plan as a stage of some name."""

    runner: Runner
    holder: Holder
    hold: Callable[[Node, str], HeldTable]
    stream: Callable[[Node, str], Iterator[pa.RecordBatch]]
    next_title: Callable[[str], str]


def with_search_run(top: Node, search: Search, stages: Stages) -> Node:
    """The plan whose top `search` was found at, over the candidates."""
    if not can_search(search) or (ranked := _Searcher(search, stages).run()) is None:
        return top
    return select(_rebuilt(top, {search.ranked: ranked}), top.columns)


def describe_search(search: Search) -> str:
    order = show(search.key.expr) + " DESC" * search.key.descending
    each = "" if search.join is None else " for each row of the join's other side, in batches"
    return (
        f"Top-k search for the first {search.wanted:,} by {order}{each}. "
        "Other columns are fetched for the winners only."
    )


def can_search(search: Search) -> bool:
    """For one constant vector, only a table is worth it. Sorting keeps just k of other rows too."""
    if search.join is None:
        return isinstance(search.searched, Scan) and can_address(search.searched)
    return not any(c.name == _NUMBER for c in columns_in(search.join.condition))


class _Searcher:
    def __init__(self, search: Search, stages: Stages) -> None:
        self._search = search
        self._stages = stages
        self._runner = runner = stages.runner
        self._budget = min(_MOST_BYTES, int(runner.options.memory_limit * _SHARE))
        self._number = Column.new(_NUMBER, BIGINT)
        self._asked, self._vectors = self._hold_queries()
        longest = max((int(v.lengths.max(initial=1)) for v in self._vectors), default=1)
        width = physical_type(search.column.type.element).byte_width
        self._row_bytes = width * (search.column.type.length or longest)
        self._source, self._replaced, self._columns = self._open_source()
        self._shared: Bits | None = None
        self._seconds = 0.0
        self._batches = 0

    def run(self) -> Node | None:
        """The ranking, over the candidates; None if a plain sort is better."""
        search, metrics = self._search, self._runner.metrics
        twin = self._number.fresh()
        columns = (*self._columns, twin)
        try:
            held = self._stages.holder.hold("candidates", columns, self._all_candidates())
        except TooManyCandidatesError:
            return None
        finally:
            metrics.execution_seconds += self._seconds
        self._report(held)
        found = scan_of(held, columns)
        if search.join is None:
            return _rebuilt(search.ranked, {self._replaced: select(found, self._columns)})
        return self._ranked_pairs(_rebuilt(search.searched, {self._replaced: found}, [twin]), twin)

    def _ranked_pairs(self, found: Node, number: Column) -> Node:
        """The ranking, over a join of each query to its own candidates."""
        ranked, join = self._search.ranked, self._search.join
        assert join is not None
        same_query = all_of([predicate("=", number, self._number), join.condition])
        pairs = Join(join.kind, found, self._numbered(), same_query)
        if not (isinstance(ranked, Window) and self._search.ranks_each_query):
            return _rebuilt(ranked, {join: select(pairs, join.columns)})
        # A number is far quicker to partition by than the vector that it stands for.
        [(rank, call)] = ranked.calls
        rows = _unsorted(_rebuilt(ranked.input, {join: pairs}, [number]))
        return Window(rows, ((rank, replace(call, partition_by=(number,))),))

    def _hold_queries(self) -> tuple[HeldTable, list[Vectors]]:
        """The other side's rows, then the vector that each asks for."""
        query, rows = self._search.query, self._search.queries
        column = Column.new("vector", query.type)
        if rows is None and isinstance(query, Literal):
            constant = pa.table([to_array([query.value], query.type)], ["vector"])
            asked = HeldTable("queries", [column], constant)
        else:
            asked = self._stages.hold(extend(rows or one_row(), [(column, query)]), "queries")
        return asked, [Vectors.of(chunk) for chunk in asked.rows.columns[-1].chunks if len(chunk)]

    def _open_source(self) -> tuple[Source, Node, tuple[Column, ...]]:
        """The source, the part of the plan that it stands for, and that part's columns."""
        search = self._search
        part, found = search.searched, origin(search.searched, search.column)
        if not (found and is_repeatable(part) and can_address(found[0])):
            table = self._stages.hold(part, "searched rows")
            return HeldSource(part, table, search.column, self._row_bytes), part, part.columns
        scan, vector = found
        # Columns that only the filter reads need not be fetched.
        for above in walk_plan(search.ranked.input):
            if isinstance(above, Project) and above.input is scan:
                read = columns_in(*above.expressions)
                columns = tuple(column for column in scan.columns if column in read)
                break
        else:
            columns = scan.columns
        stage = self._runner.bare_stage()
        return TableSource(scan, vector, columns, self._row_bytes, stage), scan, columns

    def _numbered(self, numbers: Integers | None = None) -> Node:
        """The other side with each row's number; or some of its rows, numbered afresh."""
        assert self._search.queries is not None
        columns, asked = self._search.queries.columns, self._asked
        if numbers is None:
            return numbered(asked, columns, self._number, np.arange(len(asked.rows)))
        first, count = int(numbers[0]), int(numbers[-1] - numbers[0]) + 1
        places = np.full(count, -1)
        places[numbers - first] = np.arange(len(numbers))
        span = HeldTable(asked.name, columns, asked.rows.slice(first, count))
        is_wanted = predicate(">=", self._number, Literal(0, BIGINT))
        return replace(numbered(span, columns, self._number, places), filter=is_wanted)

    def _all_candidates(self) -> Iterator[pa.RecordBatch]:
        search, source = self._search, self._source
        if not (source.rows and self._vectors):
            return
        each = 4 * self._runner.options.threads * search.wanted * (self._row_bytes + PAIR_BYTES)
        is_paired = search.join is not None and _has_tests(search.ranked.input, search.join.inputs)
        if not is_paired:
            self._shared = self._shared_rows()
        size = self._budget // max(each, source.rows // 8 if is_paired else 0)
        size, first = max(1, min(_MOST_QUERIES, size)), 0
        waiting: dict[int, list[tuple[int, np.ndarray]]] = {}
        for values, starts, lengths in self._vectors:
            for number, (start, length) in enumerate(zip(starts, lengths.tolist(), strict=True)):
                batch = waiting.setdefault(length, [])
                batch.append((first + number, values[start : start + max(0, length)]))
                if len(batch) == size:
                    yield from self._batch(length, waiting.pop(length))
            first += len(starts)
        for length, batch in waiting.items():
            yield from self._batch(length, batch)

    def _batch(self, length: int, batch: list[tuple[int, np.ndarray]]) -> Iterator[pa.RecordBatch]:
        numbers = np.array([number for number, _ in batch])
        with np.errstate(over="ignore"):
            matrix = np.stack([vector for _, vector in batch]).astype(np.float32)
        allowed = self._paired_rows(numbers) if self._shared is None else self._shared
        try:
            found = self._timed(partial(self._gather, Queries(matrix, length, allowed)))
        except TooManyCandidatesError:
            if self._search.join is None:
                raise
            if len(batch) == 1:
                yield from self._every_row(batch[0][0])
            else:
                yield from self._batch(length, batch[: len(batch) // 2])
                yield from self._batch(length, batch[len(batch) // 2 :])
            return
        self._batches += 1
        if found is not None:
            yield from self._fetched(found, numbers)

    def _shared_rows(self) -> Bits:
        """The rows that any query may have."""
        search, source = self._search, self._source
        plan = search.ranked.input if search.join is None else search.searched
        if not _has_tests(plan, [self._replaced]) and (live := source.live_rows()) is not None:
            return live
        rows = _rebuilt(plan, {self._replaced: source.addressed}, [source.address])
        return self._bits(Project(rows, passed([source.address])), 1)

    def _paired_rows(self, numbers: Integers) -> Bits:
        """The rows that each of some queries may have. Their vectors stay out of this join."""
        search, source = self._search, self._source
        assert search.queries is not None
        swaps = {self._replaced: source.addressed, search.queries: self._numbered(numbers)}
        wanted = [source.address, self._number]
        rows = _rebuilt(search.ranked.input, swaps, wanted)
        return self._bits(Project(rows, passed(wanted)), len(numbers))

    def _bits(self, plan: Node, count: int) -> Bits:
        allowed = np.zeros((count, (self._source.rows + 7) // 8), np.uint8)
        for batch in self._stages.stream(_unsorted(plan), "rows to search"):
            addresses, *rest = (np.array(column.to_numpy()) for column in batch.columns)
            numbers = rest[0] if rest else np.zeros_like(addresses)
            if addresses.max(initial=0) >= self._source.rows or numbers.max(initial=0) >= count:
                raise InternalError("A searched row's address is out of range.")
            allow(numbers, addresses, allowed)
        return allowed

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

    def _fetched(self, found: Candidates, numbers: Integers) -> Iterator[pa.RecordBatch]:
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
                    yield self._rows([array.take(places) for array in arrays], queries[part])

    def _every_row(self, number: int) -> Iterator[pa.RecordBatch]:
        """For a query that ties with too many rows. They are held on disk if need be."""
        for batch in self._stages.stream(select(self._source.scan, self._columns), "tied rows"):
            types = (physical_type(column.type) for column in self._columns)
            yield self._rows(list(map(conform, batch.columns, types)), np.full(len(batch), number))

    def _rows(self, arrays: Sequence[pa.Array], numbers: Integers) -> pa.RecordBatch:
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
            self._seconds += time.perf_counter() - started

    def _report(self, held: HeldTable) -> None:
        source, notes = self._source, [describe_search(self._search)]
        if self._search.join is not None:
            notes.append(f"Queries: {len(self._asked.rows):,}, in batches: {self._batches:,}.")
        title = self._stages.next_title("top-k search")
        report = StageReport(title, source.scan, {source.scan: source.described}, notes)
        report.rows, report.seconds = len(held.rows), self._seconds
        self._runner.record(report)


def _has_tests(plan: Node, but: Sequence[Node]) -> bool:
    """Whether the plan may drop rows of some parts, or pairs of them."""
    if plan in but:
        return False
    if isinstance(plan, Join):
        return plan.condition != TRUE or plan.inputs != tuple(but)
    return isinstance(plan, Filter) or any(_has_tests(source, but) for source in plan.inputs)


def _unsorted(plan: Node) -> Node:
    """A repeatable plan without its sorts, none of which a limit depends on."""
    return transform_plan(plan, lambda node: node.input if isinstance(node, Sort) else node)


def _rebuilt(node: Node, swaps: Mapping[Node, Node], extra: Sequence[Column] = ()) -> Node:
    """The plan with some parts swapped, and with their `extra` columns passed up."""
    if node in swaps:
        return swaps[node]
    node = map_inputs(node, lambda source: _rebuilt(source, swaps, extra))
    if isinstance(node, Project) and (more := [c for c in extra if c in node.input.column_set]):
        return Project(node.input, node.items + passed(more))
    return node
