"""From a script to its statements.

A family of statements is a module with a GRAMMAR: each statement's opening words, and a function
that reads the rest. Queries, expressions and types inside a statement are sqlglot's to parse.
"""

import importlib
from collections.abc import Callable
from functools import cache
from itertools import groupby

from sqlglot.tokenizer_core import Token, TokenType

from nunatak_sql.errors import NotSupportedError, ParseError, suggestion
from nunatak_sql.parse import script
from nunatak_sql.parse.statement_reader import StatementReader
from nunatak_sql.parse.syntax import Syntax
from nunatak_sql.plan.statements import Explain, Name, Reset, Select, Set, Statement
from nunatak_sql.records import record

# Imported at the first statement that is not a query. SHOW, in `session`, follows longer openings.
_FAMILIES = ("table", "row", "call", "alter", "view", "session", "maintenance", "catalog", "copy")
_ONLY_QUERIES = ("SELECT", "WITH", "FROM", "VALUES", "(")  # start with these
# Statements of DuckDB and Spark, which deserve a refusal by name rather than a syntax error.
_UNSUPPORTED = frozenset(
    {"ALTER", "CACHE", "CHECKPOINT", "COMMENT", "CREATE"}
    | {"DEALLOCATE", "DROP", "EXECUTE", "EXPORT", "FORCE", "GRANT", "IMPORT"}
    | {"INSTALL", "LOAD", "MSCK", "PRAGMA", "PREPARE", "REFRESH", "RELEASE"}
    | {"REPLACE", "REVOKE", "SAVEPOINT", "UNCACHE", "VACUUM"}
)
_OBJECT_WORDS = (
    *("OR REPLACE", "TEMPORARY", "TEMP", "GLOBAL", "LOCAL", "EXTERNAL", "MATERIALIZED", "UNIQUE"),
    *("PERSISTENT", "RECURSIVE", "TABLE", "VIEW", "SCHEMA", "NAMESPACE", "DATABASE", "INDEX"),
    *("MACRO", "FUNCTION", "SEQUENCE", "TYPE", "SECRET", "TRIGGER", "PROCEDURE", "ROLE", "USER"),
)


@record(slots=True)
class Script:
    statements: tuple[Statement, ...]
    parameters: frozenset[int | str]  # positions from 1, or names
    variants: frozenset[int | str]  # those of them that are only ever cast to VARIANT


def parse_script(text: str, dialect: str = "duckdb") -> Script:
    """Parse all of a script, so that a syntax error is found before any of it runs.

    >>> parse_script("USE db; SELECT ?, ?").parameters == {1, 2}
    True
    """
    tokens = script.tokenize(text, dialect)
    _number_marks(tokens, text)
    statements = []
    for is_gap, group in groupby(tokens, lambda token: token.token_type is TokenType.SEMICOLON):
        if not is_gap:
            reader = StatementReader(list(group), text, dialect)
            statements.append(_statement(reader))
            reader.finish()
    if any(isinstance(s, Set | Reset) and s.name.lower() == "dialect" for s in statements[:-1]):
        raise NotSupportedError(
            "Changing the dialect in the middle of a script is not supported: a script is parsed "
            "before it runs. Run that statement by itself."
        )
    keys = frozenset(script.parameter_keys(tokens))
    return Script(tuple(statements), keys, frozenset(script.variant_keys(tokens) if keys else ()))


def parse_type_name(text: str) -> Syntax:
    """A type given by itself, such as a user's function's."""
    tokens = script.tokenize(text)
    if not tokens:
        raise ParseError(f"{text!r} names no type.")
    return script.parse_type(tokens, text)


def parse_name(text: str) -> Name:
    """A dotted name given as a string, such as a procedure's table. Backticks quote too.

    >>> parse_name('db."a b"'), parse_name("`a.b`.c")
    (('db', 'a b'), ('a.b', 'c'))
    """
    dialect = "spark" if "`" in text and '"' not in text else "duckdb"
    tokens = script.tokenize(text, dialect)
    if not tokens:
        raise ParseError(f"{text!r} is not a name.")
    reader = StatementReader(tokens, text, dialect)
    name = reader.name()
    reader.finish()
    return name


def _number_marks(tokens: list[Token], text: str) -> None:
    """One list of values serves the whole script, so its question marks count on through it."""
    earlier = seen = 0
    for token in tokens:
        if token.token_type is TokenType.SEMICOLON:
            earlier = seen
        elif token.token_type is TokenType.PLACEHOLDER and text[token.end] == "?":
            token.text = str(earlier + int(token.text))
            seen += 1


def _statement(reader: StatementReader) -> Statement:
    if reader.done:
        raise reader.expected("a statement")
    reader.defer_ctes("INSERT", "DELETE", "UPDATE", "MERGE")
    verb = reader.word()
    is_known = verb not in _ONLY_QUERIES and verb in _first_words()
    if is_known and (opening := reader.accept(*_grammar())):
        return _grammar()[opening](reader)
    if reader.at_query():
        return Select(reader.query())
    if verb not in _UNSUPPORTED:
        hint = suggestion(verb, ["SELECT", "WITH", *_first_words(), *_UNSUPPORTED])
        raise reader.expected(f"a statement ({hint.strip()})" if hint else "a statement")
    reader.position += 1
    words = [verb]
    if verb in ("CREATE", "DROP", "ALTER"):
        while word := reader.accept(*_OBJECT_WORDS):
            words.append(word)
        if len(words) == 1:
            raise reader.expected("TABLE or SCHEMA")
    raise NotSupportedError(f"The statement {' '.join(words)} is not supported.")


def _explain(reader: StatementReader) -> Statement:
    analyze = bool(reader.accept("ANALYZE", "ANALYSE", "( ANALYZE )"))
    reader.refuse("EXPLAIN {}", "EXPLAIN", "VERBOSE", "EXTENDED", "FORMATTED", "COST", "CODEGEN")
    if reader.at("(") and not reader.at_query():
        raise NotSupportedError("EXPLAIN with options other than ANALYZE is not supported.")
    return Explain(_statement(reader), analyze)


@cache
def _grammar() -> dict[str, Callable[[StatementReader], Statement]]:
    grammar: dict[str, Callable[[StatementReader], Statement]] = {}
    for family in _FAMILIES:
        grammar |= importlib.import_module(f"{__package__}.{family}_statements").GRAMMAR
    return grammar | {"EXPLAIN": _explain}


@cache
def _first_words() -> frozenset[str]:
    return frozenset(opening.split()[0] for opening in _grammar())
