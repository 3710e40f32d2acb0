"""Calls of aggregates. Each becomes a column of the Aggregate of the SELECT that owns it."""

from collections.abc import Sequence

from sqlglot import exp

from nunatak_sql import types
from nunatak_sql.bind.arguments import arguments, sort_keys
from nunatak_sql.bind.constants import folded
from nunatak_sql.bind.context import Allow, Context
from nunatak_sql.bind.plans import columns_within
from nunatak_sql.errors import BindError
from nunatak_sql.functions.coercion import cast
from nunatak_sql.functions.resolve import call, resolve_aggregate
from nunatak_sql.parse.syntax import Syntax, parts
from nunatak_sql.plan.expressions import Column, Expr, Literal, SortKey

_ORDERED_SETS = {
    "percentile_cont": "quantile_cont",
    "percentile_disc": "quantile_disc",
    "quantile_cont": "quantile_cont",
    "quantile_disc": "quantile_disc",
    "mode": "mode",
}
# How the names begin of those whose arguments are constants from the second on, or the third.
_WITH_CONSTANT = (
    "quantile",
    "approx_",
    "reservoir_",
    "histogram",
    "string_agg",
    "listagg",
    "group_concat",
)
_WITH_COUNT = ("arg", "min_by", "max_by")
_MAX_GROUPING_ARGUMENTS = 63


def aggregate_arguments(name: str, args: Sequence[Syntax], context: Context) -> list[Expr]:
    if name == "count" and len(args) == 1 and isinstance(args[0], exp.Star):
        (table,) = parts(args[0], "table")
        if table and not context.scope.named(table):
            raise BindError(f'There is no table "{".".join(table)}" in FROM.')
        return []
    bound = [context.bind(arg) for arg in args]
    if name.startswith("histogram") and len(bound) == 2 and bound[0].type == types.VARCHAR:
        bound[1] = cast(bound[1], types.list_of(types.VARCHAR))  # here, so that it is folded
    if name.startswith(_WITH_CONSTANT) or name in ("min", "max"):
        bound[1:] = [folded(arg, context) for arg in bound[1:]]
    elif name.startswith(_WITH_COUNT):
        bound[2:] = [folded(arg, context) for arg in bound[2:]]
    return bound


def bind_aggregate(node: Syntax, context: Context) -> Expr:
    name = "count" if node.this == "count_star" else node.this
    if node.args.get("nulls"):
        raise BindError("IGNORE NULLS and RESPECT NULLS need an OVER clause.")
    inside = context.within("the arguments of an aggregate")
    syntax = arguments(node, "distinct", "order", "within_group", "filter")
    args = aggregate_arguments(name, syntax, inside)
    order = sort_keys(node.args.get("order"), inside)
    if within_group := sort_keys(node.args.get("within_group"), inside):
        if order or name not in _ORDERED_SETS or len(within_group) > 1:
            raise BindError(f'"{name}" cannot be used with this WITHIN GROUP clause.')
        name, args = _ORDERED_SETS[name], _ordered_set(within_group[0], args, inside)
        order = within_group if name == "mode" else ()  # which settles its ties
    condition = node.args.get("filter")
    condition = condition and inside.bind(condition)
    aggregate = resolve_aggregate(name, args, bool(node.args.get("distinct")), condition, order)
    read = [*args, *(key.expr for key in order), *filter(None, [condition])]
    owner = _owner(read, context)
    owner.require(Allow.AGGREGATES, f'The aggregate "{name}"')
    return owner.block.aggregates.setdefault(aggregate, Column.new(name, aggregate.type))


def _ordered_set(key: SortKey, args: Sequence[Expr], context: Context) -> list[Expr]:
    if key.descending:  # A negative fraction counts from the top.
        args = [_negated(folded(arg, context)) for arg in args]
    return [key.expr, *(folded(arg, context) for arg in args)]


def _negated(fractions: Expr) -> Expr:
    if not (isinstance(fractions, Literal) and fractions.type.is_list and fractions.value):
        return call("negate", fractions)
    members = (Literal(value, fractions.type.element) for value in fractions.value)
    return call("list_value", *(call("negate", member) for member in members))


def _owner(read: Sequence[Expr], context: Context) -> Context:
    """An aggregate belongs to the innermost query whose columns it reads."""
    if not any(level.scope.sources for level in context.chain() if level is not context):
        return context
    columns = columns_within(*read)
    return next((c for c in context.chain() if not columns.isdisjoint(c.scope.columns)), context)


def bind_grouping(args: Sequence[Syntax], context: Context) -> Expr:
    """A stand-in for GROUPING(...), which gets its value once the grouping sets are known."""
    if len(args) > _MAX_GROUPING_ARGUMENTS:
        raise BindError(f"GROUPING takes at most {_MAX_GROUPING_ARGUMENTS} arguments.")
    keys = tuple(map(context.within("GROUPING").bind, args))
    owner = _owner(keys, context)
    owner.require(Allow.AGGREGATES, "GROUPING")
    return owner.block.groupings.setdefault(keys, Column.new("grouping", types.BIGINT))
