"""The tree of a new snapshot: its parent's, with the leaves that it changes written anew.

Few entries stay in the root, so that a small commit writes one file. When they are too many
they spill into a leaf, together with the leaves that are not much larger. So there are few small
leaves, and an entry is seldom copied.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg import arrays, layouts
from nunatak.iceberg.arrays import Mask
from nunatak.iceberg.entries import with_columns
from nunatak.iceberg.manifest_list import ManifestFile, numbered
from nunatak.iceberg.metadata import Snapshot
from nunatak.iceberg.v4.nodes import read_node
from nunatak.iceberg.v4.parts import members, parts_under, root_of, snapshot_root
from nunatak.iceberg.v4.paths import with_scheme
from nunatak.iceberg.v4.pointers import MIXED
from nunatak.iceberg.v4.tracked import is_live
from nunatak.iceberg.v4.writer import write_leaf, write_root
from nunatak.write.file_change import Entry
from nunatak.write.listing import Listing, next_sequence_number
from nunatak.write.locations import NewFiles
from nunatak.write.manifests import ManifestSet, counted_manifests
from nunatak.write.options import MergePolicy
from nunatak.write.v4.rows import carried, revised
from nunatak_sql.errors import NotSupportedError

_MOST_IN_ROOT = 1000  # whatever the table's properties say, since every commit copies them


class Tree:
    def __init__(
        self, table: CatalogTable, parent: Snapshot | None, snapshot_id: int, names: NewFiles
    ) -> None:
        self._table = table
        self._snapshot_id = snapshot_id
        self._names = names
        self._policy = MergePolicy.of(table.metadata.properties)
        self._root_size = min(self._policy.min_count, _MOST_IN_ROOT)
        self._root = snapshot_root(parent) if parent and parent.root_manifest else None
        listed: Sequence[ManifestFile]
        if self._root:
            listed = read_node(table.storage, table.metadata, self._root).manifests
        else:  # so an upgrade rewrites nothing
            listed = [
                replace(f, path=with_scheme(f.path)) for f in counted_manifests(table, parent)
            ]
        self._kept = {file.path: file for file in listed if file.live_files}
        if len(self._kept) < sum(bool(file.live_files) for file in listed):
            raise NotSupportedError(
                f"Cannot carry {table.name} into format version 4: it lists a manifest twice. "
                "Copy it with CREATE TABLE AS."
            )
        self._dropped: list[ManifestFile] = []
        self._written: list[ManifestFile] = []
        self._loose: dict[int, list[pa.Table]] = defaultdict(list)  # by spec id
        self._bulky: list[tuple[int, pa.Table]] = []
        self._own = carried(table, self._root) if self._root else {}

    def take_away(self, marks: ManifestSet, vectors: Sequence[Entry]) -> None:
        """Remove what is marked, and put new deletion vectors on their files' entries."""
        by_file = {entry["referenced_data_file"]: entry for entry in vectors}
        touched: dict[str, list[ManifestFile]] = defaultdict(list)
        for part in marks.touched():
            touched[with_scheme(part.path)].append(part)
        placed = set[str]()
        for path, parts in touched.items():
            first = parts[0]
            if first.place is None and first.content == layouts.DELETES:
                # A leaf cannot list position delete files, so those that are left stay in Avro.
                self._drop(path)
                self._written.append(marks.rewrite(first))
                continue
            sections = self._own if first.is_root else carried(self._table, self._drop(path))
            for id, rows in sections.items():
                masks = _marked(
                    rows, [(p.content, marks.leaving(p)) for p in parts if p.spec_id == id]
                )
                sections[id] = revised(rows, *masks, by_file, self._snapshot_id)
                placed.update(by_file.keys() & rows["file_path"].to_pylist() if by_file else ())
                if not first.is_root:
                    self.add(id, sections[id])
        assert len(placed) == len(by_file), "a deletion vector's file is in no manifest"

    def replace(self, parts: Collection[ManifestFile], written: Sequence[ManifestFile]) -> None:
        """Manifests that have been written take the place of the entries of some parts."""
        taken: dict[str, set[int]] = defaultdict(set)
        for part in parts:
            taken[with_scheme(part.path)].add(part.spec_id)
        for path, spec_ids in taken.items():
            if self._root and path == self._root.path:
                for id in spec_ids & self._own.keys():
                    self._own[id] = _only(self._own[id], ~_is_data(self._own[id]))
            elif path in self._kept and (file := self._drop(path)).spec_id == MIXED:
                for id, rows in carried(self._table, file).items():
                    if id not in spec_ids:
                        self.add(id, rows)
        self._written += written

    def add(self, spec_id: int, rows: pa.Table) -> None:
        """Rows that are all data files, or all equality deletes."""
        if len(rows) > self._root_size:
            self._bulky.append((spec_id, rows))
        else:
            self._loose[spec_id].append(rows)

    def write(self) -> Listing:
        storage, metadata = self._table.storage, self._table.metadata
        for id, rows in self._bulky:
            self._spill(id, rows)
        inline = self._inline()
        if sum(map(len, inline.values())) > self._root_size:
            for id, rows in inline.items():
                for own in _is_data(rows), ~_is_data(rows):
                    if own.any():
                        self._spill(id, _only(rows, own))
            inline = {}
        number, first_row_id = next_sequence_number(metadata), metadata.next_row_id
        listed = [*reversed(self._written), *self._kept.values()]
        manifests, given = numbered(listed, self._snapshot_id, number, first_row_id)
        for id, rows in inline.items():
            inline[id], count = _spelt_out(rows, number, first_row_id + given)
            given += count
        dropped, _ = numbered(self._dropped, self._snapshot_id, number, None)
        location = self._names.root_manifest(self._snapshot_id)
        root = root_of(location, self._snapshot_id, number, first_row_id)
        write_root(storage, metadata, root, inline, manifests, dropped)
        return Listing("root-manifest", location, parts_under(storage, metadata, root), given)

    def _inline(self) -> dict[int, pa.Table]:
        inline = {}
        for id in sorted(self._own.keys() | self._loose.keys()):
            tables = [self._own[id], *self._loose[id]] if id in self._own else self._loose[id]
            if len(rows := pa.concat_tables(tables)):
                inline[id] = rows.combine_chunks()
        return inline

    def _drop(self, path: str) -> ManifestFile:
        self._dropped.append(file := self._kept.pop(path))
        return file

    def _spill(self, spec_id: int, rows: pa.Table) -> None:
        room = leaf_capacity(rows, self._policy)
        kind = spec_id, layouts.DATA if _is_data(rows).all() else layouts.DELETES
        alike = [f for f in self._kept.values() if f.place and (f.spec_id, f.content) == kind]
        alike.sort(key=lambda leaf: leaf.live_files or 0)
        tables, count = [rows], int(np.count_nonzero(is_live(rows)))
        for leaf in alike if self._policy.enabled else ():
            size = leaf.live_files or 0
            if size > 2 * count or size + count > room:
                break
            tables.append(carried(self._table, self._drop(leaf.path))[spec_id])
            count += size
        rows = pa.concat_tables(reversed(tables))
        parts = max(1, round(count / room))
        self._written += write_leaves(self._table, self._names, self._snapshot_id, rows, parts)


