"""Record batches kept in a temporary file until their turn comes."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

import pyarrow as pa

from nunatak_sql.errors import StorageError


@dataclass(frozen=True, slots=True)
class Spilled:
    offset: int
    size: int


class SpillFile:
    """The file is made on first use and has no name, so not even a kill leaves it behind."""

    def __init__(self, schema: pa.Schema, directory: str | None) -> None:
        self._schema = schema
        self._directory = directory
        self._file: IO[bytes] | None = None
        self._size = 0

    def put(self, batch: pa.RecordBatch) -> Spilled:
        data = batch.serialize()
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
            self._file.seek(self._size)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise self._failure(error) from error
        self._size += data.size
        return Spilled(self._size - data.size, data.size)

    def get(self, spilled: Spilled) -> pa.RecordBatch:
        assert self._file is not None
        try:
            self._file.seek(spilled.offset)
            data = self._file.read(spilled.size)
        except OSError as error:
            raise self._failure(error) from error
        return pa.ipc.read_record_batch(pa.py_buffer(data), self._schema)

    def _failure(self, error: OSError) -> StorageError:
        folder = self._directory or tempfile.gettempdir()
        return StorageError(f"Cannot spill rows to {folder}: {error}. Set temp_directory.")

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):  # closing flushes, which fails again on a full disk
                self._file.close()
