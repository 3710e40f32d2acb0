"""The shell's own commands, which begin with a dot and end with their line."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow.compute as pc

from nunatak.catalog.protocol import dotted
from nunatak.connection import Connection
from nunatak.session.browsing import every_table
from nunatak.terminal import printable
from nunatak_sql.errors import ProgrammingError, TableNotFoundError, suggestion
from nunatak_sql.parse.statements import parse_name
from nunatak_sql.types import quote_identifier

MODES = ("box", "table", "line", "csv", "json")
_MOST_ROWS = 10_000


@dataclass(slots=True)
class Display:
    mode: str
    timer: bool
    max_rows: int = 20


class Quit:
    """The shell is to end."""


class Read(NamedTuple):
    path: str


Answer = str | Quit | Read | None


class Command(NamedTuple):
    argument: str  # in brackets if it may be left out
    summary: str
    action: Callable[[str, Connection, Display], Answer]


def perform(line: str, connection: Connection, display: Display) -> Answer:
    name, *rest = line.strip().removesuffix(";").split(maxsplit=1)
    argument = "".join(rest).strip()
    command = COMMANDS.get(name.lower())
    if command is None:
        hint = suggestion(name, COMMANDS) or " .help lists them."
        raise ProgrammingError(f"There is no command {name}.{hint}")
    is_required = command.argument[:1] not in ("", "[")
    if (argument and not command.argument) or (is_required and not argument):
        raise ProgrammingError(f"Usage: {name} {command.argument}".rstrip())
    return command.action(argument, connection, display)


def _help(argument: str, connection: Connection, display: Display) -> str:
    lines = [f"{f'{name} {c.argument}':<20}{c.summary}" for name, c in COMMANDS.items()]
    keys = (
        "A statement runs once it ends with a semicolon. Tab completes, Ctrl-R searches the\n"
        "history, Ctrl-C stops a statement or drops what is typed, and Ctrl-D leaves."
    )
    return "\n".join([*lines, "", keys])


def _quoted(name: Sequence[str]) -> str:
    return ".".join(map(quote_identifier, name))


def _names(connection: Connection, pattern: str) -> list[tuple[str, ...]]:
    """The current catalog's tables and views, and the temporary ones. It loads none of them."""
    spellings = ((name, [name[-1], ".".join(name)]) for name in every_table(connection._session))
    return [
        name
        for name, texts in spellings
        if pc.any(pc.match_like(texts, pattern, ignore_case=True)).as_py()
    ]


def _tables(pattern: str, connection: Connection, display: Display) -> str:
    names = _names(connection, _unquoted(pattern) or "%")
    return "\n".join(printable(dotted(name)) for name in names)


def _schema(argument: str, connection: Connection, display: Display) -> str:
    is_pattern = not argument or "%" in argument
    names = _names(connection, _unquoted(argument) or "%") if is_pattern else [parse_name(argument)]
    return "\n".join(_definition(connection, name) for name in names)


def _definition(connection: Connection, name: Sequence[str]) -> str:
    if connection._session.is_registered(name):
        columns = connection.sql(f"DESCRIBE {_quoted(name)}").to_pylist()
        listed = ", ".join(f"{c['column_name']} {c['column_type']}" for c in columns)
        return f"-- {name[0]} is temporary: {listed}"
    try:
        script = connection.sql(f"SHOW CREATE TABLE {_quoted(name)}")
    except TableNotFoundError as error:
        try:
            script = connection.sql(f"SHOW CREATE VIEW {_quoted(name)}")
        except TableNotFoundError:
            raise error from None
    return f"{script[0][0].as_py().rstrip().removesuffix(';')};"


def _mode(argument: str, connection: Connection, display: Display) -> str | None:
    if not argument:
        return display.mode
    mode = "box" if argument.lower() == "duckbox" else argument.lower()
    if mode not in MODES:
        raise ProgrammingError(f"There is no mode {argument}. There are {', '.join(MODES)}.")
    display.mode = mode
    return None


def _max_rows(argument: str, connection: Connection, display: Display) -> None:
    if not (argument.isdecimal() and len(argument) < 10 and 1 <= int(argument) <= _MOST_ROWS):
        raise ProgrammingError(
            f".maxrows takes a number from 1 to {_MOST_ROWS}. For every row, use .mode table."
        )
    display.max_rows = int(argument)


def _timer(argument: str, connection: Connection, display: Display) -> None:
    if argument.lower() not in ("on", "off"):
        raise ProgrammingError("Usage: .timer on|off")
    display.timer = argument.lower() == "on"


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


COMMANDS = {
    ".help": Command("", "Show this list", _help),
    ".tables": Command("[PATTERN]", "List tables and views; % and _ as in LIKE", _tables),
    ".schema": Command("[NAME]", "Show CREATE statements; a NAME with % is a pattern", _schema),
    ".history": Command(
        "TABLE", "Show a table's snapshots and branches", lambda t, con, _: str(con.history(t))
    ),
    ".health": Command(
        "TABLE", "Show a table's file sizes, deletes and skew", lambda t, con, _: str(con.health(t))
    ),
    ".mode": Command("[MODE]", f"Show results as {', '.join(MODES)}", _mode),
    ".maxrows": Command("COUNT", "Show this many rows in a box", _max_rows),
    ".timer": Command("on|off", "Show each statement's time", _timer),
    ".read": Command("FILE", "Run a file's statements", lambda path, *_: Read(_unquoted(path))),
    ".quit": Command("", "Leave", lambda *_: Quit()),
    ".exit": Command("", "Leave", lambda *_: Quit()),
}
