"""The grammar of statements that steer a session or look at its catalog."""

from collections.abc import Callable
from functools import partial

from nunatak_sql.errors import NotSupportedError
from nunatak_sql.parse.statement_reader import StatementReader
from nunatak_sql.plan.statements import (
    DescribeQuery,
    DescribeTable,
    Reset,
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


def _describe(reader: StatementReader) -> Statement:
    reader.accept("TABLE")
    if reader.at_query():
        return DescribeQuery(reader.query())
    name = reader.name()
    if not reader.done and len(name) == 1 and (reader.at_identifier() or reader.at("TABLE")):
        raise NotSupportedError(f"DESCRIBE {name[0].upper()} ... is not supported.")
    return DescribeTable(name)


def _show(reader: StatementReader) -> Statement:
    subject = reader.accept("TABLES", "SCHEMAS", "NAMESPACES", "DATABASES")
    if subject is None:
        if reader.done:
            raise reader.expected("TABLES or SCHEMAS")
        words = " ".join(["SHOW", reader.word(), *["TABLE"] * (reader.word(1) == "TABLE")])
        raise NotSupportedError(
            f"{words.strip()} is not supported. Use SHOW TABLES, SHOW SCHEMAS or DESCRIBE."
        )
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
}
