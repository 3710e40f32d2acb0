"""A snapshot's manifests and files. They never change, so what is learnt of them is kept."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import TypeVar

from nunatak.iceberg import layouts
from nunatak.iceberg.arrays import Mask
from nunatak.iceberg.contents import fetch, list_manifests, open_manifest
from nunatak.iceberg.faults import corrupt
from nunatak.iceberg.manifest import Manifest, entry_count, spec_of
from nunatak.iceberg.manifest_list import ManifestFile, missing_files
from nunatak.iceberg.metadata import Snapshot, TableMetadata
from nunatak.iceberg.schema import Schema
from nunatak.scan.manifest_threads import for_each_manifest
from nunatak.scan.pruning.witnesses import FileGroup, ManifestGroup
from nunatak.scan.remote import REQUESTS_AT_ONCE, ahead, is_remote
from nunatak.storage import Storage
from nunatak_sql.stopping import checkpoint

T = TypeVar("T")

_BYTES_PER_RECORD = 2048


class SnapshotFiles:
    """One snapshot under one schema. Get it from `of`, so that queries share it."""

    def __init__(
        self, storage: Storage, metadata: TableMetadata, snapshot: Snapshot | None, schema: Schema
    ) -> None:
        self.schema = schema
        self._storage = storage
        self._metadata = metadata
        self._identity = object()
        self.manifests = list_manifests(storage, metadata, snapshot) if snapshot else ()
        alike: dict[tuple[int, int], list[ManifestFile]] = defaultdict(list)
        for file in self.manifests:
            alike[file.content, file.spec_id].append(file)
        groups = [
            ManifestGroup(schema, spec_of(storage, metadata, files[0]), files)
            for files in alike.values()
        ]
        self.data = [group for group in groups if group.content == layouts.DATA]
        self.deletes = [group for group in groups if group.content == layouts.DELETES]
        # Version 1 may leave the counts out, and then only the manifests can give them.
        uncounted = [m for m in self.manifests if m.live_files is None or m.live_rows is None]
        self._fetch(uncounted)
        counts = [self._count(file) for file in self.manifests]
        if snapshot and (shortfall := missing_files(snapshot, counts)):
            listing = snapshot.listing and storage.resolve(snapshot.listing)
            # Without counts or a length to go by, a manifest that is cut off seems to be empty.
            for file, (_, found, _) in zip(self.manifests, counts, strict=True):
                if file.live_files is None and not found:
                    raise corrupt("manifest", storage.resolve(file.path), shortfall)
            raise corrupt("list of manifests in", listing or metadata.file, shortfall)
        self.file_count = sum(files for content, files, _ in counts if content == layouts.DATA)
        self.listed_rows = sum(rows for content, _, rows in counts if content == layouts.DATA)

    @staticmethod
    def of(
        storage: Storage, metadata: TableMetadata, snapshot: Snapshot | None, schema: Schema
    ) -> SnapshotFiles:
        return storage.cache.get(
            (SnapshotFiles, storage.move, snapshot, schema, metadata.is_draft),
            lambda: SnapshotFiles(storage, metadata, snapshot, schema),
            lambda kept: (len(kept.manifests) + len(metadata.snapshots)) * _BYTES_PER_RECORD,
        )

    def remember(self, key: Hashable, load: Callable[[], T], weigh: Callable[[T], int]) -> T:
        """Keep something that follows from the snapshot, the schema and `key` alone."""
        return self._storage.cache.get((self._identity, key), load, weigh)

    def read(self, group: ManifestGroup, wanted: Mask) -> FileGroup:
        """The files of some of a group's manifests, of which there is at least one."""

        def load() -> FileGroup:
            files = list(itertools.compress(group.files, wanted.tolist()))
            return FileGroup(self.schema, self._manifests(files))

        key = (FileGroup, group.content, group.spec.id, wanted.tobytes())
        return self.remember(key, load, lambda kept: sum(m.nbytes for m in kept.manifests))

    def all_data(self) -> list[FileGroup]:
        return [self.read(g, g.may_have_files) for g in self.data if g.may_have_files.any()]

    @cached_property
    def row_count(self) -> int:
        """The rows of all data files, before deletes."""
        return sum(int(group.rows.sum()) for group in self.all_data())

    def fetch_all(self) -> None:
        """Have the manifests of every spec, and of deletes too, arrive together."""
        self.remember("fetched", lambda: self._fetch(self.manifests), lambda _: 0)

    def _fetch(self, files: Sequence[ManifestFile]) -> None:
        if self._are_remote(files := [file for file in files if file.live_files != 0]):
            self._manifests(files)

    def _are_remote(self, files: Sequence[ManifestFile]) -> bool:
        return len(files) > 1 and is_remote(self._storage.resolve(files[0].path))

    def _manifests(self, files: Sequence[ManifestFile]) -> list[Manifest]:
        entries = sum(map(entry_count, files))
        read = partial(
            open_manifest, self._storage, self._metadata, schema=self.schema, among=entries
        )
        if not self._are_remote(files):
            return for_each_manifest(read, files, entries)
        # One thread decodes them as they arrive. More would only fight for the GIL.
        get = partial(fetch, self._storage, self._metadata, self.schema)
        manifests = []
        for file, data in ahead(files, get, lambda file: file.length, REQUESTS_AT_ONCE):
            checkpoint()
            manifests.append(read(file, fetched=data))
        return manifests

    def _count(self, file: ManifestFile) -> tuple[int, int, int]:
        if file.live_files is not None and file.live_rows is not None:
            return file.content, file.live_files, file.live_rows
        group = FileGroup(self.schema, self._manifests([file]))
        return file.content, len(group), int(group.rows.sum())
