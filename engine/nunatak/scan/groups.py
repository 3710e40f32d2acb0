"""A scan's files, in groups that are each read in one way."""

import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import cached_property, partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nunatak.iceberg import schema
from nunatak.iceberg.arrays import Mask
from nunatak.iceberg.conversion import to_sql_type
from nunatak.iceberg.faults import decoding
from nunatak.iceberg.types import Field
from nunatak.scan.addresses import ADDRESS, AddressedTable
from nunatak.scan.description import DataFile
from nunatak.scan.layouts import Footer, Layout, file_version, footer_of, side_by_side
from nunatak.scan.projection import Projection, Reading, Rows, arrow_type, per_file
from nunatak.scan.readers import read_batches, read_chunks, read_some
from nunatak.scan.remote import is_remote, whole_file, worth_keeping_whole
from nunatak.scan.remote_parquet import Chunks
from nunatak.scan.table import IcebergTable
from nunatak.storage import Storage
from nunatak_sql.arrow import to_array
from nunatak_sql.records import record

# Threads only pay for many local footers, which are mostly in the page cache.
_LOCAL_FOOTERS_PER_THREAD = 2_000
_BYTES_PER_FILE = 1024
# Control characters, what is not UTF-8, "." and ".." steps, and the names of unfinished uploads.
_NOT_A_NATIVE_PATH = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]|/\.{0,2}/|#\d+$")
RANGED_REQUESTS = "ranged requests"
STRIPED = "a share of the row groups"


class ReadPath(Enum):
    NATIVE = "native"
    FALLBACK = "fallback"


class _Traits(NamedTuple):
    """What the files of a group have in common."""

    layout: Layout
    fallback_reason: str | None
    from_partition: frozenset[int]  # ids of the fields that only the partition values hold
    has_position_deletes: bool
    has_equality_deletes: bool
    is_remote_parquet: bool = False


