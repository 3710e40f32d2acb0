"""Reading Parquet for a scan of variant paths: only the leaves and the row groups that matter."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow._parquet import ParquetReader

from nunatak.iceberg.faults import decoding
from nunatak.scan.groups import FileGroup
from nunatak.scan.layouts import file_version, opened, parquet_reader
from nunatak.scan.projection import Reading, Rows
from nunatak.scan.remote import ITEMS_AHEAD, ahead
from nunatak.scan.remote_parquet import Chunks
from nunatak.scan.row_groups import wanted_row_groups
from nunatak.scan.variants.bounds import Bounds, of_chunk
from nunatak.scan.variants.fields import PathField
from nunatak.scan.variants.paths import leaves_at
from nunatak.scan.variants.pruning import path_condition
from nunatak_sql.plan.nodes import Scan

_BATCH_ROWS = 32_768
_PARSED_BYTES_PER_BYTE = 12

RowGroup = tuple[int, int]  # its file's number, and its own
_Job = tuple[int, int, list[int]]  # the same, and the leaves to read


class PathReader:
    def __init__(self, scan: Scan, group: FileGroup) -> None:
        self._scan, self._group = scan, group
        self._footers: dict[int, Any] = {}
        self.row_groups = self._wanted_row_groups()

    def _wanted_row_groups(self) -> list[RowGroup]:
        """Those that may hold rows of the scan."""
        scan, group = self._scan, self._group
        left = wanted_row_groups(scan, group)
        condition = path_condition(scan, {c: group.table.fields[at] for c, at in scan.fields})
        if condition is None or not left:
            return left

        def bounds(field: PathField) -> list[Bounds | None]:
            if (path := group.reading((field,)).path) is None:
                return [None] * len(left)
            chunks = (path.scalar_chunk(self._footer(file).row_group(n)) for file, n in left)
            with decoding("data file", group.paths[0]):
                return [None if c is None else of_chunk(c, path.scalar_type) for c in chunks]

        return list(compress(left, condition.parts(len(left), bounds).tolist()))

    def batches(
        self, row_groups: Sequence[RowGroup], readings: Sequence[Reading]
    ) -> Iterator[list[pa.Array]]:
        group = self._group
        root = pa.struct(group.traits.layout.fields)
        names = {each.stored for each in readings if not each.path}
        whole = {leaf for name in names if name is not None for leaf in leaves_at(root, [name])}

        def leaves(file: int, number: int) -> list[int]:
            described = self._footer(file).row_group(number)
            return sorted(
                whole.union(*(r.path.wanted_leaves(described) for r in readings if r.path))
            )

        jobs = ((*each, leaves(*each)) for each in row_groups)
        read = self._remote_rows if group.is_remote_parquet else self._local_rows
        for file, number, rows in read(jobs):
            yield from self._converted(file, number, rows, readings)

    def _local_rows(self, jobs: Iterable[_Job]) -> Iterator[tuple[int, int, pa.Table]]:
        group = self._group
        for file, number, leaves in jobs:
            with opened(group.table.storage, group.files[file], group.paths[file]) as source:
                rows = self._read(source, file, number, leaves)
            yield file, number, rows

    def _remote_rows(self, jobs: Iterable[_Job]) -> Iterator[tuple[int, int, pa.Table]]:
        group = self._group

        def chunks(file: int, number: int, leaves: list[int]) -> Chunks:
            names = {self._footer(file).schema.column(leaf).path for leaf in leaves}
            return Chunks(group.table.storage, group.files[file], [number], names)

        most = ITEMS_AHEAD if self._scan.limit is None else 1
        wanted = ((job, chunks(*job)) for job in jobs)
        for (job, _), source in ahead(wanted, lambda w: w[1].fetch(), lambda w: w[1].nbytes, most):
            with decoding("data file", group.paths[job[0]]):
                rows = self._read(source, *job)
            yield job[0], job[1], rows

    def _read(self, source: Any, file: int, number: int, leaves: list[int]) -> pa.Table:
        reader = ParquetReader()
        reader.open(
            source,
            metadata=self._footer(file),
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
            arrow_extensions_enabled=False,
        )
        rows = reader.read_row_group(number, leaves, use_threads=False)
        expected = self._group.footers[file].row_groups[number]
        if rows.num_rows != expected:
            raise ValueError(f"row group {number} holds {rows.num_rows} of its {expected} rows")
        rows.validate(full=True)
        return rows

    def _converted(
        self, file: int, number: int, table: pa.Table, readings: Sequence[Reading]
    ) -> Iterator[list[pa.Array]]:
        group = self._group
        position = sum(group.footers[file].row_groups[:number])
        for batch in table.to_batches(_BATCH_ROWS):
            length = batch.num_rows
            positions = pa.array(np.arange(position, position + length))
            rows = Rows(length, pa.array(np.full(length, file, np.int32)), positions)
            assembled: dict[object, pa.Array] = {}
            columns = []
            for reading in readings:
                stored = None if reading.stored is None else batch[reading.stored]
                if reading.path:
                    with decoding("data file", group.paths[file]):
                        columns.append(reading.path.read(stored, assembled))
                else:
                    columns.append(group.convert(reading, stored, rows))
            yield columns
            position += length

    def _footer(self, number: int) -> Any:
        if number not in self._footers:
            self._footers[number] = self._group.footers[number].metadata or self._local(number)
        return self._footers[number]

    def _local(self, number: int) -> Any:
        storage = self._group.table.storage
        file, path = self._group.files[number], self._group.paths[number]

        def read() -> Any:
            with opened(storage, file, path) as source:
                return parquet_reader(source).metadata

        key = ("parsed footer", path, file_version(storage, file, path))
        return storage.cache.get(key, read, lambda m: _PARSED_BYTES_PER_BYTE * m.serialized_size)
