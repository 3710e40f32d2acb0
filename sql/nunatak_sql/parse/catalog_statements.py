"""The grammar of ATTACH and DETACH."""

from collections.abc import Callable

from nunatak_sql.parse.statement_reader import StatementReader
from nunatak_sql.plan.catalog_statements import Attach, Detach, Option
from nunatak_sql.plan.statements import Statement


def _attach(reader: StatementReader) -> Statement:
    reader.refuse("ATTACH {}", "OR REPLACE")
    reader.accept("DATABASE")
    if_not_exists = bool(reader.accept("IF NOT EXISTS"))
    reader.accept("DATABASE")
    target = reader.string()
    name = reader.identifier() if reader.accept("AS") else None
    options = reader.bracketed(_option) if reader.at("(") else ()
    if len({option.key for option in options}) < len(options):
        raise reader.error("an option is given twice")
    return Attach(target, name, if_not_exists, options)


def _option(reader: StatementReader) -> Option:
    is_property = not reader.word()
    key = reader.string() if reader.at_string() else reader.identifier()
    key = key if is_property else key.upper()
    if key == "READ_WRITE" and not is_property:
        return Option("READ_ONLY", False, "false")
    if key == "READ_ONLY" and reader.at(",", ")"):
        return Option(key, is_property, "true")
    reader.accept("=")
    if reader.at_string():
        return Option(key, is_property, reader.string())
    if reader.at_number():
        return Option(key, is_property, reader.number())
    if word := reader.accept("TRUE", "FALSE"):
        return Option(key, is_property, word.lower())
    if reader.at_identifier():
        return Option(key, is_property, reader.identifier())
    if not reader.at_parameter():
        raise reader.expected("a value")
    return Option(key, is_property, reader.parameter())


def _detach(reader: StatementReader) -> Statement:
    reader.accept("DATABASE")
    if_exists = bool(reader.accept("IF EXISTS"))
    return Detach(reader.identifier(), if_exists)


GRAMMAR: dict[str, Callable[[StatementReader], Statement]] = {"ATTACH": _attach, "DETACH": _detach}
