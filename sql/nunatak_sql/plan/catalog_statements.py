"""ATTACH and DETACH. What may hold a secret stays out of their repr."""

from __future__ import annotations

from dataclasses import field
from typing import TYPE_CHECKING

from nunatak_sql.plan.statements import Statement
from nunatak_sql.records import record

if TYPE_CHECKING:
    from sqlglot.expressions import Expr as Syntax


@record()
class Option:
    key: str  # a word in upper case, or else a property's name as it was written
    is_property: bool
    value: Syntax | str = field(repr=False)  # the syntax is that of a parameter


@record()
class Attach(Statement):
    target: str = field(repr=False)
    name: str | None
    if_not_exists: bool
    options: tuple[Option, ...]


@record()
class Detach(Statement):
    name: str
    if_exists: bool
