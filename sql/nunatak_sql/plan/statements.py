"""Statements, as parsed. Queries, expressions and types in them are still syntax trees.

They are bound only when their turn comes, since a script's earlier statements decide what the
names in its later ones mean.
"""

from __future__ import annotations

from enum import Enum, auto
from typing import TYPE_CHECKING, ClassVar

from nunatak_sql.errors import AlreadyExistsError, Error, NamespaceNotFoundError, TableNotFoundError
from nunatak_sql.plan.expressions import Literal
from nunatak_sql.records import record
from nunatak_sql.types import SqlType

if TYPE_CHECKING:
    from sqlglot.expressions import Expr as Syntax

Name = tuple[str, ...]  # the parts of a dotted name, as the user spelt them
Properties = tuple[tuple[str, str], ...]


class Statement:
    writes: ClassVar[bool] = False  # whether it may change a catalog or a table

    def excuses(self, error: Error) -> bool:
        """Whether IF EXISTS or IF NOT EXISTS makes this error a success."""
        return False


class Write(Statement):
    writes = True


@record()
class Select(Statement):
    """Any query."""

    query: Syntax


@record()
class CreateSchema(Write):
    name: Name
    if_not_exists: bool = False
    properties: Properties = ()

    def excuses(self, error: Error) -> bool:
        return self.if_not_exists and isinstance(error, AlreadyExistsError)


@record()
class DropSchema(Write):
    name: Name
    if_exists: bool = False
    cascade: bool = False

    def excuses(self, error: Error) -> bool:
        return self.if_exists and isinstance(error, NamespaceNotFoundError)


@record()
class ColumnClause:
    name: str
    type: Syntax | None = None  # None in CREATE TABLE t (a, b) AS ..., which only names columns
    nullable: bool = True
    default: Syntax | None = None
    comment: str | None = None


@record()
class TransformClause:
    """A partition or sort term, such as `bucket(16, id)`. `column` may reach into a struct."""

    column: Name
    transform: str = "identity"  # as Iceberg spells it: day, bucket[16], truncate[4], ...
    alias: str | None = None


@record()
class SortClause:
    term: TransformClause
    descending: bool
    nulls_first: bool


@record()
class CreateTable(Write):
    name: Name
    columns: tuple[ColumnClause, ...] = ()
    query: Syntax | None = None
    if_not_exists: bool = False
    partitioned_by: tuple[TransformClause, ...] = ()
    sorted_by: tuple[SortClause, ...] = ()
    properties: Properties = ()
    location: str | None = None

    def excuses(self, error: Error) -> bool:
        return self.if_not_exists and isinstance(error, AlreadyExistsError)


@record()
class DropTable(Write):
    name: Name
    if_exists: bool = False
    purge: bool = False

    def excuses(self, error: Error) -> bool:
        return self.if_exists and isinstance(error, TableNotFoundError)


@record()
class Analyze(Write):
    table: Name
    columns: tuple[str, ...] | None = None  # None for all


@record()
class ValueRows:
    """The VALUES of an INSERT, whose cells take their columns' types. None stands for DEFAULT."""

    rows: tuple[tuple[Syntax | None, ...], ...]


@record()
class Insert(Write):
    table: Name
    source: Syntax | ValueRows
    columns: tuple[str, ...] | None = None  # None is all of them; () is DEFAULT VALUES
    by_name: bool = False


@record()
class Set(Statement):
    name: str
    value: Syntax | str  # a str is a bare word, as in SET dialect = spark


@record()
class Reset(Statement):
    name: str


@record()
class Use(Statement):
    schema: Name


class TransactionAction(Enum):
    BEGIN = auto()
    COMMIT = auto()
    ROLLBACK = auto()


@record()
class TransactionControl(Statement):
    action: TransactionAction


@record()
class Explain(Statement):
    statement: Statement
    analyze: bool = False


@record()
class DescribeTable(Statement):
    name: Name


@record()
class DescribeQuery(Statement):
    query: Syntax


@record()
class ShowTables(Statement):
    schema: Name | None = None


@record()
class ShowSchemas(Statement):
    parent: Name = ()


@record()
class ColumnDefinition:
    """A bound column of a table that is created or written to."""

    name: str
    type: SqlType
    nullable: bool = True
    default: Literal | None = None
    comment: str | None = None
