"""The IPython magics `%nunatak` and `%%nunatak`.

`import nunatak` loads this module, so what needs Arrow or IPython is imported on use.
"""

import re
from typing import Any

from nunatak_sql.errors import Error

_ASSIGNMENT = re.compile(r"\s*(\w+)\s*<<(.*)", re.DOTALL)


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext nunatak` calls."""
    import pyarrow as pa
    from IPython.core.error import UsageError
    from IPython.core.magic import no_var_expand

    from nunatak.notebook.cells import Stopped, is_only_displayed
    from nunatak.notebook.results import table_bundle
    from nunatak.notebook.runner import Notebook, command_in
    from nunatak.notebook.tab import matcher
    from nunatak.typed_sql import marked

    notebook = Notebook(shell.user_ns, shows_html=hasattr(shell, "kernel"))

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
            place = marked(error, "" if command_in(text)[0] == "connect" else text)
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
