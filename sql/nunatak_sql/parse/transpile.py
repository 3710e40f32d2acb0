"""Other dialects, which sqlglot translates to DuckDB's text."""

from collections.abc import Sequence
from functools import cache

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import ErrorLevel, SqlglotError
from sqlglot.errors import ParseError as SqlglotParseError
from sqlglot.generators.duckdb import DuckDBGenerator
from sqlglot.tokenizer_core import Token, TokenType
from sqlglot.tokens import Tokenizer

from nunatak_sql.errors import NotSupportedError
from nunatak_sql.limits import deep_recursion
from nunatak_sql.parse.cursor import error_at
from nunatak_sql.parse.syntax import WITHOUT_FRACTION

# Parameters cross the translation as quoted names, since it may repeat or reorder them.
_PARAMETER = "\0parameter "


class _Writer(DuckDBGenerator):
    def version_sql(self, expression: exp.Version) -> str:
        kind = expression.text("kind").upper()
        if kind != "AS OF":
            self.unsupported(f"FOR {expression.name} {kind}")
        return f"FOR {expression.name} AS OF {self.sql(expression, 'expression')}"

    def div_sql(self, expression: exp.Div) -> str:
        # Where a dialect divides integers to an integer, that is what DuckDB's // does.
        if expression.args.get("typed"):
            return f"{self.sql(expression, 'this')} // {self.sql(expression, 'expression')}"
        return super().div_sql(expression)

    def identifier_sql(self, expression: exp.Identifier) -> str:
        if expression.name.startswith(_PARAMETER):
            return "$" + expression.name.removeprefix(_PARAMETER)
        return super().identifier_sql(expression)


@cache
def _dialect(name: str) -> Dialect:
    try:
        return Dialect.get_or_raise(name)
    except ValueError as error:
        raise NotSupportedError(str(error)) from None


def foreign_tokenizer(dialect: str) -> Tokenizer:
    return _tokenizer_class(dialect)(_dialect(dialect))


@cache
def _tokenizer_class(dialect: str) -> type[Tokenizer]:
    """The dialect's tokenizer, except that it does not fold a command's text into one token."""
    return type("Tokenizer", (_dialect(dialect).tokenizer_class,), {"COMMANDS": set()})


def to_duckdb(tokens: Sequence[Token], text: str, dialect: str) -> str:
    """A query or an expression in DuckDB's words. What cannot be translated is refused."""
    source = _dialect(dialect)
    with deep_recursion():
        try:
            (tree,) = source.parser().parse([_hide_parameter(t) for t in tokens], text)
        except SqlglotParseError as error:
            detail = error.errors[0] if error.errors else {}
            place = (detail.get("line"), detail.get("col"))
            token = next((t for t in tokens if (t.line, t.col) == place), tokens[0])
            raise error_at(detail.get("description") or str(error), token.start, text) from None
        if tree is None or tree.find(exp.Command):
            raise NotSupportedError(f"This {dialect} statement cannot be translated.")
        if clause := tree.find(exp.Sort, exp.Cluster, exp.Distribute):
            raise NotSupportedError(f"{clause.key.upper()} BY is not supported.")
        if isinstance(source, type(_dialect("hive"))):
            _truncate_before_integer_casts(tree)
        writer = _Writer(
            dialect="duckdb, version=1.5", unsupported_level=ErrorLevel.IMMEDIATE, comments=False
        )
        try:
            return writer.generate(tree, copy=False)
        except (SqlglotError, ValueError) as error:
            raise NotSupportedError(f"Cannot translate from {dialect}: {error}") from None


def _truncate_before_integer_casts(tree: exp.Expr) -> None:
    """Hive and Spark drop the fraction where DuckDB rounds."""
    for cast in list(tree.find_all(exp.Cast)):
        if cast.to.is_type(*exp.DataType.INTEGER_TYPES):
            cast.set("this", exp.Anonymous(this=WITHOUT_FRACTION, expressions=[cast.this]))


def _hide_parameter(token: Token) -> Token:
    if token.token_type is not TokenType.PLACEHOLDER:
        return token
    name = _PARAMETER + token.text
    return Token(TokenType.IDENTIFIER, name, token.line, token.col, token.start, token.end)
