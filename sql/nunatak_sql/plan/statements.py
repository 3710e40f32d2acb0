"""Statements, as parsed. Queries, expressions and types in them are still syntax trees.

They are bound only when their turn comes, since a script's earlier statements decide what the
names in its later ones mean.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, ClassVar

from nunatak_sql.errors import AlreadyExistsError, Error, NamespaceNotFoundError, TableNotFoundError
from nunatak_sql.plan.expressions import Literal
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


@dataclass(frozen=True)
class Select(Statement):
    """Any query."""

    query: Syntax


@dataclass(frozen=True)
class CreateSchema(Write):
    name: Name
    if_not_exists: bool = False
    properties: Properties = ()

    def excuses(self, error: Error) -> bool:
        return self.if_not_exists and isinstance(error, AlreadyExistsError)


@dataclass(frozen=True)
class DropSchema(Write):
    name: Name
    if_exists: bool = False
    cascade: bool = False

    def excuses(self, error: Error) -> bool:
        return self.if_exists and isinstance(error, NamespaceNotFoundError)


@dataclass(frozen=True)
class ColumnClause:
    name: str
    type: Syntax | None = None  # None in CREATE TABLE t (a, b) AS ..., which only names columns
    nullable: bool = True
    default: Syntax | None = None
    comment: str | None = None


@dataclass(frozen=True)
class TransformClause:
    """A partition or sort term, such as `bucket(16, id)`. `column` may reach into a struct."""

    column: Name
    transform: str = "identity"  # as Iceberg spells it: day, bucket[16], truncate[4], ...
    alias: str | None = None


@dataclass(frozen=True)
class SortClause:
    term: TransformClause
    descending: bool
    nulls_first: bool


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class DropTable(Write):
    name: Name
    if_exists: bool = False
    purge: bool = False

    def excuses(self, error: Error) -> bool:
        return self.if_exists and isinstance(error, TableNotFoundError)


@dataclass(frozen=True)
class Analyze(Write):
    table: Name
    columns: tuple[str, ...] | None = None  # None for all


@dataclass(frozen=True)
class ValueRows:
    """The VALUES of an INSERT, whose cells take their columns' types. None stands for DEFAULT."""

    rows: tuple[tuple[Syntax | None, ...], ...]


@dataclass(frozen=True)
class Insert(Write):
    table: Name
    source: Syntax | ValueRows
    columns: tuple[str, ...] | None = None  # None is all of them; () is DEFAULT VALUES
    by_name: bool = False


@dataclass(frozen=True)
class Set(Statement):
    name: str
    value: Syntax | str  # a str is a bare word, as in SET dialect = spark


@dataclass(frozen=True)
class Reset(Statement):
    name: str


@dataclass(frozen=True)
class Use(Statement):
    schema: Name


class TransactionAction(Enum):
    BEGIN = auto()
    COMMIT = auto()
    ROLLBACK = auto()


@dataclass(frozen=True)
class TransactionControl(Statement):
    action: TransactionAction


@dataclass(frozen=True)
class Explain(Statement):
    statement: Statement
    analyze: bool = False


@dataclass(frozen=True)
class DescribeTable(Statement):
    name: Name


@dataclass(frozen=True)
class DescribeQuery(Statement):
    query: Syntax


@dataclass(frozen=True)
class ShowTables(Statement):
    schema: Name | None = None


@dataclass(frozen=True)
class ShowSchemas(Statement):
    parent: Name = ()


@dataclass(frozen=True)
class ColumnDefinition:
    """A bound column of a table that is created or written to."""

    name: str
    type: SqlType
    nullable: bool = True
    default: Literal | None = None
    comment: str | None = None
