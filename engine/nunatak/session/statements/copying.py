"""COPY."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace
from typing import Any

import pyarrow as pa

from nunatak.files.format import misplaced_name
from nunatak.files.locations import checked, format_of
from nunatak.files.options import Options
from nunatak.files.partitioned import PartitionedFolder
from nunatak.files.sampling import sampling_everything
from nunatak.files.table import FileTable
from nunatak.files.writing import choose_style
from nunatak.session.context import StatementContext
from nunatak.session.file_tables import open_files, require_access
from nunatak.session.outcome import Outcome, count, success
from nunatak.session.rows.target import find_destination
from nunatak.session.statements.queries import as_shown
from nunatak.session.statements.tables import insert
from nunatak.storage import paths
from nunatak_sql import types
from nunatak_sql.bind.file_functions import bind_options
from nunatak_sql.bind.plans import project
from nunatak_sql.bind.query import bind_query, root_context
from nunatak_sql.bind.scope import Rows, made_unique
from nunatak_sql.bind.statements import bind_constant, position_of
from nunatak_sql.errors import BindError, ColumnNotFoundError, ProgrammingError, suggestion
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import call
from nunatak_sql.parse.syntax import Resolved, select_all
from nunatak_sql.plan.copy_statements import CopyFrom, CopyTo
from nunatak_sql.plan.expressions import Column, Expr, Literal
from nunatak_sql.plan.nodes import Query, Scan
from nunatak_sql.plan.statements import Insert, Statement
from nunatak_sql.tables import TableColumn

_FORMATS = ("csv", "json", "parquet", "ndjson", "jsonl")


def copy_from(context: StatementContext, statement: CopyFrom) -> Outcome:
    location, format, options = _arguments(context, statement)
    columns = find_destination(context, statement.table).columns
    if statement.columns is not None:
        columns = [columns[position_of(name, columns)] for name in statement.columns]
    if "filename" in options.rest:
        raise BindError("COPY has no option filename. Use INSERT INTO ... SELECT.")
    target = [TableColumn(column.name, column.type, column.nullable) for column in columns]
    given = {"hive_types_autocast": False, **options.rest}
    table = open_files(context, "COPY", format, [location], given, target)
    fields = tuple(
        (Column.new(column.name, table.columns[at].type), at)
        for column, at in zip(target, _positions(table, target), strict=True)
    )
    names = tuple(column.name for column in target)
    values = [
        (column.name, _from_text(column, to.type) if format == "csv" else column)
        for (column, _), to in zip(fields, target, strict=True)
    ]
    rows = Rows.of(Query(project(Scan(table, fields), values), names), "file")
    return insert(context, Insert(statement.table, select_all(Resolved(this=rows)), names))


def _from_text(text: Column, type: types.SqlType) -> Expr:
    """COPY TO spells nested values as JSON, whose escapes a cast from text would misread."""
    if not type.children or type.holds_variant:
        return text
    spelt = _blobs_as_text(type.with_files(types.FILE_STRUCT))
    document = cast(cast(cast(text, types.JSON), spelt), type)
    return call("if", call("json_valid", text), document, cast(text, type))


def _blobs_as_text(type: types.SqlType) -> types.SqlType:
    if type == types.BLOB:
        return types.VARCHAR
    return replace(type, children=tuple(map(_blobs_as_text, type.children)))


def _positions(table: FileTable, target: Sequence[TableColumn]) -> list[int]:
    """A Hive partition fills the column of its name, and the files' own the others, in order."""
    named = {c.name.lower(): at for at, c in enumerate(table.columns) if not c.hidden}
    partitions = {name: at for name, at in named.items() if at in table.constants}
    stored = [name for name in named if name not in partitions]
    wanted = [c.name.lower() for c in target if c.name.lower() not in partitions]
    if len(stored) != len(wanted) or misplaced_name(stored, wanted):
        raise BindError(
            f"COPY fills ({', '.join(wanted)}) by position, but {table.name} has "
            f"({', '.join(stored)}). List the columns after the table's name, "
            "or use INSERT INTO ... BY NAME."
        )
    sources = partitions | {to: named[source] for to, source in zip(wanted, stored, strict=True)}
    return [sources[column.name.lower()] for column in target]


