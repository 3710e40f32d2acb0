"""Arrow arrays to and from Python values, spelt as in a Literal."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa

from nunatak_sql import types
from nunatak_sql.arrow.arrays import conform, list_parts
from nunatak_sql.arrow.data_types import physical_type, sql_type
from nunatak_sql.plan.expressions import Interval, Literal
from nunatak_sql.types import Kind, SqlType


def to_array(values: Sequence[Any], type: SqlType) -> pa.Array:
    """An array of the physical type, from values spelt as in a Literal."""
    if type.is_nested or type.kind in (Kind.INTERVAL, Kind.HUGEINT):
        values = [_as_pyarrow_takes(value, type) for value in values]
    return pa.array(values, physical_type(type))


def _as_pyarrow_takes(value: Any, type: SqlType) -> Any:
    if value is None:
        return None
    match type.kind:
        case Kind.HUGEINT:
            return Decimal(value)
        case Kind.INTERVAL:
            return pa.MonthDayNano([value.months, value.days, value.microseconds * 1000])
        case Kind.LIST | Kind.ARRAY if type.element.kind not in types.VECTOR_ELEMENTS:
            return [_as_pyarrow_takes(item, type.element) for item in value]
        case Kind.STRUCT:
            return tuple(map(_as_pyarrow_takes, value, type.children))
        case Kind.MAP:
            return [tuple(map(_as_pyarrow_takes, pair, type.children)) for pair in value]
    return value


def to_values(array: pa.Array, type: SqlType) -> list[Any]:
    """The array's values, spelt as in a Literal."""
    if isinstance(array, pa.ChunkedArray):
        return [value for chunk in array.chunks for value in to_values(chunk, type)]
    array = conform(array, physical_type(type))
    if type.is_nested:
        valid = array.is_valid().to_pylist()
        return [v if ok else None for v, ok in zip(_nested_values(array, type), valid, strict=True)]
    if type.is_timestamp or type.kind in (Kind.TIME, Kind.DATE):
        array = array.view(pa.int32() if type.kind is Kind.DATE else pa.int64())
    values: list[Any] = array.to_pylist()
    if type.kind is Kind.HUGEINT:
        return [None if v is None else int(v) for v in values]
    if type.kind is Kind.INTERVAL:
        return [
            v and Interval(v.months, v.days, int(Decimal(v.nanoseconds) / 1000)) for v in values
        ]
    return values


def _nested_values(array: pa.Array, type: SqlType) -> list[Any]:
    if type.kind is Kind.STRUCT:
        return list(zip(*map(to_values, array.flatten(), type.children), strict=True))
    offsets, elements = list_parts(array)
    if type.kind is Kind.MAP:
        items = list(zip(*map(to_values, elements.flatten(), type.children), strict=True))
    else:
        items = to_values(elements, type.element)
    edges = offsets.to_pylist()
    return [tuple(items[edges[i] : edges[i + 1]]) for i in range(len(array))]


def to_literal(scalar: pa.Scalar, type: SqlType | None = None) -> Literal:
    """The scalar as a constant of `type`, by default the scalar's own."""
    type = type or sql_type(scalar.type)
    if not scalar.is_valid:
        return Literal(None, type)
    if isinstance(scalar, pa.ExtensionScalar):
        scalar = scalar.value
    return Literal(to_values(pa.repeat(scalar, 1), type)[0], type)


def by_distinct(
    function: Callable[[Any], Any], source: SqlType, target: SqlType, values: pa.Array
) -> pa.Array:
    """The slow path: a function of single values, spelt as in a Literal."""
    encoded = values.dictionary_encode()
    results = [function(value) for value in to_values(encoded.dictionary, source)]
    return to_array(results, target).take(encoded.indices)
