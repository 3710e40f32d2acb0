"""Iceberg tables that have metadata but no data files, which is all that planning looks at."""

import itertools
from pathlib import Path
from typing import Any

from nunatak.iceberg import layouts
from nunatak.iceberg.entries import entries_from_rows
from nunatak.iceberg.manifest_list import ManifestFile, read_manifest_list, write_manifest_list
from nunatak.iceberg.manifest_writer import write_manifest
from nunatak.iceberg.metadata import TableMetadata
from nunatak.iceberg.values import to_bytes
from nunatak.scan.description import ScanPlan
from nunatak.scan.planning import plan_scan
from nunatak.scan.table import IcebergTable
from nunatak.storage import Storage
from nunatak_sql.plan.expressions import TRUE, Column, Expr, Literal, predicate
from nunatak_sql.plan.nodes import Scan

Json = dict[str, Any]


def file(name: str, rows: int = 10, partition: tuple[Any, ...] = (), **more: Any) -> Json:
    """A manifest entry."""
    entry = {"file_path": name, "file_format": "PARQUET", "file_size_in_bytes": 1}
    return {**entry, "record_count": rows, "partition": partition, **more}


def vector(name: str, target: str, rows: int = 1, offset: int = 4, **more: Any) -> Json:
    where = {"referenced_data_file": target, "content_offset": offset, "content_size_in_bytes": 40}
    return file(name, rows, content=1, file_format="PUFFIN", **{**where, **more})


def equality(name: str, **more: Any) -> Json:
    return file(name, content=2, equality_ids=[1], **more)


class Sketch:
    """Columns get the ids 1, 2, ... in order; each commit adds one manifest."""

    def __init__(self, folder: Path, *spec: tuple[str, str], version: int = 3, **columns: Any):
        self.folder = folder
        self.storage = Storage()
        self.json: Json = {
            "format-version": version,
            "table-uuid": "6b1e2f4e-58f1-4f0b-9d3c-0a7d3f1c2b10",
            "location": str(folder),
            "last-sequence-number": 0,
            "last-updated-ms": 0,
            "last-column-id": 100,
            "last-partition-id": 1100,
            "next-row-id": 0,
            "schemas": [],
            "partition-specs": [],
            "snapshots": [],
            "snapshot-log": [],
            "refs": {},
        }
        self._partition_ids = itertools.count(1000)
        self._columns: dict[tuple[int, Any], Column] = {}
        self.evolve(**columns)
        self.repartition(*spec)

    def evolve(self, **columns: Any) -> None:
        fields = [
            {"id": id, "name": name, "required": False, "type": type}
            | (type if isinstance(type, dict) and "id" in type else {})
            for id, (name, type) in enumerate(columns.items(), 1)
        ]
        id = self.json["current-schema-id"] = len(self.json["schemas"])
        self.json["schemas"].append({"type": "struct", "schema-id": id, "fields": fields})

    def repartition(self, *spec: tuple[str, str]) -> None:
        fields = []
        for transform, name in spec:
            id = next(self._partition_ids)
            source = {"source-id": self.field_id(name), "transform": transform}
            fields.append({**source, "field-id": id, "name": f"p{id}"})
        id = self.json["default-spec-id"] = len(self.json["partition-specs"])
        self.json["partition-specs"].append({"spec-id": id, "fields": fields})

    def field_id(self, name: str) -> int:
        return next(f["id"] for f in self.json["schemas"][-1]["fields"] if f["name"] == name)

    def metrics(self, name: str, lower: Any, upper: Any, nulls: Any = 0, nans: Any = None) -> Json:
        """One column's statistics. None leaves one out."""
        id = self.field_id(name)
        type = self.metadata.schema.find(id).type
        given = {
            "lower_bounds": None if lower is None else to_bytes(type, lower),
            "upper_bounds": None if upper is None else to_bytes(type, upper),
            "null_value_counts": nulls,
            "nan_value_counts": nans,
        }
        return {key: {id: value} for key, value in given.items() if value is not None}

    def commit(self, *entries: Json, branch: str = "main", **summary: str) -> int:
        metadata, id = self.metadata, len(self.json["snapshots"]) + 1
        table = entries_from_rows(entries, metadata.partition_type(metadata.spec))
        path = f"{self.folder}/metadata/m{id}.avro"
        added = write_manifest(self.storage, path, metadata, metadata.spec, table, id)
        return self.commit_manifests([added, *self.manifests()], branch, **summary)

    def commit_manifests(
        self, manifests: list[ManifestFile], branch: str = "main", **summary: str
    ) -> int:
        id, first_row_id = len(self.json["snapshots"]) + 1, self.json["next-row-id"]
        parent, path = self.json.get("current-snapshot-id"), f"{self.folder}/metadata/s{id}.avro"
        self.json["next-row-id"] += write_manifest_list(
            self.storage,
            path,
            manifests,
            format_version=self.json["format-version"],
            snapshot_id=id,
            parent_id=parent,
            sequence_number=id,
            first_row_id=first_row_id,
        )
        totals = {
            f"total-{noun}-files": str(
                sum(m.live_files or 0 for m in manifests if m.content == kind)
            )
            for noun, kind in (("data", layouts.DATA), ("delete", layouts.DELETES))
        }
        self.json["snapshots"].append(
            {
                "snapshot-id": id,
                "parent-snapshot-id": parent,
                "sequence-number": id,
                "timestamp-ms": id * 1000,
                "manifest-list": path,
                "schema-id": self.json["current-schema-id"],
                "summary": {"operation": "append", **totals, **summary},
            }
        )
        self.json["last-sequence-number"] = id
        self.json["refs"][branch] = {"snapshot-id": id, "type": "branch"}
        if branch == "main":
            self.json["current-snapshot-id"] = id
            self.json["snapshot-log"].append({"snapshot-id": id, "timestamp-ms": id * 1000})
        return id

    @property
    def metadata(self) -> TableMetadata:
        return TableMetadata(self.json, f"{self.folder}/metadata/v1.metadata.json")

    @property
    def table(self) -> IcebergTable:
        return IcebergTable("t", self.metadata, self.storage)

    def manifests(self) -> list[ManifestFile]:
        snapshot = self.metadata.current_snapshot
        return list(read_manifest_list(self.storage, self.metadata, snapshot)) if snapshot else []

    def column(self, name: str) -> Column:
        return next(column for column, _ in self.scan().fields if column.name == name)

    def test(self, name: str, function: str, *values: Any) -> Expr:
        column = self.column(name)
        return predicate(function, column, *(Literal(value, column.type) for value in values))

    def scan(self, filter: Expr = TRUE, table: IcebergTable | None = None, **more: Any) -> Scan:
        table = table or self.table
        fields = tuple(
            (self._columns.setdefault((at, c), Column.new(c.name, c.type)), at)
            for at, c in enumerate(table.columns)
        )
        return Scan(table, fields, filter, **more)

    def plan(self, filter: Expr = TRUE, **more: Any) -> ScanPlan:
        return plan_scan(self.scan(filter, **more))

    def kept(self, filter: Expr = TRUE, **more: Any) -> list[str]:
        return sorted(found.path for found in self.plan(filter, **more).files)

    def where(self, name: str, function: str, *values: Any) -> list[str]:
        return self.kept(self.test(name, function, *values))
