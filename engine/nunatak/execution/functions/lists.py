"""Lambdas over lists, series and tests of membership."""

from __future__ import annotations

from functools import partial
from typing import Any

from nunatak.execution.expressions.fragments import Context, shared, sql, typed
from nunatak.execution.expressions.implementations import Implementation, by_kind, rowwise
from nunatak.execution.expressions.intervals import total_micros
from nunatak.execution.expressions.ordering import rank
from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.functions.constants import MICROS_PER_DAY
from nunatak_sql.functions.resolve import call as bound
from nunatak_sql.functions.text_input import days_from_civil
from nunatak_sql.functions.text_output import civil_from_days
from nunatak_sql.plan.expressions import Call, Expr, Interval, Lambda, substitute

_MAX_SERIES = 10**7


def _apply(function: str, _: Context, call: Call) -> Expr:
    items, body = call.args
    assert isinstance(body, Lambda)
    if len(body.parameters) == 1:
        return typed(f"{function}({{0}}, {{1}})", call.type, items, body)
    element, index = body.parameters

    # DataFusion's lambdas take one parameter, so this one goes over the positions.
    def by_position(values: Expr) -> Expr:
        positions = sql("range(1, {0} + 1)", types.list_of(index.type), bound("length", values))
        value = bound("list_extract", values, index)
        indexed = Lambda((index,), substitute(body.body, {element: value}), body.type)
        result = sql(f"{function}({{0}}, {{1}})", call.type, positions, indexed)
        if function == "array_filter":
            result = sql(
                "array_transform({all})", call.type, result, Lambda((index,), value, value.type)
            )
        return typed("{0}", call.type, result)

    return shared(by_position, call.type, items)


def _series(inclusive: bool, *numbers: int) -> tuple[int, ...]:
    start, stop, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    if step == 0:
        return ()
    if (stop - start) // step > _MAX_SERIES:
        raise DataError(f"A list cannot be a series of more than {_MAX_SERIES:,} values.")
    return tuple(range(start, stop + inclusive * (1 if step > 0 else -1), step))


def _timestamps(inclusive: bool, start: int, stop: int, step: Interval) -> tuple[int, ...]:
    if min(step) < 0 < max(step):
        raise DataError("The step of a series cannot mix forward and backward parts.")
    numbers = _series(inclusive, start, stop, total_micros(step))
    if not step.months:
        return numbers
    direction, moments = (1 if step.months > 0 else -1), []
    while (stop - start) * direction + inclusive > 0:
        moments.append(start)
        start = _add_months(start, step.months) + total_micros(step._replace(months=0))
    return tuple(moments)


def _add_months(moment: int, months: int) -> int:
    days, time = divmod(moment, MICROS_PER_DAY)
    year, month, day = civil_from_days(days)
    first, following = (
        days_from_civil(n // 12, n % 12 + 1, 1)
        for n in (year * 12 + month + months - 1, year * 12 + month + months)
    )
    return min(first + day - 1, following - 1) * MICROS_PER_DAY + time


def _range(inclusive: bool) -> Implementation:
    numbers, timestamps = partial(_series, inclusive), partial(_timestamps, inclusive)
    return by_kind(rowwise(numbers), TIMESTAMP=rowwise(timestamps))


def _members(items: tuple[Any, ...]) -> set[Any]:
    return {rank(item) for item in items if item is not None}


SCALARS: dict[str, Implementation] = {
    "list_transform": partial(_apply, "array_transform"),
    "list_filter": partial(_apply, "array_filter"),
    "range": _range(inclusive=False),
    "generate_series": _range(inclusive=True),
    "list_has_any": rowwise(lambda a, b: bool(_members(a) & _members(b))),
    "list_has_all": rowwise(lambda a, b: _members(a) >= _members(b)),
}
