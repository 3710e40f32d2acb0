"""Many shapes as one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.aggregation import AggregateImplementation, Aggregation
from nunatak.execution.expressions.fragments import python
from nunatak.execution.functions.spatial.calls import to_arrow, translated
from nunatak.execution.functions.spatial.constructions import collected, lines_through, rectangles
from nunatak.execution.reductions.frames import Groups
from nunatak.execution.reductions.reduction import Reduction
from nunatak.shapes import (
    Shapes,
    Values,
    from_sphere,
    only_where,
    shapely,
    spherely,
    to_wkb,
)
from nunatak_sql import types
from nunatak_sql.plan.expressions import AggregateCall, Call, Expr
from nunatak_sql.stopping import checkpoint
from nunatak_sql.types import Kind


def _reduce(
    make: Callable[[Values, Values, int], Values],
    groups: Groups,
    call: AggregateCall,
    wkb: pa.Array,
) -> pa.Array:
    with translated(call.function):
        return to_arrow(make(Shapes(wkb).plane, groups.labels, len(groups.sizes)), call.type)


def _union(groups: Groups, call: AggregateCall, wkb: pa.Array) -> pa.Array:
    on_sphere = call.type.kind is Kind.GEOGRAPHY
    return _reduce(_union_on_sphere if on_sphere else _union_on_plane, groups, call, wkb)


def _union_on_plane(values: Values, groups: Values, count: int) -> Values:
    collections = np.full((count, 1), None, object)
    if len(values):
        shapely.geometrycollections(values, indices=groups, out=collections[:, 0])
    return only_where(
        ~shapely.is_missing(collections[:, 0]), shapely.union_all(collections, axis=1)
    )


def _union_on_sphere(values: Values, groups: Values, count: int) -> Values:
    """spherely unites only pairs, so each round halves every group."""
    result = np.full(count, None, object)
    if not len(values):
        return result
    values = Shapes.of(values).sphere
    while (has_next := groups[:-1] == groups[1:]).any():
        checkpoint()
        is_even = (np.arange(len(groups)) - np.searchsorted(groups, groups)) % 2 == 0
        firsts = np.flatnonzero(is_even[:-1] & has_next)
        values[firsts] = spherely.union(values[firsts], values[firsts + 1])
        values, groups = values[is_even], groups[is_even]
    result[groups] = from_sphere(values)
    return result


def _extent(values: Values, groups: Values, count: int) -> Values:
    boxes, bounds = np.full((4, count), np.nan), shapely.bounds(values).T
    for box, bound, pick in zip(boxes, bounds, (np.fmin, np.fmin, np.fmax, np.fmax), strict=True):
        pick.at(box, groups, bound)
    return rectangles(*boxes)


def _extent_by_bounds(a: Aggregation) -> Expr | None:
    """Four running numbers, where the general way holds every shape."""
    if a.is_volatile or a.window:
        return None
    ends = [
        a.apply(
            pick, types.DOUBLE, Call(f"st_{axis}{pick}", a.call.args, types.DOUBLE), distinct=False
        )
        for pick in ("min", "max")
        for axis in "xy"
    ]

    def run(*arrays: pa.Array) -> pa.Array:
        return to_wkb(rectangles(*(array.to_numpy(zero_copy_only=False) for array in arrays)))

    return python("st_extent", run, a.type, *ends)


AGGREGATES: dict[str, AggregateImplementation] = {
    "st_union_agg": Reduction(_union, grouped=True),
    "st_collect_agg": Reduction(partial(_reduce, collected), ordered=True, grouped=True),
    "st_makeline_agg": Reduction(partial(_reduce, lines_through), ordered=True, grouped=True),
    "st_extent": Reduction(partial(_reduce, _extent), _extent_by_bounds, grouped=True),
}
