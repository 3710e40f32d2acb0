"""Deal a stream of rows out to partitions, in sort order, in bounded memory.

Input is gathered into buffers, and each buffer is arranged by partition and sort order. The
rows of a few large partitions go straight to their files; all others wait in a spill file
until the input ends. So any number of partitions costs neither memory nor open files, and
each still gets files of the full size.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nunatak.iceberg.arrays import Integers, to_values
from nunatak.write.batching import split
from nunatak.write.files import FileSet, PartitionFiles
from nunatak.write.ordering import SortKey, comparable, merge_runs, sort_indices
from nunatak.write.spill import Spilled, SpillFile

PartitionValues = Callable[[pa.RecordBatch], Sequence[pa.Array]]
_Key = tuple[Any, ...]  # a partition's values, in a form that is equal when they are

MAX_OPEN_PARTITIONS = 16
_CHUNKS_PER_BUFFER = 256  # so that merging this many runs holds one buffer's worth
_ARRAY_OVERHEAD = 512  # bytes; it is most of the memory when batches are tiny


class Distributor:
    def __init__(
        self,
        files: FileSet,
        partition_values: PartitionValues,
        sort_keys: Sequence[SortKey],
        spill: SpillFile,
        buffer_bytes: int,
    ) -> None:
        self._files = files
        self._partition_values = partition_values
        self._sort_keys = sort_keys
        self._spill = spill
        self._buffer_bytes = buffer_bytes
        self._partitions: dict[_Key, tuple[Any, ...]] = {}
        self._open: dict[_Key, PartitionFiles] = {}
        self._spilled: dict[_Key, list[Spilled]] = defaultdict(list)

    def write(self, batches: Iterable[pa.RecordBatch]) -> None:
        held: list[pa.RecordBatch] = []
        size = 0
        for batch in batches:
            if size >= self._buffer_bytes:
                self._set_aside(held)
                size = 0
            held.append(batch)
            size += batch.nbytes + batch.num_columns * _ARRAY_OVERHEAD
        for key, rows in self._arrange(held):
            self._finish(key, rows)
        for key in list(self._partitions):
            self._finish(key, None)

    def _set_aside(self, held: list[pa.RecordBatch]) -> None:
        large = sum(map(len, held)) // (2 * MAX_OPEN_PARTITIONS)
        for key, rows in self._arrange(held):
            if self._sort_keys or len(rows) < large:
                self._spill_run(key, rows)
            elif key in self._open:
                self._open[key].write([rows])
            elif len(self._open) < MAX_OPEN_PARTITIONS:
                self._open[key] = self._files.open(self._partitions[key])
                self._open[key].write([rows])
            else:
                self._spill_run(key, rows)

    def _spill_run(self, key: _Key, rows: pa.RecordBatch) -> None:
        chunk_bytes = max(1, self._buffer_bytes // _CHUNKS_PER_BUFFER)
        self._spilled[key] += map(self._spill.put, split(rows, chunk_bytes))

    def _finish(self, key: _Key, rows: pa.RecordBatch | None) -> None:
        """Write all that remains of a partition; `rows` is its share of the last buffer."""
        last = [] if rows is None else [rows]
        batches: Iterable[pa.RecordBatch]
        if self._sort_keys and key in self._spilled:
            if rows is not None:
                self._spill_run(key, rows)
            step = max(1, self._buffer_bytes // 4)
            batches = merge_runs(self._spilled.pop(key), self._sort_keys, self._spill, step)
        else:
            batches = chain(map(self._spill.get, self._spilled.pop(key, ())), last)
        partition = self._partitions.pop(key)
        files = self._open.pop(key, None) or self._files.open(partition)
        files.write(batches)
        files.close()

    def _arrange(self, held: list[pa.RecordBatch]) -> Iterator[tuple[_Key, pa.RecordBatch]]:
        """Each partition's rows, in sort order. Empties `held`, to free its memory early."""
        if not held:
            return
        rows = pa.concat_batches(held)
        held.clear()
        values = self._partition_values(rows)
        identities = [comparable(column) for column in values]
        groups = _group_numbers(identities, len(rows))
        ends = np.cumsum(np.bincount(groups))
        starts = np.concatenate([[0], ends[:-1]])
        if self._sort_keys:
            order = sort_indices(rows, self._sort_keys, pa.array(groups))
        else:
            order = pc.sort_indices(pa.array(groups))
        firsts = order.take(starts)
        keys = _tuples([column.take(firsts) for column in identities], len(starts))
        partitions = _tuples([column.take(firsts) for column in values], len(starts))
        for key, partition, start, end in zip(keys, partitions, starts, ends, strict=True):
            self._partitions.setdefault(key, partition)
            yield key, rows.take(order[start:end])


def partition_hashes(values: Sequence[pa.Array], count: int) -> Integers:
    """For each row a number that only its partition decides, in whichever process."""
    identities = [comparable(column) for column in values]
    groups = _group_numbers(identities, count)
    examples = np.zeros(groups.max(initial=-1) + 1, np.int64)
    examples[groups] = np.arange(count)
    keys = _tuples([column.take(examples) for column in identities], len(examples))
    return np.array([zlib.crc32(repr(key).encode()) for key in keys], np.int64)[groups]


def _group_numbers(columns: Sequence[pa.Array], count: int) -> Integers:
    """For each row a number from 0 up, with no gaps, shared by the rows that equal it."""
    groups = np.zeros(count, np.int64)
    for position, column in enumerate(columns):
        encoded = pc.dictionary_encode(column, null_encoding="encode")
        groups = groups * len(encoded.dictionary) + encoded.indices.to_numpy()
        if position:
            groups = pc.dictionary_encode(pa.array(groups)).indices.to_numpy().astype(np.int64)
    return groups


def _tuples(columns: Sequence[pa.Array], count: int) -> list[tuple[Any, ...]]:
    return list(zip(*map(to_values, columns), strict=True)) if columns else [()] * count
