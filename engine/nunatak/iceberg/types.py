"""Iceberg's types, and their JSON form."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import field
from typing import Any

from nunatak_sql.errors import NotSupportedError
from nunatak_sql.records import record
from nunatak_sql.types import MAX_PRECISION

Json = Mapping[str, Any]


@record(slots=True)
class Primitive:
    """A type without fields. `name` is the specification's, without parameters."""

    name: str
    precision: int = 0
    scale: int = 0
    length: int = 0  # of a fixed
    crs: str | None = None  # None is OGC:CRS84
    edges: str | None = None  # None is spherical
    projjson: str | None = None  # the table property that `crs` refers to

    @property
    def fields(self) -> tuple[Field, ...]:
        return ()

    def __str__(self) -> str:
        if self.name == "decimal":
            return f"decimal({self.precision}, {self.scale})"
        if self.name == "fixed":
            return f"fixed[{self.length}]"
        if self.edges:
            return f"{self.name}({self.crs or _DEFAULT_CRS}, {self.edges})"
        return f"{self.name}({self.crs})" if self.crs else self.name


@record(slots=True)
class Field:
    """A struct's field, a list's element, or a map's key or value. Defaults are in JSON form."""

    id: int
    name: str
    type: IcebergType
    required: bool = False
    doc: str | None = None
    initial_default: Any = field(default=None, hash=False)
    write_default: Any = field(default=None, hash=False)


@record(slots=True)
class StructType:
    fields: tuple[Field, ...]
    is_file: bool = False  # the File type, whose fields are implied: see `file_type`

    @property
    def name(self) -> str:
        return "file" if self.is_file else "struct"


@record(slots=True)
class ListType:
    element: Field
    length: int = 0  # of a vector. It is not in the JSON: see `iceberg.vectors`
    name = "list"

    @property
    def fields(self) -> tuple[Field, ...]:
        return (self.element,)


@record(slots=True)
class MapType:
    key: Field
    value: Field
    name = "map"

    @property
    def fields(self) -> tuple[Field, ...]:
        return (self.key, self.value)


IcebergType = Primitive | StructType | ListType | MapType

BOOLEAN = Primitive("boolean")
INT = Primitive("int")
LONG = Primitive("long")
FLOAT = Primitive("float")
DOUBLE = Primitive("double")
DATE = Primitive("date")
TIME = Primitive("time")
TIMESTAMP = Primitive("timestamp")
TIMESTAMPTZ = Primitive("timestamptz")
TIMESTAMP_NS = Primitive("timestamp_ns")
TIMESTAMPTZ_NS = Primitive("timestamptz_ns")
STRING = Primitive("string")
UUID = Primitive("uuid")
BINARY = Primitive("binary")
UNKNOWN = Primitive("unknown")
VARIANT = Primitive("variant")
GEOMETRY = Primitive("geometry")
GEOGRAPHY = Primitive("geography")

FLOATING = frozenset({"float", "double"})
SPATIAL = frozenset({"geometry", "geography"})
TICKS_PER_DAY = {
    "date": 1,
    "timestamp": 86_400 * 10**6,
    "timestamptz": 86_400 * 10**6,
    "timestamp_ns": 86_400 * 10**9,
    "timestamptz_ns": 86_400 * 10**9,
}

_SINCE_V3 = {"timestamp_ns", "timestamptz_ns", "unknown", "variant", "geometry", "geography"}
_PLAIN = {"boolean", "int", "long", "time", "string", "uuid", "binary"}
_PLAIN |= {*FLOATING, *TICKS_PER_DAY, *_SINCE_V3}
_FILE_FIELDS = {
    "uri": STRING,
    "offset": LONG,
    "size": LONG,
    "content_type": STRING,
    "checksum": STRING,
    "inline": BINARY,
}
_DEFAULT_CRS = "OGC:CRS84"
_DEFAULT_EDGES = "spherical"
_EDGES = "spherical|vincenty|thomas|andoyer|karney"


def decimal(precision: int, scale: int) -> Primitive:
    return Primitive("decimal", precision, scale)


def fixed(length: int) -> Primitive:
    return Primitive("fixed", length=length)


def file_type(field_id: int) -> StructType:
    """The type of the field with this id. Its own fields take the next six."""
    parts = enumerate(_FILE_FIELDS.items(), field_id + 1)
    return StructType(tuple(Field(id, name, type) for id, (name, type) in parts), is_file=True)


