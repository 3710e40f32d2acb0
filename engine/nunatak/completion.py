"""What may be typed next in a statement, for the shell and for notebooks."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from nunatak.terminal import UNPRINTABLE
from nunatak.typed_sql import Piece, pieces
from nunatak_sql.parse.keywords import FUNCTION_NAMES, KEYWORDS, RESERVED

if TYPE_CHECKING:
    from nunatak.connection import Connection
    from nunatak.session.browsing import Found

Name = tuple[str, ...]
T = TypeVar("T")

_FRESH_SECONDS = 30.0  # how soon other writers' tables appear
_NEVER_NAMES = RESERVED | (FUNCTION_NAMES - {"COLUMNS", "MAP", "STRUCT"})
_STATEMENTS = """SELECT FROM WITH CREATE INSERT UPDATE DELETE MERGE ALTER DROP DESCRIBE SHOW EXPLAIN
    SUMMARIZE COPY CALL BEGIN COMMIT ROLLBACK SET RESET USE ATTACH DETACH TRUNCATE VALUES PIVOT
    UNPIVOT COMMENT""".split()  # noqa: SIM905
# Keywords that the grammar knows only by their place, or that are wanted more than the others.
_COMMON = """FROM WHERE GROUP ORDER BY LIMIT JOIN SELECT TABLE TABLES VIEW VALUES SET SCHEMA SCHEMAS
    REPLACE PARTITIONED MATCHED INSERT UPDATE DELETE BETWEEN EXISTS INTERVAL OVER PARTITION
    TBLPROPERTIES BRANCH TAG VERSION SYSTEM_TIME OVERWRITE BIGINT INTEGER DOUBLE DECIMAL VARCHAR
    BOOLEAN DATE TIMESTAMP TIMESTAMPTZ""".split()  # noqa: SIM905
KNOWN_KEYWORDS = frozenset({*_NEVER_NAMES, *_STATEMENTS, *_COMMON})  # seldom anything else
_BEFORE_TABLE = frozenset(
    {"FROM", "JOIN", "INTO", "UPDATE", "TABLE", "VIEW", "USING", "OVERWRITE"}
    | {"DESCRIBE", "SUMMARIZE", "TRUNCATE", "COPY", "USE", "SCHEMA", "PIVOT", "UNPIVOT"}
)
_AFTER_TABLES = frozenset(
    {"SELECT", "WHERE", "GROUP", "ORDER", "HAVING", "QUALIFY", "WINDOW", "LIMIT", "SET", "VALUES"}
)


class Completion(NamedTuple):
    text: str  # quoted if need be; it takes the place of all from `start` to the cursor
    start: int
    kind: str  # column, table, view, schema, catalog, function or keyword
    detail: str = ""  # a column's type


class Completer:
    """Catalogs are asked on other threads, and their answers kept for a while."""

    def __init__(self, connection: Connection) -> None:
        self._session = connection._session
        self._asked: dict[tuple[object, Name], tuple[float, futures.Future[Found]]] = {}

    def forget(self) -> None:
        """Call after a statement, which may have changed what names mean."""
        self._asked = {}

    def complete(self, text: str, cursor: int, wait: float = 0.5) -> list[Completion]:
        """The likeliest first. What a catalog does not tell in `wait` seconds comes next time.

        >>> import nunatak
        >>> con = nunatak.connect()
        >>> _ = con.sql("CREATE TABLE trips (fare INT)")
        >>> Completer(con).complete("SELECT t.f FROM trips t", 10, wait=60)
        [Completion(text='fare', start=9, kind='column', detail='INTEGER')]
        """
        statement = _statement_at(text, cursor)
        before = [piece for piece in statement if piece.start < cursor]
        start, typed = cursor, ""
        if before and before[-1].end >= cursor and before[-1].kind != "sign":
            last = before.pop()
            name = last._replace(text=text[last.start : cursor]).name
            if name is None:  # in a string, a comment or a number
                return []
            start, typed = last.start, name
            statement.remove(last)  # or it might pass for an alias, and be offered
        before = [piece for piece in before if piece.kind != "comment"]
        parent: Name = ()
        while len(before) > 1 and before[-1].text == "." and before[-2].name is not None:
            parent = (before[-2].name, *parent)
            del before[-2:]
        others = [piece for piece in statement if piece.kind != "comment"]
        is_quoted = text[start:cursor].startswith(('"', "`"))
        quote = text[start] if is_quoted else '"'
        offered: dict[str, Completion] = {}
        for name, kind, detail in self._candidates(others, before, parent, wait):
            if not name.lower().startswith(typed.lower()) or re.search(UNPRINTABLE, name):
                continue
            if kind in ("keyword", "function"):
                if is_quoted or (before and not typed):
                    continue
                name = name.lower() if typed.islower() else name
            elif is_quoted or not name.isidentifier() or name.upper() in _NEVER_NAMES:
                name = quote + name.replace(quote, quote * 2) + quote
            offered.setdefault(name.lower(), Completion(name, start, kind, detail))
        return list(offered.values())

    def _candidates(
        self, statement: list[Piece], before: list[Piece], parent: Name, wait: float
    ) -> Found:
        from nunatak.session.browsing import columns, members
        from nunatak_sql.bind.file_functions import FUNCTIONS

        if not before and not parent:
            return [(word, "keyword", "") for word in _STATEMENTS]
        if len(before) in set(_table_places(before)):
            found = self._ask([(members, parent)], wait)
            if not parent:
                found += [(name, "table", "") for name in _own_queries(statement)]
            found.sort(key=lambda one: (one[1] not in ("table", "view"), one[0]))
            return (
                found
                if parent
                else [*found, *((name, "function", "") for name in sorted(FUNCTIONS))]
            )
        tables = list(_tables(statement))
        if parent:
            alias = parent[-1].lower()
            meant = [name for name, known_as in tables if known_as.lower() == alias]
            return self._ask([(columns, name) for name in meant], wait)
        found = self._ask([(columns, name) for name, _ in tables], wait)
        found += [(alias, "table", "") for _, alias in tables]
        keywords = [(word, "keyword", "") for word in (*_COMMON, *sorted(_NEVER_NAMES))]
        rare = [(word, "keyword", "") for word in sorted(KEYWORDS)]
        return [*found, *keywords, *_functions(), *rare]

    def _ask(self, questions: Sequence[tuple[Callable[..., Found], Name]], wait: float) -> Found:
        if self._session.closed:
            return []
        asked, now = self._asked, time.monotonic()
        for question in questions:
            when, answer = asked.get(question, (now, None))
            if answer is None or (answer.done() and now - when > _FRESH_SECONDS):
                look, name = question
                asked[question] = now, in_background(partial(look, self._session, name))
        answers = [asked[question][1] for question in questions]
        futures.wait(answers, wait)
        return [one for answer in answers if answer.done() for one in answer.result()]


def in_background(work: Callable[[], T]) -> futures.Future[T]:
    """Not in a pool, whose threads would hold up the exit until a silent server answers."""
    answer: futures.Future[T] = futures.Future()
    answer.set_running_or_notify_cancel()

    def run() -> None:
        try:
            answer.set_result(work())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return answer


@cache
def _functions() -> Found:
    from nunatak_sql.functions.resolve import all_functions

    names = {name for one in all_functions() for name in (one.name, *one.aliases)}
    return [(name, "function", "") for name in sorted(names) if re.fullmatch(r"[a-z]\w*", name)]


def _statement_at(text: str, cursor: int) -> list[Piece]:
    statement: list[Piece] = []
    for piece in pieces(text):
        if piece.text == ";":
            if piece.start >= cursor:
                break
            statement = []
        elif piece.kind != "space":
            statement.append(piece)
    return statement


def _table_places(statement: Sequence[Piece]) -> Iterator[int]:
    """The positions at which a table's name may begin."""
    lists_tables = [False]  # for each open bracket
    openers, previous = [""], ""
    for at, piece in enumerate(statement):
        word = piece.text.upper()
        if word in ("(", "[", "{"):
            lists_tables.append(False)
            openers.append(previous)
        elif word in (")", "]", "}") and len(openers) > 1:
            lists_tables.pop()
            openers.pop()
        elif word in _AFTER_TABLES:
            lists_tables[-1] = False
        elif word == "FROM":
            is_operator = previous == "DISTINCT" or openers[-1] in ("EXTRACT", "SUBSTRING", "TRIM")
            if not is_operator:
                lists_tables[-1] = True
                yield at + 1
        elif (
            (word in _BEFORE_TABLE and previous not in ("THEN", "DO", "."))
            or (word == "," and lists_tables[-1])
            or (previous, word) == ("IF", "EXISTS")
        ):
            yield at + 1
        previous = word


def _tables(statement: Sequence[Piece]) -> Iterator[tuple[Name, str]]:
    """Each table that the statement names, and what it is called there."""

    def name_at(at: int) -> str | None:
        if at >= len(statement) or statement[at].text.upper() in (*_NEVER_NAMES, *_AFTER_TABLES):
            return None
        return statement[at].name

    def word_at(at: int) -> str:
        return statement[at].text.upper() if at < len(statement) else ""

    for at in _table_places(statement):
        name: Name = ()
        while part := name_at(at):
            name, at = (*name, part), at + 1
            if word_at(at) != ".":
                break
            at += 1
        if name:
            yield name, name_at(at + (word_at(at) == "AS")) or name[-1]


def _own_queries(statement: Sequence[Piece]) -> Iterator[str]:
    """The names that WITH defines."""
    for piece, second, third in zip(statement, statement[1:], statement[2:], strict=False):
        if piece.name and (second.text.upper(), third.text) == ("AS", "("):
            yield piece.name
