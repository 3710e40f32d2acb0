"""Between instants and the time that a zone's clocks show."""

from __future__ import annotations

from bisect import bisect_left
from functools import lru_cache

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.calendar import CYCLE_DAYS, add
from nunatak.execution.expressions.fragments import Context, arrow_cast, python
from nunatak.execution.expressions.intervals import Integers, integers, nulls_of
from nunatak_sql import types
from nunatak_sql.functions.time_zones import utc_offset
from nunatak_sql.plan.expressions import Expr

_DAY = 86_400
_SPAN = 1024 * _DAY  # how much of a zone's history is worked out at a time
_CYCLE = CYCLE_DAYS * _DAY
_FIRST_CHANGE = -50_000 * _DAY  # 1833: no zone changed before
_SETTLED = 50_000 * _DAY  # 2106: from then on, each follows a yearly rule
_LOCAL = {types.TIMESTAMPTZ: types.TIMESTAMP, types.TIMESTAMPTZ_NS: types.TIMESTAMP_NS}
_ZONED = {local: zoned for zoned, local in _LOCAL.items()}


def local_type(type: types.SqlType) -> types.SqlType:
    return _LOCAL.get(type, type)


def local(context: Context, expr: Expr) -> Expr:
    """An instant on the session's clocks. Any other value is left as it is."""
    return to_local(expr, context.time_zone) if expr.type.is_zoned else expr


def to_local(expr: Expr, zone: str) -> Expr:
    type = _LOCAL[expr.type]
    if zone == "UTC":
        return _relabel(expr, type)
    return python("time zone conversion", lambda a: _shift(a, zone, True), type, expr, key=zone)


def to_instant(expr: Expr, zone: str) -> Expr:
    type = _ZONED[expr.type]
    if zone == "UTC":
        return _relabel(expr, type)
    return python("time zone conversion", lambda a: _shift(a, zone, False), type, expr, key=zone)


def _relabel(expr: Expr, type: types.SqlType) -> Expr:
    return arrow_cast(arrow_cast(expr, types.BIGINT), type)


def _shift(array: pa.Array, zone: str, to_clock: bool) -> pa.Array:
    per_second = 10**9 if array.type.unit == "ns" else 10**6
    shift = clocks_at if to_clock else instants_at
    return pa.array(shift(zone, integers(array), per_second), mask=nulls_of(array))


def clocks_at(zone: str, instants: Integers, per_second: int = 10**6) -> Integers:
    if zone == "UTC":
        return instants
    return add(instants, offsets_at(instants // per_second, zone) * per_second)


def instants_at(zone: str, clocks: Integers, per_second: int = 10**6) -> Integers:
    if zone == "UTC":
        return clocks
    return add(clocks, clock_offsets(clocks // per_second, zone) * -per_second)


def offsets_at(seconds: Integers, zone: str) -> Integers:
    """The zone's offset at each instant."""
    if not len(seconds):
        return seconds
    if seconds.min() < _FIRST_CHANGE or seconds.max() > _SETTLED + _CYCLE:
        folded = np.minimum(seconds, _SETTLED + (seconds - _SETTLED) % _CYCLE)
        seconds = np.maximum(folded, _FIRST_CHANGE)
    starts, offsets = _changes(zone, int(seconds.min()) // _SPAN, int(seconds.max()) // _SPAN)
    return offsets[np.searchsorted(starts, seconds, "right") - 1]


def clock_offsets(seconds: Integers, zone: str) -> Integers:
    """As `time_zones.clock_offset`, for many clock times."""
    offsets = offsets_at(seconds + _DAY, zone)
    early = offsets_at(seconds - offsets, zone) != offsets
    offsets[early] = offsets_at(seconds[early] - _DAY, zone)
    return offsets


@lru_cache(maxsize=256)
def _changes(zone: str, first: int, last: int) -> tuple[Integers, Integers]:
    """The instants from which each offset holds, and the offsets."""
    changes = [change for span in range(first, last + 1) for change in _changes_in(zone, span)]
    starts, offsets = np.array(changes, np.int64).T.copy()
    return starts, offsets


@lru_cache(maxsize=8192)
def _changes_in(zone: str, span: int) -> list[tuple[int, int]]:
    # `zoneinfo` does not list a zone's changes, but no two of them fall within one day.
    changes = [(span * _SPAN, utc_offset(span * _SPAN, zone))]
    for start in range(span * _SPAN, (span + 1) * _SPAN, _DAY):
        if (offset := utc_offset(start + _DAY, zone)) != changes[-1][1]:
            day = range(start, start + _DAY)
            second = bisect_left(day, True, key=lambda s: utc_offset(s, zone) != changes[-1][1])
            changes.append((start + second, offset))
    return changes
