"""Entries on their way into a new root or leaf: carried over, marked as gone, or given vectors."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg import arrays, layouts
from nunatak.iceberg.arrays import Mask
from nunatak.iceberg.contents import open_manifest
from nunatak.iceberg.entries import with_columns
from nunatak.iceberg.faults import decoding
from nunatak.iceberg.manifest_list import ManifestFile
from nunatak.iceberg.manifest_writer import as_existing
from nunatak.iceberg.metadata import TableMetadata
from nunatak.iceberg.v4 import layout
from nunatak.iceberg.v4.nodes import kind_of, read_node
from nunatak.iceberg.v4.parts import check_leaf
from nunatak.iceberg.v4.paths import is_absolute, with_scheme
from nunatak.iceberg.v4.stats import layout_of
from nunatak.iceberg.v4.tracked import metric_lists, rows_from_entries, with_partition_type
from nunatak.write.file_change import Entry
from nunatak_sql.errors import NotSupportedError

_OF_ENTRY = ("file_path", "content_offset", "content_size_in_bytes", "record_count")


def new_rows(
    metadata: TableMetadata,
    spec_id: int,
    files: Sequence[Entry],
    entries: pa.Table,
    snapshot_id: int,
) -> pa.Table:
    """`entries` are the files, as `entries_from_rows` gives them."""
    assert layouts.POSITION_DELETES not in arrays.integers(entries["content"])
    entries = with_partition_type(entries, metadata.partition_type(metadata.specs[spec_id]))
    rows = rows_from_entries(entries, spec_id, metric_lists(files), layout_of(metadata.schema))
    ids = pa.array(np.full(len(rows), snapshot_id, np.int64))
    paths = pa.array([with_scheme(file["file_path"]) for file in files], pa.string())
    return with_columns(rows, snapshot_id=ids, file_path=paths)


def carried(table: CatalogTable, file: ManifestFile) -> dict[int, pa.Table]:
    """By spec id, the live entries of a whole root, leaf or earlier manifest, as existing ones."""
    storage, metadata = table.storage, table.metadata
    stats = layout_of(metadata.schema)
    if file.place is None:
        manifest = open_manifest(storage, metadata, file)
        for path in manifest.entries["file_path"].to_pylist():
            if not is_absolute(path):
                raise NotSupportedError(
                    f"Cannot carry {path} into format version 4: its manifest does not say where "
                    f"it is. Copy {table.name} with CREATE TABLE AS."
                )
        rows = rows_from_entries(
            manifest.entries, file.spec_id, lambda *key: manifest.metric(*key).to_pylist(), stats
        )
        return {file.spec_id: as_existing(rows)}
    node = read_node(storage, metadata, file)
    with decoding(kind_of(file), storage.resolve(file.path)):
        if not file.is_root:
            check_leaf(node, file)
        return {
            id: as_existing(tracked.rows(stats, metadata.partition_type(metadata.specs[id])))
            for id, tracked in node.live.items()
        }


def revised(
    rows: pa.Table, leaving: Mask, unvectored: Mask, vectors: Mapping[str, Entry], snapshot_id: int
) -> pa.Table:
    """`unvectored` lose their deletion vectors, and the files that `vectors` names gain one."""
    gained = [vectors.get(path) for path in rows["file_path"].to_pylist()] if vectors else []
    gains = np.array([entry is not None for entry in gained] or np.zeros(len(rows)), np.bool_)
    changing = (gains | unvectored) & ~leaving
    if not (leaving | changing).any():
        return rows
    status = np.select([leaving, changing], [layouts.DELETED, layout.MODIFIED], layouts.EXISTING)
    ids = np.where(leaving, snapshot_id, arrays.integers(rows["snapshot_id"]))
    marked = with_columns(rows, status=pa.array(status.astype(np.int32)), snapshot_id=pa.array(ids))
    if not (count := np.count_nonzero(changing)):
        return marked
    chosen = [gained[at] if gained else None for at in np.flatnonzero(changing).tolist()]
    fresh = {
        name: [entry and entry[key] for entry in chosen]
        for name, key in zip(layout.VECTOR, _OF_ENTRY, strict=True)
    }
    fresh["vector_snapshot_id"] = [snapshot_id] * count
    source = np.arange(len(rows))
    source[changing] = len(rows) + np.arange(count)
    spliced = {
        name: pa.concat_arrays([*rows[name].chunks, pa.array(new, rows[name].type)]).take(source)
        for name, new in fresh.items()
    }
    replaced = with_columns(
        rows.filter(pa.array(changing)),
        status=pa.array(np.full(count, layout.REPLACED, np.int32)),
        snapshot_id=pa.array(np.full(count, snapshot_id, np.int64)),
    )
    return pa.concat_tables([with_columns(marked, **spliced), replaced])
