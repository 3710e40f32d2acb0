"""Whether a group of files is read through the column store."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

import pyarrow as pa

from nunatak.scan.cached.store import ColumnStore
from nunatak.scan.groups import FileGroup
from nunatak.scan.layouts import file_version
from nunatak.scan.remote import is_kept_whole
from nunatak_sql.plan.nodes import Scan

if TYPE_CHECKING:
    from nunatak.scan.cached.scan import CachedScan

_LARGEST_ROW_GROUP = 2**26  # rows; positions within a part are 32 bits wide


def cached_scan(scan: Scan, group: FileGroup, store: ColumnStore, query: int) -> CachedScan | None:
    """None if the files should be read directly. The store notes that they were asked for."""
    if not store.capacity or group.traits.has_equality_deletes or scan.limit is not None:
        return None
    fields = [group.table.fields[position] for _, position in scan.fields]
    readings = {field.id: group.reading((field,)) for field in fields}
    # A plain reading depends on the file alone, whichever table or schema asks for it.
    if not readings or not all(reading.plain for reading in readings.values()):
        return None
    if not all(0 < max(f.row_groups, default=0) <= _LARGEST_ROW_GROUP for f in group.footers):
        return None
    named = [(id, r.stored, str(r.type), _bytes_per_row(r.type)) for id, r in readings.items()]
    keys: dict[tuple[int, int], Hashable] = {}
    sizes: dict[Hashable, int] = {}
    for number, (file, path) in enumerate(zip(group.files, group.paths, strict=True)):
        version = path, file.size, file_version(group.table.storage, file, path)
        share = len(file.stripes.kept) / file.stripes.period if file.stripes else 1
        for id, stored, type, width in named:
            # A striped file is kept in other parts than a whole one.
            key = keys[number, id] = version, stored, type, file.stripes is None
            sizes[key] = int(width * file.record_count * share)
    rows = sum(file.record_count for file in group.files)
    if not store.admit(sizes, rows, query, at_once=_takes_requests(group)):
        return None
    from nunatak.scan.cached.scan import CachedScan  # it imports Numba

    return CachedScan(scan, group, readings, keys, store)


def _takes_requests(group: FileGroup) -> bool:
    located = zip(group.files, group.paths, strict=True)
    storage = group.table.storage
    return group.is_remote_parquet and not all(is_kept_whole(storage, *pair) for pair in located)


def _bytes_per_row(type: pa.DataType) -> int:
    """A guess; the store counts true sizes as parts arrive."""
    return 8 if pa.types.is_floating(type) or type in (pa.string(), pa.binary()) else 3