def copy_to(context: StatementContext, statement: CopyTo) -> Outcome:
    if context.settings.read_only:
        raise ProgrammingError("The connection is read-only, and COPY TO writes files.")
    written, format, options = _arguments(context, statement)
    storage, location = context.state.storage, checked(written)
    with ExitStack() as cleanup:
        for catalog in context.names.catalogs.values():
            cleanup.callback(context.scope.transaction(catalog).hold_files())
        # A statement cannot start over with wider types once rows have gone into a pipe.
        with sampling_everything() if paths.is_stream(location) else nullcontext():
            query = bind_query(statement.query, context)
        columns = dict(zip(made_unique(query.names), query.plan.columns, strict=True))
        keys = [_column_named(name, columns) for name in options.names("partition_by")]
        stored = _stored_columns(columns, keys, format, options)
        style = choose_style(
            format, location, [*stored], [e.type for e in stored.values()], options
        )
        folder = PartitionedFolder(storage, location, keys, options) if keys else None
        if folder is None:  # these say what is done anyway
            for name in ("overwrite", "overwrite_or_ignore", "use_tmp_file"):
                if options.switch(name) is False and name != "use_tmp_file":
                    raise BindError(
                        f"COPY to one file always replaces it, so {name} cannot be off."
                    )
        options.finish()
        outputs = [*stored.items(), *((key, cast(columns[key], types.VARCHAR)) for key in keys)]
        query = Query(project(query.plan, outputs), tuple(name for name, _ in outputs))
        rows = cleanup.enter_context(closing(as_shown(context, context.stream(query))))
        if folder is None:
            rows.start()  # so that a pipe gets no header from a query that fails at once
            total = style.write(storage, location, rows.schema, rows)
            # A front end would print a count after the rows, into the same stream.
            return success() if location == "/dev/stdout" else count(total, rows.metrics)
        schema = pa.schema(list(rows.schema)[: len(stored)])
        return count(
            folder.write(style, schema, rows, context.settings.temp_directory), rows.metrics
        )


def _stored_columns(
    columns: dict[str, Column], keys: Sequence[str], format: str, options: Options
) -> dict[str, Expr]:
    if len(set(keys)) < len(keys):
        raise BindError("PARTITION_BY names a column twice.")
    left_out = () if keys and options.switch("write_partition_columns") else keys
    stored: dict[str, Expr] = {n: column for n, column in columns.items() if n not in left_out}
    if not stored:
        raise BindError("PARTITION_BY leaves no column to write. Say WRITE_PARTITION_COLUMNS.")
    if format == "parquet":
        return stored
    dates, moments = options.text("dateformat"), options.text("timestampformat")
    for name, column in stored.items():
        if format == "json" and (dates or moments) and _holds_moments(column.type):
            raise BindError(f'A format of dates does not reach inside "{name}". Use strftime.')
        pattern = dates if column.type == types.DATE else column.type.is_timestamp and moments
        if pattern:
            stored[name] = call("strftime", column, Literal(pattern, types.VARCHAR))
    return stored


def _holds_moments(type: types.SqlType) -> bool:
    return any(c == types.DATE or c.is_timestamp or _holds_moments(c) for c in type.children)


def _column_named(name: str, columns: dict[str, Column]) -> str:
    for known in columns:
        if known.lower() == name.lower():
            return known
    raise ColumnNotFoundError(f'PARTITION_BY names no column "{name}".{suggestion(name, columns)}')


def _arguments(context: StatementContext, statement: CopyFrom | CopyTo) -> tuple[str, str, Options]:
    """The location, the format, and the other options."""
    require_access(context, "COPY")
    location: Any = bind_constant(statement.location, context).value
    if not isinstance(location, str):
        raise BindError("COPY takes the name of a file as a string.")
    options = Options(bind_options(statement.options, root_context(context), "COPY"), "COPY")
    format = options.choice("format", _FORMATS) or format_of(checked(location)) or "csv"
    return location, "json" if "json" in format else format, options


HANDLERS: dict[type[Statement], Callable[..., Outcome]] = {CopyFrom: copy_from, CopyTo: copy_to}
