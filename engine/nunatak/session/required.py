"""NOT NULL, a vector's rules and a timestamp's range must hold for rows that come under them."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import pyarrow as pa

from nunatak.catalog.changes import Update
from nunatak.catalog.protocol import CatalogTable, dotted
from nunatak.iceberg import arrays
from nunatak.iceberg.conversion import to_sql_type
from nunatak.iceberg.metadata import Snapshot, TableMetadata
from nunatak.iceberg.schema import Schema, all_optional, newly_required, newly_timestamps
from nunatak.iceberg.types import Field, ListType, StructType
from nunatak.iceberg.vectors import shape_fault, value_fault, with_lengths
from nunatak.scan.projection import DATE_TOO_FAR
from nunatak.scan.table import IcebergTable
from nunatak.session.context import StatementContext
from nunatak.write.alter.refs import check_no_stricter
from nunatak.write.alter.step import Derive, alter
from nunatak_sql.arrow import list_parts
from nunatak_sql.errors import CorruptFileError, DataError, IntegrityError
from nunatak_sql.plan.expressions import Column
from nunatak_sql.plan.nodes import Query, Scan

Path = Sequence[Field]

_DELETED_COUNT = "Deleted rows count until their files are rewritten"


def check_rows_fit(context: StatementContext, table: CatalogTable, before: Schema) -> bool:
    """Check every branch against the table's new schema. Returns whether it asks more of them."""
    metadata = table.metadata
    paths = newly_required(metadata.schema, before) + newly_timestamps(metadata.schema, before)
    for name, ref in metadata.refs.items() if paths else ():
        if ref.is_branch:
            _check(context, table, metadata.snapshots[ref.snapshot_id], before, f'branch "{name}"')
    return bool(paths)


def check_snapshot_fits(context: StatementContext, table: CatalogTable, snapshot: Snapshot) -> None:
    """Check a snapshot whose rows are to join a branch, which is read with today's schema."""
    metadata = table.metadata
    if snapshot.schema_id in metadata.schemas:
        before = metadata.schemas[snapshot.schema_id]
        if not any(r.is_branch and r.snapshot_id == snapshot.id for r in metadata.refs.values()):
            before = with_lengths(before, {})  # lengths have no history, so may be newer than it
        _check(context, table, snapshot, before, f"snapshot {snapshot.id}")


def point_branch(
    context: StatementContext, table: CatalogTable, snapshot: Snapshot, derive: Derive
) -> None:
    """Make a change that points a branch at the snapshot, if that fits."""
    check_snapshot_fits(context, table, snapshot)

    def guarded(metadata: TableMetadata) -> list[Update]:
        check_no_stricter(table.metadata, metadata)
        return derive(metadata)

    alter(context.transaction, table, guarded, "branches")


def _check(
    context: StatementContext, table: CatalogTable, snapshot: Snapshot, before: Schema, place: str
) -> None:
    schema = table.metadata.schema
    lenient = with_lengths(replace(schema, fields=all_optional(schema.fields)), {})
    rows = IcebergTable(str(table.name), table.metadata, table.storage, (snapshot, lenient))
    # Dates come first, as one that does not fit would fail the other checks' reading.
    for path in newly_timestamps(schema, before):
        position = schema.fields.index(path[0])
        known = rows.column_statistics(position)  # without bounds that the type cannot hold
        # The bounds say nothing of the keys in equality deletes, which are widened too.
        if len(path) > 1 or known.lower is None or known.upper is None or rows.files.deletes:
            _check_dates(context, rows, position, path, place)
    required = newly_required(schema, before)
    for path in required:
        position = schema.fields.index(path[0])
        if len(path) > 1 or rows.column_statistics(position).may_be_null:
            _read(context, rows, position, partial(_check_rows, path, rows.name, place))
    for path in required:
        if _vector_of(path) and rows.files.deletes:
            strict = IcebergTable(rows.name, table.metadata, table.storage, (snapshot, schema))
            _check_deleted_vectors(context, strict, path[:-1], place)


def _read(
    context: StatementContext, rows: IcebergTable, position: int, take: Callable[[pa.Array], None]
) -> None:
    column = Column.new(rows.columns[position].name, rows.columns[position].type)
    query = Query(Scan(rows, ((column, position),)), (column.name,))
    with closing(context.stream(query)) as batches:
        for batch in batches:
            take(batch.column(0))


def _check_dates(
    context: StatementContext, rows: IcebergTable, position: int, path: Path, place: str
) -> None:
    try:
        _read(context, rows, position, lambda _: None)
    except CorruptFileError as error:
        if DATE_TOO_FAR not in str(error):
            raise
        cause = f"it has a date outside that type's range. {_DELETED_COUNT}"
        raise _misfit(path, rows.name, to_sql_type(path[-1].type), place, cause) from error


def _check_deleted_vectors(
    context: StatementContext, rows: IcebergTable, path: Path, place: str
) -> None:
    """A scan makes vectors of a file's lists before it leaves out the deleted rows."""
    try:
        _read(context, rows, rows.schema.fields.index(path[0]), lambda _: None)
    except DataError as error:
        cause = f"a deleted row does not fit. {_DELETED_COUNT}"
        raise _misfit(path, rows.name, to_sql_type(path[-1].type), place, cause) from error


def _vector_of(element: Path) -> ListType | None:
    holder = element[-2].type if element[1:] else None
    return holder if isinstance(holder, ListType) and holder.length else None


def _check_rows(path: Path, table: str, place: str, column: pa.Array) -> None:
    if holder := _vector_of(path):
        lists = _reached(column, path[:-1])
        if fault := shape_fault(lists, holder.length) or value_fault(lists.flatten()):
            raise _misfit(path[:-1], table, to_sql_type(holder), place, f"it has {fault}")
    elif _reached(column, path).null_count:
        raise _misfit(path, table, "NOT NULL", place, "it is NULL")


def _misfit(path: Path, table: str, wanted: object, place: str, cause: str) -> IntegrityError:
    return IntegrityError(
        f"Column {dotted([step.name for step in path])} of {table} cannot be {wanted} "
        f"with the rows of {place}, where {cause}."
    )


def _reached(column: pa.Array, path: Path) -> pa.Array:
    """The values of the last field, where those above it are not NULL."""
    parent, *below = path
    if not below:
        return column
    column = arrays.whole(column).drop_null()
    if not isinstance(parent.type, StructType):
        column = list_parts(column)[1]
    if parent.type.name != "list":
        column = column.flatten()[parent.type.fields.index(below[0])]
    return _reached(column, below)
