"""The everyday aggregates."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce

from nunatak.execution.expressions.aggregation import (
    AggregateImplementation,
    Aggregation,
    collected,
)
from nunatak.execution.expressions.casts import lossy_cast
from nunatak.execution.expressions.fragments import (
    arrow_cast,
    case,
    condition,
    fail_if,
    null,
    sql,
    typed,
)
from nunatak.execution.expressions.ordering import comparable, is_finite, rank
from nunatak.execution.functions.arithmetic import widest
from nunatak_sql import types
from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.functions.constants import fits
from nunatak_sql.functions.ranges import sum_bounds
from nunatak_sql.plan.expressions import Expr, Literal, SortKey, all_of, predicate
from nunatak_sql.types import MAX_PRECISION, Kind, SqlType

_SPLIT_ROWS = 2**31  # below this, sums of the halves of 64-bit integers cannot wrap round
_ARROW_SUM_DIGITS = 10  # what DataFusion adds to a decimal's precision
_EXACT_DOUBLE_DIGITS = 18


def _count(a: Aggregation) -> Expr:
    if not a.args:
        return a.apply("count", a.type, sql("*", types.NULL))
    (value,) = a.args
    return a.apply("count", a.type, null(types.INTEGER) if value.type == types.NULL else value)


def _count_if(a: Aggregation) -> Expr:
    return arrow_cast(a.apply("sum", types.BIGINT, arrow_cast(a.args[0], types.BIGINT)), a.type)


def _sum(a: Aggregation) -> Expr:
    total = _total(a)
    return total if total.type == a.type else arrow_cast(total, a.type)


def _total(a: Aggregation) -> Expr:
    """The sum, in the narrowest type that is sure to hold it. DataFusion's own wraps round."""
    (value,) = a.args
    if value.type.is_floating:
        if a.slides:
            # Taking a value out of a running sum does not undo its rounding, or a NaN.
            return sql("array_sum({0})", types.DOUBLE, a.values(value))
        return a.apply("sum", types.DOUBLE, value)
    bounds = sum_bounds(value, a.context.facts(value), a.max_rows)

    def holds(type: SqlType) -> bool:
        return all(fits(end, type) for end in bounds)

    if value.type.is_integer and holds(types.BIGINT):
        return a.apply("sum", types.BIGINT, arrow_cast(value, types.BIGINT))
    in_halves = (a.max_rows or _SPLIT_ROWS) < _SPLIT_ROWS and not (a.call.distinct or a.is_volatile)
    if value.type.kind is Kind.BIGINT and in_halves:
        high, low = (
            arrow_cast(a.apply("sum", value.type, sql(half, value.type, value)), types.HUGEINT)
            for half in ("({0} >> 32)", "({0} & 4294967295)")
        )
        return typed("({0} * 4294967296 + {1})", types.HUGEINT, high, low)
    wide = types.decimal(MAX_PRECISION, value.type.scale)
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


def _avg(a: Aggregation) -> Expr:
    (value,) = a.args
    if a.is_volatile or (value.type.is_floating and not a.slides):
        return a.apply("avg", a.type, arrow_cast(value, a.type))
    total, count = _total(a), arrow_cast(a.apply("count", types.BIGINT, value), a.type)
    if value.type.scale and value.type.precision + value.type.scale <= _EXACT_DOUBLE_DIGITS:
        # Dividing whole numbers rounds once, so that equal means are equal doubles.
        unit = 10**value.type.scale
        total = sql(f"({{0}} * {unit})", total.type, total)
        count = sql(f"({{0}} * {unit}.0)", a.type, count)
    return sql("({0} / {1})", a.type, arrow_cast(total, a.type), count)


def _extreme(function: str, a: Aggregation) -> Expr:
    (value,) = a.args
    if value.type.is_nested or value.type == types.INTERVAL:
        return collected(partial(min if function == "min" else max, key=rank))(a)
    if value.type == types.NULL:
        return arrow_cast(a.apply(function, types.INTEGER, null(types.INTEGER)), a.type)
    if not value.type.is_floating or is_finite(a.context, value) or a.window:
        return a.apply(function, a.type, comparable(a.context, value))
    if a.is_volatile:
        values = a.apply("array_agg", types.list_of(a.type), comparable(a.context, value))
        return sql(f"array_{function}({{0}})", a.type, values)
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


