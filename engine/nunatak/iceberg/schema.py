"""A table's schema, the reserved columns, and the name mapping."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from nunatak.iceberg.types import (
    INT,
    LONG,
    STRING,
    Field,
    Json,
    ListType,
    MapType,
    StructType,
    expect,
    type_from_json,
    type_to_json,
)
from nunatak_sql.records import record

FILE = Field(2147483646, "_file", STRING, required=True)
POS = Field(2147483645, "_pos", LONG, required=True)
SPEC_ID = Field(2147483643, "_spec_id", INT, required=True)
PARTITION_ID = 2147483642  # of `_partition`, whose type depends on the table
ROW_ID = Field(2147483540, "_row_id", LONG)
LAST_UPDATED_SEQUENCE_NUMBER = Field(2147483539, "_last_updated_sequence_number", LONG)
DELETE_FILE_PATH = Field(2147483546, "file_path", STRING, required=True)
DELETE_POS = Field(2147483545, "pos", LONG, required=True)
FIRST_RESERVED_ID = 2147483448


@record()
class Schema:
    fields: tuple[Field, ...]
    id: int = 0
    identifier_field_ids: tuple[int, ...] = ()

    def __hash__(self) -> int:
        return self._hash  # a schema is part of the key of every query's cached statistics

    @cached_property
    def _hash(self) -> int:
        return hash(self.fields)

    @staticmethod
    def from_json(json: Json) -> Schema:
        schema = Schema(
            type_from_json({"type": "struct", "fields": json["fields"]}).fields,
            expect(json, "schema-id", int, 0),
            tuple(expect(json, "identifier-field-ids", list, ())),
        )
        if len(schema.paths) != sum(1 for _ in _walk(schema.fields, ())):
            raise ValueError(f"schema {schema.id} uses a field id twice")
        return schema

    def to_json(self) -> dict[str, Any]:
        json = {**type_to_json(self.struct), "schema-id": self.id}
        if self.identifier_field_ids:
            json["identifier-field-ids"] = list(self.identifier_field_ids)
        return json

    @property
    def struct(self) -> StructType:
        return StructType(self.fields)

    @cached_property
    def paths(self) -> Mapping[int, tuple[Field, ...]]:
        """For every field id at any depth, the fields from the top level down to it."""
        return {path[-1].id: path for path in _walk(self.fields, ())}

    def find(self, field_id: int) -> Field | None:
        path = self.paths.get(field_id)
        return path[-1] if path else None

    @property
    def highest_field_id(self) -> int:
        return max(self.paths, default=0)


def newly_required(schema: Schema, before: Schema) -> list[tuple[Field, ...]]:
    """The required fields that rows written under `before` may have no value for.

    The element of a list that has become a vector is one: its lists may be too short.
    """

    def may_be_null(path: Sequence[Field]) -> bool:
        if (old := before.find(path[-1].id)) is not None:
            had_length = _length(before.paths[old.id][:-1])
            return not old.required or _length(path[:-1]) not in (0, had_length)
        is_reached = all(parent.id in before.paths for parent in path[:-1])
        return is_reached and path[-1].initial_default is None

    return [path for path in schema.paths.values() if path[-1].required and may_be_null(path)]


def newly_timestamps(schema: Schema, before: Schema) -> list[tuple[Field, ...]]:
    """The fields that were dates under `before`. A timestamp cannot hold every date."""
    olds = ((before.find(id), path) for id, path in schema.paths.items())
    return [path for old, path in olds if old and old.type.name == "date" != path[-1].type.name]


def _length(path: Sequence[Field]) -> int:
    return path[-1].type.length if path and isinstance(path[-1].type, ListType) else 0


def all_optional(fields: Sequence[Field]) -> tuple[Field, ...]:
    """The fields as they must be to read rows from before one of them became required."""
    relaxed = []
    for field in fields:
        type = field.type
        if isinstance(type, StructType):
            type = replace(type, fields=all_optional(type.fields))
        elif isinstance(type, ListType):
            type = replace(type, element=all_optional(type.fields)[0])
        elif isinstance(type, MapType):
            type = MapType(type.key, *all_optional([type.value]))
        relaxed.append(replace(field, type=type, required=False))
    return tuple(relaxed)


def _walk(fields: Sequence[Field], above: tuple[Field, ...]) -> Iterator[tuple[Field, ...]]:
    for field in fields:
        yield (*above, field)
        yield from _walk(field.type.fields, (*above, field))


@record(slots=True)
class MappedField:
    """The field id of a column that a file knows only by name. None means that it has no id."""

    field_id: int | None
    children: NameMapping


NameMapping = Mapping[str, MappedField]


def name_mapping_from_json(json: Sequence[Json]) -> NameMapping:
    return {
        name: MappedField(
            expect(entry, "field-id", int, None), name_mapping_from_json(entry.get("fields") or ())
        )
        for entry in json
        for name in expect(entry, "names", list, ())
    }
