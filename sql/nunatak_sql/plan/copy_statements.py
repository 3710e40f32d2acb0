"""COPY, as parsed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nunatak_sql.plan.statements import Name, Statement, Write
from nunatak_sql.records import record

if TYPE_CHECKING:
    from sqlglot.expressions import Expr as Syntax


@record()
class CopyFrom(Write):
    table: Name
    columns: tuple[str, ...] | None
    location: Syntax
    options: tuple[tuple[str, Syntax], ...]


@record()
class CopyTo(Statement):
    """It changes no catalog, so it takes no part in a transaction."""

    query: Syntax
    location: Syntax
    options: tuple[tuple[str, Syntax], ...]
