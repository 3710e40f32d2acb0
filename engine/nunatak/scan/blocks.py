"""Columns of data files in small blocks whose rows have addresses, kept in the column store.

A search reads all the blocks of its vectors, and of the other columns those that hold a winner.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nunatak.iceberg.types import StructType
from nunatak.scan.addresses import AddressedTable
from nunatak.scan.cached.store import WORTH_STARTING, ColumnStore
from nunatak.scan.groups import FileGroup
from nunatak.scan.layouts import file_version
from nunatak.scan.projection import Reading, Rows
from nunatak.scan.readers import read_batches, stream_row_group
from nunatak_sql.arrow import conform
from nunatak_sql.stopping import checkpoint

# Blocks that pass by should stay in the processor's cache. Kept ones cost a call each time.
_PASSING_BYTES, _KEPT_BYTES = 2**22, 2**25
_MOST_BLOCK_ROWS = 2**16


class Block(NamedTuple):
    address: int  # of its first row
    values: pa.Array


class Run(NamedTuple):
    """Rows that are read in one go: a row group, or a whole file if it has none."""

    address: int
    rows: int
    group: FileGroup
    file: int
    row_group: int | None
    position: int


class _Kept:
    def __init__(self, arrays: Sequence[pa.Array]) -> None:
        self.arrays = arrays
        self.nbytes = sum(array.get_total_buffer_size() for array in arrays)


def block_rows(row_bytes: int, is_kept: bool) -> int:
    nbytes = _KEPT_BYTES if is_kept else _PASSING_BYTES
    return max(1, min(_MOST_BLOCK_ROWS, nbytes // max(1, row_bytes)))


class FileBlocks:
    """Blocks hold a file's rows before deletes and filters, so no commit makes them stale."""

    def __init__(
        self, table: AddressedTable, groups: Sequence[FileGroup], store: ColumnStore | None
    ) -> None:
        self._table = table
        self._groups = groups
        self._store = store if store and store.capacity else None
        self._readings: dict[tuple[FileGroup, int], Reading] = {}
        self._keys: dict[tuple[FileGroup, int, int], Hashable] = {}
        self._block_rows: dict[int, int] = {}
        runs = []
        for group in groups:
            for number, (file, footer) in enumerate(zip(group.files, group.footers, strict=True)):
                counts = footer.row_groups or (file.record_count,)
                for i, position in enumerate(accumulate(counts[:-1], initial=0)):
                    place = number, i if footer.row_groups else None, position
                    runs.append(Run(table.starts[file.path] + position, counts[i], group, *place))
        self.runs = sorted((run for run in runs if run.rows), key=lambda run: run.address)

    def ask_for(self, column: int, row_bytes: int, query: int) -> None:
        """Prepare to read a column, by its position. The store may decide to keep it."""
        table, field = self._table, self._table.fields[column]
        self._block_rows[column] = block_rows(row_bytes, is_kept=False)
        # All that goes into converting the stored values.
        meaning = repr(field), table.metadata.properties.get("schema.name-mapping.default")
        keys: dict[tuple[FileGroup, int, int], Hashable] = {}
        sizes: dict[Hashable, int] = {}
        for group in self._groups:
            reading = self._readings[group, column] = group.reading((field,))
            may_mix = group.traits.from_partition and isinstance(field.type, StructType)
            is_from_file = reading.stored is not None and not may_mix
            if not (self._store and is_from_file) or table.columns[column].hidden:
                continue
            for number, (file, path) in enumerate(zip(group.files, group.paths, strict=True)):
                version = path, file.size, file_version(table.storage, file, path)
                key = keys[group, number, column] = Block, version, reading.stored, meaning
                sizes[key] = row_bytes * file.record_count
        store, is_remote = self._store, any(group.is_remote_parquet for group in self._groups)
        if sizes and store and store.admit(sizes, WORTH_STARTING, query, at_once=is_remote):
            self._keys |= keys
            self._block_rows[column] = block_rows(row_bytes, is_kept=True)

    def is_kept(self, run: Run, column: int) -> bool:
        key = self._keys.get((run.group, run.file, column))
        return bool(key and self._store and self._store.has_part(key, run.position))

    def blocks(self, run: Run, column: int) -> Iterator[Block]:
        key = self._keys.get((run.group, run.file, column))
        arrays: Iterator[pa.Array] = self._read(run, column)
        if key and self._store:
            arrays = iter(self._store.part(key, run.position, lambda: _Kept([*arrays])).arrays)
        address = run.address
        for array in arrays:
            yield Block(address, array)
            address += len(array)

    def _read(self, run: Run, column: int) -> Iterator[pa.Array]:
        reading, position = self._readings[run.group, column], run.position
        for count, stored in self._stored(run, reading.stored, self._block_rows[column]):
            checkpoint()
            files = pa.array(np.full(count, run.file, np.int32))
            rows = Rows(count, files, pa.array(np.arange(position, position + count)))
            yield conform(run.group.convert(reading, stored, rows), reading.type)
            position += count

    def _stored(self, run: Run, name: str | None, step: int) -> Iterator[tuple[int, pa.Array]]:
        storage, file = self._table.storage, run.group.files[run.file]
        if name is None:
            yield from ((min(step, run.rows - done), None) for done in range(0, run.rows, step))
        elif run.row_group is None:
            yield from ((len(batch), batch[name]) for batch in read_batches(storage, file, [name]))
        else:
            yield from (
                (len(a), a) for a in stream_row_group(storage, file, run.row_group, name, step)
            )
