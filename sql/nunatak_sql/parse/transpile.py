"""Other dialects. sqlglot reads their syntax, and `foreign` says what it means in DuckDB's."""

import importlib
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NoReturn

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import ParseError as SqlglotParseError
from sqlglot.errors import SqlglotError
from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token, TokenType
from sqlglot.tokens import Tokenizer

from nunatak_sql.errors import NotSupportedError
from nunatak_sql.limits import MAX_QUERY_DEPTH, check_limit, deep_recursion
from nunatak_sql.parse.cursor import error_at
from nunatak_sql.parse.foreign.rules import Rules
from nunatak_sql.parse.foreign.writer import PARAMETER, Writer

DIALECTS = ("spark", "trino", "snowflake", "postgres")

_KEYWORD_CALLS = ("CAST", "TRY_CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM", "OVERLAY")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[0-7]{3}|.)|''", re.DOTALL)


@cache
def _rules(name: str) -> Rules:
    rules: Rules = importlib.import_module(f"nunatak_sql.parse.foreign.{name}").RULES
    return rules


@cache
def _dialect(name: str) -> Dialect:
    dialect = Dialect.get_or_raise(name)
    vars(dialect)["INDEX_OFFSET"] = 0  # so that subscripts stay as they were written
    return dialect


def foreign_tokenizer(dialect: str) -> Tokenizer:
    return _tokenizer_class(dialect)(_dialect(dialect))


@cache
def _tokenizer_class(dialect: str) -> type[Tokenizer]:
    """The dialect's tokenizer, except that it does not fold a command's text into one token."""
    return type("Tokenizer", (_dialect(dialect).tokenizer_class,), {"COMMANDS": set()})


@cache
def _parser_class(dialect: str) -> type[Parser]:
    """The dialect's parser, except that it leaves calls as written, and reads only queries."""

    def refuse(parser: Parser) -> NoReturn:
        raise NotSupportedError(f"This {dialect} statement cannot be translated.")

    def remember_text(parser: Parser) -> exp.Expr | None:
        first = parser._curr
        item = base._parse_expression(parser)
        if item is not None:
            item.meta["text"] = parser.sql[first.start : parser._prev.end + 1]
        return item

    base = _dialect(dialect).parser_class
    literals = {exp.DataType.Type.DECIMAL: _decimal_literal} if dialect == "trino" else {}
    calls = {name: read for name, read in base.FUNCTION_PARSERS.items() if name in _KEYWORD_CALLS}
    bare = {k: v for k, v in base.NO_PAREN_FUNCTION_PARSERS.items() if k != "TRANSFORM"}
    members = {
        "FUNCTIONS": {},
        "FUNCTION_PARSERS": calls,
        "NO_PAREN_FUNCTION_PARSERS": bare,
        "STATEMENT_PARSERS": {},
        "STRICT_CAST": True,
        "TYPE_LITERAL_PARSERS": {**base.TYPE_LITERAL_PARSERS, **literals},
        # It would take Spark's `array(4)[0]` for `array[0]`.
        "ARRAY_CONSTRUCTORS": {} if dialect == "spark" else {"ARRAY": exp.Array},
        "_parse_expression": remember_text,
        "_warn_unsupported": refuse,  # which would log
    }
    return type("Parser", (base,), members)


def _decimal_literal(parser: Parser, text: exp.Expr, type: exp.DataType) -> exp.Expr:
    """Unlike a cast, `DECIMAL '1.5'` keeps its digits. Trino stores a view's 1.5 that way."""
    digits = re.fullmatch(r"\s*[+-]?(?=\.?\d)0*(\d*)\.?(\d*)\s*", text.name, re.ASCII)
    if digits is None or type.expressions or not text.is_string:
        parser.raise_error("expected DECIMAL and a number in quotes")
    else:
        whole, scale = map(len, digits.groups())
        type = exp.DataType.build(f"DECIMAL({max(1, whole + scale)}, {scale})")
    return exp.Cast(this=text, to=type)


