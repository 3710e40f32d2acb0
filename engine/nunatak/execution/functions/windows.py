"""Functions that need OVER.

With an ORDER BY of its own, a function that otherwise sees the partition sees the frame, so sorted.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.aggregation import AggregateImplementation, Aggregation
from nunatak.execution.expressions.fragments import arrow_cast, bigint, case
from nunatak.execution.expressions.intervals import Integers, nulls_of
from nunatak.execution.reductions.arrays import (
    Mask,
    combined,
    key_ranks,
    places,
    running_total,
    take,
)
from nunatak.execution.reductions.frames import Frames
from nunatak.execution.reductions.partitions import Partitions, bounded, over_partitions
from nunatak_sql import types
from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.plan.expressions import Expr, Frame, Literal, predicate

_MAX_NATIVE_COUNT = 2**31


@dataclass(frozen=True)
class _View:
    """The rows that the function sees from each row, in the order in which it sees them."""

    rows: Partitions
    frames: Frames
    ranked: Integers | None  # by the function's own ORDER BY

    def nth(self, n: Callable[[Frames], Integers], values: pa.Array) -> Integers:
        kept = self._kept(values)
        frames = self.frames.where(kept)
        pick = frames.nth if self.ranked is None else frames.ranked_by(self.ranked[kept])
        return np.asarray(np.append(np.flatnonzero(kept), -1)[pick(n(frames))])

    def before(self, values: pa.Array | None = None) -> Integers:
        """How many rows come before this one."""
        if self.ranked is None:
            counts = running_total(self._kept(values))
            return np.asarray(counts[:-1] - counts[self.frames.starts[0]])
        unique = places(self.ranked)
        return self.frames.below(unique, unique)

    def before_peers(self, with_peers: bool = False) -> Integers:
        assert self.ranked is not None
        return self.frames.below(self.ranked, self.ranked + with_peers)

    def _kept(self, values: pa.Array | None) -> Mask:
        if values is not None and self.rows.window.ignore_nulls:
            return ~nulls_of(values)
        return np.ones(len(self.rows.rows), np.bool_)


def _function(
    compute: Callable[..., pa.Array],
    native: Callable[[Aggregation], Expr | None],
    framed: bool = False,
) -> AggregateImplementation:
    def lower(a: Aggregation) -> Expr:
        assert a.window is not None
        order = a.call.order_by
        if order and a.window.ignore_nulls and not framed:
            raise NotSupportedError(f"{a.call.function} with both ORDER BY and IGNORE NULLS.")
        window = a.window if framed or order else replace(a.window, frame=Frame())
        a = replace(a, window=window)
        if a.fits_datafusion and not window.ignore_nulls and (expr := native(a)):
            return expr

        def run(rows: Partitions, args: Sequence[pa.Array], keys: Sequence[pa.Array]) -> pa.Array:
            ranked = combined(key_ranks(order, keys), len(rows.rows)) if order else None
            return compute(
                _View(rows, rows.frames if framed or order else rows.whole, ranked), *args
            )

        return over_partitions(window, run, a.call.args, [key.expr for key in order])

    return lower


def _plain(a: Aggregation) -> Expr:
    return arrow_cast(a.apply(a.call.function, a.type, *a.args), a.type)


def _small_count(arg: Expr) -> int | None:
    is_small = isinstance(arg, Literal) and 0 < (arg.value or 0) < _MAX_NATIVE_COUNT
    return int(arg.value) if is_small and isinstance(arg, Literal) else None


def _native_ntile(a: Aggregation) -> Expr | None:
    return _plain(a) if _small_count(a.args[0]) else None


def _native_end(a: Aggregation) -> Expr | None:
    return None if a.slides else _plain(a)


def _native_shift(a: Aggregation) -> Expr | None:
    value, *rest = a.args
    if (rows := _small_count(rest[0]) if rest else 1) is None or a.is_volatile:
        return None
    shifted = a.apply(a.call.function, a.type, value, bigint(rows))
    if len(rest) < 2:
        return shifted
    # DataFusion's default must be a constant, so find the rows that have no such neighbour.
    neighbour = a.apply(a.call.function, types.BOOLEAN, predicate("is_null", value), bigint(rows))
    return case(predicate("is_null", neighbour), rest[1], shifted)


def _percent_rank(view: _View) -> pa.Array:
    others = view.frames.sizes - 1
    return pa.array(np.where(others > 0, view.before_peers() / others, 0))


def _cume_dist(view: _View) -> pa.Array:
    return pa.array(view.before_peers(with_peers=True) / np.maximum(view.frames.sizes, 1))


def _ntile(view: _View, counts: pa.Array) -> pa.Array:
    nulls, rows, before = nulls_of(counts), view.frames.sizes, view.before()
    if ((bounded(counts) < 1) & ~nulls).any():
        raise DataError("ntile needs at least one bucket.")
    size, larger = np.divmod(rows, np.maximum(np.minimum(bounded(counts), rows), 1))
    is_early = before < larger * (size + 1)
    bucket = np.where(is_early, before // (size + 1), (before - larger) // np.maximum(size, 1))
    return pa.array(bucket + 1, mask=nulls)


def _first_value(view: _View, values: pa.Array) -> pa.Array:
    return take(values, view.nth(lambda frames: np.zeros_like(frames.sizes), values))


def _last_value(view: _View, values: pa.Array) -> pa.Array:
    return take(values, view.nth(lambda frames: frames.sizes - 1, values))


def _nth_value(view: _View, values: pa.Array, counts: pa.Array) -> pa.Array:
    return take(values, view.nth(lambda _: bounded(counts) - 1, values))


def _shift(
    sign: int,
    view: _View,
    values: pa.Array,
    counts: pa.Array | None = None,
    default: pa.Array | None = None,
) -> pa.Array:
    rows = view.rows.rows
    steps = sign * (np.ones_like(rows) if counts is None else bounded(counts))
    is_skipped = nulls_of(values) & view.rows.window.ignore_nulls
    wanted = view.before(values) + steps - (is_skipped & (steps > 0))
    found = view.nth(lambda _: wanted, values)
    if view.ranked is None:
        found = np.where(steps == 0, rows, found)
    if default is not None:
        values, found = (
            pa.concat_arrays([values, default]),
            np.where(found < 0, rows + len(rows), found),
        )
    return take(values, found if counts is None else np.where(nulls_of(counts), -1, found))


AGGREGATES: dict[str, AggregateImplementation] = {
    "row_number": _function(lambda view: pa.array(view.before() + 1), _plain),
    "rank": _function(lambda view: pa.array(view.before_peers() + 1), _plain),
    "dense_rank": lambda a: _plain(
        replace(a, window=a.window and replace(a.window, frame=Frame()))
    ),
    "percent_rank": _function(_percent_rank, _plain),
    "cume_dist": _function(_cume_dist, _plain),
    "ntile": _function(_ntile, _native_ntile),
    "first_value": _function(_first_value, _native_end, framed=True),
    "last_value": _function(_last_value, _native_end, framed=True),
    "nth_value": _function(_nth_value, lambda _: None, framed=True),
    "lag": _function(partial(_shift, -1), _native_shift),
    "lead": _function(partial(_shift, 1), _native_shift),
}
