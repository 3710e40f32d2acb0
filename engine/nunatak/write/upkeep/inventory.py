"""Every data and delete file of a branch."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence

import numpy as np

from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg.metadata import MAIN
from nunatak.scan.delete_index import DeleteIndex
from nunatak.scan.description import DataFile, DeleteFile
from nunatak.scan.planning import Selection, describe
from nunatak.scan.table import IcebergTable
from nunatak_sql.errors import NotSupportedError, SnapshotNotFoundError


class Inventory:
    """`files` are the data files, oldest first, each with the deletes that apply to it."""

    def __init__(self, table: CatalogTable, branch: str = MAIN) -> None:
        self.table = at_branch(table, branch)
        listed = self.table.files
        groups = (
            listed.read(g, g.may_have_files) for g in listed.deletes if g.may_have_files.any()
        )
        index = DeleteIndex(manifest for group in groups for manifest in group.manifests)
        self.deletes = index.deletes
        times = {id: snapshot.timestamp_ms for id, snapshot in table.metadata.snapshots.items()}
        ages = {}  # version 1 has no sequence numbers to go by
        for group in listed.all_data():
            everything = Selection(group, np.arange(len(group)), np.zeros(len(group), np.bool_))
            for file, id in zip(describe(everything, index), group.snapshot_ids, strict=True):
                ages[file] = file.sequence_number, times.get(int(id), 0)
        self.files = sorted(ages, key=ages.__getitem__)

    def current(self, groups: Sequence[Sequence[DataFile]]) -> list[list[DataFile]]:
        """Groups of an earlier version's files, as far as they are still here."""
        by_path = defaultdict(list)
        for file in self.files:
            by_path[file.path].append(file)
        for file in (file for group in groups for file in group):
            if len(by_path[file.path]) > 1:
                raise NotSupportedError(
                    f"Cannot rewrite {file.path}: {self.table.name} lists it twice, "
                    "which the format forbids."
                )
        found = ([now for file in group for now in by_path[file.path]] for group in groups)
        return [group for group in found if group]

    def dangling(self, leaving: Collection[DataFile] = ()) -> list[DeleteFile]:
        """The deletes that apply to no file but those that are leaving."""
        staying = set(self.files).difference(leaving)
        # By place, since one delete may be listed twice, and leaves the table as one.
        needed = {
            (delete.path, delete.content_offset)
            for file in staying
            for delete in (*file.position_deletes, *file.equality_deletes)
        }
        return [d for d in self.deletes if (d.path, d.content_offset) not in needed]


def at_branch(table: CatalogTable, branch: str) -> IcebergTable:
    ref = table.metadata.refs.get(branch)
    if branch != MAIN and not (ref and ref.is_branch):
        raise SnapshotNotFoundError(f'Table {table.name} has no branch "{branch}".')
    return IcebergTable.from_catalog(table).at_version(branch).by_manifests("Upkeep")


def partition_of(file: DataFile) -> Hashable:
    return file.spec.id, repr(file.partition)  # as text, NaN equals itself


def size_of(files: Iterable[DataFile]) -> int:
    return sum(file.size for file in files)
