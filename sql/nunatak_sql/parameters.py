"""Python, NumPy and Arrow values as constants."""

from __future__ import annotations

import datetime as dt
import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa

from nunatak_sql import arrow, crs, types
from nunatak_sql.errors import DataError, LimitExceededError, ProgrammingError
from nunatak_sql.functions.coercion import cast, common_type
from nunatak_sql.functions.constants import decimal_literal, integer_literal
from nunatak_sql.plan.expressions import Interval, Literal
from nunatak_sql.types import SqlType

MAX_DEPTH = 64
_VECTOR_ELEMENTS = {"f4": types.FLOAT, "f8": types.DOUBLE, "i4": types.INTEGER, "i8": types.BIGINT}
_EPOCH = dt.datetime(1970, 1, 1)
_MICROSECOND = dt.timedelta(microseconds=1)
_FINER_THAN_INTERVAL = "A duration has nanoseconds, and an INTERVAL holds microseconds. Round it."


def parameter_literal(value: Any) -> Literal:
    """A parameter as a constant. Text and integers adapt to their context, as in the SQL text.

    >>> parameter_literal([1, 2.5]).type
    DOUBLE[]
    """
    return _literal(value, 0)


def variant_literal(value: Any) -> Literal:
    """A parameter that is cast to VARIANT, whose lists need not be of one type."""
    from nunatak_sql.functions.variant_casts import tree_of
    from nunatak_sql.functions.variant_values import encode

    def tree(part: Any, depth: int) -> Any:
        _check_depth(depth)
        if isinstance(part, Mapping) and all(isinstance(key, str) for key in part):
            return {_text_literal(key).value: tree(item, depth + 1) for key, item in part.items()}
        if isinstance(part, list | tuple):
            return [tree(item, depth + 1) for item in part]
        literal = _literal(part, depth)
        return tree_of(literal.value, literal.type)

    if not isinstance(value, Mapping | list | tuple):
        return parameter_literal(value)
    return Literal(encode(tree(value, 0)), types.VARIANT)


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise LimitExceededError(f"A parameter is nested more than {MAX_DEPTH} deep.")


def _literal(value: Any, depth: int) -> Literal:
    _check_depth(depth)
    if value is None or type(value).__name__ in ("NaTType", "NAType"):
        return Literal(None, types.NULL)
    if type(value).__module__.partition(".")[0] == "numpy":
        return _numpy_literal(value, depth)
    if (shapely := sys.modules.get("shapely")) and isinstance(value, shapely.Geometry):
        system = crs.spelt(int(shapely.get_srid(value)))
        return Literal(
            shapely.to_wkb(value, flavor="iso"), SqlType(types.Kind.GEOMETRY, crs=system)
        )
    if _is_column(value):
        return _column_literal(value, depth)
    match value:
        case bool():
            return Literal(value, types.BOOLEAN)
        case int():
            return integer_literal(int(value))
        case float():
            return Literal(float(value), types.DOUBLE)
        case Decimal():
            return decimal_literal(value)
        case str():
            return _text_literal(value)
        case bytes() | bytearray() | memoryview():
            return Literal(bytes(value), types.BLOB)
        case UUID():
            return Literal(value.bytes, types.UUID)
        case dt.date() | dt.time() | dt.timedelta():
            return _temporal_literal(value)
        case pa.Scalar():
            if pa.types.is_duration(value.type):
                _check_durations(pa.repeat(value, 1))
            return arrow.to_literal(value)
        case pa.Array() | pa.ChunkedArray():
            _check_durations(value)
            element = arrow.sql_type(value.type)
            return Literal(tuple(arrow.to_values(value, element)), types.list_of(element))
        case Mapping():
            return _mapping_literal(value, depth)
        case list() | tuple() if set(map(type, value)) == {float}:
            return Literal(tuple(value), types.list_of(types.DOUBLE))
        case list() | tuple():
            items, element = _unified(value, depth)
            return Literal(items, types.list_of(element))
    raise ProgrammingError(f"A parameter of type {type(value).__name__} has no SQL type.")


