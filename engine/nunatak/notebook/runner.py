"""Running what follows a magic's name: SQL, or one of a few commands."""

import re
import shlex
import time
from contextlib import ExitStack
from functools import partial
from typing import Any

from nunatak.completion import Completer, Completion
from nunatak.connection import Connection, connect
from nunatak.notebook import variables
from nunatak.notebook.progress import ProgressBar
from nunatak.notebook.results import LargeResult, read_result
from nunatak.notebook.tab import completions
from nunatak_sql.errors import ProgrammingError

COMMANDS = ("connect", "history", "health")
_COMMAND = re.compile(rf"\s*({'|'.join(COMMANDS)})(?:\s+(.*))?", re.DOTALL | re.IGNORECASE)
# Other properties have a dot or a dash in their names, which no option of `connect` has.
_PLAIN_PROPERTIES = ("type", "uri", "warehouse", "token", "credential", "scope", "prefix")


def command_in(text: str) -> tuple[str | None, str]:
    """The command and its arguments. SQL has neither.

    >>> command_in(" History db.t"), command_in("SELECT 1")
    (('history', 'db.t'), (None, ''))
    """
    match = _COMMAND.fullmatch(text)
    return (match[1].lower(), match[2] or "") if match else (None, "")


class Notebook:
    """The connection that the magics use, and the variables that they see."""

    def __init__(self, variables: dict[str, Any], shows_html: bool) -> None:
        self._variables = variables
        self._shows_html = shows_html
        self._connection: Connection | None = None
        self._owned = False  # a connection from a variable is not ours to close
        self._unread: LargeResult | None = None

    def run(self, text: str, name: str | None, whole: bool) -> object:
        if self._unread is not None:
            self._unread._release()
            self._unread = None
        command, arguments = command_in(text)
        if name is not None:
            self._variables[name] = self._sql(text, whole=True, is_kept=True)
        elif command == "connect":
            self._connect(arguments)
        elif command is not None:
            return self._draw(command, arguments.strip().removesuffix(";"))
        else:
            return self._sql(text, whole, is_kept=False)
        return None

    def complete(self, sql: str, cursor: int) -> list[Completion]:
        # Made anew each time, since Python code may have changed the catalog since the last.
        return completions(sql, cursor, Completer(self._open()), self._variables)

    def _open(self) -> Connection:
        if self._connection is None:
            self._connect("")
        assert self._connection is not None
        return self._connection

    def _draw(self, drawing: str, table: str) -> object:
        if not table:
            raise ProgrammingError(f"Name a table, as in `%nunatak {drawing} trips`.")
        return self._open().history(table) if drawing == "history" else self._open().health(table)

    def _sql(self, sql: str, whole: bool, is_kept: bool) -> object:
        connection = self._open()
        session = connection._session
        started = time.perf_counter()
        parameters = variables.parameters(session.parameter_names(sql), self._variables)
        bar = ProgressBar(session._running)
        with ExitStack() as stack:
            stack.enter_context(
                bar if self._shows_html and session.settings.progress else session.progress()
            )
            stack.enter_context(session.borrowing(partial(variables.frame, self._variables)))
            outcome = connection._run(sql, parameters)
            if not is_kept and (outcome.explanation or not outcome.is_shown):
                return outcome.explanation
            result = read_result(outcome, whole, started, bar.show_rows)
        if isinstance(result, LargeResult):
            self._unread = result
        return result

    def _connect(self, arguments: str) -> None:
        targets: list[str] = []
        options: dict[str, Any] = {}
        for word in _split(arguments):
            name, equals, value = word.partition("=")
            if not equals or not re.fullmatch(r"[A-Za-z_][\w.-]*", name):
                targets.append(word)
            elif name.isidentifier() and name not in _PLAIN_PROPERTIES:
                options[name] = value
            else:
                options.setdefault("properties", {})[name.removeprefix("properties.")] = value
        if len(targets) > 1:
            raise ProgrammingError("connect takes one target; quote a path that holds spaces.")
        held = self._variables.get(targets[0]) if targets else None
        if not isinstance(held, Connection):
            self._use(connect(*targets, **{"progress": True, **options}), owned=True)
        elif options:
            raise ProgrammingError(f"{targets[0]} is already open; change its options with SET.")
        else:
            self._use(held, owned=False)

    def _use(self, connection: Connection, owned: bool) -> None:
        if self._connection is not None and self._owned:
            self._connection.close()
        self._connection, self._owned = connection, owned


def _split(arguments: str) -> list[str]:
    words = shlex.shlex(arguments, posix=True)
    words.whitespace_split = True
    words.escape = words.commenters = ""  # a backslash and # belong to paths
    try:
        return list(words)
    except ValueError as error:
        raise ProgrammingError(f"Cannot read the arguments of connect: {error}.") from None
