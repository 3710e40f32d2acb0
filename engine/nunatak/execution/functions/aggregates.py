"""The everyday aggregates."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.aggregation import AggregateImplementation, Aggregation
from nunatak.execution.expressions.casts import lossy_cast
from nunatak.execution.expressions.fragments import (
    arrow_cast,
    case,
    condition,
    null,
    sql,
    typed,
)
from nunatak.execution.expressions.ordering import comparable, is_finite
from nunatak.execution.functions.arithmetic import in_any_precision, widest
from nunatak.execution.functions.picks import best
from nunatak.execution.reductions import sums
from nunatak.execution.reductions.arrays import from_numbers, numbers
from nunatak.execution.reductions.frames import Frames
from nunatak.execution.reductions.reduction import Reduction
from nunatak_sql import types
from nunatak_sql.functions.constants import fits
from nunatak_sql.functions.ranges import sum_bounds
from nunatak_sql.functions.resolve import call, resolve_aggregate
from nunatak_sql.plan.expressions import AggregateCall, Column, Expr, Literal, predicate
from nunatak_sql.types import MAX_PRECISION, Kind, SqlType

_SPLIT_ROWS = 2**31  # below this, sums of the halves of 64-bit integers cannot wrap round
_ARROW_SUM_DIGITS = 10  # what DataFusion adds to a decimal's precision
_EXACT_DOUBLE_DIGITS = 18


def _count(frames: Frames, *_: object) -> pa.Array:
    return pa.array(frames.sizes)


def _native_count(a: Aggregation) -> Expr:
    if not a.args or _counts_every_row(a):
        return a.apply("count", types.BIGINT, sql("*", types.NULL))
    (value,) = a.args
    counted = null(types.INTEGER) if value.type == types.NULL else value
    return a.apply("count", types.BIGINT, counted)


def _counts_every_row(a: Aggregation) -> bool:
    """Such counts are all the same one, which DataFusion then computes once."""
    (value,) = a.args
    is_plain = isinstance(value, Column) and not a.call.distinct
    return is_plain and not a.context.facts(value).may_be_null


def _count_if(frames: Frames, call: AggregateCall, values: pa.Array) -> pa.Array:
    return sums.total(frames, call, values.cast(pa.int8()))


def _native_count_if(a: Aggregation) -> Expr | None:
    if a.slides:
        return None
    return arrow_cast(a.apply("sum", types.BIGINT, arrow_cast(a.args[0], types.BIGINT)), a.type)


def _drifts(a: Aggregation) -> bool:
    """Taking a value out of a running sum does not undo its rounding, or a NaN."""
    return a.slides and a.call.args[0].type.is_floating


def _sum(a: Aggregation) -> Expr | None:
    if _drifts(a):
        return None
    total = _total(a)
    return total if total.type == a.type else arrow_cast(total, a.type)


def _total(a: Aggregation) -> Expr:
    """The sum, in the narrowest type that is sure to hold it. DataFusion's own wraps round."""
    (value,) = a.args
    if value.type.is_floating:
        return a.apply("sum", types.DOUBLE, value)
    bounds = sum_bounds(value, a.context.facts(value), a.max_rows)

    def holds(type: SqlType) -> bool:
        return all(fits(end, type) for end in bounds)

    if value.type.is_integer and holds(types.BIGINT):
        return a.apply("sum", types.BIGINT, arrow_cast(value, types.BIGINT))
    in_halves = (a.max_rows or _SPLIT_ROWS) < _SPLIT_ROWS and not (a.call.distinct or a.is_volatile)
    # A constant's halves may be equal, and DataFusion fails on windows that fold into the same.
    if value.type.kind is Kind.BIGINT and in_halves and not isinstance(value, Literal):
        high, low = (
            arrow_cast(a.apply("sum", value.type, sql(half, value.type, value)), types.HUGEINT)
            for half in ("({0} >> 32)", "({0} & 4294967295)")
        )
        return typed("({0} * 4294967296 + {1})", types.HUGEINT, high, low)
    wide = types.decimal(MAX_PRECISION, value.type.scale)
    if holds(wide):
        value = in_any_precision(a.context, value)
    natural = types.decimal(
        min(value.type.precision + _ARROW_SUM_DIGITS, MAX_PRECISION), wide.scale
    )
    if value.type.kind is Kind.DECIMAL and holds(wide):
        # It adds in 128 bits whatever precision it declares, and widening checks nothing.
        total = a.apply("sum", natural, value)
        return total if holds(natural) else arrow_cast(total, wide)
    if holds(wide):
        return a.apply("sum", wide, arrow_cast(value, wide))
    return lossy_cast(a.apply("sum", wide, widest(value)), wide)


