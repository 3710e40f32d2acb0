"""`fill`, which puts a missing value on the line through its neighbours."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.aggregation import AggregateImplementation, Aggregation
from nunatak.execution.expressions.intervals import nulls_of
from nunatak.execution.reductions.arrays import numbers, running_total
from nunatak.execution.reductions.partitions import Partitions, over_partitions
from nunatak_sql import types
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.plan.expressions import Expr


def _fill(a: Aggregation) -> Expr:
    assert a.window is not None
    if a.call.order_by:
        raise NotSupportedError("fill with an ORDER BY of its own is not supported.")
    if len(a.window.order_by) != 1:
        raise BindError("fill needs a window with exactly one ORDER BY expression.")
    if not a.type.is_floating:
        raise NotSupportedError(f"fill is not supported for {a.type}. Cast the value to DOUBLE.")
    key = a.window.order_by[0].expr
    if not (key.type.is_numeric or key.type.is_timestamp or key.type in (types.DATE, types.TIME)):
        raise NotSupportedError(f"fill is not supported along an order of type {key.type}.")
    return over_partitions(a.window, _filled, [*a.call.args, key])


def _filled(rows: Partitions, args: Sequence[pa.Array]) -> pa.Array:
    values, keys = args
    y, x, missing = numbers(values).copy(), numbers(keys).astype(np.float64), nulls_of(values)
    is_placed = ~nulls_of(keys) & np.isfinite(x)
    is_known = is_placed & ~missing
    known = rows.whole.where(is_known)
    gaps = np.flatnonzero(is_placed & missing & ~known.empty)
    first, last = known.starts[0, gaps], known.ends[0, gaps] - 1
    # At either end of the partition, the two nearest values give the line.
    left = np.maximum(np.minimum(running_total(is_known)[gaps] - 1, last - 1), first)
    low, high = (np.flatnonzero(is_known)[i] for i in (left, np.minimum(left + 1, last)))
    share = (x[gaps] - x[low]) / (x[high] - x[low])
    y[gaps] = np.where(x[low] == x[high], y[low], y[low] * (1 - share) + y[high] * share)
    missing[gaps] = False
    return pa.array(y, mask=missing)


AGGREGATES: dict[str, AggregateImplementation] = {"fill": _fill}
