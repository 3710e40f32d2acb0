"""`Connection.write`: a data frame or a stream into a table."""

from collections.abc import Callable, Generator
from contextlib import closing

import pyarrow as pa

from nunatak.scan.data_frames import index_width
from nunatak.scan.frames import FrameTable
from nunatak.session.context import StatementContext
from nunatak.session.drafts import check_version
from nunatak.session.outcome import Outcome, count, is_own_stream
from nunatak.session.rows.overwriting import overwrite_where
from nunatak.session.rows.target import Destination, find_destination
from nunatak.session.statements.rows import upsert
from nunatak.write.definition import TableDefinition, format_version_of
from nunatak_sql.bind.scope import Rows
from nunatak_sql.bind.statements import bind_insert
from nunatak_sql.errors import TableNotFoundError
from nunatak_sql.parse.syntax import Resolved, select_all
from nunatak_sql.plan.expressions import Column
from nunatak_sql.plan.nodes import Query, Scan
from nunatak_sql.plan.row_statements import Upsert, WriteData
from nunatak_sql.plan.statements import ColumnDefinition, Insert, Statement


def write_data(context: StatementContext, statement: WriteData) -> Outcome:
    frame = FrameTable("data", statement.data)
    if is_own_stream(statement.data):  # no query may run inside another
        frame.read_ahead(context.settings.temp_directory, context.control.check)
    try:
        destination = find_destination(context, statement.table)
    except TableNotFoundError:
        if statement.mode == "upsert":
            raise
        definition = TableDefinition([ColumnDefinition(c.name, c.type) for c in frame.columns])
        name = context.qualify(statement.table)
        check_version(context.settings, name, format_version_of(definition))
        everything = frame.read_once(range(len(frame.columns)), context.control)
        return count(context.transaction.create_table(name, definition, everything))
    # A pandas index is written only where the table has a column for it.
    known = {column.name.lower() for column in destination.columns}
    width = len(frame.columns) - index_width(statement.data)
    scanned = tuple(
        (Column.new(column.name, column.type), at)
        for at, column in enumerate(frame.columns)
        if at < width or column.name.lower() in known
    )
    names = tuple(column.name for column, _ in scanned)
    query = Query(Scan(frame, scanned), names)
    insert = Insert(statement.table, select_all(Resolved(this=Rows.of(query, "data"))), names)
    if statement.mode == "upsert":
        return upsert(context, Upsert(insert, statement.keys, None, "target"))
    with closing(_rows(context, insert, frame, destination)) as rows:
        if statement.mode == "replace":
            return overwrite_where(context, destination, None, rows)
        return count(context.transaction.append(destination.table.name, rows, destination.branch))


def _rows(
    context: StatementContext, insert: Insert, frame: FrameTable, destination: Destination
) -> Generator[pa.RecordBatch, None, None]:
    """Data that has just the table's columns and types needs no query."""
    given = {column.name: (at, column.type) for at, column in enumerate(frame.columns)}
    wanted = destination.columns
    is_exact = len(given) == len(wanted) and all(
        column.name in given and given[column.name][1] == column.type for column in wanted
    )
    if is_exact:
        yield from frame.read_once([given[column.name][0] for column in wanted], context.control)
    else:
        yield from context.stream(bind_insert(insert, wanted, context))


HANDLERS: dict[type[Statement], Callable[..., Outcome]] = {WriteData: write_data}