@record(eq=False)
class FileGroup:
    """A file's number, in `Rows.files`, is its place in `files`. `paths` are resolved."""

    table: IcebergTable
    traits: _Traits
    files: Sequence[DataFile]
    paths: Sequence[str]
    footers: Sequence[Footer]
    urls: Sequence[str] = ()  # of remote files, as the native reader knows them

    @property
    def read_path(self) -> ReadPath:
        return ReadPath.FALLBACK if self.traits.fallback_reason else ReadPath.NATIVE

    @property
    def reason(self) -> str:
        return self.traits.fallback_reason or ("Parquet on S3" if self.urls else "Parquet")

    @property
    def is_remote_parquet(self) -> bool:
        return self.traits.is_remote_parquet

    def included(self) -> Mask:
        """For the row groups of all files in turn, whether each is ours and not another task's."""
        pairs = zip(self.files, self.footers, strict=True)
        found = [file.includes(n) for file, footer in pairs for n in range(len(footer.row_groups))]
        return np.array(found, np.bool_)

    def reading(self, path: Sequence[Field]) -> Reading:
        """How to read a column, a metadata column, or a field at the end of a path of structs."""
        with decoding("data file", self.paths[0]):
            if path[0].id >= schema.FIRST_RESERVED_ID:
                return self._metadata_reading(path[0])
            return self._projection.leaf_reading(path)

    def constant(self, value_of: Callable[[DataFile], int]) -> Reading:
        """A column that holds one integer for each file."""
        return Reading(pa.int64(), per_file(pa.array(map(value_of, self.files), pa.int64())))

    def convert(self, reading: Reading, stored: pa.Array | None, rows: Rows) -> pa.Array:
        """Apply a reading to a batch from one file."""
        if not rows.length:
            return pa.nulls(0, reading.type)
        with decoding("data file", self.paths[rows.files[0].as_py()]):
            return reading.convert(stored, rows)

    def batches(self, number: int, readings: Sequence[Reading]) -> Iterator[list[pa.Array]]:
        """One file's columns, without the native reader."""
        position = 0
        for batch in read_batches(self.table.storage, self.files[number], _stored_names(readings)):
            yield self._converted(number, position, batch, readings)
            position += batch.num_rows

    def remote_batches(
        self, row_groups: Sequence[tuple[int, int]], readings: Sequence[Reading], most_ahead: int
    ) -> Iterator[list[pa.Array]]:
        """The columns of some row groups, each given by its file's number and its own."""
        storage, names = self.table.storage, _stored_names(readings)
        numbers: dict[object, int] = {self.files[file]: file for file, _ in row_groups}
        chunks = (Chunks(storage, self.files[file], [n], names) for file, n in row_groups)
        for file, position, batch in read_chunks(chunks, names, most_ahead):
            yield self._converted(numbers[file], position, batch, readings)

    def local_batches(
        self, row_groups: Sequence[tuple[int, int]], readings: Sequence[Reading]
    ) -> Iterator[list[pa.Array]]:
        """As `remote_batches`, for files on this machine."""
        storage, names = self.table.storage, _stored_names(readings)
        for file, pairs in groupby(row_groups, lambda pair: pair[0]):
            numbers = [number for _, number in pairs]
            for position, batch in read_some(storage, self.files[file], numbers, names):
                yield self._converted(file, position, batch, readings)

    def _converted(
        self, number: int, position: int, batch: pa.RecordBatch, readings: Sequence[Reading]
    ) -> list[pa.Array]:
        length = batch.num_rows
        files = pa.array(np.full(length, number, np.int32))
        rows = Rows(length, files, pa.array(np.arange(position, position + length)))
        return [
            self.convert(r, None if r.stored is None else batch[r.stored], rows) for r in readings
        ]

    @cached_property
    def _projection(self) -> Projection:
        mapping = self.table.metadata.name_mapping
        return Projection(self.traits.layout, mapping, self._partition_values)

    def _partition_values(self, field: Field) -> pa.Array | None:
        if field.id not in self.traits.from_partition:
            return None
        return self._per_file(field, lambda file: file.identity_values()[field.id])

    def _per_file(self, field: Field, value_of: Callable[[DataFile], Any]) -> pa.Array:
        return to_array([value_of(file) for file in self.files], to_sql_type(field.type))

    def _metadata_reading(self, field: Field) -> Reading:
        if field.id == schema.POS.id:
            return Reading(pa.int64(), lambda _, rows: rows.positions, needs_positions=True)
        if isinstance(table := self.table, AddressedTable) and field == ADDRESS:
            starts = np.array([table.starts[file.path] for file in self.files], np.int64)

            def address(_: None, rows: Rows) -> pa.Array:
                return pa.array(starts[rows.files.to_numpy()] + rows.positions.to_numpy())

            return Reading(pa.int64(), address, needs_positions=True)
        if field.id in (schema.ROW_ID.id, schema.LAST_UPDATED_SEQUENCE_NUMBER.id):
            return self._lineage_reading(field)

        def partition(file: DataFile) -> tuple[Any, ...] | None:
            return tuple(file.partition.get(part.id) for part in field.type.fields) or None

        value_of: dict[int, Callable[[DataFile], Any]] = {
            schema.FILE.id: lambda file: file.path,
            schema.SPEC_ID.id: lambda file: file.spec.id,
            schema.PARTITION_ID: partition,
        }
        return Reading(arrow_type(field.type), per_file(self._per_file(field, value_of[field.id])))

    def _lineage_reading(self, field: Field) -> Reading:
        """A row that stores no value inherits one, unless its file has no row ids at all."""
        import pyarrow.compute as pc

        def inherited_by(file: DataFile) -> int | None:
            return (
                file.first_row_id
                if is_row_id or file.first_row_id is None
                else file.sequence_number
            )

        is_row_id = field.id == schema.ROW_ID.id
        own = self._projection.reading(field)
        bases = self._per_file(field, inherited_by)

        def convert(stored: pa.Array, rows: Rows) -> pa.Array:
            inherited = bases.take(rows.files)
            if is_row_id:
                inherited = pc.add_checked(inherited, rows.positions)
            if stored is None:
                return inherited
            known = pc.coalesce(own.convert(stored, rows), inherited)
            return pc.if_else(inherited.is_valid(), known, inherited)

        return Reading(pa.int64(), convert, own.stored, needs_positions=is_row_id)


def _stored_names(readings: Sequence[Reading]) -> list[str]:
    return list(dict.fromkeys(r.stored for r in readings if r.stored is not None))


