"""Parts of dates, times and intervals."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions import calendar, zones
from nunatak.execution.expressions.calendar import CYCLE_DAYS, DAY, HOUR, MINUTE, SECOND, require
from nunatak.execution.expressions.fragments import (
    Context,
    Python,
    arrow_cast,
    bigint,
    case,
    condition,
    shared,
    sql,
    text,
    typed,
)
from nunatak.execution.expressions.implementations import Implementation, by_kind, rewrite
from nunatak.execution.expressions.intervals import Integers, truncated_divmod
from nunatak.execution.expressions.numeric import Intervals, by_text, numeric, over_numbers
from nunatak.execution.functions.date_arithmetic import count_of, micros_of
from nunatak_sql import types
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import call as bound
from nunatak_sql.functions.time_zones import find_zone
from nunatak_sql.plan.expressions import Call, Expr, Literal

_JULIAN_DAY_OF_1970 = 2_440_588
_NATIVE_DAYS = 90_000_000  # Beyond the year 262,143, Arrow's parts are NULL.
# A part of the time of day: the microseconds after which it starts again, and those in one unit.
_CLOCK_PARTS = {
    "hour": (DAY, HOUR),
    "minute": (HOUR, MINUTE),
    "second": (MINUTE, SECOND),
    "millisecond": (MINUTE, 1000),
    "microsecond": (MINUTE, 1),
}
_CALENDAR_PARTS = {
    **{name: name for name in ("year", "quarter", "month", "day", "week", "isoyear")},
    "dayofweek": "dow",
    "dayofyear": "doy",
}
_YEARS_IN = {"year": 1, "decade": 10, "century": 100, "millennium": 1000}
_ORDINAL = "CASE WHEN {{0}} > 0 THEN ({{0}} - 1) / {0} + 1 ELSE {{0}} / {0} - 1 END"
# A part in terms of others.
_DERIVED_PARTS = {
    "decade": ("({0} / 10)", "year"),
    "century": (_ORDINAL.format(100), "year"),
    "millennium": (_ORDINAL.format(1000), "year"),
    "era": ("arrow_cast({0} > 0, 'Int64')", "year"),
    "isodow": ("(({0} + 6) % 7 + 1)", "dayofweek"),
    "yearweek": ("({0} * 100 + CASE WHEN {0} > 0 THEN {1} ELSE - {1} END)", "isoyear", "week"),
}
# For an instant before Christ, DuckDB counts these by era, but not for a timestamp.
_BY_ERA = frozenset({"year", "decade", "isoyear", "yearweek"})


def _part(context: Context, call: Call) -> Expr:
    name, (value,) = call.function, call.args
    if value.type == types.INTERVAL:
        part = partial(_interval_part, name)
        return over_numbers(f"{name} of an interval", part, call.type, value)
    low, high = _day_bounds(context, value)
    if name in _BY_ERA and low <= calendar.FIRST_DAY_AD:
        clock = clock_since_christ(context, name, value)
    else:
        clock = zones.local(context, value)
    if name in _CLOCK_PARTS:
        period, unit = _CLOCK_PARTS[name]
        if (name, value.type) == ("hour", types.TIME):
            return sql(f"({{0}} / {unit})", call.type, count_of(value))  # 24:00:00 is a time
        if value.type == types.DATE:
            return _zero_unless_null(value)
        return sql(f"({{0}} / {unit})", call.type, modulo(count_of(clock), period))
    pattern, *names = _DERIVED_PARTS.get(name, ("{0}", name))
    build = _near_part if max(-low, high) < _NATIVE_DAYS else _far_part
    return shared(
        lambda v: sql(pattern, call.type, *(build(part, v) for part in names)), call.type, clock
    )


def _day_bounds(context: Context, value: Expr) -> tuple[int, int]:
    known, per_day = context.facts(value), 1 if value.type == types.DATE else DAY
    if known.lower is None or known.upper is None:
        return -(2**31), 2**31
    return known.lower // per_day, known.upper // per_day


def _near_part(name: str, value: Expr) -> Expr:
    return typed(f"date_part('{_CALENDAR_PARTS[name]}', {{0}})", types.BIGINT, value)


def _far_part(name: str, value: Expr) -> Expr:
    """Takes whole cycles of the calendar off first."""
    cycle = CYCLE_DAYS * (1 if value.type == types.DATE else DAY)
    part = _near_part(name, typed(f"({{0}} % {cycle})", value.type, count_of(value)))
    if name not in ("year", "isoyear"):
        return part
    return sql(f"({{0}} + {{1}} / {cycle} * 400)", types.BIGINT, part, count_of(value))


def clock_since_christ(context: Context, name: str, value: Expr) -> Expr:
    """As `zones.local`, but refuses an instant before the year 1."""

    def refuse(_: pa.Array) -> pa.Array:
        raise NotSupportedError(
            f"{name} of a TIMESTAMPTZ before the year 1 is not supported. Cast it to TIMESTAMP."
        )

    def build(clock: Expr) -> Expr:
        early = condition("{0} < {1}", clock, Literal(calendar.FIRST_DAY_AD * DAY, clock.type))
        return case(early, Python((clock,), clock.type, None, refuse, name, volatile=True), clock)

    if not value.type.is_zoned:
        return value
    return shared(build, types.TIMESTAMP, zones.local(context, value))


def modulo(count: Expr, period: int) -> Expr:
    return sql(f"(({{0}} % {period} + {period}) % {period})", types.BIGINT, count)


def _zero_unless_null(value: Expr) -> Expr:
    return sql("CASE WHEN {0} IS NOT NULL THEN 0 END", types.BIGINT, value)


def _interval_part(name: str, intervals: Intervals) -> Integers:
    months, days, micros = intervals
    if name in _CLOCK_PARTS:
        period, unit = _CLOCK_PARTS[name]
        return truncated_divmod(micros if name == "hour" else np.fmod(micros, period), unit)[0]
    if name in _YEARS_IN:
        return truncated_divmod(months, 12 * _YEARS_IN[name])[0]
    month = np.fmod(months, 12)
    return {"month": month, "day": days, "quarter": truncated_divmod(month, 3)[0] + 1}[name]


def _interval_seconds(intervals: Intervals) -> Any:
    years, months = truncated_divmod(intervals.months, 12)
    return (years * 365.25 + months * 30 + intervals.days) * 86_400 + intervals.micros / 1e6


def _interval_count(unit: int, intervals: Intervals) -> Integers:
    days, per_day = intervals.months * 30 + intervals.days, DAY // unit
    require(np.abs(days) < 2**63 // per_day, "An interval is too long to count.")
    return calendar.add(days * per_day, truncated_divmod(intervals.micros, unit)[0])


def _epoch(value: Expr) -> Expr:
    if value.type == types.DATE:
        return cast(bound("*", count_of(value), bigint(86_400)), types.DOUBLE)
    return bound("/", count_of(value), bigint(SECOND))


def _epoch_ms(value: Expr) -> Expr:
    if value.type == types.BIGINT:
        return bound("make_timestamp_ms", value)
    return sql("({0} / 1000)", types.BIGINT, micros_of(value))


def _in_nanos(micros: str, exact: Callable[[Expr], Expr]) -> Implementation:
    coarse = rewrite(lambda value: bound("*", bound(micros, value), bigint(1000)))
    return by_kind(coarse, TIMESTAMP_NS=rewrite(exact), TIMESTAMPTZ_NS=rewrite(exact))


def _julian(context: Context, call: Call) -> Expr:
    def fractional_days(micros: Integers) -> Any:
        days, time = np.divmod(micros, DAY)
        return days + _JULIAN_DAY_OF_1970 + time / DAY

    value = zones.local(context, call.args[0])
    if value.type == types.DATE:
        return typed(f"({{0}} + {_JULIAN_DAY_OF_1970})", call.type, count_of(value))
    return over_numbers("julian", fractional_days, call.type, value)


def _last_day(days: Integers) -> Integers:
    return calendar.month_start(calendar.month_number(days) + 1) - 1


def _name(format: str) -> Implementation:
    def build(value: Expr) -> Expr:
        near = typed(f"({{0}} % {CYCLE_DAYS})", types.DATE, count_of(cast(value, types.DATE)))
        return sql("to_char({all})", types.VARCHAR, near, text(format))

    return rewrite(build)


def _timezone(context: Context, call: Call) -> Expr:
    if len(call.args) == 1:
        (value,) = call.args
        if not value.type.is_zoned:
            return _zero_unless_null(value)
        zone = context.time_zone
        return over_numbers(
            "timezone", lambda micros: zones.offsets_at(micros // SECOND, zone), call.type, value
        )
    name, value = call.args
    to_clock = value.type.is_zoned
    if isinstance(name, Literal) and name.value is not None:
        return (zones.to_local if to_clock else zones.to_instant)(value, find_zone(name.value).key)
    shift = zones.clocks_at if to_clock else zones.instants_at
    return over_numbers(
        "timezone", lambda names, micros: by_text(names, shift, micros), call.type, name, value
    )


SCALARS: dict[str, Implementation] = {
    **dict.fromkeys((*_CALENDAR_PARTS, *_DERIVED_PARTS, *_CLOCK_PARTS), _part),
    "nanosecond": by_kind(
        _in_nanos("microsecond", lambda value: modulo(count_of(value), MINUTE * 1000)),
        TIMESTAMPTZ=rewrite(lambda value: bound("nanosecond", zones.to_local(value, "UTC"))),
    ),
    "epoch": by_kind(rewrite(_epoch), INTERVAL=numeric(_interval_seconds)),
    "epoch_ms": by_kind(rewrite(_epoch_ms), INTERVAL=numeric(partial(_interval_count, 1000))),
    "epoch_us": by_kind(rewrite(micros_of), INTERVAL=numeric(partial(_interval_count, 1))),
    "epoch_ns": _in_nanos("epoch_us", lambda value: arrow_cast(value, types.BIGINT)),
    "julian": _julian,
    "last_day": rewrite(
        lambda value: over_numbers("last_day", _last_day, types.DATE, cast(value, types.DATE))
    ),
    "dayname": _name("%A"),
    "monthname": _name("%B"),
    "timezone": _timezone,
}
