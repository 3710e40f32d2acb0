"""Files that are read in one way, and how each column is got from them."""

from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import cached_property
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
from nunatak.scan.layouts import Footer, Layout, footer_of
from nunatak.scan.projection import Projection, Reading, Rows, arrow_type, per_file
from nunatak.scan.readers import read_batches, read_chunks, read_some
from nunatak.scan.remote_parquet import Chunks
from nunatak.scan.table import IcebergTable
from nunatak_sql.arrow import to_array
from nunatak_sql.records import record


class ReadPath(Enum):
    NATIVE = "native"
    FALLBACK = "fallback"


class Traits(NamedTuple):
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
    traits: Traits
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
        if all(reading.plain for reading in readings):  # only an error asks where rows are from
            rows = Rows(length, pa.array([number], pa.int32()))
        else:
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


def lone_file(table: IcebergTable, file: DataFile) -> FileGroup:
    """One file, to be read with `batches`."""
    path = table.storage.resolve(file.path)
    footer = footer_of(table.storage, file, path)
    missing = frozenset(file.identity_values()) - footer.layout.field_ids
    deletes = bool(file.position_deletes), bool(file.equality_deletes)
    traits = Traits(footer.layout, "read in order", missing, *deletes)
    return FileGroup(table, traits, [file], [path], [footer])
