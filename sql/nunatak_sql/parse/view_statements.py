"""The grammar of statements about temporary views."""

from collections.abc import Callable
from functools import partial

from sqlglot import exp

from nunatak_sql.errors import NotSupportedError
from nunatak_sql.parse.statement_reader import StatementReader
from nunatak_sql.plan.statements import Statement
from nunatak_sql.plan.view_statements import CreateView, DropView
from nunatak_sql.tables import temporary_name


def _name(reader: StatementReader) -> str:
    name = temporary_name(reader.name())
    if name is None:
        raise NotSupportedError("A view in a schema is not supported: views are temporary.")
    return name


def _create(replace: bool, reader: StatementReader) -> Statement:
    if_not_exists = not replace and bool(reader.accept("IF NOT EXISTS"))
    name = _name(reader)
    columns = reader.bracketed(StatementReader.identifier) if reader.at("(") else ()
    reader.refuse("CREATE TEMP VIEW ... {}", "USING", "COMMENT", "WITH", "TBLPROPERTIES")
    reader.expect("AS")
    query = reader.query()
    if query.find(exp.Placeholder):
        raise NotSupportedError("A parameter in a view is not supported.")
    return CreateView(name, columns, query, reader.source(), replace, if_not_exists)


def _create_stored(reader: StatementReader) -> Statement:
    raise NotSupportedError(
        "CREATE VIEW in the catalog is not supported. "
        "CREATE TEMP VIEW makes a view that lasts as long as the connection."
    )


def _drop(reader: StatementReader) -> Statement:
    if_exists = bool(reader.accept("IF EXISTS"))
    name = _name(reader)
    reader.accept("CASCADE", "RESTRICT")  # as in DuckDB, views that read it stay either way
    return DropView(name, if_exists)


GRAMMAR: dict[str, Callable[[StatementReader], Statement]] = {
    **{f"CREATE {word} VIEW": partial(_create, False) for word in ("TEMP", "TEMPORARY")},
    **{f"CREATE OR REPLACE {word} VIEW": partial(_create, True) for word in ("TEMP", "TEMPORARY")},
    "CREATE VIEW": _create_stored,
    "CREATE OR REPLACE VIEW": _create_stored,
    "DROP VIEW": _drop,
}
