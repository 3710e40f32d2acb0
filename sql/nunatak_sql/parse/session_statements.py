"""The grammar of statements that steer a session or look at its catalog."""

from collections.abc import Callable
from functools import partial

from sqlglot import exp

from nunatak_sql.errors import NotSupportedError
from nunatak_sql.parse.cursor import QUERY_STARTS
from nunatak_sql.parse.statement_reader import StatementReader
from nunatak_sql.parse.syntax import Syntax, select_all, whole_table
from nunatak_sql.plan.statements import (
    DescribeQuery,
    DescribeTable,
    Name,
    Reset,
    Select,
    Set,
    ShowSchemas,
    ShowTables,
    Statement,
    TransactionAction,
    TransactionControl,
    Use,
)


def _setting_name(reader: StatementReader, verb: str) -> str:
    reader.refuse(f"{verb} {{}}", "VARIABLE", "LOCAL", "TRANSACTION", "ALL")
    reader.accept("SESSION", "GLOBAL")  # a connection is the only scope that there is
    return "TimeZone" if reader.accept("TIME ZONE") else ".".join(reader.name())


def _set(reader: StatementReader) -> Statement:
    name = _setting_name(reader, "SET")
    if not reader.accept("=", "TO") and name != "TimeZone":
        raise reader.expected('"=" or TO')
    if reader.accept("DEFAULT", "LOCAL"):
        return Reset(name)
    if reader.accept("ON"):
        return Set(name, "on")
    start = reader.position
    if reader.at_identifier():
        word = reader.identifier()
        if reader.done:
            return Set(name, word)
    reader.position = start
    return Set(name, reader.expression())


def _use(reader: StatementReader) -> Statement:
    if reader.word(1) != ".":
        start = reader.position
        if reader.accept("SCHEMA", "NAMESPACE", "DATABASE") and reader.done:
            reader.position = start
    return Use(reader.name())


def _transaction(action: TransactionAction, reader: StatementReader) -> Statement:
    reader.accept("TRANSACTION", "WORK")
    clauses = ("READ ONLY", "ISOLATION LEVEL", "AND CHAIN", "TO")
    reader.refuse(f"{action.name} ... {{}}", *clauses)
    if action is TransactionAction.BEGIN:
        reader.accept("READ WRITE")
    return TransactionControl(action)


def _subject(reader: StatementReader, verb: str) -> Name | Syntax:
    """The table or query that a statement looks at."""
    reader.accept("TABLE", "QUERY" if reader.word(1) in QUERY_STARTS else "TABLE")
    if reader.at_query():
        return reader.query()
    if reader.at_string():
        return select_all(reader.sources())
    name = reader.name()
    if not reader.done and len(name) == 1 and (reader.at_identifier() or reader.word().isalpha()):
        words = [verb, name[0].upper(), reader.word()]
        raise NotSupportedError(f"{' '.join(words).strip()} is not supported.")
    return name


def _describe(reader: StatementReader, verb: str = "DESCRIBE") -> Statement:
    if reader.done:
        return Select(exp.Show(this="ALL TABLES"))
    subject = _subject(reader, verb)
    return DescribeTable(subject) if isinstance(subject, tuple) else DescribeQuery(subject)


def _summarize(reader: StatementReader) -> Statement:
    subject = _subject(reader, "SUMMARIZE")
    query = whole_table(subject) if isinstance(subject, tuple) else subject
    return Select(exp.Summarize(this=query))


def _show(reader: StatementReader) -> Statement:
    if reader.accept("ALL TABLES", "ALL"):
        return Select(exp.Show(this="ALL TABLES"))
    if reader.accept("CATALOGS") or (reader.dialect == "duckdb" and reader.accept("DATABASES")):
        return Select(exp.Show(this="DATABASES"))
    subject = reader.accept("TABLES", "SCHEMAS", "NAMESPACES", "DATABASES")
    if subject is None:
        reader.refuse("SHOW {}", "CREATE")
        return _describe(reader, "SHOW")
    parent = reader.name() if reader.accept("FROM", "IN") else None
    reader.refuse(f"SHOW {subject} ... {{}}", "LIKE", "WHERE")
    return ShowTables(parent) if subject == "TABLES" else ShowSchemas(parent or ())


GRAMMAR: dict[str, Callable[[StatementReader], Statement]] = {
    "SET": _set,
    "RESET": lambda reader: Reset(_setting_name(reader, "RESET")),
    "USE": _use,
    "BEGIN": partial(_transaction, TransactionAction.BEGIN),
    "START TRANSACTION": partial(_transaction, TransactionAction.BEGIN),
    "COMMIT": partial(_transaction, TransactionAction.COMMIT),
    "END": partial(_transaction, TransactionAction.COMMIT),
    "ROLLBACK": partial(_transaction, TransactionAction.ROLLBACK),
    "ABORT": partial(_transaction, TransactionAction.ROLLBACK),
    "DESCRIBE": _describe,
    "DESC": _describe,
    "SHOW": _show,
    "SUMMARIZE": _summarize,
}
