"""Reference systems without a code: a type says `projjson:KEY`, and that property has the text."""

from collections.abc import Mapping
from dataclasses import replace

from nunatak.iceberg.schema import Schema
from nunatak.iceberg.types import Field, ListType, MapType, Primitive, StructType

_PREFIX = "projjson:"


def spatial_type(name: str, crs: str | None, edges: str | None) -> Primitive:
    if not crs or not crs.startswith("{"):
        return Primitive(name, crs=crs or None, edges=edges)
    import hashlib

    key = f"nunatak.crs.{hashlib.sha256(crs.encode()).hexdigest()[:16]}"
    return Primitive(name, crs=_PREFIX + key, edges=edges, projjson=crs)


def projjson_properties(schema: Schema) -> dict[str, str]:
    return {
        type.crs[len(_PREFIX) :]: type.projjson
        for path in schema.paths.values()
        if isinstance(type := path[-1].type, Primitive) and type.crs and type.projjson
    }


def with_projjson(schema: Schema, properties: Mapping[str, str]) -> Schema:
    """The schema with the texts that its types refer to."""

    def resolved(field: Field) -> Field:
        type = field.type
        if isinstance(type, Primitive):
            if not type.crs or not type.crs.lower().startswith(_PREFIX):
                return field
            text = properties.get(type.crs[len(_PREFIX) :])
            return replace(field, type=replace(type, projjson=text and str(text).strip()))
        parts = tuple(map(resolved, type.fields))
        if all(new is old for new, old in zip(parts, type.fields, strict=True)):
            return field
        if isinstance(type, ListType):
            return replace(field, type=replace(type, element=parts[0]))
        return replace(
            field, type=StructType(parts) if isinstance(type, StructType) else MapType(*parts)
        )

    fields = tuple(map(resolved, schema.fields))
    return schema if fields == schema.fields else replace(schema, fields=fields)
