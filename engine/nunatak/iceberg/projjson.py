"""Reference systems without a code: a type says `projjson:KEY`, and that property has the text."""

from collections.abc import Mapping
from dataclasses import replace

from nunatak.extras import require
from nunatak.iceberg.schema import Schema
from nunatak.iceberg.types import Field, ListType, MapType, Primitive, StructType
from nunatak_sql.crs import is_projected, spelt
from nunatak_sql.errors import BindError

_PREFIX = "projjson:"


def spatial_type(name: str, crs: str | None, edges: str | None) -> Primitive:
    if name == "geography" and is_projected(crs):
        raise BindError("A GEOGRAPHY column cannot have a projected system. Use GEOMETRY.")
    if crs and not crs.startswith("{") and any(mark in crs for mark in "(),'\"="):
        crs = spelt(_as_projjson(crs))
    if not crs or not crs.startswith("{"):
        return Primitive(name, crs=crs or None, edges=edges)
    import hashlib

    key = f"nunatak.crs.{hashlib.sha256(crs.encode()).hexdigest()[:16]}"
    return Primitive(name, crs=_PREFIX + key, edges=edges, projjson=crs)


def _as_projjson(definition: str) -> str:
    """For WKT or a PROJ string, whose punctuation other engines cannot parse inside a type."""
    pyproj = require("pyproj", "spatial")
    try:
        return str(pyproj.CRS(definition).to_json())
    except pyproj.exceptions.CRSError as error:
        raise BindError(f"{definition[:80]!r} is not a reference system.") from error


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
        if isinstance(type, StructType):
            return replace(field, type=replace(type, fields=parts))
        return replace(field, type=MapType(*parts))

    fields = tuple(map(resolved, schema.fields))
    return schema if fields == schema.fields else replace(schema, fields=fields)
