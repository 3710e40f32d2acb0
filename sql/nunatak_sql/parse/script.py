"""From text to tokens, and from a statement's tokens to a syntax tree.

Parsing takes the whole text beside the tokens, so that an error can give its line and column.
"""

from collections.abc import Callable, Sequence
from itertools import dropwhile

from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from nunatak_sql.errors import NotSupportedError, ParseError
from nunatak_sql.limits import MAX_TEXT_LENGTH, check_limit, deep_recursion
from nunatak_sql.parse.cursor import QUERY_STARTS, error_at
from nunatak_sql.parse.dialect import DIALECT
from nunatak_sql.parse.query_grammar import QueryGrammar
from nunatak_sql.parse.syntax import Syntax
from nunatak_sql.parse.transpile import foreign_tokenizer, to_duckdb

Production = Callable[[QueryGrammar], Syntax]


def tokenize(text: str, dialect: str = "duckdb") -> list[Token]:
    """The tokens of a script. A parameter is one PLACEHOLDER whose text is its number or name."""
    check_limit(len(text), MAX_TEXT_LENGTH, "characters")
    tokenizer = DIALECT.tokenizer() if dialect == "duckdb" else foreign_tokenizer(dialect)
    try:
        tokens = tokenizer.tokenize(text)
    except TokenError:
        read = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
        offset = len(text) - len(text[read:].lstrip())
        raise error_at("a string, name or comment is malformed or open", offset, text) from None
    return _with_parameters(tokens) if "?" in text or "$" in text else tokens


def _with_parameters(tokens: list[Token]) -> list[Token]:
    merged: list[Token] = []
    highest = 0
    for token in tokens:
        last = merged[-1] if merged else None
        if token.token_type is TokenType.SEMICOLON:
            highest = 0
        elif token.token_type is TokenType.PLACEHOLDER:
            highest += 1
            token.text = str(highest)
        elif last and last.end + 1 == token.start and _continues_parameter(last, token):
            highest -= last.token_type is TokenType.PLACEHOLDER
            last.token_type, last.text, last.end = TokenType.PLACEHOLDER, token.text, token.end
            key = parameter_key(token.text)
            highest = max(highest, key) if isinstance(key, int) else highest
            continue
        merged.append(token)
    return merged


def _continues_parameter(last: Token, token: Token) -> bool:
    if last.token_type is TokenType.PARAMETER and last.text == "$":
        return token.token_type in (TokenType.NUMBER, TokenType.VAR, TokenType.IDENTIFIER)
    return last.token_type is TokenType.PLACEHOLDER and token.token_type is TokenType.NUMBER


def parameter_key(text: str) -> int | str:
    return int(text) if text.isdecimal() and len(text) < 10 else text


def parameter_keys(tokens: Sequence[Token]) -> set[int | str]:
    return {parameter_key(t.text) for t in tokens if t.token_type is TokenType.PLACEHOLDER}


def variant_keys(tokens: Sequence[Token]) -> set[int | str]:
    """Those of the parameters that are cast to VARIANT wherever they appear."""

    def words(start: int, stop: int) -> list[str]:
        near = tokens[max(start, 0) : stop]
        return ["" if t.token_type is TokenType.STRING else t.text.upper() for t in near]

    def is_cast(at: int) -> bool:
        after = words(at + 1, at + 4)
        if after[:2] == ["::", "VARIANT"]:
            return after[2:] not in (["["], ["ARRAY"])
        is_call = words(at - 2, at) in (["CAST", "("], ["TRY_CAST", "("])
        return is_call and after == ["AS", "VARIANT", ")"]

    found: dict[int | str, bool] = {}
    for at, token in enumerate(tokens):
        if token.token_type is TokenType.PLACEHOLDER:
            key = parameter_key(token.text)
            found[key] = found.get(key, True) and is_cast(at)
    return {key for key, is_variant in found.items() if is_variant}


def is_query(tokens: Sequence[Token]) -> bool:
    first = next(dropwhile(lambda t: t.token_type is TokenType.L_PAREN, tokens), None)
    if first is None or first.token_type in (TokenType.STRING, TokenType.IDENTIFIER):
        return False
    return first.text.upper() in (*QUERY_STARTS, "VALUES")


def syntax_error(message: str, token: Token, text: str) -> ParseError:
    return error_at(message, token.start, text)


def parse_query(tokens: Sequence[Token], text: str, dialect: str = "duckdb") -> Syntax:
    return _parse(QueryGrammar.query, tokens, text, dialect)


def parse_query_after(
    ctes: Sequence[Token], tokens: Sequence[Token], text: str, dialect: str
) -> Syntax:
    """A query under a WITH clause that stands apart from it, as in `WITH ... INSERT`."""
    if tokens[0].token_type is TokenType.WITH:
        raise NotSupportedError("WITH both before a statement and in its query is not supported.")
    return parse_query([*ctes, *tokens], text, dialect)


def parse_expression(tokens: Sequence[Token], text: str, dialect: str = "duckdb") -> Syntax:
    return _parse(QueryGrammar.scalar, tokens, text, dialect)


def parse_type(tokens: Sequence[Token], text: str) -> Syntax:
    return _parse(QueryGrammar.type_name, tokens, text, "duckdb")


def read_type(tokens: Sequence[Token], start: int, text: str) -> tuple[Syntax, int]:
    """The type name at `start`, and the position after it."""
    found, parser = _read(QueryGrammar.type_name, tokens, start, text)
    return found, parser.position


def _parse(production: Production, tokens: Sequence[Token], text: str, dialect: str) -> Syntax:
    if dialect != "duckdb" and tokens:
        text = to_duckdb(tokens, text, dialect)
        tokens = tokenize(text)
    found, parser = _read(production, tokens, 0, text)
    parser.expect_end()
    return found


def _read(
    production: Production, tokens: Sequence[Token], start: int, text: str
) -> tuple[Syntax, QueryGrammar]:
    parser = QueryGrammar(dialect=DIALECT)
    parser.load(tokens, text, start)
    with deep_recursion():
        return production(parser), parser
