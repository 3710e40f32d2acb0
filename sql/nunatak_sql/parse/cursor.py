"""sqlglot's parser, made strict, and the moves that every part of the grammar is written in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar, NoReturn, TypeVar

from sqlglot.parsers.duckdb import DuckDBParser
from sqlglot.tokenizer_core import Token, TokenType

from nunatak_sql.errors import NotSupportedError, ParseError
from nunatak_sql.limits import MAX_EXPRESSION_DEPTH, check_limit
from nunatak_sql.parse.keywords import FUNCTION_NAMES, RESERVED
from nunatak_sql.parse.syntax import Syntax
from nunatak_sql.stopping import checkpoint

T = TypeVar("T")

STRINGS = frozenset({TokenType.STRING, TokenType.BYTE_STRING, TokenType.HEREDOC_STRING})
_VALUES = STRINGS | {
    TokenType.NUMBER,
    TokenType.IDENTIFIER,
    TokenType.PLACEHOLDER,
    TokenType.NATIONAL_STRING,
    TokenType.UNICODE_STRING,
}
_NOT_NAMES = (RESERVED | FUNCTION_NAMES) - {"DEFAULT", "COLUMNS", "GENERATED", "MAP", "STRUCT"}
QUERY_STARTS = frozenset(
    {"SELECT", "WITH", "FROM", "TABLE", "PIVOT", "UNPIVOT", "PIVOT_WIDER", "PIVOT_LONGER"}
    | {"DESCRIBE", "SHOW", "SUMMARIZE"}
)
_AFTER_QUERY = frozenset(
    {")", "UNION", "INTERSECT", "EXCEPT", "ORDER BY", "LIMIT", "OFFSET", "FETCH"}
)
_AFTER_LIST = frozenset(
    {"]", "}", "FROM", "WHERE", "GROUP BY", "HAVING", "WINDOW", "QUALIFY", "USING", "INTO"}
)
_EXCERPT = 60


def error_at(message: str, offset: int, text: str) -> ParseError:
    """A syntax error that shows its place in the text, unless that holds a secret."""
    from nunatak_sql.redaction import redact  # which valid SQL need not load

    line_start = text.rfind("\n", 0, offset) + 1
    line, column = text.count("\n", 0, offset) + 1, offset - line_start + 1
    place = f"Syntax error at line {line}, column {column}"
    if redact(text) != text:
        return ParseError(f"{place}: {message.partition(', but found')[0]}.", line, column)
    start = max(line_start, offset - _EXCERPT)
    excerpt = text[start : offset + _EXCERPT].split("\n")[0].expandtabs(1)
    caret = " " * (offset - start) + "^"
    return ParseError(f"{place}: {message.rstrip('.')}.\n{excerpt}\n{caret}", line, column)


class Cursor(DuckDBParser, ABC):
    """A position among tokens. A token's word is its upper-case text, and empty for a value."""

    # sqlglot would rewrite the arguments of the functions that it knows.
    FUNCTIONS: ClassVar[dict[str, Any]] = {}

    def load(self, tokens: Sequence[Token], text: str, start: int = 0) -> None:
        self.sql = text
        self._tokens = list(tokens)
        self._tokens_size = len(tokens)
        self._words = ["" if t.token_type in _VALUES else t.text.upper() for t in tokens]
        self._words += [""] * 4
        self._depth = 0
        self._index = 0
        self._advance(start)

    @property
    def position(self) -> int:
        return self._index

    def expect_end(self) -> None:
        if self._curr:
            self._fail("the end of the statement")

    @abstractmethod
    def scalar(self, floor: int = 0) -> Syntax:
        """An expression whose operators bind at least as tightly as `floor`."""

    @abstractmethod
    def query(self) -> Syntax: ...

    def raise_error(self, message: str, token: Token | None = None) -> NoReturn:
        token = token or self._curr
        offset = token.start if token else self._prev.end + 1 if self._prev else 0
        raise error_at(message[:1].lower() + message[1:], offset, self.sql)

    def _fail(self, expected: str) -> NoReturn:
        token = self._curr
        found = self.sql[token.start : token.end + 1][:_EXCERPT] if token else "the end"
        self.raise_error(f"expected {expected}, but found {found}")

    def _refuse(self, construct: str) -> NoReturn:
        raise NotSupportedError(f"{construct} is not supported.")

    def _parse_disjunction(self) -> Syntax:
        return self.scalar()

    def _descend(self) -> None:
        checkpoint()
        self._depth += 1
        check_limit(self._depth, MAX_EXPRESSION_DEPTH, "levels of nesting")

    def _peek(self, ahead: int = 0) -> str:
        return self._words[self._index + ahead]

    def _take(self, word: str, *more: str) -> bool:
        index = self._index
        if self._words[index] != word:
            return False
        if more and tuple(self._words[index + 1 : index + 1 + len(more)]) != more:
            return False
        self._advance(1 + len(more))
        return True

    def _take_any(self, words: Collection[str]) -> str | None:
        word = self._words[self._index]
        if word not in words:
            return None
        self._advance()
        return word

    def _expect(self, *words: str) -> None:
        for word in words:
            if not self._take(word):
                self._fail(word)

    def _is_label(self, ahead: int = 0) -> bool:
        """Whether the token is a quoted name or any word, even a reserved one."""
        word = self._peek(ahead)
        if word:
            return (word[0].isalpha() or word[0] == "_" or word[0] > "\x7f") and " " not in word
        index = self._index + ahead
        return index < self._tokens_size and self._tokens[index].token_type is TokenType.IDENTIFIER

    def _is_name(self) -> bool:
        return self._is_label() and self._peek() not in _NOT_NAMES

    def _is_string(self) -> bool:
        return self._curr.token_type in STRINGS

    def _text(self) -> str:
        self._advance()
        return self._prev.text

    def _label(self) -> str:
        if not (self._is_label() or self._is_string()) or not self._curr.text:
            self._fail("a name")
        return self._text()

    def _name(self) -> str:
        if not (self._is_name() or self._is_string()):
            self._fail("a name")
        return self._label()

    def _dotted_name(self) -> list[str]:
        names = [self._name()]
        while self._take("."):
            names.append(self._label())
        return names

    def _list(self, item: Callable[[], T]) -> list[T]:
        """One or more items between commas. A comma may also follow the last."""
        items = [item()]
        while self._take(",") and not self._at_end_of_list():
            items.append(item())
        return items

    def _at_end_of_list(self) -> bool:
        word = self._peek()
        return not self._curr or word in _AFTER_QUERY or word in _AFTER_LIST

    def _bracketed(self, inner: Callable[[], T]) -> T:
        self._expect("(")
        found = inner()
        self._expect(")")
        return found

    def _bracketed_list(self, item: Callable[[], T]) -> list[T]:
        return self._bracketed(lambda: self._list(item))

    def _list_until(self, closer: str, item: Callable[[], T]) -> list[T]:
        """Zero or more items, and the closing bracket."""
        items = [] if self._peek() == closer else self._list(item)
        self._expect(closer)
        return items

    def _starts_query(self, ahead: int = 0) -> bool:
        word = self._peek(ahead)
        return word in QUERY_STARTS or (word == "VALUES" and self._peek(ahead + 1) == "(")

    def _at_bracketed_query(self) -> bool:
        """Whether a bracket opens here that holds just a query, unlike `((SELECT 1) + 2)`."""
        opened = 0
        while self._peek(opened) == "(":
            opened += 1
            check_limit(opened, MAX_EXPRESSION_DEPTH, "levels of nesting")
        if opened == 0 or not self._starts_query(opened):
            return False
        depth, index = opened, self._index + opened
        while opened > 1 and index < self._tokens_size:
            word = self._words[index]
            depth += (word == "(") - (word == ")")
            index += 1
            if depth < opened:
                if self._words[index] not in _AFTER_QUERY:
                    return False
                opened = depth
        return True
