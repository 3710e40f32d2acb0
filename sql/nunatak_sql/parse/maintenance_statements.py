"""Statements that look after a table without changing its rows."""

from collections.abc import Callable
from typing import TypeVar

from sqlglot import exp

from nunatak_sql.errors import NotSupportedError, ParseError
from nunatak_sql.parse import script
from nunatak_sql.parse.statement_reader import StatementReader
from nunatak_sql.parse.syntax import Syntax
from nunatak_sql.parse.table_statements import sort_order
from nunatak_sql.plan.maintenance_statements import Optimize, Ordering
from nunatak_sql.plan.statements import Analyze, Statement
from nunatak_sql.types import quote_identifier

T = TypeVar("T")


def _analyze(reader: StatementReader) -> Statement:
    if reader.done or reader.at("TABLES IN", "TABLES FROM", "TABLES COMPUTE"):
        raise NotSupportedError("ANALYZE of all tables is not supported. Name one table.")
    reader.accept("TABLE")
    name = reader.name()
    reader.refuse("ANALYZE ... {}", "PARTITION")
    columns = None
    if reader.at("("):
        columns = reader.bracketed(StatementReader.identifier)
    elif reader.accept("COMPUTE STATISTICS"):
        reader.refuse("ANALYZE ... {}", "NOSCAN")
        if reader.accept("FOR COLUMNS", "FOR ALL COLUMNS") == "FOR COLUMNS":
            columns = reader.separated(StatementReader.identifier)
    return Analyze(name, columns)


def _optimize(reader: StatementReader) -> Statement:
    reader.accept("TABLE")
    name = reader.name()
    reader.refuse("OPTIMIZE ... {}", "FULL", "REWRITE DATA")
    followers = ("ZORDER BY", "ORDER BY", "DRY RUN")
    where = reader.expression(*followers) if reader.accept("WHERE") else None
    ordering = Ordering()
    if reader.accept("ORDER BY"):
        ordering = Ordering(sort=sort_order(reader))
    elif reader.accept("ZORDER BY"):
        read = reader.bracketed if reader.at("(") else reader.separated
        ordering = Ordering(zorder=read(StatementReader.name))
    return Optimize(name, where, ordering, bool(reader.accept("DRY RUN")))


def parse_ordering(text: str, dialect: str = "duckdb") -> Ordering:
    """A procedure's sort_order.

    >>> parse_ordering("zorder(a, b.c)").zorder
    (('a',), ('b', 'c'))
    """

    def read(reader: StatementReader) -> Ordering:
        if reader.accept("ZORDER ("):
            columns = reader.separated(StatementReader.name)
            reader.expect(")")
            return Ordering(zorder=columns)
        return Ordering(sort=sort_order(reader))

    return _parse_argument("sort_order", read, text, dialect)


def parse_condition(text: str, dialect: str = "duckdb") -> Syntax:
    """A procedure's where."""
    return _parse_argument("where", StatementReader.expression, text, dialect)


def _parse_argument(name: str, read: Callable[[StatementReader], T], text: str, dialect: str) -> T:
    if not (tokens := script.tokenize(text, dialect)):
        raise ParseError(f'The argument "{name}" is empty.')
    reader = StatementReader(tokens, text, dialect)
    found = read(reader)
    reader.finish()
    return found


def filter_query(table: str, condition: Syntax) -> Syntax:
    """A query for the rows of a table that meet a condition."""
    if condition.find(exp.Query):
        raise NotSupportedError("A subquery is not supported in choosing the files to rewrite.")
    text = f"SELECT 1 FROM {quote_identifier(table)}"
    query = script.parse_query(script.tokenize(text), text)
    query.set("where", exp.Where(this=condition.copy()))
    return query


GRAMMAR = {"ANALYZE": _analyze, "ANALYSE": _analyze, "OPTIMIZE": _optimize}
