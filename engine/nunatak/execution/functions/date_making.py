"""Dates, times and timestamps from numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from nunatak.execution.expressions import calendar
from nunatak.execution.expressions.calendar import DAY, HOUR, MINUTE, SECOND, require
from nunatak.execution.expressions.fragments import Context, arrow_cast, bigint
from nunatak.execution.expressions.implementations import Implementation
from nunatak.execution.expressions.intervals import Integers
from nunatak.execution.expressions.numeric import numeric, over_numbers
from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import call as bound
from nunatak_sql.plan.expressions import Call, Expr


def _check(valid: Any, what: str, separator: str, *fields: Any) -> None:
    if not valid.all():
        shown = separator.join(str(field[np.argmin(valid)]) for field in fields)
        raise DataError(f"There is no {what} {shown}.")


def _within(values: Any, low: int, high: Any) -> Any:
    return (values >= low) & (values <= high)


def _date(year: Integers, month: Integers, day: Integers) -> Integers:
    months = year * 12 + month - 1
    valid = _within(year, -(10**7), 10**7) & _within(month, 1, 12)
    _check(valid & _within(day, 1, calendar.month_length(months)), "date", "-", year, month, day)
    return calendar.month_start(months) + day - 1


def _micros(seconds: Any) -> Integers:
    whole = np.trunc(seconds)
    fraction = (seconds - whole) * SECOND
    return np.asarray(whole * SECOND + np.trunc(fraction + np.copysign(0.5, fraction)), np.int64)


def _time(hour: Integers, minute: Integers, seconds: Any) -> Integers:
    micros = _micros(seconds)
    time = hour * HOUR + minute * MINUTE + micros
    valid = _within(hour, 0, 24) & _within(minute, 0, 59) & (seconds > -1) & (seconds <= 60.5)
    _check(
        valid & (micros >= 0) & ((hour < 24) | (time == DAY)), "time", ":", hour, minute, seconds
    )
    return time


def _timestamp(year: Integers, month: Integers, day: Integers, *clock: Any) -> Integers:
    return calendar.timestamp(_date(year, month, day), _time(*clock))


def _lenient_timestamp(*fields: Any) -> Integers:
    """A field past its end carries over, and the year before 1 is -1."""
    for field in fields:
        require(_within(field, -(2**31), 2**31 - 1), "A field of a timestamp is out of range.")
    year, month, day, hour, minute, seconds = fields
    days = calendar.month_start((year + (year < 0)) * 12 + month - 1) + day - 1
    return calendar.timestamp(days, hour * HOUR + minute * MINUTE + _micros(seconds))


def _from_count(call: Call, count: Expr) -> Expr:
    return over_numbers(call.function, lambda micros: calendar.add(micros, 0), call.type, count)


def _make_date(context: Context, call: Call) -> Expr:
    return numeric(_date if len(call.args) == 3 else np.asarray)(context, call)


def _make_timestamp(context: Context, call: Call) -> Expr:
    if len(call.args) == 1:
        return _from_count(call, call.args[0])
    if call.type == types.TIMESTAMP:
        return numeric(_timestamp)(context, call)
    clock = over_numbers(call.function, _lenient_timestamp, types.TIMESTAMP, *call.args[:6])
    return bound("timezone", call.args[6], clock) if call.args[6:] else cast(clock, call.type)


def _scaled(per_unit: int) -> Implementation:
    return lambda _, call: arrow_cast(
        cast(bound("*", call.args[0], bigint(per_unit)), types.BIGINT), call.type
    )


SCALARS: dict[str, Implementation] = {
    "make_date": _make_date,
    "make_time": numeric(_time),
    **dict.fromkeys(("make_timestamp", "make_timestamptz", "make_timestamp_ns"), _make_timestamp),
    "make_timestamp_ms": _scaled(1000),
    "to_timestamp": _scaled(SECOND),
}
