"""Write a stream of rows as a table's data files."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg import types
from nunatak.iceberg.arrays import whole
from nunatak.iceberg.metadata import TableMetadata
from nunatak.iceberg.schema import LAST_UPDATED_SEQUENCE_NUMBER, ROW_ID, Schema
from nunatak.iceberg.transforms import VOID, Transform
from nunatak.write.batching import split
from nunatak.write.columns import StoredColumns
from nunatak.write.distribution import Distributor, PartitionValues
from nunatak.write.encoding import Encoder
from nunatak.write.file_change import Entry
from nunatak.write.files import FileSet
from nunatak.write.locations import NewFiles
from nunatak.write.options import FileOptions, Resources
from nunatak.write.ordering import SortKey
from nunatak.write.spill import SpillFile
from nunatak.write.write_order import HILBERT, write_order
from nunatak_sql.errors import NotSupportedError

# Arranging a buffer holds about three copies of it. Text offsets have 31 bits.
_BUFFER_SHARE = 8
_MAX_BUFFER_BYTES = 256 * 2**20


def write_data_files(
    table: CatalogTable,
    batches: Iterable[pa.RecordBatch],
    names: NewFiles,
    resources: Resources,
    settled: TableMetadata | None = None,
) -> list[Entry]:
    """Write durable files under the current spec and sort order, and describe them.

    With `settled`, the table's committed version, the rows end in the two lineage columns.
    """
    writer = DataWriter(table, resources, settled)
    return writer.write(writer.conformed(batches), names)


class DataWriter:
    """The two halves of a write, between which rows may move to another machine."""

    def __init__(
        self, table: CatalogTable, resources: Resources, settled: TableMetadata | None = None
    ) -> None:
        self._table = table
        self._resources = resources
        self._settled = settled
        metadata = table.metadata
        self.options = FileOptions.of_table(metadata)
        schema = metadata.schema if settled is None else _with_lineage_fields(metadata.schema)
        self.columns = StoredColumns(str(table.name), schema)
        self.partition_values = _partition_values(table, self.columns)
        self._sort_keys = _sort_keys(table, self.columns)
        self.buffer_bytes = max(1, min(resources.memory_bytes // _BUFFER_SHARE, _MAX_BUFFER_BYTES))

    @property
    def arranges(self) -> bool:
        """Whether it matters which rows share a file."""
        return bool(self._sort_keys) or not self._table.metadata.spec.is_unpartitioned

    def conformed(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            if self._settled is not None:
                batch = _with_settled_lineage(batch, self._settled)
            for part in split(batch, max(1, self.buffer_bytes // 4)):
                self._resources.check_interrupt()
                yield self.columns.conform(part)

    def write(self, conformed: Iterable[pa.RecordBatch], names: NewFiles) -> list[Entry]:
        metadata, resources, keys = self._table.metadata, self._resources, self._sort_keys
        encoder = Encoder(self.columns, self.options)
        with FileSet(self._table.storage, names, encoder, self.options, resources) as files:
            if self.arranges:
                schema, values = self.columns.arrow_schema, self.partition_values
                with closing(SpillFile(schema, resources.temp_directory)) as spill:
                    Distributor(files, values, keys, spill, self.buffer_bytes).write(conformed)
            else:
                only = files.open((None,) * len(metadata.spec.fields))
                only.write(conformed)
                only.close()
            is_followed = keys and all(f.transform.is_known for f in metadata.sort_order.fields)
            order_id = metadata.sort_order.id if is_followed else 0
            return [{**entry, "sort_order_id": order_id} for entry in files.entries()]


def _with_lineage_fields(schema: Schema) -> Schema:
    """Readers find them by id, so a name that the table has taken can be varied."""
    taken, fields = {field.name.lower() for field in schema.fields}, []
    for field in (ROW_ID, LAST_UPDATED_SEQUENCE_NUMBER):
        while field.name in taken:
            field = replace(field, name=f"{field.name}_")
        fields.append(field)
    return Schema((*schema.fields, *fields))


def _with_settled_lineage(batch: pa.RecordBatch, settled: TableMetadata) -> pa.RecordBatch:
    """Numbers from the transaction's own snapshots may go to another writer: inherit anew."""
    limits = {-2: settled.next_row_id, -1: settled.last_sequence_number + 1}
    columns = batch.columns
    for position, limit in limits.items():
        column = columns[position].cast(pa.int64())
        if (pc.max(column).as_py() or 0) >= limit:
            column = pc.if_else(pc.less(column, limit), column, None)
        columns[position] = column
    return pa.RecordBatch.from_arrays(columns, batch.schema.names)


def _partition_values(table: CatalogTable, columns: StoredColumns) -> PartitionValues:
    terms = []
    for field in table.metadata.spec.fields:
        term = _term(table, columns, field.source_id, field.transform)
        if term is None or not field.transform.is_known:
            raise NotSupportedError(
                f'Cannot write to {table.name}: its partition field "{field.name}" has the '
                f"transform {field.transform}, which is unknown or does not fit its column."
            )
        terms.append(term)
    return lambda rows: [term(rows) for term in terms]


def _sort_keys(table: CatalogTable, columns: StoredColumns) -> list[SortKey]:
    """No keys if the order cannot be followed; the files then do not claim it."""
    keys = []
    for field in write_order(table.metadata):
        term = _term(table, columns, field.source_id, field.transform)
        if term is None:
            return []
        keys.append(SortKey(term, field.descending, field.nulls_first))
    return keys


def _term(
    table: CatalogTable, columns: StoredColumns, source_id: int, transform: Transform
) -> Callable[[pa.RecordBatch], pa.Array] | None:
    source = table.metadata.schema.find(source_id)
    if transform == VOID or (transform.is_known and source and source.type == types.UNKNOWN):
        return lambda rows: pa.nulls(len(rows), pa.int32())
    if transform == HILBERT and source and source.type.name in types.SPATIAL:
        from nunatak.write.shapes import hilbert_key  # it imports Numba

        return lambda rows: hilbert_key(whole(columns.values(rows, source_id)), source.type)
    if source is None or not transform.accepts(source.type):
        return None
    return lambda rows: transform.apply(whole(columns.values(rows, source_id)))
