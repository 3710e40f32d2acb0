"""A result's columns as Python's own values, for the rows of a cursor."""

import datetime
from typing import Any

import pyarrow as pa

from nunatak_sql.errors import DataError
from nunatak_sql.types import Kind, SqlType


def to_python(column: pa.Array, type: SqlType, name: str) -> list[Any]:
    try:
        values: list[Any] = column.to_pylist()
        return [_native(value, type) for value in values] if _has_stand_in(type) else values
    except (ValueError, OverflowError, pa.ArrowException) as error:
        raise DataError(
            f'Column "{name}" holds a {type} that Python cannot represent ({error}). '
            "Cast it to VARCHAR, or read the result as Arrow."
        ) from error


def _has_stand_in(type: SqlType) -> bool:
    return type.kind in (Kind.HUGEINT, Kind.INTERVAL) or any(map(_has_stand_in, type.children))


def _native(value: Any, type: SqlType) -> Any:
    """Python's own integers and durations, where Arrow gives decimals and tuples."""
    if value is None or not _has_stand_in(type):
        return value
    match type.kind:
        case Kind.HUGEINT:
            return int(value)
        case Kind.INTERVAL:  # a month counts as 30 days, as in DuckDB
            days = value.months * 30 + value.days
            if value.nanoseconds % 1000:  # as for timestamps: pandas' class, or else an error
                return pa.scalar(days * 86_400 * 10**9 + value.nanoseconds, "duration[ns]").as_py()
            return datetime.timedelta(days, microseconds=value.nanoseconds // 1000)
        case Kind.STRUCT:
            return dict(zip(value, map(_native, value.values(), type.children), strict=True))
        case Kind.MAP:
            return [tuple(map(_native, entry, type.children)) for entry in value]
    return [_native(item, type.children[0]) for item in value]
