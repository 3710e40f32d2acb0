"""The last way to run joins that do not fit: a share of the keys at a time, through files."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nunatak.execution.held import HeldTable, Holder
from nunatak.execution.runner import Runner
from nunatak.iceberg.theta import hashes_of
from nunatak_sql.arrow import conform, physical_type
from nunatak_sql.errors import OutOfMemoryError
from nunatak_sql.limits import deep_recursion
from nunatak_sql.optimize.facts import equi_keys
from nunatak_sql.plan.expressions import Column, Expr, conjuncts, is_volatile
from nunatak_sql.plan.nodes import Join, Node, Scan, extend, scan_of, transform_plan
from nunatak_sql.types import Kind

_MOST_PASSES = 255
_BUILD_SHARE = 0.2  # of the memory limit; DataFusion copies the rows that it builds from
_HASH_TABLE_BYTES_PER_ROW = 32
# Besides integers and timestamps, the types whose values are equal only if their bytes are.
_BYTEWISE = (Kind.VARCHAR, Kind.BLOB, Kind.DATE, Kind.DECIMAL, Kind.UUID)


def hold_within_memory(
    runner: Runner, holder: Holder, plan: Node, title: str, domains: Sequence[float | None] = ()
) -> HeldTable:
    """The stage's rows as a table. Nobody has seen them, so it can start over after its first."""
    if runner.cluster and (job := runner.cluster.place(runner, plan, title)):
        return job.hold(holder, domains)
    batches = run_within_memory(runner, plan, title)
    first: list[pa.RecordBatch] = []
    try:
        first += islice(batches, 1)
        return holder.hold(title, plan.columns, chain(first, batches), domains)
    except OutOfMemoryError:
        if not first or runner.control.error is not None:
            raise
    return holder.hold(title, plan.columns, run_within_memory(runner, plan, title, True), domains)


def run_within_memory(
    runner: Runner, plan: Node, title: str, frugally: bool = False
) -> Generator[pa.RecordBatch, None, None]:
    """The stage's rows, with its large joins run in passes if the runner finds no other way."""
    has_rows = False
    try:
        with closing(runner.run(plan, title, frugally)) as batches:
            for batch in batches:
                has_rows = True
                yield batch
        return
    except OutOfMemoryError as error:
        if has_rows or runner.control.error is not None:
            raise
        failure = error.with_traceback(None)  # which would keep the stage's tables
    with deep_recursion():
        rest = transform_plan(plan, _Splitter(runner, title).rewrite)
    if rest is plan:
        raise failure
    yield from runner.run(rest, title)


class _Splitter:
    def __init__(self, runner: Runner, title: str) -> None:
        self._unsplit_bytes = 0  # of the joins that stay in the plan, and may build side by side
        self._runner = runner
        self._title = f"part of {title}"
        self._holder = Holder(0, runner.options.temp_directory)

    def rewrite(self, node: Node) -> Node:
        """A scan of the join's rows, or if its building side is small, the join with that held."""
        if not isinstance(node, Join) or not (keys := _keys(node)):
            return node
        building = 0 if node.build_left else 1
        tables = {building: self._keyed(node.inputs[building], keys[building])}
        rows = tables[building].rows
        nbytes = rows.nbytes + _HASH_TABLE_BYTES_PER_ROW * len(rows)
        room = _BUILD_SHARE * self._runner.options.memory_limit
        if self._unsplit_bytes + nbytes < room:
            self._unsplit_bytes += nbytes
            inputs = list(node.inputs)
            inputs[building] = scan_of(tables[building], inputs[building].columns)
            return node.with_inputs(tuple(inputs))
        tables[1 - building] = self._keyed(node.inputs[1 - building], keys[1 - building])
        passes = min(1 + int(nbytes / room), _MOST_PASSES)
        joined = self._joined(node, (tables[0], tables[1]), passes)
        return scan_of(self._hold(node.columns, joined), node.columns)

    def _keyed(self, side: Node, keys: Sequence[Expr]) -> HeldTable:
        """The side's rows, with its keys as the last columns."""
        plan = extend(side, [(Column.new("key", key.type), key) for key in keys])
        return self._hold(plan.columns, self._runner.run(plan, self._title))

    def _joined(
        self, join: Join, tables: Sequence[HeldTable], passes: int
    ) -> Iterator[pa.RecordBatch]:
        sides = [
            (side.columns, table, list(self._passes_of(table, len(side.columns), passes)))
            for side, table in zip(join.inputs, tables, strict=True)
        ]
        for number in range(passes):
            inputs = tuple(self._share(*side, number) for side in sides)
            yield from self._runner.run(join.with_inputs(inputs), self._title)

    def _passes_of(
        self, table: HeldTable, first_key: int, passes: int
    ) -> Iterator[NDArray[np.uint8]]:
        """For each batch, the pass of each row."""
        for batch in table.rows.to_batches():
            self._runner.control.check()
            total = sum(hashes_of(key) % passes for key in batch.columns[first_key:])
            yield np.asarray(total % passes, np.uint8)

    def _share(
        self,
        columns: Sequence[Column],
        table: HeldTable,
        passes: Sequence[NDArray[np.uint8]],
        number: int,
    ) -> Scan:
        pairs = zip(table.rows.to_batches(), passes, strict=True)
        batches = (batch.filter(pa.array(own == number)) for batch, own in pairs)
        return scan_of(self._hold(columns, batches), columns)

    def _hold(self, columns: Sequence[Column], batches: Iterable[pa.RecordBatch]) -> HeldTable:
        return self._holder.hold(self._title, columns, self._alike(columns, batches))

    def _alike(
        self, columns: Sequence[Column], batches: Iterable[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        """Each run may give a column another layout."""
        types = [physical_type(column.type) for column in columns]
        for batch in filter(len, batches):
            self._runner.control.check()
            arrays = list(map(conform, batch.columns, types)) or [pa.nulls(len(batch))]
            yield pa.record_batch(arrays, [f"c{i}" for i in range(len(arrays))])


def _keys(join: Join) -> list[tuple[Expr, ...]]:
    """The left side's keys and the right's, or nothing if there are none to share rows out by."""
    pairs, rest = equi_keys(conjuncts(join.condition), join.left, join.right)
    null_safe, _ = equi_keys(rest, join.left, join.right, "is_not_distinct_from")
    usable = [
        (left, right)
        for left, right in pairs + null_safe
        if left.type == right.type
        and (left.type.is_integer or left.type.is_timestamp or left.type.kind in _BYTEWISE)
        and not (is_volatile(left) or is_volatile(right))
    ]
    return list(zip(*usable, strict=True))
