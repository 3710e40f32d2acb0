"""Cutting what is typed or read into statements and dot commands."""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from sqlglot.tokenizer_core import TokenType

from nunatak_sql.errors import DataError, ParseError, StorageError
from nunatak_sql.parse.script import tokenize

_COMMAND = re.compile(r"\s*\.[^\W\d]")

_LIKELY_END = re.compile(r";\s*($|--|/\*)")
_SHORT_LINES = 20


class Entry(NamedTuple):
    text: str
    line: int  # where it starts, from 1

    @property
    def is_command(self) -> bool:
        return bool(_COMMAND.match(self.text))


def lines_of(source: BinaryIO) -> Iterator[str]:
    """Each line as it arrives, with its ending untouched. UTF-16 is known by its mark."""
    decoder, rest, count = None, "", 0
    while True:
        try:
            data = source.readline()
            if decoder is None:
                is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
                decoder = codecs.getincrementaldecoder("utf-16" if is_wide else "utf-8-sig")()
            *lines, rest = (rest + decoder.decode(data, final=not data)).split("\n")
        except UnicodeDecodeError:
            raise DataError(f"The SQL is not UTF-8 text (at line {count + 1}).") from None
        except OSError as error:
            raise StorageError(f"Cannot read the SQL: {error.strerror or error}.") from None
        count += len(lines)
        yield from (f"{line}\n" for line in lines)
        if not data:
            break
    if rest:
        yield rest


class Splitter:
    """The parser's own tokenizer finds the semicolons, so the two never disagree."""

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect  # which a statement may change for those after it
        self._pending: list[str] = []
        self._line = 1  # of the first that is pending

    def feed(self, line: str) -> list[Entry]:
        """What the line completes."""
        found = []
        if _COMMAND.match(line):
            found = self.statements()
            if self.rest() is None:
                self._take("".join(self._pending))
                self._pending = []
                return [*found, self._take(line)]
        self._pending.append(line)
        # A long statement is not read again for each of its lines that has a semicolon in a string.
        is_short = len(self._pending) < _SHORT_LINES
        if (is_short and ";" in line) or _LIKELY_END.search(line):
            found += self.statements()
        return found

    def rest(self) -> Entry | None:
        """The statement that has begun and not ended, if there is one."""
        text = "".join(self._pending)
        try:
            if not tokenize(text, self.dialect):
                return None
        except ParseError:
            pass
        return _entry(text, self._line)

    def drain(self) -> list[Entry]:
        """At the end of the input, where the last semicolon may be left out."""
        found = self.statements()
        return [*found, last] if (last := self.rest()) else found

    def statements(self) -> list[Entry]:
        """Those that have ended, and have not been given yet."""
        text = "".join(self._pending)
        try:
            tokens = tokenize(text, self.dialect)
        except ParseError:  # a string or a comment goes on
            return []
        found, start, is_empty = [], 0, True
        for token in tokens:
            is_end = token.token_type is TokenType.SEMICOLON
            if is_end:
                entry, start = self._take(text[start : token.end + 1]), token.end + 1
                found += [] if is_empty else [entry]
            is_empty = is_end
        self._pending = [text[start:]]
        return found

    def _take(self, text: str) -> Entry:
        entry = _entry(text, self._line)
        self._line += text.count("\n")
        return entry


def _entry(text: str, line: int) -> Entry:
    """Without the blank lines before it, so that an error counts lines from the first word."""
    blank = text[: len(text) - len(text.lstrip())]
    return Entry(text[blank.rfind("\n") + 1 :].rstrip("\r\n"), line + blank.count("\n"))


def is_finished(lines: Iterable[str], dialect: str) -> bool:
    """Whether Enter should run the text, or else begin another line.

    >>> is_finished(["SELECT ';"], "duckdb"), is_finished(["SELECT ';'; -- done"], "duckdb")
    (False, True)
    """
    splitter = Splitter(dialect)
    for line in lines:
        splitter.feed(f"{line}\n")
    splitter.statements()
    return splitter.rest() is None
