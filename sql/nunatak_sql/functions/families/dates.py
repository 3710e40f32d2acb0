"""Dates, times and intervals."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from nunatak_sql import types
from nunatak_sql.errors import BindError, DataError, NotSupportedError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.families.nested import struct_pack
from nunatak_sql.functions.resolve import call
from nunatak_sql.functions.signature import Args, Function, constant_text, match_forms, scalar
from nunatak_sql.functions.text_input import DATE_PARTS, INTERVAL_UNITS, is_storable
from nunatak_sql.functions.time_formats import format_pieces
from nunatak_sql.plan.expressions import Call, Expr, Interval, Literal
from nunatak_sql.types import Kind, SqlType

_POINTS = ("DATE", "TIMESTAMP", "TIMESTAMPTZ")
_CALENDAR = (*_POINTS, "INTERVAL")
_CLOCK = (*_CALENDAR, "TIME")
_NANOS = ("TIMESTAMP_NS", "TIMESTAMPTZ_NS")
_PLURALS = {"millennium": "millennia", "century": "centuries"}
_TRUNC = tuple(f"VARCHAR, {t} -> {t}" for t in ("TIMESTAMP", "TIMESTAMPTZ", "INTERVAL"))
_DIFF = tuple(f"VARCHAR, {t}, {t} -> BIGINT" for t in (*_POINTS, "TIME"))
_STRFTIME = tuple(f"{t}, VARCHAR -> VARCHAR" for t in (*_POINTS, *_NANOS))
_STRPTIME = ("VARCHAR, VARCHAR -> TIMESTAMP", "VARCHAR, VARCHAR[] -> TIMESTAMP")
_MAKE_DATE = ("BIGINT, BIGINT, BIGINT -> DATE", "INTEGER -> DATE")
_FIELDS = "BIGINT, BIGINT, BIGINT, BIGINT, BIGINT, DOUBLE"
# The unit of time that a part counts, where that has another name.
_UNIT_OF = {
    **dict.fromkeys(("dayofweek", "isodow", "dayofyear", "julian"), "day"),
    "yearweek": "week",
    "epoch": "second",
}


def _part(name: str, description: str, sources: tuple[str, ...], aliases: str = "") -> Function:
    return scalar(name, description, *(f"{type} -> BIGINT" for type in sources), aliases=aliases)


def _offset_part(name: str, description: str, period: int, unit: int) -> Function:
    def expand(value: Expr) -> Expr:
        rest = call("%", call("timezone", value), Literal(period, types.BIGINT))
        return call("//", rest, Literal(unit, types.BIGINT))

    return scalar(name, description, *(f"{type} -> BIGINT" for type in _POINTS), expand=expand)


def _part_name(arg: Expr) -> str:
    spelling = constant_text(arg, "date part")
    if spelling.lower() not in DATE_PARTS:
        raise DataError(f'There is no date part "{spelling}".')
    return DATE_PARTS[spelling.lower()]


def _for_part(part: Expr, build: Callable[[str], Expr]) -> Expr:
    """What `build` makes of the part's name, which may differ from row to row."""
    if isinstance(part, Literal) and part.value is not None:
        return build(_part_name(part))
    (part,), _ = match_forms("date part", ("VARCHAR -> VARCHAR",), (part,))
    branches: list[Expr] = []
    for name in dict.fromkeys(DATE_PARTS.values()):
        try:
            result = build(name)
        except (BindError, NotSupportedError):
            continue
        if not result.type.is_floating:
            spellings = (_text(word) for word, meant in DATE_PARTS.items() if meant == name)
            branches += call("in", call("lower", part), *spellings), result
    if not branches:
        return build("hour")  # which says why
    return call("case", *branches, call("error", call("||", _text("Bad date part: "), part)))


def _text(value: str) -> Literal:
    return Literal(value, types.VARCHAR)


def _constants(items: Expr, what: str) -> list[Expr]:
    if isinstance(items, Literal) and items.value:
        return [Literal(item, items.type.element) for item in items.value]
    if isinstance(items, Call) and items.function == "list_value" and items.args:
        return list(items.args)
    raise BindError(f"The {what} must be a constant list that is not empty.")


