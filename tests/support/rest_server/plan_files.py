"""Which files a scan needs, worked out without the engine.

A filter is tried on the rows themselves, in the protocol's two-valued logic. No real server prunes
harder, so a filter that is too narrow in any way loses rows here.
"""

import io
import math
import operator
import struct
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any
from uuid import UUID

import fastavro
import pyarrow.parquet as pq

Json = dict[str, Any]
Read = Callable[[str], bytes]
Row = dict[int, Any]  # by field id
Task = tuple[Json, list[Json]]  # a data file and its deletes

_CONTENTS = ("data", "position-deletes", "equality-deletes")
_OPTIONAL = ("first_row_id", "equality_ids", "referenced_data_file")
_OPTIONAL += ("content_offset", "content_size_in_bytes")
_ORDERS = {"lt": operator.lt, "lt-eq": operator.le, "gt": operator.gt, "gt-eq": operator.ge}


def tasks_of(metadata: Json, request: Json, read: Read) -> list[Task]:
    """Raises ValueError or LookupError for a bad request."""
    id = request.get("snapshot-id", metadata.get("current-snapshot-id"))
    if "snapshot-id" not in request and id in (None, -1):
        return []
    snapshot = {each["snapshot-id"]: each for each in metadata["snapshots"]}[id]
    schema_id = metadata["current-schema-id"]
    if request.get("use-snapshot-schema"):
        schema_id = snapshot.get("schema-id", schema_id)
    [schema] = [each for each in metadata["schemas"] if each["schema-id"] == schema_id]
    fields = dict(_named(schema))
    if unknown := set(request.get("select") or ()) - set(fields):
        raise ValueError(f"Cannot select {unknown}")
    test = _compile(request.get("filter", True), fields)
    defaults = {field["id"] for field in fields.values() if "initial-default" in field}
    entries = list(_entries(snapshot, read))
    deletes = [entry for entry in entries if entry["content"]]
    return [
        (_json(entry), [_json(delete) for delete in deletes if _applies(delete, entry)])
        for entry in entries
        if not entry["content"]
        if "filter" not in request or _may_match(entry, test, defaults, read)
    ]


def _named(type: Json, prefix: str = "") -> Iterator[tuple[str, Json]]:
    for field in type["fields"]:
        yield prefix + field["name"], field
        if isinstance(field["type"], dict) and field["type"]["type"] == "struct":
            yield from _named(field["type"], f"{prefix}{field['name']}.")


def _entries(snapshot: Json, read: Read) -> Iterator[Json]:
    for manifest in _records(read(snapshot["manifest-list"])):
        row_id = manifest.get("first_row_id")
        for entry in _records(read(manifest["manifest_path"])):
            if entry["status"] == 2:
                continue
            file = {"content": 0, **entry["data_file"], "spec": manifest["partition_spec_id"]}
            own = entry.get("sequence_number")
            file["sequence"] = manifest.get("sequence_number", 0) if own is None else own
            if not file["content"] and row_id is not None and file.get("first_row_id") is None:
                file["first_row_id"], row_id = row_id, row_id + file["record_count"]
            yield file


def _applies(delete: Json, data: Json) -> bool:
    is_beside = all(repr(delete[key]) == repr(data[key]) for key in ("spec", "partition"))
    if delete["content"] == 2:
        return delete["sequence"] > data["sequence"] and (is_beside or not delete["partition"])
    target = delete.get("referenced_data_file")
    is_for_it = target == data["file_path"] if target else is_beside
    return is_for_it and delete["sequence"] >= data["sequence"]


def _json(file: Json) -> Json:
    return {
        "content": _CONTENTS[file["content"]],
        "file-path": file["file_path"],
        "file-format": file["file_format"].lower(),
        "spec-id": file["spec"],
        "partition": [_spelt(value) for value in file["partition"].values()],
        "file-size-in-bytes": file["file_size_in_bytes"],
        "record-count": file["record_count"],
        **{name.replace("_", "-"): file[name] for name in _OPTIONAL if file.get(name) is not None},
    }


