"""SQL as a person types it: unfinished, and perhaps wrong."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nunatak.terminal import printable
from nunatak_sql.errors import BindError, Error, ParseError
from nunatak_sql.redaction import redact

_PIECE = re.compile(
    r"""(?P<space>\s+)
    |(?P<comment>--[^\n]*|/\*)
    |(?P<string>[eE]'(?:[^'\\]|\\.?|'')*+'?|'(?:[^']|'')*+'?
        |\$(?P<tag>(?!\d)\w*+)\$.*?(?:\$(?P=tag)\$|\Z))
    |(?P<quoted>"(?:[^"]|"")*+"?|`[^`]*+`?)
    |(?P<number>\d[\d_]*+(?:\.\d*+)?(?:[eE][+-]?\d+)?)
    |(?P<word>\w[\w$]*+)
    |(?P<sign>.)""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_MISSING = re.compile(
    r'(?i)\bno (?:table )?\w+ "([^"]+)"|^(?:Table|Schema|View) (.+?) does not exist'
)
_EXCERPT = 36  # characters on either side of an error's place


class Piece(NamedTuple):
    kind: str  # the name of a group in _PIECE
    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def name(self) -> str | None:
        """The name that the piece spells, if it may be one."""
        if self.kind != "quoted":
            return self.text if self.kind == "word" else None
        quote = self.text[0]
        return self.text[1:].removesuffix(quote).replace(quote * 2, quote)


def pieces(text: str) -> Iterator[Piece]:
    """All of the text, cut up. Unlike the parser's tokenizer, this accepts anything.

    >>> [piece.kind for piece in pieces("a/* /* */ */'open")]
    ['word', 'comment', 'string']
    """
    start = 0
    while match := _PIECE.match(text, start):
        end = _comment_end(text, start) if match[0] == "/*" else match.end()
        yield Piece(match.lastgroup or "sign", start, text[start:end])
        start = end


def _comment_end(text: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return len(text)


class Marked(NamedTuple):
    """An error for people, with control characters escaped. Without a place, only `message`."""

    message: str
    line: int | None = None
    before: str = ""
    culprit: str = ""
    after: str = ""

    def __str__(self) -> str:
        from rich.cells import cell_len

        if self.line is None:
            return self.message
        lead = f"LINE {self.line}: {self.before}"
        carets = " " * cell_len(lead) + "^" * max(cell_len(self.culprit), 1)
        return f"{self.message}\n{lead}{self.culprit}{self.after}\n{carets}"


def marked(error: Error, sql: str) -> Marked:
    """The error with its place in `sql`, where that is known and the text holds no secret.

    >>> print(marked(BindError('No column "y".'), "SELECT y FROM t"))
    BindError: No column "y".
    LINE 1: SELECT y FROM t
                   ^
    """
    public = next(kind for kind in type(error).__mro__ if kind.__module__ == Error.__module__)
    message = f"{public.__name__}: {error}"
    place = _place(error, sql) if redact(sql) == sql else None
    if place is None:
        return Marked(printable(message, lines=True))
    if isinstance(error, ParseError):
        message = message.rsplit("\n", 2)[0]  # without its own excerpt
    head = sql[: place.start].rpartition("\n")[2]
    rest = sql[place.start :].partition("\n")[0].rstrip()
    width = min(len(place.text), _EXCERPT)
    before = head if len(head) <= _EXCERPT else f"…{head[-_EXCERPT:]}"
    after = rest[width:] if len(rest) <= width + _EXCERPT else f"{rest[width:][:_EXCERPT]}…"
    shown = (printable(part.expandtabs(1)) for part in (before, rest[:width], after))
    return Marked(printable(message, lines=True), sql.count("\n", 0, place.start) + 1, *shown)


def _place(error: Error, sql: str) -> Piece | None:
    if isinstance(error, ParseError):
        *head, carets = str(error).split("\n")
        lines = sql.split("\n")
        # Its place may be in other text, such as a view's or a translation from another dialect.
        if len(head) < 2 or error.line > len(lines) or carets.strip() != "^":
            return None
        if (
            not lines[error.line - 1][error.column - 1 :]
            .expandtabs(1)
            .startswith(head[-1][len(carets) - 1 :])
        ):
            return None
        start = sum(len(line) + 1 for line in lines[: error.line - 1]) + error.column - 1
        return Piece("sign", start, next((piece.text for piece in pieces(sql[start:])), ""))
    named = _MISSING.search(str(error))
    if not isinstance(error, BindError) or named is None:
        return None
    name = (named[1] or named[2]).lower()
    wanted = name, name.rpartition(".")[2].strip('"')
    found = [piece for piece in pieces(sql) if (piece.name or "").lower() in wanted]
    selects = sum(piece.text.upper() == "SELECT" for piece in pieces(sql))
    # In one of several queries the name may be right, and a mark there would mislead.
    return found[0] if len(found) == 1 or (found and selects == 1) else None
