"""How a data or delete file stores its columns, as its footer tells."""

import io
import os
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any, BinaryIO, NamedTuple, TypeVar

import pyarrow as pa
from pyarrow._parquet import ParquetReader  # pyarrow.parquet takes 40 ms to import, for its stores

from nunatak.iceberg.conversion import FIELD_ID_KEY
from nunatak.iceberg.faults import corrupt, decoding
from nunatak.scan.description import DataFile, DeleteFile
from nunatak.scan.remote import (
    REQUESTS_AT_ONCE,
    SMALL_FILE_BYTES,
    PartialFile,
    is_kept_whole,
    is_remote,
    whole_file,
)
from nunatak.scan.threads import in_threads
from nunatak.storage import Storage
from nunatak.storage.secrets import shown_location
from nunatak_sql.errors import CorruptFileError, NotSupportedError
from nunatak_sql.records import record

File = DataFile | DeleteFile
Item = TypeVar("Item")
Result = TypeVar("Result")

# In Thrift, member 19 of the union of logical types, which is an empty struct.
_FILE_ANNOTATION = re.compile(rb"\x0c\x26\x00\x00")

_ID_KEYS = (FIELD_ID_KEY, b"iceberg.id")
_IO_THREADS = 16
_PARSED_BYTES_PER_BYTE = 12  # of a Parquet footer


@record(eq=False)
class Layout:
    """Files with equal schemas share one of these, so grouping them compares no schemas."""

    schema: pa.Schema
    has_int96: bool = False
    has_alp: bool = False

    @cached_property
    def fields(self) -> tuple[pa.Field, ...]:
        return tuple(self.schema)

    @cached_property
    def field_ids(self) -> frozenset[int]:
        """The ids that the file itself records, at every depth."""
        return frozenset(_field_ids(self.fields))


class Footer(NamedTuple):
    layout: Layout
    rows: int | None  # Avro does not say
    row_groups: tuple[int, ...] = ()  # the rows in each, of a Parquet file
    writer: str = ""
    # Of a remote Parquet file, so that reading it takes no request for these.
    metadata: Any = None
    size: int = 0

    @property
    def nbytes(self) -> int:
        return _PARSED_BYTES_PER_BYTE * self.metadata.serialized_size if self.metadata else 0


def field_id(field: pa.Field) -> int | None:
    tags = field.metadata or {}
    return next((int(tags[key]) for key in _ID_KEYS if key in tags), None)


def child_fields(type: pa.DataType) -> list[pa.Field]:
    """A struct's fields, a list's element, or a map's key and value."""
    if isinstance(type, pa.BaseExtensionType):
        return child_fields(type.storage_type)
    if pa.types.is_map(type):
        return [type.key_field, type.item_field]
    return [type.field(i) for i in range(type.num_fields)]


def _field_ids(fields: Sequence[pa.Field]) -> Iterator[int]:
    for field in fields:
        if (id := field_id(field)) is not None:
            yield id
        yield from _field_ids(child_fields(field.type))


def kind_of(file: File) -> str:
    return "data file" if isinstance(file, DataFile) else "delete file"


def check_rows(file: File, path: str, rows: int) -> None:
    """Delete files are let off, as some writers record their counts wrongly."""
    if isinstance(file, DataFile) and rows != file.record_count:
        cause = f"it holds {rows} rows, but the manifest records {file.record_count}"
        raise corrupt(kind_of(file), path, cause)


def footer_of(storage: Storage, file: File, path: str) -> Footer:
    """The footer of the file, which `storage` resolves to `path`. It is read once."""
    key = ("footer", path, file.size, file_version(storage, file, path))
    footer = storage.cache.get(key, lambda: _read_footer(storage, file, path), lambda f: f.nbytes)
    if footer.rows is not None:
        check_rows(file, path, footer.rows)
    return footer


def file_version(storage: Storage, file: File, path: str) -> Hashable:
    """What tells the file from others at its path: when it was written, or which store has it."""
    if is_remote(path):
        return storage.scope
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return storage.version(file.path)  # which explains the failure
    return status.st_ino, status.st_size, status.st_mtime_ns


