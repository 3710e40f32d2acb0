"""Values that must be known while binding, such as a LIMIT or the columns of a PIVOT."""

from collections.abc import Sequence

from nunatak_sql.bind.context import Context
from nunatak_sql.bind.plans import columns_within, nodes_within, project
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.parse.syntax import Syntax
from nunatak_sql.plan.expressions import Expr, Literal, columns_in, has_subquery
from nunatak_sql.plan.nodes import CteRef, Node, Query, Recursion, With, one_row
from nunatak_sql.types import SqlType


def constant(node: Syntax, context: Context, clause: str, type: SqlType | None = None) -> Literal:
    expr = context.uncorrelated(clause).bind(node)
    return evaluate(expr if type is None else cast(expr, type), context)


def folded(expr: Expr, context: Context) -> Expr:
    """The value of the expression if it reads no column, and otherwise the expression."""
    return expr if columns_within(expr) else evaluate(expr, context)


def evaluate(expr: Expr, context: Context) -> Literal:
    if isinstance(expr, Literal):
        return expr
    if has_subquery(expr):
        return run(Query(project(one_row(), [("value", expr)]), ("value",)), context)[0][0]
    return context.environment.evaluate(expr)


def run(query: Query, context: Context) -> Sequence[Sequence[Literal]]:
    """The rows of a part of the statement, which takes along the CTEs that it reads."""
    plan = query.plan
    needed = _undefined_ctes(plan)
    for cte in reversed(context.binder.definitions):
        if cte.id in needed and isinstance(cte.definition, Query):
            needed |= _undefined_ctes(cte.definition.plan)
            plan = With(cte.id, cte.name, cte.definition.plan, plan)
    if _undefined_ctes(plan) or _is_correlated(plan):
        raise NotSupportedError(
            "The values of a PIVOT, a LIMIT and the like cannot depend on the rows of "
            "an outer or a recursive query."
        )
    return context.environment.run(Query(plan, query.names))


def _undefined_ctes(plan: Node) -> set[int]:
    nodes = list(nodes_within(plan))
    read = {node.id for node in nodes if isinstance(node, CteRef)}
    return read - {node.id for node in nodes if isinstance(node, With | Recursion)}


def _is_correlated(plan: Node) -> bool:
    nodes = list(nodes_within(plan))
    read = columns_in(*(expr for node in nodes for expr in node.expressions))
    return bool(read.difference(*(node.columns for node in nodes)))
