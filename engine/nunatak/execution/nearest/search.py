"""Run a top-k search as a stage, and put the few rows that may win in the place of their table.

The plan above then runs as it was written, so it alone decides distances, order, ties and errors.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nunatak.execution.held import HeldTable, Holder
from nunatak.execution.nearest.candidates import (
    PAIR_BYTES,
    Queries,
    TooManyCandidatesError,
    Vectors,
)
from nunatak.execution.nearest.plans import has_tests, rebuilt, unsorted
from nunatak.execution.nearest.reading import Reader
from nunatak.execution.nearest.sources import HeldSource, Source, TableSource, can_address, numbered
from nunatak.execution.runner import Runner, StageReport
from nunatak.kernels.nearest import Bits, Integers, allow
from nunatak_sql.arrow import conform, physical_type, to_array
from nunatak_sql.errors import InternalError
from nunatak_sql.optimize.find_nearest import Search, is_repeatable, origin
from nunatak_sql.plan.display import show
from nunatak_sql.plan.expressions import Column, Literal, all_of, columns_in, predicate
from nunatak_sql.plan.nodes import (
    Join,
    Node,
    Project,
    Scan,
    Window,
    extend,
    one_row,
    passed,
    scan_of,
    select,
    walk_plan,
)
from nunatak_sql.types import BIGINT

_NUMBER = "number of query"  # a join on it has been searched already
_MOST_QUERIES = 1024  # at once; their vectors should stay in the processor's cache
_SHARE = 0.1  # of the memory limit, for candidates, and as much for the bits of allowed pairs
_MOST_BYTES = 2**28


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
    return select(rebuilt(top, {search.ranked: ranked}), top.columns)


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
        self._reader = Reader(
            search, self._source, runner, self._budget, self._columns, self._number
        )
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
            metrics.execution_seconds += self._reader.seconds
        self._report(held)
        found = scan_of(held, columns)
        if search.join is None:
            return rebuilt(search.ranked, {self._replaced: select(found, self._columns)})
        return self._ranked_pairs(rebuilt(search.searched, {self._replaced: found}, [twin]), twin)

    def _ranked_pairs(self, found: Node, number: Column) -> Node:
        """The ranking, over a join of each query to its own candidates."""
        ranked, join = self._search.ranked, self._search.join
        assert join is not None
        same_query = all_of([predicate("=", number, self._number), join.condition])
        pairs = Join(join.kind, found, self._numbered(), same_query)
        if not (isinstance(ranked, Window) and self._search.ranks_each_query):
            return rebuilt(ranked, {join: select(pairs, join.columns)})
        # A number is far quicker to partition by than the vector that it stands for.
        [(rank, call)] = ranked.calls
        rows = unsorted(rebuilt(ranked.input, {join: pairs}, [number]))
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
        is_paired = search.join is not None and has_tests(search.ranked.input, search.join.inputs)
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
            found = self._reader.gather(Queries(matrix, length, allowed))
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
            yield from self._reader.fetched(found, numbers)

    def _shared_rows(self) -> Bits:
        """The rows that any query may have."""
        search, source = self._search, self._source
        plan = search.ranked.input if search.join is None else search.searched
        if not has_tests(plan, [self._replaced]) and (live := source.live_rows()) is not None:
            return live
        rows = rebuilt(plan, {self._replaced: source.addressed}, [source.address])
        return self._bits(Project(rows, passed([source.address])), 1)

    def _paired_rows(self, numbers: Integers) -> Bits:
        """The rows that each of some queries may have. Their vectors stay out of this join."""
        search, source = self._search, self._source
        assert search.queries is not None
        swaps = {self._replaced: source.addressed, search.queries: self._numbered(numbers)}
        wanted = [source.address, self._number]
        rows = rebuilt(search.ranked.input, swaps, wanted)
        return self._bits(Project(rows, passed(wanted)), len(numbers))

    def _bits(self, plan: Node, count: int) -> Bits:
        allowed = np.zeros((count, (self._source.rows + 7) // 8), np.uint8)
        for batch in self._stages.stream(unsorted(plan), "rows to search"):
            addresses, *rest = (np.array(column.to_numpy()) for column in batch.columns)
            numbers = rest[0] if rest else np.zeros_like(addresses)
            if addresses.max(initial=0) >= self._source.rows or numbers.max(initial=0) >= count:
                raise InternalError("A searched row's address is out of range.")
            allow(numbers, addresses, allowed)
        return allowed

    def _every_row(self, number: int) -> Iterator[pa.RecordBatch]:
        """For a query that ties with too many rows. They are held on disk if need be."""
        for batch in self._stages.stream(select(self._source.scan, self._columns), "tied rows"):
            types = (physical_type(column.type) for column in self._columns)
            arrays = list(map(conform, batch.columns, types))
            yield self._reader.rows(arrays, np.full(len(batch), number))

    def _report(self, held: HeldTable) -> None:
        source, notes = self._source, [describe_search(self._search)]
        if self._search.join is not None:
            notes.append(f"Queries: {len(self._asked.rows):,}, in batches: {self._batches:,}.")
        title = self._stages.next_title("top-k search")
        report = StageReport(title, source.scan, {source.scan: source.described}, notes)
        report.rows, report.seconds = len(held.rows), self._reader.seconds
        self._runner.record(report)
