"""Reading a manifest: its live entries as columns, with inherited values spelt out."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa

from nunatak.iceberg import arrays, layouts
from nunatak.iceberg.avro import AvroFile
from nunatak.iceberg.entries import METRIC_NAMES, with_columns
from nunatak.iceberg.faults import corrupt, decoding
from nunatak.iceberg.manifest_decoder import decode_entries
from nunatak.iceberg.manifest_list import ManifestFile
from nunatak.iceberg.metadata import TableMetadata
from nunatak.iceberg.partitioning import PartitionSpec
from nunatak.iceberg.schema import Schema
from nunatak.iceberg.v4.paths import with_schemes
from nunatak.storage import Storage
from nunatak_sql.errors import NotSupportedError

_KIND = "manifest"
_TYPICAL_ENTRY_BYTES = 200
_REQUIRED = ("status", "file_path", "file_format", "record_count", "file_size_in_bytes")
# fastavro decodes about this many entries in the time that it takes to import Numba.
MANY_ENTRIES = 8_000
_FEW_ENTRIES = _JOINED_AT_ONCE = 64


class Manifest:
    """`entries` leaves the metrics out: they are most of a manifest, and a query needs few."""

    knows_tightness = False  # whether `metric` has "tight_bounds" to give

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
        if name not in METRIC_NAMES:
            return pa.nulls(len(self.entries), pa.bool_())
        maps = arrays.whole(self._table[name])
        keys, found = maps.values.flatten()
        hits = np.flatnonzero(arrays.integers(keys, -1) == field_id)
        owners = np.searchsorted(maps.offsets.to_numpy(), hits, "right") - 1
        ours = (owners >= 0) & (owners < len(maps))
        positions = np.full(len(maps), -1)
        positions[owners[ours][::-1]] = hits[ours][::-1]  # of a repeated key, the first stays
        return found.take(pa.array(positions, mask=positions < 0))

    def with_metrics(self) -> pa.Table:
        """The entries with every field, as the writer takes them."""
        return self._table


class _IndexedManifest(Manifest):
    """Its metrics stay encoded in the file's body, and its table only says where."""

    def __init__(
        self, path: str, spec: PartitionSpec, table: pa.Table, body: Callable[[], bytes]
    ) -> None:
        super().__init__(path, spec, table)
        self._body = body

    def metric(self, name: str, field_id: int) -> pa.Array:
        from nunatak.iceberg import manifest_index

        if name not in METRIC_NAMES:
            return super().metric(name, field_id)
        with decoding(_KIND, self.path):
            return manifest_index.metric(self._body(), self._table[name], name, field_id)

    def with_metrics(self) -> pa.Table:
        from nunatak.iceberg import manifest_index

        with decoding(_KIND, self.path):
            body, table = self._body(), self._table
            maps = {name: manifest_index.metrics(body, table[name], name) for name in METRIC_NAMES}
        return with_columns(table, **maps)


def with_small_joined(manifests: Sequence[Manifest]) -> Iterator[Manifest]:
    """The same entries in order, for `metric`, whose cost on a small manifest is nearly fixed."""

    def is_small(manifest: Manifest) -> bool:
        return type(manifest) is Manifest and len(manifest.entries) <= _FEW_ENTRIES

    for are_small, group in groupby(manifests, is_small):
        run = list(group)
        if not are_small or len(run) == 1:
            yield from run
            continue
        for start in range(0, len(run), _JOINED_AT_ONCE):
            part = run[start : start + _JOINED_AT_ONCE]
            tables = [each.with_metrics().select(["status", *METRIC_NAMES]) for each in part]
            yield Manifest(part[0].path, part[0].spec, pa.concat_tables(tables))


def read_manifest(
    storage: Storage,
    metadata: TableMetadata,
    file: ManifestFile,
    schema: Schema | None = None,
    among: int = 0,
    fetched: bytes | None = None,
) -> Manifest:
    """The manifest, decoded once. Partition values are typed by `schema`, or the current one.

    `among` counts the entries of all the manifests that are being read together.
    """
    path = storage.resolve(file.path)
    spec = spec_of(storage, metadata, file)
    partition_type = metadata.partition_type(spec, schema)

    def load() -> Manifest:
        data = b"" if file.key_metadata else fetched or storage.read(file.path)
        with decoding(_KIND, path):
            if file.key_metadata:
                raise NotSupportedError("it is encrypted, and encrypted tables are not supported.")
            if metadata.is_draft and data.startswith(b"PAR1"):
                raise NotSupportedError(
                    "it is a Parquet manifest under a manifest list, a layout that the draft of "
                    "version 4 does not describe."
                )
            avro = AvroFile(data)
            if max(among, entry_count(file)) >= MANY_ENTRIES:
                from nunatak.iceberg.manifest_index import index_entries

                if indexed := index_entries(avro, spec, partition_type):
                    live = _live_entries(indexed[0], metadata, file, len(data))
                    body = keep_body(
                        storage, (path, file), indexed[1], lambda: _body(storage, file)
                    )
                    return _IndexedManifest(path, spec, live, body)
            stored = decode_entries(avro, spec, partition_type)
            return Manifest(path, spec, _live_entries(stored, metadata, file, len(data)))

    key = _KIND, path, file, partition_type, metadata.is_draft
    return storage.cache.get(key, load, lambda kept: kept.nbytes)