def _spelt(value: Any) -> Any:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value).replace("nan", "NaN").replace("inf", "Infinity")
    if isinstance(value, Decimal | UUID):
        return str(value)
    return value.hex().upper() if isinstance(value, bytes) else value


def _may_match(file: Json, test: Callable[[Row], bool], defaults: set[int], read: Read) -> bool:
    if file["file_format"].lower() != "parquet":
        return True
    return any(defaults - set(row) or test(row) for row in _rows(read(file["file_path"])))


@lru_cache(maxsize=64)
def _rows(parquet: bytes) -> list[Row]:
    table = pq.ParquetFile(io.BytesIO(parquet)).read(use_threads=False)
    return [dict(_by_id(table.schema, row)) for row in table.to_pylist()]


@lru_cache(maxsize=64)
def _records(avro: bytes) -> list[Any]:
    return list(fastavro.reader(io.BytesIO(avro)))


def _by_id(fields: Any, row: Json | None) -> Iterator[tuple[int, Any]]:
    for field in fields:
        value = None if row is None else row[field.name]
        yield int(field.metadata[b"PARQUET:field_id"]), value
        if str(field.type).startswith("struct"):
            yield from _by_id(field.type, value)


def _compile(json: Any, fields: dict[str, Json]) -> Callable[[Row], bool]:
    if isinstance(json, bool):
        return lambda _: json
    if json["type"] in ("and", "or"):
        sides = [_compile(json[side], fields) for side in ("left", "right")]
        combine = all if json["type"] == "and" else any
        return lambda row: combine(side(row) for side in sides)
    if json["type"] == "not":
        child = _compile(json["child"], fields)
        return lambda row: not child(row)
    field = fields[json["term"]]
    test = _predicate(json, field["type"])
    return lambda row: test(row.get(field["id"]))


def _predicate(json: Json, type: str) -> Callable[[Any], bool]:
    kind = json["type"]
    if kind.startswith("not-"):
        opposite = kind.removeprefix("not-").replace("null", "is-null").replace("nan", "is-nan")
        test = _predicate({**json, "type": opposite}, type)
        return lambda value: not test(value)
    if kind == "is-null":
        return lambda value: value is None
    if kind == "is-nan" and type in ("float", "double"):
        return lambda value: value is not None and math.isnan(value)
    if kind == "in":
        constants = [_ordered(_constant(each, type)) for each in json["values"]]
        return lambda value: _ordered(value) in constants
    constant = _ordered(_constant(json["value"], type))
    compare = {**_ORDERS, "eq": operator.eq, "starts-with": str.startswith}[kind]
    return lambda value: value is not None and value == value and compare(_ordered(value), constant)


def _ordered(value: Any) -> Any:
    """As in Java, where -0.0 is less than 0.0."""
    return (value, math.copysign(1, value)) if isinstance(value, float) else value


def _constant(json: Any, type: str) -> Any:
    match type.partition("(")[0], json:
        case ("boolean", bool()) | ("string", str()):
            return json
        case "int" | "long", int() if abs(json + 0.5) <= 2 ** (31 if type == "int" else 63):
            return json
        case "float" | "double", int() | float() if math.isfinite(json):
            packing = "f" if type == "float" else "d"
            return struct.unpack(packing, struct.pack(packing, json))[0]
        case "decimal", str():
            return Decimal(json)
        case "date", str():
            return date.fromisoformat(json)
        case "time", str():
            return time.fromisoformat(json)
        case "timestamp", str() if "+" not in json:
            return datetime.fromisoformat(json)
        case "timestamptz", str() if json.endswith("+00:00"):
            return datetime.fromisoformat(json).astimezone(UTC)
    raise ValueError(f"Cannot parse {json!r} as {type}")
