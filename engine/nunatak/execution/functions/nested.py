"""Building lists, structs and maps, and taking them apart."""

from __future__ import annotations

from typing import Any

from nunatak.execution.expressions.fragments import (
    Context,
    arrow_cast,
    by_row,
    sql,
    text,
    typed,
)
from nunatak.execution.expressions.implementations import Implementation, by_kind, native, rowwise
from nunatak.execution.expressions.ordering import rank
from nunatak.execution.functions.text import substring_of
from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.functions.resolve import call as bound
from nunatak_sql.plan.expressions import Call, Expr, Literal


def _row(_: Context, call: Call) -> Expr:
    pairs = zip(map(text, call.type.names), call.args, strict=True)
    return typed("named_struct({all})", call.type, *(part for pair in pairs for part in pair))


def _list_value(_: Context, call: Call) -> Expr:
    items = (arrow_cast(arg, arg.type) if arg.type.is_nested else arg for arg in call.args)
    return typed("make_array({all})", call.type, *items)


def _struct_extract(context: Context, call: Call) -> Expr:
    struct, name = call.args
    if not context.facts(struct).may_be_null:
        return sql("get_field({0}, {1})", call.type, struct, name)
    # get_field alone shows whatever lies under a NULL struct.
    return sql("CASE WHEN {0} IS NOT NULL THEN get_field({0}, {1}) END", call.type, struct, name)


def _map(_: Context, call: Call) -> Expr:
    if not call.args:
        return Literal((), call.type)
    return by_row("map", _pair_up, call.type, *call.args)


def _pair_up(keys: tuple[Any, ...], values: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(keys) != len(values):
        raise DataError(f"A map cannot have {len(keys)} keys and {len(values)} values.")
    if None in keys or len(set(map(rank, keys))) < len(keys):
        raise DataError("The keys of a map must all differ, and none can be NULL.")
    return tuple(zip(keys, values, strict=True))


def _slice(items: Any, first: int, last: int, step: int = 1) -> Any:
    if step == 0:
        raise DataError("The step of a slice cannot be zero.")
    if step < 0:
        first, last = last, first
    start = max(first - 1, 0) if first >= 0 else max(len(items) + first, 0)
    return items[start : last if last >= 0 else max(len(items) + last + 1, 0)][::step]


def _list_concat(_: Context, call: Call) -> Expr:
    empty = Literal((), call.type)
    return typed(
        "array_concat({all})", call.type, *(bound("coalesce", a, empty) for a in call.args)
    )


def _list_contains(context: Context, call: Call) -> Expr:
    items, value = call.args
    if value.type.is_nested or value.type.is_floating or value.type in (types.INTERVAL, types.NULL):
        return by_row(
            "list_contains", lambda xs, x: rank(x) in map(rank, xs), call.type, items, value
        )
    pattern = "CASE WHEN {0} IS NOT NULL AND {1} IS NOT NULL THEN array_has({0}, {1}) IS TRUE END"
    return sql(pattern, call.type, items, value)


SCALARS: dict[str, Implementation] = {
    "row": _row,
    "list_value": _list_value,
    "map": _map,
    "struct_extract": _struct_extract,
    "list_extract": by_kind(
        native("array_element({0}, {1})"),
        VARCHAR=rowwise(lambda value, position: substring_of(value, position, 1)),
    ),
    "list_slice": rowwise(_slice),
    "list_concat": _list_concat,
    "list_contains": _list_contains,
    "map_extract_value": native("array_element(map_extract({0}, {1}), 1)"),
    "map_keys": native("map_keys({0})"),
    "map_values": native("map_values({0})"),
}
