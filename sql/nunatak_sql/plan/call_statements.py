"""The statement that runs a procedure."""

from sqlglot.expressions import Expr as Syntax

from nunatak_sql.plan.statements import Name, Write
from nunatak_sql.records import record


@record()
class CallProcedure(Write):
    name: Name
    positional: tuple[Syntax, ...] = ()
    named: tuple[tuple[str, Syntax], ...] = ()