def side_by_side(
    work: Callable[[Item], Result], items: Sequence[Item], paths: Iterable[str], share: int
) -> list[Result]:
    """`work` on each item. If all the `paths` are local, a thread gets at least `share` items."""
    if any(map(is_remote, paths)):
        return in_threads(work, items, min(REQUESTS_AT_ONCE, len(items)))
    return in_threads(work, items, min(_IO_THREADS, len(items) // share))


@contextmanager
def opened(storage: Storage, file: File, path: str) -> Iterator[Any]:
    """The file for pyarrow or fastavro to read. Whatever goes wrong meanwhile names it."""
    with _open(storage, file, path) as source:
        size = source.seek(0, os.SEEK_END)
        source.seek(0)
        # Some writers record a wrong size, so a difference only helps to explain a failure.
        sizes = f" ({size} bytes, where the manifest records {file.size})"
        with decoding(kind_of(file), shown_location(path) + (sizes if size != file.size else "")):
            if os.path.isabs(path) and file.format != "avro":
                with pa.OSFile(os.fsencode(path)) as native:
                    yield native
            else:
                yield source


def _open(storage: Storage, file: File, path: str) -> BinaryIO:
    if is_remote(path) and _comes_whole(storage, file, path):
        return io.BytesIO(whole_file(storage, file, path))
    return storage.open(file.path)


def _comes_whole(storage: Storage, file: File, path: str) -> bool:
    """All of a delete file is needed, and right after its footer."""
    is_small_delete = isinstance(file, DeleteFile) and file.size <= SMALL_FILE_BYTES
    return is_small_delete or is_kept_whole(storage, file, path)


def _remote_footer(storage: Storage, file: File, path: str) -> Footer:
    """One request, unless the footer is long or the manifest records a wrong size."""

    def read(size: int) -> Footer:
        with decoding(kind_of(file), path):
            return _parquet_footer(PartialFile(storage, file.path, size, ()), size)

    try:
        return read(file.size)
    except CorruptFileError:
        if (size := storage.size(file.path)) == file.size:
            raise
    return read(size)


def _read_footer(storage: Storage, file: File, path: str) -> Footer:
    if file.format == "parquet" and is_remote(path) and not _comes_whole(storage, file, path):
        return _remote_footer(storage, file, path)
    with opened(storage, file, path) as source:
        if file.format == "parquet":
            return _parquet_footer(source, source.seek(0, os.SEEK_END) if is_remote(path) else 0)
        if file.format == "orc":
            from pyarrow.orc import ORCFile

            orc = ORCFile(source)
            return Footer(shared_layout(orc.schema), orc.nrows)
        if file.format == "avro":
            from nunatak.scan.avro_data import AvroData

            return Footer(shared_layout(AvroData(source).schema), None)
        raise NotSupportedError(f"the file format {file.format} is not supported.")


def parquet_reader(source: Any) -> ParquetReader:
    reader = ParquetReader()
    try:
        reader.open(source, coerce_int96_timestamp_unit="us", arrow_extensions_enabled=False)
    except (OSError, pa.ArrowException) as error:
        if "group node" in str(error) and _FILE_ANNOTATION.search(_footer_bytes(source)):
            raise NotSupportedError("Parquet's annotation FILE is not supported.") from error
        raise
    return reader


def _footer_bytes(source: Any) -> bytes:
    source.seek(-8, os.SEEK_END)
    length = int.from_bytes(source.read(4), "little")
    source.seek(-8 - length, os.SEEK_END)
    return bytes(source.read(length))


def _parquet_footer(source: Any, remote_size: int) -> Footer:
    reader = parquet_reader(source)
    metadata = reader.metadata
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    if sum(group.num_rows for group in groups) != metadata.num_rows:
        raise ValueError("its row groups do not add up to its row count")
    leaves = metadata.schema
    physical = [leaves.column(i).physical_type for i in range(metadata.num_columns)]
    floats = [i for i, type in enumerate(physical) if type in ("FLOAT", "DOUBLE")]
    # pyarrow reads ALP, but has no name for it.
    has_alp = any("UNKNOWN" in group.column(i).encodings for group in groups for i in floats)
    layout = shared_layout(reader.schema_arrow, "INT96" in physical, has_alp)
    rows, kept = tuple(group.num_rows for group in groups), metadata if remote_size else None
    return Footer(layout, metadata.num_rows, rows, metadata.created_by, kept, remote_size)


def shared_layout(schema: pa.Schema, has_int96: bool = False, has_alp: bool = False) -> Layout:
    return _layout(schema.remove_metadata().serialize().to_pybytes(), has_int96, has_alp)


@lru_cache(maxsize=512)
def _layout(schema: bytes, has_int96: bool, has_alp: bool) -> Layout:
    layout = Layout(pa.ipc.read_schema(pa.py_buffer(schema)), has_int96, has_alp)
    if len(set(layout.schema.names)) < len(layout.fields):
        raise NotSupportedError("two of its columns have the same name.")
    if len(layout.field_ids) < sum(1 for _ in _field_ids(layout.fields)):
        raise ValueError("two of its columns have the same field id")
    return layout
