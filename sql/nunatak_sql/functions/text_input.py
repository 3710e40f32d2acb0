"""Dates, times and intervals from text, in the spellings that DuckDB reads.

Each parser raises ValueError for anything else.
"""

from __future__ import annotations

import re
from fractions import Fraction
from typing import Any, NamedTuple

from nunatak_sql.errors import NotSupportedError
from nunatak_sql.plan.expressions import Interval

_DAY = 86_400_000_000
_CLOCK = r"(\d{1,9}):(\d\d?)(?::(\d\d?)(?:\.(\d*))?)?"
_DATE = r"(-?\d{1,7})([-/\\ ])(\d\d?)\2(\d\d?)(\s\([Bb][Cc]\))?"
_ZONE = r"(Z)|([-+])(\d\d)(?::?(\d\d))?(?::(\d\d))?|\ ([A-Za-z][\w/+-]*)"
_TIMESTAMP = re.compile(rf"{_DATE}(?:(?:T|\s)\s*{_CLOCK}(?:{_ZONE})?)?", re.ASCII)
_LEADING_DATE = re.compile(rf"{_DATE}(?!\d)", re.ASCII)
_LEADING_CLOCK = re.compile(_CLOCK, re.ASCII)
_OPEN_CLOCK = re.compile(r"(?<=\d):\Z", re.ASCII)
_INTERVAL_TERM = re.compile(rf"\s*(-?)(?:{_CLOCK}|(\d{{1,19}}(?:\.\d*)?)\s*([a-z]*))", re.ASCII)

DATE_PARTS = {
    spelling: spellings.split()[0]
    for spellings in (
        "millennium millennia millenniums millenium mil mils",
        "century centuries cent c",
        "decade decades dec decs",
        "year years yr yrs y",
        "quarter quarters",
        "month months mon mons",
        "week weeks w weekofyear",
        "day days d dayofmonth",
        "hour hours hr hrs h",
        "minute minutes min mins m",
        "second seconds sec secs s",
        "millisecond milliseconds ms msec msecs msecond mseconds",
        "microsecond microseconds us usec usecs usecond useconds",
        "dayofweek dow weekday",
        "dayofyear doy",
        "julian jd",
        "isodow",
        "isoyear",
        "yearweek",
        "epoch",
        "era",
        "timezone",
        "timezone_hour",
        "timezone_minute",
    )
    for spelling in spellings.split()
}
INTERVAL_UNITS = {
    "millennium": Interval(12_000, 0, 0),
    "century": Interval(1200, 0, 0),
    "decade": Interval(120, 0, 0),
    "year": Interval(12, 0, 0),
    "quarter": Interval(3, 0, 0),
    "month": Interval(1, 0, 0),
    "week": Interval(0, 7, 0),
    "day": Interval(0, 1, 0),
    "hour": Interval(0, 0, 3_600_000_000),
    "minute": Interval(0, 0, 60_000_000),
    "second": Interval(0, 0, 1_000_000),
    "millisecond": Interval(0, 0, 1000),
    "microsecond": Interval(0, 0, 1),
}


class ParsedTimestamp(NamedTuple):
    days: int
    nanos: int  # since midnight
    offset: int | None  # seconds east of UTC
    zone: str | None


