"""Which data files a commit has touched."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from nunatak.iceberg import layouts
from nunatak.iceberg.contents import open_manifest
from nunatak.iceberg.manifest_list import ManifestFile
from nunatak.scan.delete_index import DeleteIndex
from nunatak.scan.description import DataFile
from nunatak.scan.planning import Selection, describe
from nunatak.scan.snapshot_files import SnapshotFiles
from nunatak.scan.table import IcebergTable
from nunatak_sql.records import record


@record(slots=True)
class FileChanges:
    removed: list[str]
    added: list[str]
    thinned: list[str]  # files that stay, with other deletes
    has_row_ids: bool  # before the commit and after it


def file_changes(before: IcebergTable, after: IcebergTable) -> FileChanges:
    """Unless their deletes differ, only the manifests that the two do not share are read."""
    old, new = before.files, after.files
    shared = {file.path for file in old.manifests} & {file.path for file in new.manifests}
    gone, come = (
        set(_paths(table, (file for file in table.files.manifests if file.path not in shared)))
        for table in (before, after)
    )
    manifests = (*old.manifests, *new.manifests)
    thinned = []
    if any(file.content == layouts.DELETES and file.path not in shared for file in manifests):
        earlier = {file.path: _deletes(file) for file in data_files(old)}
        now = ((file.path, _deletes(file)) for file in data_files(new))
        thinned = [path for path, deletes in now if earlier.get(path, deletes) != deletes]
    has_row_ids = all(f.first_row_id is not None for f in manifests if f.content == layouts.DATA)
    return FileChanges(sorted(gone - come), sorted(come - gone), thinned, has_row_ids)


def data_files(files: SnapshotFiles) -> Iterator[DataFile]:
    """Every data file of a snapshot, with its deletes."""
    groups = [group for group in files.deletes if group.may_have_files.any()]
    index = DeleteIndex(m for g in groups for m in files.read(g, g.may_have_files).manifests)
    for group in files.all_data():
        unproved = np.zeros(len(group), np.bool_)
        yield from describe(Selection(group, np.arange(len(group)), unproved), index)


def _paths(table: IcebergTable, manifests: Iterable[ManifestFile]) -> Iterator[str]:
    for file in manifests:
        if file.content == layouts.DATA:
            manifest = open_manifest(table.storage, table.metadata, file, table.schema)
            yield from manifest.entries["file_path"].to_pylist()


def _deletes(file: DataFile) -> Hashable:
    deletes = file.position_deletes + file.equality_deletes
    return frozenset((delete.path, delete.content_offset) for delete in deletes)
