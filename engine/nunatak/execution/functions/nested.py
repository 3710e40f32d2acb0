"""Building lists and structs, and taking them apart."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.flat_lists import Lists, Shape
from nunatak.execution.expressions.fragments import Context, arrow_cast, shared, sql, text, typed
from nunatak.execution.expressions.implementations import (
    Implementation,
    by_kind,
    rowwise,
    vectorised,
)
from nunatak.execution.expressions.intervals import integers, nulls_of
from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.plan.expressions import Call, Expr, Literal

_FAR = 2**31 - 1  # past the end of any list or text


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


def _list_extract(_: Context, call: Call) -> Expr:
    items, position = call.args
    if not (isinstance(position, Literal) and abs(position.value or 0) < _FAR):
        # DataFusion refuses a position that does not fit 32 bits.
        pattern = f"CASE WHEN {{0}} > -{_FAR} AND {{0}} < {_FAR} THEN {{0}} END"
        position = sql(pattern, position.type, position)
    return typed("array_element({all})", call.type, items, position)


def _span(lengths: Any, first: Any, last: Any) -> tuple[Any, Any]:
    """The half-open range, from zero, of a slice's inclusive bounds."""
    start = np.where(first < 0, lengths + first, first - 1).clip(0, lengths)
    return start, np.where(last < 0, lengths + last + 1, last).clip(start, lengths)


def _slice(items: pa.Array, *bounds: pa.Array) -> pa.Array:
    lists, nulls = Lists.of(items), nulls_of(items, *bounds)
    first, last, *steps = (integers(bound).clip(-_FAR, _FAR) for bound in bounds)
    step = steps[0] if steps else np.ones_like(first)
    back = step < 0
    start, stop = _span(lists.lengths, np.where(back, last, first), np.where(back, first, last))
    if np.any((step == 0) & (start < stop) & ~nulls):
        raise DataError("The step of a slice cannot be zero.")
    shape = Shape.new(-((start - stop) // np.maximum(abs(step), 1)), nulls)
    origin = lists.starts + np.where(back, stop - 1, start)
    return shape.fill(
        lists.values.take(shape.spread(origin) + shape.positions * shape.spread(step))
    )


def _slice_text(_: Context, call: Call) -> Expr:
    def offset(pattern: str, value: Expr, bound: Expr) -> Expr:
        inside = f"CASE WHEN {{1}} < 0 THEN character_length({{0}}) + {pattern} END"
        return sql(f"greatest(least({inside}, {_FAR}), 0)", types.BIGINT, value, bound)

    def build(value: Expr, first: Expr, last: Expr) -> Expr:
        start = offset("{1} ELSE {1} - 1", value, first)
        stop = offset("{1} + 1 ELSE {1}", value, last)
        piece = sql("substr(left({0}, {2}), {1} + 1)", call.type, value, start, stop)
        pattern = "CASE WHEN {0} IS NOT NULL AND {1} IS NOT NULL THEN {2} END"
        return sql(pattern, call.type, first, last, piece)

    return shared(build, call.type, *call.args)


def _slice_bytes(value: bytes, first: int, last: int) -> bytes:
    return value[slice(*_span(len(value), max(first, -_FAR), min(last, _FAR)))]


SCALARS: dict[str, Implementation] = {
    "row": _row,
    "list_value": _list_value,
    "struct_extract": _struct_extract,
    "list_extract": _list_extract,
    "list_slice": by_kind(vectorised(_slice), VARCHAR=_slice_text, BLOB=rowwise(_slice_bytes)),
}
