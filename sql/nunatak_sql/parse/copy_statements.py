"""The grammar of COPY."""

from sqlglot import exp

from nunatak_sql.parse.statement_reader import StatementReader
from nunatak_sql.parse.syntax import Name, Syntax, call, string, whole_table
from nunatak_sql.plan.copy_statements import CopyFrom, CopyTo
from nunatak_sql.plan.statements import Statement

_OLD_OPTIONS = ("CSV", "HEADER", "DELIMITER", "NULL", "QUOTE", "ESCAPE", "ENCODING")


def _copy(reader: StatementReader) -> Statement:
    reader.refuse("COPY {}", "FROM DATABASE")
    if reader.accept("("):
        query = reader.bracket_contents().query()
        reader.expect(")")
        reader.expect("TO")
        return CopyTo(query, _location(reader), _options(reader))
    table = reader.name()
    columns = reader.bracketed(StatementReader.label) if reader.at("(") else None
    if reader.expect("FROM", "TO") == "FROM":
        return CopyFrom(table, columns, _location(reader), _options(reader))
    query = whole_table(table)
    if columns:
        query.set("expressions", [Name(parts=[column]) for column in columns])
    return CopyTo(query, _location(reader), _options(reader))


def _location(reader: StatementReader) -> Syntax:
    if stream := reader.accept("STDIN", "STDOUT"):
        return string(f"/dev/{stream.lower()}")
    if reader.accept("("):
        location = reader.expression()
        reader.expect(")")
        return location
    return reader.parameter() if reader.at_parameter() else string(reader.string())


def _options(reader: StatementReader) -> tuple[tuple[str, Syntax], ...]:
    reader.accept("WITH")
    if reader.at("("):
        return reader.bracketed(_option)
    options: list[tuple[str, Syntax]] = []
    while word := reader.accept(*_OLD_OPTIONS):  # as in COPY t FROM 'f' DELIMITER ';' CSV HEADER
        if word in ("CSV", "HEADER"):
            options.append(("format", string("csv")) if word == "CSV" else (word, exp.true()))
        else:
            reader.accept("AS")
            options.append((word, string(reader.string())))
    return tuple(options)


def _option(reader: StatementReader) -> tuple[str, Syntax]:
    name = "partition_by" if reader.accept("PARTITION BY") else reader.label()
    reader.accept("=")
    if reader.at(",", ")"):
        return name, exp.true()
    if reader.accept("*"):
        return name, string("*")
    if reader.at("("):
        items = reader.bracketed(_item)
        return name, call("list_value", *items)
    return name, _item(reader)


def _item(reader: StatementReader) -> Syntax:
    is_word = reader.at_identifier() or reader.at("ON")
    if is_word and reader.word(1) in (",", ")") and not reader.at("TRUE", "FALSE"):
        return string(reader.label())
    return reader.expression()


GRAMMAR = {"COPY": _copy}
