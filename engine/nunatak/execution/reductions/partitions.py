"""Windows that DataFusion cannot run, or runs wrongly: all the rows come here at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.fragments import PythonWindow, null
from nunatak.execution.expressions.intervals import Integers, integers, nulls_of
from nunatak.execution.reductions.arrays import combined, key_ranks, ranks, stable_order
from nunatak.execution.reductions.frames import Frames
from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.functions.coercion import cast, common_type
from nunatak_sql.functions.resolve import call
from nunatak_sql.plan.expressions import Edge, Exclusion, Expr, FrameUnit, WindowCall

_FARTHEST = 2**60


@dataclass(frozen=True)
class Runs:
    """Stretches of equal rows."""

    index: Integers  # of each row's run
    edges: Integers

    @staticmethod
    def of(keys: Integers) -> Runs:
        is_new = np.diff(keys, prepend=-1) != 0
        return Runs(np.cumsum(is_new) - 1, np.append(np.flatnonzero(is_new), len(keys)))

    @cached_property
    def start(self) -> Integers:
        return self.edges[self.index]

    @cached_property
    def end(self) -> Integers:
        return self.edges[self.index + 1]


@dataclass(frozen=True)
class Partitions:
    """The rows, sorted by partition and then in the window's order."""

    window: WindowCall
    partition: Runs
    peers: Runs
    limits: Sequence[Sequence[pa.Array]]  # for each end of the frame, what `_limit_inputs` gave

    @cached_property
    def rows(self) -> Integers:
        return np.arange(len(self.partition.index))

    @property
    def whole(self) -> Frames:
        return Frames(self.partition.start[None], self.partition.end[None])

    @cached_property
    def frames(self) -> Frames:
        frame, rows, peers = self.window.frame, self.rows, self.peers
        start = np.clip(self._edge(frame.start, 0), self.partition.start, self.partition.end)
        end = np.clip(self._edge(frame.end, 1), start, self.partition.end)
        match frame.exclusion:
            case Exclusion.NO_OTHERS:
                return Frames(start[None], end[None])
            case Exclusion.CURRENT_ROW:
                starts, ends = [start, rows + 1], [rows, end]
            case Exclusion.GROUP:
                starts, ends = [start, peers.end], [peers.start, end]
            case Exclusion.TIES:
                starts, ends = [start, rows, peers.end], [peers.start, rows + 1, end]
        return Frames(np.clip(starts, start, end), np.clip(ends, start, end))

    def _edge(self, edge: Edge, side: int) -> Integers:
        """The frame's first row (side 0), or the one after its last (side 1)."""
        unit = self.window.frame.unit
        if edge in (Edge.UNBOUNDED_PRECEDING, Edge.UNBOUNDED_FOLLOWING):
            return self.partition.end if side else self.partition.start
        here = (
            self.rows + side
            if unit is FrameUnit.ROWS
            else self.peers.edges[self.peers.index + side]
        )
        if edge is Edge.CURRENT_ROW:
            return here
        sign = -1 if edge is Edge.PRECEDING else 1
        if unit is FrameUnit.RANGE:
            return self._range_edge(here, sign, side)
        (offsets,) = self.limits[side]
        if offsets.null_count:
            raise DataError(f"The offset of a {unit.name} frame cannot be NULL.")
        steps = bounded(offsets)
        if unit is FrameUnit.ROWS:
            return here + sign * steps
        if (steps < 0).any():
            raise DataError("The offset of a GROUPS frame cannot be negative.")
        return self.peers.edges.take(self.peers.index + side + sign * steps, mode="clip")

    def _range_edge(self, here: Integers, sign: int, side: int) -> Integers:
        (key,), (values, limits) = self.window.order_by, self.limits[side]
        both = ranks(pa.concat_arrays([values, limits]), key.descending, key.nulls_first)
        own, wanted = both.reshape(2, -1) + (self.partition.index << 32)
        is_null = nulls_of(limits)
        if (((wanted - own) * sign < 0) & ~is_null).any():
            raise DataError("The offset of a RANGE frame cannot be negative.")
        return np.where(is_null, here, np.searchsorted(own, wanted, "right" if side else "left"))


def bounded(counts: pa.Array) -> Integers:
    """Counts of rows, cut down so that adding one to a position cannot overflow."""
    return np.clip(integers(counts), -_FARTHEST, _FARTHEST)


def with_storage(expr: Expr) -> Expr:
    """Arrow's NULL type has no values to compute with."""
    return null(types.INTEGER) if expr.type == types.NULL else expr


def over_partitions(
    window: WindowCall, compute: Callable[..., pa.Array], *inputs: Sequence[Expr]
) -> Expr:
    """`compute` takes the Partitions and a list of sorted columns for each of `inputs`."""
    frame = window.frame
    sections = [
        window.partition_by,
        [key.expr for key in window.order_by],
        _limit_inputs(window, frame.start, frame.start_offset),
        _limit_inputs(window, frame.end, frame.end_offset),
        *inputs,
    ]

    def run(*arrays: pa.Array) -> pa.Array:
        count, remaining = len(arrays[0]), iter(arrays)
        partition_by, order_by, *rest = (list(islice(remaining, len(s))) for s in sections)
        partition = combined(list(map(ranks, partition_by)), count)
        peers = combined([partition, *key_ranks(window.order_by, order_by)], count)
        order = stable_order(peers)
        start, end, *columns = (_taken(section, order) for section in rest)
        rows = Partitions(window, Runs.of(partition[order]), Runs.of(peers[order]), (start, end))
        back = np.empty_like(order)
        back[order] = rows.rows
        return compute(rows, *columns).take(back)

    args = [with_storage(expr) for section in sections for expr in section]
    name = f"{window.call.function} over a window"
    return PythonWindow(tuple(args or [null(types.BOOLEAN)]), window.call.type, name, run)


def _taken(columns: Iterable[pa.Array], positions: Integers) -> list[pa.Array]:
    return [column.take(positions) for column in columns]


def _limit_inputs(window: WindowCall, edge: Edge, offset: Expr | None) -> list[Expr]:
    """The offset; or for RANGE, the key and the value that the frame reaches to."""
    if offset is None:
        return []
    if window.frame.unit is not FrameUnit.RANGE:
        return [cast(offset, types.BIGINT)]
    (key,) = window.order_by
    limit = call("-" if (edge is Edge.PRECEDING) != key.descending else "+", key.expr, offset)
    shared = common_type([key.expr.type, limit.type], "a RANGE frame")
    return [cast(key.expr, shared), cast(limit, shared)]
