"""Statements that look after a table without changing its rows."""

from nunatak_sql.errors import NotSupportedError
from nunatak_sql.parse.statement_reader import StatementReader
from nunatak_sql.plan.statements import Analyze, Statement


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


GRAMMAR = {"ANALYZE": _analyze, "ANALYSE": _analyze}
