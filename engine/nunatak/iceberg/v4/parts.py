"""The tree, shown as the manifests of earlier versions.

Those are each of one partition spec, and hold data files or deletes. So a root or a leaf is
shown as one *part* for each spec and kind, and a data file's deletion vector as a delete file.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from nunatak.iceberg import arrays, layouts
from nunatak.iceberg.entries import FLAT_TYPE, METRIC_NAMES, with_columns
from nunatak.iceberg.faults import corrupt, decoding
from nunatak.iceberg.manifest import Manifest, spec_of
from nunatak.iceberg.manifest_list import ManifestFile, TreePlace, missing_files
from nunatak.iceberg.metadata import Snapshot, TableMetadata
from nunatak.iceberg.partitioning import PartitionSpec
from nunatak.iceberg.schema import Schema
from nunatak.iceberg.v4 import pointers, stats
from nunatak.iceberg.v4.columns import Columns
from nunatak.iceberg.v4.layout import MODIFIED
from nunatak.iceberg.v4.nodes import Node, kind_of, node_key, read_node
from nunatak.iceberg.v4.tracked import Tracked, is_live, with_partition_type, with_plain_status
from nunatak.storage import Storage
from nunatak.storage.secrets import shown_location

_FLAT = [field for field in FLAT_TYPE if field.name not in METRIC_NAMES]
_BYTES_PER_PART = 1024


class _Part(Manifest):
    """Its entries are those of `files`, and then some deletion vectors."""

    knows_tightness = True

    def __init__(self, path: str, spec: PartitionSpec, entries: pa.Table, files: Tracked) -> None:
        self.path = path
        self.spec = spec
        self.entries = self._table = entries
        self._files = files
        self._latest: tuple[int, Columns] | None = None  # one column's are wanted together

    def metric(self, name: str, field_id: int) -> pa.Array:
        latest = self._latest
        if latest is None or latest[0] != field_id:
            base = stats.base_id(field_id) if len(self._files.entries) else None
            latest = self._latest = field_id, self._files.stats(base) if base else {}
        return self._metric(latest[1], name, field_id)

    def with_metrics(self) -> pa.Table:
        stored, table = self._files.stats(), self.entries
        ids = [id for id in map(stats.column_id, stored) if id is not None]
        for name in (*METRIC_NAMES, stats.TIGHT):
            columns = [self._metric(stored, name, id) for id in ids or [0]]
            table = table.append_column(name, _as_maps(ids or [0], columns))
        return table

    def _metric(self, stored: Columns, name: str, field_id: int) -> pa.Array:
        count = len(self._files.entries)
        with decoding("manifest", self.path):
            found = stats.as_metric(stored, name, field_id, count)
        vectors = len(self.entries) - count
        return pa.concat_arrays([found, pa.nulls(vectors, found.type)]) if vectors else found


def root_of(
    location: str, snapshot_id: int, sequence_number: int, first_row_id: int | None
) -> ManifestFile:
    """Enough of a root to read it."""
    return ManifestFile(
        location,
        0,
        pointers.MIXED,
        snapshot_id,
        sequence_number=sequence_number,
        first_row_id=first_row_id,
        place=TreePlace(is_root=True),
    )


def snapshot_root(snapshot: Snapshot) -> ManifestFile:
    assert snapshot.root_manifest is not None
    numbers = snapshot.id, snapshot.sequence_number, snapshot.first_row_id
    return root_of(snapshot.root_manifest, *numbers)


def list_parts(
    storage: Storage, metadata: TableMetadata, snapshot: Snapshot
) -> tuple[ManifestFile, ...]:
    root = snapshot_root(snapshot)
    parts = parts_under(storage, metadata, root)
    if shortfall := missing_files(
        snapshot, [(p.content, p.live_files, p.live_rows) for p in parts]
    ):
        raise corrupt(kind_of(root), storage.resolve(root.path), shortfall)
    return parts


def parts_under(
    storage: Storage, metadata: TableMetadata, root: ManifestFile
) -> tuple[ManifestFile, ...]:
    """Those of the root itself, and of all that it leads to."""

    def load() -> tuple[ManifestFile, ...]:
        node = read_node(storage, metadata, root)
        parts = list(_described(node, root))
        for file in node.manifests:
            if file.spec_id == pointers.MIXED:
                found = list(_described(read_node(storage, metadata, file), file))
                # Even an empty leaf is opened by readers, so it must not pass for an orphan.
                parts += found or [replace(file, spec_id=metadata.spec.id)]
                continue
            parts.append(file)
            if file.place and file.place.vectors and any(file.place.vectors):
                parts.append(_deletes_of(file, file.place.vectors))
        return tuple(parts)

    key = "parts", node_key(storage, metadata, root)
    return storage.cache.get(key, load, lambda kept: len(kept) * _BYTES_PER_PART)


def read_part(
    storage: Storage,
    metadata: TableMetadata,
    file: ManifestFile,
    schema: Schema | None,
    fetched: bytes | None = None,
    gone: bool = False,
) -> Manifest:
    """Its live entries or, with `gone`, those that record a removal."""
    path, spec = storage.resolve(file.path), spec_of(storage, metadata, file)
    partition_type = metadata.partition_type(spec, schema)

    def load() -> Manifest:
        node = read_node(storage, metadata, whole_of(file), fetched)
        with decoding(kind_of(file), path):
            if not gone and not file.is_root:
                check_leaf(node, file)
            tracked = (node.gone if gone else node.live).get(spec.id)
            if tracked is None:
                nothing = pa.schema(_FLAT).empty_table()
                return _Part(path, spec, _empty(nothing, spec), Tracked(nothing, lambda _: {}))
            entries = with_partition_type(tracked.entries, partition_type)
            own, vectored = members(entries, file.content)
            tables = [_files(entries if own.all() else entries.filter(pa.array(own)))]
            if vectored.any():
                tables.append(_vectors(entries.filter(pa.array(vectored)), file))
            return _Part(path, spec, pa.concat_tables(tables), tracked.where(own))

    key = _Part, node_key(storage, metadata, file), spec.id, file.content, partition_type, gone
    return storage.cache.get(key, load, lambda kept: kept.nbytes)


def members(entries: pa.Table, content: int) -> tuple[arrays.Mask, arrays.Mask]:
    """Which entries are files of a part, and which have a vector that follows those in it."""
    is_data = arrays.integers(entries["content"]) == layouts.DATA
    if content == layouts.DELETES:
        return ~is_data, arrays.valid(entries["vector_path"])
    is_shown = is_live(entries) | (arrays.integers(entries["status"]) == layouts.DELETED)
    return is_data & is_shown, np.zeros_like(is_data)


def whole_of(part: ManifestFile) -> ManifestFile:
    """The part of a leaf's vectors says nothing of the leaf's own kind."""
    return replace(part, content=layouts.DATA) if part.place and part.place.is_vectors else part


def vector_counts(entries: pa.Table, snapshot_id: int | None) -> tuple[int, ...]:
    """As `pointers.counts_of`, for the vectors of the entries that a snapshot wrote."""
    if entries["vector_path"].null_count == len(entries):
        return pointers.NO_VECTORS
    has_one = arrays.valid(entries["vector_path"])
    rows = arrays.integers(entries["vector_rows"])
    return pointers.counts_of(_vector_status(entries, snapshot_id)[has_one], rows[has_one])


def check_leaf(node: Node, file: ManifestFile) -> None:
    """A scan relies on the root to say which leaves hold files, and which hold vectors."""
    assert file.place is not None
    if file.place.vectors is None:
        return
    if others := node.live.keys() - {file.spec_id}:
        raise ValueError(_unlike_root(file, f"files of partition spec {min(others)}", "none"))
    tables = [tracked.entries for tracked in node.live.values()]
    found = sum(map(len, tables))
    if not file.place.is_vectors and found != file.live_files:
        raise ValueError(_unlike_root(file, f"{found} files", file.live_files))
    vectors = found - sum(entries["vector_path"].null_count for entries in tables)
    if vectors != (promised := sum(file.place.vectors[:2])):
        raise ValueError(_unlike_root(file, f"{vectors} deletion vectors", promised))


def _unlike_root(leaf: ManifestFile, found: str, promised: object) -> str:
    cause = f"it has {found}, but its root says {promised}"
    if leaf.place and leaf.place.root:
        cause += f". The damage may be in that root, {shown_location(leaf.place.root)}"
    return cause


def _described(node: Node, file: ManifestFile) -> Iterator[ManifestFile]:
    """The parts of a root, or of a leaf of which the root says too little."""
    place = TreePlace(file.is_root)
    found = sum(len(tracked.entries) for tracked in node.live.values())
    if not file.is_root and found < (file.live_files or 0):
        cause = _unlike_root(file, f"{found} files", file.live_files)
        raise corrupt(kind_of(file), file.path, cause)
    for id in sorted(node.live.keys() | node.gone.keys()):
        tables = [by_spec[id].entries for by_spec in (node.live, node.gone) if id in by_spec]
        entries = pa.concat_tables(tables, promote_options="permissive")
        status, rows = arrays.integers(entries["status"]), arrays.integers(entries["record_count"])
        is_data = arrays.integers(entries["content"]) == layouts.DATA
        numbers = arrays.integers(entries["sequence_number"])
        whole = replace(file, length=node.length, spec_id=id, partitions=None, place=place)
        for content, own in (layouts.DATA, is_data), (layouts.DELETES, ~is_data):
            counts = np.array(pointers.counts_of(status[own], rows[own]))
            if content == layouts.DELETES:
                counts += vector_counts(entries, file.added_snapshot_id)
            if counts.any():
                least = int(numbers[own & is_live(entries)].min(initial=file.sequence_number or 0))
                is_vectors = content != file.content and not file.is_root
                yield pointers.recounted(
                    whole,
                    counts.tolist(),
                    content=content,
                    min_sequence_number=least,
                    place=replace(place, is_vectors=is_vectors),
                )


def _deletes_of(leaf: ManifestFile, counts: tuple[int, ...]) -> ManifestFile:
    assert leaf.place is not None
    place = TreePlace(vectors=counts, is_vectors=True, root=leaf.place.root)
    least = leaf.sequence_number  # a vector is never older than its file, so is never spent
    return pointers.recounted(
        leaf, counts, content=layouts.DELETES, min_sequence_number=least, place=place
    )


def _files(entries: pa.Table) -> pa.Table:
    entries, given = with_plain_status(entries), set(entries.column_names)
    return pa.table(
        {
            f.name: entries[f.name] if f.name in given else pa.nulls(len(entries), f.type)
            for f in _FLAT
        }
    )


def _vectors(entries: pa.Table, file: ManifestFile) -> pa.Table:
    """The draft gives a vector no sequence number, so one that is not new takes its file's."""
    status = _vector_status(entries, file.added_snapshot_id)
    older = arrays.integers(entries["sequence_number"])
    numbers = pa.array(np.where(status == layouts.ADDED, file.sequence_number or 0, older))
    ids = [arrays.integers(entries[name]) for name in ("snapshot_id", "vector_snapshot_id")]
    offsets, sizes = (arrays.integers(entries[name]) for name in ("vector_offset", "vector_size"))
    count = len(entries)
    columns = {
        "status": pa.array(status.astype(np.int32)),
        "snapshot_id": pa.array(np.where(status == layouts.DELETED, *ids)),
        "sequence_number": numbers,
        "file_sequence_number": numbers,
        "content": pa.array(np.full(count, layouts.POSITION_DELETES, np.int32)),
        "file_path": entries["vector_path"],
        "file_format": pa.repeat("PUFFIN", count),
        "partition": entries["partition"],
        "record_count": entries["vector_rows"],
        "file_size_in_bytes": pa.array(offsets + sizes),  # the least that it can be
        "referenced_data_file": entries["file_path"],
        "content_offset": entries["vector_offset"],
        "content_size_in_bytes": entries["vector_size"],
    }
    return _files(pa.table(columns))


def _vector_status(entries: pa.Table, snapshot_id: int | None) -> arrays.Integers:
    status = arrays.integers(entries["status"])
    is_new = (status == MODIFIED) | (status == layouts.ADDED)
    is_new &= arrays.integers(entries["vector_snapshot_id"], -1) == snapshot_id
    live = np.where(is_new, layouts.ADDED, layouts.EXISTING)
    return np.where(is_live(entries), live, layouts.DELETED)


def _empty(nothing: pa.Table, spec: PartitionSpec) -> pa.Table:
    type = pa.struct([(str(field.field_id), pa.null()) for field in spec.fields])
    return with_columns(nothing, partition=pa.array([], type))


def _as_maps(ids: list[int], columns: list[pa.Array]) -> pa.Array:
    """For each entry, the `key` and `value` pairs of the columns in which it is not null."""
    count = len(columns[0])
    rows, which = np.nonzero(np.stack([arrays.valid(column) for column in columns], axis=1))
    keys = pa.array(np.array(ids, np.int32)[which])
    found = pa.concat_arrays(columns).take(which * count + rows)
    offsets = np.searchsorted(rows, np.arange(count + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(
        offsets, pa.StructArray.from_arrays([keys, found], ["key", "value"])
    )
