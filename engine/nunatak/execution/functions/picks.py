"""Aggregates that pick values out, or string them together."""

from __future__ import annotations

from functools import partial

import pyarrow as pa

from nunatak.execution.expressions.aggregation import (
    AggregateImplementation,
    Aggregation,
    all_present,
)
from nunatak.execution.expressions.fragments import arrow_cast, pc
from nunatak.execution.reductions.arrays import lists, ranks, take
from nunatak.execution.reductions.frames import Frames, Groups
from nunatak.execution.reductions.reduction import Reduction, constant
from nunatak_sql import types
from nunatak_sql.plan.expressions import AggregateCall, Expr, SortKey

_NONE, _ALL, _KEY = slice(0), slice(None), slice(1, 2)


def _first(frames: Frames, _: AggregateCall, values: pa.Array) -> pa.Array:
    return take(values, frames.nth(0))


def _last(frames: Frames, _: AggregateCall, values: pa.Array) -> pa.Array:
    return take(values, frames.nth(frames.sizes - 1))


def _native_pick(function: str, skips: slice, a: Aggregation, *order: SortKey) -> Expr | None:
    tested = a.call.args[skips]
    if a.window or a.call.distinct or (tested and a.is_volatile):
        return None
    return a.apply(function, a.type, a.args[0], where=all_present(tested), order_by=order)


def best(descending: bool, frames: Frames, _: AggregateCall, *columns: pa.Array) -> pa.Array:
    """The first column's value where the last one is smallest, or largest."""
    return take(columns[0], frames.least(ranks(columns[-1], descending)))


def _best_few(
    descending: bool, groups: Groups, call: AggregateCall, *columns: pa.Array
) -> pa.Array:
    sizes, heads = groups.heads(constant(call))
    return lists(sizes, columns[0].take(groups.order(ranks(columns[-1], descending))[heads]))


def _arg_extreme(descending: bool, skips: slice, a: Aggregation) -> Expr:
    def native(a: Aggregation) -> Expr | None:
        return _native_pick("first_value", skips, a, SortKey(a.call.args[1], descending))

    if a.type == a.call.args[0].type:
        return Reduction(partial(best, descending), native, 2, skips, ordered=True)(a)
    # The last argument is a count. In min(x, n), the one before it is both value and key.
    few, columns = partial(_best_few, descending), len(a.call.args) - 1
    return Reduction(few, None, columns, skips, ordered=True, grouped=True)(a)


def _list(groups: Groups, _: AggregateCall, values: pa.Array) -> pa.Array:
    return lists(groups.sizes, values)


def _native_list(a: Aggregation) -> Expr | None:
    if a.window or a.call.distinct:
        return None
    return arrow_cast(a.apply("array_agg", a.type, *a.args), a.type)


def _string_agg(groups: Groups, call: AggregateCall, values: pa.Array) -> pa.Array:
    return pc.binary_join(lists(groups.sizes, values), pa.scalar(constant(call), values.type))


def _native_string_agg(a: Aggregation) -> Expr | None:
    return None if a.window or a.call.distinct else a.apply("string_agg", types.VARCHAR, *a.args)


AGGREGATES: dict[str, AggregateImplementation] = {
    "first": Reduction(_first, partial(_native_pick, "first_value", _NONE), 1, _NONE, ordered=True),
    "last": Reduction(_last, partial(_native_pick, "last_value", _NONE), 1, _NONE, ordered=True),
    "any_value": Reduction(_first, partial(_native_pick, "first_value", _ALL), ordered=True),
    **{
        f"arg_{end}{suffix}": partial(_arg_extreme, end == "max", skips)
        for end in ("min", "max")
        for suffix, skips in (("", _ALL), ("_null", _KEY), ("_nulls_last", _NONE))
    },
    "list": Reduction(_list, _native_list, skips=_NONE, ordered=True, grouped=True),
    "string_agg": Reduction(_string_agg, _native_string_agg, ordered=True, grouped=True),
}
