"""Statements that change a table's definition, its branches and tags, or show its definition."""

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
from nunatak_sql.records import record


@record()
class Place:
    after: Name | None  # None is FIRST


@record()
class AddColumn:
    path: Name
    column: ColumnClause
    place: Place | None = None
    if_not_exists: bool = False


@record()
class DropColumn:
    path: Name
    if_exists: bool = False


@record()
class RenameColumn:
    path: Name
    name: str


@record()
class MoveColumn:
    path: Name
    place: Place


@record()
class SetType:
    path: Name
    type: Syntax


@record()
class SetNullable:
    path: Name
    nullable: bool


@record()
class SetDefault:
    path: Name
    default: Syntax | None


@record()
class SetComment:
    path: Name
    comment: str | None


@record()
class SetIdentifiers:
    paths: tuple[Name, ...]


@record()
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


@record()
class ChangeColumns:
    changes: tuple[ColumnChange, ...]


@record()
class ChangePartitioning:
    dropped: tuple[TransformClause, ...] | None  # None is every field
    added: tuple[TransformClause, ...]


@record()
class SetWriteOrder:
    terms: tuple[SortClause, ...]
    distribution: str | None = None  # the new write.distribution-mode; None leaves it


@record()
class ChangeProperties:
    updates: Properties = ()
    removals: tuple[str, ...] = ()


@record()
class SetLocation:
    location: str


@record()
class RenameTo:
    name: Name  # without a schema, it stays in its own


@record()
class PutRef:
    """CREATE, REPLACE or both. `retention` is under the specification's keys."""

    kind: str  # branch or tag
    name: str
    create: bool
    replace: bool
    if_not_exists: bool = False
    version: Syntax | None = None
    retention: tuple[tuple[str, int], ...] = ()


@record()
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


@record()
class AlterTable(Write):
    name: Name
    action: Action
    if_exists: bool = False

    def excuses(self, error: Error) -> bool:
        return self.if_exists and isinstance(error, TableNotFoundError)


@record()
class ShowCreate(Statement):
    """Of a table or a view."""

    name: Name


@record()
class ShowProperties(Statement):
    name: Name
    key: str | None = None
