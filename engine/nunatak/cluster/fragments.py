"""A stage's plan in parts that run apart: fragments, and the exchanges between them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from nunatak_sql.plan.expressions import Column
from nunatak_sql.plan.nodes import Node, Scan, walk_plan
from nunatak_sql.records import record
from nunatak_sql.tables import ColumnStatistics, EstimatedTable, TableColumn
from nunatak_sql.types import Kind, SqlType

_BYTEWISE = (Kind.VARCHAR, Kind.BLOB, Kind.DATE, Kind.UUID, Kind.BOOLEAN)


def is_hashable(type: SqlType) -> bool:
    """Whether equal values, such as 0.0 and -0.0, get one hash, and others mostly do not."""
    if type.is_nested:
        return all(map(is_hashable, type.children))
    return type.is_numeric or type.is_timestamp or type.kind in _BYTEWISE


@record(eq=False)
class Exchange(EstimatedTable):
    """The table that a Scan reads to get the rows of fragment number `source`.

    If `is_partitioned`, task i reads partition i of each of the source's tasks. Otherwise every
    task reads all the source's rows. The columns are those of the source's plan.
    """

    source: int
    columns: Sequence[TableColumn]
    is_partitioned: bool
    rows: float  # a guess, for all tasks together

    @property
    def name(self) -> str:
        return f"fragment {self.source}"

    def max_rows(self) -> int | None:
        return None

    def estimated_rows(self) -> int:
        return round(self.rows)

    def column_statistics(self, position: int) -> ColumnStatistics:
        return ColumnStatistics()


@record(eq=False)
class Fragment:
    """A plan that each of `tasks` tasks runs.

    Of each leaf in `shared`, a Scan or a Range, every row goes to exactly one task: any one. Other
    leaves are read whole, or as their Exchange says.

    With `keys`, which are hashable columns of the plan, each task cuts its rows into `partitions`.
    A row's partition depends on the values and the order of its keys alone, NULL being a value.

    Unless `is_repeatable`, a task that runs twice on the same input may give other rows, so all its
    readers must see the same run.

    With `ungrouped_rows`, the plan is a partial aggregate of about so many rows in each task, and
    is expected to merge few of them. A task may leave it out.
    """

    number: int
    plan: Node
    tasks: int
    shared: tuple[Node, ...] = ()
    keys: tuple[Column, ...] = ()
    partitions: int = 1
    is_repeatable: bool = True
    ungrouped_rows: float = 0

    @cached_property
    def inputs(self) -> list[Exchange]:
        tables = [node.table for node in walk_plan(self.plan) if isinstance(node, Scan)]
        return [table for table in tables if isinstance(table, Exchange)]


@record(eq=False)
class Graph:
    """Fragments, numbered from 1, each after those that it reads. Each has one reader, or two.

    The last gives the stage's rows. If their order matters, it has one task.
    """

    fragments: tuple[Fragment, ...]

    def readers(self, number: int) -> list[Fragment]:
        return [f for f in self.fragments if any(each.source == number for each in f.inputs)]


@record(slots=True)
class Local:
    """The verdict that a stage runs on the driver."""

    reason: str


@record(slots=True)
class CutOptions:
    ways: int  # the tasks of a fragment that is spread out, and the partitions of an exchange
    least_rows: int = 1_000_000  # a stage that reads fewer runs on the driver
    small_rows: int = 200_000  # a table, or a partial result, of no more is left to one task
    broadcast_bytes: int = 32 * 2**20  # the most that a join's side has, to go to every task
