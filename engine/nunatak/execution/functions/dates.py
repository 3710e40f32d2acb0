"""Parts of dates and times, and functions that build them."""

from __future__ import annotations

import re
from functools import partial

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions import zones
from nunatak.execution.expressions.fragments import (
    Context,
    arrow_cast,
    bigint,
    by_row,
    python,
    shared,
    sql,
    text,
    typed,
)
from nunatak.execution.expressions.implementations import Implementation, rewrite, rowwise
from nunatak.execution.expressions.intervals import nulls_of, split, truncated_divmod
from nunatak.execution.functions.date_arithmetic import count_of, micros_of
from nunatak_sql import types
from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.constants import MICROS_PER_DAY
from nunatak_sql.functions.resolve import call as bound
from nunatak_sql.functions.signature import constant_text
from nunatak_sql.functions.text_input import INTERVAL_UNITS, days_from_civil
from nunatak_sql.functions.time_zones import clock_offset, find_zone, utc_offset
from nunatak_sql.plan.expressions import Call, Cast, Expr, Literal

_MINUTE, _HOUR = 60 * 10**6, 3600 * 10**6
# A part of the time of day: the microseconds after which it starts again, and those in one unit.
_CLOCK_PARTS = {
    "hour": (MICROS_PER_DAY, _HOUR),
    "minute": (_HOUR, _MINUTE),
    "second": (_MINUTE, 10**6),
    "millisecond": (_MINUTE, 1000),
    "microsecond": (_MINUTE, 1),
}
_CALENDAR_PARTS = {
    "year": "date_part('year', {0})",
    "quarter": "date_part('quarter', {0})",
    "month": "date_part('month', {0})",
    "day": "date_part('day', {0})",
    "decade": "(date_part('year', {0}) / 10)",
    "week": "date_part('week', {0})",
    "isoyear": "date_part('isoyear', {0})",
    "dayofweek": "date_part('dow', {0})",
    "isodow": "((date_part('dow', {0}) + 6) % 7 + 1)",
    "dayofyear": "date_part('doy', {0})",
}
# DuckDB's specifiers, and chrono's for the same.
_SPECIFIERS = {
    s: f"%{s}" for s in (*"aAbBdGHIjmMpSuUVwWyY%", "-d", "-H", "-I", "-j", "-m", "-M", "-S", "-y")
} | {
    "f": "%6f",
    "g": "%3f",
    "n": "%9f",
    "c": "%Y-%m-%d %H:%M:%S",
    "x": "%Y-%m-%d",
    "X": "%H:%M:%S",
    "T": "%H:%M:%S",
}


def _part(context: Context, call: Call) -> Expr:
    name, value = call.function, zones.local(context, call.args[0])
    if value.type == types.INTERVAL:
        return python(f"{name} of an interval", partial(_interval_part, name), call.type, value)
    if name in _CALENDAR_PARTS:
        return typed(_CALENDAR_PARTS[name], call.type, value)
    period, unit = _CLOCK_PARTS[name]
    if (name, value.type) == ("hour", types.TIME):
        return sql(f"({{0}} / {unit})", call.type, count_of(value))  # 24:00:00 is a time
    return sql(f"({{0}} / {unit})", call.type, _modulo(micros_of(value), period))


def _modulo(count: Expr, period: int) -> Expr:
    return sql(f"(({{0}} % {period} + {period}) % {period})", types.BIGINT, count)


def _interval_part(name: str, intervals: pa.Array) -> pa.Array:
    months, days, micros = split(intervals)
    if name in _CLOCK_PARTS:
        period, unit = _CLOCK_PARTS[name]
        part = truncated_divmod(micros if name == "hour" else np.fmod(micros, period), unit)[0]
    else:
        years, month = truncated_divmod(months, 12)
        parts = {"year": years, "month": month, "day": days}
        parts |= {
            "decade": truncated_divmod(years, 10)[0],
            "quarter": truncated_divmod(month, 3)[0] + 1,
        }
        part = parts[name]
    return pa.array(part, mask=nulls_of(intervals))


def _interval_seconds(intervals: pa.Array) -> pa.Array:
    months, days, micros = split(intervals)
    years, months = truncated_divmod(months, 12)
    seconds = (years * 365.25 + months * 30 + days) * 86_400 + micros / 1e6
    return pa.array(seconds, mask=nulls_of(intervals))


def _epoch(value: Expr) -> Expr:
    if value.type == types.INTERVAL:
        return python("epoch of an interval", _interval_seconds, types.DOUBLE, value)
    return bound("/", micros_of(value), bigint(10**6))


def _epoch_ms(value: Expr) -> Expr:
    if value.type == types.BIGINT:
        return arrow_cast(bound("*", value, bigint(1000)), types.TIMESTAMP)
    return sql("({0} / 1000)", types.BIGINT, micros_of(value))


def _to_timestamp(seconds: Expr) -> Expr:
    micros = cast(bound("*", seconds, bigint(10**6)), types.BIGINT)
    return arrow_cast(micros, types.TIMESTAMPTZ)


