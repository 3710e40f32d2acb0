"""Values as text, spelt as DuckDB casts them."""

from __future__ import annotations

import datetime as dt
import math
import re
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any
from uuid import UUID

from nunatak_sql.errors import NotSupportedError
from nunatak_sql.functions import json_values
from nunatak_sql.functions.coercion import is_unnamed
from nunatak_sql.functions.constants import MICROS_PER_DAY
from nunatak_sql.functions.time_zones import utc_offset
from nunatak_sql.plan.expressions import Interval
from nunatak_sql.types import Kind, SqlType

NEEDS_QUOTES = re.compile(r"""^$|^\s|\s$|^null$|["'(),:=\[\]{}]""", re.ASCII | re.IGNORECASE)


def to_text(value: Any, type: SqlType, zone: str = "UTC") -> str:
    """A value that is not NULL, spelt as in a Literal."""
    if type.is_nested:
        return _nested_text(value, type, zone)
    if type.is_timestamp:
        return _timestamp_text(value, type, zone)
    match type.kind:
        case Kind.BOOLEAN:
            return "true" if value else "false"
        case Kind.FLOAT | Kind.DOUBLE:
            return _float_text(value, type)
        case Kind.DECIMAL:
            text = f"{value:.{type.scale}f}"
            return text.replace("0.", ".", 1) if type.scale == type.precision else text
        case Kind.BLOB:
            return "".join(map(_byte_text, value))
        case Kind.VARIANT:
            from nunatak_sql.functions.variant_casts import variant_text

            return variant_text(value)
        case Kind.UUID:
            return str(UUID(bytes=value))
        case Kind.DATE:
            return _date_text(value)
        case Kind.TIME:
            return _clock_text(value * 1000)
        case Kind.INTERVAL:
            return _interval_text(value)
        case Kind.GEOMETRY | Kind.GEOGRAPHY:
            raise NotSupportedError(f"{type} is not supported here. Use ST_AsText or ST_AsGeoJSON.")
    return str(value)


def _byte_text(byte: int) -> str:
    return chr(byte) if 32 <= byte <= 126 and chr(byte) not in "\\'\"" else f"\\x{byte:02X}"


def _float_text(value: float, type: SqlType) -> str:
    if math.isnan(value):
        return "-nan" if math.copysign(1, value) < 0 else "nan"
    if type.kind is Kind.FLOAT and value and math.isfinite(value):
        value = math.copysign(_shortest_float(abs(value)), value)
    return repr(value)


def _shortest_float(value: float) -> float:
    """The fewest digits that tell a FLOAT from its neighbours.

    Where those are a tie, or halfway to a neighbour, DuckDB gives all the digits instead.
    """
    fraction, exponent = math.frexp(value)
    reach = math.ldexp(1, max(exponent, -125) - 25)
    low, high = Decimal(value - reach / (2 if fraction == 0.5 else 1)), Decimal(value + reach)
    exact = Decimal(value)
    for digits in range(1, 10):
        ends = {Context(digits, mode).plus(exact) for mode in (ROUND_FLOOR, ROUND_CEILING)}
        near = sorted((abs(end - exact), end) for end in ends if low <= end <= high)
        if near:
            is_tie = len(near) == 2 and near[0][0] == near[1][0]
            return value if is_tie or near[0][1] in (low, high) else float(near[0][1])
    return value


def civil_from_days(days: int) -> tuple[int, int, int]:
    """Year, month and day, for any year."""
    cycles, rest = divmod(days, 146_097)
    date = dt.date(1970, 1, 1) + dt.timedelta(rest)
    return date.year + 400 * cycles, date.month, date.day


def _date_text(days: int) -> str:
    year, month, day = civil_from_days(days)
    if year < 1:
        return f"{1 - year:04}-{month:02}-{day:02} (BC)"
    return f"{year:04}-{month:02}-{day:02}"


def _clock_text(nanos: int) -> str:
    seconds, fraction = divmod(nanos, 10**9)
    whole = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{whole}.{fraction:09}".rstrip("0") if fraction else whole


def _timestamp_text(count: int, type: SqlType, zone: str) -> str:
    nanos = count if type.kind in (Kind.TIMESTAMP_NS, Kind.TIMESTAMPTZ_NS) else count * 1000
    suffix = ""
    if type.kind in (Kind.TIMESTAMPTZ, Kind.TIMESTAMPTZ_NS):
        offset = utc_offset(nanos // 10**9, zone)
        nanos += offset * 10**9
        hours, minutes = divmod(abs(offset) // 60, 60)
        suffix = f"{'-' if offset < 0 else '+'}{hours:02}" + (f":{minutes:02}" if minutes else "")
    days, rest = divmod(nanos, MICROS_PER_DAY * 1000)
    return f"{_date_text(days)} {_clock_text(rest)}{suffix}"


def _interval_text(interval: Interval) -> str:
    years = int(interval.months / 12)
    counts = {"year": years, "month": interval.months - 12 * years, "day": interval.days}
    parts = [f"{n} {unit}{'' if abs(n) == 1 else 's'}" for unit, n in counts.items() if n]
    if interval.microseconds or not parts:
        sign = "-" if interval.microseconds < 0 else ""
        parts.append(sign + _clock_text(abs(interval.microseconds) * 1000))
    return " ".join(parts)


def _nested_text(value: Any, type: SqlType, zone: str) -> str:
    def items(values: Iterable[Any], item_types: Iterable[SqlType]) -> list[str]:
        return [_item_text(v, t, zone) for v, t in zip(values, item_types, strict=True)]

    if type.is_list:
        return f"[{', '.join(items(value, [type.element] * len(value)))}]"
    if type.kind is Kind.MAP:
        return "{" + ", ".join("=".join(items(pair, type.children)) for pair in value) + "}"
    fields = items(value, type.children)
    if is_unnamed(type):
        return f"({', '.join(fields)})"
    pairs = zip(type.names, fields, strict=True)
    return "{" + ", ".join(f"{quoted(name)}: {field}" for name, field in pairs) + "}"


def _item_text(value: Any, type: SqlType, zone: str) -> str:
    if value is None:
        return "NULL"
    text = to_text(value, type, zone)
    is_bare = type.is_nested or type.kind in (Kind.JSON, Kind.VARIANT)
    return quoted(text) if not is_bare and NEEDS_QUOTES.search(text) else text


def quoted(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def to_json(value: Any, type: SqlType, zone: str = "UTC") -> str:
    if value is None:
        return "null"
    if type.is_list:
        return f"[{','.join(to_json(item, type.element, zone) for item in value)}]"
    if type.kind is Kind.MAP:
        key_type, item_type = type.children
        return json_values.write_object(
            (to_text(k, key_type, zone), to_json(v, item_type, zone)) for k, v in value
        )
    if type.kind is Kind.STRUCT:
        names = [""] * len(value) if is_unnamed(type) else type.names
        fields = zip(names, value, type.children, strict=True)
        return json_values.write_object((name, to_json(v, t, zone)) for name, v, t in fields)
    if type.is_floating or (type.kind is Kind.DECIMAL and type.precision <= 15):
        return json_values.write(float(value))
    if type.kind is Kind.VARIANT:
        from nunatak_sql.functions.variant_casts import variant_json

        return variant_json(value)
    if type.kind is Kind.JSON:
        return json_values.write(json_values.read(value))
    text = to_text(value, type, zone)
    return text if type.is_numeric or type.kind is Kind.BOOLEAN else json_values.write(text)
