"""The proleptic Gregorian calendar over NumPy arrays of days or microseconds since 1970."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nunatak.execution.expressions.intervals import Integers
from nunatak_sql.errors import DataError
from nunatak_sql.functions.constants import MICROS_PER_DAY

SECOND = 10**6
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = MICROS_PER_DAY
CYCLE_DAYS = 146_097  # 400 years, after which dates and weekdays repeat
FIRST_DAY_AD = -719_162
LAST_DAY_OF_9999 = 2_932_896

_LAST_TIMESTAMP_DAY = (2**63 - 1) // DAY
_MARCH_OF_YEAR_0 = -719_468  # Counting years from March puts the leap day last.


class Civil(NamedTuple):
    year: Integers
    month: Integers
    day: Integers


def civil(days: Integers) -> Civil:
    centuries, rest = np.divmod(4 * (days - _MARCH_OF_YEAR_0) + 3, CYCLE_DAYS)
    years, rest = np.divmod(rest | 3, 1461)
    months, rest = np.divmod(5 * (rest // 4) + 2, 153)
    next_year = months >= 10
    return Civil(centuries * 100 + years + next_year, months + 3 - 12 * next_year, rest // 5 + 1)


def month_number(days: Integers) -> Integers:
    """Months since January of the year 0."""
    date = civil(days)
    return date.year * 12 + date.month - 1


def month_start(months: Any) -> Integers:
    """The first day of each `month_number`."""
    year, month = np.divmod(months - 2, 12)
    leap_days = year // 4 - year // 100 + year // 400
    return np.asarray(year * 365 + leap_days + (153 * month + 2) // 5 + _MARCH_OF_YEAR_0)


def month_length(months: Integers) -> Integers:
    return month_start(months + 1) - month_start(months)


def weekday(days: Integers) -> Integers:
    """From 0 for Monday."""
    return (days + 3) % 7


def iso_year(days: Integers) -> Integers:
    return civil(days - weekday(days) + 3).year


def iso_year_start(year: Integers) -> Integers:
    fourth = month_start(year * 12) + 3
    return fourth - weekday(fourth)


def require(holds: Any, message: str) -> None:
    if not np.all(holds):
        raise DataError(message)


def add(micros: Any, more: Any) -> Integers:
    total: Integers = np.add(micros, more)
    wrapped = ((micros ^ total) & (more ^ total)) < 0
    require(~wrapped & (total < 2**63 - 1) & (total > 1 - 2**63), "A timestamp is out of range.")
    return total


def subtract(micros: Any, less: Any) -> Integers:
    difference: Integers = np.subtract(micros, less)
    require((micros ^ less) & (micros ^ difference) >= 0, "Two timestamps are too far apart.")
    return difference


def timestamp(days: Integers, micros: Any = 0) -> Integers:
    require(np.abs(days) <= _LAST_TIMESTAMP_DAY, "A timestamp is out of range.")
    return add(days * DAY, micros)


def move(micros: Integers, months: Any, days: Any) -> Integers:
    """Months later, on the month's last day if it is too short, and then days later."""
    date, time = np.divmod(micros, DAY)
    if np.any(months):
        year, month, day = civil(date)
        target = year * 12 + month - 1 + months
        date = month_start(target) + np.minimum(day, month_length(target)) - 1
    return timestamp(date + days, time)
