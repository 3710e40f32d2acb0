"""A position in one statement's tokens, for the grammar of statements that are not queries."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from sqlglot import exp, parse_one
from sqlglot.errors import ErrorLevel, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from nunatak_sql.errors import NotSupportedError, ParseError
from nunatak_sql.parse import script
from nunatak_sql.parse.syntax import Syntax
from nunatak_sql.plan.statements import Name

T = TypeVar("T")

_OPENING = (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE)
_CLOSING = (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE)
_STRINGS = (TokenType.STRING, TokenType.HEREDOC_STRING)
_NOT_WORDS = frozenset(
    {TokenType.IDENTIFIER, TokenType.NUMBER, TokenType.PLACEHOLDER}
    | {type for type in TokenType if type.name.endswith("STRING")}
)
# Words that would be mistaken for a name where one was left out. Quotes make them names.
_RESERVED = frozenset(
    {"AND", "AS", "CHECK", "CONSTRAINT", "CREATE", "FOREIGN", "FROM", "IN", "INTO", "NOT", "NULL"}
    | {"ON", "OR", "PRIMARY", "SELECT", "TABLE", "TO", "UNIQUE", "USING", "WHERE", "WITH"}
)


class StatementReader:
    """Methods named for a construct read it or raise ParseError; `accept` and `at` only try."""

    def __init__(self, tokens: Sequence[Token], text: str, dialect: str) -> None:
        self._tokens = tokens
        self._text = text
        self.dialect = dialect
        self.position = 0
        self._ctes: Sequence[Token] = ()

    @property
    def done(self) -> bool:
        return self.position >= len(self._tokens)

    def source(self, start: int = 0) -> str:
        """The statement's text, from a position on."""
        return self._text[self._tokens[start].start : self._tokens[-1].end + 1]

    def word(self, ahead: int = 0) -> str:
        """A coming keyword or symbol in upper case; empty for a literal or a quoted name."""
        index = self.position + ahead
        if index >= len(self._tokens) or self._tokens[index].token_type in _NOT_WORDS:
            return ""
        return self._tokens[index].text.upper()

    def _length(self, phrase: str) -> int:
        # One token may hold several words, as ORDER BY does.
        length, rest = 0, f"{phrase} "
        while rest:
            word = self.word(length)
            if not word or not rest.startswith(f"{word} "):
                return 0
            length, rest = length + 1, rest[len(word) + 1 :]
        return length

    def at(self, *phrases: str) -> bool:
        return any(self._length(phrase) for phrase in phrases)

    def accept(self, *phrases: str) -> str | None:
        """Read the first of the phrases that comes next, if any does."""
        for phrase in phrases:
            if length := self._length(phrase):
                self.position += length
                return phrase
        return None

    def expect(self, *phrases: str) -> str:
        if phrase := self.accept(*phrases):
            return phrase
        raise self.expected(" or ".join(p if p[0].isalpha() else f'"{p}"' for p in phrases))

    def refuse(self, context: str, *phrases: str) -> None:
        """Raise if one of these valid but unsupported clauses comes next."""
        if phrase := self.accept(*phrases):
            raise NotSupportedError(f"{context.format(phrase)} is not supported.")

    def finish(self) -> None:
        if not self.done:
            raise self.expected("the end of the statement")

    def error(self, message: str) -> ParseError:
        token = self._tokens[min(self.position, len(self._tokens) - 1)]
        return script.syntax_error(message, token, self._text)

    def expected(self, what: str) -> ParseError:
        return self.error(f"expected {what}{', but the statement ends' if self.done else ''}")

    def at_identifier(self) -> bool:
        if self._at_type(TokenType.IDENTIFIER):
            return bool(self._tokens[self.position].text)
        word = self.word()
        return word.replace("$", "_").isidentifier() and word[0] != "$" and word not in _RESERVED

    def identifier(self) -> str:
        if not self.at_identifier():
            raise self.expected("a name")
        return self._take().text

    def label(self) -> str:
        """A name where nothing else can stand, so that it may be a reserved word."""
        return self._take().text if self.word() in _RESERVED else self.identifier()

    def name(self) -> Name:
        parts = [self.identifier()]
        while self.accept("."):
            parts.append(self.label())
        return tuple(parts)

    def at_string(self) -> bool:
        return self._at_type(*_STRINGS)

    def string(self) -> str:
        if not self.at_string():
            raise self.expected("a string in single quotes")
        return self._take().text

    def at_number(self) -> bool:
        return self._at_type(TokenType.NUMBER)

    def number(self) -> str:
        if not self.at_number():
            raise self.expected("a number")
        return self._take().text

    def at_parameter(self) -> bool:
        return self._at_type(TokenType.PLACEHOLDER)

    def parameter(self) -> Syntax:
        return script.parse_expression([self._take()], self._text)

    def whole_number(self, most: int) -> int:
        digits = self._tokens[self.position].text if self.at_number() else ""
        if not (digits.isdecimal() and len(digits) <= 20 and 1 <= int(digits) <= most):
            raise self.expected(f"a whole number from 1 to {most}")
        return int(self.number())

    def separated(self, read: Callable[["StatementReader"], T]) -> tuple[T, ...]:
        items = [read(self)]
        while self.accept(",") and self.word() != ")":  # DuckDB allows a trailing comma
            items.append(read(self))
        return tuple(items)

    def bracketed(self, read: Callable[["StatementReader"], T]) -> tuple[T, ...]:
        self.expect("(")
        items = self.separated(read)
        self.expect(")", ",")
        return items

    def type(self, *followers: str) -> Syntax:
        """A type, which a comma, a closing bracket or one of the phrases follows."""
        if self.done or self.word() in (",", ")"):
            raise self.expected("a type")
        if self.dialect != "duckdb" or self.word(1) == "<":
            return self._foreign_type(followers)
        syntax, self.position = script.read_type(self._tokens, self.position, self._text)
        return syntax

    def _foreign_type(self, followers: Sequence[str]) -> Syntax:
        """Another dialect's type, or Spark's ARRAY<T>, MAP<K, V> or STRUCT<a: T> in any."""
        start, angles = self.position, 0
        for _ in self._outermost():
            if angles == 0 and self.position > start and self.at(",", *followers):
                break
            if angles:
                self.refuse("{} inside a nested type", "NOT NULL", "COMMENT")
            angles += self.word().count("<") - self.word().count(">")
        if self.position == start:
            raise self.expected("a type")
        tokens = self._tokens[start : self.position]
        text = self._text[tokens[0].start : tokens[-1].end + 1]
        if self.dialect == "duckdb":  # whose names keep their meaning inside the brackets
            kept = (t for t in tokens if t.token_type is not TokenType.COLON)
            text = " ".join(self._text[t.start : t.end + 1] for t in kept)
        try:
            foreign = parse_one(text, into=exp.DataType, dialect=self.dialect)
            text = foreign.sql("duckdb", unsupported_level=ErrorLevel.RAISE)
            return script.parse_type(script.tokenize(text), text)
        except (SqlglotError, ParseError):
            self.position = start
            raise self.expected("a type") from None

    def expression(self, *followers: str) -> Syntax:
        """An expression that runs to a comma, a closing bracket, or one of the phrases."""
        start = self.position
        for _ in self._outside_cases():
            if self.word() == "," or (self.position > start and self.at(*followers)):
                break
        if self.position == start:
            raise self.expected("an expression")
        tokens = self._tokens[start : self.position]
        return script.parse_expression(tokens, self._text, self.dialect)

    def at_query(self) -> bool:
        return not self.done and script.is_query(self._tokens[self.position :])

    def query(self) -> Syntax:
        """A query that runs to the end of the statement."""
        if not self.at_query():
            raise self.expected("a query")
        tokens, self.position = self._tokens[self.position :], len(self._tokens)
        if not self._ctes:
            return script.parse_query(tokens, self._text, self.dialect)
        return script.parse_query_after(self._ctes, tokens, self._text, self.dialect)

    def defer_ctes(self, *verbs: str) -> None:
        """Step over a WITH clause if one of the verbs follows it. `query` then takes it along."""
        start = self.position
        if self.word() != "WITH":
            return
        for _ in self._outermost():
            if self.word() in verbs and self._tokens[self.position - 1].text == ")":
                self._ctes = self._tokens[start : self.position]
                return
        self.position = start

    def ctes(self) -> Syntax | None:
        """The WITH clause that was stepped over, around a query that means nothing."""
        if not self._ctes:
            return None
        return script.parse_query([*self._ctes, *self._made("SELECT 1")], self._text, self.dialect)

    def part_before(self, *phrases: str, last: bool = False) -> "StatementReader":
        """Split off all up to the first or the last of the phrases, or else to the end."""
        start = self.position
        found = (self.position for _ in self._outside_cases() if self.at(*phrases))
        end = max(found, default=None) if last else next(found, None)
        self.position = len(self._tokens) if end is None else end
        part = StatementReader(self._tokens[: self.position], self._text, self.dialect)
        part.position, part._ctes = start, self._ctes
        return part

    def bracket_contents(self) -> "StatementReader":
        """Split off all up to the closing bracket."""
        start = self.position
        for _ in self._outermost():
            pass
        part = StatementReader(self._tokens[: self.position], self._text, self.dialect)
        part.position = start
        return part

    def sources(self) -> Syntax:
        """Tables as FROM takes them, to the end of the statement."""
        if self.done:
            raise self.expected("a table")
        tokens = [*self._made("SELECT * FROM"), *self._tokens[self.position :]]
        query = script.parse_query(tokens, self._text, self.dialect)
        if {key for key, value in query.args.items() if value} != {"expressions", "from_"}:
            raise self.expected("only tables and joins")
        self.position = len(self._tokens)
        source: Syntax = query.args["from_"]
        return source

    def _made(self, words: str) -> list[Token]:
        """Tokens that stand where the last one that was read does."""
        at = self._tokens[self.position - 1]
        made = script.tokenize(words)
        return [Token(t.token_type, t.text, at.line, at.col, at.start, at.end) for t in made]

    @property
    def has_ctes(self) -> bool:
        return bool(self._ctes)

    def refuse_ahead(self, context: str, *phrases: str) -> None:
        """Like `refuse`, for a clause anywhere further on, outside brackets."""
        start = self.position
        for _ in self._outermost():
            self.refuse(context, *phrases)
        self.position = start

    def _outside_cases(self) -> Iterator[None]:
        """Like `_outermost`, but for CASE ... END and the keywords that begin no clause."""
        cases = 0
        for _ in self._outermost():
            word, before = self.word(), self.word(-1) if self.position else ""
            if before == "." or (before, word) == ("DISTINCT", "FROM"):
                continue
            if not cases:
                yield
            cases += (word == "CASE") - (word == "END" and cases > 0)

    def _outermost(self) -> Iterator[None]:
        """Pause at each token outside brackets, up to a closing bracket or the end."""
        depth = 0
        while not self.done:
            type = self._tokens[self.position].token_type
            if depth == 0:
                if type in _CLOSING:
                    return
                yield
            depth += (type in _OPENING) - (type in _CLOSING)
            self.position += 1

    def _at_type(self, *types: TokenType) -> bool:
        return not self.done and self._tokens[self.position].token_type in types

    def _take(self) -> Token:
        self.position += 1
        return self._tokens[self.position - 1]
