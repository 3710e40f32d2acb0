"""The binder's entry: from a syntax tree to a typed plan or expression."""

from sqlglot import exp

from nunatak_sql import limits
from nunatak_sql.bind.context import Binder, Context
from nunatak_sql.bind.ctes import bind_with
from nunatak_sql.bind.environment import Environment
from nunatak_sql.bind.expressions import bind_scalar
from nunatak_sql.bind.inspection import bind_describe, bind_show, bind_summarize
from nunatak_sql.bind.plans import cast_columns, check_depth, without_null_type
from nunatak_sql.bind.select import bind_select
from nunatak_sql.bind.set_operations import bind_set_operation, bind_values
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.parse.syntax import Syntax
from nunatak_sql.plan.expressions import Expr
from nunatak_sql.plan.nodes import Query


def bind_query(node: Syntax, environment: Environment, keep_null_type: bool = False) -> Query:
    """A column of bare NULLs is INTEGER, unless it is kept for a cast that follows (INSERT's)."""
    with limits.deep_recursion():
        query = root_context(environment).bind_query(node)
        check_depth(query.plan)
    if keep_null_type:
        return query
    shown = [without_null_type(column.type) for column in query.plan.columns]
    return Query(cast_columns(query.plan, shown), query.names)


def bind_expression(node: Syntax, environment: Environment) -> Expr:
    """An expression that stands alone, with no column in scope."""
    with limits.deep_recursion():
        return root_context(environment).bind(node)


def root_context(environment: Environment) -> Context:
    return Context(Binder(environment, bind_scalar, _query))


def _query(node: Syntax, outer: Context) -> Query:
    match node:
        case exp.Select():
            return bind_select(node, outer)
        case exp.SetOperation():
            return bind_set_operation(node, outer)
        case exp.With():
            return bind_with(node, outer, _query)
        case exp.Describe():
            return bind_describe(node, outer)
        case exp.Summarize():
            return bind_summarize(node, outer)
        case exp.Show():
            return bind_show(node, outer)
        case exp.Values():
            return bind_values(node, outer)
    raise NotSupportedError(f"{node.key.upper()} as a query is not supported.")
