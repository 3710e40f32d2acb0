"""Manifest lists: the manifests of a snapshot."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nunatak.iceberg import layouts
from nunatak.iceberg.avro import AvroFile, write_avro
from nunatak.iceberg.faults import corrupt, decoding
from nunatak.iceberg.metadata import Snapshot, TableMetadata
from nunatak.iceberg.types import Json, expect
from nunatak.storage import Storage
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.records import record

_KIND = "manifest list"
_BYTES_PER_MANIFEST = 1024
COUNTS = [f"{s}_{of}_count" for of in ("files", "rows") for s in ("added", "existing", "deleted")]


@record(slots=True)
class FieldSummary:
    """One partition field's values across a manifest. None means unknown."""

    contains_null: bool
    contains_nan: bool | None = None
    lower_bound: bytes | None = None
    upper_bound: bytes | None = None


@record(slots=True)
class TreePlace:
    """What a root or a leaf of version 4 has besides. See `iceberg.v4.parts`."""

    is_root: bool = False
    changed: tuple[int, ...] = (0, 0, 0, 0)  # replaced and modified files, and their rows
    vectors: tuple[int, ...] | None = None  # the six counts of its deletion vectors, if known
    is_vectors: bool = False  # this part is a leaf's deletion vectors
    root: str = ""  # the one that said this of a leaf, if it was read from a file


@record(slots=True)
class ManifestFile:
    """A manifest as a list names it. A count of None means "maybe some".

    The sequence numbers of a manifest that is not yet committed are None: the commit gives them.
    """

    path: str
    length: int
    spec_id: int
    added_snapshot_id: int | None
    content: int = layouts.DATA
    sequence_number: int | None = None
    min_sequence_number: int | None = None
    added_files_count: int | None = None
    existing_files_count: int | None = None
    deleted_files_count: int | None = None
    added_rows_count: int | None = None
    existing_rows_count: int | None = None
    deleted_rows_count: int | None = None
    partitions: tuple[FieldSummary, ...] | None = None
    key_metadata: bytes | None = None
    first_row_id: int | None = None
    place: TreePlace | None = None

    @property
    def key(self) -> tuple[str, int, int]:
        """What tells it from others. The parts of a root or a leaf share a path."""
        return self.path, self.spec_id, self.content

    @property
    def is_root(self) -> bool:
        return self.place is not None and self.place.is_root

    @property
    def live_files(self) -> int | None:
        added, existing = self.added_files_count, self.existing_files_count
        return None if added is None or existing is None else added + existing

    @property
    def live_rows(self) -> int | None:
        added, existing = self.added_rows_count, self.existing_rows_count
        return None if added is None or existing is None else added + existing


def check_not_encrypted(metadata: TableMetadata, snapshot: Snapshot) -> None:
    if snapshot.key_id is not None or metadata.properties.get("encryption.key-id"):
        raise NotSupportedError(
            f"The table of {metadata.file} is encrypted, and encrypted tables are not supported."
        )


def read_manifest_list(
    storage: Storage, metadata: TableMetadata, snapshot: Snapshot
) -> tuple[ManifestFile, ...]:
    check_not_encrypted(metadata, snapshot)
    location = snapshot.manifest_list
    if location is None:
        return tuple(_describe(storage, path, snapshot) for path in snapshot.manifests)
    file = storage.resolve(location)

    def load() -> tuple[ManifestFile, ...]:
        data = storage.read(location)
        with decoding(_KIND, file):
            records = AvroFile(data).records(layouts.manifest_list_record(layouts.LATEST))
            manifests = tuple(map(_from_record, records))
        counts = [(m.content, m.live_files, m.live_rows) for m in manifests]
        if shortfall := missing_files(snapshot, counts):
            raise corrupt(_KIND, file, shortfall)
        return manifests

    key = (_KIND, file, snapshot.id)
    return storage.cache.get(key, load, lambda kept: len(kept) * _BYTES_PER_MANIFEST)


def missing_files(
    snapshot: Snapshot, counts: Sequence[tuple[int, int | None, int | None]]
) -> str | None:
    """How the manifests' (content, live files, live rows) fall short of the summary, if they do.

    An Avro file that is cut between two blocks looks whole, so only the summary can tell.
    """
    # Writers that append nothing say so with counts of zero.
    has_counts = any(key.startswith(("total-", "added-")) for key in snapshot.summary)
    if not counts and not has_counts and snapshot.summary.get("operation") == "append":
        return f"it names no manifest, but snapshot {snapshot.id} is an append"
    for content, noun in ((layouts.DATA, "data"), (layouts.DELETES, "delete")):
        files = _sum([files for kind, files, _ in counts if kind == content])
        rows = _sum([rows for kind, _, rows in counts if kind == content])
        promised = snapshot.total(f"total-{noun}-files") or snapshot.total(f"added-{noun}-files")
        # DuckDB, which keeps no total of equality deletes, also counts the vectors it replaced.
        may_overcount = snapshot.total("total-equality-deletes") is None
        if content and snapshot.first_row_id is not None and may_overcount:
            promised = snapshot.total("added-delete-files")
        if files is None or promised is None or files >= promised:
            continue
        # Some writers miscount files; if every row is accounted for, nothing is lost.
        units = ("position-deletes", "equality-deletes") if content else ("records",)
        promised_rows = sum(snapshot.total(f"total-{unit}") or 0 for unit in units)
        if rows is None or not promised_rows or rows < promised_rows:
            return f"it leads to {files} {noun} files, but snapshot {snapshot.id} has {promised}"
    return None