def _date_trunc(context: Context, call: Call) -> Expr:
    unit = INTERVAL_UNITS[constant_text(call.args[0], "unit")]
    instant = call.args[1]
    if unit.microseconds:
        if unit.microseconds == _HOUR and zones.is_zoned(call.type):
            clock = bound("date_trunc", call.args[0], zones.local(context, instant))
            return zones.to_instant(clock, context.time_zone)

        def take_off(value: Expr) -> Expr:
            spare = _modulo(count_of(value), unit.microseconds)
            return arrow_cast(sql("({0} - {1})", types.BIGINT, count_of(value), spare), call.type)

        return shared(take_off, call.type, instant)
    date = Cast(instant, types.DATE)
    if unit.months:
        return Cast(_first_of_month(date, unit.months), call.type)
    if unit.days == 1:
        return Cast(date, call.type)
    # Day 0 was a Thursday.
    monday = typed("({0} - ({0} % 7 + 10) % 7)", types.DATE, count_of(date))
    return Cast(monday, call.type)


def _first_of_month(date: Expr, every: int) -> Expr:
    def truncate(dates: pa.Array) -> pa.Array:
        days = np.asarray(dates.view(pa.int32()).fill_null(0)).astype("datetime64[D]")
        months = days.astype("datetime64[M]").astype(np.int64) + 1970 * 12
        if every > 12:
            months = truncated_divmod(months // 12, every // 12)[0] * every
        starts = (months - months % every - 1970 * 12).astype("datetime64[M]")
        return pa.array(starts.astype("datetime64[D]"), mask=nulls_of(dates))

    return python("date_trunc", truncate, types.DATE, date, key=every)


def _date_diff(context: Context, call: Call) -> Expr:
    unit = INTERVAL_UNITS[constant_text(call.args[0], "unit")]

    def position(value: Expr) -> Expr:
        if unit.microseconds:
            return micros_of(bound("date_trunc", call.args[0], value))
        date = cast(value, types.DATE)
        if unit.days:
            return count_of(date)
        if unit.months >= 12:
            return sql(f"({{0}} / {unit.months // 12})", call.type, bound("year", date))
        months = (
            f"((date_part('year', {{0}}) * 12 + date_part('month', {{0}}) - 1) / {unit.months})"
        )
        return typed(months, call.type, date)

    start, end = map(position, call.args[1:])
    return sql(f"(({{0}} - {{1}}) / {unit.microseconds or unit.days or 1})", call.type, end, start)


def _make_date(year: int, month: int, day: int) -> int:
    try:
        if abs(days := days_from_civil(year, month, day)) < 2**31 - 1:
            return days
    except ValueError:
        pass
    raise DataError(f"There is no date {year}-{month}-{day}.")


def _last_day(value: Expr) -> Expr:
    first = _first_of_month(cast(value, types.DATE), 1)
    return typed("({0} + interval '1 month' - interval '1 day')", types.DATE, first)


def _name(format: str) -> Implementation:
    return rewrite(
        lambda v: sql("to_char({all})", types.VARCHAR, cast(v, types.DATE), text(format))
    )


def _strftime(context: Context, call: Call) -> Expr:
    value, format = call.args

    def respell(match: re.Match[str]) -> str:
        if match[1] not in _SPECIFIERS:
            raise NotSupportedError(f'The specifier "{match[0]}" of strftime is not supported.')
        return _SPECIFIERS[match[1]]

    pattern = text(re.sub("%(-?.?)", respell, constant_text(format, "format of strftime")))
    clock = cast(zones.local(context, value), types.TIMESTAMP)
    return sql("to_char({all})", call.type, clock, pattern)


def _timezone(_: Context, call: Call) -> Expr:
    zone, value = call.args
    to_clock = zones.is_zoned(value.type)
    if isinstance(zone, Literal) and zone.value is not None:
        return (zones.to_local if to_clock else zones.to_instant)(value, find_zone(zone.value).key)

    def shift(name: str, micros: int) -> int:
        seconds = micros // 10**6
        return micros + 10**6 * (
            utc_offset(seconds, name) if to_clock else -clock_offset(seconds, name)
        )

    return by_row("timezone", shift, call.type, zone, value)


SCALARS: dict[str, Implementation] = {
    **dict.fromkeys((*_CALENDAR_PARTS, *_CLOCK_PARTS), _part),
    "epoch": rewrite(_epoch),
    "epoch_ms": rewrite(_epoch_ms),
    "epoch_us": rewrite(micros_of),
    "to_timestamp": rewrite(_to_timestamp),
    "date_trunc": _date_trunc,
    "date_diff": _date_diff,
    "make_date": rowwise(_make_date),
    "last_day": rewrite(_last_day),
    "dayname": _name("%A"),
    "monthname": _name("%B"),
    "strftime": _strftime,
    "timezone": _timezone,
}
