"""Reading a root or a leaf: its entries by partition spec, and the manifests that it leads to."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nunatak.iceberg import arrays, layouts
from nunatak.iceberg.entries import with_columns
from nunatak.iceberg.faults import decoding
from nunatak.iceberg.manifest import check_entries, check_required, inherit, keep_body
from nunatak.iceberg.manifest_list import ManifestFile
from nunatak.iceberg.metadata import TableMetadata
from nunatak.iceberg.partitioning import PartitionSpec
from nunatak.iceberg.transforms import VOID
from nunatak.iceberg.v4 import layout, pointers
from nunatak.iceberg.v4.checksum import verified
from nunatak.iceberg.v4.columns import ColumnFile, Columns
from nunatak.iceberg.v4.paths import resolve_all
from nunatak.iceberg.v4.tracked import Tracked, is_live
from nunatak.storage import Storage
from nunatak_sql.errors import NotSupportedError

_INFO_IDS = {**layout.COUNT_IDS, "min_sequence_number": 516, "format_version": 157}
_VECTOR_KEY_ID = 149
_UNSETTLED = {
    layout.COLUMN_FILES_ID: "column files",
    layout.LEAF_BITMAP_ID: "a bitmap of a leaf's removed entries (manifest_info.dv)",
}
_IDS = [id for id, _ in layout.COLUMNS.values()]
_IDS += [*_INFO_IDS.values(), *_UNSETTLED, _VECTOR_KEY_ID, layout.PARTITION_ID]
_BYTES_PER_POINTER = 1024


@dataclass(frozen=True, slots=True)
class Node:
    """`live` and `gone` are by spec id. Inherited values are spelt out, and paths absolute."""

    length: int
    live: Mapping[int, Tracked]
    gone: Mapping[int, Tracked]  # what its snapshot deleted or replaced
    manifests: tuple[ManifestFile, ...]
    nbytes: int


def kind_of(file: ManifestFile) -> str:
    return "root manifest" if file.is_root else "manifest"


def read_node(
    storage: Storage, metadata: TableMetadata, file: ManifestFile, fetched: bytes | None = None
) -> Node:
    """The whole of the root or the leaf that `file` is, or is a part of."""

    def load() -> Node:
        path = storage.resolve(file.path)
        data = b"" if file.key_metadata else fetched or storage.read(file.path)
        with decoding(kind_of(file), path):
            if file.key_metadata:
                raise NotSupportedError("it is encrypted, and encrypted tables are not supported.")
            key = node_key(storage, metadata, file)
            body = keep_body(
                storage, key, verified(data), lambda: verified(storage.read(file.path))
            )
            return _decode(ColumnFile(body), metadata, file, path, len(data))

    return storage.cache.get(node_key(storage, metadata, file), load, _weight)


def keep_node(storage: Storage, metadata: TableMetadata, file: ManifestFile, node: Node) -> None:
    """Spare `read_node` the decoding of a file that was just written."""
    storage.cache.get(node_key(storage, metadata, file), lambda: node, _weight)


def node_key(storage: Storage, metadata: TableMetadata, file: ManifestFile) -> Hashable:
    inherited = file.added_snapshot_id, file.sequence_number, file.first_row_id
    return Node, storage.resolve(file.path), metadata.location, inherited


def _weight(node: Node) -> int:
    return node.nbytes + _BYTES_PER_POINTER * len(node.manifests)


def _decode(
    stored: ColumnFile, metadata: TableMetadata, file: ManifestFile, path: str, length: int
) -> Node:
    columns = stored.read(_IDS)
    if not stored.rows:
        return Node(length, {}, {}, (), 0)
    as_stored = _flat(columns, stored.rows)
    entries = _resolved(as_stored, metadata.location)
    alive, content = is_live(entries), arrays.integers(entries["content"])
    _check(entries, columns, alive, file)
    is_file = content < layout.DATA_MANIFEST
    leading = np.flatnonzero(alive & ~is_file)
    hints = pointers.decode_hints(stored.properties.get(layout.HINTS_KEY))
    keys = as_stored["file_path"].take(leading).to_pylist()
    rows = _pointer_rows(entries, columns, leading, file) if len(leading) else []
    manifests = tuple(
        pointers.from_entry(row, hints.get(key), path) for row, key in zip(rows, keys, strict=True)
    )
    if len({manifest.path for manifest in manifests}) < len(manifests):
        raise ValueError("it lists a manifest twice")

    def read_stats(id: int) -> Columns:
        with decoding(kind_of(file), path):
            return stored.read([id])

    def by_spec(
        wanted: arrays.Mask, complete: Callable[[pa.Table], pa.Table]
    ) -> dict[int, Tracked]:
        if not wanted.any():
            return {}
        positions = None if wanted.all() else np.flatnonzero(wanted)
        chosen = complete(entries if positions is None else entries.take(positions))
        spec_ids = _spec_ids(chosen, metadata)
        chosen = with_columns(chosen, spec_id=pa.array(spec_ids.astype(np.int32)))
        sections = {}
        for id in np.unique(spec_ids).tolist():
            partition = _partition(columns, metadata.specs[id], stored.rows)
            partition = partition if positions is None else partition.take(positions)
            every = Tracked(chosen.append_column("partition", partition), read_stats, positions)
            sections[id] = every.where(spec_ids == id)
        return sections

    live = by_spec(alive & is_file, lambda chosen: _completed(chosen, file))
    gone = by_spec(~alive & is_file, lambda chosen: _dated(chosen, file))
    return Node(length, live, gone, manifests, entries.get_total_buffer_size() + stored.nbytes)


def _flat(columns: Columns, count: int) -> pa.Table:
    return pa.table(
        {
            name: columns[id].cast(type) if id in columns else pa.nulls(count, type)
            for name, (id, type) in layout.COLUMNS.items()
        }
    )


def _resolved(entries: pa.Table, location: str) -> pa.Table:
    names = [n for n in ("file_path", "vector_path") if entries[n].null_count < len(entries)]
    paths = {name: resolve_all(location, arrays.whole(entries[name])) for name in names}
    return with_columns(entries, **paths)


def _check(entries: pa.Table, columns: Columns, alive: arrays.Mask, file: ManifestFile) -> None:
    check_required(entries, "content")
    status, content = arrays.integers(entries["status"]), arrays.integers(entries["content"])
    if ((status < layouts.EXISTING) | (status > layout.MODIFIED)).any():
        raise ValueError("an entry has an unknown status")
    if (content == layouts.POSITION_DELETES).any():
        raise ValueError("it lists a position delete file, which version 4 forbids")
    if ((content < layouts.DATA) | (content > layout.DELETE_MANIFEST)).any():
        raise NotSupportedError("an entry has a content type that this release does not know.")
    if not file.is_root and (content >= layout.DATA_MANIFEST).any():
        raise ValueError("it is a leaf, and lists a manifest")
    for id, what in _UNSETTLED.items():
        if id in columns and (alive & _is_given(columns[id])).any():
            raise NotSupportedError(f"it uses {what}, which version 4 has not settled.")
    if _VECTOR_KEY_ID in columns and _is_given(columns[_VECTOR_KEY_ID]).any():
        raise NotSupportedError("its files are encrypted, and encrypted tables are not supported.")
    has_vector = arrays.valid(entries["vector_path"])
    if any((arrays.valid(entries[name]) != has_vector).any() for name in layout.VECTOR):
        raise ValueError("an entry has only a part of a deletion vector")
    if (has_vector & (content != layouts.DATA)).any():
        raise ValueError("an entry that is no data file has a deletion vector")
    if (arrays.integers(entries["vector_rows"]) < 0).any():
        raise ValueError("a deletion vector has a negative cardinality")


def _is_given(column: pa.Array) -> arrays.Mask:
    if isinstance(column, pa.ListArray):
        return np.asarray(np.diff(column.offsets.to_numpy()) > 0)
    return arrays.valid(column)


def _pointer_rows(
    entries: pa.Table, columns: Columns, positions: arrays.Integers, root: ManifestFile
) -> list[dict[str, object]]:
    for name, id in _INFO_IDS.items():
        entries = entries.append_column(name, columns.get(id, pa.nulls(len(entries))))
    return list(inherit(entries.take(positions), root, row_ids=False).to_pylist())


def _completed(live: pa.Table, file: ManifestFile) -> pa.Table:
    # How a root's own files would inherit row ids is not laid down, so we spell them out.
    live = inherit(live, file, row_ids=not file.is_root)
    check_entries(live, None if file.is_root else file.content)
    undated = arrays.valid(live["vector_path"]) & ~arrays.valid(live["vector_snapshot_id"])
    if undated.any():
        raise ValueError("a deletion vector has no dv_snapshot_id")
    return live


def _dated(gone: pa.Table, file: ManifestFile) -> pa.Table:
    ids = arrays.integers(gone["snapshot_id"], file.added_snapshot_id or 0)
    return with_columns(gone, snapshot_id=pa.array(ids))


def _spec_ids(entries: pa.Table, metadata: TableMetadata) -> arrays.Integers:
    only = metadata.spec.id if len(metadata.specs) == 1 else pointers.MIXED
    ids = arrays.integers(entries["spec_id"], only)
    if unknown := set(np.unique(ids).tolist()) - metadata.specs.keys():
        raise ValueError(f"an entry has no partition spec that the table knows ({min(unknown)})")
    return ids


def _partition(columns: Columns, spec: PartitionSpec, count: int) -> pa.Array:
    if not spec.fields:
        return pa.Array.from_buffers(pa.struct([]), count, [None])
    if any(f.field_id not in columns and f.transform != VOID for f in spec.fields):
        raise ValueError(f"its partitions lack a field of partition spec {spec.id}")
    parts = [pa.nulls(count) if f.transform == VOID else columns[f.field_id] for f in spec.fields]
    return pa.StructArray.from_arrays(parts, [str(field.field_id) for field in spec.fields])
