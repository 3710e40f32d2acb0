"""A table's metadata file."""

from __future__ import annotations

import gzip
import json as jsonlib
from collections.abc import Iterator, Mapping
from dataclasses import field
from functools import cached_property

from nunatak.iceberg import types, values
from nunatak.iceberg.faults import decoding
from nunatak.iceberg.partitioning import PartitionField, PartitionSpec, SortOrder
from nunatak.iceberg.projjson import with_projjson
from nunatak.iceberg.schema import NameMapping, Schema, name_mapping_from_json
from nunatak.iceberg.transforms import VOID
from nunatak.iceberg.types import Field, Json, StructType, expect
from nunatak.iceberg.v4 import document, draft
from nunatak.iceberg.v4.paths import resolve
from nunatak.iceberg.vectors import LENGTH_PREFIX, with_lengths
from nunatak.storage import Storage, paths
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.records import record

MAIN = "main"
ENGINE_NAME = "nunatak"  # in the summaries of our snapshots, whose files have exact bounds
FORMAT_VERSIONS = (1, 2, 3, 4)
_KIND = "metadata file"
_NO_SNAPSHOT = -1
_PARSED_BYTES_PER_BYTE = 8


@record(slots=True)
class Snapshot:
    id: int
    timestamp_ms: int
    manifest_list: str | None  # None in some version 1 tables, which give `manifests` instead
    parent_id: int | None = None
    sequence_number: int = 0
    schema_id: int | None = None
    summary: Mapping[str, str] = field(default_factory=dict, hash=False)
    first_row_id: int | None = None
    manifests: tuple[str, ...] = ()
    key_id: str | None = None
    root_manifest: str | None = None  # which version 4 gives in place of `manifest_list`

    @staticmethod
    def from_json(json: Json) -> Snapshot:
        root = expect(json, "root-manifest", str, None)
        listed = root is None and "manifests" in json and not json.get("manifest-list")
        return Snapshot(
            expect(json, "snapshot-id", int),
            expect(json, "timestamp-ms", int),
            None if listed or root else expect(json, "manifest-list", str),
            expect(json, "parent-snapshot-id", int, None),
            expect(json, "sequence-number", int, 0),
            expect(json, "schema-id", int, None),
            expect(json, "summary", dict, {}),
            expect(json, "first-row-id", int, None),
            tuple(map(str, expect(json, "manifests", list))) if listed else (),
            expect(json, "key-id", str, None),
            root,
        )

    @property
    def listing(self) -> str | None:
        """The file that leads to all the others: a root manifest or a manifest list."""
        return self.root_manifest or self.manifest_list

    def total(self, key: str) -> int | None:
        """A count from the summary, such as "total-records"; None if it is not there."""
        text = str(self.summary.get(key))
        return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else None


@record(slots=True)
class Ref:
    snapshot_id: int
    is_branch: bool


