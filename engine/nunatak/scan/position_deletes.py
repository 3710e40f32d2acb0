"""Position delete files and deletion vectors, as one bitmap for each data file."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nunatak.iceberg import schema
from nunatak.iceberg.faults import corrupt, decoding
from nunatak.iceberg.puffin import read_deletion_vector
from nunatak.scan.description import DataFile, DeleteFile, DeleteKind
from nunatak.scan.layouts import file_version, footer_of, side_by_side
from nunatak.scan.projection import Projection, Reading, Rows
from nunatak.scan.readers import read_batches
from nunatak.storage import Storage
from nunatak.storage.paths import bare_path
from nunatak_sql.errors import InternalError

Bitmap = NDArray[np.uint8]
Positions = NDArray[np.int64]

_COLUMNS = (schema.DELETE_FILE_PATH, schema.DELETE_POS)
_BY_NAME = {field.name: schema.MappedField(field.id, {}) for field in _COLUMNS}
_DELETES_PER_THREAD = 4


def liveness(storage: Storage, files: Sequence[DataFile]) -> Reading:
    """A column that is false for the deleted rows of these files."""
    from nunatak.kernels.bitmaps import mark_live

    bitmaps = deleted_rows(storage, files)
    starts = np.cumsum([0, *map(len, bitmaps)], dtype=np.int64)
    deleted = np.concatenate(bitmaps)

    def convert(_: None, rows: Rows) -> pa.Array:
        live = np.empty((rows.length + 7) // 8, np.uint8)
        if not mark_live(rows.files.to_numpy(), rows.positions.to_numpy(), starts, deleted, live):
            raise InternalError("A row's file or position is out of range.")
        return pa.Array.from_buffers(pa.bool_(), rows.length, [None, pa.py_buffer(live)])

    return Reading(pa.bool_(), convert, needs_positions=True)


def deleted_rows(storage: Storage, files: Sequence[DataFile]) -> list[Bitmap]:
    """For each file, a bit for each row up to its last deleted one."""
    # A delete file may cover many data files, and is then read once for all of them.
    targets: dict[DeleteFile, list[DataFile]] = defaultdict(list)
    for file in files:
        for delete in file.position_deletes:
            targets[delete].append(file)
    loaded = side_by_side(
        lambda delete: _bitmaps(storage, delete, targets[delete]),
        [*targets],
        (storage.resolve(delete.path) for delete in targets),
        _DELETES_PER_THREAD,
    )
    parts: dict[DataFile, list[Bitmap]] = defaultdict(list)
    for covered, bitmaps in zip(targets.values(), loaded, strict=True):
        for file, bitmap in zip(covered, bitmaps, strict=True):
            parts[file].append(bitmap)
    return [_union(parts[file]) for file in files]


def vector_positions(serialized: bytes, cardinality: int, rows: int) -> Positions:
    """Decode a Roaring bitmap. One that does not fit its manifest entries is a ValueError."""
    from pyroaring import BitMap64

    if not serialized:
        raise ValueError("its bitmap is missing")
    bitmap = BitMap64.deserialize(serialized)
    # Checked before it is expanded, since a few bytes can stand for billions of rows.
    if len(bitmap) != cardinality:
        raise ValueError(f"it deletes {len(bitmap)} rows, but the manifest records {cardinality}")
    if bitmap and bitmap.max() >= rows:
        raise ValueError(f"it deletes row {bitmap.max()} of a file that has {rows}")
    return np.frombuffer(bitmap.to_array(), np.int64) if bitmap else np.zeros(0, np.int64)


def _bitmaps(storage: Storage, delete: DeleteFile, files: Sequence[DataFile]) -> list[Bitmap]:
    path = storage.resolve(delete.path)

    def load() -> list[Bitmap]:
        with decoding("delete file", path):
            if delete.kind is DeleteKind.VECTOR:
                return [_read_vector(storage, delete, file) for file in files]
            listed = _read_positions(storage, delete, path)
            return [_pack(listed.get(bare_path(f.path), ()), f.record_count) for f in files]

    # The offset is part of a vector's identity, since one Puffin file holds many.
    identity = (path, delete.content_offset, delete.content_size, delete.record_count)
    covered = tuple((file.path, file.record_count) for file in files)
    key = ("deleted rows", identity, file_version(storage, delete, path), covered)
    return storage.cache.get(key, load, lambda bitmaps: sum(len(b) + 200 for b in bitmaps))


def _read_vector(storage: Storage, delete: DeleteFile, file: DataFile) -> Bitmap:
    if delete.content_offset is None or delete.content_size is None:
        raise ValueError("the manifest does not say where its deletion vector is")
    data = read_deletion_vector(storage, delete.path, delete.content_offset, delete.content_size)
    rows = file.record_count
    return _pack([vector_positions(data, delete.record_count, rows)], rows)


def _read_positions(storage: Storage, delete: DeleteFile, path: str) -> dict[str, list[Positions]]:
    """By data file, without scheme or authority: writers differ in whether they spell those."""
    projection = Projection(footer_of(storage, delete, path).layout, _BY_NAME)
    readings = [projection.reading(field) for field in _COLUMNS]
    names = [reading.stored for reading in readings if reading.stored is not None]
    if len(names) < len(readings):
        raise corrupt("delete file", path, "it lacks the column file_path or pos")
    listed = defaultdict(list)
    for batch in read_batches(storage, delete, names):
        paths, positions = (r.convert(batch[r.stored], Rows(len(batch))) for r in readings)
        if paths.null_count or positions.null_count:
            raise corrupt("delete file", path, "it holds a null path or position")
        encoded = paths.dictionary_encode()
        numbers = encoded.indices.to_numpy()
        order = np.argsort(numbers, kind="stable")
        runs = np.split(positions.to_numpy()[order], np.cumsum(np.bincount(numbers))[:-1])
        for target, run in zip(encoded.dictionary.to_pylist(), runs, strict=False):
            listed[bare_path(target)].append(run)
    return listed


def _pack(runs: Iterable[Positions], rows: int) -> Bitmap:
    positions = np.concatenate([np.zeros(0, np.int64), *runs])
    for position in positions[(positions < 0) | (positions >= rows)][:1]:
        raise ValueError(f"it deletes row {position} of a file that has {rows}")
    flags = np.zeros(positions.max(initial=-1) + 1, np.bool_)
    flags[positions] = True
    return np.packbits(flags, bitorder="little")


def _union(bitmaps: Sequence[Bitmap]) -> Bitmap:
    if len(bitmaps) == 1:
        return bitmaps[0]
    union = np.zeros(max(map(len, bitmaps), default=0), np.uint8)
    for bitmap in bitmaps:
        union[: len(bitmap)] |= bitmap
    return union