def write_leaves(
    table: CatalogTable, names: NewFiles, snapshot_id: int, rows: pa.Table, parts: int
) -> list[ManifestFile]:
    """Share rows of one spec and kind evenly among so many leaves."""
    storage, metadata, spec_id = table.storage, table.metadata, rows["spec_id"][0].as_py()
    step = -(-len(rows) // parts)
    return [
        write_leaf(storage, names.manifest("parquet"), metadata, spec_id, part, snapshot_id)
        for part in (rows.slice(start, step) for start in range(0, len(rows), step))
    ]


def leaf_capacity(rows: pa.Table, policy: MergePolicy) -> int:
    """By the entries' size in memory, which is what it costs to read or to copy them."""
    return max(1, policy.target_bytes * len(rows) // int(rows.nbytes))


def data_rows(table: CatalogTable, part: ManifestFile) -> pa.Table:
    """The live data files of a part that has some, with their deletion vectors."""
    rows = carried(table, part)[part.spec_id]
    return _only(rows, _is_data(rows))


def _is_data(rows: pa.Table) -> Mask:
    return np.asarray(arrays.integers(rows["content"]) == layouts.DATA)


def _only(rows: pa.Table, wanted: Mask) -> pa.Table:
    return rows if wanted.all() else rows.filter(pa.array(wanted))


def _marked(rows: pa.Table, marks: Sequence[tuple[int, Mask | None]]) -> tuple[Mask, Mask]:
    """From marks on the entries of parts: which rows leave, and which lose their vectors."""
    leaving, unvectored = np.zeros((2, len(rows)), np.bool_)
    for content, marked in marks:
        if marked is not None:
            own, vectored = members(rows, content)
            leaving[own], unvectored[vectored] = np.split(marked, [np.count_nonzero(own)])
    return leaving, unvectored


def _spelt_out(rows: pa.Table, sequence_number: int, first_row_id: int) -> tuple[pa.Table, int]:
    """A root's entries inherit nothing. Also returns how many row ids they took."""
    columns = {
        name: pa.array(arrays.integers(rows[name], sequence_number))
        for name in ("sequence_number", "file_sequence_number")
    }
    known = arrays.valid(rows["first_row_id"])
    needy = ~known & is_live(rows) & _is_data(rows)
    sizes = arrays.integers(rows["record_count"]) * needy
    ids = np.where(
        known, arrays.integers(rows["first_row_id"]), first_row_id + np.cumsum(sizes) - sizes
    )
    given = pa.array(ids, mask=~(known | needy))
    return with_columns(rows, **columns, first_row_id=given), int(sizes.sum())