class TableMetadata:
    """A checked view of the JSON, which stays whole in `json` and must not be changed.

    `file` is where it was read from, and names it in errors. What was made of the snapshots of
    an `earlier` version is used again, so that a long history adds little to a commit.
    """

    def __init__(
        self, json: Json, file: str = "of the new table", earlier: TableMetadata | None = None
    ) -> None:
        self.json = json
        self.file = file
        with decoding(_KIND, file):
            self.format_version: int = expect(json, "format-version", int)
            if self.format_version not in FORMAT_VERSIONS:
                raise NotSupportedError(
                    f"format version {self.format_version} is not supported, only 1 to 4."
                )
            if self.is_draft:
                draft.check_readable(json)
            self.location: str = expect(json, "location", str)
            self.uuid: str | None = expect(json, "table-uuid", str, None)
            self.properties: Mapping[str, str] = expect(json, "properties", dict, {})
            self.last_updated_ms: int = expect(json, "last-updated-ms", int, 0)
            self.last_sequence_number: int = expect(json, "last-sequence-number", int, 0)
            self.next_row_id: int = expect(json, "next-row-id", int, 0)
            self.schemas, self.schema = _schemas(json)
            if any(key.startswith(LENGTH_PREFIX) for key in self.properties):
                known = self.schemas.items()
                self.schemas = {id: with_lengths(each, self.properties) for id, each in known}
                self.schema = self.schemas[self.schema.id]
            if self.format_version >= 3:
                known = self.schemas.items()
                self.schemas = {id: with_projjson(each, self.properties) for id, each in known}
                self.schema = self.schemas[self.schema.id]
            self.specs, self.spec = _specs(json)
            self.snapshots: dict[int, Snapshot] = {}
            self._listed: list[Json] = expect(json, "snapshots", list, [])
            self._encoded: tuple[int, bytes] = 0, b""  # how many of them, and their JSON
            unread = self._listed
            if earlier is not None and unread[: len(earlier._listed)] == earlier._listed:
                unread = unread[len(earlier._listed) :]
                self.snapshots, self._encoded = dict(earlier.snapshots), earlier._encoded
            self.snapshots.update((each.id, each) for each in map(Snapshot.from_json, unread))
            self.refs = _refs(json)
            if MAIN in self.refs and self.refs[MAIN].snapshot_id not in self.snapshots:
                raise ValueError(f"the current snapshot {self.refs[MAIN].snapshot_id} is missing")

    @property
    def is_draft(self) -> bool:
        return self.format_version >= draft.DRAFT_VERSION

    @property
    def is_movable(self) -> bool:
        """Whether the table is wherever its folder is put."""
        return self.is_draft and document.is_movable(self.json)

    @property
    def data_folder(self) -> str:
        return self._folder(document.DATA_PATH, "data")

    @property
    def metadata_folder(self) -> str:
        return self._folder(document.METADATA_PATH, "metadata")

    def _folder(self, key: str, usual: str) -> str:
        if not (chosen := self.properties.get(key)):
            return paths.join(self.location, usual)
        return resolve(self.location, chosen) if self.is_draft else chosen

    def to_bytes(self) -> bytes:
        count, snapshots = self._encoded
        json, added = self.json, self._listed[count:]
        if self.is_draft:
            json = document.to_stored(json)
            added = [document.stored_snapshot(self.location, each) for each in added]
        snapshots = b",".join(filter(None, (snapshots, _encode(added)[1:-1])))
        self._encoded = len(self._listed), snapshots
        rest = {key: value for key, value in json.items() if key != "snapshots"}
        return b"".join((_encode(rest)[:-1], b',"snapshots":[', snapshots, b"]}"))

    @property
    def current_snapshot(self) -> Snapshot | None:
        return self.snapshots[self.refs[MAIN].snapshot_id] if MAIN in self.refs else None

    def ancestors(self, snapshot: Snapshot | None) -> Iterator[Snapshot]:
        """The snapshot, then its parent and so on, as far as they have not expired."""
        unvisited = dict(self.snapshots)  # so that a cycle in a faulty file ends
        while snapshot is not None and unvisited.pop(snapshot.id, None) is not None:
            yield snapshot
            snapshot = None if snapshot.parent_id is None else unvisited.get(snapshot.parent_id)

    @cached_property
    def snapshot_log(self) -> list[tuple[int, int]]:
        """When, in milliseconds, each snapshot id became the current one."""
        with decoding(_KIND, self.file):
            return [
                (expect(entry, "timestamp-ms", int), expect(entry, "snapshot-id", int))
                for entry in self.json.get("snapshot-log") or ()
            ]

    @property
    def metadata_log(self) -> list[str]:
        """The locations of earlier metadata files, oldest first."""
        with decoding(_KIND, self.file):
            return [expect(e, "metadata-file", str) for e in self.json.get("metadata-log") or ()]

    @cached_property
    def sort_order(self) -> SortOrder:
        with decoding(_KIND, self.file):
            orders = {order["order-id"]: order for order in self.json.get("sort-orders") or ()}
            default = self.json.get("default-sort-order-id")
            return SortOrder.from_json(orders[default]) if default else SortOrder()

    @cached_property
    def name_mapping(self) -> NameMapping | None:
        text = self.properties.get("schema.name-mapping.default")
        with decoding(f"name mapping in the {_KIND}", self.file):
            return name_mapping_from_json(jsonlib.loads(text)) if text else None

    def find_path(self, field_id: int) -> tuple[Field, ...] | None:
        """The fields down to one with this id, in the latest schema that has it."""
        for schema in (self.schema, *reversed(self.schemas.values())):
            if field_id in schema.paths:
                return schema.paths[field_id]
        return None

    def partition_type(self, spec: PartitionSpec, schema: Schema | None = None) -> StructType:
        """The type of the spec's partition values, under `schema` or else the current one."""
        return StructType(tuple(self._partition_field(f, schema) for f in spec.fields))

    def unified_partition_type(self, schema: Schema | None = None) -> StructType:
        """Every partition field of every spec, by ascending id: the type of `_partition`."""
        latest: dict[int, PartitionField] = {}
        for _, spec in sorted(self.specs.items()):
            for part in spec.fields:
                if part.transform != VOID or part.field_id not in latest:
                    latest[part.field_id] = part
        fields: dict[str, Field] = {}
        for id, part in sorted(latest.items(), reverse=True):
            name = f"{part.name}_{id}" if part.name in fields else part.name
            fields[name] = Field(id, name, self._partition_field(part, schema).type)
        return StructType(tuple(reversed(fields.values())))

    def _partition_field(self, part: PartitionField, schema: Schema | None) -> Field:
        path = (schema and schema.paths.get(part.source_id)) or self.find_path(part.source_id)
        type = part.transform.result_type(path[-1].type if path else types.UNKNOWN)
        return Field(part.field_id, part.name, type)


