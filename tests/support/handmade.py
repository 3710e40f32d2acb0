"""Iceberg tables put together file by file, in shapes that no writer at hand produces."""

import json
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyroaring import BitMap64

import nunatak
from nunatak.iceberg.entries import entries_from_rows
from nunatak.iceberg.manifest_list import write_manifest_list
from nunatak.iceberg.manifest_writer import write_manifest
from nunatak.iceberg.metadata import TableMetadata
from nunatak.storage import Storage

Json = dict[str, Any]


def column(id: int, name: str, type: Any, **more: Any) -> Json:
    """A field of an Iceberg schema. Underscores in `more` stand for hyphens."""
    extra = {key.replace("_", "-"): value for key, value in more.items()}
    return {"id": id, "name": name, "type": type, "required": False, **extra}


def struct_of(*fields: Json) -> Json:
    return {"type": "struct", "fields": list(fields)}


def list_of(id: int, element: Any) -> Json:
    return {"type": "list", "element-id": id, "element": element, "element-required": False}


def map_of(key_id: int, key: Any, value_id: int, value: Any) -> Json:
    ids = {"key-id": key_id, "value-id": value_id}
    return {"type": "map", "key": key, "value": value, "value-required": False, **ids}


def identity(source_id: int, name: str) -> Json:
    field_id = 1000 + source_id
    return {"source-id": source_id, "field-id": field_id, "name": name, "transform": "identity"}


def stored(id: int, name: str, type: pa.DataType, nullable: bool = True) -> pa.Field:
    """A field of a data file, with its id as both Parquet and ORC want it."""
    return pa.field(name, type, nullable, {"PARQUET:field_id": str(id), "iceberg.id": str(id)})


def rows_of(**columns: tuple[int, Any]) -> pa.Table:
    """A data file's rows, from each column's field id and values."""
    arrays = {name: (id, pa.array(values)) for name, (id, values) in columns.items()}
    schema = pa.schema(stored(id, name, array.type) for name, (id, array) in arrays.items())
    return pa.table([array for _, array in arrays.values()], schema=schema)


def vector_blob(bitmap: bytes) -> bytes:
    body = bytes.fromhex("d1d33964") + bitmap
    return struct.pack(">i", len(body)) + body + struct.pack(">I", zlib.crc32(body))


class Handmade:
    """A version 3 table. Spec 0 is unpartitioned, and spec 1 has the fields of `partition_by`."""

    def __init__(
        self,
        folder: Path,
        *columns: Json,
        partition_by: Iterable[Json] = (),
        dropped: Iterable[Json] = (),
        name_mapping: list[Json] | None = None,
    ) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self._entries: list[Json] = []
        mapping = {"schema.name-mapping.default": json.dumps(name_mapping)} if name_mapping else {}
        self._json = {
            "format-version": 3,
            "location": str(folder),
            "last-sequence-number": 100,
            "last-updated-ms": 0,
            "next-row-id": 2**40,
            "schemas": [
                {**struct_of(*columns, *dropped), "schema-id": 0},
                {**struct_of(*columns), "schema-id": 1},
            ],
            "current-schema-id": 1,
            "partition-specs": [
                {"spec-id": 0, "fields": []},
                {"spec-id": 1, "fields": list(partition_by)},
            ],
            "properties": mapping,
        }

    def add(self, rows: pa.Table, name: str = "", write: Json | None = None, **entry: Any) -> Path:
        """Write a Parquet file and list it. `entry` overrides what the manifest says."""
        path = self.folder / (name or f"{len(self._entries)}.parquet")
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(rows, path, **{"store_schema": False, **(write or {})})
        return self.list_file(path, **{"record_count": rows.num_rows, **entry})

    def list_file(self, path: Path, **entry: Any) -> Path:
        defaults = {
            "file_path": str(path),
            "file_format": path.suffix[1:] if path.suffix in (".orc", ".avro") else "parquet",
            "file_size_in_bytes": path.stat().st_size,
            "content": 0,
            "partition": (),
            "sequence_number": 1,
            "file_sequence_number": 1,
        }
        self._entries.append(defaults | entry)
        return path

    def delete_positions(self, positions: Iterable[tuple[Any, int]], **entry: Any) -> Path:
        paths, numbers = zip(*positions, strict=True)
        rows = rows_of(file_path=(2147483546, map(str, paths)), pos=(2147483545, numbers))
        return self.add(rows, content=1, **entry)

    def delete_by_vectors(self, deleted: dict[Path, Iterable[int]], **entry: Any) -> Path:
        """One Puffin file with a vector for each data file."""
        path = self.folder / f"{len(self._entries)}.puffin"
        bitmaps = [BitMap64(positions) for positions in deleted.values()]
        blobs = [vector_blob(bitmap.serialize()) for bitmap in bitmaps]
        footer = b'{"blobs":[]}'
        tail = b"PFA1" + footer + struct.pack("<ii", len(footer), 0) + b"PFA1"
        path.write_bytes(b"PFA1" + b"".join(blobs) + tail)
        offset = 4
        for data, bitmap, blob in zip(deleted, bitmaps, blobs, strict=True):
            vector = {
                "content": 1,
                "file_format": "puffin",
                "record_count": len(bitmap),
                "referenced_data_file": str(data),
                "content_offset": offset,
                "content_size_in_bytes": len(blob),
            }
            self.list_file(path, **(vector | entry))
            offset += len(blob)
        return path

    def delete_equal(self, rows: pa.Table, ids: list[int], **entry: Any) -> Path:
        return self.add(rows, content=2, equality_ids=ids, **{"sequence_number": 2, **entry})

    def commit(self, first_row_id: int = 0) -> str:
        """Write the manifests and the metadata file, and return the latter's path."""
        storage, metadata = Storage(), TableMetadata(self._json)
        stem = f"{self.folder}/metadata/{len(list(self.folder.glob('metadata/*')))}"
        manifests = []
        for number, entry in enumerate(self._entries):
            spec = metadata.specs[1 if entry["partition"] else 0]
            entries = entries_from_rows([entry], metadata.partition_type(spec))
            location = f"{stem}-{number}.avro"
            manifests.append(write_manifest(storage, location, metadata, spec, entries, 1))
        write_manifest_list(
            storage,
            f"{stem}-list.avro",
            manifests,
            format_version=3,
            snapshot_id=1,
            parent_id=None,
            sequence_number=100,
            first_row_id=first_row_id,
        )
        snapshot = {
            "snapshot-id": 1,
            "timestamp-ms": 0,
            "sequence-number": 100,
            "manifest-list": f"{stem}-list.avro",
        }
        whole = {**self._json, "snapshots": [snapshot], "current-snapshot-id": 1}
        Path(f"{stem}.metadata.json").write_text(json.dumps(whole))
        return f"{stem}.metadata.json"

    def connect(self, first_row_id: int = 0) -> nunatak.Connection:
        """A connection on which the table is `t`."""
        con = nunatak.connect(threads=2)
        con.register_iceberg("t", self.commit(first_row_id))
        return con

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        with self.connect() as con:
            return tuples(con.sql(sql))


def tuples(result: pa.Table) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in result.columns), strict=True))
