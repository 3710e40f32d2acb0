"""Operators on dates, times and intervals."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from nunatak.execution.expressions import calendar
from nunatak.execution.expressions.calendar import DAY, require
from nunatak.execution.expressions.fragments import Context, arrow_cast, sql
from nunatak.execution.expressions.intervals import Integers, truncated_divmod
from nunatak.execution.expressions.numeric import Intervals, over_numbers
from nunatak.execution.expressions.zones import clocks_at, instants_at
from nunatak_sql import types
from nunatak_sql.functions.resolve import call as bound
from nunatak_sql.plan.expressions import Call, Cast, Expr, Literal
from nunatak_sql.types import Kind


def date_arithmetic(context: Context, call: Call) -> Expr:
    operator, type, args = call.function, call.type, call.args
    plain, zone = f"({{0}} {operator} {{1}})", zone_of(context, args[0])
    match operator, *(arg.type.kind for arg in args):
        case "negate", _:
            return over_numbers("negating an interval", negate, type, *args)
        case "*", _, Kind.BIGINT:
            return over_numbers("multiplying an interval", _multiply, type, *args)
        case "*", _, _:
            return over_numbers("scaling an interval", _scale, type, *args)
        case "/", _, _:
            divisor = bound("nullif", args[1], Literal(0.0, types.DOUBLE))
            return bound("*", args[0], bound("/", Literal(1.0, types.DOUBLE), divisor))
        case _, Kind.DATE, Kind.INTEGER:
            return arrow_cast(bound(operator, arrow_cast(args[0], types.INTEGER), args[1]), type)
        case _, Kind.DATE, Kind.DATE:
            return sql(plain, type, *map(count_of, args))
        case _, Kind.DATE, Kind.TIME:
            return arrow_cast(bound("+", micros_of(args[0]), count_of(args[1])), type)
        case _, Kind.DATE, _:
            return sql(plain, type, Cast(args[0], type), args[1])
        case _, Kind.TIME, _:
            around = partial(_shift_time, operator)
            return over_numbers(f"TIME {operator} INTERVAL", around, type, *args)
        case _, Kind.TIMESTAMPTZ, Kind.INTERVAL if zone != "UTC":
            step = args[1] if operator == "+" else bound("negate", args[1])
            return over_numbers("moving an instant", partial(shift, zone), type, args[0], step)
        case _, _, Kind.INTERVAL:
            return sql(plain, type, *args)
    return over_numbers("subtracting timestamps", partial(elapsed, zone), type, *args)


def zone_of(context: Context, value: Expr) -> str:
    """The zone whose calendar the value follows. One without a zone behaves as in UTC."""
    return context.time_zone if value.type.is_zoned else "UTC"


def count_of(value: Expr) -> Expr:
    """The days or microseconds behind a date, time or timestamp."""
    return arrow_cast(value, types.BIGINT)


def micros_of(value: Expr) -> Expr:
    return count_of(Cast(value, types.TIMESTAMP) if value.type == types.DATE else value)


def move(zone: str, instants: Integers, months: Any, days: Any) -> Integers:
    """Months and then days later, by the zone's clocks."""
    if zone == "UTC":
        return calendar.move(instants, months, days)
    if np.any(months):
        moved = instants_at(zone, calendar.move(clocks_at(zone, instants), months, 0))
        # Going by the clock would move an instant of an hour that the clocks repeat.
        instants = np.where(months == 0, instants, moved)
    return _days_later(zone, instants, days) if np.any(days) else instants


def _days_later(zone: str, instants: Integers, days: Any) -> Integers:
    """Days of 24 hours, corrected for a change of offset. A skipped time moves forward."""
    clocks, rough = clocks_at(zone, instants), calendar.move(instants, 0, days)
    change = np.fmod((clocks - instants) - (clocks_at(zone, rough) - rough), DAY)
    same_time = (clocks_at(zone, rough + change) - clocks) % DAY == 0
    return np.where(same_time | (change > 0), rough + change, rough)


def shift(zone: str, instants: Integers, steps: Intervals) -> Integers:
    """Months and days move the zone's calendar, and the rest is elapsed time."""
    months, days, micros = steps
    # Going back, the elapsed time comes first.
    backward = (months < 0) | (days < 0) | (micros < 0)
    moved = move(zone, calendar.add(instants, micros * backward), months, days)
    return calendar.add(moved, micros * ~backward)


def whole_days(zone: str, starts: Integers, ends: Integers) -> Integers:
    """How many days of the zone's calendar fit from each start to its end."""
    days = truncated_divmod(calendar.subtract(ends, starts), DAY)[0]
    if zone == "UTC":
        return days
    direction = np.sign(ends - starts)
    days += direction
    while (too_far := (move(zone, starts, 0, days) - ends) * direction > 0).any():
        days -= too_far * direction
    return days


def elapsed(zone: str, ends: Integers, starts: Integers) -> Intervals:
    """Whole days of the zone's calendar, and then elapsed time."""
    first, last, sign = in_order(starts, ends)
    days = whole_days(zone, first, last)
    return Intervals(0 * days, sign * days, sign * (last - move(zone, first, 0, days)))


def in_order(starts: Integers, ends: Integers) -> tuple[Integers, Integers, Integers]:
    """The earlier, the later, and -1 where they had to be swapped or else 1."""
    return np.minimum(starts, ends), np.maximum(starts, ends), np.where(ends < starts, -1, 1)


def _shift_time(operator: str, times: Integers, steps: Intervals) -> Integers:
    return (times + steps.micros * (1 if operator == "+" else -1)) % DAY


def negate(intervals: Intervals) -> Intervals:
    return Intervals(*(-part for part in intervals))


def _multiply(intervals: Intervals, factors: Integers) -> Intervals:
    for part in intervals:
        require(np.abs(part * factors.astype(float)) < 2**62, "An interval is out of range.")
    return Intervals(*(part * factors for part in intervals))


def _scale(intervals: Intervals, factors: Any) -> tuple[Any, ...]:
    """Fractions of months spill into days, and fractions of days into microseconds."""
    months, days, micros = (part * factors for part in intervals)
    spill = np.round((months - np.trunc(months)) * 30, 6)
    seconds = np.round((days - np.trunc(days) + spill - np.trunc(spill)) * 86_400, 6)
    carry = np.trunc(seconds / 86_400)
    micros = np.rint(micros + (seconds - carry * 86_400) * 10**6)
    return np.trunc(months), np.trunc(days) + np.trunc(spill) + carry, micros