def parse_metadata(data: bytes, file: str) -> TableMetadata:
    with decoding(_KIND, file):
        json = jsonlib.loads(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data)
        if expect(json, "format-version", int) == draft.DRAFT_VERSION:
            json = document.from_stored(json, file)
    return TableMetadata(json, file)


def read_metadata(storage: Storage, location: str) -> TableMetadata:
    """The metadata file at a location, parsed once."""
    file = storage.resolve(location)

    def load() -> tuple[TableMetadata, int]:
        data = storage.read(location)
        return parse_metadata(data, file), len(data) * _PARSED_BYTES_PER_BYTE

    # A name such as v1.metadata.json comes back when a table is made again in the same folder.
    version = storage.version(location)
    if version is None and file.rpartition("/")[2].startswith("v"):
        return load()[0]
    return storage.cache.get((_KIND, file, version), load, lambda loaded: loaded[1])[0]


def keep_metadata(storage: Storage, location: str, metadata: TableMetadata, size: int) -> None:
    """Spare `read_metadata` the parsing of a file that was just written."""
    metadata.file = storage.resolve(location)
    key, weight = (_KIND, metadata.file, storage.version(location)), size * _PARSED_BYTES_PER_BYTE
    storage.cache.get(key, lambda: (metadata, weight), lambda kept: kept[1])


def _encode(json: object) -> bytes:
    return jsonlib.dumps(json, separators=(",", ":")).encode()


def _schemas(json: Json) -> tuple[dict[int, Schema], Schema]:
    parsed = [Schema.from_json(schema) for schema in json.get("schemas") or [json["schema"]]]
    for schema in parsed:
        for path in schema.paths.values():
            values.initial_default(path[-1])  # a bad default fails here, where the file is known
    schemas = {schema.id: schema for schema in parsed}
    if json.get("current-schema-id") is None and "schema" in json:
        current = Schema.from_json(json["schema"])
        return {**schemas, current.id: current}, current
    if json["current-schema-id"] not in schemas:
        raise ValueError(f"the current schema {json['current-schema-id']} is missing")
    return schemas, schemas[json["current-schema-id"]]


def _specs(json: Json) -> tuple[dict[int, PartitionSpec], PartitionSpec]:
    listed = json.get("partition-specs") or [{"fields": json["partition-spec"]}]
    specs = {spec.id: spec for spec in map(PartitionSpec.from_json, listed)}
    default = expect(json, "default-spec-id", int, 0)
    if default not in specs:
        raise ValueError(f"the default partition spec {default} is missing")
    return specs, specs[default]


def _refs(json: Json) -> dict[str, Ref]:
    refs = {
        name: Ref(expect(ref, "snapshot-id", int), ref["type"].lower() == "branch")
        for name, ref in expect(json, "refs", dict, {}).items()
    }
    current = expect(json, "current-snapshot-id", int, _NO_SNAPSHOT)
    if current != _NO_SNAPSHOT and refs.setdefault(MAIN, Ref(current, True)).snapshot_id != current:
        raise ValueError(f"the branch main is not at the current snapshot, {current}")
    return refs
