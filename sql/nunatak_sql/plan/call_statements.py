"""The statement that runs a procedure."""

from dataclasses import dataclass

from sqlglot.expressions import Expr as Syntax

from nunatak_sql.plan.statements import Name, Write


@dataclass(frozen=True)
class CallProcedure(Write):
    name: Name
    positional: tuple[Syntax, ...] = ()
    named: tuple[tuple[str, Syntax], ...] = ()
