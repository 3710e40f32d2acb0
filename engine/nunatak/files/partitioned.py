"""Rows into a folder of Hive partitions."""

import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import IO

import numpy as np
import pyarrow as pa

from nunatak.files import hive
from nunatak.files.locations import files_below
from nunatak.files.options import Options
from nunatak.files.writing import Style
from nunatak.storage import Storage, paths
from nunatak.storage.secrets import shown_location
from nunatak_sql.errors import BindError, Error, LimitExceededError, StorageError
from nunatak_sql.stopping import checkpoint

MOST_PARTITIONS = 100_000
_HELD_BYTES = 64 * 2**20
_MODES = ("overwrite", "overwrite_or_ignore", "append")

Key = tuple[str | None, ...]


class PartitionedFolder:
    """No file is written until the query has given its last row, so one that fails harms none."""

    def __init__(
        self, storage: Storage, folder: str, keys: Sequence[str], options: Options
    ) -> None:
        self._storage = storage
        self._folder = folder.rstrip("/")
        self._keys = keys
        modes = [mode for mode in _MODES if options.switch(mode)]
        if len(modes) > 1:
            raise BindError("COPY takes only one of OVERWRITE, OVERWRITE_OR_IGNORE and APPEND.")
        self._mode = modes[0] if modes else None
        usual = "{uuid}" if self._mode == "append" else "data_{i}"
        pattern = options.text("filename_pattern") or usual
        if "/" in pattern or "\0" in pattern:
            raise options.misfit("filename_pattern", "a file's name", pattern)
        self._pattern = pattern if "{i}" in pattern or "{uuid}" in pattern else pattern + "{i}"

    def write(
        self, style: Style, schema: pa.Schema, rows: Iterable[pa.RecordBatch], spill: str | None
    ) -> int:
        """Each batch has the schema's columns, and then the text of each key."""
        old, new, written = self._old_files(), [], 0
        with tempfile.TemporaryFile(dir=spill) as file:
            sorter = _Sorter(len(schema), file)
            for batch in rows:
                sorter.add(batch)
            try:
                for key in sorter.keys:
                    checkpoint()
                    name = self._name(key, style.ending, old)
                    location = paths.join(self._folder, name)
                    written += style.write(self._storage, location, schema, sorter.batches(key))
                    new += [] if name in old else [name]
            except BaseException:
                with suppress(Error):
                    self._remove(new)
                raise
        if self._mode == "overwrite":
            self._remove(old)
        return written

    def _old_files(self) -> set[str]:
        shown = shown_location(self._folder)
        if (local := self._storage.local_path(self._folder)) and os.path.isfile(local):
            raise StorageError(f"Cannot write partitions into {shown}: it is a file.")
        old = set(files_below(self._storage, self._folder))
        if old and self._mode is None:
            raise StorageError(f"The folder {shown} is not empty. Say OVERWRITE or APPEND.")
        if self._mode != "overwrite":
            return old
        old = {name for name in old if not name.startswith(("_", "."))}
        for name in sorted(old):
            *folders, _ = name.split("/")
            if not folders or not all("=" in folder for folder in folders):
                raise StorageError(
                    f"OVERWRITE removes only partitions, but {shown} also holds {name}."
                )
        return old

    def _name(self, key: Key, ending: str, old: set[str]) -> str:
        folder = "/".join(map(hive.folder_name, self._keys, key))
        stems = (self._pattern.replace("{i}", str(i)) for i in count())
        names = (f"{folder}/{s.replace('{uuid}', str(uuid.uuid4()))}{ending}" for s in stems)
        return next(n for n in names if n not in old or self._mode == "overwrite_or_ignore")

    def _remove(self, names: Iterable[str]) -> None:
        self._storage.delete_many(paths.join(self._folder, name) for name in names)
        if local := self._storage.local_path(self._folder):
            for name in names:
                with suppress(OSError):  # at the first folder that is not empty
                    while name := os.path.dirname(name):
                        os.rmdir(os.path.join(local, name))


class _Sorter:
    """Rows by their keys, each key's in the order that they came. Most wait in a file."""

    def __init__(self, width: int, file: IO[bytes]) -> None:
        self._width = width
        self._file = file
        self._held: list[pa.RecordBatch] = []
        self._held_bytes = 0
        self._schema: pa.Schema = None
        self._spans: dict[Key, list[tuple[int, int]]] = {}  # offsets and sizes

    def add(self, batch: pa.RecordBatch) -> None:
        self._held.append(batch)
        self._held_bytes += batch.nbytes
        if self._held_bytes >= _HELD_BYTES:
            self._spill()

    @property
    def keys(self) -> list[Key]:
        self._spill()
        return list(self._spans)

    def batches(self, key: Key) -> Iterator[pa.RecordBatch]:
        for offset, size in self._spans[key]:
            checkpoint()
            self._file.seek(offset)
            yield pa.ipc.read_record_batch(pa.py_buffer(self._file.read(size)), self._schema)

    def _spill(self) -> None:
        if not sum(batch.num_rows for batch in self._held):
            return
        whole, self._held, self._held_bytes = pa.concat_batches(self._held), [], 0
        rows, texts = whole.select(range(self._width)), whole.columns[self._width :]
        self._schema = rows.schema
        codes = [text.dictionary_encode("encode").indices.to_numpy() for text in texts]
        order = np.lexsort(codes)
        changes = np.any([np.diff(code[order]) != 0 for code in codes], axis=0)
        starts = [0, *(np.flatnonzero(changes) + 1).tolist()]
        keys = zip(*(text.take(order[starts]).to_pylist() for text in texts), strict=True)
        for key, start, end in zip(keys, starts, [*starts[1:], len(order)], strict=True):
            checkpoint()
            data = rows.take(order[start:end]).serialize()
            self._spans.setdefault(key, []).append((self._file.tell(), data.size))
            self._file.write(data)
            if len(self._spans) > MOST_PARTITIONS:
                raise LimitExceededError(f"COPY writes at most {MOST_PARTITIONS:,} partitions.")