def group_files(
    table: IcebergTable,
    files: Sequence[DataFile],
    opens_natively: Callable[[str], bool],
    keeps_data: bool = False,
) -> list[FileGroup]:
    """`opens_natively(path)` is asked about one local Parquet file of each layout and writer.

    With `keeps_data`, small remote files are fetched whole in place of their footers.
    """
    storage, files = table.storage, tuple(files)

    def weigh(_: object) -> int:
        return len(files) * _BYTES_PER_FILE

    # Plans that keep the same files share them, so all but their versions is worked out once.
    paths = storage.cache.get(
        ("paths", files), lambda: [storage.resolve(file.path) for file in files], weigh
    )
    versions = tuple(map(partial(file_version, storage), files, paths))
    groups = storage.cache.get(
        (FileGroup, files, versions),
        lambda: _sort_files(storage, files, paths, opens_natively, keeps_data),
        lambda found: weigh(found) + sum(f.nbytes for *_, footers in found for f in footers),
    )
    return [FileGroup(table, *group) for group in groups]


def lone_file(table: IcebergTable, file: DataFile) -> FileGroup:
    """One file, to be read with `batches`."""
    path = table.storage.resolve(file.path)
    footer = footer_of(table.storage, file, path)
    missing = frozenset(file.identity_values()) - footer.layout.field_ids
    deletes = bool(file.position_deletes), bool(file.equality_deletes)
    traits = _Traits(footer.layout, "read in order", missing, *deletes)
    return FileGroup(table, traits, [file], [path], [footer])


def read_footers(
    storage: Storage, located: Sequence[tuple[DataFile, str]], keeps_data: bool
) -> list[Footer]:
    """The footer of each file, which is given with its resolved path."""
    remote = [file for file, path in located if is_remote(path)]
    whole = worth_keeping_whole(storage, remote) if keeps_data else set()

    def read(pair: tuple[DataFile, str]) -> Footer:
        if pair[0] in whole:
            whole_file(storage, *pair)
        return footer_of(storage, *pair)

    return side_by_side(read, located, (path for _, path in located), _LOCAL_FOOTERS_PER_THREAD)


def _sort_files(
    storage: Storage,
    files: Sequence[DataFile],
    paths: Sequence[str],
    opens_natively: Callable[[str], bool],
    keeps_data: bool,
) -> list[tuple[Any, ...]]:
    """Each group's traits, files, paths and footers."""
    located = list(zip(files, paths, strict=True))
    footers = read_footers(storage, located, keeps_data)
    groups: dict[_Traits, list[tuple[DataFile, str, Footer]]] = {}
    from_partition: dict[tuple[Layout, int], frozenset[int]] = {}
    seen: set[str] = set()
    for (file, path), footer in zip(located, footers, strict=True):
        layout = footer.layout
        if (layout, file.spec.id) not in from_partition:
            missing = frozenset(file.identity_values()) - layout.field_ids
            from_partition[layout, file.spec.id] = missing
        reason = "listed twice" if path in seen else _fallback_reason(file, path, layout)
        if file.stripes:
            reason = STRIPED  # the native reader cannot be told which to read
        if reason is None:
            key = ("opens natively", layout, footer.writer)
            if not storage.cache.get(key, partial(opens_natively, path), lambda _: 0):
                reason = "a footer that the native reader refuses"
        traits = _Traits(
            layout,
            reason,
            from_partition[layout, file.spec.id],
            bool(file.position_deletes),
            bool(file.equality_deletes),
            footer.metadata is not None,
        )
        seen.add(path)
        groups.setdefault(traits, []).append((file, path, footer))
    return [(traits, *zip(*members, strict=True)) for traits, members in groups.items()]


def _fallback_reason(file: DataFile, path: str, layout: Layout) -> str | None:
    if file.format != "parquet":
        return "ORC" if file.format == "orc" else "Avro"
    if layout.has_alp:
        return "ALP encoding"
    if is_remote(path):
        return RANGED_REQUESTS
    return None if is_native_path(path) else "a path that the native reader refuses"


def is_native_path(path: str) -> bool:
    return not _NOT_A_NATIVE_PATH.search(path)
