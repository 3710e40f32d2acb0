"""Queries inside expressions. They stay subqueries, which the optimiser unnests."""

from collections.abc import Sequence

from sqlglot import exp

from nunatak_sql import types
from nunatak_sql.bind.context import Context
from nunatak_sql.bind.operators import apply_operator
from nunatak_sql.bind.plans import check_depth, project
from nunatak_sql.errors import BindError, NotSupportedError
from nunatak_sql.functions.resolve import call, resolve_aggregate
from nunatak_sql.limits import MAX_SELECT_SUBQUERIES, MAX_SUBQUERIES, check_limit
from nunatak_sql.parse.syntax import OPPOSITES, Syntax, parts, row_members
from nunatak_sql.plan.expressions import Column, Expr, Literal, Subquery, SubqueryKind, all_of
from nunatak_sql.plan.nodes import Aggregate, Limit, Node, Project, Sort, Unnest, With, one_row


def _plan(node: Syntax, context: Context, columns: int | None) -> Node:
    if context.parameters:
        raise BindError("A lambda cannot hold a subquery.")
    context.binder.subqueries += 1
    check_limit(context.binder.subqueries, MAX_SUBQUERIES, "subqueries in expressions")
    context.block.subqueries += 1
    check_limit(context.block.subqueries, MAX_SELECT_SUBQUERIES, "subqueries in one SELECT")
    plan = context.bind_query(parts(node, "this")[0]).plan
    check_depth(plan)
    if columns is not None and len(plan.columns) != columns:
        raise BindError(f"The subquery gives {len(plan.columns)} columns instead of {columns}.")
    return plan


def _scalar(plan: Node) -> Subquery:
    return Subquery(SubqueryKind.SCALAR, plan, plan.columns[0].type)


def bind_scalar_subquery(node: Syntax, context: Context) -> Expr:
    return _scalar(_plan(node, context, 1))


def bind_exists(node: Syntax, context: Context) -> Expr:
    plan = _plan(parts(node, "this")[0], context, None)
    return Subquery(SubqueryKind.EXISTS, plan, types.BOOLEAN)


def bind_quantified(node: Syntax, context: Context) -> Expr:
    this, name, source, every = parts(node, "this", "operator", "query", "every")
    if name not in OPPOSITES:
        raise NotSupportedError(f"The operator {name} with ANY or ALL is not supported.")
    if isinstance(source, exp.Subquery):
        plan = _plan(source, context, None)
    else:
        plan = _elements(context.bind(source))
    name = OPPOSITES[name] if every else name
    operands = row_members(this) if len(plan.columns) > 1 else [this]
    if len(operands) > 1 and name != "=":
        raise NotSupportedError("Only IN and NOT IN compare a row with a subquery.")
    if len(operands) != len(plan.columns):
        raise BindError(
            f"The subquery gives {len(plan.columns)} columns instead of {len(operands)}."
        )
    values = list(map(context.bind, operands))
    if len(values) > 1 and this.args.get("schema"):  # Other dialects' rows follow the standard.
        values = _null_together(values)
        plan = project(plan, [("member", each) for each in _null_together(plan.columns)])
    test = all_of(apply_operator(name, pair) for pair in zip(values, plan.columns, strict=True))
    found = Subquery(SubqueryKind.ANY, plan, types.BOOLEAN, test)
    return call("not", found) if every else found


def _null_together(members: Sequence[Expr]) -> list[Expr]:
    """To DuckDB's IN, a row with one NULL is unknown as a whole, whatever its other members."""
    is_known = all_of(call("is_not_null", member) for member in members)
    return [call("case", is_known, member, Literal(None, member.type)) for member in members]


def _elements(values: Expr) -> Node:
    if values.type == types.NULL:
        values = Literal(None, types.list_of(types.NULL))
    if not values.type.is_list:
        raise BindError(f"ANY and ALL take a subquery or a list, not {values.type}.")
    return Unnest(one_row(), ((Column.new("element", values.type.element), values),))


def bind_array(node: Syntax, context: Context) -> Expr:
    """`ARRAY(query)`: its rows in the order that it asks for, and an empty list for none."""
    return _scalar(_collected(_plan(node, context, 1)))


def _collected(plan: Node) -> Node:
    if isinstance(plan, With):
        return plan.with_inputs((plan.definition, _collected(plan.body)))
    value: Expr = plan.columns[0]
    if isinstance(plan, Project):
        value, plan = plan.items[0][1], plan.input
    ordered = plan.input if isinstance(plan, Limit) else plan
    order = ordered.keys if isinstance(ordered, Sort) else ()
    collect = resolve_aggregate("list", [value], order_by=order)
    values = Column.new("list", collect.type)
    or_empty = call("coalesce", values, Literal((), collect.type))
    return project(Aggregate(plan, (), ((values, collect),)), [("list", or_empty)])
