"""Truncating to units of time, counting them, and buckets."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions import calendar, zones
from nunatak.execution.expressions.calendar import DAY, HOUR, month_number, month_start, require
from nunatak.execution.expressions.fragments import Context, arrow_cast, shared, sql, text
from nunatak.execution.expressions.implementations import Implementation
from nunatak.execution.expressions.intervals import Integers, carried, truncated_divmod
from nunatak.execution.expressions.numeric import Intervals, by_text, numeric, over_numbers
from nunatak.execution.functions import date_arithmetic
from nunatak.execution.functions.date_arithmetic import count_of, in_order, micros_of, zone_of
from nunatak.execution.functions.dates import clock_since_christ, modulo
from nunatak_sql import types
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import call as bound
from nunatak_sql.functions.signature import constant_text
from nunatak_sql.functions.text_input import INTERVAL_UNITS
from nunatak_sql.plan.expressions import Call, Cast, Expr, Interval

_UNITS = INTERVAL_UNITS | {"isoyear": INTERVAL_UNITS["year"]}
# Buckets start from January 2000, or from its first Monday.
_FIRST_MONTH, _FIRST_MONDAY = 2000 * 12, 10_959 * DAY


def _date_trunc(context: Context, call: Call) -> Expr:
    name, value = constant_text(call.args[0], "unit"), call.args[1]
    unit, zone = _UNITS[name], zone_of(context, value)
    if value.type == types.INTERVAL:
        truncate = partial(_truncate_interval, unit)
        return over_numbers("date_trunc", truncate, call.type, value, key=name)
    if 0 < unit.microseconds < HOUR:
        return shared(lambda v: _less(v, zones.local(context, v), unit), call.type, value)
    if unit.months > 12:
        clock = clock_since_christ(context, f"The {name}", value)
    else:
        clock = zones.local(context, value)
    if unit.months:
        start = over_numbers("date_trunc", partial(_first_day, name), clock.type, clock, key=name)
    elif name == "week":  # Day 0 was a Thursday.
        days = count_of(Cast(clock, types.DATE))
        monday = sql("({0} - ({0} % 7 + 10) % 7)", types.BIGINT, days)
        start = Cast(arrow_cast(monday, types.DATE), clock.type)
    else:
        start = shared(lambda v: _less(v, v, unit), clock.type, clock)
    return zones.to_instant(start, zone) if call.type.is_zoned else start


def _less(value: Expr, clock: Expr, unit: Interval) -> Expr:
    """The value, less the time by which the clock is into a unit."""
    spare = modulo(count_of(clock), unit.microseconds or DAY)
    return arrow_cast(sql("({0} - {1})", types.BIGINT, count_of(value), spare), value.type)


def _first_day(name: str, micros: Integers) -> Integers:
    if name == "isoyear":
        return calendar.timestamp(calendar.iso_year_start(calendar.iso_year(micros // DAY)))
    months, every = month_number(micros // DAY), _UNITS[name].months
    if every > 12:
        months = truncated_divmod(months // 12, every // 12)[0] * every
    return calendar.timestamp(month_start(months - months % every))


def _truncate_interval(unit: Interval, intervals: Intervals) -> Intervals:
    field = next(i for i, size in enumerate(unit) if size)
    parts = [part * (i <= field) for i, part in enumerate(intervals)]
    parts[field] -= np.fmod(parts[field], unit[field])
    return Intervals(*parts)


def _date_diff(context: Context, call: Call) -> Expr:
    name = constant_text(call.args[0], "unit")
    unit = _UNITS[name]

    def position(value: Expr) -> Expr:
        if unit.microseconds:
            if value.type.is_timestamp:
                value = bound("date_trunc", call.args[0], value)
            return sql(f"({{0}} / {unit.microseconds})", call.type, micros_of(value))
        if unit.months > 12:
            value = clock_since_christ(context, f"The {name}", value)
        date = cast(value, types.DATE)
        if unit.days:
            return count_of(date)
        if name == "isoyear":
            return bound(name, date)
        if unit.months >= 12:
            return sql(f"({{0}} / {unit.months // 12})", call.type, bound("year", date))
        months = f"(({{0}} * 12 + {{1}} - 1) / {unit.months})"
        return shared(
            lambda d: sql(months, call.type, bound("year", d), bound("month", d)), call.type, date
        )

    start, end = call.args[1:]
    if not unit.months and zone_of(context, start) != "UTC":
        # A zone's hours need not start when those of UTC do, nor its days at midnight.
        boundary = text("day") if unit.days else call.args[0]
        start, end = (bound("date_trunc", boundary, value) for value in (start, end))
        return bound("date_sub", call.args[0], start, end)
    if unit.microseconds == 1:
        return bound("-", micros_of(end), micros_of(start))
    return sql(f"(({{0}} - {{1}}) / {unit.days or 1})", call.type, position(end), position(start))


def _date_sub(context: Context, call: Call) -> Expr:
    name = constant_text(call.args[0], "unit")
    unit, zone = _UNITS[name], zone_of(context, call.args[1])
    is_zoned = call.args[1].type.is_zoned

    def count(starts: Integers, ends: Integers) -> Integers:
        if unit.months and is_zoned:
            whole = _whole_months(zone, starts, ends)
        elif unit.months:  # Without a zone, DuckDB always counts from the earlier one.
            first, last, sign = in_order(starts, ends)
            whole = sign * _whole_months(zone, first, last)
        elif unit.days:
            whole = date_arithmetic.whole_days(zone, starts, ends)
        else:
            whole = calendar.subtract(ends, starts)
        return truncated_divmod(whole, max(unit))[0]

    start, end = map(micros_of, call.args[1:])
    return over_numbers("date_sub", count, call.type, start, end, key=(unit, is_zoned))


def _whole_months(zone: str, starts: Integers, ends: Integers) -> Integers:
    before, after = (month_number(zones.clocks_at(zone, v) // DAY) for v in (starts, ends))
    months = after - before
    too_far = np.sign(date_arithmetic.move(zone, starts, months, 0) - ends) * months > 0
    return np.asarray(months - too_far * np.sign(months))


def _age(zone: str, ends: Integers, starts: Integers) -> Intervals:
    """Subtracts field by field, borrowing the days of the earlier month."""
    first, last, sign = in_order(starts, ends)
    (day, time), (last_day, last_time) = (
        np.divmod(zones.clocks_at(zone, value), DAY) for value in (first, last)
    )
    month, last_month = month_number(day), month_number(last_day)
    borrowed, micros = np.divmod(last_time - time, DAY)
    days: Any = (last_day - month_start(last_month)) - (day - month_start(month)) + borrowed
    months = last_month - month - (days < 0)
    days += (days < 0) * calendar.month_length(month)
    return Intervals(sign * months, sign * days, sign * micros)


def _time_bucket(_: Context, call: Call) -> Expr:
    width, value, *extra = call.args

    def run(widths: Intervals, values: Integers, anchor: Any = None) -> Integers:
        months, days, micros = widths
        require((months == 0) | (days | micros == 0), "A bucket cannot mix months with less.")
        if call.type.is_zoned:
            require((days == 0) | (micros == 0), "A bucket of instants cannot mix days with less.")
        require((months > 0) | (_length(widths) > 0), "The width of a bucket must be positive.")
        if isinstance(anchor, Intervals):
            if call.type == types.DATE:  # With months, DuckDB moves a date by whole days only.
                anchor = anchor._replace(
                    micros=anchor.micros - np.fmod(anchor.micros, DAY) * (months > 0)
                )
            early = _shift(values, date_arithmetic.negate(anchor))
            starts = _shift(_bucket(widths, early), anchor)
        elif isinstance(anchor, pa.Array):
            starts = by_text(anchor, _bucket_in_zone, values, *widths)
        else:
            starts = _bucket(widths, values, anchor)
        return starts // DAY if call.type == types.DATE else starts

    args = (micros_of(arg) if arg.type == types.DATE else arg for arg in (value, *extra))
    return over_numbers("time_bucket", run, call.type, width, *args)


def _length(widths: Intervals) -> Integers:
    return calendar.timestamp(widths.days, widths.micros)


def _shift(micros: Integers, by: Intervals) -> Integers:
    return calendar.add(calendar.move(micros, by.months, by.days), by.micros)


def _bucket(widths: Intervals, values: Integers, origins: Integers | None = None) -> Integers:
    length = np.maximum(_length(widths), 1)
    phase = (_FIRST_MONDAY if origins is None else origins) % length
    starts = calendar.add(values, -((values % length - phase) % length))
    if not widths.months.any():
        return starts
    month = month_number(values // DAY)
    first = _FIRST_MONTH if origins is None else month_number(origins // DAY)
    month -= (month - first) % np.maximum(widths.months, 1)
    return np.where(widths.months > 0, calendar.timestamp(month_start(month)), starts)


def _bucket_in_zone(zone: str, values: Integers, *parts: Integers) -> Integers:
    widths = Intervals(*parts)
    by_clock = zones.instants_at(zone, _bucket(widths, zones.clocks_at(zone, values)))
    origin = zones.instants_at(zone, np.full(1, _FIRST_MONDAY))
    return np.where(widths.micros == 0, by_clock, _bucket(widths, values, origin))


SCALARS: dict[str, Implementation] = {
    "date_trunc": _date_trunc,
    "date_diff": _date_diff,
    "date_sub": _date_sub,
    "age": lambda context, call: numeric(partial(_age, zone_of(context, call.args[0])))(
        context, call
    ),
    "normalized_interval": numeric(carried),
    "time_bucket": _time_bucket,
}
