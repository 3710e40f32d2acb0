"""Statements about views: those of the catalog, and the connection's temporary ones."""

from sqlglot.expressions import Expr as Syntax

from nunatak_sql.errors import AlreadyExistsError, Error, TableNotFoundError
from nunatak_sql.plan.alter_statements import ChangeProperties, RenameTo
from nunatak_sql.plan.statements import ColumnClause, Name, Properties, Statement, Write
from nunatak_sql.records import record


@record()
class CreateTemporaryView(Statement):
    """It changes only the connection, so it is not a write."""

    name: str
    columns: tuple[str, ...]
    query: Syntax
    text: str  # the statement as it was written
    replace: bool = False
    if_not_exists: bool = False


@record()
class CreateView(Write):
    name: Name
    query: Syntax
    text: str  # the query as it was written
    dialect: str
    columns: tuple[ColumnClause, ...] = ()
    properties: Properties = ()
    create: bool = True
    replace: bool = False
    if_not_exists: bool = False

    def excuses(self, error: Error) -> bool:
        return self.if_not_exists and isinstance(error, AlreadyExistsError)


@record()
class AlterView(Write):
    name: Name
    action: ChangeProperties | RenameTo
    if_exists: bool = False

    def excuses(self, error: Error) -> bool:
        return self.if_exists and isinstance(error, TableNotFoundError)


@record()
class DropView(Write):
    name: Name
    if_exists: bool = False

    def excuses(self, error: Error) -> bool:
        return self.if_exists and isinstance(error, TableNotFoundError)


@record()
class ShowViews(Statement):
    schema: Name | None = None
    pattern: str = "*"  # Spark's: `*` is any text, `.` any character, and `|` parts alternatives
