"""A stream that can be read only once, for a query that may scan it several times."""

import tempfile
import threading
import weakref
from typing import Any

import pyarrow as pa

from nunatak_sql.errors import (
    Error,
    OperationalError,
)

_MEMORY_BYTES = 64 << 20

# A reader that was read looks like an empty one, under whatever name it is registered next.
_taken: "weakref.WeakSet[pa.RecordBatchReader]" = weakref.WeakSet()


class Replay:
    """A stream's batches by number. Those already read are kept, on disk once they are many."""

    def __init__(self, name: str, reader: pa.RecordBatchReader) -> None:
        self._name = name
        self._reader = reader
        self._is_taken = False
        self._keeps = True
        self._failure: Error | None = None
        self._folder: str | None = None
        self._held: list[pa.RecordBatch] = []
        self._held_bytes = 0
        self._spilled: list[tuple[int, int]] = []  # offset and size
        self._file: Any = None
        self._ended = False
        self._lock = threading.Lock()

    @property
    def is_stale(self) -> bool:
        """Whether the reader's rows went to another registration of it."""
        return not self._is_taken and self._reader in _taken

    def take(self, folder: str | None, keep: bool = True) -> None:
        _taken.add(self._reader)
        self._is_taken, self._folder, self._keeps = True, folder, keep

    def batch(self, index: int) -> pa.RecordBatch | None:
        with self._lock:
            if index < len(self._held):
                return self._held[index]
            if index < len(self._held) + len(self._spilled):
                offset, size = self._spilled[index - len(self._held)]
                self._file.seek(offset)
                return pa.ipc.open_stream(self._file.read(size)).read_next_batch()
            return None if self._ended else self._advance()

    def _advance(self) -> pa.RecordBatch | None:
        if self._failure is not None:  # a generator that has raised would report a clean end
            raise self._failure
        try:
            batch = self._reader.read_next_batch()
            if self._keeps:
                self._keep(batch)
        except StopIteration:
            self._ended = True
            return None
        except Error as error:
            self._failure = error
            raise
        except BaseException as error:
            cause = f"{type(error).__name__}: {error}"
            self._failure = OperationalError(f'Reading the stream "{self._name}" failed: {cause}')
            if isinstance(error, KeyboardInterrupt):
                raise
            raise self._failure from error
        return batch

    def _keep(self, batch: pa.RecordBatch) -> None:
        self._held_bytes += batch.get_total_buffer_size()
        if self._held_bytes <= _MEMORY_BYTES:
            self._held.append(batch)
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        offset = self._file.seek(0, 2)
        with pa.ipc.new_stream(self._file, batch.schema) as writer:
            writer.write_batch(batch)
        self._spilled.append((offset, self._file.tell() - offset))
