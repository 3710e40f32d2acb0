"""Statements that look after a table without changing its rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nunatak_sql.plan.statements import Name, SortClause, Write
from nunatak_sql.records import record

if TYPE_CHECKING:
    from sqlglot.expressions import Expr as Syntax


@record()
class Ordering:
    """How rewritten rows are to be ordered. At most one part is given."""

    sort: tuple[SortClause, ...] = ()
    zorder: tuple[Name, ...] = ()


@record()
class Optimize(Write):
    table: Name
    where: Syntax | None
    ordering: Ordering
    dry_run: bool