def fetch_manifest(
    storage: Storage, metadata: TableMetadata, schema: Schema, file: ManifestFile
) -> bytes | None:
    """The bytes for `read_manifest`, unless it has no need of them."""
    partition_type = metadata.partition_type(spec_of(storage, metadata, file), schema)
    key = _KIND, storage.resolve(file.path), file, partition_type, metadata.is_draft
    return None if key in storage.cache or file.key_metadata else storage.read(file.path)


def read_deleted(
    storage: Storage, metadata: TableMetadata, file: ManifestFile, schema: Schema
) -> Manifest:
    """The entries that record a file's removal, which no scan needs."""
    path, spec = storage.resolve(file.path), spec_of(storage, metadata, file)
    data = storage.read(file.path)
    with decoding(_KIND, path):
        stored = decode_entries(AvroFile(data), spec, metadata.partition_type(spec, schema))
        deleted = stored.filter(pa.array(arrays.integers(stored["status"]) == layouts.DELETED))
        inherited = {
            "content": _filled(deleted["content"], layouts.DATA, True),
            "snapshot_id": _filled(deleted["snapshot_id"], file.added_snapshot_id, True),
        }
        return Manifest(path, spec, with_columns(deleted, **inherited))


def entry_count(file: ManifestFile) -> int:
    """About how many entries there are to decode."""
    if file.live_files is None:
        return file.length // _TYPICAL_ENTRY_BYTES
    return file.live_files + (file.deleted_files_count or 0)


def spec_of(storage: Storage, metadata: TableMetadata, file: ManifestFile) -> PartitionSpec:
    if file.spec_id not in metadata.specs:
        cause = f"it lacks partition spec {file.spec_id}, which {storage.resolve(file.path)} uses"
        raise corrupt("metadata file", metadata.file, cause)
    return metadata.specs[file.spec_id]


def keep_body(
    storage: Storage, key: Hashable, body: bytes, read: Callable[[], bytes]
) -> Callable[[], bytes]:
    """A way to the body. Bodies have a cache of their own, lest they crowd out the entries."""
    size = len(body)

    def read_again() -> bytes:
        if len(again := read()) != size:
            raise ValueError("it has changed since it was first read")
        return again

    storage.encoded.get(key, lambda: body, len)
    return lambda: storage.encoded.get(key, read_again, len)


def _body(storage: Storage, file: ManifestFile) -> bytes:
    return b"".join([data for _, data in AvroFile(storage.read(file.path)).blocks()])


def _live_entries(
    stored: pa.Table, metadata: TableMetadata, file: ManifestFile, size: int
) -> pa.Table:
    _check_whole(stored, file, size)
    live = inherit(_live(stored), file)
    check_entries(live, file.content)
    if metadata.is_draft:  # so that a file is spelt the same once its entry is in a leaf
        return with_columns(live, file_path=with_schemes(arrays.whole(live["file_path"])))
    return live


def check_required(stored: pa.Table, *others: str) -> None:
    for name in (*_REQUIRED, *others):
        if stored[name].null_count:
            raise ValueError(f"an entry has no {name}")


def _check_whole(stored: pa.Table, file: ManifestFile, size: int) -> None:
    check_required(stored)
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


def inherit(entries: pa.Table, file: ManifestFile, row_ids: bool = True) -> pa.Table:
    """Live entries, with what they leave to their manifest spelt out."""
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
    if row_ids and file.first_row_id is not None and file.content == layouts.DATA:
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
    if column.null_count == len(column) and np.all(where):
        return pa.repeat(pa.scalar(value, column.type), len(column))
    filled = arrays.integers(column, value)
    return pa.array(filled, column.type, mask=~(arrays.valid(column) | where))


def check_entries(entries: pa.Table, kind: int | None) -> None:
    """`kind` is the manifest's content, if it has only one."""
    content = arrays.integers(entries["content"])
    is_delete = (content == layouts.POSITION_DELETES) | (content == layouts.EQUALITY_DELETES)
    fits = is_delete if kind == layouts.DELETES else content == layouts.DATA
    if kind is not None and not fits.all():
        raise ValueError("an entry's content is not of the kind that the manifest list gives")
    if (arrays.integers(entries["record_count"]) < 0).any():
        raise ValueError("an entry has a negative record count")
    keys = arrays.whole(entries["key_metadata"])
    if keys.null_count < len(keys) and arrays.byte_spans(keys)[2].any():
        raise NotSupportedError("its files are encrypted, and encrypted tables are not supported.")
