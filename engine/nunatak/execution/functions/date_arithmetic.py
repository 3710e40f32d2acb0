"""Operators on dates, times and intervals."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions import zones
from nunatak.execution.expressions.fragments import (
    Context,
    arrow_cast,
    by_row,
    case,
    condition,
    python,
    shared,
    sql,
)
from nunatak.execution.expressions.intervals import (
    integers,
    join,
    nulls_of,
    split,
    truncated_divmod,
)
from nunatak_sql import types
from nunatak_sql.errors import DataError
from nunatak_sql.functions.constants import MICROS_PER_DAY
from nunatak_sql.functions.resolve import call as bound
from nunatak_sql.functions.text_input import is_storable
from nunatak_sql.functions.time_zones import clock_offset, utc_offset
from nunatak_sql.plan.expressions import Call, Cast, Expr, Interval
from nunatak_sql.types import Kind


def date_arithmetic(context: Context, call: Call) -> Expr:
    operator, type, args = call.function, call.type, call.args
    plain = f"({{0}} {operator} {{1}})"
    match operator, *(arg.type.kind for arg in args):
        case "negate", _:
            return python("negating an interval", _negate, type, *args)
        case "*", _, Kind.BIGINT:
            return python("multiplying an interval", _multiply, type, *args)
        case "*", _, _:
            return by_row("scaling an interval", _scale, type, *args)
        case "/", _, _:
            return by_row("dividing an interval", _divide, type, *args)
        case _, Kind.DATE, Kind.INTEGER:
            return arrow_cast(bound(operator, arrow_cast(args[0], types.INTEGER), args[1]), type)
        case _, Kind.DATE, Kind.DATE:
            return sql(plain, type, *map(count_of, args))
        case _, Kind.DATE, Kind.TIME:
            return arrow_cast(bound("+", micros_of(args[0]), count_of(args[1])), type)
        case _, Kind.DATE, _:
            return sql(plain, type, Cast(args[0], type), args[1])
        case _, Kind.TIME, _:
            return python(f"TIME {operator} INTERVAL", partial(_shift_time, operator), type, *args)
        case _, Kind.TIMESTAMPTZ, Kind.INTERVAL if context.time_zone != "UTC":
            step = args[1] if operator == "+" else bound("negate", args[1])
            return shared(partial(_shift_instant, context.time_zone), type, args[0], step)
        case _, _, Kind.INTERVAL:
            return sql(plain, type, *args)
        case _, Kind.TIMESTAMPTZ, _ if context.time_zone != "UTC":
            return by_row(
                "subtracting instants", partial(_between_instants, context.time_zone), type, *args
            )
    return _elapsed(*args)


def count_of(value: Expr) -> Expr:
    """The days or microseconds behind a date, time or timestamp."""
    return arrow_cast(value, types.BIGINT)


def micros_of(value: Expr) -> Expr:
    return count_of(Cast(value, types.TIMESTAMP) if value.type == types.DATE else value)


def _elapsed(end: Expr, start: Expr) -> Expr:
    def subtract(ends: pa.Array, starts: pa.Array) -> pa.Array:
        days, micros = truncated_divmod(integers(ends) - integers(starts), MICROS_PER_DAY)
        return join(0, days, micros, nulls_of(ends, starts))

    return python("subtracting timestamps", subtract, types.INTERVAL, end, start)


def _fields(interval: Expr, *kept: bool) -> Expr:
    """The interval with only some of its months, days and microseconds."""

    def keep(intervals: pa.Array) -> pa.Array:
        months, days, micros = (part * k for part, k in zip(split(intervals), kept, strict=True))
        return join(months, days, micros, nulls_of(intervals))

    return python("splitting an interval", keep, types.INTERVAL, interval, key=kept)


def _shift_instant(zone: str, instant: Expr, step: Expr) -> Expr:
    """Months and days move the zone's calendar, and the rest is elapsed time."""
    calendar, micros = _fields(step, True, True, False), _fields(step, False, False, True)

    def add(left: Expr, right: Expr) -> Expr:
        return sql("({0} + {1})", left.type, left, right)

    def on_calendar(start: Expr) -> Expr:
        moved = zones.to_instant(add(zones.to_local(start, zone), calendar), zone)
        # Going by the clock would move an instant of an hour that the clocks repeat.
        return case(condition("{0} = {1}", step, micros), start, moved)

    def is_backward(intervals: pa.Array) -> pa.Array:
        return pa.array(np.min(split(intervals), axis=0) < 0)

    backward = python("splitting an interval", is_backward, types.BOOLEAN, step)
    # Going back undoes the steps of going forward, in reverse.
    earlier = on_calendar(add(instant, micros))
    return case(backward, earlier, add(on_calendar(instant), micros))


def _between_instants(zone: str, end: int, start: int) -> Interval:
    """Whole days of the zone's calendar, and then elapsed time."""
    if end < start:
        return Interval(*(-part for part in _between_instants(zone, start, end)))
    clock = start + utc_offset(start // 10**6, zone) * 10**6

    def after(days: int) -> int:
        moved = clock + days * MICROS_PER_DAY
        return moved - clock_offset(moved // 10**6, zone) * 10**6 if days else start

    days = (end - start) // MICROS_PER_DAY + 1
    while after(days) > end:
        days -= 1
    return Interval(0, days, end - after(days))


def _shift_time(operator: str, times: pa.Array, steps: pa.Array) -> pa.Array:
    micros = split(steps)[2] * (1 if operator == "+" else -1)
    return pa.array((integers(times) + micros) % MICROS_PER_DAY, mask=nulls_of(times, steps))


def _negate(intervals: pa.Array) -> pa.Array:
    months, days, micros = split(intervals)
    return join(-months, -days, -micros, nulls_of(intervals))


def _multiply(intervals: pa.Array, factors: pa.Array) -> pa.Array:
    by = integers(factors)
    # A product that would wrap round is left as a float, which is then out of range.
    months, days, micros = (
        part * by if np.all(np.abs(rough := part * by.astype(float)) < 2**62) else rough
        for part in split(intervals)
    )
    return join(months, days, micros, nulls_of(intervals, factors))


def _scale(interval: Interval, factor: float) -> Interval:
    months, days, micros = (part * factor for part in interval)
    if all(abs(part) < 2**63 for part in (months, days, micros)):
        spill = round((months - int(months)) * 30, 6)
        seconds = round((days - int(days) + spill - int(spill)) * 86_400, 6)
        carry = int(seconds / 86_400)
        micros = round(micros + (seconds - carry * 86_400) * 10**6)
        if is_storable(scaled := Interval(int(months), int(days) + int(spill) + carry, micros)):
            return scaled
    raise DataError(f"An interval times {factor} is out of range.")


def _divide(interval: Interval, divisor: float) -> Interval | None:
    return _scale(interval, 1 / divisor) if divisor else None