def _pick(function: str, a: Aggregation) -> Expr:
    return a.apply(function, a.type, *a.args, distinct=False)


def _any_value(a: Aggregation) -> Expr:
    if a.window:
        return typed("array_element({0}, 1)", a.type, a.values(a.args[0]))
    return a.apply("first_value", a.type, *a.args, where=_all_present(a.args), distinct=False)


def _all_present(args: Sequence[Expr]) -> Expr:
    return all_of(predicate("is_not_null", arg) for arg in args)


def _arg_extreme(descending: bool, a: Aggregation) -> Expr:
    value, key = a.args
    order = [SortKey(key, descending)]
    return a.apply(
        "first_value", a.type, value, where=_all_present(a.args), order_by=order, distinct=False
    )


def _boolean(function: str, a: Aggregation) -> Expr:
    if a.slides:
        extreme = "min" if function == "bool_and" else "max"
        ones = a.apply(extreme, types.TINYINT, arrow_cast(a.args[0], types.TINYINT), distinct=False)
        return condition("{0} = 1", ones)
    return a.apply(function, a.type, *a.args, distinct=False)


def _bits(function: str, combine: Callable[[int, int], int], a: Aggregation) -> Expr:
    if a.slides or a.call.distinct or a.type.kind is Kind.HUGEINT:
        return collected(partial(reduce, combine))(a)
    return a.apply(function, a.type, *a.args)


def _list(a: Aggregation) -> Expr:
    return arrow_cast(a.apply("array_agg", a.type, *a.args), a.type)


def _string_agg(a: Aggregation) -> Expr:
    value, separator = a.call.args
    if a.window:
        pattern = "CASE WHEN array_length({0}) > 0 THEN array_to_string({0}, {1}) END"
        return sql(pattern, a.type, a.values(value), separator)
    return a.apply("string_agg", a.type, value, separator)


def _spread(function: str, a: Aggregation) -> Expr:
    if a.slides or a.call.distinct:
        return collected(partial(_spread_of, function))(a)
    spread = a.apply(function, a.type, *a.args)
    if is_finite(a.context, a.call.args[0]):
        return spread
    is_broken = condition("abs({0}) >= {1}", spread, Literal(math.inf, a.type))
    return fail_if(is_broken, f"The result of {function} is out of range.", spread)


def _spread_of(function: str, values: Sequence[float]) -> float | None:
    if not (degrees := len(values) - function.endswith("samp")):
        return None
    mean = sum(values) / len(values)
    variance = sum((value - mean) * (value - mean) for value in values) / degrees
    if not math.isfinite(variance):
        raise DataError(f"The result of {function} is out of range.")
    return math.sqrt(variance) if function.startswith("stddev") else variance


def _covariance(function: str, a: Aggregation) -> Expr:
    if a.slides or a.call.distinct:
        raise NotSupportedError(f"{function} with DISTINCT or over a sliding window.")
    return a.apply(function, a.type, *a.args)


AGGREGATES: dict[str, AggregateImplementation] = {
    "count": _count,
    "count_if": _count_if,
    "sum": _sum,
    "avg": _avg,
    "min": partial(_extreme, "min"),
    "max": partial(_extreme, "max"),
    "first": partial(_pick, "first_value"),
    "last": partial(_pick, "last_value"),
    "any_value": _any_value,
    "arg_min": partial(_arg_extreme, False),
    "arg_max": partial(_arg_extreme, True),
    "bool_and": partial(_boolean, "bool_and"),
    "bool_or": partial(_boolean, "bool_or"),
    "bit_and": partial(_bits, "bit_and", operator.and_),
    "bit_or": partial(_bits, "bit_or", operator.or_),
    "bit_xor": partial(_bits, "bit_xor", operator.xor),
    "list": _list,
    "string_agg": _string_agg,
    **{
        name: partial(_spread, name)
        for name in ("stddev_samp", "stddev_pop", "var_samp", "var_pop")
    },
    **{name: partial(_covariance, name) for name in ("covar_samp", "covar_pop")},
}
