"""What binding needs from the session."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from nunatak_sql.parse.syntax import Syntax
from nunatak_sql.plan.expressions import Expr, Literal
from nunatak_sql.plan.nodes import Query
from nunatak_sql.records import record
from nunatak_sql.tables import Table


@record(slots=True)
class AsOf:
    """The version of a table that a query asks for. Exactly one field is set."""

    version: int | str | None = None  # a snapshot id, or the name of a branch or tag
    timestamp: int | None = None  # microseconds since 1970, UTC


@record(slots=True)
class View:
    """A stored query, bound afresh at each use. `names` renames its first columns."""

    query: Syntax
    names: tuple[str, ...] = ()
    environment: Environment | None = None  # for the names in it, if not the reader's
    conform: Callable[[Query], Query] | None = None  # from the bound query to the view's columns


class Environment(Protocol):
    """The session, as one statement sees it."""

    def table(self, name: Sequence[str], as_of: AsOf | None) -> Table | View:
        """The table with this dotted name, spelt as written, or a TableNotFoundError.

        Within a statement, one name and version must always give the same object.
        """

    def changes(self, name: Sequence[str], start: AsOf | None, end: AsOf | None) -> Table:
        """The rows that changed after one version up to another; None is the first or the last."""

    def files(self, function: str, locations: Sequence[str], options: Mapping[str, Any]) -> Table:
        """What a function such as `read_csv` gives. The same call must give the same object."""

    def default_and_comment(self, table: Table, position: int) -> Sequence[str | None]:
        """A column's default, as SQL, and its comment."""

    def parameter(self, key: int | str) -> Expr:
        """The value of `$1` or the first `?` (the key 1), or of `$name`; an error if not given."""

    def function(self, name: str, args: Sequence[Expr]) -> Expr | None:
        """A call of a function that belongs to the session; None if it has none of that name.

        These are the user's functions, and those that read the session's state: `now` (which
        CURRENT_TIMESTAMP, CURRENT_DATE and the like are built on) and `current_schema`.
        """

    def evaluate(self, expr: Expr) -> Literal:
        """The value of an expression that reads no column and holds no subquery."""

    def run(self, query: Query) -> Sequence[Sequence[Literal]]:
        """The rows of a small query whose answer shapes the plan, such as PIVOT's values."""