def days_from_civil(year: int, month: int, day: int) -> int:
    """Days since 1970 in the proleptic Gregorian calendar, for any year."""
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    lengths = (31, 28 + leap, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
    if not (1 <= month <= 12 and 1 <= day <= lengths[month - 1]):
        raise ValueError("no such date")
    before = year - 1
    leap_days = before // 4 - before // 100 + before // 400
    return before * 365 + leap_days + sum(lengths[: month - 1]) + day - 719_163


def _days(match: re.Match[str]) -> int:
    year, _, month, day, before_christ = match.groups()[:5]
    return days_from_civil(1 - int(year) if before_christ else int(year), int(month), int(day))


def parse_date(text: str) -> int:
    """Days since 1970. Any text may follow the date."""
    match = _LEADING_DATE.match(text.lstrip())
    return _days(match) if match else parse_timestamp(text).days


def parse_timestamp(text: str) -> ParsedTimestamp:
    text = _OPEN_CLOCK.sub(":00", text).lstrip()
    if text.rstrip().lower() == "epoch":
        return ParsedTimestamp(0, 0, None, None)
    if not (match := _TIMESTAMP.fullmatch(text.rstrip())):
        raise ValueError("not a timestamp")
    days, rest = _days(match), match.groups()[5:]
    if not rest[2] and max(match.end(4), match.end(5), match.end(7)) < len(text):
        raise ValueError("only seconds may be followed by a zone or a space")
    utc, sign, hours, minutes, seconds, zone = rest[4:]
    offset = 0 if utc else None
    if sign:
        offset = int(f"{sign}1") * (int(hours) * 3600 + int(minutes or 0) * 60 + int(seconds or 0))
    return ParsedTimestamp(days, _time_of_day(*rest[:4]) if rest[0] else 0, offset, zone)


def parse_time(text: str) -> int:
    """Microseconds since midnight. Any text may follow the seconds."""
    text = _OPEN_CLOCK.sub(":00", text).lstrip()
    if (match := _LEADING_CLOCK.match(text)) and (match[3] or match.end() == len(text)):
        return _time_of_day(*match.groups()[:4]) // 1000
    return parse_timestamp(text).nanos // 1000


def _time_of_day(*clock: str) -> int:
    nanos = _clock_nanos(*clock)
    if nanos > _DAY * 1000:
        raise ValueError("past midnight")
    return nanos


def _clock_nanos(hours: str, minutes: str, seconds: str | None, fraction: str | None) -> int:
    if int(minutes) > 59 or int(seconds or 0) > 59:
        raise ValueError("no such time")
    whole = int(hours) * 3600 + int(minutes) * 60 + int(seconds or 0)
    return whole * 10**9 + int((fraction or "")[:9].ljust(9, "0"))


def parse_interval(text: str) -> Interval:
    """
    >>> parse_interval("1.5 days 00:00:01 ago")
    Interval(months=0, days=-1, microseconds=-43201000000)
    """
    text = text.strip().lower().removeprefix("@")
    direction = -1 if text.endswith(" ago") else 1
    text = text.removesuffix(" ago").rstrip()
    total, position = Interval(0, 0, 0), 0
    while position < len(text) or not position:
        if not (match := _INTERVAL_TERM.match(text, position)):
            raise ValueError("not an interval")
        minus, hours, minutes, seconds, fraction, number, unit = match.groups()
        if hours:
            term = Interval(0, 0, _clock_nanos(hours, minutes, seconds, fraction) // 1000)
        else:
            alone = not position and match.end() == len(text)
            term = _interval_term(Fraction(number), unit or ("second" if alone else ""))
        sign = -direction if minus else direction
        total = Interval(*(have + sign * more for have, more in zip(total, term, strict=True)))
        position = match.end()
    if not is_storable(total._replace(microseconds=0)) or abs(total.microseconds) >= 2**63:
        raise ValueError("out of range")
    if not is_storable(total):
        raise NotSupportedError("An interval whose time part exceeds 292 years is not supported.")
    return total


def is_storable(interval: Interval) -> bool:
    """Whether Arrow holds it: its intervals count nanoseconds, so some 292 years of them."""
    months, days, micros = map(abs, interval)
    return max(months, days) < 2**31 and micros * 1000 < 2**63


def _interval_term(amount: Fraction, spelling: str) -> Interval:
    name = DATE_PARTS.get(spelling, "")
    if name not in INTERVAL_UNITS:
        raise ValueError("no such unit")
    months, days, micros = (amount * part for part in INTERVAL_UNITS[name])
    if name in ("month", "quarter"):
        return Interval(int(months), int(months % 1 * 30), 0)
    return Interval(int(months), int(days), int(micros + days % 1 * _DAY))


_NESTED_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|.""", re.DOTALL)


def split_nested(text: str, separator: str | None) -> list[Any]:
    """The items of `[a, b]`, or with a separator the pairs of `{a: b}`, as text or None.

    >>> split_nested("[1, 'a, b', [2, 3], NULL]", None)
    ['1', 'a, b', '[2, 3]', None]
    """
    text = text.strip()
    if text[:1] + text[-1:] != ("{}" if separator else "[]"):
        raise ValueError("not in brackets")
    items = (
        _split_outside_brackets(_NESTED_TOKEN.findall(text[1:-1]), ",")
        if text[1:-1].strip()
        else []
    )
    if not separator:
        return [_unquoted(item) for item in items]
    pairs = (_split_outside_brackets(item, separator, most=2) for item in items)
    return [(_unquoted(key), _unquoted(value)) for key, value in pairs]


def _split_outside_brackets(tokens: list[str], mark: str, most: int = -1) -> list[list[str]]:
    pieces: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token in ("[", "{", "(")) - (token in ("]", "}", ")"))
        if depth < 0 or token in ("'", '"'):
            raise ValueError("unbalanced")
        if token == mark and not depth and len(pieces) != most:
            pieces.append([])
        else:
            pieces[-1].append(token)
    if depth:
        raise ValueError("unbalanced")
    return pieces


def _unquoted(tokens: list[str]) -> str | None:
    text = "".join(tokens).strip()
    if text[:1] in ("[", "{", "("):
        return text
    if text.upper() == "NULL":
        return None
    return "".join(
        re.sub(r"\\(.)", r"\1", token[1:-1]) if len(token) > 1 else token
        for token in _NESTED_TOKEN.findall(text)
    )
