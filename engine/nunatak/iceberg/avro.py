"""Avro container files, read strictly and without logical types, and written with field ids."""

from __future__ import annotations

import io
import json
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import fastavro

from nunatak.iceberg.types import Field, IcebergType, ListType, MapType, Primitive, StructType
from nunatak_sql.errors import NotSupportedError

AvroSchema = Any

_MAGIC = b"Obj\x01"
_ENCRYPTED_MAGIC = b"AGS1"
_SYNC_SIZE = 16
_RECORDS_PER_BLOCK = 256
_HEADER = fastavro.parse_schema({"type": "map", "values": "bytes"})
_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
_AVRO_TYPES: dict[str, AvroSchema] = {
    "unknown": "null",
    "binary": "bytes",
    "date": {"type": "int", "logicalType": "date"},
    "time": {"type": "long", "logicalType": "time-micros"},
    "timestamp": {"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": False},
    "timestamptz": {"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": True},
    "timestamp_ns": {"type": "long", "logicalType": "timestamp-nanos", "adjust-to-utc": False},
    "timestamptz_ns": {"type": "long", "logicalType": "timestamp-nanos", "adjust-to-utc": True},
}


class AvroFile:
    """A whole container file. Damage raises assorted exceptions: see `faults.decoding`."""

    def __init__(self, data: bytes) -> None:
        if data.startswith(_ENCRYPTED_MAGIC):
            raise NotSupportedError("it is encrypted, and encrypted tables are not supported.")
        if not data.startswith(_MAGIC):
            raise ValueError("it does not begin as an Avro file does")
        stream = io.BytesIO(data)
        stream.seek(len(_MAGIC))
        try:
            self.header: Mapping[str, bytes] = _decode(stream, _HEADER)
        except (EOFError, IndexError) as error:
            raise ValueError("it ends inside its header") from error
        self._sync = stream.read(_SYNC_SIZE)
        if len(self._sync) != _SYNC_SIZE:
            raise ValueError("it ends inside its header")
        self._data, self._body = data, stream.tell()
        self.schema = parse_schema(self.header["avro.schema"])

    def blocks(self) -> Iterator[tuple[int, bytes]]:
        """The record count and the uncompressed bytes of each block."""
        codec = self.header.get("avro.codec", b"null").decode()
        data, at = self._data, self._body
        while at < len(data):
            count, at = _read_size(data, at)
            size, start = _read_size(data, at)
            at = start + size + _SYNC_SIZE
            if at > len(data):
                raise ValueError("it ends inside a block")
            if not data.startswith(self._sync, start + size):
                raise ValueError("a block does not end with the file's marker")
            yield count, _decompress(codec, data[start : start + size])

    def records(self, known: StructType | None = None) -> Iterator[Any]:
        """Each record as a dict of raw values. Fields with an id in `known` take its names."""
        schema = _reader_schema(self.header["avro.schema"], known)
        if _is_weightless(self.schema):
            raise ValueError("its records have no content")
        for count, data in self.blocks():
            block = io.BytesIO(data)
            for _ in range(count):
                yield fastavro.schemaless_reader(block, schema, None)
            if block.tell() != len(data):
                raise ValueError("a block holds more than its records")


@lru_cache(maxsize=64)
def parse_schema(text: bytes) -> AvroSchema:
    """A header's schema. A table's manifests mostly share one, so it must not be changed."""
    return inline_names(json.loads(text))


@lru_cache(maxsize=64)
def _reader_schema(text: bytes, known: StructType | None) -> Any:
    return fastavro.parse_schema(_Plain().of(parse_schema(text), known))


def write_avro(
    record: StructType, name: str, rows: Sequence[Any], header: Mapping[str, str]
) -> bytes:
    """A container file of raw values: ints for dates and times, bytes for decimals and uuids."""
    schema = {**_to_avro(record, 0), "name": name}
    plain = fastavro.parse_schema(_Plain().of(schema, record))
    entries = {**header, "avro.schema": json.dumps(schema), "avro.codec": "deflate"}
    sync = os.urandom(_SYNC_SIZE)
    file = io.BytesIO()
    file.write(_MAGIC)
    fastavro.schemaless_writer(file, _HEADER, {key: text.encode() for key, text in entries.items()})
    file.write(sync)
    for start in range(0, len(rows), _RECORDS_PER_BLOCK):
        block, part = io.BytesIO(), rows[start : start + _RECORDS_PER_BLOCK]
        for row in part:
            fastavro.schemaless_writer(block, plain, row)
        fastavro.schemaless_writer(file, "long", len(part))
        fastavro.schemaless_writer(file, "bytes", zlib.compress(block.getvalue(), wbits=-15))
        file.write(sync)
    return file.getvalue()


def inline_names(schema: AvroSchema, named: dict[str, AvroSchema] | None = None) -> AvroSchema:
    """The schema with each reference replaced by the type that it names. None is recursive."""
    named = {} if named is None else named
    if isinstance(schema, list):
        return [inline_names(branch, named) for branch in schema]
    if isinstance(schema, str):
        return schema if schema in _PRIMITIVES else named[schema.rpartition(".")[2]]
    inlined = dict(schema)
    match schema["type"]:
        case "record":
            inlined["fields"] = [
                {**field, "type": inline_names(field["type"], named)} for field in schema["fields"]
            ]
        case "array" | "map":
            part = "items" if schema["type"] == "array" else "values"
            inlined[part] = inline_names(schema[part], named)
        case "fixed" | "enum":
            pass
        case other if other not in _PRIMITIVES:
            return inline_names(other, named)
    if "name" in schema:
        named[schema["name"].rpartition(".")[2]] = inlined
    return inlined


