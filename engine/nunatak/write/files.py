"""Turn each partition's rows into data files of the target size, on several threads."""

from __future__ import annotations

import io
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from itertools import accumulate
from typing import Any

import pyarrow as pa

from nunatak.storage import Storage
from nunatak.write.batching import gather
from nunatak.write.encoding import Encoder, RowGroup
from nunatak.write.file_change import Entry
from nunatak.write.locations import NewFiles
from nunatak.write.metrics import ChunkMetrics, Leaf, file_metrics
from nunatak.write.options import FileOptions, Resources
from nunatak.write.stitching import Stitcher
from nunatak_sql.errors import StorageError

_MEMORY_PER_THREAD = 128 * 2**20
_TASKS_PER_THREAD = 2
_EARLY_SYNC_BYTES = 2**20


class FileSet:
    """The files of one write. Use it as a context manager, which waits for its threads."""

    def __init__(
        self,
        storage: Storage,
        names: NewFiles,
        encoder: Encoder,
        options: FileOptions,
        resources: Resources,
    ) -> None:
        self.encoder = encoder
        self.options = options
        self._storage = storage
        self._names = names
        self._check_interrupt = resources.check_interrupt
        threads = max(1, min(resources.threads, resources.memory_bytes // _MEMORY_PER_THREAD))
        self._pool = ThreadPoolExecutor(threads, "nunatak-write")
        self._syncer = ThreadPoolExecutor(1, "nunatak-sync")
        self._max_tasks = threads * _TASKS_PER_THREAD
        self._tasks: deque[Future[None]] = deque()
        self._partitions: list[PartitionFiles] = []
        # Queued row groups get a quarter of the memory, and encoding them takes as much again.
        share = resources.memory_bytes // (4 * self._max_tasks)
        self.group_bytes = max(1, min(options.row_group_bytes, options.target_bytes, share))

    def __enter__(self) -> FileSet:
        return self

    def __exit__(self, *failure: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._syncer.shutdown(cancel_futures=True)
        for partition in self._partitions:
            partition.abandon()

    def open(self, partition: tuple[Any, ...]) -> PartitionFiles:
        self._partitions.append(PartitionFiles(self, partition))
        return self._partitions[-1]

    def encoder_for(self, sample: Sequence[pa.RecordBatch]) -> Encoder:
        """For the files that begin with these rows, which decide how variants are shredded."""
        if not _has_variants(self.encoder.leaves):
            return self.encoder
        from nunatak.write.variants.encoding import VariantEncoder  # it imports Numba

        return VariantEncoder.like(self.encoder, sample)

    def create_file(self) -> _OpenFile:
        return _OpenFile(self._storage, self._names.data_file(), self._syncer)

    def submit(self, task: Callable[[], None]) -> Future[None]:
        """Tasks start in order, so one may wait for an earlier one without deadlock."""
        self._check_interrupt()
        while len(self._tasks) >= self._max_tasks:
            self._tasks.popleft().result()
        self._tasks.append(self._pool.submit(task))
        return self._tasks[-1]

    def entries(self) -> Iterator[Entry]:
        """Wait until the files of all closed partitions are durable, and describe them."""
        while self._tasks:
            self._tasks.popleft().result()
        for partition in self._partitions:
            yield from partition.entries


class PartitionFiles:
    """Row groups are encoded side by side, and each waits for the one before to be written."""

    def __init__(self, files: FileSet, partition: tuple[Any, ...]) -> None:
        self.entries: list[Entry] = []
        self._files = files
        self._partition = partition
        self._file: _OpenFile | None = None
        self._encoder: Encoder | None = None
        self._last_task: Future[None] | None = None

    def write(self, batches: Iterable[pa.RecordBatch]) -> None:
        files = self._files
        for group in gather(batches, files.group_bytes, files.options.row_group_rows):
            self._encoder = self._encoder or files.encoder_for(group)
            self._last_task = files.submit(partial(self._append, group, self._last_task))

    def close(self) -> None:
        if self._last_task is not None:
            self._files.submit(partial(self._close, self._last_task))

    def abandon(self) -> None:
        if self._file is not None:
            self._file.abandon()

    def _append(self, batches: Sequence[pa.RecordBatch], previous: Future[None] | None) -> None:
        assert self._encoder is not None
        group = self._encoder.encode(batches)
        if previous is not None:
            previous.result()
        if self._file and self._file.size + len(group.data) > self._files.options.target_bytes:
            self._finish_file()
        self._file = self._file or self._files.create_file()
        self._file.add(group, self._files.encoder.leaves)

    def _close(self, previous: Future[None]) -> None:
        previous.result()
        self._finish_file()

    def _finish_file(self) -> None:
        assert self._file is not None
        entry = self._file.finish(self._files.encoder.leaves)
        self.entries.append({**entry, "partition": self._partition})
        self._file = None


def _has_variants(leaves: Sequence[Leaf]) -> bool:
    return any(leaf.type.name == "variant" for leaf in leaves)


class _OpenFile:
    def __init__(self, storage: Storage, location: str, syncer: ThreadPoolExecutor) -> None:
        self._location = location
        self._syncer = syncer
        self._sync: Future[None] | None = None
        self._closing = ExitStack()
        self._stream = self._closing.enter_context(storage.create(location))
        self._stitcher = Stitcher(self._write)
        self._rows = 0
        self._metrics: list[Sequence[ChunkMetrics]] = []

    @property
    def size(self) -> int:
        return self._stitcher.size

    def add(self, group: RowGroup, leaves: Sequence[Leaf]) -> None:
        # A variant is one leaf of the table, but several of the file.
        positions = accumulate((getattr(chunk, "columns", 1) for chunk in group.metrics), initial=0)
        boxes = {
            position: chunk.box
            for position, chunk, leaf in zip(positions, group.metrics, leaves, strict=False)
            if chunk.box and leaf.type.name == "geography"
        }
        self._stitcher.add(group.data, boxes)
        if len(group.data) >= _EARLY_SYNC_BYTES:
            self._start_sync()
        self._rows += group.rows
        self._metrics.append(group.metrics)

    def _start_sync(self) -> None:
        """Let the disk work while we encode, so that the last sync has little to wait for."""
        if isinstance(self._stream, io.BufferedWriter) and (not self._sync or self._sync.done()):
            self._check_sync()
            self._sync = self._syncer.submit(os.fsync, self._stream.fileno())

    def _check_sync(self) -> None:
        """The system reports a lost write only once, so no sync's failure may be dropped."""
        if self._sync and not self._sync.cancel() and (error := self._sync.exception()):
            raise StorageError(f"Cannot write {self._location}: {error}.") from error

    def _write(self, data: bytes | memoryview) -> None:
        try:
            self._stream.write(data)
        except Exception as error:  # each store's client has exceptions of its own
            raise StorageError(f"Cannot write {self._location}: {error}.") from error

    def finish(self, leaves: Sequence[Leaf]) -> Entry:
        self._stitcher.finish()
        self._check_sync()
        self._closing.close()
        metrics = file_metrics(leaves, self._metrics, self._rows)
        if _has_variants(leaves):
            from nunatak.write.variants.bounds import add_bounds

            add_bounds(metrics, leaves, self._metrics)
        return {
            "file_path": self._location,
            "file_format": "PARQUET",
            "record_count": self._rows,
            "file_size_in_bytes": self.size,
            "split_offsets": self._stitcher.offsets,
            **metrics,
        }

    def abandon(self) -> None:
        """Failing the storage's block removes the file."""
        with suppress(StorageError), self._closing:
            raise StorageError(f"{self._location} was abandoned.")