def least_format_version(type: IcebergType) -> int:
    """The first format version that has the type and everything inside it."""
    has_default = any(
        f.initial_default is not None or f.write_default is not None for f in type.fields
    )
    own = 4 if type.name == "file" else 3 if type.name in _SINCE_V3 or has_default else 1
    return max([own, *(least_format_version(f.type) for f in type.fields)])


def type_from_json(json: str | Json) -> IcebergType:
    if isinstance(json, str):
        return _parse_primitive(json.strip())
    match json["type"]:
        case "struct":
            return StructType(tuple(_field_from_json(f) for f in json["fields"]))
        case "list":
            return ListType(_part_from_json(json, "element", json["element-required"]))
        case "map":
            value = _part_from_json(json, "value", json["value-required"])
            return MapType(_part_from_json(json, "key", True), value)
    raise NotSupportedError(f"The Iceberg type {json['type']} is not supported.")


def type_to_json(type: IcebergType) -> Any:
    if isinstance(type, Primitive):
        return str(type)
    if isinstance(type, StructType):
        if type.is_file:
            return type.name
        return {"type": "struct", "fields": [_field_to_json(f) for f in type.fields]}
    json: dict[str, Any] = {"type": type.name}
    roles = ("element",) if isinstance(type, ListType) else ("key", "value")
    for role, part in zip(roles, type.fields, strict=True):
        json |= {f"{role}-id": part.id, role: type_to_json(part.type)}
        if role != "key":
            json[f"{role}-required"] = part.required
    return json


def expect(json: Json, key: str, kind: type, default: Any = ...) -> Any:
    """`json[key]`, which must be of that kind. With a default, it may be absent or null."""
    value = json[key] if default is ... else json.get(key)
    if value is None and default is not ...:
        return default
    if not isinstance(value, kind) or (isinstance(value, int) and value.bit_length() > 64):
        raise ValueError(f"'{key}' cannot be {value!r:.60}")
    return value


def _parse_primitive(text: str) -> Primitive:
    if text.lower() in _PLAIN:
        return Primitive(text.lower())
    if found := re.fullmatch(r"(?i)decimal\s*\(\s*(\d+)\s*,\s*(\d+)\s*\)", text):
        precision, scale = int(found[1]), int(found[2])
        if 0 < precision <= MAX_PRECISION and scale <= precision:
            return decimal(precision, scale)
    if found := re.fullmatch(r"(?i)fixed\s*\[\s*(\d{1,9})\s*\]", text):
        return fixed(int(found[1]))
    # PyIceberg puts the parameters in quotes; the specification and Java do not.
    algorithm = rf"""(?:,\s*['"]?({_EDGES})['"]?\s*)?"""
    if found := re.fullmatch(rf"(?is)(geometry|geography)\s*\((.*?){algorithm}\)", text):
        crs, edges = found[2].strip().strip("'\""), (found[3] or _DEFAULT_EDGES).lower()
        return Primitive(
            found[1].lower(),
            crs=None if crs.upper() in ("", _DEFAULT_CRS) else crs,
            edges=None if edges == _DEFAULT_EDGES else edges,
        )
    raise NotSupportedError(f"The Iceberg type {text} is not supported.")


def _field_from_json(json: Json) -> Field:
    return Field(
        expect(json, "id", int),
        expect(json, "name", str),
        _type_of(expect(json, "id", int), json["type"]),
        expect(json, "required", bool),
        json.get("doc"),
        json.get("initial-default"),
        json.get("write-default"),
    )


def _part_from_json(json: Json, role: str, required: Any) -> Field:
    id = expect(json, f"{role}-id", int)
    return Field(id, role, _type_of(id, json[role]), bool(required))


def _type_of(field_id: int, json: str | Json) -> IcebergType:
    return file_type(field_id) if json == "file" else type_from_json(json)


def _field_to_json(field: Field) -> Json:
    json = {
        "id": field.id,
        "name": field.name,
        "required": field.required,
        "type": type_to_json(field.type),
        "doc": field.doc,
        "initial-default": field.initial_default,
        "write-default": field.write_default,
    }
    return {key: value for key, value in json.items() if value is not None}