def _date_part(args: Args) -> Expr:
    part, value = args

    def extract(name: str) -> Expr:
        if value.type == types.TIME and name.startswith("timezone"):
            return call(name, call("+", Literal(0, types.DATE), value))
        return call(name, value)

    if not part.type.is_list:
        return _for_part(part, extract)
    parts = _constants(part, "date parts")
    fields = struct_pack([(constant_text(p, "date part"), extract(_part_name(p))) for p in parts])
    return call("case", call("is_not_null", value), fields)


def _by_unit(name: str, forms: tuple[str, ...], args: Args) -> Expr:
    def build(part: str) -> Expr:
        unit = _UNIT_OF.get(part, part)
        converted, type = match_forms(name, forms, (_text(unit), *args[1:]))
        has_iso_years = (name, converted[1].type) != ("date_sub", types.TIMESTAMPTZ)
        known = unit in INTERVAL_UNITS or (unit == "isoyear" and has_iso_years)
        if not known or (converted[1].type == types.TIME and not _is_clock_unit(unit)):
            raise NotSupportedError(f'{name} of {converted[1].type} by "{part}" is not supported.')
        return Call(name, converted, type)

    return _for_part(args[0], build)


def _is_clock_unit(unit: str) -> bool:
    return unit in INTERVAL_UNITS and INTERVAL_UNITS[unit].microseconds > 0


def _make_date(args: Args) -> Expr:
    if len(args) == 1 and args[0].type.kind is Kind.STRUCT and len(args[0].type.names) == 3:
        args = tuple(call("struct_extract", args[0], _text(n)) for n in ("year", "month", "day"))
    return Call("make_date", *match_forms("make_date", _MAKE_DATE, args))


def _strftime(args: Args) -> Expr:
    if args[0].type == types.VARCHAR != args[1].type:
        args = args[::-1]
    return Call("strftime", *match_forms("strftime", _STRFTIME, args))


def _strptime(name: str, args: Args) -> Expr:
    (texts, format), _ = match_forms(name, _STRPTIME, args)
    if isinstance(format, Literal) and format.value is None:
        return Literal(None, types.TIMESTAMP)
    formats = _constants(format, "formats") if format.type.is_list else [format]
    pieces = {p for each in formats for p in format_pieces(constant_text(each, "format"))}
    return Call(name, (texts, *formats), _parsed_type(pieces))


def _parsed_type(pieces: set[str]) -> SqlType:
    if pieces & {"%z", "%Z"}:
        return types.TIMESTAMPTZ
    return types.TIMESTAMP_NS if "%n" in pieces else types.TIMESTAMP


