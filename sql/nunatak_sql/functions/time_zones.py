"""Offsets of IANA time zones."""

from __future__ import annotations

import datetime as dt
import re
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from nunatak_sql.errors import DataError, suggestion

_DAY = 86_400
_CYCLE = 146_097 * _DAY  # 400 years, after which the calendar repeats
_EARLIEST, _LATEST = -700_000 * _DAY, 2_900_000 * _DAY  # within what `datetime` holds
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_WHOLE_HOURS = re.compile(r"UTC([-+]\d\d?)(?::?00)?", re.ASCII)
# Beside IANA's names, DuckDB knows these.
_SHORT_NAMES = {
    "AST": "America/Anchorage",
    "BST": "Asia/Dhaka",
    "CAT": "Africa/Maputo",
    "CST": "America/Chicago",
    "EAT": "Africa/Nairobi",
    "IST": "Asia/Kolkata",
    "JST": "Asia/Tokyo",
    "NST": "Pacific/Auckland",
    "PST": "America/Los_Angeles",
}


@lru_cache(maxsize=1024)
def find_zone(name: str) -> ZoneInfo:
    """The zone of this name, in any case."""
    if fixed := _WHOLE_HOURS.fullmatch(name):
        name = f"Etc/GMT{-int(fixed[1]):+}"  # these names have the opposite sign
    try:
        return ZoneInfo(_SHORT_NAMES.get(name.upper(), name))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        known = {zone.lower(): zone for zone in available_timezones()}
    if name.lower() not in known:
        raise DataError(f'There is no time zone "{name}".{suggestion(name, known.values())}')
    return ZoneInfo(known[name.lower()])


def utc_offset(second: int, zone: str) -> int:
    """Seconds by which the zone's clocks are ahead, at an instant."""
    if zone == "UTC":
        return 0
    if second > _LATEST:
        second = _LATEST - (_LATEST - second) % _CYCLE
    moment = _EPOCH + dt.timedelta(seconds=max(second, _EARLIEST))
    return int((moment.astimezone(find_zone(zone)).utcoffset() or dt.timedelta()).total_seconds())


def clock_offset(second: int, zone: str) -> int:
    """The offset when the clocks show this time.

    A time that they show twice is the later one, and one that they skip has the earlier offset.
    """
    after = utc_offset(second + _DAY, zone)
    return after if utc_offset(second - after, zone) == after else utc_offset(second - _DAY, zone)
