"""Variants at any depth of a column, on their way in and out of the engine."""

from __future__ import annotations

from collections.abc import Callable

import pyarrow as pa

from nunatak_sql import arrow, types
from nunatak_sql.types import Kind, SqlType


def map_variants(
    function: Callable[[pa.Array], pa.Array], values: pa.Array, type: SqlType
) -> pa.Array:
    """The column with the function applied to its variants. Fixed lengths are forgotten."""
    if not type.holds_variant or pa.types.is_null(values.type):
        return values
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if type == types.VARIANT:
        return function(values)
    mask = values.is_null() if values.null_count else None
    if type.kind is Kind.STRUCT:
        pairs = zip(values.flatten(), type.children, strict=True)
        fields = [map_variants(function, *pair) for pair in pairs]
        return pa.StructArray.from_arrays(fields, values.type.names, mask=mask)
    offsets, items = arrow.list_parts(values)
    child = type.element
    if type.kind is Kind.MAP:
        child = types.struct_of(("key", type.children[0]), ("value", type.children[1]))
    return pa.ListArray.from_arrays(offsets, map_variants(function, items, child), mask=mask)


def as_result(values: pa.Array, type: SqlType, target: pa.DataType) -> pa.Array:
    """The column as the user gets it, with JSON for its variants."""
    return arrow.conform(map_variants(_to_json, values, type), target)


def from_outside(texts: pa.Array) -> pa.Array:
    """Variants from the JSON that a user gives for them."""
    from nunatak.variants.documents import from_json

    return from_json(texts)


def _to_json(variants: pa.Array) -> pa.Array:
    if variants.null_count == len(variants):
        return pa.nulls(len(variants), pa.string())
    from nunatak.variants.documents import to_json  # which imports Numba

    return to_json(variants)