def from_now(name: str, value: Expr, now: Expr | None) -> Expr | None:
    """`ago`, and `age` of one value, which counts from today's midnight."""
    if now is None:
        return None
    if name == "ago":
        return call("-", now, cast(value, types.INTERVAL))
    return call("age", cast(now, types.DATE), value)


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
    _part("century", "The century. The 21st starts in 2001.", _CALENDAR),
    _part("millennium", "The millennium. The third starts in 2001.", _CALENDAR),
    _part("era", "1 from the year 1 on, and 0 before.", _POINTS),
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
    _part("yearweek", "The ISO year times 100, plus the ISO week.", _POINTS),
    _part("nanosecond", "The seconds and their fraction, in nanoseconds.", (*_CLOCK, *_NANOS)),
    _part("epoch_us", "Microseconds since 1970, or in an interval.", _CLOCK),
    _part("epoch_ns", "Nanoseconds since 1970, or in an interval.", (*_CLOCK, *_NANOS)),
    _offset_part("timezone_hour", "The hours of the offset from UTC.", 86_400, 3600),
    _offset_part("timezone_minute", "The minutes of the offset from UTC.", 3600, 60),
    scalar("julian", "The Julian day.", *(f"{type} -> DOUBLE" for type in _POINTS)),
    scalar(
        "epoch", "Seconds since 1970, or in an interval.", *(f"{type} -> DOUBLE" for type in _CLOCK)
    ),
    scalar(
        "epoch_ms",
        "Milliseconds since 1970, or the timestamp of that many.",
        *(f"{type} -> BIGINT" for type in _CLOCK),
        "BIGINT -> TIMESTAMP",
    ),
    scalar("to_timestamp", "The instant that many seconds after 1970.", "DOUBLE -> TIMESTAMPTZ"),
    scalar(
        "date_part",
        "The named part, such as 'year', or a struct of a list of parts.",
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
    scalar(
        "date_sub",
        "How many whole units lie from the first to the second.",
        *_DIFF,
        aliases="datesub",
        bind=partial(_by_unit, "date_sub", _DIFF),
    ),
    scalar(
        "age",
        "The first less the second, in months, days and time. Of one value, its age today.",
        *(f"{type}, {type} -> INTERVAL" for type in _POINTS[1:]),
    ),
    scalar(
        "time_bucket",
        "The start of the bucket of this width, given an offset, an origin or a zone.",
        "INTERVAL, TIMESTAMPTZ, VARCHAR -> TIMESTAMPTZ",
        *(f"INTERVAL, {t}, {last}? -> {t}" for t in _POINTS for last in (t, "INTERVAL")),
    ),
    scalar(
        "normalized_interval", "Carries hours to days, and days to months.", "INTERVAL -> INTERVAL"
    ),
    scalar(
        "make_date",
        "The date of a year, month and day, or of days since 1970.",
        *_MAKE_DATE,
        bind=_make_date,
    ),
    scalar(
        "make_time", "The time of an hour, minute and second.", "BIGINT, BIGINT, DOUBLE -> TIME"
    ),
    scalar(
        "make_timestamp",
        "The timestamp of six fields, or of microseconds since 1970.",
        f"{_FIELDS} -> TIMESTAMP",
        "BIGINT -> TIMESTAMP",
    ),
    scalar(
        "make_timestamptz",
        "The instant of six fields in a zone, or of microseconds since 1970.",
        f"{_FIELDS}, VARCHAR? -> TIMESTAMPTZ",
        "BIGINT -> TIMESTAMPTZ",
    ),
    scalar("make_timestamp_ms", "The timestamp of milliseconds since 1970.", "BIGINT -> TIMESTAMP"),
    scalar(
        "make_timestamp_ns", "The timestamp of nanoseconds since 1970.", "BIGINT -> TIMESTAMP_NS"
    ),
    scalar(
        "days_in_month",
        "How many days the month has.",
        *(f"{type} -> BIGINT" for type in _POINTS),
        expand=lambda value: call("day", call("last_day", value)),
    ),
    scalar("last_day", "The last day of the month.", *(f"{type} -> DATE" for type in _POINTS)),
    scalar(
        "dayname", "The English name of the weekday.", *(f"{type} -> VARCHAR" for type in _POINTS)
    ),
    scalar(
        "monthname", "The English name of the month.", *(f"{type} -> VARCHAR" for type in _POINTS)
    ),
    scalar(
        "timezone",
        "AT TIME ZONE: an instant as a zone's clocks show it, or the reverse. Of one value, "
        "its offset from UTC in seconds.",
        *(f"{type} -> BIGINT" for type in _POINTS),
        "VARCHAR, TIMESTAMP -> TIMESTAMPTZ",
        "VARCHAR, TIMESTAMPTZ -> TIMESTAMP",
    ),
    scalar(
        "strftime",
        "The date or timestamp as text, in a format.",
        *_STRFTIME,
        bind=_strftime,
    ),
    scalar(
        "strptime",
        "Reads a timestamp in a constant format, or in the first of a list that fits.",
        *_STRPTIME,
        bind=partial(_strptime, "strptime"),
    ),
    scalar(
        "try_strptime",
        "As `strptime`, but NULL for text that does not fit.",
        *_STRPTIME,
        bind=partial(_strptime, "try_strptime"),
    ),
    *map(_interval_of, INTERVAL_UNITS),
)