def type_name(schema: AvroSchema) -> str:
    if isinstance(schema, list):
        return "union"
    return schema if isinstance(schema, str) else str(schema["type"])


def without_null(schema: AvroSchema) -> AvroSchema:
    """The type inside an optional one."""
    if isinstance(schema, list):
        return next((branch for branch in schema if branch != "null"), "null")
    return schema


def fields_by_id(record: AvroSchema, known: Sequence[Field]) -> list[Field | None]:
    """For each field of an Avro record, the known one with its id; by name if it has no id."""
    by_id = {field.id: field for field in known}
    by_name = {field.name: field for field in known}
    return [
        by_id.get(field["field-id"]) if "field-id" in field else by_name.get(field["name"])
        for field in record["fields"]
    ]


def decimal_size(precision: int) -> int:
    """The bytes of the smallest `fixed` that holds a decimal."""
    return int(10**precision - 1).bit_length() // 8 + 1


class _Plain:
    """Rewrites a schema for fastavro, which misreads some logical types and matches by name."""

    def __init__(self) -> None:
        self._names = 0

    def of(self, schema: AvroSchema, known: IcebergType | None) -> AvroSchema:
        if isinstance(schema, list):
            return [self.of(branch, known) for branch in schema]
        if isinstance(schema, str):
            return schema
        self._names += 1
        named = {"type": schema["type"], "name": f"t{self._names}"}
        match schema["type"]:
            case "record":
                return {**named, "fields": self._fields(schema, known)}
            case "array":
                # Nothing would bound the work for a damaged count of items that take no bytes.
                if _is_weightless(schema["items"]):
                    raise ValueError("it has an array of empty items")
                item = known.element.type if isinstance(known, ListType) else known
                return {"type": "array", "items": self.of(schema["items"], item)}
            case "map":
                return {"type": "map", "values": self.of(schema["values"], None)}
            case "fixed":
                return {**named, "size": schema["size"]}
            case "enum":
                return {**named, "symbols": schema["symbols"]}
        return schema["type"]

    def _fields(self, record: AvroSchema, known: IcebergType | None) -> list[AvroSchema]:
        matches = fields_by_id(record, known.fields if known else ())
        fields = []
        for position, (field, match) in enumerate(zip(record["fields"], matches, strict=True)):
            unmatched = f"_{position}" if known else field["name"]
            type = self.of(field["type"], match.type if match else None)
            fields.append({"name": match.name if match else unmatched, "type": type})
        return fields


def _is_weightless(schema: AvroSchema) -> bool:
    if not isinstance(schema, dict):
        return bool(schema == "null")
    if schema["type"] == "record":
        return all(_is_weightless(field["type"]) for field in schema["fields"])
    return bool(schema["type"] == "null" or (schema["type"] == "fixed" and schema["size"] <= 0))


def _decode(stream: io.BytesIO, schema: AvroSchema) -> Any:
    return fastavro.schemaless_reader(stream, schema, None)


def _read_size(data: bytes, at: int) -> tuple[int, int]:
    """A number that may not be negative. Some writers give each record a block, so this is hot."""
    bits = shift = 0
    for byte in data[at : at + 9]:
        bits |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            if bits & 1:
                raise ValueError("a block has a negative size")
            return bits >> 1, at + shift // 7
    raise ValueError("it ends inside a block")


def _decompress(codec: str, data: bytes) -> bytes:
    if codec in ("null", "uncompressed"):
        return data
    if codec == "deflate":
        return zlib.decompress(data, -15)
    import cramjam

    if codec == "snappy":
        plain = bytes(cramjam.snappy.decompress_raw(data[:-4]))
        if zlib.crc32(plain) != int.from_bytes(data[-4:], "big"):
            raise ValueError("a block fails its checksum")
        return plain
    modules: dict[str, Any] = {"zstandard": cramjam.zstd, "bzip2": cramjam.bzip2, "xz": cramjam.xz}
    if codec not in modules:
        raise NotSupportedError(f"the Avro codec {codec!r} is not supported.")
    return bytes(modules[codec].decompress(data))


def _to_avro(type: IcebergType, id: int) -> AvroSchema:
    match type:
        case StructType(fields):
            return {"type": "record", "name": f"r{id}", "fields": _to_avro_fields(fields)}
        case ListType(element):
            items = _to_avro(element.type, element.id)
            return {"type": "array", "items": items, "element-id": element.id}
        case MapType(key, value):
            pair = {**_to_avro(StructType(type.fields), id), "name": f"k{key.id}_v{value.id}"}
            return {"type": "array", "logicalType": "map", "items": pair}
        case Primitive("decimal", precision, scale):
            logical = {"logicalType": "decimal", "precision": precision, "scale": scale}
            return {"type": "fixed", "name": f"f{id}", "size": decimal_size(precision), **logical}
        case Primitive("uuid"):
            return {"type": "fixed", "name": f"f{id}", "size": 16, "logicalType": "uuid"}
        case Primitive("fixed", length=length):
            return {"type": "fixed", "name": f"f{id}", "size": length}
    return _AVRO_TYPES.get(type.name, type.name)


def _to_avro_fields(fields: Sequence[Field]) -> list[AvroSchema]:
    written = []
    for field in fields:
        type = _to_avro(field.type, field.id)
        entry = {"name": _avro_name(field.name), "type": type, "field-id": field.id}
        if not field.required:
            entry |= {"type": type if type == "null" else ["null", type], "default": None}
        written.append(entry)
    return written


def _avro_name(name: str) -> str:
    escaped = "".join(
        c if c == "_" or (c.isascii() and c.isalnum()) else f"_x{ord(c):X}" for c in name
    )
    return escaped if escaped.isidentifier() else f"_{escaped}"