def _avg(a: Aggregation) -> Expr | None:
    (value,) = a.args
    if _drifts(a) or not value.type.is_numeric or (a.slides and a.is_volatile):
        return None
    if a.is_volatile or value.type.is_floating:
        return a.apply("avg", a.type, arrow_cast(value, a.type))
    total, count = _total(a), arrow_cast(_native_count(a), a.type)
    if value.type.scale and value.type.precision + value.type.scale <= _EXACT_DOUBLE_DIGITS:
        # Dividing whole numbers rounds once, so that equal means are equal doubles.
        unit = 10**value.type.scale
        total = sql(f"({{0}} * {unit})", total.type, total)
        count = sql(f"({{0}} * {unit}.0)", a.type, count)
    return sql("({0} / {1})", a.type, arrow_cast(total, a.type), count)


def _extreme(function: str, a: Aggregation) -> Expr | None:
    (value,) = a.args
    if value.type.is_nested or value.type == types.INTERVAL:
        return None
    if value.type == types.NULL:
        # Nothing can be cast to the type of NULL.
        nothing = a.apply(function, types.INTEGER, null(types.INTEGER))
        return sql("CASE WHEN {0} IS NULL THEN NULL END", a.type, nothing)
    if not value.type.is_floating or is_finite(a.context, value) or a.window:
        return a.apply(function, a.type, comparable(a.context, value))
    if a.is_volatile:
        return None
    # In groups, DataFusion lets a NaN replace or be replaced, and starts from a finite value.
    number = sql("nanvl({0}, {1})", a.type, value, null(a.type))
    is_nan = a.apply(
        "bool_and" if function == "min" else "bool_or", types.BOOLEAN, predicate("isnan", value)
    )
    infinity = Literal(math.inf if function == "min" else -math.inf, a.type)
    is_infinite = a.apply("bool_and", types.BOOLEAN, condition("{0} = {1}", number, infinity))
    return case(
        is_nan, Literal(math.nan, a.type), is_infinite, infinity, a.apply(function, a.type, number)
    )


def _boolean(function: str, a: Aggregation) -> Expr | None:
    return None if a.slides else a.apply(function, a.type, *a.args, distinct=False)


def _folding(operator: np.ufunc, identity: int, is_native: bool = True) -> Reduction:
    def reduce(frames: Frames, call: AggregateCall, values: pa.Array) -> pa.Array:
        folded = frames.reduce(operator, numbers(values), identity)
        return from_numbers(np.where(frames.empty, 0, folded), call.type, frames.empty)

    def native(a: Aggregation) -> Expr | None:
        if a.window or a.call.distinct or a.type.kind is Kind.HUGEINT:
            return None
        return a.apply(a.call.function, a.type, *a.args)

    return Reduction(reduce, native if is_native else None)


def _part(a: Aggregation, function: str, arg: Expr, distinct: bool = False) -> Expr:
    """Another aggregate, with the clauses of this one."""
    part = resolve_aggregate(function, [arg], a.call.distinct or distinct, a.call.filter)
    return AGGREGATES[part.function](replace(a, call=part))


AGGREGATES: dict[str, AggregateImplementation] = {
    "count": Reduction(_count, _native_count),
    "count_if": Reduction(_count_if, _native_count_if),
    "sum": Reduction(sums.total, _sum),
    "avg": Reduction(sums.mean, _avg),
    "fsum": Reduction(partial(sums.compensated, False)),
    "favg": Reduction(partial(sums.compensated, True)),
    "product": _folding(np.multiply, 1, is_native=False),
    "min": Reduction(partial(best, False), partial(_extreme, "min")),
    "max": Reduction(partial(best, True), partial(_extreme, "max")),
    "bool_and": Reduction(partial(best, False), partial(_boolean, "bool_and")),
    "bool_or": Reduction(partial(best, True), partial(_boolean, "bool_or")),
    "bit_and": _folding(np.bitwise_and, -1),
    "bit_or": _folding(np.bitwise_or, 0),
    "bit_xor": _folding(np.bitwise_xor, 0),
    "approx_count_distinct": lambda a: _part(a, "count", a.call.args[0], distinct=True),
    "geomean": lambda a: call("exp", _part(a, "avg", a.call.args[0])),
    "weighted_avg": lambda a: call("/", *(_part(a, "sum", arg) for arg in a.call.args)),
}
