"""Statements about temporary views. They change only the connection, so they are not writes."""

from dataclasses import dataclass

from sqlglot.expressions import Expr as Syntax

from nunatak_sql.plan.statements import Statement


@dataclass(frozen=True)
class CreateView(Statement):
    name: str
    columns: tuple[str, ...]
    query: Syntax
    text: str  # the statement as it was written
    replace: bool = False
    if_not_exists: bool = False


@dataclass(frozen=True)
class DropView(Statement):
    name: str
    if_exists: bool = False
