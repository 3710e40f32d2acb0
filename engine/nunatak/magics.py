"""The IPython magics `%nunatak` and `%%nunatak`.

`import nunatak` loads this module, so what needs Arrow or IPython is imported on use.
"""

from __future__ import annotations

import re
import time
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from nunatak.connection import Connection, connect
from nunatak_sql.errors import Error, ProgrammingError

if TYPE_CHECKING:
    from nunatak.completion import Completion
    from nunatak.notebook.results import LargeResult

_ASSIGNMENT = re.compile(r"\s*(\w+)\s*<<(.*)", re.DOTALL)
_CONNECT = re.compile(r"\s*connect(?:\s+(.*))?", re.DOTALL | re.IGNORECASE)
_DRAWING = re.compile(r"\s*(history|health)(?:\s+(.*))?", re.DOTALL | re.IGNORECASE)
# Other properties have a dot or a dash in their names, which no option of `connect` has.
_PLAIN_PROPERTIES = ("type", "uri", "warehouse", "token", "credential", "scope", "prefix")


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext nunatak` calls."""
    import pyarrow as pa
    from IPython.core.error import UsageError
    from IPython.core.magic import no_var_expand

    from nunatak.notebook.cells import Stopped, is_only_displayed
    from nunatak.notebook.results import table_bundle
    from nunatak.notebook.tab import matcher
    from nunatak.typed_sql import marked

    notebook = _Notebook(shell.user_ns, shows_html=hasattr(shell, "kernel"))

    def magic(line: str, cell: str = "") -> object:
        """Run SQL on Iceberg tables.

        %nunatak connect TARGET [option=value ...]   use a folder, a URI, or a variable's connection
        %nunatak connect catalog=NAME [key=value]    use a configured catalog, with properties
        %nunatak SELECT ...                          run one line
        %%nunatak                                    run the cell
        %%nunatak name <<                            keep its Arrow table in a variable
        %nunatak history TABLE                       draw its snapshots, branches and tags
        %nunatak health TABLE                        draw its file sizes, deletes and skew

        $name is a Python variable's value, and a data frame's name is a table.
        Until `connect`, tables live in a temporary folder.
        """
        name, text = _assignment(f"{line}\n{cell}" if line.strip() and cell else cell or line)
        try:
            return notebook.run(text, name, whole=not is_only_displayed())
        except Error as error:
            # The arguments of connect may hold secrets, so they are not shown again.
            place = marked(error, "" if _CONNECT.fullmatch(text) else text)
            # IPython shows this class as a message, with no traceback.
            raise UsageError(str(place)) from error
        except KeyboardInterrupt:
            raise Stopped from None

    # IPython would otherwise paste variables into the SQL wherever it sees $name or {name}.
    no_var_expand(magic)
    taken = shell.magics_manager.magics
    theirs = [taken[kind]["sql"] for kind in ("line", "cell") if "sql" in taken[kind]]
    sql_is_free = all(getattr(one, "__module__", None) == __name__ for one in theirs)
    names = ("nunatak", "sql") if sql_is_free else ("nunatak",)
    for name in names:
        shell.register_magic_function(magic, "line_cell", name)
    shell.display_formatter.mimebundle_formatter.for_type(pa.Table, table_bundle)
    matchers = shell.Completer.custom_matchers
    matchers[:] = [m for m in matchers if getattr(m, "matcher_identifier", None) != "nunatak"]
    matchers.append(matcher(names, notebook.complete))


def _assignment(text: str) -> tuple[str | None, str]:
    """The variable before `<<`, if there is one, and the rest."""
    match = _ASSIGNMENT.fullmatch(text)
    if match and match[1].isidentifier() and match[1].upper() != "SELECT":
        return match[1], match[2].lstrip(" ").removeprefix("\n")
    return None, text


class _Notebook:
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
        if name is not None:
            self._variables[name] = self._sql(text, whole=True, is_kept=True)
        elif match := _CONNECT.fullmatch(text):
            self._connect(match[1] or "")
        elif match := _DRAWING.fullmatch(text):
            return self._draw(match[1].lower(), (match[2] or "").strip().removesuffix(";"))
        else:
            return self._sql(text, whole, is_kept=False)
        return None

    def complete(self, sql: str, cursor: int) -> list[Completion]:
        from nunatak.completion import Completer
        from nunatak.notebook.tab import completions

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
        from nunatak.notebook import variables
        from nunatak.notebook.progress import ProgressBar
        from nunatak.notebook.results import LargeResult, read_result

        connection = self._open()
        session = connection._session
        started = time.perf_counter()
        parameters = variables.parameters(session.parameter_names(sql), self._variables)
        bar = ProgressBar(session._running)
        with ExitStack() as stack:
            stack.enter_context(
                bar if self._shows_html and session.shows_progress else session.progress()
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
    import shlex

    words = shlex.shlex(arguments, posix=True)
    words.whitespace_split = True
    words.escape = words.commenters = ""  # a backslash and # belong to paths
    try:
        return list(words)
    except ValueError as error:
        raise ProgrammingError(f"Cannot read the arguments of connect: {error}.") from None
