"""Statements that look after a table without changing its rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from nunatak_sql.plan.statements import Name, SortClause, Write

if TYPE_CHECKING:
    from sqlglot.expressions import Expr as Syntax


@dataclass(frozen=True)
class Ordering:
    """How rewritten rows are to be ordered. At most one part is given."""

    sort: tuple[SortClause, ...] = ()
    zorder: tuple[Name, ...] = ()


@dataclass(frozen=True)
class Optimize(Write):
    table: Name
    where: Syntax | None
    ordering: Ordering
    dry_run: bool
