"""Making snapshots: adding and removing data and delete files on a branch."""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from nunatak.catalog import changes
from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg import layouts
from nunatak.iceberg.entries import entries_from_rows
from nunatak.iceberg.manifest_list import ManifestFile
from nunatak.iceberg.manifest_writer import write_manifest
from nunatak.iceberg.metadata import Snapshot, TableMetadata
from nunatak.iceberg.puffin import read_deletion_vector
from nunatak.storage.paths import bare_path, same_file
from nunatak.write.conflicts import Origin, check_change, check_missing, conflict, head_of
from nunatak.write.file_change import Entry, FileChange
from nunatak.write.listing import Listing, publish, write_list
from nunatak.write.locations import NewFiles
from nunatak.write.manifests import DeleteId, ManifestSet
from nunatak.write.summary import Tally, summarize

_MANIFEST_ENTRIES = 50_000


class _Batch(NamedTuple):
    """New files of one spec, all data or all deletes."""

    spec_id: int
    files: Sequence[Entry]
    entries: pa.Table


def new_snapshot_id() -> int:
    return secrets.randbelow(2**63 - 1) + 1


class NewSnapshot:
    """The step for a FileChange. The manifests of its new data files serve every attempt."""

    def __init__(self, change: FileChange, origin: Origin, names: NewFiles) -> None:
        self.change = change
        self.origin = origin
        self.snapshot_id = new_snapshot_id()
        self._names = names
        self._added = self._numbered(change.added)
        self._manifests: list[ManifestFile] | None = None

    @property
    def manifest_locations(self) -> list[str]:
        return [manifest.path for manifest in self._manifests or ()]

    def has_landed(self, metadata: TableMetadata) -> bool:
        return self.snapshot_id in metadata.snapshots

    def updates(self, table: CatalogTable, names: NewFiles) -> list[changes.Update]:
        change = self.change
        check_change(change, self.origin, table)
        parent = head_of(table.metadata, change.branch)
        kept = ManifestSet(table, parent, self.snapshot_id, names)
        deletes = self._take_away(table, kept, names) if change.takes_away else []
        added = Tally()
        batches, delete_batches = self._batches(self._added), self._batches(deletes)
        for batch in (*batches, *delete_batches):
            added.add(batch.spec_id, batch.entries)
        if table.metadata.is_draft:
            listing = self._grow_tree(table, parent, kept, batches, deletes, names)
        else:
            if self._manifests is None:
                self._manifests = self._write(batches, self._names)
            manifests = [*self._manifests, *self._write(delete_batches, names), *kept.finish()]
            listing = write_list(table, names, change.branch, self.snapshot_id, manifests)
        counts = summarize(parent, listing.manifests, added, kept.removed())
        summary = {"operation": change.operation, **counts, **change.summary}
        return publish(table, change.branch, self.snapshot_id, listing, summary)

    def _grow_tree(
        self,
        table: CatalogTable,
        parent: Snapshot | None,
        kept: ManifestSet,
        batches: Sequence[_Batch],
        vectors: Sequence[Entry],
        names: NewFiles,
    ) -> Listing:
        from nunatak.write.v4.rows import new_rows
        from nunatak.write.v4.tree import Tree

        tree = Tree(table, parent, self.snapshot_id, names)
        tree.take_away(kept, vectors)
        for batch in batches:
            tree.add(batch.spec_id, new_rows(table.metadata, *batch, self.snapshot_id))
        return tree.write()

    def _numbered(self, entries: Sequence[Entry]) -> Sequence[Entry]:
        read = head_of(self.origin.table.metadata, self.change.branch)
        # The number of the transaction's own snapshot is not settled until it commits.
        if not self.change.is_rewrite or read is None or self.origin.is_own(read.id):
            return entries
        return [{"sequence_number": read.sequence_number, **entry} for entry in entries]

    def _take_away(
        self, table: CatalogTable, kept: ManifestSet, names: NewFiles
    ) -> Sequence[Entry]:
        """Remove files from `kept`. Returns the entries of the new deletes."""
        change, deletes = self.change, self.change.deletes
        if missing := kept.remove_data(change.removed, deletes.targets):
            check_missing(change, self.origin, table, missing)
        named = {(delete.path, delete.content_offset) for delete in change.removed_deletes}
        absorbed = {(delete.path, delete.content_offset) for delete in deletes.absorbed}
        # A vector takes the place of all that its file had, and a removed file needs nothing.
        vectored = deletes.targets if table.metadata.format_version >= 3 else ()
        settled = {bare_path(file.path): file.path for file in (*change.removed, *vectored)}
        unseen = set(named)

        def is_doomed(id: DeleteId, target: str | None) -> bool:
            unseen.discard(id)
            if target is not None and same_file(target, settled.get(bare_path(target), "")):
                return True
            return id in named or id in absorbed

        doomed = kept.remove_deletes(is_doomed)
        if unseen:
            raise conflict(table, f"removed or rewritten {min(path for path, _ in unseen)}")
        if change.removed:
            next_number = table.metadata.last_sequence_number + 1
            numbers = (entry.get("sequence_number", next_number) for entry in self._added)
            kept.remove_spent_deletes(min(numbers, default=next_number))
        entries = deletes.entries
        if vectored:
            entries = self._with_rival_vectors(table, doomed, absorbed | named, names)
        return [entry for entry in entries if entry["referenced_data_file"] not in missing]

    def _with_rival_vectors(
        self, table: CatalogTable, doomed: Sequence[pa.Table], known: set[DeleteId], names: NewFiles
    ) -> Sequence[Entry]:
        """A file has one vector, so ours must take in any that has appeared since it was made."""
        from pyroaring import BitMap64

        from nunatak.write.deletes import write_vectors

        def read(entry: Entry) -> BitMap64:
            place = entry["file_path"], entry["content_offset"], entry["content_size_in_bytes"]
            return BitMap64.deserialize(read_deletion_vector(table.storage, *place))

        deletes = self.change.deletes
        entries = list(deletes.entries)
        positions = {bare_path(file.path): at for at, file in enumerate(deletes.targets)}
        unions: dict[int, BitMap64] = {}
        for rival in (row for part in doomed for row in part.drop_columns("partition").to_pylist()):
            at = positions.get(bare_path(rival["referenced_data_file"] or ""))
            id = rival["file_path"], rival["content_offset"]
            if at is not None and id[1] is not None and id not in known:
                unions[at] = (unions.get(at) or read(entries[at])) | read(rival)
        files = [deletes.targets[at] for at in unions]
        merged = write_vectors(table, files, list(unions.values()), names)
        for at, entry in zip(unions, merged, strict=True):
            entries[at] = entry
        return entries

    def _batches(self, entries: Sequence[Entry]) -> list[_Batch]:
        metadata = self.origin.table.metadata
        groups = defaultdict(list)
        for entry in entries:
            is_data = entry.get("content", layouts.DATA) == layouts.DATA
            groups[entry.get("spec_id", metadata.spec.id), is_data].append(entry)
        batches = []
        for (spec_id, _), rows in groups.items():
            type = metadata.partition_type(metadata.specs[spec_id])
            for start in range(0, len(rows), _MANIFEST_ENTRIES):
                part = rows[start : start + _MANIFEST_ENTRIES]
                batches.append(_Batch(spec_id, part, entries_from_rows(part, type)))
        return batches

    def _write(self, batches: Sequence[_Batch], names: NewFiles) -> list[ManifestFile]:
        storage, metadata = self.origin.table.storage, self.origin.table.metadata
        return [
            write_manifest(
                storage, names.manifest(), metadata, metadata.specs[id], entries, self.snapshot_id
            )
            for id, _, entries in batches
        ]
