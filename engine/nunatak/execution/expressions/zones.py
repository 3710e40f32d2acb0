"""Between instants and the time that a zone's clocks show."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from nunatak.execution.expressions.fragments import Context, arrow_cast, python
from nunatak.execution.expressions.intervals import Integers, integers, nulls_of
from nunatak_sql import types
from nunatak_sql.functions.time_zones import utc_offset
from nunatak_sql.plan.expressions import Expr

_DAY = 86_400
_LOCAL = {types.TIMESTAMPTZ: types.TIMESTAMP, types.TIMESTAMPTZ_NS: types.TIMESTAMP_NS}
_ZONED = {local: zoned for zoned, local in _LOCAL.items()}


def is_zoned(type: types.SqlType) -> bool:
    return type in _LOCAL


def local_type(type: types.SqlType) -> types.SqlType:
    return _LOCAL.get(type, type)


def local(context: Context, expr: Expr) -> Expr:
    """An instant on the session's clocks. Any other value is left as it is."""
    return to_local(expr, context.time_zone) if is_zoned(expr.type) else expr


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
    counts = integers(array)
    seconds = counts // per_second
    offsets = offsets_at(seconds, zone) if to_clock else -clock_offsets(seconds, zone)
    return pa.array(counts + offsets * per_second, mask=nulls_of(array))


def offsets_at(seconds: Integers, zone: str) -> Integers:
    """The zone's offset at each instant. Only days on which it changes are looked at closely."""
    days, day_of = np.unique(seconds // _DAY, return_inverse=True)
    at_start = _look_up(days * _DAY, zone)
    offsets: Integers = at_start[day_of]
    changing = (at_start != _look_up((days + 1) * _DAY, zone))[day_of]
    instants, instant_of = np.unique(seconds[changing], return_inverse=True)
    offsets[changing] = _look_up(instants, zone)[instant_of]
    return offsets


def clock_offsets(seconds: Integers, zone: str) -> Integers:
    """As `time_zones.clock_offset`, for many clock times."""
    before, after = offsets_at(seconds - _DAY, zone), offsets_at(seconds + _DAY, zone)
    return np.where(offsets_at(seconds - after, zone) == after, after, before)


def _look_up(seconds: Integers, zone: str) -> Integers:
    return np.array([utc_offset(second, zone) for second in seconds.tolist()], np.int64)
