"""Maps."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.flat_lists import Lists, Shape, element_keys, first_of_each
from nunatak.execution.expressions.fragments import (
    Context,
    case,
    null,
    python,
    shared,
    typed,
)
from nunatak.execution.expressions.implementations import Implementation, rewrite, vectorised
from nunatak.execution.expressions.intervals import nulls_of
from nunatak.execution.expressions.ordering import is_plain
from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.functions.resolve import call as bound
from nunatak_sql.plan.expressions import Call, Expr, Literal, any_of, predicate


def _checked(shape: Shape, keys: pa.Array, values: pa.Array) -> pa.Array:
    if keys.null_count or not first_of_each(element_keys(shape, keys)).all():
        raise DataError("The keys of a map must all differ, and none can be NULL.")
    return shape.fill_map(keys, values)


def _pair_up(*arrays: pa.Array) -> pa.Array:
    nulls = nulls_of(*arrays)
    keys, values = (lists.keep(~lists.spread(nulls)) for lists in map(Lists.of, arrays))
    for row in np.flatnonzero(keys.lengths != values.lengths)[:1]:
        raise DataError(
            f"A map cannot have {keys.lengths[row]} keys and {values.lengths[row]} values."
        )
    return _checked(Shape(keys.lengths, nulls), keys.values, values.values)


def _from_entries(entries: pa.Array) -> pa.Array:
    lists = Lists.of(entries)
    return _checked(lists, *lists.values.flatten())


def _merge(entries: pa.Array) -> pa.Array:
    """Each key at its first place, with its last value."""
    lists = Lists.of(entries)
    keys, values = lists.values.flatten()
    codes = element_keys(lists, keys)
    is_first = first_of_each(codes)
    distinct, from_end = np.unique(codes[::-1], return_index=True)
    last = len(codes) - 1 - from_end[np.searchsorted(distinct, codes[is_first])]
    shape = Shape(lists.count(is_first), lists.nulls)
    return shape.fill_map(keys.filter(is_first), values.take(last))


def _concat(_: Context, call: Call) -> Expr:
    def build(*maps: Expr) -> Expr:
        entries = bound("list_concat", *(bound("map_entries", each) for each in maps))
        merged = python(call.function, _merge, call.type, entries)
        return case(any_of(predicate("is_not_null", m) for m in maps), merged, null(call.type))

    return shared(build, call.type, *call.args)


def _part(_: Context, call: Call) -> Expr:
    (entries,) = call.args
    if entries.type.children[0] == types.NULL:  # so it has no entries
        return case(predicate("is_not_null", entries), Literal((), call.type), null(call.type))
    return typed(f"{call.function}({{0}})", call.type, entries)


def _position(entries: Expr, key: Expr) -> Expr:
    return bound("list_position", bound("map_keys", entries), key)


def _value_at_key(entries: Expr, key: Expr) -> Expr:
    return bound("list_extract", bound("map_values", entries), _position(entries, key))


def _extract_value(context: Context, call: Call) -> Expr:
    if is_plain(call.args[1].type) and call.type != types.NULL:
        return typed("array_element(map_extract({0}, {1}), 1)", call.type, *call.args)
    return rewrite(_value_at_key)(context, call)


def _extract(entries: Expr, key: Expr) -> Expr:
    position = bound("coalesce", _position(entries, key), Literal(0, types.INTEGER))
    values = bound("map_values", entries)
    return shared(lambda i: bound("list_slice", values, i, i), values.type, position)


SCALARS: dict[str, Implementation] = {
    "map": vectorised(_pair_up),
    "map_from_entries": vectorised(_from_entries),
    "map_concat": _concat,
    "map_extract_value": _extract_value,
    "map_extract": rewrite(_extract),
    **dict.fromkeys(("map_keys", "map_values", "map_entries"), _part),
}
