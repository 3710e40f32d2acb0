"""Rewriting manifests into few, each for a narrow range of partitions."""

from collections.abc import Collection, Iterable, Sequence

import pyarrow as pa

from nunatak.catalog.changes import Update
from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg import arrays, layouts
from nunatak.iceberg.avro import AvroFile
from nunatak.iceberg.faults import decoding
from nunatak.iceberg.manifest import entry_count, read_manifest
from nunatak.iceberg.manifest_list import ManifestFile
from nunatak.iceberg.manifest_writer import existing, write_manifest
from nunatak.iceberg.metadata import MAIN, TableMetadata
from nunatak.write.listing import publish, write_list
from nunatak.write.locations import NewFiles
from nunatak.write.manifests import counted_manifests
from nunatak.write.options import MergePolicy
from nunatak.write.ordering import SortKey, sort_indices
from nunatak.write.snapshots import new_snapshot_id
from nunatak.write.summary import Tally, summarize
from nunatak.write.upkeep.meter import Meter

Kind = Sequence[ManifestFile]  # the manifests of one spec, for data or for deletes


def plan_manifests(table: CatalogTable, spec_ids: Collection[int], to_fewer: bool) -> list[Kind]:
    """With `to_fewer`, only the kinds that would then have at most half as many manifests."""
    # In version 4, deletion vectors go with their files, and equality deletes merge as they spill.
    listed = [f for f in _listed(table) if f.place is None or f.content == layouts.DATA]
    kinds = [
        [file for file in listed if (file.spec_id, file.content) == (spec_id, content)]
        for spec_id in spec_ids
        for content in (layouts.DATA, layouts.DELETES)
    ]
    if to_fewer:
        return [kind for kind in kinds if kind and len(kind) >= 2 * _parts(table, kind)]
    return [kind for kind in kinds if len(kind) > 1 or _parts(table, kind) > 1]


class ManifestRewrite:
    """The step. Its manifests serve every attempt in which their sources are still current."""

    def __init__(
        self, table: CatalogTable, kinds: Sequence[Kind], names: NewFiles, meter: Meter
    ) -> None:
        self._snapshot_id = new_snapshot_id()
        self._meter = meter
        self.sources = {file for kind in kinds for file in kind}
        self.written = self._write(table, kinds, names)

    def has_landed(self, metadata: TableMetadata) -> bool:
        return self._snapshot_id in metadata.snapshots

    def updates(self, table: CatalogTable, names: NewFiles) -> list[Update]:
        listed, sources, written = _listed(table), self.sources, self.written
        if not sources.issubset(listed):
            kinds = plan_manifests(table, {file.spec_id for file in sources}, to_fewer=False)
            if not kinds:
                return []
            sources = {file for kind in kinds for file in kind}
            written = self._write(table, kinds, names)
        kept = [file for file in listed if file not in sources]
        parent, id = table.metadata.current_snapshot, self._snapshot_id
        if table.metadata.is_draft:
            from nunatak.write.v4.tree import Tree

            tree = Tree(table, parent, id, names)
            tree.replace(sources, written)
            listing = tree.write()
        else:
            listing = write_list(table, names, MAIN, id, [*written, *kept])
        summary = {
            "operation": "replace",
            "manifests-created": str(len(written)),
            "manifests-kept": str(len(kept)),
            "manifests-replaced": str(len(sources)),
            "entries-processed": str(sum(file.live_files or 0 for file in sources)),
            **summarize(parent, listing.manifests, Tally(), Tally()),
        }
        return publish(table, MAIN, id, listing, summary)

    def _write(
        self, table: CatalogTable, kinds: Sequence[Kind], names: NewFiles
    ) -> list[ManifestFile]:
        storage, metadata, written = table.storage, table.metadata, []
        for kind in kinds:
            read = self._meter.track("Reading manifests", kind[::-1])
            if _is_for_leaves(table, kind):
                written += self._write_leaves(table, read, _parts(table, kind), names)
                continue
            parts = [existing(read_manifest(storage, metadata, file)) for file in read]
            entries = _by_partition(pa.concat_tables(parts, promote_options="permissive"))
            spec, step = metadata.specs[kind[0].spec_id], -(-len(entries) // _parts(table, kind))
            for start in self._meter.track("Writing manifests", range(0, len(entries), step or 1)):
                part, place = entries.slice(start, step), names.manifest()
                written.append(
                    write_manifest(storage, place, metadata, spec, part, self._snapshot_id)
                )
        return written

    def _write_leaves(
        self, table: CatalogTable, files: Iterable[ManifestFile], parts: int, names: NewFiles
    ) -> list[ManifestFile]:
        from nunatak.write.v4.tree import data_rows, write_leaves

        if not (tables := [data_rows(table, file) for file in files if file.live_files]):
            return []
        rows = _by_partition(pa.concat_tables(tables))
        return write_leaves(table, names, self._snapshot_id, rows, parts)


def _listed(table: CatalogTable) -> list[ManifestFile]:
    return counted_manifests(table, table.metadata.current_snapshot)


def _is_for_leaves(table: CatalogTable, kind: Kind) -> bool:
    return table.metadata.is_draft and kind[0].content == layouts.DATA


def _parts(table: CatalogTable, kind: Kind) -> int:
    """How many manifests the entries fill, judging by the one that has the most."""
    if not (entries := sum(file.live_files or 0 for file in kind)):
        return min(1, len(kind))
    fullest = max(kind, key=lambda file: file.live_files or 0)
    policy = MergePolicy.of(table.metadata.properties)
    if _is_for_leaves(table, kind):
        from nunatak.write.v4.tree import data_rows, leaf_capacity

        return -(-entries // leaf_capacity(data_rows(table, fullest), policy))
    with decoding("manifest", fullest.path):
        header = sum(map(len, AvroFile(table.storage.read(fullest.path)).header.values()))
    size = entries * max(1, fullest.length - header) // entry_count(fullest)
    return min(entries, -(-size // policy.target_bytes))


def _by_partition(entries: pa.Table) -> pa.Table:
    partition = arrays.whole(entries["partition"])
    if not partition.type.num_fields:
        return entries
    rows = pa.RecordBatch.from_struct_array(partition)
    return entries.take(sort_indices(rows, [_key(name) for name in rows.schema.names]))


def _key(name: str) -> SortKey:
    return SortKey(lambda rows: rows[name], descending=False, nulls_first=True)
