"""The live rows of data files, in the order in which they are stored."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nunatak.iceberg.types import Field
from nunatak.scan.description import DataFile
from nunatak.scan.groups import lone_file
from nunatak.scan.position_deletes import Bitmap, deleted_rows
from nunatak.scan.projection import arrow_type
from nunatak.scan.table import IcebergTable
from nunatak_sql.arrow import conform_batch
from nunatak_sql.plan.expressions import Column
from nunatak_sql.plan.nodes import Query, Scan

RunQuery = Callable[[Query], Iterable[pa.RecordBatch]]

_FILES_AT_ONCE = 256  # whose deleted positions are held together


def schema_of(fields: Sequence[Field]) -> pa.Schema:
    return pa.schema((f"c{field.id}", arrow_type(field.type)) for field in fields)


def live_rows(
    table: IcebergTable, files: Sequence[DataFile], fields: Sequence[Field], run: RunQuery
) -> Iterator[pa.RecordBatch]:
    """A query would interleave the files, and so blur the bounds of the row groups made of them.

    Only files with equality deletes go through one, since those take a join.
    """
    if joined := {file.path for file in files if file.equality_deletes}:
        positions = [table.fields.index(field) for field in fields]
        columns = [Column.new(table.columns[at].name, table.columns[at].type) for at in positions]
        scan = Scan(table.restricted_to([*joined]), tuple(zip(columns, positions, strict=True)))
        schema = schema_of(fields)
        for batch in run(Query(scan, tuple(schema.names))):
            yield conform_batch(batch, schema)
    plain = [file for file in files if file.path not in joined]
    for start in range(0, len(plain), _FILES_AT_ONCE):
        some = plain[start : start + _FILES_AT_ONCE]
        for file, deleted in zip(some, deleted_rows(table.storage, some), strict=True):
            yield from without(stored_rows(table, file, fields), deleted)


def stored_rows(
    table: IcebergTable, file: DataFile, fields: Sequence[Field]
) -> Iterator[pa.RecordBatch]:
    """Every row of a file, deleted or not."""
    group, schema = lone_file(table, file), schema_of(fields)
    for columns in group.batches(0, [group.reading((field,)) for field in fields]):
        yield conform_batch(pa.record_batch(columns, names=schema.names), schema)


def without(batches: Iterable[pa.RecordBatch], deleted: Bitmap) -> Iterator[pa.RecordBatch]:
    start = 0
    for batch in batches:
        first, skipped = divmod(start, 8)
        start += len(batch)
        bits = deleted[first : start // 8 + 1]
        if bits.any():
            flags = np.unpackbits(bits, count=skipped + len(batch), bitorder="little")
            kept = pa.array(np.flatnonzero(flags[skipped:] == 0))
            batch = pc.take(batch, kept, boundscheck=False)  # a quarter faster than a filter
        yield batch
