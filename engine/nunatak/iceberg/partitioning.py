"""Partition specs and sort orders."""

from __future__ import annotations

from typing import Any

from nunatak.iceberg.transforms import VOID, Transform
from nunatak.iceberg.types import Json, expect
from nunatak_sql.records import record

FIRST_PARTITION_FIELD_ID = 1000


@record(slots=True)
class PartitionField:
    source_id: int
    field_id: int
    name: str
    transform: Transform

    def to_json(self) -> dict[str, Any]:
        return {
            "source-id": self.source_id,
            "field-id": self.field_id,
            "name": self.name,
            "transform": str(self.transform),
        }


@record(slots=True)
class PartitionSpec:
    fields: tuple[PartitionField, ...] = ()
    id: int = 0

    @staticmethod
    def from_json(json: Json) -> PartitionSpec:
        fields = []
        for implied_id, field in enumerate(json["fields"], FIRST_PARTITION_FIELD_ID):
            source_id, transform = _source_and_transform(field)
            field_id = expect(field, "field-id", int, implied_id)
            fields.append(
                PartitionField(source_id, field_id, expect(field, "name", str), transform)
            )
        return PartitionSpec(tuple(fields), expect(json, "spec-id", int, 0))

    def to_json(self) -> dict[str, Any]:
        return {"spec-id": self.id, "fields": [field.to_json() for field in self.fields]}

    @property
    def is_unpartitioned(self) -> bool:
        return all(field.transform == VOID for field in self.fields)


@record(slots=True)
class SortField:
    source_id: int
    transform: Transform
    descending: bool = False
    nulls_first: bool = True

    def to_json(self) -> dict[str, Any]:
        return {
            "transform": str(self.transform),
            "source-id": self.source_id,
            "direction": "desc" if self.descending else "asc",
            "null-order": "nulls-first" if self.nulls_first else "nulls-last",
        }


@record(slots=True)
class SortOrder:
    fields: tuple[SortField, ...] = ()
    id: int = 0

    @staticmethod
    def from_json(json: Json) -> SortOrder:
        fields = tuple(
            SortField(
                *_source_and_transform(field),
                field["direction"].lower() == "desc",
                field["null-order"].lower() == "nulls-first",
            )
            for field in json["fields"]
        )
        return SortOrder(fields, expect(json, "order-id", int))

    def to_json(self) -> dict[str, Any]:
        return {"order-id": self.id, "fields": [field.to_json() for field in self.fields]}


def _source_and_transform(json: Json) -> tuple[int, Transform]:
    sources = json.get("source-ids") or [expect(json, "source-id", int)]
    text = expect(json, "transform", str)
    # No transform of several columns is defined yet, so whatever its name, it is unknown.
    if len(sources) > 1:
        return int(sources[0]), Transform(f"{text} of {len(sources)} columns")
    return int(sources[0]), Transform.parse(text)
