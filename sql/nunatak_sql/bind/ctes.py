"""WITH, and the recursion of WITH RECURSIVE."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlglot import exp

from nunatak_sql import limits
from nunatak_sql.bind.context import Context, Cte
from nunatak_sql.bind.plans import cast_columns, without_null_type
from nunatak_sql.bind.set_operations import MODIFIERS, check_widths
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.parse.syntax import Syntax, parts
from nunatak_sql.plan.expressions import Column, new_id
from nunatak_sql.plan.nodes import Query, Recursion, SetKind, SetOp, With


def bind_with(node: Syntax, outer: Context, bind_body: Callable[[Syntax, Context], Query]) -> Query:
    body, definitions, is_recursive = parts(node, "this", "expressions", "recursive")
    limits.check_limit(len(definitions), limits.MAX_PLAN_DEPTH, "CTEs")
    defined: dict[str, tuple[Cte, bool | None]] = {}
    for definition in definitions:
        query, alias, materialized = parts(definition, "this", "alias", "materialized")
        name, columns = parts(alias, "this", "columns")
        if name.lower() in defined:
            raise BindError(f'WITH defines "{name}" twice.')
        cte = _define(name, columns, query, is_recursive, outer)
        defined[name.lower()] = cte, materialized
        outer.binder.definitions.append(cte)
        outer = _seeing(cte, outer)
    bound = bind_body(body, outer)
    plan = bound.plan
    for cte, materialized in reversed(defined.values()):
        if cte.is_read and isinstance(cte.definition, Query):
            plan = With(cte.id, cte.name, cte.definition.plan, plan, materialized)
    return Query(plan, bound.names)


def _seeing(cte: Cte, context: Context) -> Context:
    return replace(context, ctes={**context.ctes, cte.name.lower(): cte})


def _define(
    name: str, columns: Sequence[str], node: Syntax, is_recursive: bool, outer: Context
) -> Cte:
    try:
        query = _recursive(name, columns, node, outer) if is_recursive else outer.bind_query(node)
    except BindError as error:
        return Cte(new_id(), name, error)
    return Cte(new_id(), name, _renamed(query, columns))


def _renamed(query: Query, columns: Sequence[str]) -> Query:
    return Query(query.plan, (*columns, *query.names[len(columns) :])[: len(query.names)])


def _recursive(name: str, columns: Sequence[str], node: Syntax, outer: Context) -> Query:
    if isinstance(node, exp.With):
        return bind_with(node, outer, lambda body, inner: _recursive(name, columns, body, inner))
    if not isinstance(node, exp.Union):
        return outer.bind_query(node)
    anchor = outer.bind_query(node.this)
    start = cast_columns(anchor.plan, [without_null_type(c.type) for c in anchor.plan.columns])
    last_round = Cte(new_id(), name, _renamed(Query(start, anchor.names), columns))
    step = _seeing(last_round, outer).bind_query(node.expression)
    if any(node.args.get(key) for key in (*MODIFIERS, "by_name")):
        raise NotSupportedError("A recursive query cannot have ORDER BY, LIMIT, OFFSET or BY NAME.")
    check_widths([anchor, step])
    shared = [column.type for column in start.columns]
    outputs = tuple(map(Column.new, anchor.names, shared))
    repeated, distinct = cast_columns(step.plan, shared), node.args["distinct"]
    if not last_round.is_read:
        return Query(SetOp(SetKind.UNION, (start, repeated), outputs, distinct), anchor.names)
    return Query(Recursion(last_round.id, start, repeated, outputs, distinct), anchor.names)