def to_duckdb(tokens: Sequence[Token], text: str, dialect: str) -> str:
    """A query or an expression in DuckDB's words. What cannot be translated is refused."""
    rules = _rules(dialect)
    _check_brackets(tokens)
    parser = _parser_class(dialect)(dialect=_dialect(dialect))
    with deep_recursion():
        try:
            (tree,) = parser.parse([_prepared(token, text, rules) for token in tokens], text)
            if tree is None:
                raise error_at("expected a query or an expression", tokens[0].start, text)
            _check_spellings(tree, rules)
            _name_columns(tree, rules)
            return Writer(rules).generate(tree, copy=False)
        except SqlglotParseError as error:
            detail = error.errors[0] if error.errors else {}
            place = (detail.get("line"), detail.get("col"))
            token = next((t for t in tokens if (t.line, t.col) == place), tokens[0])
            raise error_at(detail.get("description") or str(error), token.start, text) from None
        except (SqlglotError, ValueError) as error:
            raise NotSupportedError(f"Cannot translate from {dialect}: {error}") from None


def _check_brackets(tokens: Sequence[Token]) -> None:
    depth = 0
    for token in tokens:
        depth += (token.token_type is TokenType.L_PAREN) - (token.token_type is TokenType.R_PAREN)
        check_limit(depth, MAX_QUERY_DEPTH, "levels of brackets in another dialect")


def _prepared(token: Token, text: str, rules: Rules) -> Token:
    kind, value = token.token_type, token.text
    written = text[token.start : token.end + 1]
    if kind is TokenType.PLACEHOLDER:
        kind, value = TokenType.IDENTIFIER, PARAMETER + value
    elif kind is TokenType.STRING and rules.escapes is not None:
        value = _unescaped(written, rules.escapes)
    elif kind is TokenType.BYTE_STRING and rules.name == "postgres":
        kind = TokenType.STRING
        value = _unescaped(written[1:], {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"})
    return Token(kind, value, token.line, token.col, token.start, token.end)


def _unescaped(written: str, escapes: Mapping[str, str]) -> str:
    """A string's value. sqlglot keeps the backslash of an unknown escape, where these drop it."""

    def value(match: re.Match[str]) -> str:
        code = match[1]
        if code is None:
            return "'" if written[0] == "'" else match[0]
        if len(code) == 1 and (code in escapes or code not in "xuU01234567"):
            return escapes.get(code, code)
        point = int(code[1:], 16) if len(code) == 5 else int(code, 8) if len(code) == 3 else None
        if point is None or 0xD800 <= point <= 0xDFFF or (len(code) == 3 and point > 127):
            raise NotSupportedError(f"The escape {match[0]} in a string is not supported.")
        return chr(point)

    return _ESCAPE.sub(value, written[1:-1])


def _check_spellings(tree: exp.Expr, rules: Rules) -> None:
    """Where quotes make case count, two aliases may differ by nothing else. Ours cannot."""
    if rules.fold is str:
        return
    seen: dict[str, str] = {}
    for name in tree.find_all(exp.Identifier):
        if isinstance(name.parent, exp.Alias | exp.TableAlias):
            spelling = name.name if name.quoted else rules.fold(name.name)
            if (other := seen.setdefault(spelling.lower(), spelling)) != spelling:
                raise NotSupportedError(
                    f'The aliases "{other}" and "{spelling}" differ only by case, '
                    "which is not supported."
                )


def _name_columns(tree: exp.Expr, rules: Rules) -> None:
    """Give the dialect's names to columns that would get DuckDB's."""
    for table in tree.find_all(exp.Table, exp.Unnest):
        alias = table.args.get("alias")
        is_call = isinstance(table, exp.Unnest) or isinstance(table.this, exp.Anonymous)
        if is_call and rules.name == "postgres" and alias and not alias.columns:
            alias.set("columns", [alias.this.copy()])
    while isinstance(tree, exp.SetOperation | exp.Subquery):
        tree = tree.this
    if not isinstance(tree, exp.Select):
        return
    items = []
    for position, item in enumerate(tree.expressions):
        if not isinstance(item, exp.Alias | exp.Column | exp.Star | exp.Dot):
            inner = item
            while isinstance(inner, exp.Window | exp.Filter | exp.Cast | exp.WithinGroup):
                inner = inner.this
            function = inner.name.lower() if isinstance(inner, exp.Anonymous | exp.Column) else None
            label = rules.label(position, function, item.meta.get("text", "column"))
            item = exp.Alias(this=item, alias=exp.Identifier(this=label, quoted=True))
        items.append(item)
    tree.set("expressions", items)
