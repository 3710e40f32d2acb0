"""Dates, times and intervals."""

from __future__ import annotations

from functools import partial

from nunatak_sql import types
from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import call, is_scalar
from nunatak_sql.functions.signature import Args, Function, constant_text, match_forms, scalar
from nunatak_sql.functions.text_input import DATE_PARTS, INTERVAL_UNITS, is_storable
from nunatak_sql.plan.expressions import Call, Expr, Interval, Literal

_POINTS = ("DATE", "TIMESTAMP", "TIMESTAMPTZ")
_CALENDAR = (*_POINTS, "INTERVAL")
_CLOCK = (*_CALENDAR, "TIME")
_PLURALS = {"millennium": "millennia", "century": "centuries"}
_TRUNC = ("VARCHAR, TIMESTAMP -> TIMESTAMP", "VARCHAR, TIMESTAMPTZ -> TIMESTAMPTZ")
_DIFF = tuple(f"VARCHAR, {type}, {type} -> BIGINT" for type in _POINTS)


def _part(name: str, description: str, sources: tuple[str, ...], aliases: str = "") -> Function:
    return scalar(name, description, *(f"{type} -> BIGINT" for type in sources), aliases=aliases)


def _part_name(arg: Expr) -> str:
    spelling = constant_text(arg, "date part")
    if spelling.lower() not in DATE_PARTS:
        raise DataError(f'There is no date part "{spelling}".')
    return DATE_PARTS[spelling.lower()]


def _date_part(args: Args) -> Expr:
    if not is_scalar(name := _part_name(args[0])):
        raise NotSupportedError(f'The date part "{name}" is not supported.')
    return call(name, args[1])


def _by_unit(name: str, forms: tuple[str, ...], args: Args) -> Expr:
    if (unit := _part_name(args[0])) not in INTERVAL_UNITS:
        raise NotSupportedError(f'{name} by "{unit}" is not supported.')
    return Call(name, *match_forms(name, forms, (Literal(unit, types.VARCHAR), *args[1:])))


def _to_interval(unit: Interval, count: Expr) -> Expr:
    if isinstance(count, Literal) and count.value is not None and count.value % 1 == 0:
        interval = Interval(*(part * int(count.value) for part in unit))
        if is_storable(interval):
            return Literal(interval, types.INTERVAL)
    if count.type.is_floating:
        micros = call("*", count, Literal(float(unit.microseconds), types.DOUBLE))
        unit, count = INTERVAL_UNITS["microsecond"], cast(micros, types.BIGINT)
    return call("*", Literal(unit, types.INTERVAL), count)


def _interval_of(unit: str) -> Function:
    plural = _PLURALS.get(unit, f"{unit}s")
    count = "DOUBLE" if unit in ("second", "millisecond") else "BIGINT"
    expand = partial(_to_interval, INTERVAL_UNITS[unit])
    return scalar(
        f"to_{plural}", f"An interval of {plural}.", f"{count} -> INTERVAL", expand=expand
    )


FUNCTIONS = (
    _part("year", "The year.", _CALENDAR),
    _part("quarter", "The quarter, 1 to 4.", _CALENDAR),
    _part("month", "The month, 1 to 12.", _CALENDAR),
    _part("day", "The day of the month.", _CALENDAR, "dayofmonth"),
    _part("decade", "The year divided by ten.", _CALENDAR),
    _part("hour", "The hour.", _CLOCK),
    _part("minute", "The minute.", _CLOCK),
    _part("second", "The whole seconds.", _CLOCK),
    _part("millisecond", "The seconds and their fraction, in milliseconds.", _CLOCK),
    _part("microsecond", "The seconds and their fraction, in microseconds.", _CLOCK),
    _part("week", "The ISO week.", _POINTS, "weekofyear"),
    _part("isoyear", "The year that the ISO week belongs to.", _POINTS),
    _part("dayofweek", "The day of the week, from 0 for Sunday.", _POINTS, "weekday"),
    _part("isodow", "The day of the week, from 1 for Monday.", _POINTS),
    _part("dayofyear", "The day of the year, from 1.", _POINTS),
    _part("epoch_us", "Microseconds since 1970.", (*_POINTS, "TIME")),
    scalar(
        "epoch", "Seconds since 1970, or in an interval.", *(f"{type} -> DOUBLE" for type in _CLOCK)
    ),
    scalar(
        "epoch_ms",
        "Milliseconds since 1970, or the timestamp of that many.",
        *(f"{type} -> BIGINT" for type in _POINTS),
        "BIGINT -> TIMESTAMP",
    ),
    scalar("to_timestamp", "The instant that many seconds after 1970.", "DOUBLE -> TIMESTAMPTZ"),
    scalar(
        "date_part",
        "The named part, such as 'year'.",
        "VARCHAR, ANY -> BIGINT",
        aliases="datepart",
        bind=_date_part,
        shorthand=True,
    ),
    scalar(
        "date_trunc",
        "The start of the named unit, such as 'month'.",
        *_TRUNC,
        aliases="datetrunc",
        bind=partial(_by_unit, "date_trunc", _TRUNC),
    ),
    scalar(
        "date_diff",
        "How many boundaries of the unit lie from the first to the second.",
        *_DIFF,
        aliases="datediff",
        bind=partial(_by_unit, "date_diff", _DIFF),
    ),
    scalar(
        "date_add",
        "The sum of a date or time and an interval.",
        "ANY, ANY -> TIMESTAMP",
        bind=lambda args: call("+", *args),
        shorthand=True,
    ),
    scalar("make_date", "The date of a year, month and day.", "BIGINT, BIGINT, BIGINT -> DATE"),
    scalar("last_day", "The last day of the month.", *(f"{type} -> DATE" for type in _POINTS)),
    scalar(
        "dayname", "The English name of the weekday.", *(f"{type} -> VARCHAR" for type in _POINTS)
    ),
    scalar(
        "monthname", "The English name of the month.", *(f"{type} -> VARCHAR" for type in _POINTS)
    ),
    scalar(
        "timezone",
        "AT TIME ZONE: an instant as a zone's clocks show it, or the reverse.",
        "VARCHAR, TIMESTAMP -> TIMESTAMPTZ",
        "VARCHAR, TIMESTAMPTZ -> TIMESTAMP",
    ),
    scalar(
        "strftime",
        "The date or timestamp as text, in a constant format.",
        *(f"{type}, VARCHAR -> VARCHAR" for type in _POINTS),
    ),
    *map(_interval_of, INTERVAL_UNITS),
)
