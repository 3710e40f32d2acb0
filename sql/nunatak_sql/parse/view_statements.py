"""The grammar of statements about views."""

from collections.abc import Callable
from functools import partial

from sqlglot import exp

from nunatak_sql.errors import NotSupportedError
from nunatak_sql.parse.alter_statements import comment_property, set_properties, unset_properties
from nunatak_sql.parse.statement_reader import StatementReader
from nunatak_sql.parse.syntax import Syntax
from nunatak_sql.parse.table_statements import distinct_keys, key_value
from nunatak_sql.plan.alter_statements import RenameTo
from nunatak_sql.plan.statements import ColumnClause, Statement
from nunatak_sql.plan.view_statements import (
    AlterView,
    CreateTemporaryView,
    CreateView,
    DropView,
    ShowViews,
)
from nunatak_sql.tables import temporary_name


def _create_temporary(replace: bool, reader: StatementReader) -> Statement:
    if_not_exists = not replace and bool(reader.accept("IF NOT EXISTS"))
    if (name := temporary_name(reader.name())) is None:
        raise NotSupportedError("A temporary view in a schema is not supported.")
    columns = reader.bracketed(StatementReader.identifier) if reader.at("(") else ()
    reader.refuse("CREATE TEMP VIEW ... {}", "USING", "COMMENT", "WITH", "TBLPROPERTIES")
    query, _ = _definition(reader)
    return CreateTemporaryView(name, columns, query, reader.source(), replace, if_not_exists)


def _create(replace: bool, reader: StatementReader) -> Statement:
    if_not_exists = not replace and bool(reader.accept("IF NOT EXISTS"))
    name = reader.name()
    columns = reader.bracketed(_column) if reader.at("(") else ()
    properties: list[tuple[str, str]] = []
    while clause := reader.accept("COMMENT", "TBLPROPERTIES"):
        is_comment = clause == "COMMENT"
        properties += [("comment", reader.string())] if is_comment else reader.bracketed(key_value)
    reader.refuse("CREATE VIEW ... {}", "WITH", "PARTITIONED ON", "SECURITY", "LOCATION")
    distinct = distinct_keys(reader, properties)
    query, text = _definition(reader)
    return CreateView(
        name, query, text, reader.dialect, columns, distinct, True, replace, if_not_exists
    )


def _column(reader: StatementReader) -> ColumnClause:
    name = reader.identifier()
    return ColumnClause(name, comment=reader.string() if reader.accept("COMMENT") else None)


def _definition(reader: StatementReader) -> tuple[Syntax, str]:
    reader.expect("AS")
    start = reader.position
    query = reader.query()
    if query.find(exp.Placeholder):
        raise NotSupportedError("A parameter in a view is not supported.")
    return query, reader.source(start)


def _alter(reader: StatementReader) -> Statement:
    if_exists = bool(reader.accept("IF EXISTS"))
    name = reader.name()
    if reader.at("AS") and not if_exists:
        return CreateView(name, *_definition(reader), reader.dialect, create=False, replace=True)
    action = reader.expect("RENAME TO", "SET TBLPROPERTIES", "UNSET TBLPROPERTIES")
    if action == "RENAME TO":
        return AlterView(name, RenameTo(reader.name()), if_exists)
    read = set_properties if action == "SET TBLPROPERTIES" else unset_properties
    return AlterView(name, read(reader), if_exists)


def _drop(reader: StatementReader) -> Statement:
    if_exists = bool(reader.accept("IF EXISTS"))
    name = reader.name()
    reader.accept("CASCADE", "RESTRICT")  # as in DuckDB, views that read it stay either way
    return DropView(name, if_exists)


def _show(reader: StatementReader) -> Statement:
    schema = reader.name() if reader.accept("FROM", "IN") else None
    pattern = reader.string() if reader.accept("LIKE") or not reader.done else "*"
    if special := set(pattern) & set("\\[](){}+?^$"):
        raise NotSupportedError(f'"{min(special)}" in the pattern of SHOW VIEWS is not supported.')
    return ShowViews(schema, pattern)


GRAMMAR: dict[str, Callable[[StatementReader], Statement]] = {
    **{
        f"{verb} {word} VIEW": partial(_create_temporary, verb != "CREATE")
        for verb in ("CREATE", "CREATE OR REPLACE")
        for word in ("TEMP", "TEMPORARY")
    },
    "CREATE VIEW": partial(_create, False),
    "CREATE OR REPLACE VIEW": partial(_create, True),
    "ALTER VIEW": _alter,
    "COMMENT ON VIEW": lambda reader: AlterView(reader.name(), comment_property(reader)),
    "DROP VIEW": _drop,
    "SHOW VIEWS": _show,
}
