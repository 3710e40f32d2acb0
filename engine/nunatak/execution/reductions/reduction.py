"""An aggregate written once with NumPy, which then takes every clause and every window frame."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.execution.control import Control
from nunatak.execution.expressions.aggregation import Aggregation
from nunatak.execution.expressions.fragments import python, sql
from nunatak.execution.expressions.intervals import Integers, integers, nulls_of
from nunatak.execution.expressions.ordering import comparable
from nunatak.execution.memory import check_arrays
from nunatak.execution.reductions.arrays import Mask, key_ranks, running_total
from nunatak.execution.reductions.frames import Frames, Groups
from nunatak.execution.reductions.partitions import Partitions, over_partitions, with_storage
from nunatak_sql import arrow, types
from nunatak_sql.errors import LimitExceededError
from nunatak_sql.plan.expressions import AggregateCall, Edge, Exclusion, Expr, Literal
from nunatak_sql.stopping import checkpoint

Columns = Sequence[pa.Array]

_COPIES_AT_ONCE = 2**20
MAX_COPIES = 2**28  # rows in all the frames together, where each frame is gone through by itself


@dataclass(frozen=True)
class Reduction:
    """`reduce(frames, call, *columns)` gives a value for each frame."""

    reduce: Callable[..., pa.Array]
    native: Callable[[Aggregation], Expr | None] | None = None  # tried first
    columns: int = 1  # how many arguments vary by row; the others are constants
    skips: slice = field(
        default_factory=lambda: slice(None)
    )  # the arguments in which a NULL drops the row
    ordered: bool = False  # the order of the rows matters
    grouped: bool = False  # `reduce` needs Groups
    sorts: bool = False  # `reduce` sorts by the first column, which DataFusion does faster

    def __call__(self, a: Aggregation) -> Expr:
        if not self.ordered:
            a = replace(a, call=replace(a.call, order_by=()))
        if self.native and a.fits_datafusion and (native := self.native(a)):
            return native
        args = [with_storage(arg) for arg in a.call.args[: self.columns]]
        keys = [with_storage(key.expr) for key in a.call.order_by]
        if a.window is None:
            return self._over_groups(a, args, keys)
        filters = [a.call.filter] if a.call.filter else []
        return over_partitions(
            a.window,
            partial(self._over_frames, a.context.stage.control, a.call),
            args,
            keys,
            filters,
        )

    def _over_groups(self, a: Aggregation, args: Sequence[Expr], keys: Sequence[Expr]) -> Expr:
        call, parts = a.call, [*args, *keys]
        row = parts[0]
        sorts = self.sorts and not (row.type.is_nested or row.type == types.INTERVAL)
        if len(parts) > 1:
            fields = [(f"c{i}", part.type) for i, part in enumerate(parts)]
            row = sql("struct({all})", types.struct_of(*fields), *parts)
        plain = replace(a, call=replace(call, distinct=False, order_by=()))
        type = types.list_of(row.type)
        rows = plain.apply("array_agg", type, comparable(a.context, row) if sorts else row)

        limit = a.context.stage.options.memory_limit

        def run(lists: pa.Array) -> pa.Array:
            before = integers(arrow.list_parts(lists)[0])
            slices = [reduced(lists[part]) for part in _slices(before)]
            return slices[0] if len(slices) == 1 else pa.concat_arrays(slices)

        def reduced(lists: pa.Array) -> pa.Array:
            checkpoint()
            offsets, values = arrow.list_parts(lists)
            check_arrays(call.function, len(values), values.nbytes, limit)
            values = arrow.conform(values, arrow.physical_type(row.type))
            columns = values.flatten() if len(parts) > 1 else [values]
            groups = Groups.of(integers(offsets), sorts)
            if not (kept := self._present(columns[: len(args)], len(values))).all():
                groups, columns = groups.where(kept), _filtered(columns, kept)
            with np.errstate(all="ignore"):
                return self._finish(call, groups, columns[: len(args)], columns[len(args) :])

        rows = sql("array_sort({0})", type, rows) if sorts else rows
        return python(call.function, run, call.type, rows, key=call)

    def _over_frames(
        self,
        control: Control,
        call: AggregateCall,
        rows: Partitions,
        args: Columns,
        keys: Columns,
        filters: Columns,
    ) -> pa.Array:
        kept = self._present(args, len(rows.rows))
        for condition in filters:
            kept &= np.asarray(condition.fill_null(False))
        frame = rows.window.frame
        only_grows = (
            frame.start is Edge.UNBOUNDED_PRECEDING and frame.exclusion is Exclusion.NO_OTHERS
        )
        if call.distinct and only_grows:  # so a value's first row in the partition stands for it
            partitions = Groups.of(rows.partition.edges).where(kept)
            kept[kept] = _first_of_each(partitions, _filtered(args, kept))
            call = replace(call, distinct=False)
        frames, args, keys = rows.frames.where(kept), _filtered(args, kept), _filtered(keys, kept)
        is_new = (np.diff([*frames.starts, *frames.ends], prepend=-1) != 0).any(axis=0)
        frames = frames.only(is_new)
        if self.grouped or call.distinct or keys:
            parts = []
            for part in self._one_by_one(call, frames, args, keys):
                control.check()
                parts.append(part)
            values = pa.concat_arrays(parts)
        else:
            values = self.reduce(frames, call, *args)
        return values.take(np.cumsum(is_new) - 1)

    def _one_by_one(
        self, call: AggregateCall, frames: Frames, args: Columns, keys: Columns
    ) -> Iterator[pa.Array]:
        before = running_total(frames.sizes)
        if before[-1] > MAX_COPIES:
            raise LimitExceededError(
                f"The frames of {call.function} hold more than {MAX_COPIES:,} rows in all. "
                "Use narrower frames or smaller partitions."
            )
        for part in _slices(before):
            groups, positions = frames.only(part).spelt_out()
            yield self._finish(
                call, groups, *([c.take(positions) for c in s] for s in (args, keys))
            )

    def _finish(
        self, call: AggregateCall, groups: Groups, args: Columns, keys: Columns
    ) -> pa.Array:
        if keys:
            order = groups.order(*key_ranks(call.order_by, keys))
            args = [arg.take(order) for arg in args]
        if call.distinct:
            kept = _first_of_each(groups, args)
            groups, args = groups.where(kept), _filtered(args, kept)
        return self.reduce(groups, call, *args)

    def _present(self, args: Columns, count: int) -> Mask:
        tested = args[self.skips]
        return ~nulls_of(*tested) if tested else np.ones(count, np.bool_)


def constant(call: AggregateCall) -> Any:
    """The value of the last argument, which binding has made sure is a constant."""
    last = call.args[-1]
    assert isinstance(last, Literal)
    return last.value


def _slices(before: Integers) -> Iterator[slice]:
    """Runs of groups or frames that are worked on together, given the rows before each."""
    cuts = np.flatnonzero(np.diff(before[:-1] // _COPIES_AT_ONCE, prepend=-1)).tolist()
    return map(slice, cuts, [*cuts[1:], None])


def _filtered(columns: Columns, kept: Mask) -> Columns:
    return [column.filter(pa.array(kept)) for column in columns]


def _first_of_each(groups: Groups, columns: Columns) -> Mask:
    kept = np.zeros(len(groups.labels), np.bool_)
    kept[groups.tally(*columns)[1]] = True
    return kept