def _check_durations(values: pa.Array) -> None:
    is_fine = values.type == pa.duration("ns")
    if is_fine and any(n % 1000 for n in values.cast(pa.int64()).drop_null().to_pylist()):
        raise DataError(_FINER_THAN_INTERVAL)


def _is_column(value: Any) -> bool:
    """A Series, an Index or an array of pandas or Polars."""
    is_theirs = type(value).__module__.partition(".")[0] in ("pandas", "polars")
    return is_theirs and hasattr(value, "dtype") and len(getattr(value, "shape", ())) == 1


def _column_literal(column: Any, depth: int) -> Literal:
    if hasattr(column, "isna"):  # pandas, where NaN means a missing value
        pairs = zip(column, column.isna(), strict=True)
        return _literal([None if is_missing else item for item, is_missing in pairs], depth)
    # Polars' own Python values lack nanoseconds.
    return _literal(column.to_arrow() if column.dtype.is_temporal() else column.to_list(), depth)


def _text_literal(value: str) -> Literal:
    try:
        return Literal(value.encode().decode(), types.VARCHAR, untyped=True)
    except UnicodeEncodeError as error:
        raise DataError(f"A text parameter is not valid Unicode: {error.reason}.") from None


def _temporal_literal(value: dt.date | dt.time | dt.timedelta) -> Literal:
    match value:
        case dt.datetime():
            offset = value.utcoffset()
            since = dt.datetime.combine(value.date(), value.time()) - _EPOCH
            micros = (since - (offset or dt.timedelta())) // _MICROSECOND
            if nanos := getattr(value, "nanosecond", 0):
                type = types.TIMESTAMP_NS if offset is None else types.TIMESTAMPTZ_NS
                return Literal(micros * 1000 + nanos, type)
            return Literal(micros, types.TIMESTAMP if offset is None else types.TIMESTAMPTZ)
        case dt.date():
            return Literal((value - _EPOCH.date()).days, types.DATE)
        case dt.time():
            if value.tzinfo is not None:
                raise ProgrammingError("A time of day with a time zone has no SQL type.")
            return Literal(
                (dt.datetime.combine(_EPOCH, value) - _EPOCH) // _MICROSECOND, types.TIME
            )
    if getattr(value, "nanoseconds", 0):
        raise DataError(_FINER_THAN_INTERVAL)
    micros = value.seconds * 10**6 + value.microseconds
    return Literal(Interval(0, value.days, micros), types.INTERVAL)


def _numpy_literal(value: Any, depth: int) -> Literal:
    if value.ndim > 1 or value.dtype.kind in "OUS":
        return _literal(list(value) if value.ndim else value.item(), depth + 1)
    if value.ndim and (element := _VECTOR_ELEMENTS.get(value.dtype.str[1:])):
        return Literal(tuple(value.tolist()), types.list_of(element))
    try:
        array = pa.array(value.reshape(-1))
    except pa.ArrowException:
        raise ProgrammingError(
            f"A parameter of NumPy type {value.dtype} has no SQL type."
        ) from None
    return _literal(array if value.ndim else array[0], depth)


def _mapping_literal(value: Mapping[Any, Any], depth: int) -> Literal:
    if value and all(isinstance(key, str) for key in value):
        fields = {name: _literal(item, depth + 1) for name, item in value.items()}
        type = types.struct_of(*((name, field.type) for name, field in fields.items()))
        return Literal(tuple(field.value for field in fields.values()), type)
    keys, key_type = _unified(list(value), depth)
    items, item_type = _unified(list(value.values()), depth)
    return Literal(tuple(zip(keys, items, strict=True)), types.map_of(key_type, item_type))


def _unified(values: Sequence[Any], depth: int) -> tuple[tuple[Any, ...], SqlType]:
    literals = [_literal(value, depth + 1) for value in values]
    type = common_type([literal.type for literal in literals], "a list parameter")
    converted = []
    for literal in literals:
        item = cast(literal, type)
        if not isinstance(item, Literal):
            raise ProgrammingError(f"A list parameter mixes {literal.type} and {type}.")
        converted.append(item.value)
    return tuple(converted), type
