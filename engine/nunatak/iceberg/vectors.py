"""Vectors: lists of required numbers, whose length a table property holds.

Iceberg has no such type, and catalogs drop what they do not know from a schema. The property is
named by the list's field id, so it outlives a rename by any engine.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from nunatak.iceberg.schema import Schema
from nunatak.iceberg.types import FLOATING, Field, ListType, MapType, Primitive

LENGTH_PREFIX = "nunatak.vector-length."
_ELEMENTS = ("float", "double", "int", "long")
_MAX_DIGITS = 9


def length_properties(schema: Schema) -> dict[str, str]:
    return {
        f"{LENGTH_PREFIX}{id}": str(type.length)
        for id, path in schema.paths.items()
        if isinstance(type := path[-1].type, ListType) and type.length
    }


def embedding_ids(schema: Schema) -> set[int]:
    """The ids of the elements of vectors of floats, whose values neither repeat nor compress."""
    types = (path[-1].type for path in schema.paths.values())
    vectors = (type for type in types if isinstance(type, ListType) and type.length)
    return {type.element.id for type in vectors if type.element.type.name in FLOATING}


def with_lengths(schema: Schema, properties: Mapping[str, str]) -> Schema:
    """The schema with the lengths that the properties give, and no others.

    A list that allows null elements is no vector, whatever it was in another schema.
    """

    def length_of(field: Field) -> int:
        element = field.type.fields[0]
        text = str(properties.get(f"{LENGTH_PREFIX}{field.id}"))
        is_number = text.isascii() and text.isdigit() and len(text) <= _MAX_DIGITS
        return int(text) if is_number and element.required and element.type.name in _ELEMENTS else 0

    return replace(schema, fields=_with_lengths(schema.fields, length_of))


def _with_lengths(fields: Sequence[Field], length_of: Callable[[Field], int]) -> tuple[Field, ...]:
    result = []
    for field in fields:
        if not isinstance(type := field.type, Primitive):
            parts = _with_lengths(type.fields, length_of)
            if isinstance(type, ListType):
                type = ListType(parts[0], length_of(field))
            else:
                type = MapType(*parts) if isinstance(type, MapType) else replace(type, fields=parts)
        result.append(replace(field, type=type))
    return tuple(result)


def shape_fault(lists: pa.Array, length: int) -> str | None:
    """What keeps a list that is not NULL from being a vector of this length, if anything does."""
    lengths = lists.value_lengths().fill_null(length).to_numpy()
    for found in lengths[lengths != length][:1]:
        return f"a vector of {found} element{'s' * int(found != 1)}, not {length}"
    return "a vector with a NULL element" if lists.flatten().null_count else None


def value_fault(elements: pa.Array) -> str | None:
    """As `shape_fault`, for the elements themselves, none of which is NULL."""
    if pa.types.is_floating(elements.type) and not np.isfinite(elements.to_numpy()).all():
        return "a vector with NaN or an infinite element"
    return None
