"""Reading a manifest: its live entries as columns, with inherited values spelt out."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from nunatak.iceberg import arrays, layouts
from nunatak.iceberg.entries import METRIC_NAMES, with_columns
from nunatak.iceberg.faults import corrupt, decoding
from nunatak.iceberg.manifest_decoder import decode_entries
from nunatak.iceberg.manifest_list import ManifestFile
from nunatak.iceberg.metadata import TableMetadata
from nunatak.iceberg.partitioning import PartitionSpec
from nunatak.iceberg.schema import Schema
from nunatak.storage import Storage
from nunatak_sql.errors import NotSupportedError

_KIND = "manifest"
_REQUIRED = ("status", "file_path", "file_format", "record_count", "file_size_in_bytes")


class Manifest:
    """`entries` leaves the metrics out: they are most of a manifest, and a query needs few."""

    def __init__(self, path: str, spec: PartitionSpec, table: pa.Table) -> None:
        self.path = path
        self.spec = spec
        self.entries = table.drop_columns(METRIC_NAMES)
        self._table = table

    @property
    def nbytes(self) -> int:
        return int(self._table.get_total_buffer_size())

    def metric(self, name: str, field_id: int) -> pa.Array:
        """One field's value in a map such as "lower_bounds", for each entry; null if absent."""
        maps = arrays.whole(self._table[name])
        keys, found = maps.values.flatten()
        hits = np.flatnonzero(arrays.integers(keys, -1) == field_id)
        owners = np.searchsorted(maps.offsets.to_numpy(), hits, "right") - 1
        ours = (owners >= 0) & (owners < len(maps))
        positions = np.full(len(maps), -1)
        positions[owners[ours]] = hits[ours]
        return found.take(pa.array(positions, mask=positions < 0))

    def with_metrics(self) -> pa.Table:
        """The entries with every field, as the writer takes them."""
        return self._table


def read_manifest(
    storage: Storage, metadata: TableMetadata, file: ManifestFile, schema: Schema | None = None
) -> Manifest:
    """The manifest, decoded once. Partition values are typed by `schema`, or the current one."""
    path = storage.resolve(file.path)
    spec = spec_of(storage, metadata, file)
    partition_type = metadata.partition_type(spec, schema)

    def load() -> Manifest:
        data = b"" if file.key_metadata else storage.read(file.path)
        with decoding(_KIND, path):
            if file.key_metadata:
                raise NotSupportedError("it is encrypted, and encrypted tables are not supported.")
            stored = decode_entries(data, spec, partition_type)
            _check_whole(stored, file, len(data))
            live = _inherit(_live(stored), file)
            _check_entries(live, file)
            return Manifest(path, spec, live)

    return storage.cache.get((_KIND, path, file, partition_type), load, lambda kept: kept.nbytes)


def spec_of(storage: Storage, metadata: TableMetadata, file: ManifestFile) -> PartitionSpec:
    if file.spec_id not in metadata.specs:
        cause = f"it lacks partition spec {file.spec_id}, which {storage.resolve(file.path)} uses"
        raise corrupt("metadata file", metadata.file, cause)
    return metadata.specs[file.spec_id]


def _check_whole(stored: pa.Table, file: ManifestFile, size: int) -> None:
    for name in _REQUIRED:
        if stored[name].null_count:
            raise ValueError(f"an entry has no {name}")
    status = arrays.integers(stored["status"])
    if ((status < layouts.EXISTING) | (status > layouts.DELETED)).any():
        raise ValueError("an entry has an unknown status")
    # A file cut between blocks looks whole. Writers get the length wrong more often than the
    # counts, so the length decides only where there are none.
    live = np.count_nonzero(status != layouts.DELETED)
    if file.live_files is None and size < file.length:
        raise ValueError(f"it has {size} bytes, but the manifest list says {file.length}")
    if live < (file.live_files or 0):
        raise ValueError(f"it has {live} files, but the manifest list says {file.live_files}")


def _live(stored: pa.Table) -> pa.Table:
    live = arrays.integers(stored["status"]) != layouts.DELETED
    return stored if live.all() else stored.filter(pa.array(live))


def _inherit(entries: pa.Table, file: ManifestFile) -> pa.Table:
    added = arrays.integers(entries["status"]) == layouts.ADDED
    if file.sequence_number and not (added | arrays.valid(entries["sequence_number"])).all():
        raise ValueError("an existing entry has no sequence number")
    inheriting = added | (file.sequence_number == 0)
    inherited = {
        "content": _filled(entries["content"], layouts.DATA, True),
        "snapshot_id": _filled(entries["snapshot_id"], file.added_snapshot_id, True),
        **{
            name: _filled(entries[name], file.sequence_number, inheriting)
            for name in ("sequence_number", "file_sequence_number")
        },
    }
    if file.first_row_id is not None and file.content == layouts.DATA:
        known = arrays.valid(entries["first_row_id"])
        rows = np.where(known, 0, arrays.integers(entries["record_count"]))
        given = file.first_row_id + np.cumsum(rows) - rows
        inherited["first_row_id"] = pa.array(
            np.where(known, arrays.integers(entries["first_row_id"]), given)
        )
    return with_columns(entries, **inherited)


def _filled(column: pa.ChunkedArray, value: int | None, where: arrays.Mask | bool) -> pa.Array:
    if value is None or not column.null_count:
        return column
    filled = arrays.integers(column, value)
    return pa.array(filled, column.type, mask=~(arrays.valid(column) | where))


def _check_entries(entries: pa.Table, file: ManifestFile) -> None:
    content = arrays.integers(entries["content"])
    is_delete = (content == layouts.POSITION_DELETES) | (content == layouts.EQUALITY_DELETES)
    if not (is_delete if file.content == layouts.DELETES else content == layouts.DATA).all():
        raise ValueError("an entry's content is not of the kind that the manifest list gives")
    if (arrays.integers(entries["record_count"]) < 0).any():
        raise ValueError("an entry has a negative record count")
    keys = arrays.whole(entries["key_metadata"])
    if keys.null_count < len(keys) and arrays.byte_spans(keys)[2].any():
        raise NotSupportedError("its files are encrypted, and encrypted tables are not supported.")
