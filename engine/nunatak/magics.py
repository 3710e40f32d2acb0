"""The IPython magics `%nunatak` and `%%nunatak`."""

from __future__ import annotations

import re
from typing import Any

from nunatak.connection import Connection, connect
from nunatak.terminal import printable
from nunatak_sql.errors import Error, ProgrammingError

_ASSIGNMENT = re.compile(r"\s*(\w+)\s*<<(.*)", re.DOTALL)
_CONNECT = re.compile(r"\s*connect(?:\s+(.*))?", re.DOTALL | re.IGNORECASE)
# Other properties have a dot or a dash in their names, which no option of `connect` has.
_PLAIN_PROPERTIES = ("type", "uri", "warehouse", "token", "credential", "scope", "prefix")


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext nunatak` calls."""
    from IPython.core.error import UsageError
    from IPython.core.magic import no_var_expand

    notebook = _Notebook(shell.user_ns)

    def magic(line: str, cell: str = "") -> object:
        """Run SQL on Iceberg tables.

        %nunatak connect TARGET [option=value ...]   use a folder, a URI, or a variable's connection
        %nunatak connect catalog=NAME [key=value]    use a configured catalog, with properties
        %nunatak SELECT ...                          run one line
        %%nunatak                                    run the cell
        %%nunatak name <<                            keep its Arrow table in a variable

        Until `connect`, tables live in a temporary folder.
        """
        try:
            return notebook.run(f"{line}\n{cell}" if line.strip() else cell)
        except Error as error:
            # IPython shows this class as a message, with no traceback.
            raise UsageError(printable(f"{type(error).__name__}: {error}", lines=True)) from error

    # IPython would otherwise paste variables into the SQL wherever it sees $name or {name}.
    no_var_expand(magic)
    taken = shell.magics_manager.magics
    sql_is_free = "sql" not in taken["line"] and "sql" not in taken["cell"]
    for name in ("nunatak", "sql") if sql_is_free else ("nunatak",):
        shell.register_magic_function(magic, "line_cell", name)


class _Notebook:
    """The connection that the magics use, and the variables that they see."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self._variables = variables
        self._connection: Connection | None = None
        self._owned = False  # a connection from a variable is not ours to close

    def run(self, text: str) -> object:
        if match := _CONNECT.fullmatch(text):
            self._connect(match[1] or "")
            return None
        if self._connection is None:
            self._use(connect(), owned=True)
        assert self._connection is not None
        assignment = _ASSIGNMENT.fullmatch(text)
        if assignment and assignment[1].isidentifier() and assignment[1].upper() != "SELECT":
            sql = assignment[2].lstrip(" ").removeprefix("\n")
            self._variables[assignment[1]] = self._connection.sql(sql)
            return None
        with self._connection._session.progress():
            outcome = self._connection._run(text, None)
            return outcome.explanation or (outcome.table() if outcome.is_shown else None)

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
            self._use(connect(*targets, **options), owned=True)
        elif options:
            raise ProgrammingError(f"{targets[0]} is already open; change its options with SET.")
        else:
            self._use(held, owned=False)

    def _use(self, connection: Connection, owned: bool) -> None:
        if self._connection is not None and self._owned:
            self._connection.close()
        self._connection, self._owned = connection, owned


def _split(arguments: str) -> list[str]:
    import shlex

    words = shlex.shlex(arguments, posix=True)
    words.whitespace_split = True
    words.escape = words.commenters = ""  # a backslash and # belong to paths
    try:
        return list(words)
    except ValueError as error:
        raise ProgrammingError(f"Cannot read the arguments of connect: {error}.") from None
