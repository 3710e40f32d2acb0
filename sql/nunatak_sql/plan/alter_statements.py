"""Statements that change a table's definition, its branches and tags, or show its definition."""

from dataclasses import dataclass

from sqlglot.expressions import Expr as Syntax

from nunatak_sql.errors import Error, TableNotFoundError
from nunatak_sql.plan.statements import (
    ColumnClause,
    Name,
    Properties,
    SortClause,
    Statement,
    TransformClause,
    Write,
)


@dataclass(frozen=True)
class Place:
    after: Name | None  # None is FIRST


@dataclass(frozen=True)
class AddColumn:
    path: Name
    column: ColumnClause
    place: Place | None = None
    if_not_exists: bool = False


@dataclass(frozen=True)
class DropColumn:
    path: Name
    if_exists: bool = False


@dataclass(frozen=True)
class RenameColumn:
    path: Name
    name: str


@dataclass(frozen=True)
class MoveColumn:
    path: Name
    place: Place


@dataclass(frozen=True)
class SetType:
    path: Name
    type: Syntax


@dataclass(frozen=True)
class SetNullable:
    path: Name
    nullable: bool


@dataclass(frozen=True)
class SetDefault:
    path: Name
    default: Syntax | None


@dataclass(frozen=True)
class SetComment:
    path: Name
    comment: str | None


@dataclass(frozen=True)
class SetIdentifiers:
    paths: tuple[Name, ...]


@dataclass(frozen=True)
class DropIdentifiers:
    paths: tuple[Name, ...]


ColumnChange = (
    AddColumn
    | DropColumn
    | RenameColumn
    | MoveColumn
    | SetType
    | SetNullable
    | SetDefault
    | SetComment
    | SetIdentifiers
    | DropIdentifiers
)


@dataclass(frozen=True)
class ChangeColumns:
    changes: tuple[ColumnChange, ...]


@dataclass(frozen=True)
class ChangePartitioning:
    dropped: tuple[TransformClause, ...] | None  # None is every field
    added: tuple[TransformClause, ...]


@dataclass(frozen=True)
class SetWriteOrder:
    terms: tuple[SortClause, ...]
    distribution: str | None = None  # the new write.distribution-mode; None leaves it


@dataclass(frozen=True)
class ChangeProperties:
    updates: Properties = ()
    removals: tuple[str, ...] = ()


@dataclass(frozen=True)
class SetLocation:
    location: str


@dataclass(frozen=True)
class RenameTo:
    name: Name  # without a schema, it stays in its own


@dataclass(frozen=True)
class PutRef:
    """CREATE, REPLACE or both. `retention` is under the specification's keys."""

    kind: str  # branch or tag
    name: str
    create: bool
    replace: bool
    if_not_exists: bool = False
    version: Syntax | None = None
    retention: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True)
class DropRef:
    kind: str
    name: str
    if_exists: bool = False


Action = (
    ChangeColumns
    | ChangePartitioning
    | SetWriteOrder
    | ChangeProperties
    | SetLocation
    | RenameTo
    | PutRef
    | DropRef
)


@dataclass(frozen=True)
class AlterTable(Write):
    name: Name
    action: Action
    if_exists: bool = False

    def excuses(self, error: Error) -> bool:
        return self.if_exists and isinstance(error, TableNotFoundError)


@dataclass(frozen=True)
class ShowCreate(Statement):
    """Of a table or a view."""

    name: Name


@dataclass(frozen=True)
class ShowProperties(Statement):
    name: Name
    key: str | None = None
