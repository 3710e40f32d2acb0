"""Functions that need OVER."""

from __future__ import annotations

from nunatak.execution.expressions.aggregation import AggregateImplementation, Aggregation
from nunatak.execution.expressions.fragments import arrow_cast, bigint, case, null
from nunatak_sql import types
from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.plan.expressions import Expr, Literal, predicate

_MAX_OFFSET = 2**62


def _plain(a: Aggregation) -> Expr:
    return arrow_cast(a.apply(a.call.function, a.type, *a.args), a.type)


def _constant(a: Aggregation, arg: Expr) -> int | None:
    if not isinstance(arg, Literal):
        raise NotSupportedError(f"The count given to {a.call.function} must be a constant.")
    return None if arg.value is None else max(-_MAX_OFFSET, min(int(arg.value), _MAX_OFFSET))


def _ntile(a: Aggregation) -> Expr:
    if (buckets := _constant(a, a.args[0])) is None:
        return null(a.type)
    if buckets < 1:
        raise DataError("ntile needs at least one bucket.")
    return _plain(a)


def _nth_value(a: Aggregation) -> Expr:
    return _plain(a) if (_constant(a, a.args[1]) or 0) > 0 else null(a.type)


def _shift(a: Aggregation) -> Expr:
    value, *rest = a.args
    if (rows := _constant(a, rest[0]) if rest else 1) is None:
        return null(a.type)
    if rows == 0:
        return value
    function = a.call.function if rows > 0 else {"lag": "lead", "lead": "lag"}[a.call.function]
    shifted = a.apply(function, a.type, value, bigint(abs(rows)))
    if len(rest) < 2:
        return shifted
    # DataFusion's default must be a constant, so find the rows that have no such neighbour.
    assert a.window is not None
    marker = predicate("is_null", value)
    neighbour = (
        shifted
        if a.window.ignore_nulls
        else a.apply(function, types.BOOLEAN, marker, bigint(abs(rows)))
    )
    return case(predicate("is_null", neighbour), rest[1], shifted)


AGGREGATES: dict[str, AggregateImplementation] = {
    **dict.fromkeys(("row_number", "rank", "dense_rank", "percent_rank", "cume_dist"), _plain),
    **dict.fromkeys(("first_value", "last_value"), _plain),
    "ntile": _ntile,
    "nth_value": _nth_value,
    "lag": _shift,
    "lead": _shift,
}