def write_manifest_list(
    storage: Storage,
    location: str,
    manifests: Sequence[ManifestFile],
    *,
    format_version: int,
    snapshot_id: int,
    parent_id: int | None,
    sequence_number: int,
    first_row_id: int | None = None,
) -> int:
    """Write the list, giving new manifests their numbers. Returns how many row ids it gave out.

    From version 2 every manifest needs its counts: see `manifest_writer.with_counts`.
    """
    header = {
        "snapshot-id": str(snapshot_id),
        "parent-snapshot-id": "null" if parent_id is None else str(parent_id),
        "format-version": str(format_version),
    }
    if format_version > 1:
        header["sequence-number"] = str(sequence_number)
    if format_version > 2:
        header["first-row-id"] = str(first_row_id)
    row_id = first_row_id if format_version > 2 else None
    manifests, added_rows = numbered(manifests, snapshot_id, sequence_number, row_id)
    layout, records = layouts.manifest_list_record(format_version), list(map(_to_record, manifests))
    storage.write(location, write_avro(layout, "manifest_file", records, header))
    return added_rows


def numbered(
    manifests: Sequence[ManifestFile],
    snapshot_id: int,
    sequence_number: int,
    first_row_id: int | None,
) -> tuple[list[ManifestFile], int]:
    """The manifests with what a commit gives to new ones, and how many row ids that took."""
    complete, added_rows = [], 0
    for manifest in manifests:
        if manifest.sequence_number is None:
            manifest = replace(manifest, sequence_number=sequence_number)
        if manifest.min_sequence_number is None:
            manifest = replace(manifest, min_sequence_number=sequence_number)
        if manifest.added_snapshot_id is None:
            manifest = replace(manifest, added_snapshot_id=snapshot_id)
        needs_ids = manifest.content == layouts.DATA and manifest.first_row_id is None
        if needs_ids and first_row_id is not None:
            assert manifest.live_rows is not None
            manifest = replace(manifest, first_row_id=first_row_id + added_rows)
            added_rows += manifest.live_rows or 0
        complete.append(manifest)
    return complete, added_rows


def _describe(storage: Storage, path: str, snapshot: Snapshot) -> ManifestFile:
    """What a list would say of a manifest, in a snapshot that has no list."""
    file = storage.resolve(path)

    def load() -> ManifestFile:
        data = storage.read(path)
        with decoding("manifest", file):
            spec_id = int(AvroFile(data).header.get("partition-spec-id", 0))
        return ManifestFile(path, len(data), spec_id, snapshot.id, layouts.DATA, 0, 0)

    return storage.cache.get(("manifest header", file, snapshot.id), load, lambda _: 0)


def _from_record(record: Json) -> ManifestFile:
    summaries = record.get("partitions")
    counts = {name: expect(record, name, int, None) for name in COUNTS}
    content = expect(record, "content", int, layouts.DATA)
    if content not in (layouts.DATA, layouts.DELETES):
        raise ValueError(f"a manifest has the unknown content {content}")
    if any(count is not None and count < 0 for count in counts.values()):
        raise ValueError("a manifest has a negative count")
    return ManifestFile(
        expect(record, "manifest_path", str),
        expect(record, "manifest_length", int),
        expect(record, "partition_spec_id", int),
        expect(record, "added_snapshot_id", int, None),
        content,
        expect(record, "sequence_number", int, 0),
        expect(record, "min_sequence_number", int, 0),
        **counts,
        partitions=None if summaries is None else tuple(map(_summary, summaries)),
        key_metadata=expect(record, "key_metadata", bytes, None),
        first_row_id=expect(record, "first_row_id", int, None),
    )


def _summary(record: Json) -> FieldSummary:
    return FieldSummary(
        expect(record, "contains_null", bool, True),
        expect(record, "contains_nan", bool, None),
        expect(record, "lower_bound", bytes, None),
        expect(record, "upper_bound", bytes, None),
    )


def _to_record(manifest: ManifestFile) -> dict[str, Any]:
    summaries = manifest.partitions
    return {
        **_fields(manifest),
        "partitions": None if summaries is None else [_fields(summary) for summary in summaries],
        "manifest_path": manifest.path,
        "manifest_length": manifest.length,
        "partition_spec_id": manifest.spec_id,
    }


def _fields(record: ManifestFile | FieldSummary) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__slots__}


def _sum(counts: Sequence[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if len(known) == len(counts) else None
